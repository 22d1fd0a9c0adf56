import { InputError } from "./errors.js";
import type { LoadReport } from "./load.js";
import { Strategy } from "../kernel/codes.js";

export const STRATEGIES = {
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
} as const;

export const MANAGER_POLICIES = ["auto", "static", "none"] as const;

/** What a NodeResourceTopology cannot tell about its kubelet. */
export interface KubeletSettings {
  /** `auto`: static where a zone has allocatable CPUs. */
  readonly cpuManagerPolicy?: (typeof MANAGER_POLICIES)[number] | undefined;
  /** `auto`: Static where a zone lists memory. */
  readonly memoryManagerPolicy?: (typeof MANAGER_POLICIES)[number] | undefined;
  /** The CPU manager's option `full-pcpus-only`. */
  readonly fullPcpusOnly?: boolean | undefined;
  /** Matters only with `fullPcpusOnly`. 2 by default. */
  readonly threadsPerCore?: number | undefined;
  /** The topology manager's option `prefer-closest-numa-nodes`. */
  readonly preferClosestNumaNodes?: boolean | undefined;
}

/** Trimaran's defaults. */
export const LOAD_DEFAULTS = {
  /** In percent. */
  targetUtilization: 40,
  defaultRequestsMultiplier: 1.5,
  defaultMilliCpus: 1000,
  safeVarianceMargin: 1,
  safeVarianceSensitivity: 1,
  smoothingWindowSize: 5,
  cpuLimitWeight: 0.5,
  memoryLimitWeight: 0.5,
};

export type LoadSettings = typeof LOAD_DEFAULTS;

export const LOAD_RANGES: Record<keyof LoadSettings, readonly [least: number, most: number]> = {
  targetUtilization: [1, 99],
  defaultRequestsMultiplier: [0, 1000],
  defaultMilliCpus: [0, 1e9],
  safeVarianceMargin: [0, 1000],
  safeVarianceSensitivity: [0.001, 1000],
  smoothingWindowSize: [1, 1000],
  cpuLimitWeight: [0, 1],
  memoryLimitWeight: [0, 1],
};

export interface Settings extends KubeletSettings {
  /** `most-allocated` by default. */
  readonly strategy?: keyof typeof STRATEGIES | undefined;
  /** Each resource's weight in the strategy's score; 1 unless given. */
  readonly weights?: Readonly<Record<string, number>> | undefined;
  /** The steps that the search may spend on one gang. */
  readonly searchBudget?: number | undefined;
  /** The parameters of the load-aware strategies. */
  readonly loadScoring?: Partial<LoadSettings> | undefined;
  /** For those strategies. Where it has nothing on a node, the requests stand in. */
  readonly loadReport?: LoadReport | undefined;
}

export function isLoadAware({ strategy = DEFAULT_STRATEGY }: Settings): boolean {
  return STRATEGIES[strategy] >= Strategy.TargetLoadPacking;
}

export function needsMix(settings: Settings): boolean {
  return STRATEGIES[settings.strategy ?? DEFAULT_STRATEGY] >= Strategy.BestFit && !isLoadAware(settings);
}

export const DEFAULT_STRATEGY = "most-allocated";
export const DEFAULT_SEARCH_BUDGET = 1_000_000;
export const DEFAULT_THREADS_PER_CORE = 2;

export function checkSettings(settings: Settings): void {
  checkChoice("strategy", settings.strategy, Object.keys(STRATEGIES));
  checkChoice("cpuManagerPolicy", settings.cpuManagerPolicy, MANAGER_POLICIES);
  checkChoice("memoryManagerPolicy", settings.memoryManagerPolicy, MANAGER_POLICIES);
  checkCount("searchBudget", settings.searchBudget, 0, 2 ** 31 - 1);
  checkCount("threadsPerCore", settings.threadsPerCore, 1, 64);
  for (const [name, [least, most]] of Object.entries(LOAD_RANGES)) {
    const value = settings.loadScoring?.[name as keyof LoadSettings] ?? least;
    if (!(value >= least && value <= most))
      throw new InputError(`${name} must be from ${least} to ${most}, not ${value}`);
  }
  if (typeof (settings.weights ?? {}) !== "object") throw new InputError("weights must map resources to numbers");
  for (const [resource, weight] of Object.entries(settings.weights ?? {})) {
    if (!(weight >= 0 && weight <= 1e6))
      throw new InputError(`the weight of ${resource} must be from 0 to 1000000, not ${weight}`);
  }
}

export function checkCount(name: string, value: number | undefined, least: number, most: number): void {
  if (value === undefined || (Number.isInteger(value) && value >= least && value <= most)) return;
  throw new InputError(`${name} must be a whole number from ${least} to ${most}, not ${value}`);
}

function checkChoice(name: string, value: string | undefined, choices: readonly string[]): void {
  if (value !== undefined && !choices.includes(value))
    throw new InputError(`${name} must be one of ${choices.join(", ")}, not ${value}`);
}
