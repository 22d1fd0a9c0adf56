// What is done for work that has been refused: evicting for it, or keeping nodes for it as they drain.
import type { Kernel } from "../kernel/instance.js";
import { count } from "../kernel/decode/reasons.js";
import type { Request } from "../kernel/session.js";
import type { Eviction, Refusal } from "../model/results.js";
import { endOf, evictionsOf, Turns } from "../scheduler/room/room.js";
import type { Pod } from "../model/pod.js";
import { nameOf, priorityOf, type Work } from "../model/queue.js";
import { abridge } from "../model/warnings.js";
import type { Cluster } from "../state/view.js";
import { type Hold, nodesOf } from "../state/holds.js";

export interface StarvationSettings {
  /** How old a gang has to be before it holds nodes. */
  readonly afterMs?: number | undefined;
  readonly minPods?: number | undefined;
  /** How many may hold nodes at once. */
  readonly maxGangs?: number | undefined;
  /** How much later a gang may start for the sake of pods that use its nodes meanwhile. */
  readonly backfillMs?: number | undefined;
}

const [DEFAULT_AFTER_MS, DEFAULT_BACKFILL_MS] = [600_000, 300_000];
/** The choice of nodes is checked this often. Those that have drained are the cheapest, so it seldom changes. */
const RECHOOSE_MS = 60_000;

export interface Remedy {
  /** Replaces the work's refusal. */
  readonly refusal: Refusal;
  readonly evictions: readonly (Eviction & { readonly uid: string })[];
  /** By pod: the node that it will get when the evicted pods have left. */
  readonly nominations: ReadonlyMap<string, string>;
}

export class Contention {
  constructor(
    private readonly cluster: Cluster,
    private readonly kernel: Kernel,
    private readonly requestFor: (work: Work) => Request,
  ) {}

  /** `commits` is false for a dry run, which holds nothing. */
  remedy(
    work: Work,
    refusal: Refusal,
    { preempt, commits }: { preempt: boolean; commits: boolean },
  ): Remedy | undefined {
    const { holds, settings } = this.cluster;
    const own = holds.of(work);
    const isShortOfRoom = refusal.code === "cannot-fit" || refusal.code === "gave-up";
    const mayPreempt = preempt && settings.preemption !== false && (isShortOfRoom || refusal.code === "over-quota");
    const underWay = own.filter((hold) => hold.purpose === "preemption");
    if (mayPreempt && underWay.some((hold) => this.isClearing(hold))) return this.waitingFor(work, underWay);

    const hold =
      (mayPreempt ? this.preempt(work) : undefined) ?? (commits && isShortOfRoom ? this.drain(work, own) : undefined);
    if (commits && hold && !own.includes(hold)) holds.add(hold);
    if (commits) holds.end(own.filter((other) => other !== hold));
    if (hold?.purpose !== "draining") return hold && this.waitingFor(work, [hold]);
    const message = `${refusal.message} It holds ${abridge([...new Set(nodesOf(hold))], 3)} until enough pods have left.`;
    return { refusal: { ...refusal, message }, evictions: [], nominations: new Map() };
  }

  /** Evicting more before the first victims' room shows would be in vain. */
  private isClearing(hold: Hold): boolean {
    const { occupants, ledger } = this.cluster;
    const isClearing = (node: string): boolean =>
      ledger.awaitsDepartures(node) || occupants.on(node).some(({ pod }) => pod.terminating);
    return [...hold.evictions.keys()].some((key) => occupants.get(key)) || nodesOf(hold).some(isClearing);
  }

  private waitingFor(work: Work, holds: readonly Hold[]): Remedy {
    const { occupants } = this.cluster;
    const seats = holds.flatMap((hold) => [...hold.seats]);
    const nodes = new Set(seats.map(([, { node }]) => node));
    const message = `${work.gang ? "Gang" : "Pod"} ${nameOf(work)} waits for evicted pods to leave ${count(nodes.size, "node")}: ${abridge([...nodes], 3)}.`;
    return {
      refusal: { code: "preempting", message },
      // Listed until they are seen to go, since the client may have failed to evict them.
      evictions: holds
        .flatMap((hold) => [...hold.evictions])
        .flatMap(([uid, eviction]) => (occupants.get(uid)?.pod.terminating === false ? { ...eviction, uid } : [])),
      nominations: new Map(seats.map(([pod, { node }]) => [pod, node])),
    };
  }

  private preempt(work: Work): Hold | undefined {
    const turn = new Turns(this.requestFor(work), () => this.kernel).preemptFor(work);
    if (!turn) return undefined;
    const keyOf = ({ pod, node }: Eviction): string =>
      this.cluster.occupants.on(node).find((occupant) => occupant.pod.id === pod && !occupant.pod.terminating)?.key ??
      pod;
    const evictions = new Map(evictionsOf(turn, work).map((eviction) => [keyOf(eviction), eviction]));
    return { ...this.holdOn(work, turn.placements), purpose: "preemption", evictions, backfillEndsMs: 0 };
  }

  private drain(work: Work, own: readonly Hold[]): Hold | undefined {
    const { holds, settings, now } = this.cluster;
    const {
      afterMs = DEFAULT_AFTER_MS,
      minPods = 2,
      maxGangs = 1,
      backfillMs = DEFAULT_BACKFILL_MS,
    } = settings.starvation ?? {};
    const before = own.find(({ purpose }) => purpose === "draining");
    if (before && now() - before.sinceMs < RECHOOSE_MS) return before;
    const createdMs = work.pending.reduce((earliest, pod) => Math.min(earliest, pod.createdMs), Infinity);
    const rivals = holds.all.filter((hold) => hold.purpose === "draining" && hold !== before);
    const outranked =
      rivals.length < maxGangs ? [] : rivals.filter((hold) => hold.priority < priorityOf(work)).slice(0, 1);
    if (work.pending.length < minPods || now() - createdMs < afterMs || rivals.length - outranked.length >= maxGangs)
      return undefined;

    const found = new Turns(this.requestFor(work), () => this.kernel).drainFor(work);
    if (!found) return undefined;
    holds.end(outranked);
    // It has to wait for these anyway.
    const blockedUntilMs = found.blockers.reduce((latest, pod) => Math.max(latest, endOf(pod) ?? 0), 0);
    const backfillEndsMs = before?.backfillEndsMs ?? Math.max(blockedUntilMs, now() + backfillMs);
    return { ...this.holdOn(work, found.placements), purpose: "draining", evictions: new Map(), backfillEndsMs };
  }

  private holdOn(
    work: Work,
    placements: readonly { pod: string; node: string }[],
  ): Pick<Hold, "priority" | "seats" | "sinceMs"> {
    const nodes = new Map(placements.map(({ pod, node }) => [pod, node]));
    const seats = work.pending.flatMap((pod): [string, { pod: Pod; node: string }][] => {
      const node = nodes.get(pod.id);
      return node === undefined ? [] : [[pod.id, { pod, node }]];
    });
    return { priority: priorityOf(work), seats: new Map(seats), sinceMs: this.cluster.now() };
  }
}
