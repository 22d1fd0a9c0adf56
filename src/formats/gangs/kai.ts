// KAI's PodGroup, whose flat list of subgroups describes a tree.
import { groupBy } from "../../model/collections.js";
import { constrain, type Constraint, type Group, group } from "../../model/gang.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";
import { MAX_GROUP_DEPTH } from "../limits.js";
import { kaiTopologyKind, kueueTopologyKind, type Topology } from "../topology/levels.js";
import { annotatedConstraint, type GangFormat, Blocked, idIn, notFound, unsupported } from "./format.js";

export const KAI_GROUP_ANNOTATION = "pod-group-name";

/** Its levels may be aliases. */
export interface KaiConstraint extends Constraint {
  readonly topology: string | undefined;
}

interface SubGroup {
  readonly name: string;
  readonly minMember: number | undefined;
  readonly minSubGroup: number | undefined;
  readonly constraint: KaiConstraint;
  readonly children: readonly SubGroup[];
}

interface PodGroup {
  readonly root: SubGroup;
  readonly priorityClassName: string | undefined;
  readonly annotated: Constraint;
  readonly queue: string | undefined;
  readonly preemptibility: string | undefined;
}

const podGroupKind: Kind<PodGroup> = {
  group: "scheduling.run.ai",
  name: "PodGroup",
  namespaced: true,
  read(object, meta) {
    const spec = object.get("spec");
    const subGroups = spec.get("subGroups").items();
    const byParent = groupBy(subGroups, (item) => item.get("parent").optionalName());
    const reached = new Set<Field>();
    const read = (item: Field, name: string, children: readonly Field[], depth: number): SubGroup => {
      if (reached.has(item) || depth > MAX_GROUP_DEPTH)
        item.fail(`its parents repeat a name, or nest deeper than the limit of ${MAX_GROUP_DEPTH}`);
      reached.add(item);
      return {
        name,
        minMember: item.get("minMember").optionalInteger(),
        minSubGroup: item.get("minSubGroup").optionalInteger(),
        constraint: readConstraint(item.get("topologyConstraint")),
        children: children.map((child) =>
          read(child, child.get("name").name(), byParent.get(child.get("name").name()) ?? [], depth + 1),
        ),
      };
    };
    const root = read(spec, meta.id, byParent.get(undefined) ?? [], 0);
    subGroups
      .find((item) => !reached.has(item))
      ?.get("parent")
      .fail("names no subgroup, or leads in a circle");
    return {
      root,
      priorityClassName: spec.get("priorityClassName").optionalName(),
      annotated: annotatedConstraint(meta.annotations),
      queue: spec.get("queue").optionalName(),
      preemptibility: spec.get("preemptibility").optionalName(),
    };
  },
};

function readConstraint(constraint: Field): KaiConstraint {
  return {
    topology: constraint.get("topology").optionalName(),
    required: constraint.get("requiredTopologyLevel").optionalName(),
    preferred: constraint.get("preferredTopologyLevel").optionalName(),
  };
}

/** Before it had its own kind, KAI read Kueue's. */
function kaiTopology(name: string | undefined, store: Store): Topology | undefined {
  return name === undefined
    ? undefined
    : (store.all(kaiTopologyKind).get(name) ?? store.all(kueueTopologyKind).get(name));
}

export function resolveKaiConstraint({ topology: name, required, preferred }: KaiConstraint, store: Store): Constraint {
  if (required === undefined && preferred === undefined) return {};
  if (name === undefined) unsupported(`level ${required ?? preferred} is named without a topology`);
  const topology = kaiTopology(name, store) ?? notFound("Topology", name);
  const keyOf = (level: string | undefined): string | undefined =>
    level === undefined || topology.keys.includes(level)
      ? level
      : (topology.aliases.get(level) ?? unsupported(`Topology ${name} has no level ${level}`));
  return { required: keyOf(required), preferred: keyOf(preferred) };
}

function gangOf(pod: Member): string | undefined {
  return idIn(pod, labelOf(pod.annotations, KAI_GROUP_ANNOTATION));
}

export function kaiGroupOf(pod: Member, store: Store): Pick<PodGroup, "queue" | "preemptibility"> | undefined {
  const id = gangOf(pod);
  return id === undefined ? undefined : store.all(podGroupKind).get(id);
}

export const kai: GangFormat = {
  kinds: [podGroupKind],
  gangKeyOf: gangOf,
  open: ({ store, classes }) => ({
    gangOf,
    build(id, members) {
      const { root, priorityClassName, annotated } = store.all(podGroupKind).get(id) ?? notFound("PodGroup", id);
      const bySubGroup = groupBy(members, (pod) =>
        root.children.length > 0 ? labelOf(pod.labels, "kai.scheduler/subgroup-name") : id,
      );
      let topology: string | undefined;
      const convert = ({ name, minMember, minSubGroup, constraint, children }: SubGroup): Group => {
        topology ??= constraint.topology;
        const levels = resolveKaiConstraint({ ...constraint, topology: constraint.topology ?? topology }, store);
        if (children.length > 0) {
          // On an inner subgroup of an older object, `minMember` says nothing that its leaves do not.
          const minPods = name === id && minSubGroup === undefined ? minMember : 0;
          return group(name, {
            ...levels,
            children: children.map(convert),
            minChildren: minSubGroup ?? children.length,
            minPods: minPods ?? 0,
          });
        }
        const pods = bySubGroup.get(name) ?? [];
        bySubGroup.delete(name);
        return group(name, { ...levels, members: pods, minPods: minMember ?? 1 });
      };
      const tree = constrain(convert(root), annotated);
      const [stray]: (Member | undefined)[] = [...bySubGroup.values()].flat();
      if (stray) throw new Blocked("incomplete", `pod ${stray.id} names no leaf subgroup of PodGroup ${id}`);
      return {
        id,
        root: tree,
        levels: kaiTopology(topology, store)?.keys,
        priority: classes.priorityNamed(priorityClassName, id),
      };
    },
  }),
};
