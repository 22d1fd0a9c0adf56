// The ceilings that a request would pass, and what would lift them.
import { NON_PREEMPTIBLE } from "../../formats/sharing/queues.js";
import { type Amounts, formatQuantity, isExtended, isHugePages } from "../../model/quantity.js";
import { type Branch, type Limit, type Queue, splitColumn, titleOf } from "../../model/queue-tree.js";
import type { Change } from "../../state/change.js";
import type { Account, Balance } from "../../state/queues/accounts.js";
import type { ClusterView } from "../../state/view.js";
import type { Shares } from "./shares.js";

export interface Shortfall {
  /** The queue that would have to be given more. Its `id` is its name. */
  readonly quota: Queue;
  readonly resource: string;
  /** The resource, or the part of it that is short. */
  readonly column: string;
  /**
   * `max` is a queue's own ceiling, and `guarantees` the sum of the guarantees that can be borrowed.
   * `never-lent`: the cluster has the room, but other queues keep it.
   */
  readonly limit: "max" | "guarantees" | "never-lent";
  /** Where the limit is: the work's own queue, or one above it. */
  readonly branch: Branch;
  readonly allowed: number;
  readonly used: number;
  readonly wanted: number;
}

/** Adds to `found`, column by column from the work's own queue upwards. */
export function shortfallsIn(account: Account, demand: Amounts, shares: Shares, found: Shortfall[]): void {
  const leaf = account.branch;
  const { source } = leaf.tree;
  for (const { balance: own, amount: wanted } of account.drawsFor(demand)) {
    const { column } = own;
    /** What the queues on the way never lend and do not use, which nobody else can have taken. */
    let kept = 0;
    let balance: Balance | undefined = own;
    for (let branch: Branch | undefined = leaf; branch && balance && wanted > kept; branch = branch.parent) {
      const used = balance.taken - kept;
      let allowed = balance.ceiling;
      if (source === "elastic-quota") allowed = elasticCeiling(branch, column);
      else if (used > balance.used && !branch.parent && source !== "kueue") allowed = shares.capacityOf(column);
      if (used + wanted > allowed) {
        const isPooled = source === "kueue" ? branch.depth === 1 && branch !== leaf : !branch.parent;
        const limit = !isPooled
          ? "max"
          : source === "kueue" || source === "elastic-quota"
            ? "guarantees"
            : "never-lent";
        // More for a ClusterQueue is more for every cohort above it.
        const { queue: quota } = isPooled || source === "kueue" ? leaf : branch;
        found.push({ quota, resource: splitColumn(column)[0], column, limit, branch, allowed, used, wanted });
      }
      kept += Math.max(0, balance.neverLent - balance.taken);
      balance = balance.parent;
    }
  }
}

/** All ElasticQuotas together end at the sum of their guarantees. */
function elasticCeiling({ parent, limits, queue }: Branch, resource: string): number {
  if (!parent) return limits.get(resource)?.guarantee ?? 0;
  const isZero = queue.hasMax && !isExtended(resource) && !isHugePages(resource);
  return limits.get(resource)?.ceiling ?? (isZero ? 0 : Infinity);
}

/** To follow the name of the work. */
export function wordShortfall({ quota, resource, column, limit, branch, allowed, used, wanted }: Shortfall): string {
  const show = (amount: number): string => formatQuantity(amount, resource);
  const isElastic = branch.tree.source === "elastic-quota";
  const isPartlyKept = branch.children.some(({ limits }) => limits.get(column)?.neverLent);
  const amounts = `${show(allowed)}, of which ${show(used)} is in use${isPartlyKept ? " or never lent" : ""}`;
  const causes = {
    max: `${branch.queue === quota ? `its ${isElastic ? "max" : "ceiling"}` : `the ceiling of ${branch.title}`} is`,
    guarantees: `it can borrow only unused guarantees, and ${isElastic ? "all quotas' min" : `those of ${branch.title}`} add up to`,
    "never-lent": "the cluster has",
  };
  const short = `${titleOf(quota)} is short by ${show(used + wanted - allowed)}`;
  return `needs ${show(wanted)} ${column}, and ${short}: ${causes[limit]} ${amounts}`;
}

/** The changes after which the shortfall's queue has just what it lacks. They are for a fork of the view. */
export function raised(view: ClusterView, shortfall: Shortfall): Change[] {
  const { quota, resource, column, limit, branch, allowed, used, wanted } = shortfall;
  const [title, { source }, more] = [titleOf(quota), branch.tree, used + wanted - allowed];
  const own = branch.tree.branches.get(title) ?? branch;
  const plus = (key: string, ...fields: (keyof Limit)[]): [string, Limit] => {
    const before = quota.limits.get(key) ?? {};
    const sums = fields.map(
      (field) => [field, (before[field] ?? (field === "ceiling" ? Infinity : 0)) + more] as const,
    );
    return [key, { ...before, ...Object.fromEntries(sums) }];
  };
  let limits = [plus(column, "ceiling")];
  if (source === "elastic-quota")
    limits = [[column, { ...plus(column, "guarantee")[1], ceiling: elasticCeiling(own, column) + more }]];
  else if (source === "kueue")
    limits = [plus(column, "guarantee", "neverLent", "ceiling"), plus(resource, "guarantee")];
  else if (column.endsWith(NON_PREEMPTIBLE)) limits.push(plus(resource, "guarantee"));
  // Only what a queue never lends is sure against what the others never lend.
  else if (limit === "never-lent") limits = [[column, { ...quota.limits.get(column), neverLent: used + wanted }]];
  const added = limits.map(([column, limit]) => ({ title, column, limit }));
  return [{ type: "queues", records: { overrides: [...view.queues.records.overrides, ...added] } }];
}
