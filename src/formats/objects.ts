import { getOrCreate } from "../model/collections.js";
import type { Kind, Store } from "./kind.js";

const NOTHING: ReadonlyMap<string, never> = new Map<string, never>();

/** Objects as their kinds have read them, by kind and id. */
export class Objects implements Store {
  private readonly byKind = new Map<Kind<unknown>, Map<string, unknown>>();
  private readonly derivations = new Map<Kind<unknown>, Map<unknown, unknown>>();

  all<T>(kind: Kind<T>): ReadonlyMap<string, T> {
    return (this.byKind.get(kind) as ReadonlyMap<string, T> | undefined) ?? NOTHING;
  }

  derived<T, U>(kind: Kind<T>, derive: (objects: ReadonlyMap<string, T>) => U): U {
    const known = getOrCreate(this.derivations, kind, () => new Map<unknown, unknown>());
    return getOrCreate(known, derive, () => derive(this.all(kind))) as U;
  }

  /** Undefined deletes. Returns what was there. */
  put<T>(kind: Kind<T>, id: string, value: T | undefined): T | undefined {
    const objects = getOrCreate(this.byKind, kind, () => new Map<string, unknown>());
    const before = objects.get(id) as T | undefined;
    if (value === undefined) objects.delete(id);
    else objects.set(id, value);
    this.derivations.delete(kind);
    return before;
  }

  copyFrom(other: Objects): void {
    for (const [kind, objects] of other.byKind) this.byKind.set(kind, new Map(objects));
    this.derivations.clear();
  }
}
