// Pods that carry topology annotations, but whose workload is not in the input or is of a kind that is not read.
import { groupBy } from "../../model/collections.js";
import { type Gang } from "../../model/gang.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import { countSetting, Held, idIn } from "../gangs/format.js";
import { inRankOrder } from "../gangs/rank.js";
import type { Store } from "../kind.js";
import type { ImpliedGang } from "./expansion.js";
import { REPLICATED_JOB_NAME } from "./job-set.js";
import { JOB_SET_NAME } from "./job.js";
import { LWS_GROUP, LWS_NAME } from "./leader-worker-set.js";
import { asksForGang, gangAnnotations, workloadGroup } from "./pod-sets.js";

const KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name";
const ROLE_KEYS = [REPLICATED_JOB_NAME, "training.kubeflow.org/replica-type", "ray.io/group"];

/** `namedGang` gives the gang that a pod's own label or annotation puts it in, if any. */
export function gangsOfAnnotatedPods(
  pods: readonly Member[],
  namedGang: (pod: Member) => string | undefined,
  store: Store,
): ImpliedGang[] {
  const annotated = pods.filter(
    (pod) => asksForGang(pod.annotations) || labelOf(pod.labels, KUEUE_GROUP) !== undefined,
  );
  return [...groupBy(annotated, (pod) => namedGang(pod) ?? workloadOf(pod))].map(([id, pods]) => ({
    id,
    members: pods,
    build(): Gang {
      const total = pods[0] && countSetting(pods[0].annotations, "kueue.x-k8s.io/pod-group-total-count");
      if (total !== undefined && pods.length < total)
        throw new Held("incomplete", `${id} needs ${total} pods and has ${pods.length}`);
      const roleOf = (pod: Member): string | undefined =>
        ROLE_KEYS.map((key) => labelOf(pod.labels, key)).find(Boolean);
      const sets = [
        ...groupBy(pods, (pod) => JSON.stringify([roleOf(pod), gangAnnotations(pod.annotations)])).values(),
      ].flatMap((members) =>
        members[0]
          ? [{ name: roleOf(members[0]) ?? id, members: inRankOrder(members), annotations: members[0].annotations }]
          : [],
      );
      return { id, root: workloadGroup(id, {}, sets, store) };
    },
  }));
}

function workloadOf(pod: Member): string {
  const { labels, owner } = pod;
  const leaderWorkerGroup = labelOf(labels, LWS_NAME) && `${labelOf(labels, LWS_NAME)}-${labelOf(labels, LWS_GROUP)}`;
  const controller = owner?.kind === "ReplicaSet" || owner?.kind === "DaemonSet" ? undefined : owner?.name;
  return (
    idIn(pod, labelOf(labels, KUEUE_GROUP) ?? leaderWorkerGroup ?? labelOf(labels, JOB_SET_NAME) ?? controller) ??
    pod.id
  );
}
