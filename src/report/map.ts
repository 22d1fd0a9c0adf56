// The report of `place`, `defrag` and `drain`: the cluster as the result would leave it, and with moves also as it is.
import { abridge, count } from "../model/words.js";
import type { MoveResult, Placement, PlaceResult } from "../model/results.js";
import type { Settings } from "../model/settings.js";
import { at, compareText, groupBy } from "../model/collections.js";
import { Hierarchy } from "../model/hierarchy.js";
import { Levels } from "../model/levels.js";
import type { Node } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import { CPU, GPU } from "../model/quantity.js";
import { loneWork } from "../model/queue.js";
import { usageOf } from "../model/shape.js";
import { Warnings } from "../model/warnings.js";
import type { WhatIf } from "../model/what-if.js";
import type { Objects } from "../formats/objects.js";
import { Draft } from "../scheduler/moves/draft.js";
import { backlogOf } from "../state/backlog.js";
import { viewOf } from "../state/batch.js";
import { applyWhatIf } from "../state/what-if.js";
import { CAUSES, kindsOf, type Stranded, strandedOn, totalOf } from "../queries/simulate/stranded.js";
import { CAUSE_NAMES } from "../queries/simulate/tables.js";
import { World } from "../queries/simulate/world.js";
import { colourOf, html, legendOf, type Markup, page } from "./page.js";

const [RUNNING, FREE, STRANDED, LONE] = ["#a3adba", "#eef1f5", "#e5484d", "#3b4654"];
/** From this many nodes on, they are drawn small and without names. */
const DENSE = 200;
/** Moved pods are drawn as one gang, under a name that no other has. */
const MOVES = " moves";

const STYLE = `
main { display: flex; gap: 24px; align-items: flex-start } #map { flex: 1 }
aside { flex: 0 0 340px; position: sticky; top: 12px; max-height: 95vh; overflow: auto }
aside button { display: block; width: 100%; text-align: left; font: inherit; border: 0; background: none; padding: 3px 4px; cursor: pointer }
aside button:hover, aside button[aria-pressed=true] { background: ${FREE} } small { color: #4a5563 } aside b { display: block; margin-top: 8px }
section { display: inline-flex; flex-wrap: wrap; gap: 4px; vertical-align: top; border: 1px solid #cfd6df; border-radius: 6px; padding: 4px 6px 6px; margin: 2px }
h3 { flex: 0 0 100%; width: 0; white-space: nowrap; overflow: hidden; margin: 0; font-size: 12px; color: #4a5563 }
.node { width: 112px; font-size: 11px } .node span { display: block; overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.node i { display: block; height: 14px; margin-top: 2px; border-radius: 2px }
.dense .node { width: 24px } .dense .node span { display: none } .dense .node i { height: 5px; margin-top: 1px; border-radius: 0 }
.dense section:has(> .node) { gap: 3px } .dense section section:has(> .node) { width: 105px } .dim { opacity: .15 }`;

const SCRIPT = `
const nodes = [...document.querySelectorAll(".node")];
let chosen;
for (const button of document.querySelectorAll("aside button")) button.onclick = () => {
  chosen?.setAttribute("aria-pressed", false);
  chosen = chosen === button ? undefined : button;
  chosen?.setAttribute("aria-pressed", true);
  for (const node of nodes) node.classList.toggle("dim", !!chosen && !node.dataset.gangs.split(" ").includes(chosen.value));
  if (chosen) document.querySelector(".node:not(.dim)")?.scrollIntoView({ block: "center" });
};`;

export async function placeReport(
  objects: Objects,
  settings: Settings,
  whatIf: WhatIf,
  result: PlaceResult & Partial<Pick<MoveResult, "moves">>,
): Promise<string> {
  const start = viewOf(objects, settings);
  applyWhatIf(start, whatIf);
  const { queue } = backlogOf(start, new Warnings());
  const world = new World(start);
  const { moves = [] } = result;
  const kinds = kindsOf([...start.occupants, ...queue.flatMap(({ pending }) => pending)]);
  const gangs = result.gangs.filter(({ placed }) => placed > 0);
  const numbers = new Map<string | undefined, number>(gangs.map(({ gang }, index) => [gang, index]));
  const nodes = world.view.nodes.all().sort((a, b) => compareText(a.name, b.name));
  const hierarchy = new Hierarchy(new Levels(nodes, start.nodes.topologies.of(nodes)).defaultKeys, nodes);
  const moved = new Map(moves.map((move) => [move.pod, { ...move, node: move.to, gang: MOVES }]));
  numbers.set(MOVES, gangs.length);
  const drawCluster = (placements: ReadonlyMap<string, Placement>, stranded: Map<string, Stranded>): Markup => {
    const now = new Map(world.view.nodes.all().map((node) => [node.name, node]));
    return drawDomains(hierarchy, (index) => {
      const node = now.get(at(nodes, index).name) ?? at(nodes, index);
      return drawNode(node, world.view.occupants.podsOn(node.name), placements, numbers, stranded.get(node.name));
    });
  };
  const before = moves.length > 0 && drawCluster(moved, await strandedOn(world, kinds));

  const placements = new Map<string, Placement>([...result.placements.map((one) => [one.pod, one] as const), ...moved]);
  const leaving = [...world.view.occupants].filter(({ id }) => moved.has(id));
  new Draft(world.view).remove(leaving);
  for (const { pod } of [...result.evictions, ...moves]) world.stop(pod);
  for (const work of [...queue, ...leaving.map(loneWork)]) world.start(work, placements);
  const stranded = await strandedOn(world, kinds);

  const strandedGpus = [...stranded.values()].reduce((sum, own) => sum + totalOf(own), 0);
  const waiting = [...groupBy(result.unplaced, ({ message }) => message)];
  const evicted = [...groupBy(result.evictions, (eviction) => eviction.for)];
  const buttons = gangs.map(
    ({ gang, placed, domains }, index) => html`<button value="${index}" aria-pressed="false">
      <i class="key" style="--colour:${colourOf(index)}"></i>${gang} <small>${count(placed, "pod")} in ${abridge((domains.at(-2) ?? domains.at(-1))?.names ?? [], 2)}</small>
    </button>`,
  );
  const body = html`<h1>${result.placements.length} of ${count(result.placements.length + result.unplaced.length, "pending pod")} placed${moves.length > 0 && `, after ${count(moves.length, "move")}`}</h1>
    <p>${count(nodes.length, "node")}. ${world.allocatedGpus.toFixed(0)} of ${world.gpus} GPUs allocated, and ${strandedGpus.toFixed(1)} stranded. A bar is a NUMA zone's GPUs, or its CPUs if it has none.</p>
    ${legendOf([
      ["running already", RUNNING],
      ["placed on its own", LONE],
      ["stranded for this workload", STRANDED],
      ["free", FREE],
    ])}
    <main>
      <div id="map" class="${nodes.length >= DENSE ? "dense" : ""}">${before && html`<h2>Before</h2>${before}<h2>After</h2>`}${drawCluster(placements, stranded)}</div>
      <aside>
        ${waiting.length > 0 && html`<h2>Waiting</h2>`}
        ${waiting.map(([message, pods]) => html`<b>${abridge([...new Set(pods.map(({ pod, gang }) => gang ?? pod))], 3)}</b><p>${message}</p>`)}
        ${evicted.map(
          ([name, pods]) =>
            html`<b>Evicted for ${name}</b><p>${abridge(
              pods.map(({ pod }) => pod),
              8,
            )}</p>`,
        )}
        ${moves.length > 0 && html`<h2>Moves</h2><button value="${gangs.length}" aria-pressed="false"><i class="key" style="--colour:${colourOf(gangs.length)}"></i>${count(moves.length, "moved pod")}</button>`}
        ${moves.map(({ pod, from, to }) => html`<p>${pod} <small>${from} → ${to}</small></p>`)}
        ${gangs.length > 0 && html`<h2>Gangs <small>(choose one to find it)</small></h2>`} ${buttons}
      </aside>
    </main>`;
  return page("topofit place", body, STYLE, SCRIPT);
}

function drawDomains({ domains, keys }: Hierarchy, drawOne: (node: number) => Markup): Markup {
  const children = groupBy(domains.keys(), (index) => at(domains, index).parent);
  const draw = (index: number): Markup => {
    const { level, value, nodes } = at(domains, index);
    const inner = children.get(index)?.map(draw) ?? nodes.map(drawOne);
    const name = level === 0 ? "" : `${at(keys, level - 1).replace(/.*\//, "")} ${value ?? "(none)"}`;
    return level === 0 && keys.length > 0
      ? html`${inner}`
      : html`<section><h3 title="${name}">${name}</h3>${inner}</section>`;
  };
  return draw(0);
}

function drawNode(
  node: Node,
  pods: readonly Pod[],
  placements: ReadonlyMap<string, Placement>,
  numbers: ReadonlyMap<string | undefined, number>,
  stranded: Stranded | undefined,
): Markup {
  const resource = node.allocatable.get(GPU) ? GPU : CPU;
  const amountOf = ({ shape }: Pod): number => usageOf(shape).get(resource) ?? 0;
  const placed = pods.filter(({ id }) => placements.has(id));
  const numberOf = ({ id }: Pod): number | undefined => numbers.get(placements.get(id)?.gang);
  const size = node.allocatable.get(resource) ?? 0;
  const free = Math.max(
    0,
    pods.reduce((left, pod) => left - amountOf(pod), size),
  );
  const zones = node.numa?.zones.flatMap(({ id, resources }) => {
    const entry = resources.find(({ name }) => name === resource);
    const own = placed.filter(({ zones }) => [...(zones?.values() ?? [])].flat()[0] === id);
    return entry?.allocatable ? { size: entry.allocatable, free: Math.min(free, entry.available), own } : [];
  });
  const isZoned =
    zones?.length && zones.reduce((sum, { own }) => sum + own.length, 0) === placed.filter(amountOf).length;
  const strandedShare = stranded && free > 0 ? totalOf(stranded) / free : 0;
  const bars = (isZoned ? zones : [{ size, free, own: placed }]).map(({ size, free, own }) => {
    const colourFor = (number: number | undefined): string => (number === undefined ? LONE : colourOf(number));
    const parts = own.map((pod) => [colourFor(numberOf(pod)), amountOf(pod)] as const);
    const running = parts.reduce((left, [, amount]) => left - amount, size - free);
    return html`<i style="background:${gradientOf([[RUNNING, running], ...parts, [STRANDED, free * strandedShare], [FREE, size]], size)}"></i>`;
  });
  const causes = CAUSES.flatMap((cause) =>
    stranded && stranded[cause] >= 0.05 ? `${stranded[cause].toFixed(1)} GPUs stranded: ${CAUSE_NAMES[cause]}` : [],
  );
  const title = [
    node.name,
    ...causes,
    abridge(
      placed.map(({ id }) => id),
      8,
    ),
  ]
    .filter(Boolean)
    .join("\n");
  const gangs = [...new Set(placed.flatMap((pod) => numberOf(pod) ?? []))].join(" ");
  return html`<div class="node" title="${title}" data-gangs="${gangs}"><span>${node.name}</span>${bars}</div>`;
}

function gradientOf(parts: readonly (readonly [colour: string, amount: number])[], size: number): string {
  let end = 0;
  const stops = parts.flatMap(([colour, amount]) =>
    amount > 0 ? `${colour} 0 ${Math.min(100, (100 * (end += amount)) / size).toFixed(0)}%` : [],
  );
  return stops.length > 0 ? `linear-gradient(90deg,${stops.join()})` : FREE;
}
