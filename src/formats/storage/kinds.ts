// The objects that say where a volume can be used, or could be made.
import { labelOf, type Labels, type Selector } from "../../model/selector.js";
import type { NodeTerm } from "../../model/shape.js";
import { readNodeSelector } from "../core/node-rules.js";
import { readLabelSelector } from "../core/selectors.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";

const GROUP = "storage.k8s.io";
const STORAGE = "storage";
const BETA_CLASS = "volume.beta.kubernetes.io/storage-class";

export interface VolumeClaimSpec {
  /** Undefined asks for the default class, and empty text for none. */
  readonly className: string | undefined;
  readonly size: number;
  readonly accessModes: readonly string[];
  readonly volumeMode: string;
  readonly selector: Selector;
  readonly volumeName: string | undefined;
}

export interface VolumeClaim extends VolumeClaimSpec {
  /** Why no pod can use it. */
  readonly fault?: string | undefined;
  readonly isBound?: boolean;
  readonly selectedNode?: string | undefined;
}

export interface Volume {
  readonly name: string;
  readonly labels: Labels;
  readonly className: string;
  readonly size: number;
  readonly accessModes: readonly string[];
  readonly volumeMode: string;
  readonly affinity: readonly NodeTerm[] | undefined;
  /** The id of the claim that it is bound to, or kept for. */
  readonly claim: string | undefined;
  readonly isAvailable: boolean;
  /** Its claim has been deleted, so a new one of that name does not get it. */
  readonly isReleased: boolean;
  readonly driver: string | undefined;
}

export interface StorageClass {
  readonly name: string;
  readonly provisioner: string;
  readonly waitsForPod: boolean;
  readonly topologies: readonly NodeTerm[] | undefined;
  readonly isDefault: boolean;
  readonly createdMs: number;
}

export function readVolumeClaimSpec(spec: Field, annotations: Labels): VolumeClaimSpec {
  return {
    className: labelOf(annotations, BETA_CLASS) ?? spec.get("storageClassName").optionalText(),
    size: spec.get("resources").get("requests").get(STORAGE).optionalQuantity(STORAGE) ?? 0,
    accessModes: spec.get("accessModes").texts(),
    volumeMode: spec.get("volumeMode").optionalName() ?? "Filesystem",
    selector: readLabelSelector(spec.get("selector")) ?? [],
    volumeName: spec.get("volumeName").optionalName(),
  };
}

export const volumeClaimKind: Kind<VolumeClaim> = {
  group: "",
  name: "PersistentVolumeClaim",
  namespaced: true,
  optional: true,
  read(object, { annotations, terminating, uid }) {
    const spec = readVolumeClaimSpec(object.get("spec"), annotations);
    const isLost = object.get("status").get("phase").value === "Lost";
    // A manifest that names its volume is bound as soon as it is applied.
    const isComplete = uid === undefined || labelOf(annotations, "pv.kubernetes.io/bind-completed") !== undefined;
    return {
      ...spec,
      fault: terminating ? "is being deleted" : isLost ? "has lost its volume" : undefined,
      isBound: spec.volumeName !== undefined && isComplete,
      selectedNode: labelOf(annotations, "volume.kubernetes.io/selected-node"),
    };
  },
};

export const volumeKind: Kind<Volume> = {
  group: "",
  name: "PersistentVolume",
  namespaced: false,
  optional: true,
  read(object, { name, labels, annotations, terminating }) {
    const spec = object.get("spec");
    const claim = spec.get("claimRef").get("name").optionalName();
    const phase = object.get("status").get("phase").optionalName() ?? "Available";
    return {
      name,
      labels,
      className: labelOf(annotations, BETA_CLASS) ?? spec.get("storageClassName").optionalText() ?? "",
      size: spec.get("capacity").get(STORAGE).optionalQuantity(STORAGE) ?? 0,
      accessModes: spec.get("accessModes").texts(),
      volumeMode: spec.get("volumeMode").optionalName() ?? "Filesystem",
      affinity: readNodeSelector(spec.get("nodeAffinity").get("required")),
      claim: claim && `${spec.get("claimRef").get("namespace").optionalName() ?? "default"}/${claim}`,
      isAvailable: phase === "Available" && !terminating,
      isReleased: phase === "Released" || phase === "Failed" || terminating,
      driver: spec.get("csi").get("driver").optionalName(),
    };
  },
};

export const storageClassKind: Kind<StorageClass> = {
  group: GROUP,
  name: "StorageClass",
  namespaced: false,
  optional: true,
  read(object, { name, annotations, createdMs }) {
    const topologies = object
      .get("allowedTopologies")
      .items()
      .map((term) => ({
        name: [],
        labels: term
          .get("matchLabelExpressions")
          .items()
          .map((item) => ({
            key: item.get("key").name(),
            operator: "In" as const,
            values: item.get("values").texts(),
          })),
      }));
    const mode = object.get("volumeBindingMode").optionalChoice(["Immediate", "WaitForFirstConsumer"]);
    return {
      name,
      createdMs,
      provisioner: object.get("provisioner").name(),
      waitsForPod: mode === "WaitForFirstConsumer",
      topologies: topologies.length > 0 ? topologies : undefined,
      isDefault: ["", "beta."].some(
        (infix) => labelOf(annotations, `storageclass.${infix}kubernetes.io/is-default-class`) === "true",
      ),
    };
  },
};

/** By driver: how many volumes the node can attach. */
export const csiNodeKind: Kind<ReadonlyMap<string, number>> = {
  group: GROUP,
  name: "CSINode",
  namespaced: false,
  optional: true,
  read(object) {
    const drivers = object.get("spec").get("drivers").items();
    const limited = drivers.filter((driver) => driver.get("allocatable").get("count").present);
    return new Map(
      limited.map((driver) => [driver.get("name").name(), driver.get("allocatable").get("count").integer()]),
    );
  },
};

export const csiDriverKind: Kind<{ readonly tracksCapacity: boolean }> = {
  group: GROUP,
  name: "CSIDriver",
  namespaced: false,
  optional: true,
  read: (object) => ({ tracksCapacity: object.get("spec").get("storageCapacity").flag() }),
};

export interface StorageCapacity {
  readonly className: string;
  /** The largest volume that can be made. */
  readonly size: number;
  /** Undefined for no node. */
  readonly nodes: Selector | undefined;
}

export const storageCapacityKind: Kind<StorageCapacity> = {
  group: GROUP,
  name: "CSIStorageCapacity",
  namespaced: true,
  optional: true,
  read: (object) => ({
    className: object.get("storageClassName").name(),
    size:
      object.get("maximumVolumeSize").optionalQuantity(STORAGE) ??
      object.get("capacity").optionalQuantity(STORAGE) ??
      -1,
    nodes: readLabelSelector(object.get("nodeTopology")),
  }),
};

export interface Attachment {
  readonly driver: string;
  readonly node: string;
  readonly volume: string | undefined;
}

export const attachmentKind: Kind<Attachment> = {
  group: GROUP,
  name: "VolumeAttachment",
  namespaced: false,
  optional: true,
  read: (object) => ({
    driver: object.get("spec").get("attacher").name(),
    node: object.get("spec").get("nodeName").name(),
    volume: object.get("spec").get("source").get("persistentVolumeName").optionalName(),
  }),
};
