// Kueue admits and topofit places: the chart beside Kueue's real controller and webhooks.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ChartRig } from "../cluster/chart-rig.js";
import { GPU, job, object, podGang, RACK, racks } from "../support/objects.js";
import { eventually } from "../support/service.js";
import { buildKueue, startKueue } from "./controller.js";

const QUOTA = 4;
const kueue = (kind, name, fields) => object("kueue.x-k8s.io/v1beta2", kind, name, fields);
const QUEUES = [
  kueue("ResourceFlavor", "plain"),
  kueue("ClusterQueue", "cluster", {
    spec: {
      namespaceSelector: {},
      preemption: { withinClusterQueue: "LowerPriority" },
      resourceGroups: [
        { coveredResources: [GPU], flavors: [{ name: "plain", resources: [{ name: GPU, nominalQuota: QUOTA }] }] },
      ],
    },
  }),
  kueue("LocalQueue", "team", { spec: { clusterQueue: "cluster" } }),
  object("scheduling.k8s.io/v1", "PriorityClass", "urgent", { value: 1000 }),
];

const built = buildKueue();
const rig = new ChartRig({
  async prepare(plane) {
    await plane.define(podGang("any", { roles: [] })[0]);
    await startKueue(plane, built);
    for (const one of QUEUES) await eventually(() => plane.create(one));
  },
});
const { plane, release } = rig;

const gangJob = (name, count, fields) => job(name, count, { required: RACK, spec: { backoffLimit: 0 }, ...fields });
function queued(...args) {
  const made = gangJob(...args);
  made.metadata.labels = { "kueue.x-k8s.io/queue-name": "team" };
  return made;
}

const podsOf = async (name) => (await rig.pods()).filter(({ metadata }) => metadata.name.startsWith(name));
/** Waits until the Job's running pods are in these racks, a letter each. */
const runsIn = (name, wanted) =>
  rig.eventually(async () => {
    const running = (await podsOf(name)).filter(({ status }) => status.phase === "Running");
    assert.match(running.map(({ spec }) => spec.nodeName.split("-")[1]).join(""), new RegExp(`^(${wanted})$`));
  });

async function wasNeverRequeuedNorFailed(one) {
  const { metadata, status } = await release.get(one);
  const requeued = (await rig.events("Requeued")).filter(({ involvedObject }) => involvedObject.uid === metadata.uid);
  assert.deepEqual([status.failed, requeued], [undefined, []]);
}

test("a Job that takes the whole quota goes to one rack, and the next waits for Kueue", async () => {
  const [first, second] = [queued("first", QUOTA), queued("second", 2)];
  await rig.create(racks({ x: { a: [1, 1, 1], b: [1, 1, 1, 1] } }), first);
  await runsIn("first", "bbbb");
  await rig.create(second);
  await rig.eventually(async () => {
    const { status } = await release.get(QUEUES[1]);
    assert.deepEqual([status.admittedWorkloads, status.pendingWorkloads], [1, 1]);
  });
  assert.deepEqual(await podsOf("second"), []);
  await plane.delete(first);
  await runsIn("second", "aa|bb");
});

test("an admitted Job that no rack holds waits gated, with its reason", async () => {
  const [levels, last, ...others] = racks({ x: { a: [1, 1, 1], b: [1, 1] } });
  await rig.create(levels, others, queued("train", 3));
  await rig.waits(await rig.eventually(async () => (assert.equal((await rig.pods()).length, 3), rig.pods())), /rack/);
  await rig.create(last);
  await runsIn("train", "aaa");
});

test("a Job that Kueue preempts is placed again when Kueue admits it again", async () => {
  const [batch, urgent] = [queued("batch", QUOTA), queued("urgent", QUOTA, { priorityClassName: "urgent" })];
  await rig.create(racks({ x: { a: [1, 1, 1, 1] } }), batch);
  await runsIn("batch", "aaaa");
  await rig.create(urgent);
  await runsIn("urgent", "aaaa");
  assert.ok((await release.get(batch)).spec.suspend);
  await plane.delete(urgent);
  await runsIn("batch", "aaaa");
  await wasNeverRequeuedNorFailed(batch);
});

test("a Job that topofit preempts stays admitted, and does not fail", async () => {
  const [batch, urgent] = [queued("batch", 2), gangJob("urgent", 2, { priorityClassName: "urgent" })];
  await rig.create(racks({ x: { a: [1, 1] } }), batch);
  await runsIn("batch", "aa");
  const { generation } = (await release.get(batch)).metadata;
  await rig.create(urgent);
  await runsIn("urgent", "aa");
  await plane.delete(urgent);
  await runsIn("batch", "aa");
  assert.equal((await release.get(batch)).metadata.generation, generation);
  await wasNeverRequeuedNorFailed(batch);
});
