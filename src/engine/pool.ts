import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import type { Piscina } from "piscina";
import type { Task } from "./kernel.js";

/** Whatever runs kernels. */
export interface Solver {
  solve(task: Task): Float64Array | Promise<Float64Array>;
}

export const MAX_WORKERS = 256;
const MAX_DEFAULT_WORKERS = 8;
/** The exact search recurses once for each pod of a gang. */
export const STACK_MB = 64;

/** Kernels in worker threads. The first starts at once, so that it is ready by the time the input has been read. */
export class WorkerPool implements Solver {
  private readonly piscina: Piscina<Task, Float64Array>;

  constructor(workers = Math.min(availableParallelism(), MAX_DEFAULT_WORKERS)) {
    // Its CommonJS build loads in half the time of the ES module that wraps it.
    const Pool = createRequire(import.meta.url)("piscina") as typeof Piscina;
    this.piscina = new Pool({
      filename: new URL("../engine/worker.js", import.meta.url).href,
      minThreads: 1,
      maxThreads: workers,
      idleTimeout: Infinity,
      recordTiming: false,
      resourceLimits: { stackSizeMb: STACK_MB },
      // The caller's own flags, such as `--input-type`, would keep a worker from starting.
      execArgv: [],
    });
  }

  solve(task: Task): Promise<Float64Array> {
    return this.piscina.run(task);
  }

  close(): Promise<void> {
    return this.piscina.destroy();
  }
}
