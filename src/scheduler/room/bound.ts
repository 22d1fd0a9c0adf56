// The least that clearing a domain can cost, which spares the search most domains.
import { at } from "../../model/collections.js";
import type { Need } from "./clearing.js";
import type { Cost, Resident, Occupancy } from "./occupancy.js";
import type { Terms } from "./victims.js";

/** Treats the domain as one node and its pods as divisible. Undefined if even so there is too little to take. */
export function leastCost(nodes: readonly number[], need: Need, occupancy: Occupancy, terms: Terms): Cost | undefined {
  const lacking = occupancy.amountsOf(need.shape).map((amount) => (amount > 0 ? amount * need.pods : -Infinity));
  const tiers = new Map<number, Resident[]>();
  for (const node of nodes) {
    if (!need.mayUse(node)) continue;
    occupancy.freeOn(node).forEach((free, resource) => (lacking[resource] = at(lacking, resource) - Math.max(0, free)));
    for (const resident of occupancy.on(node)) {
      if (!terms.mayTake(resident)) continue;
      const tier = tiers.get(resident.priority);
      if (tier) tier.push(resident);
      else tiers.set(resident.priority, [resident]);
    }
  }
  const short = [...lacking.keys()].filter((resource) => at(lacking, resource) > 0);
  if (short.length === 0) return { priority: -Infinity, price: 0 };

  const [candidates, left] = [[] as Resident[], [...lacking]];
  for (const [priority, tier] of [...tiers].sort(([a], [b]) => a - b)) {
    for (const resident of tier) {
      candidates.push(resident);
      for (const resource of short) left[resource] = at(left, resource) - (resident.amounts[resource] ?? 0);
    }
    if (short.some((resource) => at(left, resource) > 0)) continue;
    const scarcest = short.reduce((a, b) => (at(left, b) / at(lacking, b) > at(left, a) / at(lacking, a) ? b : a));
    return { priority, price: cheapestPart(candidates, scarcest, at(lacking, scarcest)) };
  }
  return undefined;
}

/** Any rate gives a bound: all that is lacking at that rate, less what is on offer below it. The marginal one is tight. */
function cheapestPart(candidates: readonly Resident[], resource: number, lacking: number): number {
  const rates = new Float64Array(candidates.length);
  let [offers, total] = [0, 0];
  for (const { work, amounts } of candidates) {
    const amount = amounts[resource] ?? 0;
    if (amount > 0) rates[offers++] = work / amount;
    total += amount;
  }
  const rate = at(rates.subarray(0, offers).sort(), Math.min(offers, Math.ceil((offers * lacking) / total)) - 1);
  let price = rate * lacking;
  for (const { work, amounts } of candidates) price -= Math.max(0, rate * (amounts[resource] ?? 0) - work);
  return price;
}
