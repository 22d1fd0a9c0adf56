// A small cluster in which pods can be moved: the real service and operator, beside stand-ins for the Eviction API,
// the controllers of ReplicaSets and Jobs, a scheduler that checks no room, and kubelets that do.
import { CLUSTER_KINDS } from "../../dist/formats/kinds.js";
import { liveJobKind } from "../../dist/formats/workloads/job.js";
import { ApiError } from "../../dist/kube/client.js";
import { timestamp } from "../../dist/kube/objects.js";
import { pinOf } from "../../dist/operator/placement/pods.js";
import { disruptionBudget, GATE, GPU, job, node, pod, RACK, replicated } from "../support/objects.js";
import { Api } from "./api.js";
import { Network } from "./processes.js";
import { Timeline } from "./timeline.js";

export const MOVABLE = { "topofit.io/movable": "true" };
export const MOVES = {
  afterMs: 20_000,
  minRuntimeMs: 10_000,
  restMs: 600_000,
  maxInFlight: 8,
  maxPerHour: 32,
  timeoutMs: 60_000,
  pluginSchedulers: [],
};
const FOLLOWED = /^(Node|Pod|PodDisruptionBudget|ElasticQuota)$/;
const PLACED = { "topofit.io/placement": '{"version":1,"plan":"earlier"}' };
const gpusOf = ({ spec }) => spec.containers[0].resources.limits[GPU];
const stays = ({ metadata }) => !metadata.deletionTimestamp;

class EvictingApi extends Api {
  events = [];
  /** Told of each write of the operator's, once it has landed. */
  onWrite = () => {};

  constructor(time, evict) {
    super(time);
    this.evict = evict;
  }

  clientFor(kinds) {
    const plain = super.clientFor(kinds);
    const request = async (method, path, signal, body) => {
      if (path.endsWith("/events")) this.events.push(body);
      if (path.includes("/events")) return {};
      if (!path.endsWith("/eviction")) return plain.request(method, path, signal, body).finally(() => this.onWrite());
      await this.time.pause();
      const target = this.find("Pod", `default/${body.metadata.name}`);
      if (target.metadata.uid !== body.deleteOptions.preconditions.uid) throw new ApiError(409, "another");
      this.evict(target);
      this.onWrite();
      if (this.time.rarely(10)) throw new Error("the reply was lost");
      return {};
    };
    return { request };
  }
}

export class World {
  errors = [];
  /** Each pod that the operator has stopped: `{ app, from, how, atMs }`. */
  stopped = [];
  refusedEvictions = 0;
  mostInFlight = 0;
  apps = new Map();
  made = 0;

  /** `nodes` has the GPUs of each node, whose name starts with its rack's. `moves` is undefined to leave them off. */
  constructor(nodes, moves, seed = 1) {
    const time = (this.time = Object.assign(new Timeline(seed), { isStormy: false }));
    const api = (this.api = new EvictingApi(time, (target) => this.evict(target)));
    this.network = Object.assign(new Network(time, api), {
      followed: [...CLUSTER_KINDS.filter(({ name }) => FOLLOWED.test(name)), liveJobKind],
      placement: { moves },
    });
    for (const [name, gpu] of Object.entries(nodes))
      api.create(node(name, { has: { gpu }, labels: { [RACK]: name[0] } }));
    api.observe("Pod", (id) => time.after(time.lag(), () => (this.schedule(id), this.control())));
    api.observe("Job", () => time.after(time.lag(), () => this.control()));
  }

  start() {
    this.startService();
    this.startOperator();
    return this;
  }

  startService() {
    this.network.startService();
    this.network.service.live.view.knowsOwners = true;
  }

  startOperator() {
    this.network.startOperator((error) => this.errors.push(error));
  }

  /** A ReplicaSet with a pod on each of the nodes. */
  serve(name, gpu, nodes, fields) {
    const made = replicated("ReplicaSet", name, nodes.length, { wants: { gpu }, labels: MOVABLE, ...fields });
    this.add(made, nodes.length, nodes);
  }

  /** A Job that needs one rack. `pods` is their number if it waits, or else their nodes. */
  train(name, gpu, pods, { labels = MOVABLE, ...fields } = {}) {
    const [count, nodes] = Array.isArray(pods) ? [pods.length, pods] : [pods, []];
    const own = { labels: { ...labels, app: name }, annotations: { "topofit.io/gang-of-owner": "true" } };
    const spec = { completionMode: "NonIndexed" };
    this.add(job(name, count, { required: RACK, wants: { gpu }, spec, ...own, ...GATE, ...fields }), count, nodes);
  }

  add(given, count, nodes) {
    const owner = this.api.create({ ...given, metadata: { ...given.metadata, namespace: "default" } });
    this.apps.set(owner.metadata.name, { kind: owner.kind, count });
    for (const nodeName of nodes) this.makePod(owner, nodeName);
    this.control();
  }

  remove(name) {
    this.api.delete(this.api.find(this.apps.get(name).kind, `default/${name}`));
    this.apps.delete(name);
  }

  /** Sets how many of the app's pods may be disrupted. */
  allow(app, disruptionsAllowed) {
    const status = { observedGeneration: 1, disruptionsAllowed };
    const budget = disruptionBudget({ app }, {}, { metadata: { name: app, namespace: "default" }, status });
    if (this.api.store(budget.kind).has(`default/${app}`)) this.api.patch(budget, { status });
    else this.api.create(budget);
  }

  podsOf = (app) => this.api.list("Pod").filter(({ metadata }) => metadata.labels.app === app);

  nodesOf = (app) =>
    this.podsOf(app)
      .flatMap(({ spec, status }) => (status.phase === "Running" ? spec.nodeName : []))
      .sort();

  get journal() {
    const stored = this.api.store("ConfigMap").get("default/topofit-moves");
    return stored && JSON.parse(stored.data["moves.json"]);
  }

  /** What has to be gone once all is calm. */
  get leftovers() {
    const { service } = this.network;
    return [
      ...service.live.view.holds.all.flatMap(({ purpose, holder }) => (purpose === "moves" ? `hold of ${holder}` : [])),
      ...service.status().reservations,
      ...(this.journal?.plan ? [this.journal.plan] : []),
      ...this.api.list("Job").flatMap(({ spec, metadata }) => (spec.suspend ? `${metadata.name} is suspended` : [])),
    ];
  }

  /** Passes time until the condition holds. */
  async until(holds, mostMs = 300_000) {
    for (const endMs = this.time.now() + mostMs; !holds(); await this.time.pass(1000))
      if (this.time.now() > endMs) throw this.errors[0] ?? new Error(`never: ${holds} ${JSON.stringify(this.journal)}`);
  }

  makePod({ apiVersion, kind, metadata: { name, uid }, spec: { template } }, nodeName) {
    const { labels, annotations } = template.metadata;
    const made = pod(`${name}-${String(this.made++).padStart(5, "0")}`, {
      namespace: "default",
      metadata: { ownerReferences: [{ apiVersion, kind, name, uid, controller: true }] },
      labels,
      annotations: { ...(nodeName && PLACED), ...annotations },
    });
    this.api.create({ ...made, spec: { ...template.spec, ...(nodeName ? { nodeName, schedulingGates: [] } : GATE) } });
  }

  control() {
    for (const [name, { kind, count }] of this.apps) {
      const [owner, own] = [this.api.find(kind, `default/${name}`), this.podsOf(name).filter(stays)];
      if (owner.spec.suspend) for (const one of own) this.stop(one, "suspended");
      else for (let have = own.length; have < count; have++) this.makePod(owner);
    }
  }

  evict(target) {
    const budget = this.api.store("PodDisruptionBudget").get(`default/${target.metadata.labels.app}`);
    if (budget?.status.disruptionsAllowed === 0) throw (this.refusedEvictions++, new ApiError(429, "the budget"));
    if (stays(target)) this.stop(target, "evicted");
  }

  stop(target, how) {
    const { api, time } = this;
    const { name, uid, labels } = target.metadata;
    const isBegun = ({ begun, pods }) => begun && pods.some((planned) => planned.uid === uid);
    if (target.spec.nodeName) {
      if (!this.journal?.history.some((begun) => begun.uid === uid))
        this.errors.push(new Error(`${name} is stopped before that was written`));
      const to = this.journal?.plan?.parties.find(isBegun)?.pods.find((planned) => planned.uid === uid).to;
      this.stopped.push({ app: labels.app, from: target.spec.nodeName, to, how, atMs: time.now() });
    }
    api.patch(target, { metadata: { deletionTimestamp: timestamp(time.now() + 30_000) } });
    const moved = new Set(this.stopped.map(({ app }) => app));
    const down = [...moved].map(
      (app) =>
        (this.apps.get(app)?.count ?? 0) -
        this.podsOf(app).filter((one) => stays(one) && one.status.phase === "Running").length,
    );
    this.mostInFlight = Math.max(
      this.mostInFlight,
      down.reduce((sum, pods) => sum + pods, 0),
    );
    time.after(500 + time.below(3000), () => api.store("Pod").has(`default/${name}`) && api.delete(target));
  }

  schedule(id) {
    const { api, time } = this;
    const one = api.store("Pod").get(id);
    if (!one || one.spec.schedulingGates?.length || one.status.phase === "Running" || !stays(one)) return;
    const { nodeName } = one.spec;
    if (!nodeName) return api.patch(one, { spec: { nodeName: pinOf(one) } });
    const used = api
      .list("Pod")
      .reduce((sum, other) => sum + (other.spec.nodeName === nodeName ? gpusOf(other) : 0), 0);
    if (used > api.find("Node", nodeName).status.allocatable[GPU])
      this.errors.push(new Error(`${nodeName} has given out ${used} GPUs`));
    api.patch(one, { status: { phase: "Running", startTime: timestamp(time.now()) } });
  }
}
