// Stands in for every node's kubelet and exporter. Pods reach the kubelet's own managers in shuffled batches, and
// reports are written late.
import { setTimeout as sleep } from "node:timers/promises";
import { fingerprintOf, hashOfPod } from "../../dist/state/ledger/fingerprint.js";
import { pod } from "../support/objects.js";
import { nodeOf, Oracle, reportOf } from "../support/oracle.js";

const BATCH_MS = 200;
const unlessGone = (error) => ([404, 409].includes(error.status) ? undefined : Promise.reject(error));

export class NodeAgent {
  oracle = new Oracle();
  /** By name, for the nodes that have zones: `{ machine, state, published, changedMs }`. */
  nodes = new Map();
  /** By UID. */
  running = new Map();
  refused = [];
  /** How long a report lags behind a change. */
  lagMs = 500;
  admits = true;
  fingerprints = true;
  seed = Number(process.env.SEED ?? 1);

  constructor(plane, create) {
    Object.assign(this, { plane, create });
    this.loop = (async () => {
      for (; !this.stopped; await sleep(BATCH_MS)) await this.step();
    })();
  }

  /** The report comes first: without it, the node would pass for one that has no zones. */
  async addNode(name, machine, labels) {
    const entry = { machine, state: await this.oracle.ask(name, { boot: machine }) };
    await this.create(this.reportOf(name, entry), nodeOf(name, machine, labels));
    this.nodes.set(name, entry);
  }

  reportOf(name, { machine, state }) {
    const pods = [...this.running.values()].filter(({ spec }) => spec.nodeName === name);
    const value = fingerprintOf(pods.map(({ metadata }) => hashOfPod(`${metadata.namespace}/${metadata.name}`)));
    const report = reportOf(name, machine, state);
    if (this.fingerprints) report.attributes.push({ name: "nodeTopologyPodsFingerprint", value });
    return report;
  }

  async step() {
    const bound = (await this.plane.list(pod("any"))).filter(({ spec }) => spec.nodeName);
    const active = bound.filter(({ metadata, status }) => !metadata.deletionTimestamp && !isOver(status));
    for (const [uid, { spec }] of this.running) {
      if (active.some(({ metadata }) => metadata.uid === uid)) continue;
      this.running.delete(uid);
      await this.tell(spec.nodeName, { remove: uid });
    }
    for (const ended of bound.filter(({ metadata }) => metadata.deletionTimestamp))
      // By UID, since a new pod may have its name by now.
      await this.plane
        .request("DELETE", this.plane.urlOf(ended), {
          gracePeriodSeconds: 0,
          preconditions: { uid: ended.metadata.uid },
        })
        .catch(unlessGone);
    if (this.admits) await this.admit(active.filter(({ metadata }) => !this.running.has(metadata.uid)));
    for (const [name, entry] of this.nodes) {
      if (!(Date.now() >= entry.changedMs + this.lagMs)) continue;
      const { zones, attributes, ...report } = this.reportOf(name, entry);
      entry.changedMs = undefined;
      await this.plane.update(report, { zones, attributes }).catch(unlessGone);
    }
  }

  async admit(batch) {
    const shuffled = batch.map((pod) => [(this.seed = (this.seed * 48271) % 2147483647), pod]);
    for (const [, pod] of shuffled.sort(([a], [b]) => a - b)) {
      const { uid, name } = pod.metadata;
      const verdict = await this.tell(pod.spec.nodeName, { admit: pod, start: uid });
      const isRefused = verdict?.admitted === false;
      if (isRefused) this.refused.push(`${name}: ${verdict.message}`);
      else this.running.set(uid, { ...pod, zones: verdict?.hints });
      await this.writeStatus(pod, (status) =>
        isRefused ? { ...status, phase: "Failed", reason: verdict.reason } : started(status),
      );
    }
  }

  /** Others write the pod too, so after a conflict this starts again from the stored one, unless that is a new pod. */
  async writeStatus(pod, change) {
    const url = this.plane.urlOf(pod);
    try {
      await this.plane.request("PUT", `${url}/status`, { ...pod, status: change(pod.status) });
    } catch (error) {
      await unlessGone(error);
      const stored = await this.plane.request("GET", url).catch(unlessGone);
      if (stored?.metadata.uid === pod.metadata.uid && !isOver(stored.status)) await this.writeStatus(stored, change);
    }
  }

  async tell(name, request) {
    const entry = this.nodes.get(name);
    if (!entry) return undefined;
    entry.state = await this.oracle.ask(name, request);
    entry.changedMs ??= Date.now();
    return entry.state;
  }

  async stop() {
    this.stopped = true;
    await this.loop.finally(() => this.oracle.stop());
  }
}

const isOver = ({ phase }) => phase === "Failed" || phase === "Succeeded";

const started = ({ conditions = [], ...status }) => ({
  ...status,
  phase: "Running",
  startTime: new Date().toISOString(),
  conditions: [...conditions.filter(({ type }) => type !== "Ready"), { type: "Ready", status: "True" }],
});
