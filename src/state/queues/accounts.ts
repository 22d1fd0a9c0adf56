// What each queue uses, with all the queues below it. Every turn reads these, so they are flat and link upwards.
import type { Amounts } from "../../model/quantity.js";
import type { Branch } from "../../model/queue-tree.js";

export class Balance {
  used = 0;
  /** What is used, and what the queues below never lend of the rest. This is what a ceiling bounds. */
  taken = 0;
  /** Set by `Shares` when it first needs them: the use from which a share grows, and the use that makes it 1. */
  shareFrom = NaN;
  shareUnit = NaN;
  /** The mean use of late beyond `shareFrom`. */
  pastExcess = 0;

  constructor(
    readonly column: string,
    /** Whether any queue of the tree states a guarantee in this column. */
    readonly isGuaranteed: boolean,
    readonly guarantee: number,
    readonly neverLent: number,
    readonly ceiling: number,
    /** The same column of the parent. */
    readonly parent: Balance | undefined,
  ) {}
}

export interface Draw {
  readonly balance: Balance;
  readonly amount: number;
}

export class Account {
  /** Only of the columns that have been asked about. They are few, so a scan is quicker than a map. */
  readonly balances: Balance[] = [];
  private lastDemand: Amounts | undefined;
  private lastDraws: readonly Draw[] = [];

  /** A copy starts with what `original` has. */
  constructor(
    readonly branch: Branch,
    readonly parent: Account | undefined,
    private readonly original?: Account,
  ) {
    for (const { column } of original?.balances ?? []) this.balanceOf(column);
  }

  balanceOf(column: string): Balance {
    for (const balance of this.balances) if (balance.column === column) return balance;
    return this.open(column);
  }

  /** The demand, without what it has none of. A queue's work is mostly alike, so the last answer is kept. */
  drawsFor(demand: Amounts): readonly Draw[] {
    if (demand === this.lastDemand) return this.lastDraws;
    const draws: Draw[] = [];
    for (const [column, amount] of demand) if (amount > 0) draws.push({ balance: this.balanceOf(column), amount });
    this.lastDemand = demand;
    return (this.lastDraws = draws);
  }

  charge(demand: Amounts, sign: 1 | -1): void {
    for (const { balance: own, amount } of this.drawsFor(demand)) {
      let change = sign * amount;
      for (let balance: Balance | undefined = own; balance; balance = balance.parent) {
        const { taken, neverLent } = balance;
        balance.used += sign * amount;
        balance.taken += change;
        // The parent counts what is never lent as taken already.
        if (neverLent > 0) change = Math.max(taken + change, neverLent) - Math.max(taken, neverLent);
      }
    }
  }

  private open(column: string): Balance {
    const { limits, tree, children } = this.branch;
    const limit = limits.get(column);
    const balance = new Balance(
      column,
      tree.guaranteed.has(column),
      limit?.guarantee ?? 0,
      limit?.neverLent ?? 0,
      limit?.ceiling ?? Infinity,
      this.parent?.balanceOf(column),
    );
    const before = this.original?.balances.find((other) => other.column === column);
    if (before) [balance.used, balance.taken] = [before.used, before.taken];
    else if (limit?.neverLent) for (const child of children) balance.taken += child.limits.get(column)?.neverLent ?? 0;
    this.balances.push(balance);
    return balance;
  }
}

export class Accounts {
  private readonly accounts = new Map<Branch, Account>();

  /** Each account starts as a copy of that in `originals`, and is then given to `onOpen`. */
  constructor(
    private readonly originals?: Accounts,
    private readonly onOpen?: (account: Account) => void,
  ) {}

  of(branch: Branch): Account {
    let account = this.accounts.get(branch);
    if (account) return account;
    account = new Account(branch, branch.parent && this.of(branch.parent), this.originals?.accounts.get(branch));
    this.accounts.set(branch, account);
    this.onOpen?.(account);
    return account;
  }

  charge(leaf: Branch, demand: Amounts, sign: 1 | -1): void {
    this.of(leaf).charge(demand, sign);
  }
}
