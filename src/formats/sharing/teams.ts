// The configuration's section `queues`, with the teams that it declares.
import { parseDuration } from "../../model/duration.js";
import type { Amounts } from "../../model/quantity.js";
import { type Limit, type Queue, QUEUE_SOURCES, type QueueSource, titleOf } from "../../model/queue-tree.js";
import type { Selector } from "../../model/selector.js";
import { readLabelSelector, rejectUnknown } from "../core/selectors.js";
import { Field } from "../field.js";

export const TEAM = "Team";
const MAX_DURATION_MS = 366 * 24 * 3_600_000;
const MAX_WEIGHT = 1e6;
const KEYS = ["sources", "teams", "fairShare", "halfLife", "minRuntime", "reclaimUnqueued", "gateEveryPod"];
const AMOUNTS = ["guarantee", "neverLent", "ceiling"] as const;
const TEAM_KEYS = ["name", "parent", "namespaces", "selector", ...AMOUNTS, "weight", "priority", "minRuntime"];

export interface TeamQueue extends Queue {
  /** Empty for any namespace, if it has a selector. */
  readonly inNamespaces: readonly string[];
  readonly selector: Selector | undefined;
}

export interface Sharing {
  /** Undefined in a dry run, which applies whatever queues its input has. */
  readonly sources: readonly QueueSource[] | undefined;
  readonly teams: readonly TeamQueue[];
  readonly fairShare: boolean;
  readonly halfLifeMs: number | undefined;
  readonly minRuntimeMs: number;
  readonly reclaimUnqueued: boolean;
  readonly gateEveryPod: boolean;
}

export function readSharing(settings: unknown): Sharing {
  const section = new Field({ queues: settings }).get("queues");
  rejectUnknown(section, KEYS);
  const [sources, items] = [section.get("sources"), section.get("teams").items()];
  const teams = items.map(readTeam);
  const parents = new Map<string, string | undefined>();
  for (const [index, team] of teams.entries()) {
    if (parents.has(titleOf(team))) items[index]?.get("name").fail(`there is a team ${team.id} already`);
    parents.set(titleOf(team), team.parent);
  }
  for (const [index, { parent }] of teams.entries()) {
    const field = items[index]?.get("parent");
    if (parent !== undefined && !parents.has(parent)) field?.expected("the name of a team");
    for (let [above, steps] = [parent, 0]; above !== undefined; above = parents.get(above))
      if (++steps > teams.length) field?.fail("leads in a circle");
  }
  return {
    sources: sources.present ? sources.items().map((item) => item.choice(QUEUE_SOURCES)) : undefined,
    teams,
    fairShare: !section.get("fairShare").present || section.get("fairShare").flag(),
    halfLifeMs: durationIn(section.get("halfLife")) || undefined,
    minRuntimeMs: durationIn(section.get("minRuntime")) ?? 0,
    reclaimUnqueued: section.get("reclaimUnqueued").flag(),
    gateEveryPod: section.get("gateEveryPod").flag(),
  };
}

function readTeam(team: Field): TeamQueue {
  rejectUnknown(team, TEAM_KEYS);
  const limits = limitsOf(Object.fromEntries(AMOUNTS.map((key) => [key, team.get(key).amounts()])));
  for (const [resource, { guarantee, neverLent = 0, ceiling = Infinity }] of limits) {
    if (guarantee !== undefined && neverLent > guarantee)
      team.get("neverLent").get(resource).fail("is more than the guarantee");
    if ((guarantee ?? neverLent) > ceiling) team.get("ceiling").get(resource).fail("is less than the guarantee");
  }
  const [parent, minRuntimeMs] = [team.get("parent").optionalName(), durationIn(team.get("minRuntime"))];
  return {
    kind: TEAM,
    id: team.get("name").name(),
    parent: parent && titleOf({ kind: TEAM, id: parent }),
    limits,
    weight: weightIn(team.get("weight")),
    priority: team.get("priority").optionalInteger(-(2 ** 31)),
    reclaimAfterMs: minRuntimeMs,
    preemptAfterMs: minRuntimeMs,
    inNamespaces: team.get("namespaces").texts(),
    selector: team.get("selector").present ? readLabelSelector(team.get("selector")) : undefined,
  };
}

/** What is never lent is guaranteed too. */
export function limitsOf(amounts: Partial<Record<(typeof AMOUNTS)[number], Amounts>>): Map<string, Limit> {
  const limits = new Map<string, Limit>();
  for (const key of AMOUNTS) {
    for (const [resource, amount] of amounts[key] ?? []) {
      const implied = key === "neverLent" && { guarantee: amount };
      limits.set(resource, { ...implied, ...limits.get(resource), [key]: amount });
    }
  }
  return limits;
}

export function weightIn(field: Field): number | undefined {
  const weight = field.present ? field.number() : undefined;
  if (weight === undefined || (weight >= 0 && weight <= MAX_WEIGHT)) return weight;
  return field.expected(`a number from 0 to ${MAX_WEIGHT}`);
}

/** As Go writes one, so `1h30m0s` too. */
export function durationOf(text: string): number | undefined {
  const parts = text.length <= 64 ? text.split(/(?<=[smh])(?=\d)/) : [""];
  const ms = text === "0" ? 0 : parts.reduce((sum, part) => sum + (parseDuration(part, MAX_DURATION_MS) ?? NaN), 0);
  return Number.isNaN(ms) ? undefined : ms;
}

export function durationIn(field: Field): number | undefined {
  const text = field.optionalName();
  return text === undefined ? undefined : (durationOf(text) ?? field.expected("a duration such as 10m or 168h"));
}
