// A placement that will be used gets a search for fewer domains.
import { Verdict } from "../../src/kernel/codes";
import { WHOLE_CLUSTER } from "../hierarchy";
import { assigner } from "./assign";
import { budget } from "./budget";
import { candidates } from "./candidates";
import { Draft } from "./draft";
import { gang } from "./gang";
import { plan } from "./plan";
import { Problem } from "./problem";
import { room } from "./room";
import { Goal } from "./sweep";

// Beyond these sizes an exact search for fewer domains rarely ends, and easy gangs must stay fast.
const MAX_IMPROVED_PODS = 64;
const MAX_IMPROVED_NODES = 64;
const IMPROVEMENT_STEPS = 20000;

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
