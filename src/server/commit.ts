// Turns a plan into reservations: all of it, or none.
import type { Member } from "../formats/core/pod.js";
import { groupBy } from "../model/collections.js";
import type { Work } from "../model/queue.js";
import type { PlaceResult } from "../model/results.js";
import type { HeldSeat } from "../state/holds.js";
import { keyOf } from "../state/occupants.js";
import type { ClusterView } from "../state/view.js";
import type { Intake } from "./intake.js";
import type { Live } from "./live.js";
import type { Offer, Reservation, Reservations } from "./reservations.js";

/** Of the 256 KiB that all annotations of a pod may have. */
const MAX_RECORD_LENGTH = 64 * 1024;

export interface Terms {
  readonly ttlMs: number;
  /** Returns the leader's epoch, or throws if this replica may not reserve now. */
  readonly epoch: () => string;
}

export interface Plan {
  readonly intake: Intake;
  readonly result: PlaceResult;
  /** By pod id, the nodes of all that was planned, late pods too. */
  readonly nodes: ReadonlyMap<string, string>;
}

export function planOf(intake: Intake, made: PlaceResult): Plan {
  return { intake, result: intake.complete(made), nodes: new Map(made.placements.map(({ pod, node }) => [pod, node])) };
}

/** `touched` are the nodes that have changed since the plan was begun. */
export function isStale(
  { result, intake, nodes }: Plan,
  touched: ReadonlySet<string>,
  view: ClusterView,
  reservations: Reservations,
): boolean {
  return (
    result.placements.some(({ node }) => touched.has(node)) ||
    [...nodes.values()].some((node) => touched.has(node)) ||
    [...intake.objects.values()].some((object) => view.occupants.get(keyOf(object))) ||
    intake.held.some(({ id }) => !reservations.get(id))
  );
}

/** If some node's kubelet is not sure to admit its pods, nothing is committed and that node's name is returned. */
export function commit(
  { result, intake, nodes }: Plan,
  terms: Terms,
  { seats: lateSeats }: Live,
  reservations: Reservations,
): Reservation[] | string {
  const { queue, objects, held } = intake;
  const epoch = terms.epoch();
  const turns = new Map(
    queue.flatMap((work) => work.pending.map((pod) => [pod.id, { work, pod: pod as Member }] as const)),
  );
  const [granted, taken] = [new Set(held), [] as Offer[][]];
  const scores = new Map<string | undefined, number | undefined>(result.gangs.map(({ gang, score }) => [gang, score]));
  const placed = groupBy(result.placements, ({ pod }) => turns.get(pod)?.work);
  const lateOf = ({ pending }: Work): HeldSeat[] =>
    pending.flatMap((pod) => {
      const node = pod.isLate ? nodes.get(pod.id) : undefined;
      return node === undefined ? [] : { pod, node };
    });
  for (const [work, placements] of placed) {
    if (!work) continue;
    const records = recordsOf(lateOf(work), placements.length);
    const seats = placements.flatMap((placement, index) => {
      const pod = turns.get(placement.pod)?.pod;
      const object = pod && objects.get(pod);
      return pod && object
        ? { pod, object, placement, score: scores.get(placement.gang), lateSeats: records[index] }
        : [];
    });
    const outcome = reservations.grant(epoch, seats, work.gang, terms.ttlMs);
    if (typeof outcome === "string") {
      reservations.takeBack(taken.flat());
      return outcome;
    }
    granted.add(outcome);
    taken.push(seats);
  }
  for (const [work, placements] of placed)
    if (work)
      lateSeats.afterPlacing(
        work,
        placements.map(({ node }) => node),
        lateOf(work),
      );
  for (const reservation of held) reservations.renew(reservation);
  return [...granted];
}

/** Deals the seats out to the pods that will carry them across a restart. Those that do not fit are not recorded. */
function recordsOf(seats: readonly HeldSeat[], pods: number): Offer["lateSeats"][] {
  return [...groupBy(seats.entries(), ([index]) => index % pods).values()].map((own) => {
    let length = 0;
    const entries = own.map(([, { pod, node }]) => [pod.id.slice(pod.namespace.length + 1), node] as const);
    return Object.fromEntries(entries.filter((entry) => (length += JSON.stringify(entry).length) <= MAX_RECORD_LENGTH));
  });
}
