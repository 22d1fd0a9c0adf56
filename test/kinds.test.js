// The kinds in the table of roles: what a dry run makes of them, and what the webhook does to them.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Field } from "../dist/formats/field.js";
import { readKindRows } from "../dist/formats/workloads/configured.js";
import { suspensionPatch, topmostOwner } from "../dist/formats/workloads/suspension.js";
import { rowOf } from "../dist/formats/workloads/table.js";
import { optIn } from "../dist/operator/webhook/opt-in.js";
import { nodesOf, place, snapshotOf } from "./support/engine.js";
import { job, object, pod, racks, range, template } from "./support/objects.js";
import {
  IN_RACK,
  jobSet,
  kubeflowPods,
  mpiJob,
  ownedBy,
  pytorchJob,
  rayCluster,
  SPARK,
  sparkApplication,
  workload,
} from "./support/workloads.js";

const cluster = racks({ x: { a: [1, 1], b: [1, 1, 1] } });
const ray = (kind, spec, fields) => workload("ray.io/v1", kind, spec, fields);
const volcanoJob = (spec) => workload("batch.volcano.sh/v1alpha1", "Job", spec);
const task = (name, replicas, fields) => ({ name, replicas, template: template(), ...fields });
const trainJob = (spec) =>
  workload("trainer.kubeflow.org/v1alpha1", "TrainJob", { runtimeRef: { name: "r" }, ...spec });
const appWrapper = (...components) => workload("workload.codeflare.dev/v1beta2", "AppWrapper", { components });
const cronJob = (fields) => workload("batch/v1", "CronJob", { jobTemplate: { spec: job("any", 3).spec } }, fields);
const step = (name, isTrainer) => ({
  name,
  template: {
    metadata: { labels: isTrainer ? { "trainer.kubeflow.org/trainjob-ancestor-step": "trainer" } : {} },
    spec: { template: { spec: { containers: [{ name: "node" }] } } },
  },
});
const runtime = (mlPolicy, ...replicatedJobs) =>
  object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "r", {
    spec: { mlPolicy, template: { spec: { replicatedJobs } } },
  });
const trainer = (numNodes) => ({ trainer: { numNodes, resourcesPerNode: { limits: { "nvidia.com/gpu": 1 } } } });
const stored = (one, fields) => ({ ...one, ...fields, metadata: { ...one.metadata, uid: one.kind } });
const elastic = { elasticPolicy: { minReplicas: 2, maxReplicas: 9 } };
const autoscaled = { enableInTreeAutoscaling: true };

/** A name, the objects, the pods that start and those that wait. */
const CASES = [
  ["a PyTorchJob waits whole", pytorchJob({ Master: 1, Worker: 3 }), "", "master-0 worker-0 worker-1 worker-2"],
  [
    "an elastic one starts its master and first workers",
    pytorchJob({ Master: 1, Worker: 3 }, elastic),
    "master-0 worker-0 worker-1",
    "worker-2",
  ],
  [
    "minAvailable outranks the elastic policy",
    pytorchJob({ Worker: 4 }, { ...elastic, runPolicy: { schedulingPolicy: { minAvailable: 4 } } }),
    "",
    "worker-0 worker-1 worker-2 worker-3",
  ],
  [
    "one that has succeeded makes no pods",
    stored(pytorchJob({ Worker: 1 }), { status: { conditions: [{ type: "Succeeded", status: "True" }] } }),
    "",
    "",
  ],
  [
    "nor does a worker that has",
    [
      stored(pytorchJob({ Worker: 2 })),
      kubeflowPods(pytorchJob({}), "worker", 1, { nodeName: "x-a-0", status: { phase: "Succeeded" } }),
    ],
    "worker-1",
    "",
  ],
  [
    "an MPIJob's launcher Job is not expanded again",
    [mpiJob(2), job("w-launcher", 1)],
    "launcher-0 worker-0 worker-1",
    "",
  ],
  [
    "a Ray group is clamped to its maximum",
    ray("RayCluster", rayCluster({ replicas: 9, maxReplicas: 1 })),
    "gpu-0 head-0",
    "",
  ],
  ["a suspended group has no pods", ray("RayCluster", rayCluster({ replicas: 9, suspend: true })), "head-0", ""],
  [
    "an autoscaled group starts whole replicas",
    ray("RayService", { rayClusterConfig: rayCluster({ replicas: 2, minReplicas: 1, numOfHosts: 2 }, autoscaled) }),
    "gpu-0 gpu-1 head-0",
    "gpu-2 gpu-3",
  ],
  [
    "a RayJob in HTTPMode has no submitter",
    ray("RayJob", { submissionMode: "HTTPMode", rayClusterSpec: rayCluster() }),
    "head-0",
    "",
  ],
  ["one that borrows a cluster has nothing else", ray("RayJob", { clusterSelector: { a: "b" } }), "submitter-0", ""],
  [
    "a RayJob takes its sizes from its cluster",
    [
      stored(ray("RayJob", { rayClusterSpec: rayCluster({ replicas: 1 }) })),
      ray("RayCluster", rayCluster({ replicas: 2 }), { name: "w-abcde", metadata: ownedBy(ray("RayJob")) }),
    ],
    "gpu-0 gpu-1 head-0 submitter-0",
    "",
  ],
  [
    "a Volcano task starts whole partitions",
    volcanoJob({ tasks: [task("t", 4, { partitionPolicy: { partitionSize: 2, minPartitions: 1 } })] }),
    "t-0 t-1",
    "t-2 t-3",
  ],
  [
    "a Volcano Job's own minimum overrules its tasks'",
    volcanoJob({ minAvailable: 1, tasks: [task(undefined, 4)] }),
    "default0-0 default0-1 default0-2",
    "default0-3",
  ],
  [
    "a TrainJob falls back on its runtime's nodes",
    [trainJob(), runtime({ numNodes: 2 }, step("node", true))],
    "node-0-0 node-0-1",
    "",
  ],
  [
    "under MPI its launcher may be one of the nodes",
    [trainJob(trainer(3)), runtime({ mpi: { runLauncherAsNode: true } }, step("node"), step("launcher", true))],
    "launcher-0-0 node-0-0 node-0-1",
    "",
  ],
  [
    "its patches bind its pods",
    [
      trainJob({ podTemplateOverrides: [{ targetJobs: [{ name: "node" }], spec: { nodeSelector: { no: "node" } } }] }),
      runtime({}, step("node", true)),
    ],
    "",
    "node-0-0",
  ],
  ["a CronJob is one run", cronJob(), "0 1 2", ""],
  ["a stored one is left to its Jobs", stored(cronJob()), "", ""],
  [
    "an AppWrapper waits for its bare pods and declared pod sets",
    appWrapper(
      { template: pod("w-lone") },
      {
        template: object("example.com/v1", "Own", "w-own", { spec: { template: template() } }),
        podSets: [{ path: "template.spec.template", replicas: 3 }],
      },
    ),
    "",
    "lone own-0 own-1 own-2",
  ],
  ["a configured kind is a gang", sparkApplication(2), "driver-0 executor-0 executor-1", ""],
];

for (const [name, objects, placed, waiting] of CASES) {
  test(name, async () => {
    const result = await place([cluster, objects], { kinds: [SPARK] });
    const namesOf = (pods) =>
      pods
        .map(({ pod }) => pod.replace("default/w-", ""))
        .sort()
        .join(" ");
    assert.deepEqual([namesOf(result.placements), namesOf(result.unplaced), result.warnings], [placed, waiting, []]);
    assert.ok(new Set(result.placements.map(({ node }) => node.slice(0, 3))).size <= 1);
  });
}

test("ranks follow the nodes", async () => {
  const nodes = nodesOf(await place([racks({ x: { a: [2, 2] } }), pytorchJob({ Worker: 4 })]));
  assert.deepEqual(
    range(4, (index) => nodes[`w-worker-${index}`]),
    ["x-a-0", "x-a-0", "x-a-1", "x-a-1"],
  );
});

test("beside a master, PyTorch workers are not Guaranteed", () => {
  const { queue } = snapshotOf([
    cluster,
    pytorchJob({ Master: 1, Worker: 1 }, {}, { wants: { cpu: 1, memory: "1Gi" } }),
  ]);
  assert.deepEqual(
    queue[0].pending.map(({ shape }) => shape.exclusive),
    [true, false],
  );
});

const MISTAKES = [
  [pytorchJob({}), /PyTorchJob default\/w: spec: no pods are described/],
  [pytorchJob({ Worker: "many" }), /pytorchReplicaSpecs.Worker.replicas: expected a whole number/],
  [trainJob(), /ClusterTrainingRuntime r is not in the input/],
  [volcanoJob({ tasks: [task("t", 1), task("t", 1)] }), /two roles are named t/],
  [ray("RayCluster", rayCluster({ replicas: 2 ** 30, numOfHosts: 4 })), /more than the limit/],
];
for (const [given, message] of MISTAKES)
  test(`a mistake is named: ${message.source}`, () => assert.rejects(place([cluster, given]), message));

describe("a configured kind is refused", () => {
  const [driver] = SPARK.roles;
  const ROWS = [
    [{ group: "ray.io", kind: "RayJob" }, /RayJob is built in/],
    [{ roles: [] }, /at least one role/],
    [{ roles: [{ ...driver, template: ".spec | .x" }] }, /roles\[0\].template: expected a path/],
    [{ roles: [driver, { name: "other", template: "spec.x" }] }, /roles\[1\].roleLabels/],
    [{ suspend: "spec.jobs[0].suspend" }, /suspend: expected a path that goes through no list/],
    [{ plurl: "x" }, /plurl/],
  ];
  for (const [change, message] of ROWS)
    test(message.source, () => assert.throws(() => readKindRows(new Field([{ ...SPARK, ...change }])), message));
});

describe("the webhook", () => {
  const admitted = (given) => {
    const copy = JSON.parse(JSON.stringify(given));
    optIn({ kind: copy.kind, object: new Field(copy) }, [], [SPARK]);
    return copy;
  };
  const lws = { startupPolicy: "LeaderReady", leaderWorkerTemplate: { workerTemplate: template() } };
  const GATED = [
    [pytorchJob({ Master: 1, Worker: 2 }), 2],
    [mpiJob(2), 2],
    [ray("RayJob", { rayClusterSpec: rayCluster() }), 3],
    [ray("RayService", { rayClusterConfig: rayCluster() }), 2],
    [volcanoJob({ tasks: [task("a", 1), task("b", 1)] }), 2],
    [cronJob(), 1],
    [
      jobSet([
        ["a", 1],
        ["b", 1, { dependsOn: [{ name: "a", status: "Ready" }] }],
      ]),
      2,
    ],
    [workload("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", lws), 1],
    [appWrapper({ template: pod("p") }, { template: mpiJob(1) }, { template: object("v1", "ConfigMap", "c") }), 3],
    [sparkApplication(1), 2],
  ];
  for (const [given, templates] of GATED) {
    test(`gates each template of ${given.kind} once`, () => {
      const text = JSON.stringify(admitted(admitted(given)));
      assert.deepEqual(
        [/"topofit.io\/placement"/g, /gang-of-owner/g].map((mark) => text.match(mark).length),
        [templates, templates],
      );
    });
  }

  test("gives a CronJob's level to its runs", () =>
    assert.deepEqual(admitted(cronJob()).spec.jobTemplate.metadata.annotations, IN_RACK));

  test("has a TrainJob's JobSet opt in", () => {
    const { labels, runtimePatches } = admitted(admitted(trainJob())).spec;
    const patched = runtimePatches.map(({ trainingRuntimeSpec }) => trainingRuntimeSpec.template.metadata.labels);
    assert.deepEqual(
      [labels, ...patched],
      range(2, () => ({ "topofit.io/managed": "true" })),
    );
  });
});

test("the topmost owner is suspended, but never a CronJob", () => {
  const topOf = (...chain) => {
    const owners = chain.map(({ apiVersion, kind }) => ({ apiVersion, kind, name: "w" }));
    const { row } = topmostOwner(owners[0], (_, owner) => owners[owners.indexOf(owner) + 1]);
    return [row.kind, suspensionPatch(row, new Field({}), true)];
  };
  assert.deepEqual(topOf(job("w", 1), mpiJob(1)), ["MPIJob", { spec: { runPolicy: { suspend: true } } }]);
  assert.deepEqual(topOf(job("w", 1), cronJob()), ["Job", { spec: { suspend: true } }]);
  assert.equal(rowOf("batch.volcano.sh/v1alpha1", "Job").suspend, undefined);
});
