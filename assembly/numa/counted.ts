// Exclusive CPUs and devices: taken from the merged mask first, then from anywhere.
import { ContainerKind, MAX_ZONES, ResourceKind } from "../../src/kernel/codes";
import { bit, largestOf, lowestZone, sumOver, widthOf } from "./masks";
import { unit } from "./unit";

const THREAD: f64 = 1000;
const taken = new StaticArray<f64>(MAX_ZONES);

export function isCountedHint(demand: i32, mask: u64): bool {
  if ((unit.reusableZones(demand) & ~mask) != 0) return false;
  return sumOver(unit.node.state, unit.start(demand), mask) >= unit.wanted(demand);
}

/** Fails only when the whole node is short. */
export function allocateCounted(demand: i32, mask: u64): bool {
  const node = unit.node;
  const start = unit.start(demand);
  let owed = unit.wanted(demand);
  if (sumOver(node.state, start, node.allZones) < owed) return false;

  for (let zone = 0; zone < node.zones; zone++) taken[zone] = 0;
  const isCpu = unit.shape.kindOf(demand) == ResourceKind.Cpu;
  // The thread is set aside while the container is served, and is then there to be reused as before.
  const skipsThread = isCpu && skipsLoneThread(demand, mask);
  if (skipsThread) addReusable(demand, lowestZone(mask), -THREAD);
  for (let rest = unit.reusableZones(demand) & (isCpu ? mask : node.allZones); rest != 0; rest &= rest - 1) {
    const zone = lowestZone(rest);
    owed -= take(start, zone, min(owed, unit.reusable[demand * MAX_ZONES + zone]));
  }
  owed = takeWithin(start, mask, owed, isCpu);
  takeWithin(start, node.allZones & ~mask, owed, isCpu);
  updateReusable(demand);
  if (skipsThread) addReusable(demand, lowestZone(mask), THREAD);
  return true;
}

/**
 * In a zone with an odd number free, an init container's odd CPU is a thread whose sibling is taken. The CPU manager
 * gives out whole cores first, so a container with an even number of CPUs does not reuse it.
 */
function skipsLoneThread(demand: i32, mask: u64): bool {
  if (!unit.node.hasSiblings || !unit.hasReusable || widthOf(mask) != 1) return false;
  const free = unit.node.state[unit.start(demand) + lowestZone(mask)];
  const wanted = unit.wanted(demand);
  return isOdd(unit.reusable[demand * MAX_ZONES + lowestZone(mask)]) && isOdd(free) && !isOdd(wanted) && wanted < free;
}

function isOdd(milliCpus: f64): bool {
  return ((<i64>(milliCpus / THREAD)) & 1) != 0;
}

function addReusable(demand: i32, zone: i32, amount: f64): void {
  unit.reusable[demand * MAX_ZONES + zone] += amount;
  unit.node.state[unit.start(demand) + zone] += amount;
}

function take(start: i32, zone: i32, amount: f64): f64 {
  unit.node.state[start + zone] -= amount;
  taken[zone] += amount;
  return amount;
}

/** Returns what is still owed. */
function takeWithin(start: i32, mask: u64, owed: f64, isCpu: bool): f64 {
  const state = unit.node.state;
  if (owed == 0) return 0;
  let stocked: u64 = 0;
  for (let rest = mask; rest != 0; rest &= rest - 1) {
    if (state[start + lowestZone(rest)] > 0) stocked |= bit(lowestZone(rest));
  }
  if (widthOf(stocked) > 1 && sumOver(state, start, stocked) > owed) {
    unit.node.markSplitGuessed();
    if (isCpu) takePacked(start, stocked, owed);
    else takeEvenly(start, stocked, owed);
    return 0;
  }
  for (; stocked != 0; stocked &= stocked - 1) {
    owed -= take(start, lowestZone(stocked), min(owed, state[start + lowestZone(stocked)]));
  }
  return owed;
}

/** The CPU manager takes whole idle zones first, then drains the fullest. Core layout can shift this a little. */
function takePacked(start: i32, mask: u64, owed: f64): void {
  const state = unit.node.state;
  for (let rest = mask; rest != 0; rest &= rest - 1) {
    const zone = lowestZone(rest);
    if (state[start + zone] != unit.node.sizes[start + zone] || state[start + zone] > owed) continue;
    owed -= take(start, zone, state[start + zone]);
    mask &= ~bit(zone);
  }
  while (owed > 0) {
    let fullest = lowestZone(mask);
    for (let rest = mask; rest != 0; rest &= rest - 1) {
      if (state[start + lowestZone(rest)] < state[start + fullest]) fullest = lowestZone(rest);
    }
    owed -= take(start, fullest, min(owed, state[start + fullest]));
    mask &= ~bit(fullest);
  }
}

/** A device plugin may pick any. Assume that it leaves them spread evenly, which is the worst for the next pod. */
function takeEvenly(start: i32, mask: u64, owed: f64): void {
  const state = unit.node.state;
  while (owed > 0) {
    // Large counts (virtual devices) go in large bites; the last few go singly.
    const zone = largestOf(state, start, mask);
    owed -= take(start, zone, max(1, floor(owed / <f64>(2 * widthOf(mask)))));
  }
}

function updateReusable(demand: i32): void {
  const isInit = unit.shape.containers[unit.row] == ContainerKind.Init;
  if (!isInit && !unit.hasReusable) return;
  unit.hasReusable = true;
  for (let zone = 0; zone < unit.node.zones; zone++) {
    const index = demand * MAX_ZONES + zone;
    unit.reusable[index] = isInit ? max(unit.reusable[index], taken[zone]) : max(0, unit.reusable[index] - taken[zone]);
    if (isInit) unit.node.state[unit.start(demand) + zone] += taken[zone];
  }
}

/** What later containers did not reuse stays with the pod. */
export function keepUnreused(): void {
  if (!unit.hasReusable) return;
  unit.hasReusable = false;
  for (let demand = 0; demand < unit.shape.demands; demand++) {
    for (let zone = 0; zone < unit.node.zones; zone++) {
      unit.node.state[unit.start(demand) + zone] -= unit.reusable[demand * MAX_ZONES + zone];
      unit.reusable[demand * MAX_ZONES + zone] = 0;
    }
  }
}
