import { type Constraint, type Gang, type Block } from "../../model/gang.js";
import { unusableLevel } from "../../model/levels.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { Warnings } from "../../model/warnings.js";
import type { Classes } from "../core/classes.js";
import type { ClaimFacts } from "../core/pod-claims.js";
import type { Member } from "../core/pod.js";
import type { Kind, Store } from "../kind.js";

export interface Context {
  readonly store: Store;
  readonly classes: Classes;
  readonly warnings: Warnings;
  readonly facts?: ClaimFacts;
  /** The store follows the workloads that own pods, so one that it lacks is about to come or to go. */
  readonly knowsOwners?: boolean;
  /** The names of the optional kinds that the store may not follow, so that what it lacks of them says nothing. */
  readonly forbiddenKinds?: readonly string[];
}

/** One scheduler's way of saying that pods belong together. */
export interface GangFormat {
  readonly kinds: readonly Kind<unknown>[];
  /** This format's part of `gangKeyOf` in grouping.ts. */
  readonly gangKeyOf: (pod: Member) => string | undefined;
  open(context: Context): {
    /** The id of the gang that the pod asks to join, whether or not it exists. */
    readonly gangOf: (pod: Member) => string | undefined;
    /** May throw `Blocked`. The members are in rank order. */
    readonly build: (id: string, members: readonly Member[]) => Gang;
  };
}

/** The gang's pods stay unplaced, with this reason. The rest of the input is unaffected. */
export class Blocked extends Error implements Block {
  constructor(
    readonly code: Block["code"],
    message: string,
  ) {
    super(message);
  }
}

export function notFound(kind: string, id: string): never {
  throw new Blocked("incomplete", `${kind} ${id} does not exist`);
}

export function unsupported(message: string): never {
  throw new Blocked("unsupported", message);
}

const REQUIRED_TOPOLOGY = "topofit.io/required-topology";
const PREFERRED_TOPOLOGY = "topofit.io/preferred-topology";
export const OWN_LEVEL_KEYS = [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY];

/** topofit's own annotations, which any PodGroup, workload or pod may have. */
export function annotatedConstraint(annotations: Labels): Constraint {
  for (const key in annotations) {
    if (key.startsWith("topofit.io/") && key.includes("topolog") && !OWN_LEVEL_KEYS.includes(key))
      return { required: unusableLevel(`the annotation ${key} is unknown; expected ${OWN_LEVEL_KEYS.join(" or ")}`) };
  }
  return { required: setting(annotations, REQUIRED_TOPOLOGY), preferred: setting(annotations, PREFERRED_TOPOLOGY) };
}

const GANG_ANNOTATION =
  /^(topofit\.io\/.*topolog|volcano\.sh\/network-topology|kueue\.x-k8s\.io\/(podset-|job-min)|kai\.scheduler\/(topology|segment|batch-min))/;

export function asksForGang(annotations: Labels): boolean {
  for (const key in annotations) if (GANG_ANNOTATION.test(key)) return true;
  return false;
}

export function gangAnnotations(annotations: Labels): [string, string][] {
  return Object.entries(annotations)
    .filter(([key]) => GANG_ANNOTATION.test(key))
    .sort();
}

export function namesOwnLevel(annotations: Labels): boolean {
  return OWN_LEVEL_KEYS.some((key) => labelOf(annotations, key) !== undefined);
}

export function setting(annotations: Labels, key: string): string | undefined {
  return labelOf(annotations, key)?.trim() || undefined;
}

/** A count given as a label or an annotation, which no schema checks. */
export function countSetting(annotations: Labels, key: string, least = 1): number | undefined {
  const text = setting(annotations, key);
  if (text === undefined) return undefined;
  return /^\d{1,9}$/.test(text) && Number(text) >= least
    ? Number(text)
    : unsupported(`${key} is "${text}", not a count`);
}

export function idIn(pod: Member, name: string | undefined): string | undefined {
  return name ? `${pod.namespace}/${name}` : undefined;
}

/** topofit's own annotations among these. */
export function levelsIn(annotations: Labels): Labels {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => OWN_LEVEL_KEYS.includes(key)));
}
