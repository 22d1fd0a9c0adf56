// The seats of gangs that have started: room that is held for members which have yet to come, or to come again.
import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf, groupPods } from "../formats/grouping.js";
import { GANG_FORMATS } from "../formats/kinds.js";
import { toMember } from "../formats/members.js";
import { readPlacement } from "../formats/placement-annotation.js";
import { getOrCreate, groupBy } from "../model/collections.js";
import { type Gang, membersOf } from "../model/gang.js";
import { isPending, type Pod } from "../model/pod.js";
import { addTo } from "../model/quantity.js";
import type { Hold, HeldSeat } from "./holds.js";
import type { ClusterView } from "./view.js";

/** How long a member's room waits for a replacement that is sure to come, but might not be able to use it. */
const REPLACEMENT_MS = 600_000;
/** The same where only a PodGroup is known, which does not say whether another pod will come. */
const POSSIBLE_REPLACEMENT_MS = 30_000;

export function seatHold(
  gang: Pick<Gang, "id" | "priority">,
  gangKey: string | undefined,
  seats: readonly HeldSeat[],
  sinceMs: number,
): Hold {
  return {
    holder: gang.id,
    gangKey,
    purpose: "seats",
    priority: gang.priority ?? seats.reduce((most, { pod }) => Math.max(most, pod.priority), -Infinity),
    // A pod that comes may have the name of its seat, and holds of its own.
    seats: new Map(seats.map((seat) => [`${seat.pod.id} seat`, seat])),
    evictions: new Map(),
    backfillEndsMs: 0,
    isNomination: true,
    sinceMs,
  };
}

/** Whether the pod has a record of its gang's seats that still counts. One that has succeeded may be all that is left. */
export function recordsSeats({ nodeName, phase, meta, annotations }: PodObject): boolean {
  const counts = nodeName !== undefined && !meta.terminating && (phase === "active" || phase === "succeeded");
  return counts && readPlacement(annotations)?.seats !== undefined;
}

/** What is known of the pods under one gang key, beside those that occupy nodes. */
export interface Evidence {
  readonly waiting: readonly PodObject[];
  /** The pods of which `recordsSeats` is true. */
  readonly recorders: readonly PodObject[];
  /** Their records have not been read yet. */
  readonly hasNewRecords: boolean;
  /** Members that have just gone without finishing their work. */
  readonly departed: readonly HeldSeat[];
}

/** The seats that the gangs under this key should have now: those that they have or had, for the pods that they lack. */
export function seatsFor(view: ClusterView, gangKey: string, evidence: Evidence): Hold[] {
  const [context, nowMs] = [view.context(), view.now()];
  const read = (object: PodObject): Member => toMember(object, object.meta, 0, context);
  const running = view.occupants.inGang(gangKey).map(({ pod }) => pod);
  const witnesses = evidence.recorders.filter(({ phase }) => phase === "succeeded").map(read);
  if (running.length + witnesses.length === 0) return [];
  const seated = new Set(running.map(({ id }) => id));
  const waiting = evidence.waiting.filter(({ meta }) => !seated.has(meta.id)).map(read);
  const { gangs, stages } = groupPods([...running, ...waiting], context, [], { toCome: "all", witnesses });
  const recorded = evidence.hasNewRecords ? recordsOf(evidence.recorders) : new Map<string, string>();
  const departed = new Set(evidence.departed);
  const started = gangs.filter(({ root }) => witnesses.length > 0 || !membersOf(root).every(isPending));

  return started.flatMap((gang) => {
    const before = view.holds.seatsOf(gang.id);
    const kept = [...(before?.seats.values() ?? [])].filter(({ untilMs = Infinity }) => untilMs > nowMs);
    const lacking = new Set(gang.blocked?.code === "unsupported" ? [] : membersOf(gang.root).filter(isPending));
    const room = new Room(view, (pod) => stages.get(pod) !== 0);
    const seats = [...claim(kept, lacking).keys()];
    for (const pod of lacking) {
      const node = recorded.get(pod.id);
      if (node !== undefined && room.takes({ pod, node }) && lacking.delete(pod)) seats.push({ pod, node });
    }
    for (const [seat, heir] of claim(
      [...departed].filter((seat) => room.takes(seat)),
      lacking,
    )) {
      departed.delete(seat);
      seats.push(heir.isLate ? seat : { ...seat, untilMs: nowMs + REPLACEMENT_MS });
    }
    if (started.length === 1 && running.length > 0) {
      const [claimed, untilMs] = [new Set(seats), nowMs + POSSIBLE_REPLACEMENT_MS];
      const unclaimed = [...kept.filter((seat) => !claimed.has(seat) && seat.isSpeculative), ...departed];
      for (const seat of unclaimed.filter(({ pod }) => mayBeReplaced(pod as Member)))
        if (seat.isSpeculative) seats.push(seat);
        else if (new Room(view).takes(seat)) seats.push({ ...seat, untilMs, isSpeculative: true });
    }
    if (seats.length === 0) return [];
    const isSame =
      before?.seats.size === seats.length && seats.every((seat) => before.seats.get(`${seat.pod.id} seat`) === seat);
    return isSame ? before : seatHold(gang, gangKey, seats, nowMs);
  });
}

/** For a view that follows no cluster: holds the seats that its pods have records of. */
export function restoreSeats(view: ClusterView, pods: Iterable<PodObject>): void {
  const keyOf = (object: PodObject): string | undefined => gangKeyOf(toMember(object, object.meta, 0, view.context()));
  const all = [...pods];
  const byGangKey = groupBy(all.filter(recordsSeats), keyOf);
  if (byGangKey.size === 0) return;
  const waiting = groupBy(
    all.filter(({ nodeName, phase }) => nodeName === undefined && phase === "active"),
    keyOf,
  );
  for (const [gangKey, recorders] of byGangKey) {
    const evidence = { recorders, waiting: waiting.get(gangKey) ?? [], hasNewRecords: true, departed: [] };
    for (const hold of gangKey === undefined ? [] : seatsFor(view, gangKey, evidence))
      view.apply({ type: "hold", hold });
  }
}

/** By pod id, its node. A later plan may have moved a seat, so the newest pod's record counts. */
function recordsOf(recorders: readonly PodObject[]): Map<string, string> {
  return new Map(
    recorders
      .toSorted((a, b) => a.meta.createdMs - b.meta.createdMs || 0)
      .flatMap(({ meta, annotations }) =>
        [...(readPlacement(annotations)?.seats ?? [])].map(
          ([name, node]) => [`${meta.namespace}/${name}`, node] as const,
        ),
      ),
  );
}

/** Gives each seat a pod, which leaves `lacking`: the one of its name, else one of its size, else one that exists. */
function claim(seats: readonly HeldSeat[], lacking: Set<Pod>): Map<HeldSeat, Pod> {
  const claims = new Map<HeldSeat, Pod>();
  const pair = (keyOf: (pod: Pod) => string, mayClaim: (pod: Pod) => boolean = () => true): void => {
    const candidates = groupBy([...lacking].filter((pod) => mayClaim(pod)).reverse(), keyOf);
    for (const seat of seats) {
      const pod = claims.has(seat) ? undefined : candidates.get(keyOf(seat.pod))?.pop();
      if (pod && lacking.delete(pod)) claims.set(seat, pod);
    }
  };
  pair(({ id }) => id);
  pair(({ shape }) => String([...shape.requests].sort()));
  // A webhook or a new template has changed its size. Its own plan will tell whether the seat still does.
  pair(
    () => "",
    ({ isLate }) => !isLate,
  );
  return claims;
}

function mayBeReplaced(pod: Member): boolean {
  return pod.owner !== undefined && GANG_FORMATS.some((format) => format.gangKeyOf(pod) !== undefined);
}

/** What nodes have left by their totals. Room that has gone to others meanwhile is not held again. */
class Room {
  private readonly used = new Map<string, Map<string, number>>();

  constructor(
    private readonly view: ClusterView,
    private readonly counts: (pod: Pod) => boolean = () => true,
  ) {}

  takes({ pod, node }: HeldSeat): boolean {
    const allocatable = this.view.nodes.reported(node)?.allocatable;
    const used = getOrCreate(this.used, node, () => {
      const sum = new Map<string, number>();
      for (const { shape } of this.view.occupants.podsOn(node).filter(this.counts)) addTo(sum, shape.requests);
      return sum;
    });
    const fits = ([resource, amount]: [string, number]): boolean =>
      (used.get(resource) ?? 0) + amount <= (allocatable?.get(resource) ?? Infinity);
    if (!allocatable || ![...pod.shape.requests].every(fits)) return false;
    addTo(used, pod.shape.requests);
    return true;
  }
}
