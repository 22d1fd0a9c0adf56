// What a run measures, and how the runs of one strategy are summed up. These are the fields of `simulate -o json`.
import type { GangSummary } from "../../model/results.js";
import { at, compareText, groupBy } from "../../model/collections.js";
import { CAUSES, noneStranded, type Stranded } from "./stranded.js";
import type { Work } from "../../model/queue.js";
import type { ClusterView } from "../../state/view.js";
import type { MoveCosts } from "./moves.js";

const SIZES = [1, 2, 8, 64, Infinity];

export interface SizeResult {
  /** Such as `8-63`. */
  readonly pods: string;
  readonly arrived: number;
  readonly started: number;
  /** Of those that started; null if none did, and in a fill-up. */
  readonly meanWaitSeconds: number | null;
  readonly p95WaitSeconds: number | null;
  /** At the narrowest level above the node, or else nodes; null for pods on their own. */
  readonly domains: number | null;
}

export interface TeamResult {
  /** Its queue, or for work in none its namespace. */
  readonly team: string;
  readonly arrived: number;
  readonly started: number;
  /** Of those that started; null if none did. */
  readonly meanWaitSeconds: number | null;
  readonly p95WaitSeconds: number | null;
  /** Over the time of the run. */
  readonly meanGpus: number;
  /** Of the GPU time that all teams got. */
  readonly sharePercent: number;
}

export interface Measures {
  readonly allocatedPercent: number;
  readonly strandedGpus: Stranded;
  readonly evictions: number;
  /** Only in a replay with moves. */
  readonly moves?: MoveCosts;
  readonly sizes: readonly SizeResult[];
  /** Only in a replay with work in queues. */
  readonly teams?: readonly TeamResult[];
  /** The allocated percent at 101 evenly spaced points of demand or of time. */
  readonly curve: readonly number[];
}

export interface Simulation {
  readonly mode: "fill" | "replay";
  readonly gpus: number;
  /** Where the curves end: in percent of the GPUs asked for, or in seconds. */
  readonly span: number;
  /** Means over the seeds. */
  readonly strategies: readonly (Measures & {
    readonly strategy: string;
    readonly allocatedBySeed: readonly number[];
  })[];
  readonly warnings: readonly string[];
}

export interface Run extends Measures, Pick<Simulation, "gpus" | "span" | "warnings"> {}

export const CURVE_STEPS = 100;

export interface Fate {
  readonly pods: number;
  started?: { readonly waitedMs: number | undefined; readonly domains: number | undefined };
}

export function domainsOf(summary: GangSummary | undefined, nodes: readonly string[]): number | undefined {
  return summary && (summary.domains.at(-2) ?? summary.domains.at(-1) ?? { names: [...new Set(nodes)] }).names.length;
}

export function bySize(fates: readonly Fate[]): SizeResult[] {
  return SIZES.slice(0, -1).map((least, index) => {
    const beyond = at(SIZES, index + 1);
    const own = fates.filter(({ pods }) => pods >= least && pods < beyond);
    const started = own.flatMap((fate) => fate.started ?? []);
    return {
      pods: least === 1 ? "1" : beyond === Infinity ? `${least}+` : `${least}-${beyond - 1}`,
      arrived: own.length,
      started: started.length,
      ...waitsOf(own),
      domains: mean(started.map(({ domains }) => domains ?? null)),
    };
  });
}

/** `meanGpus` are by team. */
export function byTeam(
  fates: readonly (Fate & { team: string })[],
  meanGpus: ReadonlyMap<string, number>,
): TeamResult[] {
  const total = [...meanGpus.values()].reduce((sum, gpus) => sum + gpus, 0);
  const teams = [...groupBy(fates, ({ team }) => team)].sort(([a], [b]) => compareText(a, b));
  return teams.map(([team, own]) => ({
    team,
    arrived: own.length,
    started: own.filter(({ started }) => started).length,
    ...waitsOf(own),
    meanGpus: meanGpus.get(team) ?? 0,
    sharePercent: total > 0 ? (100 * (meanGpus.get(team) ?? 0)) / total : 0,
  }));
}

function waitsOf(fates: readonly Fate[]): Pick<SizeResult, "meanWaitSeconds" | "p95WaitSeconds"> {
  const waits = fates.flatMap(({ started }) => (started?.waitedMs === undefined ? [] : started.waitedMs / 1000));
  waits.sort((a, b) => a - b);
  return { meanWaitSeconds: mean(waits), p95WaitSeconds: waits[Math.ceil(0.95 * waits.length) - 1] ?? null };
}

export function meanStranded(samples: readonly Stranded[], count = samples.length): Stranded {
  const total = noneStranded();
  for (const sample of samples) for (const cause of CAUSES) total[cause] += sample[cause] / count;
  return total;
}

export function meanOfRuns(runs: readonly Run[]): Measures {
  const of = (figure: (run: Run) => number | null): number | null => round(mean(runs.map(figure)));
  const ofMoves = (key: keyof MoveCosts): number => of((run) => run.moves?.[key] ?? null) ?? 0;
  const stranded = meanStranded(runs.map(({ strandedGpus }) => strandedGpus));
  for (const cause of CAUSES) stranded[cause] = round(stranded[cause]) ?? 0;
  const sizes = at(runs, 0).sizes.map(({ pods }, index) => {
    const own = (key: Exclude<keyof SizeResult, "pods">): number | null => of((run) => at(run.sizes, index)[key]);
    const waits = { meanWaitSeconds: own("meanWaitSeconds"), p95WaitSeconds: own("p95WaitSeconds") };
    return { pods, arrived: own("arrived") ?? 0, started: own("started") ?? 0, ...waits, domains: own("domains") };
  });
  const teams = at(runs, 0).teams?.map(({ team, arrived }, index) => {
    const own = (key: Exclude<keyof TeamResult, "team">): number | null =>
      of((run) => run.teams?.[index]?.[key] ?? null);
    const waits = { meanWaitSeconds: own("meanWaitSeconds"), p95WaitSeconds: own("p95WaitSeconds") };
    const use = { meanGpus: own("meanGpus") ?? 0, sharePercent: own("sharePercent") ?? 0 };
    return { team, arrived, started: own("started") ?? 0, ...waits, ...use };
  });
  return {
    allocatedPercent: of((run) => run.allocatedPercent) ?? 0,
    strandedGpus: stranded,
    evictions: of((run) => run.evictions) ?? 0,
    ...(at(runs, 0).moves && {
      moves: { plans: ofMoves("plans"), movedPods: ofMoves("movedPods"), lostGpuHours: ofMoves("lostGpuHours") },
    }),
    sizes: sizes.filter(({ arrived }) => arrived > 0),
    ...(teams && { teams }),
    curve: at(runs, 0).curve.map((_, index) => of((run) => at(run.curve, index)) ?? 0),
  };
}

export function round(value: number | null): number | null {
  return value === null ? null : Math.round(100 * value) / 100;
}

function mean(values: readonly (number | null)[]): number | null {
  const known = values.filter((value) => value !== null);
  return known.length > 0 ? known.reduce((sum, value) => sum + value) / known.length : null;
}

/** The cluster at the start, and the work that is to come. */
export interface Trace {
  readonly view: ClusterView;
  readonly queue: readonly Work[];
  readonly warnings: readonly string[];
}
