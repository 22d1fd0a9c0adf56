import { status } from "@grpc/grpc-js";
import { InputError } from "../model/errors.js";

export class RpcError extends Error {
  constructor(
    readonly code: status,
    message: string,
  ) {
    super(message);
  }
}

/** One call in progress. A deadline does not stop a handler, so it has to ask before it commits anything. */
export interface Call {
  /** Throws if the caller has gone or its deadline has passed. */
  check(): void;
}

export function callUntil(deadlineMs: number, isCancelled: () => boolean): Call {
  return {
    check() {
      if (Date.now() >= deadlineMs)
        throw new RpcError(status.DEADLINE_EXCEEDED, "the deadline passed before the call's turn");
      if (isCancelled()) throw new RpcError(status.CANCELLED, "the caller has gone");
    },
  };
}

export function toRpcError(error: unknown): RpcError {
  if (error instanceof RpcError) return error;
  if (error instanceof InputError) return new RpcError(status.INVALID_ARGUMENT, error.message);
  return new RpcError(status.INTERNAL, error instanceof Error ? error.message : String(error));
}
