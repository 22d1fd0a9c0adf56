import type { Amounts } from "./quantity.js";
import type { Selector } from "./selector.js";

/** A namespace's share of the cluster. */
export interface Quota {
  /** `namespace/name`. */
  readonly id: string;
  readonly namespace: string;
  /** Guaranteed; a resource that is left out is zero. */
  readonly min: Amounts;
  /** Undefined for no limit. If it is given, an extended resource that is left out has none, and the others are zero. */
  readonly max: Amounts | undefined;
}

export interface DisruptionBudget {
  readonly namespace: string;
  readonly selector: Selector;
  /** How many of the selected pods may go, given how many are bound. */
  readonly allowance: (bound: () => number) => number;
}
