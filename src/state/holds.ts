// Room that is kept for waiting work: while its victims leave, or while nodes drain for a gang that has waited long.
import type { Pod } from "../model/pod.js";
import { CPU, isExtended, MEMORY } from "../model/quantity.js";
import type { Work } from "../model/queue.js";
import type { Eviction } from "../model/results.js";
import type { Shape } from "../model/shape.js";

/** Twice the longest that kube-scheduler leaves a waiting pod untried. */
const LIFETIME_MS = 600_000;

export interface HeldSeat {
  readonly pod: Pod;
  readonly node: string;
  /** For the room of a member that has left: when it is given up. */
  readonly untilMs?: number;
  /** No pod is known to be coming for it. */
  readonly isSpeculative?: boolean;
}

export interface Hold {
  /** The name of the gang or pod that waits. */
  readonly holder: string;
  /**
   * `seats`: the gang has started, and this is the room of its members that have yet to come.
   * `settling`: the work may well fit these nodes now, which their reports have yet to show.
   * `moves`: the nodes that moves are freeing for the holder, or with `move` the destinations of one party.
   */
  readonly purpose: "preemption" | "draining" | "seats" | "settling" | "moves";
  /** The work that the party makes room for, and the ids of the pods that have come to replace it. */
  readonly move?: { readonly subject: string; readonly heirs: Set<string> };
  /** For seats. */
  readonly gangKey?: string | undefined;
  readonly priority: number;
  /** The title of the queue that has evicted for it. No priority in another queue overrides such a hold. */
  readonly queue?: string | undefined;
  /** By pod id. */
  readonly seats: Map<string, HeldSeat>;
  /** By the victim's key. */
  readonly evictions: ReadonlyMap<string, Eviction>;
  /** Pods that are sure to end by then may use the nodes meanwhile. */
  readonly backfillEndsMs: number;
  readonly sinceMs: number;
  /** It keeps its pods' requests free, and not whole nodes: it is of seats, or known only from a nominated node. */
  readonly isNomination?: boolean;
}

export function nominationOf(pod: Pod, node: string, sinceMs: number): Hold {
  return {
    holder: pod.id,
    purpose: "preemption",
    priority: pod.priority,
    seats: new Map([[pod.id, { pod, node }]]),
    evictions: new Map(),
    backfillEndsMs: 0,
    isNomination: true,
    sinceMs,
  };
}

export class Holds {
  /** Grows with every change. */
  version = 0;
  private readonly byPod = new Map<string, Hold>();
  private readonly holds = new Set<Hold>();
  private readonly destinations = new Set<Hold>();
  private readonly seatsByGang = new Map<string, Hold>();

  constructor(private readonly onFreed: (node: string) => void) {}

  get all(): Hold[] {
    return [...this.holds];
  }

  get isEmpty(): boolean {
    return this.holds.size === 0;
  }

  get ofSeats(): Hold[] {
    return [...this.seatsByGang.values()];
  }

  of({ pending, gang }: Work): Hold[] {
    if (this.isEmpty) return [];
    const seats = gang && this.seatsOf(gang.id);
    const claimed = [...this.destinations].filter(
      ({ move }) => move?.heirs.size && pending.some(({ id }) => move.heirs.has(id)),
    );
    return [...new Set(pending.flatMap(({ id }) => this.byPod.get(id) ?? [])), ...(seats ? [seats] : []), ...claimed];
  }

  seatsOf(gang: string): Hold | undefined {
    return this.seatsByGang.get(gang);
  }

  ofPod(id: string): Hold | undefined {
    return this.byPod.get(id);
  }

  add(hold: Hold): void {
    for (const pod of hold.seats.keys()) this.drop(pod);
    for (const pod of hold.seats.keys()) this.byPod.set(pod, hold);
    this.holds.add(hold);
    if (hold.move) this.destinations.add(hold);
    if (hold.purpose === "seats") this.seatsByGang.set(hold.holder, hold);
    this.version++;
  }

  /** For a pod that no longer waits. */
  drop(pod: string): void {
    const hold = this.byPod.get(pod);
    const seat = hold?.seats.get(pod);
    if (!hold || !seat) return;
    this.byPod.delete(pod);
    hold.seats.delete(pod);
    if (hold.seats.size === 0) for (const all of [this.holds, this.destinations]) all.delete(hold);
    if (hold.seats.size === 0 && this.seatsOf(hold.holder) === hold) this.seatsByGang.delete(hold.holder);
    this.version++;
    this.onFreed(seat.node);
    // Late pods would never be seen to stop waiting.
    if (hold.purpose !== "seats" && !seat.pod.isLate && hasOnlyLatePods(hold)) this.end([hold]);
  }

  end(holds: readonly Hold[]): void {
    for (const { seats } of holds) for (const pod of seats.keys()) this.drop(pod);
  }

  /** Takes copies, since a hold loses seats as its pods go. */
  replace(holds: readonly Hold[]): void {
    this.byPod.clear();
    this.holds.clear();
    this.seatsByGang.clear();
    this.destinations.clear();
    for (const hold of holds) this.add({ ...hold, seats: new Map(hold.seats) });
  }

  tick(nowMs: number): void {
    this.end(this.all.filter((hold) => isRenewedByCalls(hold) && nowMs - hold.sinceMs > LIFETIME_MS));
  }

  /** What the holders wait for. A scheduler has to ask before it gives any of that to another pod. */
  contestedResources(): string[] {
    // A scheduler honours a nomination by itself.
    const own = this.all.filter(({ isNomination, purpose }) => !isNomination || purpose === "seats");
    const shapes = new Set(own.flatMap(({ seats }) => [...seats.values()].map(({ pod }) => pod.shape)));
    return [...new Set([...shapes].flatMap(contestedBy))].sort();
  }
}

/** A nomination lasts as long as its pod shows it, and a hold for moves as long as its plan. */
export function isRenewedByCalls({ isNomination, purpose }: Hold): boolean {
  return !isNomination && purpose !== "moves";
}

export function contestedBy({ requests }: Shape): string[] {
  const devices = [...requests.keys()].filter(isExtended);
  return devices.length > 0 ? devices : [CPU, MEMORY];
}

function hasOnlyLatePods({ seats }: Hold): boolean {
  for (const { pod } of seats.values()) if (!pod.isLate) return false;
  return true;
}

export function nodesOf({ seats }: Hold): string[] {
  return [...new Set([...seats.values()].map(({ node }) => node))];
}
