// Workload kinds that the configuration adds to the table.
import { labelOf } from "../../model/selector.js";
import { type Member, OWNER_MARK } from "../core/pod.js";
import { rejectUnknown } from "../core/selectors.js";
import { type Field, isMapping } from "../field.js";
import { liveKindOf, type WorkloadKind } from "./expansion.js";
import { expandRoles, roleKind, type RoleWorkload } from "./roles.js";
import { type KindRow, type RoleRow, rowOf } from "./table.js";

/** Holds the objects of every configured kind, each of which carries what its row says. No object has this kind. */
export const configuredKind: WorkloadKind<RoleWorkload> = {
  group: "",
  name: "",
  namespaced: true,
  optional: true,
  read: (object) => object.expected("a configured kind"),
  expand(workload, expansion) {
    expansion.markExpanded(configuredKind, `${workload.kind.name} ${workload.meta.id}`);
    return expandRoles(workload, expansion);
  },
};

export function configuredKindsOf(rows: readonly KindRow[] = [], areLive = false): WorkloadKind[] {
  return rows.map((row) => ({ ...roleKind(row), storedAs: areLive ? liveKindOf(configuredKind) : configuredKind }));
}

/** The value of the owner mark for pods of this kind. It lets those who have no configuration find a pod's siblings. */
export function markOf({ kind, nameLabel }: KindRow): string {
  return nameLabel === undefined ? kind : `${kind}/${nameLabel}`;
}

export function configuredOwnerOf({ annotations, labels, owner }: Member): { kind: string; name: string } | undefined {
  const [, kind, label] = /^([A-Z][A-Za-z0-9]*)(?:\/(.+))?$/.exec(labelOf(annotations, OWNER_MARK) ?? "") ?? [];
  if (kind === undefined) return undefined;
  const name =
    (label === undefined ? undefined : labelOf(labels, label)) ?? (owner?.kind === kind ? owner.name : undefined);
  return name === undefined ? undefined : { kind, name };
}

export function readKindRows(list: Field): KindRow[] {
  const names = new Set<string>();
  return list.items().map((item) => {
    rejectUnknown(item, ["group", "kind", "plural", "suspend", "nameLabel", "minimum", "finished", "roles"]);
    const [group, kind] = [item.get("group").name(), item.get("kind").name()];
    if (!/^[A-Z][A-Za-z0-9]*$/.test(kind)) item.get("kind").expected("a kind such as SparkApplication");
    if (rowOf(`${group}/`, kind)) item.get("kind").fail(`${kind} is built in`);
    if (names.has(kind)) item.get("kind").fail(`two kinds are named ${kind}`);
    names.add(kind);
    const [roles, finished, minimum] = [item.get("roles").items(), item.get("finished"), item.get("minimum")];
    if (roles.length === 0) item.get("roles").fail("a kind needs at least one role");
    rejectUnknown(finished, ["path", "values"]);
    return {
      group,
      kind,
      plural: item.get("plural").name(),
      suspend: patchablePath(item.get("suspend")),
      nameLabel: item.get("nameLabel").optionalName(),
      minimum: typeof minimum.value === "string" ? [pathIn(minimum)] : minimum.items().map(pathIn),
      finished: finished.present
        ? { path: pathIn(finished.get("path")), values: finished.get("values").texts() }
        : undefined,
      roles: roles.map((role) => readRoleRow(role, roles.length > 1)),
    };
  });
}

function readRoleRow(role: Field, hasOthers: boolean): RoleRow {
  rejectUnknown(role, [
    "name",
    "each",
    "template",
    "count",
    "defaultCount",
    "minimum",
    "roleLabels",
    "indexLabel",
    "late",
  ]);
  const [each, late, roleLabels] = [optionalPath(role.get("each")), role.get("late"), role.get("roleLabels").texts()];
  if ((hasOthers || each !== undefined) && roleLabels.length === 0)
    role.get("roleLabels").fail("among several roles, each needs a label that has its name");
  if (isMapping(late.value)) rejectUnknown(late, ["path", "equals"]);
  return {
    name: each === undefined ? role.get("name").name() : pathIn(role.get("name")),
    each,
    template: pathIn(role.get("template")),
    count: optionalPath(role.get("count")),
    defaultCount: role.get("defaultCount").optionalInteger(),
    minimum: optionalPath(role.get("minimum")),
    roleLabels,
    indexLabel: role.get("indexLabel").optionalName(),
    late: isMapping(late.value) ? { path: pathIn(late.get("path")), equals: late.get("equals").name() } : late.flag(),
  };
}

function pathIn(field: Field): string {
  const path = field.optionalName() ?? "";
  return /^[\w-]+(\.[\w-]+|\[\d+\])*$/.test(path) ? path : field.expected("a path such as spec.worker.template");
}

function optionalPath(field: Field): string | undefined {
  return field.present ? pathIn(field) : undefined;
}

/** A merge patch can only replace a list whole. */
function patchablePath(field: Field): string | undefined {
  const path = optionalPath(field);
  return path?.includes("[") ? field.expected("a path that goes through no list, such as spec.suspend") : path;
}
