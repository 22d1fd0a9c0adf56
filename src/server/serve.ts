// Puts the service together, runs it, and takes it down in order.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { HealthImplementation } from "grpc-health-check";
import { MAX_WORKERS } from "../kernel/threads.js";
import { checkCount, checkSettings, isLoadAware } from "../model/settings.js";
import { checkLevels } from "../formats/topology/levels.js";
import type { KubeClient } from "../kube/client.js";
import { electionFor } from "../kube/lease.js";
import { listenForHttp } from "../process/http.js";
import { createLog } from "../process/log.js";
import type { ProcessOptions } from "../process/options.js";
import { parseAddress } from "../wire/address.js";
import { serverCredentials, type ServerTls } from "../wire/tls.js";
import { addClusterMetrics } from "./cluster-metrics.js";
import { Decisions } from "./decisions.js";
import { Feed } from "./feed.js";
import { Leadership } from "./leadership.js";
import { listenForGrpc, SERVICE_NAME } from "./listen.js";
import { Live, type LiveSettings } from "./live.js";
import { pollLoad } from "./load-poller.js";
import { listenForMap, mapAddressOf } from "./map-server.js";
import { Metrics } from "./metrics.js";
import { PastUseStore } from "./past-use.js";
import { RunnersUp } from "./runner-up.js";
import { Service } from "./service.js";
import { Transport } from "./transport.js";
import { WorkerThreads } from "./workers.js";

export interface ServeOptions extends LiveSettings, ProcessOptions, ServerTls {
  readonly listen: string;
  /** Follow this API server. Without one, objects come from `paths` and from clients. */
  readonly client?: KubeClient | undefined;
  readonly paths?: readonly string[] | undefined;
  /** The address of the live map, or only its port on loopback. */
  readonly mapListen?: string | undefined;
  /** False saves the memory of a second copy of the cluster. */
  readonly clusterMetrics?: boolean | undefined;
  readonly graceMs: number;
  readonly maxCalls: number;
  readonly workers?: number | undefined;
  /** The source of a load-aware strategy's measurements. */
  readonly load?: string | undefined;
  readonly loadIntervalMs?: number | undefined;
  readonly loadMaxAgeMs?: number | undefined;
}

export interface Running {
  readonly port: number;
  readonly httpPort: number | undefined;
  stop(): Promise<void>;
}

const TICK_MS = 100;
const SHUTDOWN_MS = 5000;

export async function serve(options: ServeOptions): Promise<Running> {
  const { client, paths = [] } = options;
  checkSettings(options);
  checkCount("workers", options.workers, 1, MAX_WORKERS);
  if (options.levels) checkLevels(options.levels);
  const address = parseAddress(options.listen, "--listen");
  const httpAddress = options.httpListen === undefined ? undefined : parseAddress(options.httpListen, "--http-listen");
  const mapAddress = options.mapListen === undefined ? undefined : mapAddressOf(options.mapListen);
  const credentials = serverCredentials(address, options);

  const log = createLog(options.logLevel);
  const metrics = new Metrics();
  const live = new Live(options, log);
  const { view } = live;
  const feed = new Feed(view, metrics, log);
  const warnings = await feed.push(async (inventory) => {
    for (const path of paths) await inventory.addPath(path);
  });
  for (const warning of warnings) log.warn(warning);

  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const election =
    client && options.lease !== undefined ? electionFor(client, options.lease, options.leaseMs, log) : undefined;
  // A lone replica's first term begins when it can first answer, since its grace period is for clients to use.
  let hasSynced = false;
  const loneTerm = (): number | undefined => {
    hasSynced ||= feed.synced;
    return hasSynced ? 1 : undefined;
  };
  const leadership = new Leadership(election ? () => election.currentTerm : loneTerm, client ? options.graceMs : 0);
  const workers = new WorkerThreads(options.workers);
  const decisions = new Decisions(view, new RunnersUp(view, workers.short), metrics, log);
  const service = new Service(live, feed, leadership, workers, metrics, decisions);
  const transport = new Transport(service, options.maxCalls, metrics, log);
  leadership.onChange = (leads) => {
    service.forgetPromises();
    log.info(leads ? "leading" : "no longer leading");
  };

  const isReady = (): boolean => feed.synced && !stopping.signal.aborted;
  const isLeader = (): boolean => isReady() && leadership.epoch !== undefined;
  metrics.gauge("topofit_synced", "Whether every cache is in step with the API server.", () => feed.synced);
  metrics.gauge("topofit_leader", "Whether this replica leads.", isLeader);
  metrics.gauge("topofit_reserved_pods", "Pods that room is held for.", () => service.reservations.heldPods);
  metrics.gauge(
    "topofit_unsettled_pods",
    "Pods that their node's report may not show yet.",
    () => live.ledger.unsettledPods,
  );

  metrics.gauge(
    "topofit_holds",
    "Gangs and pods for which nodes are being cleared.",
    () => view.holds.all.length - view.holds.ofSeats.length,
  );
  metrics.gauge(
    "topofit_nodes_with_unlisted_devices",
    "Nodes that have a device which their NodeResourceTopology does not list.",
    () => live.unlistedDevices.size,
  );
  metrics.gauge("topofit_held_seats", "Seats that are kept for pods which have yet to come.", () => live.seats.count);
  if (options.clusterMetrics !== false)
    addClusterMetrics(metrics, () => service.look({ type: "overview" }), isLeader, log);
  const { load: source, loadIntervalMs: intervalMs = 30_000, loadMaxAgeMs: maxAgeMs = 300_000 } = options;
  if (isLoadAware(options)) {
    const help = "Whether nodes are scored by their requests, for want of fresh measurements.";
    metrics.gauge("topofit_load_fallback", help, () => !view.settings.loadReport);
    if (source === undefined) log.warn("no source of load is set, so nodes are scored by their requests");
  }
  // Not waited for at shutdown, since a source that hangs would hold that up.
  if (isLoadAware(options) && source !== undefined)
    void pollLoad({ source, intervalMs, maxAgeMs }, { view, client, log }, stopping.signal);

  const health = new HealthImplementation();
  let lastState = "";
  const tick = (): void => {
    service.tick();
    const state = String([isReady(), leadership.epoch, leadership.inGrace]);
    if (state === lastState) return;
    lastState = state;
    health.setStatus("", isReady() ? "SERVING" : "NOT_SERVING");
    health.setStatus(SERVICE_NAME, isLeader() ? "SERVING" : "NOT_SERVING");
    live.news.announce();
  };
  const pastUse =
    client &&
    view.queues.sharing.halfLifeMs !== undefined &&
    new PastUseStore(options.lease, { view, client, log, isSynced: isReady, leads: isLeader });
  const background = [
    pastUse ? pastUse.run(stopping.signal) : undefined,
    client && feed.follow(client, options, stopping.signal),
    election?.run(stopping.signal, () => feed.synced),
  ];
  tick();
  const ticker = setInterval(tick, TICK_MS);

  const closers: (() => Promise<void> | void)[] = [];
  const stop = async (): Promise<void> => {
    if (pastUse && isLeader()) await pastUse.step();
    stopping.abort();
    tick();
    clearInterval(ticker);
    for (const close of closers) await close();
    await Promise.all([service.close(), workers.close(), ...background.flatMap((task) => task ?? [])]);
  };
  try {
    const grpc = await listenForGrpc(address, credentials, transport.handlers, health);
    closers.push(async () => {
      transport.endStreams();
      // A connection that failed its TLS handshake can keep `tryShutdown` from ever calling back.
      await Promise.race([new Promise((resolve) => grpc.server.tryShutdown(resolve)), sleep(SHUTDOWN_MS)]);
      grpc.server.forceShutdown();
    });
    const probes = new Map([
      ["/livez", () => true],
      ["/readyz", isReady],
      ["/leaderz", isLeader],
    ]);
    const http = httpAddress && (await listenForHttp(httpAddress, probes, metrics));
    closers.push(() => http?.server.close().closeAllConnections());
    const map = mapAddress && (await listenForMap(mapAddress, () => service.look({ type: "map" })));
    closers.push(() => map?.server.close().closeAllConnections());
    if (mapAddress && !mapAddress.isLoopback) log.warn("whoever reaches --map-listen sees every tenant's workloads");
    log.info({ port: grpc.port, httpPort: http?.port, mapPort: map?.port }, "listening");
    return { port: grpc.port, httpPort: http?.port, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
