/** The input or the options are at fault, not topofit. The message names where and why. */
export class InputError extends Error {
  override readonly name = "InputError";
}
