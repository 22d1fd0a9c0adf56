// Whether a node takes a pod, and how many: kube-scheduler's resource fit, then the kubelet's admission.
import { Alignment, Cause, NONE } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { devices } from "./devices/admission";
import { Node, Trait } from "./node";
import { admission, refusal } from "./numa/admission";
import { admitToZone, copiesToZone, firstFittingZone, slotsInZones, unaligned } from "./numa/first-fit";
import { admitGenerally } from "./numa/general";
import { Shape } from "./shape";
import { shareSlots, takeShare } from "./shares";

/** More pods of one shape than any node runs. It keeps sums over the largest cluster within 32 bits. */
export const MAX_SLOTS = 8191;

/** A bit for each demand that the node's totals do not cover. */
export function shortages(shape: Shape, node: Node): i32 {
  let bits = 0;
  for (let demand = 0; demand < shape.demands; demand++) {
    const request = shape.requests[demand];
    if (request > 0 && request > node.state[shape.resources[demand]]) bits |= 1 << demand;
  }
  if (shape.share > 0 && shareSlots(shape, node) == 0) bits |= 1 << shape.resources.indexOf(cluster.accelerator);
  return bits;
}

export function chargeTotals(shape: Shape, node: Node): void {
  for (let demand = 0; demand < shape.demands; demand++) node.state[shape.resources[demand]] -= shape.requests[demand];
  for (let i = 0; i < shape.loadSums.length; i++) node.state[node.sumsStart + i] += shape.loadSums[i];
  if (shape.share > 0) takeShare(shape, node);
}

/** Charges the node and returns 0, or returns the refusal and leaves the node's state for the caller to restore. */
export function admit(shape: Shape, node: Node): i32 {
  const short = shortages(shape, node);
  if (short != 0) return refusal(Cause.Insufficient, short);
  const unserved = shape.hasClaims ? devices.admit(shape.claims, node) : 0;
  if (unserved != 0) return unserved;
  chargeTotals(shape, node);
  if (shape.isGeneralOn(node)) return admitGenerally(shape, node);
  let zone = NONE;
  if (shape.isPinnedOn(node, shape.wholePod)) {
    zone = firstFittingZone(shape, node);
    if (zone == NONE) return unaligned(shape, node);
  }
  admitToZone(shape, node, zone);
  return 0;
}

/**
 * For a pod that has just been admitted: charges up to `most` copies of it that would be admitted exactly alike, and
 * returns how many. The node's totals must hold them.
 */
export function admitCopies(shape: Shape, node: Node, most: i32): i32 {
  if (most == 0 || shape.share > 0 || shape.loadSums.length > 0 || shape.isGeneralOn(node)) return 0;
  const copies = admission.alignment == Alignment.NotNeeded ? most : copiesToZone(shape, node, admission.zone, most);
  for (let demand = 0; demand < shape.demands; demand++)
    node.state[shape.resources[demand]] -= <f64>copies * shape.requests[demand];
  if (shape.hasClaims) devices.add(shape.claims, node, copies);
  return copies;
}

let scratch = new StaticArray<f64>(0);

/** Returns where the state is kept, until the next call. */
export function saved(node: Node): usize {
  if (node.state.length > scratch.length) scratch = new StaticArray<f64>(node.state.length);
  node.saveTo(changetype<usize>(scratch));
  return changetype<usize>(scratch);
}

/** As `admit`, but changes nothing. */
export function tryAdmit(shape: Shape, node: Node): i32 {
  const before = saved(node);
  const mark = devices.mark;
  const outcome = admit(shape, node);
  devices.release(mark);
  node.restoreFrom(before);
  return outcome;
}

/** How many copies, up to `most`, the node's totals and devices hold, whatever its zones say. */
export function slotsInTotals(shape: Shape, node: Node, most: i32 = MAX_SLOTS): i32 {
  let slots = shape.share > 0 ? min(<f64>MAX_SLOTS, shareSlots(shape, node)) : <f64>MAX_SLOTS;
  for (let demand = 0; demand < shape.demands; demand++) {
    const request = shape.requests[demand];
    const free = node.state[shape.resources[demand]];
    if (request > 0 && free < slots * request) slots = floor(free / request);
  }
  const copies = slots > 0 ? min(most, <i32>slots) : 0;
  if (!shape.hasClaims || (shape.hasPlainClaims && node.stock > 0 && (node.traits & Trait.OddDevices) == 0))
    return copies;
  return devices.count(shape.claims, node, copies);
}

class Slots {
  admitted: i32 = 0;
  /** How many of them come before the first that is not aligned. */
  aligned: i32 = 0;
}

const slots = new Slots();

/** How many copies, up to `most`, the kubelet would admit one after another. The result is overwritten by each call. */
export function countSlots(shape: Shape, node: Node, most: i32): Slots {
  most = slotsInTotals(shape, node, most);
  if (shape.isGeneralOn(node)) {
    const before = saved(node);
    slots.admitted = slots.aligned = 0;
    while (slots.admitted < most && admitGenerally(shape, node) == 0) {
      if (admission.alignment == Alignment.Aligned && slots.aligned == slots.admitted) slots.aligned++;
      slots.admitted++;
    }
    node.restoreFrom(before);
  } else if (shape.isPinnedOn(node, shape.wholePod)) {
    const inZones = slotsInZones(shape, node);
    slots.admitted = slots.aligned = inZones < <f64>most ? <i32>inZones : most;
  } else {
    slots.admitted = most;
    slots.aligned = 0;
  }
  return slots;
}
