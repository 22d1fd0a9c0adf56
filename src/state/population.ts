// Who holds room in a view, and on what terms, as the search for room needs to know it.
import { priorityClassKind } from "../formats/core/classes.js";
import type { Member } from "../formats/core/pod.js";
import { gangKeyOf, groupPods } from "../formats/grouping.js";
import { budgetsIn } from "../formats/sharing/disruption-budget.js";
import { getOrCreate } from "../model/collections.js";
import { type Gang, mapGroups, membersOf } from "../model/gang.js";
import { isPending, type Pod } from "../model/pod.js";
import type { Work } from "../model/queue.js";
import type { DisruptionBudget } from "../model/quota.js";
import { matches } from "../model/selector.js";
import type { ClusterView } from "./view.js";

export interface Population {
  budgets(): readonly DisruptionBudget[];
  /** No pod or gang has a lower priority. */
  lowestPriority(): number;
  nowMs(): number;
  podsOn(node: string): readonly Pod[];
  gangOf(pod: Pod): Gang | undefined;
  /** The pod is not to be evicted. One that has only been promised its room cannot be. */
  isSpared(pod: Pod): boolean;
}

/** It is good for one cycle, since it remembers the gangs that it has looked up. */
export function populationOf(view: ClusterView, queue: readonly Work[], spares?: (pod: Pod) => boolean): Population {
  const { occupants, declaredGangs } = view;
  const byGangKey = new Map<string, Map<Pod, Gang>>();
  const remaining = new Map<Gang, Gang>();
  const gangsIn = (gangKey: string): Map<Pod, Gang> => {
    const { gangs } = groupPods(
      occupants.inGang(gangKey).map(({ pod }) => pod),
      view.context(),
      [],
    );
    return new Map(gangs.flatMap((gang) => membersOf(gang.root).map((pod) => [pod, gang] as const)));
  };
  const withoutDeparted = (gang: Gang): Gang => {
    const stays = (pod: Pod): boolean => isPending(pod) || declaredGangs.get(pod.id) === gang;
    if (membersOf(gang.root).every(stays)) return gang;
    return { ...gang, root: mapGroups(gang.root, (group) => ({ ...group, members: group.members.filter(stays) })) };
  };
  let lowest: number | undefined;
  return {
    budgets: () => budgetsLeft(view, queue),
    lowestPriority: () => (lowest ??= lowestPriorityIn(view)),
    nowMs: () => view.now(),
    podsOn: (node) => occupants.podsOn(node),
    gangOf(pod) {
      const declared = declaredGangs.size > 0 ? declaredGangs.get(pod.id) : undefined;
      if (declared) return getOrCreate(remaining, declared, () => withoutDeparted(declared));
      const gangKey = occupants.mayBeInGang(pod) ? gangKeyOf(pod as Member) : undefined;
      return gangKey === undefined ? undefined : getOrCreate(byGangKey, gangKey, () => gangsIn(gangKey)).get(pod);
    },
    isSpared: (pod) => (occupants.reserved.size > 0 && occupants.reserved.has(pod)) || (spares?.(pod) ?? false),
  };
}

/** A gang may name a class below its pods' own, and finding every running gang would cost a pass over all pods. */
function lowestPriorityIn({ occupants, objects, declaredGangs }: ClusterView): number {
  let lowest = occupants.lowestPriority;
  for (const { priority = lowest } of declaredGangs.values()) lowest = Math.min(lowest, priority);
  const classes = [...objects.all(priorityClassKind).values()].filter(({ value }) => value < lowest);
  return classes.length > 0 && occupants.hasGangMembers ? Math.min(...classes.map(({ value }) => value)) : lowest;
}

/** A budget's status does not know yet of the evictions that have only been decided for other work. */
function budgetsLeft({ holds, occupants, objects }: ClusterView, queue: readonly Work[]): DisruptionBudget[] {
  const own = new Set(queue.flatMap((work) => holds.of(work)));
  const doomed = holds.all
    .flatMap((hold) => (own.has(hold) ? [] : [...hold.evictions.keys()]))
    .flatMap((key) => occupants.get(key)?.pod ?? [])
    .filter(({ terminating }) => !terminating);
  return budgetsIn(objects).map((budget) => {
    const spent = doomed.filter((pod) => pod.namespace === budget.namespace && matches(budget.selector, pod.labels));
    return { ...budget, allowance: (bound) => budget.allowance(bound) - spent.length };
  });
}
