// The gang as the input tape describes it: a tree of groups whose leaves are roles.
import { NO_FIT, NONE, RuleKind } from "../../src/kernel/codes";
import { cache, Entry } from "../cache";
import { devices } from "../devices/admission";
import { MAX_SLOTS } from "../fit";
import { hierarchies, Hierarchy } from "../hierarchy";
import { readOptionalRules } from "../lone";
import { Counter, counters, forgetMovingCounters, isMoving, markMoving, Rules } from "../rules";
import { penaltyOf } from "../score";
import { Shape, shapes } from "../shape";
import { combine } from "../support/memo";
import { input } from "../support/tape";
import { Tally } from "../tally";

/** Pods that are interchangeable as far as any node is concerned. */
export class PodKind {
  entry: Entry;
  tally: Tally = changetype<Tally>(0);
  limitPerNode: i32 = MAX_SLOTS;
  /** Placing one such pod changes where the next may go beyond its own node, so slot counts are only an upper bound. */
  coupled: bool = false;
  /** The kind may take devices that other nodes reach too. */
  reachesFar: bool = false;
  /** The kind has a spread or affinity rule that the gang's own pods affect, so the order of binding matters. */
  ordered: bool = false;
  /** The kind's affinity needs other pods of the gang to be placed first. */
  follows: bool = false;
  /** The gang's own pods change which nodes the kind prefers, as under a soft anti-affinity for itself. */
  hasMovingPreferences: bool = false;
  /** The kind's index in the current problem; `unplaced` is how many of its pods that problem has yet to place. */
  measure: i32 = NONE;
  unplaced: i32 = 0;

  constructor(
    public id: i32,
    public shape: Shape,
    public rules: Rules | null,
  ) {
    this.entry = cache.entryFor(shape);
  }

  /** Every counter that the gang's own pods change must be marked before this call. */
  prepare(tree: Hierarchy): void {
    const rules = this.rules;
    this.coupled = this.reachesFar = this.shape.reachesFar;
    for (let i = 0; rules && i < rules.rules.length; i++) {
      const rule = rules.rules[i];
      if (!isMoving(rule)) continue;
      if (rule.kind == RuleKind.Preference) {
        this.hasMovingPreferences = true;
        continue;
      }
      if (!rule.excludes) this.ordered = true;
      if (!rule.excludes || !rule.counter.map.perNode) this.coupled = true;
      if (rule.kind == RuleKind.Affinity && !rule.countsSelf) this.follows = true;
      if (rule.excludes && rules.joins.includes(rule.counter) && rule.counter.map.coversAll) this.limitPerNode = 1;
      else if (rule.excludes && rules.joins.includes(rule.counter)) this.coupled = true;
    }
    this.tally = this.entry.tally(tree, rules && rules.rules.length > 0 ? rules : null, this.limitPerNode);
  }

  penaltyOn(host: i32): i32 {
    const rank = this.tally.bestRanks[host];
    return rank == NO_FIT ? this.shape.filter.penalty(gang.tree.nodeIdOf(host)) : penaltyOf(rank);
  }
}

const NO_SHAPES = new StaticArray<Shape>(0);

/** A group, or a role: pods of one kind within a group. */
export class Part {
  /** Parts are numbered depth first, so a part's descendants are those up to `end`. */
  end: i32 = 0;
  children: Array<Part> = new Array<Part>();
  /** The narrowest domain around the part's pods that have a node, or NONE. */
  anchor: i32 = NONE;

  // These fields describe a group. A level of 0 is the whole cluster, which is to say no constraint.
  required: i32 = 0;
  preferred: i32 = 0;
  minChildren: i32 = 0;
  minPods: i32 = 0;
  /** An extra group never counts towards its parent's minimum. */
  extra: bool = false;
  /** A group that wants its domain to itself needs one in which this counter of other such groups' pods is zero. */
  exclusive: Counter | null = null;
  /** Signatures are equal for interchangeable groups that leave no choice of members, and 0 for the others. */
  signature: u64 = 0;

  // These fields describe a role.
  kind: PodKind | null = null;
  /** If the kind's requests are rounded up: the shapes of the pods themselves, in queue order. */
  actuals: StaticArray<Shape> = NO_SHAPES;
  pending: i32 = 0;
  bound: i32 = 0;
  placed: i32 = 0;

  // These fields describe the selection of members that is being tried.
  active: bool = false;
  satisfiable: bool = false;
  mostPods: i32 = 0;
  cap: i32 = 0;
  wanted: i32 = 0;
  /** Some role within the part has members selected. */
  wantsPods: bool = false;
  refused: bool = false;

  constructor(
    public index: i32,
    public parent: Part | null,
  ) {}

  markWanting(): void {
    for (let part: Part | null = this; part && !part.wantsPods; part = part.parent) part.wantsPods = true;
  }

  anchorAt(host: i32): void {
    for (let part: Part | null = this; part; part = part.parent) part.anchor = gang.tree.enclosing(part.anchor, host);
  }
}

class Gang {
  tree: Hierarchy = changetype<Hierarchy>(0);
  parts: Array<Part> = new Array<Part>();
  kinds: Array<PodKind> = new Array<PodKind>();
  /** The host domains of the members that already run. */
  boundHosts: Array<i32> = new Array<i32>();
  /** The pending members in queue order, as pairs: a role, and how many of its members have come by then. */
  queue: StaticArray<i32> = new StaticArray<i32>(0);
  pendingPods: i32 = 0;
  isRounded: bool = false;
  hasClaims: bool = false;
  reachesFar: bool = false;

  @inline get root(): Part {
    return this.parts[0];
  }

  read(): void {
    cache.nextTurn();
    devices.nextTurn();
    forgetMovingCounters();
    this.tree = hierarchies[input.int()];
    this.parts.length = this.kinds.length = this.boundHosts.length = this.pendingPods = 0;
    this.isRounded = input.flag();
    this.readPart(null);
    this.queue = input.ints(2 * input.int());
    this.hasClaims = this.reachesFar = false;
    for (let i = 0; i < this.kinds.length; i++) {
      const kind = this.kinds[i];
      kind.prepare(this.tree);
      this.hasClaims = this.hasClaims || kind.shape.hasClaims;
      this.reachesFar = this.reachesFar || kind.reachesFar;
    }
    // On a node that has to use shared devices, any claim can push another onto them.
    for (let i = 0; this.reachesFar && i < this.kinds.length; i++)
      if (this.kinds[i].shape.hasClaims) this.kinds[i].coupled = true;
  }

  private readPart(parent: Part | null): Part {
    const part = new Part(this.parts.length, parent);
    this.parts.push(part);
    const children = input.int();
    if (children == NONE) this.readRole(part);
    else this.readGroup(part, children);
    part.end = this.parts.length;
    return part;
  }

  private readGroup(part: Part, children: i32): void {
    part.required = input.int();
    part.preferred = input.int();
    part.minChildren = input.int();
    part.minPods = input.int();
    part.extra = input.flag();
    const exclusive = input.int();
    if (exclusive != NONE) part.exclusive = counters[exclusive];
    part.bound = input.int();
    for (let i = input.int(); i > 0; i--) {
      const host = this.tree.hosts[input.int()];
      this.boundHosts.push(host);
      part.anchorAt(host);
      part.bound++;
    }

    let signature = combine(combine(combine(0, part.required), part.preferred), exclusive);
    let rigid = part.bound == 0;
    let subgroups = 0;
    let members = 0;
    for (let i = 0; i < children; i++) {
      const child = this.readPart(part);
      part.children.push(child);
      signature = combine(signature ^ child.signature, i32(child.extra));
      rigid = rigid && child.signature != 0 && !child.extra;
      subgroups += i32(!child.kind);
      members += child.pending;
    }
    if (rigid && part.minChildren == subgroups && (part.minPods == members || (members == 0 && part.minPods == 0))) {
      part.signature = signature | 1;
    }
  }

  private readRole(part: Part): void {
    const shape = shapes[input.int()];
    const kind = this.kindOf(shape, readOptionalRules());
    part.kind = kind;
    part.pending = input.int();
    if (this.isRounded) part.actuals = new StaticArray<Shape>(part.pending);
    for (let i = 0; i < part.actuals.length; i++) part.actuals[i] = shapes[input.int()];
    part.signature = combine(combine(0, kind.id), part.pending) | 1;
    this.pendingPods += part.pending;
  }

  private kindOf(shape: Shape, rules: Rules | null): PodKind {
    for (let i = this.kinds.length - 1; i >= 0; i--) {
      if (this.kinds[i].shape == shape && this.kinds[i].rules == rules) return this.kinds[i];
    }
    if (rules) markMoving(rules);
    const kind = new PodKind(this.kinds.length, shape, rules);
    this.kinds.push(kind);
    return kind;
  }
}

export const gang = new Gang();
