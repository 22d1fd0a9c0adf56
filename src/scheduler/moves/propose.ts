// Shares a budget of steps between the domains that the work could go to. The less promising drop out, half at a time.
import { at } from "../../model/collections.js";
import { Arrangement } from "./board.js";
import { exhaust } from "./exhaust.js";
import type { Problem, Table } from "./problem.js";
import { type Proposal, Repacker } from "./repack.js";

/** The others are tried only by the exhaustive search. */
const MAX_DOMAINS = 16;
const EXTRA_ROUNDS = 9;
/** Few pods have few arrangements: annealing needs no more steps than this times their square, and trying all may end. */
const STEPS_PER_PAIR = 1000;
const MAX_FEW_PODS = 48;
const [EXHAUSTIVE_SHARE, EXHAUSTIVE_SHARE_OF_FEW] = [1 / 200, 1 / 8];
/** For each domain, before the exhaustive search, which a known plan makes far shorter. */
const FIRST_SHARE = 1 / 1000;

export interface Proposed {
  readonly best: { readonly table: Table; readonly proposal: Proposal } | undefined;
  /** No arrangement has fewer moves. */
  readonly bound: number;
}

export function propose(problem: Problem, mostMoves: number, steps: number): Proposed {
  const domains = problem.domains.filter(({ bound }) => bound <= mostMoves);
  const bounds = domains.map(({ bound }) => bound);
  let best: Proposed["best"];
  const limit = (): number => (best ? best.proposal.moves - 1 : mostMoves);
  const isOpen = (index: number): boolean => at(bounds, index) <= limit();
  const offer = (table: Table, proposal: Proposal | undefined): void => {
    if (proposal && proposal.moves <= limit()) best = { table, proposal };
  };
  const entries: { index: number; table: Table; repacker: Repacker }[] = [];
  const anneal = ({ index, table, repacker }: (typeof entries)[number], steps: number): void => {
    if (isOpen(index)) repacker.anneal(Math.min(steps, STEPS_PER_PAIR * table.pods.length ** 2), at(bounds, index));
    offer(table, repacker.best);
  };

  for (let index = 0; index < Math.min(domains.length, MAX_DOMAINS) && isOpen(index); index++) {
    const table = problem.tableFor(at(domains, index));
    entries.push({ index, table, repacker: new Repacker(new Arrangement(table.board)) });
    anneal(at(entries, index), steps * FIRST_SHARE);
  }
  const share = (entries[0]?.table.pods.length ?? 0) <= MAX_FEW_PODS ? EXHAUSTIVE_SHARE_OF_FEW : EXHAUSTIVE_SHARE;
  for (let [index, left] = [0, steps * share]; problem.isWholeCluster && index < domains.length && left > 0; index++) {
    if (!isOpen(index)) continue;
    const table = entries[index]?.table ?? problem.tableFor(at(domains, index));
    const exhausted = exhaust(new Arrangement(table.board), limit(), left);
    offer(table, exhausted.best);
    if (exhausted.isProved) bounds[index] = limit() + 1;
    left -= exhausted.steps + table.pods.length;
  }
  const rounds = Math.ceil(Math.log2(entries.length + 1));
  for (let [round, running] = [0, entries]; round < rounds; round++) {
    running = running.filter(({ index }) => isOpen(index));
    for (const entry of running) anneal(entry, steps / rounds / running.length);
    running = running.sort((a, b) => a.repacker.promise - b.repacker.promise).slice(0, Math.ceil(running.length / 2));
  }
  // Whether the work starts matters more than by how many moves, so a search that has found nothing goes on.
  const hopeful = entries.filter(({ index }) => isOpen(index)).sort((a, b) => a.repacker.promise - b.repacker.promise);
  for (let round = 0; round < EXTRA_ROUNDS && !best && hopeful.length > 0; round++)
    anneal(at(hopeful, round % Math.min(hopeful.length, 3)), steps / 4);
  const beyond = problem.domains[domains.length]?.bound ?? Infinity;
  return { best, bound: bounds.reduce((least, bound) => Math.min(least, bound), Math.min(beyond, limit() + 1)) };
}
