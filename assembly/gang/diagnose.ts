// A refusal says what stands in the way of a problem that was not solved.
import { NONE, Obstacle, Verdict } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { WHOLE_CLUSTER } from "../hierarchy";
import { output } from "../support/tape";
import { gang, Part } from "./gang";
import { Need, Problem, Scope } from "./problem";
import { looseSlots } from "./room";
import { mostUnderOwnRules } from "./solve";

/** Writes why `subject`, the gang or the optional part of it that this problem would have started, has to wait. */
export function writeRefusal(subject: Part, verdict: Verdict, problem: Problem): void {
  problem.refreshTallies();
  output.int(subject.index);
  output.int(verdict);
  for (let i = 0; i < problem.scopes.length; i++) {
    const part = problem.scopes[i].part;
    const tree = gang.tree;
    if (
      part.anchor == NONE ||
      (tree.levelOf(part.anchor) >= part.required && tree.labelled[tree.ancestorAt(part.anchor, part.required)])
    )
      continue;
    output.int(Obstacle.AnchorsApart);
    output.int(part.index);
    return;
  }
  if (!blameWithin(problem.root, WHOLE_CLUSTER)) {
    writeShortage(Obstacle.NotTogether, problem.root, closestDomain(problem.root, WHOLE_CLUSTER));
  }
}

/** Blames the innermost scope that has no room even with the region to itself. */
function blameWithin(scope: Scope, region: i32): bool {
  if (scope.part.anchor != NONE) region = max(region, gang.tree.ancestorAt(scope.part.anchor, scope.part.required));
  for (let c = 0; c < scope.children.length; c++) if (blameWithin(scope.children[c], region)) return true;
  const closest = closestDomain(scope, region);
  if (closest != NONE && fractionThatFits(scope, closest) >= 1) return false;
  writeShortage(Obstacle.NoRoom, scope, closest);
  return true;
}

/** The domain open to the scope in which most of its pods fit, or NONE. */
function closestDomain(scope: Scope, region: i32): i32 {
  const tree = gang.tree;
  let closest = NONE;
  let most: f64 = -1;
  for (
    let domain = tree.firstAt(region, scope.part.required), end = tree.endAt(region, scope.part.required);
    domain < end;
    domain++
  ) {
    const scarcest = scarcestNeed(scope, domain);
    const fraction = <f64>scarcest.kind.tally.slots[domain] / <f64>scarcest.count;
    if (fraction <= most || !scope.mayTake(domain)) continue;
    closest = domain;
    most = fraction;
  }
  return closest;
}

function scarcestNeed(scope: Scope, domain: i32): Need {
  let scarcest = scope.needs[0];
  for (let i = 1; i < scope.needs.length; i++) {
    const need = scope.needs[i];
    if (<i64>need.kind.tally.slots[domain] * scarcest.count < <i64>scarcest.kind.tally.slots[domain] * need.count)
      scarcest = need;
  }
  return scarcest;
}

function slotsFor(need: Need, domain: i32): i32 {
  return min(need.kind.tally.slots[domain], mostUnderOwnRules(need.kind));
}

function fractionThatFits(scope: Scope, domain: i32): f64 {
  const need = scarcestNeed(scope, domain);
  return <f64>slotsFor(need, domain) / <f64>need.count;
}

function writeShortage(obstacle: Obstacle, scope: Scope, domain: i32): void {
  const need = scarcestNeed(scope, max(domain, WHOLE_CLUSTER));
  let role = scope.part.index;
  while (gang.parts[role].kind != need.kind || gang.parts[role].wanted == 0) role++;
  output.int(obstacle);
  output.int(scope.part.index);
  output.int(scope.pods);
  output.int(role);
  output.int(need.count);
  output.int(domain);
  output.int(domain == NONE ? 0 : slotsFor(need, domain));
  output.int(domain == NONE ? 0 : slotsLostToZones(need, domain));
  need.kind.entry.causes().writeCensus(need.kind.rules);
}

/** How many more pods the domain would take if only the nodes' totals counted, up to the number needed. */
function slotsLostToZones(need: Need, domain: i32): i32 {
  const tree = gang.tree;
  const kind = need.kind;
  if (cluster.traits == 0 || kind.coupled) return 0;
  const missing = need.count - kind.tally.slots[domain];
  let lost = 0;
  for (let host = tree.firstHosts[domain]; host < tree.endHosts[domain] && lost < missing; host++) {
    lost += looseSlots(kind, tree.nodeOf(host)) - kind.tally.slots[host];
  }
  return max(0, min(lost, missing));
}
