// The plugin tells only pods why they wait. This repeats the reason on their PodGang, as gate placement does itself.
import { type Action, recordEvent, requeue } from "../../controller/actions.js";
import { type ApiObject, conditionOf, referenceTo } from "../../kube/objects.js";
import type { ApiPod } from "../../kube/pods.js";
import { POD_GANG } from "../../workloads/api.js";

/** A reason's numbers may change with every pod that comes or goes. */
const INTERVAL_MS = 5000;
/** Other schedulers' reasons are theirs to report. */
const OF_A_GANG = /\bGang \S+\/\S+/;

export class RefusalEvents {
  private readonly told = new Map<string, { note: string; atMs: number }>();

  reconcile(key: string, gang: ApiObject | undefined, pods: readonly ApiPod[], nowMs: number): Action[] {
    const [note] = pods.flatMap((pod) => {
      const { reason, message = "" } = conditionOf(pod, "PodScheduled") ?? {};
      const isRefused = !pod.spec.nodeName && !pod.metadata.deletionTimestamp && reason === "Unschedulable";
      return isRefused && OF_A_GANG.test(message) ? message : [];
    });
    const before = this.told.get(key);
    if (!gang || note === undefined) return (this.told.delete(key), []);
    if (before?.note === note) return [];
    if (before && nowMs < before.atMs + INTERVAL_MS) return [requeue(before.atMs + INTERVAL_MS - nowMs)];
    this.told.set(key, { note, atMs: nowMs });
    const regarding = referenceTo(POD_GANG, gang);
    return [recordEvent({ regarding, type: "Warning", reason: "FailedScheduling", action: "Scheduling", note })];
  }
}
