// Keys that need a reconcile. Repeats collapse, and a key has one worker at a time.
import type { Clock } from "./clock.js";

const [FIRST_BACKOFF_MS, MAX_BACKOFF_MS] = [50, 30_000];

export class WorkQueue {
  private readonly ready = new Set<string>();
  private readonly active = new Set<string>();
  /** Keys that were added while they were active. */
  private readonly again = new Set<string>();
  private readonly timers = new Map<string, { readonly atMs: number; readonly cancel: () => void }>();
  private readonly failures = new Map<string, number>();

  /** `work` resolves to whether it succeeded, and never rejects. */
  constructor(
    private readonly work: (key: string, failures: number) => Promise<boolean>,
    private readonly workers: number,
    private readonly clock: Clock,
  ) {}

  get depth(): number {
    return this.ready.size + this.active.size;
  }

  /** Of several delays for a key, the one that ends first counts. */
  add(key: string, delayMs = 0): void {
    const [timer, atMs] = [this.timers.get(key), this.clock.now() + delayMs];
    if (this.ready.has(key) || (timer && timer.atMs <= atMs)) return;
    timer?.cancel();
    this.timers.delete(key);
    if (delayMs <= 0) return this.release(key);
    const cancel = this.clock.after(delayMs, () => this.timers.delete(key) && this.release(key));
    this.timers.set(key, { atMs, cancel });
  }

  clear(): void {
    for (const { cancel } of this.timers.values()) cancel();
    for (const keys of [this.ready, this.again, this.timers, this.failures]) keys.clear();
  }

  private release(key: string): void {
    (this.active.has(key) ? this.again : this.ready).add(key);
    // Dispatch waits for a microtask, since the caller may be halfway through changing a cache.
    queueMicrotask(() => this.dispatch());
  }

  private dispatch(): void {
    for (const key of this.ready) {
      if (this.active.size >= this.workers) return;
      this.ready.delete(key);
      this.active.add(key);
      void this.run(key);
    }
  }

  private async run(key: string): Promise<void> {
    const failures = this.failures.get(key) ?? 0;
    const succeeded = await this.work(key, failures);
    this.active.delete(key);
    const wasAdded = this.again.delete(key);
    if (succeeded) {
      this.failures.delete(key);
      if (wasAdded) this.ready.add(key);
    } else {
      this.failures.set(key, failures + 1);
      this.add(key, Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failures));
    }
    this.dispatch();
  }
}
