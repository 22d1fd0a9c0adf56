// The commands' options, to and from the wire.
import type { Labels } from "../model/selector.js";
import type { Settings } from "../model/settings.js";
import type { WhatIf } from "../model/what-if.js";
import type { File, NodeSelection, Scenario } from "../generated/topofit/v1/service.js";

type Options = Settings & WhatIf;

export function scenarioOf(files: File[], options: Options): Scenario {
  const {
    strategy,
    searchBudget,
    cpuManagerPolicy,
    memoryManagerPolicy,
    fullPcpusOnly,
    threadsPerCore,
    preferClosestNumaNodes,
  } = options;
  return {
    ...{
      files,
      strategy,
      searchBudget,
      cpuManagerPolicy,
      memoryManagerPolicy,
      fullPcpusOnly,
      threadsPerCore,
      preferClosestNumaNodes,
    },
    levels: [...(options.levels ?? [])],
    weights: { ...options.weights },
    removeNodes: (options.removeNodes ?? []).map(selectionOf),
    addNodes: (options.addNodes ?? []).map(({ like, count, labels = {} }) => ({ like, count, labels })),
  };
}

/** Only what the scenario sets. The names of strategies and policies are checked where they are used. */
export function optionsOf({ files: _files, levels, weights, removeNodes, ...others }: Scenario): Options {
  const given = {
    ...others,
    levels: levels.length > 0 ? levels : undefined,
    weights: Object.keys(weights).length > 0 ? weights : undefined,
    removeNodes: removeNodes.map(targetOf),
  };
  return Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
}

export function selectionOf(target: string | Labels): NodeSelection {
  return typeof target === "string" ? { name: target, labels: {} } : { name: "", labels: target };
}

export function targetOf({ name, labels }: NodeSelection): string | Labels {
  return Object.keys(labels).length > 0 ? labels : name;
}
