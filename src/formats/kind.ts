import type { Field } from "./field.js";
import type { Meta } from "./meta.js";

/** A kind of Kubernetes object, and how to read one. What is read holds on to nothing else of the object. */
export interface Kind<T> {
  /** The API group; empty for the core one. */
  readonly group: string;
  readonly name: string;
  readonly namespaced: boolean;
  /** Only programs write it, so a fault in it is never the user's own mistake. */
  readonly isReported?: boolean;
  /** The role of an earlier release does not grant it, so being forbidden to watch it costs only a warning. */
  readonly optional?: boolean;
  /** For a configured kind, which other threads do not know: the kind among whose objects its own are kept. */
  readonly storedAs?: Kind<unknown>;
  /** Returns plain data, since values are copied to worker threads. */
  read(object: Field, meta: Meta): T;
  /** What still counts of an object from a cluster that `read` has refused. Without it, the object is left out. */
  salvage?(object: Field, meta: Meta, fault: string): T;
}

/** Where a store keeps this object. */
export function slotOf(kind: Kind<unknown>, id: string): [kind: Kind<unknown>, id: string] {
  return kind.storedAs ? [kind.storedAs, `${kind.name} ${id}`] : [kind, id];
}

/** The objects read so far, by kind and id. */
export interface Store {
  all<T>(kind: Kind<T>): ReadonlyMap<string, T>;
  /** What `derive` makes of all objects of the kind, remembered until one of them changes. */
  derived<T, U>(kind: Kind<T>, derive: (objects: ReadonlyMap<string, T>) => U): U;
}
