// A problem is solved greedily first, and by exact search if that fails.
import { NONE, Verdict } from "../../src/kernel/codes";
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
const RESTART_STEPS = 8192;
/** The steps that go to restarts, for each that goes to the first order. */
const RESTART_SHARE = 2;
/** The sweep recurses once for each pod. */
const MAX_EXACT_PODS = 16384;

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
  if (problem.hasSubgroupPreferences) {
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
  for (let bound = candidates.take(); bound; bound = candidates.take()) undecided.push(bound.domain);
  if (undecided.length > 0 && problem.root.pods > MAX_EXACT_PODS) return Verdict.GaveUp;

  let proved = true;
  // An early choice that is wrong can take the whole budget to undo, so between the turns come short ones in other orders.
  const mayRestart = problem.scopes.length > 3;
  let restartsEnd: i64 = 0;
  for (let slice: i64 = FIRST_SLICE_STEPS, round = 0; undecided.length > 0; round++) {
    const isRestart = budget.spent < restartsEnd;
    const before = budget.spent;
    let kept = 0;
    for (let i = 0; i < undecided.length; i++) {
      const outer = budget.limit(
        isRestart ? RESTART_STEPS : undecided.length == 1 && !mayRestart ? budget.left : slice,
      );
      const verdict = assigner.search(undecided[i], Goal.First, draft, isRestart ? round : 0);
      const ranOut = budget.exhausted;
      budget.resume(outer);
      if (verdict == Verdict.Placed) return verdict;
      if (verdict == Verdict.CannotFit) continue;
      if (!budget.spend(gang.tree.nodeCount(undecided[i]))) return verdict;
      if (ranOut) undecided[kept++] = undecided[i];
      else proved = false;
    }
    undecided.length = kept;
    if (isRestart) continue;
    if (mayRestart && slice > RESTART_STEPS) restartsEnd = budget.spent + RESTART_SHARE * (budget.spent - before);
    slice *= 3;
  }
  return proved ? Verdict.CannotFit : Verdict.GaveUp;
}
