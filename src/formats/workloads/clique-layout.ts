// What a PodCliqueSet's replica consists of, and what each part is called. Dry runs and the controllers share it.
import type { Constraint } from "../../model/gang.js";
import type { Labels } from "../../model/selector.js";
import { readTemplate, type Template } from "../core/pod.js";
import type { Field } from "../field.js";
import { SET_LABEL, SET_REPLICA_LABEL } from "../gangs/grove.js";
import type { Meta } from "../meta.js";

export const SCALING_GROUP_LABEL = "grove.io/podcliquescalinggroup";
const GROUP_REPLICA_LABEL = "grove.io/podcliquescalinggroup-replica-index";
/** Before sets named their topology, a cluster had exactly one. */
const LEGACY_TOPOLOGY = "grove-topology";

/** What cliques and scaling groups have in common. Its constraint names domains, not label keys. */
export interface Scaled {
  readonly name: string;
  readonly replicas: number;
  readonly minAvailable: number;
  readonly constraint: Constraint;
}

export interface Clique extends Scaled {
  readonly template: Template;
}

export interface PodCliqueSet {
  readonly meta: Meta;
  readonly constraint: Constraint;
  readonly topologyName: string | undefined;
  readonly standalone: readonly Clique[];
  readonly groups: readonly ScalingGroup[];
  readonly priorityClassName: string | undefined;
}

export interface ScalingGroup extends Scaled {
  readonly cliques: readonly Clique[];
}

export interface CliqueLayout {
  readonly name: string;
  readonly clique: Clique;
  readonly replicas: number;
  readonly labels: Labels;
}

export interface GroupReplica {
  readonly name: string;
  readonly cliques: readonly CliqueLayout[];
  /** The name of its own gang, if it is beyond the group's minimum. */
  readonly scaledGang: string | undefined;
}

export interface ReplicaLayout {
  /** Also that of its base gang. */
  readonly name: string;
  readonly standalone: readonly CliqueLayout[];
  readonly groups: readonly {
    readonly name: string;
    readonly group: ScalingGroup;
    readonly replicas: readonly GroupReplica[];
  }[];
}

/** By name: the sizes of the live children, which an autoscaler may have changed from the template's. */
export interface LiveSizes {
  clique(name: string): number | undefined;
  group(name: string): number | undefined;
}

export function layOutReplica(set: PodCliqueSet, index: number, sizes: LiveSizes): ReplicaLayout {
  const name = `${set.meta.name}-${index}`;
  const layOut = (cliques: readonly Clique[], parent: string, labels: Labels): CliqueLayout[] =>
    cliques.map((clique) => ({
      name: `${parent}-${clique.name}`,
      clique,
      replicas: sizes.clique(`${parent}-${clique.name}`) ?? clique.replicas,
      labels: { ...labels, [SET_LABEL]: set.meta.name, [SET_REPLICA_LABEL]: String(index) },
    }));
  const groups = set.groups.map((group) => {
    const own = `${name}-${group.name}`;
    const replicas = Array.from({ length: sizes.group(own) ?? group.replicas }, (_, j) => ({
      name: `${own}-${j}`,
      cliques: layOut(group.cliques, `${own}-${j}`, { [SCALING_GROUP_LABEL]: own, [GROUP_REPLICA_LABEL]: String(j) }),
      scaledGang: j < group.minAvailable ? undefined : `${own}-${j - group.minAvailable}`,
    }));
    return { name: own, group, replicas };
  });
  return { name, standalone: layOut(set.standalone, name, {}), groups };
}

/** In one replica, as the template has it. */
export function podsPerReplica({ standalone, groups }: PodCliqueSet): number {
  return groups.reduce(
    (sum, { replicas, cliques }) => sum + replicas * Math.max(1, podsOf(cliques)),
    podsOf(standalone),
  );
}

export function podsOf(cliques: readonly Clique[]): number {
  return cliques.reduce((sum, clique) => sum + clique.replicas, 0);
}

export function topologyNameOf({ topologyName }: PodCliqueSet, existing: readonly string[]): string {
  return topologyName ?? (existing.length === 1 ? existing[0] : undefined) ?? LEGACY_TOPOLOGY;
}

export function readSet(template: Field, meta: Meta): PodCliqueSet {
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
