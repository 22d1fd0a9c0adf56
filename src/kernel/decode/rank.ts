// Filter and score: every node's verdict on one pod.
import { at, getOrCreate } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { Cause, PENALTY_BITS, SCORE_BITS } from "../codes.js";
import { filterRefusal } from "../../model/node-refusal.js";
import type { EncodedCluster } from "../encoded-cluster.js";
import type { TapeReader } from "../tape.js";
import { reasonsOf } from "./reasons.js";

export interface NodeRanking {
  /** Best first. */
  readonly feasible: { name: string; aligned: boolean; unmetPreferences: number; score: number }[];
  readonly refused: { reasons: string[]; nodes: string[] }[];
}

const MAX_SCORE = 2 ** SCORE_BITS - 1;

/** With no `names`, every node is judged. */
export function readRanking(
  answer: TapeReader,
  pod: Pod,
  names: readonly string[],
  encoded: EncodedCluster,
): NodeRanking {
  const ranks = answer.take(encoded.nodes.length);

  const feasible: number[] = [];
  const refused = new Map<string | number, NodeRanking["refused"][number]>();
  for (const name of names.length > 0 ? new Set(names) : encoded.nodes.map((node) => node.name)) {
    const index = encoded.indexOf(name);
    const rank = index === undefined ? -1 : at(ranks, index);
    if (index !== undefined && rank >= 0) {
      feasible.push(index);
      continue;
    }
    const byHost =
      index === undefined
        ? "node(s) were not known"
        : -rank === Cause.Filtered && filterRefusal(at(encoded.nodes, index), pod.shape);
    getOrCreate(refused, byHost || rank, () => ({
      reasons: byHost ? [byHost] : reasonsOf(-rank, pod.shape, encoded),
      nodes: [],
    })).nodes.push(name);
  }
  return {
    feasible: feasible
      .sort((a, b) => at(ranks, a) - at(ranks, b) || a - b)
      .map((index) => ({
        name: at(encoded.nodes, index).name,
        aligned: at(ranks, index) >> (SCORE_BITS + PENALTY_BITS) === 0,
        unmetPreferences: (at(ranks, index) >> SCORE_BITS) % 2 ** PENALTY_BITS,
        score: 100 * (1 - (at(ranks, index) & MAX_SCORE) / MAX_SCORE),
      })),
    refused: [...refused.values()],
  };
}
