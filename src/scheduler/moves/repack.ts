// Looks for an arrangement with few moves, by simulated annealing. Each round takes back the moves around a few nodes
// and places those pods again; one that fits nowhere displaces others, which makes chains.
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import { type Arrangement, type Item, NOWHERE, sizeOf } from "./board.js";
import { Ejection } from "./ejection.js";

export interface Proposal {
  readonly moves: number;
  /** By item. */
  readonly binOf: Int32Array;
}

/** Temperatures, in moves. */
const [HOTTEST, COLDEST] = [0.6, 0.15];
/** What a pod without a bin counts for, in moves: it starts here, and rises for as long as some pod has none. */
const [LEAST_PENALTY, MOST_PENALTY] = [1, 6];
const PENALTY_DRIFT = 1.001;
const MOST_NODES_RUINED = 4;
const MOST_DISPLACEMENTS = 8;
/** How often the best bin is passed over. */
const BLINK = 0.1;
/** How often a pod whose node has been ruined goes home before any other is placed. */
const RECALL = 0.8;
/** In moves: what displacing a typical pod adds for having to place it. A tight cluster needs a high price, so it varies. */
const MOST_SIZE_PRICE = 3.5;
/** In moves: the most that a bin is made to look dearer than it is. */
const MOST_HANDICAP = 3;

export class Repacker {
  best: Proposal | undefined;
  /** The least that any arrangement so far has cost, with a fixed penalty for pods without a bin. */
  promise = Infinity;
  private steps = 0;
  private round = 0;
  private sizePrice = 1;
  private penalty = 2 * LEAST_PENALTY;
  private readonly dice = xoroshiro128plus(1);
  private readonly ejection: Ejection;
  /** By item, where a typical running pod has 1. */
  private readonly sizes: number[];
  /** By item: the round in which it last displaced others. It stays for the rest of that round. */
  private readonly settled: Int32Array;
  /** The items that are not at home, and some that have returned. */
  private restless: number[];
  private readonly isRestless: Int32Array;

  constructor(private readonly arrangement: Arrangement) {
    const { board } = arrangement;
    const sizes = board.items.map(({ demand }) => sizeOf(demand, board));
    const mean = sizes.reduce((sum, size) => sum + size, 0) / sizes.length || 1;
    this.sizes = sizes.map((size) => size / mean);
    this.settled = new Int32Array(sizes.length).fill(-1);
    this.restless = [...arrangement.homeless];
    this.isRestless = new Int32Array(sizes.length);
    for (const item of this.restless) this.isRestless[item] = 1;
    this.ejection = new Ejection(arrangement, (item) =>
      this.settled[item] === this.round
        ? Infinity
        : arrangement.costOfLifting(item) + (board.rehouses ? this.sizePrice * this.sizes[item]! : 0) + 0.01,
    );
    this.recreate(2 * arrangement.homeless.length + MOST_DISPLACEMENTS, 0);
    this.accept();
  }

  /** Cools once, over this many steps. It stops early at `enough` moves. */
  anneal(steps: number, enough: number): void {
    const { arrangement } = this;
    const start = this.stepsTaken;
    for (let done; (this.best?.moves ?? Infinity) > enough && (done = (this.stepsTaken - start) / steps) < 1;) {
      this.round++;
      const temperature = Math.max(1, this.penalty / 2) * HOTTEST * (COLDEST / HOTTEST) ** done;
      const tolerated = this.cost(this.penalty) - temperature * Math.log(1 - this.chance());
      this.sizePrice = MOST_SIZE_PRICE * this.chance();
      this.ruin();
      this.recreate(this.below(MOST_DISPLACEMENTS + 1), 1);
      if (this.cost(this.penalty) <= tolerated) this.accept();
      else arrangement.undo();
      const drift = arrangement.isComplete ? PENALTY_DRIFT ** -4 : PENALTY_DRIFT;
      this.penalty = Math.min(MOST_PENALTY, Math.max(LEAST_PENALTY, this.penalty * drift));
    }
  }

  private get stepsTaken(): number {
    return this.steps + this.ejection.steps;
  }

  private cost(penalty: number): number {
    const { moves, overspent, homeless } = this.arrangement;
    let lacking = overspent;
    for (const item of homeless) lacking += 0.25 + 0.75 * this.sizes[item]!;
    return moves + penalty * lacking;
  }

  private accept(): void {
    const { arrangement } = this;
    const { binOf, board, moves } = arrangement;
    arrangement.commit();
    this.promise = Math.min(this.promise, this.cost(MOST_PENALTY / 2));
    if (arrangement.isComplete && moves < (this.best?.moves ?? Infinity)) this.best = { moves, binOf: binOf.slice() };
    this.restless = this.restless.filter(
      (item) => (this.isRestless[item] = Number(!isAtHome(board.items[item]!, binOf[item]!))),
    );
  }

  /** Lifts the pods that have come to a few nodes, and those that have left them. */
  private ruin(): void {
    const { arrangement, restless } = this;
    const { binOf, board } = arrangement;
    const nodes: number[] = [];
    for (let left = 1 + this.below(MOST_NODES_RUINED); left > 0; left--) {
      const item = restless[this.below(restless.length)]!;
      const bins = [binOf[item]!, board.items[item]!.home];
      const first = this.below(2);
      nodes.push(board.nodeOf[bins[first] === NOWHERE ? bins[1 - first]! : bins[first]!] ?? NOWHERE);
    }
    const recalled: number[] = [];
    this.steps += restless.length;
    for (const item of restless) {
      const { home } = board.items[item]!;
      const hasLeft = home !== NOWHERE && nodes.includes(board.nodeOf[home]!);
      if (hasLeft) recalled.push(item);
      if (binOf[item] !== NOWHERE && (hasLeft || nodes.includes(board.nodeOf[binOf[item]!]!))) this.lift(item);
    }
    for (const item of recalled) if (this.chance() < RECALL) this.returnHome(item);
  }

  /** Places the pods that have no bin, largest first. Those that wait may always displace others. */
  private recreate(displacements: number, noise: number): void {
    const { arrangement, sizes } = this;
    const { items } = arrangement.board;
    const rankOf = (item: number): [number, number] => [item, sizes[item]! * (1 + noise * this.chance())];
    const pool = arrangement.homeless.map(rankOf).sort((a, b) => a[1] - b[1]);
    for (let next; (next = pool.pop());) {
      const [item] = next;
      if (arrangement.binOf[item] !== NOWHERE || this.returnHome(item) || this.putWhereItFits(item, noise)) continue;
      if (items[item]!.home !== NOWHERE && displacements-- <= 0) continue;
      for (const lifted of this.displaceFor(item, noise)) {
        if (this.isRestless[lifted]!++ === 0) this.restless.push(lifted);
        if (arrangement.board.rehouses || items[lifted]!.home === NOWHERE)
          pool.splice(placeIn(pool, sizes[lifted]!), 0, rankOf(lifted));
      }
    }
    if (!arrangement.board.rehouses) for (const item of this.restless) this.returnHome(item);
  }

  private lift(item: number): void {
    this.arrangement.move(item, NOWHERE);
  }

  private returnHome(index: number): boolean {
    const { arrangement } = this;
    const item = arrangement.board.items[index]!;
    const node = arrangement.board.nodeOf[item.home];
    if (node === undefined || arrangement.binOf[index] !== NOWHERE || !arrangement.hasRoom(item.demand, item.home))
      return false;
    if (!item.mayStay || !arrangement.isInScope(item, node)) return false;
    arrangement.move(index, item.home);
    return true;
  }

  /** In the bin that it leaves least free in. */
  private putWhereItFits(index: number, noise: number): boolean {
    const { arrangement } = this;
    const { nodeOf, items, width, worth } = arrangement.board;
    const item = items[index]!;
    const { demand } = item;
    const allowed = demand.allowed();
    let [best, least] = [NOWHERE, Infinity];
    this.steps += nodeOf.length;
    for (let bin = 0; bin < nodeOf.length; bin++) {
      const node = nodeOf[bin]!;
      if (allowed[node] === 0 || !arrangement.hasRoom(demand, bin) || !arrangement.isInScope(item, node)) continue;
      let free = 0;
      for (const resource of demand.resources)
        free +=
          worth[resource]! *
          Math.min(arrangement.totals[node * width + resource]!, arrangement.zones[bin * width + resource]!);
      if (free < least && (best === NOWHERE || this.chance() >= noise * BLINK)) [best, least] = [bin, free];
    }
    if (best !== NOWHERE) arrangement.move(index, best);
    return best !== NOWHERE;
  }

  /** Returns the items that it has lifted. */
  private displaceFor(index: number, noise: number): number[] {
    const { arrangement, ejection } = this;
    const { nodeOf, items } = arrangement.board;
    const item = items[index]!;
    const allowed = item.demand.allowed();
    // A gang whose domain has no room for this member may do better in another.
    const fellows = item.unit && item.scopes.length > 0 && this.chance() < 0.5 ? item.unit.items : [];
    const lifting = fellows.filter((fellow) => arrangement.binOf[fellow] !== NOWHERE);
    for (const fellow of lifting) this.lift(fellow);
    ejection.begin();
    this.steps += nodeOf.length;
    for (let bin = 0; bin < nodeOf.length; bin++)
      if (allowed[nodeOf[bin]!] === 1 && arrangement.isInScope(item, nodeOf[bin]!))
        ejection.consider(item.demand, bin, noise * MOST_HANDICAP * this.chance());
    if (ejection.bin !== NOWHERE) {
      for (const other of ejection.ejected) {
        this.lift(other);
        lifting.push(other);
      }
      arrangement.move(index, ejection.bin);
      this.settled[index] = this.round;
    }
    return lifting;
  }

  private chance(): number {
    return (this.dice.next() >>> 0) / 2 ** 32;
  }

  private below(limit: number): number {
    return Math.floor(this.chance() * limit);
  }
}

function isAtHome({ home }: Item, bin: number): boolean {
  return home !== NOWHERE && bin === home;
}

function placeIn(pool: readonly (readonly [item: number, rank: number])[], rank: number): number {
  return pool.findLastIndex(([, other]) => other < rank) + 1;
}
