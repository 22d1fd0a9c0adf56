// A control plane with `topofit serve`, `topofit-scheduler` and node agents, which each test leaves empty again.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, afterEach, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { CLUSTER_KINDS } from "../../dist/formats/kinds.js";
import { GPU, node, object, pod, podGang, podGroup, quota, range, topology, zoneReport } from "../support/objects.js";
import { shimProgram } from "../support/oracle.js";
import { eventually, startService } from "../support/service.js";
import { ControlPlane, freePorts } from "./control-plane.js";
import { NodeAgent } from "./node-agent.js";

const SCHEDULER = "topofit-scheduler";
const CUSTOM = [
  podGroup("any", 1),
  podGang("any", { roles: [] })[0],
  zoneReport("any", []),
  topology(),
  quota("default"),
];
/** The kinds that a test sets up before its work arrives. */
const SCENERY = ["Node", "NodeResourceTopology", "ElasticQuota", "PriorityClass", topology().kind];
const RESERVED = { reservedCpus: 1, reservedMemory: 1 };

/** Two zones, each with 16 CPUs, 64 GiB and `gpus` GPUs to give. */
export const gpuMachine = ({ gpus = 4, policy = "single-numa-node", scope = "container" } = {}) => ({
  policy,
  scope,
  staticCpus: true,
  staticMemory: true,
  zones: range(2, () => ({ cpus: 17, memory: 65, devices: { [GPU]: gpus }, ...RESERVED })),
});

export class Rig {
  plane = new ControlPlane();
  /** Shown when a test fails. */
  logName = SCHEDULER;

  /** Registers the test file's hooks. */
  constructor({ profile = "default-scheduler", serve = [], fixtures = [], scheduler = shimProgram(SCHEDULER) } = {}) {
    Object.assign(this, { profile, serveFlags: serve, fixtures, scheduler });
    // The hook may run at once, before a subclass has its fields.
    before(() => Promise.resolve().then(() => this.start()));
    afterEach(() => this.checkAndClear());
    after(() => this.stop());
  }

  async start() {
    await this.plane.start();
    for (const example of CUSTOM) await this.plane.define(example);
    // With no node at all, the scheduler asks no plugin.
    await this.plane.create(node("cordoned", { has: { memory: 0 }, spec: { unschedulable: true } }));
    // So that the scheduler knows GPUs to be aligned from its start, and no test's first pod outruns that news.
    await this.plane.create(zoneReport("cordoned", [{ gpu: 1 }]));
    await this.plane.create(this.fixtures);
    this.agent = new NodeAgent(this.plane, (...objects) => this.create(objects));
    this.addresses = (await freePorts(2)).map((port) => `127.0.0.1:${port}`);
    await this.startService();
    // A new leader turns pods away during its grace period, which would reorder the first test's pods.
    await eventually(() => this.service.reserve(pod("fits-nowhere")));
    await this.startScheduler();
    await this.isConnected();
  }

  async startService(address = this.addresses[0], ...flags) {
    const kubeconfig = this.plane.kubeconfig(this.plane.port);
    const common = ["--listen", address, "--kubeconfig", kubeconfig, "--grace", "1s", ...this.serveFlags];
    const service = (this.service = await startService(...common, ...flags));
    await eventually(async () => assert.ok((await service.call("status")).synced));
    return service;
  }

  /** Until the test ends, the service may not see claims or volumes, so that only the scheduler can refuse for them. */
  async hideClaims(t) {
    const [rbac, verbs] = ["rbac.authorization.k8s.io/v1", ["list", "watch"]];
    const apiGroups = CLUSTER_KINDS.map(({ group }) => group).filter(
      (group) => !/^((resource|storage)\.k8s\.io)?$/.test(group),
    );
    const rules = [
      { apiGroups: ["apps", "batch", ...apiGroups], resources: ["*"], verbs },
      { apiGroups: [""], resources: ["limitranges", "namespaces", "nodes", "pods", "resourcequotas"], verbs },
    ];
    const binding = {
      roleRef: { kind: "ClusterRole", name: "no-claims" },
      subjects: [{ kind: "User", name: "tenant" }],
    };
    const rights = await this.plane.create(
      object(rbac, "ClusterRole", "no-claims", { rules }),
      object(rbac, "ClusterRoleBinding", "no-claims", binding),
    );
    const restart = async (user) => {
      await this.service.stop();
      await this.startService(undefined, "--kubeconfig", this.plane.kubeconfig(this.plane.port, user));
      await this.isConnected();
    };
    t.after(() => restart("admin").then(() => Promise.all(rights.map((one) => this.plane.delete(one)))));
    await restart("tenant");
  }

  async startScheduler({ args, ...config } = {}) {
    await this.plane.kill(SCHEDULER);
    const profile = {
      schedulerName: this.profile,
      plugins: { multiPoint: { enabled: [{ name: "Topofit" }] } },
      pluginConfig: [{ name: "Topofit", args: { address: this.addresses.join(), ...args } }],
    };
    this.plane.runScheduler(SCHEDULER, { profiles: [profile], ...config }, this.scheduler);
    this.isUsual = !args && Object.keys(config).length === 0;
  }

  /** Until then, the scheduler places by itself the pods that can do without the service. */
  isConnected() {
    return eventually(async () => {
      const { epoch } = await this.status();
      assert.ok(epoch && readFileSync(this.plane.file(`${SCHEDULER}.log`), "utf8").includes(`epoch="${epoch}"`));
    });
  }

  killScheduler() {
    this.isUsual = false;
    return this.plane.kill(SCHEDULER);
  }

  status() {
    return this.service.call("status");
  }

  /** Each kind has a watch of its own, so only waiting makes the service see the scenery before the work. */
  async create(...objects) {
    const [all, stored] = [objects.flat(Infinity), []];
    for (const [index, one] of all.entries()) {
      stored.push(...(await this.plane.create(one)));
      if (SCENERY.includes(one.kind) && all[index + 1]?.kind !== one.kind) await this.isSeen(one);
    }
    return stored;
  }

  isSeen(example) {
    return eventually(async () => {
      // A service that is down will list everything when it starts.
      const status = await this.status().catch(() => undefined);
      assert.ok(!status || (await this.plane.isCachedIn(status, example)), example.kind);
    });
  }

  pods() {
    return this.plane.list(pod("any"));
  }

  /** Each bound pod's node, by name. */
  async nodesOf() {
    const bound = (await this.pods()).filter(({ spec }) => spec.nodeName);
    return Object.fromEntries(bound.map(({ metadata, spec }) => [metadata.name, spec.nodeName]));
  }

  /** Waits until exactly these pods run, and returns their nodes. */
  async runs(...objects) {
    const wanted = namesOf(objects);
    await this.eventually(async () => {
      const bound = (await this.pods()).filter(({ spec, status }) => spec.nodeName && status.phase !== "Succeeded");
      assert.deepEqual(namesOf(bound), wanted);
      assert.deepEqual(namesOf(bound.filter(({ status }) => status.phase === "Running")), wanted);
    });
    return this.nodesOf();
  }

  /** Waits until each of these pods is unbound, and has both a condition and an event that give this reason. */
  waits(objects, reason) {
    return this.eventually(async () => {
      const [pods, events] = [await this.pods(), await this.events("FailedScheduling")];
      for (const name of namesOf(objects)) {
        const { metadata, spec, status } = pods.find(({ metadata }) => metadata.name === name);
        assert.equal(spec.nodeName, undefined);
        assert.match(status.conditions?.find(({ type }) => type === "PodScheduled")?.message ?? "", reason);
        const own = events.filter(({ involvedObject }) => involvedObject.uid === metadata.uid);
        assert.match(own.map(({ message }) => message).join("\n"), reason);
      }
    });
  }

  async events(reason) {
    return (await this.plane.list(object("v1", "Event", "any"))).filter((event) => event.reason === reason);
  }

  /** Waits until the scheduler has stopped asking. */
  isQuiet() {
    const asked = () => this.service.metric("topofit_pods_total");
    return this.eventually(async () => assert.equal(await asked(), await sleep(300).then(asked)));
  }

  holdsNothing() {
    return this.eventually(async () => assert.deepEqual((await this.status()).reservations, []));
  }

  /** With the end of the log on failure. */
  eventually(check, timeoutMs) {
    return eventually(() => check().catch((error) => sleep(75).then(() => Promise.reject(error))), timeoutMs).catch(
      (error) => {
        console.error(readFileSync(this.plane.file(`${this.logName}.log`), "utf8").slice(-4000));
        throw error;
      },
    );
  }

  async checkAndClear() {
    try {
      assert.deepEqual(this.agent.refused.splice(0), []);
      await this.holdsNothing();
    } finally {
      Object.assign(this.agent, { lagMs: 500, admits: true, fingerprints: true });
      for (const example of [pod("any"), ...CUSTOM, node("any")]) {
        const items = (await this.plane.list(example)).filter(({ metadata }) => metadata.name !== "cordoned");
        await Promise.all(items.map((item) => this.plane.delete(item).catch(() => {})));
      }
      await eventually(() => assert.equal(this.agent.running.size, 0));
      this.agent.nodes.clear();
      await this.restore();
    }
  }

  async restore() {
    if (!this.isUsual) await this.startScheduler();
  }

  async stop() {
    // A failed agent throws here, and a server left running would keep the test file from ending.
    try {
      await this.agent?.stop();
    } finally {
      await this.service?.stop();
      await this.plane.stop();
    }
  }
}

function namesOf(objects) {
  const pods = objects.flat(Infinity).filter(({ kind }) => kind === "Pod");
  return pods.map(({ metadata }) => metadata.name).sort();
}
