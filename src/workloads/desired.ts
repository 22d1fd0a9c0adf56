// A replica's scaling groups, cliques, Service and autoscalers, as they should be.
import { BASE_GANG_LABEL, POD_GANG_LABEL, SET_LABEL, SET_REPLICA_LABEL } from "../formats/gangs/grove.js";
import { type ApiKind, apiVersionOf, type ObjectMeta } from "../kube/objects.js";
import { type Autoscaling, CLIQUE, HASH_LABEL, MANAGED_BY, NAME_LABEL, SCALING_GROUP } from "./api.js";
import { childMeta, ownedBy, DESIRED_HASH, type Desired } from "./children.js";
import { isUpdated } from "./health.js";
import { parentsOf } from "./ordering.js";
import { mayUpdate, type Replica } from "./replica.js";

function metaOf({ set, index }: Replica, name: string, component: string): ObjectMeta {
  return childMeta(set, name, component, { [NAME_LABEL]: name, [SET_REPLICA_LABEL]: String(index) });
}

export function desiredGroups(replica: Replica): Desired[] {
  return replica.groups.map(({ name, shape, template }) => ({
    metadata: { ...metaOf(replica, name, "pcs-podcliquescalinggroup"), annotations: template.annotations },
    spec: { minAvailable: shape.minAvailable, cliqueNames: template.cliqueNames },
    createOnlySpec: { replicas: shape.replicas },
  }));
}

export function desiredCliques(replica: Replica): Desired[] {
  const { set, definition } = replica;
  return replica.cliques.flatMap((clique) => {
    const { name, template, object, member, gang } = clique;
    const owner = member?.group.object && ownedBy(SCALING_GROUP, member.group.object);
    if (member && !owner) return [];
    const gangLabels = { [POD_GANG_LABEL]: gang, ...(gang !== replica.name && { [BASE_GANG_LABEL]: replica.name }) };
    const labels = {
      ...template.labels,
      ...clique.labels,
      ...gangLabels,
      [NAME_LABEL]: name,
      [HASH_LABEL]: template.hash,
    };
    const metadata = {
      ...childMeta(set, name, member ? "pcsg-podclique" : "pcs-podclique", labels, owner),
      annotations: template.annotations,
    };
    const { roleName, podSpec, minAvailable, autoScalingConfig } = template.spec;
    const parents = parentsOf(replica, clique).map((parent) => parent.name);
    const spec = { roleName, autoScalingConfig, startsAfter: parents.length > 0 ? parents : undefined };
    // Until its turn a clique keeps its old template, also for pods that it loses. A group's cliques are made anew instead.
    const takesTemplate = definition.spec.updateStrategy.type === "OnDelete" || (!member && mayUpdate(replica));
    if (!object || takesTemplate || isUpdated(object, clique))
      return { metadata, spec: { ...spec, podSpec }, createOnlySpec: { replicas: clique.replicas, minAvailable } };
    const { [DESIRED_HASH]: hash, ...annotations } = object.metadata.annotations ?? {};
    return { metadata: { ...metadata, labels: object.metadata.labels, annotations }, spec };
  });
}

export function desiredServices(replica: Replica): Desired[] {
  const selector = {
    ...MANAGED_BY,
    [SET_LABEL]: replica.set.metadata.name,
    [SET_REPLICA_LABEL]: String(replica.index),
  };
  const spec = { clusterIP: "None", selector, ...replica.definition.spec.template.headlessServiceConfig };
  return [{ metadata: metaOf(replica, replica.name, "pcs-headless-service"), spec }];
}

export function desiredAutoscalers(replica: Replica): Desired[] {
  const scale = (kind: ApiKind, name: string, config: Autoscaling | undefined): Desired[] => {
    const scaleTargetRef = { apiVersion: apiVersionOf(kind), kind: kind.name, name };
    return config
      ? [{ metadata: metaOf(replica, name, "pcs-hpa"), spec: { scaleTargetRef, metrics: undefined, ...config } }]
      : [];
  };
  return [
    ...replica.standalone.flatMap(({ name, template }) => scale(CLIQUE, name, template.spec.autoScalingConfig)),
    ...replica.groups.flatMap(({ name, template }) => scale(SCALING_GROUP, name, template.scaleConfig)),
  ];
}
