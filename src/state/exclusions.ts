import { getOrCreate } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import type { Shape } from "../model/shape.js";

/** How long a node without a report is avoided. A node with one is avoided until the report changes. */
const EXCLUSION_MS = 300_000;

export interface ExclusionRecords {
  readonly until: ReadonlyMap<string, ReadonlyMap<string, number>>;
  readonly reasons: ReadonlyMap<string, string>;
}

/** Nodes that some pods must avoid: one pod after a veto, and every pod of a shape after a kubelet refused one. */
export class Exclusions {
  /** By pod or shape, and node: until when. */
  private until = new Map<string, Map<string, number>>();

  /** By pod: why it was last vetoed. */
  private reasons = new Map<string, string>();

  get isEmpty(): boolean {
    return this.until.size === 0;
  }

  get records(): ExclusionRecords {
    return { until: this.until, reasons: this.reasons };
  }

  replace({ until, reasons }: ExclusionRecords): void {
    this.until = new Map([...until].map(([key, nodes]) => [key, new Map(nodes)]));
    this.reasons = new Map(reasons);
  }

  veto({ id }: Pod, nodes: readonly string[], reason: string, untilMs: number): void {
    for (const node of nodes) this.add(id, node, untilMs);
    if (reason) this.reasons.set(id, reason);
  }

  /** Another pod of the same name starts afresh. */
  forget(id: string): void {
    this.until.delete(id);
    this.reasons.delete(id);
  }

  reasonFor({ id }: Pod): string | undefined {
    return this.reasons.get(id);
  }

  refuse({ shape }: Pod, node: string, hasReport: boolean, nowMs: number): void {
    this.add(demandOf(shape), node, hasReport ? Infinity : nowMs + EXCLUSION_MS);
  }

  nodesFor({ id, shape }: Pod): string[] {
    if (this.isEmpty) return [];
    return [id, demandOf(shape)].flatMap((key) => [...(this.until.get(key)?.keys() ?? [])]);
  }

  reportChanged(name: string): void {
    this.lift((node, untilMs) => node === name && untilMs === Infinity);
  }

  /** Returns the nodes whose exclusions have run out. */
  tick(nowMs: number): string[] {
    return this.lift((_, untilMs) => untilMs <= nowMs);
  }

  private add(key: string, node: string, untilMs: number): void {
    getOrCreate(this.until, key, () => new Map<string, number>()).set(node, untilMs);
  }

  private lift(isOver: (node: string, untilMs: number) => boolean): string[] {
    const lifted: string[] = [];
    for (const [key, nodes] of this.until) {
      for (const [node, untilMs] of nodes) if (isOver(node, untilMs) && nodes.delete(node)) lifted.push(node);
      if (nodes.size > 0) continue;
      this.until.delete(key);
      this.reasons.delete(key);
    }
    return lifted;
  }
}

/** All that a kubelet's admission looks at. */
function demandOf({ exclusive, containers }: Shape): string {
  return JSON.stringify([exclusive, containers.map(({ kind, requests }) => [kind, [...requests].sort()])]);
}
