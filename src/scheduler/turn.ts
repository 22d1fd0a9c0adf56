import type { Outcome } from "../kernel/session.js";
import type { Pod } from "../model/pod.js";
import { nameOf, type Work } from "../model/queue.js";
import type { Eviction, Placement, PlaceResult } from "../model/results.js";

/** What has become of one gang or lone pod. */
export interface Turn {
  readonly work: Work;
  /** The part of the work that the kernel was given: a quota may allow less, and evictions are only for a minimum. */
  readonly tried: Work | undefined;
  readonly outcome: Outcome;
  /** The placements hold only once these are gone, and any pods that are leaving already. */
  readonly victims?: readonly Pod[];
}

export function placedPods({ work, outcome }: Turn): (readonly [Pod, Placement])[] {
  const pods = new Map(work.pending.map((pod) => [pod.id, pod]));
  return outcome.placements.flatMap((placement) => {
    const pod = pods.get(placement.pod);
    return pod ? [[pod, placement] as const] : [];
  });
}

export function evictionsOf({ victims = [], work }: Turn): Eviction[] {
  return victims.flatMap(({ id, nodeName = "", terminating }) =>
    terminating ? [] : { pod: id, node: nodeName, for: nameOf(work) },
  );
}

export function emptyResult(): PlaceResult {
  return { placements: [], unplaced: [], evictions: [], gangs: [], warnings: [] };
}

export function addTurn(result: PlaceResult, turn: Turn): void {
  const { placements, unplaced, gangs } = turn.outcome;
  placements.forEach((placement) => result.placements.push(placement));
  unplaced.forEach((pod) => result.unplaced.push(pod));
  gangs.forEach((gang) => result.gangs.push(gang));
  if (turn.victims) for (const eviction of evictionsOf(turn)) result.evictions.push(eviction);
}
