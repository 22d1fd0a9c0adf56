import { compareArrival } from "../../model/pod.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";

export const COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index";
export const JOB_INDEX = "jobset.sigs.k8s.io/job-index";
export const WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index";
export const STATEFUL_INDEX = "apps.kubernetes.io/pod-index";
export const CLIQUE_INDEX = "grove.io/podclique-pod-index";

const INDEX_KEYS = [
  WORKER_INDEX,
  COMPLETION_INDEX,
  "training.kubeflow.org/replica-index",
  STATEFUL_INDEX,
  CLIQUE_INDEX,
  "volcano.sh/task-index",
  "kueue.x-k8s.io/pod-group-pod-index",
];

/** Older controllers write the index as an annotation. */
export function indexAt(pod: Pick<Member, "labels" | "annotations">, key: string): number | undefined {
  const text = labelOf(pod.labels, key) ?? labelOf(pod.annotations, key);
  return text !== undefined && /^\d{1,9}$/.test(text) ? Number(text) : undefined;
}

/** The label that holds the index of every one of these pods, if there is one. */
export function indexKeyOf(pods: readonly Member[]): string | undefined {
  const named = pods[0] && labelOf(pods[0].annotations, "kueue.x-k8s.io/pod-group-pod-index-label");
  return (named ? [named] : INDEX_KEYS).find((key) => pods.every((pod) => indexAt(pod, key) !== undefined));
}

/** By job and index if every pod has an index, and otherwise by arrival. */
export function inRankOrder(pods: readonly Member[]): Member[] {
  const sorted = pods.toSorted(compareArrival);
  const key = indexKeyOf(sorted);
  if (key === undefined) return sorted;
  const difference = (a: Member, b: Member, key: string): number => (indexAt(a, key) ?? 0) - (indexAt(b, key) ?? 0);
  return sorted.sort((a, b) => difference(a, b, JOB_INDEX) || difference(a, b, key));
}
