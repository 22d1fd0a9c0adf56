// The kubelet's admission in full: any policy, any scope, any containers.
import { Alignment, Cause, Policy, ResourceKind } from "../../src/engine/codes";
import { Node } from "../node";
import { Shape } from "../shape";
import { admission, refusal } from "./admission";
import { allocateCounted, keepUnreused } from "./counted";
import { allowance } from "./masks";
import { allocateMemory, forgetReusableMemory } from "./memory";
import { merged, mergeHints } from "./merge";
import { unit } from "./unit";

const MILLI = 1000;

/** Charges the zones and returns 0, or returns the refusal and leaves the node's state for the caller to restore. */
export function admitGenerally(shape: Shape, node: Node): i32 {
  unit.shape = shape;
  unit.node = node;
  admission.begin(shape.containers.length);
  allowance.renew();
  forgetReusableMemory();
  const outcome = admitContainers(shape, node);
  keepUnreused();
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
    if (merges && !node.podScope && !policyAdmits(container)) return refusal(Cause.Unaligned, container);
    if (splitsCore(shape, node, container)) return refusal(Cause.PartialCores, container);
    unit.select(container);
    if (!allocate()) return refusal(Cause.CannotAllocate, container);

    const aligned = merged.informed && merged.preferred;
    admission.masks[container] = aligned ? merged.mask : 0;
    if (!aligned && unit.countedLength + unit.memoryLength > 0) admission.alignment = Alignment.Admitted;
    if (aligned && admission.alignment == Alignment.NotNeeded) admission.alignment = Alignment.Aligned;
  }
  return 0;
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

function allocate(): bool {
  for (let i = 0; i < unit.countedLength; i++) if (!allocateCounted(unit.counted[i], merged.mask)) return false;
  return unit.memoryLength == 0 || allocateMemory(merged.mask, merged.preferred);
}
