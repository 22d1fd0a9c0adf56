import { DEFAULT_SEARCH_BUDGET, DEFAULT_STRATEGY, type Settings, type STRATEGIES } from "../../model/settings.js";
import { Op, Strategy } from "../codes.js";
import type { TapeWriter } from "../tape.js";
import { loadOperands } from "./load.js";

const CODES: Record<keyof typeof STRATEGIES, Strategy> = {
  "most-allocated": Strategy.MostAllocated,
  "least-allocated": Strategy.LeastAllocated,
  "balanced-allocation": Strategy.BalancedAllocation,
  "least-numa-nodes": Strategy.LeastNumaNodes,
  "least-fragmentation": Strategy.LeastFragmentation,
  "best-fit": Strategy.BestFit,
  fgd: Strategy.Fgd,
  "target-load-packing": Strategy.TargetLoadPacking,
  "load-variation-risk-balancing": Strategy.LoadVariationRiskBalancing,
  "low-risk-over-commitment": Strategy.LowRiskOverCommitment,
};

export function writeSettings(tape: TapeWriter, settings: Settings, resources: readonly string[]): void {
  const { strategy = DEFAULT_STRATEGY, searchBudget = DEFAULT_SEARCH_BUDGET, weights = {} } = settings;
  tape.put(Op.Settings).put(CODES[strategy]).put(searchBudget);
  tape.all(resources.map((resource) => (Object.hasOwn(weights, resource) ? (weights[resource] ?? 1) : 1)));
  tape.all(loadOperands(settings.loadScoring));
}
