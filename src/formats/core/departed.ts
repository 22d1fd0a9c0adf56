// Pods that are in no gang any more, but still bear on what their controller does next.
import { getOrCreate, groupBy } from "../../model/collections.js";
import { labelOf } from "../../model/selector.js";
import type { Store } from "../kind.js";
import { podKind, type PodObject } from "./pod.js";

function indexesOf(pods: ReadonlyMap<string, PodObject>): {
  pods: PodObject[];
  byKey: Map<string, Map<string, PodObject[]>>;
} {
  return { pods: [...pods.values()].filter(({ phase }) => phase === "succeeded"), byKey: new Map() };
}

/** The pods that have succeeded and have this label or annotation. They hold nothing, but their work is done. */
export function succeededPods(store: Store, namespace: string, key: string, value: string): readonly PodObject[] {
  const { pods, byKey } = store.derived(podKind, indexesOf);
  const byValue = getOrCreate(byKey, key, () =>
    groupBy(
      pods,
      ({ meta, labels, annotations }) => `${meta.namespace}/${labelOf(labels, key) ?? labelOf(annotations, key) ?? ""}`,
    ),
  );
  return byValue.get(`${namespace}/${value}`) ?? [];
}

function terminatingByNamespace(pods: ReadonlyMap<string, PodObject>): Map<string, PodObject[]> {
  const terminating = [...pods.values()].filter(({ meta, phase }) => meta.terminating && phase === "active");
  return groupBy(terminating, ({ meta }) => meta.namespace);
}

/** The pods that are being deleted and have not ended yet. After any pod has changed, this costs a pass over them all. */
export function terminatingPods(store: Store, namespace: string): readonly PodObject[] {
  return store.derived(podKind, terminatingByNamespace).get(namespace) ?? [];
}
