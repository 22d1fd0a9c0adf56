// Filter and score: every node's verdict on one pod.
import { at, getOrCreate } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { Cause, Op, PENALTY_BITS, SCORE_BITS } from "../codes.js";
import type { Solver } from "../pool.js";
import { reasonsOf } from "./reasons.js";
import type { Request } from "../session.js";

export interface NodeRanking {
  /** Best first. */
  readonly feasible: { name: string; aligned: boolean; unmetPreferences: number; score: number }[];
  readonly refused: { reasons: string[]; nodes: string[] }[];
}

const MAX_SCORE = 2 ** SCORE_BITS - 1;

/** With no `names`, every node is judged. */
export async function rankNodes(
  request: Request,
  pod: Pod,
  names: readonly string[],
  solver: Solver,
): Promise<NodeRanking> {
  const { scene, encoder } = request;
  const tape = request.newTape().put(Op.Rank);
  encoder.writeKind(tape, pod);
  const ranks = (await request.ask(solver, tape)).answer.take(scene.nodes.length);

  const feasible: number[] = [];
  const refused = new Map<string | number, NodeRanking["refused"][number]>();
  for (const name of names.length > 0 ? new Set(names) : scene.nodes.map((node) => node.name)) {
    const index = scene.indexOf(name);
    const rank = index === undefined ? -1 : at(ranks, index);
    if (index !== undefined && rank >= 0) {
      feasible.push(index);
      continue;
    }
    const byHost =
      index === undefined
        ? "node(s) were not known"
        : -rank === Cause.Filtered && scene.filters.refusalOf(at(scene.nodes, index), pod.shape.nodeRules);
    getOrCreate(refused, byHost || rank, () => ({
      reasons: byHost ? [byHost] : reasonsOf(-rank, pod.shape, scene),
      nodes: [],
    })).nodes.push(name);
  }
  return {
    feasible: feasible
      .sort((a, b) => at(ranks, a) - at(ranks, b) || a - b)
      .map((index) => ({
        name: at(scene.nodes, index).name,
        aligned: at(ranks, index) >> (SCORE_BITS + PENALTY_BITS) === 0,
        unmetPreferences: (at(ranks, index) >> SCORE_BITS) % 2 ** PENALTY_BITS,
        score: 100 * (1 - (at(ranks, index) & MAX_SCORE) / MAX_SCORE),
      })),
    refused: [...refused.values()],
  };
}
