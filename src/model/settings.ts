import { InputError } from "./errors.js";
import type { KindRow } from "./kind-row.js";
import type { LoadReport } from "./load.js";
import type { QueueSettings } from "./queue-tree.js";
import { type Labels, matches, type Selector } from "./selector.js";

/** Each with what it needs beside the nodes: the mix of work to expect, or the nodes' measured load. */
export const STRATEGIES = {
  "most-allocated": undefined,
  "least-allocated": undefined,
  "balanced-allocation": undefined,
  "least-numa-nodes": undefined,
  "least-fragmentation": "mix",
  "best-fit": "mix",
  fgd: "mix",
  "target-load-packing": "load",
  "load-variation-risk-balancing": "load",
  "low-risk-over-commitment": "load",
} as const;

export const MANAGER_POLICIES = ["auto", "static", "none"] as const;
export const UNLISTED_DEVICE_POLICIES = ["auto", "wait", "allow"] as const;

/** What a NodeResourceTopology cannot tell about its kubelet. */
export interface KubeletSettings {
  /** `auto`: static where a zone has allocatable CPUs. */
  readonly cpuManagerPolicy?: (typeof MANAGER_POLICIES)[number] | undefined;
  /** `auto`: Static where a zone lists memory. */
  readonly memoryManagerPolicy?: (typeof MANAGER_POLICIES)[number] | undefined;
  /** The CPU manager's option `full-pcpus-only`. */
  readonly fullPcpusOnly?: boolean | undefined;
  /** The threads of a core. `fullPcpusOnly` takes it to be 2 by default. */
  readonly threadsPerCore?: number | undefined;
  /** The topology manager's option `prefer-closest-numa-nodes`. */
  readonly preferClosestNumaNodes?: boolean | undefined;
  /** Whether a pod waits for a device that the node's report lacks. `auto`: if the device is known to have a zone. */
  readonly unlistedDevices?: (typeof UNLISTED_DEVICE_POLICIES)[number] | undefined;
  /** Extended resources that belong to no zone, so that no report is expected to list them. */
  readonly devicesWithoutNuma?: readonly string[] | undefined;
}

export interface KubeletPool {
  readonly selector: Selector;
  /** What differs from the settings of the nodes in no pool. */
  readonly kubelet: KubeletSettings;
}

export interface Kubelets extends KubeletSettings {
  /** A node is in the first pool that its labels match. */
  readonly kubeletPools?: readonly KubeletPool[] | undefined;
}

/** The settings of the kubelet on a node with these labels. */
export function kubeletOf(kubelets: Kubelets, { labels }: { readonly labels: Labels }): KubeletSettings {
  const pool = kubelets.kubeletPools?.find(({ selector }) => matches(selector, labels));
  return pool ? inPool(kubelets, pool) : kubelets;
}

/** The settings that any node can have. */
export function everyKubelet(kubelets: Kubelets): KubeletSettings[] {
  return [kubelets, ...(kubelets.kubeletPools ?? []).map((pool) => inPool(kubelets, pool))];
}

function inPool(common: KubeletSettings, { kubelet }: KubeletPool): KubeletSettings {
  return {
    cpuManagerPolicy: kubelet.cpuManagerPolicy ?? common.cpuManagerPolicy,
    memoryManagerPolicy: kubelet.memoryManagerPolicy ?? common.memoryManagerPolicy,
    fullPcpusOnly: kubelet.fullPcpusOnly ?? common.fullPcpusOnly,
    threadsPerCore: kubelet.threadsPerCore ?? common.threadsPerCore,
    preferClosestNumaNodes: kubelet.preferClosestNumaNodes ?? common.preferClosestNumaNodes,
    unlistedDevices: kubelet.unlistedDevices ?? common.unlistedDevices,
    devicesWithoutNuma: kubelet.devicesWithoutNuma ?? common.devicesWithoutNuma,
  } satisfies Record<keyof KubeletSettings, unknown>;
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

export interface Settings extends Kubelets {
  /** `most-allocated` by default. */
  readonly strategy?: keyof typeof STRATEGIES | undefined;
  /** Each resource's weight in the strategy's score; 1 unless given. */
  readonly weights?: Readonly<Record<string, number>> | undefined;
  /** The steps that the search may spend on one gang. */
  readonly searchBudget?: number | undefined;
  /** Node label keys, widest first, in place of any topology in the input. */
  readonly levels?: readonly string[] | undefined;
  /** Workload kinds to read beside the built-in ones. */
  readonly kinds?: readonly KindRow[] | undefined;
  /** The parameters of the load-aware strategies. */
  readonly loadScoring?: Partial<LoadSettings> | undefined;
  /** The measurements for the load-aware strategies. Requests stand in for a node that has none. */
  readonly loadReport?: LoadReport | undefined;
  /** Teams, and how queues share the cluster. */
  readonly queues?: QueueSettings | undefined;
}

/** Only the settings among some options. They are plain data, which the other options may not be. */
export function settingsIn(options: Settings): Settings {
  const { strategy, weights, searchBudget, levels, loadScoring, loadReport, queues } = options;
  const { cpuManagerPolicy, memoryManagerPolicy, fullPcpusOnly, threadsPerCore, preferClosestNumaNodes } = options;
  const { unlistedDevices, devicesWithoutNuma, kubeletPools } = options;
  return {
    ...{ strategy, weights, searchBudget, levels, loadReport, queues, loadScoring: { ...loadScoring } },
    kinds: options.kinds,
    ...{ cpuManagerPolicy, memoryManagerPolicy, fullPcpusOnly, threadsPerCore, preferClosestNumaNodes },
    ...{ unlistedDevices, devicesWithoutNuma, kubeletPools },
  } satisfies Record<keyof Settings, unknown>;
}

export function isLoadAware({ strategy = DEFAULT_STRATEGY }: Settings): boolean {
  return STRATEGIES[strategy] === "load";
}

export function needsMix({ strategy = DEFAULT_STRATEGY }: Settings): boolean {
  return STRATEGIES[strategy] === "mix";
}

export const DEFAULT_STRATEGY = "most-allocated";
export const DEFAULT_SEARCH_BUDGET = 1_000_000;
export const DEFAULT_THREADS_PER_CORE = 2;

export function checkSettings(settings: Settings): void {
  checkChoice("strategy", settings.strategy, Object.keys(STRATEGIES));
  for (const kubelet of everyKubelet(settings)) {
    checkChoice("cpuManagerPolicy", kubelet.cpuManagerPolicy, MANAGER_POLICIES);
    checkChoice("memoryManagerPolicy", kubelet.memoryManagerPolicy, MANAGER_POLICIES);
    checkChoice("unlistedDevices", kubelet.unlistedDevices, UNLISTED_DEVICE_POLICIES);
    checkCount("threadsPerCore", kubelet.threadsPerCore, 1, 64);
  }
  checkCount("searchBudget", settings.searchBudget, 0, 2 ** 31 - 1);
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
