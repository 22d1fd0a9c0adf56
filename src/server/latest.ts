/** After a job, the next waits this many times as long as it took, so that a large cluster's take a fifth of a core. */
const REST = 4;

/** The last result of a costly job. It is made again only on demand, one at a time, and not while it is fresh. */
export class Latest<T> {
  known: { readonly value: T; readonly atMs: number } | undefined;
  private making: Promise<T> | undefined;
  private dueMs = 0;

  constructor(
    private readonly make: () => Promise<T>,
    private readonly freshMs: number,
    private readonly now: () => number = Date.now,
  ) {}

  /** While the last job's outcome is fresh, that is the answer, also if it failed. */
  get(): Promise<T> {
    if (this.making && this.now() < this.dueMs) return this.making;
    const atMs = this.now();
    this.dueMs = Infinity;
    return (this.making = this.make()
      .then((value) => (this.known = { value, atMs }).value)
      .finally(() => (this.dueMs = this.now() + Math.max(this.freshMs, REST * (this.now() - atMs)))));
  }
}
