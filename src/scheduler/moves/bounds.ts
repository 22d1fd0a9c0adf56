// The fewest pods that must leave some nodes for so many like pods to fit there. Each resource is counted by itself.
import { at } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import type { Measures, Sites } from "./sites.js";

/** By the number of pods that are to fit, from 0. It ends where no more can. */
export type Costs = readonly number[];

export function costsOn(
  node: number,
  sites: Sites,
  wanted: Measures,
  most: number,
  mayGo: (pod: Pod) => boolean,
): Costs {
  const { pods, free } = at(sites.all, node);
  const going = pods.filter(mayGo);
  const measure = (pods: readonly Pod[]): Measures[] => pods.map(({ shape }) => sites.measuresOf(shape));
  const inTotals = costsIn(free, measure(going), wanted, "amounts", most);
  const zoning = inTotals.length > 1 && wanted.pins.some(Boolean) ? sites.zoningOf(node) : undefined;
  if (!zoning) return inTotals;
  const inZones = zoning.free
    .map((left, zone) => {
      const own = going.filter((pod) => zoning.zoneOf.get(pod) === zone);
      return costsIn(left, measure(own), wanted, "pins", inTotals.length - 1);
    })
    .reduce((a, b) => combine(a, b, inTotals.length - 1));
  return inZones.map((cost, pods) => Math.max(cost, at(inTotals, pods)));
}

/** Infinity if the nodes cannot hold so many. */
export function leastAcross(nodes: readonly Costs[], pods: number): number {
  const free = nodes.reduce((sum, costs) => sum + costs.lastIndexOf(0), 0);
  const dearer = nodes.map((costs) => costs.slice(costs.lastIndexOf(0))).filter(({ length }) => length > 1);
  const lacking = Math.max(0, pods - free);
  return dearer.reduce((a, b) => combine(a, b, lacking), [0] as Costs)[lacking] ?? Infinity;
}

function costsIn(
  free: readonly number[],
  going: readonly Measures[],
  wanted: Measures,
  of: "amounts" | "pins",
  most: number,
): Costs {
  const costs = new Array<number>(most + 1).fill(0);
  for (const resource of wanted.resources) {
    const want = at(wanted[of], resource);
    let [room, gone] = [at(free, resource), 0];
    if (want * (costs.length - 1) <= room || want === 0) continue;
    const offers = going.map((pod) => at(pod[of], resource)).sort((a, b) => b - a);
    for (let pods = 1; pods < costs.length; pods++) {
      while (room < pods * want && gone < offers.length) room += at(offers, gone++);
      if (room < pods * want) costs.length = pods;
      else costs[pods] = Math.max(at(costs, pods), gone);
    }
  }
  return costs;
}

function combine(a: Costs, b: Costs, most: number): Costs {
  const sums = new Array<number>(Math.min(most + 1, a.length + b.length - 1)).fill(Infinity);
  a.forEach((first, i) => {
    for (let j = 0; j < b.length && i + j < sums.length; j++) sums[i + j] = Math.min(at(sums, i + j), first + at(b, j));
  });
  return sums;
}
