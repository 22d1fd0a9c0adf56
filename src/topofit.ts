import { capacity, type CapacityResult, type CapacitySettings } from "./queries/capacity.js";
import { explain, type Explanation } from "./queries/explain.js";
import { type OnProgress, placeQueue } from "./scheduler/cycle.js";
import { MAX_WORKERS, WorkerPool } from "./kernel/pool.js";
import { Request } from "./kernel/session.js";
import type { PlaceResult } from "./model/results.js";
import { checkCount } from "./model/settings.js";
import { type Input, readInput, type ReadOptions } from "./input.js";
import { qualified } from "./formats/meta.js";
import { type SnapshotOptions, takeSnapshot } from "./formats/snapshot.js";
import { InputError } from "./model/errors.js";
import { queueOf } from "./model/queue.js";
import type { Snapshot } from "./model/snapshot.js";

export type { Input };

export interface Options extends ReadOptions, SnapshotOptions {}

export interface PlaceOptions extends Options {
  /** Evict running pods where that lets pending work start. */
  readonly preempt?: boolean | undefined;
  /** Called now and then with the turns of the queue that are over. */
  readonly onProgress?: OnProgress | undefined;
  /** @internal Given a page with a map of the cluster and the result. */
  readonly onReport?: ((html: string) => void) | undefined;
}

export interface CapacityOptions extends Options, CapacitySettings {}

export interface PoolOptions {
  /** The most worker threads. Results do not depend on it. */
  readonly workers?: number | undefined;
  /** @internal Small work may run in the caller's thread, which only a command can afford. */
  readonly isOneOff?: boolean;
}

/** With more, a worker will be needed, and can start while the rest is read. */
const MANY_OBJECTS = 1000;

/** Keeps its worker threads between calls, which may overlap. Bad input rejects with an `InputError`. */
export class Topofit {
  private readonly pool: WorkerPool;

  constructor({ workers, isOneOff }: PoolOptions = {}) {
    checkCount("workers", workers, 1, MAX_WORKERS);
    this.pool = new WorkerPool(workers, isOneOff);
  }

  /** Where every pending pod goes, or why it cannot. */
  async place(input: Input, options: PlaceOptions = {}): Promise<PlaceResult> {
    const { snapshot, settings } = await this.read(input, options);
    const queue = queueOf(snapshot);
    const result = await placeQueue(Request.on(snapshot, queue, settings), queue, this.pool, {
      onProgress: options.onProgress,
      isNewScene: true,
      preempt: options.preempt,
    });
    options.onReport?.(await (await import("./report/map.js")).placeReport(snapshot, result, settings));
    return result;
  }

  /** `name` is that of a pod, a gang or a workload, as `namespace/name`. */
  async explain(name: string, input: Input, options: Options = {}): Promise<Explanation> {
    const { snapshot, settings } = await this.read(input, options);
    return explain(snapshot, qualified(name), settings, this.pool);
  }

  /** How many copies of each pending workload fit, and where. */
  async capacity(input: Input, options: CapacityOptions = {}): Promise<CapacityResult> {
    const { snapshot, settings } = await this.read(input, options);
    return capacity(snapshot, settings, this.pool);
  }

  close(): Promise<void> {
    return this.pool.close();
  }

  private read<T extends Options>(input: Input, options: T): Promise<{ snapshot: Snapshot; settings: T }> {
    let isLarge = false;
    const onRead = (objects: number): void => {
      if (!isLarge && (isLarge = objects > MANY_OBJECTS)) this.pool.start();
      options.onRead?.(objects);
    };
    return read(input, { ...options, onRead });
  }
}

async function read<T extends Options>(input: Input, options: T): Promise<{ snapshot: Snapshot; settings: T }> {
  const { levels, removeNodes, addNodes } = options;
  for (const [name, list] of Object.entries({ paths: input.paths, levels, removeNodes, addNodes }))
    if (list !== undefined && !Array.isArray(list)) throw new InputError(`${name} must be a list`);
  const { inventory, loadReport } = await readInput(input, options);
  return { snapshot: takeSnapshot(inventory, options), settings: { ...options, loadReport } };
}
