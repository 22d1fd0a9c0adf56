// Decides the devices of a turn's pods, for good. Nodes that draw on the same devices are searched together.
import { NONE } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { Node } from "../node";
import { output } from "../support/tape";
import { devices } from "./admission";
import { search, Site } from "./search";
import { setStock, spread, Stock, stocks, united } from "./stock";

/** What one stock and its undecided claims come to, since the nodes of a gang are often alike. */
class Settled {
  constructor(
    public stock: Stock,
    public record: StaticArray<f64>,
  ) {}
}

const settled = new Map<u64, Settled>();
const MAX_SETTLED = 1 << 12;
let generation = 0;
/** By the host's number for a supply: its place in the search. */
const farPlaces = new Map<i32, i32>();

/** Whether the undecided claims of these nodes can all be served at once. The nodes are in ascending order. */
export function servesTogether(nodes: Array<i32>): bool {
  search.clear();
  farPlaces.clear();
  for (let i = 0; i < nodes.length; i++) {
    const node = cluster.nodes[nodes[i]];
    const stock = devices.stockOf(node.stock);
    const site = search.addSite(stock.layout, node.id);
    for (let supply = 0; supply < stock.free.length; supply++) {
      const far = stock.layout.isFar[supply] != 0 ? node.farSupplies[supply] : NONE;
      site.places[supply] =
        far != NONE && farPlaces.has(far) ? farPlaces.get(far) : search.addSupply(stock.free[supply]);
      if (far != NONE) farPlaces.set(far, site.places[supply]);
    }
    devices.addClaims(node.stock);
  }
  const isServed = search.run();
  devices.steps += search.steps;
  if (!isServed && search.gaveUp) devices.wasUndecided = true;
  return isServed;
}

/** Writes the number of nodes, and for each its id and its claims' devices. The nodes are in ascending order. */
export function settle(nodes: Array<i32>, together: bool): void {
  output.int(nodes.length);
  if (together) return settleTogether(nodes);
  if (generation != stocks.generation || settled.size > MAX_SETTLED) settled.clear();
  generation = stocks.generation;
  for (let i = 0; i < nodes.length; i++) {
    const node = cluster.nodes[nodes[i]];
    const hash = devices.hashOf(node.stock);
    output.int(node.id);
    if (settled.has(hash)) {
      const record = settled.get(hash).record;
      for (let at = 0; at < record.length; at++) output.amount(record[at]);
    } else {
      const start = output.length;
      const site = devices.prepare(node.stock);
      assert(search.run(), "admitted claims were refused");
      const stock = stockAfter(node, site, writeClaims(site, 0));
      settled.set(hash, new Settled(stock, StaticArray.slice(output.numbers, start, output.length)));
    }
    setStock(node, settled.get(hash).stock);
  }
}

function settleTogether(nodes: Array<i32>): void {
  assert(servesTogether(nodes), "admitted claims were refused");
  const left = new Map<i32, f64>();
  const paid = new Array<i32>();
  for (let i = 0, item = 0; i < nodes.length; i++) {
    const node = cluster.nodes[nodes[i]];
    const site = search.sites[i];
    const before = devices.stockOf(node.stock).free;
    for (let supply = 0; supply < node.farSupplies.length; supply++) {
      const amount = search.free[site.places[supply]];
      if (node.farSupplies[supply] != NONE && amount != before[supply]) left.set(node.farSupplies[supply], amount);
    }
    output.int(node.id);
    setStock(node, stockAfter(node, site, writeClaims(site, item)));
    for (; item < search.itemCount && search.items[item].site == site; item++)
      if (search.items[item].claim.shared != NONE && isWhollyFar(item)) paid.push(search.items[item].claim.shared);
  }
  if (left.size > 0) spread(left, paid);
}

function isWhollyFar(item: i32): bool {
  const layout = search.items[item].site.layout;
  for (let p = search.items[item].firstPick; p < search.endPick(item); p++)
    if (layout.isFar[layout.devices[search.picks[p].index].own] == 0) return false;
  return search.endPick(item) > search.items[item].firstPick;
}

/** Writes the site's items, which begin at `item`, and returns the shared claims among them. */
function writeClaims(site: Site, item: i32): Array<i32> {
  const paid = new Array<i32>();
  const blank = output.blank();
  const first = item;
  for (; item < search.itemCount && search.items[item].site == site; item++) {
    const claim = search.items[item].claim;
    if (claim.shared != NONE) paid.push(claim.shared);
    output.int(claim.id);
    output.int(search.endPick(item) - search.items[item].firstPick);
    for (let p = search.items[item].firstPick; p < search.endPick(item); p++) {
      output.int(search.picks[p].request);
      output.int(search.picks[p].alternative);
      output.int(search.picks[p].offer);
    }
  }
  output.fill(blank, item - first);
  return paid;
}

function stockAfter(node: Node, site: Site, paid: Array<i32>): Stock {
  const before = devices.stockOf(node.stock);
  const free = new StaticArray<f64>(before.free.length);
  for (let supply = 0; supply < free.length; supply++) free[supply] = search.free[site.places[supply]];
  return stocks.intern(new Stock(before.layout, free, united(before.paid, paid)));
}
