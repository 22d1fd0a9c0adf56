// The service's threads. Long work has threads of its own, so that it never stands in the way of short work.
import { type Solver, WorkerPool } from "../kernel/pool.js";
import { Threads } from "../kernel/threads.js";
import type { Returned } from "../queries/crossing.js";
import type { Message } from "../queries/replica.js";

const REPLICA_WORKER = new URL("../server/replica-worker.js", import.meta.url);

/** One thread that holds a replica. */
export interface ReplicaHost {
  send(message: Message): Promise<Returned<unknown>>;
  close(): Promise<void>;
}

export interface Workers {
  readonly short: Solver;
  readonly long: Solver;
  startReplica(): ReplicaHost;
}

export class WorkerThreads implements Workers {
  readonly short: WorkerPool;
  readonly long = new WorkerPool(1, "on-demand");

  constructor(workers: number | undefined) {
    this.short = new WorkerPool(workers);
  }

  startReplica(): ReplicaHost {
    const thread = new Threads(REPLICA_WORKER, 1);
    return { send: (message) => thread.run(message), close: () => thread.close() };
  }

  async close(): Promise<void> {
    await Promise.all([this.short.close(), this.long.close()]);
  }
}
