// Where every pending pod goes, or why it cannot.
import type { Solver } from "../kernel/pool.js";
import { inOrder } from "../kernel/question.js";
import { afresh, type Gang, membersOf } from "../model/gang.js";
import { gangWork, nameOf, type Work } from "../model/queue.js";
import type { PlaceResult } from "../model/results.js";
import { Warnings } from "../model/warnings.js";
import { Cycle, type CycleOptions } from "../scheduler/cycle.js";
import { addTurn, emptyResult } from "../scheduler/turn.js";
import type { ClusterView } from "../state/view.js";
import { emptyClusterLike } from "../state/what-if.js";

/** Gives each piece of work its turn, in order. */
export async function placeQueue(
  view: ClusterView,
  queue: readonly Work[],
  solver: Solver,
  options: CycleOptions = {},
): Promise<PlaceResult> {
  const [cycle, result] = [new Cycle(view, queue, options), emptyResult()];
  await cycle.run(solver, (turn) => addTurn(result, turn));
  return { ...result, warnings: cycle.warnings.list() };
}

/** The queue in the order of its turns, which under fair share only a cycle can tell. */
export async function inTurnOrder(view: ClusterView, queue: readonly Work[], solver: Solver): Promise<readonly Work[]> {
  if (view.queues.trees.length === 0) return queue;
  const taken: Work[] = [];
  await new Cycle(view, queue).run(solver, (_, work) => taken.push(work));
  return taken;
}

/** The same for a dry run, which also says where more quota would not help. */
export async function placeBacklog(
  view: ClusterView,
  queue: readonly Work[],
  solver: Solver,
  options: CycleOptions,
): Promise<PlaceResult> {
  const { warnings = new Warnings() } = options;
  const result = await placeQueue(view, queue, solver, { ...options, warnings });
  const overQuota = new Set(result.unplaced.flatMap(({ pod, code }) => (code === "over-quota" ? pod : [])));
  if (overQuota.size === 0) return result;
  const refused = queue.filter(({ pending }) => pending.every(({ id }) => overQuota.has(id)));
  for (const work of (await whyNeverFit(view, refused, solver)).keys())
    warnings.add("More quota would not help, since not even an empty cluster has room for", nameOf(work));
  return { ...result, warnings: warnings.list() };
}

/** For the work that the cluster would refuse even with no pod on it and no quota: that refusal. */
export async function whyNeverFit(
  view: ClusterView,
  queue: readonly Work[],
  solver: Solver,
): Promise<Map<Work, string>> {
  // A pod that needs others beside it fits no empty cluster, which says nothing.
  const judged = queue.filter(({ pending }) => pending.every(({ shape }) => !shape.podRules?.affinity.length));
  const fresh = judged.map((work) => (work.gang && gangWork(afresh(withoutQuota(work.gang)))) ?? work);
  const reasons = new Map<Work, string>();
  if (fresh.length === 0) return reasons;
  const session = emptyClusterLike(view).session(fresh);
  const outcomes = await session.ask(
    solver,
    inOrder(fresh.map((work) => session.undoing(session.place(session.layOut(work))))),
  );
  judged.forEach((work, index) => {
    const { placements = [], unplaced: [refusal] = [] } = outcomes[index] ?? {};
    // Members beyond the minimum may wait on an empty cluster too; what counts is whether any that wait now would start.
    const running = work.gang ? membersOf(work.gang.root).length - work.pending.length : 0;
    if (placements.length <= running && refusal?.code === "cannot-fit") reasons.set(work, refusal.message);
  });
  return reasons;
}

function withoutQuota(gang: Gang): Gang {
  return gang.blocked?.code === "over-quota" ? { ...gang, blocked: undefined } : gang;
}
