import { uniformInt } from "pure-rand/distribution/uniformInt";
import { mersenne } from "pure-rand/generator/mersenne";
import { at } from "../../model/collections.js";

/** Gives a whole number below its argument. */
export type Dice = (below: number) => number;

export function diceFor(seed: number): Dice {
  const generator = mersenne(seed);
  return (below) => uniformInt(generator, 0, below - 1);
}

export function shuffled<T>(items: readonly T[], dice: Dice): T[] {
  const result = [...items];
  for (let index = result.length - 1; index > 0; index--) {
    const other = dice(index + 1);
    [result[index], result[other]] = [at(result, other), at(result, index)];
  }
  return result;
}
