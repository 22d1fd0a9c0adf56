// The engine's results, to and from the wire. The messages have the results' fields in the results' order, so little
// more is needed than to wrap lists of zones and to drop what is absent.
import type { CapacityResult } from "../queries/capacity.js";
import type { DefragResult } from "../queries/defrag.js";
import type { DrainResult } from "../queries/drain.js";
import type { Explanation } from "../queries/explain.js";
import type { QueueResult } from "../queries/queue.js";
import type { Move, MoveResult, Placement, PlaceResult, Refusal } from "../model/results.js";
import type * as moves from "../generated/topofit/v1/moves.js";
import type * as results from "../generated/topofit/v1/results.js";
import type * as v1 from "../generated/topofit/v1/service.js";

type Outcomes = Pick<Explanation, "placements" | "unplaced" | "gangs" | "warnings" | "evictions">;

function placementToWire({ sharedGpus = [], ...placement }: Placement): results.Placement {
  return { ...placement, sharedGpus: [...sharedGpus], ...seatToWire(placement) };
}

function movesToWire(moves: readonly Move[]): moves.Move[] {
  return moves.map((move) => ({ ...move, ...seatToWire(move) }));
}

function seatToWire({ numa = {}, devices = [] }: Pick<Move, "numa" | "devices">): Pick<moves.Move, "numa" | "devices"> {
  return {
    devices: devices.map((device) => ({ ...device, consumedCapacity: { ...device.consumedCapacity } })),
    numa: Object.fromEntries(Object.entries(numa).map(([container, ids]) => [container, { ids: [...ids] }])),
  };
}

function refusalToWire<T extends Refusal>(refusal: T): T & { causes: results.NodeCount[] } {
  return { ...refusal, causes: [...(refusal.causes ?? [])] };
}

export function resultToWire(result: PlaceResult): v1.PreviewResponse {
  return outcomesToWire(result);
}

function outcomesToWire({ placements, unplaced, gangs, warnings, evictions = [] }: Outcomes): v1.PreviewResponse {
  return {
    evictions: evictions.map((eviction) => ({ uid: "", ...eviction })),
    placements: placements.map(placementToWire),
    unplaced: unplaced.map(refusalToWire),
    gangs: gangs as results.GangSummary[],
    warnings: [...warnings],
  };
}

export function explanationToWire(explanation: Explanation): v1.ExplainResponse {
  const { verdict, subject, turn, whenEmpty, group } = explanation;
  // A survey's fields are part of the explanation, and encoding ignores the others.
  const survey = group === undefined ? undefined : (explanation as unknown as results.Survey);
  const fixes = explanation.fixes.map((fix) => {
    const moves = movesToWire(fix.kind === "move" ? fix.moves : []);
    return { blockers: [], owners: [], nodes: [], ...fix, moves } as moves.Fix;
  });
  const heldDomains = [...(explanation.heldDomains ?? [])];
  return { verdict, subject, turn, ...outcomesToWire(explanation), survey, whenEmpty, heldDomains, fixes };
}

export function defragToWire(result: DefragResult): v1.DefragResponse {
  const { moves, plans, freed } = result;
  return { result: resultToWire(result), moves: movesToWire(moves), plans, freed: freed as moves.Freed | undefined };
}

export function drainToWire(result: DrainResult): v1.DrainResponse {
  const [drained, ranking] = [[...result.drained], result.ranking as moves.DrainRanking | undefined];
  return { result: resultToWire(result), moves: movesToWire(result.moves), drained, stuck: result.stuck, ranking };
}

export function capacityToWire({ workloads, gpus, warnings }: CapacityResult): v1.CapacityResponse {
  return {
    workloads: workloads.map(({ limit, domains, nodes, ...counted }) => ({
      ...counted,
      limit: limit && refusalToWire(limit),
      domains: [...domains],
      nodes: [...nodes],
    })),
    gpus: gpus as moves.Gpus | undefined,
    warnings,
  };
}

/** A message has every field, where a result leaves out those that are absent or empty. */
function trimmed<T>(message: object): T {
  const trim = (key: string, value: unknown): unknown =>
    (key === "causes" || key === "sharedGpus") && Array.isArray(value) && value.length === 0 ? undefined : value;
  return JSON.parse(JSON.stringify(message, trim)) as T;
}

function placementsFromWire(placements: readonly Pick<results.Placement, "numa" | "devices">[]): object[] {
  return placements.map((placement) => {
    const zones = Object.entries(placement.numa).map(([container, { ids }]) => [container, ids] as const);
    const devices = placement.devices.map(({ consumedCapacity, ...device }) =>
      Object.keys(consumedCapacity).length > 0 ? { ...device, consumedCapacity } : device,
    );
    const numa = zones.length > 0 ? Object.fromEntries(zones) : undefined;
    return { ...placement, numa, devices: devices.length > 0 ? devices : undefined };
  });
}

export function resultFromWire({ placements, unplaced, evictions, gangs, warnings }: v1.PreviewResponse): PlaceResult {
  const evicted = evictions.map(({ uid: _uid, ...eviction }) => eviction);
  return trimmed({ placements: placementsFromWire(placements), unplaced, evictions: evicted, gangs, warnings });
}

export function explanationFromWire(response: v1.ExplainResponse): Explanation {
  const { survey, whenEmpty, warnings, evictions, heldDomains, fixes, ...explanation } = response;
  return trimmed({
    ...explanation,
    placements: placementsFromWire(explanation.placements),
    ...survey,
    warnings,
    whenEmpty,
    evictions: evictions.length > 0 ? resultFromWire(response).evictions : undefined,
    heldDomains: heldDomains.length > 0 ? heldDomains : undefined,
    fixes: fixes.map(({ blockers, owners, moves, nodes, ...fix }) => ({
      ...fix,
      ...(fix.kind === "wait" && { blockers, owners }),
      ...(fix.kind === "move" && { moves: placementsFromWire(moves) }),
      ...(fix.kind === "uncordon" && { nodes }),
    })),
  });
}

export function movesFromWire<T extends MoveResult>({
  result,
  moves,
  ...rest
}: v1.DefragResponse | v1.DrainResponse): T {
  return trimmed({ ...(result && resultFromWire(result)), moves: placementsFromWire(moves), ...rest });
}

export function capacityFromWire(response: v1.CapacityResponse): CapacityResult {
  return trimmed(response);
}

export function queuesToWire({ queues, waiting, open, warnings }: QueueResult): v1.QueueResponse {
  return {
    queues: queues.map((queue) => ({ ...queue, resources: [...queue.resources] })),
    waiting: [...waiting],
    open: [...open],
    warnings: [...warnings],
  };
}

export function queuesFromWire(response: v1.QueueResponse): QueueResult {
  return trimmed(response);
}
