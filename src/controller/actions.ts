// What a reconcile function may ask for.
import { isDeepStrictEqual } from "node:util";
import { isMapping, type Mapping } from "../formats/field.js";
import type { ApiKind, ApiObject, Reference } from "../kube/objects.js";

export interface EventSpec {
  readonly regarding: Reference;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly action: string;
  readonly note: string;
}

export interface Write {
  /** A patch applies only while the object is as it was seen, and a deletion while it is the same object. */
  readonly type: "create" | "patch" | "patch-status" | "delete" | "evict";
  readonly kind: ApiKind;
  readonly object: ApiObject;
  /** A JSON merge patch. */
  readonly patch?: Mapping;
  /** The event is published once the write has succeeded. */
  readonly event?: EventSpec | undefined;
  /** A create succeeds if the object exists already, which suits kinds that no cache shows. */
  readonly mayExist?: boolean;
  /** The object that gets an event if the API server refuses the write. */
  readonly eventTarget?: Reference;
}

/** Adjacent writes run in parallel. A call or a barrier waits for all before it, and ends the list if any failed. */
export type Action<Call = never> =
  | Write
  | { readonly type: "event"; readonly event: EventSpec }
  | { readonly type: "requeue"; readonly afterMs: number }
  | { readonly type: "barrier" }
  | { readonly type: "call"; readonly call: Call };

export const BARRIER: Action = { type: "barrier" };

export function create(kind: ApiKind, object: ApiObject, eventTarget?: Reference): Write {
  return { type: "create", kind, object, eventTarget };
}

export function patch(kind: ApiKind, object: ApiObject, change: Mapping): Write {
  return { type: "patch", kind, object, patch: change };
}

export function patchStatus(kind: ApiKind, object: ApiObject, status: Mapping, event?: EventSpec): Write {
  return { type: "patch-status", kind, object, patch: { status }, event };
}

export function remove(kind: ApiKind, object: ApiObject, event?: EventSpec): Write {
  return { type: "delete", kind, object, event };
}

/** A disruption budget's refusal counts as stale. */
export function evict(kind: ApiKind, object: ApiObject): Write {
  return { type: "evict", kind, object };
}

export function recordEvent(event: EventSpec): Action {
  return { type: "event", event };
}

export function requeue(afterMs: number): Action {
  return { type: "requeue", afterMs };
}

/** Patches the desired fields of a status if they differ, and leaves its other fields alone. */
export function syncStatus(kind: ApiKind, object: ApiObject & { readonly status?: object }, desired: object): Write[] {
  const change = mergePatch(object.status ?? {}, { ...object.status, ...desired });
  return change ? [patchStatus(kind, object, change)] : [];
}

/** The merge patch from one object to another, or undefined if they are equal as JSON. */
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
