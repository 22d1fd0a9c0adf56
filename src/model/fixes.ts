import type { Move } from "./results.js";

/** The smallest change of one kind after which some work starts. */
export type Fix = { readonly message: string } & (
  | {
      readonly kind: "wait";
      /** The running pods that must end. */
      readonly blockers: readonly string[];
      /** Their gangs or workloads. */
      readonly owners: readonly string[];
    }
  | { readonly kind: "move"; readonly moves: readonly Move[] }
  | { readonly kind: "uncordon"; readonly nodes: readonly string[] }
  | { readonly kind: "tolerate"; readonly key: string }
  /** The level is empty if the work starts only without one. */
  | { readonly kind: "widen"; readonly level: string }
  | { readonly kind: "shrink"; readonly pods: number }
  /** `amount` is how much more the queue needs, in cores, bytes or devices. */
  | { readonly kind: "raise-quota"; readonly queue: string; readonly resource: string; readonly amount: number }
  | { readonly kind: "add-nodes"; readonly like: string; readonly count: number }
);
