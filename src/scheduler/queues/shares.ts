// Where a queue stands among its siblings: within its guarantee, or how far above it for its weight.
import { nodeKind } from "../../formats/core/node.js";
import { CLASS_RESOURCE } from "../../model/claims.js";
import { lazy } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import { addTo, type Amounts, POD_SLOTS } from "../../model/quantity.js";
import type { Branch } from "../../model/queue-tree.js";
import type { Accounts } from "../../state/queues/accounts.js";
import type { ClusterView } from "../../state/view.js";

const NOTHING: Amounts = new Map();

export class Shares {
  private readonly totals = lazy(() => this.view.objects.derived(nodeKind, totalsOf));
  private readonly withDevices = lazy(() => totalsOf(this.view.nodes.all()));
  private readonly implied = new Map<Branch, number>();

  constructor(
    private readonly view: ClusterView,
    readonly accounts: Accounts,
  ) {}

  /** Zero for a column that is only a part of a resource. */
  capacityOf(column: string): number {
    return this.totals().get(column) ?? (column.startsWith(CLASS_RESOURCE) ? (this.withDevices().get(column) ?? 0) : 0);
  }

  /** Whether the queue is guaranteed the demand on top of what it uses. Resources that no queue is guaranteed do not count. */
  isGuaranteed(branch: Branch, demand: Amounts): boolean {
    const [account, { guaranteed }] = [this.accounts.of(branch), branch.tree];
    let isAny = false;
    for (const [column, amount] of demand) {
      if (amount === 0 || !guaranteed.has(column)) continue;
      const balance = account.get(column);
      if (!balance || balance.used + amount > (balance.limit.guarantee ?? 0)) return false;
      isAny = true;
    }
    return isAny;
  }

  /** Whether any of its pods might be borrowing. */
  isAboveGuarantee(branch: Branch): boolean {
    for (const { used, limit } of this.accounts.of(branch).values()) if (used > (limit.guarantee ?? 0)) return true;
    return false;
  }

  /** Whether a pod that the queue is charged for holds anything beyond the queue's guarantee. */
  borrows(branch: Branch, demand: Amounts): boolean {
    const [account, { guaranteed }] = [this.accounts.of(branch), branch.tree];
    let isAny = false;
    for (const [column, amount] of demand) {
      if (amount === 0 || !guaranteed.has(column)) continue;
      const balance = account.get(column);
      if (balance && balance.used > (balance.limit.guarantee ?? 0)) return true;
      isAny = true;
    }
    return !isAny;
  }

  /**
   * The largest part of the cluster that the queue would have of any resource beyond its guarantee, over its weight.
   * With `withPast`, what it has had beyond its guarantee of late is added.
   */
  shareOf(branch: Branch, demand: Amounts = NOTHING, withPast = true): number {
    const account = this.accounts.of(branch);
    const past = withPast ? this.view.queues.pastUse?.means.get(branch.title) : undefined;
    let share = 0;
    for (const column of account.keys()) share = Math.max(share, this.shareIn(branch, column, demand, past));
    for (const column of demand.keys())
      if (!account.has(column)) share = Math.max(share, this.shareIn(branch, column, demand, past));
    for (const column of past?.keys() ?? [])
      if (!account.has(column)) share = Math.max(share, this.shareIn(branch, column, demand, past));
    return share;
  }

  private shareIn(branch: Branch, column: string, demand: Amounts, past: Amounts | undefined): number {
    const capacity = column === POD_SLOTS ? 0 : this.capacityOf(column);
    if (capacity === 0) return 0;
    const balance = this.accounts.of(branch).get(column);
    const guarantee = branch.tree.guaranteed.has(column)
      ? (balance?.limit.guarantee ?? 0)
      : capacity * this.guaranteedPartOf(branch);
    const above =
      Math.max(0, (balance?.used ?? 0) + (demand.get(column) ?? 0) - guarantee) +
      Math.max(0, (past?.get(column) ?? 0) - guarantee);
    return above > 0 ? above / (capacity * (balance?.limit.weight ?? branch.queue.weight ?? 1)) : 0;
  }

  /** A team that is guaranteed half of the GPUs does not borrow by using half of the CPUs, of which nobody has a guarantee. */
  private guaranteedPartOf(branch: Branch): number {
    let part = this.implied.get(branch);
    if (part !== undefined) return part;
    part = 0;
    for (const [column, { guarantee = 0 }] of branch.limits)
      if (guarantee < Infinity) part = Math.max(part, guarantee / (this.capacityOf(column) || Infinity));
    this.implied.set(branch, part);
    return part;
  }
}

function totalsOf(nodes: { values(): Iterable<Node> }): Amounts {
  const totals = new Map<string, number>();
  for (const { allocatable } of nodes.values()) addTo(totals, allocatable);
  return totals;
}
