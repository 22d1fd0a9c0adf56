// Grove's kinds, with the fields that are read or written here.
import type { Mapping } from "../formats/field.js";
import type { Labels } from "../model/selector.js";
import { apiKind, type ApiObject, type Condition } from "../kube/objects.js";

export const SET = apiKind("grove.io/v1alpha1", "PodCliqueSet");
export const SCALING_GROUP = apiKind("grove.io/v1alpha1", "PodCliqueScalingGroup");
export const CLIQUE = apiKind("grove.io/v1alpha1", "PodClique");
export const BINDING = apiKind("grove.io/v1alpha1", "ClusterTopologyBinding");
export const POD_GANG = apiKind("scheduler.grove.io/v1alpha1", "PodGang");

export const SERVICE = apiKind("v1", "Service");
export const AUTOSCALER = apiKind("autoscaling/v2", "HorizontalPodAutoscaler");
export const CLAIM = apiKind("resource.k8s.io/v1", "ResourceClaim");
export const CLAIM_TEMPLATE = apiKind("resource.k8s.io/v1", "ResourceClaimTemplate");
export const SERVICE_ACCOUNT = apiKind("v1", "ServiceAccount");
export const ROLE = apiKind("rbac.authorization.k8s.io/v1", "Role");
export const ROLE_BINDING = apiKind("rbac.authorization.k8s.io/v1", "RoleBinding");

export const MANAGED_BY = { "app.kubernetes.io/managed-by": "grove-operator" };
export const COMPONENT_LABEL = "app.kubernetes.io/component";
export const NAME_LABEL = "app.kubernetes.io/name";
export const HASH_LABEL = "grove.io/pod-template-hash";

export interface Autoscaling {
  readonly minReplicas: number;
  readonly maxReplicas: number;
  readonly metrics?: readonly Mapping[];
}

export interface ResourceSharing {
  readonly name: string;
  readonly namespace?: string;
  readonly scope: "AllReplicas" | "PerReplica";
  readonly filter?: {
    readonly childCliqueNames?: readonly string[];
    readonly childScalingGroupNames?: readonly string[];
  };
}

export interface ContainerSpec extends Mapping {
  readonly env?: readonly { readonly name: string }[];
  readonly resources?: Mapping & { readonly claims?: readonly Mapping[] };
}

export interface PodTemplateSpec extends Mapping {
  readonly schedulerName?: string;
  readonly containers: readonly ContainerSpec[];
  readonly initContainers?: readonly ContainerSpec[];
  readonly volumes?: readonly Mapping[];
  readonly resourceClaims?: readonly Mapping[];
  readonly schedulingGates?: readonly { readonly name: string }[];
}

export interface CliqueSpec {
  readonly roleName: string;
  readonly podSpec: PodTemplateSpec;
  readonly replicas: number;
  readonly minAvailable: number;
  readonly startsAfter?: readonly string[] | undefined;
  readonly autoScalingConfig?: Autoscaling | undefined;
}

export interface CliqueTemplate {
  readonly name: string;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly resourceSharing?: readonly ResourceSharing[];
  readonly spec: CliqueSpec;
}

export interface GroupTemplate {
  readonly name: string;
  readonly cliqueNames: readonly string[];
  readonly annotations?: Labels;
  readonly scaleConfig?: Autoscaling;
  readonly resourceSharing?: readonly ResourceSharing[];
}

export interface ClaimSpec {
  readonly metadata?: { readonly labels?: Labels; readonly annotations?: Labels };
  readonly spec: Mapping;
}

/** A PodCliqueSet's spec, with its defaults. */
export interface SetSpec {
  readonly replicas: number;
  readonly updateStrategy: { readonly type: "RollingRecreate" | "OnDelete" };
  readonly template: {
    readonly cliques: readonly CliqueTemplate[];
    readonly podCliqueScalingGroups?: readonly GroupTemplate[];
    readonly cliqueStartupType: string;
    readonly priorityClassName?: string;
    readonly headlessServiceConfig: { readonly publishNotReadyAddresses: boolean };
    readonly resourceClaimTemplates?: readonly { readonly name: string; readonly templateSpec: ClaimSpec }[];
    readonly resourceSharing?: readonly ResourceSharing[];
  };
}

export interface UpdateProgress {
  readonly updateStartedAt?: string;
  readonly updateEndedAt?: string | undefined;
}

interface Status {
  readonly conditions?: readonly Condition[];
  readonly updateProgress?: UpdateProgress;
}

export interface SetObject extends ApiObject {
  readonly spec?: Mapping;
  readonly status?: Status & {
    readonly currentGenerationHash?: string;
    readonly lastErrors?: readonly { readonly description: string; readonly observedAt: string }[];
    readonly updateProgress?: {
      readonly currentlyUpdating?: readonly { readonly replicaIndex: number; readonly updateStartedAt?: string }[];
    };
  };
}

export interface CliqueObject extends ApiObject {
  readonly spec: CliqueSpec;
  readonly status?: Status & {
    readonly readyReplicas?: number;
    readonly scheduledReplicas?: number;
    readonly currentPodTemplateHash?: string;
    readonly currentPodCliqueSetGenerationHash?: string;
  };
}

export interface GroupObject extends ApiObject {
  readonly spec: { readonly replicas: number };
  readonly status?: Status & { readonly currentPodCliqueSetGenerationHash?: string };
}

export interface BindingObject extends ApiObject {
  readonly spec?: { readonly levels?: readonly { readonly domain: string; readonly key: string }[] };
  readonly status?: object;
}

export interface PodGang extends ApiObject {
  readonly spec?: Mapping;
  readonly status?: {
    readonly placementScore?: number;
    readonly phase?: string;
    readonly conditions?: readonly Condition[];
  };
}
