// The pods of manifests that an API server would not create, since their namespace's ResourceQuota has no room.
import type { Member } from "../formats/core/pod.js";
import type { Store } from "../formats/kind.js";
import * as quotas from "../formats/sharing/resource-quota.js";
import { groupBy } from "../model/collections.js";
import { type Gang, group, membersOf, missingMembers } from "../model/gang.js";
import { compareArrival, isPending, type Pod } from "../model/pod.js";
import { formatQuantity } from "../model/quantity.js";
import { without } from "../model/surplus.js";

/** By pod: why it is not created. A pod that is created counts against the quota whether or not it is placed. */
export function uncreatedAmong(pods: () => readonly Member[], store: Store): Map<Pod, string> {
  const refusals = new Map<Pod, string>();
  const byNamespace = groupBy(store.all(quotas.resourceQuotaKind).values(), ({ namespace }) => namespace);
  if (byNamespace.size === 0) return refusals;
  for (const [namespace, own] of groupBy(pods(), (pod) => pod.namespace)) {
    const isNew = (pod: Member): boolean => !pod.isStored && isPending(pod);
    const accounts = (byNamespace.get(namespace) ?? []).flatMap((quota) => {
      const existing = own.filter((pod) => !isNew(pod) && quotas.covers(quota, pod));
      return quota.limits.map((limit) => {
        const counted = existing.reduce((sum, { shape }) => sum + quotas.amountFor(limit, shape), 0);
        return { quota, limit, used: Math.max(limit.used, counted) };
      });
    });
    for (const pod of accounts.length > 0 ? own.filter(isNew).sort(compareArrival) : []) {
      const charged = accounts.filter(({ quota }) => quotas.covers(quota, pod));
      const [refusal] = charged.flatMap((account) => refusalBy(account, pod) ?? []);
      if (refusal !== undefined) refusals.set(pod, refusal);
      else for (const account of charged) account.used += quotas.amountFor(account.limit, pod.shape);
    }
  }
  return refusals;
}

function refusalBy(
  { quota, limit, used }: { quota: quotas.ResourceQuota; limit: quotas.Limit; used: number },
  { id, shape }: Member,
): string | undefined {
  const [wanted, silent] = [quotas.amountFor(limit, shape), quotas.silentContainer(limit, shape)];
  const show = (amount: number): string => formatQuantity(amount, limit.resource);
  const start = `ResourceQuota ${quota.id} keeps pod ${id} from being created`;
  if (silent !== undefined) return `${start}, since its container ${silent} does not specify ${limit.name}`;
  if (wanted === 0 || used + wanted <= limit.hard) return undefined;
  return `${start}: it needs ${show(wanted)} ${limit.name}, and ${show(used)} of ${show(limit.hard)} is in use`;
}

/** A pod that is not created waits on its own, unless its gang cannot start without it. */
export function withoutUncreated(
  { lone, gangs }: { lone: readonly Pod[]; gangs: readonly Gang[] },
  refusals: ReadonlyMap<Pod, string>,
): { lone: readonly Pod[]; gangs: readonly Gang[] } {
  if (refusals.size === 0) return { lone, gangs };
  const blocked = (gang: Gang, pod: Pod): Gang => ({
    ...gang,
    blocked: gang.blocked ?? { code: "over-quota", message: refusals.get(pod) ?? "" },
  });
  const alone = (pod: Pod): Gang => blocked({ id: pod.id, root: group(pod.id, { members: [pod] }) }, pod);
  const split = (gang: Gang): Gang[] => {
    const lacking = membersOf(gang.root).filter((pod) => refusals.has(pod));
    if (!lacking[0]) return [gang];
    const root = without(gang.root, new Set(lacking));
    return missingMembers(root) ? [blocked(gang, lacking[0])] : [{ ...gang, root }, ...lacking.map(alone)];
  };
  return {
    lone: lone.filter((pod) => !refusals.has(pod)),
    gangs: [...gangs.flatMap(split), ...lone.filter((pod) => refusals.has(pod)).map(alone)],
  };
}
