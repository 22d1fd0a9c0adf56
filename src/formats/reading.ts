// What one tenant or one exporter has stored must not keep everybody else from an answer.
import { InputError } from "../model/errors.js";
import type { Field } from "./field.js";
import type { Kind } from "./kind.js";
import type { Meta } from "./meta.js";

export interface Reading<T> {
  /** Undefined if nothing of the object can be used. */
  readonly value: T | undefined;
  /** Why the object could not be read whole. */
  readonly fault?: string;
}

/** Runs one part of a reading, and may answer with the fallback if that part cannot be read. */
export type Guard = <T>(read: () => T, fallback: () => T) => T;

export const STRICT: Guard = (read) => read();

export const LENIENT: Guard = (read, fallback) => {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return fallback();
  }
};

/** A mistake in a manifest is its author's to mend, and throws. An object from a cluster is kept as far as it can be. */
export function readObject<T>(kind: Kind<T>, object: Field, meta: Meta): Reading<T> {
  try {
    return { value: kind.read(object, meta) };
  } catch (error) {
    if (!(error instanceof InputError) || (meta.uid === undefined && !kind.isReported)) throw error;
    const salvage = (): T | undefined => kind.salvage?.(object, meta, error.message);
    return { value: LENIENT(salvage, () => undefined), fault: error.message };
  }
}
