// The common case, two zones to a vector: the kubelet takes the lowest zone that holds everything the pod pins.
import { Alignment, Cause, NONE, ResourceKind } from "../../src/kernel/codes";
import { Node } from "../node";
import { Shape } from "../shape";
import { admission, refusal } from "./admission";
import { bit } from "./masks";

/** A bit for each of two neighbouring zones that holds the pod. `pair` is even. */
function fitsInPair(shape: Shape, node: Node, pair: i32): i32 {
  let fits = i64x2.splat(-1);
  for (let demand = 0; demand < shape.demands; demand++) {
    const resource = shape.resources[demand];
    if (!node.pinned[resource]) continue;
    const free = v128.load(node.addressOf(node.zoneIndex(resource, pair)));
    // A demand that is not pinned is NONE, which every lane holds.
    fits = v128.and(fits, f64x2.ge(free, f64x2.splat(shape.podPin(demand))));
  }
  return i64x2.bitmask(fits);
}

export function fitsInZone(shape: Shape, node: Node, zone: i32): bool {
  return ((fitsInPair(shape, node, zone & ~1) >> (zone & 1)) & 1) != 0;
}

export function firstFittingZone(shape: Shape, node: Node): i32 {
  for (let pair = 0; pair < node.lanes; pair += 2) {
    const fits = fitsInPair(shape, node, pair);
    if (fits != 0) return pair + ctz(fits);
  }
  return NONE;
}

/** How many copies each of two neighbouring zones holds; infinite if the pod pins only zero amounts. */
function slotsInPair(shape: Shape, node: Node, pair: i32): v128 {
  let slots = f64x2.splat(Infinity);
  for (let demand = 0; demand < shape.demands; demand++) {
    const resource = shape.resources[demand];
    const pin = shape.podPin(demand);
    if (pin <= 0 || !node.pinned[resource]) continue;
    const free = v128.load(node.addressOf(node.zoneIndex(resource, pair)));
    slots = f64x2.pmin(slots, f64x2.div(free, f64x2.splat(pin)));
  }
  return f64x2.pmax(f64x2.floor(slots), f64x2.splat(0));
}

export function slotsInZone(shape: Shape, node: Node, zone: i32): f64 {
  const pair = slotsInPair(shape, node, zone & ~1);
  return (zone & 1) == 0 ? f64x2.extract_lane(pair, 0) : f64x2.extract_lane(pair, 1);
}

export function slotsInZones(shape: Shape, node: Node): f64 {
  let sums = f64x2.splat(0);
  for (let pair = 0; pair < node.lanes; pair += 2) sums = f64x2.add(sums, slotsInPair(shape, node, pair));
  return f64x2.extract_lane(sums, 0) + f64x2.extract_lane(sums, 1);
}

/** Charges the zone, or with NONE records that nothing of the pod is pinned. */
export function admitToZone(shape: Shape, node: Node, zone: i32): void {
  const containers = shape.containers.length;
  admission.begin(containers, node.splitGuessed);
  if (zone == NONE) {
    for (let container = 0; container < containers; container++) admission.masks[container] = 0;
    return;
  }
  for (let demand = 0; demand < shape.demands; demand++) {
    const resource = shape.resources[demand];
    if (shape.podPin(demand) < 0 || !node.pinned[resource]) continue;
    node.state[node.zoneIndex(resource, zone)] -= shape.podPin(demand);
    if (shape.kindOf(demand) == ResourceKind.Memory) node.setGroup(zone, bit(zone));
  }
  admission.alignment = Alignment.Aligned;
  admission.zone = zone;
  for (let container = 0; container < containers; container++) {
    admission.masks[container] = node.podScope || shape.isPinnedOn(node, container) ? bit(zone) : 0;
  }
}

/** Charges a zone that has just admitted the pod for as many more as it holds, up to `most`. Returns how many. */
export function copiesToZone(shape: Shape, node: Node, zone: i32, most: i32): i32 {
  const copies = min(<f64>most, slotsInZone(shape, node, zone));
  for (let demand = 0; demand < shape.demands; demand++) {
    const resource = shape.resources[demand];
    if (shape.podPin(demand) > 0 && node.pinned[resource])
      node.state[node.zoneIndex(resource, zone)] -= copies * shape.podPin(demand);
  }
  return <i32>copies;
}

export function unaligned(shape: Shape, node: Node): i32 {
  let container = node.podScope ? shape.wholePod : 0;
  while (!shape.isPinnedOn(node, container)) container++;
  return refusal(Cause.Unaligned, container);
}
