// Who is on each node as the queue proceeds, and what it would cost to lose them.
import { at, getOrCreate, lazy } from "../../model/collections.js";
import { type Gang, groupsOf, membersOf } from "../../model/gang.js";
import { isPending, type Pod } from "../../model/pod.js";
import { GPU, POD_SLOTS } from "../../model/quantity.js";
import { inGpus, type Shape, usageOf } from "../../model/shape.js";
import { gpuMemoryOf, shareOn } from "../../model/shared-gpus.js";
import { fallingWith } from "../../model/surplus.js";
import type { EncodedCluster } from "../../kernel/encoded-cluster.js";
import type { Population } from "../../state/population.js";

export interface Resident {
  readonly pod: Pod;
  /** The node's index in the encoded cluster. */
  readonly node: number;
  /** In the order of the encoded cluster's resources, with parts of GPUs. */
  readonly amounts: readonly number[];
  readonly gang: Gang | undefined;
  /** The gang's priority, or else the pod's. */
  readonly priority: number;
  /** The work that is lost by evicting this pod alone. */
  readonly work: number;
  /** The pod's own work, and that of the members that would fall with it. */
  readonly price: number;
}

export type Cost = Pick<Resident, "priority" | "price">;

/** By how much a pod's loss hurts, for each whole node that it takes up. */
export type Weight = (pod: Pod) => number;

interface GangFacts {
  readonly priority: number;
  readonly isEvictable: boolean;
  /** By member: the work of those that would fall with it. */
  readonly collateral: ReadonlyMap<Pod, number>;
  /** By member: how many come after it. */
  readonly seniority: ReadonlyMap<Pod, number>;
}

/** So that a pod which requests nothing is not free to evict. */
const LEAST_SIZE = 1e-3;
/** Just enough that, of like members, the last goes first: rank 0 is often the leader. */
const SENIORITY_BONUS = 1e-9;
const typicalSizes = new WeakMap<EncodedCluster, Map<string, number>>();

export class Occupancy {
  readonly evicted = new Set<Pod>();
  /** By node: the shapes of the pods that earlier turns put there, in order. */
  readonly arrivals = new Map<number, Shape[]>();
  /** The nodes whose pods or room have changed, in order. */
  readonly changes: number[] = [];
  private readonly residents: (Resident[] | undefined)[] = [];
  private readonly free: (number[] | undefined)[] = [];
  private readonly hasSharers: (boolean | undefined)[] = [];
  private readonly largestGpus = lazy(() =>
    this.encoded.nodes.reduce((best, node) => (gpuMemoryOf(node) > gpuMemoryOf(best) ? node : best)),
  );
  private readonly sizes = new Map<Shape, number>();
  private readonly gangs = new Map<Gang, GangFacts>();
  /** The ids of gangs that have been given new members, and nodes whose zones are no longer known. */
  private readonly untouchable = new Set<string | number>();

  constructor(
    readonly encoded: EncodedCluster,
    readonly population: Population,
    private readonly weightOf: Weight,
    private readonly heedsPriority = true,
  ) {}

  /** The pods that could be evicted, cheapest first. */
  on(node: number): readonly Resident[] {
    const residents = (this.residents[node] ??= this.admitResidents(node));
    if (this.evicted.size + this.untouchable.size === 0) return residents;
    return residents.filter(
      ({ pod, gang }) =>
        !this.evicted.has(pod) && !this.untouchable.has(node) && !(gang && this.untouchable.has(gang.id)),
    );
  }

  /** Undefined for a pod on a node that is not in the encoded cluster. */
  residentOf(pod: Pod): Resident | undefined {
    const node = this.encoded.indexOf(pod.nodeName);
    if (node === undefined) return undefined;
    return (this.residents[node] ??= this.admitResidents(node)).find((resident) => resident.pod === pod);
  }

  /** The node's totals, in the order of the encoded cluster's resources. */
  freeOn(node: number): number[] {
    return (this.free[node] ??= this.measure(node));
  }

  /** What the shape takes of the node's totals, as if parts of different GPUs added up. Without a node, the least. */
  amountsOf(shape: Shape, node?: number): readonly number[] {
    const { encoded } = this;
    const { gpuShare } = shape;
    const footprint = encoded.footprintOf(shape);
    const gpu = gpuShare ? encoded.resources.indexOf(GPU) : -1;
    if (!gpuShare || gpu < 0) return footprint;
    const thousandths = shareOn(node === undefined ? this.largestGpus() : at(encoded.nodes, node), gpuShare);
    return footprint.with(gpu, gpuShare.gpus * inGpus(thousandths));
  }

  /** Whether the node may have less room for the shape than its totals say: it has zones, or GPUs are shared or claimed. */
  mayHaveLess(node: number, shape: Shape): boolean {
    const { name, numa } = at(this.encoded.nodes, node);
    if (numa || shape.gpuShare || shape.claims) return true;
    return (this.hasSharers[node] ??= this.population.podsOn(name).some((pod) => pod.shape.gpuShare));
  }

  notePlacement(pod: Pod, node: number, gang: Gang | undefined): void {
    this.addRoom(node, this.amountsOf(pod.shape, node), -1);
    getOrCreate(this.arrivals, node, () => []).push(pod.shape);
    if (pod.shape.gpuShare) this.hasSharers[node] = true;
    if (gang) this.untouchable.add(gang.id);
  }

  noteEviction({ pod, node, amounts }: Resident): void {
    this.addRoom(node, amounts, 1);
    this.evicted.add(pod);
  }

  addRoom(node: number, amounts: readonly number[], sign: 1 | -1): void {
    addInto(this.freeOn(node), amounts, sign);
    this.changes.push(node);
  }

  closeNode(node: number): void {
    this.untouchable.add(node);
  }

  /** The most that the shape takes of any resource of a typical node. */
  sizeOf(shape: Shape): number {
    let size = this.sizes.get(shape);
    if (size !== undefined) return size;
    size = LEAST_SIZE;
    for (const [resource, amount] of usageOf(shape))
      if (resource !== POD_SLOTS) size = Math.max(size, amount / this.typicalSize(resource));
    this.sizes.set(shape, size);
    return size;
  }

  private measure(node: number): number[] {
    const { name, allocatable } = at(this.encoded.nodes, node);
    const free = this.encoded.resources.map((resource) => allocatable.get(resource) ?? 0);
    for (const { shape } of this.population.podsOn(name)) addInto(free, this.amountsOf(shape, node), -1);
    return free;
  }

  private admitResidents(node: number): Resident[] {
    const residents: Resident[] = [];
    for (const pod of this.population.podsOn(at(this.encoded.nodes, node).name)) {
      const gang = pod.terminating ? undefined : this.population.gangOf(pod);
      const facts = gang && getOrCreate(this.gangs, gang, () => this.factsOf(gang));
      if (!pod.terminating && !(facts?.isEvictable ?? this.isEvictable(pod))) continue;
      const work = this.workOf(pod) * (1 + SENIORITY_BONUS * (facts?.seniority.get(pod) ?? 0));
      const priority = pod.terminating ? -Infinity : this.heedsPriority ? (facts?.priority ?? pod.priority) : 0;
      const price = work + (facts?.collateral.get(pod) ?? 0);
      residents.push({ pod, node, amounts: this.amountsOf(pod.shape, node), gang, priority, work, price });
    }
    return residents.sort(comparePrice);
  }

  /** A node's own pods would only come back, and one that keeps a GPU for its sharers goes when they have. */
  private isEvictable(pod: Pod): boolean {
    if (pod.shape.gpuShare?.thousandths === 0) return false;
    return pod.owner?.kind !== "DaemonSet" && pod.owner?.kind !== "Node" && !this.population.isSpared(pod);
  }

  private workOf(pod: Pod): number {
    return pod.terminating ? 0 : this.sizeOf(pod.shape) * this.weightOf(pod);
  }

  private factsOf(gang: Gang): GangFacts {
    const running = membersOf(gang.root).filter((pod) => !isPending(pod));
    const collateral = new Map<Pod, number>();
    // One member stands for its group.
    for (const { members } of groupsOf(gang.root)) {
      const sample = members.find((pod) => !isPending(pod));
      const falling = sample ? fallingWith(gang.root, (pod) => pod === sample) : [];
      const work = falling.reduce((sum, pod) => sum + this.workOf(pod), 0);
      for (const pod of members) collateral.set(pod, work);
    }
    return {
      priority: gang.priority ?? running.reduce((most, pod) => Math.max(most, pod.priority), -Infinity),
      isEvictable: running.every((pod) => this.isEvictable(pod)),
      collateral,
      seniority: new Map(running.map((pod, index) => [pod, running.length - index])),
    };
  }

  private typicalSize(resource: string): number {
    const sizes = getOrCreate(typicalSizes, this.encoded, () => new Map<string, number>());
    return getOrCreate(sizes, resource, () => {
      let [sum, count] = [0, 0];
      for (const { allocatable } of this.encoded.nodes) {
        const size = allocatable.get(resource) ?? 0;
        if (size > 0) [sum, count] = [sum + size, count + 1];
      }
      return count > 0 ? sum / count : Infinity;
    });
  }
}

export function comparePrice(a: Cost, b: Cost): number {
  return a.priority === b.priority ? a.price - b.price : a.priority - b.priority;
}

export function addInto(total: number[], amounts: readonly number[], sign: 1 | -1): void {
  for (let index = 0; index < total.length; index++) total[index] = (total[index] ?? 0) + sign * (amounts[index] ?? 0);
}
