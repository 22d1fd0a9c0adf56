import type { AllocatedDevice } from "./claims.js";
import type { Labels } from "./selector.js";
import type { Shape } from "./shape.js";

export interface Pod {
  /** `namespace/name`. */
  readonly id: string;
  readonly namespace: string;
  readonly labels: Labels;
  readonly shape: Shape;
  /** Undefined while it is pending. */
  readonly nodeName: string | undefined;
  readonly terminating: boolean;
  readonly priority: number;
  /** Replaces `priority` in the order of the queue, and nowhere else. */
  readonly queuePriority?: number | undefined;
  /** False under `preemptionPolicy: Never`. */
  readonly preempts: boolean;
  /** When its kubelet admitted it; 0 for a running pod that does not say. */
  readonly startedMs: number | undefined;
  /** How long it may run. */
  readonly deadlineMs: number | undefined;
  /** By container: its zones, where its placement annotation is sure of them. */
  readonly zones: ReadonlyMap<string, readonly number[]> | undefined;
  /** The GPUs that it shares, once it has a node: by index, or by a name that their other sharers have too. */
  readonly sharedGpus: readonly (number | string)[] | undefined;
  /** The DRA devices that it has: those of its allocated claims, or those that its placement gave it. */
  readonly devices: readonly AllocatedDevice[] | undefined;
  /** Infinity for a manifest that has not been created yet. */
  readonly createdMs: number;
  /** Its place in the input; pods expanded from one workload share it, and differ in `replica`. */
  readonly position: number;
  readonly replica: number;
  /** It is planned with its gang, but cannot be bound yet: it does not exist, or another gate holds it. */
  readonly isLate?: boolean;
  /** The controller that made it, or would. */
  readonly owner:
    { readonly apiVersion?: string | undefined; readonly kind: string; readonly name: string } | undefined;
}

export function isPending(pod: Pod): boolean {
  return pod.nodeName === undefined;
}

/** The name of the pod's controller, if that is of this kind. Other API groups have a Job and a StatefulSet too. */
export function ownerName({ owner }: Pick<Pod, "owner">, group: string, kind: string): string | undefined {
  return owner?.kind === kind && (owner.apiVersion?.startsWith(`${group}/`) ?? true) ? owner.name : undefined;
}

/** Earlier first. */
export function compareArrival(a: Pod, b: Pod): number {
  return (
    (a.createdMs === b.createdMs ? 0 : a.createdMs - b.createdMs) || a.position - b.position || a.replica - b.replica
  );
}

export function compareQueueOrder(a: Pod, b: Pod): number {
  return b.priority - a.priority || compareArrival(a, b);
}

/** `namespace/name` of its controller; for a ReplicaSet, of the Deployment whose name that extends. */
export function workloadOf({ namespace, owner }: Pod): string | undefined {
  if (!owner) return undefined;
  return `${namespace}/${owner.kind === "ReplicaSet" ? owner.name.replace(/-[a-z0-9]+$/, "") : owner.name}`;
}
