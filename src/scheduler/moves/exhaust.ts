// Tries every arrangement of a small board, which proves that a plan has the fewest moves or that there is none.
// Each pod without a bin is given each bin in turn, with each set of pods that could make room for it there.
import { at } from "../../model/collections.js";
import { type Arrangement, type Item, NOWHERE } from "./board.js";
import type { Proposal } from "./repack.js";

/** Deeper searches could not end within any budget. */
const MAX_DEPTH = 400;

export interface Exhausted {
  /** With the fewest moves that were found, if within the limit. */
  readonly best: Proposal | undefined;
  /** Nothing with fewer moves exists. */
  readonly isProved: boolean;
  readonly steps: number;
}

export function exhaust(arrangement: Arrangement, mostMoves: number, mostSteps: number): Exhausted {
  const { binOf, board, homeless, on } = arrangement;
  const { items, nodeOf } = board;
  /** The items that the search has given a bin. */
  const settled = new Set<number>();
  let [best, steps] = [undefined as Proposal | undefined, 0];

  const next = (): void => {
    if (homeless.length === 0) {
      best = { moves: arrangement.moves, binOf: binOf.slice() };
      mostMoves = best.moves - 1;
      return;
    }
    if (settled.size > MAX_DEPTH) steps = Infinity;
    const index = homeless.reduce((a, b) => Math.min(a, b));
    const [item, previous] = [at(items, index), items[index - 1]];
    // Like pods that wait are interchangeable, so they take their bins in order.
    const isLikePrevious = !item.unit && previous?.demand === item.demand && previous.scopes === item.scopes;
    const allowed = item.demand.allowed();
    for (let bin = isLikePrevious ? at(binOf, index - 1) : 0; bin < nodeOf.length && ++steps < mostSteps; bin++) {
      const node = at(nodeOf, bin);
      // A pod on its own that ends up at home need not have left.
      const isUsable = bin === item.home ? item.mayStay && !isAlone(item) : allowed[node] === 1;
      if (isUsable && arrangement.isInScope(item, node))
        clear(
          index,
          bin,
          at(on, node).filter((other) => !isSwap(item, bin, at(items, other))),
          0,
        );
    }
  };

  const clear = (index: number, bin: number, others: readonly number[], from: number): void => {
    if (arrangement.moves > mostMoves || arrangement.overspent > 0) return;
    const { mark } = arrangement;
    if (arrangement.hasRoom(at(items, index).demand, bin)) {
      arrangement.move(index, bin);
      settled.add(index);
      next();
      settled.delete(index);
      return arrangement.undo(mark);
    }
    for (let place = from; place < others.length && ++steps < mostSteps; place++) {
      const other = at(others, place);
      if (settled.has(other) || binOf[other] === NOWHERE) continue;
      for (const fellow of at(items, other).unit?.items ?? []) arrangement.move(fellow, NOWHERE);
      clear(index, bin, others, place + 1);
      arrangement.undo(mark);
    }
  };

  for (const { unit } of homeless.map((item) => at(items, item)))
    for (const fellow of unit?.items ?? []) arrangement.move(fellow, NOWHERE);
  if (arrangement.moves <= mostMoves && arrangement.overspent === 0) next();
  return { best, isProved: steps < mostSteps, steps };
}

function isAlone({ unit, scopes }: Item): boolean {
  return unit?.items.length === 1 && scopes.length === 0;
}

/** Taking the place of its like gains nothing, since it could go wherever that one would. */
function isSwap(item: Item, bin: number, other: Item): boolean {
  return other.demand === item.demand && other.home === bin && isAlone(item) && isAlone(other);
}
