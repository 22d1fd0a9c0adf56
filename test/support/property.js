import fc from "fast-check";

// Fixed, so that a failure repeats. SEED tries other cases, and RUNS multiplies their number.
const seed = Number(process.env.SEED ?? 1);
export const runs = (count) => Math.ceil(count * Number(process.env.RUNS ?? 1));

export const holdsFor = (count, arbitrary, check) =>
  fc.assert(fc.asyncProperty(arbitrary, check), { seed, numRuns: runs(count) });
export const samples = (count, arbitrary) => fc.sample(arbitrary, { seed, numRuns: runs(count), unbiased: true });

export const between = (min, max) => fc.integer({ min, max });
export const listOf = (item, minLength, maxLength = minLength) => fc.array(item, { minLength, maxLength, size: "max" });
/** Undefined, except once in `odds` times. */
export const rarely = (odds, arbitrary) =>
  fc.oneof({ weight: odds - 1, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
