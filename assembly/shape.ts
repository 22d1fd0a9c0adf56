import { ContainerKind, NONE, ResourceKind } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { Claim, claims } from "./devices/claim";
import { Node, Trait } from "./node";
import { define, input } from "./support/tape";

/** The host's verdict on a pod's selectors and tolerations, for every node. */
export class Filter {
  constructor(
    public allowed: StaticArray<u32>,
    /** Unmet preferences by node, padded to whole vectors; empty when there are none. */
    public penalties: StaticArray<i32>,
  ) {}

  @inline allows(node: i32): bool {
    return ((this.allowed[node >> 5] >> (<u32>node)) & 1) != 0;
  }

  @inline penalty(node: i32): i32 {
    return this.penalties.length > 0 ? this.penalties[node] : 0;
  }
}

const NO_CLAIMS = new StaticArray<Claim>(0);
const NO_SUMS = new StaticArray<f64>(0);

/** What a pod asks of a node. A demand is one of the resources that it names. */
export class Shape {
  resources: StaticArray<i32>;
  /** By demand: the request as kube-scheduler totals it. */
  requests: StaticArray<f64>;
  containers: StaticArray<ContainerKind>;
  /** By container and demand: what the kubelet would pin to zones, or NONE. One more row holds the pod's total. */
  pins: StaticArray<f64>;
  /** On a node with one of these traits, "the lowest zone that holds the pod's total" is not the whole story. */
  generalOn: i32 = Trait.WideMasks;
  /** What it adds to a node's running sums; empty unless the strategy is load-aware. */
  loadSums: StaticArray<f64> = NO_SUMS;
  /** The thousandths that it takes of each of `sharedGpus` GPUs. Its request of the resource is then 0. */
  share: f64 = 0;
  sharedGpus: i32 = 0;
  /** In MiB. If it is given, it decides the share on each node, and `share` is only an estimate. */
  gpuMemory: f64 = 0;
  claims: StaticArray<Claim> = NO_CLAIMS;
  /** Its claims only ask for a number of devices of one class, which its requests say as well. */
  hasPlainClaims: bool = true;

  constructor(
    public id: i32,
    public filter: Filter,
    demands: i32,
    containers: i32,
  ) {
    this.resources = input.ints(demands);
    this.requests = input.amounts(demands);
    this.containers = input.ints(containers);
    this.pins = new StaticArray<f64>((containers + 1) * demands);
    for (let i = 0; i < containers * demands; i++) this.pins[i] = input.amount();
    for (let demand = 0; demand < demands; demand++) this.pins[containers * demands + demand] = this.total(demand);
    this.share = input.amount();
    this.sharedGpus = input.int();
    this.gpuMemory = input.amount();
    this.readClaims();
    this.classify();
  }

  @inline get hasClaims(): bool {
    return this.claims.length > 0;
  }

  /** The traits of nodes whose columns do not settle whether they take this shape. */
  @inline get trialOn(): i32 {
    return this.generalOn | (this.hasClaims ? Trait.OddDevices : 0);
  }

  /** Whether what it takes on one node may be gone for others. */
  get reachesFar(): bool {
    for (let i = 0; i < this.claims.length; i++) if (this.claims[i].reachesFar) return true;
    return false;
  }

  @inline get demands(): i32 {
    return this.resources.length;
  }

  /** The row of `pins` that stands for the pod as a whole. */
  @inline get wholePod(): i32 {
    return this.containers.length;
  }

  @inline pin(container: i32, demand: i32): f64 {
    return this.pins[container * this.demands + demand];
  }

  @inline podPin(demand: i32): f64 {
    return this.pin(this.wholePod, demand);
  }

  @inline kindOf(demand: i32): ResourceKind {
    return cluster.kinds[this.resources[demand]];
  }

  @inline isGeneralOn(node: Node): bool {
    return (this.generalOn & node.traits) != 0;
  }

  /** Whether this node's kubelet pins anything of the container, or of the whole pod. */
  isPinnedOn(node: Node, container: i32): bool {
    for (let demand = 0; demand < this.demands; demand++) {
      if (this.pin(container, demand) >= 0 && node.pinned[this.resources[demand]]) return true;
    }
    return false;
  }

  private readClaims(): void {
    const count = input.int();
    if (count == 0) return;
    this.claims = new StaticArray<Claim>(count);
    for (let i = 0; i < count; i++) this.claims[i] = claims[input.int()];
    this.hasPlainClaims = input.flag();
  }

  private total(demand: i32): f64 {
    let running: f64 = 0;
    let peak: f64 = 0;
    let named = false;
    for (let container = 0; container < this.containers.length; container++) {
      const amount = this.pin(container, demand);
      if (amount < 0) continue;
      const kind = this.containers[container];
      if (kind == ContainerKind.Init) peak = max(peak, running + amount);
      else running += amount;
      // The memory manager leaves a type out of the pod's hint unless an app container asks for it.
      if (kind == ContainerKind.App || this.kindOf(demand) != ResourceKind.Memory) named = true;
    }
    return named ? max(peak, running) : NONE;
  }

  private classify(): void {
    let pinning = 0;
    let irregular = false;
    let pinsCpus = false;
    let pinsMemory = false;
    for (let container = 0; container < this.containers.length; container++) {
      let pinsAny = false;
      for (let demand = 0; demand < this.demands; demand++) {
        if (this.pin(container, demand) < 0) continue;
        pinsAny = true;
        if (this.kindOf(demand) == ResourceKind.Cpu) pinsCpus = true;
        if (this.kindOf(demand) == ResourceKind.Memory) pinsMemory = true;
        if (this.podPin(demand) < 0 || this.containers[container] == ContainerKind.Init) irregular = true;
      }
      pinning += i32(pinsAny);
    }
    if (pinning == 0) this.generalOn = 0;
    if (pinsCpus) this.generalOn |= Trait.WholeCoresOnly;
    if (pinning > 1) this.generalOn |= Trait.ContainerScope;
    if (irregular) this.generalOn |= Trait.ContainerScope | Trait.PodScope;
    // Memory that fits no mask gives no hint. With no CPU hint either, each container then picks its own zone.
    if (pinning > 1 && pinsMemory) this.generalOn |= pinsCpus ? Trait.PodScopeWithSharedCpus : Trait.PodScope;
  }
}

export const filters = new Array<Filter>();
export const shapes = new Array<Shape>();

export function readFilter(): void {
  const id = input.int();
  const nodes = cluster.nodes.length;
  const allowed = new StaticArray<u32>((nodes + 31) >> 5);
  for (let word = 0; word < allowed.length; word++) allowed[word] = <u32>input.amount();
  const penalties = new StaticArray<i32>(input.flag() ? (nodes + 3) & ~3 : 0);
  for (let node = 0; node < min(nodes, penalties.length); node++) penalties[node] = input.int();
  define(filters, id, new Filter(allowed, penalties));
}

export function readShape(): void {
  const id = input.int();
  const filter = filters[input.int()];
  const demands = input.int();
  define(shapes, id, new Shape(id, filter, demands, input.int()));
}

/** Changes a filter's verdict on one node, which the host describes next. */
export function readAllowed(): void {
  const allowed = filters[input.int()].allowed;
  const node = input.int();
  const bit = (<u32>1) << (<u32>node);
  allowed[node >> 5] = input.flag() ? allowed[node >> 5] | bit : allowed[node >> 5] & ~bit;
}
