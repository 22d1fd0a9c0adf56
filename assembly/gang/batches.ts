// A batch, the like pods of one scope, is placed within a domain: by slot counts if possible, else pod by pod.
import { NO_FIT, NONE, SCORE_BITS } from "../../src/kernel/codes";
import { MAX_SLOTS } from "../fit";
import { DislikeRange, Judging, Rules } from "../rules";
import { meritOf, scoreOf } from "../score";
import { Heap } from "../support/heap";
import { budget } from "./budget";
import { cover } from "./cover";
import { Draft } from "./draft";
import { gang } from "./gang";
import { plan } from "./plan";
import { Batch } from "./problem";

const LACK_BITS = 13;
const eligible = new Array<i32>();
const inOrder = new Heap();
const dislikes = new DislikeRange();

/** Adds the batch's pods to the plan. On failure the plan is as it was. */
export function placeBatch(batch: Batch, domain: i32): bool {
  const kind = batch.kind;
  kind.tally.refresh();
  if (kind.tally.slots[domain] < batch.count) return false;
  budget.spend(batch.count);
  eligible.length = 0;
  if (kind.coupled) {
    addEligible(batch, domain);
    return placeCoupled(batch, kind.rules);
  }

  cover.chooseDomains(batch, domain, Infinity);
  if (goesSingly(batch)) {
    for (let i = 0; i < cover.domains.length; i++) addEligible(batch, cover.domains[i]);
    return placeSingly(batch) == batch.count;
  }
  for (distributeInOrder(); inOrder.length > 0;) {
    const hostAndCount = inOrder.take();
    for (let pod = <i32>hostAndCount; pod > 0; pod--)
      assert(plan.push(batch, <i32>(hostAndCount >> 32)), "a counted slot was refused");
  }
  return true;
}

/** Drafts a flat problem's batch in a domain that has the slots. Where counts decide, no node is touched. */
export function draftBatch(draft: Draft, domain: i32): void {
  const batch = draft.problem.batches[0];
  if (goesSingly(batch)) {
    placeBatch(batch, domain);
    draft.capture();
    plan.rollBackTo(plan.start);
    return;
  }
  budget.spend(batch.count);
  cover.chooseDomains(batch, domain, Infinity);
  draft.batches.length = draft.hosts.length = batch.count;
  distributeInOrder();
  for (let pod = 0; inOrder.length > 0;) {
    const hostAndCount = inOrder.take();
    for (const end = pod + <i32>hostAndCount; pod < end; pod++) {
      draft.batches[pod] = batch;
      draft.hosts[pod] = <i32>(hostAndCount >> 32);
    }
  }
  cover.open();
  draft.domainCost = plan.domainCost;
  draft.penalty = cover.penalty;
  draft.innerCost = plan.innerCost;
  cover.close();
}

/** Below the preferred level, preferences outrank packing. If each pod changes them, slot counts cannot tell how. */
function goesSingly(batch: Batch): bool {
  return batch.scope.depth < gang.tree.hostLevel && batch.kind.hasMovingPreferences;
}

function addEligible(batch: Batch, domain: i32): void {
  for (let host = gang.tree.firstHosts[domain]; host < gang.tree.endHosts[domain]; host++) {
    if (batch.kind.tally.slots[host] > 0) eligible.push(host);
  }
}

/** Leaves each of the cover's hosts in `inOrder`, with its number of pods in the low half. */
function distributeInOrder(): void {
  cover.chooseHosts();
  cover.distribute();
  inOrder.clear();
  for (let i = 0; i < cover.domains.length; i++) inOrder.add(((<i64>cover.domains[i]) << 32) | cover.counts[i]);
  inOrder.arrange();
}

/** Places the batch pod by pod, on any of these hosts. On failure the plan is as it was. */
export function placeAmong(batch: Batch, hosts: Array<i32>): bool {
  const start = plan.length;
  eligible.length = 0;
  for (let i = 0; i < hosts.length; i++) eligible.push(hosts[i]);
  if (placeSingly(batch) == batch.count) return true;
  plan.rollBackTo(start);
  return false;
}

/** The first pod of a batch with affinity for itself fixes the domain for all, so other domains get their turn too. */
function placeCoupled(batch: Batch, rules: Rules | null): bool {
  const start = plan.length;
  while (placeSingly(batch) < batch.count) {
    if (plan.length == start) return false;
    const first = gang.tree.nodeIdOf(plan.hostAt(start));
    plan.rollBackTo(start);
    if (!rules || !dropAffinityDomain(rules, first) || budget.exhausted) return false;
  }
  return true;
}

function dropAffinityDomain(rules: Rules, node: i32): bool {
  for (let i = 0; i < rules.rules.length; i++) {
    if (!rules.rules[i].attracts || !rules.rules[i].countsSelf) continue;
    const domains = rules.rules[i].counter.map.domains;
    let kept = 0;
    for (let p = 0; p < eligible.length; p++)
      if (domains[gang.tree.nodeIdOf(eligible[p])] != domains[node]) eligible[kept++] = eligible[p];
    eligible.length = kept;
    return true;
  }
  return false;
}

/** Places the batch pod by pod on the eligible hosts, and returns how many pods found one. */
function placeSingly(batch: Batch): i32 {
  for (let placed = 0; placed < batch.count;) {
    batch.kind.tally.refresh();
    budget.spend(1 + (eligible.length >> 4));
    const host = bestEligibleHost(batch);
    if (host == NONE) return placed;
    // Pods on other nodes may have taken the devices that this one was counted with.
    if (plan.push(batch, host)) placed++;
    else eligible.splice(eligible.indexOf(host), 1);
  }
  return batch.count;
}

function bestEligibleHost(batch: Batch): i32 {
  const tree = gang.tree;
  const tally = batch.kind.tally;
  const rules = batch.kind.rules;
  const hasPreferences = rules != null && rules.hasPreferences;
  dislikes.clear();
  for (let p = 0; hasPreferences && p < eligible.length; p++)
    dislikes.include(rules!.dislike(tree.nodeIdOf(eligible[p])));

  let best = NONE;
  let bestPrice = i64.MAX_VALUE;
  let bestTieBreak = i64.MAX_VALUE;
  for (let p = 0; p < eligible.length; p++) {
    const host = eligible[p];
    if (tally.bestRanks[host] == NO_FIT) continue;
    const node = tree.nodeIdOf(host);
    let rank = tally.ranking.ranks[node];
    if (hasPreferences) rank = dislikes.withPenalty(rank, rules!.dislike(node));
    let newLevels: i64 = 0;
    for (let domain = tree.ancestorAt(host, batch.scope.depth); domain > 0 && tree.opened[domain] == 0; newLevels++) {
      domain = tree.parents[domain];
    }
    const lack = newLevels > 0 && batch.scope.depth == tree.hostLevel ? lackIn(host, batch) : 0;
    const price = (((newLevels << LACK_BITS) | lack) << 11) | meritOf(rank);
    if (price > bestPrice) continue;
    const tieBreak = (innerPrice(host, batch) << SCORE_BITS) | scoreOf(rank);
    if (price == bestPrice && (tieBreak > bestTieBreak || (tieBreak == bestTieBreak && host > best))) continue;
    if (rules && rules.check(node, Judging.All) != 0) continue;
    best = host;
    bestPrice = price;
    bestTieBreak = tieBreak;
  }
  return best;
}

/** The cheapest host adds the fewest inner domains; then the widest that it adds, and the host, fit the most pods. */
function innerPrice(host: i32, batch: Batch): i64 {
  const tree = gang.tree;
  let added: i64 = 0;
  let widest = host;
  for (let domain = host; tree.levelOf(domain) > batch.scope.depth && tree.opened[domain] == 0; added++) {
    widest = domain;
    domain = tree.parents[domain];
  }
  return added == 0 ? 0 : (((added << LACK_BITS) | lackIn(widest, batch)) << LACK_BITS) | lackIn(host, batch);
}

/** How many of the batch's remaining pods the domain has no slot for. */
function lackIn(domain: i32, batch: Batch): i64 {
  return max(0, min(batch.unplaced, MAX_SLOTS) - batch.kind.tally.slots[domain]);
}
