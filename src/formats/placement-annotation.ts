// `topofit.io/placement`, which a pod gets with its binding. It outlives releases, so fields may only be added.
import type { Pod } from "../model/pod.js";
import { labelOf, type Labels } from "../model/selector.js";
import { isMapping } from "./field.js";

const KEY = "topofit.io/placement";
const VERSION = 1;

export interface PlacementRecord {
  /** The reservation. */
  readonly plan: string;
  readonly gang?: string | undefined;
  /** By container: its zones, if the node's pods arrived in the order planned. */
  readonly numa?: Readonly<Record<string, readonly number[]>> | undefined;
  /** Other pods were on their way to the node, and may have swapped zones with it. */
  readonly contested?: true | undefined;
  /** The gang's, once this plan is carried out. */
  readonly score?: number | undefined;
  /** The UID of another pod of the plan. These form a ring, so a binding that stopped halfway leaves a loose end. */
  readonly next?: string | undefined;
  /** By the name of a member that is yet to come: the node of its seat. The plan's pods have a part of these each. */
  readonly seats?: Readonly<Record<string, string>> | undefined;
}

export function annotatePlacement(record: PlacementRecord): Record<string, string> {
  return { [KEY]: JSON.stringify({ version: VERSION, ...record }) };
}

/** Anyone may edit an annotation, so one that cannot be read counts as absent. */
export function readPlacement(
  annotations: Labels,
):
  | (Pick<PlacementRecord, "next" | "score"> &
      Pick<Pod, "zones"> & { readonly seats: ReadonlyMap<string, string> | undefined })
  | undefined {
  const value = parse(labelOf(annotations, KEY));
  if (!isMapping(value) || value["version"] !== VERSION) return undefined;
  const { next, numa, contested, score, seats } = value;
  const isSeat = (entry: [string, unknown]): entry is [string, string] => typeof entry[1] === "string";
  const isZones = (entry: [string, unknown]): entry is [string, number[]] =>
    Array.isArray(entry[1]) && entry[1].every(Number.isInteger);
  return {
    next: typeof next === "string" ? next : undefined,
    score: typeof score === "number" ? score : undefined,
    seats: isMapping(seats) ? new Map(Object.entries(seats).filter(isSeat)) : undefined,
    zones: isMapping(numa) && !contested ? new Map(Object.entries(numa).filter(isZones)) : undefined,
  };
}

function parse(text: string | undefined): unknown {
  try {
    return text && JSON.parse(text);
  } catch {
    return undefined;
  }
}
