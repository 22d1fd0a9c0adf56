// The kubelet's admission in full: any policy, any scope, any containers.
import { Alignment, Cause, MAX_ZONES, Policy, ResourceKind } from "../../src/kernel/codes";
import { Node } from "../node";
import { Shape } from "../shape";
import { admission, refusal } from "./admission";
import { allocateCounted, keepUnreused } from "./counted";
import { allowance, lowestZone, widthOf } from "./masks";
import { allocateMemory, forgetReusableMemory } from "./memory";
import { merged, mergeHints } from "./merge";
import { unit } from "./unit";

const MILLI = 1000;

/** Charges the zones and returns 0, or returns the refusal and leaves the node's state for the caller to restore. */
export function admitGenerally(shape: Shape, node: Node): i32 {
  unit.shape = shape;
  unit.node = node;
  admission.begin(shape.containers.length, node.splitGuessed);
  allowance.renew();
  forgetReusableMemory();
  const outcome = admitContainers(shape, node);
  keepUnreused();
  if (node.policy == Policy.SingleNumaNode) closeWideGroups(shape, node);
  return allowance.exhausted ? refusal(Cause.TooManyZones, 0) : outcome;
}

function admitContainers(shape: Shape, node: Node): i32 {
  const merges = node.zones > 0 && node.policy != Policy.None;
  merged.mask = 0;
  merged.preferred = merged.informed = false;
  if (merges && node.podScope && !policyAdmits(shape.wholePod)) {
    return refusal(Cause.Unaligned, shape.wholePod);
  }
  for (let container = 0; container < shape.containers.length; container++) {
    if (!node.podScope && node.splitGuessed) admission.guessed = true;
    if (merges && !node.podScope && !policyAdmits(container)) return refusal(Cause.Unaligned, container);
    if (splitsCore(shape, node, container)) return refusal(Cause.PartialCores, container);
    unit.select(container);
    if (lacksWholeCores(node)) return refusal(Cause.PartialCores, container);
    if (!allocate()) return refusal(Cause.CannotAllocate, container);

    // A pod's hint leaves out memory types that only its sidecars and init containers want, so these may spill over.
    const spilt = unit.memoryLength > 0 && merged.mask != 0 && node.group(lowestZone(merged.mask)) != merged.mask;
    const aligned = merged.informed && merged.preferred && !spilt;
    admission.masks[container] = aligned ? merged.mask : 0;
    if (!aligned && unit.countedLength + unit.memoryLength > 0) admission.alignment = Alignment.Admitted;
    if (aligned && admission.alignment == Alignment.NotNeeded) admission.alignment = Alignment.Aligned;
  }
  return 0;
}

/** Under single-numa-node no later pod can use memory that has spilt into a group. First fit sees only amounts. */
function closeWideGroups(shape: Shape, node: Node): void {
  for (let zone = 0; zone < node.zones; zone++) {
    for (let demand = 0; demand < shape.demands && widthOf(node.group(zone)) > 1; demand++) {
      const resource = shape.resources[demand];
      if (shape.kindOf(demand) == ResourceKind.Memory && node.pinned[resource])
        node.state[node.zoneIndex(resource, zone)] = 0;
    }
  }
}

function policyAdmits(row: i32): bool {
  unit.select(row);
  mergeHints();
  return merged.preferred || unit.node.policy == Policy.BestEffort;
}

function splitsCore(shape: Shape, node: Node, container: i32): bool {
  if (node.threadsPerCore <= 1) return false;
  for (let demand = 0; demand < shape.demands; demand++) {
    const milliCpus = shape.pin(container, demand);
    if (shape.kindOf(demand) != ResourceKind.Cpu || milliCpus <= 0) continue;
    const cores = milliCpus / <f64>(MILLI * node.threadsPerCore);
    return cores != floor(cores);
  }
  return false;
}

/** The kubelet counts neither what init containers have left for reuse, nor the other threads of a reserved core. */
function lacksWholeCores(node: Node): bool {
  for (let i = 0; i < unit.countedLength && node.threadsPerCore > 0; i++) {
    const demand = unit.counted[i];
    if (unit.shape.kindOf(demand) != ResourceKind.Cpu) continue;
    const core = <f64>(MILLI * node.threadsPerCore);
    let free: f64 = 0;
    for (let zone = 0; zone < node.zones; zone++) {
      const index = unit.start(demand) + zone;
      const reserved = node.sizes[index] - node.allocatable[index];
      const besideReserved = ceil(reserved / core) * core - reserved;
      free += max(0, node.state[index] - unit.reusable[demand * MAX_ZONES + zone] - besideReserved);
    }
    return free < unit.wanted(demand);
  }
  return false;
}

function allocate(): bool {
  for (let i = 0; i < unit.countedLength; i++) if (!allocateCounted(unit.counted[i], merged.mask)) return false;
  return unit.memoryLength == 0 || allocateMemory(merged.mask, merged.preferred);
}
