// The flags that several commands share, and what they mean to the library.
import { type Command, InvalidArgumentError, Option } from "commander";
import {
  DEFAULT_SEARCH_BUDGET,
  DEFAULT_STRATEGY,
  DEFAULT_THREADS_PER_CORE,
  MANAGER_POLICIES,
  STRATEGIES,
} from "../model/settings.js";
import type { WhatIf } from "../model/what-if.js";
import type { Labels } from "../model/selector.js";
import type { Options, PoolOptions } from "../topofit.js";

export type EngineFlags = Omit<Options & PoolOptions, "removeNodes" | "addNodes" | "onRead"> & {
  readonly config?: string;
};

export interface WhatIfFlags {
  readonly removeNode?: WhatIf["removeNodes"];
  readonly addNode?: WhatIf["addNodes"];
}

export function addEngineFlags(command: Command): Command {
  const policy = (flag: string, manager: string): Option =>
    new Option(
      `${flag} <policy>`,
      `the kubelets' ${manager} manager policy; auto, the default, infers it from each node's zones`,
    ).choices(MANAGER_POLICIES);
  return command
    .optionsGroup("Placement:")
    .option("--config <file>", "settings and policies; flags override it")
    .option("--levels <key,key>", "node labels of the topology, widest first, in place of any in the input", list)
    .addOption(
      new Option("--strategy <name>", `how to choose among equal nodes; ${DEFAULT_STRATEGY} by default`).choices(
        Object.keys(STRATEGIES),
      ),
    )
    .option("--weights <resource=n,...>", "weights of resources in the strategy's score (default: 1 each)", weights)
    .option("--load <source>", "for load-aware strategies: a load-watcher's URL, metrics-api, or a file")
    .option("--search-budget <steps>", `the most search steps for one gang (default: ${DEFAULT_SEARCH_BUDGET})`, count)
    .option("--workers <n>", "the most worker threads; the result does not depend on it", count)
    .optionsGroup("What a NodeResourceTopology cannot tell:")
    .addOption(policy("--cpu-manager-policy", "CPU"))
    .addOption(policy("--memory-manager-policy", "memory"))
    .option("--full-pcpus-only", "the kubelets give out only whole cores")
    .option(
      "--threads-per-core <n>",
      `CPUs in a core, for --full-pcpus-only (default: ${DEFAULT_THREADS_PER_CORE})`,
      count,
    )
    .option("--prefer-closest-numa-nodes", "the kubelets prefer zones that are close together");
}

export function addWhatIfFlags(command: Command): Command {
  return command
    .optionsGroup("What if (each may be repeated):")
    .option("--remove-node <name|label=value>", "take nodes away; their pods become pending", appending(nodeTarget))
    .option("--add-node <name[=count][,label=value...]>", "add idle copies of a node", appending(nodeCopies));
}

export function addIdentityFlags(command: Command, whose: string): Command {
  return command.option("--tls-cert <file>", `${whose} certificate`).option("--tls-key <file>", "its private key");
}

export function addClientTlsFlags(command: Command): Command {
  return addIdentityFlags(command, "the client's")
    .option("--tls-ca <file>", "the authority that signed the service's certificate")
    .option("--plaintext", "no TLS, even beyond loopback");
}

export function count(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number.");
}

export function list(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

export function appending<T>(parse: (text: string) => T): (text: string, earlier: T[] | undefined) => T[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}

function pairs(items: readonly string[]): Labels {
  return Object.fromEntries(
    items.map((item) => {
      const [, key, value] = /^([^=!]+)=([^=]*)$/.exec(item) ?? [];
      if (key === undefined || value === undefined)
        throw new InvalidArgumentError(`Expected key=value, found "${item}".`);
      return [key, value];
    }),
  );
}

function weights(text: string, earlier: Record<string, number> | undefined): Record<string, number> {
  const given = Object.entries(pairs(list(text))).map(([resource, weight]) => {
    if (/^\d+(\.\d+)?$/.test(weight)) return [resource, Number(weight)] as const;
    throw new InvalidArgumentError(`The weight of ${resource} must be a number that is not negative.`);
  });
  return { ...earlier, ...Object.fromEntries(given) };
}

export function nodeTarget(text: string): string | Labels {
  return text.includes("=") ? pairs(list(text)) : text;
}

function nodeCopies(text: string): NonNullable<WhatIf["addNodes"]>[number] {
  const [first = "", ...labels] = list(text);
  const [like = "", copies = "1"] = first.split("=");
  return { like, count: count(copies), labels: pairs(labels) };
}
