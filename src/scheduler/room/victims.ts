// A set of pods to evict, as it is built up and pared down.
import { getOrCreate } from "../../model/collections.js";
import type { Gang } from "../../model/gang.js";
import type { Pod } from "../../model/pod.js";
import { fallingWith } from "../../model/surplus.js";
import type { Cost, Resident, Occupancy } from "./occupancy.js";

/** Whose pods a search may take. It is told of every change, so that it can keep count. */
export interface Terms {
  /** Equal for terms that take the same pods, if no turn lets them take more. */
  readonly likeness?: string | undefined;
  /** Whether the pod could be a victim at all. */
  mayTake(resident: Resident): boolean;
  /** Counts the pods as gone, unless that would break a rule. `chosen` is the one that the others fall with, if it is to be judged. */
  take(chosen: Resident | undefined, pods: readonly Pod[]): boolean;
  giveBack(pods: readonly Pod[]): void;
  /** Undefined once only room is lacking. Otherwise it tells the pods whose going would help. */
  unmet(): ((pod: Pod) => boolean) | undefined;
}

const NONE: readonly Resident[] = [];

export class Victims {
  /** The pods that were picked, each with the members that fell with it. */
  readonly picks = new Map<Resident, readonly Resident[]>();
  private readonly pods = new Set<Pod>();
  private readonly byNode = new Map<number, Resident[]>();

  constructor(
    private readonly occupancy: Occupancy,
    private readonly terms: Terms,
  ) {}

  get all(): Resident[] {
    return [...this.byNode.values()].flat();
  }

  /** The highest priority among them, and the work that they lose. */
  get cost(): Cost {
    let [priority, price] = [-Infinity, 0];
    for (const victims of this.byNode.values())
      for (const victim of victims) [priority, price] = [Math.max(priority, victim.priority), price + victim.work];
    return { priority, price };
  }

  has({ pod }: Resident): boolean {
    return this.pods.has(pod);
  }

  on(node: number): readonly Resident[] {
    return this.byNode.get(node) ?? NONE;
  }

  /**
   * Returns all who go because of it, or undefined if the terms forbid that. A pick that was allowed among these is not
   * judged again, since in another order its queue may seem to have nothing left to give.
   */
  add(pick: Resident, wasAllowed = false): readonly Resident[] | undefined {
    if (this.has(pick)) return NONE;
    const going = pick.gang ? [pick, ...this.fallingWith(pick.gang, pick.pod)] : [pick];
    if (!this.terms.take(wasAllowed ? undefined : pick, podsOf(going))) return undefined;
    this.picks.set(pick, going);
    for (const victim of going) {
      this.pods.add(victim.pod);
      getOrCreate(this.byNode, victim.node, () => []).push(victim);
    }
    return going;
  }

  /** Of one gang's picks, a later one may rest on an earlier, so take them back from the last. */
  remove(pick: Resident): void {
    const going = this.picks.get(pick) ?? NONE;
    this.picks.delete(pick);
    this.terms.giveBack(podsOf(going));
    for (const victim of going) {
      this.pods.delete(victim.pod);
      const others = this.on(victim.node).filter((other) => other !== victim);
      if (others.length > 0) this.byNode.set(victim.node, others);
      else this.byNode.delete(victim.node);
    }
  }

  /** Returns the picks, from which the set can be made again. */
  clear(): Resident[] {
    const picks = [...this.picks.keys()];
    this.terms.giveBack([...this.pods]);
    for (const collection of [this.picks, this.pods, this.byNode]) collection.clear();
    return picks;
  }

  private fallingWith(gang: Gang, picked: Pod): Resident[] {
    const goes = (pod: Pod): boolean => pod === picked || this.pods.has(pod) || this.occupancy.evicted.has(pod);
    return fallingWith(gang.root, goes).flatMap((pod) => this.occupancy.residentOf(pod) ?? []);
  }
}

function podsOf(residents: readonly Resident[]): Pod[] {
  return residents.map(({ pod }) => pod);
}
