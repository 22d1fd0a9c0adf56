// The scheduling cycle. Every placement, refusal and eviction comes from here, whoever asks.
import type { Surveyor } from "../kernel/decode/survey.js";
import { Kernel } from "../kernel/instance.js";
import type { Solver } from "../kernel/pool.js";
import { after, inOrder, type Question, type Step } from "../kernel/question.js";
import type { Layout, NodeRanking, Outcome, Session } from "../kernel/session.js";
import { at, lazy } from "../model/collections.js";
import { group } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import { compareTurns, nameOf, type Work } from "../model/queue.js";
import type { Branch } from "../model/queue-tree.js";
import { Warnings } from "../model/warnings.js";
import { populationOf } from "../state/population.js";
import type { ClusterView } from "../state/view.js";
import { HeldRoom } from "./held-room.js";
import { chooseFlavors, flavoredLike } from "./queues/flavors.js";
import { FairOrder, GivenOrder, type Order } from "./queues/order.js";
import { minimumOf, Quotas } from "./quotas.js";
import { explainWaiting, remarkOnPosition } from "./refuse.js";
import { type Drain, RoomMaker } from "./room/room.js";
import { placedPods, type Turn } from "./turn.js";

export interface CycleOptions {
  /** Evict pods where that lets work start. */
  readonly preempt?: boolean | undefined;
  /** The turns have been put in order already, and fair share is not to change it. */
  readonly inGivenOrder?: boolean;
  /** All of the work has its quota already, so only room is judged. */
  readonly isAdmitted?: boolean;
  /** Pods that are not to be evicted. */
  readonly spares?: (pod: Pod) => boolean;
  /** Nodes that none of the work may have. */
  readonly avoided?: readonly string[];
  readonly warnings?: Warnings;
  /** Work whose nearest domains and nodes are wanted, as they are at its turn. */
  readonly surveyed?: Work;
  /** For a cycle of one call: it is abandoned if a gang's search needs more steps than this. */
  readonly stepLimit?: number | undefined;
  /** The turns that are over are counted in here. */
  readonly progress?: Int32Array | undefined;
  /** No kernel knows the cluster yet, so one can read the nodes while the queue is being encoded. */
  readonly isNewCluster?: boolean;
  /** A kernel in this thread that knows the cluster already, or a way to get one that cycles share in turn. */
  readonly kernel?: Kernel | (() => Kernel) | undefined;
}

/** Some work at its turn, before the kernel has seen it. */
interface Attempt {
  /** As it is in the queue. */
  readonly given: Work;
  /** With the flavors that it gets, and without the members that earlier turns have evicted. */
  readonly work: Work;
  readonly whole: Layout;
  /** The part that its quota allows, if any. */
  readonly allowed: Layout | undefined;
  readonly steps: readonly Step[];
  /** It has been charged in advance, as if all of it were placed. */
  readonly isCharged: boolean;
}

/** Under fair share a run starts this long. It grows while outcomes are as expected. */
const [FIRST_RUN_LENGTH, MAX_RUN_LENGTH] = [8, 128];

/** Takes a queue's turns on a view, which it leaves as it is. Later turns find what earlier ones have placed. */
export class Cycle {
  readonly session: Session;
  readonly warnings: Warnings;
  /** Set at the turn of the surveyed work. */
  surveyor: Surveyor | undefined;
  /** What the queues allow, with the turns so far charged. */
  readonly quotas: Quotas;
  private readonly held: HeldRoom;
  private readonly kernel: () => Kernel;
  private readonly room: () => RoomMaker;
  private readonly order: Order;
  private readonly flavored = new Map<Work, readonly Work[]>();
  /** By queue: how much of its work has been left waiting. */
  private readonly waiting = new Map<Branch, number>();
  /** Set if outcomes decide whose turn is next. A run then guesses that each is like the last one known. */
  private readonly guess: { isPlaced: boolean; turns: number } | undefined;
  private taken = 0;
  private upcoming: Attempt[] | undefined;

  constructor(
    private readonly view: ClusterView,
    private readonly queue: readonly Work[],
    private readonly options: CycleOptions = {},
  ) {
    this.warnings = options.warnings ?? new Warnings();
    const quotas = (this.quotas = options.isAdmitted ? Quotas.none(view) : Quotas.in(view));
    const isFair = quotas.hasTrees && quotas.sharing.fairShare && queue.length > 1 && !options.inGivenOrder;
    const fair = isFair ? new FairOrder(queue.toSorted(compareTurns), quotas) : undefined;
    const hasKueue = view.queues.trees.some(({ source }) => source === "kueue");
    for (const work of hasKueue ? queue : []) {
      const choices = quotas.judged(work) && flavoredLike(work);
      if (choices) this.flavored.set(work, choices);
    }
    const others = [...this.flavored.values()].flatMap((choices) => choices.slice(1));
    this.session = view.session(others.length > 0 ? [...queue, ...others] : queue, this.warnings, options.avoided);
    const isQueued = quotas.hasTrees && queue.length > 1 && queue.some((work) => quotas.judged(work));
    this.guess = isQueued ? { isPlaced: true, turns: FIRST_RUN_LENGTH } : undefined;
    this.order = (isQueued && fair) || new GivenOrder(queue);
    this.held = new HeldRoom(view, this.session, this.quotas);
    const { kernel } = options;
    this.kernel = typeof kernel === "function" ? kernel : lazy(() => kernel ?? new Kernel());
    this.room = lazy(
      () => new RoomMaker(this.session, populationOf(view, queue, options.spares), this.quotas, this.held, this.kernel),
    );
  }

  /** Returns false if the step limit was reached, and nothing has been told. */
  async run(solver: Solver, tell: (turn: Turn, work: Work) => void): Promise<boolean> {
    const loading =
      this.options.isNewCluster && !this.options.preempt && !this.guess
        ? this.session.ask(solver, inOrder([]))
        : undefined;
    loading?.catch(() => {}); // If encoding fails first, that is the error to report.
    const { isOneCall } = this;
    if (loading) await loading;
    for (let run; (run = this.nextRun()).length > 0;) {
      const outcomes = await this.place(run, isOneCall ? solver : undefined);
      if (!outcomes) return false;
      this.settle(run, outcomes);
      outcomes.forEach((outcome, index) => {
        const attempt = at(run, index);
        const turn = this.placed(attempt, outcome) ?? this.makeRoom(attempt) ?? this.refuse(attempt, outcome);
        tell(this.record(turn, isPaidFor(attempt, outcome)), attempt.given);
      });
      this.taken += outcomes.length;
      if (this.options.progress) Atomics.store(this.options.progress, 0, this.taken);
    }
    return true;
  }

  /** Whether no turn depends on the outcome of another, so that any solver can take them all at once. */
  get isOneCall(): boolean {
    if (this.options.preempt || this.guess) return false;
    return this.taken === 0 && (this.upcoming ??= this.formRun()).length === this.queue.length;
  }

  /** Whether anything but the room on the chosen nodes bears on the result. */
  get dependsOnOthers(): boolean {
    return !this.session.rules.isEmpty || this.queue.some((work) => this.quotas.covers(work));
  }

  /** For the queue's only work, which has been refused: whom to evict for it. */
  evictFor(work: Work): Turn | undefined {
    return this.alone(work, (room) => room.evictFor(work, { keep: false }));
  }

  /** For the queue's only work, which has been refused: the nodes that will have room for it soonest. */
  drainFor(work: Work): Drain | undefined {
    return this.alone(work, (room) => room.drainFor(work));
  }

  /** For the queue's only pod: every node's verdict on it, or only that of the named ones. */
  rank(pod: Pod, nodes: readonly string[], solver: Solver): Promise<NodeRanking> {
    this.held.advanceTo(at(this.queue, 0));
    return this.session.ask(solver, after(this.held.takeSteps(), this.session.rank(pod, nodes)));
  }

  private nextRun(): Attempt[] {
    const run = this.upcoming ?? this.formRun();
    this.upcoming = undefined;
    return run;
  }

  /** The next turns that cannot affect each other except through the nodes, which the kernel sees to. */
  private formRun(): Attempt[] {
    const [run, { guess, quotas, options }] = [[] as Attempt[], this];
    // A turn that is skipped would lose what it had to tell the kernel of holds.
    const most = !guess ? Infinity : this.view.holds.isEmpty ? guess.turns : 1;
    for (let given; run.length < most && (given = this.order.peek());) {
      const choices = this.flavored.size > 0 ? this.flavored.get(given) : undefined;
      this.held.advanceTo(given);
      const flavored = (choices && chooseFlavors(choices, quotas)) ?? given;
      const work = options.preempt ? this.room().withoutEvicted(flavored) : flavored;
      const whole = this.session.layOut(work);
      const part = whole.kind === "blocked" ? work : quotas.allowedOf(work);
      // The earlier turns of this run may yet be refused, and leave their quota to this one.
      if (part !== work && run.length > 0) break;
      this.order.take();
      const allowed = part === work ? whole : part && this.session.layOut(part);
      const isCharged = part === work && (!guess || (guess.isPlaced && whole.kind !== "blocked"));
      run.push({ given, work, whole, allowed, steps: this.held.takeSteps(), isCharged });
      if (isCharged) quotas.chargeWork(work, 1);
      if (part !== work || options.preempt || this.held.isHeldFor(work)) break;
      // How many of its surplus members fit is not worth a guess.
      if (guess && minimumOf(work) !== work) break;
    }
    return run;
  }

  /** Takes back the charges that the outcomes have not borne out, and the turns that the kernel has skipped. */
  private settle(run: readonly Attempt[], outcomes: readonly (Outcome | undefined)[]): void {
    for (let index = run.length - 1; index >= 0; index--) {
      const attempt = at(run, index);
      if (attempt.isCharged && !isPaidFor(attempt, outcomes[index])) this.quotas.chargeWork(attempt.work, -1);
      if (index >= outcomes.length) this.order.putBack(attempt.given);
    }
    const [{ guess }, last] = [this, outcomes.at(-1)];
    if (!guess || !last) return;
    guess.isPlaced = last.placements.length > 0;
    guess.turns =
      outcomes.length < run.length ? outcomes.length : Math.min(MAX_RUN_LENGTH, Math.max(guess.turns, 2 * run.length));
  }

  private async place(
    run: readonly Attempt[],
    solver: Solver | undefined,
  ): Promise<readonly (Outcome | undefined)[] | undefined> {
    const { session } = this;
    const { stepLimit, progress } = this.options;
    if (this.guess) {
      const turns = run.map((attempt) => ({
        question: this.questionFor(attempt),
        isPlaced: attempt.allowed && attempt.allowed.kind !== "blocked" ? attempt.isCharged : undefined,
      }));
      return session.askNow(this.kernel(), session.asExpected(turns), true);
    }
    const question = inOrder(run.map((attempt) => this.questionFor(attempt)));
    if (!solver) return session.askNow(this.kernel(), question, true);
    return session.ask(solver, stepLimit === undefined ? question : session.within(stepLimit, question), progress);
  }

  private questionFor({ given, work, whole, allowed, steps }: Attempt): Question<Outcome | undefined> {
    const { session } = this;
    const placing = allowed ? session.place(allowed) : { write() {}, read: () => undefined };
    if (given !== this.options.surveyed) return after(steps, placing);
    const alone = { id: work.first.id, root: group(work.first.id, { members: work.pending }) };
    const asGang = whole.kind === "pod" ? session.layOut({ ...work, gang: alone }) : whole;
    if (asGang.kind !== "gang") return after(steps, placing);
    const both = inOrder([session.survey(asGang), placing]);
    return after(steps, {
      write: (tape) => both.write(tape),
      read: (answer) => {
        const [surveyor, outcome] = both.read(answer);
        this.surveyor = surveyor;
        // Refusals name the groups of what was tried, which are not the surveyed ones if the quota left members out.
        return outcome && allowed !== whole ? { ...outcome, refusals: [] } : outcome;
      },
    });
  }

  private placed({ work, allowed }: Attempt, outcome: Outcome | undefined): Turn | undefined {
    return outcome?.placements.length ? { work, tried: allowed?.work, outcome } : undefined;
  }

  private makeRoom({ given, work, whole }: Attempt): Turn | undefined {
    if (!this.options.preempt || whole.kind === "blocked") return undefined;
    let turn: Turn | undefined;
    for (const choice of this.flavored.get(given)?.map((one) => this.room().withoutEvicted(one)) ?? [work])
      turn ??= this.alone(choice, (room) => room.evictFor(choice, { keep: true }));
    return turn;
  }

  private refuse({ work, allowed }: Attempt, outcome: Outcome | undefined): Turn {
    return {
      work,
      tried: allowed?.work,
      outcome: outcome ?? { placements: [], unplaced: [], gangs: [], refusals: [], steps: 0 },
    };
  }

  /** Charges what has been placed, and says why the rest waits. */
  private record(turn: Turn, isCharged: boolean): Turn {
    const { work, outcome } = turn;
    if (outcome.placements.length > 0) {
      if (this.options.preempt) this.room().notePlaced(turn);
      if (!isCharged)
        this.quotas.charge(
          placedPods(turn).map(([pod]) => pod),
          1,
        );
      this.held.end(work);
    }
    if (outcome.placements.length === work.pending.length) return turn;
    const branch = work.gang?.blocked ? undefined : this.quotas.judged(work)?.branch;
    if (!branch) return explainWaiting(turn, this.view, this.quotas, this.held);
    const position = (this.waiting.get(branch) ?? 0) + 1;
    if (outcome.placements.length === 0) this.waiting.set(branch, position);
    const explained = explainWaiting(turn, this.view, this.quotas, this.held, remarkOnPosition(branch, position));
    if (!turn.tried) this.quotas.stall(work, nameOf(work));
    return explained;
  }

  private alone<T>(work: Work, search: (room: RoomMaker) => T): T {
    const { session, held } = this;
    held.advanceTo(work, true);
    const steps = held.takeSteps();
    if (steps.length > 0) session.askNow(this.kernel(), inOrder(steps), true);
    return search(this.room());
  }
}

function isPaidFor({ work, isCharged }: Attempt, outcome: Outcome | undefined): boolean {
  return isCharged && outcome?.placements.length === work.pending.length;
}
