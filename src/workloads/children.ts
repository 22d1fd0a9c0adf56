// Makes a set's children of one kind be what they should be.
import { create, mergePatch, patch, remove, type Write } from "../controller/actions.js";
import type { Mapping } from "../formats/field.js";
import { SET_LABEL } from "../formats/gangs/grove.js";
import {
  type ApiKind,
  type ApiObject,
  apiVersionOf,
  controllerOf,
  type ObjectMeta,
  type OwnerReference,
  referenceTo,
} from "../kube/objects.js";
import type { Labels } from "../model/selector.js";
import { COMPONENT_LABEL, MANAGED_BY, SET, type SetObject } from "./api.js";
import { hashOf } from "./definition.js";

export const DESIRED_HASH = "topofit.io/wanted-hash";

export interface Child extends ApiObject {
  readonly spec?: object;
}

export interface Desired extends Child {
  /** Fields of the child's spec that are set only on creation. */
  readonly createOnlySpec?: Mapping;
}

export function ownedBy(kind: ApiKind, { metadata: { name, uid = "" } }: ApiObject): OwnerReference {
  return { apiVersion: apiVersionOf(kind), kind: kind.name, name, uid, controller: true, blockOwnerDeletion: true };
}

export function childMeta(
  set: SetObject,
  name: string,
  component: string,
  labels: Labels,
  owner = ownedBy(SET, set),
): ObjectMeta {
  const own = { ...labels, ...MANAGED_BY, [SET_LABEL]: set.metadata.name, [COMPONENT_LABEL]: component };
  return { name, namespace: set.metadata.namespace, labels: own, ownerReferences: [owner] };
}

/**
 * A child is patched when its desired state changes, so the server's defaults cause no writes. A child of another
 * owner, such as an earlier set of this name, is left to the garbage collector, and its name waited for.
 */
export function syncChildren(
  set: SetObject,
  kind: ApiKind,
  desired: readonly Desired[],
  existing: readonly Child[],
  owners: ReadonlySet<string | undefined>,
): Write[] {
  const unmatched = new Map(existing.map((child) => [child.metadata.name, child]));
  const writes = desired.flatMap(({ createOnlySpec, ...child }) => {
    const found = unmatched.get(child.metadata.name);
    unmatched.delete(child.metadata.name);
    const { labels, ownerReferences } = child.metadata;
    const annotations = { ...child.metadata.annotations, [DESIRED_HASH]: hashOf(child) };
    if (!found) {
      const fresh: Child = {
        ...child,
        metadata: { ...child.metadata, annotations },
        spec: child.spec && { ...child.spec, ...createOnlySpec },
      };
      return create(kind, fresh, referenceTo(SET, set));
    }
    const owner = controllerOf(found);
    const isCurrent = owner && found.metadata.annotations?.[DESIRED_HASH] === annotations[DESIRED_HASH];
    if (isCurrent || found.metadata.deletionTimestamp || (owner && owner.uid !== ownerReferences?.[0]?.uid)) return [];
    const metadata = { ...found.metadata, labels, annotations, ownerReferences };
    return patch(
      kind,
      found,
      mergePatch(found, { ...found, metadata, spec: child.spec && { ...found.spec, ...child.spec } }) ?? {},
    );
  });
  const surplus = [...unmatched.values()].filter(
    (child) => !child.metadata.deletionTimestamp && owners.has(controllerOf(child)?.uid),
  );
  return [...writes, ...surplus.map((child) => remove(kind, child))];
}

/** Grove's operator puts finalizers on children too. */
export function dropFinalizer(kind: ApiKind, object: ApiObject): Write[] {
  const { finalizers = [], deletionTimestamp } = object.metadata;
  const others = finalizers.filter((name) => name !== finalizerOf(kind));
  return deletionTimestamp && others.length < finalizers.length
    ? [patch(kind, object, { metadata: { finalizers: others } })]
    : [];
}

export function finalizerOf({ name }: ApiKind): string {
  return `grove.io/${name.toLowerCase()}.grove.io`;
}
