// Work arrives at its creation time, waits until it fits, and leaves when its duration is over.
import Heap from "tinyqueue";
import type { Settings } from "../../model/settings.js";
import { DURATION } from "../../formats/alibaba.js";
import type { Member } from "../../formats/core/pod.js";
import { at, getOrCreate } from "../../model/collections.js";
import { parseDuration } from "../../model/duration.js";
import { InputError } from "../../model/errors.js";
import { groupsOf } from "../../model/gang.js";
import type { Pod } from "../../model/pod.js";
import { GPU } from "../../model/quantity.js";
import { FairOrder } from "../../scheduler/queues/order.js";
import { minimumOf, Quotas } from "../../scheduler/quotas.js";
import { priorityOf, queuePriorityOf, type Work } from "../../model/queue.js";
import type { Placement } from "../../model/results.js";
import type { Turn } from "../../scheduler/turn.js";
import { labelOf } from "../../model/selector.js";
import type { Shape } from "../../model/shape.js";
import { bySize, byTeam, CURVE_STEPS, domainsOf, type Fate, meanStranded, type Run, type Trace } from "./results.js";
import { type MoveTerms, ReplayMoves, withOwners } from "./moves.js";
import { diceFor, shuffled } from "./shuffle.js";
import { kindsOf, type Stranded, strandedOn } from "./stranded.js";
import { World } from "./world.js";

/** Stranded GPUs are counted at every so many points of the curve. */
const STRANDED_EVERY = 5;

interface Job extends Fate {
  readonly work: Work;
  readonly arrivalMs: number;
  readonly durationMs: number;
  readonly turn: number;
  /** Jobs of one kind fit or not together, so only the first that waits is tried. */
  readonly kind: string;
  readonly team: string;
  /** The whole GPUs that its minimum asks for. */
  readonly leastGpus: number;
  /** The ids of its running pods. The set is replaced when the job starts again. */
  running?: Set<string> | undefined;
  /** Of its present run. */
  times?: { readonly startedMs: number; readonly endsMs: number };
}

interface Turns {
  next(): Job | undefined;
  afresh(): Turns;
}

const compareTurns = (a: Job, b: Job): number => queuePriorityOf(b.work) - queuePriorityOf(a.work) || a.turn - b.turn;

export class Replay {
  private readonly world: World;
  private readonly jobs: readonly Job[];
  private readonly waiting = new Map<string, Heap<Job>>();
  private readonly departures = new Heap<{ atMs: number; pods: Set<string> }>([], (a, b) => a.atMs - b.atMs);
  private readonly owners = new Map<string, Job>();
  /** By team: the GPUs that it has now, and its GPU time in milliseconds. */
  private readonly uses = new Map<string, { gpus: number; area: number }>();
  private readonly hasQueues: boolean;
  private readonly moves: ReplayMoves | undefined;
  private evictions = 0;

  /** The seed orders the work that arrives at the same moment. */
  constructor(
    private readonly trace: Trace,
    settings: Settings,
    seed: number,
    private readonly preempts: boolean,
    terms?: MoveTerms,
  ) {
    this.world = new World(trace.view, settings);
    this.moves = terms && new ReplayMoves(this.world, terms, ({ id }) => this.owners.has(id));
    const [shapes, quotas] = [new Map<Shape, number>(), Quotas.in(this.world.view)];
    this.hasQueues = quotas.hasTrees;
    const arrivalOf = ({ first }: Work): number => {
      if (first.createdMs !== Infinity) return first.createdMs;
      throw new InputError(`${first.id} has no creation time, which a replay needs`);
    };
    this.jobs = shuffled(terms ? trace.queue.map(withOwners) : trace.queue, diceFor(seed))
      .map((work) => ({ work, arrivalMs: arrivalOf(work) }))
      .sort((a, b) => a.arrivalMs - b.arrivalMs)
      .map(({ work, arrivalMs }, turn) => {
        const durationMs = work.pending.reduce((most, pod) => Math.max(most, durationOf(pod)), 0);
        const queue = quotas.membershipOf(work.first)?.branch;
        const [team, kind] = [queue?.queue.id ?? work.first.namespace, `${queue?.title} ${kindOf(work, shapes)}`];
        const leastGpus = (minimumOf(work)?.pending ?? []).reduce(
          (sum, { shape }) => sum + (shape.requests.get(GPU) ?? 0),
          0,
        );
        return { work, arrivalMs, durationMs, turn, pods: work.pending.length, kind, team, leastGpus };
      });
  }

  /** The run ends at the last arrival, since the cluster only drains from there. */
  async run(): Promise<Run> {
    const { world, jobs, departures } = this;
    const [startMs, endMs] = [at(jobs, 0).arrivalMs, at(jobs, jobs.length - 1).arrivalMs];
    const kinds = kindsOf(jobs.flatMap(({ work }) => work.pending));
    const [curve, stranded] = [[] as number[], [] as Stranded[]];
    const percent = (): number => (100 * world.allocatedGpus) / world.gpus;
    const sampleBefore = async (ms: number): Promise<void> => {
      while (curve.length <= CURVE_STEPS && startMs + ((endMs - startMs) * curve.length) / CURVE_STEPS < ms)
        if (curve.push(percent()) % STRANDED_EVERY === 1)
          stranded.push(meanStranded([...(await strandedOn(world, kinds)).values()], 1));
    };
    let area = 0;
    world.nowMs = startMs;
    for (let next = 0; next < jobs.length;) {
      const nowMs = Math.min(at(jobs, next).arrivalMs, departures.peek()?.atMs ?? Infinity);
      await sampleBefore(nowMs);
      area += percent() * (nowMs - world.nowMs);
      for (const use of this.uses.values()) use.area += use.gpus * (nowMs - world.nowMs);
      world.nowMs = nowMs;
      if (world.view.queues.sharing.halfLifeMs !== undefined) world.view.queues.age(nowMs);
      const hasRoomGrown = this.depart();
      const arrived = new Set<string>();
      for (let job; (job = jobs[next])?.arrivalMs === nowMs && job; next++) arrived.add(this.enqueue(job));
      await this.schedule(hasRoomGrown ? this.waiting.keys() : arrived);
    }
    await sampleBefore(Infinity);
    const meanGpus = [...this.uses].map(
      ([team, use]) => [team, endMs > startMs ? use.area / (endMs - startMs) : use.gpus] as const,
    );
    return {
      gpus: world.gpus,
      span: (endMs - startMs) / 1000,
      allocatedPercent: endMs > startMs ? area / (endMs - startMs) : percent(),
      strandedGpus: meanStranded(stranded),
      evictions: this.evictions,
      ...(this.moves && { moves: this.moves.costs }),
      sizes: bySize(jobs),
      ...((this.hasQueues || world.view.queues.elasticQuotas) && { teams: byTeam(jobs, new Map(meanGpus)) }),
      curve,
      warnings: this.trace.warnings,
    };
  }

  private depart(): boolean {
    let any = false;
    for (let next; (next = this.departures.peek()) && next.atMs <= this.world.nowMs; this.departures.pop()) {
      for (const id of next.pods) this.stop(id);
      any = true;
    }
    return any;
  }

  private stop(id: string): void {
    const [owner, before] = [this.owners.get(id), this.world.allocatedGpus];
    this.world.stop(id);
    this.owners.delete(id);
    if (owner) this.useOf(owner).gpus -= before - this.world.allocatedGpus;
  }

  private useOf({ team }: Job): { gpus: number; area: number } {
    return getOrCreate(this.uses, team, () => ({ gpus: 0, area: 0 }));
  }

  private enqueue(job: Job): string {
    getOrCreate(this.waiting, job.kind, () => new Heap<Job>([], compareTurns)).push(job);
    return job.kind;
  }

  private async schedule(kinds: Iterable<string>): Promise<void> {
    const mayStart = (job: Job | undefined): job is Job =>
      job !== undefined && (this.preempts || job.leastGpus <= this.world.mostFreeGpus);
    const firsts = new Heap<Job>(
      [...kinds].map((kind) => this.waiting.get(kind)?.peek()).filter(mayStart),
      compareTurns,
    );
    const evictions = this.evictions;
    for (let turns = this.inTurn(firsts), job; (job = turns.next());) {
      const line = this.waiting.get(job.kind);
      if (line?.peek() !== job || !mayStart(job)) continue;
      // A victim of its own kind may come before it once it waits again.
      line.pop();
      if (!((await this.start(job)) || (await this.moveFor(job)) || (this.evictFor(job) && (await this.start(job))))) {
        line.push(job);
        continue;
      }
      const next = line.peek();
      if (next) firsts.push(next);
      else this.waiting.delete(job.kind);
      turns = turns.afresh();
    }
    // The victims wait again, and may have left more room than was needed.
    if (this.evictions > evictions) this.departures.push({ atMs: this.world.nowMs + 1000, pods: new Set() });
  }

  /** Takes jobs out of `firsts` as their turns come. The order holds until one starts, and `afresh` gives the next. */
  private inTurn(firsts: Heap<Job>): Turns {
    const { view } = this.world;
    if (!this.hasQueues || !view.queues.sharing.fairShare || firsts.length < 2)
      return { next: () => firsts.pop(), afresh: () => this.inTurn(firsts) };
    const jobs = new Map<Work | undefined, Job>();
    for (let job; (job = firsts.pop());) jobs.set(job.work, job);
    const order = new FairOrder(
      [...jobs.values()].map(({ work }) => work),
      Quotas.in(view),
    );
    return {
      next() {
        const job = jobs.get(order.peek());
        if (job && jobs.delete(job.work)) order.take();
        return job;
      },
      afresh: () => {
        for (const job of jobs.values())
          if (this.preempts || job.leastGpus <= this.world.mostFreeGpus) firsts.push(job);
        return this.inTurn(firsts);
      },
    };
  }

  private async start(job: Job, planned?: Turn): Promise<boolean> {
    const { world } = this;
    const { placements, gangs } = planned?.outcome ?? (await world.place(job.work));
    if (placements.length === 0) return false;
    this.launch(job, planned?.work ?? job.work, placements, job.durationMs);
    job.started ??= {
      waitedMs: world.nowMs - job.arrivalMs,
      domains: domainsOf(
        gangs[0],
        placements.map(({ node }) => node),
      ),
    };
    return true;
  }

  private launch(job: Job, work: Work, placements: readonly Placement[], durationMs: number): void {
    const { world } = this;
    const before = world.allocatedGpus;
    const pods = world.start(work, new Map(placements.map((placement) => [placement.pod, placement])));
    this.useOf(job).gpus += world.allocatedGpus - before;
    job.running = new Set(pods.map(({ id }) => id));
    job.times = { startedMs: world.nowMs, endsMs: world.nowMs + durationMs };
    for (const id of job.running) this.owners.set(id, job);
    this.departures.push({ atMs: job.times.endsMs, pods: job.running });
  }

  /** Moved pods stop and start again at once. */
  private async moveFor(job: Job): Promise<boolean> {
    const { moves, world } = this;
    const plan = await moves?.planFor(job.work, job.kind, job.arrivalMs);
    if (!moves || !plan) return false;
    const moved = plan.arrivals.flatMap((turn) => {
      const owner = this.owners.get(turn.work.first.id);
      return owner?.times ? { turn, owner, ...owner.times } : [];
    });
    for (const { id } of plan.leaving) {
      this.owners.get(id)?.running?.delete(id);
      this.stop(id);
    }
    await this.start(job, plan.turn);
    for (const { turn, owner, startedMs, endsMs } of moved)
      this.launch(
        owner,
        turn.work,
        turn.outcome.placements,
        endsMs - world.nowMs + moves.restart(turn.work.pending, startedMs),
      );
    return true;
  }

  /** Victims leave at once. Work that loses all of its pods starts again from the beginning. */
  private evictFor({ work }: Job): boolean {
    const { world } = this;
    const victims = this.preempts ? world.victimsFor(work) : undefined;
    for (const { id } of victims ?? []) {
      const owner = this.owners.get(id);
      this.stop(id);
      this.evictions++;
      if (owner?.running?.delete(id) && owner.running.size === 0) this.enqueue(owner);
    }
    return victims !== undefined;
  }
}

function durationOf(pod: Pod): number {
  const text = labelOf((pod as Member).annotations, DURATION);
  const duration = text === undefined ? (pod.deadlineMs ?? Infinity) : parseDuration(text, Infinity);
  if (duration !== undefined) return duration;
  throw new InputError(`${pod.id}: ${DURATION}: expected a duration such as 90s or 2h, found "${text}"`);
}

function kindOf(work: Work, shapes: Map<Shape, number>): string {
  const describe = ({ shape, labels, preempts }: Pod): unknown => [
    getOrCreate(shapes, shape, () => shapes.size),
    preempts,
    shape.podRules && labels,
  ];
  const { gang, first } = work;
  const groups =
    gang &&
    groupsOf(gang.root).map(({ name, gang, members, children, ...rules }) => [
      rules,
      children.length,
      members.map(describe),
    ]);
  return JSON.stringify([first.namespace, priorityOf(work), gang?.blocked && gang.id, groups ?? describe(first)]);
}
