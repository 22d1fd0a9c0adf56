// The label by which a Deployment or a StatefulSet tells the pods of one template from those of another.
import { isDeepStrictEqual } from "node:util";
import { labelOf, type Labels } from "../../model/selector.js";
import { terminatingPods } from "../core/departed.js";
import { type Member, podKind, type PodObject, type Template } from "../core/pod.js";
import type { Store } from "../kind.js";
import type { Meta } from "../meta.js";

/**
 * The value that the workload's next pods get for this label. The controllers' hash cannot be computed from a manifest,
 * so it is taken from a pod that looks made from the template, and is otherwise one that no other pod has.
 */
export function revisionOf(
  key: string,
  { meta, template }: { readonly meta: Meta; readonly template: Template },
  isOwn: (pod: Pick<Member, "labels" | "owner">) => boolean,
  existing: readonly Member[],
  store: Store,
): string {
  const leaving = terminatingPods(store, meta.namespace).filter(({ labels, meta: { owner } }) =>
    isOwn({ labels, owner }),
  );
  const [newest] = [...existing.flatMap(({ id }) => store.all(podKind).get(id) ?? []), ...leaving]
    .filter((pod) => labelOf(pod.labels, key) !== undefined && looksMadeFrom(template, pod))
    .sort((a, b) => b.meta.createdMs - a.meta.createdMs || 0);
  return (newest && labelOf(newest.labels, key)) ?? `next of ${meta.id}`;
}

/** Admission only adds to a pod, so all that the template says must be found in it. */
function looksMadeFrom(template: Template, pod: PodObject): boolean {
  const isWithin = (some: Labels, all: Labels): boolean =>
    Object.keys(some).every((key) => labelOf(all, key) === some[key]);
  const { containers, nodeRules, podRules } = template.spec.shape;
  const own = pod.spec.shape;
  const hasRequests = containers.every(({ name, requests }) => {
    const twin = own.containers.find((container) => container.name === name);
    return [...requests].every(([resource, amount]) => twin?.requests.get(resource) === amount);
  });
  return (
    hasRequests &&
    isWithin(template.labels, pod.labels) &&
    isWithin(template.annotations, pod.annotations) &&
    (template.images ?? []).every((image) => pod.images?.includes(image)) &&
    nodeRules.selector.every((rule) => own.nodeRules.selector.some((other) => isDeepStrictEqual(rule, other))) &&
    (podRules?.antiAffinity.length ?? 0) <= (own.podRules?.antiAffinity.length ?? 0) &&
    (podRules?.spreads.length ?? 0) <= (own.podRules?.spreads.length ?? 0)
  );
}
