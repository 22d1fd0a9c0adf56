// Rules that depend on other pods: host ports, pod affinity and anti-affinity, topology spread. The host turns each
// into a counter of matching pods by domain, and says which counters a pod reads and which it adds itself to.
import { Cause, MAX_PENALTY, NO_FIT, NONE, RuleKind, SCORE_BITS } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { refusal } from "./numa/admission";
import { penaltyOf } from "./score";
import { define, input } from "./support/tape";

export class DomainMap {
  coversAll: bool;

  constructor(
    public size: i32,
    /** Whether no two nodes share a domain. */
    public perNode: bool,
    /** By node; NONE for a node in no domain. */
    public domains: StaticArray<i32>,
  ) {
    this.coversAll = !domains.includes(NONE);
  }
}

export class Counter {
  counts: StaticArray<i32>;
  total: i32 = 0;
  /** Set by a gang that is being read, for the counters that its own pods add to. */
  movedBy: i32 = 0;
  /** Pairs of a domain and its count, as the host gave them. */
  private given: StaticArray<i32>;
  private modified: bool = false;
  private least: i32 = 0;
  /** How many domains have the least count; 0 when that has to be worked out again. */
  private atLeast: i32 = 0;

  constructor(
    public id: i32,
    public map: DomainMap,
  ) {
    this.counts = new StaticArray<i32>(map.size);
    this.given = input.ints(2 * input.int());
    this.applyGiven();
  }

  /** NONE when the node is in no domain. */
  @inline at(node: i32): i32 {
    const domain = this.map.domains[node];
    return domain == NONE ? NONE : this.counts[domain];
  }

  add(node: i32, change: i32): void {
    const domain = this.map.domains[node];
    if (domain == NONE) return;
    if (!this.modified) modifiedCounters.push(this);
    this.modified = true;
    const before = this.counts[domain];
    this.counts[domain] += change;
    this.total += change;
    if (before + change <= this.least) this.atLeast = 0;
    else if (before == this.least && this.atLeast > 0) this.atLeast--;
  }

  get leastCount(): i32 {
    if (this.atLeast > 0) return this.least;
    this.least = i32.MAX_VALUE;
    for (let domain = 0; domain < this.counts.length; domain++) this.least = min(this.least, this.counts[domain]);
    for (let domain = 0; domain < this.counts.length; domain++) this.atLeast += i32(this.counts[domain] == this.least);
    return this.least;
  }

  revert(): void {
    this.counts.fill(0);
    this.modified = false;
    this.applyGiven();
  }

  keep(): void {
    const pairs = new Array<i32>();
    for (let domain = 0; domain < this.counts.length; domain++) {
      if (this.counts[domain] == 0) continue;
      pairs.push(domain);
      pairs.push(this.counts[domain]);
    }
    this.given = StaticArray.fromArray(pairs);
    this.modified = false;
  }

  private applyGiven(): void {
    this.total = this.atLeast = 0;
    for (let i = 0; i < this.given.length; i += 2) {
      this.counts[this.given[i]] += this.given[i + 1];
      this.total += this.given[i + 1];
    }
  }
}

export class Rule {
  kind: RuleKind = input.int();
  counter: Counter = counters[input.int()];
  /** The most skew allowed, or a preference's penalty for each matching pod. */
  amount: i32 = input.int();
  minDomains: i32 = input.int();
  /** Whether the pod itself is one that the counter counts. */
  countsSelf: bool = input.flag();

  @inline get attracts(): bool {
    return this.kind == RuleKind.Affinity || this.kind == RuleKind.BesideClaim;
  }

  /** A rule that wants no matching pod nearby holds or fails whatever the order in which pods arrive. */
  @inline get excludes(): bool {
    return this.kind != RuleKind.Spread && !this.attracts && this.kind != RuleKind.Preference;
  }
}

/** Which rules to judge by. */
export enum Judging {
  All,
  /** Those that no order of arrival can change. */
  OrderFree,
  /** Those whose verdict on a node changes, while the current gang is placed, only when that node takes a pod. */
  Local,
}

export class Rules {
  rules: StaticArray<Rule>;
  joins: StaticArray<Counter> = new StaticArray<Counter>(0);
  hasPreferences: bool = false;

  constructor(public id: i32) {
    this.rules = new StaticArray<Rule>(input.int());
    for (let i = 0; i < this.rules.length; i++) {
      this.rules[i] = new Rule();
      if (this.rules[i].kind == RuleKind.Preference) this.hasPreferences = true;
    }
    this.joins = new StaticArray<Counter>(input.int());
    for (let i = 0; i < this.joins.length; i++) this.joins[i] = counters[input.int()];
  }

  @inline count(node: i32, change: i32): void {
    for (let i = 0; i < this.joins.length; i++) this.joins[i].add(node, change);
  }

  /** The first rule that bars the node, as a refusal, or 0. */
  check(node: i32, judging: Judging): i32 {
    for (let i = 0; i < this.rules.length; i++) {
      const rule = this.rules[i];
      if (rule.kind == RuleKind.Preference) continue;
      const count = rule.counter.at(node);
      if (count == NONE && rule.kind == RuleKind.Spread) return refusal(Cause.MissingSpreadLabel, 0);
      if (count == NONE && rule.kind == RuleKind.Affinity) return refusal(Cause.Rule, rule.kind);
      if (judging != Judging.All && isMoving(rule)) {
        if (!rule.excludes || (judging == Judging.Local && !rule.counter.map.perNode)) continue;
      }
      if (!this.holds(rule, count)) return refusal(Cause.Rule, rule.kind);
    }
    return 0;
  }

  private holds(rule: Rule, count: i32): bool {
    if (rule.excludes) return count <= 0;
    if (rule.kind == RuleKind.BesideClaim) return count > 0 || rule.counter.total == 0;
    if (rule.kind == RuleKind.Affinity) return count > 0 || (rule.countsSelf && this.isFirstOfItsKind());
    const least = rule.counter.map.size < rule.minDomains ? 0 : rule.counter.leastCount;
    return count + i32(rule.countsSelf) - least <= rule.amount;
  }

  /** Pods that want to be near each other have to start somewhere. */
  private isFirstOfItsKind(): bool {
    for (let i = 0; i < this.rules.length; i++) {
      if (this.rules[i].kind == RuleKind.Affinity && this.rules[i].counter.total > 0) return false;
    }
    return true;
  }

  /** The preferences' verdict on a node, lower being better. It is scaled against the other nodes' by `withPenalty`. */
  dislike(node: i32): i32 {
    let sum = 0;
    for (let i = 0; i < this.rules.length; i++) {
      const rule = this.rules[i];
      if (rule.kind != RuleKind.Preference) continue;
      const count = rule.counter.at(node);
      // To a spread constraint, a node without its label is worse than any node with it.
      sum += rule.amount * (count != NONE ? count : rule.minDomains > 0 ? rule.counter.total + 1 : 0);
    }
    return sum;
  }
}

/** As in kube-scheduler, the range of verdicts over the candidate nodes is stretched to a fixed range of penalties. */
export class DislikeRange {
  private least: i32 = 0;
  private most: i32 = 0;

  clear(): void {
    this.least = i32.MAX_VALUE;
    this.most = i32.MIN_VALUE;
  }

  include(dislike: i32): void {
    this.least = min(this.least, dislike);
    this.most = max(this.most, dislike);
  }

  withPenalty(rank: i32, dislike: i32): i32 {
    if (rank == NO_FIT || this.most <= this.least || dislike <= this.least) return rank;
    const share = <f64>(min(dislike, this.most) - this.least) / <f64>(this.most - this.least);
    return rank + (min(<i32>ceil(share * POD_PREFERENCE_RANGE), MAX_PENALTY - penaltyOf(rank)) << SCORE_BITS);
  }
}

const POD_PREFERENCE_RANGE: f64 = 400;

const maps = new Array<DomainMap>();
const modifiedCounters = new Array<Counter>();
export const counters = new Array<Counter>();
export const ruleSets = new Array<Rules>();

let currentGang = 0;

/** Starts a new gang, whose pods join no counter yet. */
export function forgetMovingCounters(): void {
  currentGang++;
}

export function markMoving(rules: Rules): void {
  for (let i = 0; i < rules.joins.length; i++) rules.joins[i].movedBy = currentGang;
}

/** Whether the current gang's own pods change what the rule reads. */
export function isMoving(rule: Rule): bool {
  return rule.counter.movedBy == currentGang;
}

export function readDomainMap(): void {
  const id = input.int();
  const size = input.int();
  const perNode = input.flag();
  define(maps, id, new DomainMap(size, perNode, input.ints(cluster.nodes.length)));
}

export function readCounter(): void {
  const id = input.int();
  define(counters, id, new Counter(id, maps[input.int()]));
}

export function readRules(): void {
  const id = input.int();
  define(ruleSets, id, new Rules(id));
}

export function revertCounters(): void {
  while (modifiedCounters.length > 0) modifiedCounters.pop().revert();
}

export function keepCounters(): void {
  while (modifiedCounters.length > 0) modifiedCounters.pop().keep();
}

/** A pod that a counter counts leaves its node. */
export function uncount(): void {
  const counter = counters[input.int()];
  counter.add(input.int(), -1);
}
