// Objects as the API server has them, with the fields that controllers read.
import type { Labels } from "../model/selector.js";

export interface ApiKind {
  readonly group: string;
  readonly version: string;
  readonly name: string;
  readonly plural: string;
}

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
  readonly blockOwnerDeletion?: boolean;
}

export interface ObjectMeta {
  readonly name: string;
  readonly namespace?: string | undefined;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly generation?: number;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly ownerReferences?: readonly OwnerReference[];
  readonly finalizers?: readonly string[];
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
}

export interface ApiObject {
  readonly metadata: ObjectMeta;
}

export interface Condition {
  readonly type: string;
  readonly status: "True" | "False" | "Unknown";
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime?: string;
}

/** What an event is about. */
export interface Reference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string | undefined;
  readonly name: string;
  readonly uid: string | undefined;
}

export function apiKind(apiVersion: string, name: string, plural = `${name.toLowerCase()}s`): ApiKind {
  const [version = "", group = ""] = apiVersion.split("/").reverse();
  return { group, version, name, plural };
}

export const SECRET = apiKind("v1", "Secret");

export function apiVersionOf({ group, version }: ApiKind): string {
  return group ? `${group}/${version}` : version;
}

export function idOf({ metadata: { namespace, name } }: ApiObject): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function collectionPath(kind: ApiKind, namespace: string | undefined): string {
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${kind.group ? "/apis" : "/api"}/${apiVersionOf(kind)}${scope}/${kind.plural}`;
}

export function objectPath(kind: ApiKind, { namespace, name }: ObjectMeta): string {
  return `${collectionPath(kind, namespace)}/${encodeURIComponent(name)}`;
}

export function referenceTo(kind: ApiKind, { metadata: { namespace, name, uid } }: ApiObject): Reference {
  return { apiVersion: apiVersionOf(kind), kind: kind.name, namespace, name, uid };
}

export function controllerOf({ metadata }: ApiObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

export function conditionOf(
  object: { readonly status?: { readonly conditions?: readonly Condition[] } } | undefined,
  type: string,
): Condition | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

/** The time of its transition changes only with its status. */
export function withCondition(conditions: readonly Condition[] = [], wanted: Condition, nowMs: number): Condition[] {
  const before = conditions.find(({ type }) => type === wanted.type);
  const lastTransitionTime = (before?.status === wanted.status && before.lastTransitionTime) || timestamp(nowMs);
  const after = { ...wanted, lastTransitionTime };
  return before ? conditions.map((other) => (other === before ? after : other)) : [...conditions, after];
}

export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}

/** For Events and Leases, which insist on six digits. */
export function microTime(ms: number): string {
  return new Date(ms).toISOString().replace("Z", "000Z");
}
