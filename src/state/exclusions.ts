import { getOrCreate } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import type { Shape } from "../model/shape.js";

/** For a node without a report, whose change would otherwise lift the hold. */
const HOLD_MS = 300_000;

/** Nodes that some pods must avoid: one pod after a veto, and every pod of a shape after a kubelet refused one. */
export class Bars {
  /** By pod or shape, and node: until when. */
  private readonly bars = new Map<string, Map<string, number>>();

  /** By pod: why it was last vetoed. */
  private readonly reasons = new Map<string, string>();

  get isEmpty(): boolean {
    return this.bars.size === 0;
  }

  veto({ id }: Pod, nodes: readonly string[], reason: string, untilMs: number): void {
    for (const node of nodes) this.add(id, node, untilMs);
    if (reason) this.reasons.set(id, reason);
  }

  /** Another pod of its name starts afresh. */
  forget(id: string): void {
    this.bars.delete(id);
    this.reasons.delete(id);
  }

  reasonFor({ id }: Pod): string | undefined {
    return this.reasons.get(id);
  }

  hold({ shape }: Pod, node: string, hasReport: boolean, nowMs: number): void {
    this.add(demandOf(shape), node, hasReport ? Infinity : nowMs + HOLD_MS);
  }

  nodesFor({ id, shape }: Pod): string[] {
    return [id, demandOf(shape)].flatMap((key) => [...(this.bars.get(key)?.keys() ?? [])]);
  }

  reportChanged(name: string): void {
    this.lift((node, untilMs) => node === name && untilMs === Infinity);
  }

  /** Returns the nodes whose bars have run out. */
  tick(nowMs: number): string[] {
    return this.lift((_, untilMs) => untilMs <= nowMs);
  }

  private add(key: string, node: string, untilMs: number): void {
    getOrCreate(this.bars, key, () => new Map<string, number>()).set(node, untilMs);
  }

  private lift(isOver: (node: string, untilMs: number) => boolean): string[] {
    const lifted: string[] = [];
    for (const [key, nodes] of this.bars) {
      for (const [node, untilMs] of nodes) if (isOver(node, untilMs) && nodes.delete(node)) lifted.push(node);
      if (nodes.size > 0) continue;
      this.bars.delete(key);
      this.reasons.delete(key);
    }
    return lifted;
  }
}

/** All that a kubelet's admission looks at. */
function demandOf({ exclusive, containers }: Shape): string {
  return JSON.stringify([exclusive, containers.map(({ kind, requests }) => [kind, [...requests].sort()])]);
}
