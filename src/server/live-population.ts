import type { Population } from "../state/population.js";
import { requestOf } from "../scheduler/quotas.js";
import type { Member } from "../formats/core/pod.js";
import { gangKeyOf, groupPods } from "../formats/grouping.js";
import { budgetsIn } from "../formats/sharing/disruption-budget.js";
import { quotasIn } from "../formats/sharing/elastic-quota.js";
import { getOrCreate } from "../model/collections.js";
import { type Gang, membersOf } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import { addTo } from "../model/quantity.js";
import type { Work } from "../model/queue.js";
import { matches } from "../model/selector.js";
import type { Cluster } from "../state/view.js";

/** The cluster as some work finds it. Other work that has evicted for itself is charged to its quota already. */
export function livePopulation(cluster: Cluster, queue: readonly Work[]): Population {
  const { occupants, holds, objects } = cluster;
  const own = new Set(queue.flatMap((work) => holds.of(work)));
  const preempting = holds.all.filter((hold) => hold.purpose === "preemption" && !own.has(hold));
  const circles = new Map<string, Map<Pod, Gang>>();
  const gangsIn = (circle: string): Map<Pod, Gang> => {
    const members = occupants.inCircle(circle).map(({ pod }) => pod);
    const { gangs } = groupPods(members, cluster.context(), []);
    return new Map(gangs.flatMap((gang) => membersOf(gang.root).map((pod) => [pod, gang] as const)));
  };
  return {
    quotas: quotasIn(objects),
    budgets() {
      // A budget's status does not know yet of the evictions that have only been decided.
      const doomed = preempting.flatMap((hold) =>
        [...hold.evictions.keys()].flatMap((key) => occupants.get(key)?.pod ?? []),
      );
      return budgetsIn(objects).map((budget) => {
        const spent = doomed.filter(
          (pod) => !pod.terminating && pod.namespace === budget.namespace && matches(budget.selector, pod.labels),
        );
        return { ...budget, allowance: (bound) => budget.allowance(bound) - spent.length };
      });
    },
    usedIn(namespace) {
      const held = preempting.flatMap(({ seats }) => [...seats.values()].map(({ pod }) => pod));
      const used = requestOf(held.filter((pod) => pod.namespace === namespace));
      addTo(used, occupants.usedIn(namespace));
      return used;
    },
    lowestPriority: () => occupants.lowestPriority,
    nowMs: cluster.now,
    podsOn: (node) => occupants.on(node).map(({ pod }) => pod),
    gangOf(pod) {
      const circle = gangKeyOf(pod as Member);
      return circle === undefined ? undefined : getOrCreate(circles, circle, () => gangsIn(circle)).get(pod);
    },
    isReserved: (pod) => occupants.reserved.has(pod),
  };
}
