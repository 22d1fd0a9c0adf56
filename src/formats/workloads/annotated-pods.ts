// Pods that carry topology annotations, but whose workload is not in the input or is of a kind that is not read.
import { groupBy } from "../../model/collections.js";
import { type Gang, isConstrained } from "../../model/gang.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import { succeededPods } from "../core/departed.js";
import { annotatedConstraint, countSetting, Blocked, gangAnnotations, idIn } from "../gangs/format.js";
import { COMPLETION_INDEX, indexAt, inRankOrder, JOB_INDEX, WORKER_INDEX } from "../gangs/rank.js";
import type { Store } from "../kind.js";
import type { ImpliedGang } from "./expansion.js";
import { REPLICATED_JOB_NAME } from "./job-set.js";
import { JOB_SET_NAME } from "./job.js";
import { LWS_GROUP, LWS_NAME } from "./leader-worker-set.js";
import { hasKnownOwner, sharedNameOf } from "./owners.js";
import { type PodSet, workloadGroup } from "./pod-sets.js";

const KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name";
const ROLE_KEYS = [REPLICATED_JOB_NAME, "training.kubeflow.org/replica-type", "ray.io/group"];

/** `namedGang` gives the gang that a pod's own label or annotation puts it in, if any. */
export function gangsOfAnnotatedPods(
  pods: readonly Member[],
  namedGang: (pod: Member) => string | undefined,
  store: Store,
): ImpliedGang[] {
  const annotated = pods.filter(isAnnotated);
  return [...groupBy(annotated, (pod) => namedGang(pod) ?? workloadOf(pod))].map(([id, pods]) => ({
    id,
    members: pods,
    build(): Gang {
      checkTotal(id, pods, store);
      const roleOf = (pod: Member): string | undefined =>
        ROLE_KEYS.map((key) => labelOf(pod.labels, key)).find(Boolean);
      const sets = [
        ...groupBy(pods, (pod) => JSON.stringify([roleOf(pod), gangAnnotations(pod.annotations)])).values(),
      ].flatMap((members) =>
        members[0]
          ? [
              {
                name: roleOf(members[0]) ?? id,
                members: inRankOrder(members),
                annotations: members[0].annotations,
                ...indexingOf(members),
              },
            ]
          : [],
      );
      return { id, root: workloadGroup(id, {}, sets, store) };
    },
  }));
}

function checkTotal(id: string, pods: readonly Member[], store: Store): void {
  const [first] = pods;
  const total = first && countSetting(first.annotations, "kueue.x-k8s.io/pod-group-total-count");
  if (!first || total === undefined) return;
  const found =
    pods.length +
    succeededPods(store, first.namespace, KUEUE_GROUP, labelOf(first.labels, KUEUE_GROUP) ?? first.id).length;
  if (found < total) throw new Blocked("incomplete", `${id} needs ${total} pods and has ${found}`);
}

/** What the workload would have said of its pods' indexes. */
function indexingOf(pods: readonly Member[]): Pick<PodSet, "podsPerJob" | "firstIndex"> {
  const indexes = (key: string): number[] => pods.flatMap((pod) => indexAt(pod, key) ?? []);
  if (indexes(JOB_INDEX).length > 0)
    return { podsPerJob: indexes(COMPLETION_INDEX).reduce((most, index) => Math.max(most, index), 0) + 1 };
  return { firstIndex: indexes(WORKER_INDEX).length > 0 && !indexes(WORKER_INDEX).includes(0) ? 1 : 0 };
}

/** The name that a pod shares with the others of its gang, if its annotations or its owner may put it in one. */
export function annotatedGangKeyOf(pod: Member): string | undefined {
  if (!pod.followsOwner && !isAnnotated(pod)) return undefined;
  const shared = labelOf(pod.labels, KUEUE_GROUP) === undefined ? sharedNameOf(pod) : undefined;
  return idIn(pod, shared) ?? (isAnnotated(pod) || hasKnownOwner(pod) ? workloadOf(pod) : undefined);
}

function isAnnotated(pod: Member): boolean {
  return pod.asksForGang || labelOf(pod.labels, KUEUE_GROUP) !== undefined;
}

function workloadOf(pod: Member): string {
  const { labels, owner } = pod;
  const leaderWorkerGroup = labelOf(labels, LWS_NAME) && `${labelOf(labels, LWS_NAME)}-${labelOf(labels, LWS_GROUP)}`;
  // Kueue admits a Deployment's pods one by one.
  const isLoose =
    owner?.kind === "DaemonSet" ||
    (owner?.kind === "ReplicaSet" && !isConstrained(annotatedConstraint(pod.annotations)));
  const controller = isLoose ? undefined : owner?.name;
  return (
    idIn(pod, labelOf(labels, KUEUE_GROUP) ?? leaderWorkerGroup ?? labelOf(labels, JOB_SET_NAME) ?? controller) ??
    pod.id
  );
}
