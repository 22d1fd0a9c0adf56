import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { AntiAffinityIndex } from "../kernel/encode/anti-affinity.js";
import { addToSet, deleteFromSet, getOrCreate } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { type Amounts, POD_SLOTS } from "../model/quantity.js";
import { usageOf } from "../model/shape.js";

/** A pod made again under its name is another pod, and so is a copy of a manifest that kept the UID. */
export function keyOf({ meta }: PodObject): string {
  return meta.uid === undefined ? meta.id : `${meta.id} ${meta.uid}`;
}

/** For a pod without a UID, its id. */
export function uidIn(key: string): string {
  return key.slice(key.indexOf(" ") + 1);
}

export interface Occupant {
  readonly key: string;
  readonly pod: Member;
  readonly node: string;
  readonly state: "reserved" | "bound" | "started";
}

type Usage = Map<string, Map<string, number>>;

/** The pods that hold room on a node, indexed so that no request has to look at them all. */
export class Occupants {
  readonly antiAffinity = new AntiAffinityIndex();
  readonly reserved = new Map<Pod, Occupant>();
  /** The ids of the pods that have a share of some GPU's memory. */
  readonly sharersOfMemory = new Set<string>();
  latestStartMs = 0;
  /** Whether some pod may never have been through an API server. */
  hasUnstored = false;
  private readonly priorities = new Map<number, number>();
  private readonly byKey = new Map<string, Occupant>();
  private readonly byNode = new Map<string, Occupant[]>();
  // These two are made when they are first needed, which for most dry runs is never.
  private usage: Usage | undefined;
  private byGangKey: Map<string, Set<Occupant>> | undefined;

  /** For a service, so that no request pays for a pass over all pods. */
  indexAll(): void {
    this.usedIn("");
    this.inGang("");
  }

  get(key: string): Occupant | undefined {
    return this.byKey.get(key);
  }

  set(key: string, occupant: Occupant | undefined): void {
    const before = this.byKey.get(key);
    if (before) {
      const neighbours = this.byNode.get(before.node) ?? [];
      neighbours.splice(neighbours.indexOf(before), 1);
      if (neighbours.length === 0) this.byNode.delete(before.node);
      this.antiAffinity.delete(before.pod);
      this.reserved.delete(before.pod);
      this.count(before, -1);
    }
    if (!occupant) return void this.byKey.delete(key);
    const { pod, node, state } = occupant;
    this.byKey.set(key, occupant);
    const neighbours = this.byNode.get(node);
    if (neighbours) neighbours.push(occupant);
    else this.byNode.set(node, [occupant]);
    this.antiAffinity.add(pod);
    if (state === "reserved") this.reserved.set(pod, occupant);
    this.latestStartMs = Math.max(this.latestStartMs, pod.startedMs ?? 0);
    this.hasUnstored ||= key === pod.id;
    this.count(occupant, 1);
  }

  all(): Iterable<Occupant> {
    return this.byKey.values();
  }

  usedIn(namespace: string): Amounts {
    if (!this.usage) {
      this.usage = new Map();
      for (const { pod } of this.all()) charge(this.usage, pod, 1);
    }
    return this.usage.get(namespace) ?? new Map();
  }

  get lowestPriority(): number {
    let lowest = Infinity;
    for (const priority of this.priorities.keys()) lowest = Math.min(lowest, priority);
    return lowest;
  }

  get hasGangMembers(): boolean {
    return this.gangIndex().size > 0;
  }

  on(node: string): readonly Occupant[] {
    return this.byNode.get(node) ?? [];
  }

  podsOn(node: string): Member[] {
    return this.on(node).map(({ pod }) => pod);
  }

  get occupiedNodes(): Iterable<string> {
    return this.byNode.keys();
  }

  /** The pods that may be in a gang with any of these. One that bears the name of such a pod is on its way out. */
  near(pods: readonly Member[]): Member[] {
    const ids = new Set(pods.map(({ id }) => id));
    return [...new Set(pods.map(gangKeyOf))]
      .flatMap((gangKey) => this.inGang(gangKey).map(({ pod }) => pod))
      .filter(({ id }) => !ids.has(id));
  }

  inGang(gangKey: string | undefined): Occupant[] {
    return [...(this.gangIndex().get(gangKey ?? "") ?? [])].filter(({ pod }) => !pod.terminating);
  }

  *[Symbol.iterator](): Iterator<Member> {
    for (const { pod } of this.byKey.values()) yield pod;
  }

  private gangIndex(): Map<string, Set<Occupant>> {
    if (this.byGangKey) return this.byGangKey;
    const index = (this.byGangKey = new Map<string, Set<Occupant>>());
    for (const occupant of this.all()) file(index, occupant, 1);
    return index;
  }

  private count(occupant: Occupant, sign: 1 | -1): void {
    const { pod } = occupant;
    if (pod.shape.gpuShare?.memoryMiB) this.sharersOfMemory[sign > 0 ? "add" : "delete"](pod.id);
    if (this.usage) charge(this.usage, pod, sign);
    if (this.byGangKey) file(this.byGangKey, occupant, sign);
    const pods = (this.priorities.get(pod.priority) ?? 0) + sign;
    if (pods > 0) this.priorities.set(pod.priority, pods);
    else this.priorities.delete(pod.priority);
  }
}

function charge(usage: Usage, { namespace, shape }: Pod, sign: 1 | -1): void {
  const used = getOrCreate(usage, namespace, () => new Map<string, number>());
  for (const [resource, amount] of usageOf(shape)) used.set(resource, (used.get(resource) ?? 0) + sign * amount);
  if (used.get(POD_SLOTS) === 0) usage.delete(namespace);
}

function file(index: Map<string, Set<Occupant>>, occupant: Occupant, sign: 1 | -1): void {
  const gangKey = gangKeyOf(occupant.pod);
  if (gangKey !== undefined) (sign > 0 ? addToSet : deleteFromSet)(index, gangKey, occupant);
}
