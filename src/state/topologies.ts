// The levels of a cluster: from the settings, from objects that define them, or from the nodes' well-known labels.
import type { Kind, Store } from "../formats/kind.js";
import { hyperNodeKind, labelByHyperNodes, tierKey, tiersOf } from "../formats/topology/hyper-nodes.js";
import { topologyKinds } from "../formats/topology/levels.js";
import { detectTopologies, WELL_KNOWN_LEVELS } from "../formats/topology/well-known.js";
import { InputError } from "../model/errors.js";
import type { Node } from "../model/node.js";
import type { Labels } from "../model/selector.js";

const DEFINING_KINDS: readonly Kind<unknown>[] = [...topologyKinds, hyperNodeKind];

export class Topologies {
  /** Why the HyperNodes form no tree. They are then ignored, so gangs that need a tier wait and other work goes on. */
  fault: string | undefined;
  onFault: (cause: string) => void = () => {};
  /** By well-known key: the nodes that have it. Counted when levels first have to be detected. */
  private counts: Map<string, number> | undefined;

  constructor(
    private readonly store: Store,
    private readonly givenLevels: () => readonly string[] | undefined,
  ) {}

  /** Returns whether objects of this kind define levels. */
  objectChanged(kind: Kind<unknown>): boolean {
    if (!DEFINING_KINDS.includes(kind)) return false;
    this.fault = undefined;
    return true;
  }

  /** Gives the nodes a label for each tier of HyperNodes. */
  label(nodes: readonly Node[]): readonly Node[] {
    if (this.fault !== undefined) return nodes;
    try {
      return labelByHyperNodes(nodes, this.store);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.onFault((this.fault = error.message));
      return nodes;
    }
  }

  /** Each topology is a list of label keys, widest first. The first is the default. */
  of(nodes: readonly Node[]): (readonly string[])[] {
    const given = this.givenLevels();
    if (given) return [given];
    const defined = topologyKinds.flatMap((kind) => [...this.store.all(kind).values()].map(({ keys }) => keys));
    const tiers = this.fault === undefined ? tiersOf(this.store).map(tierKey) : [];
    if (tiers.length > 0) defined.push(tiers);
    if (defined.length > 0) return defined;
    if (!this.counts) {
      this.counts = new Map();
      for (const { labels } of nodes) this.count(labels, 1);
    }
    return detectTopologies(nodes, (key) => (this.counts?.get(key) ?? 0) > 0);
  }

  dependsOn(key: string): boolean {
    return this.counts !== undefined && WELL_KNOWN_LEVELS.has(key);
  }

  /** For one node that has come, gone or changed. */
  relabel(before: Labels | undefined, after: Labels | undefined): void {
    this.count(before, -1);
    this.count(after, 1);
  }

  forgetLabels(): void {
    this.counts = undefined;
  }

  private count(labels: Labels | undefined, step: number): void {
    const { counts } = this;
    if (!counts) return;
    for (const key in labels) if (WELL_KNOWN_LEVELS.has(key)) counts.set(key, (counts.get(key) ?? 0) + step);
  }
}
