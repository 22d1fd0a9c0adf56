// A problem is one selection of a gang's members, reduced to what the search needs: scopes that each take a domain,
// and batches of like pods.
import { MAX_PENALTY, NONE } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { WHOLE_CLUSTER } from "../hierarchy";
import { penaltyOf, UNALIGNED } from "../score";
import { combine } from "../support/memo";
import { gang, Part, PodKind } from "./gang";

/** A need is how many pods of one kind a scope has to place. */
export class Need {
  count: i32 = 0;

  constructor(public kind: PodKind) {}
}

/** A batch is the pods of one kind in one scope, whichever roles they come from. */
export class Batch {
  count: i32 = 0;
  roles: Array<Part> = new Array<Part>();
  /** How many of the batch's pods are not in the plan yet. */
  unplaced: i32 = 0;

  constructor(
    public id: i32,
    public kind: PodKind,
    public scope: Scope,
  ) {}
}

/** A scope is the gang, or a group in it that has a constraint of its own. */
export class Scope {
  index: i32 = 0;
  batches: Array<Batch> = new Array<Batch>();
  children: Array<Scope> = new Array<Scope>();
  /** The pods of the scope and of its descendants, by kind. */
  needs: Array<Need> = new Array<Need>();
  pods: i32 = 0;
  /** The level that this search treats as required, which may be a preference that the search is trying to meet. */
  level: i32;
  /** The narrowest level at which the number of domains ranks first. Narrower levels are the inner levels. */
  depth: i32;
  /** The domain that the exact search has given the scope, or NONE. */
  domain: i32 = NONE;
  /** Signatures are equal for interchangeable scopes, and 0 for a scope with running members. */
  signature: u64 = 0;
  /** The fraction of the cluster's slots that the scope asks for. */
  pressure: f64 = 0;

  constructor(
    public part: Part,
    public parent: Scope | null,
  ) {
    this.level = part.required;
    const inherited = parent ? parent.depth : gang.tree.hostLevel;
    this.depth = part.preferred > 0 ? max(part.preferred, part.required) : inherited;
  }

  /** The level whose domain is kept tight before any narrower one; 0 if a preferred level is named instead. */
  @inline get tightLevel(): i32 {
    return this.part.preferred > 0 ? 0 : this.part.required;
  }

  /** The domain that the scope's pods are confined to so far. */
  get region(): i32 {
    return this.domain != NONE ? this.domain : this.parent!.region;
  }

  /** Whether the slot counts leave the scope a chance within this domain, in a domain of the given level. */
  @inline mightFit(domain: i32, level: i32): bool {
    let fits = true;
    for (let i = 0; fits && i < this.needs.length; i++) {
      const need = this.needs[i];
      const tally = need.kind.tally;
      fits = (level == gang.tree.hostLevel ? tally.mostOnNode[domain] : tally.slots[domain]) >= need.count;
    }
    return fits;
  }

  /** Whether the slot counts leave the scope a chance in any domain of its level within `domain`. */
  mightFitSomewhere(domain: i32): bool {
    const tree = gang.tree;
    if (!this.mightFit(domain, this.level) || !this.keepsAnchors(domain)) return false;
    if (tree.levelOf(domain) == this.level) return true;
    for (let child = tree.firstChildren[domain]; child < tree.endChild(domain); child++) {
      if (this.mightFitSomewhere(child)) return true;
    }
    return false;
  }

  @inline keepsAnchors(domain: i32): bool {
    return this.part.anchor == NONE || gang.tree.contains(domain, this.part.anchor);
  }

  /** Whether the scope may take this very domain, room aside. */
  mayTake(domain: i32): bool {
    const tree = gang.tree;
    if (!tree.labelled[tree.ancestorAt(domain, this.part.required)] || !this.keepsAnchors(domain)) return false;
    const exclusive = this.part.exclusive;
    return !exclusive || this.part.anchor != NONE || exclusive.at(tree.nodeIdOf(tree.firstHosts[domain])) == 0;
  }

  slotsIn(domain: i32): f64 {
    let slots: f64 = 0;
    for (let i = 0; i < this.needs.length; i++) slots += <f64>this.needs[i].kind.tally.slots[domain];
    return slots;
  }

  /** The fraction of the domain that the scope takes if its kinds compete for room. Up to 1, it is likely to fit. */
  loadOn(domain: i32): f64 {
    let load: f64 = 0;
    for (let i = 0; i < this.needs.length; i++)
      load += <f64>this.needs[i].count / <f64>this.needs[i].kind.tally.slots[domain];
    return load;
  }

  addNeed(kind: PodKind, count: i32): void {
    let i = this.needs.length - 1;
    while (i >= 0 && this.needs[i].kind != kind) i--;
    if (i < 0) i = this.needs.push(new Need(kind)) - 1;
    this.needs[i].count += count;
    this.pods += count;
  }
}

export class Problem {
  root: Scope;
  /** Scopes are listed parents before children, and among siblings the hardest first. */
  scopes: Array<Scope> = new Array<Scope>();
  batches: Array<Batch> = new Array<Batch>();
  coupled: bool = false;
  ordered: bool = false;
  /** Some kubelet may admit the problem's kinds in one order and not another, so even slot counts are no upper bound. */
  orderSensitive: bool = false;
  hasSubgroupPreferences: bool = false;
  hasMovingPreferences: bool = false;
  /** The exact search also minimises the inner cost. It may only once the gang's enclosing domain is settled. */
  countsInnerCost: bool = false;
  /**
   * By level: what one more domain adds to a plan's domain cost or, at an inner level, to its inner cost. One domain
   * outweighs any number at narrower levels.
   */
  weights: StaticArray<f64>;
  /** What one unaligned pod adds to a plan's penalty. One such pod outweighs any unmet preferences. */
  unalignedWeight: f64 = 0;
  /** Every inner cost is less than this. */
  private innerRange: f64 = 1;

  constructor() {
    const tree = gang.tree;
    this.root = new Scope(gang.root, null);
    this.weights = new StaticArray<f64>(tree.hostLevel + 1);
    for (let i = 0; i < gang.kinds.length; i++) gang.kinds[i].tally.refresh();
    for (let i = 0; i < gang.parts.length; i++) {
      gang.parts[i].wantsPods = false;
      if (gang.parts[i].wanted > 0) gang.parts[i].markWanting();
    }
    this.gather(gang.root, this.root);
    this.finish(this.root);
    this.list(this.root);

    this.weigh(1, this.root.depth);
    this.innerRange = this.weigh(this.root.depth + 1, tree.hostLevel);
    this.unalignedWeight = <f64>(MAX_PENALTY + 1) * <f64>this.root.pods;
    for (let i = 0; i < this.root.needs.length; i++) {
      const kind = this.root.needs[i].kind;
      this.coupled = this.coupled || kind.coupled;
      this.ordered = this.ordered || kind.ordered;
      this.hasMovingPreferences = this.hasMovingPreferences || kind.hasMovingPreferences;
      if (this.root.needs.length > 1 && (kind.shape.generalOn & cluster.traits) != 0) this.orderSensitive = true;
    }
  }

  /** Slot counts alone decide a flat problem: like pods under one constraint. */
  get isFlat(): bool {
    return this.scopes.length == 1 && this.batches.length == 1 && !this.coupled;
  }

  /** The narrowest level whose domains the exact search counts. */
  @inline get countedDepth(): i32 {
    return this.countsInnerCost ? gang.tree.hostLevel : this.root.depth;
  }

  /** What the exact search minimises: the figures in order of rank, as one number. */
  cost(domainCost: f64, penalty: f64, innerCost: f64): f64 {
    const cost = domainCost * this.unalignedWeight * <f64>(this.root.pods + 1) + penalty;
    return this.countsInnerCost ? cost * this.innerRange + innerCost : cost;
  }

  /** What a pod adds to a plan's penalty on a node of this rank. */
  penaltyAt(rank: i32): f64 {
    return <f64>penaltyOf(rank) + ((rank & UNALIGNED) != 0 ? this.unalignedWeight : 0);
  }

  refreshTallies(): void {
    for (let i = 0; i < this.root.needs.length; i++) this.root.needs[i].kind.tally.refresh();
  }

  /** Makes the subgroups' preferred levels binding as far as each could be met alone, or lets go of them. */
  insistOnPreferences(insist: bool): void {
    this.refreshTallies();
    for (let i = 1; i < this.scopes.length; i++) {
      const scope = this.scopes[i];
      scope.level = insist ? max(scope.part.required, scope.part.preferred) : scope.part.required;
      while (scope.level > scope.part.required && !scope.mightFitSomewhere(WHOLE_CLUSTER)) scope.level--;
    }
  }

  /** Sets the weights of a range of levels, and returns a number that no weighted sum over them reaches. */
  private weigh(widest: i32, narrowest: i32): f64 {
    const tree = gang.tree;
    let weight: f64 = 1;
    for (let level = narrowest; level >= widest; level--) {
      this.weights[level] = weight;
      const domains = tree.levelStarts[level + 1] - tree.levelStarts[level];
      weight *= <f64>(min(domains, gang.pendingPods + gang.boundHosts.length) + 1);
    }
    return weight;
  }

  private gather(group: Part, scope: Scope): void {
    for (let c = 0; c < group.children.length; c++) {
      const child = group.children[c];
      if (child.kind) {
        if (child.wanted > 0) this.addRole(child, scope);
      } else if (child.wantsPods && child.required == 0 && child.preferred == 0) {
        this.gather(child, scope);
      } else if (child.wantsPods) {
        const inner = new Scope(child, scope);
        this.gather(child, inner);
        scope.children.push(inner);
      }
    }
  }

  private addRole(role: Part, scope: Scope): void {
    let i = scope.batches.length - 1;
    while (i >= 0 && scope.batches[i].kind != role.kind) i--;
    if (i < 0) {
      i = scope.batches.push(new Batch(this.batches.length, role.kind!, scope)) - 1;
      this.batches.push(scope.batches[i]);
    }
    const batch = scope.batches[i];
    batch.roles.push(role);
    batch.count += role.wanted;
    batch.unplaced = batch.count;
  }

  private finish(scope: Scope): void {
    const part = scope.part;
    let signature = combine(
      combine(combine(0, part.required), part.preferred),
      part.exclusive ? part.exclusive!.id : NONE,
    );
    for (let i = 0; i < scope.batches.length; i++) {
      scope.addNeed(scope.batches[i].kind, scope.batches[i].count);
      signature = combine(combine(signature, scope.batches[i].kind.id), scope.batches[i].count);
    }
    for (let c = 0; c < scope.children.length; c++) {
      const child = scope.children[c];
      this.finish(child);
      for (let i = 0; i < child.needs.length; i++) scope.addNeed(child.needs[i].kind, child.needs[i].count);
      signature = combine(signature ^ child.signature, c);
    }
    if (scope.parent && part.preferred > part.required) this.hasSubgroupPreferences = true;
    scope.signature = part.anchor == NONE ? signature | 1 : 0;
    scope.pressure = scope.loadOn(WHOLE_CLUSTER);
    scope.children.sort(hardestFirst);
    scope.batches.sort(bulkiestFirst);
  }

  private list(scope: Scope): void {
    scope.index = this.scopes.push(scope) - 1;
    for (let c = 0; c < scope.children.length; c++) this.list(scope.children[c]);
  }
}

function descending(a: f64, b: f64): i32 {
  return i32(a < b) - i32(a > b);
}

function hardestFirst(a: Scope, b: Scope): i32 {
  const anchored = i32(b.part.anchor != NONE) - i32(a.part.anchor != NONE);
  if (anchored != 0) return anchored;
  return a.part.required != b.part.required ? b.part.required - a.part.required : descending(a.pressure, b.pressure);
}

/** The largest pods go first, as in any bin packing: they are the ones with the fewest slots. */
function bulkiestFirst(a: Batch, b: Batch): i32 {
  return a.kind.tally.slots[WHOLE_CLUSTER] - b.kind.tally.slots[WHOLE_CLUSTER];
}
