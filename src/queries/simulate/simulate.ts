// Runs a trace under several strategies and seeds, in parallel.
import { availableParallelism } from "node:os";
import { Piscina } from "piscina";
import { MAX_WORKERS, STACK_MB } from "../../kernel/pool.js";
import { checkCount, checkSettings, type Settings } from "../../model/settings.js";
import { sourcesAt } from "../../formats/text/sources.js";
import { at } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { meanOfRuns, round, type Run, type Simulation } from "./results.js";
import type { RunTask, TraceFile } from "./worker.js";

export interface SimulateOptions extends Omit<RunTask, "files" | "seed"> {
  readonly strategies: readonly NonNullable<Settings["strategy"]>[];
  readonly seeds: number;
  readonly firstSeed: number;
  readonly workers?: number | undefined;
  readonly onProgress?: (done: number, total: number) => void;
}

const MAX_SEEDS = 10_000;

export async function simulate(paths: readonly string[], options: SimulateOptions): Promise<Simulation> {
  const { strategies, seeds, firstSeed, workers = availableParallelism(), onProgress, ...task } = options;
  checkCount("seeds", seeds, 1, MAX_SEEDS);
  checkCount("firstSeed", firstSeed, 0, 2 ** 30);
  checkCount("workers", workers, 1, MAX_WORKERS);
  checkCount("demand", task.demandPercent, 1, 1000);
  if (strategies.length === 0) throw new InputError("expected at least one strategy");
  for (const strategy of strategies) checkSettings({ ...task.settings, strategy });
  const files = await filesAt(paths);
  const total = strategies.length * seeds;
  const filename = new URL("../queries/simulate/worker.js", import.meta.url).href;
  const threads = Math.min(workers, total);
  const pool = new Piscina<RunTask, Run | { fault: string }>({
    filename,
    minThreads: threads,
    maxThreads: threads,
    resourceLimits: { stackSizeMb: STACK_MB },
    execArgv: [],
  });
  let done = 0;
  const run = async (strategy: Settings["strategy"], seed: number): Promise<Run> => {
    const result = await pool.run({ ...task, files, seed, settings: { ...task.settings, strategy } });
    if ("fault" in result) throw new InputError(result.fault);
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
    await pool.destroy();
  }
}

/** In shared memory, so that no run copies them. */
async function filesAt(paths: readonly string[]): Promise<TraceFile[]> {
  const files: TraceFile[] = [];
  for (const path of paths) {
    for (const source of await sourcesAt(path, { withCsv: true })) {
      const read = await source.read();
      const bytes = new Uint8Array(new SharedArrayBuffer(read.length));
      bytes.set(read);
      files.push({ name: source.name, foundInFolder: source.foundInFolder, bytes });
    }
  }
  return files;
}
