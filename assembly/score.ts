// A node's rank for a pod. Strategies judge the share of each requested resource that would be left: in the zones the
// pod gets for what is pinned, and on the node for the rest. The node's totals break ties between equal zones.
import { Alignment, MAX_PENALTY, NO_FIT, PENALTY_BITS, ResourceKind, SCORE_BITS, Strategy } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { devices } from "./devices/admission";
import { admit, saved, shortages, tryAdmit } from "./fit";
import { gpusOf } from "./fragmentation/mix";
import { packingScore } from "./fragmentation/price";
import { usableNow } from "./fragmentation/usable";
import { loadScore } from "./load";
import { Node } from "./node";
import { admission } from "./numa/admission";
import { allowance, distanceWithin, firstMask, nextMask, sumOver, widthOf } from "./numa/masks";
import { settings } from "./settings";
import { Shape } from "./shape";
import { freeGpus } from "./shares";

export const UNALIGNED: i32 = 1 << (SCORE_BITS + PENALTY_BITS);
const SCORE_MASK: i32 = (1 << SCORE_BITS) - 1;
/** For each alternative of a request that a node cannot serve. */
const FALLBACK_PENALTY = 30;
const TIE_BREAK_SHARE: f32 = 1.0 / 256;
/** `least-numa-nodes` has two steps for each width, the first for the closest zones of that width. */
export const WIDTH_STEPS: f32 = 64;

export function scoreOf(rank: i32): i32 {
  return rank & SCORE_MASK;
}

export function penaltyOf(rank: i32): i32 {
  return (rank >> SCORE_BITS) & ((1 << PENALTY_BITS) - 1);
}

/** Alignment and preferences, without the score. */
export function meritOf(rank: i32): i32 {
  return rank >> SCORE_BITS;
}

/** The demand's share in the score. Pod slots count only for a pod that asks for nothing else that has weight. */
export function weightOf(shape: Shape, demand: i32): f32 {
  let total: f64 = 0;
  for (let other = 0; other < shape.demands; other++) total += rawWeight(shape, other);
  return total > 0 ? <f32>(rawWeight(shape, demand) / total) : f32(shape.kindOf(demand) == ResourceKind.PodSlot);
}

function rawWeight(shape: Shape, demand: i32): f64 {
  const counts =
    (shape.requests[demand] > 0 || isShared(shape, demand)) && shape.kindOf(demand) != ResourceKind.PodSlot;
  return counts ? settings.weights[shape.resources[demand]] : 0;
}

export class Scorer {
  /** Four scores from weighted means of the shares left and of their squares. */
  @inline static lanes(strategy: Strategy, left: v128, squares: v128, nodeLeft: v128, widthStep: v128): v128 {
    const one = f32x4.splat(1);
    let value = left;
    if (strategy == Strategy.LeastAllocated) {
      value = f32x4.sub(one, left);
      nodeLeft = f32x4.sub(one, nodeLeft);
    } else if (strategy == Strategy.BalancedAllocation) {
      // Shares lie between 0 and 1, so their variance is at most a quarter.
      value = f32x4.mul(f32x4.sub(squares, f32x4.mul(left, left)), f32x4.splat(4));
    } else if (strategy == Strategy.LeastNumaNodes) {
      value = f32x4.mul(f32x4.add(widthStep, left), f32x4.splat(1 / WIDTH_STEPS));
    }
    value = f32x4.add(
      f32x4.mul(value, f32x4.splat(1 - TIE_BREAK_SHARE)),
      f32x4.mul(nodeLeft, f32x4.splat(TIE_BREAK_SHARE)),
    );
    // Between 1 and 2, a float's leading mantissa bits are the score, which is cheaper than converting it.
    value = f32x4.pmin(f32x4.pmax(f32x4.add(value, one), one), f32x4.splat(reinterpret<f32>(0x3fffffff)));
    return v128.and(i32x4.shr_u(value, 23 - SCORE_BITS), i32x4.splat(SCORE_MASK));
  }
}

/** The rank by a trial admission, for the nodes that the vector scan cannot judge. */
export function rankByTrial(shape: Shape, node: Node): i32 {
  if (settings.needsTrials && !settings.isLoadAware) return rankByPacking(shape, node);
  if (tryAdmit(shape, node) != 0) return NO_FIT;
  const aligned = admission.alignment == Alignment.Aligned;
  const merit = meritOfAdmission(shape, node);
  if (settings.isLoadAware) return merit | (<i32>(<f64>SCORE_MASK * max(0, min(1, 1 - loadScore(shape, node) / 100))));
  let zones: u64 = 0;
  for (let container = 0; aligned && container < shape.containers.length; container++) {
    zones |= admission.masks[container];
  }

  let left: f32 = 0;
  let squares: f32 = 0;
  let nodeLeft: f32 = 0;
  for (let demand = 0; demand < shape.demands; demand++) {
    const resource = shape.resources[demand];
    const request = shape.requests[demand];
    const onNode = isShared(shape, demand)
      ? shareLeft(freeGpus(node), gpusOf(shape), node.allocatable[resource])
      : shareLeft(node.state[resource], request, node.allocatable[resource]);
    let share = onNode;
    if (aligned && shape.podPin(demand) >= 0 && node.pinned[resource]) {
      const start = node.zoneIndex(resource, 0);
      share = shareLeft(sumOver(node.state, start, zones), request, sumOver(node.allocatable, start, zones));
    }
    const weight = weightOf(shape, demand);
    left += weight * share;
    squares += weight * share * share;
    nodeLeft += weight * onNode;
  }

  const step = aligned && settings.strategy == Strategy.LeastNumaNodes ? widthStep(node, zones) : WIDTH_STEPS - 1;
  const scores = Scorer.lanes(
    settings.strategy,
    f32x4.splat(left),
    f32x4.splat(squares),
    f32x4.splat(nodeLeft),
    f32x4.splat(step),
  );
  return merit | i32x4.extract_lane(scores, 0);
}

function rankByPacking(shape: Shape, node: Node): i32 {
  if (shortages(shape, node) != 0) return NO_FIT;
  const usable = settings.isFragmentationAware ? usableNow(node) : 0;
  const before = saved(node);
  const rank = admit(shape, node) == 0 ? meritOfAdmission(shape, node) | packingScore(shape, node, usable) : NO_FIT;
  node.restoreFrom(before);
  return rank;
}

function meritOfAdmission(shape: Shape, node: Node): i32 {
  const fallbacks = shape.hasPlainClaims ? 0 : FALLBACK_PENALTY * devices.fallbacks;
  const penalty = min(MAX_PENALTY, shape.filter.penalty(node.id) + fallbacks);
  return (admission.alignment == Alignment.Aligned ? 0 : UNALIGNED) | (penalty << SCORE_BITS);
}

function isShared(shape: Shape, demand: i32): bool {
  return shape.share > 0 && shape.resources[demand] == cluster.accelerator;
}

function shareLeft(free: f64, request: f64, allocatable: f64): f32 {
  return allocatable > 0 ? <f32>((free - request) / allocatable) : 0;
}

function widthStep(node: Node, zones: u64): f32 {
  const width = widthOf(zones);
  const distance = distanceWithin(node, zones);
  let closest = true;
  allowance.renew();
  let mask: u64 = width > 1 ? firstMask(width, 0, node.allZones) : 0;
  for (; mask != 0 && closest && allowance.spend(); mask = nextMask(mask, 0, node.allZones)) {
    closest = distanceWithin(node, mask) >= distance;
  }
  const step = 2 * (width - 1) + i32(!closest);
  return min(<f32>step, WIDTH_STEPS - 2);
}
