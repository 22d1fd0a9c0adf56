// What a pod's resource claims, and its requests for resources that DRA serves, ask of a node.
import { type Alternative, type Claim, claimOf, CLASS_RESOURCE, sharedAs, simpleClaim } from "../../model/claims.js";
import { compareText, getOrCreate } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import { isExtended } from "../../model/quantity.js";
import { labelOf } from "../../model/selector.js";
import type { Shape } from "../../model/shape.js";
import { type DeviceFilter, filterText } from "../claim-filter.js";
import { namespaceKind } from "../core/classes.js";
import { nodeKind } from "../core/node.js";
import type { DeviceReference, Needs } from "../core/pod-claims.js";
import type { Store } from "../kind.js";
import {
  type Allocation,
  CLAIM_LIMIT,
  type ClaimSpec,
  claimTemplateKind,
  type DeviceClass,
  deviceClassKind,
  resourceClaimKind,
} from "./claim.js";
import { resourceSliceKind } from "./slice.js";

const DRA_KINDS = [deviceClassKind, resourceSliceKind, resourceClaimKind, claimTemplateKind] as const;
const ADMIN_ACCESS = "resource.kubernetes.io/admin-access";

export function addDeviceNeeds(needs: Needs, references: readonly DeviceReference[], namespace: string): void {
  const { store } = needs;
  if (references.length > 0 && needs.lacks(DRA_KINDS)) return needs.leaveOut("DRA resource claims");
  for (const { name, claimName, templateName } of references) {
    const id = claimName && `${namespace}/${claimName}`;
    const claim = id === undefined ? undefined : store.all(resourceClaimKind).get(id);
    // A dump may lack the claims that were made from templates, and a watch may be behind.
    const spec = claim?.spec ?? store.all(claimTemplateKind).get(`${namespace}/${templateName}`);
    const allocation = claim?.allocation ?? (id && !claim?.isPrivate ? needs.facts?.promisedTo(id) : undefined);
    if (!spec) needs.waitFor(id, `could not serve claim ${name}: ${missing(claimName, templateName)} is not found`);
    else if (claim?.terminating && !needs.isBound)
      needs.waitFor(id, `could not serve claim ${name}: it is being deleted`);
    else if (id && claim?.isPlanned && allocation && !needs.isBound && needs.facts?.clashes(id, allocation.devices))
      needs.waitFor(id, `could not serve claim ${name}: another claim has been allocated one of its devices`);
    else if (allocation) addAllocated(needs, name, spec, allocation, !!claim?.isPrivate);
    else addClaim(needs, name, spec, namespace, claim && !claim.isPrivate ? id : undefined);
  }
}

function missing(claimName: string | undefined, templateName: string | undefined): string {
  return templateName === undefined ? `ResourceClaim ${claimName}` : `ResourceClaimTemplate ${templateName}`;
}

function addAllocated(needs: Needs, name: string, spec: ClaimSpec, allocation: Allocation, isPrivate: boolean): void {
  const requests = spec.requests.flatMap(({ alternatives }) => alternatives);
  if (allocation.nodes) needs.confine(allocation.nodes, `node(s) did not reach the devices of claim ${name}`);
  for (const device of allocation.devices) {
    needs.allocated.push({ claim: name, ...device });
    const className = requests.find((request) => request.name === device.request)?.className;
    const deviceClass = needs.store.all(deviceClassKind).get(className ?? "");
    if (!deviceClass || device.adminAccess) continue;
    const isRequested = needs.isBound && isPrivate && !device.consumedCapacity;
    countDevices(needs, deviceClass, 1, isRequested);
  }
}

function addClaim(needs: Needs, name: string, spec: ClaimSpec, namespace: string, shared: string | undefined): void {
  const { store } = needs;
  const classes = store.all(deviceClassKind);
  const requests = spec.requests.flatMap(({ alternatives }) => alternatives);
  const unknown = requests.find(({ className }) => !classes.has(className));
  if (unknown)
    return needs.waitFor(undefined, `could not serve claim ${name}: DeviceClass ${unknown.className} is not found`);
  const labels = store.all(namespaceKind).get(namespace);
  if (labels && labelOf(labels, ADMIN_ACCESS) !== "true" && requests.some(({ isAdmin }) => isAdmin))
    return needs.waitFor(
      undefined,
      `could not serve claim ${name}: admin access needs the namespace label ${ADMIN_ACCESS}`,
    );

  const claim = getOrCreate(store.derived(deviceClassKind, noClaims), spec, () => claimFor(spec, classes));
  for (const { alternatives } of claim.requests) {
    for (const { filter, name: request } of alternatives) {
      const fault = needs.isBound ? undefined : needs.facts?.faultOf(filter, needs.shape.nodeRules);
      if (fault) return needs.waitFor(undefined, `could not serve request ${request} of claim ${name}: ${fault}`);
    }
  }
  const resourceOf = (className: string): string => columnOf(classes.get(className) as DeviceClass, store);
  const named = spec.requests.map(({ name, alternatives }, r) => ({
    name,
    alternatives: alternatives.map(({ className }, a) => ({
      ...(claim.requests[r]?.alternatives[a] as Alternative),
      resource: resourceOf(className),
    })),
  }));
  needs.claims.push({ ...(shared === undefined ? claim : sharedAs(claim, shared)), name, requests: named });
  for (const { alternatives } of spec.requests) {
    const [first] = alternatives;
    if (!first || first.isAdmin) continue;
    // Only then is the number of free devices of the class a bound on what the request can get.
    const isRequested =
      shared === undefined && alternatives.length === 1 && first.count > 0 && first.tolerations.length === 0;
    countDevices(needs, classes.get(first.className) as DeviceClass, first.count || CLAIM_LIMIT, isRequested);
  }
}

function noClaims(): WeakMap<ClaimSpec, Claim> {
  return new WeakMap();
}

function claimFor({ requests, constraints }: ClaimSpec, classes: ReadonlyMap<string, DeviceClass>): Claim {
  return claimOf({
    type: "devices",
    name: "",
    constraints: constraints.map(({ attribute, isDistinct }) => ({ attribute, isDistinct })),
    requests: requests.map((request) => ({
      name: request.name,
      alternatives: request.alternatives.map(
        ({ name, className, selectors, count, tolerations, capacity, isAdmin }) => ({
          name,
          count,
          isAdmin,
          filter: filterText({
            ...classFilter(classes.get(className) as DeviceClass, selectors),
            ...{ tolerations, capacity, isAll: count === 0 },
          }),
          constraints: constraints.flatMap(({ requests: names }, index) =>
            names.length === 0 || names.includes(request.name) || names.includes(name) ? index : [],
          ),
        }),
      ),
    })),
  });
}

export function classFilter({ selectors }: DeviceClass, more: readonly string[] = []): DeviceFilter {
  return { type: "device", selectors: [...selectors, ...more], tolerations: [], capacity: [], isAll: false };
}

/** A quota knows a class's devices by its extended resource, if it has one. */
function countDevices(needs: Needs, deviceClass: DeviceClass, count: number, isRequested: boolean): void {
  const column = columnOf(deviceClass, needs.store);
  const known = extendedNameOf(deviceClass, needs.store) ?? column;
  const isCounted = isRequested && needs.request(column, count, filterText(classFilter(deviceClass)));
  if (!isCounted || known !== column) needs.use(known, count);
}

/** Where device plugins serve the extended resource too, their devices are not the class's. */
function columnOf(deviceClass: DeviceClass, store: Store): string {
  const extended = extendedNameOf(deviceClass, store);
  return extended === undefined || store.derived(nodeKind, servedByPlugins).has(extended)
    ? CLASS_RESOURCE + deviceClass.name
    : extended;
}

function extendedNameOf(deviceClass: DeviceClass, store: Store): string | undefined {
  const { extendedResource = "" } = deviceClass;
  return classesByResource(store).get(extendedResource) === deviceClass ? extendedResource : undefined;
}

function servedByPlugins(nodes: ReadonlyMap<string, Node>): Set<string> {
  const names = new Set<string>();
  for (const { allocatable } of nodes.values())
    for (const [name, amount] of allocatable) if (amount > 0) names.add(name);
  return names;
}

/** By every name that a class answers to. */
export function classesByResource(store: Store): ReadonlyMap<string, DeviceClass> {
  return store.derived(deviceClassKind, byResource);
}

/** Of classes that name one extended resource, the newest has it. */
function byResource(classes: ReadonlyMap<string, DeviceClass>): Map<string, DeviceClass> {
  const oldestFirst = [...classes.values()].sort(
    (a, b) => (a.createdMs === b.createdMs ? 0 : a.createdMs - b.createdMs) || compareText(b.name, a.name),
  );
  return new Map(
    oldestFirst.flatMap((one) =>
      [CLASS_RESOURCE + one.name, one.extendedResource].flatMap((name) => (name ? [[name, one] as const] : [])),
    ),
  );
}

export function asksForClass({ requests }: Shape, store: Store): boolean {
  if (store.all(deviceClassKind).size === 0) return false;
  const classes = classesByResource(store);
  for (const [resource, amount] of requests)
    if (amount > 0 && isExtended(resource) && classes.has(resource)) return true;
  return false;
}

/** `madeClaim` is the claim that a scheduler has made for these requests. It counts in their place once it is allocated. */
export function addExtendedNeeds(needs: Needs, madeClaim: string | undefined): void {
  const { store, shape } = needs;
  if (!asksForClass(shape, store) || store.all(resourceClaimKind).get(madeClaim ?? "")?.allocation) return;
  for (const [resource, amount] of shape.requests) {
    const deviceClass = amount > 0 ? classesByResource(store).get(resource) : undefined;
    if (!deviceClass) continue;
    const mayBePlugins = store.derived(nodeKind, servedByPlugins).has(resource);
    const filter = filterText({ ...classFilter(deviceClass), ...(mayBePlugins && { unlessAllocatable: resource }) });
    needs.request(resource, 0, filter);
    needs.claims.push(simpleClaim("extended resource", resource, filter, amount));
  }
}
