// What is known about each shape across the cluster, for the shapes used most recently.
import { Causes } from "./causes";
import { cluster } from "./cluster";
import { Hierarchy } from "./hierarchy";
import { Ranking } from "./ranking";
import { Rules } from "./rules";
import { Shape } from "./shape";
import { Tally } from "./tally";

/** Entries times nodes. A node costs an entry about 30 bytes, so the cache stays near 100 MB at worst. */
const CACHED_NODES = 1 << 22;
const MIN_ENTRIES = 16;
const MAX_ENTRIES = 1024;

export class Entry {
  shape: Shape | null = null;
  usedAt: i64 = 0;
  private ranks: Ranking = new Ranking();
  private refusals: Causes | null = null;
  /** One gang can use a shape under several sets of rules. The first is for no rules at all. */
  private tallies: Array<Tally> = new Array<Tally>();
  private talliesInUse: i32 = 0;

  assign(shape: Shape): void {
    this.shape = shape;
    this.ranks.assign(shape);
    if (this.refusals) this.refusals!.assign(shape);
    if (this.tallies.length > 1) this.tallies.length = 1;
    if (this.tallies.length > 0) this.tallies[0].forget();
  }

  use(turn: i64): void {
    if (this.usedAt != turn) this.talliesInUse = 0;
    this.usedAt = turn;
  }

  ranking(): Ranking {
    this.ranks.refresh();
    return this.ranks;
  }

  causes(): Causes {
    let causes = this.refusals;
    if (!causes) {
      this.refusals = causes = new Causes();
      causes.assign(this.shape!);
    }
    causes.refresh();
    return causes;
  }

  tally(tree: Hierarchy, rules: Rules | null, limitPerNode: i32): Tally {
    const index = rules ? ++this.talliesInUse : 0;
    while (this.tallies.length <= index) this.tallies.push(new Tally(this.ranks));
    this.tallies[index].assign(this.shape!, tree, rules, limitPerNode);
    return this.tallies[index];
  }
}

class Cache {
  private entries: Array<Entry> = new Array<Entry>();
  private byShape: Array<Entry | null> = new Array<Entry | null>();
  private turn: i64 = 0;

  /** For a cluster of another size. */
  reset(): void {
    this.entries.length = this.byShape.length = 0;
  }

  /** Keeps the memory but none of what it says. */
  forget(): void {
    for (let i = 0; i < this.entries.length; i++) this.entries[i].shape = null;
  }

  /** Entries handed out from now on stay valid until the next turn. */
  nextTurn(): void {
    this.turn++;
  }

  entryFor(shape: Shape): Entry {
    while (this.byShape.length <= shape.id) this.byShape.push(null);
    let entry = this.byShape[shape.id];
    if (!entry || entry.shape != shape) {
      this.byShape[shape.id] = entry = this.vacate();
      entry.assign(shape);
    }
    entry.use(this.turn);
    return entry;
  }

  private vacate(): Entry {
    let oldest: Entry | null = null;
    for (let i = 0; i < this.entries.length; i++) {
      const entry = this.entries[i];
      if (!entry.shape) return entry;
      if (entry.usedAt != this.turn && (!oldest || oldest.usedAt > entry.usedAt)) oldest = entry;
    }
    const limit = max(MIN_ENTRIES, min(MAX_ENTRIES, CACHED_NODES / max(1, cluster.nodes.length)));
    if (oldest && this.entries.length >= limit) return oldest;
    this.entries.push(new Entry());
    return this.entries[this.entries.length - 1];
  }
}

export const cache = new Cache();
