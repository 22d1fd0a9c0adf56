// Fair share among clients that submit one gang at a time, in an order of their own. The service remembers the work
// that it has refused. Once there may be room, one cycle over that work says whose turn it is, and the others wait.
import { podKind, type PodObject } from "../formats/core/pod.js";
import { addToSet, deleteFromSet } from "../model/collections.js";
import { compareTurns, nameOf, type Work } from "../model/queue.js";
import type { Unplaced } from "../model/results.js";
import { Quotas } from "../scheduler/quotas.js";
import { remarkOnPosition, withoutPosition } from "../scheduler/refuse.js";
import { emptyResult } from "../scheduler/turn.js";
import { keyOf } from "../state/occupants.js";
import { DEFINING_KINDS } from "../state/queues/queues.js";
import { isWaiting } from "../state/waiting.js";
import type { Intake, Submission } from "./intake.js";
import type { Live } from "./live.js";
import type { Planned } from "./planner.js";
import type { ReplicaFeed } from "./replica-feed.js";

/** How long room is kept for work whose turn it is. Both clients ask again within five seconds of the news. */
export const TURN_MS = 10_000;
/** Work that the view does not show is forgotten after this long without a request. */
const UNSEEN_MS = 600_000;
/** No event marks the end of a minimum runtime, so work that waits is woken this often while any is set. */
const MIN_RUNTIME_POLL_MS = 15_000;
const [MAX_PER_QUEUE, MAX_CONTENDERS] = [16, 1024];

interface Waiter {
  readonly work: Work;
  /** Its queue's title. */
  readonly queue: string;
  /** The key of one of its pods, if the view has that. */
  readonly key: string | undefined;
  readonly id: string;
  readonly askedMs: number;
  /** The `freed` at which it was last refused. It cannot fit until that grows. -1 if it has only been told to wait. */
  readonly refusedAt: number;
}

interface Round {
  readonly freed: number;
  readonly sinceMs: number;
  /** The work that fits and has yet to ask, in the order of its turns, with the nodes that it would get. */
  readonly due: Map<string, Set<string>>;
  /** By pod. */
  readonly refusals: ReadonlyMap<string, Unplaced>;
}

export class Turns {
  /** By the name of the work. */
  private readonly waiters = new Map<string, Waiter>();
  private readonly byQueue = new Map<string, Set<Waiter>>();
  /** Counts the changes after which refused work may fit. */
  private freed = 0;
  private round: Round | undefined;
  private judging: Promise<unknown> | undefined;
  private polledMs = 0;

  constructor(
    private readonly live: Live,
    private readonly replica: ReplicaFeed,
    private readonly intake: (submission: Submission) => Intake,
  ) {
    live.view.observers.add({
      room: (_, freed) => freed && this.freed++,
      object: ({ kind }) => DEFINING_KINDS.has(kind) && this.freed++,
    });
  }

  clear(): void {
    for (const collection of [this.waiters, this.byQueue]) collection.clear();
    this.round = undefined;
  }

  tick(): void {
    const [{ round }, { now, view, news }] = [this, this.live];
    for (const name of round?.due.keys() ?? []) {
      if (round && now() - round.sinceMs < TURN_MS && this.stillWaits(this.waiters.get(name))) continue;
      this.forget(name);
      this.endTurn(name);
    }
    if (this.waiters.size === 0 || now() - this.polledMs < MIN_RUNTIME_POLL_MS) return;
    this.polledMs = now();
    for (const [name, waiter] of this.waiters) if (!this.stillWaits(waiter)) this.forget(name);
    const [node] = view.occupants.occupiedNodes;
    if (node !== undefined && this.waiters.size > 0 && view.queues.hasMinRuntime) news.announce("nodes", node);
  }

  /** Has `reserve` place the submission, unless the room is due to other work first. */
  async take(submission: Submission, reserve: (submission: Submission) => Promise<Planned>): Promise<Planned> {
    const { view } = this.live;
    if (submission.pinned.size > 0 || view.queues.trees.length === 0) return reserve(submission);
    const [taken, quotas] = [
      this.intake({ ...submission, pods: submission.pods.map((pod) => this.numbered(pod)) }),
      Quotas.in(view),
    ];
    const own = taken.queue.filter((work) => !work.gang?.blocked && quotas.judged(work));
    if (own.length === 0) return reserve(submission);
    // Room that is promised or held for the work is its own already.
    const isFree = taken.held.length > 0 || own.some((work) => view.holds.of(work).length > 0);
    const round = isFree || !view.queues.sharing.fairShare ? undefined : await this.roundFor(own);
    const [names, due] = [new Set(own.map(nameOf)), [...(round?.due ?? [])]];
    const turn = due.findIndex(([name]) => names.has(name));
    const ahead = turn < 0 ? due : due.slice(0, turn);
    const { freed } = this;
    let planned =
      ahead[0] && turn < 0
        ? undefined
        : await reserve({ ...submission, avoided: ahead.flatMap(([, nodes]) => [...nodes]) });
    const isDeferred = ahead[0] !== undefined && !planned?.placements.length;
    if (!planned || isDeferred) planned = deferral(taken, ahead[0]?.[0] ?? "", round?.refusals);

    const refusals = new Map(planned.unplaced.map((pod) => [pod.pod, pod]));
    const remarks = new Map<string, string>();
    for (const work of own) {
      const [name, branch] = [nameOf(work), quotas.judged(work)?.branch];
      const refusal = work.pending.map(({ id }) => refusals.get(id)).find(Boolean);
      if (refusal?.code === "searching" || !branch) continue;
      this.forget(name);
      if (!isDeferred) this.endTurn(name);
      if (!refusal) continue;
      // What is left of a gang that has started is other work, which its client will submit.
      const hasStarted = planned.placements.some(({ gang }) => gang === name);
      if (!hasStarted) this.remember(work, branch.title, refusal.pod, isDeferred ? -1 : freed);
      const rivals = [...(this.byQueue.get(branch.title) ?? [])];
      const before = rivals.filter((other) => compareTurns(other.work, work) < 0 && this.stillWaits(other));
      for (const { id } of work.pending) remarks.set(id, remarkOnPosition(branch, before.length + 1));
    }
    const unplaced = planned.unplaced.map((pod) => {
      const remark = remarks.get(pod.pod);
      return remark === undefined ? pod : { ...pod, message: withoutPosition(pod.message) + remark };
    });
    return { ...planned, unplaced };
  }

  /** Pods of one age are taken in the order in which the view saw them, which a request does not tell. */
  private numbered(pod: PodObject): PodObject {
    const position = this.live.view.objects.all(podKind).get(pod.meta.id)?.meta.position ?? pod.meta.position;
    return { ...pod, meta: { ...pod.meta, position } };
  }

  /** A round stands while some of its work has yet to ask, or else until there is more room. */
  private async roundFor(own: readonly Work[]): Promise<Round | undefined> {
    while (this.judging) await this.judging;
    const { round, freed } = this;
    const isKnown = own.every((work) => this.waiters.has(nameOf(work)));
    if (round && (round.due.size > 0 ? isKnown : round.freed === freed)) return round;
    const names = new Set(own.map(nameOf));
    const rivals = this.hopefuls().filter((work) => !names.has(nameOf(work)));
    if (rivals.length === 0) return (this.round = undefined);
    const queue = [...rivals, ...own].sort(compareTurns);
    const judging = this.replica.use("", (run) => run({ type: "turns", queue, avoided: [] }));
    this.judging = judging.catch(() => {}).finally(() => (this.judging = undefined));
    const { placements, unplaced } = await judging;
    const nameOfPod = new Map(queue.flatMap((work) => work.pending.map(({ id }) => [id, nameOf(work)] as const)));
    const due = new Map<string, Set<string>>();
    for (const { pod, node } of placements) addToSet(due, nameOfPod.get(pod) ?? pod, node);
    for (const [name, [node]] of due) if (!names.has(name)) this.live.news.announce("nodes", node);
    const refusals = new Map(unplaced.map((pod) => [pod.pod, pod]));
    return (this.round = { freed, sinceMs: this.live.now(), due, refusals });
  }

  /** The first of each queue's work that has not been refused since there was last more room. */
  private hopefuls(): Work[] {
    const most = Math.max(1, Math.min(MAX_PER_QUEUE, Math.floor(MAX_CONTENDERS / this.byQueue.size)));
    return [...this.byQueue.values()].flatMap((waiters) =>
      [...waiters]
        .flatMap((waiter) => (waiter.refusedAt < this.freed && this.stillWaits(waiter) ? waiter.work : []))
        .sort(compareTurns)
        .slice(0, most),
    );
  }

  /** Those that were told to wait for it are woken, unless others still come before them. */
  private endTurn(name: string): void {
    const { round } = this;
    const [node] = round?.due.get(name) ?? [];
    if (!round?.due.delete(name)) return;
    const [next] = round.due.keys();
    if (next === undefined) this.round = undefined;
    if (next === undefined || this.waiters.get(next)?.refusedAt === -1) this.live.news.announce("nodes", node);
  }

  private remember(work: Work, queue: string, id: string, refusedAt: number): void {
    const object = this.live.view.objects.all(podKind).get(id);
    const waiter = { work, queue, id, key: object && keyOf(object), askedMs: this.live.now(), refusedAt };
    this.waiters.set(nameOf(work), waiter);
    addToSet(this.byQueue, queue, waiter);
  }

  private forget(name: string): void {
    const waiter = this.waiters.get(name);
    if (waiter && this.waiters.delete(name)) deleteFromSet(this.byQueue, waiter.queue, waiter);
  }

  private stillWaits(waiter: Waiter | undefined): boolean {
    if (waiter?.key === undefined) return waiter !== undefined && this.live.now() - waiter.askedMs < UNSEEN_MS;
    const { objects, occupants } = this.live.view;
    const object = objects.all(podKind).get(waiter.id);
    return object !== undefined && keyOf(object) === waiter.key && isWaiting(object) && !occupants.get(waiter.key);
  }
}

/** `refusals` say what the work would be told at its turn, once the work ahead of it has been placed. */
function deferral(taken: Intake, ahead: string, refusals: ReadonlyMap<string, Unplaced> | undefined): Planned {
  const unplaced = taken.realQueue.flatMap(({ pending, gang }) =>
    pending.map(({ id }): Unplaced => {
      const { code = "cannot-fit", message, ...rest } = refusals?.get(id) ?? {};
      const cause = message === undefined ? `Pod ${id} waits.` : withoutPosition(message);
      return {
        pod: id,
        ...(gang && { gang: gang.id }),
        ...rest,
        code,
        message: `${cause} It is the turn of ${ahead}.`,
      };
    }),
  );
  return { ...taken.complete({ ...emptyResult(), unplaced }), reservations: [] };
}
