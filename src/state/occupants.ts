import { AntiAffinityIndex } from "../kernel/encode/anti-affinity.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { addToSet, deleteFromSet, getOrCreate } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { type Amounts, POD_SLOTS } from "../model/quantity.js";
import { usageOf } from "../model/shape.js";

/** A pod made again under its name is another pod. */
export function keyOf({ meta }: PodObject): string {
  return meta.uid ?? meta.id;
}

export interface Occupant {
  readonly key: string;
  readonly pod: Member;
  readonly node: string;
  readonly state: "reserved" | "bound" | "started";
}

/** The pods that hold room on a node, indexed so that no request has to look at them all. */
export class Occupants {
  readonly repulsions = new AntiAffinityIndex();
  readonly reserved = new Set<Pod>();
  private readonly usage = new Map<string, Map<string, number>>();
  private readonly priorities = new Map<number, number>();
  private readonly byKey = new Map<string, Occupant>();
  private readonly byNode = new Map<string, Set<Occupant>>();
  private readonly byCircle = new Map<string, Set<Occupant>>();

  get(key: string): Occupant | undefined {
    return this.byKey.get(key);
  }

  set(key: string, occupant: Occupant | undefined): void {
    const before = this.byKey.get(key);
    if (before) {
      deleteFromSet(this.byNode, before.node, before);
      deleteFromSet(this.byCircle, gangKeyOf(before.pod) ?? "", before);
      this.repulsions.delete(before.pod);
      this.reserved.delete(before.pod);
      this.count(before.pod, -1);
    }
    if (!occupant) return void this.byKey.delete(key);
    this.byKey.set(key, occupant);
    addToSet(this.byNode, occupant.node, occupant);
    const circle = gangKeyOf(occupant.pod);
    if (circle !== undefined) addToSet(this.byCircle, circle, occupant);
    this.repulsions.add(occupant.pod);
    if (occupant.state === "reserved") this.reserved.add(occupant.pod);
    this.count(occupant.pod, 1);
  }

  usedIn(namespace: string): Amounts {
    return this.usage.get(namespace) ?? new Map();
  }

  get lowestPriority(): number {
    return Math.min(...this.priorities.keys());
  }

  on(node: string): Occupant[] {
    return [...(this.byNode.get(node) ?? [])];
  }

  /** Those that may be in a gang with any of these pods. One that bears the name of such a pod is on its way out. */
  near(pods: readonly Member[]): Member[] {
    const ids = new Set(pods.map(({ id }) => id));
    return [...new Set(pods.map(gangKeyOf))]
      .flatMap((circle) => this.inCircle(circle).map(({ pod }) => pod))
      .filter(({ id }) => !ids.has(id));
  }

  inCircle(circle: string | undefined): Occupant[] {
    return [...(this.byCircle.get(circle ?? "") ?? [])].filter(({ pod }) => !pod.terminating);
  }

  *[Symbol.iterator](): Iterator<Member> {
    for (const { pod } of this.byKey.values()) yield pod;
  }

  private count({ namespace, priority, shape }: Pod, sign: 1 | -1): void {
    const used = getOrCreate(this.usage, namespace, () => new Map<string, number>());
    for (const [resource, amount] of usageOf(shape)) used.set(resource, (used.get(resource) ?? 0) + sign * amount);
    if (used.get(POD_SLOTS) === 0) this.usage.delete(namespace);
    const pods = (this.priorities.get(priority) ?? 0) + sign;
    if (pods > 0) this.priorities.set(priority, pods);
    else this.priorities.delete(priority);
  }
}
