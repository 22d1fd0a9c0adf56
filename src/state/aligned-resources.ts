import { isPinned } from "../model/pinning.js";
import { everyKubelet, type Kubelets, type KubeletSettings } from "../model/settings.js";
import type { NumaLayout } from "../model/node.js";

/** The resources that at least one node's kubelet may pin to zones. A report may come before its node, so any pool counts. */
export class AlignedResources {
  private readonly nodeCounts = new Map<string, number>();
  private readonly kubelets: readonly KubeletSettings[];

  constructor(kubelets: Kubelets) {
    this.kubelets = everyKubelet(kubelets);
  }

  list(): string[] {
    return [...this.nodeCounts.keys()].sort();
  }

  /** For one node's report. Returns whether the list has changed. */
  replace(before: NumaLayout | undefined, after: NumaLayout | undefined): boolean {
    return this.replaceNames(this.pinnedIn(before), this.pinnedIn(after));
  }

  /** For the devices that one node's report has yet to list. */
  replaceNames(before: readonly string[], after: readonly string[]): boolean {
    const size = this.nodeCounts.size;
    this.count(after, 1);
    const largest = this.nodeCounts.size;
    this.count(before, -1);
    return size < largest || this.nodeCounts.size < largest;
  }

  private pinnedIn(numa: NumaLayout | undefined): string[] {
    const names = new Set(numa?.zones.flatMap(({ resources }) => resources.map(({ name }) => name)));
    return [...names].filter((name) => numa && this.kubelets.some((kubelet) => isPinned(numa, name, kubelet)));
  }

  private count(names: readonly string[], step: number): void {
    for (const name of names) {
      const count = (this.nodeCounts.get(name) ?? 0) + step;
      if (count > 0) this.nodeCounts.set(name, count);
      else this.nodeCounts.delete(name);
    }
  }
}
