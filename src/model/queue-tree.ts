// Queues, whichever API declares them, and the tree that they form.
import type { Selector } from "./selector.js";

export const QUEUE_SOURCES = ["elastic-quota", "kueue", "kai", "volcano"] as const;
export type QueueSource = (typeof QUEUE_SOURCES)[number] | "teams";

/** What a queue has of one resource, or of one flavor of it. */
export interface Limit {
  readonly guarantee?: number | undefined;
  readonly neverLent?: number | undefined;
  readonly ceiling?: number | undefined;
  /** Replaces the queue's weight for this resource. */
  readonly weight?: number | undefined;
}

/** Whose pods a queue's work may evict. `newer` adds younger pods of equal priority to `lower`. */
export interface EvictionPolicy {
  readonly own: "never" | "lower" | "newer";
  /** From borrowers, for work that is within its guarantee. */
  readonly reclaim: "never" | "lower" | "any";
  /** From borrowers that are further above their share, for work that borrows too. */
  readonly rebalance: "never" | "lower" | "any";
}

export interface Queue {
  /** Such as `ClusterQueue`. */
  readonly kind: string;
  /** Its name; for an ElasticQuota, `namespace/name`. */
  readonly id: string;
  /** The parent's title. */
  readonly parent?: string | undefined;
  /** By column. */
  readonly limits: ReadonlyMap<string, Limit>;
  readonly weight?: number | undefined;
  readonly priority?: number | undefined;
  /** An ElasticQuota has a `max`, in which CPU, memory and ephemeral storage that are left out are zero. */
  readonly hasMax?: boolean | undefined;
  /** Why it takes no work. */
  readonly closed?: string | undefined;
  /** If set, it takes work only from the namespaces that match, and with null from none. */
  readonly namespaces?: Selector | null | undefined;
  /** Work that waits for quota blocks the work behind it. */
  readonly isStrict?: boolean | undefined;
  /** It tries every flavor before it borrows in one. */
  readonly borrowsLast?: boolean | undefined;
  /** No other queue may evict its pods. */
  readonly isShielded?: boolean | undefined;
  readonly evicts?: EvictionPolicy | undefined;
  /** How long its pods run before another queue may evict them, and before its own work may. */
  readonly reclaimAfterMs?: number | undefined;
  readonly preemptAfterMs?: number | undefined;
}

/** A queue in its place. Its limits are those of all the work below it. */
export interface Branch {
  readonly queue: Queue;
  readonly title: string;
  readonly tree: Tree;
  /** Undefined only for the root, which stands for the cluster and is no queue of anyone's. */
  readonly parent: Branch | undefined;
  readonly children: Branch[];
  readonly depth: number;
  readonly limits: Map<string, Limit>;
}

/** The queues of one source. */
export interface Tree {
  readonly source: QueueSource;
  /** By title, parents first. The root has the empty one. */
  readonly branches: Map<string, Branch>;
  /** The columns in which some queue states a guarantee. In those, a queue that states none has zero. */
  readonly guaranteed: Set<string>;
  /** The titles of the queues whose parent is missing, or is their own descendant. */
  readonly orphans: string[];
}

const MAX_DEPTH = 32;

export function titleOf({ kind, id }: Pick<Queue, "kind" | "id">): string {
  return `${kind} ${id}`;
}

/** A column is a resource, or a part of it that has limits of its own, such as a flavor. */
export function columnOf(resource: string, part: string): string {
  return `${resource} ${part}`;
}

export function splitColumn(column: string): [resource: string, part?: string] {
  const space = column.indexOf(" ");
  return space < 0 ? [column] : [column.slice(0, space), column.slice(space + 1)];
}

export function treeOf(source: QueueSource, queues: readonly Queue[]): Tree {
  const tree: Tree = { source, branches: new Map(), guaranteed: new Set(), orphans: [] };
  const byTitle = new Map(queues.map((queue) => [titleOf(queue), queue]));
  const add = (queue: Queue, title: string, parent: Branch | undefined): Branch => {
    const depth = parent ? parent.depth + 1 : 0;
    const branch = { queue, title, tree, parent, children: [], depth, limits: new Map(queue.limits) };
    parent?.children.push(branch);
    tree.branches.set(title, branch);
    for (const [column, { guarantee }] of queue.limits) if (guarantee !== undefined) tree.guaranteed.add(column);
    return branch;
  };
  const root = add({ kind: "", id: "", limits: new Map() }, "", undefined);
  const isEndless = (queue: Queue | undefined, depth = 0): boolean =>
    queue !== undefined && (depth > MAX_DEPTH || isEndless(byTitle.get(queue.parent ?? ""), depth + 1));
  const branchOf = (queue: Queue): Branch => {
    const title = titleOf(queue);
    const known = tree.branches.get(title);
    if (known) return known;
    const parent = isEndless(queue) ? undefined : byTitle.get(queue.parent ?? "");
    if (queue.parent !== undefined && !parent) tree.orphans.push(title);
    return add(queue, title, parent ? branchOf(parent) : root);
  };
  for (const title of [...byTitle.keys()].sort()) branchOf(byTitle.get(title) ?? root.queue);
  sumUp(root);
  return tree;
}

/** A Kueue cohort's quota is added to its children's. Any other parent's contains theirs, and is their sum if unstated. */
function sumUp(branch: Branch): void {
  const below = new Map<string, { guarantee: number; neverLent: number }>();
  for (const child of branch.children) {
    sumUp(child);
    for (const [column, { guarantee = 0, neverLent = 0 }] of child.limits) {
      const sum = below.get(column) ?? { guarantee: 0, neverLent: 0 };
      below.set(column, { guarantee: sum.guarantee + guarantee, neverLent: sum.neverLent + neverLent });
    }
  }
  for (const column of new Set([...branch.limits.keys(), ...below.keys()])) {
    const [own = {}, sum = { guarantee: 0, neverLent: 0 }] = [branch.limits.get(column), below.get(column)];
    if (branch.tree.source !== "kueue") {
      const neverLent = Math.max(own.neverLent ?? 0, sum.neverLent);
      branch.limits.set(column, { ...own, guarantee: Math.max(own.guarantee ?? sum.guarantee, neverLent), neverLent });
      continue;
    }
    const guarantee = (own.guarantee ?? 0) + sum.guarantee;
    const neverLent = Math.max(sum.neverLent, (own.neverLent ?? -Infinity) + sum.guarantee);
    // Kueue lends only unused quota, so a queue without a cohort ends at its own.
    const endsAtQuota = branch.depth === 1 && splitColumn(column).length > 1;
    const ceiling = endsAtQuota ? guarantee : (own.ceiling ?? Infinity) + sum.guarantee;
    branch.limits.set(column, { guarantee, neverLent, ceiling });
  }
}

export function isWithin(branch: Branch | undefined, ancestor: Branch): boolean {
  return branch !== undefined && (branch === ancestor || isWithin(branch.parent, ancestor));
}

/** The ancestors of two branches of one tree that are siblings. Undefined if one branch lies within the other. */
export function siblingsAbove(a: Branch, b: Branch): readonly [Branch, Branch] | undefined {
  if (a === b || !a.parent || !b.parent) return undefined;
  if (a.parent === b.parent) return [a, b];
  return siblingsAbove(a.depth >= b.depth ? a.parent : a, b.depth >= a.depth ? b.parent : b);
}

/** A team as the configuration gives it. Amounts are Kubernetes quantities, and durations such as `10m`. */
export interface Team {
  readonly name: string;
  readonly parent?: string | undefined;
  readonly namespaces?: readonly string[] | undefined;
  /** A label selector for pods. With `namespaces`, a pod must meet both. */
  readonly selector?: object | undefined;
  readonly guarantee?: Readonly<Record<string, string | number>> | undefined;
  readonly neverLent?: Readonly<Record<string, string | number>> | undefined;
  readonly ceiling?: Readonly<Record<string, string | number>> | undefined;
  readonly weight?: number | undefined;
  readonly priority?: number | undefined;
  readonly minRuntime?: string | undefined;
}

/** The configuration's section `queues`. */
export interface QueueSettings {
  /** For a service: the APIs whose queues it enforces. A dry run applies all. */
  readonly sources?: readonly (typeof QUEUE_SOURCES)[number][] | undefined;
  readonly teams?: readonly Team[] | undefined;
  /** False leaves the order to priority and age. Guarantees and ceilings still hold. */
  readonly fairShare?: boolean | undefined;
  readonly halfLife?: string | undefined;
  readonly minRuntime?: string | undefined;
  /** Work within its guarantee may evict pods that are in no queue. */
  readonly reclaimUnqueued?: boolean | undefined;
  /** The chart's webhook gates the pods of every namespace, so that no other scheduler starts one unjudged. */
  readonly gateEveryPod?: boolean | undefined;
}
