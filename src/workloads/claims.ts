// ResourceClaims that several pods use, declared on the set, a scaling group or a clique.
import { CLIQUE_INDEX, indexAt } from "../formats/gangs/rank.js";
import type { OwnerReference } from "../kube/objects.js";
import type { Labels } from "../model/selector.js";
import { type ClaimSpec, CLIQUE, SCALING_GROUP, SET, type SetObject, type ResourceSharing } from "./api.js";
import { childMeta, ownedBy, type Desired } from "./children.js";
import type { Definition } from "./definition.js";
import type { LiveClique, Replica } from "./replica.js";

/** Finds a ResourceClaimTemplate's spec by `namespace/name`. */
export type ClaimTemplates = (id: string) => ClaimSpec | undefined;

export interface SharedClaim {
  readonly name: string;
  readonly sharing: ResourceSharing;
  readonly owner: OwnerReference;
}

function claimsOf(
  sharings: readonly ResourceSharing[] | undefined,
  owner: OwnerReference,
  index: number,
): SharedClaim[] {
  return (sharings ?? []).map((sharing) => ({
    name: `${owner.name}-${sharing.scope === "AllReplicas" ? "all" : index}-${sharing.name}`,
    sharing,
    owner,
  }));
}

/** Returns the claims that outlive any one replica. */
export function claimsOfSet(set: SetObject, { spec }: Definition): SharedClaim[] {
  return claimsOf(
    spec.template.resourceSharing?.filter(({ scope }) => scope === "AllReplicas"),
    ownedBy(SET, set),
    0,
  );
}

export function claimsOfPod(
  { set, definition, index }: Replica,
  { template, member, object }: LiveClique,
  podIndex: number,
): SharedClaim[] {
  const reaches = ({ sharing: { filter } }: SharedClaim): boolean =>
    !filter ||
    !!filter.childCliqueNames?.includes(template.name) ||
    !!filter.childScalingGroupNames?.includes(member?.group.template.name ?? "");
  const group = member?.group;
  return [
    ...claimsOf(definition.spec.template.resourceSharing, ownedBy(SET, set), index),
    ...(group?.object
      ? claimsOf(group.template.resourceSharing, ownedBy(SCALING_GROUP, group.object), member?.index ?? 0)
      : []),
    ...(object ? claimsOf(template.resourceSharing, ownedBy(CLIQUE, object), podIndex) : []),
  ].filter(reaches);
}

export function claimsOfReplica(replica: Replica): SharedClaim[] {
  const claims = new Map<string, SharedClaim>();
  for (const clique of replica.cliques) {
    const usedIndexes = clique.pods.flatMap(
      ({ metadata }) => indexAt({ labels: metadata.labels ?? {}, annotations: {} }, CLIQUE_INDEX) ?? [],
    );
    for (const index of new Set([...usedIndexes, ...Array.from({ length: clique.replicas }).keys()]))
      for (const claim of claimsOfPod(replica, clique, index)) claims.set(claim.name, claim);
  }
  for (const { name } of claimsOfSet(replica.set, replica.definition)) claims.delete(name);
  return [...claims.values()];
}

export function templateOf(
  { name, namespace }: ResourceSharing,
  set: SetObject,
  { spec }: Definition,
  templates: ClaimTemplates,
): ClaimSpec | undefined {
  const inline = spec.template.resourceClaimTemplates?.find((template) => template.name === name);
  return inline?.templateSpec ?? templates(`${namespace ?? set.metadata.namespace}/${name}`);
}

/** A claim whose template is gone stays if it exists, since pods may be using it. */
export function desiredClaims(
  claims: readonly SharedClaim[],
  existing: readonly Desired[],
  labels: Labels,
  { set, definition }: Pick<Replica, "set" | "definition">,
  templates: ClaimTemplates,
): Desired[] {
  const names = new Set(existing.map(({ metadata }) => metadata.name));
  return claims.flatMap(({ name, sharing, owner }) => {
    const template = templateOf(sharing, set, definition, templates);
    const metadata = childMeta(set, name, "resource-claim", { ...template?.metadata?.labels, ...labels }, owner);
    return template || names.has(name)
      ? {
          metadata: { ...metadata, annotations: template?.metadata?.annotations },
          spec: {},
          createOnlySpec: template?.spec,
        }
      : [];
  });
}
