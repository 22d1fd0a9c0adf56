// What is done for pods that the service has refused.
import { patchStatus, recordEvent, requeue } from "../../controller/actions.js";
import { conditionOf, withCondition } from "../../kube/objects.js";
import { POD } from "../../kube/pods.js";
import { missingClaimOf } from "./allocations.js";
import { markForDeletion, isMarkedForDeletion, MESSAGE_PREFIX, warning } from "./disruption.js";
import type { PodView } from "./pods.js";
import { isSearching, SEARCHING } from "./refusals.js";
import { inFlight } from "./seats.js";
import { type Observed, setState, type Step } from "./state.js";

/** A reason costs two writes a pod, and its numbers may change with every pod that comes or goes. */
const PUBLISH_INTERVAL_MS = 5000;
/** A restart of the service is too short to be reported on pods. */
const OUTAGE_MS = 5000;

/** The nominations come first: they are what keeps the room if the service restarts. */
export function evictForWaiting(observed: Observed): Step[] {
  const { answer, podNamed, nowMs } = observed;
  if (!answer || isSearching(answer)) return [];
  const nominations = inFlight(observed, "gated").flatMap(({ id, raw }) => {
    const node = answer.nominations[id];
    const isDue = answer.unplaced.has(id) && node !== raw.status?.nominatedNodeName;
    return isDue ? patchStatus(POD, raw, { nominatedNodeName: node ?? null }) : [];
  });
  if (nominations.length > 0) return nominations;
  return answer.evictions.flatMap(({ pod, uid, node, for: preemptor }) => {
    const victim = podNamed(pod);
    const isDue = victim?.uid === uid && victim.stage === "bound" && !isMarkedForDeletion(victim.raw);
    return isDue ? markForDeletion(victim.raw, "Preempted", `Preempted by ${preemptor} on node ${node}`, nowMs) : [];
  });
}

export function explainWaiting(observed: Observed): Step[] {
  const { pods, state, nowMs, isConnected, groupOf } = observed;
  const outdated = pods.flatMap((pod) => {
    const reason = pod.stage === "gated" ? reasonFor(pod, observed) : undefined;
    return reason === undefined || messageOn(pod) === MESSAGE_PREFIX + reason ? [] : { pod, reason };
  });
  const [first] = outdated;
  if (!first) return [];
  const createdMs = Date.parse(first.pod.raw.metadata.creationTimestamp ?? "");
  const dueMs = Math.max(state.publishAtMs ?? 0, isConnected ? 0 : createdMs + OUTAGE_MS);
  if (nowMs < dueMs) return [requeue(dueMs - nowMs)];

  const refused = outdated.find(({ pod }) => !awaitsVerdict(pod, observed));
  const regarding = refused && groupOf(refused.pod);
  return [
    ...outdated.map(({ pod, reason }) => {
      // Under another reason, an autoscaler would add nodes for a pod that no scheduler has tried.
      const condition = {
        type: "PodScheduled",
        status: "False",
        reason: "SchedulingGated",
        message: MESSAGE_PREFIX + reason,
      } as const;
      const conditions = withCondition(pod.raw.status?.conditions, condition, nowMs);
      const event = awaitsVerdict(pod, observed) ? undefined : warning(pod.raw, "FailedScheduling", reason);
      return patchStatus(POD, pod.raw, { conditions }, event);
    }),
    ...(refused ? [setState({ publishAtMs: nowMs + PUBLISH_INTERVAL_MS })] : []),
    ...(regarding ? [recordEvent({ ...warning(refused.pod.raw, "FailedScheduling", refused.reason), regarding })] : []),
  ];
}

function reasonFor(pod: PodView, observed: Observed): string | undefined {
  const { answer, isConnected } = observed;
  if (pod.readError) return `The pod cannot be read: ${pod.readError}.`;
  const hasReason = messageOn(pod)?.startsWith(MESSAGE_PREFIX);
  if (!isConnected) return hasReason ? undefined : "The topofit service cannot be reached.";
  // A running search is worth a write only to replace a reason that is no longer true.
  if (awaitsVerdict(pod, observed) && !hasReason) return undefined;
  return answer?.asked.has(pod.uid)
    ? (answer.unplaced.get(pod.id)?.message ?? missingClaimOf(pod, observed))
    : undefined;
}

function awaitsVerdict({ id }: PodView, { answer }: Observed): boolean {
  return answer?.unplaced.get(id)?.code === SEARCHING;
}

function messageOn({ raw }: PodView): string | undefined {
  return conditionOf(raw, "PodScheduled")?.message;
}
