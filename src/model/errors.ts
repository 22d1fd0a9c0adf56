/** The input or the options are at fault, not topofit. The message names where and why. */
export class InputError extends Error {
  override readonly name = "InputError";
}

/** A server or a socket that topofit was told to use did not serve. The message says all; a stack trace would not help. */
export class UnreachableError extends Error {
  override readonly name = "UnreachableError";
}
