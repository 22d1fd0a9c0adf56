// A gang's turn: its minimum all or nothing, and then as many more members as there is room for.
import { GangRecord, NONE, Obstacle, Verdict } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { devices } from "../devices/admission";
import { settle } from "../devices/settle";
import { slotsInTotals } from "../fit";
import { WHOLE_CLUSTER } from "../hierarchy";
import { writeAdmission } from "../lone";
import { settings } from "../settings";
import { combine, Memo } from "../support/memo";
import { input, output } from "../support/tape";
import { budget } from "./budget";
import { writeRefusal } from "./diagnose";
import { Draft } from "./draft";
import { gang, Part } from "./gang";
import { plan } from "./plan";
import { Problem } from "./problem";
import { refine } from "./refine";
import { applyRounded } from "./rounded";
import {
  deselect,
  isReachable,
  liftCaps,
  checkMinimums,
  select,
  selectedPods,
  selectFirst,
  selectMinimum,
  twinAfter,
} from "./selection";
import { solve } from "./solve";

const triedCaps = new Memo(1 << 12);
let verdict = Verdict.Placed;

/** Writes a record for each placement and refusal, and one with the score. Returns whether all pods were placed. */
export function placeGang(): bool {
  gang.read();
  budget.start(settings.stepBudget);
  for (let i = 0; i < gang.boundHosts.length; i++) plan.open(gang.boundHosts[i]);

  let score: f64 = 0;
  const draft = meetsMinResources() ? solveStart() : null;
  if (draft) {
    score = refine(draft);
    if (!apply(draft)) refuse(gang.root);
    else if (plan.length < gang.pendingPods) placeRemainder();
  }
  const complete = plan.length == gang.pendingPods;
  output.int(GangRecord.End);
  output.amount(score);
  output.amount(<f64>budget.spent);
  plan.commit();
  for (let i = 0; i < gang.boundHosts.length; i++) plan.close(gang.boundHosts[i]);
  return complete;
}

/** Coscheduling checks `minResources` first, against what is free on all nodes together. */
function meetsMinResources(): bool {
  let met = true;
  for (let i = input.int(); i > 0; i--) {
    const resource = input.int();
    const wanted = input.amount();
    let free: f64 = 0;
    for (let id = 0; id < cluster.nodes.length && free < wanted; id++)
      free += max(0, cluster.nodes[id].state[resource]);
    if (!met || free >= wanted) continue;
    met = false;
    output.int(GangRecord.Refusal);
    output.int(0);
    output.int(Verdict.CannotFit);
    output.int(Obstacle.MinResources);
    output.int(resource);
    output.amount(free);
  }
  return met;
}

function attempt(steps: i64): Draft | null {
  const draft = new Draft(new Problem());
  const outer = budget.limit(steps);
  verdict = solve(draft);
  budget.resume(outer);
  return verdict == Verdict.Placed ? draft : null;
}

/** Solves for the minimum and the longest run of further members that fits too, so the domain is chosen for them all. */
function solveStart(): Draft | null {
  liftCaps();
  selectMinimum();
  const minimum = selectedPods();
  selectFirst(gang.pendingPods);
  const elastic = selectedPods() > minimum || hasOptionalGroups();
  let draft = attempt(elastic ? budget.left / 4 : budget.left);
  if (draft) return draft;

  if (elastic) draft = solveMinimum();
  if (!draft) {
    liftCaps();
    selectMinimum();
    refuse(gang.root);
    return null;
  }
  const caps = capsOfRoles();
  let fitting = 0;
  for (let failing = gang.pendingPods, pods = selectedPods(); failing - fitting > 1;) {
    const members = (fitting + failing) >> 1;
    reselect(caps, members);
    const larger: Draft | null = selectedPods() == pods ? draft : attempt(budget.left / 8);
    if (larger) {
      draft = larger;
      fitting = members;
      pods = selectedPods();
    } else {
      failing = members;
    }
  }
  reselect(caps, fitting);
  return draft;
}

/** With optional groups, the first minimum that is selected may be every member, though a smaller one exists. */
function hasOptionalGroups(): bool {
  for (let i = 0; i < gang.parts.length; i++) {
    const children = gang.parts[i].children;
    let subgroups = 0;
    for (let c = 0; c < children.length; c++) subgroups += i32(!children[c].kind);
    if (subgroups > gang.parts[i].minChildren) return true;
  }
  return false;
}

/** The most slots that the role has in any one domain of the narrowest level that is required around the role. */
function mostSlots(role: Part): i32 {
  const tree = gang.tree;
  const tally = role.kind!.tally;
  let level = 0;
  for (let part: Part | null = role; part; part = part.parent) level = max(level, part.required);
  tally.refresh();
  if (level == tree.hostLevel) return tally.mostOnNode[WHOLE_CLUSTER];
  let most = 0;
  for (let domain = tree.levelStarts[level]; domain < tree.levelStarts[level + 1] && most < role.cap; domain++) {
    most = max(most, tally.slots[domain]);
  }
  return most;
}

function capsOfRoles(): StaticArray<i32> {
  const caps = new StaticArray<i32>(gang.parts.length);
  for (let i = 0; i < caps.length; i++) caps[i] = gang.parts[i].cap;
  return caps;
}

function restoreCaps(caps: StaticArray<i32>): void {
  for (let i = 0; i < caps.length; i++) gang.parts[i].cap = caps[i];
  checkMinimums();
}

function reselect(caps: StaticArray<i32>, members: i32): void {
  restoreCaps(caps);
  selectMinimum();
  liftCaps();
  selectFirst(members);
}

let gaveUp = false;

function solveMinimum(): Draft | null {
  triedCaps.clear();
  gaveUp = false;
  // A role cannot offer more members than it has slots for, unless other pods can make room for it.
  const trustSlots = !plan.problem.orderSensitive;
  for (let i = 0; trustSlots && i < gang.parts.length; i++) {
    if (gang.parts[i].kind) gang.parts[i].cap = min(gang.parts[i].cap, mostSlots(gang.parts[i]));
  }
  const draft = solveWithinCaps(0);
  verdict = gaveUp ? Verdict.GaveUp : Verdict.CannotFit;
  return draft;
}

const MAX_CAPS_DEPTH = 4096;

/** If the first members that make a minimum do not fit, any others that do have fewer of some role: try each. */
function solveWithinCaps(depth: i32): Draft | null {
  let key: u64 = 0;
  for (let i = 0; i < gang.parts.length; i++) key = combine(key, gang.parts[i].cap);
  budget.spend(gang.parts.length);
  checkMinimums();
  if (!gang.root.satisfiable || triedCaps.visited(key, 0)) return null;
  if (depth > 0 && (budget.exhausted || depth > MAX_CAPS_DEPTH)) {
    gaveUp = true;
    return null;
  }
  selectMinimum();
  let draft = attempt(depth == 0 ? (3 * budget.left) / 4 : budget.left / 4);
  if (draft) return draft;
  if (verdict == Verdict.GaveUp) gaveUp = true;

  const caps = capsOfRoles();
  for (let i = gang.parts.length - 1; i > 0; i--) {
    const role = gang.parts[i];
    if (role.wanted == 0 || hasActiveTwin(role)) continue;
    capWithTwins(role, role, role.wanted - 1);
    draft = solveWithinCaps(depth + 1);
    if (draft || (gaveUp && budget.exhausted)) return draft;
    restoreCaps(caps);
    selectMinimum();
  }
  return null;
}

/** Of interchangeable groups it is enough to drop the last one selected, and never to bring in a later one instead. */
function hasActiveTwin(role: Part): bool {
  for (let group: Part | null = role.parent; group; group = group!.parent) {
    const twin = twinAfter(group);
    if (twin && twin.active) return true;
  }
  return false;
}

function capWithTwins(role: Part, within: Part, cap: i32): void {
  const group = within.parent;
  if (!group) {
    role.cap = min(role.cap, cap);
    return;
  }
  capWithTwins(role, group, cap);
  for (let twin = twinAfter(group); twin; twin = twinAfter(twin!)) {
    const counterpart = gang.parts[twin.index + role.index - group.index];
    counterpart.cap = min(counterpart.cap, cap);
  }
}

/** Members after the first that did not fit may be smaller, or belong elsewhere. Each is tried beside those placed. */
function placeRemainder(): void {
  const queue = gang.queue;
  for (let run = 0; run < queue.length; run += 2) {
    const role = gang.parts[queue[run]];
    while (role.placed < queue[run + 1] && isReachable(role, null)) {
      const started = select(role, role.placed + 1);
      const draft = attempt(budget.left / 4);
      if (!draft || !apply(draft)) {
        refuse(started);
        deselect(started);
        started.refused = true;
      }
    }
  }
}

function refuse(subject: Part): void {
  output.int(GangRecord.Refusal);
  writeRefusal(subject, gang.hasClaims && isUndecided() ? Verdict.GaveUp : verdict, new Problem());
}

/** Whether some search for devices has run out of steps. Slots that were counted in an earlier turn may hide one. */
function isUndecided(): bool {
  for (let i = 0; i < gang.kinds.length; i++) {
    const shape = gang.kinds[i].shape;
    for (let id = 0; shape.hasClaims && id < cluster.nodes.length; id++)
      if (shape.filter.allows(id)) slotsInTotals(shape, cluster.nodes[id], gang.pendingPods);
  }
  return devices.wasUndecided;
}

/** Places the draft's pods for good. Each batch's pods go to its roles in turn. */
function apply(draft: Draft): bool {
  if (gang.isRounded) {
    verdict = Verdict.GaveUp;
    return applyRounded(draft);
  }
  plan.begin(draft.problem);
  plan.isFinal = true;
  const turns = new StaticArray<i32>(draft.problem.batches.length);
  for (let i = 0; i < draft.batches.length;) {
    const batch = draft.batches[i];
    const host = draft.hosts[i];
    while (batch.roles[turns[batch.id]].wanted == 0) turns[batch.id]++;
    const role = batch.roles[turns[batch.id]];
    assert(plan.push(batch, host), "a planned pod was refused");
    const count = 1 + plan.repeat(draft.copiesAfter(i, role.wanted - 1));
    i += count;
    role.wanted -= count;
    role.placed += count;
    if (role.anchor == NONE || !gang.tree.contains(role.anchor, host)) role.anchorAt(host);
    output.int(GangRecord.Seats);
    output.int(count);
    output.int(role.index);
    output.int(gang.tree.nodeIdOf(host));
    writeAdmission(batch.kind.shape);
  }
  plan.isFinal = false;
  if (!gang.hasClaims) return true;
  output.int(GangRecord.Devices);
  settle(plan.claimingNodes(null), gang.reachesFar);
  return true;
}
