import type { Mapping } from "../formats/field.js";
import { apiKind, type ApiObject, type Condition } from "./objects.js";

export const POD = apiKind("v1", "Pod");

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export interface NodeSelectorTerm {
  readonly matchExpressions?: readonly Requirement[];
  readonly matchFields?: readonly Requirement[];
}

export interface ContainerStatus {
  readonly name: string;
  readonly started?: boolean;
  readonly restartCount?: number;
  readonly state?: { readonly terminated?: { readonly exitCode: number } };
}

interface ClaimName {
  readonly name: string;
  readonly resourceClaimName?: string;
}

export interface ApiPod extends ApiObject {
  readonly spec: {
    readonly nodeName?: string;
    readonly schedulerName?: string;
    readonly priority?: number;
    readonly terminationGracePeriodSeconds?: number;
    readonly schedulingGates?: readonly { readonly name: string }[];
    readonly resourceClaims?: readonly ClaimName[];
    readonly volumes?: readonly Mapping[];
    readonly containers: readonly Mapping[];
    readonly initContainers?: readonly Mapping[];
    readonly affinity?: {
      readonly nodeAffinity?: {
        readonly requiredDuringSchedulingIgnoredDuringExecution?: {
          readonly nodeSelectorTerms: readonly NodeSelectorTerm[];
        };
      };
    };
  };
  readonly status?: {
    readonly phase?: string;
    readonly startTime?: string;
    readonly nominatedNodeName?: string;
    readonly resourceClaimStatuses?: readonly ClaimName[];
    readonly conditions?: readonly Condition[];
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
  };
}

export function hasGate({ spec }: ApiPod, gate: string): boolean {
  return spec.schedulingGates?.some(({ name }) => name === gate) ?? false;
}

/** The part of a spec that a patch needs to lift one gate. */
export function withoutGate({ spec }: ApiPod, gate: string): Pick<ApiPod["spec"], "schedulingGates"> {
  return { schedulingGates: spec.schedulingGates?.filter(({ name }) => name !== gate) ?? [] };
}

/** By the name of each entry in `resourceClaims`: the id of its claim, once there is one. */
export function claimIdsOf({ metadata, spec, status }: ApiPod): Map<string, string> {
  return new Map(
    [...(spec.resourceClaims ?? []), ...(status?.resourceClaimStatuses ?? [])].flatMap(({ name, resourceClaimName }) =>
      resourceClaimName ? [[name, `${metadata.namespace}/${resourceClaimName}`] as const] : [],
    ),
  );
}

/** A cache of every pod keeps only what placement and the controllers read. */
export function slimPod(pod: ApiPod): ApiPod {
  const slim = ({ name, resources, restartPolicy, ports }: Mapping): Mapping => ({
    name,
    resources,
    restartPolicy,
    ports,
  });
  const { volumes: all, ...rest } = pod.spec;
  const volumes = all?.filter((volume) => volume["persistentVolumeClaim"] ?? volume["ephemeral"]);
  const spec = volumes?.length ? { ...rest, volumes } : rest;
  return {
    ...pod,
    spec: { ...spec, containers: spec.containers.map(slim), initContainers: spec.initContainers?.map(slim) },
  };
}
