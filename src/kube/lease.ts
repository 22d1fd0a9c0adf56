// Leader election on a Lease. Only this process's own monotonic clock is trusted: a lease has lapsed once it has been
// seen unchanged for its whole duration.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { hasStatus, type KubeClient } from "./client.js";
import { microTime } from "./objects.js";

interface Lease {
  readonly metadata: { readonly name: string; readonly resourceVersion?: string };
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly leaseTransitions?: number;
  };
}

export interface LeaseOptions {
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly durationMs: number;
}

/** The leader stops acting this far into its lease, well before anyone else may take it. */
const TRUSTED_SHARE = 2 / 3;
const TRIES_PER_DURATION = 7;

export class Election {
  private seen: { readonly lease: Lease; readonly sinceMs: number } | undefined;
  private leadsUntilMs = 0;
  /** Counts this process's spells as leader, each of which starts from nothing. */
  private term = 0;
  private readonly collection: string;

  constructor(
    private readonly client: KubeClient,
    private readonly options: LeaseOptions,
    private readonly log: Logger,
  ) {
    this.collection = `/apis/coordination.k8s.io/v1/namespaces/${encodeURIComponent(options.namespace)}/leases`;
  }

  /** Undefined while it does not lead. It is worked out when asked, so a process that was paused cannot act on a stale yes. */
  get currentTerm(): number | undefined {
    return performance.now() < this.leadsUntilMs ? this.term : undefined;
  }

  /** `mayLead` keeps a replica whose caches are cold from taking over. On abort, the lease is handed back. */
  async run(signal: AbortSignal, mayLead: () => boolean): Promise<void> {
    for (let failing = false; !signal.aborted;) {
      try {
        if (mayLead()) await this.claim(signal);
        failing = false;
      } catch (error) {
        if (!signal.aborted && !failing && !hasStatus(error, 409))
          this.log.warn({ cause: String(error) }, "cannot read or write the Lease");
        failing = true;
      }
      await sleep(this.options.durationMs / TRIES_PER_DURATION, undefined, { signal }).catch(() => {});
    }
    await this.resign().catch((error: unknown) =>
      this.log.warn({ cause: String(error) }, "cannot hand back the Lease"),
    );
  }

  private async claim(signal: AbortSignal): Promise<void> {
    const { name, identity, durationMs } = this.options;
    const lease = await this.read(signal);
    const nowMs = performance.now();
    if (lease && lease.metadata.resourceVersion !== this.seen?.lease.metadata.resourceVersion)
      this.seen = { lease, sinceMs: nowMs };
    const { holderIdentity, leaseDurationSeconds = 0, leaseTransitions = 0 } = lease?.spec ?? {};
    const isOwn = holderIdentity === identity;
    if (!isOwn) this.leadsUntilMs = 0;
    // A deleted Lease may still have a holder that trusts it.
    const waitMs = lease ? (holderIdentity ? 1000 * leaseDurationSeconds : 0) : durationMs;
    if (!isOwn && this.seen && nowMs < this.seen.sinceMs + waitMs) return;

    const time = microTime(Date.now());
    const taken = isOwn
      ? {}
      : { holderIdentity: identity, acquireTime: time, leaseTransitions: lease ? leaseTransitions + 1 : 0 };
    const spec = { ...lease?.spec, ...taken, renewTime: time, leaseDurationSeconds: Math.ceil(durationMs / 1000) };
    await this.write({ metadata: lease?.metadata ?? { name }, spec }, signal);
    if (this.currentTerm === undefined) this.term++;
    this.leadsUntilMs = nowMs + durationMs * TRUSTED_SHARE;
  }

  private async resign(): Promise<void> {
    const led = this.leadsUntilMs > 0;
    this.leadsUntilMs = 0;
    const signal = new AbortController().signal;
    const lease = led ? await this.read(signal) : undefined;
    if (lease?.spec?.holderIdentity === this.options.identity)
      await this.write({ ...lease, spec: { ...lease.spec, holderIdentity: "" } }, signal);
  }

  private async read(signal: AbortSignal): Promise<Lease | undefined> {
    try {
      return (await this.client.request("GET", this.path, signal, undefined, this.options.durationMs / 3)) as Lease;
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  /** The resource version makes it conditional: of two who try at once, one gets a conflict. */
  private async write(lease: Lease, signal: AbortSignal): Promise<void> {
    const [method, path] = lease.metadata.resourceVersion ? ["PUT", this.path] : ["POST", this.collection];
    await this.client.request(
      method,
      path,
      signal,
      { apiVersion: "coordination.k8s.io/v1", kind: "Lease", ...lease },
      this.options.durationMs / 3,
    );
  }

  private get path(): string {
    return `${this.collection}/${encodeURIComponent(this.options.name)}`;
  }
}

/** `lease` is `name` or `namespace/name`. */
export function electionFor(client: KubeClient, lease: string, durationMs: number, log: Logger): Election {
  const [name = "", namespace = client.namespace] = lease.split("/").reverse();
  const identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  return new Election(client, { namespace, name, identity, durationMs }, log);
}
