// Lists and then watches one kind, for ever: whatever goes wrong, it backs off and resumes or lists again.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { ApiError, hasStatus, type KubeClient } from "./client.js";
import { type ApiObject, idOf } from "./objects.js";
import { discover, type KindName, list, type Resource } from "./resources.js";

export interface Sink {
  put(object: ApiObject): void;
  /** By `namespace/name`, or name. */
  delete(id: string): void;
  /** Everything up to this resource version has been passed on. */
  reach?(version: string): void;
  /** The role has stopped, or begun again, to grant an optional kind. Its objects are unknown in between. */
  forbid?(): void;
  /** A list or a watch has begun or failed. */
  note?(event: "list" | "watch" | "failure"): void;
}

export interface Timing {
  /** The server is asked to end each watch after this long, so one that lasts much longer has gone silent. */
  readonly watchMs: number;
  /** How often a kind that is not installed, or not granted, is looked for. */
  readonly discoveryMs: number;
}

type WatchEvent =
  | { readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; readonly object: ApiObject }
  | { readonly type: "ERROR"; readonly object: { readonly code: number; readonly message: string } };

const [FIRST_BACKOFF_MS, MAX_BACKOFF_MS] = [200, 5000];
/** A cache that has been cut off for longer is not decided on. */
const MAX_OUTAGE_MS = 15_000;

export class Reflector {
  /** Whether the server has the kind; undefined until it has said. */
  served: boolean | undefined;
  /** The version in which it is watched. */
  apiVersion: string | undefined;
  /** The kind is optional, and the role does not grant it. */
  forbidden = false;
  /** By id: the UID and resource version last passed on. */
  private readonly known = new Map<string, string>();
  /** The resource version to watch from; undefined when a list is due. */
  private version: string | undefined;
  private failingSinceMs: number | undefined;
  private failures = 0;

  constructor(
    private readonly client: KubeClient,
    readonly kind: KindName,
    private readonly sink: Sink,
    private readonly timing: Timing,
    private readonly log: Logger,
  ) {}

  get synced(): boolean {
    const isCurrent = performance.now() - (this.failingSinceMs ?? Infinity) < MAX_OUTAGE_MS;
    return isCurrent && (this.served === false || this.forbidden || this.version !== undefined);
  }

  get size(): number {
    return this.known.size;
  }

  digest(): string {
    return [...this.known.values()]
      .sort()
      .reduce((hash, line) => hash.update(`${line}\n`), createHash("sha256"))
      .digest("hex");
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let resource: Resource | undefined; !signal.aborted;) {
      let pauseMs: number;
      try {
        resource ??= await this.find(signal);
        pauseMs = resource ? await this.follow(resource, signal) : this.discoveryPauseMs();
      } catch (error) {
        if (signal.aborted) return;
        if (hasStatus(error, 404)) resource = undefined;
        // 504 is how a server says that it is behind the version asked for, as after a restore.
        if (hasStatus(error, 404, 410, 504) || error instanceof SyntaxError) this.version = undefined;
        pauseMs = this.kind.optional && hasStatus(error, 403) ? this.doWithout(error) : this.backOff(error);
      }
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  private async find(signal: AbortSignal): Promise<Resource | undefined> {
    const resource = await discover(this.client, this.kind, signal);
    if (!resource && this.served !== false) this.log.info("not installed; it will be picked up if it is");
    if (resource && this.served === false) this.log.info("now installed");
    if (!resource) this.keepOnly(new Set());
    if (!resource) this.recover();
    this.served = resource !== undefined;
    this.apiVersion = resource?.apiVersion;
    return resource;
  }

  /** Returns how long to wait before the next watch. */
  private async follow(resource: Resource, signal: AbortSignal): Promise<number> {
    this.version ??= await this.relist(resource, signal);
    const startedMs = performance.now();
    const seconds = Math.ceil((this.timing.watchMs * (1 + Math.random() / 2)) / 1000);
    const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=${seconds}&resourceVersion=${encodeURIComponent(this.version)}`;
    const lines = await this.client.lines(`${resource.path}${query}`, signal, 1000 * seconds + this.timing.watchMs / 2);
    this.sink.note?.("watch");
    this.setForbidden(false);
    // An open stream is not yet a working one: its first event may be an error.
    const opened = setTimeout(() => this.recover(), FIRST_BACKOFF_MS);
    try {
      for await (const line of lines) if (line !== "") this.apply(JSON.parse(line) as WatchEvent);
    } finally {
      clearTimeout(opened);
    }
    return performance.now() - startedMs < FIRST_BACKOFF_MS ? FIRST_BACKOFF_MS : 0;
  }

  /** Nothing is decided until the list has ended, so pages can be applied as they come instead of being held. */
  private async relist(resource: Resource, signal: AbortSignal): Promise<string> {
    this.sink.note?.("list");
    const listed = new Set<string>();
    const version = await list(this.client, resource, signal, (items) =>
      items.forEach((item) => listed.add(this.put(item))),
    );
    this.keepOnly(listed);
    this.sink.reach?.(version);
    return version;
  }

  private apply(event: WatchEvent): void {
    if (event.type === "ERROR") throw new ApiError(event.object.code, event.object.message);
    if (event.type === "DELETED") this.delete(idOf(event.object));
    else if (event.type !== "BOOKMARK") this.put(event.object);
    this.version = event.object.metadata.resourceVersion;
    if (this.version) this.sink.reach?.(this.version);
  }

  private put(object: ApiObject): string {
    const [id, state] = [idOf(object), `${object.metadata.uid} ${object.metadata.resourceVersion}`];
    if (this.known.get(id) !== state) this.sink.put(object);
    this.known.set(id, state);
    return id;
  }

  private delete(id: string): void {
    if (this.known.delete(id)) this.sink.delete(id);
  }

  private keepOnly(ids: ReadonlySet<string>): void {
    for (const id of this.known.keys()) if (!ids.has(id)) this.delete(id);
  }

  /** Returns how long to wait before asking again. */
  private doWithout(error: unknown): number {
    if (!this.forbidden)
      this.log.warn({ cause: String(error) }, "not allowed to list and watch this kind, so it is left out");
    this.setForbidden(true);
    this.keepOnly(new Set());
    this.version = undefined;
    this.recover();
    return this.discoveryPauseMs();
  }

  private setForbidden(isForbidden: boolean): void {
    if (this.forbidden === isForbidden) return;
    this.forbidden = isForbidden;
    this.sink.forbid?.();
  }

  private discoveryPauseMs(): number {
    return this.timing.discoveryMs * (0.75 + Math.random() / 2);
  }

  private recover(): void {
    if (this.failures > 0) this.log.info({ failures: this.failures }, "in step again");
    [this.failingSinceMs, this.failures] = [undefined, 0];
  }

  private backOff(error: unknown): number {
    this.sink.note?.("failure");
    this.failingSinceMs ??= performance.now();
    // An outage logs its first failure and then ever fewer.
    if (Number.isInteger(Math.log2(++this.failures)))
      this.log.warn({ cause: String(error), failures: this.failures }, "list or watch failed");
    const backoffMs = Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (this.failures - 1));
    return (error instanceof ApiError ? error.retryAfterMs : 0) + backoffMs * (0.5 + Math.random() / 2);
  }
}
