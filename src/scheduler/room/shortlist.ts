// The domains in order of what it would cost to clear them, kept from turn to turn for work that is alike.
// A turn raises costs, except on the nodes that it changes, so an old figure is still a lower bound.
import Heap from "tinyqueue";
import { at } from "../../model/collections.js";
import { comparePrice, type Cost } from "./occupancy.js";

export type Nodes = readonly number[];

/** Each is undefined for a domain that cannot be cleared. */
export interface Appraiser {
  /** Quick, and never above the estimate. */
  bound(nodes: Nodes): Cost | undefined;
  estimate(nodes: Nodes): Cost | undefined;
}

interface Entry extends Cost {
  readonly index: number;
  /** It is out of date once its domain has another. */
  readonly version: number;
  /** The search that has estimated it, if any has. */
  readonly search: number;
}

export class Shortlist {
  private readonly heap = new Heap<Entry>([], (a, b) => comparePrice(a, b) || a.index - b.index);
  private readonly versions: number[];
  private domainOf: Map<number, number> | undefined;
  private searches = 0;
  private changesSeen = 0;

  /** `changes` is a log of the nodes that have changed, which others add to. */
  constructor(
    readonly domains: readonly Nodes[],
    private readonly changes: readonly number[],
  ) {
    this.versions = domains.map(() => 0);
  }

  /** Cheapest first. A domain is estimated only once its bound leads. */
  *inOrder(appraiser: Appraiser, isWorthTrying: (cost: Cost) => boolean): Generator<Nodes, void, void> {
    const { heap, domains, versions } = this;
    if (domains.length === 1) return yield at(domains, 0);
    const push = (index: number, cost: Cost | undefined, search: number): void => {
      if (cost) heap.push({ priority: cost.priority, price: cost.price, index, version: at(versions, index), search });
    };
    for (const index of this.searches === 0 ? domains.keys() : this.changedDomains()) {
      versions[index] = at(versions, index) + 1;
      push(index, appraiser.bound(at(domains, index)), 0);
    }
    this.changesSeen = this.changes.length;
    const [search, tried] = [++this.searches, [] as Entry[]];
    try {
      for (let next; (next = heap.peek()) && isWorthTrying(next);) {
        heap.pop();
        if (next.version !== versions[next.index]) continue;
        if (next.search === search) {
          tried.push(next);
          yield at(domains, next.index);
        } else push(next.index, appraiser.estimate(at(domains, next.index)), search);
      }
    } finally {
      for (const entry of tried) heap.push(entry);
    }
  }

  private changedDomains(): Set<number> {
    const domainOf = (this.domainOf ??= new Map(
      this.domains.flatMap((nodes, index) => nodes.map((node) => [node, index])),
    ));
    return new Set(this.changes.slice(this.changesSeen).flatMap((node) => domainOf.get(node) ?? []));
  }
}
