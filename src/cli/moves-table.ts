import type { Move } from "../model/results.js";
import { abridge, count } from "../model/words.js";
import type { DefragResult } from "../queries/defrag.js";
import type { DrainResult } from "../queries/drain.js";
import { gangTable, podTable, refusals } from "./place-table.js";
import { levelName, page, paragraph, table } from "./table.js";

const NAMES_SHOWN = 8;
const DOMAINS_SHOWN = 10;

export function defragTable({ placements, unplaced, gangs, moves, plans, freed }: DefragResult): string {
  if (placements.length + unplaced.length === 0 && !freed)
    return page(["Nothing is pending. To empty nodes or racks, give --free LEVEL."]);
  const emptied = freed && `${count(freed.domains.length, levelName(freed.level))} would be emptied`;
  return page([
    movesTable(moves),
    gangTable(gangs, placements),
    podTable(placements.filter(({ gang }) => gang === undefined)),
    refusals(unplaced),
    plans.map(({ message }) => paragraph(message)).join("\n"),
    freed ? paragraph(`${emptied}${freed.domains.length > 0 ? `: ${abridge(freed.domains, NAMES_SHOWN)}` : ""}.`) : "",
    `${count(moves.length, "move")} in all. Nothing has been changed.`,
  ]);
}

export function drainTable({ placements, unplaced, moves, drained, stuck, ranking }: DrainResult): string {
  const pending = placements.length + unplaced.length - stuck;
  const hidden = (ranking?.domains.length ?? 0) - DOMAINS_SHOWN;
  return page([
    ranking
      ? table(
          [levelName(ranking.level).toUpperCase(), "NODES", "MOVES", "GPUS MOVED", "STUCK"],
          ranking.domains.slice(0, DOMAINS_SHOWN).map((one) => [one.name, one.nodes, one.moves, one.gpus, one.stuck]),
        ) + (hidden > 0 ? `\n(${hidden} more, none cheaper)` : "")
      : "",
    movesTable(moves),
    refusals(unplaced),
    paragraph(
      `Draining ${abridge(drained, NAMES_SHOWN) || "no node"} takes ${count(moves.length, "move")}, and leaves ` +
        `${count(stuck, "pod")} without a place.` +
        (pending > 0 ? ` There is then room for ${placements.length} of ${count(pending, "pending pod")}.` : ""),
    ),
  ]);
}

function movesTable(moves: readonly Move[]): string {
  const hasPurpose = moves.some((move) => move.for !== undefined);
  return table(
    ["MOVE", "FROM", "TO", ...(hasPurpose ? ["FOR"] : [])],
    moves.map((move) => [move.pod, move.from, move.to, ...(hasPurpose ? [move.for ?? "-"] : [])]),
  );
}
