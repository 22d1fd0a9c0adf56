// A coscheduling PodGroup's phase and counts, as scheduler-plugins' controller means them.
import { syncStatus, type Write } from "../../controller/actions.js";
import { apiKind, type ApiObject, timestamp } from "../../kube/objects.js";
import type { ApiPod } from "../../kube/pods.js";

export const POD_GROUP = apiKind("scheduling.x-k8s.io/v1alpha1", "PodGroup");

export interface PodGroup extends ApiObject {
  readonly spec?: { readonly minMember?: number };
  readonly status?: { readonly phase?: string; readonly occupiedBy?: string; readonly scheduleStartTime?: string };
}

export function reconcilePodGroup(group: PodGroup, pods: readonly ApiPod[], nowMs: number): Write[] {
  const { spec, status = {}, metadata } = group;
  if (status.phase === "Finished" || status.phase === "Failed") return [];
  const inPhase = (phase: string): number => pods.filter((pod) => pod.status?.phase === phase).length;
  const [running, succeeded, failed] = [inPhase("Running"), inPhase("Succeeded"), inPhase("Failed")];
  const minimum = Math.max(1, spec?.minMember ?? 1);
  const phases = [
    ["Pending", pods.length < minimum],
    ["Finished", succeeded >= minimum],
    ["Failed", failed > 0 && failed + running + succeeded >= minimum],
    ["Running", running + succeeded >= minimum],
  ] as const;
  const phase = phases.find(([, applies]) => applies)?.[0] ?? "Scheduling";
  const owners = pods[0]?.metadata.ownerReferences?.map(({ name }) => `${metadata.namespace}/${name}`) ?? [];
  return syncStatus(POD_GROUP, group, {
    phase,
    // Upstream leaves zeros out, and the two controllers must not take turns at rewriting the status.
    running: running || undefined,
    succeeded: succeeded || undefined,
    failed: failed || undefined,
    occupiedBy: status.occupiedBy ?? (owners.sort().join() || undefined),
    scheduleStartTime: status.scheduleStartTime ?? (phase === "Pending" ? undefined : timestamp(nowMs)),
  });
}
