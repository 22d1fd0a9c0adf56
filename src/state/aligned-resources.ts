import { isPinned } from "../model/pinning.js";
import type { KubeletSettings } from "../model/settings.js";
import type { NumaLayout } from "../model/node.js";

/** The resources that at least one node's kubelet pins to zones. */
export class AlignedResources {
  private readonly nodeCounts = new Map<string, number>();

  constructor(private readonly kubelet: KubeletSettings) {}

  list(): string[] {
    return [...this.nodeCounts.keys()].sort();
  }

  /** For one node's report. Returns whether the list has changed. */
  replace(before: NumaLayout | undefined, after: NumaLayout | undefined): boolean {
    const size = this.nodeCounts.size;
    this.count(after, 1);
    const largest = this.nodeCounts.size;
    this.count(before, -1);
    return size < largest || this.nodeCounts.size < largest;
  }

  private count(numa: NumaLayout | undefined, step: number): void {
    for (const name of new Set(numa?.zones.flatMap(({ resources }) => resources.map(({ name }) => name)))) {
      if (!numa || !isPinned(numa, name, this.kubelet)) continue;
      const count = (this.nodeCounts.get(name) ?? 0) + step;
      if (count > 0) this.nodeCounts.set(name, count);
      else this.nodeCounts.delete(name);
    }
  }
}
