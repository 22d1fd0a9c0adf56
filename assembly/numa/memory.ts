// The kubelet's memory manager under its Static policy.
import { ContainerKind } from "../../src/kernel/codes";
import { allowance, bit, firstMask, lowestZone, narrowestWidth, nextMask, sumOver, widthOf } from "./masks";
import { unit } from "./unit";

// Memory that an init container took is reusable only under the exact mask that it had.
const reusableMasks = new Array<u64>();
const reusableDemands = new Array<i32>();
const reusableAmounts = new Array<f64>();

export function forgetReusableMemory(): void {
  if (reusableMasks.length > 0) reusableMasks.length = reusableDemands.length = reusableAmounts.length = 0;
}

function findReusable(mask: u64, demand: i32): i32 {
  for (let i = 0; i < reusableMasks.length; i++) {
    if (reusableMasks[i] == mask && reusableDemands[i] == demand) return i;
  }
  return -1;
}

function reusable(mask: u64, demand: i32): f64 {
  const index = findReusable(mask, demand);
  return index < 0 ? 0 : reusableAmounts[index];
}

function covers(amounts: StaticArray<f64>, mask: u64, withReusable: bool): bool {
  for (let i = 0; i < unit.memoryLength; i++) {
    const demand = unit.memory[i];
    const extra = withReusable ? reusable(mask, demand) : 0;
    if (sumOver(amounts, unit.start(demand), mask) + extra < unit.wanted(demand)) return false;
  }
  return true;
}

/** A zone that holds pinned memory can be used again only under the very same mask. */
function respectsGroups(mask: u64): bool {
  for (let rest = mask; rest != 0; rest &= rest - 1) {
    const group = unit.node.group(lowestZone(rest));
    if (group != 0 && group != mask) return false;
  }
  return true;
}

export function isMemoryHint(mask: u64): bool {
  return mask != 0 && respectsGroups(mask) && covers(unit.node.state, mask, true);
}

export function ungroupedZones(): u64 {
  let zones: u64 = 0;
  for (let zone = 0; zone < unit.node.zones; zone++) if (unit.node.group(zone) == 0) zones |= bit(zone);
  return zones;
}

/** The narrowest mask, then the least, within `allowed` that contains `must` and covers every type; 0 if none does. */
function narrowestCover(amounts: StaticArray<f64>, must: u64, allowed: u64): u64 {
  let width = 1;
  let useful = must;
  for (let i = 0; i < unit.memoryLength; i++) {
    const demand = unit.memory[i];
    const alone = narrowestWidth(amounts, unit.start(demand), unit.wanted(demand), must, allowed);
    if (alone == 0) return 0;
    width = max(width, alone);
    useful |= unit.hostingZones(demand) & allowed;
  }
  for (; width <= widthOf(useful); width++) {
    for (let mask = firstMask(width, must, useful); mask != 0; mask = nextMask(mask, must, useful)) {
      if (!allowance.spend()) return 0;
      if (covers(amounts, mask, false)) return mask;
    }
  }
  return 0;
}

/** The width of a preferred hint: the fewest zones that would do on an empty machine. */
export function preferredMemoryWidth(): i32 {
  const mask = narrowestCover(unit.node.sizes, 0, unit.node.allZones);
  return mask == 0 ? unit.node.zones : widthOf(mask);
}

/** The best hint that contains `must`, or 0. A hint is either made of unused zones or is an existing group. */
export function bestMemoryHint(must: u64): u64 {
  const ungrouped = ungroupedZones();
  let best: u64 = (must & ~ungrouped) == 0 ? narrowestCover(unit.node.state, must, ungrouped) : 0;
  for (let zone = 0; zone < unit.node.zones; zone++) {
    const group = unit.node.group(zone);
    if ((must & ~group) != 0 || !isMemoryHint(group)) continue;
    if (best == 0 || widthOf(group) < widthOf(best) || (widthOf(group) == widthOf(best) && group < best)) best = group;
  }
  return best;
}

/** Pins the container's memory, given the merged hint. This can fail under every policy. */
export function allocateMemory(merged: u64, preferred: bool): bool {
  const node = unit.node;
  let mask = merged;
  if (mask == 0 || !covers(node.state, mask, false)) {
    mask = bestMemoryHint(merged);
    if (mask == 0 || (preferred && widthOf(mask) != preferredMemoryWidth())) return false;
  }
  if (widthOf(mask) > 1 && !respectsGroups(mask)) return false;

  for (let i = 0; i < unit.memoryLength; i++) {
    const demand = unit.memory[i];
    let owed = max(0, unit.wanted(demand) - reusable(mask, demand));
    for (let rest = mask; rest != 0; rest &= rest - 1) {
      const index = unit.start(demand) + lowestZone(rest);
      const taken = min(owed, node.state[index]);
      node.state[index] -= taken;
      owed -= taken;
    }
    updateReusable(mask, demand);
  }
  for (let rest = mask; rest != 0; rest &= rest - 1) node.setGroup(lowestZone(rest), mask);
  return true;
}

function updateReusable(mask: u64, demand: i32): void {
  const index = findReusable(mask, demand);
  const wanted = unit.wanted(demand);
  const isInit = unit.shape.containers[unit.row] == ContainerKind.Init;
  if (index >= 0) {
    reusableAmounts[index] = isInit ? max(reusableAmounts[index], wanted) : max(0, reusableAmounts[index] - wanted);
  } else if (isInit) {
    reusableMasks.push(mask);
    reusableDemands.push(demand);
    reusableAmounts.push(wanted);
  }
}
