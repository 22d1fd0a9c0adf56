// What admission and controllers do to a pod before any scheduler sees it, and what a running pod holds.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { explain, loadOf, nodesOf, place, snapshotOf } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import {
  burstable,
  GPU,
  HOST,
  job,
  node,
  object,
  pod,
  RACK,
  racks,
  replicated,
  zoneReport,
} from "./support/objects.js";

const TERMINATING = { deletionTimestamp: "2026-05-01T10:00:30Z" };
const withResources = (...all) => ({ containers: all.map((resources, index) => ({ name: `c${index}`, resources })) });

describe("a LimitRange", () => {
  const limitRange = (limit, namespace) =>
    object("v1", "LimitRange", "limits", { namespace, spec: { limits: [{ type: "Container", ...limit }] } });
  const cpu = (amount) => ({ cpu: amount });
  const defaults = { default: cpu(8), defaultRequest: cpu(4) };
  const requestOf = (...objects) => snapshotOf([node("n"), objects]).queue[0].first.shape.requests.get("cpu");

  const DEFAULTS = [
    ["gives its default request", defaults, withResources({}), 4000],
    ["gives it to each container", defaults, withResources({}, {}), 8000],
    [
      "gives it to init containers",
      defaults,
      { ...withResources({ requests: cpu(1) }), initContainers: [{ name: "i" }] },
      4000,
    ],
    ["yields to a container's own limit", defaults, withResources({ limits: cpu(6) }), 6000],
    [
      "yields to a request for the whole pod",
      defaults,
      { ...withResources({}), resources: { requests: cpu(5) } },
      5000,
    ],
    ["falls back to its default limit", { default: cpu(8), min: cpu(1) }, withResources({}), 8000],
    ["then to its maximum", { max: cpu(9), min: cpu(1) }, withResources({}), 9000],
    ["then to its minimum", { min: cpu(1) }, withResources({}), 1000],
    ["leaves a stored pod alone", defaults, { ...withResources({}), metadata: { uid: "1" } }, undefined],
    ["leaves other namespaces alone", defaults, { ...withResources({}), namespace: "other" }, undefined],
  ];
  for (const [name, limit, fields, wanted] of DEFAULTS)
    test(name, () => assert.equal(requestOf(limitRange(limit), pod("p", fields)), wanted));

  const REFUSALS = [
    ["a request above the default limit", defaults, [{ requests: cpu(9) }], /above the default limit/],
    ["a container above the maximum", { max: cpu(2) }, [{ limits: cpu(3) }], /container c0 is above the cpu maximum/],
    ["a container below the minimum", { min: cpu(2) }, [{ limits: cpu(1) }], /below the cpu minimum/],
    ["too high a ratio", { maxLimitRequestRatio: cpu(1.5) }, [{ requests: cpu(1), limits: cpu(2) }], /Ratio/],
    [
      "a pod above the maximum",
      { type: "Pod", max: cpu(3) },
      [{ limits: cpu(2) }, { limits: cpu(2) }],
      /the pod is above/,
    ],
  ];
  for (const [name, limit, resources, cause] of REFUSALS) {
    test(`refuses ${name}`, async () => {
      const { verdict, unplaced } = await explain("p", [
        node("n"),
        limitRange(limit),
        pod("p", withResources(...resources)),
      ]);
      assert.equal(verdict, "unsupported");
      assert.match(unplaced[0].message, cause);
    });
  }

  test("can make a pod Guaranteed, and so aligned", async () => {
    const zones = zoneReport("n", [cpu(4), cpu(4)]);
    const objects = [node("n"), zones, limitRange({ default: { cpu: 6, memory: "1Gi" } }), pod("p", withResources({}))];
    assert.match((await place(objects)).unplaced[0].message, /cannot align/);
  });

  test("holds in the service too", async () => {
    const { fits, push } = await serviceOn([node("n", { has: cpu(3) })]);
    assert.ok(await fits(pod("p", withResources({}))));
    await push(limitRange(defaults));
    assert.ok(!(await fits(pod("p", withResources({})))));
  });
});

describe("a taint that is named after a resource", () => {
  const GKE = { "cloud.google.com/gke-nodepool": "pool" };
  const CASES = [
    ["is tolerated on GKE by a pod that requests it", GKE, "NoSchedule", {}, "n"],
    [
      "or whose init container does",
      GKE,
      "NoSchedule",
      { wants: {}, initContainers: [burstable("i", { gpu: 1 })] },
      "n",
    ],
    ["but not by another", GKE, "NoSchedule", { wants: { cpu: 1 } }, null],
    ["nor by one that is stored without the toleration", GKE, "NoSchedule", { metadata: { uid: "1" } }, null],
    ["nor with another effect", GKE, "NoExecute", {}, null],
    ["nor elsewhere", {}, "NoSchedule", {}, null],
  ];
  for (const [name, labels, effect, fields, wanted] of CASES) {
    test(name, async () => {
      const tainted = node("n", {
        has: { gpu: 1 },
        labels,
        spec: { taints: [{ key: GPU, value: "present", effect }] },
      });
      assert.deepEqual(nodesOf(await place([tainted, pod("p", fields)])), { p: wanted });
    });
  }
});

describe("a running pod of 4 CPUs that is being resized", () => {
  const pending = (reason) => ({ conditions: [{ type: "PodResizePending", status: "True", reason }] });
  const CASES = [
    ["holds the new size while that is deferred", 12, pending("Deferred"), 4],
    ["holds the old size if the new is infeasible", 12, pending("Infeasible"), 12],
    ["also where an older kubelet says so", 12, { resize: "Infeasible" }, 12],
    ["holds the old size while it shrinks", 2, {}, 12],
  ];
  for (const [name, cpu, status, left] of CASES) {
    test(name, async () => {
      const containerStatuses = [{ name: "main", allocatedResources: { cpu: 4 }, resources: { requests: { cpu: 4 } } }];
      const resized = pod("r", { wants: { cpu }, nodeName: "n", status: { ...status, containerStatuses } });
      const cluster = [node("n", { has: { cpu: 16 } }), resized];
      assert.deepEqual(loadOf(await place([cluster, job("j", 16, { wants: { cpu: 1 } })])), { n: left });
      const { fits } = await serviceOn(cluster);
      const fitting = (cpu) => fits(pod("p", { wants: { cpu } }));
      assert.deepEqual([await fitting(left), await fitting(left + 1)], [true, false]);
    });
  }
});

describe("the pods of a revision that repels only itself", () => {
  const KINDS = [
    ["Deployment", "pod-template-hash", { kind: "ReplicaSet", name: "web-6f7c" }],
    ["StatefulSet", "controller-revision-hash", { kind: "StatefulSet", name: "web" }],
  ];
  const CASES = [
    ["keep away from a pod of their template", "example.com/app", {}, 0],
    ["also while that is being deleted", "example.com/app", TERMINATING, 0],
    ["may join a pod of an older template", "example.com/old", {}, 1],
    ["and keep away from each other", "example.com/old", TERMINATING, 1],
  ];
  for (const [kind, key, owner] of KINDS) {
    const term = { topologyKey: HOST, labelSelector: { matchLabels: { app: "web" } }, matchLabelKeys: [key] };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    for (const [name, image, metadata, placed] of CASES) {
      test(`of a ${kind} ${name}`, async () => {
        const labels = { app: "web", [key]: "6f7c" };
        const old = pod("web-old", {
          affinity,
          labels,
          nodeName: "n",
          metadata: { ...metadata, ownerReferences: [owner] },
        });
        old.spec.containers[0].image = image;
        const result = await place([node("n", { has: { gpu: 8 } }), old, replicated(kind, "web", 2, { affinity })]);
        assert.equal(result.placements.length, placed);
      });
    }
  }
});

describe("a Job's pod that is being deleted", () => {
  const labels = { "batch.kubernetes.io/job-name": "j", "batch.kubernetes.io/job-completion-index": "0" };
  const leaving = (phase) => pod("j-0-x7k", { labels, nodeName: "x-a-0", metadata: TERMINATING, status: { phase } });
  const onlyFailed = { podReplacementPolicy: "Failed" };
  const CASES = [
    ["is replaced at once by default", {}, "Running", { "j-0": "x-a-0", "j-1": "x-a-0" }],
    ["keeps its index under the policy Failed", { spec: onlyFailed }, "Running", { "j-1": "x-a-0" }],
    ["which a podFailurePolicy implies", { spec: { podFailurePolicy: { rules: [] } } }, "Running", { "j-1": "x-a-0" }],
    ["until it has failed", { spec: onlyFailed }, "Failed", { "j-0": "x-a-0", "j-1": "x-a-0" }],
    ["and the rest of a gang waits for that", { spec: onlyFailed, required: RACK }, "Running", { "j-1": null }],
  ];
  for (const [name, fields, phase, wanted] of CASES) {
    test(name, async () =>
      assert.deepEqual(nodesOf(await place([racks({ x: { a: [8] } }), leaving(phase), job("j", 2, fields)])), wanted),
    );
  }
});

describe("what is not judged draws a warning", () => {
  const labelled = node("n", { has: { gpu: 1 }, labels: { [RACK]: "a" } });
  const packed = { annotations: { "kueue.x-k8s.io/podset-unconstrained-topology": "true" } };
  const podLevel = pod("p", { resources: { limits: { cpu: 2, memory: "1Gi" } } });
  const CASES = [
    ["a level, where none are known", [labelled, job("j", 1, { required: RACK })], /^No levels are known.*default\/j$/],
    ["packing, where no levels are known", [labelled, job("j", 1, packed)], /^No levels are known.*default\/j$/],
    ["but not a known level", [racks({ x: { a: [1] } }), job("j", 1, { required: RACK })], /^$/],
    [
      "pod-level resources, beside zones",
      [labelled, zoneReport("n", [{ gpu: 1 }]), podLevel],
      /pod-level.*default\/p$/,
    ],
    ["but not without zones", [labelled, podLevel], /^$/],
  ];
  for (const [name, objects, wanted] of CASES)
    test(name, async () => assert.match((await place(objects)).warnings.join(), wanted));
});
