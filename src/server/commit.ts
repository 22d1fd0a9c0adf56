// Turns a plan into reservations: all of it, or none.
import type { Member } from "../formats/core/pod.js";
import { groupBy } from "../model/collections.js";
import type { PlaceResult } from "../model/results.js";
import { keyOf } from "../state/occupants.js";
import type { ClusterView } from "../state/view.js";
import type { Intake } from "./intake.js";
import type { Offer, Reservation, Reservations } from "./reservations.js";

export interface Terms {
  readonly ttlMs: number;
  /** Returns the leader's epoch, or throws if this replica may not reserve now. */
  readonly epoch: () => string;
}

export interface Plan {
  readonly intake: Intake;
  readonly result: PlaceResult;
}

/** `touched` are the nodes that have changed since the plan was begun. */
export function isStale(
  { result, intake }: Plan,
  touched: ReadonlySet<string>,
  view: ClusterView,
  reservations: Reservations,
): boolean {
  return (
    result.placements.some(({ node }) => touched.has(node)) ||
    [...intake.objects.values()].some((object) => view.occupants.get(keyOf(object))) ||
    intake.held.some(({ id }) => !reservations.get(id))
  );
}

/** If some node's kubelet is not sure to admit its pods, nothing is committed and that node's name is returned. */
export function commit(
  { result, intake }: Plan,
  terms: Terms,
  view: ClusterView,
  reservations: Reservations,
): Reservation[] | string {
  const { realQueue, objects, held } = intake;
  const epoch = terms.epoch();
  const turns = new Map(
    realQueue.flatMap((work) => work.pending.map((pod) => [pod.id, { work, pod: pod as Member }] as const)),
  );
  const [granted, taken] = [new Set(held), [] as Offer[][]];
  const scores = new Map<string | undefined, number | undefined>(result.gangs.map(({ gang, score }) => [gang, score]));
  const placed = groupBy(result.placements, ({ pod }) => turns.get(pod)?.work);
  for (const [work, placements] of placed) {
    if (!work) continue;
    const seats = placements.flatMap((placement) => {
      const pod = turns.get(placement.pod)?.pod;
      const object = pod && objects.get(pod);
      return pod && object ? { pod, object, placement, score: scores.get(placement.gang) } : [];
    });
    const outcome = reservations.grant(epoch, seats, work.gang, terms.ttlMs);
    if (typeof outcome === "string") {
      reservations.takeBack(taken.flat());
      return outcome;
    }
    granted.add(outcome);
    taken.push(seats);
  }
  for (const [work] of placed) if (work) view.apply({ type: "end-holds", holds: view.holds.of(work) });
  for (const reservation of held) reservations.renew(reservation);
  return [...granted];
}
