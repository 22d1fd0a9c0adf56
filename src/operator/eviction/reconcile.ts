// Makes the pods go that are marked for deletion, without failing their workload.
import { type Action, patch, remove, requeue, type Write } from "../../controller/actions.js";
import { type ApiObject, referenceTo } from "../../kube/objects.js";
import { type ApiPod, POD } from "../../kube/pods.js";
import { disruptionOf, isMarkedForDeletion } from "../placement/disruption.js";
import { type Owner, requeuedMs, resume, suspend } from "./owners.js";

/** Pods are marked one by one, so only after a pause is it certain that the others are to stay. */
const QUIET_MS = 1000;
/** How long a suspension has to make the pods go, before they are deleted. */
const PATIENCE_MS = 20_000;
/** A pod that is still there this long after it should have gone, as on a dead node, no longer keeps its workload suspended. */
const OVERDUE_MS = 60_000;
/** The Job controller counts only the failures of pods that have it, and takes it off those that it deletes itself. */
export const JOB_TRACKING = "batch.kubernetes.io/job-tracking";

export interface Observed {
  readonly owner: Owner;
  readonly pods: readonly ApiPod[];
  /** When the operator first saw the pod's mark. */
  readonly markedMs: (pod: ApiPod) => number;
  readonly nowMs: number;
}

export function reconcile(observed: Observed): Action[] {
  const { owner, pods, markedMs, nowMs } = observed;
  const marked = pods.filter(isMarkedForDeletion);
  if (marked.length === 0) return finish(observed);

  const lastMs = marked.reduce((last, pod) => Math.max(last, markedMs(pod)), 0);
  const waitThenDelete = (ms: number): Action[] =>
    nowMs < lastMs + ms ? [requeue(lastMs + ms - nowMs)] : marked.map(deleteUncounted);
  if (owner.isSuspended) return waitThenDelete(PATIENCE_MS);
  // With the record and without the switch, somebody has resumed it.
  const isOurs = !!owner.on && requeuedMs(owner) === undefined && ![owner, ...marked].some(isKueues);
  const cause = marked.map(disruptionOf).find((own) => own?.takesGang);
  if (!isOurs || !cause || owner.metadata.deletionTimestamp || nowMs >= lastMs + PATIENCE_MS) return waitThenDelete(0);
  // A suspension would also end the pods that were not chosen.
  if (pods.some((pod) => isRunning(pod) && !isMarkedForDeletion(pod))) return waitThenDelete(QUIET_MS);
  const note = `${cause.note}. It is suspended until its pods are gone, and then waits its turn.`;
  const regarding = referenceTo(owner.apiKind, owner);
  return [
    { ...suspend(owner, nowMs), event: { regarding, type: "Warning", reason: "Requeued", action: "Suspend", note } },
  ];
}

function finish({ owner, pods, nowMs }: Observed): Action[] {
  const sinceMs = requeuedMs(owner);
  if (sinceMs === undefined) return [];
  const dueMs = pods.reduce((due, pod) => {
    const goneMs = Date.parse(pod.metadata.deletionTimestamp ?? "") || sinceMs;
    return hasEnded(pod) && !pod.metadata.deletionTimestamp ? due : Math.max(due, goneMs + OVERDUE_MS);
  }, 0);
  // A timer cannot be as long as a grace period may be.
  return [owner.isSuspended && nowMs < dueMs ? requeue(Math.min(dueMs - nowMs, OVERDUE_MS)) : resume(owner)];
}

/** The next step of deleting one pod so that its Job, if it has one, counts no failure. */
export function deleteUncounted(pod: ApiPod): Write {
  const { finalizers = [] } = pod.metadata;
  return finalizers.includes(JOB_TRACKING) && !hasEnded(pod)
    ? patch(POD, pod, { metadata: { finalizers: finalizers.filter((name) => name !== JOB_TRACKING) } })
    : remove(POD, pod);
}

/** Kueue turns the switch of what it manages back. It labels the pods even of a workload that names no queue. */
export function isKueues({ metadata: { labels = {} } }: ApiObject): boolean {
  return ["queue-name", "podset", "cluster-queue-name"].some((name) => `kueue.x-k8s.io/${name}` in labels);
}

export function isRunning(pod: ApiPod): boolean {
  return !!pod.spec.nodeName && !pod.metadata.deletionTimestamp && !hasEnded(pod);
}

function hasEnded({ status }: ApiPod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}
