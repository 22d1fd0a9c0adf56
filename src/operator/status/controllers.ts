// Each status follows from one object and a set of pods.
import type { Write } from "../../controller/actions.js";
import type { Cache } from "../../controller/cache.js";
import type { Manager } from "../../controller/manager.js";
import { POD_GROUP_LABEL } from "../../formats/gangs/coscheduling.js";
import { POD_GANG_LABEL } from "../../formats/gangs/grove.js";
import { type ApiObject, idOf } from "../../kube/objects.js";
import { type ApiPod, POD, slimPod } from "../../kube/pods.js";
import { POD_GANG, type PodGang } from "../../workloads/api.js";
import { reconcilePodGang } from "./pod-gang.js";
import { POD_GROUP, type PodGroup, reconcilePodGroup } from "./pod-group.js";
import { ELASTIC_QUOTA, type ElasticQuota, reconcileQuota } from "./quota.js";
import { RefusalEvents } from "./refusal-events.js";

/** With this delay, a gang that starts costs a few writes, and not one for each pod. */
const DEBOUNCE_MS = 250;

export function addStatusControllers(manager: Manager): void {
  const { caches } = manager.deps;
  const pods = caches.of<ApiPod>(POD, { slim: slimPod });
  const add = <T extends ApiObject>(
    cache: Cache<T>,
    [keyOf, keyOfPod]: [(object: T) => string | undefined, (pod: ApiPod) => string | undefined],
    reconcile: (object: T, pods: readonly ApiPod[], nowMs: number) => Write[],
  ): void => {
    const [objectsOf, podsOf] = [cache.index(keyOf), pods.index(keyOfPod)];
    manager.add(`${cache.kind.name.toLowerCase()}-status`, ({ watch }) => {
      watch(cache, keyOf, DEBOUNCE_MS);
      watch(pods, keyOfPod, DEBOUNCE_MS);
      return { reconcile: (key, nowMs) => objectsOf(key).flatMap((object) => reconcile(object, podsOf(key), nowMs)) };
    });
  };
  const named =
    (label: string) =>
    ({ metadata: { namespace, labels } }: ApiPod): string | undefined =>
      labels?.[label] && `${namespace}/${labels[label]}`;
  const namespaceOf = ({ metadata }: ApiObject): string | undefined => metadata.namespace;

  add(caches.of<PodGroup>(POD_GROUP), [idOf, named(POD_GROUP_LABEL)], reconcilePodGroup);
  add(caches.of<PodGang>(POD_GANG), [idOf, named(POD_GANG_LABEL)], reconcilePodGang);
  const [gangs, podsOfGang, refusals] = [
    caches.of<PodGang>(POD_GANG),
    pods.index(named(POD_GANG_LABEL)),
    new RefusalEvents(),
  ];
  manager.add("podgang-events", ({ watch }) => {
    watch(gangs, idOf, DEBOUNCE_MS);
    watch(pods, named(POD_GANG_LABEL), DEBOUNCE_MS);
    return { reconcile: (key, nowMs) => refusals.reconcile(key, gangs.get(key), podsOfGang(key), nowMs) };
  });
  add(
    caches.of<ElasticQuota>(ELASTIC_QUOTA),
    [namespaceOf, (pod) => (pod.status?.phase === "Running" ? namespaceOf(pod) : undefined)],
    reconcileQuota,
  );
}
