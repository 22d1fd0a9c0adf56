// What stands beside the map: the legend, the waiting work, and what the result does.
import { at, groupBy } from "../../model/collections.js";
import { plainRefusal } from "../../model/plain-refusal.js";
import { GPU } from "../../model/quantity.js";
import { nameOf, type Work } from "../../model/queue.js";
import type { MoveResult, Unplaced } from "../../model/results.js";
import { levelName, whereabouts } from "../../model/whereabouts.js";
import { abridge, count } from "../../model/words.js";
import type { Explanation } from "../../queries/explain.js";
import type { QueueStanding } from "../../queries/queue.js";
import { gpusOf } from "../../queries/simulate/world.js";
import { html, type Markup } from "../page.js";
import { rounded, type Scene } from "./nodes.js";
import { OTHERS, type Tenants } from "./tenants.js";

const [MAX_ENTRIES, MAX_TEAMS] = [200, 12];

/** Work that is refused. Pods of one workload that wait for one reason are one entry. */
export interface Refused {
  readonly work: Work;
  readonly name: string;
  readonly turn: number;
  readonly pods: readonly Unplaced[];
}

export function refusedIn(queue: readonly Work[], unplaced: readonly Unplaced[], tenants: Tenants): Refused[] {
  const byPod = new Map(unplaced.map((pod) => [pod.pod, pod]));
  const all = queue.flatMap((work, index) => {
    const pods = work.pending.flatMap(({ id }) => byPod.get(id) ?? []);
    return pods.length > 0 ? { work, name: tenants.workloadOf(work.first), turn: index + 1, pods } : [];
  });
  return [...groupBy(all, ({ name, pods }) => `${name} ${at(pods, 0).message}`).values()].map((alike) => ({
    ...at(alike, 0),
    pods: alike.flatMap(({ pods }) => pods),
  }));
}

export function nearestKey({ turn }: Refused, index: number): string {
  return `n${turn}-${index}`;
}

function finder(key: string, content: Markup): Markup {
  return html`<button value="${key}" aria-pressed="false">${content}</button>`;
}

function swatch(colour: string): Markup {
  return html`<i class="key" style="--colour:${colour}"></i>`;
}

function listed<T>(items: readonly T[], draw: (item: T) => Markup): Markup {
  return html`${items.slice(0, MAX_ENTRIES).map(draw)}${items.length > MAX_ENTRIES && html`<p>and ${items.length - MAX_ENTRIES} more</p>`}`;
}

export function drawLegend({ view, tenants, marked }: Scene, queues: readonly QueueStanding[]): Markup {
  const pods = groupBy(view.occupants, (pod) => tenants.teamOf(pod).key);
  const teams = tenants.teams.slice(0, MAX_TEAMS).map(({ name, key, colour }) => {
    const gpus = rounded((pods.get(key) ?? []).reduce((sum, pod) => sum + gpusOf(pod), 0));
    const limits = queues.find(({ queue }) => queue === name)?.resources;
    const guarantee = limits?.find(({ resource, part }) => resource === GPU && part === undefined)?.guarantee;
    const use =
      (gpus > 0 || !!guarantee) &&
      html` <small>${count(gpus, "GPU")}${!!guarantee && `, ${guarantee} guaranteed`}</small>`;
    return finder(key, html`${swatch(colour)}${name}${use}`);
  });
  const [nodes, marks] = [view.nodes.all(), new Set(marked.values())];
  const state = (key: string, name: string, number?: number): Markup =>
    finder(key, html`<i class="key ${key}"></i>${name}${number !== undefined && html` <small>${number}</small>`}`);
  const hidden = tenants.teams.length - MAX_TEAMS;
  return html`<div class="legend" role="group" aria-label="Teams">${teams}${hidden > 0 && html`<span>${swatch(OTHERS)}${count(hidden, "smaller team")}</span>`}</div>
    <div class="legend" role="group" aria-label="States">
      ${[...marks].map((mark) => state(mark, mark === "moved" ? "moved" : "newly placed"))}
      <span>${swatch("var(--free)")}free</span>${state("stranded", "free, but stranded")}
      ${state("cordoned", "cordoned", nodes.filter(({ cordoned }) => cordoned).length)}
      ${state("unready", "not ready", nodes.filter(({ ready }) => !ready).length)}
    </div>`;
}

export function drawWaiting(
  refused: readonly Refused[],
  explanations: ReadonlyMap<Refused, Explanation>,
  tenants: Tenants,
  isBrief: boolean,
): Markup {
  if (refused.length === 0) return html`<h2>Nothing waits</h2>`;
  return html`<h2>Waiting</h2>${listed(refused, (entry) => {
    const { work, name, turn, pods } = entry;
    const [team, explanation] = [tenants.teamOf(work.first), explanations.get(entry)];
    const [cause, ...details] = plainRefusal(at(pods, 0).message);
    const hasMore = explanation ? isBrief : explanations.size > 0;
    const more = html`${explanation && drawAdvice(entry, explanation)}
      ${hasMore && html`<p><small>For all its fixes, run <code>topofit explain ${nameOf(work)}</code>.</small></p>`}`;
    return html`<article><h3>${swatch(team.colour)}${name} <small>${count(pods.length, "pod")}, ${team.name}, turn ${turn}</small></h3>
      <p>${cause} <small>${details.join(" ")}</small></p>${more}</article>`;
  })}`;
}

function drawAdvice(entry: Refused, { level, domains = [], fixes }: Explanation): Markup {
  const nearest =
    level !== undefined &&
    domains.map(({ name, shortBy }, index) =>
      finder(
        nearestKey(entry, index),
        html`${levelName(level)} ${name} <small>${shortBy > 0 ? `short by ${shortBy}` : "has the slots"}</small>`,
      ),
    );
  return html`${nearest && nearest.length > 0 && html`<h4>Nearest</h4><div class="legend">${nearest}</div>`}
    ${fixes.length > 0 && html`<h4>Any one of these lets it start</h4><ul>${fixes.map(({ message }) => html`<li>${message}</li>`)}</ul>`}`;
}

export function drawChanges(
  { placements, gangs, evictions, moves }: MoveResult,
  queue: readonly Work[],
  tenants: Tenants,
): Markup {
  const nodes = new Map(placements.map(({ pod, node }) => [pod, node]));
  const summaries = new Map(gangs.map((gang) => [gang.gang, gang]));
  const placed = queue.flatMap(({ pending }) => pending.filter(({ id }) => nodes.has(id)));
  const starting = listed([...groupBy(placed, (pod) => tenants.workloadOf(pod))], ([name, pods]) => {
    const [gang, own] = [summaries.get(name), [...new Set(pods.map(({ id }) => nodes.get(id) ?? ""))]];
    const where = gang ? whereabouts(gang.domains) : abridge(own, 2);
    return finder(
      tenants.keyOf(name),
      html`${swatch(tenants.teamOf(at(pods, 0)).colour)}${name} <small>${count(pods.length, "pod")}: ${where}</small>`,
    );
  });
  const evicted = listed([...groupBy(evictions, (eviction) => eviction.for)], ([name, pods]) => {
    const names = pods.map(({ pod }) => pod);
    return html`<p>${abridge(names, 8)} <small>for ${name}</small></p>`;
  });
  const moved = listed(moves, ({ pod, from, to }) => html`<p>${pod} <small>${from} → ${to}</small></p>`);
  return html`${moves.length > 0 && html`<h2>Moves</h2>${moved}`}${evictions.length > 0 && html`<h2>Evicted</h2>${evicted}`}
    ${placed.length > 0 && html`<h2>Starting</h2>${starting}`}`;
}

/** For pods that are in no queue, such as those that a drain leaves without a place. */
export function drawHomeless(unplaced: readonly Unplaced[]): Markup {
  return html`<h2>Without a place</h2>${listed([...groupBy(unplaced, ({ message }) => message)], ([message, pods]) => {
    const names = new Set(pods.map(({ pod, gang }) => gang ?? pod));
    return html`<article><h3>${abridge([...names], 3)}</h3><p>${plainRefusal(message).join(" ")}</p></article>`;
  })}`;
}
