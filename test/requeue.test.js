// Requeueing and requests for nodes, on the simulation's clock and API server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Caches } from "../dist/controller/cache.js";
import { Manager } from "../dist/controller/manager.js";
import { timestamp } from "../dist/kube/objects.js";
import { addPlacement } from "../dist/operator/placement/controller.js";
import { Api } from "./stress/api.js";
import { calmTimeline } from "./stress/timeline.js";
import { inGroup, object, pod, range } from "./support/objects.js";

const REQUEUED = "topofit.io/requeued";
const TRACKING = "batch.kubernetes.io/job-tracking";

/** An operator whose service refuses every pod with `live.code`. */
function operating(t, settings) {
  const time = calmTimeline();
  const [api, caches, kinds, errors] = [new Api(time), new Caches(), new Map(), []];
  const live = { api, time, code: "cannot-fit" };
  const refuse = (text) => ({ pod: `default/${JSON.parse(text).metadata.name}`, code: live.code, message: live.code });
  const link = {
    epoch: "1",
    call: async (_, { pods }) => ({ unplaced: pods.map(refuse), reservations: [], evictions: [], nominations: {} }),
  };
  const manager = new Manager({
    api: api.clientFor(kinds),
    caches,
    clock: time,
    log: { warn: (fields) => errors.push(fields), error: (fields) => errors.push(fields) },
    instance: "",
    signal: new AbortController().signal,
    mayWrite: () => true,
    onWrite() {},
    onReconcile() {},
  });
  addPlacement(manager, link, { namespace: "default", gangTimeoutMs: 60_000, ...settings });
  t.after(() => assert.deepEqual(errors, []));
  for (const cache of caches.all) {
    kinds.set(cache.kind.plural, cache.kind.name);
    api.watch(cache.kind.name, (id, one, version) => (one ? cache.put(one) : cache.delete(id), cache.reach(version)));
  }
  manager.lead(1);
  time.every(100, () => {});
  live.create = (one, owner) => {
    const { apiVersion, kind, metadata: { name, uid } = {} } = owner ?? {};
    const ownerReferences = owner && [{ apiVersion, kind, name, uid, controller: true }];
    return api.create({ ...one, metadata: { ...one.metadata, namespace: "default", ownerReferences } });
  };
  live.restart = (term) => manager.lead(term);
  return live;
}

const JOB = ["batch/v1", "Job"];
const JOB_SET = ["jobset.x-k8s.io/v1alpha2", "JobSet"];
const TRAIN_JOB = ["trainer.kubeflow.org/v1alpha1", "TrainJob"];
const PYTORCH = ["kubeflow.org/v1", "PyTorchJob"];

/** Two running pods below a chain of owners, of which the first `marked` are to go. */
async function disrupted(t, chain, { marked = 2, reason = "PreemptionByScheduler", top, settings } = {}) {
  const live = operating(t, settings);
  const parent = chain.reduce(
    (owner, kind) => live.create(object(...kind, "w", { spec: {}, ...(!owner && top) }), owner),
    undefined,
  );
  const pods = range(2, (index) =>
    live.create(pod(`p${index}`, { nodeName: "n", metadata: { finalizers: [TRACKING] } }), parent),
  );
  await live.time.pass(1000);
  const tracked = new Map();
  live.api.observe("Pod", (id, one) => one && tracked.set(id, one.metadata.finalizers.includes(TRACKING)));
  const conditions = [{ type: "DisruptionTarget", status: "True", reason, message: "topofit-operator: why" }];
  for (const one of pods.slice(0, marked)) live.api.patch(one, { status: { conditions } });
  await live.time.pass(3000);
  const isOn = ({ spec }) => spec.suspend ?? spec.runPolicy?.suspend;
  return Object.assign(live, {
    suspended: () => chain.flatMap(([, kind]) => (live.api.list(kind).some(isOn) ? kind : [])),
    left: () => live.api.list("Pod").length,
    counted: () => [...tracked.values()].filter(Boolean).length,
    top: () => live.api.list(chain[0][1])[0],
  });
}

const cases = [
  ["a Job is suspended", [JOB], {}, ["Job"], 2],
  ["so is a partly bound gang's", [JOB], { reason: "GangPartlyBound" }, ["Job"], 2],
  ["only the topmost owner is suspended", [TRAIN_JOB, JOB_SET, JOB], {}, ["TrainJob"], 2],
  ["a PyTorchJob has a switch of its own", [PYTORCH], {}, ["PyTorchJob"], 2],
  ["a CronJob's run is suspended, not the CronJob", [["batch/v1", "CronJob"], JOB], {}, ["Job"], 2],
  ["a kind without a switch loses its pods", [["apps/v1", "StatefulSet"]], {}, [], 0],
  ["a workload that keeps a pod is not suspended", [JOB_SET, JOB], { marked: 1 }, [], 1],
  ["nor is one whose pods are only replaced", [JOB], { reason: "PinUnusable" }, [], 0],
  ["nor is Kueue's", [JOB_SET, JOB], { top: { labels: { "kueue.x-k8s.io/queue-name": "q" } } }, [], 0],
  ["nor is any, with requeueing off", [JOB], { settings: { requeue: false } }, [], 0],
];
for (const [name, chain, options, suspended, left] of cases) {
  test(name, async (t) => {
    const live = await disrupted(t, chain, options);
    assert.deepEqual([live.suspended(), live.left()], [suspended, left]);
    if (left === 0) assert.equal(live.counted(), options.settings ? 2 : 0);
    for (const one of live.api.list("Pod")) live.api.delete(one);
    await live.time.pass(1000);
    assert.deepEqual([live.suspended(), live.top().metadata.annotations?.[REQUEUED]], [[], undefined]);
  });
}

test("pods that a suspension does not end are deleted, and the workload is resumed", async (t) => {
  const live = await disrupted(t, [PYTORCH]);
  await live.time.pass(30_000);
  assert.deepEqual([live.suspended(), live.left()], [[], 0]);
});

test("a pod that never finishes terminating does not keep its workload suspended", async (t) => {
  const live = await disrupted(t, [JOB]);
  const deletionTimestamp = timestamp(live.time.now() + 30_000);
  for (const one of live.api.list("Pod")) live.api.patch(one, { metadata: { deletionTimestamp } });
  await live.time.pass(80_000);
  assert.deepEqual(live.suspended(), ["Job"]);
  await live.time.pass(20_000);
  assert.deepEqual([live.suspended(), live.left()], [[], 2]);
});

test("a workload that its user had suspended stays so", async (t) => {
  const live = await disrupted(t, [JOB], { top: { spec: { suspend: true } } });
  await live.time.pass(200_000);
  assert.deepEqual([live.suspended(), live.left()], [["Job"], 0]);
});

test("a workload that somebody resumes is not suspended again, and loses its marked pods", async (t) => {
  const live = await disrupted(t, [JOB]);
  const { generation } = live.api.patch(live.top(), { spec: { suspend: false } }).metadata;
  await live.time.pass(2000);
  assert.deepEqual([live.suspended(), live.left(), live.top().metadata.annotations[REQUEUED]], [[], 0, undefined]);
  assert.ok(live.top().metadata.generation <= generation + 1);
});

/** Three gated pods of two sizes. */
async function lacking(t, { code = "cannot-fit", labels, provisionNodes = true } = {}) {
  const live = Object.assign(operating(t, { provisionNodes }), { code });
  const fields = { labels: { ...inGroup("g"), ...labels }, schedulingGates: [{ name: "topofit.io/placement" }] };
  live.add = (index) => live.create(pod(`p${index}`, { ...fields, wants: { gpu: index === 0 ? 1 : 8 } }));
  range(3, live.add);
  await live.time.pass(15_000);
  const requests = () => live.api.list("ProvisioningRequest");
  return Object.assign(live, {
    requests,
    counts: () => requests().map(({ spec }) => spec.podSets.map(({ count }) => count)),
  });
}

const unasked = [
  ["by default", { provisionNodes: false }],
  ["for a gang that is over its quota", { code: "over-quota" }],
  ["for one that lacks members", { code: "incomplete" }],
  ["for one whose victims are leaving", { code: "preempting" }],
  ["for Kueue's pods", { labels: { "kueue.x-k8s.io/podset": "main" } }],
];
for (const [name, options] of unasked)
  test(`no request is made ${name}`, async (t) => assert.deepEqual((await lacking(t, options)).requests(), []));

test("a request survives a restart, is replaced when its gang grows, and goes with the gang", async (t) => {
  const live = await lacking(t);
  const before = live.requests();
  assert.deepEqual(live.counts(), [[1, 2]]);
  live.restart(2);
  await live.time.pass(100_000);
  assert.deepEqual(live.requests(), before);
  live.add(3);
  await live.time.pass(15_000);
  assert.deepEqual([live.counts(), live.api.list("PodTemplate").length], [[[1, 3]], 2]);
  live.restart(undefined);
  for (const one of live.api.list("Pod")) live.api.delete(one);
  await live.time.pass(1000);
  live.restart(3);
  await live.time.pass(1000);
  assert.deepEqual([live.requests(), live.api.list("PodTemplate")], [[], []]);
});

test("a failed request is made again after ten minutes", async (t) => {
  const live = await lacking(t);
  const [first] = live.requests();
  const conditions = [{ type: "Failed", status: "True", lastTransitionTime: timestamp(live.time.now()) }];
  live.api.patch(first, { status: { conditions } });
  const isFirst = () => live.requests().map(({ metadata }) => metadata.uid === first.metadata.uid);
  await live.time.pass(590_000);
  assert.deepEqual(isFirst(), [true]);
  await live.time.pass(20_000);
  assert.deepEqual(isFirst(), [false]);
});
