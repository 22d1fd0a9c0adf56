// Grove's PodGang. Gangs are found by label and pod reference, never by name, which changes between releases.
import { groupBy } from "../../model/collections.js";
import { constrain, type Constraint, type Group, group } from "../../model/gang.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";
import type { Meta } from "../meta.js";
import { groveBindingKind } from "../topology/levels.js";
import { annotatedConstraint, type GangFormat, Blocked, idIn, notFound } from "./format.js";

export const POD_GANG_LABEL = "grove.io/podgang";
export const GROVE_GATE = "grove.io/podgang-pending-creation";
export const BASE_GANG_LABEL = "grove.io/base-podgang";
export const POD_CLIQUE_LABEL = "grove.io/podclique";
export const SET_LABEL = "app.kubernetes.io/part-of";
export const SET_REPLICA_LABEL = "grove.io/podcliqueset-replica-index";

interface PodGang {
  readonly meta: Meta;
  readonly constraint: Constraint;
  readonly podGroups: readonly { name: string; minReplicas: number; pods: readonly string[]; constraint: Constraint }[];
  readonly configs: readonly { name: string; podGroups: readonly string[]; constraint: Constraint }[];
  readonly priorityClassName: string | undefined;
}

export const podGangKind: Kind<PodGang> = {
  group: "scheduler.grove.io",
  name: "PodGang",
  namespaced: true,
  read(object, meta) {
    const spec = object.get("spec");
    if (!spec.get("podgroups").present) spec.get("podgroups").expected("a list");
    const podGroups = spec
      .get("podgroups")
      .items()
      .map((item) => ({
        name: item.get("name").name(),
        minReplicas: item.get("minReplicas").integer(),
        pods: item
          .get("podReferences")
          .items()
          .map((pod) => `${pod.get("namespace").optionalName() ?? meta.namespace}/${pod.get("name").name()}`),
        constraint: readConstraint(item),
      }));
    const ungrouped = new Set(podGroups.map(({ name }) => name));
    if (ungrouped.size < podGroups.length) spec.get("podgroups").fail("two of them have one name");
    const configs = spec
      .get("topologyConstraintGroupConfigs")
      .items()
      .map((item, index) => ({
        name: item.get("name").optionalName() ?? `group ${index}`,
        podGroups: item
          .get("podGroupNames")
          .items()
          .map((name) =>
            ungrouped.delete(name.name())
              ? name.name()
              : name.fail(`${name.name()} is no podgroup, or is in two groups`),
          ),
        constraint: readConstraint(item),
      }));
    return {
      meta,
      constraint: readConstraint(spec),
      podGroups,
      configs,
      priorityClassName: spec.get("priorityClassName").optionalName(),
    };
  },
};

function readConstraint(owner: Field): Constraint {
  const pack = owner.get("topologyConstraint").get("packConstraint");
  return { required: pack.get("required").optionalName(), preferred: pack.get("preferred").optionalName() };
}

function replicaOf({ namespace, labels }: { namespace: string; labels: Labels }): string | undefined {
  const [set, replica] = [labelOf(labels, SET_LABEL), labelOf(labels, SET_REPLICA_LABEL)];
  return set && replica && `${namespace}/${set}/${replica}`;
}

function isAnchor({ meta }: PodGang): boolean {
  return labelOf(meta.labels, "grove.io/podgang-role")?.toLowerCase() === "anchor";
}

interface Links {
  /** By pod. */
  readonly references: Map<string, { gang: PodGang; podGroup: string }>;
  /** By replica of a set. */
  readonly anchors: Map<string | undefined, PodGang>;
}

function linksOf(gangs: ReadonlyMap<string, PodGang>): Links {
  const links: Links = { references: new Map(), anchors: new Map() };
  for (const gang of gangs.values()) {
    for (const { name, pods } of gang.podGroups)
      for (const pod of pods) links.references.set(pod, { gang, podGroup: name });
    if (isAnchor(gang)) links.anchors.set(replicaOf(gang.meta), gang);
  }
  return links;
}

/** A scaled gang becomes an extra child of its base gang: it waits for the base, and stays in the base's domain. */
export const grove: GangFormat = {
  kinds: [podGangKind],
  gangKeyOf: (pod) => labelOf(pod.labels, POD_GANG_LABEL) && (replicaOf(pod) ?? pod.namespace),
  open({ store, classes, warnings }) {
    const gangs = store.all(podGangKind);
    const { references, anchors } = store.derived(podGangKind, linksOf);
    const ownId = (pod: Member): string | undefined =>
      references.get(pod.id)?.gang.meta.id ?? idIn(pod, labelOf(pod.labels, POD_GANG_LABEL));

    const treeOf = (id: string, members: readonly Member[]): Group => {
      const { meta, constraint, podGroups, configs } = gangs.get(id) ?? notFound("PodGang", id);
      const byPodGroup = groupBy(
        members,
        (pod) => references.get(pod.id)?.podGroup ?? labelOf(pod.labels, POD_CLIQUE_LABEL),
      );
      const leaves = new Map(
        podGroups.map(({ name, minReplicas, constraint }) => [
          name,
          group(name, { ...constraint, members: byPodGroup.get(name) ?? [], minPods: minReplicas }),
        ]),
      );
      const [stray]: (Member | undefined)[] = [...byPodGroup].flatMap(([name, pods]) =>
        leaves.has(name ?? "") ? [] : pods,
      );
      if (stray) throw new Blocked("incomplete", `pod ${stray.id} is not in any podgroup of PodGang ${id} yet`);
      const grouped = configs.map(({ name, podGroups, constraint }) =>
        group(name, { ...constraint, children: podGroups.flatMap((leaf) => leaves.get(leaf) ?? []) }),
      );
      for (const leaf of configs.flatMap((config) => config.podGroups)) leaves.delete(leaf);
      return constrain(
        group(id, { ...constraint, children: [...leaves.values(), ...grouped] }),
        annotatedConstraint(meta.annotations),
      );
    };

    return {
      gangOf(pod) {
        const id = ownId(pod);
        const own = id === undefined ? undefined : gangs.get(id);
        if (!own) return id;
        const replica = replicaOf(own.meta);

        const base =
          idIn(pod, labelOf(pod.labels, BASE_GANG_LABEL)) ??
          (replica && !isAnchor(own) ? anchors.get(replica)?.meta.id : undefined);
        if (base !== undefined && !gangs.has(base))
          warnings.add("The base PodGang is not in the input, so its domain does not bind", id);
        return base !== undefined && gangs.has(base) ? base : id;
      },
      build(id, members) {
        const byGang = groupBy(members, (pod) => ownId(pod) ?? id);
        const base = treeOf(id, byGang.get(id) ?? []);
        const scaled = [...byGang].flatMap(([gang, pods]) =>
          gang === id ? [] : [{ ...treeOf(gang, pods), extra: true, gang }],
        );
        const { meta, priorityClassName } = gangs.get(id) ?? notFound("PodGang", id);
        return {
          id,
          root: { ...base, children: [...base.children, ...scaled] },
          levels: store.all(groveBindingKind).get(labelOf(meta.annotations, "grove.io/topology-name") ?? "")?.keys,
          priority: classes.priorityNamed(priorityClassName, id),
        };
      },
    };
  },
};
