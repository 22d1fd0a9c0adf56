// A PodGang's `placementScore`, the one field of its status that Grove leaves to a scheduler.
import { patchStatus, syncStatus, type Write } from "../../controller/actions.js";
import { readPlacement } from "../../formats/placement-annotation.js";
import type { ApiPod } from "../../kube/pods.js";
import { compareText } from "../../model/collections.js";
import { POD_GANG, type PodGang } from "../../workloads/api.js";

export function reconcilePodGang(gang: PodGang, pods: readonly ApiPod[]): Write[] {
  const scored = pods.flatMap(({ metadata, spec }) => {
    const score =
      spec.nodeName && !metadata.deletionTimestamp ? readPlacement(metadata.annotations ?? {})?.score : undefined;
    return score === undefined ? [] : { score, created: metadata.creationTimestamp ?? "" };
  });
  const isBound = ({ metadata, spec }: ApiPod): boolean => !!spec.nodeName && !metadata.deletionTimestamp;
  // A gang that has been preempted, or waits to start again, has no placement to score.
  if (gang.status?.placementScore !== undefined && !pods.some(isBound))
    return [patchStatus(POD_GANG, gang, { placementScore: null })];
  // The newest member was placed with all the others in view.
  const [latest] = scored.sort((a, b) => compareText(b.created, a.created) || a.score - b.score);
  // The schema demands a phase, and this is the one that Grove starts with.
  return latest
    ? syncStatus(POD_GANG, gang, { phase: gang.status?.phase ?? "Pending", placementScore: latest.score })
    : [];
}
