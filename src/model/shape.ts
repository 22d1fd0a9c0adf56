import type { Claims } from "./claims.js";
import type { Taint } from "./node.js";
import { addTo, type Amounts, CPU, GPU, isExtended, isMemoryType, MEMORY, POD_SLOTS, raiseTo } from "./quantity.js";
import type { Selector } from "./selector.js";
import { WHOLE_GPU } from "./whole-gpu.js";

/** The kernel has a bit for each resource that a pod requests, and the pod slot is one of them. */
export const MAX_RESOURCES = 26;

export interface Container {
  readonly name: string;
  readonly kind: "init" | "sidecar" | "app";
  readonly requests: Amounts;
  readonly limits: Amounts;
}

export interface Toleration {
  /** Empty for every key. */
  readonly key: string;
  /** Undefined for every value. */
  readonly value: string | undefined;
  readonly effect: Taint["effect"] | undefined;
}

export interface NodeTerm {
  readonly labels: Selector;
  /** Requirements on the node's name. */
  readonly name: Selector;
}

/** A node must match one of the terms, as for a volume or for devices that are allocated. */
export interface Confinement {
  readonly terms: readonly NodeTerm[];
  /** Why the other nodes refuse the pod. */
  readonly reason: string;
}

/** The rules that depend on the node alone. */
export interface NodeRules {
  readonly selector: Selector;
  /** One of them must match, unless there are none to choose from at all. */
  readonly required: readonly NodeTerm[] | undefined;
  readonly preferred: readonly { readonly weight: number; readonly term: NodeTerm }[];
  readonly tolerations: readonly Toleration[];
  readonly confinements?: readonly Confinement[];
  /** The extended resources that it asks for, which `filterRulesOf` fills in. */
  readonly devices?: readonly string[];
}

export interface HostPort {
  readonly protocol: string;
  readonly port: number;
  /** Undefined for every address. */
  readonly address: string | undefined;
}

/** Selects other pods. The label keys take their values from the pod that has the term. */
export interface PodSelection {
  /** Undefined selects no pod. */
  readonly selector: Selector | undefined;
  readonly matchLabelKeys: readonly string[];
  readonly mismatchLabelKeys: readonly string[];
  /** With neither of these, the pod's own namespace. */
  readonly namespaces: readonly string[];
  readonly namespaceSelector: Selector | undefined;
  readonly topologyKey: string;
}

export interface Spread extends PodSelection {
  readonly hard: boolean;
  readonly maxSkew: number;
  readonly minDomains: number;
  readonly honoursNodeAffinity: boolean;
  readonly honoursTaints: boolean;
}

/** The rules that depend on other pods. */
export interface PodRules {
  readonly ports: readonly HostPort[];
  readonly affinity: readonly PodSelection[];
  readonly antiAffinity: readonly PodSelection[];
  /** A negative weight is anti-affinity. */
  readonly preferences: readonly { readonly weight: number; readonly term: PodSelection }[];
  readonly spreads: readonly Spread[];
}

export interface GpuShare {
  /** Of each GPU. For a share of memory it is an estimate, and for a pod that only keeps a GPU for its sharers, 0. */
  readonly thousandths: number;
  readonly memoryMiB?: number | undefined;
  /** How many different GPUs of one node. */
  readonly gpus: number;
}

/** Everything about a pod's spec that bears on where it can run. Pods with equal specs share one object. */
export interface Shape {
  /** In the order in which the kubelet admits them. */
  readonly containers: readonly Container[];
  /** What kube-scheduler charges the node, its pod slot included. */
  readonly requests: Amounts;
  /** What it takes of GPUs that it shares, beside its requests. */
  readonly gpuShare?: GpuShare | undefined;
  readonly claims?: Claims | undefined;
  /** Its CPU and memory are tied to zones whatever its class of service, as Koordinator's scheduler does. */
  readonly isAlwaysPinned?: boolean;
  /** Whether the CPU and memory managers serve it: Guaranteed, and without pod-level resources. */
  readonly exclusive: boolean;
  readonly nodeRules: NodeRules;
  readonly podRules: PodRules | undefined;
  /** Hard rules that the input is not enough to judge. */
  readonly unjudged: readonly string[];
  /** Why no pod of this shape is given a node, as in "cannot be read: ...". One that has a node holds its requests. */
  readonly fault?: string | undefined;
}

/** Sidecars run beside the app containers, and beside every init container that comes after them. */
export function containerTotal(containers: readonly Container[]): Map<string, number> {
  const running = new Map<string, number>();
  const peak = new Map<string, number>();
  for (const { kind, requests } of containers) {
    const total = kind === "init" ? new Map(running) : running;
    addTo(total, requests);
    raiseTo(peak, total);
  }
  return peak;
}

/** Whether some kubelet would tie any of it to zones. */
export function mayPin(shape: Shape): boolean {
  return shape.containers.some((container) =>
    [...container.requests.keys()].some((resource) => pinnedAmount(shape, container, resource) !== undefined),
  );
}

/** The requests, with any parts of GPUs and any devices that they leave out. */
export function usageOf({ requests, gpuShare, claims }: Shape): Amounts {
  if (!gpuShare && !claims?.usage.size) return requests;
  const usage = new Map(requests);
  if (gpuShare) addTo(usage, new Map([[GPU, gpuShare.gpus * inGpus(gpuShare.thousandths)]]));
  if (claims) addTo(usage, claims.usage);
  return usage;
}

/** Rounded down to a binary fraction, so that sums are exact. */
export function inGpus(thousandths: number): number {
  return Math.floor((thousandths / WHOLE_GPU) * 2 ** 30) / 2 ** 30;
}

export function podRequests(containers: readonly Container[], podLevel: Amounts, overhead: Amounts): Amounts {
  const total = new Map([...containerTotal(containers), ...podLevel]);
  addTo(total, overhead);
  return total.set(POD_SLOTS, 1);
}

/** What a kubelet that manages the resource would pin to zones for this container; undefined if nothing. */
export function pinnedAmount(shape: Shape, container: Container, resource: string): number | undefined {
  const amount = container.requests.get(resource);
  if (amount === undefined || isExtended(resource)) return amount;
  if (shape.isAlwaysPinned) return resource === CPU || resource === MEMORY ? amount : undefined;
  if (!shape.exclusive) return undefined;
  return isMemoryType(resource) || (resource === CPU && amount % 1000 === 0) ? amount : undefined;
}

/** The shape with a further node selector and further tolerations. */
export function withNodeRules(shape: Shape, selector: Selector, tolerations: readonly Toleration[]): Shape {
  const own = shape.nodeRules;
  return {
    ...shape,
    nodeRules: { ...own, selector: [...own.selector, ...selector], tolerations: [...own.tolerations, ...tolerations] },
  };
}

export function tolerates(tolerations: readonly Toleration[], taint: Taint): boolean {
  return tolerations.some(
    ({ key, value, effect }) =>
      (effect === undefined || effect === taint.effect) &&
      (key === "" || key === taint.key) &&
      (value === undefined || value === taint.value),
  );
}
