// The fixes that take running pods out of the way: waiting for them to end, or moving them.
import type { Fix } from "../../model/fixes.js";
import { type Pod, workloadOf } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import type { Move } from "../../model/results.js";
import { Warnings } from "../../model/warnings.js";
import { abridge, count } from "../../model/words.js";
import { Draft } from "../../scheduler/moves/draft.js";
import { MOVE_BUDGET, Mover } from "../../scheduler/moves/mover.js";
import { Plans } from "../../scheduler/moves/plans.js";
import type { Plan } from "../../scheduler/moves/rehearsal.js";
import { Residents, type Rules } from "../../scheduler/moves/residents.js";
import { Quotas } from "../../scheduler/quotas.js";
import { populationOf } from "../../state/population.js";
import { DEFAULT_MAX_MOVES, planQueue } from "../defrag.js";
import { quotaHolders } from "./quota.js";
import { smallestSet } from "./smallest.js";
import type { Subject } from "./subject.js";

/** `defrag` searches for longer. */
const LIMITS = { mostMoves: DEFAULT_MAX_MOVES, steps: MOVE_BUDGET / 4 };
/** Work ahead in the queue may take the room that is made, and then more is needed. */
const MAX_ROUNDS = 8;
const NAMES_SHOWN = 4;

export async function waitFix(subject: Subject): Promise<Fix | undefined> {
  const { view } = subject;
  const startsWithout = (pods: readonly Pod[]): Promise<boolean> =>
    Draft.try(view, (draft) => {
      draft.remove(pods);
      return subject.starts();
    });
  const nextBlockers = async (work: Work): Promise<readonly Pod[] | undefined> => {
    const holders = quotaHolders(view, work);
    isPiecedTogether ||= holders?.length !== 0;
    return holders?.length === 0 ? (await planFor(subject, work, "ended"))?.leaving : holders;
  };
  let [blockers, isPiecedTogether] = [[] as readonly Pod[], subject.ahead.length > 0];
  for (let round = 0; round === 0 || !(await startsWithout(blockers)); round++) {
    const more = round < MAX_ROUNDS ? await subject.atItsTurn(blockers, nextBlockers) : undefined;
    if (!more) return undefined;
    isPiecedTogether ||= round > 0;
    blockers = [...blockers, ...more];
  }
  if (isPiecedTogether) blockers = await smallestSet(blockers, [...view.occupants], startsWithout, subject.trials);
  const population = populationOf(view, []);
  const ids = blockers.map(({ id }) => id).sort();
  const owners = [...new Set(blockers.flatMap((pod) => population.gangOf(pod)?.id ?? workloadOf(pod) ?? []))].sort();
  const whose =
    owners.length > 0 ? ` ${ids.length > 1 ? "They belong" : "It belongs"} to ${abridge(owners, NAMES_SHOWN)}.` : "";
  const message = `Wait for ${count(ids.length, "pod")} to end: ${abridge(ids, NAMES_SHOWN)}.${whose}`;
  return { kind: "wait", message, blockers: ids, owners };
}

export async function moveFix(subject: Subject): Promise<Fix | undefined> {
  const { view, solver, ahead, work } = subject;
  const plan = await subject.atItsTurn([], async (work) =>
    Quotas.in(view).refuses(work) ? undefined : planFor(subject, work, "moved"),
  );
  if (!plan) return undefined;
  const verified = async (make: (plans: Plans) => unknown): Promise<Move[] | undefined> => {
    const plans = new Plans(view, solver, new Warnings());
    await make(plans);
    plans.draft.undo();
    const { moves } = plans.result;
    const running = new Map([...view.occupants].map((pod) => [pod.id, pod]));
    return Draft.try(view, async (draft) => {
      draft.remove(moves.flatMap(({ pod }) => running.get(pod) ?? []));
      for (const move of moves) draft.add(plans.arrived.get(move.pod)!, { ...move, node: move.to });
      return (await subject.starts()) ? moves : undefined;
    });
  };
  const moves =
    (await verified((plans) => plans.add(plan))) ??
    (await verified((plans) => planQueue(plans, [...ahead, work], LIMITS.mostMoves, LIMITS.steps / MAX_ROUNDS)));
  const steps = moves?.map(({ pod, from, to }) =>
    from === to ? `${pod} within ${to}` : `${pod} from ${from} to ${to}`,
  );
  return (
    moves &&
    steps && { kind: "move", message: `Move ${count(moves.length, "pod")}: ${abridge(steps, NAMES_SHOWN)}.`, moves }
  );
}

async function planFor({ view, solver }: Subject, work: Work, fate: Rules["fate"]): Promise<Plan | undefined> {
  return (await new Mover(view, new Residents(view, { fate }), solver).plan({ work, closed: new Set() }, LIMITS)).plan;
}
