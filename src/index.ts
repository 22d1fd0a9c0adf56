import type { CapacityResult } from "./queries/capacity.js";
import type { DefragResult } from "./queries/defrag.js";
import type { DrainResult } from "./queries/drain.js";
import type { Explanation } from "./queries/explain.js";
import type { QueueResult } from "./queries/queue.js";
import type { Simulation } from "./queries/simulate/results.js";
import type { SimulateOptions } from "./queries/simulate/simulate.js";
import type { PlaceResult } from "./model/results.js";
import {
  type CapacityOptions,
  type DefragOptions,
  type DrainOptions,
  type ExplainOptions,
  type Input,
  type Options,
  type PlaceOptions,
  type PoolOptions,
  Topofit,
} from "./topofit.js";

export type { Capacity, CapacityResult } from "./queries/capacity.js";
export type { DefragResult } from "./queries/defrag.js";
export type { DrainCost, DrainResult } from "./queries/drain.js";
export type { DomainGpus, Gpus } from "./queries/gpus.js";
export type { Fix } from "./model/fixes.js";
export type { Move, MoveVerdict } from "./model/results.js";
export type { DefragOptions, DrainOptions, ExplainOptions };
export type { Explanation } from "./queries/explain.js";
export type { Eviction, GangSummary, NodeCount, Placement, PlaceResult, Refusal, Unplaced } from "./model/results.js";
export type { QueueResource, QueueResult, QueueStanding, WaitingWork } from "./queries/queue.js";
export type { KubeletPool, KubeletSettings } from "./model/settings.js";
export type { QueueSettings, Team } from "./model/queue-tree.js";
export type { SimulateOptions, Simulation };
export type { AllocatedDevice } from "./model/claims.js";
export type { DomainFit, NodeFit } from "./kernel/decode/survey.js";
export { InputError } from "./model/errors.js";
export { type CapacityOptions, type Input, type Options, type PlaceOptions, type PoolOptions, Topofit };

// Each of these starts and stops its own workers. For many calls, keep a `Topofit`.

export function place(input: Input, options: PlaceOptions & PoolOptions = {}): Promise<PlaceResult> {
  return once(options, (topofit) => topofit.place(input, options));
}

export function explain(name: string, input: Input, options: ExplainOptions & PoolOptions = {}): Promise<Explanation> {
  return once(options, (topofit) => topofit.explain(name, input, options));
}

export function capacity(input: Input, options: CapacityOptions & PoolOptions = {}): Promise<CapacityResult> {
  return once(options, (topofit) => topofit.capacity(input, options));
}

export function queue(input: Input, options: Options & PoolOptions = {}): Promise<QueueResult> {
  return once(options, (topofit) => topofit.queue(input, options));
}

/** Runs the trace in these files under several strategies and seeds. */
export async function simulate(
  input: { readonly paths: readonly string[] },
  options: SimulateOptions = {},
): Promise<Simulation> {
  return (await import("./queries/simulate/simulate.js")).simulate(input.paths, options);
}

export function defrag(input: Input, options: DefragOptions & PoolOptions = {}): Promise<DefragResult> {
  return once(options, (topofit) => topofit.defrag(input, options));
}

export function drain(input: Input, options: DrainOptions & PoolOptions): Promise<DrainResult> {
  return once(options, (topofit) => topofit.drain(input, options));
}

async function once<T>(options: PoolOptions, use: (topofit: Topofit) => Promise<T>): Promise<T> {
  const topofit = new Topofit(options);
  try {
    return await use(topofit);
  } finally {
    await topofit.close();
  }
}
