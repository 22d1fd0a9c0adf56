// A pod that belongs to no gang and names no level goes to the best-ranked node.
import { Alignment, NO_FIT, NONE } from "../src/kernel/codes";
import { cache } from "./cache";
import { cluster } from "./cluster";
import { devices } from "./devices/admission";
import { settle } from "./devices/settle";
import { admit } from "./fit";
import { cheapestWithGangs } from "./fragmentation/domains";
import { mix } from "./fragmentation/mix";
import { admission } from "./numa/admission";
import { CHUNK_NODES, Ranking } from "./ranking";
import { DislikeRange, Judging, Rules, ruleSets } from "./rules";
import { Shape, shapes } from "./shape";
import { input, output } from "./support/tape";

const dislikes = new DislikeRange();

export function readOptionalRules(): Rules | null {
  const id = input.int();
  return id == NONE ? null : ruleSets[id];
}

/** Writes the node and the admission, or NONE and why each node refused. */
export function placePod(): bool {
  const shape = shapes[input.int()];
  const rules = readOptionalRules();
  cache.nextTurn();
  devices.nextTurn();
  const entry = cache.entryFor(shape);
  const ranking = entry.ranking();
  const hasRules = rules != null && rules.rules.length > 0;
  let id = hasRules ? bestUnderRules(ranking, rules!) : ranking.bestNode();
  if (id != NONE && !hasRules && mix.gangs.length > 0) id = cheapestWithGangs(entry, id);
  output.int(id);
  if (id == NONE) {
    entry.causes().writeCensus(rules);
    return false;
  }
  const node = cluster.nodes[id];
  assert(admit(shape, node) == 0, "a ranked node refused the pod");
  cluster.noteChange(node);
  if (rules) rules.count(id, 1);
  writeAdmission(shape);
  if (shape.hasClaims) settle([id], shape.reachesFar);
  return true;
}

export function writeAdmission(shape: Shape): void {
  for (let i = 0; i < shape.sharedGpus; i++) output.int(admission.gpus[i]);
  output.int(admission.alignment);
  if (admission.alignment == Alignment.NotNeeded) return;
  output.int(i32(admission.guessed));
  for (let container = 0; container < shape.containers.length; container++) output.mask(admission.masks[container]);
}

/** Writes, for every node, its rank or the negated refusal. */
export function rankNodes(): void {
  const shape = shapes[input.int()];
  const rules = readOptionalRules();
  cache.nextTurn();
  const entry = cache.entryFor(shape);
  const ranking = entry.ranking();
  const causes = entry.causes();
  if (rules) surveyDislikes(ranking, rules);
  for (let id = 0; id < cluster.nodes.length; id++) {
    const outcome = causes.outcomeAt(id, rules);
    output.int(outcome != 0 ? -outcome : withPreferences(ranking, rules, id));
  }
}

function bestUnderRules(ranking: Ranking, rules: Rules): i32 {
  surveyDislikes(ranking, rules);
  let best = NONE;
  let bestRank = NO_FIT;
  for (let start = 0; start < cluster.nodes.length; start += CHUNK_NODES) {
    // Preferences only add to a rank, so a chunk whose best is no better can be passed over.
    if (ranking.chunkBests[start / CHUNK_NODES] >= bestRank) continue;
    for (let id = start; id < start + CHUNK_NODES; id++) {
      if (ranking.ranks[id] >= bestRank || rules.check(id, Judging.All) != 0) continue;
      const rank = withPreferences(ranking, rules, id);
      if (rank < bestRank) best = id;
      bestRank = min(bestRank, rank);
    }
  }
  return best;
}

function surveyDislikes(ranking: Ranking, rules: Rules): void {
  if (!rules.hasPreferences) return;
  dislikes.clear();
  for (let id = 0; id < cluster.nodes.length; id++)
    if (ranking.ranks[id] != NO_FIT) dislikes.include(rules.dislike(id));
}

function withPreferences(ranking: Ranking, rules: Rules | null, id: i32): i32 {
  const rank = ranking.ranks[id];
  return rules && rules.hasPreferences ? dislikes.withPenalty(rank, rules.dislike(id)) : rank;
}
