import type { Labels } from "../model/selector.js";
import { type Field, isMapping } from "./field.js";

export const DEFAULT_NAMESPACE = "default";

/** An object's metadata, and where in the input it is. */
export interface Meta {
  /** `namespace/name`, or for a cluster-wide object its name. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly owner:
    { readonly apiVersion?: string | undefined; readonly kind: string; readonly name: string } | undefined;
  /** Only an object that has been through an API server has one, and so has had its defaults applied. */
  readonly uid: string | undefined;
  readonly createdMs: number;
  readonly terminating: boolean;
  readonly position: number;
  /** A workload that Kueue keeps suspended until its turn. */
  readonly awaitsKueue?: boolean;
}

export const QUEUE_NAME = "kueue.x-k8s.io/queue-name";
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export function readMeta(
  object: Field,
  namespaced: boolean,
  position: number,
  defaultNamespace = DEFAULT_NAMESPACE,
): Meta {
  const metadata = object.get("metadata");
  const namespace = namespaced ? (metadata.get("namespace").optionalName() ?? defaultNamespace) : "";
  const prefix = metadata.get("name").present ? undefined : metadata.get("generateName").optionalName();
  const name = prefix === undefined ? metadata.get("name").name() : `${prefix}${position}`;
  const annotations = metadata.get("annotations").labels();
  const labels = metadata.get("labels").labels();
  return {
    id: namespaced ? `${namespace}/${name}` : name,
    namespace,
    name,
    labels,
    // It holds a copy of the whole object, which would be kept alive for nothing.
    annotations: LAST_APPLIED in annotations ? { ...annotations, [LAST_APPLIED]: "" } : annotations,
    owner: readOwner(metadata.get("ownerReferences")),
    uid: metadata.get("uid").optionalName(),
    createdMs: metadata.get("creationTimestamp").timeMs() ?? Infinity,
    terminating: metadata.get("deletionTimestamp").present,
    position,
    awaitsKueue: labels[QUEUE_NAME] !== undefined && isSuspended(object.mapping()["spec"]),
  };
}

function isSuspended(spec: unknown): boolean {
  return isMapping(spec) && (spec["suspend"] === true || isSuspended(spec["runPolicy"]));
}

function readOwner(references: Field): Meta["owner"] {
  if (!references.present) return undefined;
  const owners = references.items();
  const owner = owners.find((reference) => reference.get("controller").flag()) ?? owners[0];
  return (
    owner && {
      apiVersion: owner.get("apiVersion").optionalName(),
      kind: owner.get("kind").name(),
      name: owner.get("name").name(),
    }
  );
}

export function qualified(name: string, namespace = DEFAULT_NAMESPACE): string {
  return name.includes("/") ? name : `${namespace}/${name}`;
}
