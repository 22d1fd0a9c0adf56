// Pods bound per second on 5,000 nodes through a real API server: `npm run bench:cluster [PODS] [ROUNDS]`.
// Each run begins with all of its pods waiting, and is timed from the first binding to the last.
import assert from "node:assert/strict";
import { ControlPlane, program } from "../test/cluster/control-plane.js";
import { gang, object, pod, podGroup, pods, RACK, range, topology, zoneReport } from "../test/support/objects.js";
import { shimProgram } from "../test/support/oracle.js";
import { eventually, startService } from "../test/support/service.js";
import { inParallel, median, secondsUntil } from "./api-server.js";
import { idleCluster, worker } from "./cluster.js";

const NODES = 5000;
const GANG_SIZE = 64;
const [PODS = 4096, ROUNDS = 3] = process.argv.slice(2).map(Number);

const plane = new ControlPlane();

/** `start` sets the binding going. A pod leaves the watch of unbound pods when it is bound. */
async function podsPerSecond(start) {
  const unbound = {
    path: "/api/v1/pods?fieldSelector=spec.nodeName%3D",
    type: "DELETED",
    count: PODS,
    fromFirst: true,
  };
  return (PODS - 1) / (await secondsUntil(plane, unbound, start));
}

async function withService(run) {
  const service = await startService("--kubeconfig", plane.kubeconfig(plane.port), "--grace", "0s");
  try {
    await eventually(async () => assert.ok((await service.call("status")).synced), 120_000);
    return await run(service);
  } finally {
    await service.stop();
  }
}

function runTopofitScheduler({ address }, schedulerName) {
  const plugins = { multiPoint: { enabled: [{ name: "Topofit" }] } };
  const profiles = [{ schedulerName, plugins, pluginConfig: [{ name: "Topofit", args: { address } }] }];
  plane.runScheduler("scheduler", { profiles }, shimProgram("topofit-scheduler"));
}

const byStock = () => podsPerSecond(() => plane.runScheduler("scheduler", {}, program("kube-scheduler")));

const byTopofit = () =>
  withService(async (service) => {
    const rate = await podsPerSecond(() => runTopofitScheduler(service, "default-scheduler"));
    assert.equal(await service.metric('topofit_pods_total{outcome="placed"'), PODS);
    return rate;
  });

/** One binding and one event for each pod, as any scheduler makes, while the service and an idle scheduler watch. */
const byNobody = (waiting) =>
  withService(async (service) => {
    runTopofitScheduler(service, "idle");
    const [probe] = await plane.create(pod("probe", { schedulerName: "idle", wants: {} }));
    await eventually(async () => assert.ok((await plane.request("GET", plane.urlOf(probe))).spec.nodeName), 120_000);
    return podsPerSecond(() =>
      inParallel(waiting, async (pod, index) => {
        await plane.bind(pod, nodeNames[index % NODES]);
        const { name } = pod.metadata;
        const event = object("events.k8s.io/v1", "Event", `${name}.${Date.now()}`, {
          eventTime: new Date().toISOString().replace("Z", "000Z"),
          regarding: { kind: "Pod", namespace: "default", name },
          ...{ type: "Normal", reason: "Scheduled", action: "Binding", note: "Successfully assigned" },
          ...{ reportingController: "bench", reportingInstance: "bench" },
        });
        await plane.create(event);
      }),
    );
  });

/** Its cache spares it a request for each node, and it scores no more nodes than the stock scheduler's least. */
const byPlugins = () =>
  podsPerSecond(() => {
    const enabled = [{ name: "Coscheduling" }, { name: "NodeResourceTopologyMatch" }];
    const args = { cacheResyncPeriodSeconds: 5, scoringStrategy: { type: "MostAllocated" } };
    const plugins = { multiPoint: { enabled, disabled: [{ name: "PrioritySort" }] } };
    const profiles = [{ plugins, pluginConfig: [{ name: enabled[1].name, args }] }];
    const clientConnection = { kubeconfig: plane.kubeconfig(plane.port) };
    plane.runScheduler("scheduler", { profiles, clientConnection, percentageOfNodesToScore: 1 }, process.env.PEER);
  });

const lone = () => pods("p", PODS, { wants: worker });
const gangs = () =>
  range(Math.ceil(PODS / GANG_SIZE)).flatMap((index) =>
    gang(`g${index}`, Math.min(GANG_SIZE, PODS - index * GANG_SIZE), { wants: worker, required: RACK }),
  );
const RUNS = [
  ...(process.env.PEER
    ? [{ name: "Coscheduling with NodeResourceTopologyMatch, gangs", make: gangs, bind: byPlugins, rates: [] }]
    : []),
  { name: "kube-scheduler, plain pods", make: lone, bind: byStock, rates: [] },
  { name: "topofit, lone aligned pods", make: lone, bind: byTopofit, rates: [] },
  { name: `topofit, aligned gangs of ${GANG_SIZE} in racks`, make: gangs, bind: byTopofit, rates: [] },
  { name: "the API server alone", make: lone, bind: byNobody, rates: [] },
].filter(({ name }) => name.includes(process.env.ONLY ?? ""));

const cluster = idleCluster(NODES);
const nodeNames = cluster.filter(({ kind }) => kind === "Node").map(({ metadata }) => metadata.name);
try {
  await plane.start();
  for (const example of [podGroup("any", 1), zoneReport("any", []), topology()]) await plane.define(example);
  await inParallel(cluster, (item) => plane.create(item));
  for (let round = 1; round <= ROUNDS; round++) {
    for (const { name, make, bind, rates } of RUNS) {
      const objects = make();
      await inParallel(objects, (item) => plane.create(item));
      rates.push(await bind(objects));
      console.error(`round ${round}, ${name}: ${Math.round(rates.at(-1))}`);
      await plane.kill("scheduler");
      await inParallel([...objects, pod("probe")], (item) => plane.delete(item).catch(() => {}));
    }
  }
} finally {
  await plane.stop();
}

for (const { name, rates } of RUNS)
  console.log(`${name}: ${Math.round(median(rates))} pods/s (${(median(rates) / median(RUNS[0].rates)).toFixed(2)}x)`);
