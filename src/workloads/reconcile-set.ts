// What belongs to a set as a whole: its finalizer, account and shared claims, its status, and whose turn it is to update.
import { type Action, syncStatus, patch } from "../controller/actions.js";
import { SET_LABEL } from "../formats/gangs/grove.js";
import { type ApiKind, conditionOf, referenceTo, timestamp, withCondition } from "../kube/objects.js";
import { CLAIM, MANAGED_BY, SET, type SetObject } from "./api.js";
import { type Child, dropFinalizer, finalizerOf, syncChildren } from "./children.js";
import { claimsOfSet, templateOf, desiredClaims } from "./claims.js";
import { type Definition, definitionOf } from "./definition.js";
import { isUpdated } from "./health.js";
import { syncServiceAccount } from "./ordering.js";
import type { ReconcileContext } from "./reconcile-replica.js";
import type { LiveClique, Replica } from "./replica.js";
import { BREACHED, isUnderWay } from "./statuses.js";
import { topologyMappingOf } from "./topology.js";

/** `replicasOf` need not give the pods, since the set's status follows from the cliques' statuses. */
export function reconcileSet(
  set: SetObject,
  existing: (kind: ApiKind) => readonly Child[],
  replicasOf: (definition: Definition) => readonly Replica[],
  { bindings, claimTemplates, nowMs }: ReconcileContext,
): Action[] {
  const { finalizers = [], deletionTimestamp, uid, generation, name } = set.metadata;
  if (deletionTimestamp) return dropFinalizer(SET, set);
  const definition = definitionOf(set);
  if (typeof definition === "string")
    return syncErrors(set, { observedGeneration: generation }, "InvalidSpec", [definition], nowMs);
  // The finalizer keeps the garbage collector from starting while a cache still shows the set, and its children would be made again.
  if (!finalizers.includes(finalizerOf(SET)))
    return [patch(SET, set, { metadata: { finalizers: [...finalizers, finalizerOf(SET)] } })];

  const { template } = definition.spec;
  const sharings = [template, ...template.cliques, ...(template.podCliqueScalingGroups ?? [])].flatMap(
    (owner) => owner.resourceSharing ?? [],
  );
  const missing = sharings.filter((sharing) => !templateOf(sharing, set, definition, claimTemplates));
  const claims = desiredClaims(claimsOfSet(set, definition), existing(CLAIM), {}, { set, definition }, claimTemplates);
  const replicas = replicasOf(definition);
  const { condition } = topologyMappingOf(definition, bindings);
  const status = {
    observedGeneration: generation,
    replicas: replicas.length,
    availableReplicas: replicas.filter(isAvailable).length,
    updatedReplicas: replicas.filter(({ cliques }) => cliques.every(isDone)).length,
    hpaPodSelector: Object.entries({ ...MANAGED_BY, [SET_LABEL]: name })
      .map((pair) => pair.join("="))
      .join(),
    currentGenerationHash: definition.hash,
    updateProgress: progressOf(set, definition, replicas, nowMs),
    conditions: condition ? withCondition(set.status?.conditions, condition, nowMs) : set.status?.conditions,
  };
  return [
    ...syncErrors(
      set,
      status,
      "MissingClaimTemplate",
      missing.map(({ name }) => `ResourceClaimTemplate ${name} does not exist`),
      nowMs,
    ),
    ...syncChildren(set, CLAIM, claims, existing(CLAIM), new Set([uid])),
    ...syncServiceAccount(set, definition, existing),
  ];
}

function syncErrors(
  set: SetObject,
  status: object,
  code: string,
  descriptions: readonly string[],
  nowMs: number,
): Action[] {
  const earlier = (description: string): string | undefined =>
    set.status?.lastErrors?.find((error) => error.description === description)?.observedAt;
  const errors = [...new Set(descriptions)].map((description) => ({
    code,
    description,
    observedAt: earlier(description) ?? timestamp(nowMs),
  }));
  const note = descriptions.find((description) => !earlier(description));
  const event =
    note === undefined
      ? undefined
      : ({ regarding: referenceTo(SET, set), type: "Warning", reason: code, action: "Reconcile", note } as const);
  return syncStatus(SET, set, { ...status, lastErrors: errors.length > 0 ? errors : undefined }).map((write) => ({
    ...write,
    event,
  }));
}

function isDone(clique: LiveClique): boolean {
  return (
    !!clique.object &&
    isUpdated(clique.object, clique) &&
    clique.object.status?.currentPodTemplateHash === clique.template.hash
  );
}

function isOutdated(clique: LiveClique): boolean {
  const { object, template } = clique;
  return (
    !!object &&
    (!isUpdated(object, clique) || (object.status?.currentPodTemplateHash ?? template.hash) !== template.hash)
  );
}

function isAvailable({ standalone, groups }: Replica): boolean {
  const hasMinimum = ({ object, clique }: LiveClique): boolean =>
    (object?.status?.readyReplicas ?? 0) >= clique.minAvailable;
  return (
    standalone.every(hasMinimum) &&
    groups.every(
      ({ replicas, shape }) => replicas.filter(({ cliques }) => cliques.every(hasMinimum)).length >= shape.minAvailable,
    )
  );
}

function hasOpenUpdate({ standalone, groups }: Replica): boolean {
  return [...standalone, ...groups].some(({ object }) => isUnderWay(object?.status?.updateProgress));
}

function progressOf(
  { status }: SetObject,
  definition: Definition,
  replicas: readonly Replica[],
  nowMs: number,
): object | undefined {
  const before = status?.updateProgress;
  const outdated =
    definition.spec.updateStrategy.type === "OnDelete"
      ? []
      : replicas.filter(({ cliques }) => cliques.some(isOutdated));
  const isNew = (status?.currentGenerationHash ?? definition.hash) !== definition.hash;
  const isOpen = before && isUnderWay(before);
  if (!isNew && !isOpen && outdated.length === 0) return before;

  const [turn] = definition.spec.updateStrategy.type === "OnDelete" ? [] : (before?.currentlyUpdating ?? []);
  const current = turn && replicas[turn.replicaIndex];
  const isBusy = current && !(current.cliques.every(isDone) && isAvailable(current) && !hasOpenUpdate(current));
  const isIdle = ({ cliques }: Replica): boolean => cliques.every(({ object }) => !object?.status?.scheduledReplicas);
  const isBreached = ({ cliques }: Replica): boolean =>
    cliques.some(({ object }) => conditionOf(object, BREACHED)?.status === "True");
  // Idle replicas update without a turn, which they would keep for as long as they do not fit.
  const inLine = outdated.filter((replica) => !isIdle(replica));
  const next = inLine.find(isBreached) ?? inLine[0];
  const currentlyUpdating = isBusy ? [turn] : next && [{ replicaIndex: next.index, updateStartedAt: timestamp(nowMs) }];
  const [cliques, groups] = [
    replicas.flatMap(({ standalone }) => standalone),
    replicas.flatMap((replica) => replica.groups),
  ];
  return {
    updateStartedAt: isOpen && !isNew ? before.updateStartedAt : timestamp(nowMs),
    updateEndedAt: currentlyUpdating || outdated.length > 0 ? undefined : timestamp(nowMs),
    currentlyUpdating,
    updatedPodCliquesCount: cliques.filter(isDone).length,
    totalPodCliquesCount: cliques.length,
    updatedPodCliqueScalingGroupsCount: groups.filter((group) =>
      group.replicas.every((own) => own.cliques.every(isDone)),
    ).length,
    totalPodCliqueScalingGroupsCount: groups.length,
  };
}
