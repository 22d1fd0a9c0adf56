import { combine } from "../support/memo";
import { define, input } from "../support/tape";
import { farFilters } from "./layout";

export class Alternative {
  filter: i32 = input.int();
  /** 0 asks for every device that the filter offers. */
  count: i32 = input.int();
  /** With admin access a device may be taken already, and stays free for others. */
  isAdmin: bool = input.flag();
  /** A bit for each of the claim's constraints that binds it. */
  constraints: u32 = <u32>input.amount();
}

export class Claim {
  /** Claims are searched in this order, which does not depend on the order in which they were defined. */
  order: f64 = input.amount();
  /** Pods that name one claim pay for it once. NONE for a claim that each pod has a copy of. */
  shared: i32 = input.int();
  /** By constraint. */
  attributes: StaticArray<i32> = input.ints(input.int());
  /** A bit for each constraint that wants different values instead of equal ones. */
  distinct: u32 = <u32>input.amount();
  requests: StaticArray<StaticArray<Alternative>> = new StaticArray<StaticArray<Alternative>>(input.int());
  hash: u64;

  constructor(public id: i32) {
    this.hash = combine(3, id);
    for (let r = 0; r < this.requests.length; r++) {
      const alternatives = new StaticArray<Alternative>(input.int());
      for (let a = 0; a < alternatives.length; a++) alternatives[a] = new Alternative();
      this.requests[r] = alternatives;
    }
  }

  /** Whether it may take something that other nodes draw on too. */
  get reachesFar(): bool {
    for (let r = 0; r < this.requests.length; r++) {
      for (let a = 0; a < this.requests[r].length; a++) {
        const filter = this.requests[r][a].filter;
        if (filter < farFilters.length && farFilters[filter]) return true;
      }
    }
    return false;
  }
}

export const claims = new Array<Claim>();

export function readClaim(): void {
  const id = input.int();
  define(claims, id, new Claim(id));
}
