// Kueue's ClusterQueues, Cohorts and LocalQueues.
import { CPU } from "../../model/quantity.js";
import { columnOf, type EvictionPolicy, type Limit, type Queue, titleOf } from "../../model/queue-tree.js";
import { readLabelSelector } from "../core/selectors.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";
import { parentIn } from "./queues.js";

export const [CLUSTER_QUEUE, COHORT] = ["ClusterQueue", "Cohort"];
export const KUEUE_API = { group: "kueue.x-k8s.io", namespaced: false, optional: true };

export interface ResourceGroup {
  readonly resources: readonly string[];
  readonly flavors: readonly string[];
}

const POLICIES = { LowerPriority: "lower", LowerOrNewerEqualPriority: "newer", Any: "any" } as const;

interface ClusterQueue extends Queue {
  readonly groups: readonly ResourceGroup[];
  /** Other controllers have a say in what it admits. */
  readonly hasChecks: boolean;
}

export const clusterQueueKind: Kind<ClusterQueue> = {
  ...KUEUE_API,
  name: CLUSTER_QUEUE,
  read(object, { name }) {
    const spec = object.get("spec");
    const selector = spec.get("namespaceSelector");
    return {
      kind: CLUSTER_QUEUE,
      id: name,
      parent: parentIn(spec.get("cohortName"), COHORT) ?? parentIn(spec.get("cohort"), COHORT),
      ...quotaIn(spec),
      closed: stopPolicyIn(spec),
      namespaces: selector.present ? (readLabelSelector(selector) ?? []) : null,
      isStrict: spec.get("queueingStrategy").optionalName() === "StrictFIFO",
      borrowsLast: spec.get("flavorFungibility").get("whenCanBorrow").optionalName() === "TryNextFlavor",
      evicts: policyIn(spec),
      hasChecks: [spec, spec.get("admissionChecksStrategy")].some((at) => at.get("admissionChecks").items().length > 0),
      groups: spec
        .get("resourceGroups")
        .items()
        .map((group) => ({
          resources: group.get("coveredResources").texts(),
          flavors: group
            .get("flavors")
            .items()
            .map((flavor) => flavor.get("name").name()),
        })),
    };
  },
};

export const cohortKind: Kind<Queue> = {
  ...KUEUE_API,
  name: COHORT,
  read(object, { name }) {
    const spec = object.get("spec");
    const parent = parentIn(spec.get("parentName"), COHORT) ?? parentIn(spec.get("parent"), COHORT);
    return { kind: COHORT, id: name, parent, ...quotaIn(spec) };
  },
};

export const localQueueKind: Kind<{ readonly clusterQueue: string; readonly closed: string | undefined }> = {
  ...KUEUE_API,
  name: "LocalQueue",
  namespaced: true,
  read: (object) => ({
    clusterQueue: object.get("spec").get("clusterQueue").name(),
    closed: stopPolicyIn(object.get("spec")),
  }),
};

/** A cohort that is named need not exist. */
export function kueueQueuesIn(store: Store): Queue[] {
  const queues = new Map<string, Queue>();
  for (const queue of [...store.all(cohortKind).values(), ...store.all(clusterQueueKind).values()])
    queues.set(titleOf(queue), queue);
  for (const { parent } of queues.values()) {
    if (parent !== undefined && !queues.has(parent))
      queues.set(parent, { kind: COHORT, id: parent.slice(COHORT.length + 1), limits: new Map() });
  }
  return [...queues.values()];
}

export function flavorColumn(resource: string, flavor: string): string {
  return columnOf(resource, `of flavor ${flavor}`);
}

/** Quota is by flavor. The sum over the flavors is what shares are measured against. */
function quotaIn(spec: Field): Pick<Queue, "limits" | "weight"> {
  const limits = new Map<string, Limit>();
  const flavors = spec
    .get("resourceGroups")
    .items()
    .flatMap((group) => group.get("flavors").items());
  for (const flavor of flavors) {
    for (const quota of flavor.get("resources").items()) {
      const resource = quota.get("name").name();
      const guarantee = quota.get("nominalQuota").quantity(resource);
      limits.set(flavorColumn(resource, flavor.get("name").name()), {
        guarantee,
        ceiling: guarantee + (quota.get("borrowingLimit").optionalQuantity(resource) ?? Infinity),
        neverLent: guarantee - (quota.get("lendingLimit").optionalQuantity(resource) ?? Infinity),
      });
      limits.set(resource, { guarantee: (limits.get(resource)?.guarantee ?? 0) + guarantee });
    }
  }
  // A weight is a quantity, such as 750m, and only CPU is read in thousandths.
  return { limits, weight: (spec.get("fairSharing").get("weight").optionalQuantity(CPU) ?? 1000) / 1000 };
}

function stopPolicyIn(spec: Field): string | undefined {
  const policy = spec.get("stopPolicy").optionalName() ?? "None";
  return policy === "None" ? undefined : `its stopPolicy is ${policy}`;
}

/** Fair sharing is turned on in Kueue's own configuration, so a queue's `fairSharing` is taken as the sign of it. */
function policyIn(spec: Field): EvictionPolicy {
  const preemption = spec.get("preemption");
  const choice = <T extends keyof typeof POLICIES>(field: Field, ...choices: T[]): (typeof POLICIES)[T] | "never" => {
    const chosen = field.optionalChoice(["Never", ...choices]);
    const known = choices.find((one) => one === chosen);
    return known ? POLICIES[known] : "never";
  };
  const reclaim = choice(preemption.get("reclaimWithinCohort"), "LowerPriority", "Any");
  const whileBorrowing = choice(preemption.get("borrowWithinCohort").get("policy"), "LowerPriority");
  return {
    own: choice(preemption.get("withinClusterQueue"), "LowerPriority", "LowerOrNewerEqualPriority"),
    reclaim,
    rebalance: spec.get("fairSharing").present ? reclaim : whileBorrowing,
  };
}
