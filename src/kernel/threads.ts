import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import type { Piscina } from "piscina";

export const MAX_WORKERS = 256;
const MAX_DEFAULT_WORKERS = 8;
/** The exact search recurses once for each pod of a gang. */
const STACK_MB = 64;

/** Worker threads that start when they are first needed, and are safe to close at any moment. */
export class Threads {
  private piscina: Piscina | undefined;
  private starting: Promise<void> | undefined;
  private closing: Promise<void> | undefined;
  /** Wakes each task that waits for a thread. */
  private readonly waiting = new Set<() => void>();
  private readonly running = new Set<Promise<unknown>>();

  constructor(
    private readonly module: URL,
    private readonly count = Math.min(availableParallelism(), MAX_DEFAULT_WORKERS),
  ) {}

  get isStarted(): boolean {
    return this.piscina !== undefined;
  }

  /** An empty task keeps `close` waiting until the thread has loaded its module. */
  start(): void {
    if (this.piscina) return;
    this.starting = this.run(undefined, { name: "ready" })
      .catch(() => {})
      .then(() => (this.starting = undefined));
  }

  /** Runs an export, by default that of the threads' own module. */
  async run<T>(task: unknown, { module = this.module, name = "default" } = {}): Promise<T> {
    // A task that came while the first thread starts would start a second one for nothing.
    if (this.starting) await this.starting;
    while (!this.closing && this.running.size >= this.count) await new Promise<void>((wake) => this.waiting.add(wake));
    if (this.closing) throw new Error("the workers have been closed");
    const result = this.pool().run(task, { filename: module.href, name }) as Promise<T>;
    this.running.add(result);
    try {
      return await result;
    } finally {
      this.running.delete(result);
      this.wake(1);
    }
  }

  /** Tasks that have not begun are refused. The others finish, since ending a busy thread can crash the process. */
  close(): Promise<void> {
    this.closing ??= Promise.allSettled(this.running).then(() => this.piscina?.destroy());
    this.wake(Infinity);
    return this.closing;
  }

  private wake(most: number): void {
    for (const wake of this.waiting) {
      if (most-- <= 0) return;
      this.waiting.delete(wake);
      wake();
    }
  }

  private pool(): Piscina {
    if (this.piscina) return this.piscina;
    // Its CommonJS build loads in half the time of the ES module that wraps it.
    const Pool = createRequire(import.meta.url)("piscina") as typeof Piscina;
    return (this.piscina = new Pool({
      filename: this.module.href,
      name: "ready",
      minThreads: 1,
      maxThreads: this.count,
      idleTimeout: Infinity,
      recordTiming: false,
      resourceLimits: { stackSizeMb: STACK_MB },
      // The caller's own flags, such as `--input-type`, would keep a worker from starting.
      execArgv: [],
    }));
  }
}
