// Kubernetes' own gangs: a Workload's groups (1.35), PodGroups (1.36), and CompositePodGroups around those (1.37).
import { groupBy } from "../../model/collections.js";
import { constrain, type Constraint, type Group, group, isConstrained } from "../../model/gang.js";
import type { Member } from "../core/pod.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";
import { MAX_GROUP_DEPTH } from "../limits.js";
import type { Meta } from "../meta.js";
import { annotatedConstraint, type Context, type GangFormat, notFound } from "./format.js";

interface NativeGroup {
  readonly id: string;
  /** Pods, or for a composite its child groups. 0 under the basic policy. */
  readonly minimum: number;
  readonly keys: readonly string[];
  readonly annotated: Constraint;
  readonly parent: string | undefined;
  /** The Workload that it was made from. */
  readonly workload: string | undefined;
  readonly priority: number | undefined;
  readonly priorityClassName: string | undefined;
  readonly hasClaims: boolean;
}

function readGroup(spec: Field, meta: Meta, policyField: string, countField: string): NativeGroup {
  const gang = spec.get(policyField).get("gang");
  const parent = spec.get("parentCompositePodGroupName").optionalName();
  const workload = [spec.get("podGroupTemplateRef").get("workload"), spec.get("workloadRef")]
    .map((reference) => reference.get("workloadName").optionalName())
    .find(Boolean);
  return {
    id: meta.id,
    workload: workload && `${meta.namespace}/${workload}`,
    minimum: gang.present ? gang.get(countField).integer(1) : 0,
    keys: spec
      .get("schedulingConstraints")
      .get("topology")
      .items()
      .map((level) => level.get("key").name()),
    annotated: annotatedConstraint(meta.annotations),
    parent: parent && `${meta.namespace}/${parent}`,
    priority: spec.get("priority").optionalInteger(-(2 ** 31)),
    priorityClassName: spec.get("priorityClassName").optionalName(),
    hasClaims: spec.get("resourceClaims").items().length > 0,
  };
}

const API = { group: "scheduling.k8s.io", namespaced: true };

/** From 1.36 on a Workload holds only templates, which schedule nothing. */
const workloadKind: Kind<{ annotated: Constraint; groups: ReadonlyMap<string, NativeGroup> }> = {
  ...API,
  name: "Workload",
  read(object, meta) {
    const items = object.get("spec").get("podGroups").items();
    const groups = new Map(items.map((item) => [item.get("name").name(), readGroup(item, meta, "policy", "minCount")]));
    return { annotated: annotatedConstraint(meta.annotations), groups };
  },
};

const podGroupKind: Kind<NativeGroup> = {
  ...API,
  name: "PodGroup",
  read: (object, meta) => readGroup(object.get("spec"), meta, "schedulingPolicy", "minCount"),
};

const compositeKind: Kind<NativeGroup> = {
  ...API,
  name: "CompositePodGroup",
  read: (object, meta) => readGroup(object.get("spec"), meta, "schedulingPolicy", "minGroupCount"),
};

export const native: GangFormat = {
  kinds: [workloadKind, podGroupKind, compositeKind],
  // Which PodGroups share a composite only the objects say.
  gangKeyOf: (pod) => pod.nativeGroup && `${pod.namespace}/${pod.nativeGroup.workload ?? ""}`,
  open: (context) => ({
    gangOf(pod) {
      if (!pod.nativeGroup) return undefined;
      const { name, workload, replicaKey } = pod.nativeGroup;
      const lineage = lineageOf(pod, context);
      // Under the basic policy pods are scheduled one by one, unless a constraint ties them together.
      const isLoose = ({ minimum, keys, annotated, parent }: NativeGroup): boolean =>
        minimum === 0 && keys.length === 0 && !annotated.required && !annotated.preferred && !parent;
      if (lineage[0] && lineage.every(isLoose)) return undefined;
      if (workload) return `${pod.namespace}/${[workload, name, replicaKey].filter(Boolean).join("-")}`;
      return lineage[0]?.id ?? `${pod.namespace}/${name}`;
    },
    build(id, members) {
      const [first] = members;
      const [top] = first ? lineageOf(first, context) : [];
      const workload = first?.nativeGroup?.workload;
      if (!top)
        return workload
          ? notFound(`Group ${first?.nativeGroup?.name} of Workload`, workload)
          : notFound("PodGroup", id);
      if (top.parent) return notFound("CompositePodGroup", top.parent);
      const priority = top.priority ?? context.classes.priorityNamed(top.priorityClassName, id);
      return { id, root: { ...treeOf(top, 1, members, context), name: id }, priority };
    },
  }),
};

/** The pod's group and the composites around it that exist, outermost first. */
function lineageOf({ namespace, nativeGroup }: Member, { store }: Context): NativeGroup[] {
  const own = nativeGroup?.workload
    ? store.all(workloadKind).get(`${namespace}/${nativeGroup.workload}`)?.groups.get(nativeGroup.name)
    : store.all(podGroupKind).get(`${namespace}/${nativeGroup?.name}`);
  const lineage: NativeGroup[] = [];
  for (
    let next = own;
    next && lineage.length < MAX_GROUP_DEPTH;
    next = store.all(compositeKind).get(next.parent ?? "")
  ) {
    lineage.unshift(next);
  }
  const [top, ...inner] = lineage;
  const inherited = top && !isConstrained(top.annotated) && store.all(workloadKind).get(top.workload ?? "")?.annotated;
  return top && inherited ? [{ ...top, annotated: inherited }, ...inner] : lineage;
}

function treeOf(object: NativeGroup, depth: number, members: readonly Member[], context: Context): Group {
  if (object.hasClaims) context.warnings.add("DRA resource claims are not checked for", object.id);
  const children = [...groupBy(members, (pod) => lineageOf(pod, context)[depth])].flatMap(([child, pods]) =>
    child ? [treeOf(child, depth + 1, pods, context)] : [],
  );
  const parts = children.length > 0 ? { children, minChildren: object.minimum } : { members, minPods: object.minimum };
  const constraints = [...object.keys.map((required) => ({ required })), object.annotated];
  return constraints.reduce<Group>(constrain, group(object.id, parts));
}
