// A replica's PodGangs, and the gate that keeps a pod waiting until its gang lists it.
import { syncStatus, patch, type Write } from "../controller/actions.js";
import { DEFAULT_SCHEDULER } from "../formats/core/pod.js";
import { Field } from "../formats/field.js";
import { GROVE_GATE, SET_REPLICA_LABEL } from "../formats/gangs/grove.js";
import { conditionOf, withCondition } from "../kube/objects.js";
import { hasGate, POD, withoutGate } from "../kube/pods.js";
import { groupBy } from "../model/collections.js";
import { type Constraint, isConstrained } from "../model/gang.js";
import type { Labels } from "../model/selector.js";
import { POD_GANG, type PodGang } from "./api.js";
import { childMeta, type Desired } from "./children.js";
import { hasMinimum, isScheduled } from "./health.js";
import type { LiveClique, Replica } from "./replica.js";
import type { TopologyMapping } from "./topology.js";

export function desiredGangs(replica: Replica, { name: topology, translate }: TopologyMapping): Desired[] {
  const { set, definition, index } = replica;
  const { constraint, priorityClassName } = definition.structure;
  const inherited = (own: Labels = {}): Labels =>
    Object.fromEntries(Object.entries(own).filter(([key]) => !/^(grove\.io|kubectl\.kubernetes\.io)\//.test(key)));
  const scheduler = definition.spec.template.cliques[0]?.spec.podSpec.schedulerName ?? DEFAULT_SCHEDULER;
  const labels = {
    ...inherited(set.metadata.labels),
    "grove.io/scheduler-name": scheduler,
    [SET_REPLICA_LABEL]: String(index),
  };
  const annotations = {
    ...inherited(set.metadata.annotations),
    ...(topology && { "grove.io/topology-name": topology }),
  };
  const gangOf = (
    name: string,
    cliques: readonly LiveClique[],
    own: Constraint,
    configs: readonly object[],
  ): Desired => ({
    metadata: { ...childMeta(set, name, "podgang", labels), annotations },
    spec: {
      priorityClassName,
      topologyConstraint: translate(own),
      topologyConstraintGroupConfigs: configs.length > 0 ? configs : undefined,
      podgroups: cliques.map(({ name, clique, pods }) => ({
        name,
        minReplicas: clique.minAvailable,
        topologyConstraint: translate(clique.constraint),
        podReferences: pods
          .map(({ metadata }) => metadata.name)
          .sort()
          .map((name) => ({ namespace: set.metadata.namespace, name })),
      })),
    },
  });

  const members = replica.groups.flatMap(({ shape, replicas }) =>
    replicas.map((own) => ({ ...own, constraint: shape.constraint })),
  );
  const configs = members
    .filter((member) => !member.scaledGang && isConstrained(member.constraint))
    .map(({ name, cliques, constraint }) => ({
      name,
      podGroupNames: cliques.map(({ name }) => name),
      topologyConstraint: translate(constraint),
    }));
  return [
    gangOf(replica.name, baseOf(replica), constraint, configs),
    ...members.flatMap((own) =>
      own.scaledGang
        ? gangOf(own.scaledGang, own.cliques, isConstrained(own.constraint) ? own.constraint : constraint, [])
        : [],
    ),
  ];
}

export function liftGates(replica: Replica, gangs: readonly PodGang[]): Write[] {
  const referencesOf = ({ spec }: PodGang): Field[] =>
    new Field(spec)
      .get("podgroups")
      .items()
      .flatMap((group) => group.get("podReferences").items());
  const listed = new Set(gangs.flatMap(referencesOf).map((reference) => reference.get("name").value));
  const base = baseOf(replica);
  const due = base.every((clique) => hasMinimum(clique, isScheduled)) ? replica.cliques : base;
  const pods = due
    .flatMap(({ pods }) => pods)
    .filter((pod) => hasGate(pod, GROVE_GATE) && listed.has(pod.metadata.name));
  return pods.map((pod) => patch(POD, pod, { spec: withoutGate(pod, GROVE_GATE) }));
}

export function syncGangStatuses({ cliques }: Replica, gangs: readonly PodGang[], nowMs: number): Write[] {
  const byGang = groupBy(cliques, ({ gang }) => gang);
  return gangs.flatMap((gang) => {
    const isWhole =
      conditionOf(gang, "Initialized")?.status === "True" ||
      byGang.get(gang.metadata.name)?.every(({ pods, replicas }) => pods.length >= replicas);
    const initialized = isWhole
      ? ({ status: "True", reason: "PodGangPodsCreated", message: "All of its pods have been created." } as const)
      : ({
          status: "False",
          reason: "PodGangPodsCreationPending",
          message: "Some of its pods are yet to be created.",
        } as const);
    const conditions = withCondition(gang.status?.conditions, { type: "Initialized", ...initialized }, nowMs);
    return syncStatus(POD_GANG, gang, { phase: gang.status?.phase ?? "Pending", conditions });
  });
}

function baseOf({ cliques, name }: Replica): LiveClique[] {
  return cliques.filter(({ gang }) => gang === name);
}
