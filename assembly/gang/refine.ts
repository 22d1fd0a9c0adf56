// A placement that will be used gets a search for fewer domains: down to the preferred level first, and then below it.
import { Verdict } from "../../src/kernel/codes";
import { WHOLE_CLUSTER } from "../hierarchy";
import { assigner } from "./assign";
import { budget } from "./budget";
import { candidates } from "./candidates";
import { tightnessOf } from "./choice";
import { Draft } from "./draft";
import { gang } from "./gang";
import { narrowGreedily } from "./greedy";
import { plan } from "./plan";
import { Problem } from "./problem";
import { room } from "./room";
import { Goal } from "./sweep";

// Beyond these sizes an exact search for fewer domains rarely ends, and easy gangs must stay fast.
const MAX_IMPROVED_PODS = 64;
const MAX_IMPROVED_NODES = 64;
const IMPROVEMENT_STEPS = 20000;
const ANY_TIGHTNESS = Infinity;

/** Improves the draft if possible, and returns its score: the fewest domains not ruled out, over those that it uses. */
export function refine(draft: Draft): f64 {
  const problem = draft.problem;
  plan.begin(problem);
  if (problem.root.pods == 0) return 1;
  room.describe();
  const costBefore = draft.cost;
  const optimal = improve(draft);
  if (problem.root.depth < gang.tree.hostLevel) packInnerLevels(draft, problem.isFlat && draft.cost == costBefore);
  return optimal ? 1 : scoreOf(draft);
}

/** Returns whether the draft is now known to use the fewest domains, down to the preferred level. */
function improve(draft: Draft): bool {
  const problem = draft.problem;
  const enclosing = draft.enclosingDomains();
  const widest = min(gang.tree.levelOf(enclosing[0]), problem.root.depth);
  // Like pods on the largest children of one domain cannot be bettered, unless other children suit them better.
  if (problem.isFlat && widest + 1 >= problem.root.depth && draft.penalty <= leastPenalty(problem)) return true;
  if (problem.root.pods > MAX_IMPROVED_PODS) return false;
  keepGrantedPreferences(problem, enclosing);
  return searchLevels(problem.isFlat ? widest : problem.root.depth, widest, draft, ANY_TIGHTNESS);
}

/** The inner levels rank below the enclosing domain's tightness, so that is settled first, and then kept. */
function packInnerLevels(draft: Draft, isCover: bool): void {
  const tree = gang.tree;
  const problem = draft.problem;
  const isSmall = problem.root.pods <= MAX_IMPROVED_PODS;
  // The searches take a node's penalty as fixed, so they would undo what the pods prefer of each other.
  if (problem.hasMovingPreferences || (isCover && !isSmall)) return;
  const enclosing = draft.enclosingDomains();
  // A cover among the hosts of one parent is exact.
  if (isCover && tree.levelOf(enclosing[0]) + 1 >= tree.hostLevel) return;
  keepGrantedPreferences(problem, enclosing);
  if (isSmall && !isCover) tighten(draft);
  // A cover has tried the inner domains already, and a gang that spans several of the preferred level fits in none.
  const mayNarrow = !isCover && tree.levelOf(enclosingDomain(draft)) == problem.root.depth;
  if (mayNarrow) narrowGreedily(draft, enclosingDomain(draft));
  if (!isSmall) return;

  const domain = enclosingDomain(draft);
  problem.refreshTallies();
  problem.countsInnerCost = true;
  searchLevels(mayNarrow ? tree.hostLevel : tree.levelOf(domain), tree.levelOf(domain), draft, tightnessOf(domain));
  problem.countsInnerCost = false;
}

/** The narrowest domain around the gang that is not at an inner level. */
function enclosingDomain(draft: Draft): i32 {
  return gang.tree.ancestorAt(draft.enclosingDomains()[0], draft.problem.root.depth);
}

/** Moves the gang to a tighter domain that serves it as well, which the greedy attempt may have failed to fill. */
function tighten(draft: Draft): void {
  const problem = draft.problem;
  const domain = enclosingDomain(draft);
  const outer = budget.limit(IMPROVEMENT_STEPS / 4);
  assigner.forget();
  candidates.collect(gang.tree.levelOf(domain), true);
  let tightness = tightnessOf(domain);
  for (let bound = candidates.take(); bound; bound = candidates.take()) {
    if (bound.slots >= tightness || problem.cost(bound.domainCost, bound.penalty, 0) > draft.cost) continue;
    if (!maySearch(bound.domain)) break;
    // The search looks for a lower cost, and here an equal one will do.
    draft.penalty++;
    if (assigner.search(bound.domain, Goal.Best, draft) == Verdict.Placed) tightness = bound.slots;
    else draft.penalty--;
  }
  budget.resume(outer);
}

function maySearch(domain: i32): bool {
  const nodes = gang.tree.nodeCount(domain);
  return nodes <= MAX_IMPROVED_NODES && budget.spend(nodes);
}

/** Fewer domains for the gang must not cost a subgroup a preference that it has been granted. */
function keepGrantedPreferences(problem: Problem, enclosing: StaticArray<i32>): void {
  for (let i = 1; i < problem.scopes.length; i++) {
    const part = problem.scopes[i].part;
    problem.scopes[i].level = max(part.required, min(part.preferred, gang.tree.levelOf(enclosing[i])));
  }
}

/**
 * Narrow domains are quick to search, and the widest level, which contains them all, is what proves the result.
 * Returns whether the search of the last level was complete.
 */
function searchLevels(narrowest: i32, widest: i32, draft: Draft, tightness: f64): bool {
  assigner.forget();
  const outer = budget.limit(IMPROVEMENT_STEPS);
  let complete = true;
  for (let level = narrowest; level >= widest; level--) {
    const afterLevel = budget.limit(level > widest ? IMPROVEMENT_STEPS / 4 : IMPROVEMENT_STEPS);
    complete = searchLevel(level, draft, tightness);
    budget.resume(afterLevel);
    if (min(gang.tree.levelOf(draft.enclosingDomains()[0]), draft.problem.countedDepth) == level) break;
  }
  budget.resume(outer);
  return complete;
}

function searchLevel(level: i32, draft: Draft, tightness: f64): bool {
  let complete = true;
  candidates.collect(level, true);
  for (let bound = candidates.take(null, draft.cost); bound; bound = candidates.take(null, draft.cost)) {
    if (tightness != ANY_TIGHTNESS && bound.slots != tightness) continue;
    if (!maySearch(bound.domain)) return false;
    if (assigner.search(bound.domain, Goal.Best, draft) == Verdict.GaveUp || budget.exhausted) complete = false;
  }
  return complete;
}

function leastPenalty(problem: Problem): f64 {
  problem.refreshTallies();
  return <f64>problem.root.pods * problem.penaltyAt(problem.batches[0].kind.tally.bestRanks[WHOLE_CLUSTER]);
}

function scoreOf(draft: Draft): f64 {
  const root = draft.problem.root;
  const domain = enclosingDomain(draft);
  const totals = new StaticArray<f64>(room.measures);
  room.surveySlots(domain);
  room.addScope(totals, 0, root, 1);
  let fewest = 0;
  let used = 0;
  for (let level = gang.tree.levelOf(domain) + 1; level <= root.depth; level++)
    fewest += room.fewestDomains(domain, level, totals);
  for (let i = 0; i < draft.hosts.length; i++) plan.open(draft.hosts[i]);
  for (let level = gang.tree.levelOf(domain) + 1; level <= root.depth; level++) used += plan.used[level];
  for (let i = 0; i < draft.hosts.length; i++) plan.close(draft.hosts[i]);
  return used == 0 ? 1 : min(1, <f64>fewest / <f64>used);
}
