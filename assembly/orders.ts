// A kubelet admits the pods that reach it together in an order of its own. This follows every order on one node.
import { Orders } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { admit } from "./fit";
import { Node } from "./node";
import { Filter, Shape } from "./shape";
import { combine, Memo } from "./support/memo";
import { input, output } from "./support/tape";

const MAX_STATES_PER_BATCH = 4096;
const NO_FILTER = new Filter(new StaticArray<u32>(0), new StaticArray<i32>(0));
const seen = new Memo(4 * MAX_STATES_PER_BATCH);

/** Like pods of one batch. */
class Arrivals {
  count: i32 = input.int();
  /** The node's state may show them already, so the states without them count too. */
  optional: bool = input.flag();
  mustFit: bool = input.flag();
  /** They give their room back instead, in a zone that is not known. */
  leave: bool = input.flag();
  shape: Shape = readBareShape();
}

function readBareShape(): Shape {
  const demands = input.int();
  return new Shape(0, NO_FILTER, demands, input.int());
}

class Branch {
  constructor(
    public state: StaticArray<f64>,
    /** By kind: how many of the batch it has admitted. */
    public admitted: StaticArray<i32>,
  ) {}
}

let verdict = Orders.AllFit;

/**
 * Reads batches of pods, each of which arrives after the one before. Writes whether every order admits the pods that
 * must fit, and then for each pinned resource and zone the least that any order leaves free.
 */
export function followOrders(): void {
  const node = cluster.nodes[input.int()];
  const least = node.given.slice<StaticArray<f64>>();
  let states = [node.given];
  verdict = Orders.AllFit;
  for (let batches = input.int(); batches > 0; batches--) {
    const kinds = new Array<Arrivals>();
    for (let count = input.int(); count > 0; count--) kinds.push(new Arrivals());
    if (verdict != Orders.TooMany) states = afterBatch(node, states, kinds, least);
  }
  node.restoreFrom(changetype<usize>(node.given));

  output.int(verdict);
  for (let resource = 0; resource < cluster.kinds.length; resource++) {
    output.int(node.pinned[resource] ? node.zones : 0);
    for (let zone = 0; node.pinned[resource] && zone < node.zones; zone++) {
      output.amount(verdict == Orders.TooMany ? 0 : least[node.zoneIndex(resource, zone)]);
    }
  }
}

function afterBatch(
  node: Node,
  starts: Array<StaticArray<f64>>,
  kinds: Array<Arrivals>,
  least: StaticArray<f64>,
): Array<StaticArray<f64>> {
  const branches = new Array<Branch>();
  const ends = new Array<StaticArray<f64>>();
  seen.clear();
  for (let i = 0; i < starts.length; i++) {
    node.restoreFrom(changetype<usize>(starts[i]));
    addBranch(branches, node, new StaticArray<i32>(kinds.length));
  }
  for (let i = 0; i < branches.length && verdict != Orders.TooMany; i++) {
    const branch = branches[i];
    let isEnd = true;
    for (let k = 0; k < kinds.length; k++) {
      if (branch.admitted[k] == kinds[k].count) continue;
      const admitted = branch.admitted.slice<StaticArray<i32>>();
      admitted[k]++;
      for (let zone = 0; kinds[k].leave && zone < node.zones; zone++) {
        node.restoreFrom(changetype<usize>(branch.state));
        if (giveBack(kinds[k].shape, node, zone)) addBranch(branches, node, admitted);
      }
      if (kinds[k].leave) continue;
      node.restoreFrom(changetype<usize>(branch.state));
      if (admit(kinds[k].shape, node) != 0) {
        if (kinds[k].mustFit) verdict = Orders.SomeRefuse;
        continue;
      }
      isEnd = isEnd && kinds[k].optional;
      for (let at = node.zoneStart; at < node.groupStart; at++) least[at] = min(least[at], node.state[at]);
      addBranch(branches, node, admitted);
    }
    if (isEnd) ends.push(branch.state);
    if (branches.length > MAX_STATES_PER_BATCH) verdict = Orders.TooMany;
  }
  return ends;
}

/** False if the zone does not have that much in use. */
function giveBack(shape: Shape, node: Node, zone: i32): bool {
  for (let demand = 0; demand < shape.demands; demand++) {
    if (shape.podPin(demand) <= 0 || !node.pinned[shape.resources[demand]]) continue;
    const index = node.zoneIndex(shape.resources[demand], zone);
    node.state[index] += shape.podPin(demand);
    if (node.state[index] > node.allocatable[index]) return false;
  }
  return true;
}

function addBranch(branches: Array<Branch>, node: Node, admitted: StaticArray<i32>): void {
  let key = node.hashOfZones();
  for (let k = 0; k < admitted.length; k++) key = combine(key, admitted[k]);
  if (!seen.visited(key, 0)) branches.push(new Branch(node.state.slice<StaticArray<f64>>(), admitted));
}
