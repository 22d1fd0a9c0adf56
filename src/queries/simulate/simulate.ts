// Runs a trace under several strategies and seeds, in parallel.
import { availableParallelism } from "node:os";
import { MAX_WORKERS, Threads } from "../../kernel/threads.js";
import { checkCount, checkSettings, type Settings } from "../../model/settings.js";
import { sourcesAt } from "../../formats/text/sources.js";
import { at } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { meanOfRuns, round, type Run, type Simulation } from "./results.js";
import { type Returned, type TextFile, valueOf } from "../crossing.js";
import type { RunTask } from "./worker.js";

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
  const pool = new Threads(new URL("../queries/simulate/worker.js", import.meta.url), Math.min(workers, total));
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

/** The files are put in shared memory, so that no run copies them. */
async function filesAt(paths: readonly string[]): Promise<TextFile[]> {
  const files: TextFile[] = [];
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
