// The cheapest pods to take out of one bin so that another fits.
import { type Arrangement, type Demand, NOWHERE } from "./board.js";

/** After its first answer, the search on one bin takes no more steps than this. */
const MAX_STEPS = 48;
/** With more candidates, the first answer has to be a good one. */
const MAX_UNSORTED = 6;

/** Keeps the best of all the bins that it is shown since `begin`. */
export class Ejection {
  bin = NOWHERE;
  readonly items: number[] = [];
  steps = 0;
  private best = Infinity;
  /** What is lacking, of the node and then of the bin. */
  private readonly lacking: Float64Array;
  private readonly short: number[] = [];
  private readonly candidates: number[] = [];
  private readonly prices: number[] = [];
  private readonly chosen: number[] = [];
  private trying = NOWHERE;
  private lastStep = 0;

  constructor(
    private readonly arrangement: Arrangement,
    /** Infinity for an item that has to stay. */
    private readonly priceOf: (item: number) => number,
  ) {
    this.lacking = new Float64Array(2 * arrangement.board.width);
  }

  begin(): void {
    [this.best, this.bin] = [Infinity, NOWHERE];
  }

  consider({ amounts, pins, resources }: Demand, bin: number, handicap: number): void {
    if (handicap >= this.best) return;
    const { arrangement, lacking, short, candidates, prices } = this;
    const { width, nodeOf } = arrangement.board;
    const node = nodeOf[bin]!;
    short.length = candidates.length = prices.length = 0;
    for (const resource of resources) {
      if ((lacking[resource] = amounts[resource]! - arrangement.totals[node * width + resource]!) > 0)
        short.push(resource);
      if ((lacking[width + resource] = pins[resource]! - arrangement.zones[bin * width + resource]!) > 0)
        short.push(width + resource);
    }
    this.trying = bin;
    for (const item of arrangement.on[node]!)
      if (this.helpOf(item) > 0 && handicap + this.priceOf(item) < this.best) candidates.push(item);
    this.steps += arrangement.on[node]!.length;
    if (candidates.length > MAX_UNSORTED)
      candidates.sort((a, b) => this.helpOf(b) / this.priceOf(b) - this.helpOf(a) / this.priceOf(a));
    for (const item of candidates) prices.push(this.priceOf(item));
    this.lastStep = this.steps + candidates.length + MAX_STEPS;
    this.search(0, handicap);
  }

  private search(from: number, price: number): void {
    const { candidates, chosen, lacking } = this;
    let isEnough = true;
    for (const slot of this.short) isEnough &&= lacking[slot]! <= 0;
    if (isEnough) {
      [this.best, this.bin, this.items.length] = [price, this.trying, 0];
      for (const item of chosen) this.items.push(item);
      return;
    }
    for (let index = from; index < candidates.length && this.steps < this.lastStep; index++) {
      const [item, next] = [candidates[index]!, price + this.prices[index]!];
      if (next >= this.best || this.helpOf(item) === 0) continue;
      this.steps++;
      chosen.push(item);
      for (const slot of this.short) lacking[slot]! -= this.gives(item, slot);
      this.search(index + 1, next);
      for (const slot of this.short) lacking[slot]! += this.gives(item, slot);
      chosen.pop();
    }
  }

  /** The parts of what is lacking that the item's going would make good, summed. */
  private helpOf(item: number): number {
    let help = 0;
    for (const slot of this.short)
      if (this.lacking[slot]! > 0) help += Math.min(1, this.gives(item, slot) / this.lacking[slot]!);
    return help;
  }

  private gives(item: number, slot: number): number {
    const { binOf, board } = this.arrangement;
    const { amounts, pins } = board.items[item]!.demand;
    return slot < board.width ? amounts[slot]! : binOf[item] === this.trying ? pins[slot - board.width]! : 0;
  }
}
