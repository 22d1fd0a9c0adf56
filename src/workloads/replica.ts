// One replica of a set: what it should consist of, joined with what exists.
import { POD_CLIQUE_LABEL } from "../formats/gangs/grove.js";
import { type CliqueLayout, layOutReplica, podsOf, type ScalingGroup } from "../formats/workloads/clique-layout.js";
import { type ApiObject, controllerOf } from "../kube/objects.js";
import type { ApiPod } from "../kube/pods.js";
import { groupBy } from "../model/collections.js";
import type { CliqueObject, CliqueTemplate, GroupObject, GroupTemplate, SetObject } from "./api.js";
import { type Definition, MAX_PODS } from "./definition.js";
import { isScheduled } from "./health.js";

export interface LiveClique extends CliqueLayout {
  readonly template: CliqueTemplate & { readonly hash: string };
  readonly gang: string;
  /** The PodClique, once it exists and is this set's. */
  readonly object: CliqueObject | undefined;
  /** The clique's pods that are neither finished nor being deleted. */
  readonly pods: readonly ApiPod[];
  readonly member: { readonly group: LiveGroup; readonly index: number } | undefined;
}

export interface LiveGroup {
  readonly name: string;
  readonly shape: ScalingGroup;
  readonly template: GroupTemplate;
  readonly object: GroupObject | undefined;
  readonly replicas: {
    readonly name: string;
    readonly scaledGang: string | undefined;
    readonly cliques: readonly LiveClique[];
  }[];
}

export interface Replica {
  readonly set: SetObject;
  readonly definition: Definition;
  readonly index: number;
  readonly name: string;
  readonly standalone: readonly LiveClique[];
  readonly groups: readonly LiveGroup[];
  readonly cliques: readonly LiveClique[];
}

export function replicaOf(
  set: SetObject,
  definition: Definition,
  index: number,
  existing: {
    readonly cliques: readonly CliqueObject[];
    readonly groups: readonly GroupObject[];
    readonly pods: readonly ApiPod[];
  },
): Replica {
  const byName = <T extends ApiObject>(objects: readonly T[], owners: readonly ApiObject[]): Map<string, T> => {
    const uids = new Set(owners.map(({ metadata }) => metadata.uid));
    const own = objects.filter((object) => !object.metadata.deletionTimestamp && uids.has(controllerOf(object)?.uid));
    return new Map(own.map((object) => [object.metadata.name, object]));
  };
  const groupObjects = byName(existing.groups, [set]);
  const cliqueObjects = byName(existing.cliques, [set, ...groupObjects.values()]);
  const podsByClique = groupBy(existing.pods.filter(isActive), ({ metadata }) => metadata.labels?.[POD_CLIQUE_LABEL]);
  // Nothing validates the scale subresource.
  const sizeOf = (object: CliqueObject | GroupObject | undefined, most: number): number | undefined =>
    object && Math.max(0, Math.min(object.spec.replicas, Math.floor(most)));
  const largestGroup = Math.max(1, ...definition.structure.groups.map(({ cliques }) => podsOf(cliques)));
  const layout = layOutReplica(definition.structure, index, {
    clique: (name) => sizeOf(cliqueObjects.get(name), MAX_PODS),
    group: (name) => sizeOf(groupObjects.get(name), MAX_PODS / largestGroup),
  });

  const join = (cliques: readonly CliqueLayout[], gang: string, member?: LiveClique["member"]): LiveClique[] =>
    cliques.flatMap((clique) => {
      const [object, template] = [cliqueObjects.get(clique.name), definition.cliques.get(clique.clique.name)];
      const pods =
        podsByClique.get(clique.name)?.filter((pod) => object && controllerOf(pod)?.uid === object.metadata.uid) ?? [];
      // Without the webhook, a minimum that is left out would follow the template's size, which the clique does not.
      const minAvailable = object?.spec.minAvailable ?? 0;
      const shape =
        Number.isInteger(minAvailable) && minAvailable > 0 ? { ...clique.clique, minAvailable } : clique.clique;
      return template ? { ...clique, clique: shape, template, gang, object, pods, member } : [];
    });
  const groups = layout.groups.flatMap(({ name, group: shape, replicas }, position) => {
    const template = definition.spec.template.podCliqueScalingGroups?.[position];
    if (!template) return [];
    const group: LiveGroup = { name, shape, template, object: groupObjects.get(name), replicas: [] };
    replicas.forEach((own, index) =>
      group.replicas.push({ ...own, cliques: join(own.cliques, own.scaledGang ?? layout.name, { group, index }) }),
    );
    return group;
  });
  const standalone = join(layout.standalone, layout.name);
  const cliques = [...standalone, ...groups.flatMap(({ replicas }) => replicas.flatMap((own) => own.cliques))];
  return { set, definition, index, name: layout.name, standalone, groups, cliques };
}

export function isActive({ metadata, status }: ApiPod): boolean {
  return !metadata.deletionTimestamp && status?.phase !== "Failed" && status?.phase !== "Succeeded";
}

/** Whether the replica may take up a changed template now. A replica with no bound pod need not wait for its turn. */
export function mayUpdate(replica: Replica): boolean {
  const isIdle = (): boolean => replica.cliques.every(({ pods }) => !pods.some(isScheduled));
  return isCurrentlyUpdating(replica) || (isRolling(replica) && isIdle());
}

export function isCurrentlyUpdating(replica: Replica): boolean {
  const turns = replica.set.status?.updateProgress?.currentlyUpdating ?? [];
  return isRolling(replica) && turns.some(({ replicaIndex }) => replicaIndex === replica.index);
}

function isRolling({ set, definition }: Replica): boolean {
  return (
    definition.spec.updateStrategy.type === "RollingRecreate" && set.status?.currentGenerationHash === definition.hash
  );
}
