import { lessLeftovers, type Resident } from "../../model/leftovers.js";
import { memoryGroups } from "../../model/memory-groups.js";
import type { Node, NumaLayout, Zone, ZoneResource } from "../../model/node.js";
import { entryOf, isListed, isPinned } from "../../model/pinning.js";
import { CPU, isMemoryType, MAX_AMOUNT } from "../../model/quantity.js";
import { gpuMemoryOf } from "../../model/shared-gpus.js";
import { NONE, Op, Policy } from "../codes.js";
import { DEFAULT_THREADS_PER_CORE, kubeletOf, type Kubelets } from "../../model/settings.js";
import type { TapeWriter } from "../tape.js";

const POLICIES: Record<NumaLayout["policy"], Policy> = {
  none: Policy.None,
  "best-effort": Policy.BestEffort,
  restricted: Policy.Restricted,
  "single-numa-node": Policy.SingleNumaNode,
};
/** What upstream assumes for a distance that is not reported. */
const UNKNOWN_DISTANCE = 255;
const UNLISTED: ZoneResource = { name: "", capacity: 0, allocatable: 0, available: 0 };

/** What the pods on a node hold. */
export interface Load {
  /** In the order of the encoded cluster's resources. */
  readonly used: ArrayLike<number>;
  readonly pods: readonly Resident[];
  /** By GPU, if any pod may ask for a share: what is left of it, or undefined if it is not shared. */
  readonly shares?: readonly (number | undefined)[] | undefined;
}

export function writeNode(
  tape: TapeWriter,
  id: number,
  node: Node,
  load: Load,
  resources: readonly string[],
  kubelets: Kubelets,
): void {
  const kubelet = kubeletOf(kubelets, node);
  const { numa } = node;
  const pinned = resources.map((resource) => numa !== undefined && isPinned(numa, resource, kubelet));
  const hasStaticCpus =
    kubelet.cpuManagerPolicy === "static" || (kubelet.cpuManagerPolicy !== "none" && (!numa || isListed(numa, CPU)));
  const zones = numa && pinned.includes(true) ? lessLeftovers(numa, load.pods, kubelet).zones : [];
  tape
    .put(Op.Node)
    .put(id)
    .put(zones.length)
    .put(load.shares?.length ?? 0);
  for (const free of load.shares ?? []) tape.put(free === undefined ? NONE : Math.max(0, free));
  if (load.shares?.length) tape.put(gpuMemoryOf(node));
  tape.put(kubelet.fullPcpusOnly && hasStaticCpus ? (kubelet.threadsPerCore ?? DEFAULT_THREADS_PER_CORE) : 0);
  resources.forEach((resource, index) => {
    const allocatable = Math.min(node.allocatable.get(resource) ?? 0, MAX_AMOUNT);
    tape.put(allocatable).put(allocatable - (load.used[index] ?? 0));
  });
  if (!numa || zones.length === 0) return;

  tape
    .put(POLICIES[numa.policy])
    .flag(numa.scope === "pod")
    .flag(kubelet.preferClosestNumaNodes)
    .flag(kubelet.threadsPerCore === 2);
  for (let index = 0; index < resources.length; index++) {
    tape.flag(pinned[index]);
    if (pinned[index]) writeZones(tape, zones, resources[index] ?? "");
  }
  for (const group of memoryGroups(numa, load.pods)) tape.mask(group);
  const hasDistances = numa.policy !== "single-numa-node" && zones.some(({ distances }) => distances);
  tape.flag(hasDistances);
  for (const from of hasDistances ? zones : [])
    for (const to of zones) tape.put(from.distances?.get(to.id) ?? UNKNOWN_DISTANCE);
}

function writeZones(tape: TapeWriter, zones: readonly Zone[], resource: string): void {
  // The kubelet measures CPUs and devices against all that exist, but memory against what is allocatable.
  const isMemory = isMemoryType(resource);
  for (const zone of zones) {
    const { capacity, allocatable, available } = entryOf(zone, resource) ?? UNLISTED;
    tape
      .put(Math.min(isMemory ? allocatable : capacity, MAX_AMOUNT))
      .put(Math.min(allocatable, MAX_AMOUNT))
      .put(Math.min(available, MAX_AMOUNT));
  }
}
