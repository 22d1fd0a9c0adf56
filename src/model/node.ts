import type { Amounts } from "./quantity.js";
import type { Labels } from "./selector.js";

export const HOSTNAME = "kubernetes.io/hostname";

export const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;

export interface Taint {
  readonly key: string;
  readonly value: string;
  readonly effect: (typeof TAINT_EFFECTS)[number];
}

export interface Node {
  readonly name: string;
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  readonly cordoned: boolean;
  readonly ready: boolean;
  readonly allocatable: Amounts;
  /** In thousandths, reserved CPUs included. */
  readonly cpuCapacity: number;
  readonly numa: NumaLayout | undefined;
  /** The node's NodeResourceTopology cannot be read, so nothing is sure to start there. */
  readonly hasUnreadableReport?: boolean | undefined;
  /** Devices that the node has and its report has yet to list, so that no pod that asks for one is sure to start. */
  readonly awaitedDevices?: readonly string[] | undefined;
}

export const NUMA_POLICIES = ["none", "best-effort", "restricted", "single-numa-node"] as const;
export const NUMA_SCOPES = ["container", "pod"] as const;

/** What a node's exporter says about its topology manager and its zones. */
export interface NumaLayout {
  readonly policy: (typeof NUMA_POLICIES)[number];
  readonly scope: (typeof NUMA_SCOPES)[number];
  /** In ascending order of id. */
  readonly zones: readonly Zone[];
  /** Of the pods that were on the node when it was measured: all of them, or only those with exclusive resources. */
  readonly fingerprint?: { readonly value: string; readonly exclusiveOnly: boolean } | undefined;
  /** For a report without a fingerprint: when the API server last stored a change to it, to the second. */
  readonly writtenMs?: number;
  /** What running pods' init containers have left over is no longer counted as available, as it is in a report. */
  readonly countsLeftovers?: boolean;
}

export interface Zone {
  readonly id: number;
  readonly resources: readonly ZoneResource[];
  /** To other zones, by their id. */
  readonly distances: ReadonlyMap<number, number> | undefined;
}

export interface ZoneResource {
  readonly name: string;
  readonly capacity: number;
  readonly allocatable: number;
  readonly available: number;
}

/** The node as it would be with no pod on it. */
export function emptied(node: Node): Node {
  if (!node.numa) return node;
  const zones = node.numa.zones.map((zone) => ({
    ...zone,
    resources: zone.resources.map((resource) => ({ ...resource, available: resource.allocatable })),
  }));
  return { ...node, numa: { ...node.numa, zones } };
}

/** Where the name is, or would go, among nodes that are in order of name. */
export function placeOf(nodes: readonly Node[], name: string): number {
  let [low, high] = [0, nodes.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((nodes[middle]?.name ?? name) < name) low = middle + 1;
    else high = middle;
  }
  return low;
}
