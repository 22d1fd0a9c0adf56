// The exact search within one domain. Its only choices are the subgroups' domains; whether the pods then pack is a
// question for the sweep, asked after each choice about the domain just chosen, and remembered.
import { NONE, Verdict } from "../../src/kernel/codes";
import { combine, Memo } from "../support/memo";
import { settings } from "../settings";
import { Shape } from "../shape";
import { budget } from "./budget";
import { Draft } from "./draft";
import { gang } from "./gang";
import { plan } from "./plan";
import { Scope } from "./problem";
import { ensure, room } from "./room";
import { Goal, sweep } from "./sweep";

/** A probe that needs more steps than this is assumed to succeed, and the final sweep settles it. */
const PROBE_STEPS = 4096;

class Assigner {
  private goal: Goal = Goal.First;
  private draft: Draft = changetype<Draft>(0);
  private found: bool = false;
  /** Any but 0 has each scope begin at some other domain than its first. */
  private order: i32 = 0;
  /** By domain and measure: what the scopes assigned within the domain need. Loads are zero between searches. */
  private loads: StaticArray<f64> = new StaticArray<f64>(0);
  private totals: StaticArray<f64> = new StaticArray<f64>(0);
  private firstOfLevel: StaticArray<i32> = new StaticArray<i32>(256);
  private rowOfLevel: StaticArray<i32> = new StaticArray<i32>(256);
  private packable: Memo = new Memo(1 << 16);

  /** Probe results must be forgotten when the problem, or the state that it starts from, has changed. */
  forget(): void {
    this.packable.clear();
  }

  /** Placed means that the draft was made or bettered, CannotFit that nothing (better) exists in the domain. */
  search(domain: i32, goal: Goal, draft: Draft, order: i32 = 0): Verdict {
    this.order = order;
    const root = plan.problem.root;
    room.survey(domain, true);
    this.layOutLoads(domain);
    room.addScope(this.loads, 0, root, 1);
    if (!room.hasRoomFor(domain, this.loads, 0)) return Verdict.CannotFit;

    this.goal = goal;
    this.draft = draft;
    this.found = sweep.missedOrder = false;
    root.domain = domain;
    this.assign(1);
    if (this.found) return Verdict.Placed;
    return budget.exhausted || sweep.missedOrder || hasUnlikeGpuFractions() ? Verdict.GaveUp : Verdict.CannotFit;
  }

  private layOutLoads(domain: i32): void {
    const tree = gang.tree;
    const scopes = plan.problem.scopes;
    let deepest = tree.levelOf(domain);
    for (let i = 1; i < scopes.length; i++) deepest = max(deepest, scopes[i].level);
    let rows = 0;
    for (let level = tree.levelOf(domain); level <= deepest; level++) {
      this.firstOfLevel[level] = tree.firstAt(domain, level);
      this.rowOfLevel[level] = rows;
      rows += tree.endAt(domain, level) - this.firstOfLevel[level];
    }
    this.loads = ensure(this.loads, rows * room.measures);
    this.loads.fill(0, 0, rows * room.measures);
    this.totals = ensure(this.totals, 2 * room.measures);
  }

  @inline private loadOf(domain: i32): i32 {
    const level = gang.tree.levelOf(domain);
    return (this.rowOfLevel[level] + domain - this.firstOfLevel[level]) * room.measures;
  }

  /** Gives a domain to each scope from this index on, and then packs the pods. Returns true to end the search. */
  private assign(index: i32): bool {
    const tree = gang.tree;
    const problem = plan.problem;
    if (index == problem.scopes.length) {
      if (sweep.run(problem.root.domain, this.goal, this.draft)) this.found = true;
      return (this.found && this.goal == Goal.First) || budget.exhausted;
    }
    const scope = problem.scopes[index];
    const region = scope.parent!.region;
    const twin = previousTwin(scope);
    // Interchangeable scopes take their domains in ascending order.
    const first = twin ? twin.domain : tree.firstAt(region, scope.level);
    const count = tree.endAt(region, scope.level) - first;
    const start = this.order == 0 ? 0 : <i32>(combine(combine(0, this.order), index) % <u64>count);
    for (let turn = 0; turn < count; turn++) {
      const domain = first + ((start + turn) % count);
      if (!budget.spend(1)) return true;
      if (!scope.mayTake(domain) || this.isTakenByExclusivePeer(scope, domain)) continue;
      let stop = false;
      scope.domain = domain;
      plan.open(domain);
      if (this.charge(scope, region, 1) && this.isWorthGoingOn(scope, region)) stop = this.assign(index + 1);
      this.charge(scope, region, -1);
      plan.close(domain);
      scope.domain = NONE;
      if (stop) return true;
    }
    return budget.exhausted;
  }

  /** Adds the scope's pods to the load of each domain around it. Returns whether all those domains still have room. */
  private charge(scope: Scope, region: i32, sign: i32): bool {
    let fits = true;
    for (let domain = scope.domain; domain != region; domain = gang.tree.parents[domain]) {
      room.addScope(this.loads, this.loadOf(domain), scope, sign);
      fits = fits && sign > 0 && room.hasRoomFor(domain, this.loads, this.loadOf(domain));
    }
    return fits;
  }

  private isWorthGoingOn(scope: Scope, region: i32): bool {
    if (this.goal == Goal.Best && plan.cost >= this.draft.cost) return false;
    return scope.domain == region || (this.siblingsMightFit(scope, region) && this.mightPack(scope.domain));
  }

  private isTakenByExclusivePeer(scope: Scope, domain: i32): bool {
    const exclusive = scope.part.exclusive;
    if (!exclusive || scope.part.anchor != NONE) return false;
    const tree = gang.tree;
    const wanted = exclusive.map.domains[tree.nodeIdOf(tree.firstHosts[domain])];
    for (let i = 0; i < scope.index; i++) {
      const other = plan.problem.scopes[i];
      if (
        other.part.exclusive == exclusive &&
        exclusive.map.domains[tree.nodeIdOf(tree.firstHosts[other.domain])] == wanted
      )
        return true;
    }
    return false;
  }

  /** Room left in a domain that none of the waiting siblings fits is lost to them; what remains must fit them all. */
  private siblingsMightFit(scope: Scope, region: i32): bool {
    const tree = gang.tree;
    const siblings = scope.parent!.children;
    const measures = room.measures;
    const totals = this.totals;
    const first = siblings.indexOf(scope) + 1;
    let end = first;
    totals.fill(0, 0, 2 * measures);
    for (; end < siblings.length && siblings[end].level == scope.level; end++)
      room.addScope(totals, 0, siblings[end], 1);
    if (end == first) return true;

    for (let domain = tree.firstAt(region, scope.level); domain < tree.endAt(region, scope.level); domain++) {
      const load = this.loadOf(domain);
      let usable = false;
      for (let i = end - 1; i >= first && !usable && budget.spend(1); i--) {
        room.addScope(this.loads, load, siblings[i], 1);
        usable = room.hasRoomFor(domain, this.loads, load);
        room.addScope(this.loads, load, siblings[i], -1);
      }
      let enough = usable;
      for (let m = 0; usable && m < measures; m++) {
        totals[m] -= room.within(domain, m) - this.loads[load + m];
        enough = enough && totals[m] <= 0;
      }
      if (enough) return true;
    }
    return false;
  }

  private mightPack(domain: i32): bool {
    const batches = plan.problem.batches;
    let key = combine(0, domain);
    for (let i = 0; i < batches.length; i++) {
      const region = batches[i].scope.region;
      if (gang.tree.contains(domain, region))
        key += <u64>batches[i].count * combine(combine(1, region), batches[i].kind.id);
    }
    budget.spend(batches.length >> 3);
    if (this.packable.get(key) == Infinity) {
      const outer = budget.limit(PROBE_STEPS);
      const packs = sweep.run(domain, Goal.Probe, this.draft) || budget.exhausted;
      budget.resume(outer);
      if (budget.exhausted) return false;
      this.packable.set(key, f64(packs));
    }
    return this.packable.get(key) != 0;
  }
}

function previousTwin(scope: Scope): Scope | null {
  const siblings = scope.parent!.children;
  const index = siblings.indexOf(scope);
  if (index == 0 || scope.signature == 0) return null;
  const previous = siblings[index - 1];
  return previous.signature == scope.signature && previous.level == scope.level ? previous : null;
}

export const assigner = new Assigner();

/** Each pod that asks for a fraction of a GPU takes the GPU that suits it best, so some packings are never tried. */
function hasUnlikeGpuFractions(): bool {
  const needs = plan.problem.root.needs;
  let first: Shape | null = null;
  for (let i = 0; i < needs.length; i++) {
    const own = needs[i].kind.shape;
    if (own.share == 0) continue;
    if (first && (settings.isFragmentationAware || own.share != first.share || own.gpuMemory != first.gpuMemory))
      return true;
    if (first && max(own.sharedGpus, first.sharedGpus) > 1) return true;
    first = own;
  }
  return false;
}
