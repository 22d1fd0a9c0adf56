// Kueue's flavors and priority classes.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { explain, nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { GATE, GPU, HOST, job, node, object, pod, replicated } from "./support/objects.js";

const kueue = (kind, name, fields) => object("kueue.x-k8s.io/v1beta2", kind, name, fields);
const QUEUED = { "kueue.x-k8s.io/queue-name": "team" };
const labelled = (workload, labels) => ({ ...workload, metadata: { ...workload.metadata, labels } });

describe("a flavor", () => {
  const reserved = { key: "reserved", effect: "NoSchedule" };
  const tolerations = [{ key: "reserved", operator: "Exists" }];
  const nodes = [
    node("a", { has: { gpu: 1 }, labels: { model: "a" } }),
    node("b", { has: { gpu: 1 }, labels: { model: "b" } }),
    node("c", { has: { gpu: 1 }, labels: { model: "c" }, spec: { taints: [reserved] } }),
  ];
  const FLAVORS = {
    a: { nodeLabels: { model: "a" } },
    b: { nodeLabels: { model: "b" } },
    c: { nodeLabels: { model: "c" }, nodeTaints: [reserved] },
    tolerant: { nodeLabels: { model: "c" }, nodeTaints: [reserved], tolerations },
    racked: { nodeLabels: { model: "b" }, topologyName: "default" },
  };
  const queues = (names, coveredResources = [GPU], more = {}) => [
    Object.entries(FLAVORS).map(([name, spec]) => kueue("ResourceFlavor", name, { spec })),
    kueue("ClusterQueue", "all", {
      spec: {
        namespaceSelector: {},
        resourceGroups: [{ coveredResources, flavors: names.map((name) => ({ name })) }],
        ...more,
      },
    }),
    kueue("LocalQueue", "team", { spec: { clusterQueue: "all" } }),
  ];
  const queued = (fields) => labelled(job("w", 1, fields), QUEUED);
  const requiring = (...matchExpressions) => ({
    affinity: {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } },
    },
  });
  const stored = (workload) => ({ ...workload, metadata: { ...workload.metadata, uid: "1" } });
  const onOneHost = { annotations: { "kueue.x-k8s.io/podset-required-topology": HOST } };
  const atKueuesGate = { labels: QUEUED, schedulingGates: [{ name: "kueue.x-k8s.io/admission" }] };

  const CASES = [
    ["gives its node labels, if it is the first", ["b", "a"], queued(), "b"],
    ["gives its tolerations", ["tolerant", "a"], queued(), "c"],
    ["is skipped for a taint", ["c", "b"], queued(), "b"],
    ["unless the pod tolerates that", ["c", "b"], queued({ tolerations }), "c"],
    ["is skipped for a node selector", ["a", "b"], queued({ nodeSelector: { model: "b" } }), "b"],
    [
      "is skipped for an affinity",
      ["a", "b"],
      queued(requiring({ key: "model", operator: "NotIn", values: ["a"] })),
      "b",
    ],
    ["but not for one about other labels", ["b", "a"], queued(requiring({ key: HOST, operator: "Exists" })), "b"],
    ["needs a topology for a pod set that names a level", ["a", "racked"], queued(onOneHost), "b"],
    ["is not given for resources that it does not cover", ["b"], queued({ wants: { cpu: 1 } }), "a"],
    ["is not given to work outside the queue", ["b"], job("w", 1), "a"],
    ["is not given again to a Job that has been admitted", ["b"], stored(queued()), "a"],
    ["is given to a stored Job that is suspended", ["b"], stored(queued({ spec: { suspend: true } })), "b"],
    ["is given to a Deployment's pods", ["b"], labelled(replicated("Deployment", "w", 1), QUEUED), "b"],
    ["is given to a stored pod at Kueue's gate", ["b"], stored(pod("w-0", atKueuesGate)), "b"],
    ["but not to one that is past it", ["b"], stored(pod("w-0", { labels: QUEUED })), "a"],
  ];
  for (const [name, flavors, workload, wanted] of CASES)
    test(name, async () =>
      assert.deepEqual(nodesOf(await place([nodes, queues(flavors), workload])), { "w-0": wanted }),
    );

  test("that none suits is explained", async () => {
    const { unplaced } = await explain("w", [nodes, queues(["c", "a"]), queued({ nodeSelector: { model: "b" } })]);
    assert.match(
      unplaced[0].message,
      /no flavor of ClusterQueue all: c has the untolerated taint reserved; a contradicts/,
    );
  });

  const WARNINGS = [
    ["a resource without one", queues(["a"], ["cpu"]), /does not cover nvidia.com\/gpu/],
    ["an admission check", queues(["a"], [GPU], { admissionChecks: ["c"] }), /has AdmissionChecks/],
    [
      "one in a strategy",
      queues(["a"], [GPU], { admissionChecksStrategy: { admissionChecks: [{ name: "c" }] } }),
      /has AdmissionChecks/,
    ],
    ["a flavor that is missing", queues(["d"]), /ResourceFlavor d is not in the input/],
    ["a queue that is missing", [], /LocalQueue default\/team is not in the input/],
  ];
  for (const [name, objects, wanted] of WARNINGS)
    test(`${name} draws a warning`, async () =>
      assert.match((await place([nodes, objects, queued()])).warnings.join(), wanted));
});

describe("a WorkloadPriorityClass", () => {
  const cluster = [node("n", { has: { gpu: 1 } }), kueue("WorkloadPriorityClass", "high", { value: 100 })];
  const HIGH = { ...QUEUED, "kueue.x-k8s.io/priority-class": "high" };
  const high = labelled(job("w", 1), HIGH);
  const ofJob = pod("w-0", { ...GATE, metadata: { ownerReferences: [{ kind: "Job", name: "w" }] } });
  const CASES = [
    ["puts a later Job first", [pod("first", { priority: 50 }), high], "w-0"],
    ["also when its pods exist", [pod("first"), high, ofJob], "w-0"],
    ["puts a later pod first", [pod("first"), pod("w-0", { labels: HIGH })], "w-0"],
    [
      "replaces a higher priority too",
      [labelled(job("w", 1, { priority: 900 }), HIGH), pod("other", { priority: 200 })],
      "other",
    ],
  ];
  for (const [name, objects, winner] of CASES)
    test(name, async () => assert.equal(nodesOf(await place([cluster, objects]))[winner], "n"));

  test("orders the service's queue too", async () => {
    const { reserve } = await serviceOn([cluster, high]);
    assert.deepEqual(nodesOf(await reserve([pod("first"), ofJob])), { "w-0": "n", first: null });
  });

  test("gives no right to preempt", async () => {
    const { evictions } = await place([cluster, pod("old", { nodeName: "n", priority: 50 }), high], { preempt: true });
    assert.deepEqual(evictions, []);
  });

  test("that is missing draws a warning", async () =>
    assert.match((await place([cluster[0], high])).warnings.join(), /WorkloadPriorityClass high is not in the input/));
});
