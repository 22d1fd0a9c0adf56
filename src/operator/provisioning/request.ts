// The ProvisioningRequest and PodTemplates by which Cluster Autoscaler is asked for a gang's nodes.
import { createHash } from "node:crypto";
import type { Mapping } from "../../formats/field.js";
import { apiKind, type ApiObject, type Condition } from "../../kube/objects.js";
import type { ApiPod } from "../../kube/pods.js";
import { groupBy } from "../../model/collections.js";

export const REQUEST = apiKind("autoscaling.x-k8s.io/v1", "ProvisioningRequest");
export const POD_TEMPLATE = apiKind("v1", "PodTemplate");
/** As a label it marks topofit's objects, and as an annotation it has their gang's key. */
export const PROVISIONING = "topofit.io/provisioning";
/** The API's limit. */
const MAX_POD_SETS = 32;

const CLASS = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
/** A template needs an image, though it is never run. */
const IMAGE = "registry.k8s.io/pause";
const PLACEMENT_FIELDS = [
  ...["nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "hostNetwork"],
  ...["resources", "overhead", "resourceClaims", "runtimeClassName", "priorityClassName"],
];

export interface ApiRequest extends ApiObject {
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export interface Desired {
  readonly request: ApiObject;
  readonly templates: readonly ApiObject[];
}

/** The names follow from the content, since a request cannot be changed. Undefined if the pods are of too many kinds. */
export function desiredFor(gangKey: string, pods: readonly ApiPod[]): Desired | undefined {
  // Each of a StatefulSet's pods has volumes of its own.
  const sets = [[...PLACEMENT_FIELDS, "volumes"], PLACEMENT_FIELDS]
    .map((fields) => groupBy(pods, (pod) => JSON.stringify(specOf(pod, fields))))
    .find(({ size }) => size <= MAX_POD_SETS);
  if (!sets) return undefined;
  const sorted = [...sets].sort(([a], [b]) => (a < b ? -1 : 1));
  const content = JSON.stringify([gangKey, sorted.map(([spec, own]) => [spec, own.length])]);
  const name = `topofit-${createHash("sha256").update(content).digest("hex").slice(0, 20)}`;
  const metadata = {
    name,
    namespace: pods[0]?.metadata.namespace,
    labels: { [PROVISIONING]: "true" },
    annotations: { [PROVISIONING]: gangKey },
  };
  const templates = sorted.map(([spec, own], index) => ({
    metadata: { ...metadata, name: `${name}-${index}` },
    template: { metadata: { labels: commonLabels(own) }, spec: JSON.parse(spec) as unknown },
  }));
  const podSets = sorted.map(([, own], index) => ({ podTemplateRef: { name: `${name}-${index}` }, count: own.length }));
  const request = { metadata, spec: { provisioningClassName: CLASS, podSets } };
  return { request, templates };
}

function specOf({ spec }: ApiPod, fields: readonly string[]): Mapping {
  const withImage = (container: Mapping): Mapping => ({ ...container, image: IMAGE });
  return {
    ...Object.fromEntries(fields.map((field) => [field, (spec as Mapping)[field]])),
    containers: spec.containers.map(withImage),
    initContainers: spec.initContainers?.map(withImage),
  };
}

/** Affinity and spread select by these. */
function commonLabels(pods: readonly ApiPod[]): Record<string, string> {
  const labels = Object.entries(pods[0]?.metadata.labels ?? {});
  return Object.fromEntries(
    labels.filter(([key, value]) => pods.every(({ metadata }) => metadata.labels?.[key] === value)),
  );
}
