import { groupBy } from "../model/collections.js";
import { type Gang, membersOf } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import type { Amounts } from "../model/quantity.js";
import type { DisruptionBudget, Quota } from "../model/quota.js";
import type { Snapshot } from "../model/snapshot.js";
import { requestOf } from "../scheduler/quotas.js";

/** The pods that hold room, and the rules by which they share it: from a snapshot, or from a live cluster. */
export interface Population {
  /** By namespace. */
  readonly quotas: ReadonlyMap<string, Quota>;
  budgets(): readonly DisruptionBudget[];
  usedIn(namespace: string): Amounts;
  /** No pod has a lower one. */
  lowestPriority(): number;
  nowMs(): number;
  podsOn(node: string): readonly Pod[];
  gangOf(pod: Pod): Gang | undefined;
  /** It has only been promised its room, so there is nothing to evict. */
  isReserved(pod: Pod): boolean;
}

/** Time stands still at the latest start, so that the same input always gives the same answer. */
export function populationOf({ bound, gangs, quotas, budgets }: Snapshot): Population {
  const byNode = lazy(() => groupBy(bound, (pod) => pod.nodeName));
  const byNamespace = lazy(() => groupBy(bound, (pod) => pod.namespace));
  const byMember = lazy(
    () => new Map(gangs.flatMap((gang) => membersOf(gang.root).map((pod) => [pod, gang] as const))),
  );
  const lowestOfGangs = (): number => gangs.reduce((least, gang) => Math.min(least, gang.priority ?? least), Infinity);
  return {
    quotas,
    budgets: () => budgets,
    usedIn: (namespace) => requestOf(byNamespace().get(namespace) ?? []),
    lowestPriority: lazy(() => bound.reduce((least, pod) => Math.min(least, pod.priority), lowestOfGangs())),
    nowMs: lazy(() => bound.reduce((latest, pod) => Math.max(latest, pod.startedMs ?? 0), 0)),
    podsOn: (node) => byNode().get(node) ?? [],
    gangOf: (pod) => byMember().get(pod),
    isReserved: () => false,
  };
}

export function lazy<T>(make: () => T): () => T {
  let made: { value: T } | undefined;
  return () => (made ??= { value: make() }).value;
}
