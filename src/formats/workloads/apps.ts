// Deployments and StatefulSets. Their replicas wait one by one unless an annotation makes a gang of them.
import { lazy } from "../../model/collections.js";
import { isConstrained } from "../../model/gang.js";
import { isPending, ownerName } from "../../model/pod.js";
import { labelOf, matches, type Selector } from "../../model/selector.js";
import { withVolumesOfSet } from "../core/pod-claims.js";
import { type Member, readPodTemplate, REVISION_LABELS, type Template } from "../core/pod.js";
import { readLabelSelector } from "../core/selectors.js";
import type { Field } from "../field.js";
import { annotatedConstraint, asksForGang } from "../gangs/format.js";
import { STATEFUL_INDEX } from "../gangs/rank.js";
import { hasVolcanoMadeGroup, volcanoMinimum } from "../gangs/volcano.js";
import type { Meta } from "../meta.js";
import type { Expansion, Filled, ImpliedGang, Workload, WorkloadKind } from "./expansion.js";
import { leaderWorkerSetKind, LWS_NAME } from "./leader-worker-set.js";
import { withMinimum, workloadGroup } from "./pod-sets.js";
import { revisionOf } from "./revision.js";

interface Replicated extends Workload {
  readonly kind: "Deployment" | "StatefulSet";
  readonly selector: Selector;
  readonly template: Template;
  readonly firstOrdinal: number;
  /** Its controller makes each pod only once the one before is ready. */
  readonly isOrdered: boolean;
  /** How many of its pods are ready, while some are of an older template; otherwise 0. */
  readonly readyInRollout: number;
}

function appsKind(kind: Replicated["kind"]): WorkloadKind<Replicated> {
  return {
    group: "apps",
    name: kind,
    namespaced: true,
    optional: true,
    read: (object, meta) => read(kind, object, meta),
    expand,
  };
}

export const deploymentKind = appsKind("Deployment");
export const statefulSetKind = appsKind("StatefulSet");

function read(kind: Replicated["kind"], object: Field, meta: Meta): Replicated {
  const spec = object.get("spec");
  const counted = (field: string): number => object.get("status").get(field).optionalInteger() ?? 0;
  const template = readPodTemplate(spec.get("template"));
  const policy = spec.get("podManagementPolicy").optionalChoice(["OrderedReady", "Parallel"]);
  return {
    kind,
    meta,
    size: spec.get("replicas").optionalInteger() ?? 1,
    selector: readLabelSelector(spec.get("selector")) ?? [],
    template: { ...template, references: withVolumesOfSet(template.references, spec.get("volumeClaimTemplates")) },
    firstOrdinal: spec.get("ordinals").get("start").optionalInteger() ?? 0,
    isOrdered: kind === "StatefulSet" && policy !== "Parallel",
    readyInRollout: counted("updatedReplicas") < counted("replicas") ? counted("readyReplicas") : 0,
  };
}

function expand(workload: Replicated, expansion: Expansion): ImpliedGang[] {
  const { kind, meta, template, firstOrdinal } = workload;
  const { annotations } = template;
  if (expansion.hasExpanded(leaderWorkerSetKind, `${meta.namespace}/${labelOf(meta.labels, LWS_NAME)}`)) return [];
  const stated = volcanoMinimum(meta, template, expansion.context.warnings);
  const isAnnotated =
    !!workload.isWrapped || stated !== undefined || asksForGang(meta.annotations) || asksForGang(annotations);
  if (!isAnnotated && expansion.isPartial) return [];
  // Kueue admits a Deployment's pods one by one.
  const isWhole =
    !!workload.isWrapped ||
    stated !== undefined ||
    kind === "StatefulSet" ||
    asksForGang(meta.annotations) ||
    isConstrained(annotatedConstraint(annotations));

  const existing = podsOf(workload, expansion);
  if (!expansion.isPartial) warnOfUnjudged(workload, existing, expansion);
  const count = !expansion.isPartial ? workload.size : isWhole ? liveCount(workload, existing) : 0;
  const { members, absent, deferred = 0 } = fill(workload, count, existing, expansion);
  if (!isAnnotated || count + members.length === 0) return [];

  const gangOf = (id: string, pods: Filled, minimum?: number): ImpliedGang => ({
    id,
    members: pods.members,
    overridesPodGroups: stated !== undefined && pods.members.some(hasVolcanoMadeGroup),
    build() {
      const sets = [{ ...pods, name: meta.name, annotations, firstIndex: firstOrdinal }];
      return { id, root: withMinimum(workloadGroup(id, meta.annotations, sets, expansion.context.store), minimum) };
    },
  });
  if (!isWhole) return members.map((pod) => gangOf(pod.id, { members: [pod], absent: 0 }));
  // The pods of a surge are beyond the minimum.
  return [
    gangOf(
      meta.id,
      { members, absent },
      stated === undefined ? (members.length > count ? count : undefined) : Math.max(0, stated - deferred),
    ),
  ];
}

/** The pods of an older template that did not opt in are not looked up, but they are replicas all the same. */
function liveCount({ size, readyInRollout }: Replicated, existing: readonly Member[]): number {
  const running = existing.filter((pod) => !isPending(pod)).length;
  return Math.max(0, size - Math.max(0, readyInRollout - running));
}

function fill(workload: Replicated, count: number, existing: readonly Member[], expansion: Expansion): Filled {
  const { kind, meta, template, firstOrdinal, isOrdered } = workload;
  const key = REVISION_LABELS[kind];
  // Finding it may cost a pass over all pods, which a stand-in is not worth.
  const revision = lazy(() =>
    expansion.isPartial
      ? ((existing[0] && labelOf(existing[0].labels, key)) ?? "")
      : revisionOf(key, workload, (pod) => isOwnPod(workload, pod), existing, expansion.context.store),
  );
  return expansion.fill({
    lateFrom: isOrdered ? 0 : undefined,
    workload: meta,
    kind,
    count,
    existing,
    indexLabel: STATEFUL_INDEX,
    nextIndex: (index) => Math.max(index, firstOrdinal),
    describe(index) {
      const name = `${meta.name}-${index}`;
      const identity = { [STATEFUL_INDEX]: String(index), "statefulset.kubernetes.io/pod-name": name };
      return { name, template, labels: { [key]: revision(), ...(kind === "StatefulSet" && identity) } };
    },
  });
}

function warnOfUnjudged(workload: Replicated, existing: readonly Member[], { context }: Expansion): void {
  const { kind, meta, template } = workload;
  const isOutdated = ({ shape }: Member): boolean =>
    [...template.spec.shape.requests].some(([name, amount]) => (shape.requests.get(name) ?? 0) < amount);
  if (existing.some(isOutdated))
    context.warnings.add("Pods that exist are kept, though the template now asks for more, in", `${kind} ${meta.id}`);
}

/** A Deployment names each of its ReplicaSets after itself and the hash that it puts on their pods. */
export function deploymentOf(pod: Member): string | undefined {
  const [replicaSet, hash] = [ownerName(pod, "apps", "ReplicaSet"), labelOf(pod.labels, REVISION_LABELS.Deployment)];
  return hash && replicaSet?.endsWith(`-${hash}`) ? replicaSet.slice(0, -hash.length - 1) : undefined;
}

/** Selectors of different workloads may overlap, so a pod that names its owner must name this one. */
function isOwnPod({ kind, meta: { name }, selector }: Replicated, pod: Pick<Member, "labels" | "owner">): boolean {
  if (!matches(selector, pod.labels)) return false;
  if (!pod.owner) return selector.length > 0;
  if (kind === "StatefulSet") return ownerName(pod, "apps", kind) === name;
  const replicaSet = ownerName(pod, "apps", "ReplicaSet");
  return replicaSet?.slice(0, replicaSet.lastIndexOf("-")) === name;
}

function podsOf(workload: Replicated, expansion: Expansion): Member[] {
  const { namespace } = workload.meta;
  const exact = workload.selector.find(({ operator, values }) => operator === "In" && values.length === 1);
  const candidates = exact
    ? expansion.labelled(namespace, exact.key, exact.values[0] ?? "")
    : expansion.inNamespace(namespace);
  return candidates.filter((pod) => isOwnPod(workload, pod));
}
