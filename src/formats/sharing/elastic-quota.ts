import { compareText } from "../../model/collections.js";
import type { Quota } from "../../model/quota.js";
import type { Kind, Store } from "../kind.js";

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
