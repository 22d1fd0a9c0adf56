// A cover fits like pods into as few domains as possible, level by level from the widest, without placing any.
import { NONE, SCORE_BITS } from "../../src/kernel/codes";
import { meritOf, penaltyOf, scoreOf } from "../score";
import { Heap } from "../support/heap";
import { Tally } from "../tally";
import { bestSlots } from "./best-slots";
import { gang } from "./gang";
import { plan } from "./plan";
import { Batch } from "./problem";

const INDEX_BITS = 20;
const INDEX_MASK = (1 << INDEX_BITS) - 1;
const COARSE_RANK_BITS = 23;
/** How many of the last and smallest domains taken are reconsidered. */
const EXCHANGES = 8;

class Cover {
  /** The chosen domains at the level reached; in the end, host domains. */
  domains: Array<i32> = new Array<i32>();
  /** By entry of `domains`, after `distribute`: how many pods that host takes. */
  counts: Array<i32> = new Array<i32>();
  /** What the plan's domain cost and penalty would grow by. */
  domainCost: f64 = 0;
  penalty: f64 = 0;

  private tally: Tally = changetype<Tally>(0);
  /** By domain: the slots that the pods may take. At the inner levels, only the best of the tally's. */
  private slots: StaticArray<i32> = changetype<StaticArray<i32>>(0);
  private count: i32 = 0;
  private depth: i32 = 0;
  private level: i32 = 0;
  private wider: Array<i32> = new Array<i32>();
  private others: Array<i32> = new Array<i32>();
  private otherPrices: Array<i64> = new Array<i64>();
  private largestFirst: Array<i32> = new Array<i32>();
  private heap: Heap = new Heap();
  /** The slots of the last child that `childrenNeeded` had to take. */
  private margin: i32 = 0;

  /**
   * Chooses domains down to the batch's preferred level, in a region that has the slots. Returns false as soon as the
   * domain cost passes the ceiling.
   */
  chooseDomains(batch: Batch, region: i32, ceiling: f64): bool {
    const tree = gang.tree;
    const weights = plan.problem.weights;
    this.tally = batch.kind.tally;
    this.slots = this.tally.slots;
    this.count = batch.count;
    this.depth = batch.scope.depth;
    this.domainCost = 0;
    for (let domain = region; domain > 0 && tree.opened[domain] == 0; domain = tree.parents[domain]) {
      if (tree.levelOf(domain) <= this.depth) this.domainCost += weights[tree.levelOf(domain)];
    }
    this.domains.length = 0;
    this.domains.push(region);
    for (this.level = tree.levelOf(region) + 1; this.level <= this.depth; this.level++) {
      this.domainCost += weights[this.level] * <f64>this.narrow();
      if (this.domainCost > ceiling) return false;
    }
    return true;
  }

  /** Goes on from `chooseDomains` through the inner levels, if there are any, down to the hosts. */
  chooseHosts(): void {
    const hostLevel = gang.tree.hostLevel;
    if (this.depth == hostLevel) return;
    const mandatory = bestSlots.mandatoryHosts;
    this.slots = bestSlots.within(this.domains, this.tally, this.count);
    for (let i = 0; i < mandatory.length; i++) plan.open(mandatory[i]);
    for (; this.level <= hostLevel; this.level++) this.narrow();
    for (let i = 0; i < mandatory.length; i++) plan.close(mandatory[i]);
  }

  /** Distributes the pods among the chosen hosts, best rank first, and aligned slots before any others. */
  distribute(): void {
    const tally = this.tally;
    const heap = this.heap;
    const firstHost = gang.tree.levelStarts[gang.tree.hostLevel];
    heap.clear();
    for (let i = 0; i < this.domains.length; i++) {
      heap.add(((<i64>tally.bestRanks[this.domains[i]]) << INDEX_BITS) | (this.domains[i] - firstHost));
    }
    heap.arrange();
    this.domains.length = this.counts.length = 0;
    this.penalty = 0;
    let left = this.count;
    while (left > 0 && heap.length > 0) {
      const host = firstHost + ((<i32>heap.take()) & INDEX_MASK);
      this.domains.push(host);
      this.counts.push(min(left, tally.alignedSlots[host]));
      left -= min(left, tally.alignedSlots[host]);
    }
    this.penalty = <f64>left * plan.problem.unalignedWeight;
    for (let i = 0; i < this.domains.length; i++) {
      const more = min(left, tally.slots[this.domains[i]] - this.counts[i]);
      this.counts[i] += more;
      left -= more;
      this.penalty += <f64>this.counts[i] * <f64>penaltyOf(tally.bestRanks[this.domains[i]]);
    }
  }

  /** Counts the hosts that `distribute` gave pods as in use by the plan, until `close`. */
  open(): void {
    for (let i = 0; i < this.domains.length; i++) if (this.counts[i] > 0) plan.open(this.domains[i]);
  }

  close(): void {
    for (let i = 0; i < this.domains.length; i++) if (this.counts[i] > 0) plan.close(this.domains[i]);
  }

  /** Replaces the chosen domains by the fewest of their children that will do. Returns how many of those are new. */
  private narrow(): i32 {
    const tree = gang.tree;
    const slots = this.slots;
    const levelStart = tree.levelStarts[this.level];
    const parents = this.domains;
    const chosen = this.wider;
    this.wider = parents;
    this.domains = chosen;
    chosen.length = 0;
    this.heap.clear();

    let covered = 0;
    for (let i = 0; i < parents.length; i++) {
      for (let child = tree.firstChildren[parents[i]], end = tree.endChild(parents[i]); child < end; child++) {
        if (slots[child] == 0) continue;
        if (tree.opened[child] > 0) {
          chosen.push(child);
          covered += slots[child];
        } else {
          const shortfall = <i64>max(0, this.count - slots[child]);
          const coarseRank = <i64>(this.tally.bestRanks[child] >> (31 - COARSE_RANK_BITS));
          this.heap.add((((shortfall << COARSE_RANK_BITS) | coarseRank) << INDEX_BITS) | (child - levelStart));
        }
      }
    }
    if (covered >= this.count) return 0;

    const free = chosen.length;
    this.heap.arrange();
    while (covered < this.count) {
      const domain = levelStart + ((<i32>this.heap.take()) & INDEX_MASK);
      chosen.push(domain);
      covered += slots[domain];
    }
    if (this.heap.length > 0) this.exchange(free, covered - this.count);
    return chosen.length - free;
  }

  /** The largest domains are the fewest, but as many smaller ones may do too, and be better in what ranks next. */
  private exchange(free: i32, slack: i32): void {
    const chosen = this.domains;
    const slots = this.slots;
    const ranks = this.tally.bestRanks;
    const countsChildren = this.level < gang.tree.hostLevel;
    const levelStart = gang.tree.levelStarts[this.level];
    const smallest = slots[chosen[chosen.length - 1]] - slack;
    this.others.length = this.otherPrices.length = 0;
    for (let i = 0; i < this.heap.length; i++) {
      const domain = levelStart + ((<i32>this.heap.at(i)) & INDEX_MASK);
      if (slots[domain] >= smallest) this.others.push(domain);
    }
    if (this.others.length == 0) return;

    const childrenBefore = countsChildren ? this.childrenNeeded() : 0;
    for (let i = 0; i < this.others.length; i++) this.otherPrices.push(this.price(this.others[i]));
    const first = max(free, chosen.length - EXCHANGES);
    this.largestFirst.length = 0;
    for (let i = first; i < chosen.length; i++) this.largestFirst.push(chosen[i]);

    let gainedMerit = false;
    for (let i = chosen.length - 1; i >= first; i--) {
      const price = this.price(chosen[i]);
      let best = NONE;
      let bestPrice = price;
      let bestDomain = chosen[i];
      for (let o = 0, needed = slots[chosen[i]] - slack; o < this.others.length; o++) {
        const other = this.others[o];
        if (this.otherPrices[o] > bestPrice || slots[other] < needed) continue;
        if (this.otherPrices[o] == bestPrice && other > bestDomain) continue;
        best = o;
        bestPrice = this.otherPrices[o];
        bestDomain = other;
      }
      if (best == NONE) continue;
      if (this.level == this.depth && meritOf(ranks[bestDomain]) < meritOf(ranks[chosen[i]])) gainedMerit = true;
      slack += slots[bestDomain] - slots[chosen[i]];
      this.others[best] = chosen[i];
      this.otherPrices[best] = price;
      chosen[i] = bestDomain;
    }
    if (countsChildren && !gainedMerit && this.childrenNeeded() > childrenBefore) {
      for (let i = first; i < chosen.length; i++) chosen[i] = this.largestFirst[i - first];
    }
  }

  /**
   * A domain with a lower price is better. Above the hosts, a domain is worth its children's slots beyond
   * the smallest child that is needed anyway: two racks with one large node each beat a larger rack of small nodes.
   */
  private price(domain: i32): i64 {
    const tree = gang.tree;
    const tally = this.tally;
    const rank = tally.bestRanks[domain];
    if (this.level == tree.hostLevel) {
      const unaligned = tally.alignedSlots[domain] < min(this.count, this.slots[domain]);
      return ((<i64>unaligned) << 31) | rank;
    }
    let surplus: i64 = 0;
    for (let child = tree.firstChildren[domain]; child < tree.endChild(domain); child++) {
      surplus += max(0, min(this.slots[child], this.count) - this.margin);
    }
    // The last batch takes the tightest domain; an earlier batch leaves room for the rest.
    const slots = min(tally.slots[domain], 0xffff);
    const isLast = plan.length - plan.start + this.count >= plan.problem.root.pods;
    const size = !isLast ? 0xffff - slots : this.level > this.depth ? 0 : slots;
    const lack = <i64>(INDEX_MASK - min(surplus, INDEX_MASK));
    // The children of a domain of the preferred level rank below alignment and the pods' preferences.
    const merit = this.level == this.depth ? ((<i64>meritOf(rank)) << INDEX_BITS) | lack : (lack << 11) | meritOf(rank);
    return (((merit << 16) | size) << 16) | (scoreOf(rank) >> (SCORE_BITS - 16));
  }

  private sizes: Heap = new Heap();

  /** The fewest new children of the chosen domains that fit the pods. */
  private childrenNeeded(): i32 {
    const tree = gang.tree;
    let left = this.count;
    this.sizes.clear();
    for (let i = 0; i < this.domains.length; i++) {
      for (let child = tree.firstChildren[this.domains[i]]; child < tree.endChild(this.domains[i]); child++) {
        if (tree.opened[child] > 0) left -= this.slots[child];
        else if (this.slots[child] > 0) this.sizes.add(-this.slots[child]);
      }
    }
    this.sizes.arrange();
    let needed = 0;
    for (this.margin = 0; left > 0; needed++) {
      const size = -(<i32>this.sizes.take());
      this.margin = needed == 0 && size >= left ? left - 1 : size;
      left -= size;
    }
    return needed;
  }
}

export const cover = new Cover();
