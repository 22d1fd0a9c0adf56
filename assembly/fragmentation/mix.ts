// The work that is expected to come: classes of pod, four to a vector, and classes of gang.
import { NONE } from "../../src/kernel/codes";
import { WHOLE_GPU } from "../../src/model/whole-gpu";
import { cluster } from "../cluster";
import { hierarchies, Hierarchy } from "../hierarchy";
import { Node } from "../node";
import { Filter, filters, Shape, shapes } from "../shape";
import { input } from "../support/tape";

// Four classes are a record of vectors. Each request is followed by the GPU that one unit of it can serve.
export const NEED: usize = 0;
export const CPU: usize = 16;
export const MEMORY: usize = 48;
export const ZONE_CPU: usize = 80;
export const ZONE_MEMORY: usize = 112;
export const RATE: usize = 16;
export const RECORD_BYTES: usize = 144;
/** Stands in for a request of nothing, which would divide by zero. */
const TRACE: f64 = 1e-6;

export class GangClass {
  shape: Shape = shapes[input.int()];
  tree: Hierarchy = hierarchies[input.int()];
  level: i32 = input.int();
  pods: i32 = input.int();
  /** Of each pod. */
  gpus: f64 = input.amount();
  weight: f64 = input.amount();
}

class Mix {
  version: i32 = 0;
  vectors: i32 = 0;
  records: ArrayBuffer = new ArrayBuffer(0);
  gangs: Array<GangClass> = new Array<GangClass>();
  memoryResource: i32 = NONE;
  /** The most that any node has. */
  mostCpu: f64 = 1;
  mostGpus: f64 = 1;
  private weights: Array<f32> = new Array<f32>();
  private filters: Array<Filter> = new Array<Filter>();
  /** By the set of classes that a node's labels and taints let in. */
  private profiles: Map<u64, StaticArray<f32>> = new Map<u64, StaticArray<f32>>();

  clear(): void {
    this.version++;
    this.vectors = this.gangs.length = this.weights.length = this.filters.length = 0;
    this.profiles.clear();
  }

  read(): void {
    this.clear();
    this.memoryResource = input.int();
    this.mostCpu = input.amount();
    this.mostGpus = input.amount();
    const count = input.int();
    this.vectors = (count + 3) >> 2;
    this.records = new ArrayBuffer(this.vectors * <i32>RECORD_BYTES);
    for (let i = 0; i < count; i++) {
      const lane = changetype<usize>(this.records) + <usize>(i >> 2) * RECORD_BYTES + ((<usize>(i & 3)) << 2);
      const need = input.amount();
      store<f32>(lane, <f32>need, NEED);
      for (let field = CPU; field < RECORD_BYTES; field += 2 * RATE) {
        const request = input.amount();
        store<f32>(lane + field, <f32>request);
        store<f32>(lane + field, <f32>(need / max(request, TRACE)), RATE);
      }
      this.filters.push(filters[input.int()]);
      this.weights.push(<f32>(input.amount() / WHOLE_GPU));
    }
    for (let gangs = input.int(); gangs > 0; gangs--) this.gangs.push(new GangClass());
  }

  /** By class, and zero for those that may not run on the node. */
  @inline weightsOn(node: Node): usize {
    if (node.mixVersion != this.version) this.profile(node);
    return changetype<usize>(node.mixWeights);
  }

  private profile(node: Node): void {
    let allowed: u64 = 0;
    for (let i = 0; i < this.filters.length; i++) allowed |= u64(this.filters[i].allows(node.id)) << i;
    if (!this.profiles.has(allowed)) {
      const weights = new StaticArray<f32>(this.vectors << 2);
      for (let i = 0; i < this.filters.length; i++) weights[i] = ((allowed >> i) & 1) != 0 ? this.weights[i] : 0;
      this.profiles.set(allowed, weights);
    }
    node.mixWeights = this.profiles.get(allowed);
    node.mixVersion = this.version;
    node.usableAt = NONE;
  }
}

export const mix = new Mix();

export function gpusOf(shape: Shape): f64 {
  const demand = shape.resources.indexOf(cluster.accelerator);
  return demand < 0 ? 0 : shape.requests[demand] + (shape.share * shape.sharedGpus) / WHOLE_GPU;
}
