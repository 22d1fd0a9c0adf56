// What is done for work that has been refused: evicting for it, or keeping nodes for it as they drain.
import { abridge, count } from "../model/words.js";
import { nameOf, priorityOf, type Work } from "../model/queue.js";
import type { Eviction, Refusal } from "../model/results.js";
import type { Room } from "../queries/replica.js";
import { remarkOnHolds } from "../scheduler/refuse.js";
import { mayEvictFor } from "../scheduler/room/terms.js";
import { queueOf } from "../state/closures.js";
import { type Hold, nodesOf } from "../state/holds.js";
import { uidIn } from "../state/occupants.js";
import type { Live } from "./live.js";
import { whileWatching } from "./meanwhile.js";
import type { Planned } from "./planner.js";
import type { ReplicaFeed, RunJob } from "./replica-feed.js";
import { isPartlyBound, settlingHold } from "./settling.js";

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

interface Wishes {
  readonly preempt: boolean;
  /** False for a dry run, which holds nothing. */
  readonly commits: boolean;
  /** The work was refused only some of the nodes or devices, which is no reason to evict or to drain. */
  readonly isNarrowed?: boolean;
}

/** What could be done for some work, as far as that is plain without a search. */
interface Prospect {
  /** The holds that it keeps if no search finds better. */
  readonly kept: readonly Hold[];
  readonly evicts: boolean;
  readonly drains: boolean;
}

export class Contention {
  constructor(
    private readonly live: Live,
    private readonly replica: ReplicaFeed,
  ) {}

  /** For the first work in the queue, if none of the queue was placed: its placements would be in the way. */
  async withRemedy(planned: Planned, queue: readonly Work[], wishes: Wishes): Promise<Planned> {
    const [work] = queue;
    const refused = new Map(planned.unplaced.map((pod) => [pod.pod, pod]));
    const refusal = work && refused.get(work.pending.find(({ isLate }) => !isLate)?.id ?? "");
    if (!refusal || queue.some(({ pending }) => pending.some(({ id, isLate }) => !isLate && !refused.has(id))))
      return planned;

    if (this.isMoving(work)) return planned;
    const remarkBefore = remarkOnHolds(this.live.view.holds.of(work));
    const prospect = this.prospectOf(work, refusal, wishes);
    const isShortOfRoom = refusal.code === "cannot-fit" || refusal.code === "gave-up";
    const isClearing = prospect.kept.some(({ purpose }) => purpose === "preemption");
    const mayCostPods = isPartlyBound(work) || (prospect.evicts && !wishes.isNarrowed);
    const settling = isShortOfRoom && mayCostPods && !isClearing && (await settlingHold(work, this.live, this.replica));
    if (!settling && wishes.isNarrowed) {
      this.settle(
        work,
        this.live.view.holds.of(work).filter(({ purpose }) => purpose !== "settling"),
        wishes,
      );
      return planned;
    }
    const holds = settling
      ? this.settle(work, [settling], wishes)
      : prospect.evicts || prospect.drains
        ? await this.replica.use(work.first.namespace, (run) => this.search(work, refusal, wishes, run))
        : this.settle(work, prospect.kept, wishes);
    const own = new Set(work.pending.map(({ id }) => id));
    const reword = (change: (before: Refusal) => Partial<Refusal>): Planned["unplaced"] =>
      planned.unplaced.map((pod) => (own.has(pod.pod) ? { ...pod, ...change(pod) } : pod));
    if (holds.some(({ purpose }) => purpose === "preemption")) {
      const { message, ...remedy } = this.waitingFor(work, holds);
      return { ...planned, ...remedy, unplaced: reword(() => ({ code: "preempting", message })) };
    }
    const remark = wishes.commits ? remarkOnHolds(holds) : remarkBefore;
    if (remark === remarkBefore) return planned;
    return { ...planned, unplaced: reword(({ message }) => ({ message: message.replace(remarkBefore, "") + remark })) };
  }

  /** A plan of moves is the remedy for its subject and for the replacements. */
  private isMoving(work: Work): boolean {
    return this.live.view.holds.of(work).some(({ purpose }) => purpose === "moves");
  }

  private prospectOf(work: Work, { code }: Refusal, { preempt, commits }: Wishes): Prospect {
    const { view, settings, now } = this.live;
    const own = view.holds.of(work);
    const isShortOfRoom = code === "cannot-fit" || code === "gave-up";
    const mayPreempt = preempt && settings.preemption !== false && (isShortOfRoom || code === "over-quota");
    const underWay = own.filter(({ purpose }) => purpose === "preemption");
    if (mayPreempt && underWay.some((hold) => this.isClearing(hold)))
      return { kept: underWay, evicts: false, drains: false };
    const mayDrain = commits && isShortOfRoom;
    const kept = own.filter(
      ({ purpose, sinceMs }) => mayDrain && purpose === "draining" && now() - sinceMs < RECHOOSE_MS,
    );
    const drains = mayDrain && kept.length === 0 && this.outrankedBy(work) !== undefined;
    return { kept, evicts: mayPreempt && mayEvictFor(view, work), drains };
  }

  /** Searches once more if room was taken on the chosen nodes meanwhile. More attempts could starve a large gang. */
  private async search(
    work: Work,
    refusal: Refusal,
    wishes: Wishes,
    run: RunJob,
    isLast = false,
  ): Promise<readonly Hold[]> {
    const { kept, evicts, drains } = this.prospectOf(work, refusal, wishes);
    if (!evicts && !drains) return this.settle(work, kept, wishes);
    const { view } = this.live;
    const holds = await whileWatching(
      view,
      () => run({ type: "room", work, evicts, drains }),
      (room, { taken }) => {
        const waiting = new Set(work.pending.map(({ id }) => id));
        // Another call may have placed the work since.
        if ([...taken].some((node) => view.occupants.on(node).some(({ pod }) => waiting.has(pod.id)))) return [];
        if (!isLast && room?.placements.some(({ node }) => taken.has(node))) return undefined;
        const hold = room && this.holdOn(work, room);
        if (hold?.purpose === "preemption" && wishes.commits)
          this.live.seats.yieldTo(work, hold, refusal.code === "over-quota");
        return this.settle(work, hold ? [hold] : kept, wishes);
      },
    );
    return holds ?? this.search(work, refusal, wishes, run, true);
  }

  /** Makes these the work's holds, in place of any others. */
  private settle(work: Work, holds: readonly Hold[], { commits }: Wishes): readonly Hold[] {
    const { view } = this.live;
    // A plan may have begun during the search.
    if (this.isMoving(work)) return view.holds.of(work);
    const own = view.holds.of(work).filter(({ purpose }) => purpose !== "seats");
    for (const hold of commits ? holds.filter((hold) => hold.purpose !== "seats" && !own.includes(hold)) : []) {
      if (hold.purpose === "draining") view.apply({ type: "end-holds", holds: this.outrankedBy(work) ?? [] });
      view.apply({ type: "hold", hold });
    }
    if (commits) view.apply({ type: "end-holds", holds: own.filter((other) => !holds.includes(other)) });
    return holds;
  }

  /** Evicting more before the first victims' room shows would be in vain. */
  private isClearing(hold: Hold): boolean {
    const { view, ledger } = this.live;
    const isClearing = (node: string): boolean =>
      ledger.awaitsDepartures(node) || view.occupants.on(node).some(({ pod }) => pod.terminating);
    return [...hold.evictions.keys()].some((key) => view.occupants.get(key)) || nodesOf(hold).some(isClearing);
  }

  /** The holds that must end for the work to hold nodes as they drain. Undefined if it may not. */
  private outrankedBy(work: Work): Hold[] | undefined {
    const { view, settings, now } = this.live;
    const { afterMs = DEFAULT_AFTER_MS, minPods = 2, maxGangs = 1 } = settings.starvation ?? {};
    const createdMs = work.pending.reduce((earliest, pod) => Math.min(earliest, pod.createdMs), Infinity);
    if (work.pending.length < minPods || now() - createdMs < afterMs) return undefined;
    const own = view.holds.of(work);
    const rivals = view.holds.all.filter((hold) => hold.purpose === "draining" && !own.includes(hold));
    const outranked =
      rivals.length < maxGangs ? [] : rivals.filter((hold) => hold.priority < priorityOf(work)).slice(0, 1);
    return rivals.length - outranked.length < maxGangs ? outranked : undefined;
  }

  private waitingFor(
    work: Work,
    holds: readonly Hold[],
  ): { message: string; evictions: Eviction[]; nominations: Map<string, string> } {
    const { occupants } = this.live.view;
    const nodes = [...new Set(holds.flatMap(nodesOf))];
    return {
      message: `${work.gang ? "Gang" : "Pod"} ${nameOf(work)} waits for evicted pods to leave ${count(nodes.length, "node")}: ${abridge(nodes, 3)}.`,
      // Listed until they are seen to go, since the client may have failed to evict them.
      evictions: holds
        .flatMap((hold) => [...hold.evictions])
        .flatMap(([key, eviction]) =>
          occupants.get(key)?.pod.terminating === false ? { ...eviction, uid: uidIn(key) } : [],
        ),
      nominations: new Map(
        holds.flatMap(({ seats }) =>
          [...seats].flatMap(([id, { pod, node }]) => (pod.isLate ? [] : [[id, node] as const])),
        ),
      ),
    };
  }

  private holdOn(work: Work, room: Room): Hold {
    const { view, settings, now } = this.live;
    const nodes = new Map(room.placements.map(({ pod, node }) => [pod, node]));
    const seats = work.pending.flatMap((pod) => {
      const node = nodes.get(pod.id);
      return node === undefined ? [] : [[pod.id, { pod, node }] as const];
    });
    const hold = {
      holder: nameOf(work),
      purpose: room.purpose,
      priority: priorityOf(work),
      seats: new Map(seats),
      sinceMs: now(),
    };
    if (room.purpose === "preemption") {
      const keyOf = ({ pod, node }: Eviction): string =>
        view.occupants.on(node).find((occupant) => occupant.pod.id === pod && !occupant.pod.terminating)?.key ?? pod;
      return {
        ...hold,
        queue: queueOf(view, work),
        evictions: new Map(room.evictions.map((eviction) => [keyOf(eviction), eviction])),
        backfillEndsMs: 0,
      };
    }
    const before = view.holds.of(work).find(({ purpose }) => purpose === "draining");
    // The gang has to wait for the pods in the way anyway.
    const backfillEndsMs =
      before?.backfillEndsMs ??
      Math.max(room.blockedUntilMs, now() + (settings.starvation?.backfillMs ?? DEFAULT_BACKFILL_MS));
    return { ...hold, evictions: new Map(), backfillEndsMs };
  }
}
