// The scheduling cycle. Every placement, refusal and eviction comes from here, whoever asks.
import type { Surveyor } from "../kernel/decode/survey.js";
import { Kernel } from "../kernel/instance.js";
import type { Solver } from "../kernel/pool.js";
import { after, inOrder, type Question, type Step } from "../kernel/question.js";
import type { Layout, NodeRanking, Outcome, Session } from "../kernel/session.js";
import { at, lazy } from "../model/collections.js";
import { group } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import type { Work } from "../model/queue.js";
import { Warnings } from "../model/warnings.js";
import { populationOf } from "../state/population.js";
import type { ClusterView } from "../state/view.js";
import { HeldRoom } from "./held-room.js";
import { Quotas } from "./quotas.js";
import { explainWaiting } from "./refuse.js";
import { type Drain, RoomMaker } from "./room/room.js";
import { placedPods, type Turn } from "./turn.js";

export interface CycleOptions {
  /** Evict pods where that lets work start. */
  readonly preempt?: boolean | undefined;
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
  /** A kernel in this thread that knows the cluster already. */
  readonly kernel?: Kernel | undefined;
}

/** Some work at its turn, before the kernel has seen it. */
interface Attempt {
  readonly work: Work;
  readonly whole: Layout;
  /** The part that its quota allows, if any. */
  readonly allowed: Layout | undefined;
  readonly steps: readonly Step[];
}

/** Takes a queue's turns on a view, which it leaves as it is. Later turns find what earlier ones have placed. */
export class Cycle {
  readonly session: Session;
  readonly warnings: Warnings;
  /** Set at the turn of the surveyed work. */
  surveyor: Surveyor | undefined;
  private readonly quotas: Quotas;
  private readonly held: HeldRoom;
  private readonly kernel: () => Kernel;
  private readonly room: () => RoomMaker;
  private taken = 0;
  private upcoming: Attempt[] | undefined;

  constructor(
    private readonly view: ClusterView,
    private readonly queue: readonly Work[],
    private readonly options: CycleOptions = {},
  ) {
    this.warnings = options.warnings ?? new Warnings();
    this.session = view.session(queue, this.warnings, options.avoided);
    this.quotas = Quotas.in(view);
    this.held = new HeldRoom(view, this.session, this.quotas);
    this.kernel = lazy(() => options.kernel ?? new Kernel());
    this.room = lazy(
      () => new RoomMaker(this.session, populationOf(view, queue, options.spares), this.quotas, this.held, this.kernel),
    );
  }

  /** Returns false if the step limit was reached, and nothing has been told. */
  async run(solver: Solver, tell: (turn: Turn, work: Work) => void): Promise<boolean> {
    const loading =
      this.options.isNewCluster && !this.options.preempt ? this.session.ask(solver, inOrder([])) : undefined;
    loading?.catch(() => {}); // If encoding fails first, that is the error to report.
    const { isOneCall } = this;
    if (loading) await loading;
    for (let run; (run = this.nextRun()).length > 0;) {
      const outcomes = await this.place(run, isOneCall ? solver : undefined);
      if (!outcomes) return false;
      run.forEach((attempt, index) => {
        const turn =
          this.placed(attempt, outcomes[index]) ?? this.makeRoom(attempt) ?? this.refuse(attempt, outcomes[index]);
        tell(this.record(turn), at(this.queue, this.taken++));
      });
      if (this.options.progress) Atomics.store(this.options.progress, 0, this.taken);
    }
    return true;
  }

  /** Whether no turn depends on the outcome of another, so that any solver can take them all at once. */
  get isOneCall(): boolean {
    return !this.options.preempt && this.taken === 0 && (this.upcoming ??= this.formRun()).length === this.queue.length;
  }

  /** Whether anything but the room on the chosen nodes bears on the result. */
  get dependsOnOthers(): boolean {
    return !this.session.rules.isEmpty || this.queue.some(({ first }) => this.quotas.covers(first.namespace));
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
    const run: Attempt[] = [];
    for (let given; (given = this.queue[this.taken + run.length]);) {
      const work = this.options.preempt ? this.room().withoutEvicted(given) : given;
      this.held.advanceTo(work);
      const whole = this.session.layOut(work);
      const part = whole.kind === "blocked" ? work : this.quotas.allowedOf(work);
      // The earlier turns of this run may yet be refused, and leave their quota to this one.
      if (part !== work && run.length > 0) break;
      run.push({
        work,
        whole,
        allowed: part === work ? whole : part && this.session.layOut(part),
        steps: this.held.takeSteps(),
      });
      this.quotas.charge(work.pending, 1);
      if (part !== work || this.options.preempt || this.held.isHeldFor(work)) break;
    }
    for (const { work } of run) this.quotas.charge(work.pending, -1);
    return run;
  }

  private async place(
    run: readonly Attempt[],
    solver: Solver | undefined,
  ): Promise<readonly (Outcome | undefined)[] | undefined> {
    const { session } = this;
    const { stepLimit, progress } = this.options;
    const question = inOrder(run.map((attempt) => this.questionFor(attempt)));
    if (!solver) return session.askNow(this.kernel(), question, true);
    return session.ask(solver, stepLimit === undefined ? question : session.within(stepLimit, question), progress);
  }

  private questionFor({ work, whole, allowed, steps }: Attempt): Question<Outcome | undefined> {
    const { session } = this;
    const placing = allowed ? session.place(allowed) : { write() {}, read: () => undefined };
    if (work !== this.options.surveyed) return after(steps, placing);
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

  private makeRoom({ work, whole }: Attempt): Turn | undefined {
    return this.options.preempt && whole.kind !== "blocked" ? this.room().evictFor(work, { keep: true }) : undefined;
  }

  private refuse({ work, allowed }: Attempt, outcome: Outcome | undefined): Turn {
    return {
      work,
      tried: allowed?.work,
      outcome: outcome ?? { placements: [], unplaced: [], gangs: [], refusals: [], steps: 0 },
    };
  }

  /** Charges what has been placed, and says why the rest waits. */
  private record(turn: Turn): Turn {
    const { work, outcome } = turn;
    if (outcome.placements.length > 0) {
      if (this.options.preempt) this.room().notePlaced(turn);
      if (this.quotas.covers(work.first.namespace))
        this.quotas.charge(
          placedPods(turn).map(([pod]) => pod),
          1,
        );
      this.held.end(work);
    }
    return outcome.placements.length === work.pending.length
      ? turn
      : explainWaiting(turn, this.view, this.quotas, this.held);
  }

  private alone<T>(work: Work, search: (room: RoomMaker) => T): T {
    const { session, held } = this;
    held.advanceTo(work);
    const steps = held.takeSteps();
    if (steps.length > 0) session.askNow(this.kernel(), inOrder(steps), true);
    return search(this.room());
  }
}
