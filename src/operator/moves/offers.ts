// Which pods the operator could stop and have made again under its control, and which have waited long enough.
import { hasOptedIn } from "../../formats/core/movable.js";
import { DEFAULT_SCHEDULER } from "../../formats/core/pod.js";
import { readPlacement } from "../../formats/placement-annotation.js";
import { controllerOf } from "../../kube/objects.js";
import type { ApiPod } from "../../kube/pods.js";
import { getOrCreate } from "../../model/collections.js";
import type { MovablePod } from "../../model/move-plan.js";
import { keyOf, type Owner, type Owners, requeuedMs } from "../eviction/owners.js";
import { isKueues, isRunning, JOB_TRACKING } from "../eviction/reconcile.js";
import { isMarkedForDeletion } from "../placement/disruption.js";
import { viewOf } from "../placement/pods.js";
import type { MoveSettings } from "./settings.js";

const DEFAULT_GRACE_SECONDS = 30;

export function isOptedIn({ metadata: { labels = {}, annotations = {} } }: ApiPod): boolean {
  return hasOptedIn({ labels, annotations });
}

/** Whether the pod waits for the service to place it. */
export function awaitsService(pod: ApiPod, settings: MoveSettings): boolean {
  const { metadata, spec } = pod;
  if (spec.nodeName || metadata.deletionTimestamp) return false;
  return spec.schedulingGates?.length ? viewOf(pod).stage === "gated" : usesPlugin(pod, settings);
}

/** The service judges the rest: gangs, opt-outs, local data and budgets. */
export function offersOf(
  pods: readonly ApiPod[],
  owners: Owners | undefined,
  settings: MoveSettings,
  nowMs: number,
): MovablePod[] {
  const sizes = new Map<Owner, number>();
  return pods.flatMap((pod): MovablePod[] => {
    const { metadata, spec, status } = pod;
    const [controller, owner, ungated] = [controllerOf(pod), owners?.above(pod), usesPlugin(pod, settings)];
    if (!controller || !isOptedIn(pod) || !isRunning(pod) || isMarkedForDeletion(pod) || isKueues(pod)) return [];
    // A pod that came through the gate has the annotation, and its replacement will have the gate.
    if (!ungated && !readPlacement(metadata.annotations ?? {})) return [];
    if (!(nowMs - Date.parse(status?.startTime ?? "") >= settings.minRuntimeMs)) return [];
    // Its seat would be given up before it has left.
    if (1000 * (spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) >= settings.timeoutMs) return [];
    const uid = metadata.uid ?? "";
    if (!owner) {
      // A Job would count an eviction as a failure.
      const workload = `${controller.kind} ${metadata.namespace}/${controller.name}`;
      return metadata.finalizers?.includes(JOB_TRACKING) ? [] : [{ uid, workload, suspends: 0, ungated }];
    }
    if (!owner.on || isKueues(owner) || owner.metadata.deletionTimestamp) return [];
    const suspends = getOrCreate(sizes, owner, () => owners?.podsBelow(owner).filter(isRunning).length ?? 0);
    // A workload that somebody else has suspended would not come back.
    const isOthers = owner.isSuspended && requeuedMs(owner) === undefined;
    return isOthers ? [] : [{ uid, workload: keyOf(owner), suspends, ungated }];
  });
}

function usesPlugin({ spec }: ApiPod, { pluginSchedulers }: MoveSettings): boolean {
  return pluginSchedulers.includes(spec.schedulerName ?? DEFAULT_SCHEDULER);
}
