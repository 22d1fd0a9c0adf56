// What a client writes into a pod's resource claims, so that its scheduler keeps the devices that were planned.
import { randomUUID } from "node:crypto";
import type { DeviceReference } from "../formats/core/pod-claims.js";
import { termForNode } from "../formats/core/node-rules.js";
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import {
  type Allocation,
  type ClaimSpec,
  claimTemplateKind,
  deviceClassKind,
  type DeviceToleration,
  resourceClaimKind,
} from "../formats/devices/claim.js";
import type { PublishedDevice } from "../formats/devices/slice.js";
import { deviceKeyOf } from "../model/claims.js";
import { groupBy } from "../model/collections.js";
import type { Placement } from "../model/results.js";
import type { Requirement } from "../model/selector.js";
import type { ClusterView } from "../state/view.js";

export interface PlannedClaim {
  /** The name of the entry in the pod's `resourceClaims`. */
  readonly name: string;
  readonly devices: Allocation["devices"];
  /** `status.allocation` as JSON, without the claim's own config. */
  readonly text: string;
}

/** Extended resources are left out, since a scheduler deletes a claim that it has not made for them itself. */
export function plannedClaimsOf(pod: Member, { node, devices = [] }: Placement, view: ClusterView): PlannedClaim[] {
  return (pod.references?.devices ?? []).flatMap((reference) => {
    const { name, claimName, templateName } = reference;
    const claim = view.objects.all(resourceClaimKind).get(`${pod.namespace}/${claimName}`);
    const spec = claim?.spec ?? view.objects.all(claimTemplateKind).get(`${pod.namespace}/${templateName}`);
    const own = devices.flatMap(({ claim: entry, ...device }) => (entry === name ? device : []));
    if (!spec || own.length === 0 || (claim?.allocation && !isRevocable(pod.namespace, reference, view))) return [];
    return { name, devices: own, text: JSON.stringify(allocationOf(spec, own, node, view)) };
  });
}

/** Whether an allocation ties the pod down that its writer will take back if the pod is refused. */
export function hasPlannedClaim({ meta, references }: PodObject, view: ClusterView): boolean {
  return !!references?.devices.some((reference) => isRevocable(meta.namespace, reference, view));
}

function isRevocable(namespace: string, { claimName }: DeviceReference, { objects, occupants }: ClusterView): boolean {
  const id = `${namespace}/${claimName}`;
  const claim = objects.all(resourceClaimKind).get(id);
  const isBound = (user: Member): boolean => objects.all(podKind).get(user.id)?.nodeName !== undefined;
  return !!claim?.allocation && !!claim.isPlanned && !occupants.usersOf(id).some(isBound);
}

function allocationOf(spec: ClaimSpec, devices: Allocation["devices"], node: string, view: ClusterView): object {
  const requests = spec.requests
    .flatMap(({ alternatives }) => alternatives)
    .filter(({ name }) => devices.some(({ request }) => request === name));
  const published = devices.map((id) => view.devices.poolOf(id)?.devices.get(deviceKeyOf(id))?.published);
  const results = devices.map((device, index) => {
    const { tolerations = [] } = requests.find(({ name }) => name === device.request) ?? {};
    return {
      ...device,
      ...published[index]?.conditions,
      // The controller that evicts for taints reads the tolerations here.
      tolerations: tolerations.length > 0 ? tolerations.map(tolerationOf) : undefined,
      shareID: published[index]?.description.allowMultipleAllocations ? randomUUID() : undefined,
    };
  });
  const config = [...groupBy(requests, ({ className }) => className)].flatMap(([className, own]) =>
    (view.objects.all(deviceClassKind).get(className)?.config ?? []).map((entry) => ({
      ...entry,
      source: "FromClass",
      requests: own.map(({ name }) => name),
    })),
  );
  return {
    devices: { results, config },
    nodeSelector: selectorFor(published, node),
    // A scheduler's wait for the conditions runs from this time.
    allocationTimestamp: published.some((device) => device?.conditions) ? new Date().toISOString() : undefined,
  };
}

function tolerationOf({ key, value, effect, seconds }: DeviceToleration): object {
  return { key, operator: value === undefined ? "Exists" : "Equal", value, effect, tolerationSeconds: seconds };
}

/** A slice's selector has one term, so the nodes that reach all the devices meet all of theirs. */
function selectorFor(devices: readonly (PublishedDevice | undefined)[], node: string): object | undefined {
  const terms = devices.flatMap((device) => (!device || device.bindsToNode ? termForNode(node) : (device.reach ?? [])));
  const distinct = (all: Requirement[]): Requirement[] => [
    ...new Map(all.map((one) => [JSON.stringify(one), one])).values(),
  ];
  const matchFields = distinct(terms.flatMap(({ name }) => name));
  const matchExpressions = distinct(terms.flatMap(({ labels }) => labels));
  return terms.length > 0 ? { nodeSelectorTerms: [{ matchFields, matchExpressions }] } : undefined;
}
