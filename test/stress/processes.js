// The real service and the real controllers, on a simulated clock and network.
import { status } from "@grpc/grpc-js";
import { pino } from "pino";
import { Caches } from "../../dist/controller/cache.js";
import { Manager } from "../../dist/controller/manager.js";
import { CLUSTER_KINDS } from "../../dist/formats/kinds.js";
import { ownerKindsToList } from "../../dist/formats/workloads/owners.js";
import { InputError } from "../../dist/model/errors.js";
import { addPlacement } from "../../dist/operator/placement/controller.js";
import { addStatusControllers } from "../../dist/operator/status/controllers.js";
import { put } from "../../dist/state/change.js";
import { Feed } from "../../dist/server/feed.js";
import { Leadership } from "../../dist/server/leadership.js";
import { Live } from "../../dist/server/live.js";
import { Metrics } from "../../dist/server/metrics.js";
import { Service } from "../../dist/server/service.js";
import { addWorkloadControllers } from "../../dist/workloads/controllers.js";
import { workersOn } from "../support/engine.js";

const [silent, metrics] = [pino({ level: "silent" }), new Metrics()];
const GRACE_MS = 2000;
const FOLLOWED = [...CLUSTER_KINDS, ...ownerKindsToList([])].filter(
  ({ group, name }) =>
    /^(Node|NodeResourceTopology|Pod|PodGang|ClusterTopologyBinding|StatefulSet)$/.test(name) ||
    ["resource.k8s.io", "scheduling.x-k8s.io"].includes(group) ||
    (group === "batch" && name === "Job"),
);
const EVERYTHING = { nodes: [], groups: [], lostReservations: [], everything: true };

export class Network {
  /** Those of the clients that are up. */
  links = new Set();

  constructor(time, api, settleMs = 120_000) {
    Object.assign(this, { time, api, settleMs });
    time.every(1000, () => this.service?.tick());
  }

  startService() {
    const { time, api } = this;
    const live = new Live({ settleMs: this.settleMs }, silent, time.now);
    live.view.knowsOwners = true;
    const [feed, startMs] = [new Feed(live.view, metrics, silent), time.now()];
    const leadership = Object.defineProperty(new Leadership(() => 1, 0), "inGrace", {
      get: () => time.now() < startMs + GRACE_MS,
    });
    const service = (this.service = new Service(live, feed, leadership, workersOn(), metrics));
    const tell = (news) => time.after(time.lag(), () => this.service === service && this.broadcast(news));
    const ends = (this.followed ?? FOLLOWED).map((kind) =>
      api.watch(kind.name, (id, object) =>
        object ? feed.put(kind, object) : live.view.apply(put(kind, id, undefined)),
      ),
    );
    live.news.announce = (topic, name) =>
      tell(topic ? { ...EVERYTHING, everything: false, [topic]: [name] } : EVERYTHING);
    time.after(GRACE_MS, () => tell(EVERYTHING));
    tell(EVERYTHING);
    this.stopService = () => {
      for (const end of ends) end();
      this.service = undefined;
      this.broadcast(EVERYTHING);
    };
  }

  broadcast(news) {
    for (const link of this.links) link.onNews(news);
  }

  /** A client's way to the service. Once it has left `links`, its calls never return. */
  connect() {
    const { time } = this;
    const unavailable = () => Object.assign(new Error("unavailable"), { code: status.UNAVAILABLE });
    const call = async (method, request) => {
      const { service } = this;
      if (!this.links.has(link)) return new Promise(() => {});
      await time.pause();
      if (!service || this.service !== service) throw unavailable();
      const answer = await (async () => service[method](request, { check() {} }))().catch((error) =>
        Promise.reject(error instanceof InputError ? Object.assign(error, { code: status.INVALID_ARGUMENT }) : error),
      );
      await time.pause();
      if (time.rarely(15)) throw unavailable();
      return answer;
    };
    const link = Object.defineProperty({ call }, "epoch", { get: () => this.service?.standing().epoch });
    this.links.add(link);
    return link;
  }

  startOperator(onError) {
    const { time, api } = this;
    const [caches, kinds, link] = [new Caches(), new Map(), this.connect()];
    const log = { warn() {}, info() {}, error: ({ err }) => onError(err) };
    const around = {
      api: api.clientFor(kinds),
      caches,
      clock: time,
      log,
      instance: "",
      signal: new AbortController().signal,
    };
    const manager = new Manager({
      ...around,
      mayWrite: () => manager.term !== undefined,
      onWrite() {},
      onReconcile() {},
    });
    addPlacement(manager, link, { namespace: "default", gangTimeoutMs: 10_000, ...this.placement });
    addStatusControllers(manager);
    addWorkloadControllers(manager, { initImage: "", pluginSchedulers: [] });
    const ends = caches.all.map((cache) => {
      kinds.set(cache.kind.plural, cache.kind.name);
      const end = api.watch(
        cache.kind.name,
        (id, object, version) => (object ? cache.put(object) : cache.delete(id), cache.reach(version)),
      );
      cache.reach(api.version);
      return end;
    });
    manager.lead(1);
    this.manager = manager;
    this.stopOperator = () => {
      for (const end of ends) end();
      manager.lead(undefined);
      this.links.delete(link);
      this.manager = undefined;
    };
  }
}
