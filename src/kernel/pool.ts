import { Kernel, type Task } from "./instance.js";
import { Threads } from "./threads.js";

/** Whatever runs kernels. */
export interface Solver {
  solve(task: Task): Float64Array | Promise<Float64Array>;
}

const KERNEL_WORKER = new URL("../kernel/worker.js", import.meta.url);
/** In numbers: a few dozen nodes, and a few dozen turns. */
const [MAX_SMALL_LOG, MAX_SMALL_WORK] = [10_000, 1000];

/** Kernels in worker threads. */
export class WorkerPool implements Solver {
  readonly threads: Threads;
  private nearby: Kernel | undefined;

  /**
   * `at-once` has a worker ready when the input has been read. `one-off` is for a process with one question: while its
   * tasks are small, they are solved in the calling thread, since they are over before a worker could start.
   */
  constructor(
    workers?: number,
    private readonly start: "at-once" | "on-demand" | "one-off" = "at-once",
  ) {
    this.threads = new Threads(KERNEL_WORKER, workers);
    if (start === "at-once") this.threads.start();
  }

  get isOneOff(): boolean {
    return this.start === "one-off";
  }

  async solve(task: Task): Promise<Float64Array> {
    const isSmall = task.log.length <= MAX_SMALL_LOG && task.work.length <= MAX_SMALL_WORK;
    if (this.start === "one-off" && isSmall && !this.threads.isStarted) {
      try {
        return (this.nearby ??= new Kernel()).solve(task);
      } catch (error) {
        // Only a worker has the stack for a deep search.
        if (!(error instanceof RangeError)) throw error;
      }
    }
    return this.threads.run(task);
  }

  close(): Promise<void> {
    return this.threads.close();
  }
}
