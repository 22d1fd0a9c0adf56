// A mask is a set of zones, one bit each. The kubelet prefers the narrowest mask, then the one of least value.
import { Node } from "../node";

export function bit(zone: i32): u64 {
  return (<u64>1) << (<u64>zone);
}

export function widthOf(mask: u64): i32 {
  return <i32>popcnt(mask);
}

export function lowestZone(mask: u64): i32 {
  return <i32>ctz(mask);
}

/** The sum over the mask's zones of the amounts that begin at `start`. */
export function sumOver(amounts: StaticArray<f64>, start: i32, mask: u64): f64 {
  let sum: f64 = 0;
  for (; mask != 0; mask &= mask - 1) sum += amounts[start + lowestZone(mask)];
  return sum;
}

/** The zone of the mask with the largest amount; the lowest of them on a tie. */
export function largestOf(amounts: StaticArray<f64>, start: i32, mask: u64): i32 {
  let largest = lowestZone(mask);
  for (; mask != 0; mask &= mask - 1) {
    if (amounts[start + lowestZone(mask)] > amounts[start + largest]) largest = lowestZone(mask);
  }
  return largest;
}

/** The width of the narrowest mask within `allowed` that contains `must` and sums to `wanted`; 0 if none does. */
export function narrowestWidth(amounts: StaticArray<f64>, start: i32, wanted: f64, must: u64, allowed: u64): i32 {
  let mask = must;
  for (let sum = sumOver(amounts, start, must); sum < wanted || mask == 0;) {
    if ((allowed & ~mask) == 0) return 0;
    const zone = largestOf(amounts, start, allowed & ~mask);
    mask |= bit(zone);
    sum += amounts[start + zone];
  }
  return widthOf(mask);
}

/** The first mask of this width within `allowed` that contains `must`, or 0. */
export function firstMask(width: i32, must: u64, allowed: u64): u64 {
  const missing = width - widthOf(must);
  allowed &= ~must;
  if (missing < 0 || missing > widthOf(allowed)) return 0;
  for (let i = 0; i < missing; i++) {
    must |= allowed & (0 - allowed);
    allowed &= allowed - 1;
  }
  return must;
}

/** The next such mask by value, or 0: Gosper's hack, with the carry passing over zones that are not open to choice. */
export function nextMask(mask: u64, must: u64, allowed: u64): u64 {
  const open = allowed & ~must;
  const chosen = mask & open;
  const carried = ((chosen | ~open) + (chosen & (0 - chosen))) & open;
  return carried == 0 ? 0 : firstMask(widthOf(mask), carried | must, open);
}

/** The sum over ordered pairs of zones, which ranks masks of one width as their mean distance does. */
export function distanceWithin(node: Node, mask: u64): f64 {
  if (node.distances.length == 0) return 0;
  let sum: f64 = 0;
  for (let rest = mask; rest != 0; rest &= rest - 1)
    sum += sumOver(node.distances, lowestZone(rest) * node.zones, mask);
  return sum;
}

const MASKS_PER_ADMISSION = 1 << 20;

/** Bounds the masks examined for one pod, as their number doubles with each zone. No node of 16 zones exhausts it. */
class Allowance {
  private left: i32 = 0;

  renew(): void {
    this.left = MASKS_PER_ADMISSION;
  }

  @inline spend(): bool {
    return --this.left > 0;
  }

  @inline get exhausted(): bool {
    return this.left <= 0;
  }
}

export const allowance = new Allowance();
