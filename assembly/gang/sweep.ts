// The sweep is the exact packer. Given the domain that each batch is confined to, it passes over the bins in order and
// tries every filling of each. Later bins care only about what is left to place, so no remainder is explored twice.
import { NONE } from "../../src/kernel/codes";
import { devices } from "../devices/admission";
import { tryAdmit } from "../fit";
import { Node } from "../node";
import { Judging } from "../rules";
import { meritOf } from "../score";
import { combine, Memo, mix } from "../support/memo";
import { budget } from "./budget";
import { Draft } from "./draft";
import { gang } from "./gang";
import { findBindingOrder } from "./order";
import { plan } from "./plan";
import { Batch } from "./problem";
import { ensure, room } from "./room";

export enum Goal {
  /** A probe only learns whether the batches can be packed. */
  Probe,
  First,
  Best,
}

class Item {
  batch: Batch = changetype<Batch>(0);
  firstHost: i32 = 0;
  endHost: i32 = 0;
  hash: u64 = 0;
}

class Sweep {
  /** A packing was found, but no order to bind it in. Exhausting the search then proves nothing. */
  missedOrder: bool = false;
  /** Items are sorted by the end of their range of hosts, and then the bulkiest first. */
  private items: Array<Item> = new Array<Item>();
  private spare: Array<Item> = new Array<Item>();
  private goal: Goal = Goal.First;
  private draft: Draft = changetype<Draft>(0);
  private found: bool = false;
  private left: i32 = 0;
  /** The hash covers the pods placed so far, and where they are as far as rules can see that from other nodes. */
  private hash: u64 = 0;
  private memo: Memo = new Memo(1 << 18);
  private totals: StaticArray<f64> = new StaticArray<f64>(0);
  /** By level: the domains that were in use before the sweep. */
  private usedBefore: StaticArray<i32> = new StaticArray<i32>(256);
  /** By level and measure: the most room that one domain has. */
  private largest: StaticArray<f64> = new StaticArray<f64>(0);

  /** Packs the batches confined to this domain or a part of it. A solution, unless probing, goes into the draft. */
  run(domain: i32, goal: Goal, draft: Draft): bool {
    const tree = gang.tree;
    this.goal = goal;
    this.draft = draft;
    this.found = false;
    this.hash = this.left = 0;
    this.memo.clear();
    this.totals = ensure(this.totals, room.measures);
    while (this.items.length > 0) this.spare.push(this.items.pop());
    const batches = plan.problem.batches;
    for (let i = 0; i < batches.length; i++)
      if (tree.contains(domain, batches[i].scope.region)) this.addItem(batches[i]);
    if (goal == Goal.Best) this.prepareCostBound(domain);
    this.advance(tree.firstHosts[domain], 0, 0);
    return this.found;
  }

  private addItem(batch: Batch): void {
    const item = this.spare.length > 0 ? this.spare.pop() : new Item();
    item.batch = batch;
    item.firstHost = gang.tree.firstHosts[batch.scope.region];
    item.endHost = gang.tree.endHosts[batch.scope.region];
    item.hash = combine(0, batch.id);
    this.left += batch.count;
    let i = this.items.push(item) - 1;
    for (; i > 0 && goesBefore(item, this.items[i - 1]); i--) this.items[i] = this.items[i - 1];
    this.items[i] = item;
  }

  /** Continues the sweep from a bin. `hashAtNode` is the hash on reaching its node. Returns true to end the search. */
  private advance(host: i32, bin: i32, hashAtNode: u64): bool {
    for (const end = this.items[this.items.length - 1].endHost; host < end; host++, bin = 0) {
      const bins = room.binsOf(host);
      if (bins == 0) continue;
      if (bin == 0) hashAtNode = this.hash;
      for (; bin < bins; bin++) {
        if (!budget.spend(1 + (this.items.length >> 3))) return true;
        if (!this.mightFinish(host, bin)) return false;
        if (this.visited(combine(this.hash + (bin > 0 ? mix(hashAtNode) : 0), (host << 6) | bin), host)) return false;
        if (this.fill(host, bin, 0, hashAtNode)) return true;
      }
      if (this.leavesUsableRoom(host)) return false;
    }
    return false;
  }

  /** Tries every way to add to the bin, fullest first. Batches keep one order, unless order matters to the kubelet. */
  private fill(host: i32, bin: i32, firstItem: i32, hashAtNode: u64): bool {
    const anyOrder = room.needsOrdering(host);
    for (let i = firstItem; i < this.items.length; i++) {
      const item = this.items[i];
      if (!isDue(item, host) || this.hasMoreUrgentTwin(i, host)) continue;
      if (!budget.spend(1)) return true;
      if (!this.push(item.batch, host, bin)) continue;
      const before = this.hash;
      this.hash += item.hash + this.footprint(item.batch, host);
      let stop: bool;
      if (--this.left == 0) stop = this.finish();
      else if (anyOrder && this.visited(this.hash + mix(hashAtNode) + hashOfRoom(gang.tree.nodeOf(host)), host))
        stop = false;
      else stop = this.fill(host, bin, anyOrder ? 0 : i, hashAtNode) || this.advance(host, bin + 1, hashAtNode);
      this.left++;
      this.hash = before;
      plan.pop();
      if (stop) return true;
    }
    return false;
  }

  private push(batch: Batch, host: i32, bin: i32): bool {
    if (!isAllowed(batch, host)) return false;
    const bins = room.binsOf(host);
    const shape = batch.kind.shape;
    if (bins > 1 && shape.isPinnedOn(gang.tree.nodeOf(host), shape.wholePod)) return plan.pushToZone(batch, host, bin);
    return bin == bins - 1 && plan.push(batch, host);
  }

  /** Of two batches of one kind, the one that runs out of nodes first is served first. */
  private hasMoreUrgentTwin(index: i32, host: i32): bool {
    const kind = this.items[index].batch.kind;
    for (let i = 0; i < index; i++) if (this.items[i].batch.kind == kind && isDue(this.items[i], host)) return true;
    return false;
  }

  private finish(): bool {
    const problem = plan.problem;
    if (this.goal != Goal.Probe) {
      if (plan.cost >= this.draft.cost) return false;
      if (!problem.ordered) {
        this.draft.capture();
      } else if (!findBindingOrder(this.draft)) {
        this.missedOrder = true;
        return false;
      }
    }
    this.found = true;
    return this.goal != Goal.Best;
  }

  /** Leaving a node while another pod would fit on it is never better than taking that pod along. */
  private leavesUsableRoom(host: i32): bool {
    const tree = gang.tree;
    if (plan.problem.coupled || plan.problem.orderSensitive) return false;
    if (this.goal == Goal.Best && tree.opened[host] == 0) return false;
    for (let i = 0; i < this.items.length; i++) {
      const batch = this.items[i].batch;
      if (!isDue(this.items[i], host) || !isAllowed(batch, host)) continue;
      if (this.goal == Goal.Best && !hasLeastPenalty(batch, host)) continue;
      if (tryAdmit(batch.kind.shape, tree.nodeOf(host)) == 0) return true;
    }
    return false;
  }

  /** Whether, for every point at which some batch runs out of nodes, the bins up to there could take what is due. */
  private mightFinish(host: i32, bin: i32): bool {
    const totals = this.totals;
    const measures = room.measures;
    for (let m = 0; m < measures; m++) totals[m] = 0;
    for (let i = 0, unchecked = false; i < this.items.length; i++) {
      const item = this.items[i];
      if (item.batch.unplaced > 0) {
        if (item.endHost <= host) return false;
        room.add(totals, 0, item.batch.kind, item.batch.unplaced);
        unchecked = true;
      }
      if (!unchecked || (i + 1 < this.items.length && this.items[i + 1].endHost == item.endHost)) continue;
      for (let m = 0; m < measures; m++) if (totals[m] > room.from(host, bin, item.endHost, m)) return false;
      unchecked = false;
    }
    return this.goal != Goal.Best || this.leastFinalCost(host, bin) < this.draft.cost;
  }

  private visited(key: u64, host: i32): bool {
    if (this.goal != Goal.Best) return this.memo.visited(key, 0);
    // What later pods cost depends on which of the domains around this host are paid for already.
    let opened = host;
    while (opened > 0 && gang.tree.opened[opened] == 0) opened = gang.tree.parents[opened];
    return this.memo.visited(combine(key, opened), plan.cost);
  }

  private prepareCostBound(domain: i32): void {
    const tree = gang.tree;
    const measures = room.measures;
    this.largest = ensure(this.largest, (tree.hostLevel + 1) * measures);
    this.largest.fill(0);
    for (let level = 1; level <= plan.problem.countedDepth; level++) {
      this.usedBefore[level] = plan.used[level];
      for (let part = tree.firstAt(domain, level), end = tree.endAt(domain, level); part < end; part++) {
        for (let m = 0; m < measures; m++) {
          this.largest[level * measures + m] = max(this.largest[level * measures + m], room.within(part, m));
        }
      }
    }
    budget.spend(tree.nodeCount(domain) >> 2);
  }

  /** A lower bound on the cost of any finished plan, from the totals that `mightFinish` has just summed. */
  private leastFinalCost(host: i32, bin: i32): f64 {
    const tree = gang.tree;
    const problem = plan.problem;
    const endHost = this.items[this.items.length - 1].endHost;
    let domainCost = plan.domainCost;
    let innerCost = plan.innerCost;
    for (let domain = tree.ancestorAt(host, problem.countedDepth); domain > 0; domain = tree.parents[domain]) {
      const level = tree.levelOf(domain);
      const end = min(endHost, tree.endHosts[domain]);
      let more: f64 = 0;
      for (let m = 0; m < room.measures; m++) {
        const beyond = this.totals[m] - (tree.opened[domain] > 0 ? room.from(host, bin, end, m) : 0);
        if (beyond > 0) more = max(more, ceil(beyond / this.largest[level * room.measures + m]));
      }
      const added = problem.weights[level] * max(0, more - <f64>this.usedBefore[level]);
      if (level > problem.root.depth) innerCost += added;
      else domainCost += added;
    }
    let penalty = plan.penalty;
    for (let i = 0; i < this.items.length && !problem.orderSensitive; i++) {
      const batch = this.items[i].batch;
      penalty += <f64>batch.unplaced * problem.penaltyAt(batch.kind.tally.bestRanks[batch.scope.region]);
    }
    return problem.cost(domainCost, penalty, innerCost);
  }

  private footprint(batch: Batch, host: i32): u64 {
    const rules = batch.kind.rules;
    let hash: u64 = gang.reachesFar && batch.kind.shape.hasClaims ? combine(combine(5, batch.id), host) : 0;
    for (let i = 0; rules && plan.problem.coupled && i < rules.joins.length; i++) {
      const counter = rules.joins[i];
      const domain = counter.map.domains[gang.tree.nodeIdOf(host)];
      if (domain != NONE && (plan.problem.ordered || !counter.map.perNode))
        hash += combine(combine(1, counter.id), domain);
    }
    return hash;
  }
}

function hashOfRoom(node: Node): u64 {
  return node.hashOfZones() + (node.stock != 0 ? devices.hashOf(node.stock) : 0);
}

function goesBefore(a: Item, b: Item): bool {
  if (a.endHost != b.endHost) return a.endHost < b.endHost;
  return a.batch.kind.tally.slots[0] < b.batch.kind.tally.slots[0];
}

function isDue(item: Item, host: i32): bool {
  return item.batch.unplaced > 0 && item.firstHost <= host && host < item.endHost;
}

function isAllowed(batch: Batch, host: i32): bool {
  const rules = batch.kind.rules;
  if (room.between(host, host + 1, batch.kind.measure) < 1) return false;
  return !rules || rules.check(gang.tree.nodeIdOf(host), Judging.OrderFree) == 0;
}

/** Whether no other host of the batch's region would serve it better in alignment or preferences. */
function hasLeastPenalty(batch: Batch, host: i32): bool {
  const tally = batch.kind.tally;
  const uniform = tally.alignedSlots[host] == 0 || tally.alignedSlots[host] == tally.slots[host];
  return uniform && meritOf(tally.bestRanks[host]) == meritOf(tally.bestRanks[batch.scope.region]);
}

export const sweep = new Sweep();
