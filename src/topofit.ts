import { capacity, type CapacityResult, type CapacitySettings } from "./engine/capacity.js";
import { explain, type Explanation } from "./engine/explain.js";
import { type OnProgress, placeQueue } from "./engine/place.js";
import { MAX_WORKERS, WorkerPool } from "./engine/pool.js";
import { Request } from "./engine/request.js";
import type { PlaceResult } from "./engine/results.js";
import { checkCount, isLoadAware, type Settings } from "./engine/settings.js";
import { Inventory } from "./formats/inventory.js";
import { qualified } from "./formats/meta.js";
import { type SnapshotOptions, takeSnapshot } from "./formats/snapshot.js";
import { causeOf, fetchLoad, isFileSource, METRICS_API } from "./load-source.js";
import { InputError } from "./model/errors.js";
import type { LoadReport } from "./model/load.js";
import { queueOf } from "./model/queue.js";
import type { Snapshot } from "./model/snapshot.js";
import type { Warnings } from "./model/warnings.js";

/** Kubernetes objects, read in this order. */
export interface Input {
  /** A kubeconfig file, whose cluster is listed. */
  readonly kubeconfig?: string | undefined;
  /** Files, folders, or `-` for standard input. */
  readonly paths?: readonly string[] | undefined;
  /** YAML or JSON. */
  readonly text?: string | Uint8Array | undefined;
  /** Objects or Lists, as parsed. */
  readonly objects?: readonly unknown[] | undefined;
}

export interface Options extends Settings, SnapshotOptions {
  /** For the load-aware strategies: a load-watcher's URL, `metrics-api` with a kubeconfig, or a file. */
  readonly load?: string | undefined;
  /** Called now and then with the objects read so far. */
  readonly onRead?: ((objects: number) => void) | undefined;
}

export interface PlaceOptions extends Options {
  /** Evict running pods where that lets pending work start. */
  readonly preempt?: boolean | undefined;
  /** Called now and then with the turns of the queue that are over. */
  readonly onProgress?: OnProgress | undefined;
  /** @internal The model is no part of the library's interface. */
  readonly onSnapshot?: (snapshot: Snapshot, settings: Settings) => void;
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
    options.onSnapshot?.(snapshot, settings);
    const queue = queueOf(snapshot);
    return placeQueue(Request.on(snapshot, queue, settings), queue, this.pool, {
      onProgress: options.onProgress,
      isNewScene: true,
      preempt: options.preempt,
    });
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

async function read<T extends Options>(
  { kubeconfig, paths = [], text, objects }: Input,
  options: T,
): Promise<{ snapshot: Snapshot; settings: T }> {
  const { levels, removeNodes, addNodes } = options;
  for (const [name, list] of Object.entries({ paths, levels, removeNodes, addNodes }))
    if (list !== undefined && !Array.isArray(list)) throw new InputError(`${name} must be a list`);
  const inventory = new Inventory();
  // The Kubernetes client takes longer to load than most dry runs take.
  if (kubeconfig !== undefined)
    await (await import("./kube/dump.js")).addCluster(inventory, kubeconfig, options.onRead);
  for (const path of paths) await inventory.addPath(path, options.onRead);
  if (text !== undefined) await inventory.addText(text, "text");
  inventory.add(objects);
  if (inventory.objectCount === 0) throw new InputError("the input has no Kubernetes objects");
  const loadReport = options.loadReport ?? (await readLoad(options, kubeconfig, inventory.warnings));
  return { snapshot: takeSnapshot(inventory, options), settings: { ...options, loadReport } };
}

/** A source that is down is no reason to give no answer. A file that cannot be read is a mistake. */
async function readLoad(
  options: Options,
  kubeconfig: string | undefined,
  warnings: Warnings,
): Promise<LoadReport | undefined> {
  const { load: source } = options;
  const fallBack = (cause: string): undefined =>
    void warnings.add("Nodes are scored by their requests, not their load", cause);
  if (!isLoadAware(options))
    return source === undefined ? undefined : void warnings.add("The strategy does not use the load from", source);
  if (source === undefined) return fallBack("no source is given");
  try {
    const client =
      source === METRICS_API && kubeconfig
        ? await (await import("./kube/client.js")).KubeClient.connect(kubeconfig)
        : undefined;
    return await fetchLoad(source, client);
  } catch (error) {
    if (isFileSource(source)) throw new InputError(`${source}: ${causeOf(error)}`);
    return fallBack(causeOf(error));
  }
}
