// What the engine answers. These are also the fields of the commands' JSON and YAML output.
import type { AllocatedDevice } from "./claims.js";

export interface Placement {
  readonly pod: string;
  readonly node: string;
  readonly gang?: string;
  /** For a pod that shares a GPU: its index on the node. */
  readonly sharedGpu?: number;
  /** For a pod that shares several: all of them. `sharedGpu` is the first. */
  readonly sharedGpus?: readonly number[];
  /** By container: the ids of the zones that it is aligned to. */
  readonly numa?: Readonly<Record<string, readonly number[]>>;
  /** `admitted`: the kubelet starts it, but some container's resources may lie in different zones. */
  readonly alignment?: "aligned" | "admitted";
  /** For a pod with DRA claims, or with an extended resource that DRA serves on its node. */
  readonly devices?: readonly AllocatedDevice[];
}

export interface NodeCount {
  readonly reason: string;
  readonly nodes: number;
}

export interface Refusal {
  /**
   * `cannot-fit`: proved for the cluster as it is at this turn. `gave-up`: neither found nor ruled out.
   * `incomplete`: members or objects that it needs are missing. `unsupported`: a constraint cannot be honoured.
   * `over-quota`: its namespace's quota has no room. `preempting`, only live: it waits for evicted pods to leave.
   * `searching`, only for a client of the service that allows it: there is no verdict yet.
   */
  readonly code: "cannot-fit" | "gave-up" | "incomplete" | "unsupported" | "over-quota" | "preempting" | "searching";
  readonly message: string;
  /** Why nodes refuse the pod, or the kind of pod that its gang is shortest of. */
  readonly causes?: readonly NodeCount[];
}

export interface Unplaced extends Refusal {
  readonly pod: string;
  readonly gang?: string;
}

export interface Eviction {
  readonly pod: string;
  readonly node: string;
  readonly for: string;
}

export interface GangSummary {
  readonly gang: string;
  readonly running: number;
  readonly placed: number;
  readonly unplaced: number;
  /** The fewest domains that were not ruled out, over those used: 1 is the best possible. Absent if none was placed. */
  readonly score?: number;
  /** The domains that its running and placed pods are in, widest level first. */
  readonly domains: readonly { readonly level: string; readonly names: readonly string[] }[];
}

export interface PlaceResult {
  /** In binding order. */
  readonly placements: Placement[];
  readonly unplaced: Unplaced[];
  readonly evictions: Eviction[];
  readonly gangs: GangSummary[];
  readonly warnings: string[];
}

/** A running pod that is stopped, and made again by its controller. */
export interface Move {
  readonly pod: string;
  readonly from: string;
  /** The same as `from` for a pod that only changes zone, or that restarts with its gang. */
  readonly to: string;
  /** The work that it makes room for. */
  readonly for?: string;
  readonly numa?: Placement["numa"];
  readonly devices?: Placement["devices"];
}

/** What the search for moves has found for one gang or pod that does not fit as things are. */
export interface MoveVerdict {
  readonly subject: string;
  /** `no-plan`: proved. `gave-up`: neither found nor ruled out. */
  readonly verdict: "planned" | "no-plan" | "gave-up";
  readonly moves: number;
  /** No plan has fewer moves. Absent where there is none. */
  readonly lowerBound?: number;
  readonly message: string;
}

/** The moved pods leave; then `placements` arrive, and then the moved pods, each list in its order. */
export interface MoveResult extends PlaceResult {
  readonly moves: Move[];
}
