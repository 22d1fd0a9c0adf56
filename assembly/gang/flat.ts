// A gang of like pods under one constraint. Slot counts decide it exactly, so nothing is placed until the best
// domain is known, and whole subtrees that cannot beat the best so far are never entered.
import { NONE } from "../../src/engine/codes";
import { WHOLE_CLUSTER } from "../hierarchy";
import { meritOf, scoreOf } from "../score";
import { Choice } from "./choice";
import { cover } from "./cover";
import { gang } from "./gang";
import { plan } from "./plan";

const best = new Choice();
const current = new Choice();

/** The best domain for the gang, with its spread and flaws; its `domain` is NONE when the gang fits nowhere. */
export function chooseFlat(): Choice {
  const root = plan.problem.root;
  best.spread = Infinity;
  best.domain = NONE;
  for (let level = root.depth; level >= root.level && best.domain == NONE; level--) {
    if (root.mightFit(WHOLE_CLUSTER, level)) visit(WHOLE_CLUSTER, level);
  }
  return best;
}

function visit(domain: i32, level: i32): void {
  const tree = gang.tree;
  const root = plan.problem.root;
  if (!root.keepsAnchors(domain)) return;
  current.hopeFor(domain, level);
  if (!current.beats(best)) return;
  if (tree.levelOf(domain) == level) {
    if (root.mayTake(domain)) evaluate(domain);
  } else if (tree.levelOf(domain) + 1 == tree.hostLevel && root.part.anchor == NONE && !root.part.claim) {
    visit(bestHost(domain), level);
  } else {
    const tally = root.needs[0].kind.tally;
    const room = level == tree.hostLevel ? tally.mostOnNode : tally.slots;
    for (let child = tree.firstChildren[domain], end = tree.endChild(domain); child < end; child++) {
      if (room[child] >= root.pods) visit(child, level);
    }
  }
}

/** The same order as `Choice.beats`, in one integer, since there are many hosts to compare. */
function bestHost(parent: i32): i32 {
  const root = plan.problem.root;
  const tally = root.needs[0].kind.tally;
  const count = root.pods;
  const slots = tally.slots;
  let host = NONE;
  let bestPrice = i64.MAX_VALUE;
  for (let child = gang.tree.firstChildren[parent], end = gang.tree.endChild(parent); child < end; child++) {
    const rank = tally.bestRanks[child];
    const unaligned = <i64>max(0, count - tally.alignedSlots[child]);
    const fitting = (unaligned << 44) | ((<i64>meritOf(rank)) << 33) | ((<i64>slots[child]) << 20) | scoreOf(rank);
    const price = select<i64>(fitting, i64.MAX_VALUE, slots[child] >= count);
    host = select<i32>(child, host, price < bestPrice);
    bestPrice = min(price, bestPrice);
  }
  return host;
}

function evaluate(domain: i32): void {
  const before = plan.spread;
  if (!cover.choose(plan.problem.lots[0], domain, best.spread - before)) return;
  current.spread = before + cover.spread;
  if (!current.beats(best)) return;
  cover.shareOut();
  current.flaws = cover.flaws;
  if (current.beats(best)) best.copy(current);
}
