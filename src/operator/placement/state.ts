// The inputs of one gang key's reconcile, and the calls that it may ask for besides writes.
import type { Action } from "../../controller/actions.js";
import type { Eviction, Unplaced } from "../../generated/topofit/v1/results.js";
import type { PodReference, Reservation } from "../../generated/topofit/v1/service.js";
import type { Reference } from "../../kube/objects.js";
import type { KindRow } from "../../model/kind-row.js";
import type { Node } from "../../model/node.js";
import type { MoveObserver } from "../moves/controller.js";
import type { MoveSettings } from "../moves/settings.js";
import type { ApiClaim } from "./allocations.js";
import type { Plan, PlanObject } from "./plans.js";
import type { PodView } from "./pods.js";

export type Refusal = Pick<Unplaced, "code" | "message">;

/** The service's latest answer for a gang key. */
export interface Answer {
  readonly epoch: string;
  readonly atMs: number;
  /** How much news had come when the call was made. */
  readonly news: number;
  /** The UIDs of the pods in the request. */
  readonly asked: ReadonlySet<string>;
  /** The request pinned the pods to the stored plan's nodes. */
  readonly reasserts: boolean;
  readonly reservations: readonly Reservation[];
  /** The refusals, by pod id. */
  readonly unplaced: ReadonlyMap<string, Refusal>;
  /** The gangs for which the service is still searching. */
  readonly searching: ReadonlySet<string>;
  readonly evictions: readonly Eviction[];
  readonly nominations: Readonly<Record<string, string>>;
}

/** What the operator keeps in memory for a gang key. Losing this state costs time, and nothing else. */
export interface GangState {
  readonly answer?: Answer | undefined;
  readonly confirmedMs?: number | undefined;
  /** When the service last said that it awaits the plan's allocations. */
  readonly unsettledMs?: number | undefined;
  /** When the plan was last made or broken. Its deadline runs from then. */
  readonly sinceMs?: number | undefined;
  /** Counts the changes after which a refusal may be out of date. */
  readonly news?: number;
  /** Room was freed during a deferred search, whose refusal may therefore be out of date when it comes. */
  readonly missedRoom?: boolean;
  readonly askAtMs?: number;
  readonly publishAtMs?: number;
  /** Nodes that the scheduler would not give these pods, and until when they are avoided. */
  readonly avoided?: { readonly nodes: readonly string[]; readonly untilMs: number };
  /** The UIDs of bare pods that have had an event because their pins are of no use. */
  readonly abandoned?: readonly string[];
  /** The bound members that are too few to be of use, once the service has been asked. */
  readonly stranded?: readonly PodReference[] | undefined;
  /** With `stranded`: none is listed, since the service cannot tell yet whether the rest of the gang fits. */
  readonly undecided?: boolean;
}

export interface PlacementSettings {
  /** Where plans are stored. */
  readonly namespace: string;
  readonly gangTimeoutMs: number;
  /** False deletes pods without suspending their owners, and lets Jobs count them as failed. */
  readonly requeue?: boolean | undefined;
  /** Configured workload kinds, which may have a switch too. */
  readonly kinds?: readonly KindRow[] | undefined;
  readonly provisionNodes?: boolean | undefined;
  /** Without them, no pod is moved. */
  readonly moves?: (MoveSettings & MoveObserver) | undefined;
}

export interface Observed {
  readonly key: string;
  /** The key's pods that are gated or pinned. */
  readonly pods: readonly PodView[];
  readonly planObject: PlanObject | undefined;
  readonly plan: Plan | undefined;
  readonly state: GangState;
  /** The latest answer, unless another leader gave it. */
  readonly answer: Answer | undefined;
  readonly isConnected: boolean;
  /** Since when the service's leader has answered. No deadline runs during an outage. */
  readonly connectedMs: number;
  readonly nowMs: number;
  readonly settings: PlacementSettings;
  readonly podNamed: (id: string) => PodView | undefined;
  readonly nodeNamed: (name: string) => Node | undefined;
  /** Undefined where the operator cannot write allocations, which are then the scheduler's. */
  readonly claimNamed?: ((id: string) => ApiClaim | undefined) | undefined;
  /** The PodGroup, PodGang or owner that a user would look at. */
  readonly groupOf: (pod: PodView) => Reference | undefined;
}

export type Call =
  | {
      readonly type: "place";
      readonly pods: readonly PodView[];
      readonly pins: Readonly<Record<string, string>>;
      readonly reasserts: boolean;
    }
  | { readonly type: "confirm"; readonly reservations: readonly Reservation[]; readonly withAllocations: boolean }
  | { readonly type: "release"; readonly reservations: readonly string[]; readonly unbound: readonly string[] }
  | { readonly type: "check"; readonly member: PodView }
  | { readonly type: "set-state"; readonly state: GangState }
  | { readonly type: "forget" };

export type Step = Action<Call>;

export function call(what: Call): Step {
  return { type: "call", call: what };
}

export function setState(state: GangState): Step {
  return call({ type: "set-state", state });
}
