import { Policy } from "../src/kernel/codes";
import { LOAD_SUMS, NodeLoad } from "./load";
import { settings } from "./settings";
import { combine, mix } from "./support/memo";
import { input } from "./support/tape";

/** Traits of a node that can take a pod off the first-fit path; see `Shape.generalOn`. */
export enum Trait {
  WideMasks = 1,
  ContainerScope = 2,
  PodScope = 4,
  PodScopeWithSharedCpus = 8,
  WholeCoresOnly = 16,
  /** The number of free devices of a class does not say how many can be had. */
  OddDevices = 32,
}

const NO_SUPPLIES = new StaticArray<i32>(0);
const NO_AMOUNTS = new StaticArray<f64>(0);

/**
 * `state` is everything that placing a pod changes, in one run so that saving it is one copy:
 * free amounts by resource; free amounts by resource and zone; the memory group of each zone; one flag; its stock of devices;
 * under a load-aware strategy, its running sums; and if any pod wants a share of a GPU, what is left of each.
 * Amounts are whole numbers below 2^53, so they are exact, and unlike integers they have a vector division.
 */
export class Node {
  traits: i32 = 0;
  policy: Policy = Policy.None;
  podScope: bool = false;
  preferClosest: bool = false;
  /** 0 unless the kubelet hands out whole cores only. */
  threadsPerCore: i32 = 0;
  /** Each core is known to have two threads. */
  hasSiblings: bool = false;
  zones: i32 = 0;
  /** The zone count rounded up to whole vectors. The spare lane holds -1, which nothing fits. */
  lanes: i32 = 0;
  zoneStart: i32 = 0;
  groupStart: i32 = 0;
  sharesStart: i32 = 0;
  sharesEnd: i32 = 0;
  /** Of each GPU, in MiB; 0 if it is not known. */
  gpuMemory: f64 = 0;
  state: StaticArray<f64> = NO_AMOUNTS;
  /** The state as the host last gave it. */
  given: StaticArray<f64> = NO_AMOUNTS;
  /** Indexed like the amounts in `state`. */
  allocatable: StaticArray<f64> = NO_AMOUNTS;
  /** By resource and zone: what the kubelet measures a request's narrowest possible mask against. */
  sizes: StaticArray<f64> = NO_AMOUNTS;
  distances: StaticArray<f64> = NO_AMOUNTS;
  /** By resource: whether the kubelet hands it out zone by zone. */
  pinned: StaticArray<bool>;
  load: NodeLoad | null = null;
  /** By supply of its devices: the host's number for one that other nodes draw on too, or NONE. Empty if there is none. */
  farSupplies: StaticArray<i32> = NO_SUPPLIES;
  // What the fragmentation measure remembers of it.
  mixVersion: i32 = -1;
  mixWeights: StaticArray<f32> | null = null;
  usable: f64 = 0;
  usableAt: i64 = -1;
  loggedAt: i64 = -1;
  modified: bool = false;

  constructor(
    public id: i32,
    resources: i32,
  ) {
    this.pinned = new StaticArray<bool>(resources);
  }

  @inline zoneIndex(resource: i32, zone: i32): i32 {
    return this.zoneStart + resource * this.lanes + zone;
  }

  @inline zoneFree(resource: i32, zone: i32): f64 {
    return this.state[this.zoneIndex(resource, zone)];
  }

  @inline addressOf(index: i32): usize {
    return changetype<usize>(this.state) + ((<usize>index) << 3);
  }

  /** The exact mask of the memory pinned on this zone, or 0. */
  @inline group(zone: i32): u64 {
    return load<u64>(this.addressOf(this.groupStart + zone));
  }

  @inline setGroup(zone: i32, mask: u64): void {
    store<u64>(this.addressOf(this.groupStart + zone), mask);
  }

  /** Set once an allocation left a choice of zones to the kubelet or a device plugin. */
  @inline get splitGuessed(): bool {
    return this.state[this.groupStart + this.lanes] != 0;
  }

  @inline get stockAt(): i32 {
    return this.groupStart + this.lanes + 1;
  }

  /** The id of its stock of devices, a negative number while claims are undecided, or 0 if no pod has claims. */
  @inline get stock(): i32 {
    return <i32>this.state[this.stockAt];
  }

  @inline set stock(stock: i32) {
    this.state[this.stockAt] = stock;
  }

  @inline get sumsStart(): i32 {
    return this.groupStart + this.lanes + 2;
  }

  markSplitGuessed(): void {
    this.state[this.groupStart + this.lanes] = 1;
  }

  @inline get allZones(): u64 {
    return (<u64>-1) >> (<u64>(64 - this.zones));
  }

  @inline saveTo(address: usize): void {
    copyVectors(address, changetype<usize>(this.state), this.state.length);
  }

  @inline restoreFrom(address: usize): void {
    copyVectors(changetype<usize>(this.state), address, this.state.length);
  }

  hashOfZones(): u64 {
    let hash = combine(2, this.id);
    for (let i = this.zoneStart; i < this.state.length; i++)
      if (i != this.stockAt) hash = mix(hash ^ load<u64>(this.addressOf(i))) + 1;
    return hash;
  }

  read(cpuResource: i32): void {
    const resources = this.pinned.length;
    this.zones = input.int();
    this.lanes = (this.zones + 1) & ~1;
    this.zoneStart = (resources + 1) & ~1;
    this.groupStart = this.zoneStart + resources * this.lanes;
    this.sharesStart = this.sumsStart + (settings.isLoadAware ? LOAD_SUMS : 0);
    this.sharesEnd = this.sharesStart + input.int();
    this.state = new StaticArray<f64>((this.sharesEnd + 1) & ~1);
    for (let at = this.sharesStart; at < this.sharesEnd; at++) this.state[at] = input.amount();
    this.gpuMemory = this.sharesEnd > this.sharesStart ? input.amount() : 0;
    this.allocatable = new StaticArray<f64>(this.groupStart);
    this.threadsPerCore = input.int();
    for (let resource = 0; resource < resources; resource++) {
      this.allocatable[resource] = input.amount();
      this.state[resource] = input.amount();
    }
    this.pinned.fill(false);
    this.traits = this.threadsPerCore > 0 ? Trait.WholeCoresOnly : 0;
    if (this.zones > 0) this.readZones(cpuResource);
    this.given = new StaticArray<f64>(this.state.length);
    this.saveTo(changetype<usize>(this.given));
  }

  private readZones(cpuResource: i32): void {
    this.policy = input.int();
    this.podScope = input.flag();
    this.preferClosest = input.flag();
    this.hasSiblings = input.flag();
    this.sizes = new StaticArray<f64>(this.groupStart);
    this.state.fill(-1, this.zoneStart, this.groupStart);
    for (let resource = 0; resource < this.pinned.length; resource++) {
      this.pinned[resource] = input.flag();
      if (!this.pinned[resource]) continue;
      for (let zone = 0; zone < this.zones; zone++) {
        const index = this.zoneIndex(resource, zone);
        this.sizes[index] = input.amount();
        this.allocatable[index] = input.amount();
        this.state[index] = input.amount();
      }
    }
    for (let zone = 0; zone < this.zones; zone++) this.setGroup(zone, input.mask());
    this.distances = input.flag() ? input.amounts(this.zones * this.zones) : NO_AMOUNTS;

    if (this.policy != Policy.SingleNumaNode) this.traits |= Trait.WideMasks;
    else if (!this.podScope) this.traits |= Trait.ContainerScope;
    else this.traits |= Trait.PodScope | (this.pinned[cpuResource] ? 0 : Trait.PodScopeWithSharedCpus);
  }
}

// `memory.copy` leaves WebAssembly, which costs more than these few vectors do.
function copyVectors(to: usize, from: usize, amounts: i32): void {
  const bytes = (<usize>amounts) << 3;
  for (let offset: usize = 0; offset < bytes; offset += 16) v128.store(to + offset, v128.load(from + offset));
}
