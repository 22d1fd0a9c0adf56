// Names the nodes and domains that copies of some work are on. Thousands of workloads mostly get the same few answers,
// each as long as the cluster, so these are shared.
import type { EncodedCluster } from "../kernel/encoded-cluster.js";
import type { Layout } from "../kernel/session.js";
import { at, compareText, getOrCreate } from "../model/collections.js";
import type { Hierarchy } from "../model/hierarchy.js";
import { levelOf } from "../model/levels.js";

interface Pods {
  readonly name: string;
  readonly pods: number;
}

interface Where {
  readonly level: string;
  readonly domains: readonly Pods[];
  readonly nodes: readonly Pods[];
}

export class Whereabouts {
  private readonly known = new Map<string, Where>();
  /** By the number of pods, and by node. */
  private readonly entries = new Map<number, Pods[]>();

  constructor(private readonly encoded: EncodedCluster) {}

  of(byNode: Float64Array, layout: Layout): Where {
    const { hierarchy, level } = this.levelFor(layout);
    const counts = Buffer.from(Uint16Array.from(byNode).buffer).toString("latin1");
    return getOrCreate(this.known, `${hierarchy.keys.join()} ${level} ${counts}`, () => {
      const [nodes, byDomain] = [[] as Pods[], new Map<number, number>()];
      byNode.forEach((pods, node) => {
        if (pods === 0) return;
        const domain = hierarchy.domainOf(node, level);
        nodes.push(
          (getOrCreate(this.entries, pods, () => [])[node] ??= { name: at(this.encoded.nodes, node).name, pods }),
        );
        byDomain.set(domain, (byDomain.get(domain) ?? 0) + pods);
      });
      const byName = new Map<string, number>();
      for (const [domain, pods] of byDomain)
        byName.set(hierarchy.nameOf(domain), (byName.get(hierarchy.nameOf(domain)) ?? 0) + pods);
      const domains = [...byName].map(([name, pods]) => ({ name, pods }));
      domains.sort((a, b) => b.pods - a.pods || compareText(a.name, b.name));
      // The nodes are in order of name already.
      return { level: hierarchy.keyOf(level), domains, nodes: nodes.sort((a, b) => b.pods - a.pods) };
    });
  }

  private levelFor(layout: Layout): { hierarchy: Hierarchy; level: number } {
    const { encoded } = this;
    const { hierarchy } = layout.kind === "gang" ? layout : encoded.hierarchyOf(encoded.levels.defaultKeys);
    const named =
      layout.kind === "gang" && levelOf(layout.chain, layout.gang.root.required ?? layout.gang.root.preferred);
    return { hierarchy, level: named || Math.max(1, hierarchy.keys.length) };
  }
}
