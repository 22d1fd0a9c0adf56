// How many of a node's free GPUs the expected mix could still use. What it could not is the node's fragmentation.
import { Policy, Strategy } from "../../src/kernel/codes";
import { WHOLE_GPU } from "../../src/model/whole-gpu";
import { cluster } from "../cluster";
import { Node } from "../node";
import { settings } from "../settings";
import { CPU, MEMORY, mix, NEED, RATE, RECORD_BYTES, ZONE_CPU, ZONE_MEMORY } from "./mix";

/**
 * FGD asks only whether one more pod of a class could use a GPU. This much of the measure asks instead how much GPU
 * the node's CPU and memory could serve if it were filled with the class.
 */
const FILL_WEIGHT: f32 = 0.2;
const MAX_PARTS = 256;
const parts = memory.data(MAX_PARTS * 4);

/** As `usableOn`, for a node whose latest change has been caught up with. */
export function usableNow(node: Node): f64 {
  mix.weightsOn(node);
  if (node.usableAt != node.loggedAt) node.usable = usableOn(node);
  node.usableAt = node.loggedAt;
  return node.usable;
}

export function usableOn(node: Node): f64 {
  if (mix.vectors == 0) return 0;
  let endPart = parts;
  for (let at = node.sharesStart; at < node.sharesEnd; at++) {
    store<f32>(endPart, <f32>node.state[at]);
    if (node.state[at] > 0) endPart += 4;
  }
  const isPlain = settings.strategy == Strategy.Fgd;
  const whole = f32x4.splat(<f32>(max(0, node.state[cluster.accelerator]) * WHOLE_GPU));
  const cpu = f32x4.splat(<f32>node.state[cluster.cpuResource]);
  const memory = f32x4.splat(isPlain ? f32.MAX_VALUE : <f32>node.state[mix.memoryResource]);
  const fill = f32x4.splat(isPlain ? 0 : FILL_WEIGHT);
  const zones = !isPlain && node.policy == Policy.SingleNumaNode && node.pinned[cluster.accelerator] ? node.zones : 0;

  let sum = f32x4.splat(0);
  let weights = mix.weightsOn(node);
  let record = changetype<usize>(mix.records);
  for (const end = record + <usize>mix.vectors * RECORD_BYTES; record < end; record += RECORD_BYTES, weights += 16) {
    const need = v128.load(record, NEED);
    let usable = v128.and(whole, f32x4.ge(whole, need));
    let served = servedBy(record, CPU, cpu, MEMORY, memory);
    if (zones > 0) {
      let inZones = f32x4.splat(0);
      let servedInZones = inZones;
      for (let zone = 0; zone < zones; zone++) {
        const gpus = f32x4.splat(<f32>(node.zoneFree(cluster.accelerator, zone) * WHOLE_GPU));
        const zoneCpu = freeIn(node, cluster.cpuResource, zone);
        const zoneMemory = freeIn(node, mix.memoryResource, zone);
        const own = v128.and(
          v128.and(gpus, f32x4.ge(gpus, need)),
          holds(record, ZONE_CPU, zoneCpu, ZONE_MEMORY, zoneMemory),
        );
        inZones = f32x4.add(inZones, own);
        servedInZones = f32x4.add(
          servedInZones,
          f32x4.pmin(own, servedBy(record, ZONE_CPU, zoneCpu, ZONE_MEMORY, zoneMemory)),
        );
      }
      // The kubelet does not see a share, so it does not align one.
      const isAligned = f32x4.ge(need, f32x4.splat(<f32>WHOLE_GPU));
      usable = v128.bitselect(f32x4.pmin(usable, inZones), usable, isAligned);
      served = v128.bitselect(f32x4.pmin(served, servedInZones), served, isAligned);
    }
    for (let part = parts; part < endPart; part += 4) {
      const free = v128.load32_splat(part);
      usable = f32x4.add(usable, v128.and(free, f32x4.ge(free, need)));
    }
    usable = v128.and(usable, holds(record, CPU, cpu, MEMORY, memory));
    const idle = f32x4.sub(usable, f32x4.pmin(usable, served));
    sum = f32x4.add(sum, f32x4.mul(f32x4.sub(usable, f32x4.mul(idle, fill)), v128.load(weights)));
  }
  sum = f32x4.add(sum, i32x4.shuffle(sum, sum, 2, 3, 0, 1));
  return f32x4.extract_lane(sum, 0) + f32x4.extract_lane(sum, 1);
}

function freeIn(node: Node, resource: i32, zone: i32): v128 {
  return f32x4.splat(<f32>(node.pinned[resource] ? node.zoneFree(resource, zone) : node.state[resource]));
}

function holds(record: usize, cpuField: usize, cpu: v128, memoryField: usize, memory: v128): v128 {
  return v128.and(f32x4.ge(cpu, v128.load(record + cpuField)), f32x4.ge(memory, v128.load(record + memoryField)));
}

function servedBy(record: usize, cpuField: usize, cpu: v128, memoryField: usize, memory: v128): v128 {
  return f32x4.pmin(
    f32x4.mul(cpu, v128.load(record + cpuField, RATE)),
    f32x4.mul(memory, v128.load(record + memoryField, RATE)),
  );
}
