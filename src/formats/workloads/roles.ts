// Reads a workload by its kind's row in the table, and makes one gang of its roles.
import { groupBy } from "../../model/collections.js";
import { labelOf, type Labels } from "../../model/selector.js";
import { succeededPods } from "../core/departed.js";
import { gatesOf, type Member, OWN_GATE, readPodTemplate, type Template } from "../core/pod.js";
import { Field, type Mapping } from "../field.js";
import { indexAt } from "../gangs/rank.js";
import type { Meta } from "../meta.js";
import type { Expansion, ImpliedGang, Workload, WorkloadKind } from "./expansion.js";
import { isFinished, marksItsPods } from "./job.js";
import { type PodSet, workloadGroup } from "./pod-sets.js";
import { isSuspended } from "./suspension.js";
import { fieldAt, type KindRow, type RoleRow, rolesIn } from "./table.js";

export interface Role {
  readonly name: string;
  readonly template: Template;
  readonly count: number;
  /** Undefined leaves it to the workload's own minimum, or else needs all. */
  readonly minimum: number | undefined;
  /** This many pods are one replica, which starts whole. */
  readonly unit: number;
  readonly roleLabels: readonly string[];
  readonly indexLabel: string | undefined;
  /** What `indexLabel` says on its first pod. */
  readonly firstIndex: number;
  readonly isLate: boolean;
  /** Its template says that its pods are topofit's to place. */
  readonly isMarked: boolean;
}

export interface RoleWorkload extends Workload {
  readonly kind: Pick<WorkloadKind, "group" | "name">;
  readonly nameLabel: string | undefined;
  readonly minimum: number | undefined;
  readonly roles: readonly Role[];
}

/** What a kind's controller does that its row cannot say. `item` is where the role's paths start. */
export type Adjust = (role: Role, item: Field, row: RoleRow, object: Field) => Partial<Role>;

export function readRoles(kind: KindRow, object: Field, meta: Meta, adjust?: Adjust): RoleWorkload {
  const integerAt = (from: Field, path: string | undefined): number | undefined =>
    path === undefined ? undefined : fieldAt(from, path).optionalInteger();
  const isAdmitted = meta.uid !== undefined && !isSuspended(kind, object);
  const roles = rolesIn(kind, object).map(({ row, item }, place): Role => {
    const { late = false } = row;
    const source = fieldAt(item, row.template);
    const template = readPodTemplate(source);
    const role = {
      name: row.each === undefined ? row.name : (fieldAt(item, row.name).optionalName() ?? `default${place}`),
      template,
      isMarked: marksItsPods({ template, hasOwnGate: gatesOf(source.get("spec")).includes(OWN_GATE) }),
      count: integerAt(item, row.count) ?? row.defaultCount ?? 1,
      minimum: integerAt(item, row.minimum),
      unit: 1,
      roleLabels: row.roleLabels ?? [],
      indexLabel: row.indexLabel,
      firstIndex: 0,
      isLate: typeof late === "boolean" ? late : fieldAt(item, late.path).optionalText() === late.equals,
    };
    const adjusted = { ...role, ...adjust?.(role, item, row, object) };
    return { ...adjusted, template: { ...adjusted.template, isAdmitted } };
  });
  for (const [name, same] of groupBy(roles, (role) => role.name))
    if (same.length > 1) object.get("spec").fail(`two roles are named ${name}`);
  const workload = {
    meta,
    kind: { group: kind.group, name: kind.kind },
    nameLabel: kind.nameLabel,
    minimum: kind.minimum?.map((path) => integerAt(object, path)).find((minimum) => minimum !== undefined),
    isSuspended: isSuspended(kind, object),
  };
  return withRoles(workload, hasEnded(kind, object) ? [] : roles);
}

export function withRoles<T extends object>(
  workload: T,
  roles: readonly Role[],
): T & Pick<RoleWorkload, "roles" | "size"> {
  return { ...workload, roles, size: roles.reduce((sum, { count }) => sum + count, 0) };
}

export function hasEnded({ finished }: Pick<KindRow, "finished">, object: Field): boolean {
  const state = finished && fieldAt(object, finished.path).optionalText();
  return (state !== undefined && !!finished?.values.includes(state)) || isFinished(object.get("status"));
}

/** For a kind that has no object without roles, where none means a mistake in the manifest. */
export function requireRoles(kind: KindRow, object: Field): void {
  if (rolesIn(kind, object).length > 0) return;
  object
    .get("spec")
    .fail(`no pods are described; expected ${kind.roles.map((row) => row.each ?? row.template).join(" or ")}`);
}

export function roleKind(row: KindRow, adjust?: Adjust): WorkloadKind<RoleWorkload> {
  return {
    group: row.group,
    name: row.kind,
    namespaced: true,
    optional: true,
    read: (object, meta) => (requireRoles(row, object), readRoles(row, object, meta, adjust)),
    expand: (workload, expansion) => expandRoles(workload, expansion),
  };
}

/** The template with containers that its controller adds. */
export function withContainers(
  template: Field,
  list: "containers" | "initContainers",
  added: readonly Mapping[],
): Template {
  const spec = template.get("spec");
  const containers = [
    ...spec
      .get(list)
      .items()
      .map(({ value }) => value),
    ...added,
  ];
  return readPodTemplate(new Field({ ...template.mapping(), spec: { ...spec.mapping(), [list]: containers } }));
}

export interface Kinship {
  /** The pods that exist, where the kind's name label and owner references do not find them all. */
  readonly existing?: readonly Member[];
  readonly roleOf?: (pod: Member) => string | undefined;
  readonly indexOf?: (pod: Member, role: Role) => number | undefined;
  /** What its pods have in the name label, if that is not the workload's name. */
  readonly labelledAs?: string | undefined;
}

/** Kinds share name labels, so a pod that is owned by another kind of the same group is not this workload's. */
export function podsOfRoles({ meta, kind, nameLabel }: RoleWorkload, expansion: Expansion, name = meta.name): Member[] {
  const labelled = nameLabel === undefined ? [] : expansion.labelled(meta.namespace, nameLabel, name);
  const isAnothers = ({ owner }: Member): boolean =>
    !!owner?.apiVersion?.startsWith(`${kind.group}/`) && owner.kind !== kind.name;
  return [
    ...new Set([...labelled.filter((pod) => !isAnothers(pod)), ...expansion.ownedBy(kind, meta.namespace, name)]),
  ];
}

export function expandRoles(workload: RoleWorkload, expansion: Expansion, kinship: Kinship = {}): ImpliedGang[] {
  const { meta, kind, nameLabel } = workload;
  const { existing = podsOfRoles(workload, expansion), labelledAs = meta.name } = kinship;
  const { store, warnings } = expansion.context;
  if (workload.roles.length === 0) return [];
  const roleOf = roleFinder(workload.roles);
  const byRole = groupBy(existing, (pod) => kinship.roleOf?.(pod) ?? roleOf(pod.labels));
  for (const { id } of byRole.get(undefined) ?? [])
    warnings.add(`A pod has none of the roles of its ${kind.name}, so it is placed on its own`, id);
  // Where only some templates opt in, another scheduler has the other pods, and they would be awaited for ever.
  const isMixed = expansion.isPartial && workload.roles.some(({ isMarked }) => isMarked);
  const roles = workload.roles.map((role) =>
    isMixed && !role.isMarked && !role.isLate ? { ...role, count: byRole.get(role.name)?.length ?? 0 } : role,
  );
  const hasAll = roles.every(({ name, count }) => (byRole.get(name)?.length ?? 0) >= count);
  const succeeded =
    hasAll || nameLabel === undefined ? [] : succeededPods(store, meta.namespace, nameLabel, labelledAs);
  // An earlier workload of this name may have left pods behind.
  const doneByRole = groupBy(
    succeeded.filter((pod) => meta.uid !== undefined && !(pod.meta.createdMs < meta.createdMs)),
    (pod) => roleOf(pod.labels),
  );

  let unneeded = 0;
  const sets = roles.map((role): PodSet => {
    const { name, template, indexLabel, firstIndex, unit } = role;
    const indexIn = (pod: Pick<Member, "labels" | "annotations">): number | undefined => {
      const index = indexLabel === undefined ? undefined : indexAt(pod, indexLabel);
      return index === undefined ? undefined : index - firstIndex;
    };
    const done = doneByRole.get(name) ?? [];
    const [count, skipped] = [Math.max(0, role.count - done.length), new Set(done.map(indexIn))];
    const {
      members,
      absent,
      deferred = 0,
    } = expansion.fill({
      workload: meta,
      kind: kind.name,
      count,
      existing: byRole.get(name) ?? [],
      relative: existing[0],
      lateFrom: role.isLate ? 0 : undefined,
      indexOf: (pod) => kinship.indexOf?.(pod, role) ?? indexIn(pod),
      nextIndex(index) {
        while (skipped.has(index)) index++;
        return index;
      },
      describe: (index) => ({
        name: `${meta.name}-${name}-${index}`,
        template,
        labels: {
          ...Object.fromEntries(role.roleLabels.map((key) => [key, name])),
          ...(nameLabel !== undefined && { [nameLabel]: labelledAs }),
          ...(indexLabel !== undefined && { [indexLabel]: String(firstIndex + index) }),
        },
      }),
    });
    unneeded += done.length + deferred;
    const stated = role.minimum ?? (workload.minimum === undefined ? role.count : 0);
    const least = Math.max(0, Math.min(stated, role.count) - done.length - deferred);
    const minimum = least === members.length + absent ? undefined : least;
    return { name, members, absent, minimum, unit, firstIndex, annotations: template.annotations };
  });
  const total = Math.max(0, Math.min(workload.minimum ?? 0, withRoles({}, roles).size) - unneeded);
  const needed = sets.filter(({ members, absent = 0 }) => members.length + absent > 0);
  const build = (): ReturnType<ImpliedGang["build"]> => ({
    id: meta.id,
    root: workloadGroup(meta.id, meta.annotations, needed, store, total),
  });
  return [{ id: meta.id, members: sets.flatMap(({ members }) => members), build }];
}

/** The only role of a kind needs no label. */
function roleFinder(roles: readonly Role[]): (labels: Labels) => string | undefined {
  const keys = [...new Set(roles.flatMap(({ roleLabels }) => roleLabels))];
  const names = new Map(
    roles.flatMap(({ name, roleLabels }) => roleLabels.map((key) => [`${key}=${name.toLowerCase()}`, name] as const)),
  );
  const sole = roles.length === 1 ? roles[0]?.name : undefined;
  return (labels) =>
    keys.map((key) => names.get(`${key}=${labelOf(labels, key)?.toLowerCase()}`)).find(Boolean) ?? sole;
}
