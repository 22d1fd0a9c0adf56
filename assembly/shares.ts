// GPUs that several pods share. Opening one takes it from the node's whole GPUs.
import { NONE } from "../src/kernel/codes";
import { WHOLE_GPU } from "../src/model/whole-gpu";
import { cluster } from "./cluster";
import { mix } from "./fragmentation/mix";
import { usableOn } from "./fragmentation/usable";
import { Node } from "./node";
import { admission } from "./numa/admission";
import { settings } from "./settings";

/** What a device that is not shared has in place of its free thousandths. */
const CLOSED: f64 = -1;

export function shareSlots(share: f64, node: Node): f64 {
  let slots: f64 = 0;
  let closed: f64 = 0;
  for (let at = node.sharesStart; at < node.sharesEnd; at++) {
    if (node.state[at] == CLOSED) closed++;
    else slots += floor(node.state[at] / share);
  }
  return slots + max(0, min(closed, node.state[cluster.accelerator])) * floor(WHOLE_GPU / share);
}

/** The node must have a slot. Without a mix, the fullest device that has room is taken. */
export function takeShare(share: f64, node: Node): void {
  let best = NONE;
  let bestFree = Infinity;
  let bestUsable = -Infinity;
  let mayOpen = node.state[cluster.accelerator] >= 1;
  const isPriced = settings.isFragmentationAware && mix.vectors > 0;
  for (let at = node.sharesStart; at < node.sharesEnd; at++) {
    const before = node.state[at];
    const free = before != CLOSED ? before : mayOpen ? <f64>WHOLE_GPU : 0;
    if (before == CLOSED) mayOpen = false;
    if (free < share || free == bestFree) continue;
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
  charge(share, node, best);
  admission.device = best - node.sharesStart;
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
