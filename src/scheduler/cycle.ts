import { setImmediate } from "node:timers/promises";
import type { Work } from "../model/queue.js";
import type { Solver } from "../kernel/pool.js";
import type { Request } from "../kernel/session.js";
import type { PlaceResult } from "../model/results.js";
import { evictionsOf, type Turn, Turns } from "./room/room.js";
import { TapeWriter } from "../kernel/tape.js";

export type OnProgress = (done: number, total: number) => void;

const PROGRESS_INTERVAL_MS = 100;

export interface QueueOptions {
  readonly onProgress?: OnProgress | undefined;
  readonly isNewScene?: boolean;
  /** Evict pods where that lets work start. */
  readonly preempt?: boolean | undefined;
}

/** Gives each piece of work its turn, in order, on one kernel. */
export async function placeQueue(
  request: Request,
  queue: readonly Work[],
  solver: Solver,
  options: QueueOptions = {},
): Promise<PlaceResult> {
  const result: PlaceResult = { placements: [], unplaced: [], evictions: [], gangs: [], warnings: [] };
  const take = options.preempt || request.hasQuotaFor(queue) ? turnByTurn : allAtOnce;
  await take(request, queue, solver, options, (turn, work) => addTurn(result, turn, work));
  return { ...result, warnings: request.warnings.list() };
}

function addTurn(result: PlaceResult, turn: Turn, work: Work): void {
  for (const placement of turn.placements) result.placements.push(placement);
  for (const pod of turn.unplaced) result.unplaced.push(pod);
  for (const gang of turn.gangs) result.gangs.push(gang);
  if (turn.victims) for (const eviction of evictionsOf(turn, work)) result.evictions.push(eviction);
}

async function turnByTurn(
  request: Request,
  queue: readonly Work[],
  solver: Solver,
  { onProgress, preempt = false }: QueueOptions,
  onTurn: (turn: Turn, work: Work) => void,
): Promise<void> {
  const turns = new Turns(request);
  let shownMs = performance.now();
  for (const [index, work] of queue.entries()) {
    onTurn(await turns.take(work, { preempt, last: index === queue.length - 1 ? solver : undefined }), work);
    if (performance.now() - shownMs < PROGRESS_INTERVAL_MS) continue;
    // These turns run in the caller's thread, which may have other things to do.
    await setImmediate(onProgress?.(index + 1, queue.length));
    shownMs = performance.now();
  }
}

async function allAtOnce(
  request: Request,
  queue: readonly Work[],
  solver: Solver,
  { onProgress, isNewScene }: QueueOptions,
  onTurn: (turn: Turn, work: Work) => void,
): Promise<void> {
  // The worker reads the nodes while the queue is being encoded.
  const loading = isNewScene ? request.ask(solver, new TapeWriter()) : undefined;
  loading?.catch(() => {}); // If encoding fails first, that is the error to report.
  const layouts = queue.map((work) => request.encoder.layOut(work));
  const tape = request.newTape();
  for (const layout of layouts) request.encoder.write(tape, layout);
  if (loading) await loading;

  const progress = onProgress && new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  const timer =
    progress && setInterval(() => onProgress(Atomics.load(progress, 0), queue.length), PROGRESS_INTERVAL_MS);
  const { outcomes } = await request.ask(solver, tape, progress).finally(() => clearInterval(timer));
  for (const layout of layouts) onTurn(outcomes.read(layout), layout.work);
}
