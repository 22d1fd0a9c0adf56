// Runs controllers: takes their keys in turn, and has their actions carried out.
import type { ApiObject } from "../kube/objects.js";
import type { Action, Write } from "./actions.js";
import type { Cache } from "./cache.js";
import { Executor, type Result, type Dependencies } from "./executor.js";
import { Expectations } from "./expectations.js";
import { WorkQueue } from "./queue.js";

export interface Controller<Call = never> {
  /** A reconcile reads only the caches, and changes nothing. `failures` counts the key's failed reconciles in a row. */
  reconcile(key: string, nowMs: number, failures: number): readonly Action<Call>[];
  /** Carries out an action that is no write to the API server. */
  perform?(key: string, call: Call): Promise<Result>;
  /** Drops the controller's in-memory state, which another leader may have made untrue. */
  reset?(): void;
}

export interface Triggers {
  readonly wake: (key: string, delayMs?: number) => void;
  /** For a key that stands for no object. */
  readonly wakeAtStart: (key: string) => void;
  /** A change to an object wakes its keys from before and after. The delay debounces a burst of changes. */
  readonly watch: <T extends ApiObject>(
    cache: Cache<T>,
    keysOf: (object: T) => string | readonly string[] | undefined,
    delayMs?: number,
    matters?: (before: T, after: T) => boolean,
  ) => void;
}

const WORKERS = 64;

export class Manager {
  private readonly executor: Executor;
  private readonly queues = new Map<string, WorkQueue>();
  private readonly starters: (() => void)[] = [];
  private term: number | undefined;

  constructor(readonly deps: Dependencies & { readonly onReconcile: (controller: string, result: Result) => void }) {
    this.executor = new Executor(deps);
  }

  get depth(): number {
    return [...this.queues.values()].reduce((sum, queue) => sum + queue.depth, 0);
  }

  add<Call>(name: string, build: (triggers: Triggers) => Controller<Call>): void {
    const work = async (key: string, failures: number): Promise<boolean> => {
      if (this.term === undefined) return true;
      const result = await this.reconcile(controller, key, failures, queue).catch((error: unknown): Result => {
        this.deps.log.error({ controller: name, key, err: error }, "a reconcile failed");
        return "failed";
      });
      this.deps.onReconcile(name, result);
      if (result === "changed") queue.add(key);
      return result === "changed" || result === "unchanged";
    };
    const queue = new WorkQueue(work, WORKERS, this.deps.clock);
    const wake: Triggers["wake"] = (key, delayMs) => void (this.term !== undefined && queue.add(key, delayMs));
    this.starters.push(() => controller.reset?.());
    const controller = build({
      wake,
      wakeAtStart: (key) => void this.starters.push(() => wake(key)),
      watch: (cache, keysOf, delayMs, matters = () => true) => {
        const wakeFor = (object: Parameters<typeof keysOf>[0] | undefined): void => {
          for (const key of [(object && keysOf(object)) ?? []].flat()) wake(key, delayMs);
        };
        cache.onChange((before, after) => {
          if (this.term !== undefined && (!before || !after || matters(before, after)))
            [before, after].forEach(wakeFor);
        });
        this.starters.push(() => [...cache.values()].forEach(wakeFor));
      },
    });
    this.queues.set(name, queue);
  }

  /** `term` is undefined while this replica must not act. Each new term starts from the caches alone. */
  lead(term: number | undefined): void {
    if (term === this.term) return;
    this.term = term;
    for (const queue of this.queues.values()) queue.clear();
    if (term !== undefined) for (const start of this.starters) start();
  }

  private async reconcile<Call>(
    controller: Controller<Call>,
    key: string,
    failures: number,
    queue: WorkQueue,
  ): Promise<Result> {
    const [expectations, results, writes] = [new Expectations(), new Set<Result | undefined>(), [] as Write[]];
    const flush = async (): Promise<void> => {
      const made = writes.splice(0).map((write) => this.executor.write(write, expectations, failures));
      for (const result of await Promise.all(made)) results.add(result);
    };
    const hasFailed = (): boolean => results.has("failed") || results.has("stale");
    for (const action of controller.reconcile(key, this.deps.clock.now(), failures)) {
      if (action.type === "requeue") queue.add(key, Math.max(1, action.afterMs));
      else if (action.type === "event") this.executor.publish(action.event);
      else if (action.type !== "call" && action.type !== "barrier") writes.push(action);
      else {
        await flush();
        if (action.type === "call" && !hasFailed()) results.add(await controller.perform?.(key, action.call));
        if (hasFailed()) break;
      }
    }
    await flush();
    await expectations.met(this.deps.clock);
    return (["failed", "stale", "changed"] as const).find((result) => results.has(result)) ?? "unchanged";
  }
}
