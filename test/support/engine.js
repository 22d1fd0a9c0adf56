// The engine on a kernel in this thread, which spares each of thousands of cases a worker's round trip.
import { Inventory } from "../../dist/formats/inventory.js";
import { Kernel } from "../../dist/kernel/instance.js";
import { settingsIn } from "../../dist/model/settings.js";
import { answer } from "../../dist/queries/query.js";
import { Replica } from "../../dist/queries/replica.js";
import { backlogOf } from "../../dist/state/backlog.js";
import { viewOf } from "../../dist/state/batch.js";

export const kernel = new Kernel();

function read(objects, options = {}) {
  const inventory = new Inventory(undefined, options.kinds);
  inventory.add(JSON.parse(JSON.stringify(objects)));
  return { view: viewOf(inventory, settingsIn(options)), warnings: inventory.warnings };
}

/** The view of some objects, with the work that waits in it. */
export function snapshotOf(objects, options) {
  const { view, warnings } = read(objects, options);
  return { view, ...backlogOf(view, warnings), topologies: view.nodes.topologies.of(view.nodes.all()) };
}

async function ask(objects, options, query) {
  const { view, warnings } = read(objects, options);
  return answer(view, { ...options, ...query }, kernel, warnings);
}

export const place = (objects, options) => ask(objects, options, { type: "place" });
export const explain = (name, objects, options) =>
  ask(objects, options, { type: "explain", name: name.includes("/") ? name : `default/${name}` });
export const capacity = (objects, options) => ask(objects, options, { type: "capacity" });
export const defrag = (objects, options) => ask(objects, options, { type: "defrag" });
export const drain = (objects, options) => ask(objects, options, { type: "drain" });

/** A service's workers in this thread. Messages are copied as they would be for another thread. */
export function workersOn(solver = kernel, long = solver) {
  const startReplica = () => {
    const replica = new Replica();
    return { send: async (message) => structuredClone(await replica.receive(structuredClone(message))), close() {} };
  };
  return { short: solver, long, startReplica };
}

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
