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
import { priorityOf, queuePriorityOf, type Work } from "../../model/queue.js";
import { labelOf } from "../../model/selector.js";
import type { Shape } from "../../model/shape.js";
import { bySize, CURVE_STEPS, domainsOf, type Fate, meanStranded, type Run, type Trace } from "./results.js";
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
  /** The ids of its running pods. The set is replaced when the job starts again. */
  running?: Set<string> | undefined;
}

const compareTurns = (a: Job, b: Job): number => queuePriorityOf(b.work) - queuePriorityOf(a.work) || a.turn - b.turn;

export class Replay {
  private readonly world: World;
  private readonly jobs: readonly Job[];
  private readonly waiting = new Map<string, Heap<Job>>();
  private readonly departures = new Heap<{ atMs: number; pods: Set<string> }>([], (a, b) => a.atMs - b.atMs);
  private readonly owners = new Map<string, Job>();
  private evictions = 0;

  /** The seed orders the work that arrives at the same moment. */
  constructor(
    private readonly trace: Trace,
    settings: Settings,
    seed: number,
    private readonly preempts: boolean,
  ) {
    this.world = new World(trace.view, settings);
    const shapes = new Map<Shape, number>();
    const arrivalOf = ({ first }: Work): number => {
      if (first.createdMs !== Infinity) return first.createdMs;
      throw new InputError(`${first.id} has no creation time, which a replay needs`);
    };
    this.jobs = shuffled(trace.queue, diceFor(seed))
      .map((work) => ({ work, arrivalMs: arrivalOf(work) }))
      .sort((a, b) => a.arrivalMs - b.arrivalMs)
      .map(({ work, arrivalMs }, turn) => {
        const durationMs = work.pending.reduce((most, pod) => Math.max(most, durationOf(pod)), 0);
        return { work, arrivalMs, durationMs, turn, pods: work.pending.length, kind: kindOf(work, shapes) };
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
      world.nowMs = nowMs;
      const hasRoomGrown = this.depart();
      const arrived = new Set<string>();
      for (let job; (job = jobs[next])?.arrivalMs === nowMs && job; next++) arrived.add(this.enqueue(job));
      await this.schedule(hasRoomGrown ? this.waiting.keys() : arrived);
    }
    await sampleBefore(Infinity);
    return {
      gpus: world.gpus,
      span: (endMs - startMs) / 1000,
      allocatedPercent: endMs > startMs ? area / (endMs - startMs) : percent(),
      strandedGpus: meanStranded(stranded),
      evictions: this.evictions,
      sizes: bySize(jobs),
      curve,
      warnings: this.trace.warnings,
    };
  }

  private depart(): boolean {
    let any = false;
    for (let next; (next = this.departures.peek()) && next.atMs <= this.world.nowMs; this.departures.pop()) {
      for (const id of next.pods) {
        this.world.stop(id);
        this.owners.delete(id);
      }
      any = true;
    }
    return any;
  }

  private enqueue(job: Job): string {
    getOrCreate(this.waiting, job.kind, () => new Heap<Job>([], compareTurns)).push(job);
    return job.kind;
  }

  private async schedule(kinds: Iterable<string>): Promise<void> {
    const firsts = new Heap<Job>(
      [...kinds].flatMap((kind) => this.waiting.get(kind)?.peek() ?? []),
      compareTurns,
    );
    const evictions = this.evictions;
    for (let job; (job = firsts.pop());) {
      const line = this.waiting.get(job.kind);
      if (line?.peek() !== job || !((await this.start(job)) || (this.evictFor(job) && (await this.start(job)))))
        continue;
      line.pop();
      const next = line.peek();
      if (next) firsts.push(next);
      else this.waiting.delete(job.kind);
    }
    // The victims wait again, and may have left more room than was needed.
    if (this.evictions > evictions) this.departures.push({ atMs: this.world.nowMs + 1000, pods: new Set() });
  }

  private async start(job: Job): Promise<boolean> {
    const { world } = this;
    const { placements, gangs } = await world.place(job.work);
    if (placements.length === 0) return false;
    const pods = world.start(job.work, new Map(placements.map((placement) => [placement.pod, placement])));
    job.running = new Set(pods.map(({ id }) => id));
    job.started ??= {
      waitedMs: world.nowMs - job.arrivalMs,
      domains: domainsOf(
        gangs[0],
        placements.map(({ node }) => node),
      ),
    };
    for (const id of job.running) this.owners.set(id, job);
    this.departures.push({ atMs: world.nowMs + job.durationMs, pods: job.running });
    return true;
  }

  /** Victims leave at once. Work that loses all of its pods starts again from the beginning. */
  private evictFor({ work }: Job): boolean {
    const { world } = this;
    const victims = this.preempts ? world.victimsFor(work) : undefined;
    for (const { id } of victims ?? []) {
      const owner = this.owners.get(id);
      world.stop(id);
      this.owners.delete(id);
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
