// Puts the operator together, runs it, and takes it down.
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import type { Admit } from "../controller/admission.js";
import { type Cache, Caches } from "../controller/cache.js";
import { systemClock } from "../controller/clock.js";
import { Manager } from "../controller/manager.js";
import type { KubeClient } from "../kube/client.js";
import { electionFor } from "../kube/lease.js";
import { apiVersionOf } from "../kube/objects.js";
import { Reflector, type Sink } from "../kube/reflector.js";
import { listenForHttp } from "../process/http.js";
import { createLog } from "../process/log.js";
import { MetricSet } from "../process/metrics.js";
import type { ProcessOptions } from "../process/options.js";
import { parseAddress } from "../wire/address.js";
import { GrpcLink } from "../wire/link.js";
import type { KindRow } from "../model/kind-row.js";
import type { ClientTls } from "../wire/tls.js";
import { defaultSet, validate } from "../workloads/admission.js";
import { addWorkloadControllers } from "../workloads/controllers.js";
import type { MoveSettings } from "./moves/settings.js";
import { addPlacement } from "./placement/controller.js";
import { addStatusControllers } from "./status/controllers.js";
import { Certificate } from "./webhook/certificate.js";
import { optIn } from "./webhook/opt-in.js";
import { WebhookServer } from "./webhook/server.js";

export interface OperatorOptions extends ClientTls, ProcessOptions {
  readonly client: KubeClient;
  readonly server: string;
  /** Workload kinds to gate and to suspend, beside the built-in ones. */
  readonly kinds?: readonly KindRow[] | undefined;
  readonly namespace?: string | undefined;
  readonly gangTimeoutMs: number;
  readonly status: boolean;
  readonly requeue?: boolean | undefined;
  readonly provisionNodes?: boolean | undefined;
  readonly moves?: Omit<MoveSettings, "pluginSchedulers"> | undefined;
  readonly workloads?: boolean | undefined;
  readonly initImage: string;
  readonly webhookListen?: string | undefined;
  readonly webhookName: string;
  readonly pluginSchedulers?: readonly string[] | undefined;
}

const TICK_MS = 50;

/** Starts the operator, and returns a function that stops it. */
export async function operate(options: OperatorOptions): Promise<() => Promise<void>> {
  const { client, namespace = client.namespace, lease, httpListen, webhookListen, pluginSchedulers = [] } = options;
  const httpAddress = httpListen === undefined ? undefined : parseAddress(httpListen, "--http-listen");
  const webhookAddress = webhookListen === undefined ? undefined : parseAddress(webhookListen, "--webhook-listen");
  const [log, metrics, stopping, caches] = [
    createLog(options.logLevel),
    new MetricSet(),
    new AbortController(),
    new Caches(),
  ];
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const link = new GrpcLink(options.server, options, log);
  const election = lease === undefined ? undefined : electionFor(client, lease, options.leaseMs, log);
  const term = (): number | undefined => (isSynced() ? (election ? election.currentTerm : 1) : undefined);

  const writes = metrics.counter("topofit_operator_writes_total", "Writes to the API server.", [
    "kind",
    "verb",
    "result",
  ]);
  const reconciles = metrics.counter("topofit_operator_reconciles_total", "Reconciles of a key.", [
    "controller",
    "result",
  ]);
  const moved = metrics.counter("topofit_operator_moves_total", "Pods that were stopped to be moved.", []);
  const movePlans = metrics.counter("topofit_operator_move_plans_total", "Plans of moves that ended.", ["result"]);
  const manager = new Manager({
    api: client,
    caches,
    clock: systemClock,
    log,
    instance: hostname(),
    signal,
    mayWrite: () => term() !== undefined,
    onWrite: (kind, verb, result) => writes.inc({ kind, verb, result }),
    onReconcile: (controller, result) => reconciles.inc({ controller, result }),
  });
  const handlers = new Map<string, Admit>([["/opt-in", (review) => optIn(review, pluginSchedulers, options.kinds)]]);
  addPlacement(manager, link, {
    namespace,
    gangTimeoutMs: options.gangTimeoutMs,
    requeue: options.requeue,
    kinds: options.kinds,
    provisionNodes: options.provisionNodes,
    moves: options.moves && {
      ...options.moves,
      pluginSchedulers,
      onMoved: (pods) => moved.inc(pods),
      onEnded: (result) => movePlans.inc({ result }),
    },
  });
  if (options.workloads) {
    addWorkloadControllers(manager, { initImage: options.initImage, pluginSchedulers });
    handlers.set("/default", defaultSet).set("/validate", validate);
  }
  if (options.status) addStatusControllers(manager);

  const reflectors = caches.all.map((cache) => {
    const { kind, options: scope } = cache;
    const reflector = new Reflector(
      client,
      { ...kind, ...scope },
      sinkFor(cache, metrics),
      options,
      log.child({ kind: kind.name }),
    );
    cache.isServed = () => reflector.apiVersion === apiVersionOf(kind) && !reflector.forbidden;
    return reflector;
  });
  const isSynced = (): boolean => !signal.aborted && reflectors.every(({ synced }) => synced);
  metrics.gauge("topofit_synced", "Whether every cache is in step with the API server.", isSynced);
  metrics.gauge("topofit_leader", "Whether this replica leads.", () => term() !== undefined);
  metrics.gauge("topofit_operator_connected", "Whether the service's leader answers.", () => link.epoch !== undefined);
  metrics.gauge("topofit_operator_queue_depth", "Keys that are due or being worked on.", () => manager.depth);

  const webhook = webhookAddress && new WebhookServer(handlers, log);
  const probes = new Map([
    ["/livez", () => true],
    ["/readyz", () => isSynced() && (webhook?.hasCertificate ?? true)],
    ["/leaderz", () => term() !== undefined],
  ]);
  const webhookPort = webhookAddress && (await webhook?.listen(webhookAddress));
  const http = httpAddress && (await listenForHttp(httpAddress, probes, metrics));
  const background = [
    ...reflectors.map((reflector) => reflector.run(signal)),
    link.run(signal),
    election?.run(signal, isSynced),
    webhook?.run(new Certificate(client, namespace, options.webhookName, signal), signal),
  ];
  let led: number | undefined;
  const ticker = setInterval(() => {
    const now = term();
    if (now !== led) log.info(now === undefined ? "no longer leading" : "leading");
    manager.lead((led = now));
  }, TICK_MS);
  log.info({ httpPort: http?.port, webhookPort }, "started");

  return async () => {
    stopping.abort();
    clearInterval(ticker);
    manager.lead(undefined);
    http?.server.close().closeAllConnections();
    await Promise.all(background.flatMap((task) => task ?? []));
  };
}

function sinkFor(cache: Cache, metrics: MetricSet): Sink {
  return {
    put: (object) => cache.put(object),
    delete: (id) => cache.delete(id),
    reach: (version) => cache.reach(version),
    note: (event) => metrics.watches.inc({ kind: cache.kind.name, event }),
  };
}
