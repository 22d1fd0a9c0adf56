/** Shares of a GPU are in thousandths. The kernel imports this file, so it must stay valid AssemblyScript. */
export const WHOLE_GPU = 1000;
