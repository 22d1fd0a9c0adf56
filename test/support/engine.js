// The engine on a kernel in this thread, which spares each of thousands of cases a worker's round trip.
import { capacity as countCapacity } from "../../dist/queries/capacity.js";
import { explain as explainWork } from "../../dist/queries/explain.js";
import { Kernel } from "../../dist/kernel/instance.js";
import { placeQueue } from "../../dist/scheduler/cycle.js";
import { Request } from "../../dist/kernel/session.js";
import { Inventory } from "../../dist/formats/inventory.js";
import { takeSnapshot } from "../../dist/formats/snapshot.js";
import { queueOf } from "../../dist/model/queue.js";

export const kernel = new Kernel();

export function snapshotOf(objects, options) {
  const inventory = new Inventory();
  inventory.add(JSON.parse(JSON.stringify(objects)));
  return takeSnapshot(inventory, options);
}

export function place(objects, options = {}) {
  const snapshot = snapshotOf(objects, options);
  const queue = queueOf(snapshot);
  return placeQueue(Request.on(snapshot, queue, options), queue, kernel, options);
}

export const explain = (name, objects, options = {}) =>
  explainWork(snapshotOf(objects, options), `default/${name}`, options, kernel);
export const capacity = (objects, options = {}) => countCapacity(snapshotOf(objects, options), options, kernel);

const bare = (id) => id.replace(/^default\//, "");

/** Each pending pod's node, or null, by its name. */
export function nodesOf({ placements, unplaced }) {
  return Object.fromEntries([
    ...placements.map(({ pod, node }) => [bare(pod), node]),
    ...unplaced.map(({ pod }) => [bare(pod), null]),
  ]);
}

/** How many pods each node got. */
export function loadOf({ placements }) {
  const load = {};
  for (const { node } of placements) load[node] = (load[node] ?? 0) + 1;
  return load;
}

export const waitingOf = ({ unplaced }) => unplaced.map(({ pod }) => bare(pod)).sort();
