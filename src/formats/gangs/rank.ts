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
export function indexAt(pod: Member, key: string): number | undefined {
  const text = labelOf(pod.labels, key) ?? labelOf(pod.annotations, key);
  return text !== undefined && /^\d{1,9}$/.test(text) ? Number(text) : undefined;
}

/** By job and index if every pod has an index, and otherwise by arrival. */
export function inRankOrder(pods: readonly Member[]): Member[] {
  const sorted = pods.toSorted(compareArrival);
  const [first] = sorted;
  const named = first && labelOf(first.annotations, "kueue.x-k8s.io/pod-group-pod-index-label");
  const key =
    first && (named ? [named] : INDEX_KEYS).find((key) => sorted.every((pod) => indexAt(pod, key) !== undefined));
  if (key === undefined) return sorted;
  const difference = (a: Member, b: Member, key: string): number => (indexAt(a, key) ?? 0) - (indexAt(b, key) ?? 0);
  return sorted.sort((a, b) => difference(a, b, JOB_INDEX) || difference(a, b, key));
}
