// Places one lot within a domain.
import { NO_FIT, NONE, RuleKind, SCORE_BITS } from "../../src/kernel/codes";
import { MAX_SLOTS } from "../fit";
import { DislikeRange, Judging, Rules } from "../rules";
import { meritOf, scoreOf } from "../score";
import { settings } from "../settings";
import { Heap } from "../support/heap";
import { budget } from "./budget";
import { cover } from "./cover";
import { Draft } from "./draft";
import { gang } from "./gang";
import { plan } from "./plan";
import { Lot } from "./problem";

const pool = new Array<i32>();
const inOrder = new Heap();
const dislikes = new DislikeRange();

/** On failure the plan is as it was. */
export function placeLot(lot: Lot, domain: i32): bool {
  const tree = gang.tree;
  const kind = lot.kind;
  kind.tally.refresh();
  if (kind.tally.slots[domain] < lot.count) return false;
  budget.spend(lot.count);
  pool.length = 0;
  if (kind.coupled) {
    for (let host = tree.firstHosts[domain]; host < tree.endHosts[domain]; host++) {
      if (kind.tally.slots[host] > 0) pool.push(host);
    }
    return placeCoupled(lot, kind.rules!);
  }

  cover.choose(lot, domain, Infinity);
  if (goesSingly(lot)) {
    for (let i = 0; i < cover.domains.length; i++) pool.push(cover.domains[i]);
    return placeSingly(lot) == lot.count;
  }
  for (shareOutInOrder(); inOrder.length > 0;) {
    const share = inOrder.take();
    for (let pod = <i32>share; pod > 0; pod--) assert(plan.push(lot, <i32>(share >> 32)), "a counted slot was refused");
  }
  return true;
}

/** Drafts a flat problem's lot in a domain that has the slots. Counts mostly decide it, and then no node is touched. */
export function draftLot(draft: Draft, domain: i32): void {
  const lot = draft.problem.lots[0];
  if (goesSingly(lot)) {
    placeLot(lot, domain);
    draft.capture();
    plan.rollBackTo(plan.start);
    return;
  }
  budget.spend(lot.count);
  cover.choose(lot, domain, Infinity);
  draft.lots.length = draft.hosts.length = lot.count;
  shareOutInOrder();
  for (let seat = 0; inOrder.length > 0;) {
    const share = inOrder.take();
    for (const end = seat + <i32>share; seat < end; seat++) {
      draft.lots[seat] = lot;
      draft.hosts[seat] = <i32>(share >> 32);
    }
  }
  for (let i = 0; i < cover.domains.length; i++) if (cover.counts[i] > 0) plan.open(cover.domains[i]);
  draft.spread = plan.spread;
  draft.flaws = cover.flaws;
  for (let i = 0; i < cover.domains.length; i++) if (cover.counts[i] > 0) plan.close(cover.domains[i]);
}

/** Below the preferred level the number of hosts is free, so each pod may take the node that ranks best by then. */
function goesSingly(lot: Lot): bool {
  const rules = lot.kind.rules;
  return lot.scope.depth < gang.tree.hostLevel && (!settings.packs || (rules != null && rules.hasPreferences));
}

/** Leaves each of the cover's hosts in `inOrder`, with its number of pods in the low half. */
function shareOutInOrder(): void {
  cover.shareOut();
  inOrder.clear();
  for (let i = 0; i < cover.domains.length; i++) inOrder.add(((<i64>cover.domains[i]) << 32) | cover.counts[i]);
  inOrder.arrange();
}

/** Pod by pod, on any of these hosts. On failure the plan is as it was. */
export function placeAmong(lot: Lot, hosts: Array<i32>): bool {
  const start = plan.length;
  pool.length = 0;
  for (let i = 0; i < hosts.length; i++) pool.push(hosts[i]);
  if (placeSingly(lot) == lot.count) return true;
  plan.rollBackTo(start);
  return false;
}

/** The first pod of a lot with affinity for itself fixes the domain for all, so other domains get their turn too. */
function placeCoupled(lot: Lot, rules: Rules): bool {
  const start = plan.length;
  while (placeSingly(lot) < lot.count) {
    if (plan.length == start) return false;
    const first = gang.tree.nodeIdOf(plan.hostAt(start));
    plan.rollBackTo(start);
    if (!dropAffinityDomain(rules, first) || budget.exhausted) return false;
  }
  return true;
}

function dropAffinityDomain(rules: Rules, node: i32): bool {
  for (let i = 0; i < rules.rules.length; i++) {
    if (rules.rules[i].kind != RuleKind.Affinity || !rules.rules[i].countsSelf) continue;
    const domains = rules.rules[i].counter.map.domains;
    let kept = 0;
    for (let p = 0; p < pool.length; p++)
      if (domains[gang.tree.nodeIdOf(pool[p])] != domains[node]) pool[kept++] = pool[p];
    pool.length = kept;
    return true;
  }
  return false;
}

/** Returns how many pods it placed. */
function placeSingly(lot: Lot): i32 {
  for (let placed = 0; placed < lot.count; placed++) {
    lot.kind.tally.refresh();
    budget.spend(1 + (pool.length >> 4));
    const host = bestOfPool(lot);
    if (host == NONE) return placed;
    assert(plan.push(lot, host), "a counted slot was refused");
  }
  return lot.count;
}

function bestOfPool(lot: Lot): i32 {
  const tree = gang.tree;
  const tally = lot.kind.tally;
  const rules = lot.kind.rules;
  const hasPreferences = rules != null && rules.hasPreferences;
  dislikes.clear();
  for (let p = 0; hasPreferences && p < pool.length; p++) dislikes.include(rules!.dislike(tree.nodeIdOf(pool[p])));

  let best = NONE;
  let bestPrice = i64.MAX_VALUE;
  for (let p = 0; p < pool.length; p++) {
    const host = pool[p];
    if (tally.bestRanks[host] == NO_FIT) continue;
    const node = tree.nodeIdOf(host);
    let rank = tally.ranking.ranks[node];
    if (hasPreferences) rank = dislikes.withPenalty(rank, rules!.dislike(node));
    let newLevels: i64 = 0;
    for (let domain = tree.ancestorAt(host, lot.scope.depth); domain > 0 && tree.opened[domain] == 0; newLevels++) {
      domain = tree.parents[domain];
    }
    const opensHost = newLevels > 0 && lot.scope.depth == tree.hostLevel;
    const lack = opensHost ? max(0, min(lot.unplaced, MAX_SLOTS) - tally.slots[host]) : 0;
    const price = (((((newLevels << 13) | lack) << 11) | meritOf(rank)) << SCORE_BITS) | scoreOf(rank);
    if (price > bestPrice || (price == bestPrice && host > best) || (rules && rules.check(node, Judging.All) != 0))
      continue;
    best = host;
    bestPrice = price;
  }
  return best;
}
