import { NO_FIT, NONE } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { countSlots, MAX_SLOTS } from "./fit";
import { Hierarchy } from "./hierarchy";
import { Node } from "./node";
import { Ranking } from "./ranking";
import { DislikeRange, Judging, Rules } from "./rules";
import { Shape } from "./shape";
import { ALIGNED, countAllSlots } from "./slots";

const NO_COUNTS = new StaticArray<i32>(0);
let lastStamp: u32 = 0;
let stale = new Array<i32>();
let staleParents = new Array<i32>();

/** How many pods of one shape each domain of a hierarchy could still start, NUMA admission included. */
export class Tally {
  /** By domain. */
  slots: StaticArray<i32> = NO_COUNTS;
  /** By domain: the most slots on any one of its nodes. */
  mostOnNode: StaticArray<i32> = NO_COUNTS;
  /** By domain: the best rank among its nodes that have a slot. */
  bestRanks: StaticArray<i32> = NO_COUNTS;
  /** By host domain. */
  alignedSlots: StaticArray<i32> = NO_COUNTS;
  /** By domain above the hosts: changes, to a value that no tally has used, whenever one of its nodes does. */
  stamps: StaticArray<u32> = new StaticArray<u32>(0);

  private shape: Shape = changetype<Shape>(0);
  private tree: Hierarchy | null = null;
  private rules: Rules | null = null;
  private limitPerNode: i32 = MAX_SLOTS;
  private dislikes: DislikeRange = new DislikeRange();
  private isStale: StaticArray<bool> = new StaticArray<bool>(0);
  private position: i64 = -1;

  constructor(public ranking: Ranking) {}

  /** Counts under rules hold for one gang only, since other gangs' pods change them from afar. */
  assign(shape: Shape, tree: Hierarchy, rules: Rules | null, limitPerNode: i32): void {
    if (shape == this.shape && tree == this.tree && !rules && !this.rules) return;
    this.shape = shape;
    this.tree = tree;
    this.rules = rules;
    this.limitPerNode = limitPerNode;
    this.position = -1;
    if (tree.size > this.slots.length) {
      this.slots = new StaticArray<i32>(tree.size);
      this.mostOnNode = new StaticArray<i32>(tree.size);
      this.bestRanks = new StaticArray<i32>(tree.size);
      this.alignedSlots = new StaticArray<i32>(tree.size);
      this.stamps = new StaticArray<u32>(tree.size);
      this.isStale = new StaticArray<bool>(tree.size);
    }
    if (rules && rules.hasPreferences) this.surveyDislikes(rules);
  }

  forget(): void {
    this.tree = null;
  }

  @inline refresh(): void {
    if (!cluster.isCurrent(this.position)) this.repair(this.tree!);
  }

  private repair(tree: Hierarchy): void {
    const from = this.position;
    this.ranking.refresh();
    this.position = cluster.catchUp();
    if (cluster.isFarBehind(from)) {
      this.countAll(tree);
      for (let domain = tree.levelStarts[tree.hostLevel] - 1; domain >= 0; domain--) this.sumChildren(tree, domain);
      return;
    }
    for (let position = from; position < this.position; position++) {
      const node = cluster.changedAt(position);
      if (!node) continue;
      this.countNode(node, tree.hosts[node.id]);
      this.markStale(tree.parents[tree.hosts[node.id]]);
    }
    while (staleParents.length > 0) {
      const level = staleParents;
      staleParents = stale;
      stale = level;
      while (level.length > 0) {
        const domain = level.pop();
        this.isStale[domain] = false;
        this.sumChildren(tree, domain);
        if (domain > 0) this.markStale(tree.parents[domain]);
      }
    }
  }

  @inline private markStale(domain: i32): void {
    if (!this.isStale[domain]) staleParents.push(domain);
    this.isStale[domain] = true;
  }

  private countAll(tree: Hierarchy): void {
    const counts = countAllSlots(this.shape);
    const hosts = tree.hosts;
    const ranks = this.ranking.ranks;
    const slots = this.slots;
    const mostOnNode = this.mostOnNode;
    const alignedSlots = this.alignedSlots;
    const bestRanks = this.bestRanks;
    const hasRules = this.rules != null || this.limitPerNode < MAX_SLOTS;
    for (let id = 0; id < hosts.length; id++) {
      const host = hosts[id];
      if (hasRules || counts[id] == NONE) {
        this.countNode(cluster.nodes[id], host);
        continue;
      }
      const count = select<i32>(0, counts[id], ranks[id] == NO_FIT);
      const admitted = count & (ALIGNED - 1);
      slots[host] = mostOnNode[host] = admitted;
      alignedSlots[host] = select<i32>(admitted, 0, count >= ALIGNED);
      bestRanks[host] = select<i32>(ranks[id], NO_FIT, admitted > 0);
    }
  }

  private countNode(node: Node, host: i32): void {
    let rank = this.ranking.ranks[node.id];
    const rules = this.rules;
    if (rules && rank != NO_FIT) {
      if (rules.check(node.id, Judging.Local) != 0) rank = NO_FIT;
      else if (rules.hasPreferences) rank = this.dislikes.withPenalty(rank, rules.dislike(node.id));
    }
    this.bestRanks[host] = rank;
    if (rank == NO_FIT) {
      this.slots[host] = this.mostOnNode[host] = this.alignedSlots[host] = 0;
      return;
    }
    const slots = countSlots(this.shape, node, this.limitPerNode);
    this.slots[host] = this.mostOnNode[host] = slots.admitted;
    this.alignedSlots[host] = slots.aligned;
    // The vector scan counts free devices, and does not see which of them undecided claims need.
    if (slots.admitted == 0) this.bestRanks[host] = NO_FIT;
  }

  private sumChildren(tree: Hierarchy, domain: i32): void {
    let sum = 0;
    let most = 0;
    let best = NO_FIT;
    for (let child = tree.firstChildren[domain], end = tree.endChild(domain); child < end; child++) {
      sum += this.slots[child];
      most = max(most, this.mostOnNode[child]);
      best = min(best, this.bestRanks[child]);
    }
    this.stamps[domain] = ++lastStamp;
    this.slots[domain] = sum;
    this.mostOnNode[domain] = most;
    this.bestRanks[domain] = best;
  }

  private surveyDislikes(rules: Rules): void {
    this.dislikes.clear();
    for (let id = 0; id < cluster.nodes.length; id++) {
      if (this.shape.filter.allows(id)) this.dislikes.include(rules.dislike(id));
    }
  }
}
