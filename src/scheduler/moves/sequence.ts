// Orders a plan from its free end, so that it can be stopped after any party: each has a place as soon as it has left.
import type { Solver } from "../../kernel/pool.js";
import type { Work } from "../../model/queue.js";
import type { ClusterView } from "../../state/view.js";
import { Cycle } from "../cycle.js";
import { placedPods, type Turn } from "../turn.js";
import { Draft } from "./draft.js";
import { Rehearsal, type Script } from "./rehearsal.js";
import type { Party, Residents } from "./residents.js";

export interface Sequence {
  readonly order: readonly Party[];
  /** The parties that cannot go first, as in a swap, or all of them if the work would not start after them. */
  readonly stuck: readonly Party[];
  readonly isSound: boolean;
}

/** Unlike a rehearsal, this judges quotas too, since each replacement will be submitted like any other pod. */
export async function sequence(
  view: ClusterView,
  residents: Residents,
  solver: Solver,
  { work, parties, nodes }: Script & { readonly work: Work },
): Promise<Sequence> {
  const rehearsal = new Rehearsal(view, residents, solver, new Set());
  const arrivals = new Map(parties.map((party) => [party, rehearsal.confined(rehearsal.workOf(party), nodes)]));
  const wholeTurnOf = async (one: Work | undefined): Promise<Turn | undefined> => {
    const turns: Turn[] = [];
    if (one) await new Cycle(view, [one]).run(solver, (turn) => turns.push(turn));
    return turns.find(({ outcome }) => outcome.unplaced.length === 0);
  };
  let [order, outcomes] = [[] as Party[], 1];

  // The pods that leave may lie in their zones in several ways, and one order has to do for all of them.
  const perform = async (draft: Draft, outcome: number): Promise<readonly Party[] | undefined> => {
    const left = new Set(outcome === 0 ? parties : order);
    order = [];
    while (left.size > 0) {
      const before = left.size;
      for (const party of left) {
        const turn = await Draft.try(view, (trial) => {
          outcomes = Math.max(outcomes, trial.remove(party.pods, outcome));
          return wholeTurnOf(arrivals.get(party));
        });
        if (!turn && outcome > 0) return [party];
        if (!turn) continue;
        draft.remove(party.pods, outcome);
        for (const [pod, placement] of placedPods(turn)) draft.add(pod, placement);
        left.delete(party);
        order.push(party);
      }
      if (left.size === before) return [...left];
    }
    return (await wholeTurnOf(rehearsal.confined(work, nodes))) ? undefined : parties;
  };
  for (let outcome = 0; outcome < outcomes; outcome++) {
    const stuck = await Draft.try(view, (draft) => perform(draft, outcome));
    if (stuck) return { order, stuck, isSound: false };
  }
  return { order, stuck: [], isSound: true };
}
