// The file that `--config` names. Flags override it.
import { readFile } from "node:fs/promises";
import path from "node:path";
import { checkSettings, LOAD_RANGES, STRATEGIES } from "../model/settings.js";
import { readKubelets } from "../formats/core/kubelet-settings.js";
import { rejectUnknown } from "../formats/core/selectors.js";
import { Field } from "../formats/field.js";
import { readSharing } from "../formats/sharing/teams.js";
import { readSingleDocument } from "../formats/text/single.js";
import { readKindRows } from "../formats/workloads/configured.js";
import { causeOf, isFileSource } from "../load-source.js";
import { DURATION_FORM, parseDuration } from "../model/duration.js";
import { InputError } from "../model/errors.js";
import type { ServeOptions } from "../server/serve.js";
import type { Options } from "../topofit.js";

export type Configuration = Options &
  Pick<ServeOptions, "preemption" | "starvation" | "loadIntervalMs" | "loadMaxAgeMs">;

export async function withConfiguration<T extends Options & { config?: string }>(flags: T): Promise<T & Configuration> {
  const { config: file } = flags;
  if (file === undefined) return flags;
  try {
    const configuration = read(new Field(await readSingleDocument(await readFile(file))), path.dirname(file));
    checkSettings(configuration);
    return { ...configuration, ...flags, weights: { ...configuration.weights, ...flags.weights } };
  } catch (error) {
    throw new InputError(`${file}: ${causeOf(error)}`);
  }
}

function read(root: Field, folder: string): Configuration {
  const section = (name: string, keys: readonly string[]): Field => (
    rejectUnknown(root.get(name), keys),
    root.get(name)
  );
  root.get("apiVersion").choice(["topofit.io/v1"]);
  root.get("kind").choice(["Configuration"]);
  const own = ["strategy", "weights", "levels", "searchBudget", "kubelet", "preemption", "starvation", "load"];
  rejectUnknown(root, ["apiVersion", "kind", "queues", "kinds", ...own]);
  const starvation = section("starvation", ["after", "minPods", "maxGangs", "backfill"]);
  const load = section("load", ["source", "interval", "maxAge", ...Object.keys(LOAD_RANGES)]);
  const source = load.get("source").optionalName();
  readSharing(root.get("queues").value);
  return {
    queues: root.get("queues").mapping(),
    strategy: root.get("strategy").optionalChoice(Object.keys(STRATEGIES) as (keyof typeof STRATEGIES)[]),
    weights: numbers(root.get("weights"), Object.keys(root.get("weights").mapping())),
    levels: root.get("levels").present ? root.get("levels").texts() : undefined,
    kinds: readKindRows(root.get("kinds")),
    searchBudget: root.get("searchBudget").optionalInteger(),
    ...readKubelets(root.get("kubelet")),
    preemption: optionalFlag(section("preemption", ["enabled"]).get("enabled")),
    starvation: {
      afterMs: duration(starvation.get("after")),
      minPods: starvation.get("minPods").optionalInteger(1),
      maxGangs: starvation.get("maxGangs").optionalInteger(),
      backfillMs: duration(starvation.get("backfill")),
    },
    load: source && isFileSource(source) ? path.resolve(folder, source) : source,
    loadIntervalMs: duration(load.get("interval"), 100),
    loadMaxAgeMs: duration(load.get("maxAge")),
    loadScoring: numbers(load, Object.keys(LOAD_RANGES)),
  };
}

function numbers(mapping: Field, keys: readonly string[]): Record<string, number> {
  const fields = keys.map((key) => [key, mapping.get(key)] as const).filter(([, field]) => field.present);
  return Object.fromEntries(fields.map(([key, field]) => [key, field.number()]));
}

function optionalFlag(field: Field): boolean | undefined {
  return field.present ? field.flag() : undefined;
}

function duration(field: Field, leastMs = 0): number | undefined {
  if (!field.present) return undefined;
  const ms = parseDuration(typeof field.value === "string" ? field.value : "") ?? field.expected(DURATION_FORM);
  return ms >= leastMs ? ms : field.expected(`at least ${leastMs}ms`);
}
