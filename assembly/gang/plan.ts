// The pods placed so far for the current gang: a stack, so that any trial can be taken back.
import { Alignment, NONE } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { devices } from "../devices/admission";
import { servesTogether } from "../devices/settle";
import { admit, admitCopies, chargeTotals, shortages } from "../fit";
import { Node } from "../node";
import { admission } from "../numa/admission";
import { admitToZone, fitsInZone } from "../numa/first-fit";
import { Shape } from "../shape";
import { doubled } from "../support/tape";
import { budget } from "./budget";
import { gang } from "./gang";
import { Batch, Problem } from "./problem";

/** A look at one device costs about a thirty-second of a step. */
const DEVICE_STEP_BITS = 5;
const claiming = new Array<i32>();

class Step {
  batch: Batch = changetype<Batch>(0);
  host: i32 = 0;
  /** Where the node's earlier state is in the undo log. */
  saved: i32 = 0;
  penaltyBefore: f64 = 0;
  /** The mark of the undecided claims before this pod's. */
  claimsBefore: i32 = 0;
}

class Plan {
  problem: Problem = changetype<Problem>(0);
  length: i32 = 0;
  /** By level: the domains that have a pod of the gang, or that the search has promised one to. */
  used: StaticArray<i32> = new StaticArray<i32>(256);
  /** The penalty counts unaligned pods and unmet preferences, among the pods of the current problem. */
  penalty: f64 = 0;
  /** Where the current problem's pods begin. */
  start: i32 = 0;
  /** The pods that are being pushed are a draft's, so they are known to fit. */
  isFinal: bool = false;
  private steps: Array<Step> = new Array<Step>();
  private undoLog: StaticArray<f64> = new StaticArray<f64>(1024);
  private undoLength: i32 = 0;
  private claimsBefore: i32 = 0;

  begin(problem: Problem): void {
    this.problem = problem;
    this.start = this.length;
    this.penalty = 0;
    const needs = problem.root.needs;
    for (let i = 0; i < needs.length; i++) {
      needs[i].kind.measure = i;
      needs[i].kind.unplaced = needs[i].count;
    }
  }

  /** The domain cost counts the domains in use, weighted so that fewer at a wider level always wins. */
  get domainCost(): f64 {
    return this.weighUsed(1, this.problem.root.depth);
  }

  /** The inner cost does the same for the levels below the preferred one. */
  get innerCost(): f64 {
    return this.weighUsed(this.problem.root.depth + 1, gang.tree.hostLevel);
  }

  get cost(): f64 {
    return this.problem.cost(this.domainCost, this.penalty, this.innerCost);
  }

  @inline batchAt(index: i32): Batch {
    return this.steps[index].batch;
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
  @inline push(batch: Batch, host: i32): bool {
    return this.pushAs(batch.kind.shape, batch, host);
  }

  pushAs(shape: Shape, batch: Batch, host: i32): bool {
    const node = gang.tree.nodeOf(host);
    const saved = this.save(node);
    devices.steps = 0;
    let isAdmitted = admit(shape, node) == 0;
    if (shape.hasClaims) isAdmitted = this.judgeClaims(isAdmitted, node);
    if (!isAdmitted) {
      node.restoreFrom(saved);
      return false;
    }
    this.record(batch, host, node);
    return true;
  }

  /**
   * Places a first-fit pod in a zone of the caller's choice. If pods are later admitted in order of these zones, each
   * finds room in its own zone or a lower one, so a packing of zones stands for an order that works.
   */
  pushToZone(batch: Batch, host: i32, zone: i32): bool {
    const node = gang.tree.nodeOf(host);
    const shape = batch.kind.shape;
    if (!fitsInZone(shape, node, zone) || shortages(shape, node) != 0) return false;
    const saved = this.save(node);
    devices.steps = 0;
    if (shape.hasClaims && !this.judgeClaims(devices.admit(shape.claims, node) == 0, node)) {
      node.restoreFrom(saved);
      return false;
    }
    chargeTotals(shape, node);
    admitToZone(shape, node, zone);
    this.record(batch, host, node);
    return true;
  }

  /** Repeats the last pod on its node, up to `most` times, for good: copies cannot be popped. Returns their number. */
  repeat(most: i32): i32 {
    const last = this.steps[this.length - 1];
    const kind = last.batch.kind;
    const node = gang.tree.nodeOf(last.host);
    const copies = admitCopies(kind.shape, node, most);
    for (let i = 0; i < copies; i++) this.nextStep().host = last.host;
    gang.tree.opened[last.host] += copies;
    if (kind.rules) kind.rules!.count(node.id, copies);
    last.batch.unplaced -= copies;
    kind.unplaced -= copies;
    return copies;
  }

  pop(): void {
    const step = this.steps[--this.length];
    const node = gang.tree.nodeOf(step.host);
    const kind = step.batch.kind;
    this.undoLength = step.saved;
    node.restoreFrom(this.undoEnd);
    devices.release(step.claimsBefore);
    cluster.noteChange(node);
    if (kind.rules) kind.rules!.count(node.id, -1);
    this.close(step.host);
    this.penalty = step.penaltyBefore;
    step.batch.unplaced++;
    kind.unplaced++;
  }

  rollBackTo(length: i32): void {
    while (this.length > length) this.pop();
  }

  /** Lets the pods stay, and forgets the gang. */
  commit(): void {
    while (this.length > 0) this.close(this.steps[--this.length].host);
    this.undoLength = 0;
  }

  /** The nodes that have undecided claims, in ascending order. They are among the plan's, and perhaps `other`. */
  claimingNodes(other: Node | null): Array<i32> {
    claiming.length = 0;
    if (other && other.stock < 0) claiming.push(other.id);
    for (let i = 0; i < this.length; i++) {
      if (i > 0 && this.steps[i].host == this.steps[i - 1].host) continue;
      const node = gang.tree.nodeOf(this.steps[i].host);
      if (node.stock < 0) claiming.push(node.id);
    }
    claiming.sort();
    let kept = 0;
    for (let i = 0; i < claiming.length; i++)
      if (i == 0 || claiming[i] != claiming[i - 1]) claiming[kept++] = claiming[i];
    claiming.length = kept;
    return claiming;
  }

  /** Finishes the admission of a pod with claims, whose node has been judged alone. */
  private judgeClaims(isAdmitted: bool, node: Node): bool {
    if (isAdmitted && gang.reachesFar && !this.isFinal) isAdmitted = servesTogether(this.claimingNodes(node));
    if (!this.isFinal) budget.spend(devices.steps >> DEVICE_STEP_BITS);
    return isAdmitted;
  }

  @inline private weighUsed(widest: i32, narrowest: i32): f64 {
    let sum: f64 = 0;
    for (let level = widest; level <= narrowest; level++) sum += this.problem.weights[level] * <f64>this.used[level];
    return sum;
  }

  @inline private get undoEnd(): usize {
    return changetype<usize>(this.undoLog) + ((<usize>this.undoLength) << 3);
  }

  @inline private save(node: Node): usize {
    const needed = this.undoLength + node.state.length;
    if (needed > this.undoLog.length) this.undoLog = doubled(this.undoLog, needed);
    node.saveTo(this.undoEnd);
    this.claimsBefore = devices.mark;
    return this.undoEnd;
  }

  @inline private nextStep(): Step {
    if (this.length == this.steps.length) this.steps.push(new Step());
    return this.steps[this.length++];
  }

  private record(batch: Batch, host: i32, node: Node): void {
    const step = this.nextStep();
    const kind = batch.kind;
    step.batch = batch;
    step.host = host;
    step.saved = this.undoLength;
    step.penaltyBefore = this.penalty;
    step.claimsBefore = this.claimsBefore;
    this.undoLength += node.state.length;
    cluster.noteChange(node);
    if (kind.rules) kind.rules!.count(node.id, 1);
    this.open(host);
    this.penalty +=
      <f64>kind.penaltyOn(host) + (admission.alignment == Alignment.Aligned ? 0 : this.problem.unalignedWeight);
    batch.unplaced--;
    kind.unplaced--;
  }
}

export const plan = new Plan();
