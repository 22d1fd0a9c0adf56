// Searches for the smallest change that passes a test.
import { at } from "../../model/collections.js";

export type Test<T> = (value: T) => Promise<boolean>;

/** The least number in the range that passes, where all above it do too. It is expected near the start. */
export async function leastCount(from: number, most: number, passes: Test<number>): Promise<number | undefined> {
  let [failing, passing] = [from - 1, from];
  for (let stride = 1; ; stride *= 2) {
    if (failing >= most) return undefined;
    if (await passes(passing)) break;
    [failing, passing] = [passing, Math.min(most, passing + stride)];
  }
  while (passing - failing > 1) {
    const middle = (failing + passing) >>> 1;
    if (await passes(middle)) passing = middle;
    else failing = middle;
  }
  return passing;
}

/** Pares down a set that passes, and then tries the smaller subsets of `all`, for as long as the trials last. */
export async function smallestSet<T>(
  known: readonly T[],
  all: readonly T[],
  passes: Test<readonly T[]>,
  trials: number,
): Promise<readonly T[]> {
  let best = known;
  for (const item of known) {
    const fewer = best.filter((other) => other !== item);
    if (fewer.length > 0 && trials-- > 0 && (await passes(fewer))) best = fewer;
  }
  for (let size = best.length - 1; size > 0 && size === best.length - 1; size--) {
    for (const subset of subsetsOf(all, size)) {
      if (trials-- <= 0) return best;
      if (!(await passes(subset))) continue;
      best = subset;
      break;
    }
  }
  return best;
}

function* subsetsOf<T>(items: readonly T[], size: number, from = 0): Generator<T[], void, void> {
  if (size === 0) return yield [];
  for (let index = from; index + size <= items.length; index++)
    for (const rest of subsetsOf(items, size - 1, index + 1)) yield [at(items, index), ...rest];
}
