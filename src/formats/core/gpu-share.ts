// KAI's annotations that ask for a part of a GPU, and the labels and annotations that say which GPU a pod got.
import { getOrCreate } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { GPU } from "../../model/quantity.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { GpuShare, Shape } from "../../model/shape.js";
import { gpuMemoryOf } from "../../model/shared-gpus.js";
import { MAX_SHARED_GPUS, shareOfMemory, WHOLE_GPU } from "../../model/whole-gpu.js";
import { InputError } from "../../model/errors.js";
import type { Field } from "../field.js";
import type { Store } from "../kind.js";
import { nodeKind } from "./node.js";
import type { PodSpec } from "./pod-spec.js";

export const GPU_FRACTION = "gpu-fraction";
export const SHARED_GPU = "topofit.io/shared-gpu";
const GPU_MEMORY = "gpu-memory";
const GPU_GROUP = "runai-gpu-group";
const RESERVATION_APP = "kai-resource-reservation";

const specs = new WeakMap<PodSpec, Map<string, PodSpec>>();
const shapes = new WeakMap<Shape, Map<number, Shape>>();

export function withGpuShare(spec: PodSpec, metadata: Field, isBound: boolean): PodSpec {
  const gpuShare = isBound ? heldShare(spec.shape, metadata) : readShare(spec.shape, metadata.get("annotations"));
  if (!gpuShare) return spec;
  const known = getOrCreate(specs, spec, () => new Map<string, PodSpec>());
  // The request of none makes the resource one of the pod's demands.
  return getOrCreate(known, JSON.stringify(gpuShare), () => ({
    ...spec,
    shape: { ...spec.shape, gpuShare, requests: new Map(spec.shape.requests).set(GPU, 0) },
  }));
}

/** A bound pod's annotation that makes no sense is ignored, or anyone could take a node out of use by editing one. */
function heldShare(shape: Shape, metadata: Field): GpuShare | undefined {
  // KAI's reservation pod takes a GPU from the kubelet, for its sharers to use.
  if (shape.requests.get(GPU) === 1 && metadata.get("labels").get("app").value === RESERVATION_APP)
    return { thousandths: 0, gpus: 1 };
  try {
    return readShare(shape, metadata.get("annotations"));
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

function readShare({ requests }: Shape, annotations: Field): GpuShare | undefined {
  if (!annotations.get(GPU_FRACTION).present && !annotations.get(GPU_MEMORY).present) return undefined;
  const [fraction, memory] = [annotations.get(GPU_FRACTION), annotations.get(GPU_MEMORY)];
  const asking = fraction.present ? fraction : memory;
  if (fraction.present && memory.present) memory.fail(`the pod also has ${GPU_FRACTION}; ask for one or the other`);
  if (requests.get(GPU)) asking.fail(`the pod also requests ${GPU}; ask for one or the other`);
  const gpus = annotations.get("gpu-fraction-num-devices").optionalInteger(1, MAX_SHARED_GPUS) ?? 1;
  if (memory.present) return { thousandths: WHOLE_GPU, memoryMiB: memory.integer(1), gpus };
  const text = fraction.optionalText()?.trim() ?? "";
  const part = /^[\d.eE+-]+$/.test(text) ? Number(text) : NaN;
  if (!(part > 0 && part <= 1)) fraction.expected("a number above 0 and at most 1, such as 0.5");
  return { thousandths: Math.max(1, Math.ceil(part * WHOLE_GPU - 1e-6)), gpus };
}

/** Quotas count GPUs, so a share of memory counts as its part of the smallest GPU that could serve it. */
export function withShareEstimated(shape: Shape, store: Store): Shape {
  const { gpuShare } = shape;
  if (gpuShare?.memoryMiB === undefined) return shape;
  const { memoryMiB } = gpuShare;
  const smallest = store.derived(nodeKind, gpuSizesOf).find((size) => size >= memoryMiB) ?? memoryMiB;
  return getOrCreate(
    getOrCreate(shapes, shape, () => new Map<number, Shape>()),
    smallest,
    () => ({ ...shape, gpuShare: { ...gpuShare, thousandths: shareOfMemory(memoryMiB, smallest) } }),
  );
}

/** In MiB, ascending. */
export function gpuSizesOf(nodes: ReadonlyMap<string, Node>): number[] {
  return [...new Set([...nodes.values()].map(gpuMemoryOf))].sort((a, b) => a - b);
}

export function readSharedGpus(labels: Labels, annotations: Labels): Pod["sharedGpus"] {
  const groups = Object.keys(labels).flatMap((key) =>
    key === GPU_GROUP ? (labels[key] ?? []) : key.startsWith(`${GPU_GROUP}/`) ? key.slice(GPU_GROUP.length + 1) : [],
  );
  if (groups.length > 0) return groups;
  const text = labelOf(annotations, SHARED_GPU) ?? "";
  return /^\d{1,4}(,\d{1,4})*$/.test(text) ? text.split(",").map(Number) : undefined;
}
