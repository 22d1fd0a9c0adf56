// Grove's PodCliqueSet. Each replica is one tree: its base gang, with the scaled gangs as extra children, so that a
// level required of the replica binds them too.
import { groupBy } from "../../model/collections.js";
import { constrain, type Constraint, type Gang, type Group, group, mapGroups, membersOf } from "../../model/gang.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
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
import { groveBindingKind, groveTopologyKind, type Topology } from "../topology/levels.js";
import {
  type CliqueLayout,
  layOutReplica,
  type PodCliqueSet,
  podsPerReplica,
  readSet,
  topologyNameOf,
} from "./clique-layout.js";
import type { Expansion, ImpliedGang, Workload, WorkloadKind } from "./expansion.js";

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

export const podCliqueSetKind: WorkloadKind<Workload & { readonly replicas: number; readonly set: PodCliqueSet }> = {
  group: "grove.io",
  name: "PodCliqueSet",
  namespaced: true,
  read(object, meta) {
    const replicas = object.get("spec").get("replicas").optionalInteger() ?? 0;
    const set = readSet(object.get("spec").get("template"), meta);
    return {
      meta,
      size: replicas * podsPerReplica(set),
      replicas,
      set,
    };
  },
  expand({ meta, replicas, set }, expansion) {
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

function expandReplica(set: PodCliqueSet, index: number, expansion: Expansion): ImpliedGang {
  const { meta } = set;
  const { store, classes } = expansion.context;
  const layout = layOutReplica(set, index, {
    clique: (name) => store.all(podCliqueKind).get(`${meta.namespace}/${name}`),
    group: (name) => store.all(scalingGroupKind).get(`${meta.namespace}/${name}`),
  });
  const annotated = new Map<string, Constraint>();
  const cliqueGroup = ({ name, clique, replicas, labels }: CliqueLayout): Group => {
    annotated.set(name, annotatedConstraint(clique.template.annotations));
    const { members } = expansion.fill({
      workload: meta,
      kind: "PodCliqueSet",
      count: replicas,
      existing: expansion.labelled(meta.namespace, POD_CLIQUE_LABEL, name),
      indexLabel: CLIQUE_INDEX,
      describe: (pod) => ({
        name: `${name}-${pod}`,
        template: clique.template,
        labels: { ...labels, [POD_CLIQUE_LABEL]: name, [CLIQUE_INDEX]: String(pod) },
      }),
    });
    return group(name, { ...clique.constraint, members, minPods: clique.minAvailable });
  };

  const children = layout.standalone.map(cliqueGroup);
  for (const { group: own, replicas } of layout.groups) {
    for (const { name, cliques, scaledGang } of replicas) {
      const scaled = scaledGang && { extra: true, gang: `${meta.namespace}/${scaledGang}` };
      children.push(group(name, { ...own.constraint, ...scaled, children: cliques.map(cliqueGroup) }));
    }
  }

  const id = `${meta.namespace}/${layout.name}`;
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
      levels: topologyOf(set, store).topology?.keys,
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

function keyOfDomain(domain: string, set: PodCliqueSet, store: Store): string {
  const { name, topology = notFound("ClusterTopologyBinding", name) } = topologyOf(set, store);
  return topology.aliases.get(domain) ?? unsupported(`its topology has no domain ${domain}`);
}

function topologyOf(set: PodCliqueSet, store: Store): { name: string; topology: Topology | undefined } {
  const all = new Map([...store.all(groveTopologyKind), ...store.all(groveBindingKind)]);
  const name = topologyNameOf(set, [...all.keys()]);
  return { name, topology: all.get(name) };
}
