// A flat gang has like pods under one constraint. Slot counts decide it exactly, so nothing is placed until the best
// domain is known, and whole subtrees that cannot beat the best so far are never entered.
import { NONE } from "../../src/kernel/codes";
import { WHOLE_CLUSTER } from "../hierarchy";
import { meritOf, scoreOf } from "../score";
import { Bounds, boundsAt } from "./bounds";
import { Choice } from "./choice";
import { cover } from "./cover";
import { gang } from "./gang";
import { plan } from "./plan";

const best = new Choice();
/** By level: room for the figures of the domain being visited, and for the best of its children so far. */
const scratch = new Array<Choice>();
let bounds: Bounds | null = null;
/** Below the level that the gang names, a domain's figures depend on its neighbours too, so they are not remembered. */
let deepestRemembered = 0;

/** The best domain for the gang, with its domain cost and penalty; its `domain` is NONE when the gang fits nowhere. */
export function chooseFlat(): Choice {
  const root = plan.problem.root;
  const aboveHosts = gang.tree.hostLevel - 1;
  best.domainCost = Infinity;
  best.domain = NONE;
  while (scratch.length <= gang.tree.hostLevel) scratch.push(new Choice());
  deepestRemembered = min(root.tightLevel > 0 ? root.tightLevel : root.depth, aboveHosts);
  visitLevel(root.depth);
  // A cover is exact only among the hosts of one parent, so each inner domain that fits the gang is tried by itself.
  if (best.domain != NONE && !plan.problem.hasMovingPreferences) {
    for (let level = aboveHosts; level > root.depth; level--) visitLevel(level);
  }
  for (let level = root.depth - 1; level >= root.level && best.domain == NONE; level--) visitLevel(level);
  return best;
}

function visitLevel(level: i32): void {
  if (!plan.problem.root.mightFit(WHOLE_CLUSTER, level)) return;
  bounds = boundsAt(level);
  visit(WHOLE_CLUSTER, level);
}

/** Returns figures that no domain of the level within `domain` can better. */
function visit(domain: i32, level: i32): Choice {
  const tree = gang.tree;
  const root = plan.problem.root;
  const tally = root.needs[0].kind.tally;
  const table = bounds;
  let bound = scratch[tree.levelOf(domain)];
  if (table && deepestRemembered >= tree.levelOf(domain)) {
    bound = table.choices[domain];
    if (table.stamps[domain] != tally.stamps[domain]) bound.setToBound(domain, level);
    table.stamps[domain] = tally.stamps[domain];
  } else {
    bound.setToBound(domain, level);
  }
  if (bound.domainCost == Infinity || !bound.beats(best)) return bound;

  if (!root.keepsAnchors(domain)) {
    bound.domainCost = Infinity;
  } else if (bound.attained) {
    best.copy(bound);
  } else if (tree.levelOf(domain) == level) {
    evaluate(bound);
  } else if (tree.levelOf(domain) + 1 == tree.hostLevel && root.part.anchor == NONE && !root.part.exclusive) {
    bound.copy(visit(bestHost(domain), level));
  } else {
    const room = level == tree.hostLevel ? tally.mostOnNode : tally.slots;
    bound.domainCost = Infinity;
    for (let child = tree.firstChildren[domain], end = tree.endChild(domain); child < end; child++) {
      if (room[child] < root.pods) continue;
      const inner = visit(child, level);
      if (inner.beats(bound)) bound.copy(inner);
    }
  }
  return bound;
}

/** Hosts are ranked as in `Choice.beats`, but by one integer, since there are many to compare. */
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

/** Replaces a domain's lower bounds by what it really offers, as far as it takes to see whether it is the best. */
function evaluate(choice: Choice): void {
  const batch = plan.problem.batches[0];
  const before = plan.domainCost;
  if (!plan.problem.root.mayTake(choice.domain)) {
    choice.domainCost = Infinity;
    return;
  }
  const finished = cover.chooseDomains(batch, choice.domain, best.domainCost - before);
  choice.domainCost = max(choice.domainCost, before + cover.domainCost);
  if (!finished || !choice.beats(best)) return;
  cover.chooseHosts();
  cover.distribute();
  choice.penalty = cover.penalty;
  if (plan.problem.root.depth < gang.tree.hostLevel) {
    cover.open();
    choice.innerCost = plan.innerCost;
    cover.close();
    // Packing may pass over the domain's best node, so the score is that of the best node that the gang would get.
    choice.score = <f64>batch.count * <f64>scoreOf(batch.kind.tally.bestRanks[cover.domains[0]]);
  }
  choice.attained = true;
  if (choice.beats(best)) best.copy(choice);
}
