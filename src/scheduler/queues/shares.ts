// Where a queue stands among its siblings: within its guarantee, or how far above it for its weight.
import { nodeKind } from "../../formats/core/node.js";
import { CLASS_RESOURCE } from "../../model/claims.js";
import { lazy } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import { addTo, type Amounts, POD_SLOTS } from "../../model/quantity.js";
import type { Branch } from "../../model/queue-tree.js";
import type { Accounts, Balance } from "../../state/queues/accounts.js";
import type { ClusterView } from "../../state/view.js";

export class Shares {
  private readonly totals = lazy(() => this.view.objects.derived(nodeKind, totalsOf));
  private readonly withDevices = lazy(() => totalsOf(this.view.nodes.all()));

  constructor(
    private readonly view: ClusterView,
    readonly accounts: Accounts,
  ) {}

  /** Zero for a column that is only a part of a resource. */
  capacityOf(column: string): number {
    return this.totals().get(column) ?? (column.startsWith(CLASS_RESOURCE) ? (this.withDevices().get(column) ?? 0) : 0);
  }

  /** Whether the queue is guaranteed the demand on top of what it uses. Resources that no queue is guaranteed do not count. */
  isGuaranteed(branch: Branch, demand: Amounts, account = this.accounts.of(branch)): boolean {
    let isAny = false;
    for (const { balance, amount } of account.drawsFor(demand)) {
      if (!balance.isGuaranteed) continue;
      if (balance.used + amount > balance.guarantee) return false;
      isAny = true;
    }
    return isAny;
  }

  /** Whether any of its pods might be borrowing. */
  isAboveGuarantee(branch: Branch): boolean {
    return this.accounts.of(branch).balances.some(({ used, guarantee }) => used > guarantee);
  }

  /** Whether a pod that the queue is charged for holds anything beyond the queue's guarantee. */
  borrows(branch: Branch, demand: Amounts): boolean {
    const account = this.accounts.of(branch);
    let isAny = false;
    for (const { balance } of account.drawsFor(demand)) {
      if (!balance.isGuaranteed) continue;
      if (balance.used > balance.guarantee) return true;
      isAny = true;
    }
    return !isAny;
  }

  /**
   * The largest part of the cluster that the queue would have of any resource beyond its guarantee, over its weight.
   * With `withPast`, what it has had beyond its guarantee of late is added.
   */
  shareOf(branch: Branch, demand?: Amounts, withPast = true, account = this.accounts.of(branch)): number {
    const draws = demand ? account.drawsFor(demand) : [];
    let share = 0;
    for (const balance of account.balances) {
      if (Number.isNaN(balance.shareFrom)) this.prepare(branch, balance);
      const { used, shareFrom, shareUnit, pastExcess } = balance;
      if (shareFrom === Infinity) continue;
      let wanted = used;
      for (const draw of draws) if (draw.balance === balance) wanted += draw.amount;
      const above = Math.max(0, wanted - shareFrom) + (withPast ? pastExcess : 0);
      if (above > 0) share = Math.max(share, above / shareUnit);
    }
    return share;
  }

  private prepare(branch: Branch, balance: Balance): void {
    const { column, isGuaranteed, guarantee } = balance;
    const capacity = column === POD_SLOTS || guarantee === Infinity ? 0 : this.capacityOf(column);
    balance.shareFrom =
      capacity === 0 ? Infinity : isGuaranteed ? guarantee : capacity * guaranteedPartOf(branch, this);
    if (capacity === 0) return;
    balance.shareUnit = capacity * (branch.limits.get(column)?.weight ?? branch.queue.weight ?? 1);
    const past = this.view.queues.pastUse?.means.get(branch.title)?.get(column) ?? 0;
    balance.pastExcess = Math.max(0, past - balance.shareFrom);
  }
}

/** A team that is guaranteed half of the GPUs does not borrow by using half of the CPUs, of which nobody has a guarantee. */
function guaranteedPartOf({ limits }: Branch, shares: Shares): number {
  let part = 0;
  for (const [column, { guarantee = 0 }] of limits)
    if (guarantee < Infinity) part = Math.max(part, guarantee / (shares.capacityOf(column) || Infinity));
  return part;
}

function totalsOf(nodes: { values(): Iterable<Node> }): Amounts {
  const totals = new Map<string, number>();
  for (const { allocatable } of nodes.values()) addTo(totals, allocatable);
  return totals;
}
