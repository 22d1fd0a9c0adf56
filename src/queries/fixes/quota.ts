// The fixes for work that its quota refuses: more quota, or fewer pods that hold it.
import { isTiedToNode } from "../../formats/core/movable.js";
import type { Fix } from "../../model/fixes.js";
import type { Pod } from "../../model/pod.js";
import { CPU, formatQuantity } from "../../model/quantity.js";
import { titleOf } from "../../model/queue-tree.js";
import type { Work } from "../../model/queue.js";
import { usageOf } from "../../model/shape.js";
import { Quotas, raised, requestOf, type Shortfall } from "../../scheduler/quotas.js";
import type { ClusterView } from "../../state/view.js";
import { leastCount } from "./smallest.js";
import type { Subject } from "./subject.js";

/** Only where more of one resource for one queue is enough. */
export async function raiseQuotaFix(subject: Subject): Promise<Fix | undefined> {
  const { view, ahead } = subject;
  const shortfalls = await subject.atItsTurn([], (work) => Promise.resolve(Quotas.in(view).shortfalls(work)));
  const worst = shortfalls?.toSorted((a, b) => lackOf(b) - lackOf(a))[0];
  if (!worst) return undefined;
  const { quota, resource, wanted } = worst;
  // Work ahead that the quota refuses too would take the first of it.
  const most = requestOf(ahead.flatMap(({ pending }) => pending)).get(resource) ?? 0;
  const passes = (more: number): Promise<boolean> =>
    subject.startsAfter(raised(view, { ...worst, wanted: wanted + more }));
  const more = (await passes(0)) ? 0 : most > 0 && (await passes(most)) ? await leastCount(1, most, passes) : undefined;
  if (more === undefined) return undefined;
  const amount = lackOf(worst) + more;
  const message = `Give ${titleOf(quota)} ${formatQuantity(amount, resource)} more ${resource}.`;
  return { kind: "raise-quota", message, queue: quota.id, resource, amount: resource === CPU ? amount / 1000 : amount };
}

/** Running pods whose end would leave the work's quota room for it, the largest first. Undefined if none would. */
export function quotaHolders(view: ClusterView, work: Work): Pod[] | undefined {
  const [quotas, holders] = [Quotas.in(view), new Set<Pod>()];
  for (let short; (short = quotas.shortfalls(work)[0]);) {
    const { resource, column, branch } = short;
    const lack = (): number => {
      const same = quotas.shortfalls(work).find((other) => other.column === column && other.branch === branch);
      return same ? lackOf(same) : 0;
    };
    const amountOf = ({ shape }: Pod): number => usageOf(shape).get(resource) ?? 0;
    const mayEnd = (pod: Pod): boolean => amountOf(pod) > 0 && !isTiedToNode(pod) && !view.occupants.reserved.has(pod);
    let before = lack();
    for (const pod of [...view.occupants].filter(mayEnd).sort((a, b) => amountOf(b) - amountOf(a))) {
      if (before === 0 || holders.has(pod)) continue;
      quotas.charge([pod], -1);
      if (before > (before = lack())) holders.add(pod);
      else quotas.charge([pod], 1);
    }
    if (before > 0) return undefined;
  }
  return quotas.refuses(work) ? undefined : [...holders];
}

function lackOf({ used, wanted, allowed }: Shortfall): number {
  return used + wanted - allowed;
}
