// The cluster without some of its pods, for the host's search for victims.
import { ResourceKind } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { giveBackDevices } from "./devices/stock";
import { admit, countSlots, MAX_SLOTS } from "./fit";
import { writeAdmission } from "./lone";
import { Node } from "./node";
import { shapes } from "./shape";
import { giveShareBack } from "./shares";
import { input, output } from "./support/tape";

/** Reads what a node gets back: its totals, any amounts by zone and resource, any shares of GPUs, and devices. */
export function vacate(): void {
  const node = cluster.nodes[input.int()];
  const resources = cluster.kinds.length;
  for (let resource = 0; resource < resources; resource++) node.state[resource] += input.amount();
  for (let i = 0, count = input.int(); i < count; i++) {
    const amount = input.amount();
    if (node.zones == 0 || !node.pinned[i % resources]) continue;
    const index = node.zoneIndex(i % resources, i / resources);
    node.state[index] = max(0, min(node.state[index] + amount, node.allocatable[index]));
  }
  for (let count = input.int(); count > 0; count--) giveShareBack(input.amount(), node, input.int());
  giveBackDevices(node);
  dissolveIdleGroups(node);
  cluster.noteChange(node);
}

function dissolveIdleGroups(node: Node): void {
  let inUse: u64 = 0;
  for (let resource = 0; resource < cluster.kinds.length; resource++) {
    if (cluster.kinds[resource] != ResourceKind.Memory || !node.pinned[resource]) continue;
    for (let zone = 0; zone < node.zones; zone++) {
      const index = node.zoneIndex(resource, zone);
      if (node.state[index] < node.allocatable[index]) inUse |= (<u64>1) << zone;
    }
  }
  for (let zone = 0; zone < node.zones; zone++) if ((node.group(zone) & inUse) == 0) node.setGroup(zone, 0);
}

/** Writes how many pods of a shape one node admits. */
export function writeSlots(): void {
  const node = cluster.nodes[input.int()];
  output.int(countSlots(shapes[input.int()], node, MAX_SLOTS).admitted);
}

/** Writes whether one node admits all of some pods, in their order, and then each one's admission. */
export function admitInOrder(): void {
  const node = cluster.nodes[input.int()];
  const blank = output.blank();
  let admitsAll = true;
  for (let count = input.int(); count > 0; count--) {
    const shape = shapes[input.int()];
    if (admit(shape, node) == 0) writeAdmission(shape);
    else admitsAll = false;
  }
  cluster.noteChange(node);
  output.fill(blank, i32(admitsAll));
}
