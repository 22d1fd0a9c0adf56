import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { nodesOf, place, waitingOf } from "./support/engine.js";
import { BLOCK, inGroup, object, pod, podGroup, RACK, racks, range, REQUIRED, template } from "./support/objects.js";

const roomy = racks({ x: { a: [64] } });
const pendingIn = async (...objects) => Object.keys(nodesOf(await place([roomy, objects]))).sort();
const kueue = (settings) =>
  Object.fromEntries(Object.entries(settings).map(([key, value]) => [`kueue.x-k8s.io/podset-${key}`, String(value)]));
const ownedBy = (kind, name) => ({ ownerReferences: [{ kind, name, controller: true }] });
/** Each pod's rack, in order of name. */
const racksOf = (result) =>
  Object.entries(nodesOf(result))
    .sort()
    .map(([, node]) => node?.slice(0, 3) ?? null);

const jobSpec = (parallelism, fields, spec) => ({
  parallelism,
  completions: parallelism,
  completionMode: "Indexed",
  template: template(fields),
  ...spec,
});
const job = (name, spec, more) => object("batch/v1", "Job", name, { spec, ...more });
const jobPod = (job, index, fields) =>
  pod(`${job}-${index}-x7k`, {
    ...fields,
    labels: {
      "batch.kubernetes.io/job-name": job,
      "batch.kubernetes.io/job-completion-index": `${index}`,
      ...fields?.labels,
    },
  });
const jobSet = (replicatedJobs, annotations) =>
  object("jobset.x-k8s.io/v1alpha2", "JobSet", "js", { annotations, spec: { replicatedJobs } });
const replicated = (name, replicas, spec) => ({ name, replicas, template: { spec } });
const lws = (replicas, leaderWorkerTemplate, annotations) =>
  object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", {
    annotations,
    spec: { replicas, leaderWorkerTemplate: { workerTemplate: template(), ...leaderWorkerTemplate } },
  });
const apps = (kind, replicas, spec, more) =>
  object("apps/v1", kind, "web", {
    ...more,
    spec: {
      replicas,
      selector: { matchLabels: { app: "web" } },
      template: template({ labels: { app: "web" } }),
      ...spec,
    },
  });
const running = { nodeName: "x-a-0" };

const succeeded = { ...running, status: { phase: "Succeeded" } };

const expansions = [
  [
    "a Job without a status goes by its pods that have succeeded",
    [job("j", jobSpec(2)), jobPod("j", 0, succeeded)],
    ["j-1"],
  ],
  [
    "a Job skips indexes that have failed for good",
    job("j", jobSpec(3), { status: { failedIndexes: "0-1" } }),
    ["j-2"],
  ],
  [
    "a Job runs no more pods than it has completions left",
    job("j", jobSpec(3, {}, { completions: 2 })),
    ["j-0", "j-1"],
  ],
  [
    "a Job skips completed indexes",
    job("j", jobSpec(2, {}, { completions: 9 }), { status: { succeeded: 3, completedIndexes: "0,2-3" } }),
    ["j-1", "j-4"],
  ],
  [
    "a finished Job has no pods",
    job("j", jobSpec(2), { status: { conditions: [{ type: "Failed", status: "True" }] } }),
    [],
  ],
  [
    "a Job's own pods are not counted twice",
    [job("j", jobSpec(3)), jobPod("j", 0, running), jobPod("j", 2)],
    ["j-1", "j-2-x7k"],
  ],
  [
    "a failed pod is replaced",
    [job("j", jobSpec(1)), jobPod("j", 0, { ...running, status: { phase: "Failed" } })],
    ["j-0"],
  ],
  [
    "a JobSet, its Jobs and their pods count once",
    [
      jobSet([replicated("w", 2, jobSpec(1))]),
      job("js-w-0", jobSpec(1), { metadata: ownedBy("JobSet", "js") }),
      jobPod("js-w-0", 0, running),
    ],
    ["js-w-1-0"],
  ],
  ["a LeaderWorkerSet's size includes the leader", lws(2, { size: 2 }), ["llm-0", "llm-0-1", "llm-1", "llm-1-1"]],
  [
    "its StatefulSets add nothing",
    [lws(1, { size: 1 }), apps("StatefulSet", 5, {}, { labels: { "leaderworkerset.sigs.k8s.io/name": "llm" } })],
    ["llm-0"],
  ],
  [
    "a Deployment makes up its count",
    [
      apps("Deployment", 3),
      pod("web-5d-x", { ...running, labels: { app: "web" }, metadata: ownedBy("ReplicaSet", "web-5d") }),
    ],
    ["web-0", "web-1"],
  ],
  [
    "another controller's pods are not its own",
    [
      apps("Deployment", 1),
      pod("x", { ...running, labels: { app: "web" }, metadata: ownedBy("ReplicaSet", "web-canary-5d") }),
    ],
    ["web-0"],
  ],
  [
    "a StatefulSet fills the gaps in its ordinals",
    [
      apps("StatefulSet", 3, { ordinals: { start: 5 } }),
      pod("web-6", { ...running, labels: { app: "web" }, metadata: ownedBy("StatefulSet", "web") }),
    ],
    ["web-5", "web-7"],
  ],
  [
    "workloads of one name keep their pods apart",
    [apps("Deployment", 1), job("web", jobSpec(1))],
    ["web-0", "web-0-deployment"],
  ],
];
for (const [name, objects, want] of expansions)
  test(name, async () => assert.deepEqual(await pendingIn(objects), want));

test("an absurd count is refused before any pod is made", async () => {
  await assert.rejects(
    pendingIn(apps("Deployment", 2e9)),
    /Deployment default\/web: the workloads ask for more than the limit of 1000000 pods/,
  );
});

test("a kind that makes pods but is not expanded draws a warning", async () => {
  assert.match(
    (await place([roomy, object("kubeflow.org/v1", "PaddleJob", "bert")])).warnings[0],
    /not expanded into pods.*PaddleJob bert/,
  );
});

describe("topology annotations", () => {
  const cluster = racks({ x: { a: [3], b: [1] }, y: { a: [2], b: [2] } });
  const slices = { "required-topology": BLOCK, "slice-required-topology": RACK };
  const inBlockY = ["y-a", "y-a", "y-b", "y-b"];

  test("a plain Job is no gang, and an annotated one is", async () => {
    const small = racks({ x: { a: [2] } });
    assert.deepEqual(waitingOf(await place([small, job("j", jobSpec(3))])), ["j-2"]);
    assert.deepEqual(waitingOf(await place([small, job("j", jobSpec(3), { annotations: { [REQUIRED]: RACK } })])), [
      "j-0",
      "j-1",
      "j-2",
    ]);
  });

  test("an elastic Job starts with its stated minimum, in the rack that holds the most", async () => {
    const elastic = job("j", jobSpec(5, { annotations: kueue({ "required-topology": RACK }) }), {
      annotations: { "kueue.x-k8s.io/job-min-parallelism": "2" },
    });
    assert.deepEqual(racksOf(await place([cluster, elastic])), ["x-a", "x-a", "x-a", null, null]);
  });

  const sliced = {
    "a slice size": job("j", jobSpec(4, { annotations: kueue({ ...slices, "slice-size": 2 }) })),
    "layers of slices": job(
      "j",
      jobSpec(4, {
        annotations: kueue({
          "slice-required-topology-constraints": JSON.stringify([
            { topology: BLOCK, size: 4 },
            { topology: RACK, size: 2 },
          ]),
        }),
      }),
    ),
    "a JobSet's Jobs": jobSet([replicated("w", 2, jobSpec(2, { annotations: kueue(slices) }))]),
    "pods whose Job is not in the input": range(4, (i) =>
      jobPod("j", i, { annotations: kueue({ ...slices, "slice-size": 2 }), metadata: ownedBy("Job", "j") }),
    ),
    "KAI's segments": job(
      "j",
      jobSpec(4, {
        annotations: { "kai.scheduler/segment-size": "2", "kai.scheduler/segment-topology-required-placement": RACK },
      }),
      {
        annotations: { "kai.scheduler/topology": "default", "kai.scheduler/topology-required-placement": BLOCK },
      },
    ),
  };
  for (const [name, workload] of Object.entries(sliced)) {
    test(`slices by ${name} keep neighbouring ranks in one rack`, async () =>
      assert.deepEqual(racksOf(await place([cluster, workload])), inBlockY));
  }

  test("slices go by index, so they stay put when some pods have finished", async () => {
    const workload = job("j", jobSpec(4, { annotations: kueue({ "slice-required-topology": RACK, "slice-size": 2 }) }));
    const members = [jobPod("j", 0, succeeded), jobPod("j", 1, running), jobPod("j", 2, { nodeName: "y-b-0" })];
    assert.deepEqual(nodesOf(await place([cluster, workload, members])), { "j-3": "y-b-0" });
  });

  const inRack = { annotations: { [REQUIRED]: RACK } };
  const neverDropped = {
    "a Deployment's pods": range(4, (i) => pod(`web-${i}`, { ...inRack, metadata: ownedBy("ReplicaSet", "web-5d") })),
    "a JobSet's Job template": jobSet([{ name: "w", template: { metadata: inRack, spec: jobSpec(4) } }]),
    "a clique": object("grove.io/v1alpha1", "PodCliqueSet", "s", {
      spec: {
        replicas: 1,
        template: { cliques: [{ name: "c", ...inRack, spec: { replicas: 4, podSpec: template().spec } }] },
      },
    }),
    "a misspelt key": job("j", jobSpec(4), { annotations: { "topofit.io/require-topology": RACK } }),
    "a Job, where Kueue does not look": job("j", jobSpec(4), { annotations: kueue({ "required-topology": RACK }) }),
    "a PodGroup that only the existing pods name": [
      job("j", jobSpec(4)),
      podGroup("g", 4, { required: RACK }),
      jobPod("j", 0, { labels: inGroup("g") }),
    ],
  };
  for (const [name, objects] of Object.entries(neverDropped)) {
    test(`a level that no rack meets is not dropped from ${name}`, async () => {
      assert.deepEqual(racksOf(await place([cluster, objects])), [null, null, null, null]);
    });
  }

  test("a slice level without a size is a reason to wait", async () => {
    const { unplaced } = await place([cluster, job("j", jobSpec(2, { annotations: kueue(slices) }))]);
    assert.match(unplaced[0].message, /slice-required-topology is set without a slice size/);
  });

  test("pod sets of one group share a domain", async () => {
    const annotations = kueue({ "required-topology": RACK, "group-name": "pair" });
    assert.deepEqual(
      racksOf(
        await place([
          cluster,
          lws(1, { size: 3, leaderTemplate: template({ annotations }), workerTemplate: template({ annotations }) }),
        ]),
      ),
      ["x-a", "x-a", "x-a"],
    );
  });

  test("a Job's level holds when its pods also name a PodGroup, whose minimum counts", async () => {
    const result = await place([
      cluster,
      podGroup("g", 3),
      job("j", jobSpec(4, { labels: inGroup("g") }), { annotations: { [REQUIRED]: RACK } }),
    ]);
    assert.deepEqual(racksOf(result), ["x-a", "x-a", "x-a", null]);
  });

  test("a Job whose pods are split between PodGroups is held rather than let loose", async () => {
    const members = ["g", "h"].map((group, i) => [podGroup(group, 1), jobPod("j", i, { labels: inGroup(group) })]);
    const { unplaced } = await place([cluster, job("j", jobSpec(2), { annotations: { [REQUIRED]: RACK } }), members]);
    assert.deepEqual(
      unplaced.map(({ code }) => code),
      ["unsupported", "unsupported"],
    );
  });
});

describe("exclusive domains", () => {
  const cluster = racks({ x: { a: [8], b: [8] } });
  const exclusive = (replicas) =>
    jobSet([replicated("w", replicas, jobSpec(2))], { "alpha.jobset.sigs.k8s.io/exclusive-topology": RACK });

  test("each Job of a JobSet has a rack to itself", async () => {
    assert.deepEqual(racksOf(await place([cluster, exclusive(2)])), ["x-a", "x-a", "x-b", "x-b"]);
    assert.equal((await place([cluster, exclusive(3)])).unplaced[0].code, "cannot-fit");
  });

  test("a running group keeps its rack from later ones", async () => {
    const labels = { "leaderworkerset.sigs.k8s.io/name": "llm", "leaderworkerset.sigs.k8s.io/group-index": "2" };
    const result = await place([
      cluster,
      lws(3, { size: 1 }, { "leaderworkerset.sigs.k8s.io/exclusive-topology": RACK }),
      pod("llm-2", { ...running, labels }),
    ]);
    assert.deepEqual(nodesOf(result), { "llm-0": "x-b-0", "llm-1": null });
    assert.match(result.unplaced[0].message, /in one example.com\/rack of its own, and none is free/);
  });

  test("so does a running Job whose JobSet is not in the input", async () => {
    const tenant = pod("old", { ...running, namespace: "other", labels: { "jobset.sigs.k8s.io/job-key": "3f9a" } });
    assert.deepEqual(racksOf(await place([cluster, tenant, exclusive(1)])), ["x-b", "x-b"]);
  });

  test("a LeaderWorkerSet's leader joins the first subgroup", async () => {
    const set = lws(
      1,
      { size: 5, subGroupPolicy: { subGroupSize: 2 } },
      { "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology": RACK },
    );
    assert.deepEqual(racksOf(await place([cluster, set])), ["x-a", "x-a", "x-a", "x-b", "x-b"]);
  });
});
