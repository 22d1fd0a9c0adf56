// Domains within domains, their nodes, and a bar for each NUMA zone.
import { at, compareText, groupBy } from "../../model/collections.js";
import { Hierarchy } from "../../model/hierarchy.js";
import { Levels } from "../../model/levels.js";
import type { Node } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { CPU, GPU } from "../../model/quantity.js";
import { usageOf } from "../../model/shape.js";
import { levelName } from "../../model/whereabouts.js";
import { CAUSES, type Stranded, totalOf } from "../../queries/simulate/stranded.js";
import { CAUSE_NAMES } from "../../queries/simulate/tables.js";
import type { ClusterView } from "../../state/view.js";
import { html, type Markup } from "../page.js";
import { OTHERS, type Tenants } from "./tenants.js";

/** A bar of more GPUs than this is not divided into them. */
const MAX_CELLS = 16;
/** Rack r2 comes before r10. */
const BY_NUMBER = new Intl.Collator("en", { numeric: true });

export interface Scene {
  readonly view: ClusterView;
  readonly tenants: Tenants;
  /** By the id of a pod that the result puts somewhere: the key by which it is found. */
  readonly marked: ReadonlyMap<string, "placed" | "moved">;
  readonly stranded: ReadonlyMap<string, Stranded>;
  /** By node: the keys of the nearest domains that it is in. */
  readonly nearest: ReadonlyMap<string, readonly string[]>;
}

/** Of a node or a domain. `cpu` and `usedCpu` are in cores. */
interface Totals {
  readonly gpus: number;
  readonly usedGpus: number;
  readonly stranded: number;
  readonly cpu: number;
  readonly usedCpu: number;
}

interface Drawn extends Totals {
  readonly markup: Markup;
}

interface Bar {
  readonly id: number | undefined;
  readonly size: number;
  readonly free: number;
  /** What is in use and has not been given to a pod yet. */
  left: number;
  readonly parts: { readonly pod: Pod; readonly amount: number }[];
}

export function rounded(amount: number): number {
  return Math.round(amount * 10) / 10;
}

export function drawCluster(scene: Scene): Markup {
  const nodes = scene.view.nodes.all().sort((a, b) => compareText(a.name, b.name));
  const { domains, keys } = new Hierarchy(new Levels(nodes, scene.view.nodes.topologies.of(nodes)).defaultKeys, nodes);
  const valueOf = (index: number): string => at(domains, index).value ?? "";
  const inOrder = [...domains.keys()].sort((a, b) => BY_NUMBER.compare(valueOf(a), valueOf(b)));
  const children = groupBy(inOrder, (index) => at(domains, index).parent);
  const draw = (index: number): Drawn => {
    const { level, value, nodes: own } = at(domains, index);
    const inner = children.get(index)?.map(draw) ?? own.map((node) => drawNode(at(nodes, node), scene));
    const sum = (field: keyof Totals): number => inner.reduce((total, one) => total + one[field], 0);
    const [gpus, usedGpus, stranded] = [sum("gpus"), sum("usedGpus"), sum("stranded")];
    const totals = { gpus, usedGpus, stranded, cpu: sum("cpu"), usedCpu: sum("usedCpu") };
    const name = level === 0 ? "cluster" : `${levelName(at(keys, level - 1))} ${value ?? "(none)"}`;
    const content = inner.map(({ markup }) => markup);
    const markup =
      level === 0 && keys.length > 0
        ? html`${content}`
        : html`<section data-name="${name}"><header title="${name}: ${wordsFor(totals).join(", ")}"><h3>${name}</h3>${wordsFor(totals).map((words) => html` <small>${words}</small>`)}</header>${content}</section>`;
    return { ...totals, markup };
  };
  return draw(0).markup;
}

function wordsFor({ gpus, usedGpus, stranded, cpu, usedCpu }: Totals): string[] {
  if (gpus === 0) return [`${rounded(cpu - usedCpu)} of ${rounded(cpu)} CPUs free`];
  const free = `${rounded(gpus - usedGpus)} of ${gpus} GPUs free`;
  return rounded(stranded) > 0 ? [free, `${rounded(stranded)} stranded`] : [free];
}

function drawNode(node: Node, scene: Scene): Drawn {
  const { view, tenants, marked, nearest } = scene;
  const [pods, causes] = [view.occupants.podsOn(node.name), scene.stranded.get(node.name)];
  const sizeOf = (resource: string): number => node.allocatable.get(resource) ?? 0;
  const usedOf = (resource: string): number =>
    Math.min(
      sizeOf(resource),
      pods.reduce((sum, pod) => sum + amountOf(pod, resource), 0),
    );
  const stranded = causes ? totalOf(causes) : 0;
  const totals = {
    gpus: sizeOf(GPU),
    usedGpus: usedOf(GPU),
    stranded,
    cpu: sizeOf(CPU) / 1000,
    usedCpu: usedOf(CPU) / 1000,
  };
  const resource = totals.gpus > 0 ? GPU : CPU;
  const users = pods.filter((pod) => amountOf(pod, resource) > 0);
  const free = sizeOf(resource) - usedOf(resource);
  const bars = barsOf(node, resource, free, users).map((bar) =>
    drawBar(bar, free > 0 ? Math.min(1, stranded / free) : 0, resource === GPU, scene),
  );

  const states = [node.cordoned && "cordoned", !node.ready && "unready"].filter((state) => state !== false);
  const keys = new Set([
    ...users.map((pod) => tenants.teamOf(pod).key),
    // The workloads that hold the bars come first, since a tooltip shows only so many.
    ...[...users, ...pods].map((pod) => tenants.keyOf(tenants.workloadOf(pod))),
    ...pods.flatMap(({ id }) => marked.get(id) ?? []),
    ...(nearest.get(node.name) ?? []),
    ...(rounded(stranded) > 0 ? ["stranded"] : []),
    ...states,
  ]);
  const label = [
    node.name,
    ...states.map((state) => (state === "unready" ? "not ready" : state)),
    at(wordsFor(totals), 0),
    ...CAUSES.flatMap((cause) =>
      causes && rounded(causes[cause]) > 0 ? `${rounded(causes[cause])} stranded: ${CAUSE_NAMES[cause]}` : [],
    ),
  ].join("\n");
  const markup = html`<div class="${["node", ...states].join(" ")}" role="img" aria-label="${label}" data-keys="${[...keys].join(" ")}"><span>${node.name}</span>${bars}</div>`;
  return { ...totals, markup };
}

function amountOf({ shape }: Pod, resource: string): number {
  return usageOf(shape).get(resource) ?? 0;
}

/** A report says how much of a zone is in use, but not by whom. Pods without a recorded zone fill that use in order. */
function barsOf(node: Node, resource: string, free: number, pods: readonly Pod[]): Bar[] {
  const barOf = (id: number | undefined, size: number, free: number): Bar => ({
    id,
    size,
    free,
    left: size - free,
    parts: [],
  });
  const size = node.allocatable.get(resource) ?? 0;
  const zones = (node.numa?.zones ?? []).flatMap(({ id, resources }) => {
    const entry = resources.find(({ name }) => name === resource);
    return entry?.allocatable ? barOf(id, entry.allocatable, Math.min(free, entry.available)) : [];
  });
  // Zones do not show pods that the kubelet has not pinned, nor those that came after the report.
  const showsAll = zones.length > 0 && zones.reduce((sum, zone) => sum + zone.free, 0) <= free;
  const bars = showsAll ? zones : [barOf(undefined, size, free)];
  for (const pod of pods.toSorted((a, b) => Number(!a.zones) - Number(!b.zones))) {
    const own = [...(pod.zones?.values() ?? [])].flat();
    const rankOf = ({ id }: Bar): number => Number(id === undefined || !own.includes(id));
    let wanted = amountOf(pod, resource);
    for (const bar of bars.toSorted((a, b) => rankOf(a) - rankOf(b))) {
      const amount = Math.min(wanted, bar.left);
      if (amount > 0) bar.parts.push({ pod, amount });
      bar.left -= amount;
      wanted -= amount;
    }
  }
  return bars;
}

function drawBar({ size, free, left, parts }: Bar, strandedShare: number, isOfGpus: boolean, scene: Scene): Markup {
  const byTeam = (isMarked: boolean): (readonly [string, number])[] =>
    [
      ...groupBy(
        parts.filter(({ pod }) => scene.marked.has(pod.id) === isMarked),
        ({ pod }) => scene.tenants.teamOf(pod).colour,
      ),
    ].map(([colour, own]) => [colour, own.reduce((sum, { amount }) => sum + amount, 0)] as const);
  const [running, marked] = [byTeam(false), byTeam(true)];
  const fresh = marked.reduce((sum, [, amount]) => sum + amount, 0);
  // The hatching of stranded GPUs lies underneath, and shows where the colours leave a gap.
  const colours = stopsOf(
    [
      [OTHERS, left],
      ...running,
      ...marked,
      ["#0000", free * strandedShare],
      ["var(--free)", free * (1 - strandedShare)],
    ],
    size,
  );
  const marks =
    fresh > 0 &&
    `;--marks:${stopsOf(
      [
        ["#0000", size - free - fresh],
        ["var(--paper)", fresh],
        ["#0000", free],
      ],
      size,
    )}`;
  const cells = isOfGpus && size <= MAX_CELLS && `;--cells:${size}`;
  return html`<i style="--colours:${colours}${marks}${cells}"></i>`;
}

function stopsOf(parts: readonly (readonly [colour: string, amount: number])[], size: number): string {
  let end = 0;
  const stops = parts.flatMap(([colour, amount]) =>
    amount > 0 ? `${colour} 0 ${rounded(Math.min(100, (100 * (end += amount)) / size))}%` : [],
  );
  return stops.join() || "var(--free) 0 100%";
}
