import type { Inventory } from "./formats/inventory.js";
import { qualified } from "./formats/meta.js";
import { type Input, isLive, readInput, type ReadOptions } from "./input.js";
import { WorkerPool } from "./kernel/pool.js";
import { MAX_WORKERS } from "./kernel/threads.js";
import { InputError } from "./model/errors.js";
import type { PlaceResult } from "./model/results.js";
import { checkCount, type Settings } from "./model/settings.js";
import { ask } from "./queries/ask.js";
import type { CapacityResult, CapacitySettings } from "./queries/capacity.js";
import type { DefragResult, DefragSettings } from "./queries/defrag.js";
import type { DrainResult, DrainSettings } from "./queries/drain.js";
import type { Explanation } from "./queries/explain.js";
import type { QueueResult } from "./queries/queue.js";
import { TURNS_IN_ALL, TURNS_OVER } from "./queries/query.js";
import type { WhatIf } from "./model/what-if.js";

export type { Input };

export interface Options extends ReadOptions, WhatIf {}

export interface ExplainOptions extends Options {
  /** Evict running pods where that lets pending work start. */
  readonly preempt?: boolean | undefined;
}

interface Reported {
  /** @internal Given a page with a map of the cluster and the result. */
  readonly onReport?: ((html: string) => void) | undefined;
}

export interface PlaceOptions extends ExplainOptions, Reported {
  /** Called now and then with the turns of the queue that are over. */
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

export interface DefragOptions extends Options, DefragSettings, Reported {}

export interface DrainOptions extends Options, DrainSettings, Reported {}

export interface CapacityOptions extends Options, CapacitySettings {}

export interface PoolOptions {
  /** The most worker threads. Results do not depend on it. */
  readonly workers?: number | undefined;
  /** @internal Small work may run in the caller's thread, which only a command can afford. */
  readonly isOneOff?: boolean;
}

/** With more, a worker will be needed, and can start while the rest is read. */
const MANY_OBJECTS = 1000;
const PROGRESS_INTERVAL_MS = 100;

/** Keeps its worker threads between calls, which may overlap. Bad input rejects with an `InputError`. */
export class Topofit {
  private readonly pool: WorkerPool;

  constructor({ workers, isOneOff }: PoolOptions = {}) {
    checkCount("workers", workers, 1, MAX_WORKERS);
    this.pool = new WorkerPool(workers, isOneOff ? "one-off" : "at-once");
  }

  /** Where every pending pod goes, or why it cannot. */
  async place(input: Input, options: PlaceOptions = {}): Promise<PlaceResult> {
    const { inventory, settings, whatIf } = await this.read(input, options);
    const { preempt, onProgress, onReport } = options;
    const progress = onProgress && new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT));
    const show = (): void =>
      progress && onProgress(Atomics.load(progress, TURNS_OVER), Atomics.load(progress, TURNS_IN_ALL));
    const timer = progress && setInterval(show, PROGRESS_INTERVAL_MS);
    const query = { type: "place", preempt, progress, ...whatIf } as const;
    const result = await ask(inventory, query, settings, this.pool).finally(() => clearInterval(timer));
    onReport?.(
      await (
        await import("./report/map.js")
      ).placeReport(inventory, settings, { ...whatIf, preempt }, result, this.pool),
    );
    return result;
  }

  /** `name` is that of a pod, a gang or a workload, as `namespace/name`. */
  async explain(name: string, input: Input, options: ExplainOptions = {}): Promise<Explanation> {
    const { inventory, settings, whatIf } = await this.read(input, options);
    return ask(
      inventory,
      { type: "explain", name: qualified(name), preempt: options.preempt, ...whatIf },
      settings,
      this.pool,
    );
  }

  /** How many copies of each pending workload fit, and where. */
  async capacity(input: Input, options: CapacityOptions = {}): Promise<CapacityResult> {
    const { inventory, settings, whatIf } = await this.read(input, options);
    return ask(
      inventory,
      { type: "capacity", maxCopies: options.maxCopies, by: options.by, ...whatIf },
      settings,
      this.pool,
    );
  }

  /** The fewest moves of running pods after which the pending work starts. */
  async defrag(input: Input, options: DefragOptions = {}): Promise<DefragResult> {
    const { inventory, settings, whatIf } = await this.read(input, options);
    const { maxMoves, free, onReport } = options;
    const result = await ask(inventory, { type: "defrag", maxMoves, free, ...whatIf }, settings, this.pool);
    onReport?.(await (await import("./report/map.js")).placeReport(inventory, settings, whatIf, result, this.pool));
    return result;
  }

  /** Where the work on some nodes would go. */
  async drain(input: Input, options: DrainOptions): Promise<DrainResult> {
    const { inventory, settings, whatIf } = await this.read(input, options);
    const { nodes, cheapest, onReport } = options;
    if (nodes !== undefined && !Array.isArray(nodes)) throw new InputError("nodes must be a list");
    const result = await ask(inventory, { type: "drain", nodes, cheapest, ...whatIf }, settings, this.pool);
    onReport?.(await (await import("./report/map.js")).placeReport(inventory, settings, whatIf, result, this.pool));
    return result;
  }

  /** The queues with their use and share, and the waiting work in the order of its turns. */
  async queue(input: Input, options: Options = {}): Promise<QueueResult> {
    const { inventory, settings, whatIf } = await this.read(input, options);
    const nowMs = isLive(input) ? Date.now() : undefined;
    return ask(inventory, { type: "queue", nowMs, ...whatIf }, settings, this.pool);
  }

  /** Calls that have reached a worker finish first. The others reject. */
  close(): Promise<void> {
    return this.pool.close();
  }

  private async read(
    input: Input,
    options: Options,
  ): Promise<{ inventory: Inventory; settings: Settings; whatIf: WhatIf }> {
    const { levels, removeNodes, addNodes } = options;
    for (const [name, list] of Object.entries({ paths: input.paths, levels, removeNodes, addNodes }))
      if (list !== undefined && !Array.isArray(list)) throw new InputError(`${name} must be a list`);
    const onRead = (objects: number): void => {
      if (objects > MANY_OBJECTS) this.pool.threads.start();
      options.onRead?.(objects);
    };
    const { inventory, loadReport } = await readInput(input, { ...options, onRead });
    return { inventory, settings: { ...options, loadReport }, whatIf: { removeNodes, addNodes } };
  }
}
