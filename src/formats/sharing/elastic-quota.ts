import { compareText } from "../../model/collections.js";
import type { Quota } from "../../model/quota.js";
import { type Branch, type Queue, type Tree, treeOf } from "../../model/queue-tree.js";
import type { Kind, Store } from "../kind.js";
import { limitsOf } from "./teams.js";

type Stored = Quota & { readonly createdMs: number };

export const elasticQuotaKind: Kind<Stored> = {
  group: "scheduling.x-k8s.io",
  name: "ElasticQuota",
  namespaced: true,
  read(object, { id, namespace, createdMs }) {
    const [min, max] = [object.get("spec").get("min"), object.get("spec").get("max")];
    return { id, namespace, createdMs, min: min.amounts(), max: max.present ? max.amounts() : undefined };
  },
};

/** By namespace. Of several in one, the oldest counts. */
export function quotasIn(store: Store): ReadonlyMap<string, Quota> {
  return store.derived(elasticQuotaKind, oldestOfEach);
}

function oldestOfEach(quotas: ReadonlyMap<string, Stored>): Map<string, Quota> {
  const newestFirst = [...quotas.values()].sort((a, b) => b.createdMs - a.createdMs || compareText(b.id, a.id));
  return new Map(newestFirst.map((quota) => [quota.namespace, quota]));
}

/** `adjust` may change a queue before it takes its place. */
export function quotaTreeOf(
  quotas: readonly Quota[],
  adjust: (queue: Queue) => Queue,
): { tree: Tree; byNamespace: Map<string, Branch> } {
  const queues = quotas.map(({ id, min, max }) => {
    const limits = limitsOf({ guarantee: min, ...(max && { ceiling: max }) });
    return adjust({ kind: elasticQuotaKind.name, id, limits, hasMax: max !== undefined });
  });
  const tree = treeOf("elastic-quota", queues);
  const leaves = tree.branches.get("")?.children ?? [];
  return {
    tree,
    byNamespace: new Map(leaves.map((leaf) => [leaf.queue.id.slice(0, leaf.queue.id.indexOf("/")), leaf])),
  };
}
