// The topology manager's merge of hints. The kubelet crosses every hint of every resource, which takes 2^zones to the
// power of the resources. This finds the same winner by trying results in order of merit.
import { MAX_DEMANDS, Policy } from "../../src/kernel/codes";
import { isCountedHint } from "./counted";
import { allowance, bit, distanceWithin, firstMask, lowestZone, narrowestWidth, nextMask, widthOf } from "./masks";
import { bestMemoryHint, isMemoryHint, preferredMemoryWidth, ungroupedZones } from "./memory";
import { unit } from "./unit";

class Hint {
  /** 0 when there is no mask. */
  mask: u64 = 0;
  preferred: bool = false;
  /** Whether any resource had a say in the mask. */
  informed: bool = false;
}

export const merged = new Hint();

// The demands that offer at least one mask, and the memory types likewise: each type is its own list of hints.
const offering = new StaticArray<i32>(MAX_DEMANDS);
let offeringCount = 0;
let memoryLists = 0;

/** Merges the hints of the selected unit into `merged`. */
export function mergeHints(): void {
  const node = unit.node;
  let preferredWidth = 0;
  let canBePreferred = true;
  let widestNarrowest = 0;
  offeringCount = memoryLists = 0;

  for (let i = 0; i < unit.countedLength; i++) {
    const demand = unit.counted[i];
    const start = unit.start(demand);
    const narrowest = narrowestWidth(node.state, start, unit.wanted(demand), unit.reusableZones(demand), node.allZones);
    const width = narrowestWidth(node.sizes, start, unit.wanted(demand), 0, node.allZones);
    if (narrowest == 0 || (preferredWidth != 0 && width != preferredWidth)) canBePreferred = false;
    if (narrowest != 0) offering[offeringCount++] = demand;
    preferredWidth = width;
    widestNarrowest = max(widestNarrowest, narrowest);
  }
  // Memory that fits no mask has no opinion, and fails later, at allocation.
  const memoryHint: u64 = unit.memoryLength > 0 ? bestMemoryHint(0) : 0;
  if (memoryHint != 0) {
    const width = preferredMemoryWidth();
    if (preferredWidth != 0 && width != preferredWidth) canBePreferred = false;
    memoryLists = unit.memoryLength;
    preferredWidth = width;
    widestNarrowest = max(widestNarrowest, widthOf(memoryHint));
  }

  const singleZone = node.policy == Policy.SingleNumaNode;
  merged.informed = offeringCount + memoryLists > 0;
  if (!merged.informed) {
    merged.mask = singleZone ? 0 : node.allZones;
    merged.preferred = canBePreferred;
    return;
  }
  if (widestNarrowest > preferredWidth || (singleZone && preferredWidth > 1)) canBePreferred = false;
  merged.mask = canBePreferred ? bestOfWidth(preferredWidth, true) : 0;
  merged.preferred = merged.mask != 0;
  if (!merged.preferred && node.policy == Policy.BestEffort) merged.mask = bestUnpreferred(widestNarrowest);
}

function bestUnpreferred(idealWidth: i32): u64 {
  let mask: u64 = 0;
  for (let width = idealWidth; width > 0 && mask == 0; width--) mask = bestOfWidth(width, false);
  for (let width = idealWidth + 1; width <= unit.node.zones && mask == 0; width++) mask = bestOfWidth(width, false);
  return mask != 0 ? mask : unit.node.allZones;
}

function bestOfWidth(width: i32, preferred: bool): u64 {
  const node = unit.node;
  const byDistance = node.preferClosest && node.policy != Policy.SingleNumaNode;
  const allowed = preferred && width > 1 ? hostingZones() : node.allZones;
  let best: u64 = 0;
  for (let mask = firstMask(width, 0, allowed); mask != 0 && allowance.spend(); mask = nextMask(mask, 0, allowed)) {
    if (best != 0 && distanceWithin(node, mask) >= distanceWithin(node, best)) continue;
    if (!(preferred ? isOfferedByAll(mask) : isIntersection(mask))) continue;
    if (!byDistance) return mask;
    best = mask;
  }
  return best;
}

/** A narrowest possible mask has no zone that one of its resources is absent from. */
function hostingZones(): u64 {
  let zones = unit.node.allZones;
  for (let i = 0; i < offeringCount; i++) zones &= unit.hostingZones(offering[i]);
  return zones;
}

function isOfferedByAll(mask: u64): bool {
  for (let i = 0; i < offeringCount; i++) if (!isCountedHint(offering[i], mask)) return false;
  return memoryLists == 0 || isMemoryHint(mask);
}

const hints = new StaticArray<u64>(MAX_DEMANDS);

/** Whether one hint of each list can be chosen so that they intersect in exactly this mask. */
function isIntersection(mask: u64): bool {
  let widest = unit.node.allZones;
  for (let list = 0; list < offeringCount; list++) hints[list] = widest;
  if (memoryLists > 0) {
    const group = unit.node.group(lowestZone(mask));
    widest = group != 0 ? group : ungroupedZones();
    if ((mask & ~widest) != 0 || !isMemoryHint(widest)) return false;
    for (let i = 0; i < memoryLists; i++) hints[offeringCount + i] = widest;
  }
  return canDropAll(widest & ~mask);
}

/** Starting from each list's widest hint, every one of these zones must be dropped by some list. */
function canDropAll(zones: u64): bool {
  if (zones == 0) return true;
  const zone = lowestZone(zones);
  for (let list = 0; list < offeringCount + memoryLists && allowance.spend(); list++) {
    const hint = hints[list];
    const narrower = hint & ~bit(zone);
    if (!(list < offeringCount ? isCountedHint(offering[list], narrower) : isMemoryHint(narrower))) continue;
    hints[list] = narrower;
    const dropped = canDropAll(zones & ~bit(zone));
    hints[list] = hint;
    if (dropped) return true;
    // Dropping an empty zone costs this list nothing, so no other list can do better.
    if (list < offeringCount && unit.node.state[unit.start(offering[list]) + zone] == 0) return false;
  }
  return false;
}
