// The pods placed so far for the current gang: a stack, so that any trial can be taken back.
import { Alignment, NONE } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { admit, admitCopies, chargeTotals, shortages } from "../fit";
import { Node } from "../node";
import { admission } from "../numa/admission";
import { admitToZone, fitsInZone } from "../numa/first-fit";
import { doubled } from "../support/tape";
import { gang } from "./gang";
import { Lot, Problem } from "./problem";

class Step {
  lot: Lot = changetype<Lot>(0);
  host: i32 = 0;
  /** Where the node's earlier state is in the trail. */
  saved: i32 = 0;
  flawsBefore: f64 = 0;
}

class Plan {
  problem: Problem = changetype<Problem>(0);
  length: i32 = 0;
  /** By level: the domains that hold a pod of the gang, or that the search has promised one to. */
  used: StaticArray<i32> = new StaticArray<i32>(256);
  /** Unaligned pods and unmet preferences, among the pods of the current problem. */
  flaws: f64 = 0;
  /** Where the current problem's pods begin. */
  start: i32 = 0;
  private steps: Array<Step> = new Array<Step>();
  private trail: StaticArray<f64> = new StaticArray<f64>(1024);
  private trailLength: i32 = 0;

  begin(problem: Problem): void {
    this.problem = problem;
    this.start = this.length;
    this.flaws = 0;
    const needs = problem.root.needs;
    for (let i = 0; i < needs.length; i++) {
      needs[i].kind.measure = i;
      needs[i].kind.unplaced = needs[i].count;
    }
  }

  /** The domains in use, weighted so that fewer at a wider level always wins. */
  get spread(): f64 {
    let spread: f64 = 0;
    for (let level = 1; level <= this.problem.root.depth; level++) {
      spread += this.problem.weights[level] * <f64>this.used[level];
    }
    return spread;
  }

  @inline lotAt(index: i32): Lot {
    return this.steps[index].lot;
  }

  @inline hostAt(index: i32): i32 {
    return this.steps[index].host;
  }

  open(domain: i32): void {
    const tree = gang.tree;
    for (; domain != NONE && tree.opened[domain]++ == 0; domain = tree.parents[domain])
      this.used[tree.levelOf(domain)]++;
  }

  close(domain: i32): void {
    const tree = gang.tree;
    for (; domain != NONE && --tree.opened[domain] == 0; domain = tree.parents[domain])
      this.used[tree.levelOf(domain)]--;
  }

  /** Places one pod as the kubelet would. The caller has checked its filter and rules. */
  push(lot: Lot, host: i32): bool {
    const node = gang.tree.nodeOf(host);
    const saved = this.save(node);
    if (admit(lot.kind.shape, node) != 0) {
      node.restoreFrom(saved);
      return false;
    }
    this.record(lot, host, node);
    return true;
  }

  /**
   * Places a first-fit pod in a zone of the caller's choice. If pods are later admitted in order of these zones, each
   * finds room in its own zone or a lower one, so a packing of zones stands for an order that works.
   */
  pushToZone(lot: Lot, host: i32, zone: i32): bool {
    const node = gang.tree.nodeOf(host);
    const shape = lot.kind.shape;
    if (!fitsInZone(shape, node, zone) || shortages(shape, node) != 0) return false;
    this.save(node);
    chargeTotals(shape, node);
    admitToZone(shape, node, zone);
    this.record(lot, host, node);
    return true;
  }

  /** Repeats the last pod on its node, up to `most` times, for good: these cannot be popped. Returns how many times. */
  repeat(most: i32): i32 {
    const last = this.steps[this.length - 1];
    const kind = last.lot.kind;
    const node = gang.tree.nodeOf(last.host);
    const copies = admitCopies(kind.shape, node, most);
    for (let i = 0; i < copies; i++) this.nextStep().host = last.host;
    gang.tree.opened[last.host] += copies;
    if (kind.rules) kind.rules!.count(node.id, copies);
    last.lot.unplaced -= copies;
    kind.unplaced -= copies;
    return copies;
  }

  pop(): void {
    const step = this.steps[--this.length];
    const node = gang.tree.nodeOf(step.host);
    const kind = step.lot.kind;
    this.trailLength = step.saved;
    node.restoreFrom(this.trailEnd);
    cluster.noteChange(node);
    if (kind.rules) kind.rules!.count(node.id, -1);
    this.close(step.host);
    this.flaws = step.flawsBefore;
    step.lot.unplaced++;
    kind.unplaced++;
  }

  rollBackTo(length: i32): void {
    while (this.length > length) this.pop();
  }

  /** Lets the pods stay, and forgets the gang. */
  commit(): void {
    while (this.length > 0) this.close(this.steps[--this.length].host);
    this.trailLength = 0;
  }

  @inline private get trailEnd(): usize {
    return changetype<usize>(this.trail) + ((<usize>this.trailLength) << 3);
  }

  @inline private save(node: Node): usize {
    const needed = this.trailLength + node.state.length;
    if (needed > this.trail.length) this.trail = doubled(this.trail, needed);
    node.saveTo(this.trailEnd);
    return this.trailEnd;
  }

  @inline private nextStep(): Step {
    if (this.length == this.steps.length) this.steps.push(new Step());
    return this.steps[this.length++];
  }

  private record(lot: Lot, host: i32, node: Node): void {
    const step = this.nextStep();
    const kind = lot.kind;
    step.lot = lot;
    step.host = host;
    step.saved = this.trailLength;
    step.flawsBefore = this.flaws;
    this.trailLength += node.state.length;
    cluster.noteChange(node);
    if (kind.rules) kind.rules!.count(node.id, 1);
    this.open(host);
    this.flaws +=
      <f64>kind.penaltyOn(host) + (admission.alignment == Alignment.Aligned ? 0 : this.problem.unalignedWeight);
    lot.unplaced--;
    kind.unplaced--;
  }
}

export const plan = new Plan();
