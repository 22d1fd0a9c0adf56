// The gang of a live pod's owner, which the service watches but does not expand.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Field } from "../dist/formats/field.js";
import { groupPods } from "../dist/formats/grouping.js";
import { readMeta } from "../dist/formats/meta.js";
import { LIVE_OWNER_KINDS } from "../dist/formats/workloads/owners.js";
import { missingMembers } from "../dist/model/gang.js";
import { put } from "../dist/state/change.js";
import { snapshotOf } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { GATE, job, object, pod, RACK, racks, range, replicated, REQUIRED, template } from "./support/objects.js";

const WIDE = 999_999;
const inRack = { annotations: { [REQUIRED]: RACK } };
const cluster = racks({ x: { a: [1, 1], b: [1, 1, 1] } });
const ownedBy = (apiVersion, kind, name) => ({ ownerReferences: [{ apiVersion, kind, name, controller: true }] });
const LWS = "leaderworkerset.sigs.k8s.io/";

const jobSet = (replicas, width) =>
  object("jobset.x-k8s.io/v1alpha2", "JobSet", "w", {
    ...inRack,
    spec: { replicatedJobs: [{ name: "r", replicas, template: { spec: job("any", width).spec } }] },
  });
const jobSetPod = (jobIndex, index) => ({
  labels: {
    "jobset.sigs.k8s.io/jobset-name": "w",
    "batch.kubernetes.io/job-name": `w-r-${jobIndex}`,
    "batch.kubernetes.io/job-completion-index": `${index}`,
  },
});
const leaderWorkerSet = (size, annotations = inRack.annotations, subGroupPolicy = undefined) =>
  object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "w", {
    annotations,
    spec: { leaderWorkerTemplate: { size, subGroupPolicy, workerTemplate: template() } },
  });
const statefulPod = (index) => ({
  labels: { app: "w", "apps.kubernetes.io/pod-index": `${index}` },
  metadata: ownedBy("apps/v1", "StatefulSet", "w"),
});

/** A name, the workload of a given size, and the fields of its pod of a given index. */
const OWNERS = [
  ["a Job", (size) => job("w", size, { required: RACK }), () => ({ metadata: ownedBy("batch/v1", "Job", "w") })],
  ["a JobSet of one Job", (size) => jobSet(1, size), (index) => jobSetPod(0, index)],
  ["a JobSet of many Jobs", (size) => jobSet(size, 1), (index) => jobSetPod(index, 0)],
  [
    "a LeaderWorkerSet",
    (size) => leaderWorkerSet(size),
    (index) => ({ labels: { [`${LWS}name`]: "w", [`${LWS}group-index`]: "0", [`${LWS}worker-index`]: `${index}` } }),
  ],
  [
    "a Deployment",
    (size) => replicated("Deployment", "w", size, { required: RACK }),
    () => ({ labels: { app: "w", "pod-template-hash": "6f7c" }, metadata: ownedBy("apps/v1", "ReplicaSet", "w-6f7c") }),
  ],
  [
    "a StatefulSet",
    (size) => replicated("StatefulSet", "w", size, { required: RACK, spec: { podManagementPolicy: "Parallel" } }),
    statefulPod,
  ],
];

const podsOf = (count, fieldsOf) => range(count, (index) => pod(`w-${index}`, { ...GATE, ...fieldsOf(index) }));
const racksIn = ({ placements }) => placements.map(({ node }) => node.slice(0, 3));

for (const [name, workloadOf, fieldsOf] of OWNERS) {
  test(`${name} waits for all its pods, and then takes one rack`, async () => {
    const { reserve } = await serviceOn([cluster, workloadOf(3)]);
    assert.equal((await reserve(podsOf(2, fieldsOf))).unplaced[0].code, "incomplete");
    assert.deepEqual(racksIn(await reserve(podsOf(3, fieldsOf))), ["x-b", "x-b", "x-b"]);
  });

  test(`${name} of ${WIDE} pods, of which two exist, is counted and not made`, () => {
    const { view } = snapshotOf([cluster]);
    const workload = new Field(JSON.parse(JSON.stringify(workloadOf(WIDE))));
    const kind = LIVE_OWNER_KINDS.find(
      (owner) => owner.name === workload.value.kind && workload.value.apiVersion.startsWith(`${owner.group}/`),
    );
    view.apply(put(kind, "default/w", kind.read(workload, readMeta(workload, true, 0))));
    const context = view.context();
    const members = snapshotOf([cluster, podsOf(2, fieldsOf)]).queue.flatMap(({ pending }) => pending);
    let made = 0;
    const preempts = context.classes.preempts.bind(context.classes);
    context.classes.preempts = (spec) => (made++, preempts(spec));
    const [{ root }] = groupPods(members, context, []).gangs;
    assert.match(missingMembers(root), /needs/);
    assert.ok(made > 0 && made < 100, `${made} pods were made`);
  });
}

test("a StatefulSet that makes one pod at a time starts where all will fit, or waits", async () => {
  const ordered = (size) => replicated("StatefulSet", "w", size, { required: RACK });
  const [first] = podsOf(1, statefulPod);
  const { placements, reservations } = await (await serviceOn([cluster, ordered(3)])).reserve(first);
  assert.deepEqual([racksIn({ placements }), reservations[0].seats.length], [["x-b"], 1]);

  const filler = pod("filler", { nodeName: "x-b-0", priority: -1 });
  const { unplaced, evictions } = await (
    await serviceOn([cluster, filler, ordered(4)])
  ).reserve(first, { preempt: true });
  assert.deepEqual([unplaced.map(({ pod, code }) => [pod, code]), evictions], [[["default/w-0", "cannot-fit"]], []]);
});

test("the pods of a LeaderWorkerSet have their subgroup's labels", () => {
  const subGroupsOf = (size, policy) =>
    snapshotOf([cluster, leaderWorkerSet(size, {}, policy)]).queue[0].pending.map(({ labels }) =>
      labels[`${LWS}subgroup-key`]?.at(-1),
    );
  assert.deepEqual(subGroupsOf(4, { subGroupSize: 2 }), ["0", "0", "1", "1"]);
  assert.deepEqual(subGroupsOf(5, { subGroupSize: 2 }), ["0", "0", "0", "1", "1"]);
  assert.deepEqual(subGroupsOf(3, { subGroupSize: 2, subGroupPolicyType: "LeaderExcluded" }), [undefined, "0", "0"]);
});
