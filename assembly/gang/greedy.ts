// The first attempt at a gang of unlike pods or nested groups: each group takes the best domain it can, and keeps it.
import { NONE } from "../../src/kernel/codes";
import { meritOf } from "../score";
import { budget } from "./budget";
import { candidates } from "./candidates";
import { Choice } from "./choice";
import { Draft } from "./draft";
import { gang } from "./gang";
import { followerOf, placeLeader } from "./leaders";
import { placeBatch } from "./batches";
import { plan } from "./plan";
import { Batch, Scope } from "./problem";

// Greedy effort grows with the gang, not with the search budget, so that an easy gang of any size is placed.
const TRIAL_STEPS = 1024;
const TRIAL_STEPS_PER_POD = 16;
const LEVEL_STEPS = 2048;
const LEVEL_STEPS_PER_POD = 3;

const best = new Choice();
const outcome = new Choice();
/** A stack of the children still to try, each as a price with the domain in its low bits. */
const options = new Array<i64>();
const DOMAIN_BITS = 24;
let trialEndsAt: i64 = 0;
let smallestFirst = false;

/** Tries the narrowest level first, and keeps the best placement at the first level that has one. */
export function placeGreedily(draft: Draft): bool {
  const root = plan.problem.root;
  best.domainCost = Infinity;
  for (let level = root.depth; level >= root.level && !draft.exists; level--) tryLevel(level, draft);
  return draft.exists;
}

/** Tries the inner levels for a draft that lies in this domain of the preferred level. Only a better one replaces it. */
export function narrowGreedily(draft: Draft, domain: i32): void {
  const depth = plan.problem.root.depth;
  plan.problem.refreshTallies();
  best.setToBound(domain, depth);
  best.domainCost = draft.domainCost;
  best.penalty = draft.penalty;
  best.innerCost = draft.innerCost;
  best.score = -Infinity;
  for (let level = gang.tree.hostLevel; level > depth; level--) tryLevel(level, draft);
}

function tryLevel(level: i32, draft: Draft): void {
  const root = plan.problem.root;
  const enough = budget.spent + LEVEL_STEPS + LEVEL_STEPS_PER_POD * root.pods;
  const lastResortEnds = level == root.level ? budget.spent + budget.left / 8 : 0;
  candidates.collect(level, true);
  while (budget.spent < (draft.exists ? enough : max(enough, lastResortEnds))) {
    const bound = candidates.take(best);
    if (!bound) return;
    tryDomain(bound, false, draft);
    if (bound.beats(best) && plan.problem.batches.length > 1) tryDomain(bound, true, draft);
  }
}

function tryDomain(bound: Choice, reversed: bool, draft: Draft): void {
  const root = plan.problem.root;
  smallestFirst = reversed;
  trialEndsAt = budget.spent + TRIAL_STEPS + TRIAL_STEPS_PER_POD * root.pods;
  budget.spend(1);
  if (!fill(root, bound.domain)) return;
  outcome.copy(bound);
  outcome.domainCost = plan.domainCost;
  outcome.penalty = plan.penalty;
  outcome.innerCost = plan.innerCost;
  if (outcome.beats(best)) {
    best.copy(outcome);
    draft.capture();
  }
  plan.rollBackTo(plan.start);
}

/** Subgroups go before loose pods, which fit in anywhere. `smallestFirst` reverses the order, for a second try. */
function fill(scope: Scope, domain: i32): bool {
  const start = plan.length;
  const placed = smallestFirst
    ? placeBatches(scope, domain, false) && placeChildren(scope, domain)
    : placeChildren(scope, domain) && placeBatches(scope, domain, false);
  if (placed && placeBatches(scope, domain, true)) return true;
  plan.rollBackTo(start);
  return false;
}

function placeBatches(scope: Scope, domain: i32, followers: bool): bool {
  for (let i = 0; i < scope.batches.length; i++) {
    const batch = scope.batches[smallestFirst ? scope.batches.length - 1 - i : i];
    if (batch.kind.follows != followers || batch.unplaced == 0) continue;
    const before = budget.spent;
    const follower: Batch | null = followers ? null : followerOf(batch);
    const placed = follower ? placeLeader(batch, follower, domain) : placeBatch(batch, domain);
    // Pods that are placed one by one cost more steps on a larger cluster, which is no sign of a hard trial.
    trialEndsAt += max(0, budget.spent - before - batch.count);
    if (!placed) return false;
  }
  return true;
}

function placeChildren(scope: Scope, region: i32): bool {
  for (let c = 0; c < scope.children.length; c++) {
    const child = scope.children[c];
    const widest = max(child.level, gang.tree.levelOf(region));
    let level = max(widest, child.part.preferred);
    while (level >= widest && !descend(child, region, level)) level--;
    if (level < widest) return false;
  }
  return true;
}

/** Places the scope in a domain of this level within `domain`. */
function descend(scope: Scope, domain: i32, level: i32): bool {
  const tree = gang.tree;
  plan.problem.refreshTallies();
  if (tree.levelOf(domain) == level)
    return scope.mightFit(domain, level) && scope.mayTake(domain) && fill(scope, domain);

  const base = options.length;
  for (let child = tree.firstChildren[domain], end = tree.endChild(domain); child < end; child++) {
    if (!scope.mightFit(child, level) || !scope.keepsAnchors(child)) continue;
    if (tree.levelOf(child) < level || scope.mayTake(child))
      options.push((priceOf(scope, child) << DOMAIN_BITS) | child);
  }
  let placed = false;
  while (!placed && options.length > base && budget.spent < trialEndsAt) {
    placed = descend(scope, takeCheapest(base), level);
    if (!placed) budget.spend(1 + ((options.length - base) >> 5));
  }
  options.length = base;
  return placed;
}

const MAX_SIZE: i64 = (1 << 24) - 1;

/** The cheapest domain is one that the gang uses already, then the tightest that fits all its pods, then the largest. */
function priceOf(scope: Scope, domain: i32): i64 {
  const size = min(<i64>scope.slotsIn(domain), MAX_SIZE);
  const tier: i64 = gang.tree.opened[domain] > 0 ? 0 : fitsAllUnplaced(domain) ? 1 : 2;
  const merit = <i64>meritOf(scope.needs[0].kind.tally.bestRanks[domain]);
  if (tier == 2) return (tier << 35) | ((MAX_SIZE - size) << 11) | merit;
  return (tier << 35) | (merit << 24) | size;
}

function fitsAllUnplaced(domain: i32): bool {
  const needs = plan.problem.root.needs;
  let load: f64 = 0;
  for (let i = 0; i < needs.length && load <= 1; i++) {
    const kind = needs[i].kind;
    if (kind.unplaced > 0) load += <f64>kind.unplaced / <f64>kind.tally.slots[domain];
  }
  return load <= 1;
}

function takeCheapest(base: i32): i32 {
  let cheapest = NONE;
  for (let i = base; i < options.length; i++) if (cheapest == NONE || options[i] < options[cheapest]) cheapest = i;
  const domain = (<i32>options[cheapest]) & ((1 << DOMAIN_BITS) - 1);
  options[cheapest] = options[options.length - 1];
  options.pop();
  return domain;
}
