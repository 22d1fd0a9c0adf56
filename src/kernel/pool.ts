import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import type { Piscina } from "piscina";
import { Kernel, type Task } from "./instance.js";

/** Whatever runs kernels. */
export interface Solver {
  solve(task: Task): Float64Array | Promise<Float64Array>;
}

export const MAX_WORKERS = 256;
const MAX_DEFAULT_WORKERS = 8;
/** The exact search recurses once for each pod of a gang. */
export const STACK_MB = 64;

/** In numbers: a few dozen nodes, and a few dozen turns. */
const [MAX_SMALL_LOG, MAX_SMALL_WORK] = [10_000, 1000];

/** Kernels in worker threads. */
export class WorkerPool implements Solver {
  private piscina: Piscina<Task, Float64Array> | undefined;
  private nearby: Kernel | undefined;

  /**
   * The first worker starts at once, to be ready when the input has been read. For a process with one question,
   * `isOneOff` saves that while its tasks are small, which are over before a thread could start.
   */
  constructor(
    private readonly workers = Math.min(availableParallelism(), MAX_DEFAULT_WORKERS),
    isOneOff = false,
  ) {
    if (!isOneOff) this.start();
  }

  start(): Piscina<Task, Float64Array> {
    // Its CommonJS build loads in half the time of the ES module that wraps it.
    const Pool = createRequire(import.meta.url)("piscina") as typeof Piscina;
    return (this.piscina ??= new Pool({
      filename: new URL("../kernel/worker.js", import.meta.url).href,
      minThreads: 1,
      maxThreads: this.workers,
      idleTimeout: Infinity,
      recordTiming: false,
      resourceLimits: { stackSizeMb: STACK_MB },
      // The caller's own flags, such as `--input-type`, would keep a worker from starting.
      execArgv: [],
    }));
  }

  async solve(task: Task): Promise<Float64Array> {
    if (!this.piscina && task.log.length <= MAX_SMALL_LOG && task.work.length <= MAX_SMALL_WORK) {
      try {
        return (this.nearby ??= new Kernel()).solve(task);
      } catch (error) {
        // Only a worker has the stack for a deep search.
        if (!(error instanceof RangeError)) throw error;
      }
    }
    return (this.piscina ?? this.start()).run(task);
  }

  async close(): Promise<void> {
    await this.piscina?.destroy();
  }
}
