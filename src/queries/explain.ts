// Why one pod or gang goes where it goes, or does not fit.
import { at } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import { afresh, group, groupsOf, membersOf } from "../model/gang.js";
import { emptied } from "../model/node.js";
import { workloadOf } from "../model/pod.js";
import { gangWork, queueOf, type Work } from "../model/queue.js";
import type { Snapshot } from "../model/snapshot.js";
import { abridge } from "../model/warnings.js";
import { Op } from "../kernel/codes.js";
import type { GangLayout } from "../kernel/encode/work.js";
import type { Outcome } from "../kernel/decode/outcome.js";
import { placeQueue } from "../scheduler/cycle.js";
import type { Solver } from "../kernel/pool.js";
import { Request } from "../kernel/session.js";
import type { GangSummary, Placement, Refusal, Unplaced } from "../model/results.js";
import type { Settings } from "../model/settings.js";
import { Turns } from "../scheduler/room/room.js";
import { type Survey, Surveyor } from "../kernel/decode/survey.js";

export interface Explanation extends Partial<Survey> {
  /** The pod or gang that takes the turn. */
  readonly subject: string;
  /**
   * `placed`, or `partly-placed` when only members beyond the minimum wait.
   * `queued`: it would fit now, but work ahead of it takes the room. `full-now`: it needs running pods to leave.
   * `never-fits`: not even on an empty cluster. The others are the codes of a refusal.
   */
  readonly verdict:
    "placed" | "partly-placed" | "queued" | "full-now" | "never-fits" | Exclude<Refusal["code"], "cannot-fit">;
  /** Its place in the queue, from 1. */
  readonly turn: number;
  readonly placements: readonly Placement[];
  readonly unplaced: readonly Unplaced[];
  readonly gangs: readonly GangSummary[];
  /** For `never-fits`: why an empty cluster refuses it. */
  readonly whenEmpty?: string;
  readonly warnings: readonly string[];
}

export async function explain(
  snapshot: Snapshot,
  id: string,
  settings: Settings,
  solver: Solver,
): Promise<Explanation> {
  const queue = queueOf(snapshot);
  const turn = await turnToExplain(queue, turnsOf(queue, id, snapshot), snapshot, settings, solver);
  const upToIt = queue.slice(0, turn + 1);
  const request = Request.on(snapshot, upToIt, settings);
  const { outcome, survey, work } = await atItsTurn(request, upToIt, solver);
  const { placements, unplaced, gangs } = outcome;
  const common = {
    subject: work.gang?.id ?? work.first.id,
    turn: turn + 1,
    placements,
    unplaced,
    gangs,
    ...survey,
    warnings: request.warnings.list(),
  };

  const code = unplaced[0]?.code;
  if (code === undefined) return { verdict: "placed", ...common };
  if (placements.length > 0) return { verdict: "partly-placed", ...common };
  if (code !== "cannot-fit") return { verdict: code, ...common };

  const fresh = (work.gang && gangWork(afresh(work.gang))) ?? work;
  const empty = { ...snapshot, nodes: snapshot.nodes.map(emptied), bound: [], gangs: fresh.gang ? [fresh.gang] : [] };
  const [alone, whenEmpty] = await Promise.all([
    aloneOn(request, work, solver),
    aloneOn(Request.on(empty, [fresh], settings), fresh, solver),
  ]);
  if (alone.placements.length > 0) return { verdict: "queued", ...common };
  // Members beyond the minimum may wait on an empty cluster too; what counts is whether any that wait now would start.
  const running = work.gang ? membersOf(work.gang.root).length - work.pending.length : 0;
  const [refusal] = whenEmpty.unplaced;
  const needsOthers = work.pending.some(({ shape }) => (shape.podRules?.affinity.length ?? 0) > 0);
  if (whenEmpty.placements.length > running || refusal?.code !== "cannot-fit" || needsOthers)
    return { verdict: "full-now", ...common };
  return { verdict: "never-fits", ...common, whenEmpty: refusal.message };
}

async function atItsTurn(
  request: Request,
  queue: readonly Work[],
  solver: Solver,
): Promise<{ work: Work; outcome: Outcome; survey: Survey | undefined }> {
  const { encoder } = request;
  const ahead = queue.map((work) => encoder.layOut(work));
  const own = ahead.pop();
  if (!own) throw new RangeError("nothing to explain");
  const { work } = own;
  const asGang =
    own.kind === "pod"
      ? encoder.layOut({ ...work, gang: { id: work.first.id, root: group(work.first.id, { members: work.pending }) } })
      : own;
  const surveyed: GangLayout | undefined = asGang.kind === "gang" ? asGang : undefined;

  if (request.hasQuotaFor(queue)) {
    const turns = new Turns(request);
    for (const layout of ahead) await turns.take(layout.work, {});
    const { answer } = turns.trials.ask((tape) => surveyed && encoder.writeGang(tape.put(Op.Inspect), surveyed));
    const surveyor = surveyed && new Surveyor(answer, surveyed, request.scene);
    const outcome = await turns.take(work, {});
    // Its groups are not the surveyed ones if the quota has left members out.
    const refusals = outcome.unplaced.some(({ code }) => code === "over-quota") ? [] : outcome.refusals;
    return { work, outcome, survey: surveyor?.around({ ...outcome, refusals }) };
  }

  const tape = request.newTape();
  for (const layout of ahead) encoder.write(tape, layout);
  if (surveyed) encoder.writeGang(tape.put(Op.Inspect), surveyed);
  encoder.write(tape, own);

  const { answer, outcomes } = await request.ask(solver, tape);
  for (const layout of ahead) outcomes.read(layout);
  const surveyor = surveyed && new Surveyor(answer, surveyed, request.scene);
  const outcome = outcomes.read(own);
  return { work, outcome, survey: surveyor?.around(outcome) };
}

async function aloneOn(request: Request, work: Work, solver: Solver): Promise<Outcome> {
  const layout = request.encoder.layOut(work);
  const tape = request.newTape();
  request.encoder.write(tape, layout);
  return (await request.ask(solver, tape)).outcomes.read(layout);
}

/** Of a workload that takes several turns, the first that is refused says the most. */
async function turnToExplain(
  queue: readonly Work[],
  turns: readonly number[],
  snapshot: Snapshot,
  settings: Settings,
  solver: Solver,
): Promise<number> {
  if (turns.length === 1) return at(turns, 0);
  const upToLast = queue.slice(0, at(turns, turns.length - 1) + 1);
  const { unplaced } = await placeQueue(Request.on(snapshot, upToLast, settings), upToLast, solver);
  const waiting = new Set(unplaced.map(({ pod }) => pod));
  return turns.find((turn) => at(queue, turn).pending.some((pod) => waiting.has(pod.id))) ?? at(turns, 0);
}

/** By the id of a gang, a pod or a workload. */
function turnsOf(queue: readonly Work[], id: string, { bound, gangs }: Snapshot): number[] {
  const tests = [
    ({ gang }: Work): boolean =>
      gang !== undefined && (gang.id === id || groupsOf(gang.root).some((inner) => inner.gang === id)),
    ({ pending }: Work): boolean => pending.some((pod) => pod.id === id),
    ({ pending }: Work): boolean => pending.some((pod) => workloadOf(pod) === id),
  ];
  for (const test of tests) {
    const turns = queue.flatMap((work, turn) => (test(work) ? turn : []));
    if (turns.length > 0) return turns;
  }
  const members = gangs.flatMap((gang) => (gang.id === id ? membersOf(gang.root) : []));
  const running = [...members, ...bound.filter((pod) => pod.id === id || workloadOf(pod) === id)];
  const nodes = [...new Set(running.flatMap(({ nodeName }) => nodeName ?? []))];
  if (nodes.length > 0)
    throw new InputError(`${id} is not pending: it is on ${nodes.length > 1 ? "nodes" : "node"} ${abridge(nodes, 5)}`);
  const names = queue.map(({ gang, first }) => gang?.id ?? first.id);
  throw new InputError(
    `no pending pod or gang is named ${id}; ${names.length > 0 ? `pending are ${abridge(names, 5)}` : "nothing is pending"}`,
  );
}
