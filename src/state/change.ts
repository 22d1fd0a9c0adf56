// Everything that can happen to a view. Files, watches, traces and what-ifs are all told in these.
import { type Kind, slotOf } from "../formats/kind.js";
import type { Objects } from "../formats/objects.js";
import type { Gang } from "../model/gang.js";
import type { LoadReport } from "../model/load.js";
import type { NumaLayout } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import type { Work } from "../model/queue.js";
import type { ExclusionRecords } from "./exclusions.js";
import type { Hold } from "./holds.js";
import type { Occupant } from "./occupants.js";
import type { QueueRecords } from "./queues/queues.js";

export type Change =
  | ObjectChange
  /** All the objects of an empty view at once, which is quicker than one by one. */
  | { readonly type: "objects"; readonly objects: Objects }
  /** A pod gets room that its object does not show: by a reservation, or in a simulation. */
  | { readonly type: "occupy"; readonly occupant: Occupant }
  | { readonly type: "vacate"; readonly key: string }
  | { readonly type: "hold"; readonly hold: Hold }
  | { readonly type: "end-holds"; readonly holds: readonly Hold[] }
  | {
      readonly type: "veto";
      readonly pod: Pod;
      readonly nodes: readonly string[];
      readonly reason: string;
      readonly untilMs: number;
    }
  /** Gangs that cannot be told from their pods alone, since workloads were expanded into them. */
  | { readonly type: "gangs"; readonly gangs: readonly Gang[] }
  /** All the work that there will be, for the strategies that look ahead. */
  | { readonly type: "expect"; readonly queue: readonly Work[]; readonly gangs: readonly Gang[] }
  | { readonly type: "load"; readonly report: LoadReport | undefined }
  | { readonly type: "queues"; readonly records: Partial<QueueRecords> }
  | { readonly type: "commitments"; readonly commitments: Commitments }
  /** The ledger has ended some of the node's charges. */
  | { readonly type: "settled"; readonly node: string }
  /** Time has passed. */
  | { readonly type: "tick" };

export interface ObjectChange {
  readonly type: "object";
  readonly kind: Kind<unknown>;
  readonly id: string;
  /** Undefined deletes. */
  readonly value: unknown;
}

/** All that a service knows beyond its objects, as plain data. It replaces what a view was told before. */
export interface Commitments {
  readonly reserved: readonly Occupant[];
  readonly holds: readonly Hold[];
  readonly exclusions: ExclusionRecords;
  /** By node: its zones, less what pods may have taken that its report does not show yet. */
  readonly zones: ReadonlyMap<string, NumaLayout>;
  readonly loadReport: LoadReport | undefined;
  readonly queues: QueueRecords;
  /** Undefined for files, whose time stands still. */
  readonly nowMs: number | undefined;
  /** Whether the owners of pods are watched, so that a missing one has yet to be seen. */
  readonly knowsOwners: boolean;
  /** The names of the kinds that the service's role does not let it watch. */
  readonly forbiddenKinds: readonly string[];
}

export function put<T>(kind: Kind<T>, id: string, value: T | undefined): ObjectChange {
  const [home, key] = slotOf(kind, id);
  return { type: "object", kind: home, id: key, value };
}
