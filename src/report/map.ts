// The report of `place`, `defrag` and `drain`, and the service's live page: the cluster as a result would leave it,
// and with moves also as it is.
import type { Objects } from "../formats/objects.js";
import type { Solver } from "../kernel/pool.js";
import { getOrCreate } from "../model/collections.js";
import { loneWork, nameOf } from "../model/queue.js";
import type { MoveResult, Placement, PlaceResult } from "../model/results.js";
import type { Settings } from "../model/settings.js";
import { Warnings } from "../model/warnings.js";
import type { WhatIf } from "../model/what-if.js";
import { count } from "../model/words.js";
import { domainsOf } from "../queries/domains.js";
import { explain, type Explanation } from "../queries/explain.js";
import { inTurnOrder, placeQueue } from "../queries/place.js";
import { listQueues } from "../queries/queue.js";
import { kindsOf, strandedOn, totalOf } from "../queries/simulate/stranded.js";
import { World } from "../queries/simulate/world.js";
import { Draft } from "../scheduler/moves/draft.js";
import { type Backlog, backlogOf } from "../state/backlog.js";
import { viewOf } from "../state/batch.js";
import type { ClusterView } from "../state/view.js";
import { applyWhatIf } from "../state/what-if.js";
import { SCRIPT, STYLE } from "./map/assets.js";
import { drawCluster, rounded, type Scene } from "./map/nodes.js";
import { drawChanges, drawHomeless, drawLegend, drawWaiting, nearestKey, type Refused, refusedIn } from "./map/side.js";
import { Tenants } from "./map/tenants.js";
import { html, page } from "./page.js";

/** From this many nodes on, they are drawn small and without names. */
const DENSE = 200;
/** Each explanation takes the turns ahead of it again, many times over, so a large cluster gets fewer and briefer ones. */
const [LARGE, MAX_EXPLAINED, MAX_EXPLAINED_IF_LARGE] = [500, 10, 3];

type Result = PlaceResult & Partial<Pick<MoveResult, "moves">>;

export interface MapOptions extends WhatIf {
  readonly preempt?: boolean | undefined;
}

export async function placeReport(
  objects: Objects,
  settings: Settings,
  options: MapOptions,
  result: Result,
  solver: Solver,
): Promise<string> {
  const view = viewOf(objects, settings);
  applyWhatIf(view, options);
  const { placements, unplaced, moves = [] } = result;
  const total = placements.length + unplaced.length;
  const placed = total > 0 ? `${placements.length} of ${count(total, "pending pod")} placed` : "Nothing is pending";
  const heading =
    moves.length > 0 ? `${total > 0 ? `${placed}, after` : "The plan takes"} ${count(moves.length, "move")}` : placed;
  return drawMap(view, backlogOf(view, new Warnings()), result, solver, { heading, preempt: options.preempt });
}

/** The view must be the page's own, such as a fork. */
export async function liveMap(view: ClusterView, solver: Solver): Promise<string> {
  const backlog = backlogOf(view, new Warnings());
  const result = await placeQueue(view, backlog.queue, solver);
  const time = new Date(view.now()).toISOString().replace(/T(.{8}).*/, " $1 UTC");
  const heading = `${count(result.unplaced.length, "pod")} waiting and ${result.placements.length} about to start, at ${time}`;
  return drawMap(view, backlog, result, solver, { heading });
}

async function drawMap(
  start: ClusterView,
  backlog: Backlog,
  result: Result,
  solver: Solver,
  { heading, preempt }: { readonly heading: string; readonly preempt?: boolean | undefined },
): Promise<string> {
  const [{ moves = [] }, nodeCount] = [result, start.nodes.all().length];
  const queue = await inTurnOrder(start, backlog.queue, solver);
  const pending = queue.flatMap((work) => work.pending);
  const tenants = new Tenants(start, pending, backlog.gangs);
  const { queues } = await listQueues(start, [], undefined, solver, new Warnings());
  const refused = refusedIn(queue, result.unplaced, tenants);
  const isBrief = nodeCount >= LARGE;
  const explanations = new Map<Refused, Explanation>();
  // Fixes are for the cluster as it is, which is not the one that a plan of moves shows.
  const explained = result.moves ? 0 : isBrief ? MAX_EXPLAINED_IF_LARGE : MAX_EXPLAINED;
  for (const entry of refused.slice(0, explained)) {
    const subject = { name: nameOf(entry.work), preempt, isBrief };
    explanations.set(entry, await explain(start, { ...backlog, queue }, subject, solver, new Warnings()));
  }

  const world = new World(start);
  const [{ view }, kinds] = [world, kindsOf([...start.occupants, ...pending])];
  const nearest = nearestDomains(start, explanations);
  const sceneWith = async (marked: Scene["marked"]): Promise<Scene> => {
    return { view, tenants, marked, nearest, stranded: await strandedOn(world, kinds) };
  };
  const moved = new Map(moves.map(({ pod }) => [pod, "moved"] as const));
  const before = moves.length > 0 && drawCluster(await sceneWith(moved));

  const arrivals = [...result.placements, ...moves.map((move) => ({ ...move, node: move.to }))];
  const placements = new Map<string, Placement>(arrivals.map((one) => [one.pod, one]));
  const leaving = [...view.occupants].filter(({ id }) => moved.has(id));
  new Draft(view).remove(leaving);
  for (const { pod } of [...result.evictions, ...moves]) world.stop(pod);
  for (const work of [...queue, ...leaving.map(loneWork)]) world.start(work, placements);
  const scene = await sceneWith(new Map(arrivals.map(({ pod }) => [pod, moved.get(pod) ?? "placed"])));

  const stranded = [...scene.stranded.values()].reduce((sum, own) => sum + totalOf(own), 0);
  const queued = new Set(pending.map(({ id }) => id));
  const homeless = result.unplaced.filter(({ pod }) => !queued.has(pod));
  const [after, changes] = [drawCluster(scene), drawChanges({ ...result, moves }, queue, tenants)];
  const body = html`<h1>${heading}</h1>
    <p>${count(nodeCount, "node")}. ${world.gpus > 0 && `${rounded(world.allocatedGpus)} of ${count(world.gpus, "GPU")} allocated, and ${rounded(stranded)} stranded. `}A bar is a NUMA zone's GPUs, or its CPUs if it has none.</p>
    <search><input id="find" type="search" aria-label="Find" placeholder="Find a workload, team, node or rack (/)" /><small id="found" role="status"></small></search>
    ${drawLegend(scene, queues)}
    <main>
      <div id="map" class="${nodeCount >= DENSE ? "dense" : "roomy"}" role="application" aria-label="The nodes. Arrow keys move between them." data-names="${JSON.stringify(tenants.names)}">${before && html`<h2>Before</h2>${before}<h2>After</h2>`}${after}</div>
      <aside aria-label="The queue">${homeless.length > 0 && drawHomeless(homeless)}${drawWaiting(refused, explanations, tenants, isBrief)}${changes}</aside>
    </main>
    <div id="tip" role="tooltip" aria-live="polite"></div>`;
  return page("topofit map", body, STYLE, SCRIPT);
}

function nearestDomains(view: ClusterView, explanations: ReadonlyMap<Refused, Explanation>): Scene["nearest"] {
  const keys = new Map<string, string[]>();
  for (const [entry, { level, domains = [] }] of explanations) {
    for (const { name, nodes } of level === undefined ? [] : domainsOf(view, level).domains) {
      const index = domains.findIndex((domain) => domain.name === name);
      if (index >= 0) for (const node of nodes) getOrCreate(keys, node, () => []).push(nearestKey(entry, index));
    }
  }
  return keys;
}
