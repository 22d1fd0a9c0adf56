// A problem is solved greedily first, and by exact search if that fails. A last search then looks for fewer domains.
import { NONE, Verdict } from "../../src/kernel/codes";
import { WHOLE_CLUSTER } from "../hierarchy";
import { assigner } from "./assign";
import { budget } from "./budget";
import { candidates } from "./candidates";
import { Draft } from "./draft";
import { chooseFlat } from "./flat";
import { gang, PodKind } from "./gang";
import { placeGreedily } from "./greedy";
import { draftBatch } from "./batches";
import { plan } from "./plan";
import { Problem } from "./problem";
import { room } from "./room";
import { Goal } from "./sweep";

const FIRST_SLICE_STEPS = 1024;
/** The sweep recurses once for each pod. */
const MAX_EXACT_PODS = 16384;
// Beyond these sizes an exact search for fewer domains rarely ends, and easy gangs must stay fast.
const MAX_IMPROVED_PODS = 64;
const MAX_IMPROVED_NODES = 64;
const IMPROVEMENT_STEPS = 20000;

/** Looks for any placement of the selected members. The plan is left as it was. */
export function solve(draft: Draft): Verdict {
  const problem = draft.problem;
  plan.begin(problem);
  if (problem.root.pods == 0) {
    draft.capture();
    return Verdict.Placed;
  }
  if (problem.isFlat) return solveFlat(draft);
  if (exceedsItsOwnRules(problem)) return Verdict.CannotFit;

  room.describe();
  assigner.forget();
  if (problem.hasInnerPreferences) {
    const outer = budget.limit(budget.left / 4);
    problem.insistOnPreferences(true);
    if (!placeGreedily(draft)) searchExactly(draft);
    problem.insistOnPreferences(false);
    budget.resume(outer);
  }
  return draft.exists || placeGreedily(draft) ? Verdict.Placed : searchExactly(draft);
}

function solveFlat(draft: Draft): Verdict {
  const domain = chooseFlat().domain;
  if (domain == NONE) return Verdict.CannotFit;
  draftBatch(draft, domain);
  return Verdict.Placed;
}

/** Pods that shun each other by zone, say, need a free zone each, which slots summed over nodes do not show. */
function exceedsItsOwnRules(problem: Problem): bool {
  for (let i = 0; i < problem.root.needs.length; i++) {
    if (problem.root.needs[i].count > mostUnderOwnRules(problem.root.needs[i].kind)) return true;
  }
  return false;
}

export function mostUnderOwnRules(kind: PodKind): i32 {
  const rules = kind.rules;
  let most = i32.MAX_VALUE;
  for (let i = 0; rules && kind.coupled && i < rules.rules.length; i++) {
    const counter = rules.rules[i].counter;
    if (!rules.rules[i].excludes || !counter.map.coversAll || !rules.joins.includes(counter)) continue;
    let free = 0;
    for (let domain = 0; domain < counter.counts.length; domain++) free += i32(counter.counts[domain] == 0);
    most = min(most, free);
  }
  return most;
}

const undecided = new Array<i32>();

/** A domain that is hard to rule out must not starve one that has the answer, so all take turns of growing length. */
function searchExactly(draft: Draft): Verdict {
  const problem = draft.problem;
  candidates.collect(problem.root.level, !problem.orderSensitive);
  undecided.length = 0;
  while (candidates.length > 0) undecided.push(candidates.take().domain);
  if (undecided.length > 0 && problem.root.pods > MAX_EXACT_PODS) return Verdict.GaveUp;

  let proved = true;
  for (let slice: i64 = FIRST_SLICE_STEPS; undecided.length > 0; slice *= 3) {
    let kept = 0;
    for (let i = 0; i < undecided.length; i++) {
      const outer = budget.limit(undecided.length == 1 ? budget.left : slice);
      const verdict = assigner.search(undecided[i], Goal.First, draft);
      const ranOut = budget.exhausted;
      budget.resume(outer);
      if (verdict == Verdict.Placed) return verdict;
      if (verdict == Verdict.CannotFit) continue;
      if (!budget.spend(gang.tree.nodeCount(undecided[i]))) return verdict;
      if (ranOut) undecided[kept++] = undecided[i];
      else proved = false;
    }
    undecided.length = kept;
  }
  return proved ? Verdict.CannotFit : Verdict.GaveUp;
}

/** Improves the draft if possible, and returns its score: the fewest domains not ruled out, over those that it uses. */
export function refine(draft: Draft): f64 {
  const problem = draft.problem;
  plan.begin(problem);
  if (problem.root.pods == 0) return 1;
  room.describe();
  return improve(draft) ? 1 : scoreOf(draft);
}

/** Returns whether the draft is now known to use the fewest domains. */
function improve(draft: Draft): bool {
  const tree = gang.tree;
  const problem = draft.problem;
  const enclosing = draft.enclosingDomains();
  const widest = min(tree.levelOf(enclosing[0]), problem.root.depth);
  // Like pods on the largest children of one domain cannot be bettered, unless other children suit them better.
  if (problem.isFlat && widest + 1 >= problem.root.depth && draft.penalty <= leastPenalty(problem)) return true;
  if (problem.root.pods > MAX_IMPROVED_PODS) return false;

  // Fewer domains for the gang must not cost a subgroup a preference that it has been granted.
  for (let i = 1; i < problem.scopes.length; i++) {
    const part = problem.scopes[i].part;
    problem.scopes[i].level = max(part.required, min(part.preferred, tree.levelOf(enclosing[i])));
  }
  assigner.forget();
  const outer = budget.limit(IMPROVEMENT_STEPS);
  let optimal = true;
  // Narrow domains are quick to search, and the widest level, which contains them all, is what proves the result.
  for (let level = problem.isFlat ? widest : problem.root.depth; level >= widest; level--) {
    const afterLevel = budget.limit(level > widest ? IMPROVEMENT_STEPS / 4 : IMPROVEMENT_STEPS);
    optimal = improveAt(level, draft);
    budget.resume(afterLevel);
    if (min(tree.levelOf(draft.enclosingDomains()[0]), problem.root.depth) == level) break;
  }
  budget.resume(outer);
  return optimal;
}

function improveAt(level: i32, draft: Draft): bool {
  const problem = draft.problem;
  let complete = true;
  candidates.collect(level, true);
  while (candidates.length > 0) {
    const bound = candidates.take();
    if (problem.cost(bound.domainCost, bound.penalty) >= draft.cost) continue;
    const nodes = gang.tree.nodeCount(bound.domain);
    if (nodes > MAX_IMPROVED_NODES || !budget.spend(nodes)) return false;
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
  const domain = gang.tree.ancestorAt(draft.enclosingDomains()[0], root.depth);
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
