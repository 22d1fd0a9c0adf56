import type { Field } from "./field.js";
import type { Meta } from "./meta.js";

/** A kind of Kubernetes object, and how to read one. What is read holds on to nothing else of the object. */
export interface Kind<T> {
  /** The API group; empty for the core one. */
  readonly group: string;
  readonly name: string;
  readonly namespaced: boolean;
  read(object: Field, meta: Meta): T;
}

/** The objects read so far, by kind and id. */
export interface Store {
  all<T>(kind: Kind<T>): ReadonlyMap<string, T>;
  /** What `derive` makes of all objects of the kind, remembered until one of them changes. */
  derived<T, U>(kind: Kind<T>, derive: (objects: ReadonlyMap<string, T>) => U): U;
}
