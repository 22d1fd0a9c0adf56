// The one place where controllers write to the API server.
import PQueue from "p-queue";
import type { Logger } from "pino";
import { ApiError, hasStatus, type KubeClient } from "../kube/client.js";
import { type ApiObject, apiVersionOf, collectionPath, idOf, objectPath, referenceTo } from "../kube/objects.js";
import type { EventSpec, Write } from "./actions.js";
import type { Caches } from "./cache.js";
import type { Clock } from "./clock.js";
import { EventRecorder } from "./events.js";
import type { Expectations } from "./expectations.js";

/** `stale`: the cache was behind, which is normal. */
export type Result = "changed" | "unchanged" | "stale" | "failed";

export interface Dependencies {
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
/** Writes that make or place pods go before statuses and events. */
const PRIORITIES = { create: 3, delete: 3, evict: 3, patch: 2, "patch-status": 1, event: 0 };
/** After this many tries, a name is taken by someone else's object and not by one that the cache has yet to show. */
const STALE_TRIES = 5;

class NotLeading extends Error {}

export class Executor {
  private readonly requests = new PQueue({ concurrency: CONNECTIONS });
  private readonly events: EventRecorder;

  constructor(private readonly deps: Dependencies) {
    const send = (method: string, path: string, body: unknown): Promise<unknown> =>
      this.send(method, path, body, PRIORITIES.event);
    this.events = new EventRecorder(send, deps.instance, deps.clock);
  }

  async write(write: Write, expectations: Expectations, failures: number): Promise<Result> {
    const { kind, type, event } = write;
    const result = await this.attempt(write, expectations).catch((error: unknown) =>
      this.classifyError(write, error, failures),
    );
    this.deps.onWrite(kind.name, type, result);
    if (event && result === "changed") this.publish(event);
    return result;
  }

  /** Nothing waits for an event, and one that is lost is not made up for. */
  publish(event: EventSpec): void {
    this.events.publish(event).then(
      () => this.deps.onWrite("Event", "create", "changed"),
      (error: unknown) => {
        if (!this.isExpected(error)) this.deps.log.warn({ cause: String(error) }, "cannot publish an event");
      },
    );
  }

  private async attempt({ type, kind, object, patch }: Write, expectations: Expectations): Promise<Result> {
    const { namespace, name, uid, resourceVersion } = object.metadata;
    const [cache, path, priority] = [this.deps.caches.find(kind), objectPath(kind, object.metadata), PRIORITIES[type]];
    if (type === "delete" || type === "evict") {
      const deleteOptions = { preconditions: { uid }, propagationPolicy: "Background" };
      const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { namespace, name }, deleteOptions };
      if (type === "delete") await this.send("DELETE", path, deleteOptions, priority);
      else await this.send("POST", `${path}/eviction`, eviction, priority);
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

  private classifyError(
    { type, kind, object, eventTarget, mayExist }: Write,
    error: unknown,
    failures: number,
  ): Result {
    if (mayExist && hasStatus(error, 409)) return "unchanged";
    const isTaken = type === "create" && hasStatus(error, 409) && failures >= STALE_TRIES;
    if (this.isExpected(error) && !isTaken) return "stale";
    const cause = error instanceof Error ? error.message : String(error);
    if (Number.isInteger(Math.log2(failures + 1)))
      this.deps.log.warn(
        { kind: kind.name, id: idOf(object), verb: type, cause },
        "a write failed, and will be tried again",
      );
    if (eventTarget && hasStatus(error, 400, 403, 409, 422)) {
      const note = `Cannot ${type} ${kind.name} ${object.metadata.name}: ${cause}`;
      this.publish({ regarding: eventTarget, type: "Warning", reason: "FailedCreate", action: "Create", note });
    }
    // A webhook such as Grove's authorizer may forbid it, and the pod's owner cannot read this log.
    if (!eventTarget && type === "patch" && kind.name === "Pod" && hasStatus(error, 400, 403, 422)) {
      const note = `Cannot update the pod: ${cause}`;
      this.publish({
        regarding: referenceTo(kind, object),
        type: "Warning",
        reason: "FailedUpdate",
        action: "Update",
        note,
      });
    }
    return "failed";
  }

  private isExpected(error: unknown): boolean {
    const isNamespaceGoing = error instanceof ApiError && error.message.includes("because it is being terminated");
    return (
      error instanceof NotLeading || this.deps.signal.aborted || hasStatus(error, 404, 409, 429) || isNamespaceGoing
    );
  }

  private send(method: string, path: string, body: unknown, priority: number): Promise<unknown> {
    const { api, signal, mayWrite, clock } = this.deps;
    const request = async (): Promise<unknown> => {
      // Leadership is checked last, since the Lease may have lapsed while the request was queued.
      if (!mayWrite()) throw new NotLeading();
      try {
        return await api.request(method, path, signal, body);
      } catch (error) {
        // A throttled request keeps its connection while it waits, which slows the others down too.
        if (error instanceof ApiError && error.retryAfterMs > 0)
          await new Promise<void>((resolve) => clock.after(error.retryAfterMs, resolve));
        throw error;
      }
    };
    return this.requests.add(request, { priority });
  }
}
