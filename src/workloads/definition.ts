// A PodCliqueSet as the controllers use it: defaulted, checked and hashed, whether or not a webhook saw it.
import { createHash } from "node:crypto";
import { Field, isMapping } from "../formats/field.js";
import { readMeta } from "../formats/meta.js";
import { type PodCliqueSet, podsPerReplica, readSet } from "../formats/workloads/clique-layout.js";
import { compareText, getOrCreate } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import type { CliqueTemplate, SetObject, SetSpec } from "./api.js";
import { applyDefaults } from "./defaults.js";
import { delayOf, validateSet } from "./validation.js";

export const MAX_PODS = 100_000;

export interface Definition {
  readonly spec: SetSpec;
  readonly structure: PodCliqueSet;
  readonly terminationDelayMs: number;
  /** The cliques by name. A clique's hash is of all that a pod is made from, and of its gang's priority class. */
  readonly cliques: ReadonlyMap<string, CliqueTemplate & { readonly hash: string }>;
  readonly hash: string;
}

/** Throws an `InputError` that names the field at fault. */
export function define(object: Pick<SetObject, "metadata" | "spec">): Definition {
  const set = new Field({ metadata: object.metadata, spec: structuredClone(object.spec) });
  const [meta, template] = [readMeta(set, true, 0), set.get("spec").get("template")];
  applyDefaults(set.get("spec"));
  const structure = readSet(template, meta);
  validateSet(set, meta.name);
  const spec = set.get("spec").value as SetSpec;
  if (Math.max(1, spec.replicas) * podsPerReplica(structure) > MAX_PODS)
    set.get("spec").fail(`the limit is ${MAX_PODS} pods`);
  const hashed = spec.template.cliques.map((clique) => ({
    ...clique,
    hash: hashOf([
      clique.labels ?? {},
      clique.annotations ?? {},
      clique.spec.podSpec,
      spec.template.priorityClassName ?? "",
    ]),
  }));
  return {
    spec,
    structure,
    terminationDelayMs: delayOf(template.get("terminationDelay")),
    cliques: new Map(hashed.map((clique) => [clique.name, clique])),
    hash: hashOf(Object.fromEntries(hashed.map(({ name, hash }) => [name, hash]))),
  };
}

const definitions = new WeakMap<SetObject, Definition | string>();

/** Returns the set's definition, or why the set is invalid. */
export function definitionOf(set: SetObject): Definition | string {
  return getOrCreate(definitions, set, () => {
    try {
      return define(set);
    } catch (error) {
      if (error instanceof InputError) return error.message;
      throw error;
    }
  });
}

/** Hashes are stored on objects, and a change to this function would restart every pod. */
export function hashOf(value: unknown): string {
  const sorted = (_: string, inner: unknown): unknown =>
    isMapping(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => compareText(a, b))) : inner;
  return createHash("sha256").update(JSON.stringify(value, sorted)).digest("hex").slice(0, 16);
}
