// Grove's PodCliqueSet. Each replica is one tree: its base gang, with the scaled gangs as extra children, so that a
// level required of the replica binds them too.
import { groupBy } from "../../model/collections.js";
import { constrain, type Constraint, type Gang, type Group, group, mapGroups, membersOf } from "../../model/gang.js";
import { labelOf, type Labels } from "../../model/selector.js";
import { readTemplate, type Member, type Template } from "../core/pod.js";
import type { Field } from "../field.js";
import { annotatedConstraint, idIn, notFound, unsupported } from "../gangs/format.js";
import {
  BASE_GANG_LABEL,
  POD_CLIQUE_LABEL,
  POD_GANG_LABEL,
  podGangKind,
  SET_LABEL,
  SET_REPLICA_LABEL,
} from "../gangs/grove.js";
import { CLIQUE_INDEX } from "../gangs/rank.js";
import type { Kind, Store } from "../kind.js";
import { MAX_EXPANDED_PODS } from "../limits.js";
import type { Meta } from "../meta.js";
import { groveBindingKind, groveTopologyKind, type Topology } from "../topology/levels.js";
import type { Expansion, ImpliedGang, Workload } from "./expansion.js";

/** What cliques and scaling groups have in common. Its constraint names domains, not label keys. */
interface Scaled {
  readonly name: string;
  readonly replicas: number;
  readonly minAvailable: number;
  readonly constraint: Constraint;
}

interface Clique extends Scaled {
  readonly template: Template;
}

interface PodCliqueSet {
  readonly meta: Meta;
  readonly constraint: Constraint;
  readonly topologyName: string | undefined;
  readonly standalone: readonly Clique[];
  readonly groups: readonly (Scaled & { readonly cliques: readonly Clique[] })[];
  readonly priorityClassName: string | undefined;
}

/** The live children, whose size an autoscaler may have changed from the template's. */
function liveSizeKind(name: string): Kind<number> {
  return {
    group: "grove.io",
    name,
    namespaced: true,
    read: (object) => object.get("spec").get("replicas").optionalInteger(0, MAX_EXPANDED_PODS) ?? 1,
  };
}
export const podCliqueKind = liveSizeKind("PodClique");
export const scalingGroupKind = liveSizeKind("PodCliqueScalingGroup");

export const podCliqueSetKind: Kind<Workload> = {
  group: "grove.io",
  name: "PodCliqueSet",
  namespaced: true,
  read(object, meta) {
    const replicas = object.get("spec").get("replicas").optionalInteger() ?? 0;
    const set = readSet(object.get("spec").get("template"), meta);
    const podsOf = (cliques: readonly Clique[]): number => cliques.reduce((sum, clique) => sum + clique.replicas, 0);
    return {
      meta,
      size:
        replicas *
        set.groups.reduce(
          (sum, { replicas, cliques }) => sum + replicas * Math.max(1, podsOf(cliques)),
          podsOf(set.standalone),
        ),
      expand(expansion) {
        const { store, warnings } = expansion.context;
        if (replicas === 0 && meta.uid === undefined)
          warnings.add("spec.replicas is 0, which is also its default, so no pods come of PodCliqueSet", meta.id);
        const hasPodGang = (pod: Member): boolean => podGangOf(pod, store) !== undefined;
        const running = groupBy(expansion.labelled(meta.namespace, SET_LABEL, meta.name).filter(hasPodGang), (pod) =>
          labelOf(pod.labels, SET_REPLICA_LABEL),
        );
        return Array.from({ length: replicas }, (_, index) => index).flatMap((index) => {
          const members = running.get(String(index));
          return members ? lostConstraint(set, index, members, store) : expandReplica(set, index, expansion);
        });
      },
    };
  },
};

function readSet(template: Field, meta: Meta): PodCliqueSet {
  const topologyNames = new Set<string>();
  const readConstraint = (owner: Field): Constraint => {
    const constraint = owner.get("topologyConstraint");
    const name = constraint.get("topologyName").optionalName();
    if (name !== undefined && topologyNames.add(name).size > 1)
      constraint.get("topologyName").fail("one set can use only one topology");
    const pack = constraint.get("pack");
    return {
      required: pack.get("required").optionalName() ?? constraint.get("packDomain").optionalName(),
      preferred: pack.get("preferred").optionalName(),
    };
  };
  const readScaled = (item: Field, counts: Field, defaultMinimum?: number): Scaled => {
    const replicas = counts.get("replicas").optionalInteger() || 1;
    const minAvailable = counts.get("minAvailable").optionalInteger(1, replicas) ?? defaultMinimum ?? replicas;
    return { name: item.get("name").name(), replicas, minAvailable, constraint: readConstraint(item) };
  };

  const cliques = new Map<string, Clique>();
  for (const item of template.get("cliques").items()) {
    const clique = {
      ...readScaled(item, item.get("spec")),
      template: readTemplate(item, item.get("spec").get("podSpec")),
    };
    if (cliques.has(clique.name)) item.get("name").fail(`two cliques are named ${clique.name}`);
    cliques.set(clique.name, clique);
  }
  if (cliques.size === 0) template.get("cliques").fail("a set needs at least one clique");
  const groups = template
    .get("podCliqueScalingGroups")
    .items()
    .map((item) => ({
      ...readScaled(item, item, 1),
      cliques: item
        .get("cliqueNames")
        .items()
        .map((name) => {
          const clique =
            cliques.get(name.name()) ?? name.fail(`${name.name()} is no clique, or is in two scaling groups`);
          cliques.delete(clique.name);
          return clique;
        }),
    }));
  const constraint = readConstraint(template);
  const priorityClassName = template.get("priorityClassName").optionalName();
  return {
    meta,
    constraint,
    topologyName: [...topologyNames][0],
    standalone: [...cliques.values()],
    groups,
    priorityClassName,
  };
}

function expandReplica(set: PodCliqueSet, index: number, expansion: Expansion): ImpliedGang {
  const { meta } = set;
  const { store, classes } = expansion.context;
  const prefix = `${meta.name}-${index}`;
  const annotated = new Map<string, Constraint>();
  const cliqueGroup = (clique: Clique, parent: string, labels: Labels): Group => {
    const name = `${parent}-${clique.name}`;
    annotated.set(name, annotatedConstraint(clique.template.annotations));
    const members = expansion.fill({
      workload: meta,
      kind: "PodCliqueSet",
      count: store.all(podCliqueKind).get(`${meta.namespace}/${name}`) ?? clique.replicas,
      existing: expansion.labelled(meta.namespace, POD_CLIQUE_LABEL, name),
      indexLabel: CLIQUE_INDEX,
      describe: (pod) => ({
        name: `${name}-${pod}`,
        template: clique.template,
        labels: {
          ...labels,
          [SET_LABEL]: meta.name,
          [SET_REPLICA_LABEL]: String(index),
          [POD_CLIQUE_LABEL]: name,
          [CLIQUE_INDEX]: String(pod),
        },
      }),
    });
    return group(name, { ...clique.constraint, members, minPods: clique.minAvailable });
  };

  const children = set.standalone.map((clique) => cliqueGroup(clique, prefix, {}));
  for (const { name, replicas, minAvailable, constraint, cliques } of set.groups) {
    const scalingGroup = `${prefix}-${name}`;
    for (let j = 0; j < (store.all(scalingGroupKind).get(`${meta.namespace}/${scalingGroup}`) ?? replicas); j++) {
      const labels = {
        "grove.io/podcliquescalinggroup": scalingGroup,
        "grove.io/podcliquescalinggroup-replica-index": String(j),
      };
      const scaled =
        j < minAvailable ? {} : { extra: true, gang: `${meta.namespace}/${scalingGroup}-${j - minAvailable}` };
      children.push(
        group(`${scalingGroup}-${j}`, {
          ...constraint,
          ...scaled,
          children: cliques.map((clique) => cliqueGroup(clique, `${scalingGroup}-${j}`, labels)),
        }),
      );
    }
  }

  const id = `${meta.namespace}/${prefix}`;
  const tree = group(id, { ...set.constraint, children });
  const build = (): Gang => {
    const keyOf = (domain: string | undefined): string | undefined => domain && keyOfDomain(domain, set, store);
    const root = mapGroups(tree, (inner) =>
      constrain(
        { ...inner, required: keyOf(inner.required), preferred: keyOf(inner.preferred) },
        annotated.get(inner.name) ?? {},
      ),
    );
    return {
      id,
      root: constrain(root, annotatedConstraint(meta.annotations)),
      levels: topologyOf(set.topologyName, store)?.keys,
      priority: classes.priorityNamed(set.priorityClassName, id),
    };
  };
  return { id, members: membersOf(tree) as readonly Member[], build, overridesPodGroups: true };
}

function podGangOf(pod: Member, store: Store): { constraint: Constraint } | undefined {
  return store.all(podGangKind).get(idIn(pod, labelOf(pod.labels, POD_GANG_LABEL)) ?? "");
}

/** Where Grove's operator has made the PodGangs they are the truth, except that it drops a level that it cannot find. */
function lostConstraint(set: PodCliqueSet, index: number, members: readonly Member[], store: Store): ImpliedGang[] {
  const { required } = set.constraint;
  const inBase = members.filter((pod) => labelOf(pod.labels, BASE_GANG_LABEL) === undefined);
  if (required === undefined || inBase.some((pod) => podGangOf(pod, store)?.constraint.required)) return [];
  const id = `${set.meta.id}-${index}`;
  return [
    { id, members, build: () => ({ id, root: group(id, { members, required: keyOfDomain(required, set, store) }) }) },
  ];
}

function keyOfDomain(domain: string, { topologyName }: PodCliqueSet, store: Store): string {
  const topology =
    topologyOf(topologyName, store) ?? notFound("ClusterTopologyBinding", topologyName ?? LEGACY_TOPOLOGY);
  return topology.aliases.get(domain) ?? unsupported(`its topology has no domain ${domain}`);
}

const LEGACY_TOPOLOGY = "grove-topology";

/** Before sets named their topology, a cluster had exactly one. */
function topologyOf(name: string | undefined, store: Store): Topology | undefined {
  const all = new Map([...store.all(groveTopologyKind), ...store.all(groveBindingKind)]);
  return all.get(name ?? LEGACY_TOPOLOGY) ?? (name === undefined && all.size === 1 ? [...all.values()][0] : undefined);
}
