// What each queue uses, with all the queues below it.
import { type Amounts } from "../../model/quantity.js";
import type { Branch, Limit } from "../../model/queue-tree.js";

export interface Balance {
  readonly limit: Limit;
  used: number;
  /** What is used, and what the queues below never lend of the rest. This is what a ceiling bounds. */
  taken: number;
}

/** By column. */
export type Account = Map<string, Balance>;

const NO_LIMIT: Limit = {};

export class Accounts {
  private readonly accounts = new Map<Branch, Account>();

  /** `open` gives a queue's account as it is before any charge here. */
  constructor(private readonly open: (branch: Branch) => Account = emptyAccount) {}

  of(branch: Branch): Account {
    let account = this.accounts.get(branch);
    if (!account) this.accounts.set(branch, (account = this.open(branch)));
    return account;
  }

  copyOf(branch: Branch): Account {
    const copy: Account = new Map();
    for (const [column, { limit, used, taken }] of this.of(branch)) copy.set(column, { limit, used, taken });
    return copy;
  }

  charge(leaf: Branch, demand: Amounts, sign: 1 | -1): void {
    for (const [column, amount] of demand) {
      let change = sign * amount;
      for (let branch: Branch | undefined = leaf; branch; branch = branch.parent) {
        const balance = balanceIn(this.of(branch), column);
        const passed = passedUp(balance, change);
        balance.used += sign * amount;
        balance.taken += change;
        change = passed;
      }
    }
  }
}

export function balanceIn(account: Account, column: string): Balance {
  let balance = account.get(column);
  if (!balance) account.set(column, (balance = { limit: NO_LIMIT, used: 0, taken: 0 }));
  return balance;
}

/** How much of a change the parent sees. It counts what is never lent as taken already. */
export function passedUp({ limit: { neverLent = 0 }, taken }: Balance, change: number): number {
  return neverLent === 0 ? change : Math.max(taken + change, neverLent) - Math.max(taken, neverLent);
}

export function emptyAccount({ limits, children }: Branch): Account {
  const account: Account = new Map();
  for (const [column, limit] of limits) {
    const taken = children.reduce((sum, child) => sum + (child.limits.get(column)?.neverLent ?? 0), 0);
    account.set(column, { limit, used: 0, taken });
  }
  return account;
}
