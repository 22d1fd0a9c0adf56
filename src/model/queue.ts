import { type Gang, membersOf } from "./gang.js";
import { compareArrival, compareQueueOrder, isPending, type Pod } from "./pod.js";

/** One turn in the queue: a gang, or a pod on its own. */
export interface Work {
  readonly gang: Gang | undefined;
  /** In queue order, and never empty. */
  readonly pending: readonly Pod[];
  readonly first: Pod;
}

export function loneWork(pod: Pod): Work {
  return { gang: undefined, pending: [pod], first: pod };
}

export function gangWork(gang: Gang): Work | undefined {
  const pending = membersOf(gang.root).filter(isPending).sort(compareQueueOrder);
  return pending[0] && { gang, pending, first: pending[0] };
}

export function priorityOf({ gang, first }: Work): number {
  return gang?.priority ?? first.priority;
}

export function queuePriorityOf(work: Work): number {
  return work.gang?.queuePriority ?? work.first.queuePriority ?? priorityOf(work);
}

export function nameOf({ gang, first }: Work): string {
  return gang?.id ?? first.id;
}

/** By priority, then age, then input order. A gang takes its turn at its first member. */
export function queueOf({ lone, gangs }: { lone: readonly Pod[]; gangs: readonly Gang[] }): Work[] {
  return [...lone.map(loneWork), ...gangs.flatMap((gang) => gangWork(gang) ?? [])].sort(compareTurns);
}

export function compareTurns(a: Work, b: Work): number {
  return queuePriorityOf(b) - queuePriorityOf(a) || compareArrival(a.first, b.first);
}
