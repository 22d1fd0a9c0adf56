import { getOrCreate } from "../model/collections.js";

/** Runs one task at a time. Tenants take turns, so one with many tasks delays another by at most one of them. */
export class FairQueue {
  /** The tenant whose turn it is comes first, and its running task stays in its line. */
  private readonly lines = new Map<string, (() => void)[]>();

  has(tenant: string): boolean {
    return this.lines.has(tenant);
  }

  async run<T>(tenant: string, task: () => Promise<T>): Promise<T> {
    const isIdle = this.lines.size === 0;
    const line = getOrCreate(this.lines, tenant, () => []);
    const turn = new Promise<void>((begin) => line.push(begin));
    if (!isIdle) await turn;
    try {
      return await task();
    } finally {
      line.shift();
      this.lines.delete(tenant);
      if (line.length > 0) this.lines.set(tenant, line);
      const [next] = this.lines.values();
      next?.[0]?.();
    }
  }
}
