// Why one pod or gang goes where it goes, or does not fit.
import type { Survey } from "../kernel/decode/survey.js";
import type { Solver } from "../kernel/pool.js";
import { at } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import type { Fix } from "../model/fixes.js";
import { groupsOf, membersOf } from "../model/gang.js";
import { workloadOf } from "../model/pod.js";
import { nameOf, type Work } from "../model/queue.js";
import type { Eviction, GangSummary, Placement, Refusal, Unplaced } from "../model/results.js";
import type { Warnings } from "../model/warnings.js";
import { abridge } from "../model/words.js";
import { Cycle } from "../scheduler/cycle.js";
import { evictionsOf, type Turn } from "../scheduler/turn.js";
import type { Backlog } from "../state/backlog.js";
import type { ClusterView } from "../state/view.js";
import { type HeldDomain, heldDomains } from "./fixes/exclusive.js";
import { fixesFor } from "./fixes/fixes.js";
import { Subject } from "./fixes/subject.js";
import { placeQueue, whyNeverFit } from "./place.js";

export interface Explanation extends Partial<Survey> {
  /** The pod or gang that takes the turn. */
  readonly subject: string;
  /**
   * `placed`, or `partly-placed` when only members beyond the minimum wait.
   * `queued`: it would fit now, but work ahead of it takes the room. `full-now`: it needs running pods to leave.
   * `never-fits`: not even on an empty cluster. The others are the codes of a refusal.
   */
  readonly verdict:
    | "placed"
    | "partly-placed"
    | "queued"
    | "full-now"
    | "never-fits"
    | Exclude<Refusal["code"], "cannot-fit" | "searching">;
  /** The subject's place in the queue, from 1. */
  readonly turn: number;
  readonly placements: readonly Placement[];
  readonly unplaced: readonly Unplaced[];
  readonly gangs: readonly GangSummary[];
  /** For `never-fits`: why an empty cluster refuses it. */
  readonly whenEmpty?: string;
  /** With `preempt`: the pods that would be evicted for it. */
  readonly evictions?: readonly Eviction[];
  /** For an exclusive gang that is refused: the domains that it may not share. */
  readonly heldDomains?: readonly HeldDomain[];
  /** The least disruptive first. Empty for work that starts. */
  readonly fixes: readonly Fix[];
  readonly warnings: readonly string[];
}

interface Inquiry {
  readonly name: string;
  readonly preempt?: boolean | undefined;
  /** Leaves out the fixes that wait for or move running pods. */
  readonly isBrief?: boolean;
}

export async function explain(
  view: ClusterView,
  backlog: Backlog,
  { name: id, preempt, isBrief }: Inquiry,
  solver: Solver,
  warnings: Warnings,
): Promise<Explanation> {
  const { queue } = backlog;
  const index = await turnToExplain(view, queue, turnsOf(backlog, id, view), solver);
  const work = at(queue, index);
  const cycle = new Cycle(view, queue.slice(0, index + 1), { warnings, preempt, surveyed: work, inGivenOrder: true });
  const turns: Turn[] = [];
  await cycle.run(solver, (turn) => turns.push(turn));
  const { outcome } = at(turns, index);
  const { placements, unplaced, gangs } = outcome;
  const survey = cycle.surveyor?.around(outcome);
  const evictions = evictionsOf(at(turns, index));
  const { verdict, whenEmpty } = await verdictOn(view, work, outcome, index > 0, solver);
  const isFixable = placements.length === 0 && verdict !== "incomplete" && verdict !== "unsupported";
  const held = isFixable ? heldDomains(view, work) : [];
  return {
    verdict,
    subject: nameOf(work),
    turn: index + 1,
    placements,
    unplaced,
    gangs,
    ...survey,
    warnings: warnings.list(),
    ...(whenEmpty !== undefined && { whenEmpty }),
    ...(evictions.length > 0 && { evictions }),
    ...(held.length > 0 && { heldDomains: held }),
    fixes: isFixable ? await fixesFor(new Subject(view, queue.slice(0, index), work, solver, preempt), isBrief) : [],
  };
}

async function verdictOn(
  view: ClusterView,
  work: Work,
  { placements, unplaced }: Turn["outcome"],
  hasWorkAhead: boolean,
  solver: Solver,
): Promise<Pick<Explanation, "verdict" | "whenEmpty">> {
  const code = unplaced[0]?.code;
  if (code === undefined) return { verdict: "placed" };
  if (placements.length > 0) return { verdict: "partly-placed" };
  if (code === "searching") throw new RangeError("a dry run has deferred a search");
  if (code !== "cannot-fit" && code !== "over-quota") return { verdict: code };
  if (code === "cannot-fit" && hasWorkAhead && (await placeQueue(view, [work], solver)).placements.length > 0)
    return { verdict: "queued" };
  const whenEmpty = (await whyNeverFit(view, [work], solver)).get(work);
  if (whenEmpty !== undefined) return { verdict: "never-fits", whenEmpty };
  return { verdict: code === "over-quota" ? code : "full-now" };
}

/** Of a workload that takes several turns, the first that is refused says the most. */
async function turnToExplain(
  view: ClusterView,
  queue: readonly Work[],
  turns: readonly number[],
  solver: Solver,
): Promise<number> {
  if (turns.length === 1) return at(turns, 0);
  const { unplaced } = await placeQueue(view, queue.slice(0, at(turns, turns.length - 1) + 1), solver);
  const waiting = new Set(unplaced.map(({ pod }) => pod));
  return turns.find((turn) => at(queue, turn).pending.some((pod) => waiting.has(pod.id))) ?? at(turns, 0);
}

/** The subject's places in the queue, by the id of a gang, a pod or a workload. */
function turnsOf({ queue, gangs }: Backlog, id: string, { occupants, holds }: ClusterView): number[] {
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
  const running = [...members, ...[...occupants].filter((pod) => pod.id === id || workloadOf(pod) === id)];
  const nodes = [...new Set(running.flatMap(({ nodeName }) => nodeName ?? []))];
  const seats = [...(holds.seatsOf(id)?.seats.values() ?? [])].map(({ pod, node }) => `${pod.id} on ${node}`);
  if (seats.length > 0)
    throw new InputError(`${id} is not pending: it has started, and keeps seats for ${abridge(seats, 5)}`);
  if (nodes.length > 0)
    throw new InputError(`${id} is not pending: it is on ${nodes.length > 1 ? "nodes" : "node"} ${abridge(nodes, 5)}`);
  const names = queue.map(nameOf);
  throw new InputError(
    `no pending pod or gang is named ${id}; ${names.length > 0 ? `pending are ${abridge(names, 5)}` : "nothing is pending"}`,
  );
}
