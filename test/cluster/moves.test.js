// Moving pods for real: the chart beside Kubernetes' own Eviction API and its controllers of workloads and budgets.
import assert from "node:assert/strict";
import { test } from "node:test";
import { disruptionBudget, HOST, job, node, object, RACK, replicated, topology } from "../support/objects.js";
import { ChartRig } from "./chart-rig.js";
import { NAMESPACE } from "./release.js";
import { gpuMachine } from "./rig.js";

const MOVABLE = { "topofit.io/movable": "true" };
const JOURNAL = object("v1", "ConfigMap", "topofit-moves", { namespace: NAMESPACE });

const rig = new ChartRig({
  values: { operator: { moves: { enabled: true, after: "1s", minRuntime: "0s" } } },
  controllers: ["deployment-controller", "replicaset-controller", "disruption-controller"],
});
const { plane, release } = rig;
rig.isCleared = async () => {
  for (const one of await plane.list(replicated("Deployment", "any", 1)))
    if (one.metadata.namespace !== NAMESPACE) await plane.delete(one);
  await plane.delete(JOURNAL).catch((error) => assert.equal(error.status, 404));
  assert.deepEqual(await rig.pods(), []);
};

const endsItsPlan = () =>
  rig.eventually(async () => assert.equal(JSON.parse((await release.get(JOURNAL)).data["moves.json"]).plan, undefined));
const nodesWith = (sizes) =>
  Object.entries(sizes).map(([name, gpu]) => node(name, { has: { gpu }, labels: { [RACK]: name[0] } }));
const server = (name, gpu, fields) =>
  replicated("Deployment", name, 1, {
    wants: { gpu },
    labels: MOVABLE,
    metadata: { labels: { "topofit.io/managed": "true" } },
    ...fields,
  });
const gang = (name, count, gpu, fields) =>
  job(name, count, { required: RACK, wants: { gpu }, spec: { backoffLimit: 0 }, ...fields });
const podsOf = async (name) => (await rig.pods()).filter(({ metadata }) => metadata.name.startsWith(name));
const runsOn = (name, ...nodes) =>
  rig.eventually(async () => {
    const running = (await podsOf(name)).filter(({ status }) => status.phase === "Running");
    assert.deepEqual(running.map(({ spec }) => spec.nodeName).sort(), nodes);
    return running;
  }, 90_000);
const notesOn = async (name) =>
  (await rig.events("Moved")).flatMap(({ involvedObject, message }) =>
    involvedObject.name.startsWith(name) ? message : [],
  );

test("a chain of moves outlasts a budget that refuses midway, and a kill -9 of the operator and the service", async () => {
  await rig.create(topology([RACK, HOST]), nodesWith({ a0: 4 }), server("first", 3));
  const [first] = await runsOn("first", "a0");
  await rig.create(nodesWith({ a1: 3 }), server("second", 2));
  const [second] = await runsOn("second", "a1");
  // The first move lasts until this is taken off, so the budget comes after the plan.
  await plane.setFinalizers(second, ["example.com/hold"]);
  await rig.create(nodesWith({ b0: 2 }), gang("big", 1, 4));
  await rig.eventually(async () => assert.ok((await release.get(second)).metadata.deletionTimestamp), 90_000);
  const [budget] = await rig.create(disruptionBudget({ app: "first" }, { minAvailable: 1 }));
  await rig.eventually(async () => assert.ok((await release.get(budget)).status.observedGeneration));
  await plane.setFinalizers(second, null);

  const refusals = 'topofit_operator_writes_total{kind="Pod",verb="evict",result="stale"}';
  await rig.eventually(async () => assert.ok((await release.metric("operator", refusals)) > 0), 90_000);
  await rig.waits(
    (await podsOf("big")).map((one) => ({ ...one, kind: "Pod" })),
    /Moves are under way to make room for it on a0/,
  );
  assert.equal((await release.get(first)).metadata.deletionTimestamp, undefined);
  assert.equal(await release.metric("operator", "topofit_operator_moves_total"), 1);
  assert.equal(release.logOf("operator").match(/"decision":"move","pod":.*"for":"default\//g).length, 1);

  await Promise.all([plane.kill("operator"), plane.kill("service")]);
  await plane.delete(budget);
  await rig.restore();
  await runsOn("big", "a0");
  await runsOn("first", "a1");
  await runsOn("second", "b0");
  await endsItsPlan();
  assert.deepEqual(await notesOn("first"), ["Moved from a0 to a1, to make room for default/big."]);
  assert.deepEqual(await notesOn("second"), ["Moved from a1 to b0, to make room for default/big."]);
});

test("with the plugin, a gang moves whole and counts no failure, and a lone pod is steered too", async (t) => {
  await release.launch("scheduler");
  t.after(() => plane.kill("scheduler"));
  const plugin = { schedulerName: "topofit" };
  const pair = gang("pair", 2, 3, { ...plugin, labels: MOVABLE });
  await rig.create(topology([RACK, HOST]), nodesWith({ a0: 4, a1: 4 }), pair);
  await runsOn("pair", "a0", "a1");
  await rig.create(server("web", 1, plugin));
  await rig.eventually(async () => assert.equal((await podsOf("web"))[0].status.phase, "Running"));
  await rig.create(nodesWith({ b0: 3, b1: 3, c0: 1 }), gang("big", 2, 4, plugin));
  await runsOn("big", "a0", "a1");
  await runsOn("pair", "b0", "b1");
  await runsOn("web", "c0");
  await endsItsPlan();
  assert.equal((await release.get(pair)).status.failed, undefined);
  assert.deepEqual([(await notesOn("pair")).length, (await notesOn("web")).length], [2, 1]);
});

test("a gated pod leaves its NUMA zone for the plugin's gang, and no kubelet refuses either", async (t) => {
  await release.launch("scheduler");
  t.after(() => plane.kill("scheduler"));
  await rig.create(topology([RACK, HOST]));
  await rig.agent.addNode("a0", gpuMachine({ gpus: 4 }), { [RACK]: "a" });
  await rig.create(server("aligned", 1));
  await runsOn("aligned", "a0");
  await rig.agent.addNode("b0", gpuMachine({ gpus: 2 }), { [RACK]: "b" });
  await rig.create(gang("big", 2, 4, { schedulerName: "topofit" }));
  await runsOn("big", "a0", "a0");
  await runsOn("aligned", "b0");
  await endsItsPlan();
});
