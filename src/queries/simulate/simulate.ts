// Runs a trace under several strategies and seeds, in parallel.
import { availableParallelism } from "node:os";
import { MAX_WORKERS, Threads } from "../../kernel/threads.js";
import { checkCount, checkSettings, type Settings, settingsIn } from "../../model/settings.js";
import { within } from "../../formats/field.js";
import { filesInArchive } from "../../formats/text/archive.js";
import { forDryRun } from "../../state/batch.js";
import { DURATION_FORM, parseDuration } from "../../model/duration.js";
import type { MoveTerms } from "./moves.js";
import { COMPARED, DEFAULT_DEMAND, DEFAULT_MOVES_PER_PLAN } from "./defaults.js";
import { sourcesAt } from "../../formats/text/sources.js";
import { at, compareText } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { meanOfRuns, round, type Run, type Simulation } from "./results.js";
import { type Returned, SIMULATION_WORKER, type TextFile, valueOf } from "../crossing.js";
import type { RunTask } from "./worker.js";

export interface SimulateOptions extends Omit<Settings, "loadReport"> {
  /** `fill` by default. */
  readonly mode?: Simulation["mode"] | undefined;
  /** By default `strategy`, or without that the four that pack. */
  readonly strategies?: readonly NonNullable<Settings["strategy"]>[] | undefined;
  /** Runs of each strategy. */
  readonly seeds?: number | undefined;
  readonly firstSeed?: number | undefined;
  /** For `fill`: the percent of the GPUs that is asked for. */
  readonly demand?: number | undefined;
  /** For `replay`: evict where that lets work start. */
  readonly preempt?: boolean | undefined;
  /** For `replay`: move running pods for work that has waited this long, such as `10m`. */
  readonly moveAfter?: string | undefined;
  /** For each plan of moves. */
  readonly maxMoves?: number | undefined;
  /** How often work saves its progress, such as `30m`. Without it, a moved job starts again from the beginning. */
  readonly checkpoint?: string | undefined;
  /** Adds this many nodes of eight GPUs, for a trace that has none. */
  readonly nodes?: number | undefined;
  readonly workers?: number | undefined;
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

const [MAX_SEEDS, MAX_NODES] = [10_000, 100_000];
const ARCHIVE = /\.(tar\.gz|tgz)$/i;

export async function simulate(paths: readonly string[], options: SimulateOptions): Promise<Simulation> {
  const { mode = "fill", seeds = 1, firstSeed = 1, demand = DEFAULT_DEMAND, preempt = false, nodes = 0 } = options;
  const { workers = availableParallelism(), onProgress } = options;
  const strategies = options.strategies ?? (options.strategy ? [options.strategy] : COMPARED);
  const task = {
    settings: forDryRun(settingsIn(options)),
    mode,
    demandPercent: demand,
    preempt,
    nodes,
    moves: moveTermsOf(options),
  };
  if (!Array.isArray(paths)) throw new InputError("paths must be a list");
  if (!["fill", "replay"].includes(mode)) throw new InputError(`mode must be fill or replay, not ${mode}`);
  if (preempt && mode !== "replay") throw new InputError("preempt needs the mode replay");
  checkCount("nodes", nodes, 0, MAX_NODES);
  checkCount("seeds", seeds, 1, MAX_SEEDS);
  checkCount("firstSeed", firstSeed, 0, 2 ** 30);
  checkCount("workers", workers, 1, MAX_WORKERS);
  checkCount("demand", task.demandPercent, 1, 1000);
  if (strategies.length === 0) throw new InputError("expected at least one strategy");
  for (const strategy of strategies) checkSettings({ ...task.settings, strategy });
  const files = await filesAt(paths);
  const total = strategies.length * seeds;
  const pool = new Threads(SIMULATION_WORKER, Math.min(workers, total));
  let done = 0;
  const run = async (strategy: Settings["strategy"], seed: number): Promise<Run> => {
    const own: RunTask = { ...task, files, seed, settings: { ...task.settings, strategy } };
    const result = valueOf(await pool.run<Returned<Run>>(own));
    onProgress?.(++done, total);
    return result;
  };
  try {
    const runs = await Promise.all(
      strategies.map((strategy) =>
        Promise.all(Array.from({ length: seeds }, (_, index) => run(strategy, firstSeed + index))),
      ),
    );
    const { gpus, span, warnings } = at(at(runs, 0), 0);
    const summarise = (own: readonly Run[], index: number): Simulation["strategies"][number] => ({
      strategy: at(strategies, index),
      ...meanOfRuns(own),
      allocatedBySeed: own.map(({ allocatedPercent }) => round(allocatedPercent) ?? 0),
    });
    return { mode: task.mode, gpus, span, strategies: runs.map(summarise), warnings };
  } finally {
    await pool.close();
  }
}

function moveTermsOf({
  mode,
  moveAfter,
  checkpoint,
  maxMoves = DEFAULT_MOVES_PER_PLAN,
}: SimulateOptions): MoveTerms | undefined {
  const msOf = (name: string, text: string, leastMs: number): number => {
    const ms = parseDuration(text) ?? -1;
    if (ms >= leastMs) return ms;
    throw new InputError(`${name}: expected ${DURATION_FORM}, found "${text}"`);
  };
  if (moveAfter === undefined) return undefined;
  if (mode !== "replay") throw new InputError("moveAfter needs the mode replay");
  checkCount("maxMoves", maxMoves, 1, 1000);
  const checkpointMs = checkpoint === undefined ? undefined : msOf("checkpoint", checkpoint, 1);
  return { afterMs: msOf("moveAfter", moveAfter, 0), maxMoves, checkpointMs };
}

/** The files are put in shared memory, so that no run copies them. */
async function filesAt(paths: readonly string[]): Promise<TextFile[]> {
  const files: TextFile[] = [];
  for (const path of paths) {
    for (const source of await sourcesAt(path, { withCsv: true })) {
      const whole = { name: source.name, bytes: await source.read() };
      // An archive's other files are its licence and the like.
      const parts = ARCHIVE.test(source.name)
        ? within(source.name, () => filesInArchive(whole.bytes)).filter(({ name }) =>
            /(^|\/)[^./][^/]*\.csv$/i.test(name),
          )
        : [whole];
      for (const { name, bytes: read } of parts.sort((a, b) => compareText(a.name, b.name))) {
        const bytes = new Uint8Array(new SharedArrayBuffer(read.length));
        bytes.set(read);
        files.push({ name, foundInFolder: source.foundInFolder, bytes });
      }
    }
  }
  return files;
}
