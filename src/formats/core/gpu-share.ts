// The annotation `gpu-fraction`, which asks for a part of one GPU, and the one that says which GPU it got.
import { getOrCreate } from "../../model/collections.js";
import { GPU } from "../../model/quantity.js";
import { labelOf, type Labels } from "../../model/selector.js";
import { WHOLE_GPU } from "../../model/whole-gpu.js";
import type { Field } from "../field.js";
import type { PodSpec } from "./pod-spec.js";

export const GPU_FRACTION = "gpu-fraction";
export const SHARED_GPU = "topofit.io/shared-gpu";

const shared = new WeakMap<PodSpec, Map<number, PodSpec>>();

/** A bound pod's annotation that makes no sense is ignored, or anyone could take a node out of use by editing one. */
export function withGpuShare(spec: PodSpec, annotations: Field, isBound: boolean): PodSpec {
  const field = annotations.get(GPU_FRACTION);
  if (!field.present) return spec;
  const { shape } = spec;
  const text = field.optionalText()?.trim() ?? "";
  const fraction = /^[\d.eE+-]+$/.test(text) ? Number(text) : NaN;
  if (!(fraction > 0 && fraction <= 1))
    return isBound ? spec : field.expected("a number above 0 and at most 1, such as 0.5");
  if (shape.requests.get(GPU))
    return isBound ? spec : field.fail(`the pod also requests ${GPU}; ask for one or the other`);
  const gpuShare = Math.max(1, Math.ceil(fraction * WHOLE_GPU - 1e-6));
  // The request of none makes the resource one of the pod's demands.
  return getOrCreate(
    getOrCreate(shared, spec, () => new Map<number, PodSpec>()),
    gpuShare,
    () => ({
      ...spec,
      shape: { ...shape, gpuShare, requests: new Map(shape.requests).set(GPU, 0) },
    }),
  );
}

export function readSharedGpu(annotations: Labels): number | undefined {
  const text = labelOf(annotations, SHARED_GPU);
  return text !== undefined && /^\d{1,4}$/.test(text) ? Number(text) : undefined;
}
