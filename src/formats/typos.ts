// Slips in a manifest that no API server has checked. A misspelt field reads as absent, which silently lifts a rule.
import { getOrCreate } from "../model/collections.js";
import type { Warnings } from "../model/warnings.js";
import { isMapping, type Mapping } from "./field.js";
import { OWN_LEVEL_KEYS } from "./gangs/format.js";
import { MAX_NESTING } from "./limits.js";
import type { Meta } from "./meta.js";

/** The fields whose absence changes a placement and is no error. */
const FIELDS =
  `affinity annotations completions initContainers labels leaderTemplate minAvailable minMember minResources
  nodeAffinity nodeSelector parallelism podAffinity podAntiAffinity podCliqueScalingGroups priorityClassName replicas
  replicatedJobs resources runtimeClassName size subGroups tolerations topologyConstraint topologySpreadConstraints`.split(
    /\s+/,
  );
/** Their keys are the user's own, are checked elsewhere, or include real near misses such as `resource`. */
const OPAQUE = new Set(
  "annotations env labels matchLabels metrics minResources nodeSelector resources selector volumes".split(" "),
);
const MAX_REMEMBERED_KEYS = 10_000;
const meanings = new Map<string, string>();

export function warnOfTypos(object: Mapping, kind: string, { id }: Meta, warnings: Warnings): void {
  const visit = (value: unknown, depth: number): void => {
    if (typeof value !== "object" || value === null || depth > MAX_NESTING) return;
    if (Array.isArray(value)) return value.forEach((item: unknown) => visit(item, depth + 1));
    for (const key in value) {
      const [inner, meant] = [(value as Mapping)[key], meaningOf(key)];
      if (meant) warnings.add(`The field ${key} is ignored (is ${meant} meant?) in`, `${kind} ${id}`);
      if (!OPAQUE.has(key)) visit(inner, depth + 1);
      else if (key === "labels" && isMapping(inner) && OWN_LEVEL_KEYS.some((own) => own in inner))
        warnings.add("A topology is named by an annotation, so the label is ignored in", `${kind} ${id}`);
    }
  };
  visit(object["metadata"], 0);
  visit(object["spec"], 0);
}

function meaningOf(key: string): string {
  if (meanings.size >= MAX_REMEMBERED_KEYS) meanings.clear();
  return getOrCreate(meanings, key, () => FIELDS.find((field) => isTypoOf(key, field)) ?? "");
}

/** Whether they differ, but only in case, by one letter, or by two neighbours swapped. */
export function isTypoOf(written: string, meant: string): boolean {
  if (written === meant || Math.abs(written.length - meant.length) > 1) return false;
  let [a, b] = [written.toLowerCase(), meant.toLowerCase()];
  while (a && a[0] === b[0]) [a, b] = [a.slice(1), b.slice(1)];
  while (a && a.at(-1) === b.at(-1)) [a, b] = [a.slice(0, -1), b.slice(0, -1)];
  return Math.max(a.length, b.length) <= 1 || (a.length === 2 && b === `${a[1]}${a[0]}`);
}
