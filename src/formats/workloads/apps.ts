// Deployments and StatefulSets. Their replicas wait one by one unless an annotation makes a gang of them.
import { isConstrained } from "../../model/gang.js";
import { labelOf, matches, type Selector } from "../../model/selector.js";
import { type Member, readPodTemplate, type Template } from "../core/pod.js";
import { readLabelSelector } from "../core/selectors.js";
import { annotatedConstraint } from "../gangs/format.js";
import { STATEFUL_INDEX } from "../gangs/rank.js";
import type { Meta } from "../meta.js";
import type { Expansion, ImpliedGang, Workload, WorkloadKind } from "./expansion.js";
import { LWS_NAME } from "./leader-worker-set.js";
import { asksForGang, workloadGroup } from "./pod-sets.js";

interface Replicated extends Workload {
  readonly count: number;
  readonly selector: Selector;
  readonly template: Template;
  /** The first ordinal. */
  readonly start: number;
  readonly hasVolumes: boolean;
}

function appsKind(kind: "Deployment" | "StatefulSet"): WorkloadKind<Replicated> {
  return {
    group: "apps",
    name: kind,
    namespaced: true,
    read(object, meta) {
      const spec = object.get("spec");
      const count = spec.get("replicas").optionalInteger() ?? 1;
      const selector = readLabelSelector(spec.get("selector")) ?? [];
      const template = readPodTemplate(spec.get("template"));
      const start = spec.get("ordinals").get("start").optionalInteger() ?? 0;
      const hasVolumes = spec.get("volumeClaimTemplates").items().length > 0;
      return {
        meta,
        size: count,
        count,
        selector,
        template,
        start,
        hasVolumes,
      };
    },
    expand({ meta, count, selector, template, start, hasVolumes }, expansion) {
      const { store, warnings } = expansion.context;
      if (expansion.hasExpanded("LeaderWorkerSet", `${meta.namespace}/${labelOf(meta.labels, LWS_NAME)}`)) return [];
      const existing = podsOf(kind, meta, selector, expansion);
      if (hasVolumes && existing.length < count)
        warnings.add("Placement does not check the persistent volume claims of", meta.id);
      const isOutdated = ({ shape }: Member): boolean =>
        [...template.spec.shape.requests].some(([name, amount]) => (shape.requests.get(name) ?? 0) < amount);
      if (existing.some(isOutdated))
        warnings.add("Pods that exist are kept, though the template now asks for more, in", `${kind} ${meta.id}`);
      const members = expansion.fill({
        workload: meta,
        kind,
        count,
        existing,
        indexLabel: STATEFUL_INDEX,
        nextIndex: (index) => Math.max(index, start),
        describe(index) {
          const name = `${meta.name}-${index}`;
          const identity = { [STATEFUL_INDEX]: String(index), "statefulset.kubernetes.io/pod-name": name };
          return { name, template, labels: kind === "StatefulSet" ? identity : {} };
        },
      });
      const { annotations } = template;
      const gangOf = (id: string, pods: readonly Member[]): ImpliedGang => ({
        id,
        members: pods,
        build: () => ({
          id,
          root: workloadGroup(
            id,
            meta.annotations,
            [{ name: meta.name, members: pods, annotations, firstIndex: start }],
            store,
          ),
        }),
      });
      if (!asksForGang(meta.annotations) && !asksForGang(annotations)) return [];
      // Kueue admits a Deployment's pods one by one.
      const isWhole =
        kind === "StatefulSet" || asksForGang(meta.annotations) || isConstrained(annotatedConstraint(annotations));
      return isWhole ? [gangOf(meta.id, members)] : members.map((pod) => gangOf(pod.id, [pod]));
    },
  };
}

/** Selectors of different workloads may overlap, so a pod that names its owner must name this one. */
function podsOf(kind: string, { namespace, name }: Meta, selector: Selector, expansion: Expansion): Member[] {
  const isOwn = ({ owner }: Member): boolean =>
    kind === "Deployment"
      ? owner?.kind === "ReplicaSet" && owner.name.slice(0, owner.name.lastIndexOf("-")) === name
      : owner?.kind === kind && owner.name === name;
  const exact = selector.find(({ operator, values }) => operator === "In" && values.length === 1);
  const candidates = exact
    ? expansion.labelled(namespace, exact.key, exact.values[0] ?? "")
    : expansion.inNamespace(namespace);
  return candidates.filter(
    (pod) => matches(selector, pod.labels) && (isOwn(pod) || (!pod.owner && selector.length > 0)),
  );
}

export const deploymentKind = appsKind("Deployment");
export const statefulSetKind = appsKind("StatefulSet");
