// The statuses of a replica's cliques and scaling groups.
import { syncStatus, type Write } from "../controller/actions.js";
import { POD_CLIQUE_LABEL } from "../formats/gangs/grove.js";
import { SCALING_GROUP_LABEL } from "../formats/workloads/clique-layout.js";
import { type Condition, conditionOf, timestamp, withCondition } from "../kube/objects.js";
import type { ApiPod } from "../kube/pods.js";
import { CLIQUE, SCALING_GROUP, type UpdateProgress } from "./api.js";
import {
  hasMinimum,
  isCliqueReady,
  isCliqueUpdated,
  isGroupReady,
  isHealthy,
  isReady,
  isScheduled,
  isUpdated,
  replicasWith,
} from "./health.js";
import { isCurrentlyUpdating, type LiveClique, type LiveGroup, type Replica } from "./replica.js";

export const BREACHED = "MinAvailableBreached";
/** This condition stays true once it is. A gang that has never been placed is not terminated for waiting. */
export const HAS_BEEN_SCHEDULED = "HasBeenScheduled";

export function syncStatuses(replica: Replica, nowMs: number): Write[] {
  const boundMs = latestBindings(replica);
  return [
    ...replica.cliques.flatMap((clique) => cliqueStatus(replica, clique, boundMs.get(clique.gang), nowMs)),
    ...replica.groups.flatMap((group) => groupStatus(replica, group, nowMs)),
  ];
}

/** By gang: when a pod of it was last bound. */
function latestBindings({ cliques }: Replica): Map<string, number> {
  const latest = new Map<string, number>();
  for (const { gang, pods } of cliques) {
    for (const pod of pods.filter(isScheduled)) {
      const boundMs = Date.parse(conditionOf(pod, "PodScheduled")?.lastTransitionTime ?? "");
      if (boundMs > (latest.get(gang) ?? -Infinity)) latest.set(gang, boundMs);
    }
  }
  return latest;
}

function cliqueStatus(replica: Replica, clique: LiveClique, gangBoundMs: number | undefined, nowMs: number): Write[] {
  const { object, pods, name, template } = clique;
  if (!object) return [];
  const count = (counts: (pod: ApiPod) => boolean): number => pods.filter(counts).length;
  const isPlaced = hasMinimum(clique, isScheduled);
  // A gang is placed whole, so this also holds for a clique that lost a pod before it was seen at its minimum.
  const wasPlaced = isPlaced || (gangBoundMs ?? -Infinity) >= Date.parse(object.metadata.creationTimestamp ?? "");
  const message = `It needs ${clique.clique.minAvailable} of its pods.`;
  const breach = !isPlaced
    ? "ScheduledReplicasBelowMinAvailable"
    : hasMinimum(clique, isHealthy)
      ? undefined
      : "InsufficientReadyPods";
  const conditions: Condition[] = [
    {
      type: "PodCliqueScheduled",
      status: isPlaced ? "True" : "False",
      reason: `${isPlaced ? "S" : "Ins"}ufficientScheduledPods`,
      message,
    },
    breachCondition(replica, breach, "SufficientReadyPods", message),
    ...(wasPlaced
      ? [{ type: HAS_BEEN_SCHEDULED, status: "True", reason: "SufficientScheduledPods", message } as const]
      : []),
  ];
  const isDone = isCliqueUpdated(clique) && pods.length === clique.replicas;
  return syncStatus(CLIQUE, object, {
    observedGeneration: object.metadata.generation,
    replicas: pods.length,
    readyReplicas: count(isReady),
    scheduledReplicas: count(isScheduled),
    scheduleGatedReplicas: count(({ spec }) => !!spec.schedulingGates?.length),
    updatedReplicas: count((pod) => isUpdated(pod, clique)),
    hpaPodSelector: clique.member ? undefined : `${POD_CLIQUE_LABEL}=${name}`,
    ...(isDone && {
      currentPodTemplateHash: template.hash,
      currentPodCliqueSetGenerationHash: replica.definition.hash,
    }),
    updateProgress: progressOf(
      replica,
      object.status?.updateProgress,
      { updated: isCliqueUpdated(clique), ready: isCliqueReady(clique) },
      { podTemplateHash: template.hash },
      nowMs,
    ),
    conditions: conditions.reduce((all, one) => withCondition(all, one, nowMs), object.status?.conditions ?? []),
  });
}

function groupStatus(replica: Replica, group: LiveGroup, nowMs: number): Write[] {
  const { object, replicas, shape, name } = group;
  if (!object) return [];
  const cliques = replicas.flatMap((own) => own.cliques);
  const counts = {
    updatedPodCliquesCount: cliques.filter(isCliqueUpdated).length,
    totalPodCliquesCount: cliques.length,
  };
  const isDone = cliques.every(isCliqueUpdated);
  const reason = "ufficientAvailablePodCliqueScalingGroupReplicas";
  const breach = replicasWith(group, isHealthy) < shape.minAvailable ? `Ins${reason}` : undefined;
  return syncStatus(SCALING_GROUP, object, {
    observedGeneration: object.metadata.generation,
    replicas: replicas.filter((own) => own.cliques.every((clique) => clique.object)).length,
    scheduledReplicas: replicasWith(group, isScheduled),
    availableReplicas: replicasWith(group, isReady),
    updatedReplicas: replicas.filter((own) => own.cliques.every(isCliqueUpdated)).length,
    selector: `${SCALING_GROUP_LABEL}=${name}`,
    ...(isDone && { currentPodCliqueSetGenerationHash: replica.definition.hash }),
    updateProgress: progressOf(
      replica,
      object.status?.updateProgress,
      { updated: isDone, ready: isGroupReady(group) },
      counts,
      nowMs,
    ),
    conditions: withCondition(
      object.status?.conditions,
      breachCondition(replica, breach, `S${reason}`, `It needs ${shape.minAvailable} of its replicas.`),
      nowMs,
    ),
  });
}

function breachCondition(replica: Replica, breach: string | undefined, fine: string, message: string): Condition {
  if (isCurrentlyUpdating(replica)) return { type: BREACHED, status: "Unknown", reason: "UpdateInProgress", message };
  return { type: BREACHED, status: breach ? "True" : "False", reason: breach ?? fine, message };
}

export function isUnderWay(update: UpdateProgress | undefined): boolean {
  return !!update && !update.updateEndedAt;
}

/** An update ends when its last replacement is ready, and the next replica waits for that. */
function progressOf(
  replica: Replica,
  before: UpdateProgress | undefined,
  { updated, ready }: { readonly updated: boolean; readonly ready: boolean },
  fields: object,
  nowMs: number,
): UpdateProgress | undefined {
  const isOpen = before && isUnderWay(before);
  if (!isOpen && (updated || !isCurrentlyUpdating(replica))) return before;
  const times = {
    updateStartedAt: isOpen ? before.updateStartedAt : timestamp(nowMs),
    updateEndedAt: updated && ready ? timestamp(nowMs) : undefined,
  };
  return Object.assign({ podCliqueSetGenerationHash: replica.definition.hash }, fields, times);
}
