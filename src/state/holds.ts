// Nodes that are kept for waiting work: while its victims leave, or while they drain for a gang that has waited long.
import type { Eviction } from "../model/results.js";
import type { Pod } from "../model/pod.js";
import { CPU, isExtended, MEMORY } from "../model/quantity.js";
import { priorityOf, type Work } from "../model/queue.js";
import type { Changes } from "../server/changes.js";

/** Twice the longest that kube-scheduler leaves a waiting pod untried. */
const LIFETIME_MS = 600_000;

export interface Hold {
  readonly purpose: "preemption" | "draining";
  readonly priority: number;
  /** By pod id. */
  readonly seats: Map<string, { readonly pod: Pod; readonly node: string }>;
  /** By the victim's key. */
  readonly evictions: ReadonlyMap<string, Eviction>;
  /** Pods that are sure to end by then may use the nodes meanwhile. */
  readonly backfillEndsMs: number;
  readonly sinceMs: number;
  /** It is known only from a pod's nominated node, which a scheduler honours by itself. */
  readonly isNomination?: boolean;
}

export class Holds {
  private readonly byPod = new Map<string, Hold>();
  private readonly holds = new Set<Hold>();

  constructor(
    private readonly changes: Changes,
    private readonly now: () => number,
  ) {}

  get all(): Hold[] {
    return [...this.holds];
  }

  of({ pending }: Work): Hold[] {
    return this.holds.size === 0 ? [] : [...new Set(pending.flatMap(({ id }) => this.byPod.get(id) ?? []))];
  }

  has(pod: string): boolean {
    return this.byPod.has(pod);
  }

  add(hold: Hold): void {
    this.noting(() => {
      for (const pod of hold.seats.keys()) this.remove(pod);
      for (const pod of hold.seats.keys()) this.byPod.set(pod, hold);
      this.holds.add(hold);
    });
  }

  /** For a pod that no longer waits. */
  drop(pod: string): void {
    if (this.byPod.has(pod)) this.noting(() => this.remove(pod));
  }

  end(holds: readonly Hold[]): void {
    if (holds.length === 0) return;
    this.noting(() => {
      for (const { seats } of holds) for (const pod of seats.keys()) this.remove(pod);
    });
  }

  tick(): void {
    this.end(this.all.filter(({ sinceMs }) => this.now() - sinceMs > LIFETIME_MS));
  }

  /** Gives, for each of the work's pods, the nodes that others hold against it. Only a higher priority overrides a hold. */
  barredFor(work: Work): (pod: Pod) => readonly string[] {
    const own = new Set(this.of(work));
    const ownNodes = new Set([...own].flatMap(nodesOf));
    const against = this.all.filter((hold) => !own.has(hold) && hold.priority >= priorityOf(work));
    const byDeadline = new Map<number, string[]>();
    return ({ deadlineMs = Infinity }) => {
      const nodes =
        byDeadline.get(deadlineMs) ??
        [...new Set(against.filter((hold) => this.now() + deadlineMs > hold.backfillEndsMs).flatMap(nodesOf))].filter(
          (node) => !ownNodes.has(node),
        );
      byDeadline.set(deadlineMs, nodes);
      return nodes;
    };
  }

  /** What the holders wait for. A scheduler has to ask before it gives any of that to another pod. */
  contestedResources(): string[] {
    const shapes = new Set(
      this.all.flatMap(({ seats, isNomination }) =>
        [...(isNomination ? [] : seats.values())].map(({ pod }) => pod.shape),
      ),
    );
    const names = [...shapes].flatMap(({ requests }) => {
      const devices = [...requests.keys()].filter(isExtended);
      return devices.length > 0 ? devices : [CPU, MEMORY];
    });
    return [...new Set(names)].sort();
  }

  private remove(pod: string): void {
    const hold = this.byPod.get(pod);
    const seat = hold?.seats.get(pod);
    if (!hold || !seat) return;
    this.byPod.delete(pod);
    hold.seats.delete(pod);
    if (hold.seats.size === 0) this.holds.delete(hold);
    this.changes.announce("nodes", seat.node);
  }

  private noting(change: () => void): void {
    const before = this.contestedResources().join();
    change();
    if (this.contestedResources().join() !== before) this.changes.announce();
  }
}

export function nodesOf({ seats }: Hold): string[] {
  return [...seats.values()].map(({ node }) => node);
}
