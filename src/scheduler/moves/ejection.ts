// The cheapest pods to take out of one bin so that another fits. This is the search's inner loop, so it allocates nothing.
import { type Arrangement, type Demand, NOWHERE } from "./board.js";

/** After its first answer, the search on one bin takes no more steps than this. */
const MAX_STEPS = 48;
/** Of the pods on a node that would help, no more are looked at. */
const MAX_CANDIDATES = 128;

/** Keeps the best of all the bins that it is shown since `begin`. */
export class Ejection {
  bin = NOWHERE;
  steps = 0;
  private best = Infinity;
  private readonly bestItems = new Int32Array(MAX_CANDIDATES);
  private bestCount = 0;
  /** For each shortage, of the node or of the bin: its resource, whether it is the bin's, and how much is lacking. */
  private readonly resources: Int32Array;
  private readonly isOfBin: Uint8Array;
  private readonly lacking: Float64Array;
  private shortages = 0;
  /** By candidate, the most helpful first; `gives` also by shortage. */
  private readonly order = new Int32Array(MAX_CANDIDATES);
  private readonly items = new Int32Array(MAX_CANDIDATES);
  private readonly prices = new Float64Array(MAX_CANDIDATES);
  private readonly merits = new Float64Array(MAX_CANDIDATES);
  private readonly gives: Float64Array;
  private candidates = 0;
  private readonly chosen = new Int32Array(MAX_CANDIDATES);
  private trying = NOWHERE;
  private lastStep = 0;

  constructor(
    private readonly arrangement: Arrangement,
    /** Infinity for an item that has to stay. */
    private readonly priceOf: (item: number) => number,
  ) {
    const most = 2 * arrangement.board.width;
    [this.resources, this.isOfBin, this.lacking] = [new Int32Array(most), new Uint8Array(most), new Float64Array(most)];
    this.gives = new Float64Array(most * MAX_CANDIDATES);
  }

  /** The items to take out of `bin`. */
  get ejected(): number[] {
    return this.bin === NOWHERE ? [] : Array.from(this.bestItems.subarray(0, this.bestCount));
  }

  begin(): void {
    this.best = Infinity;
    this.bin = NOWHERE;
  }

  consider({ amounts, pins, resources }: Demand, bin: number, handicap: number): void {
    if (handicap >= this.best) return;
    const { totals, zones, on, board } = this.arrangement;
    const node = board.nodeOf[bin]!;
    this.trying = bin;
    this.shortages = this.candidates = 0;
    for (const resource of resources) {
      this.noteShortage(resource, 0, amounts[resource]! - totals[node * board.width + resource]!);
      this.noteShortage(resource, 1, pins[resource]! - zones[bin * board.width + resource]!);
    }
    for (const item of on[node]!) {
      const price = this.priceOf(item);
      if (handicap + price < this.best && this.candidates < MAX_CANDIDATES) this.noteCandidate(item, price);
    }
    this.steps += on[node]!.length;
    this.lastStep = this.steps + this.candidates + MAX_STEPS;
    this.search(0, 0, handicap);
  }

  private noteShortage(resource: number, isOfBin: 0 | 1, lacking: number): void {
    if (!(lacking > 0)) return;
    this.resources[this.shortages] = resource;
    this.isOfBin[this.shortages] = isOfBin;
    this.lacking[this.shortages++] = lacking;
  }

  private noteCandidate(item: number, price: number): void {
    const { order, merits, shortages, candidates } = this;
    const { amounts, pins } = this.arrangement.board.items[item]!.demand;
    const isInBin = this.arrangement.binOf[item] === this.trying;
    let help = 0;
    for (let shortage = 0; shortage < shortages; shortage++) {
      const resource = this.resources[shortage]!;
      const gives = this.isOfBin[shortage] === 0 ? amounts[resource]! : isInBin ? pins[resource]! : 0;
      this.gives[candidates * shortages + shortage] = gives;
      help += Math.min(1, gives / this.lacking[shortage]!);
    }
    if (help === 0) return;
    this.items[candidates] = item;
    this.prices[candidates] = price;
    const merit = (merits[candidates] = help / price);
    let place = this.candidates++;
    for (; place > 0 && merits[order[place - 1]!]! < merit; place--) order[place] = order[place - 1]!;
    order[place] = candidates;
  }

  private search(from: number, depth: number, price: number): void {
    const { lacking, gives, shortages } = this;
    let short = 0;
    while (short < shortages && lacking[short]! <= 0) short++;
    if (short === shortages) {
      this.best = price;
      this.bin = this.trying;
      this.bestCount = depth;
      for (let index = 0; index < depth; index++) this.bestItems[index] = this.chosen[index]!;
      return;
    }
    for (let index = from; index < this.candidates && this.steps < this.lastStep; index++) {
      const candidate = this.order[index]!;
      const next = price + this.prices[candidate]!;
      const row = candidate * shortages;
      let helps = false;
      for (let other = short; other < shortages; other++) helps ||= lacking[other]! > 0 && gives[row + other]! > 0;
      if (next >= this.best || !helps) continue;
      this.steps++;
      this.chosen[depth] = this.items[candidate]!;
      for (let other = 0; other < shortages; other++) lacking[other]! -= gives[row + other]!;
      this.search(index + 1, depth + 1, next);
      for (let other = 0; other < shortages; other++) lacking[other]! += gives[row + other]!;
    }
  }
}
