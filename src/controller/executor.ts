// The one place where controllers write to the API server.
import PQueue from "p-queue";
import type { Logger } from "pino";
import { ApiError, hasStatus, type KubeClient } from "../kube/client.js";
import { type ApiObject, apiVersionOf, collectionPath, idOf, objectPath } from "../kube/objects.js";
import type { Notice, Write } from "./actions.js";
import type { Caches } from "./cache.js";
import type { Clock } from "./clock.js";
import { EventRecorder } from "./events.js";
import type { Expectations } from "./expectations.js";

/** `stale`: the cache was behind, which is normal. */
export type Result = "changed" | "unchanged" | "stale" | "failed";

export interface Surroundings {
  readonly api: Pick<KubeClient, "request">;
  readonly caches: Caches;
  readonly clock: Clock;
  readonly log: Logger;
  readonly instance: string;
  readonly signal: AbortSignal;
  readonly mayWrite: () => boolean;
  readonly onWrite: (kind: string, verb: string, result: Result) => void;
}

const CONNECTIONS = 32;
/** Pods come before what only reports on them. */
const PRIORITIES = { create: 3, delete: 3, patch: 2, "patch-status": 1, event: 0 };
/** After this many tries, a name is taken by someone else's object and not by one that the cache has yet to show. */
const STALE_TRIES = 5;

class NotLeading extends Error {}

export class Executor {
  private readonly requests = new PQueue({ concurrency: CONNECTIONS });
  private readonly events: EventRecorder;

  constructor(private readonly around: Surroundings) {
    const send = (method: string, path: string, body: unknown): Promise<unknown> =>
      this.send(method, path, body, PRIORITIES.event);
    this.events = new EventRecorder(send, around.instance, around.clock);
  }

  async write(write: Write, expectations: Expectations, failures: number): Promise<Result> {
    const { kind, type, notice } = write;
    const result = await this.attempt(write, expectations).catch((error: unknown) =>
      this.judge(write, error, failures),
    );
    this.around.onWrite(kind.name, type, result);
    if (notice && result === "changed") this.publish(notice);
    return result;
  }

  /** Nothing waits for an event, and one that is lost is not made up for. */
  publish(notice: Notice): void {
    this.events.publish(notice).then(
      () => this.around.onWrite("Event", "create", "changed"),
      (error: unknown) => {
        if (!this.isExpected(error)) this.around.log.warn({ cause: String(error) }, "cannot publish an event");
      },
    );
  }

  private async attempt({ type, kind, object, patch }: Write, expectations: Expectations): Promise<Result> {
    const { namespace, uid, resourceVersion } = object.metadata;
    const [cache, path, priority] = [
      this.around.caches.find(kind),
      objectPath(kind, object.metadata),
      PRIORITIES[type],
    ];
    if (type === "delete") {
      await this.send("DELETE", path, { preconditions: { uid }, propagationPolicy: "Background" }, priority);
      if (cache) expectations.deleted(cache, object);
      return "changed";
    }
    const metadata = { ...(patch?.["metadata"] as object | undefined), resourceVersion };
    const written = (await (type === "create"
      ? this.send(
          "POST",
          collectionPath(kind, namespace),
          { apiVersion: apiVersionOf(kind), kind: kind.name, ...object },
          priority,
        )
      : this.send("PATCH", type === "patch" ? path : `${path}/status`, { ...patch, metadata }, priority))) as ApiObject;
    // Lifting the last finalizer deletes an object, and then the answer has its old version.
    if (written.metadata.resourceVersion === resourceVersion) return "unchanged";
    if (cache) expectations.written(cache, written);
    return "changed";
  }

  private judge({ type, kind, object, answersTo, mayExist }: Write, error: unknown, failures: number): Result {
    if (mayExist && hasStatus(error, 409)) return "unchanged";
    const isTaken = type === "create" && hasStatus(error, 409) && failures >= STALE_TRIES;
    if (this.isExpected(error) && !isTaken) return "stale";
    const cause = error instanceof Error ? error.message : String(error);
    if (Number.isInteger(Math.log2(failures + 1)))
      this.around.log.warn(
        { kind: kind.name, id: idOf(object), verb: type, cause },
        "a write failed, and will be tried again",
      );
    if (answersTo && hasStatus(error, 400, 403, 409, 422)) {
      const note = `Cannot ${type} ${kind.name} ${object.metadata.name}: ${cause}`;
      this.publish({ regarding: answersTo, type: "Warning", reason: "FailedCreate", action: "Create", note });
    }
    return "failed";
  }

  private isExpected(error: unknown): boolean {
    const isNamespaceGoing = error instanceof ApiError && error.message.includes("because it is being terminated");
    return (
      error instanceof NotLeading || this.around.signal.aborted || hasStatus(error, 404, 409, 429) || isNamespaceGoing
    );
  }

  private send(method: string, path: string, body: unknown, priority: number): Promise<unknown> {
    const { api, signal, mayWrite, clock } = this.around;
    const request = async (): Promise<unknown> => {
      // Asked last, since the Lease may have lapsed while the request was queued.
      if (!mayWrite()) throw new NotLeading();
      try {
        return await api.request(method, path, signal, body);
      } catch (error) {
        // It keeps its connection while it waits, which slows the others down too.
        if (error instanceof ApiError && error.retryAfterMs > 0)
          await new Promise<void>((resolve) => clock.after(error.retryAfterMs, resolve));
        throw error;
      }
    };
    return this.requests.add(request, { priority });
  }
}
