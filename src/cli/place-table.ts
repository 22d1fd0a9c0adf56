import { abridge, count } from "../model/words.js";
import type { GangSummary, Placement, PlaceResult, Unplaced } from "../model/results.js";
import { groupBy } from "../model/collections.js";
import { plainRefusal } from "../model/plain-refusal.js";
import { whereabouts } from "../model/whereabouts.js";
import { page, paragraph, table } from "./table.js";

const NAMES_SHOWN = 4;

export function placeTable({ placements, unplaced, evictions, gangs }: PlaceResult, listGangPods: boolean): string {
  const total = placements.length + unplaced.length;
  if (total === 0) return page(["Nothing is pending."]);
  return page([
    gangTable(gangs, placements),
    podTable(listGangPods ? placements : placements.filter(({ gang }) => gang === undefined)),
    table(
      ["EVICTED", "FROM", "FOR"],
      evictions.map((eviction) => [eviction.pod, eviction.node, eviction.for]),
    ),
    refusals(unplaced),
    `${placements.length} of ${count(total, "pending pod")} placed${evictions.length > 0 ? `, ${evictions.length} evicted` : ""}.`,
  ]);
}

export function gangTable(gangs: readonly GangSummary[], placements: readonly Placement[]): string {
  const byGang = groupBy(placements, ({ gang }) => gang);
  const rows = gangs
    .filter(({ placed }) => placed > 0)
    .map(({ gang, running, placed, unplaced, score = 0, domains }) => [
      gang,
      `${placed}/${placed + unplaced}${running > 0 ? ` (+${running} running)` : ""}`,
      alignmentOf(byGang.get(gang) ?? []),
      score.toFixed(3).replace(/0$/, ""),
      whereabouts(domains),
    ]);
  return table(["GANG", "PLACED", "NUMA", "SCORE", "WHERE"], rows);
}

function alignmentOf(placements: readonly Placement[]): string {
  const admitted = placements.filter(({ alignment }) => alignment === "admitted").length;
  if (admitted > 0) return `${admitted} only admitted`;
  return placements.some(({ alignment }) => alignment === "aligned") ? "aligned" : "-";
}

export function podTable(placements: readonly Placement[]): string {
  const hasDevices = placements.some(({ devices }) => devices);
  const withDevices = (cell: string): string[] => (hasDevices ? [cell] : []);
  return table(
    ["POD", "NODE", "NUMA ZONES", ...withDevices("DEVICES")],
    placements.map((one) => [one.pod, one.node, zonesOf(one), ...withDevices(devicesOf(one))]),
  );
}

function devicesOf({ devices = [] }: Placement): string {
  const byClaim = groupBy(devices, ({ claim }) => claim);
  return [...byClaim].map(([claim, own]) => `${claim}: ${own.map(({ device }) => device).join("+")}`).join(", ") || "-";
}

function zonesOf({ numa = {}, alignment }: Placement): string {
  const zones = Object.entries(numa).map(([container, ids]) => `${container}: ${ids.join("+")}`);
  return [...zones, ...(alignment === "admitted" ? ["only admitted, not aligned"] : [])].join(", ") || "-";
}

/** Each cause comes first. Pods that wait for the same one are named together below it. */
export function refusals(unplaced: readonly Unplaced[]): string {
  const entries = [...groupBy(unplaced, ({ message }) => message)].map(([message, pods]) => {
    const [cause, ...details] = plainRefusal(message);
    const names = pods.map(({ pod }) => pod);
    const below = [...details, `Waiting: ${abridge(names, NAMES_SHOWN)}`];
    return [paragraph(cause), ...below.map((line) => paragraph(line, "  "))].join("\n");
  });
  return entries.length > 0 ? ["NOT PLACED", ...entries].join("\n") : "";
}
