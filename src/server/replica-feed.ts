// Keeps a worker's replica in step with the service's view. It is sent only what has changed since its last job.
import type { Kind } from "../formats/kind.js";
import { addToSet } from "../model/collections.js";
import { pack, type Packed, valueOf } from "../queries/crossing.js";
import type { Job, Message, ResultOf } from "../queries/replica.js";
import { changesIn, VIEW_KINDS } from "../state/batch.js";
import { type Commitments, type ObjectChange, put } from "../state/change.js";
import type { ClusterView, Observer } from "../state/view.js";
import { FairQueue } from "./fair-queue.js";
import type { ReplicaHost } from "./workers.js";

/** Copying this many objects takes the main thread a few milliseconds. */
const OBJECTS_PER_MESSAGE = 500;
/** A replica takes as much memory as the view, so one that is not used is given up. */
const IDLE_MS = 900_000;

/** For this job alone, `supposing` replaces some of what the view knows. */
export type RunJob = <J extends Job>(job: J, supposing?: Partial<Commitments>) => Promise<ResultOf<J>>;

export class ReplicaFeed {
  readonly queue = new FairQueue();
  private host: ReplicaHost | undefined;
  private usedMs = 0;
  private isBusy = false;
  /** The objects that there were when the replica began, as far as they have not been sent. */
  private unsent: Iterator<ObjectChange> | undefined;
  private readonly changed = new Map<Kind<unknown>, Set<string>>();
  private readonly observer: Observer = { object: ({ kind, id }) => addToSet(this.changed, kind, id) };

  constructor(
    private readonly view: ClusterView,
    private readonly start: () => ReplicaHost,
  ) {}

  /** `task` has the replica to itself, so what it commits is known to the next one. */
  use<T>(tenant: string, task: (run: RunJob) => Promise<T>): Promise<T> {
    return this.queue.run(tenant, async () => {
      this.isBusy = true;
      try {
        return await task((job, supposing) => this.run(job, supposing));
      } finally {
        [this.isBusy, this.usedMs] = [false, this.view.now()];
      }
    });
  }

  tick(): void {
    if (this.host && !this.isBusy && this.view.now() - this.usedMs > IDLE_MS) void this.close();
  }

  async close(): Promise<void> {
    const { host } = this;
    this.host = this.unsent = undefined;
    this.view.observers.delete(this.observer);
    this.changed.clear();
    await host?.close();
  }

  private async run<J extends Job>(job: J, supposing?: Partial<Commitments>): Promise<ResultOf<J>> {
    let settings = this.host ? undefined : this.view.settings;
    const host = this.host ?? this.begin();
    for (; ; settings = undefined) {
      const changes = this.take();
      // The job goes with the last of the changes, so that objects and commitments are of one moment.
      if (changes.length < OBJECTS_PER_MESSAGE) {
        const commitments = { ...this.view.commitments(), ...supposing };
        return (await this.send(host, { settings, changes, commitments, job })) as ResultOf<J>;
      }
      await this.send(host, { settings, changes });
    }
  }

  private begin(): ReplicaHost {
    this.unsent = changesIn(this.view.objects);
    this.view.observers.add(this.observer);
    return (this.host = this.start());
  }

  private async send(host: ReplicaHost, message: Message): Promise<unknown> {
    const returned = await host.send(message).catch((error: unknown) => {
      // The worker may have died, or stopped halfway through the changes.
      void this.close();
      throw error;
    });
    return valueOf(returned);
  }

  private take(): Packed[] {
    const changes: Packed[] = [];
    while (this.unsent && changes.length < OBJECTS_PER_MESSAGE) {
      const next = this.unsent.next();
      if (next.done) this.unsent = undefined;
      else changes.push(pack(next.value));
    }
    for (const kind of VIEW_KINDS) {
      const ids = this.changed.get(kind);
      for (const id of ids ?? []) {
        if (changes.length >= OBJECTS_PER_MESSAGE) return changes;
        ids?.delete(id);
        changes.push(pack(put(kind, id, this.view.objects.all(kind).get(id))));
      }
    }
    return changes;
  }
}
