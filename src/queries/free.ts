// Empties as many domains of a level as a number of moves allows.
import { MOVE_BUDGET } from "../scheduler/moves/mover.js";
import type { Plans } from "../scheduler/moves/plans.js";
import type { Plan } from "../scheduler/moves/rehearsal.js";
import { podsIn } from "../scheduler/moves/residents.js";
import { domainsOf, type NamedDomain, partiesOn } from "./domains.js";

/** Domains are tried cheapest first, and after so many that cannot be emptied, dearer ones seldom can. */
const MAX_FAILURES = 16;

export interface Freed {
  readonly level: string;
  /** The domains that the moves empty. */
  readonly domains: readonly string[];
  /** How many were empty already. These get no pods. */
  readonly emptyBefore: number;
}

/** All the chosen domains are planned for together, so that no pod moves to one that is emptied later. */
export async function free(plans: Plans, named: string, maxMoves: number): Promise<Freed> {
  const { view, residents, mover } = plans;
  const { level, domains } = domainsOf(view, named);
  const mostMoves = maxMoves - plans.result.moves.length;
  residents.makingRoomFor(undefined);
  const priced = domains.map((domain) => ({ ...domain, parties: partiesOn(view, residents, domain.nodes) }));
  const empty = priced.filter(({ parties }) => parties.length === 0);
  const candidates = priced
    .filter(({ parties }) => parties.length > 0 && parties.every(({ obstacle }) => obstacle === undefined))
    .map((domain) => ({ ...domain, moves: podsIn(domain.parties).length }))
    .filter(({ moves }) => moves <= mostMoves)
    .sort((a, b) => a.moves - b.moves);

  const planFor = async (chosen: readonly NamedDomain[]): Promise<Plan | undefined> => {
    const nodes = chosen.flatMap((domain) => domain.nodes);
    const leaving = partiesOn(view, residents, nodes);
    if (podsIn(leaving).length > mostMoves || !residents.isWithinBudgets(podsIn(leaving))) return undefined;
    const closed = new Set([...nodes, ...empty.flatMap((domain) => domain.nodes), ...plans.closed]);
    return (await mover.plan({ leaving, closed }, { mostMoves, steps: MOVE_BUDGET / MAX_FAILURES })).plan;
  };
  let [chosen, best] = [[] as NamedDomain[], undefined as Plan | undefined];
  for (let [next, stride, failures] = [0, 1, 0]; next < candidates.length && failures < MAX_FAILURES;) {
    const more = [...chosen, ...candidates.slice(next, next + stride)];
    const plan = await planFor(more);
    if (plan) [chosen, best, next, stride] = [more, plan, next + stride, 2 * stride];
    else if (stride > 1) stride = Math.ceil(stride / 4);
    else [next, failures] = [next + 1, failures + 1];
  }
  if (best) plans.add(best);
  return { level, domains: chosen.map(({ name }) => name), emptyBefore: empty.length };
}
