// One replica of a set, a stage at a time: each stage runs only when those before it need nothing.
import type { Action } from "../controller/actions.js";
import { SET_REPLICA_LABEL } from "../formats/gangs/grove.js";
import { type ApiKind, controllerOf } from "../kube/objects.js";
import { type ApiPod, POD } from "../kube/pods.js";
import {
  AUTOSCALER,
  type BindingObject,
  CLAIM,
  CLIQUE,
  type CliqueObject,
  type GroupObject,
  POD_GANG,
  type PodGang,
  SCALING_GROUP,
  SERVICE,
  type SetObject,
} from "./api.js";
import { type Child, dropFinalizer, syncChildren, type Desired } from "./children.js";
import { claimsOfReplica, type ClaimTemplates, desiredClaims } from "./claims.js";
import type { Definition } from "./definition.js";
import { syncGangStatuses, liftGates, desiredGangs } from "./gangs.js";
import { syncPods, type WorkloadSettings } from "./pods.js";
import { replicaOf } from "./replica.js";
import { rollForward, terminateBreached } from "./restarts.js";
import { syncStatuses } from "./statuses.js";
import { topologyMappingOf } from "./topology.js";
import { desiredAutoscalers, desiredCliques, desiredGroups, desiredServices } from "./desired.js";

export const REPLICA_KINDS = [SCALING_GROUP, CLIQUE, POD_GANG, SERVICE, AUTOSCALER, CLAIM];

export interface ReconcileContext {
  readonly bindings: readonly BindingObject[];
  readonly claimTemplates: ClaimTemplates;
  readonly settings: WorkloadSettings;
  readonly nowMs: number;
}

/**
 * `existing` gives the objects of a kind that bear the replica's labels. Without `owner`, nothing is made.
 * With `isRefused`, what cannot be created is tried again beside the later stages: they may be what fixes it.
 */
export function reconcileReplica(
  owner: { readonly set: SetObject; readonly definition: Definition } | undefined,
  index: number,
  existing: (kind: ApiKind) => readonly Child[],
  { bindings, claimTemplates, settings, nowMs, isRefused }: ReconcileContext & { readonly isRefused: boolean },
): Action[] {
  const released = [SCALING_GROUP, CLIQUE].flatMap((kind) =>
    existing(kind).flatMap((child) => dropFinalizer(kind, child)),
  );
  if (!owner || released.length > 0) return released;
  const { set, definition } = owner;
  const [groups, cliques, pods] = [
    existing(SCALING_GROUP) as GroupObject[],
    existing(CLIQUE) as CliqueObject[],
    existing(POD) as ApiPod[],
  ];
  const replica = replicaOf(set, definition, index, { groups, cliques, pods });
  const owners = new Set(
    [
      set,
      ...replica.groups.flatMap(({ object }) => object ?? []),
      ...replica.cliques.flatMap(({ object }) => object ?? []),
    ].map(({ metadata }) => metadata.uid),
  );
  const sync = (kind: ApiKind, desired: readonly Desired[]): Action[] =>
    syncChildren(set, kind, desired, existing(kind), owners);
  if (index >= definition.spec.replicas) return REPLICA_KINDS.flatMap((kind) => sync(kind, []));

  const mapping = topologyMappingOf(definition, bindings);
  const gangs = (existing(POD_GANG) as PodGang[]).filter((gang) => owners.has(controllerOf(gang)?.uid));
  const claims = (): Desired[] =>
    desiredClaims(
      claimsOfReplica(replica),
      existing(CLAIM),
      { [SET_REPLICA_LABEL]: String(index) },
      owner,
      claimTemplates,
    );
  const stages = [
    () => [...sync(SCALING_GROUP, desiredGroups(replica)), ...sync(CLIQUE, desiredCliques(replica))],
    () => [...sync(CLAIM, claims()), ...syncPods(replica, pods, cliques, settings)],
    () => (mapping.isWhole ? sync(POD_GANG, desiredGangs(replica, mapping)) : []),
    () => (mapping.isWhole ? liftGates(replica, gangs) : []),
  ];
  const independent = [...sync(SERVICE, desiredServices(replica)), ...sync(AUTOSCALER, desiredAutoscalers(replica))];
  const due = firstOf(
    stages.map((stage) => () => {
      const actions = stage();
      if (!isRefused || actions.some(({ type }) => type !== "create")) return actions;
      independent.push(...actions);
      return [];
    }),
  );
  const statuses = (): Action[] => [...syncStatuses(replica, nowMs), ...syncGangStatuses(replica, gangs, nowMs)];
  // A new replica's statuses wait, so that a large set gets all of its pods first.
  if (due.length > 0)
    return [...due, ...independent, ...(replica.cliques.some(({ object }) => object?.status) ? statuses() : [])];
  return [...firstOf([statuses, () => rollForward(replica), () => terminateBreached(replica, nowMs)]), ...independent];
}

function firstOf(stages: readonly (() => Action[])[]): Action[] {
  for (const stage of stages) {
    const actions = stage();
    if (actions.length > 0) return actions;
  }
  return [];
}
