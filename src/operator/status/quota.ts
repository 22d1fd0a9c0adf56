// An ElasticQuota's `used`: the requests of its namespace's running pods.
import { syncStatus, type Write } from "../../controller/actions.js";
import { withGpuShare } from "../../formats/core/gpu-share.js";
import { readPodSpec } from "../../formats/core/pod-spec.js";
import { Field } from "../../formats/field.js";
import { apiKind, type ApiObject } from "../../kube/objects.js";
import type { ApiPod } from "../../kube/pods.js";
import { getOrCreate } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { addTo, type Amounts, formatQuantity, parseQuantity, POD_SLOTS } from "../../model/quantity.js";
import { usageOf } from "../../model/shape.js";

export const ELASTIC_QUOTA = apiKind("scheduling.x-k8s.io/v1alpha1", "ElasticQuota");

type Quantities = Readonly<Record<string, string | number>>;

export interface ElasticQuota extends ApiObject {
  readonly spec?: { readonly min?: Quantities; readonly max?: Quantities };
  readonly status?: { readonly used?: Quantities };
}

export function reconcileQuota(quota: ElasticQuota, running: readonly ApiPod[]): Write[] {
  const used = new Map<string, number>();
  for (const pod of running) addTo(used, requestsOf(pod));
  used.delete(POD_SLOTS);
  for (const resource of Object.keys({ ...quota.spec?.min, ...quota.spec?.max }))
    used.set(resource, used.get(resource) ?? 0);
  const format = ([resource, amount]: [string, number]): [string, string | number] => {
    const stated = quota.status?.used?.[resource] ?? "";
    return [resource, parseQuantity(String(stated), resource) === amount ? stated : formatQuantity(amount, resource)];
  };
  return used.size > 0 || quota.status?.used
    ? syncStatus(ELASTIC_QUOTA, quota, { used: Object.fromEntries([...used].map(format)) })
    : [];
}

const requests = new WeakMap<ApiPod, Amounts>();

function requestsOf(pod: ApiPod): Amounts {
  return getOrCreate(requests, pod, () => {
    try {
      const spec = readPodSpec(new Field(pod.spec), new Field(pod.status));
      return usageOf(withGpuShare(spec, new Field(pod.metadata), true).shape);
    } catch (error) {
      // The service logs a pod that cannot be read.
      if (error instanceof InputError) return new Map();
      throw error;
    }
  });
}
