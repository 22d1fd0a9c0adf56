// Grove's kinds, with the fields that are read or written here.
import type { Mapping } from "../formats/field.js";
import { apiKind, type ApiObject, type Condition } from "../kube/objects.js";

export const SET = apiKind("grove.io/v1alpha1", "PodCliqueSet");
export const SCALING_GROUP = apiKind("grove.io/v1alpha1", "PodCliqueScalingGroup");
export const CLIQUE = apiKind("grove.io/v1alpha1", "PodClique");
export const BINDING = apiKind("grove.io/v1alpha1", "ClusterTopologyBinding");
export const POD_GANG = apiKind("scheduler.grove.io/v1alpha1", "PodGang");

export interface PodGang extends ApiObject {
  readonly spec?: Mapping;
  readonly status?: { readonly phase?: string; readonly conditions?: readonly Condition[] };
}
