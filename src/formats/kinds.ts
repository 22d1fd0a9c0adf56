// Every kind that is read.
import { namespaceKind, priorityClassKind, runtimeClassKind } from "./core/classes.js";
import { limitRangeKind } from "./core/limit-range.js";
import { zoneReportKind } from "./core/node-resource-topology.js";
import { nodeKind } from "./core/node.js";
import { podKind } from "./core/pod.js";
import { claimTemplateKind, deviceClassKind, resourceClaimKind } from "./devices/claim.js";
import { deviceTaintRuleKind, resourceSliceKind } from "./devices/slice.js";
import { coscheduling } from "./gangs/coscheduling.js";
import type { GangFormat } from "./gangs/format.js";
import { grove } from "./gangs/grove.js";
import { kai } from "./gangs/kai.js";
import { koordinator } from "./gangs/koordinator.js";
import { native } from "./gangs/native.js";
import { volcano } from "./gangs/volcano.js";
import type { Kind } from "./kind.js";
import { disruptionBudgetKind } from "./sharing/disruption-budget.js";
import { elasticQuotaKind } from "./sharing/elastic-quota.js";
import { KUEUE_KINDS } from "./sharing/kueue.js";
import { kaiQueueKind, volcanoQueueKind } from "./sharing/queues.js";
import { resourceQuotaKind } from "./sharing/resource-quota.js";
import * as storage from "./storage/kinds.js";
import { hyperNodeKind } from "./topology/hyper-nodes.js";
import { topologyKinds } from "./topology/levels.js";
import { appWrapperKind } from "./workloads/app-wrapper.js";
import { COMPONENT_KINDS } from "./workloads/components.js";
import { configuredKind } from "./workloads/configured.js";
import type { WorkloadKind } from "./workloads/expansion.js";
import { podCliqueKind, podCliqueSetKind, scalingGroupKind } from "./workloads/pod-clique-set.js";
import { RUNTIME_KINDS } from "./workloads/train-job.js";

/** Grove comes first because it makes KAI and Volcano groups out of its own. */
export const GANG_FORMATS: readonly GangFormat[] = [grove, native, coscheduling, koordinator, kai, volcano];

/** Owners come before the kinds that they own. */
export const WORKLOAD_KINDS: readonly WorkloadKind[] = [
  podCliqueSetKind,
  appWrapperKind,
  configuredKind,
  ...COMPONENT_KINDS,
];

export const GANG_KINDS = GANG_FORMATS.flatMap((format) => format.kinds);

/** Those that are read from a live cluster, whose controllers have made their workloads' pods. */
export const CLUSTER_KINDS: readonly Kind<unknown>[] = [
  nodeKind,
  zoneReportKind,
  podKind,
  priorityClassKind,
  runtimeClassKind,
  namespaceKind,
  limitRangeKind,
  ...KUEUE_KINDS,
  kaiQueueKind,
  volcanoQueueKind,
  resourceQuotaKind,
  deviceClassKind,
  resourceSliceKind,
  deviceTaintRuleKind,
  claimTemplateKind,
  resourceClaimKind,
  storage.storageClassKind,
  storage.csiDriverKind,
  storage.csiNodeKind,
  storage.storageCapacityKind,
  storage.volumeKind,
  storage.volumeClaimKind,
  storage.attachmentKind,
  elasticQuotaKind,
  disruptionBudgetKind,
  ...topologyKinds,
  hyperNodeKind,
  ...GANG_KINDS,
  ...RUNTIME_KINDS,
];

export const KINDS: readonly Kind<unknown>[] = [...CLUSTER_KINDS, ...WORKLOAD_KINDS, podCliqueKind, scalingGroupKind];

/** Kinds that make pods but are not expanded. Their pods count once they exist. */
export const UNEXPANDED_WORKLOADS = /^(DaemonSet|ReplicaSet|ReplicationController|Job|PaddleJob|RayCronJob)$/;
