// The fewest moves of running pods after which the waiting work starts.
import type { Solver } from "../kernel/pool.js";
import { getOrCreate } from "../model/collections.js";
import { groupsOf, mapGroups } from "../model/gang.js";
import { gangWork, nameOf, type Work } from "../model/queue.js";
import type { GangSummary, MoveResult, MoveVerdict } from "../model/results.js";
import { checkCount } from "../model/settings.js";
import type { Shape } from "../model/shape.js";
import type { Warnings } from "../model/warnings.js";
import { count } from "../model/words.js";
import { type Found, MOVE_BUDGET } from "../scheduler/moves/mover.js";
import { Plans } from "../scheduler/moves/plans.js";
import { minimumOf } from "../scheduler/quotas.js";
import type { Turn } from "../scheduler/turn.js";
import type { ClusterView } from "../state/view.js";
import { type Freed, free } from "./free.js";

export const DEFAULT_MAX_MOVES = 1000;
/** Each search passes over every pod, so a long queue gets no more. */
const MAX_SEARCHES = 256;
/** A search that gives up leaves the next half its steps, down to this share. */
const LEAST_SHARE = 1 / 64;

export interface DefragSettings {
  /** For all plans together. */
  readonly maxMoves?: number | undefined;
  /** A level, of which as many domains as possible are emptied. */
  readonly free?: string | undefined;
}

export interface DefragResult extends MoveResult {
  /** For each gang or pod that lacks room, in its turn. */
  readonly plans: MoveVerdict[];
  readonly freed?: Freed;
}

export async function defrag(
  view: ClusterView,
  queue: readonly Work[],
  { maxMoves = DEFAULT_MAX_MOVES, free: level }: DefragSettings,
  solver: Solver,
  warnings: Warnings,
): Promise<DefragResult> {
  checkCount("maxMoves", maxMoves, 0, 1_000_000);
  const plans = new Plans(view, solver, warnings);
  const verdicts = await planQueue(plans, queue, maxMoves, MOVE_BUDGET);
  const freed = level === undefined ? undefined : await free(plans, level, maxMoves);
  return { ...plans.result, plans: verdicts, ...(freed && { freed }), warnings: warnings.list() };
}

/** Each piece of work gets its turn, and if it lacks room, a search for moves. */
export async function planQueue(
  plans: Plans,
  queue: readonly Work[],
  maxMoves: number,
  mostSteps: number,
): Promise<MoveVerdict[]> {
  const verdicts: MoveVerdict[] = [];
  /** By likeness: searches that have failed since the last plan. */
  const failed = new Map<string, Found>();
  const likenessOf = likenesses();
  let [searches, steps] = [0, mostSteps];
  // A plan outdates the turns after it, so they are asked for in runs that grow while none is made.
  for (let [next, length] = [0, 16]; next < queue.length; length *= 2) {
    for (const turn of await plans.turnsOf(queue.slice(next, next + length))) {
      next++;
      const minimum = lacksRoom(turn) ? minimumOf(turn.work) : undefined;
      if (!minimum) {
        plans.addTurn(turn);
        continue;
      }
      const mostMoves = maxMoves - plans.result.moves.length;
      let found = failed.get(likenessOf(minimum));
      if (!found && ++searches <= MAX_SEARCHES) {
        found = await plans.mover.plan({ work: minimum, closed: plans.closed }, { mostMoves, steps });
        if (!found.plan && found.lowerBound <= mostMoves) steps = Math.max(steps / 2, mostSteps * LEAST_SHARE);
      }
      verdicts.push(verdictOf(nameOf(minimum), found, mostMoves, plans.hidesNothing));
      if (!found?.plan) {
        if (found) failed.set(likenessOf(minimum), found);
        plans.addTurn(turn);
        continue;
      }
      plans.add(found.plan);
      await addSurplus(plans, turn.work);
      failed.clear();
      length = 8;
      break;
    }
  }
  return verdicts;
}

function lacksRoom({ outcome: { placements, unplaced } }: Turn): boolean {
  return placements.length === 0 && unplaced.some(({ code }) => code === "cannot-fit" || code === "gave-up");
}

/** Members beyond the minimum get what room is left. The gang still has one summary. */
async function addSurplus(plans: Plans, { gang }: Work): Promise<void> {
  const root =
    gang &&
    mapGroups(gang.root, (group) => ({
      ...group,
      members: group.members.map((pod) => plans.arrived.get(pod.id) ?? pod),
    }));
  const rest = gang && root && gangWork({ ...gang, root });
  const { gangs } = plans.result;
  for (const turn of rest ? await plans.turnsOf([rest]) : []) {
    const merged = turn.outcome.gangs.map((summary): GangSummary => {
      const index = gangs.findLastIndex((other) => other.gang === summary.gang);
      const [first] = index < 0 ? [] : gangs.splice(index, 1);
      if (!first || summary.placed === 0) return { ...(first ?? summary), unplaced: summary.unplaced };
      return { ...summary, running: first.running, placed: first.placed + summary.placed };
    });
    plans.addTurn({ ...turn, outcome: { ...turn.outcome, gangs: merged } });
  }
}

/** A bound is a proof only if the search `sawAll` the nodes, which earlier plans may have kept from it. */
function verdictOf(subject: string, found: Found | undefined, mostMoves: number, sawAll: boolean): MoveVerdict {
  const lowerBound = found && sawAll ? found.lowerBound : 1;
  const moves = found?.plan?.leaving.length ?? 0;
  const says = (verdict: MoveVerdict["verdict"], message: string): MoveVerdict => ({
    subject,
    verdict,
    moves,
    ...(lowerBound < Infinity && { lowerBound: found?.plan ? Math.min(moves, lowerBound) : lowerBound }),
    message,
  });
  if (found?.plan) {
    const proof = moves <= lowerBound ? "No plan has fewer" : `No plan has fewer than ${lowerBound}`;
    return says("planned", `${subject} starts after ${count(moves, "move")}. ${proof}.`);
  }
  if (lowerBound <= mostMoves) {
    const why = found ? "The search found no plan" : `After ${MAX_SEARCHES} searches, none was made`;
    return says("gave-up", `${why} for ${subject}, but one of ${count(lowerBound, "move")} or more may exist.`);
  }
  if (lowerBound < Infinity)
    return says("no-plan", `No plan for ${subject} has at most ${count(mostMoves, "move")}, which is the limit.`);
  const why = found?.shortResource
    ? `too little ${found.shortResource} is free in the whole cluster`
    : "no arrangement of the pods that may move leaves room for it";
  return says("no-plan", `No moves would let ${subject} start: ${why}.`);
}

/** Equal for work that differs only in its names. */
function likenesses(): (work: Work) => string {
  const shapes = new Map<Shape, number>();
  return (work) => {
    const { pending, gang } = work;
    const groups = gang ? groupsOf(gang.root) : [];
    const isUnique =
      pending.some(({ shape }) => shape.podRules) ||
      groups.some(({ members }) => members.some(({ nodeName }) => nodeName));
    return JSON.stringify([
      isUnique && nameOf(work),
      pending.map(({ shape }) => getOrCreate(shapes, shape, () => shapes.size)),
      groups.map(({ required, members, children, exclusiveAmong }) => [
        required,
        members.length,
        children.length,
        exclusiveAmong,
      ]),
    ]);
  };
}
