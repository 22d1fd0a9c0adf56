// Which of a node's GPUs its pods share.
import type { Node } from "./node.js";
import type { Pod } from "./pod.js";
import { GPU } from "./quantity.js";
import { WHOLE_GPU } from "./whole-gpu.js";

const MAX_SHARED_GPUS = 256;

export interface SharedGpus {
  /** By GPU: what is left of it, or undefined if it is not shared. */
  readonly free: readonly (number | undefined)[];
  readonly gpus: ReadonlyMap<Sharer, number>;
}

type Sharer = Pick<Pod, "shape" | "sharedGpu">;

/** A pod that does not say which GPU it has, or names one that does not exist, gets the fullest with room. */
export function sharedGpusOn({ allocatable }: Node, pods: readonly Sharer[]): SharedGpus {
  const free = new Array<number | undefined>(Math.min(allocatable.get(GPU) ?? 0, MAX_SHARED_GPUS)).fill(undefined);
  const gpus = new Map<Sharer, number>();
  const saysWhich = ({ sharedGpu = Infinity }: Sharer): boolean => sharedGpu < free.length;
  const sharers = free.length > 0 ? pods.filter(({ shape }) => shape.gpuShare) : [];
  for (const pod of sharers.sort((a, b) => Number(saysWhich(b)) - Number(saysWhich(a)))) {
    const share = pod.shape.gpuShare ?? 0;
    const left = free.map((amount = WHOLE_GPU) => (amount >= share ? amount : Infinity));
    const gpu = saysWhich(pod) ? (pod.sharedGpu ?? 0) : left.indexOf(Math.min(...left));
    free[gpu] = (free[gpu] ?? WHOLE_GPU) - share;
    gpus.set(pod, gpu);
  }
  return { free, gpus };
}
