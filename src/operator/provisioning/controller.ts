// Asks Cluster Autoscaler for nodes, which it never adds by itself for a pod that has a scheduling gate.
import type { Cache } from "../../controller/cache.js";
import type { Manager } from "../../controller/manager.js";
import { type ApiObject, type Reference, referenceTo } from "../../kube/objects.js";
import { type ApiPod, POD } from "../../kube/pods.js";
import { type PodView, viewOf } from "../placement/pods.js";
import type { Answer } from "../placement/state.js";
import { reconcile } from "./reconcile.js";
import { type ApiRequest, POD_TEMPLATE, PROVISIONING, REQUEST } from "./request.js";

const DEBOUNCE_MS = 250;

interface Placement {
  readonly pods: Cache<ApiPod>;
  readonly answerFor: (gangKey: string) => Answer | undefined;
  readonly groupOf: (pod: PodView) => Reference | undefined;
}

/** A key is a namespace and a gang key, so that an object which names another tenant's gang bears on nothing. */
export function addProvisioning(manager: Manager, { pods, answerFor, groupOf }: Placement): void {
  const { caches, log } = manager.deps;
  const own = { selectors: { labelSelector: PROVISIONING }, optional: true };
  const [requests, templates] = [caches.of<ApiRequest>(REQUEST, own), caches.of(POD_TEMPLATE, own)];
  const keyOf = ({ metadata }: ApiObject): string => `${metadata.namespace} ${metadata.annotations?.[PROVISIONING]}`;
  const keyOfPod = (pod: ApiPod): string | undefined =>
    viewOf(pod).stage === "gated" ? `${pod.metadata.namespace} ${viewOf(pod).key}` : undefined;
  const [requestsOf, templatesOf, podsOf] = [requests.index(keyOf), templates.index(keyOf), pods.index(keyOfPod)];
  let hasWarned = false;

  manager.add("provisioning", ({ watch }) => {
    watch(pods, keyOfPod, DEBOUNCE_MS);
    watch(requests, keyOf);
    watch(templates, keyOf);
    return {
      reconcile(key, nowMs) {
        const [gangKey, gated] = [key.slice(key.indexOf(" ") + 1), podsOf(key).map(viewOf)];
        const isServed = requests.isServed() && templates.isServed();
        if (!isServed && !hasWarned)
          log.warn("no nodes can be asked for: ProvisioningRequests are not installed in version v1, or not granted");
        hasWarned = !isServed;
        const [first] = gated;
        return reconcile({
          gangKey,
          gated,
          answer: isServed ? answerFor(gangKey) : undefined,
          requests: requestsOf(key),
          templates: templatesOf(key),
          regarding: first && (groupOf(first) ?? referenceTo(POD, first.raw)),
          nowMs,
        });
      },
    };
  });
}
