import type { Gang } from "./gang.js";
import type { Node } from "./node.js";
import type { Pod } from "./pod.js";
import type { DisruptionBudget, Quota } from "./quota.js";
import type { Labels } from "./selector.js";

/** A cluster and the work that waits for it, at one moment. */
export interface Snapshot {
  readonly nodes: readonly Node[];
  /** Pods that hold resources on a node. */
  readonly bound: readonly Pod[];
  /** Pending pods that belong to no gang. */
  readonly lone: readonly Pod[];
  /** Including those with nothing pending, which may hold a domain to themselves. */
  readonly gangs: readonly Gang[];
  /** The topologies that the input defines, each a list of label keys, widest first. The first is the default. */
  readonly topologies: readonly (readonly string[])[];
  readonly namespaces: ReadonlyMap<string, Labels>;
  /** By namespace. */
  readonly quotas: ReadonlyMap<string, Quota>;
  readonly budgets: readonly DisruptionBudget[];
  readonly warnings: readonly string[];
}
