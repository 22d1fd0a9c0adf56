// A pod is deleted in two steps. The condition comes first, so that a Job's failure policy can excuse the loss, and
// it is also the record from which the eviction controller, even a later leader's, makes the pod go.
import { type EventSpec, patchStatus, type Write } from "../../controller/actions.js";
import { conditionOf, referenceTo, withCondition } from "../../kube/objects.js";
import { type ApiPod, POD } from "../../kube/pods.js";

const DISRUPTION_TARGET = "DisruptionTarget";
/** The prefix tells this operator's conditions from those of others. */
export const MESSAGE_PREFIX = "topofit-operator: ";

/** The plugin leaves the pods that it marks so to the operator. */
const PREFIXES = [MESSAGE_PREFIX, "topofit-scheduler: "];

const CONDITION_REASONS = {
  PinUnusable: "PinUnusable",
  GangPartlyBound: "GangPartlyBound",
  DeviceTaken: "DeviceTaken",
  Preempted: "PreemptionByScheduler",
};

export function isMarkedForDeletion(pod: ApiPod): boolean {
  return !pod.metadata.deletionTimestamp && disruptionOf(pod) !== undefined;
}

/** `takesGang` is false where only this pod is to be replaced, in a gang that goes on. */
export function disruptionOf(pod: ApiPod): { note: string; takesGang: boolean } | undefined {
  const { status, reason, message = "" } = conditionOf(pod, DISRUPTION_TARGET) ?? {};
  const prefix = PREFIXES.find((own) => message.startsWith(own));
  if (status !== "True" || prefix === undefined) return undefined;
  const takesGang = reason === CONDITION_REASONS.Preempted || reason === CONDITION_REASONS.GangPartlyBound;
  return { note: message.slice(prefix.length).replace(/\. .*/, ""), takesGang };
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
