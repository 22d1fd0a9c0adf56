import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { AntiAffinityIndex } from "../kernel/encode/anti-affinity.js";
import { addToSet, deleteFromSet, getOrCreate } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { type Amounts, POD_SLOTS } from "../model/quantity.js";
import { usageOf } from "../model/shape.js";
import { referredBy } from "./devices/holdings.js";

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
  /** The occupants that claim devices or volumes. */
  readonly claimants = new Set<Occupant>();
  onClaimant: (node: string, hasLeft: boolean) => void = () => {};
  onCount: ((pod: Member, sign: 1 | -1) => unknown) | undefined;
  latestStartMs = 0;
  /** Whether some pod may never have been through an API server. */
  hasUnstored = false;
  private readonly priorities = new Map<number, number>();
  private readonly byKey = new Map<string, Occupant>();
  private readonly byNode = new Map<string, Occupant[]>();
  /** In the order of `byNode`. */
  private readonly podsByNode = new Map<string, Member[]>();
  private readonly gangMembers = new Set<Pod>();
  private readonly byReference = new Map<string, Set<Occupant>>();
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
      const index = this.on(before.node).indexOf(before);
      for (const byNode of [this.byNode, this.podsByNode]) {
        const neighbours = byNode.get(before.node) ?? [];
        if (neighbours.splice(index, 1) && neighbours.length === 0) byNode.delete(before.node);
      }
      this.antiAffinity.delete(before.pod);
      this.reserved.delete(before.pod);
      this.count(before, -1);
    }
    if (!occupant) return void this.byKey.delete(key);
    const { pod, node, state } = occupant;
    this.byKey.set(key, occupant);
    getOrCreate(this.byNode, node, () => []).push(occupant);
    getOrCreate(this.podsByNode, node, () => []).push(pod);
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

  /** Quicker than working out the pod's gang key, which most pods do not have. */
  mayBeInGang(pod: Pod): boolean {
    return this.hasGangMembers && this.gangMembers.has(pod);
  }

  on(node: string): readonly Occupant[] {
    return this.byNode.get(node) ?? [];
  }

  podsOn(node: string): readonly Member[] {
    return this.podsByNode.get(node) ?? [];
  }

  /** By a name from `referredBy`. */
  usersOf(reference: string): Member[] {
    return [...(this.byReference.get(reference) ?? [])].map(({ pod }) => pod);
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
    for (const occupant of this.all()) this.file(index, occupant, 1);
    return index;
  }

  private file(index: Map<string, Set<Occupant>>, occupant: Occupant, sign: 1 | -1): void {
    const gangKey = gangKeyOf(occupant.pod);
    if (gangKey === undefined) return;
    (sign > 0 ? addToSet : deleteFromSet)(index, gangKey, occupant);
    this.gangMembers[sign > 0 ? "add" : "delete"](occupant.pod);
  }

  private count(occupant: Occupant, sign: 1 | -1): void {
    const { pod } = occupant;
    if (pod.shape.gpuShare?.memoryMiB) this.sharersOfMemory[sign > 0 ? "add" : "delete"](pod.id);
    if (pod.shape.claims) {
      this.claimants[sign > 0 ? "add" : "delete"](occupant);
      for (const name of referredBy(pod, pod.references))
        (sign > 0 ? addToSet : deleteFromSet)(this.byReference, name, occupant);
      this.onClaimant(occupant.node, sign < 0);
    }
    if (this.usage) charge(this.usage, pod, sign);
    this.onCount?.(pod, sign);
    if (this.byGangKey) this.file(this.byGangKey, occupant, sign);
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
