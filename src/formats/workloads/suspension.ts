// Which object to suspend so that a pod's workload waits for its next turn, and how.
import type { Field } from "../field.js";
import { fieldAt, KIND_TABLE, type KindRow, rowOf } from "./table.js";

/** An owner reference. */
export interface OwnerName {
  readonly apiVersion?: string | undefined;
  readonly kind: string;
  readonly name: string;
}

/** Owner references are anyone's to write, so they may form a ring. */
const MAX_OWNERS = 8;

/**
 * The workload above all others that owns a pod, since an owner undoes a change to its child's switch. A CronJob is
 * never the one: each of its runs is a workload. `controllerOf` gives the controller of a workload in the pod's
 * namespace, or undefined if it has none or is not known.
 */
export function topmostOwner<T extends OwnerName>(
  controller: T | undefined,
  controllerOf: (row: KindRow, owner: T) => T | undefined,
  table = KIND_TABLE,
): { readonly row: KindRow; readonly owner: T } | undefined {
  let topmost;
  for (let [owner, depth] = [controller, 0]; owner && depth < MAX_OWNERS; depth++) {
    const row = rowOf(owner.apiVersion, owner.kind, table);
    if (!row || row.kind === "CronJob") break;
    topmost = { row, owner };
    owner = controllerOf(row, owner);
  }
  return topmost;
}

export function isSuspended({ suspend }: KindRow, object: Field): boolean {
  return suspend !== undefined && fieldAt(object, suspend).flag();
}

/** The merge patch that sets the object's switch, or undefined if it cannot be suspended. */
export function suspensionPatch(row: KindRow, object: Field, suspended: boolean): Record<string, unknown> | undefined {
  // KubeRay refuses to suspend a RayJob that keeps its cluster or borrows one.
  const spec = object.get("spec");
  if (row.kind === "RayJob" && (!spec.get("shutdownAfterJobFinishes").flag() || spec.get("clusterSelector").present))
    return undefined;
  const [first, ...inner] = row.suspend?.split(".") ?? [];
  return first ? { [first]: inner.reduceRight<unknown>((value, key) => ({ [key]: value }), suspended) } : undefined;
}
