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
