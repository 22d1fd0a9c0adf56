// The engine's results, to and from the wire. The messages have the results' fields in the results' order, so little
// more is needed than to wrap lists of zones and to drop what is absent.
import type { CapacityResult } from "../queries/capacity.js";
import type { Explanation } from "../queries/explain.js";
import type { QueueResult } from "../queries/queue.js";
import type { Placement, PlaceResult, Refusal } from "../model/results.js";
import type * as results from "../generated/topofit/v1/results.js";
import type * as v1 from "../generated/topofit/v1/service.js";

type Outcomes = Pick<Explanation, "placements" | "unplaced" | "gangs" | "warnings">;

function placementToWire({ numa = {}, sharedGpus = [], devices = [], ...placement }: Placement): results.Placement {
  return {
    ...placement,
    sharedGpus: [...sharedGpus],
    devices: devices.map((device) => ({ ...device, consumedCapacity: { ...device.consumedCapacity } })),
    numa: Object.fromEntries(Object.entries(numa).map(([container, ids]) => [container, { ids: [...ids] }])),
  };
}

function refusalToWire<T extends Refusal>(refusal: T): T & { causes: results.NodeCount[] } {
  return { ...refusal, causes: [...(refusal.causes ?? [])] };
}

export function resultToWire(result: PlaceResult): v1.PreviewResponse {
  return { ...outcomesToWire(result), evictions: result.evictions.map((eviction) => ({ uid: "", ...eviction })) };
}

function outcomesToWire({ placements, unplaced, gangs, warnings }: Outcomes): Omit<v1.PreviewResponse, "evictions"> {
  return {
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
  return { verdict, subject, turn, ...outcomesToWire(explanation), survey, whenEmpty };
}

export function capacityToWire({ workloads, warnings }: CapacityResult): v1.CapacityResponse {
  return {
    workloads: workloads.map(({ limit, domains, nodes, ...counted }) => ({
      ...counted,
      limit: limit && refusalToWire(limit),
      domains: [...domains],
      nodes: [...nodes],
    })),
    warnings,
  };
}

/** A message has every field, where a result leaves out those that are absent or empty. */
function trimmed<T>(message: object): T {
  const trim = (key: string, value: unknown): unknown =>
    (key === "causes" || key === "sharedGpus") && Array.isArray(value) && value.length === 0 ? undefined : value;
  return JSON.parse(JSON.stringify(message, trim)) as T;
}

function placementsFromWire(placements: readonly results.Placement[]): object[] {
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

export function explanationFromWire({ survey, whenEmpty, warnings, ...explanation }: v1.ExplainResponse): Explanation {
  return trimmed({
    ...explanation,
    placements: placementsFromWire(explanation.placements),
    ...survey,
    warnings,
    whenEmpty,
  });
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
