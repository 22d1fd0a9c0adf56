import type { Work } from "../model/queue.js";
import type { Solver } from "./pool.js";
import type { Request } from "./request.js";
import type { PlaceResult } from "./results.js";
import { TapeWriter } from "./tape.js";

export type OnProgress = (done: number, total: number) => void;

const PROGRESS_INTERVAL_MS = 100;

/** Gives each piece of work its turn, in order, on one kernel. */
export async function placeQueue(
  request: Request,
  queue: readonly Work[],
  solver: Solver,
  { onProgress, isNewScene }: { onProgress?: OnProgress | undefined; isNewScene?: boolean } = {},
): Promise<PlaceResult> {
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

  const result: PlaceResult = { placements: [], unplaced: [], evictions: [], gangs: [], warnings: [] };
  for (const layout of layouts) {
    const { placements, unplaced, gangs } = outcomes.read(layout);
    for (const placement of placements) result.placements.push(placement);
    for (const pod of unplaced) result.unplaced.push(pod);
    for (const gang of gangs) result.gangs.push(gang);
  }
  return { ...result, warnings: request.warnings.list() };
}
