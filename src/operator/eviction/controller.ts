// Carries out the deletions that gate placement and the plugin have marked pods for.
import { remove } from "../../controller/actions.js";
import type { Cache } from "../../controller/cache.js";
import type { Manager } from "../../controller/manager.js";
import { idOf } from "../../kube/objects.js";
import type { KindRow } from "../../model/kind-row.js";
import { type ApiPod, POD } from "../../kube/pods.js";
import { isMarkedForDeletion } from "../placement/disruption.js";
import { keyOf, Owners, requeuedMs } from "./owners.js";
import { deleteUncounted, reconcile } from "./reconcile.js";

const DEBOUNCE_MS = 20;

/** Without `requeues`, the pods are simply deleted. A key is a workload's, or the id of a pod that has none. */
export function addEviction(
  manager: Manager,
  pods: Cache<ApiPod>,
  requeues: boolean,
  kinds?: readonly KindRow[],
): Owners | undefined {
  const { caches, clock } = manager.deps;
  const owners = requeues ? new Owners(caches, pods, kinds) : undefined;
  const markedAt = new WeakMap<ApiPod, number>();
  pods.onChange((before, after) => {
    if (after && isMarkedForDeletion(after)) markedAt.set(after, (before && markedAt.get(before)) ?? clock.now());
  });

  manager.add<string>("eviction", ({ watch, wake }) => {
    watch(pods, (pod) => (isMarkedForDeletion(pod) ? idOf(pod) : undefined));
    watch(
      pods,
      (pod) => {
        const owner = owners?.above(pod);
        return owner && requeuedMs(owner) !== undefined ? keyOf(owner) : undefined;
      },
      DEBOUNCE_MS,
    );
    for (const cache of owners?.caches.values() ?? [])
      watch(cache, (owner) => (requeuedMs(owner) === undefined ? undefined : keyOf(owner)));
    return {
      reconcile(key, nowMs) {
        const [pod, owner] = [pods.get(key), owners?.named(key)];
        if (owner) {
          const markedMs = (marked: ApiPod): number => markedAt.get(marked) ?? 0;
          return reconcile({ owner, pods: owners?.podsBelow(owner) ?? [], markedMs, nowMs });
        }
        if (!pod || !isMarkedForDeletion(pod)) return [];
        const above = owners?.above(pod);
        return above ? [{ type: "call", call: keyOf(above) }] : [requeues ? deleteUncounted(pod) : remove(POD, pod)];
      },
      perform(_, workload) {
        wake(workload, DEBOUNCE_MS);
        return Promise.resolve("unchanged");
      },
    };
  });
  return owners;
}
