// Connects the PodCliqueSet controllers to the caches.
import { isDeepStrictEqual } from "node:util";
import { type Action, syncStatus } from "../controller/actions.js";
import type { Manager } from "../controller/manager.js";
import { SET_LABEL, SET_REPLICA_LABEL } from "../formats/gangs/grove.js";
import { type ApiKind, type ApiObject, idOf } from "../kube/objects.js";
import { type ApiPod, POD, slimPod } from "../kube/pods.js";
import {
  SERVICE_ACCOUNT,
  BINDING,
  type BindingObject,
  CLAIM,
  CLAIM_TEMPLATE,
  type ClaimSpec,
  CLIQUE,
  type CliqueObject,
  type GroupObject,
  MANAGED_BY,
  ROLE,
  ROLE_BINDING,
  SCALING_GROUP,
  SET,
  type SetObject,
} from "./api.js";
import { type Child, finalizerOf } from "./children.js";
import { type Definition, definitionOf } from "./definition.js";
import { groveGuard } from "./grove-guard.js";
import type { WorkloadSettings } from "./pods.js";
import { reconcileReplica, REPLICA_KINDS, type ReconcileContext } from "./reconcile-replica.js";
import { reconcileSet } from "./reconcile-set.js";
import { type Replica, replicaOf } from "./replica.js";

const [[MANAGER_LABEL, MANAGER] = ["", ""]] = Object.entries(MANAGED_BY);
/** A create counts as refused after this many failures in a row. One or two are mostly races. */
const REFUSED_AFTER = 3;
const [REPLICA_DEBOUNCE_MS, SET_DEBOUNCE_MS] = [20, 250];

export function addWorkloadControllers(manager: Manager, settings: WorkloadSettings): void {
  const { caches } = manager.deps;
  const [sets, bindings] = [caches.of<SetObject>(SET), caches.of<BindingObject>(BINDING)];
  const templates = caches.of<ApiObject & { spec: ClaimSpec }>(CLAIM_TEMPLATE);
  caches.of<ApiPod>(POD, { slim: slimPod });
  const managed = { selectors: { labelSelector: `${MANAGER_LABEL}=${MANAGER}` } };
  const indexed = (
    kinds: readonly ApiKind[],
    keyOf: (child: Child) => string | undefined,
  ): ((key: string) => (kind: ApiKind) => Child[]) => {
    const indexes = new Map(kinds.map((kind) => [kind, caches.of<Child>(kind, managed).index(keyOf)]));
    return (key) => (kind) => indexes.get(kind)?.(key) ?? [];
  };
  const setKinds = [SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CLAIM];
  const ofReplica = indexed([...REPLICA_KINDS, POD], replicaKeyOf);
  const ofSet = indexed(setKinds, (child) => (replicaKeyOf(child) ? undefined : setKeyOf(child)));
  const unlessGroveRuns = groveGuard(manager);
  const contextAt = (nowMs: number): ReconcileContext => ({
    bindings: [...bindings.values()],
    claimTemplates: (id) => templates.get(id)?.spec,
    settings,
    nowMs,
  });
  const everySet = (): SetObject[] => [...sets.values()];

  manager.add("podcliqueset", ({ watch }) => {
    watch(sets, idOf);
    for (const kind of [...setKinds, CLIQUE, SCALING_GROUP]) watch(caches.of(kind), setKeyOf, SET_DEBOUNCE_MS);
    for (const cache of [caches.of(BINDING), caches.of(CLAIM_TEMPLATE)])
      watch(cache, () => everySet().map(idOf), SET_DEBOUNCE_MS);
    return {
      reconcile: unlessGroveRuns((key, nowMs) => {
        const set = sets.get(key);
        if (!set) return [];
        const replicasOf = (definition: Definition): Replica[] =>
          replicaKeysOf(set).map((own, index) => {
            const [cliques, groups] = [
              ofReplica(own)(CLIQUE) as CliqueObject[],
              ofReplica(own)(SCALING_GROUP) as GroupObject[],
            ];
            return replicaOf(set, definition, index, { cliques, groups, pods: [] });
          });
        return reconcileSet(set, ofSet(key), replicasOf, contextAt(nowMs));
      }),
    };
  });

  manager.add("podcliqueset-replica", ({ watch }) => {
    const relevantFields = ({ metadata: { resourceVersion, ...metadata }, status }: SetObject): unknown => [
      metadata,
      status?.currentGenerationHash,
      status?.updateProgress?.currentlyUpdating,
    ];
    watch(sets, replicaKeysOf, 0, (before, after) => !isDeepStrictEqual(relevantFields(before), relevantFields(after)));
    for (const kind of [...REPLICA_KINDS, POD]) watch(caches.of(kind), replicaKeyOf, REPLICA_DEBOUNCE_MS);
    for (const cache of [caches.of(BINDING), caches.of(CLAIM_TEMPLATE)])
      watch(cache, () => everySet().flatMap(replicaKeysOf), SET_DEBOUNCE_MS);
    return {
      reconcile: unlessGroveRuns((key, nowMs, failures) => {
        const [id = "", index] = key.split(" ");
        const set = sets.get(id);
        const isLive = set && !set.metadata.deletionTimestamp && set.metadata.finalizers?.includes(finalizerOf(SET));
        const definition = isLive ? definitionOf(set) : "";
        return reconcileReplica(
          set && typeof definition !== "string" ? { set, definition } : undefined,
          Number(index),
          ofReplica(key),
          { ...contextAt(nowMs), isRefused: failures >= REFUSED_AFTER },
        );
      }),
    };
  });

  manager.add("clustertopologybinding", ({ watch }) => {
    watch(bindings, idOf);
    const observe = (binding: BindingObject | undefined): Action[] =>
      binding ? syncStatus(BINDING, binding, { observedGeneration: binding.metadata.generation }) : [];
    return { reconcile: unlessGroveRuns((key) => observe(bindings.get(key))) };
  });
}

function setKeyOf({ metadata: { namespace, labels } }: ApiObject): string | undefined {
  return labels?.[MANAGER_LABEL] === MANAGER && labels[SET_LABEL] ? `${namespace}/${labels[SET_LABEL]}` : undefined;
}

function replicaKeyOf(child: ApiObject): string | undefined {
  const [set, index = ""] = [setKeyOf(child), child.metadata.labels?.[SET_REPLICA_LABEL]];
  return set && /^\d+$/.test(index) ? `${set} ${index}` : undefined;
}

function replicaKeysOf(set: SetObject): string[] {
  const definition = definitionOf(set);
  return Array.from(
    { length: typeof definition === "string" ? 0 : definition.spec.replicas },
    (_, index) => `${idOf(set)} ${index}`,
  );
}
