// The kernel imports this file, so it must stay valid AssemblyScript.

/** Shares of a GPU are in thousandths. */
export const WHOLE_GPU = 1000;
export const MAX_SHARED_GPUS = 256;

const BINARY_FRACTION = 1073741824.0;

/** In thousandths, rounded down to a binary fraction so that sums are exact. Infinity if the GPU is too small. */
export function shareOfMemory(wantedMiB: number, gpuMiB: number): number {
  return wantedMiB > gpuMiB
    ? Infinity
    : Math.floor(((wantedMiB * WHOLE_GPU) / gpuMiB) * BINARY_FRACTION) / BINARY_FRACTION;
}
