// Some nodes and their pods as plain numbers, on which a search can try a million moves. It leaves out what only the
// kernel can judge, so whatever is found on it is a proposal.
import { at } from "../../model/collections.js";

/** For a pod without a bin, or a scope without a domain. */
export const NOWHERE = -1;

/** What like pods ask for. */
export interface Demand {
  /** By resource: what it takes of a node, and of one zone. */
  readonly amounts: readonly number[];
  readonly pins: readonly number[];
  /** The resources of which it takes any. */
  readonly resources: readonly number[];
  /** By node. */
  readonly allowed: () => Uint8Array;
}

export interface Item {
  readonly demand: Demand;
  /** The bin that it runs in, or NOWHERE for a pod that waits. */
  readonly home: number;
  /** False on a node that is being emptied. */
  readonly mayStay: boolean;
  /** Undefined for a pod that waits. */
  readonly unit: Unit | undefined;
  readonly scopes: readonly Scope[];
}

/** Running pods that go together: a gang, or one pod. */
export interface Unit {
  readonly index: number;
  readonly items: readonly number[];
  /** For each of its pods, the disruption budgets that select it. */
  readonly budgets: readonly number[];
}

/** Pods that have to share a domain. */
export interface Scope {
  readonly index: number;
  /** By node; NOWHERE without the level's label. */
  readonly domainOf: readonly number[];
  /** Where members that stay have fixed it, or else NOWHERE. */
  readonly anchor: number;
}

/** A bin is a zone that a pod has to fit whole, or a node that has no such zones. */
export interface Board {
  /** The number of resources. */
  readonly width: number;
  /** By resource: what one unit of it is worth, which is more where less is free. */
  readonly worth: readonly number[];
  /** What is free, by node and resource. */
  readonly totals: Float64Array;
  /** What is free, by bin and resource. It is infinite where nothing is pinned. */
  readonly zones: Float64Array;
  /** By bin. */
  readonly nodeOf: readonly number[];
  readonly items: readonly Item[];
  readonly units: readonly Unit[];
  readonly scopes: readonly Scope[];
  /** By disruption budget. */
  readonly allowances: readonly number[];
  /** Whether a pod that leaves its bin needs another. */
  readonly rehouses: boolean;
}

/** Where each of a board's pods is. It starts with the running pods at home, if they may stay there. */
export class Arrangement {
  /** By item. */
  readonly binOf: Int32Array;
  /** By node: its items. */
  readonly on: number[][] = [];
  /** The items that need a bin and have none. */
  readonly homeless: number[] = [];
  /** The pods of every unit of which any is not at home. */
  moves = 0;
  /** The moves beyond what disruption budgets allow. */
  overspent = 0;
  readonly totals: Float64Array;
  readonly zones: Float64Array;
  private readonly away: Int32Array;
  private readonly allowances: number[];
  private readonly domains: Int32Array;
  private readonly members: Int32Array;
  /** Pairs of an item and the bin that it had before. */
  private readonly journal: number[] = [];

  constructor(readonly board: Board) {
    const { items, units, scopes, totals, width } = board;
    [this.totals, this.zones, this.allowances] = [totals.slice(), board.zones.slice(), [...board.allowances]];
    this.binOf = Int32Array.from(items, ({ home }) => home);
    this.away = new Int32Array(units.length);
    this.domains = Int32Array.from(scopes, ({ anchor }) => anchor);
    this.members = Int32Array.from(scopes, ({ anchor }) => Number(anchor !== NOWHERE));
    for (let node = 0; node < totals.length / width; node++) this.on.push([]);
    items.forEach(({ home }, item) => (home === NOWHERE ? this.homeless.push(item) : this.join(item, home)));
    items.forEach(({ home, mayStay }, item) => home === NOWHERE || mayStay || this.move(item, NOWHERE));
    this.commit();
  }

  get isComplete(): boolean {
    return this.homeless.length === 0 && this.overspent === 0;
  }

  /** What `undo` goes back to. */
  get mark(): number {
    return this.journal.length;
  }

  /** How many more moves it would take for the item to leave its bin. */
  costOfLifting(item: number): number {
    const { unit } = this.board.items[item]!;
    return unit && this.away[unit.index] === 0 ? unit.items.length : 0;
  }

  /** Whether the item's scopes let it use the node. */
  isInScope({ scopes }: Item, node: number): boolean {
    for (const { index, domainOf } of scopes) {
      const domain = domainOf[node];
      if (domain === NOWHERE || (this.members[index] !== 0 && this.domains[index] !== domain)) return false;
    }
    return true;
  }

  hasRoom({ amounts, pins, resources }: Demand, bin: number): boolean {
    const { totals, zones } = this;
    const { width, nodeOf } = this.board;
    const ofNode = nodeOf[bin]! * width;
    const ofBin = bin * width;
    for (const resource of resources)
      if (amounts[resource]! > totals[ofNode + resource]! || pins[resource]! > zones[ofBin + resource]!) return false;
    return true;
  }

  move(item: number, bin: number): void {
    this.journal.push(item, this.binOf[item]!);
    this.set(item, bin);
  }

  commit(): void {
    this.journal.length = 0;
  }

  undo(mark = 0): void {
    const { journal } = this;
    while (journal.length > mark) {
      const bin = journal.pop()!;
      this.set(journal.pop()!, bin);
    }
  }

  private set(item: number, bin: number): void {
    const { home, unit, demand, scopes } = this.board.items[item]!;
    const [before, needsBin] = [this.binOf[item]!, home === NOWHERE || this.board.rehouses];
    if (before !== NOWHERE) {
      remove(this.on[this.board.nodeOf[before]!]!, item);
      for (const { index } of scopes) this.members[index]!--;
      this.charge(demand, before, -1);
    } else if (needsBin) remove(this.homeless, item);
    this.binOf[item] = bin;
    if (bin !== NOWHERE) {
      this.join(item, bin);
      this.charge(demand, bin, 1);
    } else if (needsBin) this.homeless.push(item);
    if (unit && (before === home) !== (bin === home)) this.noteAway(unit, before === home ? 1 : -1);
  }

  private join(item: number, bin: number): void {
    const node = this.board.nodeOf[bin]!;
    this.on[node]!.push(item);
    for (const { index, domainOf } of this.board.items[item]!.scopes)
      if (this.members[index]!++ === 0) this.domains[index] = domainOf[node]!;
  }

  private charge({ amounts, pins, resources }: Demand, bin: number, sign: 1 | -1): void {
    const { width, nodeOf } = this.board;
    for (const resource of resources) {
      this.totals[nodeOf[bin]! * width + resource]! -= sign * amounts[resource]!;
      this.zones[bin * width + resource]! -= sign * pins[resource]!;
    }
  }

  private noteAway({ index, items, budgets }: Unit, sign: 1 | -1): void {
    if ((this.away[index]! += sign) !== Math.max(0, sign)) return;
    this.moves += sign * items.length;
    for (const budget of budgets) {
      const left = (this.allowances[budget]! -= sign);
      if (left < (sign > 0 ? 0 : 1)) this.overspent += sign;
    }
  }
}

function remove(items: number[], item: number): void {
  const last = items.pop()!;
  if (last !== item) items[items.indexOf(item)] = last;
}

/** What an item takes, in the board's one measure. */
export function sizeOf(
  { amounts, resources }: Pick<Demand, "amounts" | "resources">,
  { worth }: Pick<Board, "worth">,
): number {
  return resources.reduce((size, resource) => size + at(amounts, resource) * at(worth, resource), 0);
}
