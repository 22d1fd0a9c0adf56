// A pod is deleted in two steps. The condition comes first, so that a Job's failure policy can excuse the loss, and
// it is also the record from which a later leader finishes the deletion.
import { type EventSpec, patchStatus, type Write } from "../../controller/actions.js";
import { conditionOf, referenceTo, withCondition } from "../../kube/objects.js";
import { type ApiPod, POD } from "../../kube/pods.js";

const DISRUPTION_TARGET = "DisruptionTarget";
/** The prefix tells this operator's conditions from those of others. */
export const MESSAGE_PREFIX = "topofit-operator: ";

const CONDITION_REASONS = {
  PinUnusable: "PinUnusable",
  GangPartlyBound: "GangPartlyBound",
  DeviceTaken: "DeviceTaken",
  Preempted: "PreemptionByScheduler",
};

export function isMarkedForDeletion(pod: ApiPod): boolean {
  const condition = conditionOf(pod, DISRUPTION_TARGET);
  return (
    !pod.metadata.deletionTimestamp && condition?.status === "True" && !!condition.message?.startsWith(MESSAGE_PREFIX)
  );
}

export function markForDeletion(
  pod: ApiPod,
  cause: keyof typeof CONDITION_REASONS,
  note: string,
  nowMs: number,
): Write {
  const condition = {
    type: DISRUPTION_TARGET,
    status: "True",
    reason: CONDITION_REASONS[cause],
    message: MESSAGE_PREFIX + note,
  } as const;
  return patchStatus(
    POD,
    pod,
    { conditions: withCondition(pod.status?.conditions, condition, nowMs) },
    warning(pod, cause, note),
  );
}

export function warning(pod: ApiPod, reason: string, note: string): EventSpec {
  return { regarding: referenceTo(POD, pod), type: "Warning", reason, action: "Scheduling", note };
}
