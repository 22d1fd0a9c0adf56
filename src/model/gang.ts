import { isPending, type Pod } from "./pod.js";
import type { Amounts } from "./quantity.js";

/** Node label keys. */
export interface Constraint {
  /** All of the group's pods share one domain of this level. */
  readonly required?: string | undefined;
  /** They share as few domains of this level as they can. */
  readonly preferred?: string | undefined;
  /** Its domain of the required level holds no other pod of this family, whichever comes first. */
  readonly exclusiveAmong?: Family | undefined;
}

/** The pods that have a label, in one namespace or in all. */
export interface Family {
  readonly label: string;
  readonly namespace?: string;
  /** A pod with another value for this label is not of the family. */
  readonly sharing?: { readonly key: string; readonly value: string } | undefined;
}

/** Every workload format becomes a tree of these. A group starts with its minimum or not at all. */
export interface Group extends Constraint {
  readonly name: string;
  /** In rank order; running members too. */
  readonly members: readonly Pod[];
  readonly children: readonly Group[];
  /** Counted over its own members and those of its children. */
  readonly minPods: number;
  readonly minChildren: number;
  /** It starts after its parent, if there is room, and never counts towards the parent's minimum. */
  readonly extra?: boolean | undefined;
  /** The id under which its pods are reported, for a group that is a gang in its own format. */
  readonly gang?: string | undefined;
}

export interface Gang {
  /** `namespace/name`. */
  readonly id: string;
  readonly root: Group;
  /** The levels of the topology that it names, widest first. */
  readonly levels?: readonly string[] | undefined;
  /** Replaces its members' priority in the queue. */
  readonly priority?: number | undefined;
  /** Replaces any other priority in the order of the queue, and nowhere else. */
  readonly queuePriority?: number | undefined;
  readonly minResources?: Amounts | undefined;
  /** How long its members may take to be bound once it is placed. */
  readonly timeoutMs?: number | undefined;
  /** Why it cannot be tried at all. */
  readonly blocked?: Block | undefined;
}

export interface Block {
  /**
   * `incomplete`: something that it needs does not exist yet. `unsupported`: it asks for what cannot be honoured.
   * `over-quota`: a ResourceQuota keeps its pods from being created.
   */
  readonly code: "incomplete" | "unsupported" | "over-quota";
  readonly message: string;
}

/** A group of members or of children, which needs them all unless told otherwise. */
export function group(name: string, parts: Partial<Group>): Group {
  const { members = [], children = [] } = parts;
  return {
    ...parts,
    name,
    members,
    children,
    minPods: parts.minPods ?? members.length,
    minChildren: parts.minChildren ?? children.filter((child) => !child.extra).length,
  };
}

export function groupsOf(root: Group): Group[] {
  return [root, ...root.children.flatMap(groupsOf)];
}

export function membersOf(root: Group): readonly Pod[] {
  return root.children.length === 0 ? root.members : groupsOf(root).flatMap((inner) => inner.members);
}

export function isConstrained({ required, preferred }: Constraint): boolean {
  return required !== undefined || preferred !== undefined;
}

export function mapGroups(root: Group, change: (group: Group) => Group): Group {
  return change({ ...root, children: root.children.map((child) => mapGroups(child, change)) });
}

/** The gang as if none of it ran yet. */
export function afresh(gang: Gang): Gang {
  const unbind = (pod: Pod): Pod => (isPending(pod) ? pod : { ...pod, nodeName: undefined });
  return { ...gang, root: mapGroups(gang.root, (inner) => ({ ...inner, members: inner.members.map(unbind) })) };
}

/** Says why the group lacks the members to start, or returns undefined if it has them. */
export function missingMembers(root: Group): string | undefined {
  return muster(root).lack;
}

function muster(inner: Group): { pods: number; lack: string | undefined } {
  const mustered = inner.children.filter((child) => !child.extra).map(muster);
  const complete = mustered.filter((child) => child.lack === undefined);
  const pods = complete.reduce((sum, child) => sum + child.pods, inner.members.length);
  if (complete.length < inner.minChildren) {
    const lack = mustered.length === inner.minChildren ? mustered.find((child) => child.lack)?.lack : undefined;
    return {
      pods,
      lack: lack ?? `${inner.name} needs ${inner.minChildren} subgroups and has ${complete.length} complete`,
    };
  }
  return { pods, lack: pods < inner.minPods ? `${inner.name} needs ${inner.minPods} pods and has ${pods}` : undefined };
}

/** Adds a constraint to the group, or wraps the group in it where the two would clash. */
export function constrain(inner: Group, constraint: Constraint): Group {
  if (!isConstrained(constraint)) return inner;
  return collapse(group(inner.name, { ...constraint, children: [{ ...inner, extra: false }], extra: inner.extra }));
}

/** Merges a group with its only child if nothing is lost, so that a gang that is really flat is seen to be. */
export function collapse(outer: Group): Group {
  const [child] = outer.children;
  if (!child || outer.children.length > 1 || outer.members.length > 0 || child.extra) return outer;
  if (outer.minChildren !== 1 && (outer.minChildren > 1 || child.minPods + child.minChildren > 0)) return outer;
  const clashes = (key: "required" | "preferred"): boolean => !!outer[key] && !!child[key] && outer[key] !== child[key];
  if (clashes("required") || clashes("preferred") || (outer.exclusiveAmong && child.exclusiveAmong)) return outer;
  return {
    ...outer,
    members: child.members,
    children: child.children,
    minPods: Math.max(outer.minPods, child.minPods),
    minChildren: child.minChildren,
    required: outer.required ?? child.required,
    preferred: outer.preferred ?? child.preferred,
    exclusiveAmong: outer.exclusiveAmong ?? child.exclusiveAmong,
  };
}
