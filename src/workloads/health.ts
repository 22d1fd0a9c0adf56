// Whether a clique's pods are scheduled, ready, healthy and up to date.
import { conditionOf } from "../kube/objects.js";
import type { ApiPod } from "../kube/pods.js";
import { HASH_LABEL } from "./api.js";
import type { LiveClique, LiveGroup } from "./replica.js";

export function isScheduled({ spec }: ApiPod): boolean {
  return spec.nodeName !== undefined;
}

export function isReady(pod: ApiPod): boolean {
  return conditionOf(pod, "Ready")?.status === "True";
}

export function isUpdated({ metadata }: Pick<ApiPod, "metadata">, { template }: LiveClique): boolean {
  return metadata.labels?.[HASH_LABEL] === template.hash;
}

export function isCliqueUpdated(clique: LiveClique): boolean {
  return !!clique.object && [clique.object, ...clique.pods].every((object) => isUpdated(object, clique));
}

export function hasMinimum({ pods, clique }: LiveClique, counts: (pod: ApiPod) => boolean): boolean {
  return pods.filter(counts).length >= clique.minAvailable;
}

export function isCliqueReady({ pods, replicas }: LiveClique): boolean {
  return pods.length === replicas && pods.every(isReady);
}

export function isGroupReady(group: LiveGroup): boolean {
  return replicasWith(group, isReady) === group.replicas.length;
}

/** A pod that is still starting counts, unless it has crashed. */
export function isHealthy(pod: ApiPod): boolean {
  const { containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  const hasCrashed = [...initContainerStatuses, ...containerStatuses].some(
    ({ restartCount, state }) => restartCount || state?.terminated?.exitCode,
  );
  const hasStarted = containerStatuses.length > 0 && containerStatuses.every(({ started }) => started);
  return isScheduled(pod) && (isReady(pod) || !(hasCrashed || hasStarted));
}

/** Counts the group's replicas in which every clique has its minimum of pods that pass `counts`. */
export function replicasWith({ replicas }: LiveGroup, counts: (pod: ApiPod) => boolean): number {
  return replicas.filter(({ cliques }) => cliques.every((clique) => hasMinimum(clique, counts))).length;
}
