// Counts the copies of a pod on its own that the cluster takes, a node at a time where the strategy packs.
import { NONE, Strategy } from "../src/kernel/codes";
import { cache } from "./cache";
import { cluster } from "./cluster";
import { admit, admitCopies, countSlots, MAX_SLOTS } from "./fit";
import { settings } from "./settings";
import { shapes } from "./shape";
import { input, output } from "./support/tape";

/** For a shape without claims or rules. Writes each node's copies, and if they are fewer than the limit, why. */
export function fillNodes(): void {
  const shape = shapes[input.int()];
  let left = input.int();
  const start = output.length;
  for (let id = 0; id < cluster.nodes.length; id++) output.int(0);
  cache.nextTurn();
  const entry = cache.entryFor(shape);
  const atOnce = settings.strategy == Strategy.MostAllocated || settings.strategy == Strategy.BestFit ? MAX_SLOTS : 1;
  for (let id = NONE; left > 0 && (id = entry.ranking().bestNode()) != NONE;) {
    const node = cluster.nodes[id];
    const copies = max(1, countSlots(shape, node, min(left, atOnce)).admitted);
    for (let done = 0; done < copies; done += 1 + admitCopies(shape, node, copies - done - 1))
      assert(admit(shape, node) == 0, "a counted slot was refused");
    cluster.noteChange(node);
    output.numbers[start + id] += <f64>copies;
    left -= copies;
  }
  if (left > 0) entry.causes().writeCensus(null);
}
