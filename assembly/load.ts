// Trimaran's three scores, from 0 to 100, which judge a node by what it really uses.
import { Strategy } from "../src/kernel/codes";
import { regularizedBeta } from "./beta";
import { cluster } from "./cluster";
import { Node } from "./node";
import { settings } from "./settings";
import { Shape, shapes } from "./shape";
import { input } from "./support/tape";

/** What a node measured of CPU or memory. Means and deviations are shares of 1. */
class Usage {
  resource: i32 = input.int();
  mean: f64 = input.amount();
  deviation: f64 = input.amount();
  /** It is the requests that stand in for a measurement, so pods that are placed count at once. */
  isAssumed: bool = input.flag();
}

export class NodeLoad {
  cpuCapacity: f64 = input.amount();
  cpu: Usage = new Usage();
  memory: Usage = new Usage();
}

// The places of a node's running sums, and of what a shape adds to them.
const RECENT_CPU = 0;
const CPU_LIMITS = 1;
const MEMORY_LIMITS = 2;
export const LOAD_SUMS = 3;

export function readNodeLoad(): void {
  const node = cluster.nodes[input.int()];
  node.load = new NodeLoad();
  for (let i = 0; i < LOAD_SUMS; i++) node.given[node.sumsStart + i] = node.state[node.sumsStart + i] = input.amount();
}

export function readShapeLoad(): void {
  const shape = shapes[input.int()];
  shape.loadSums = input.amounts(LOAD_SUMS);
}

export function loadScore(shape: Shape, node: Node): f64 {
  const load = node.load!;
  if (settings.strategy == Strategy.TargetLoadPacking) return targetLoadPacking(shape, node, load);
  if (settings.strategy == Strategy.LoadVariationRiskBalancing)
    return 100 * (1 - max(variationRisk(shape, node, load.cpu), variationRisk(shape, node, load.memory)));
  const cpuRisk = overCommitmentRisk(shape, node, load.cpu, CPU_LIMITS, settings.cpuLimitWeight);
  return (
    100 * (1 - max(cpuRisk, overCommitmentRisk(shape, node, load.memory, MEMORY_LIMITS, settings.memoryLimitWeight)))
  );
}

function requestOf(shape: Shape, resource: i32): f64 {
  const demand = shape.resources.indexOf(resource);
  return demand < 0 ? 0 : shape.requests[demand];
}

function requested(node: Node, resource: i32): f64 {
  return node.allocatable[resource] - node.state[resource];
}

function meanOf(node: Node, usage: Usage): f64 {
  return usage.isAssumed ? shareOf(requested(node, usage.resource), node.allocatable[usage.resource]) : usage.mean;
}

function shareOf(amount: f64, whole: f64): f64 {
  return whole > 0 ? amount / whole : 0;
}

/** Rises to 100 at the target, and drops just past it. */
function targetLoadPacking(shape: Shape, node: Node, load: NodeLoad): f64 {
  const unmeasured = shape.loadSums[RECENT_CPU] + (load.cpu.isAssumed ? 0 : node.state[node.sumsStart + RECENT_CPU]);
  const used = 100 * (meanOf(node, load.cpu) + shareOf(unmeasured, load.cpuCapacity));
  const target = settings.targetUtilization;
  if (used <= target) return target + ((100 - target) * used) / target;
  return used <= 100 ? (target * (100 - used)) / (100 - target) : 0;
}

function variationRisk(shape: Shape, node: Node, usage: Usage): f64 {
  const mean = min(
    1,
    meanOf(node, usage) + shareOf(requestOf(shape, usage.resource), node.allocatable[usage.resource]),
  );
  const spread = settings.safeVarianceMargin * Math.pow(usage.deviation, 1 / settings.safeVarianceSensitivity);
  return (mean + min(1, spread)) / 2;
}

function overCommitmentRisk(shape: Shape, node: Node, usage: Usage, sum: i32, limitWeight: f64): f64 {
  const size = node.allocatable[usage.resource];
  if (size <= 0) return 0;
  const requestsBefore = min(size, requested(node, usage.resource));
  const requests = min(size, requestsBefore + requestOf(shape, usage.resource));
  const limitsBefore = node.state[node.sumsStart + sum];
  const limits = limitsBefore + shape.loadSums[sum];
  const limitRisk = limits > size ? (limits - size) / (limits - requests) : 0;
  const loadRisk = usage.isAssumed ? 0 : 1 - chanceWithin(usage, requestsBefore / size, limitsBefore / size);
  return limitWeight * limitRisk + (1 - limitWeight) * loadRisk;
}

/** That the use stays within the requests, given that it cannot pass the limits. All are shares of the node. */
function chanceWithin(usage: Usage, requests: f64, limits: f64): f64 {
  const mean = usage.mean;
  const isCapped = requests <= limits && limits < 1;
  if (mean == 0 || (isCapped && limits == 0)) return 1;
  const deviation = min(sqrt(settings.smoothingWindowSize) * usage.deviation, sqrt(0.99 * mean * (1 - mean)));
  if (deviation == 0) return mean <= requests ? 1 : 0;
  const spread = (mean * (1 - mean)) / (deviation * deviation) - 1;
  const chance = regularizedBeta(requests, mean * spread, (1 - mean) * spread);
  const possible = isCapped ? regularizedBeta(limits, mean * spread, (1 - mean) * spread) : 1;
  return possible > 0 ? min(1, chance / possible) : chance;
}
