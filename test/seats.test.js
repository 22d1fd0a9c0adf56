// Seats for pods that do not exist yet, in the service.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { explain, kernel } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import {
  GATE,
  gang,
  GPU,
  job,
  object,
  pod,
  podGang,
  quota,
  RACK,
  racks,
  range,
  replicated,
  template,
} from "./support/objects.js";
import {
  IN_RACK,
  jobSet,
  jobSetPods,
  kubeflowPods,
  launcherPod,
  LWS,
  mpiJob,
  ownedBy,
  pytorchJob,
  rayCluster,
  SPARK,
  sparkApplication,
  sparkPod,
  workload,
} from "./support/workloads.js";

const [small, large] = [racks({ x: { a: [1, 1] } }), racks({ x: { b: [1, 1, 1] } })];
const cluster = [small, large.slice(1)];
const rival = (fields) => pod("rival", { nodeSelector: { [RACK]: "b" }, ...fields });
const racksIn = ({ placements }) => placements.map(({ node }) => node[2]).join("");

/** A service whose `start` places pods and binds them as a client would. `objects` are then all that it was told. */
async function stage(...objects) {
  const own = await serviceOn(objects, kernel, { kinds: [SPARK] });
  const start = async (...given) => {
    const pods = given.flat();
    const answer = await own.reserve(pods);
    for (const { pod: id, node, annotations } of answer.reservations.flatMap(({ seats }) => seats)) {
      const one = pods.find(({ metadata }) => id.endsWith(`/${metadata.name}`));
      const metadata = { ...one.metadata, annotations: { ...one.metadata.annotations, ...annotations } };
      objects.push({ ...one, metadata, spec: { ...one.spec, nodeName: node, schedulingGates: [] } });
      await own.push(objects.at(-1));
    }
    return racksIn(answer);
  };
  return { ...own, start, objects, seats: () => (own.wait(0), own.service.live.seats.count) };
}

const lws = (annotations, spec) =>
  workload(
    "leaderworkerset.x-k8s.io/v1",
    "LeaderWorkerSet",
    { leaderWorkerTemplate: { size: 3, workerTemplate: template() }, ...spec },
    { annotations },
  );
const lwsPods = (group) =>
  range(3, (index) =>
    pod(`w-${group}-p${index}`, {
      ...GATE,
      labels: { [`${LWS}name`]: "w", [`${LWS}group-index`]: `${group}`, [`${LWS}worker-index`]: `${index}` },
    }),
  );
const ordered = replicated("StatefulSet", "w", 3, { required: RACK });
const orderedPods = range(3, (index) =>
  pod(`w-${index}`, {
    ...GATE,
    labels: { app: "w", "apps.kubernetes.io/pod-index": `${index}` },
    metadata: ownedBy(ordered),
  }),
);
const rayJob = workload("ray.io/v1", "RayJob", {
  rayClusterSpec: rayCluster({ replicas: 2 }),
  submitterPodTemplate: template(),
});
const itsCluster = workload("ray.io/v1", "RayCluster", rayCluster({ replicas: 2 }), {
  name: "w-k9f2x",
  metadata: ownedBy(rayJob),
});
const rayPod = (name, type, fields) =>
  pod(name, {
    ...GATE,
    ...fields,
    metadata: ownedBy(itsCluster),
    labels: {
      "ray.io/cluster": "w-k9f2x",
      "ray.io/node-type": type,
      "ray.io/group": type === "head" ? "headgroup" : "gpu",
    },
  });
const submitter = { ...job("w", 1, GATE), metadata: { name: "w", ...ownedBy(rayJob) } };
const volcanoJob = workload("batch.volcano.sh/v1alpha1", "Job", {
  tasks: [
    { name: "a", replicas: 2, template: template() },
    { name: "b", replicas: 1, template: template(), dependsOn: { name: ["a"] } },
  ],
});
const volcanoGroup = object("scheduling.volcano.sh/v1beta1", "PodGroup", "w-uid", { spec: { minMember: 3 } });
const volcanoPod = (task, index) =>
  pod(`w-${task}-${index}`, {
    ...GATE,
    metadata: ownedBy(volcanoJob),
    annotations: { "scheduling.k8s.io/group-name": "w-uid" },
    labels: { "volcano.sh/job-name": "w", "volcano.sh/task-spec": task, "volcano.sh/task-index": `${index}` },
  });
const after = (name, status) => ({ dependsOn: [{ name, status }] });
const trainJob = workload(
  "trainer.kubeflow.org/v1alpha1",
  "TrainJob",
  { runtimeRef: { name: "gone" } },
  { metadata: { uid: "t" } },
);
const wrapper = workload(
  "workload.codeflare.dev/v1beta2",
  "AppWrapper",
  { components: [{ template: { ...mpiJob(2), metadata: { name: "w" } } }] },
  { name: "bundle" },
);
const wrapped = (one) => ({
  ...one,
  metadata: { ...one.metadata, labels: { ...one.metadata.labels, "workload.codeflare.dev/appwrapper": "bundle" } },
});
const marked = { ...GATE, annotations: { "topofit.io/gang-of-owner": `SparkApplication/${SPARK.nameLabel}` } };
const workers = kubeflowPods(mpiJob(2), "worker", 2, GATE);
const [twoSteps, ofTwoSteps] = [
  [
    ["a", 2],
    ["b", 1, after("a", "Ready")],
  ],
  [jobSetPods("a", 2, GATE), jobSetPods("b", 1, GATE)],
];
const inWaves = ([first, ...others]) => [[first], others];

/** A name, the owners, the pods that come first, and the late ones. Together they need all three GPUs of rack b. */
const LATE = [
  ["an MPIJob's launcher", mpiJob(2), workers, [launcherPod(GATE)]],
  ["a JobSet's dependsOn", jobSet(twoSteps), ...ofTwoSteps],
  [
    "a JobSet's InOrder",
    jobSet(
      [
        ["a", 2],
        ["b", 1],
      ],
      { spec: { startupPolicy: { startupPolicyOrder: "InOrder" } } },
    ),
    ...ofTwoSteps,
  ],
  [
    "a JobSet's exclusive-topology",
    jobSet([["a", 3]], { annotations: { "alpha.jobset.sigs.k8s.io/exclusive-topology": RACK } }),
    ...inWaves(jobSetPods("a", 3, GATE)),
  ],
  [
    "a TrainJob's JobSet",
    [trainJob, jobSet(twoSteps, { annotations: {}, metadata: ownedBy(trainJob) })],
    ...ofTwoSteps,
  ],
  ["a LeaderWorkerSet's LeaderReady", lws(IN_RACK, { startupPolicy: "LeaderReady" }), ...inWaves(lwsPods(0))],
  ["the exclusive-topology of its surge", lws({ [`${LWS}exclusive-topology`]: RACK }), ...inWaves(lwsPods(1))],
  ["an ordered StatefulSet", ordered, ...inWaves(orderedPods)],
  [
    "a RayJob's submitter",
    [rayJob, itsCluster, submitter],
    [rayPod("head", "head", { wants: { cpu: 1 } }), rayPod("one", "worker"), rayPod("two", "worker")],
    [pod("w-q4m8z", { ...GATE, metadata: ownedBy(submitter) })],
  ],
  [
    "a Volcano task's dependsOn",
    [volcanoJob, volcanoGroup],
    [volcanoPod("a", 0), volcanoPod("a", 1)],
    [volcanoPod("b", 0)],
  ],
  ["a launcher in an AppWrapper", wrapper, workers.map(wrapped), [wrapped(launcherPod(GATE))]],
  [
    "a configured kind's late role",
    sparkApplication(2),
    [sparkPod("d", "driver", marked)],
    range(2, (index) => sparkPod(`e${index}`, "executor", marked)),
  ],
];

for (const [name, owners, first, late] of LATE) {
  test(`${name}: seats are kept, also by the next service, until they are claimed`, async () => {
    const one = await stage(cluster, owners);
    assert.equal(await one.start(first), "b".repeat(first.length));
    for (const { reserve, start, seats } of [await stage(...one.objects), one]) {
      assert.equal(seats(), late.length);
      assert.match((await reserve(rival())).unplaced[0].message, /Seats are kept for pods to come of default\//);
      for (const claimant of late) assert.equal(await start(claimant), "b");
      assert.equal(seats(), 0);
    }
  });
}

test("a PyTorchJob waits for all its pods", async () => {
  const owner = pytorchJob({ Master: 1, Worker: 2 });
  const [{ reserve, start }, pods] = [await stage(cluster, owner), kubeflowPods(owner, "worker", 2, GATE)];
  assert.equal((await reserve(pods)).unplaced[0].code, "incomplete");
  assert.equal(await start(pods, kubeflowPods(owner, "master", 1, GATE)), "bbb");
});

describe("a launcher's seat", () => {
  const started = async (...others) => {
    const own = await stage(cluster, mpiJob(2), others);
    await own.start(workers);
    assert.equal(own.seats(), 1);
    return own;
  };
  const ENDS = [
    ["its owner is deleted", [], mpiJob(2)],
    ["its owner is suspended", mpiJob(2, { runPolicy: { suspend: true } })],
    ["its owner has failed", { ...mpiJob(2), status: { conditions: [{ type: "Failed", status: "True" }] } }],
    ["the workers are gone", [], workers],
  ];
  for (const [name, objects, deletions] of ENDS) {
    test(`ends when ${name}`, async () => {
      const { push, fits } = await started();
      await push(objects, deletions);
      assert.ok(await fits(rival()));
    });
  }

  test("outlasts any deadline", async () => {
    const { wait, fits } = await started();
    wait(86_400_000);
    assert.ok(!(await fits(rival())));
  });

  test("ends with the workers' reservation", async () => {
    const { reserve, wait, seats } = await stage(cluster, mpiJob(2));
    await reserve(workers);
    assert.equal(seats(), 1);
    wait(60_000);
    assert.equal(seats(), 0);
  });

  test("is not given to a claimant that has outgrown it", async () => {
    const { start, seats } = await started();
    assert.deepEqual([await start(launcherPod({ ...GATE, wants: { gpu: 1, cpu: 65 } })), seats()], ["", 1]);
  });

  test("counts against the quota of others, and not twice for its claimant", async () => {
    const { reserve, start } = await started(quota("default", { gpu: 3 }, { gpu: 3 }));
    assert.equal((await reserve(pod("other"))).unplaced[0].code, "over-quota");
    assert.equal(await start(launcherPod(GATE)), "b");
  });

  test("counts against its team's limit", async () => {
    const queues = { teams: [{ name: "lab", namespaces: ["default"], ceiling: { [GPU]: 3 } }] };
    const { reserve } = await serviceOn([cluster, mpiJob(2)], kernel, { queues });
    await reserve(workers);
    assert.equal((await reserve(pod("other"))).unplaced[0]?.code, "over-quota");
    assert.equal(racksIn(await reserve(launcherPod(GATE))), "b");
  });

  test("yields to a higher priority only by preemption, which evicts nobody", async () => {
    const { reserve, start, seats, objects } = await started();
    const urgent = rival({ priority: 9 });
    assert.equal((await reserve(rival(), { preempt: true })).unplaced[0].code, "cannot-fit");
    assert.equal((await reserve(urgent)).unplaced[0].code, "cannot-fit");
    const { unplaced, evictions } = await reserve(urgent, { preempt: true });
    assert.deepEqual([unplaced[0].code, evictions, seats(), await start(urgent)], ["preempting", [], 0, "b"]);
    assert.equal((await stage(...objects)).seats(), 0);
  });

  test("is made by preemption too", async () => {
    const { reserve } = await stage(large, pod("filler", { nodeName: "x-b-0", priority: -1 }), mpiJob(2));
    const { evictions, nominations } = await reserve(workers, { preempt: true });
    assert.deepEqual(
      [evictions.map(({ pod }) => pod), Object.keys(nominations)],
      [["default/filler"], ["default/w-worker-0", "default/w-worker-1"]],
    );
  });

  test("shows in the explanation of a dump", async () => {
    const { objects } = await started();
    const { unplaced } = await explain("rival", [rival(), objects]);
    assert.match(unplaced[0].message, /Seats are kept for pods to come of default\/w/);
  });

  test("is not kept again where another pod has the room by now", async () => {
    const { objects, service } = await started();
    const [{ node }] = service.live.view.holds.seatsOf("default/w").seats.values();
    assert.equal((await stage(objects, pod("squatter", { nodeName: node }))).seats(), 0);
  });
});

describe("roles that never run together share room", () => {
  for (const [early, later] of [
    [3, 2],
    [2, 3],
    [3, 3],
  ]) {
    test(`${early} pods and then ${later}`, async () => {
      const { start, push, objects } = await stage(
        cluster,
        jobSet([
          ["a", early],
          ["b", later, after("a", "Complete")],
        ]),
      );
      assert.equal(await start(jobSetPods("a", early, GATE)), "b".repeat(early));
      const done = objects.splice(-early).map((one) => ({ ...one, status: { phase: "Succeeded" } }));
      await push(done);
      assert.equal((await stage(objects, done)).seats(), later);
      assert.equal(await start(jobSetPods("b", later, GATE)), "b".repeat(later));
    });
  }

  test("but those that wait for readiness do not", async () => {
    const { start } = await stage(
      cluster,
      jobSet([
        ["a", 3],
        ["b", 1, after("a", "Ready")],
      ]),
    );
    assert.equal(await start(jobSetPods("a", 3, GATE)), "");
  });
});

describe("a member's room is kept for its replacement", () => {
  const owner = job("w", 3, { required: RACK });
  const ofJob = range(4, (index) => pod(`w-${index}x`, { ...GATE, metadata: ownedBy(owner) }));
  const [group, ...ofGroup] = gang("w", 4, {
    min: 3,
    required: RACK,
    metadata: ownedBy(object("example.com/v1", "Own", "w")),
  });
  const GANGS = [
    ["in a Job", owner, ofJob, 600_000],
    ["in a PodGroup", group, ofGroup, 30_000],
  ];
  for (const [name, definition, [replacement, ...members], keptMs] of GANGS) {
    const afterLoss = async () => {
      const own = await stage(cluster, definition);
      await own.start(members);
      await own.push([], members[0]);
      assert.ok(!(await own.fits(rival())));
      return own;
    };
    test(name, async () => {
      const { start, seats } = await afterLoss();
      assert.deepEqual([await start(replacement), seats()], ["b", 0]);
    });
    test(`${name}, but not for ever`, async () => {
      const { wait, fits } = await afterLoss();
      wait(keptMs);
      assert.ok(await fits(rival()));
    });
  }

  test("and is listed when its gang is explained", async () => {
    const { start, push, service } = await stage(cluster, group);
    await start(ofGroup.slice(1));
    await push([], ofGroup[1]);
    await assert.rejects(service.explain({ name: "w" }), /has started, and keeps seats for default\/w-1 on x-b-0/);
  });

  test("unless the workload has shrunk", async () => {
    const { start, push, fits } = await stage(cluster, owner);
    await start(ofJob.slice(1));
    await push(job("w", 2, { required: RACK }), ofJob[1]);
    assert.ok(await fits(rival()));
  });
});

test("the pods that Grove lets go first take a rack that holds their whole clique", async () => {
  const labels = { "grove.io/podgang": "g" };
  const [definition, ...pods] = podGang("g", {
    required: RACK,
    roles: [{ name: "w", count: 3, min: 2, labels, ...GATE }],
  });
  const held = {
    ...pods[2],
    spec: { ...pods[2].spec, schedulingGates: [{ name: "grove.io/podgang-pending-creation" }] },
  };
  const { start, fits, push } = await stage(cluster, definition, held);
  assert.equal(await start(pods[0]), "");
  assert.equal(await start(pods.slice(0, 2)), "bb");
  assert.ok(!(await fits(rival())));
  await push(pods[2]);
  assert.equal(await start(pods[2]), "b");
});
