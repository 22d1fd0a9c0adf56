// Connects gate placement to the caches and the service's news.
import type { Manager } from "../../controller/manager.js";
import { nodeKind } from "../../formats/core/node.js";
import { Field } from "../../formats/field.js";
import { POD_GROUP_LABEL } from "../../formats/gangs/coscheduling.js";
import { POD_GANG_LABEL } from "../../formats/gangs/grove.js";
import { readMeta } from "../../formats/meta.js";
import { apiKind, type ApiObject, controllerOf, type Reference, referenceTo } from "../../kube/objects.js";
import { type ApiPod, POD, slimPod } from "../../kube/pods.js";
import { compareText, getOrCreate } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import type { Link } from "../../wire/link.js";
import { CLAIM, POD_GANG } from "../../workloads/api.js";
import { addEviction } from "../eviction/controller.js";
import { addMoves } from "../moves/controller.js";
import { addProvisioning } from "../provisioning/controller.js";
import { POD_GROUP } from "../status/pod-group.js";
import type { ApiClaim } from "./allocations.js";
import { Caller } from "./calls.js";
import { addClaimController } from "./claims.js";
import { CONFIG_MAP, PLAN_LABEL, planIn, planName, type PlanObject } from "./plans.js";
import { type PodView, viewOf } from "./pods.js";
import { reconcile } from "./reconcile.js";
import { Retries } from "./retries.js";
import type { Answer, Call, PlacementSettings } from "./state.js";

const NODE = apiKind("v1", "Node");
const DEBOUNCE_MS = 20;

export function addPlacement(manager: Manager, link: Link, settings: PlacementSettings): void {
  const { caches, clock, log } = manager.deps;
  const pods = caches.of<ApiPod>(POD, { slim: slimPod });
  const nodes = caches.of(NODE, { slim: slimNode });
  const plans = caches.of<PlanObject>(CONFIG_MAP, {
    namespace: settings.namespace,
    selectors: { labelSelector: PLAN_LABEL },
  });
  const claims = caches.of<ApiClaim>(CLAIM, { optional: true });
  const groups = [
    [POD_GANG_LABEL, caches.of(POD_GANG)],
    [POD_GROUP_LABEL, caches.of(POD_GROUP)],
  ] as const;
  const keyOf = (pod: ApiPod): string | undefined => viewOf(pod).key;
  const podsOf = pods.index(keyOf);
  const caller = new Caller(link, clock, log);

  const groupOf = ({ raw }: PodView): Reference | undefined => {
    const { namespace, labels } = raw.metadata;
    for (const [label, cache] of groups) {
      const group = cache.get(`${namespace}/${labels?.[label] ?? ""}`);
      if (group) return referenceTo(cache.kind, group);
    }
    const owner = controllerOf(raw);
    return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid, namespace };
  };

  const inQueueOrder = (keys: readonly string[]): string[] =>
    keys
      .flatMap((key) =>
        podsOf(key)
          .slice(0, 1)
          .map((pod) => ({ key, pod })),
      )
      .sort((a, b) => compareQueueOrder(a.pod, b.pod))
      .map(({ key }) => key);

  const answerFor = (key: string): Answer | undefined => {
    const answer = caller.states.get(key)?.answer;
    return answer?.epoch === link.epoch ? answer : undefined;
  };
  addClaimController(manager, { pods, claims }, answerFor);
  const owners = addEviction(manager, pods, settings.requeue ?? true, settings.kinds);
  if (settings.provisionNodes) addProvisioning(manager, { pods, answerFor, groupOf });
  manager.add<Call>("placement", ({ wake, watch }) => {
    watch(pods, keyOf, DEBOUNCE_MS);
    watch(plans, (object) => planIn(object)?.key);
    const retries = new Retries(caller, clock, wake, inQueueOrder);
    let connected = { epoch: link.epoch, sinceMs: clock.now() };
    const connectedMs = (): number => {
      if (connected.epoch !== link.epoch) connected = { epoch: link.epoch, sinceMs: clock.now() };
      return connected.sinceMs;
    };
    link.onNews = (news) => {
      connectedMs();
      retries.hear(news);
      if (!news.everything) return;
      for (const pod of pods.values()) if (viewOf(pod).stage === "gated") retries.add(keyOf(pod) ?? "");
      // Plans are reasserted at once, within a new leader's grace period.
      for (const [key, { sinceMs }] of caller.states) if (sinceMs !== undefined) wake(key);
    };
    return {
      reconcile(key, nowMs) {
        const [state, planObject] = [caller.states.get(key) ?? {}, plans.get(`${settings.namespace}/${planName(key)}`)];
        return reconcile({
          key,
          pods: podsOf(key).sort(compareQueueOrder).map(viewOf),
          planObject,
          plan: planObject && planIn(planObject),
          state,
          answer: state.answer?.epoch === link.epoch ? state.answer : undefined,
          isConnected: link.epoch !== undefined,
          connectedMs: connectedMs(),
          nowMs,
          settings,
          podNamed: (id) => maybe(pods.get(id), viewOf),
          nodeNamed: (name) => maybe(nodes.get(name), readNode),
          claimNamed: claims.isServed() ? (id) => claims.get(id) : undefined,
          groupOf,
        });
      },
      perform(key, call) {
        if (call.type !== "place") return caller.perform(key, call);
        if (!call.reasserts && awaitsMoves?.()) return Promise.resolve("stale");
        return retries.duringPlace(key, () => caller.perform(key, call));
      },
      reset: () => caller.states.clear(),
    };
  });
  const { moves, namespace } = settings;
  const awaitsMoves = moves && addMoves(manager, { pods, plans, owners, link, namespace }, moves);
}

function compareQueueOrder(a: ApiPod, b: ApiPod): number {
  return (
    (b.spec.priority ?? 0) - (a.spec.priority ?? 0) ||
    compareText(a.metadata.creationTimestamp ?? "", b.metadata.creationTimestamp ?? "") ||
    a.metadata.name.length - b.metadata.name.length ||
    compareText(a.metadata.name, b.metadata.name)
  );
}

function maybe<T, U>(value: T | undefined, change: (value: T) => U): U | undefined {
  return value === undefined ? undefined : change(value);
}

function slimNode({
  metadata,
  spec,
  status,
}: ApiObject & { spec?: unknown; status?: { conditions?: unknown } }): ApiObject {
  const slim = { metadata, spec, status: { conditions: status?.conditions } };
  return slim;
}

const readNodes = new WeakMap<ApiObject, Node>();

function readNode(node: ApiObject): Node {
  return getOrCreate(readNodes, node, () => nodeKind.read(new Field(node), readMeta(new Field(node), false, 0)));
}
