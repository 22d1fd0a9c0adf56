// What is left of a node's devices. Equal stocks are one object, so what is found out about one holds for all its nodes.
import { NONE } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { Node, Trait } from "../node";
import { combine, mix } from "../support/memo";
import { input } from "../support/tape";
import { farFilters, Layout, layouts } from "./layout";

/** Stocks that no node has any more are dropped once there are this many more than nodes. */
const MAX_SPARE_STOCKS = 1 << 15;

export class Stock {
  /** From 1. */
  id: i32 = 0;
  hash: u64;
  /** By column of the layout. */
  counts: StaticArray<f64> | null = null;

  constructor(
    public layout: Layout,
    /** By supply. */
    public free: StaticArray<f64>,
    /** The shared claims that have been paid for, in ascending order. */
    public paid: StaticArray<i32>,
  ) {
    let hash = combine(4, layout.id);
    for (let i = 0; i < free.length; i++) hash = mix(hash ^ reinterpret<u64>(free[i])) + 1;
    for (let i = 0; i < paid.length; i++) hash = combine(hash, paid[i]);
    this.hash = hash;
  }
}

class Stocks {
  /** Changes when ids are given out anew. */
  generation: i32 = 0;
  private all: Array<Stock> = new Array<Stock>();
  private byHash: Map<u64, Stock> = new Map<u64, Stock>();

  @inline get(id: i32): Stock {
    return this.all[id - 1];
  }

  clear(): void {
    this.all = new Array<Stock>();
    this.byHash.clear();
    this.generation++;
  }

  intern(stock: Stock): Stock {
    if (this.byHash.has(stock.hash)) return this.byHash.get(stock.hash);
    stock.id = this.all.push(stock);
    this.byHash.set(stock.hash, stock);
    return stock;
  }

  /** For a moment at which no node differs from what the host has given. */
  dropUnused(): void {
    if (this.all.length < cluster.nodes.length + MAX_SPARE_STOCKS) return;
    const before = this.all;
    this.clear();
    for (let id = 0; id < cluster.nodes.length; id++) {
      const node = cluster.nodes[id];
      if (node.stock > 0) node.given[node.stockAt] = node.stock = this.intern(before[node.stock - 1]).id;
    }
  }
}

export const stocks = new Stocks();

export function forgetDevices(): void {
  stocks.clear();
  farFilters.length = 0;
}

/** Gives the node a stock, and the columns that count its devices. */
export function setStock(node: Node, stock: Stock): void {
  const columns = stock.layout.columns;
  let counts = stock.counts;
  if (!counts) {
    stock.counts = counts = new StaticArray<f64>(columns.length >> 1);
    for (let i = 0; i < counts.length; i++) counts[i] = stock.layout.countFree(columns[2 * i + 1], stock.free);
  }
  for (let i = 0; i < counts.length; i++) node.state[columns[2 * i]] = counts[i];
  node.stock = stock.id;
  cluster.noteChange(node);
}

/** Follows the description of the node itself. */
export function readNodeDevices(): void {
  const node = cluster.nodes[input.int()];
  const layout = layouts[input.int()];
  const free = input.amounts(layout.isFar.length);
  node.farSupplies = input.ints(input.int());
  setStock(node, stocks.intern(new Stock(layout, free, input.ints(input.int()))));
  if (!layout.isPlain) node.traits |= Trait.OddDevices;
  node.saveTo(changetype<usize>(node.given));
}

/** Tells every node that draws on these supplies what is left of them, and of the shared claims that took them. */
export function spread(left: Map<i32, f64>, paid: Array<i32>): void {
  for (let id = 0; id < cluster.nodes.length; id++) {
    const node = cluster.nodes[id];
    const far = node.farSupplies;
    if (far.length == 0) continue;
    const stock = stocks.get(node.stock);
    let free: StaticArray<f64> | null = null;
    for (let supply = 0; supply < far.length; supply++) {
      if (far[supply] == NONE || !left.has(far[supply])) continue;
      if (!free) free = StaticArray.slice(stock.free);
      free[supply] = left.get(far[supply]);
    }
    if (free) setStock(node, stocks.intern(new Stock(stock.layout, free, united(stock.paid, paid))));
  }
}

export function united(paid: StaticArray<i32>, more: Array<i32>): StaticArray<i32> {
  if (more.length == 0) return paid;
  const all = more.slice();
  for (let i = 0; i < paid.length; i++) if (!more.includes(paid[i])) all.push(paid[i]);
  return StaticArray.fromArray(all.sort());
}

/** Reads the amounts of supplies that a node gets back, and the shared claims that it no longer has. */
export function giveBackDevices(node: Node): void {
  const uses = input.amounts(2 * input.int());
  const unpaid = input.ints(input.int());
  if (node.stock == 0) return;
  const stock = stocks.get(node.stock);
  if (uses.length == 0) return setStock(node, stock);
  const free = StaticArray.slice(stock.free);
  const left = new Map<i32, f64>();
  for (let i = 0; i < uses.length; i += 2) {
    const supply = <i32>uses[i];
    free[supply] += uses[i + 1];
    if (stock.layout.isFar[supply] != 0) left.set(node.farSupplies[supply], free[supply]);
  }
  const paid = new Array<i32>();
  for (let i = 0; i < stock.paid.length; i++) if (!unpaid.includes(stock.paid[i])) paid.push(stock.paid[i]);
  setStock(node, stocks.intern(new Stock(stock.layout, free, StaticArray.fromArray(paid))));
  if (left.size > 0) spread(left, new Array<i32>());
}
