// Preemption that fails no Job, and requests for nodes: the chart beside Kubernetes' own Job controller.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import * as dra from "../support/devices.js";
import { job, object, podGang, RACK, racks } from "../support/objects.js";
import { BIN } from "../support/service.js";
import { fieldsOf, ownedBy, SPARK, sparkApplication, sparkPod } from "../support/workloads.js";
import { ChartRig } from "./chart-rig.js";

const REQUEST = object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "any");
const TEMPLATE = object("v1", "PodTemplate", "any");
const REQUEUED = "topofit.io/requeued";
const HOLD = "example.com/hold";

const rig = new ChartRig({
  values: {
    operator: { provisionNodes: true },
    service: { config: { kinds: [{ ...SPARK, suspend: "spec.suspend" }] } },
  },
  async prepare(plane) {
    await plane.define(podGang("any", { roles: [] })[0]);
    await plane.define(REQUEST, { status: {} });
    await plane.define(sparkApplication(1));
    await plane.create(object("scheduling.k8s.io/v1", "PriorityClass", "urgent", { value: 1000 }));
  },
});
const { plane, release } = rig;

const fragile = (name, count, fields) => job(name, count, { required: RACK, spec: { backoffLimit: 0 }, ...fields });
const podsOf = async (name) => (await rig.pods()).filter(({ metadata }) => metadata.name.startsWith(name));
const running = (name, count) =>
  rig.eventually(async () => {
    const own = (await podsOf(name)).filter(({ status }) => status.phase === "Running");
    assert.equal(own.length, count);
    return own;
  });
const eventsOn = async ({ metadata }, reason) =>
  (await rig.events(reason)).filter(({ involvedObject }) => involvedObject.uid === metadata.uid);

/** Runs the victim on two nodes, and then creates more urgent work. With `holds`, the victim's pods are slow to go. */
async function preempt(victim, { count = 2, holds = false, ...fields } = {}) {
  const [batch] = (await rig.create(racks({ x: { a: [1, 1] } }), victim)).slice(-1);
  const before = await running("batch", 2);
  const setFinalizers = async (change) => {
    for (const one of before) {
      await rig.eventually(async () => {
        const { resourceVersion, finalizers = [] } = (await release.get(one)).metadata;
        await plane.request("PATCH", plane.urlOf(one), {
          metadata: { resourceVersion, finalizers: change(finalizers) },
        });
      });
    }
  };
  if (holds) await setFinalizers((own) => [...own, HOLD]);
  const [urgent] = await rig.create(fragile("urgent", count, { priorityClassName: "urgent", ...fields }));
  if (holds) await rig.eventually(async () => assert.ok((await release.get(batch)).spec.suspend));
  return { batch, urgent, before, letGo: () => setFinalizers(() => null) };
}

async function runsAgain({ batch, urgent }, count = 2) {
  await running("urgent", count);
  await plane.delete(urgent);
  await rig.eventually(async () => assert.deepEqual(await podsOf("urgent"), []));
  await running("batch", 2);
  const { metadata, spec, status } = await release.get(batch);
  assert.deepEqual([metadata.annotations?.[REQUEUED], spec.suspend, status.failed], [undefined, false, undefined]);
}

test("a preempted Job is suspended, resumed by the next leader after a crash, and counts no failure", async () => {
  const story = await preempt(fragile("batch", 2), { holds: true });
  await rig.eventually(async () =>
    assert.match((await eventsOn(story.batch, "Requeued"))[0].message, /by default\/urgent/),
  );
  await plane.kill("operator");
  await story.letGo();
  assert.ok((await release.get(story.batch)).spec.suspend);
  await rig.restore();
  await runsAgain(story);
});

test("a suspension that a user has made their own is not undone", async () => {
  const { batch, letGo } = await preempt(fragile("batch", 2), { holds: true });
  await plane.kill("operator");
  for (const suspend of [false, true])
    await plane.request("PATCH", `${plane.urlOf(batch)}?fieldManager=kubectl`, { spec: { suspend } });
  await letGo();
  await rig.restore();
  await rig.eventually(async () => assert.equal((await release.get(batch)).metadata.annotations[REQUEUED], undefined));
  assert.ok((await release.get(batch)).spec.suspend);
});

test("a Job of Kueue's is never suspended, and counts no failure either", async () => {
  const victim = fragile("batch", 2);
  victim.metadata.labels = { "kueue.x-k8s.io/queue-name": "team" };
  const story = await preempt(victim);
  await runsAgain(story);
  assert.equal((await release.get(story.batch)).metadata.generation, 1);
});

test("a Job that is no gang loses only the pod that was chosen", async () => {
  const story = await preempt(job("batch", 2, { spec: { backoffLimit: 0 } }), { count: 1 });
  await running("urgent", 1);
  const [kept] = await running("batch", 1);
  assert.ok(story.before.some(({ metadata }) => metadata.uid === kept.metadata.uid));
  await runsAgain(story, 1);
});

test("a kind in the chart's values is suspended by its own switch, until its pods are gone", async () => {
  const [app] = (await rig.create(racks({ x: { a: [1, 1] } }), sparkApplication(1))).slice(-1);
  const start = async (role, owner) => {
    const fields = { ...fieldsOf(app.spec[role].template), metadata: ownedBy(owner) };
    const [own] = await rig.create(sparkPod(role, role, fields));
    await running(role, 1);
    return own;
  };
  const isSuspended = (expected) =>
    rig.eventually(async () => {
      const { metadata, spec } = await release.get(app);
      assert.deepEqual([spec.suspend, REQUEUED in metadata.annotations], [expected, expected]);
    });
  // As in Spark, the driver owns the executor.
  const driver = await start("driver", app);
  await start("executor", driver);

  await rig.create(fragile("urgent", 2, { priorityClassName: "urgent" }));
  await isSuspended(true);
  await plane.delete(driver);
  await running("urgent", 2);
  await isSuspended(false);
  await plane.delete(app);
});

test("the plugin leaves its victims to the operator", async (t) => {
  await release.launch("scheduler");
  t.after(() => plane.kill("scheduler"));
  const story = await preempt(fragile("batch", 2, { schedulerName: "topofit" }), { schedulerName: "topofit" });
  await runsAgain(story);
  assert.equal((await eventsOn(story.batch, "Requeued")).length, 1);
});

test("a gang that lacks room gets one ProvisioningRequest, which goes when the gang starts", async () => {
  const [levels, last, ...others] = racks({ x: { a: [1, 1, 1] } });
  const tolerations = [{ key: "gpu", operator: "Exists" }];
  const [train] = (await rig.create(levels, others, fragile("train", 3, { tolerations }))).slice(-1);
  const request = await rig.eventually(async () => {
    const [first, ...more] = await plane.list(REQUEST);
    assert.ok(first && more.length === 0);
    return first;
  });
  const [{ metadata, template }] = await plane.list(TEMPLATE);
  assert.deepEqual(request.spec.podSets, [{ podTemplateRef: { name: metadata.name }, count: 3 }]);
  assert.deepEqual(template.spec.containers[0].resources, (await rig.pods())[0].spec.containers[0].resources);
  assert.deepEqual([template.spec.tolerations[0], template.spec.schedulingGates], [tolerations[0], undefined]);

  await plane.update(request, { status: { conditions: [{ type: "Provisioned", status: "True" }] } }, "/status");
  await rig.eventually(async () => assert.equal((await eventsOn(train, "NodesProvisioned")).length, 1));
  await rig.create(last);
  await running("train", 3);
  await rig.eventually(async () => assert.deepEqual([await plane.list(REQUEST), await plane.list(TEMPLATE)], [[], []]));
});

test("clean-up withdraws topofit's requests for nodes, and frees only the devices that it planned for no pod", async (t) => {
  await rig.create(racks({ x: { a: [1] } }), fragile("train", 3));
  await rig.eventually(async () => assert.equal((await plane.list(REQUEST)).length, 1));
  await plane.kill("operator");
  const planned = { "topofit.io/allocated-by": "operator" };
  const claims = {
    abandoned: { annotations: planned },
    used: { annotations: planned, reservedFor: [{ resource: "pods", name: "p", uid: "1" }] },
    foreign: {},
  };
  for (const [name, { annotations, reservedFor }] of Object.entries(claims)) {
    const { status, metadata, ...rest } = dra.claim(name, [dra.wants("gpu")], [`n/${name}`]);
    const [claim] = await plane.create({ ...rest, metadata: { ...metadata, annotations } });
    t.after(() => plane.delete(claim));
    await plane.update(claim, { status: { ...status, reservedFor } }, "/status");
  }

  await promisify(execFile)(process.execPath, [BIN, "clean-up", `--kubeconfig=${plane.kubeconfig(plane.port)}`]);
  assert.deepEqual([await plane.list(REQUEST), await plane.list(TEMPLATE)], [[], []]);
  const allocated = (await plane.list(dra.claim("any"))).filter(({ status }) => status.allocation);
  assert.deepEqual(
    allocated.map(({ metadata }) => metadata.name),
    ["foreign", "used"],
  );
});
