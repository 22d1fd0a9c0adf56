// GPUs that several pods share. Opening one takes it from the node's whole GPUs.
import { NONE } from "../src/kernel/codes";
import { shareOfMemory, WHOLE_GPU } from "../src/model/whole-gpu";
import { cluster } from "./cluster";
import { mix } from "./fragmentation/mix";
import { usableOn } from "./fragmentation/usable";
import { Node } from "./node";
import { admission } from "./numa/admission";
import { settings } from "./settings";
import { Shape } from "./shape";

/** What a device that is not shared has in place of its free thousandths. */
const CLOSED: f64 = -1;

/** The thousandths of a GPU that the shape takes on this node; Infinity if its GPUs are too small. */
function shareOn(shape: Shape, node: Node): f64 {
  return shape.gpuMemory > 0 ? shareOfMemory(shape.gpuMemory, node.gpuMemory) : shape.share;
}

export function shareSlots(shape: Shape, node: Node): f64 {
  const share = shareOn(shape, node);
  const gpus = <f64>shape.sharedGpus;
  let slots = floor(placesFor(share, node, Infinity) / gpus);
  // A pod has at most one place on each GPU.
  while (gpus > 1 && slots > 0 && placesFor(share, node, slots) < slots * gpus)
    slots = floor(placesFor(share, node, slots) / gpus);
  return slots;
}

/** How many such shares the node's GPUs hold, if none takes more than `most`. */
function placesFor(share: f64, node: Node, most: f64): f64 {
  let places: f64 = 0;
  let closed: f64 = 0;
  for (let at = node.sharesStart; at < node.sharesEnd; at++) {
    if (node.state[at] == CLOSED) closed++;
    else places += min(most, floor(node.state[at] / share));
  }
  return places + max(0, min(closed, node.state[cluster.accelerator])) * min(most, floor(WHOLE_GPU / share));
}

/** The node must have a slot, and loses exactly one. */
export function takeShare(shape: Shape, node: Node): void {
  const share = shareOn(shape, node);
  // Taking from a GPU with at most `others` places costs the node's other slots one. They can spare only so many.
  const others = shape.sharedGpus > 1 ? shareSlots(shape, node) - 1 : 0;
  let spare = others > 0 ? placesFor(share, node, others) - others * shape.sharedGpus : 0;
  for (let taken = 0; taken < shape.sharedGpus; taken++) {
    const at = bestGpu(share, spare > 0 ? share : share * (others + 1), node, taken);
    if (node.state[at] != CLOSED ? node.state[at] < share * (others + 1) : WHOLE_GPU < share * (others + 1)) spare--;
    charge(share, node, at);
    admission.gpus[taken] = at - node.sharesStart;
  }
}

/** Of the GPUs with `least` free that are not among the first `taken` of the admission. Without a mix, the fullest. */
function bestGpu(share: f64, least: f64, node: Node, taken: i32): i32 {
  let best = NONE;
  let bestFree = Infinity;
  let bestUsable = -Infinity;
  let mayOpen = node.state[cluster.accelerator] >= 1;
  const isPriced = settings.isFragmentationAware && mix.vectors > 0;
  for (let at = node.sharesStart; at < node.sharesEnd; at++) {
    const before = node.state[at];
    const free = before != CLOSED ? before : mayOpen ? <f64>WHOLE_GPU : 0;
    if (before == CLOSED) mayOpen = false;
    if (free < least || free == bestFree || isTaken(at - node.sharesStart, taken)) continue;
    let usable: f64 = 0;
    if (isPriced) {
      charge(share, node, at);
      usable = usableOn(node);
      node.state[at] = before;
      if (before == CLOSED) node.state[cluster.accelerator]++;
    }
    if (usable < bestUsable || (usable == bestUsable && free > bestFree)) continue;
    best = at;
    bestFree = free;
    bestUsable = usable;
  }
  return best;
}

function isTaken(gpu: i32, taken: i32): bool {
  for (let i = 0; i < taken; i++) if (admission.gpus[i] == gpu) return true;
  return false;
}

function charge(share: f64, node: Node, at: i32): void {
  if (node.state[at] == CLOSED) {
    node.state[cluster.accelerator]--;
    node.state[at] = WHOLE_GPU;
  }
  node.state[at] -= share;
}

export function giveShareBack(share: f64, node: Node, device: i32): void {
  const at = node.sharesStart + device;
  if (at >= node.sharesEnd || (node.state[at] += share) < WHOLE_GPU) return;
  node.state[at] = CLOSED;
  node.state[cluster.accelerator]++;
}

/** In GPUs, parts of shared ones included. */
export function freeGpus(node: Node): f64 {
  let free = cluster.accelerator == NONE ? 0 : node.state[cluster.accelerator];
  for (let at = node.sharesStart; at < node.sharesEnd; at++) free += max(0, node.state[at]) / WHOLE_GPU;
  return free;
}
