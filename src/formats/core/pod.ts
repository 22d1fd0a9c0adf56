import type { Pod } from "../../model/pod.js";
import type { Labels } from "../../model/selector.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";
import type { Meta } from "../meta.js";
import { LENIENT } from "../reading.js";
import type { Assignment } from "../sharing/kueue.js";
import { withGpuShare } from "./gpu-share.js";
import { type ClaimReferences, readClaimReferences } from "./pod-claims.js";
import { type PodSpec, readPodSpec, salvagePodSpec } from "./pod-spec.js";

export const OWN_GATE = "topofit.io/placement";
/** On a pod: its workload says what its gang is. */
export const OWNER_MARK = "topofit.io/gang-of-owner";
export const DEFAULT_SCHEDULER = "default-scheduler";
/** The labels that tell the pods of one template from those of another. */
export const REVISION_LABELS = { Deployment: "pod-template-hash", StatefulSet: "controller-revision-hash" };

/** What a pod has in common with a template for pods. */
export interface Template {
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly spec: PodSpec;
  readonly references: ClaimReferences | undefined;
  readonly nodeName: string | undefined;
  /** Of its app containers. Of pods, only those of a Deployment or a StatefulSet say. */
  readonly images?: readonly string[] | undefined;
  readonly schedulerName?: string | undefined;
  /** Kueue has had its say already, so the template has any flavor's rules. */
  readonly isAdmitted?: boolean;
  /** The Kubernetes PodGroup that it names, or in the 1.35 shape a group of a Workload. */
  readonly nativeGroup: { readonly name: string; readonly workload?: string; readonly replicaKey?: string } | undefined;
}

export interface PodObject extends Template {
  readonly meta: Meta;
  /** `refused`: its kubelet did not admit it. */
  readonly phase: "active" | "succeeded" | "failed" | "refused";
  /** When its kubelet admitted it; 0 for a running pod that does not say. */
  readonly startedMs: number | undefined;
  /** A scheduling gate that is not topofit's. */
  readonly gate: string | undefined;
  readonly hasOwnGate: boolean;
  readonly nominatedNode: string | undefined;
  /** Who is to bind it; undefined while it has any scheduling gate, and once it is bound. */
  readonly awaitedScheduler: string | undefined;
}

/** A pod, with what the readers of gang formats need to know of it. */
export interface Member extends Pod {
  readonly annotations: Labels;
  readonly references: ClaimReferences | undefined;
  readonly priorityClassName: string | undefined;
  /** For a pod that Kueue has yet to admit: the flavors that it could be given, of which its shape has the first. */
  readonly awaitedFlavors: readonly Assignment[] | undefined;
  /** For a pod that a workload would make: that workload's labels and annotations, which may name its queue. */
  readonly workload: Pick<Meta, "labels" | "annotations"> | undefined;
  /** It has been through an API server's admission. */
  readonly isStored: boolean;
  readonly nativeGroup: Template["nativeGroup"];
  /** The pod's own annotations ask for a gang. */
  readonly asksForGang: boolean;
  /** The pod is topofit's to place, so its owner is looked up even where workloads are not expanded. */
  readonly followsOwner: boolean;
}

export const podKind: Kind<PodObject> = {
  group: "",
  name: "Pod",
  namespaced: true,
  read(object, meta) {
    const status = statusIfBound(object);
    const spec = readPodSpec(object.get("spec"), status);
    return podWith(
      withGpuShare(spec, object.get("metadata"), status !== undefined),
      object,
      meta,
      referencesOf(object),
    );
  },
  salvage(object, meta, fault) {
    const status = statusIfBound(object);
    const spec = salvagePodSpec(object.get("spec"), status, fault);
    return podWith(
      status ? withGpuShare(spec, object.get("metadata"), true) : spec,
      object,
      meta,
      LENIENT(
        () => referencesOf(object),
        () => undefined,
      ),
    );
  },
};

function referencesOf(object: Field): Template["references"] {
  return readClaimReferences(object.get("spec"), object.get("status"));
}

function statusIfBound(object: Field): Field | undefined {
  return object.get("spec").get("nodeName").optionalName() === undefined ? undefined : object.get("status");
}

function podWith(podSpec: PodSpec, object: Field, meta: Meta, references: Template["references"]): PodObject {
  const spec = object.get("spec");
  const status = object.get("status");
  const phase = status.get("phase").optionalChoice(["Pending", "Running", "Succeeded", "Failed", "Unknown"]);
  const nodeName = spec.get("nodeName").optionalName();
  const gates = gatesOf(spec);
  const isSchedulable = nodeName === undefined && gates.length === 0;
  return {
    meta,
    labels: meta.labels,
    annotations: meta.annotations,
    spec: podSpec,
    references,
    images:
      REVISION_LABELS.Deployment in meta.labels || REVISION_LABELS.StatefulSet in meta.labels
        ? imagesOf(spec)
        : undefined,
    nodeName,
    nativeGroup: readNativeGroup(spec),
    phase:
      phase === "Succeeded" ? "succeeded" : phase !== "Failed" ? "active" : isRefusal(status) ? "refused" : "failed",
    startedMs: status.get("startTime").timeMs() ?? (phase === "Pending" || nodeName === undefined ? undefined : 0),
    gate: gates.find((name) => name !== OWN_GATE),
    hasOwnGate: gates.includes(OWN_GATE),
    nominatedNode: nodeName === undefined ? status.get("nominatedNodeName").optionalName() : undefined,
    awaitedScheduler: isSchedulable ? (spec.get("schedulerName").optionalName() ?? DEFAULT_SCHEDULER) : undefined,
  };
}

export function gatesOf(spec: Field): string[] {
  return spec
    .get("schedulingGates")
    .items()
    .map((gate) => gate.get("name").name());
}

function imagesOf(spec: Field): string[] {
  return spec
    .get("containers")
    .items()
    .flatMap((container) => container.get("image").optionalText() ?? []);
}

function isRefusal(status: Field): boolean {
  return /^(TopologyAffinity|UnexpectedAdmission|SMTAlignment)Error$|^OutOf/.test(
    status.get("reason").optionalText() ?? "",
  );
}

export function readTemplate(metadata: Field, spec: Field): Template {
  return {
    labels: metadata.get("labels").labels(),
    annotations: metadata.get("annotations").labels(),
    spec: withGpuShare(readPodSpec(spec), metadata, false),
    references: readClaimReferences(spec),
    nodeName: spec.get("nodeName").optionalName(),
    images: imagesOf(spec),
    schedulerName: spec.get("schedulerName").optionalName(),
    nativeGroup: readNativeGroup(spec),
  };
}

export function readPodTemplate(template: Field): Template {
  return readTemplate(template.get("metadata"), template.get("spec"));
}

function readNativeGroup(spec: Field): Template["nativeGroup"] {
  const name = spec.get("schedulingGroup").get("podGroupName").optionalName();
  if (name !== undefined) return { name };
  const reference = spec.get("workloadRef");
  if (!reference.present) return undefined;
  const replicaKey = reference.get("podGroupReplicaKey").optionalText() ?? "";
  return { name: reference.get("podGroup").name(), workload: reference.get("name").name(), replicaKey };
}
