// Which of a node's GPUs its pods share.
import type { Node } from "./node.js";
import type { Pod } from "./pod.js";
import { GPU } from "./quantity.js";
import type { Placement } from "./results.js";
import { labelOf } from "./selector.js";
import type { GpuShare } from "./shape.js";
import { MAX_SHARED_GPUS, shareOfMemory, WHOLE_GPU } from "./whole-gpu.js";

export interface SharedGpus {
  /** By GPU: what is left of it, or undefined if it is not shared. */
  readonly free: readonly (number | undefined)[];
  readonly held: ReadonlyMap<Sharer, Holding>;
}

/** A sharer's GPUs, of which it has `most` in the end, and the thousandths that it has of each. */
interface Holding {
  readonly gpus: number[];
  readonly most: number;
  readonly amount: number;
}

type Sharer = Pick<Pod, "shape" | "sharedGpus">;

/** Of each of the node's GPUs, rounded down to a hundred MiB as KAI does; 0 if it does not say. */
export function gpuMemoryOf({ labels }: Node): number {
  const text = labelOf(labels, "nvidia.com/gpu.memory") ?? "";
  return /^\d{1,9}$/.test(text) ? Number(text) - (Number(text) % 100) : 0;
}

/** In thousandths of one of this node's GPUs. A share that they are too small for counts as a whole one. */
export function shareOn(node: Node, { thousandths, memoryMiB }: GpuShare): number {
  return memoryMiB === undefined ? thousandths : Math.min(WHOLE_GPU, shareOfMemory(memoryMiB, gpuMemoryOf(node)));
}

export function sharedGpusIn({ sharedGpu, sharedGpus }: Placement): readonly number[] | undefined {
  return sharedGpus ?? (sharedGpu === undefined ? undefined : [sharedGpu]);
}

/** A pod that does not say which GPUs it has, or names one that does not exist, gets the fullest with room. */
export function sharedGpusOn(node: Node, pods: readonly Sharer[]): SharedGpus {
  const size = Math.min(node.allocatable.get(GPU) ?? 0, MAX_SHARED_GPUS);
  const free = new Array<number | undefined>(size).fill(undefined);
  const held = new Map<Sharer, Holding>();
  for (const pod of size > 0 ? pods : []) {
    const { gpuShare } = pod.shape;
    if (gpuShare) held.set(pod, { gpus: [], most: Math.min(size, gpuShare.gpus), amount: shareOn(node, gpuShare) });
  }
  if (held.size === 0) return { free, held };

  const take = (own: Holding, gpu: number): void => {
    if (gpu < 0 || gpu >= size || own.gpus.includes(gpu) || own.gpus.length >= own.most) return;
    free[gpu] = (free[gpu] ?? WHOLE_GPU) - own.amount;
    own.gpus.push(gpu);
  };
  for (const [{ sharedGpus = [] }, own] of held)
    for (const gpu of sharedGpus) if (typeof gpu === "number") take(own, gpu);
  const named = new Map<string, number>();
  for (const [{ sharedGpus = [] }, own] of held) {
    for (const name of sharedGpus) {
      if (typeof name !== "string") continue;
      if (!named.has(name)) named.set(name, free.indexOf(undefined));
      take(own, named.get(name) ?? -1);
    }
  }
  for (const own of held.values()) {
    while (own.gpus.length < own.most) {
      const rankOf = (left = WHOLE_GPU, gpu: number): number =>
        own.gpus.includes(gpu) ? Infinity : left >= own.amount ? left : 2 * WHOLE_GPU;
      const ranks = free.map(rankOf);
      take(own, ranks.indexOf(Math.min(...ranks)));
    }
  }
  return { free, held };
}
