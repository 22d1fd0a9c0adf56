// The workloads that can be suspended, and the pods below them.
import type { Write } from "../../controller/actions.js";
import type { Cache, Caches } from "../../controller/cache.js";
import { Field, type Mapping } from "../../formats/field.js";
import { isSuspended, suspensionPatch, topmostOwner } from "../../formats/workloads/suspension.js";
import { fieldAt, KIND_TABLE, type KindRow } from "../../formats/workloads/table.js";
import { type ApiKind, apiKind, type ApiObject, controllerOf, idOf, type OwnerReference } from "../../kube/objects.js";
import type { ApiPod } from "../../kube/pods.js";

/** Written and removed in one patch with the switch, so that no crash parts the two. */
export const REQUEUED = "topofit.io/requeued";
/** The API server names a field's manager after the client's user agent. */
const OWN_MANAGER = "topofit";
const VERSION = 1;

export interface Owner extends ApiObject {
  /** In the version that it was read in. */
  readonly apiKind: ApiKind;
  readonly isSuspended: boolean;
  /** Somebody else has set the switch to what it is, or has applied the same value since. */
  readonly isSetByOthers: boolean;
  /** The patches that turn its switch, if it can be suspended. */
  readonly on: Mapping | undefined;
  readonly off: Mapping | undefined;
}

export class Owners {
  readonly caches: ReadonlyMap<KindRow, Cache<Owner>>;
  private readonly table: readonly KindRow[];
  private readonly children: ((uid: string) => Owner[])[];
  private readonly ownPods: (uid: string) => ApiPod[];

  constructor(caches: Caches, pods: Cache<ApiPod>, configured: readonly KindRow[] = []) {
    this.table = [...KIND_TABLE, ...configured];
    const cacheOf = (row: KindRow): Cache<Owner> =>
      caches.of<Owner>(apiKind(`${row.group}/v1`, row.kind, row.plural), {
        optional: true,
        slim: (object, managedFields) => ownerOf(row, object, managedFields),
      });
    this.caches = new Map(this.table.filter(({ suspend }) => suspend).map((row) => [row, cacheOf(row)]));
    this.children = [...this.caches.values()].map((cache) => cache.index((owner) => controllerOf(owner)?.uid));
    this.ownPods = pods.index((pod) => controllerOf(pod)?.uid);
  }

  named(key: string): Owner | undefined {
    const [kind, id = ""] = key.split(" ");
    return [...this.caches].find(([row]) => row.kind === kind)?.[1].get(id);
  }

  /** Undefined if the pod's topmost owner is of a kind that has no switch, or is gone. */
  above(pod: ApiPod): Owner | undefined {
    const find = (row: KindRow, { name, uid }: OwnerReference): Owner | undefined => {
      const owner = this.caches.get(row)?.get(`${pod.metadata.namespace}/${name}`);
      return owner?.metadata.uid === uid ? owner : undefined;
    };
    const top = topmostOwner(
      controllerOf(pod),
      (row, reference) => {
        const owner = find(row, reference);
        return owner && controllerOf(owner);
      },
      this.table,
    );
    return top && find(top.row, top.owner);
  }

  podsBelow(top: Owner): ApiPod[] {
    // A set grows while it is walked, and ends a ring of references.
    const uids = new Set([top.metadata.uid ?? ""]);
    for (const uid of uids)
      for (const { metadata } of this.children.flatMap((of) => of(uid))) uids.add(metadata.uid ?? "");
    return [...uids].flatMap(this.ownPods).filter(({ metadata }) => metadata.namespace === top.metadata.namespace);
  }
}

export function keyOf(owner: Owner): string {
  return `${owner.apiKind.name} ${idOf(owner)}`;
}

/** When topofit suspended it, if it has. A record that cannot be read counts as old. */
export function requeuedMs({ metadata }: Owner): number | undefined {
  const text = metadata.annotations?.[REQUEUED];
  try {
    return text === undefined ? undefined : (new Field(JSON.parse(text)).get("at").timeMs() ?? 0);
  } catch {
    return 0;
  }
}

export function suspend(owner: Owner, nowMs: number): Write {
  const record = JSON.stringify({ version: VERSION, at: new Date(nowMs).toISOString() });
  const patch = { ...owner.on, metadata: { annotations: { [REQUEUED]: record } } };
  return { type: "patch", kind: owner.apiKind, object: owner, patch };
}

/** Leaves the switch alone if it has become somebody else's. */
export function resume(owner: Owner): Write {
  const patch = { ...(!owner.isSetByOthers && owner.off), metadata: { annotations: { [REQUEUED]: null } } };
  return { type: "patch", kind: owner.apiKind, object: owner, patch };
}

export function ownerOf(row: KindRow, raw: ApiObject & { apiVersion?: string }, managedFields: unknown): Owner {
  const [object, { annotations = {}, ...metadata }] = [new Field(raw), raw.metadata];
  const path = `fieldsV1.${row.suspend?.replace(/^|(?<=\.)/g, "f:")}`;
  const known = {
    metadata: {
      ...metadata,
      annotations: Object.fromEntries(Object.entries(annotations).filter(([key]) => key === REQUEUED)),
    },
    // The items of a built-in kind's list have no version.
    apiKind: apiKind(raw.apiVersion ?? `${row.group}/v1`, row.kind, row.plural),
  };
  try {
    return {
      ...known,
      isSuspended: isSuspended(row, object),
      isSetByOthers: new Field(managedFields)
        .items()
        .some((entry) => entry.get("manager").value !== OWN_MANAGER && fieldAt(entry, path).present),
      on: suspensionPatch(row, object, true),
      off: suspensionPatch(row, object, false),
    };
  } catch {
    // A definition without a schema lets any value through.
    return { ...known, isSuspended: false, isSetByOthers: true, on: undefined, off: undefined };
  }
}
