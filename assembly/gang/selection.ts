// A selection says which pending members to try: the groups that are active, and how many pods each role wants placed.
import { NONE } from "../../src/kernel/codes";
import { gang, Part } from "./gang";

/** Lets every role offer all of its members that still wait. */
export function liftCaps(): void {
  for (let i = 0; i < gang.parts.length; i++) gang.parts[i].cap = gang.parts[i].pending - gang.parts[i].placed;
  checkMinimums();
}

/** Works out which groups can reach their minimum under the caps. */
export function checkMinimums(): void {
  for (let i = gang.parts.length - 1; i >= 0; i--) {
    const part = gang.parts[i];
    let subgroups = 0;
    part.mostPods = part.bound + part.placed + part.cap;
    for (let c = 0; c < part.children.length; c++) {
      const child = part.children[c];
      if (!child.satisfiable || child.extra) continue;
      part.mostPods += child.mostPods;
      subgroups += i32(!child.kind);
    }
    part.satisfiable = subgroups >= part.minChildren && part.mostPods >= part.minPods;
  }
}

/** Selects the first members, in queue order and within the caps, that make up the gang's minimum. */
export function selectMinimum(): void {
  deselect(gang.root);
  activate(gang.root);
}

export function deselect(part: Part): void {
  for (let i = part.index; i < part.end; i++) {
    gang.parts[i].active = false;
    gang.parts[i].wanted = 0;
  }
}

/** Adds the first `members` of the queue, each with whatever its groups need to start. */
export function selectFirst(members: i32): void {
  const queue = gang.queue;
  const passed = new StaticArray<i32>(gang.parts.length);
  for (let run = 0; run < queue.length && members > 0; run += 2) {
    const role = gang.parts[queue[run]];
    const upTo = min(queue[run + 1], passed[role.index] + members);
    members -= upTo - passed[role.index];
    passed[role.index] = upTo;
    if (isReachable(role, null)) select(role, upTo);
  }
}

/** Selects the role's first `upTo` members. Returns the widest part that becomes active with them. */
export function select(role: Part, upTo: i32): Part {
  const started = activateAncestors(role);
  role.wanted = max(role.wanted, upTo - role.placed);
  return started;
}

/** Whether the role's members can start and, given a group, count towards that group's minimum. */
export function isReachable(role: Part, within: Part | null): bool {
  for (let part: Part | null = role; part && part != within; part = part.parent) {
    if (!part.satisfiable || part.refused || (within && part.extra)) return false;
  }
  return true;
}

export function selectedPods(): i32 {
  let pods = 0;
  for (let i = 0; i < gang.parts.length; i++) pods += gang.parts[i].wanted;
  return pods;
}

function activateAncestors(part: Part): Part {
  const parent = part.parent;
  const widest = parent && !parent.active ? activateAncestors(parent) : part;
  if (!part.kind && !part.active) activate(part);
  return widest;
}

function activate(group: Part): void {
  group.active = true;
  let missing = group.minChildren;
  // Subgroups with running members go first: they need the fewest new pods.
  for (let pass = 0; pass < 2; pass++) {
    for (let c = 0; c < group.children.length && missing > 0; c++) {
      const child = group.children[c];
      if (child.kind || child.extra || child.active || !child.satisfiable) continue;
      if (pass == 0 && child.anchor == NONE) continue;
      activate(child);
      missing--;
    }
  }
  if (group.minPods > podsOf(group)) addMembers(group);
}

function addMembers(group: Part): void {
  const queue = gang.queue;
  if (group.children.length == 1 && group.children[0].kind) {
    group.children[0].wanted += group.minPods - podsOf(group);
    return;
  }
  for (let c = 0; c < group.children.length && group.minPods > podsOf(group); c++) {
    const child = group.children[c];
    if (!child.kind && !child.active && !child.extra && child.satisfiable && child.anchor != NONE) activate(child);
  }
  let missing = group.minPods - podsOf(group);
  for (let run = 0; run < queue.length && missing > 0; run += 2) {
    if (queue[run] <= group.index || queue[run] >= group.end) continue;
    const role = gang.parts[queue[run]];
    if (role.cap == 0 || !isReachable(role, group)) continue;
    if (activateAncestors(role) != role) missing = group.minPods - podsOf(group);
    const added = max(0, min(missing, min(role.cap, queue[run + 1] - role.placed) - role.wanted));
    role.wanted += added;
    missing -= added;
  }
}

function podsOf(part: Part): i32 {
  let pods = part.bound + part.placed + part.wanted;
  for (let c = 0; c < part.children.length; c++) {
    const child = part.children[c];
    if (child.kind || (child.active && !child.extra)) pods += podsOf(child);
  }
  return pods;
}

/** The next sibling if it is interchangeable with this group. */
export function twinAfter(group: Part): Part | null {
  if (group.kind || group.signature == 0 || group.end == gang.parts.length) return null;
  const next = gang.parts[group.end];
  return next.parent == group.parent && next.signature == group.signature && next.extra == group.extra ? next : null;
}
