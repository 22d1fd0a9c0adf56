// What a reconcile function may ask for.
import { isDeepStrictEqual } from "node:util";
import { isMapping, type Mapping } from "../formats/field.js";
import type { ApiKind, ApiObject, Reference } from "../kube/objects.js";

export interface Notice {
  readonly regarding: Reference;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly action: string;
  readonly note: string;
}

export interface Write {
  /** A patch holds only while the object is as it was seen, and a deletion while it is the same object. */
  readonly type: "create" | "patch" | "patch-status" | "delete";
  readonly kind: ApiKind;
  readonly object: ApiObject;
  /** A JSON merge patch. */
  readonly patch?: Mapping;
  /** Published once the write has succeeded. */
  readonly notice?: Notice | undefined;
  /** For creating what no cache shows: it is enough that it exists. */
  readonly mayExist?: boolean;
  /** Gets an event if the API server refuses the write. */
  readonly answersTo?: Reference;
}

/** Writes that stand together are made at once. A call or a barrier waits for all before it, and ends the list if any failed. */
export type Action<Call = never> =
  | Write
  | { readonly type: "report"; readonly notice: Notice }
  | { readonly type: "requeue"; readonly afterMs: number }
  | { readonly type: "barrier" }
  | { readonly type: "call"; readonly call: Call };

export const BARRIER: Action = { type: "barrier" };

export function create(kind: ApiKind, object: ApiObject, answersTo?: Reference): Write {
  return { type: "create", kind, object, answersTo };
}

export function patch(kind: ApiKind, object: ApiObject, change: Mapping): Write {
  return { type: "patch", kind, object, patch: change };
}

export function patchStatus(kind: ApiKind, object: ApiObject, status: Mapping, notice?: Notice): Write {
  return { type: "patch-status", kind, object, patch: { status }, notice };
}

export function remove(kind: ApiKind, object: ApiObject, notice?: Notice): Write {
  return { type: "delete", kind, object, notice };
}

export function report(notice: Notice): Action {
  return { type: "report", notice };
}

export function requeue(afterMs: number): Action {
  return { type: "requeue", afterMs };
}

/** Nothing, if the status has these fields already. Its other fields are left as they are. */
export function keepStatus(kind: ApiKind, object: ApiObject & { readonly status?: object }, wanted: object): Write[] {
  const change = mergePatch(object.status ?? {}, { ...object.status, ...wanted });
  return change ? [patchStatus(kind, object, change)] : [];
}

/** The merge patch from one to the other, or undefined if they are equal as JSON. */
export function mergePatch(from: object, to: object): Mapping | undefined {
  return difference(from as Mapping, JSON.parse(JSON.stringify(to)) as Mapping);
}

function difference(from: Mapping, to: Mapping): Mapping | undefined {
  const changes = Object.keys({ ...from, ...to }).flatMap((key): [string, unknown][] => {
    const [before, after] = [from[key] ?? null, to[key] ?? null];
    if (!isMapping(before) || !isMapping(after)) return isDeepStrictEqual(before, after) ? [] : [[key, after]];
    const inner = difference(before, after);
    return inner ? [[key, inner]] : [];
  });
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}
