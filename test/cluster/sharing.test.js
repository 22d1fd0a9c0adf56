// Quotas, preemption and load, through the real scheduler.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { burstable, gang, node, object, pod, pods, quota, RACK, range, watcherReport } from "../support/objects.js";
import { freePorts } from "./control-plane.js";
import { gpuMachine, Rig } from "./rig.js";

const PRIORITIES = { l: 0, m: 100, h: 1000 };
const rig = new Rig({
  fixtures: [
    ["a", "b", "c"].map((name) => object("v1", "Namespace", name)),
    Object.entries(PRIORITIES).map(([name, value]) => object("scheduling.k8s.io/v1", "PriorityClass", name, { value })),
  ],
});

test("the situations of the capacity scheduling plugin", async (t) => {
  const usual = ["a", "b"].map((name) => quota(name, { memory: 100, cpu: "100m" }, { memory: 200, cpu: "200m" }));
  const tight = Object.entries({ a: [1, 3], b: [3, 3], c: [3, 4] }).map(([name, [min, max]]) =>
    quota(name, { cpu: `${min}m` }, { cpu: `${max}m` }),
  );
  // A pod is its namespace and priority. A star marks those that do not run in the end.
  const situations = [
    ["borrowed room is taken back", ["am am", "al*", "bm bm bl*"]],
    ["lower priorities yield within a namespace", ["am al*", "bm bl*", "am bm"]],
    ["without quotas, priority decides", ["ah al*", "bh bl*", "am bm"], { quotas: [] }],
    [
      "nothing yields to pods that cannot fit",
      ["am am", "al bm", "ah* bh*"],
      { arriving: { memory: 150, cpu: "10m" } },
    ],
    ["nothing yields to a borrower", ["am bh", "bh bh", "bh*"]],
    ["nothing yields if too little would", ["al bm", "al bm", "ah* bh*"], { arriving: { memory: 100, cpu: "20m" } }],
    ["a guarantee is never taken", ["ah bm", "am* am* bm bm", "cm cm cm cm*"], { quotas: tight, each: { cpu: "1m" } }],
  ];
  for (const [
    name,
    places,
    { quotas = usual, each = { memory: 50, cpu: "10m" }, arriving = each } = {},
  ] of situations) {
    await t.test(name, async () => {
      const all = places.flatMap((words, place) =>
        words.split(" ").map(([namespace, priorityClassName, star], index) => ({
          stays: !star,
          made: pod(`${namespace}${priorityClassName}-${place}-${index}`, {
            namespace,
            priorityClassName,
            nodeName: ["n1", "n2"][place],
            containers: [burstable("main", place === 2 ? arriving : each)],
          }),
        })),
      );
      const [old, fresh] = [true, false].map((isOld) =>
        all.map(({ made }) => made).filter(({ spec }) => !!spec.nodeName === isOld),
      );
      await rig.create(
        ["n1", "n2"].map((name) => node(name, { has: { memory: 100, cpu: 100, pods: 32 } })),
        quotas,
        old,
      );
      await rig.runs(old);
      await rig.create(fresh);
      const survivors = all.flatMap(({ stays, made }) => (stays ? made : []));
      await rig.runs(survivors);
      await rig.waits(
        fresh.filter((one) => !survivors.includes(one)),
        /ElasticQuota|nodes are available/,
      );
      await rig.isQuiet();
      await rig.runs(survivors);
    });
  }
});

async function twoFullRacks() {
  for (const rack of ["a", "b"]) await rig.agent.addNode(rack, gpuMachine({ gpus: 2 }), { [RACK]: rack });
  const wants = { cpu: 2, memory: "1Gi", gpu: 1 };
  const on = (rack, name, priorityClassName) =>
    pods(name, 4, { wants, priorityClassName, nodeSelector: { [RACK]: rack } });
  const [low, middle] = [on("a", "low", "l"), on("b", "middle", "m")];
  await rig.create(low, middle);
  await rig.runs(low, middle);
  return {
    low,
    middle,
    wants,
    urgent: gang("urgent", 2, { wants: { ...wants, gpu: 2 }, priorityClassName: "h", required: RACK }),
  };
}

test("a gang evicts on NUMA nodes, and the room is kept for it across a restart", async () => {
  const { middle, wants, urgent } = await twoFullRacks();
  const slow = (await rig.pods()).find(({ metadata }) => metadata.name === "low-0");
  await rig.plane.setFinalizers(slow, ["example.com/linger"]);
  await rig.create(urgent);
  await rig.waits(urgent, /waits for evicted pods to leave 1 node: a/);
  const { status } = await rig.eventually(async () => {
    const [victim, other] = (await rig.pods()).filter(({ metadata }) => metadata.name.startsWith("low"));
    assert.ok(victim.metadata.deletionTimestamp && !other);
    return victim;
  });
  assert.equal(status.conditions.find(({ type }) => type === "DisruptionTarget").reason, "PreemptionByScheduler");
  await rig.eventually(async () =>
    assert.equal((await rig.events("Preempted")).filter(({ message }) => message.includes("urgent")).length, 4),
  );

  await rig.service.stop("SIGKILL");
  await rig.killScheduler();
  const thief = pod("thief", { wants, priorityClassName: "m" });
  await rig.create(thief);
  await rig.startService();
  await rig.startScheduler();
  await rig.waits([thief], /./);
  await rig.plane.setFinalizers(slow, []);
  assert.equal((await rig.runs(urgent, middle))["urgent-0"], "a");
});

test("load packing, and requests while the source refuses connections", async (t) => {
  const [port] = await freePorts(1);
  const config = rig.plane.file("load.json");
  const load = { source: `http://127.0.0.1:${port}`, interval: "100ms" };
  writeFileSync(
    config,
    JSON.stringify({ apiVersion: "topofit.io/v1", kind: "Configuration", strategy: "target-load-packing", load }),
  );
  await rig.service.stop();
  const service = await rig.startService(undefined, "--config", config);
  await rig.isConnected();
  const fallsBack = (value) =>
    rig.eventually(async () => assert.equal(await service.metric("topofit_load_fallback"), value));
  const asking = (name, cpu) => pod(name, { containers: [burstable("main", { cpu })] });
  await rig.create(range(3, (index) => node(`n${index}`, { has: { cpu: 2 } })));

  const resident = pod("resident", { wants: { cpu: "200m" }, nodeName: "n1" });
  await rig.create(resident);
  await fallsBack(1);
  await rig.runs(resident);
  await rig.create(asking("blind", "100m"));
  assert.equal((await rig.runs(resident, pod("blind"))).blind, "n1");
  assert.equal(service.log.filter(({ cause }) => /ECONNREFUSED/.test(cause)).length, 1);

  const watcher = createServer((_, response) =>
    response.end(JSON.stringify(watcherReport({ n0: [10], n1: [60], n2: [0] }))),
  );
  t.after(() => watcher.close().closeAllConnections());
  await once(watcher.listen(port, "127.0.0.1"), "listening");
  await fallsBack(0);
  await rig.create(asking("first", "300m"), asking("second", "100m"));
  const { first, second } = await rig.runs(["resident", "blind", "first", "second"].map((name) => pod(name)));
  assert.deepEqual([first, second], ["n0", "n0"]);
});
