// Moves in a replay: when a job that waits gets a search, and what the plans have cost.
import type { Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import { MOVE_BUDGET, Mover } from "../../scheduler/moves/mover.js";
import { changed, type Plan } from "../../scheduler/moves/rehearsal.js";
import { Residents } from "../../scheduler/moves/residents.js";
import { minimumOf, Quotas } from "../../scheduler/quotas.js";
import { gpusOf, type World } from "./world.js";

/** A replay makes thousands of searches. */
const STEPS = MOVE_BUDGET / 100;
const LEAST_PAUSE_MS = 60_000;
const HOUR_MS = 3_600_000;

export interface MoveTerms {
  /** How long work waits before pods are moved for it, and again after a search that finds nothing. */
  readonly afterMs: number;
  /** For each plan. */
  readonly maxMoves: number;
  /** How often work saves its progress. Without it, a moved job starts again from the beginning. */
  readonly checkpointMs: number | undefined;
}

export interface MoveCosts {
  readonly plans: number;
  readonly movedPods: number;
  /** The work that moved pods had to do again. */
  readonly lostGpuHours: number;
}

/** A trace does not say who made its pods, and all of them are taken to be made again. */
export function withOwners(work: Work): Work {
  return changed(work, (pod) => (pod.owner ? pod : { ...pod, owner: { kind: "Job", name: pod.id } }));
}

export class ReplayMoves {
  readonly costs = { plans: 0, movedPods: 0, lostGpuHours: 0 };
  /** By kind of job: when it may have a search again. */
  private readonly dueMs = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly terms: MoveTerms,
    private readonly isTraced: (pod: Pod) => boolean,
  ) {}

  async planFor(whole: Work, kind: string, arrivalMs: number): Promise<Plan | undefined> {
    const [{ view, kernel, nowMs }, { afterMs, maxMoves }] = [this.world, this.terms];
    if (nowMs < Math.max(arrivalMs + afterMs, this.dueMs.get(kind) ?? 0)) return undefined;
    const work = minimumOf(whole);
    if (!work || work.gang?.blocked || Quotas.in(view).refuses(work)) return undefined;
    const keeps = (pod: Pod): string | undefined => (this.isTraced(pod) ? undefined : "it was there from the start");
    const mover = new Mover(view, new Residents(view, { fate: "moved", keeps }), kernel);
    const { plan } = await mover.plan({ work, closed: new Set() }, { mostMoves: maxMoves, steps: STEPS });
    if (plan) this.costs.plans++;
    else this.dueMs.set(kind, nowMs + Math.max(LEAST_PAUSE_MS, afterMs));
    return plan;
  }

  /** Counts the restart of one job's pods. Returns how much of its time it has to run again. */
  restart(pods: readonly Pod[], startedMs: number): number {
    const lostMs = (this.world.nowMs - startedMs) % (this.terms.checkpointMs ?? Infinity);
    this.costs.movedPods += pods.length;
    this.costs.lostGpuHours += (pods.reduce((sum, pod) => sum + gpusOf(pod), 0) * lostMs) / HOUR_MS;
    return lostMs;
  }
}
