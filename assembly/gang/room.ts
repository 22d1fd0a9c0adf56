// Upper bounds on what the nodes of one domain can take of a problem's pods. A measure is a kind of pod, counted in
// slots, or, when kinds compete, a resource: what no kind could use of it is left out, which tightens the bound.
import { NONE } from "../../src/kernel/codes";
import { slotsInTotals } from "../fit";
import { Node } from "../node";
import { slotsInZone } from "../numa/first-fit";
import { Judging } from "../rules";
import { Heap } from "../support/heap";
import { doubled } from "../support/tape";
import { Tally } from "../tally";
import { gang, PodKind } from "./gang";
import { plan } from "./plan";
import { Scope } from "./problem";

/** Sums of bytes over many nodes pass 2^53. Rounding must never turn a fit into a proof of the opposite. */
const ROUNDING_MARGIN: f64 = 1e-10;

export function ensure(numbers: StaticArray<f64>, length: i32): StaticArray<f64> {
  return numbers.length >= length ? numbers : doubled(numbers, length);
}

class Room {
  measures: i32 = 0;
  private kinds: i32 = 0;
  private resources: Array<i32> = new Array<i32>();
  /** By kind and measure: what one pod takes. */
  private sizes: StaticArray<f64> = new StaticArray<f64>(0);
  private firstHost: i32 = 0;
  /** By host and measure: the sum over the hosts before that host. */
  private sums: StaticArray<f64> = new StaticArray<f64>(0);
  /** By bin and measure: the room in that bin and the later ones of its node. */
  private rests: StaticArray<f64> = new StaticArray<f64>(0);
  private firstBins: Array<i32> = new Array<i32>();
  private orderMatters: Array<bool> = new Array<bool>();
  private zoneSlots: StaticArray<f64> = new StaticArray<f64>(0);
  private heap: Heap = new Heap();
  /** The tally stands in for a survey when there is only one kind. */
  private tally: Tally | null = null;

  /** Sets up the measures, once for each problem. */
  describe(): void {
    const needs = plan.problem.root.needs;
    this.kinds = needs.length;
    this.resources.length = 0;
    for (let k = 0; k < needs.length && needs.length > 1; k++) {
      const shape = needs[k].kind.shape;
      for (let demand = 0; demand < shape.demands; demand++) {
        const resource = shape.resources[demand];
        if (shape.requests[demand] > 0 && !this.resources.includes(resource)) this.resources.push(resource);
      }
    }
    this.measures = this.kinds + this.resources.length;
    this.sizes = new StaticArray<f64>(this.kinds * this.resources.length);
    this.zoneSlots = ensure(this.zoneSlots, this.kinds);
    for (let k = 0; k < this.kinds; k++) {
      const shape = needs[k].kind.shape;
      for (let demand = 0; demand < shape.demands; demand++) {
        const index = this.resources.indexOf(shape.resources[demand]);
        if (index != NONE) this.sizes[k * this.resources.length + index] = shape.requests[demand];
      }
    }
  }

  /** Adds what this many pods take to the measures that begin at `start`. */
  @inline add(totals: StaticArray<f64>, start: i32, kind: PodKind, count: i32): void {
    const resources = this.resources.length;
    totals[start + kind.measure] += <f64>count;
    for (let r = 0; r < resources; r++)
      totals[start + this.kinds + r] += <f64>count * this.sizes[kind.measure * resources + r];
  }

  addScope(totals: StaticArray<f64>, start: i32, scope: Scope, sign: i32): void {
    for (let i = 0; i < scope.needs.length; i++)
      this.add(totals, start, scope.needs[i].kind, sign * scope.needs[i].count);
  }

  /** Surveys the domain as it is now. Only a search needs the bounds `byBin`, and only a proof needs them loose. */
  survey(domain: i32, byBin: bool): void {
    const tree = gang.tree;
    const measures = this.measures;
    plan.problem.refreshTallies();
    this.tally = null;
    this.firstHost = tree.firstHosts[domain];
    this.sums = ensure(this.sums, (tree.nodeCount(domain) + 1) * measures);
    this.sums.fill(0, 0, measures);
    this.firstBins.length = this.orderMatters.length = 0;
    this.firstBins.push(0);
    for (let host = this.firstHost, row = measures; host < tree.endHosts[domain]; host++, row += measures) {
      const node = tree.nodeOf(host);
      const loose = byBin && this.isOrderSensitive(node);
      const any = this.measureNode(node, host, row, loose);
      if (byBin) this.addBins(node, row, any, loose);
      for (let m = 0; m < measures; m++) this.sums[row + m] += this.sums[row - measures + m];
    }
  }

  /** Surveys only as much as `fewestDomains` needs. */
  surveySlots(domain: i32): void {
    if (this.kinds > 1) return this.survey(domain, false);
    plan.problem.refreshTallies();
    this.tally = plan.problem.root.needs[0].kind.tally;
  }

  /** A node is one bin for each zone when every kind takes the first zone that fits; else one bin; or none if full. */
  @inline binsOf(host: i32): i32 {
    return this.firstBins[host - this.firstHost + 1] - this.firstBins[host - this.firstHost];
  }

  /** Whether this node's kubelet may admit the kinds in one order and not in another that binning would suggest. */
  @inline needsOrdering(host: i32): bool {
    return this.orderMatters[host - this.firstHost];
  }

  @inline between(firstHost: i32, endHost: i32, measure: i32): f64 {
    const upTo = this.sums[(endHost - this.firstHost) * this.measures + measure];
    return upTo - this.sums[(firstHost - this.firstHost) * this.measures + measure] + upTo * ROUNDING_MARGIN;
  }

  @inline within(domain: i32, measure: i32): f64 {
    return this.between(gang.tree.firstHosts[domain], gang.tree.endHosts[domain], measure);
  }

  /** The room from a bin of one host up to another host. */
  @inline from(host: i32, bin: i32, endHost: i32, measure: i32): f64 {
    const rest = this.rests[(this.firstBins[host - this.firstHost] + bin) * this.measures + measure];
    return rest + this.between(host + 1, endHost, measure);
  }

  hasRoomFor(domain: i32, totals: StaticArray<f64>, start: i32): bool {
    for (let m = 0; m < this.measures; m++) if (totals[start + m] > this.within(domain, m)) return false;
    return true;
  }

  /** No placement within the domain uses fewer domains of this level, those in use already included. */
  fewestDomains(domain: i32, level: i32, totals: StaticArray<f64>): i32 {
    const tree = gang.tree;
    if (level <= tree.levelOf(domain)) return 1;
    const first = tree.firstAt(domain, level);
    const end = tree.endAt(domain, level);
    const tally = this.tally;
    let fewest = 0;
    for (let m = 0; m < this.measures; m++) {
      let left = totals[m];
      this.heap.clear();
      for (let part = first; part < end; part++) {
        const amount = tally ? <f64>tally.slots[part] : this.within(part, m);
        if (tree.opened[part] > 0) left -= amount;
        else if (amount >= 1) this.heap.add(-(<i64>min(amount, totals[m])));
      }
      this.heap.arrange();
      let taken = 0;
      for (; left > 0 && this.heap.length > 0; taken++) left += <f64>this.heap.take();
      fewest = max(fewest, taken);
    }
    return plan.used[level] + fewest;
  }

  private isOrderSensitive(node: Node): bool {
    const needs = plan.problem.root.needs;
    for (let k = 0; k < this.kinds && plan.problem.orderSensitive; k++)
      if (needs[k].kind.shape.isGeneralOn(node)) return true;
    return false;
  }

  /** Writes the node's room into its row of `sums`, and returns whether any pod fits. */
  private measureNode(node: Node, host: i32, row: i32, loose: bool): bool {
    const needs = plan.problem.root.needs;
    const resources = this.resources.length;
    let any = false;
    for (let r = 0; r < resources; r++) this.sums[row + this.kinds + r] = 0;
    for (let k = 0; k < this.kinds; k++) {
      const kind = needs[k].kind;
      const slots = min(needs[k].count, loose ? looseSlots(kind, node) : kind.tally.slots[host]);
      this.sums[row + k] = 0;
      if (slots > 0) this.add(this.sums, row, kind, slots);
      any = any || slots > 0;
    }
    for (let r = 0; any && r < resources; r++) {
      this.sums[row + this.kinds + r] = min(this.sums[row + this.kinds + r], max(0, node.state[this.resources[r]]));
    }
    return any;
  }

  private addBins(node: Node, row: i32, any: bool, loose: bool): void {
    const measures = this.measures;
    const firstBin = this.firstBins[this.firstBins.length - 1];
    const bins = !any ? 0 : loose || this.kinds == 1 || !this.pinsAny(node) ? 1 : node.zones;
    this.firstBins.push(firstBin + bins);
    this.orderMatters.push(loose);
    this.rests = ensure(this.rests, (firstBin + bins + 1) * measures);
    if (bins == 1) for (let m = 0; m < measures; m++) this.rests[firstBin * measures + m] = this.sums[row + m];
    if (bins <= 1) return;

    this.rests.fill(0, firstBin * measures, (firstBin + bins + 1) * measures);
    for (let zone = bins - 1; zone >= 0; zone--) {
      const start = (firstBin + zone) * measures;
      this.measureZone(node, zone, row, start);
      for (let m = 0; m < measures; m++)
        this.rests[start + m] = min(this.sums[row + m], this.rests[start + m] + this.rests[start + measures + m]);
    }
    for (let m = 0; m < measures; m++) this.sums[row + m] = this.rests[firstBin * measures + m];
  }

  private pinsAny(node: Node): bool {
    const needs = plan.problem.root.needs;
    for (let k = 0; k < this.kinds; k++) {
      if (needs[k].kind.shape.isPinnedOn(node, needs[k].kind.shape.wholePod)) return true;
    }
    return false;
  }

  /** Pods that pin nothing belong to the node's last bin. */
  private measureZone(node: Node, zone: i32, row: i32, start: i32): void {
    const needs = plan.problem.root.needs;
    for (let k = 0; k < this.kinds; k++) {
      const shape = needs[k].kind.shape;
      let slots = zone == node.zones - 1 ? this.sums[row + k] : 0;
      if (shape.isPinnedOn(node, shape.wholePod)) slots = min(this.sums[row + k], slotsInZone(shape, node, zone));
      this.zoneSlots[k] = slots;
      this.add(this.rests, start, needs[k].kind, <i32>slots);
    }
    for (let r = 0; r < this.resources.length; r++) {
      const resource = this.resources[r];
      if (!node.pinned[resource] || !this.isWhollyPinned(resource)) continue;
      this.rests[start + this.kinds + r] = min(this.rests[start + this.kinds + r], node.zoneFree(resource, zone));
    }
  }

  /** Whether the kinds that fit the zone just measured take all that they request of the resource from the zone. */
  private isWhollyPinned(resource: i32): bool {
    const needs = plan.problem.root.needs;
    for (let k = 0; k < this.kinds; k++) {
      const shape = needs[k].kind.shape;
      const demand = shape.resources.indexOf(resource);
      if (this.zoneSlots[k] > 0 && demand != NONE && shape.requests[demand] > max(0, shape.podPin(demand)))
        return false;
    }
    return true;
  }
}

/** Other pods can steer a pod of this kind to a zone where it fits, so only the node's totals bound its slots. */
export function looseSlots(kind: PodKind, node: Node): i32 {
  const rules = kind.rules;
  if (!kind.shape.filter.allows(node.id) || (rules && rules.check(node.id, Judging.Local) != 0)) return 0;
  return min(kind.limitPerNode, slotsInTotals(kind.shape, node));
}

export const room = new Room();
