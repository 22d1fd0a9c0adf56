import assert from "node:assert/strict";
import { test } from "node:test";
import { capacity, explain, nodesOf, place, waitingOf } from "./support/engine.js";
import {
  disruptionBudget,
  gang,
  HOST,
  node,
  pod,
  pods,
  quota,
  RACK,
  racks,
  range,
  zoneReport,
} from "./support/objects.js";

const gpus = (gpu, fields) => ({ wants: { gpu }, ...fields });
const running = (name, nodeName, gpu = 1, fields = {}) => pod(name, gpus(gpu, { nodeName, ...fields }));
const since = (hour) => ({ status: { phase: "Running", startTime: `2026-06-01T${hour}:00:00Z` } });
const urgent = (gpu, fields) => pod("urgent", gpus(gpu, { priority: 10, ...fields }));
const host = (gpu, name = "n") => node(name, { has: { gpu } });
const bound = (objects, nodeName) =>
  objects.map((one) => (one.kind === "Pod" ? { ...one, spec: { ...one.spec, nodeName } } : one));
const inZone = (zone) => ({
  annotations: { "topofit.io/placement": JSON.stringify({ version: 1, numa: { main: [zone] } }) },
});
const fullZones = [
  host(4),
  zoneReport(
    "n",
    range(2, () => ({ gpu: [2, 0] })),
  ),
];

const quotas = [
  [
    "a gang is charged at once",
    [quota("default", { gpu: 8 }, { gpu: 3 }), gang("g", 4)],
    /needs 4 nvidia.com\/gpu, and ElasticQuota default\/quota is short by 1: its max is 3, of which 0/,
  ],
  [
    "only unused guarantees can be borrowed",
    [
      quota("default", { gpu: 1 }),
      quota("b", { gpu: 2 }),
      running("old", "n", 1, { namespace: "b" }),
      pod("p", gpus(3)),
    ],
    /short by 1: it can borrow only unused guarantees, and all quotas' min add up to 3, of which 1/,
  ],
  [
    "CPU that a max leaves out is zero",
    [quota("default", { gpu: 1, cpu: 1 }, { gpu: 1 }), pod("p", { wants: { cpu: 1 } })],
    /its max is 0/,
  ],
];
for (const [name, objects, message] of quotas) {
  test(`quota: ${name}`, async () => {
    const { placements, unplaced } = await place([host(16), objects]);
    assert.deepEqual(placements, []);
    assert.equal(unplaced[0].code, "over-quota");
    assert.match(unplaced[0].message, message);
  });
}

test("quota: a gang gets as many further members as it allows, and other namespaces are not limited", async () => {
  const objects = [
    host(16),
    quota("default", { gpu: 3 }),
    gang("g", 5, { min: 2 }),
    pod("free", gpus(8, { namespace: "b" })),
  ];
  assert.deepEqual(waitingOf(await place(objects)), ["g-3", "g-4"]);
});

test("quota: explain and capacity name it", async () => {
  const objects = [host(16), quota("default", { gpu: 5 }), gang("g", 2), pod("large", gpus(6))];
  const { verdict, unplaced } = await explain("large", objects);
  assert.equal(verdict, "over-quota");
  assert.match(unplaced[0].message, /ElasticQuota default\/quota is short by/);
  assert.deepEqual(
    (await capacity(objects)).workloads.map(({ copies }) => copies),
    [2, 0],
  );
});

const preemptions = [
  [
    "the lowest priority goes",
    [host(2), running("low", "n"), running("high", "n", 1, { priority: 5 }), urgent(1)],
    ["low"],
  ],
  [
    "then the least work",
    [
      host(3),
      running("a", "n", 1, since("01")),
      running("b", "n", 1, since("09")),
      running("c", "n", 1, since("05")),
      urgent(1),
    ],
    ["b"],
  ],
  ["nobody of equal priority", [host(1), running("peer", "n", 1, { priority: 10 }), urgent(1)], []],
  [
    "nobody for a pod that never preempts",
    [host(1), running("low", "n"), urgent(1, { preemptionPolicy: "Never" })],
    [],
  ],
  [
    "nobody if that is not enough",
    [host(2), running("low", "n"), running("top", "n", 1, { priority: 99 }), urgent(2)],
    [],
  ],
  [
    "no DaemonSet pod",
    [
      host(1),
      running("agent", "n", 1, { metadata: { ownerReferences: [{ kind: "DaemonSet", name: "d", controller: true }] } }),
      urgent(1),
    ],
    [],
  ],
  [
    "nobody whom a budget protects",
    [
      host(2),
      disruptionBudget({ app: "db" }, { minAvailable: "100%" }),
      running("db", "n", 1, { labels: { app: "db" } }),
      running("other", "n", 1, { priority: 5 }),
      urgent(1),
    ],
    ["other"],
  ],
  [
    "an extra before a gang is broken",
    [host(5), bound(gang("rigid", 2), "n"), bound(gang("elastic", 3, { min: 2 }), "n"), urgent(1)],
    ["elastic-2"],
  ],
  [
    "a gang below its minimum goes whole",
    [host(3), bound(gang("rigid", 3), "n"), urgent(1)],
    ["rigid-0", "rigid-1", "rigid-2"],
  ],
  [
    "a pod that repels",
    [
      host(8),
      running("rival", "n", 1, { labels: { app: "x" } }),
      running("other", "n"),
      urgent(1, {
        affinity: {
          podAntiAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [
              { topologyKey: HOST, labelSelector: { matchLabels: { app: "x" } } },
            ],
          },
        },
      }),
    ],
    ["rival"],
  ],
  [
    "the rack that loses least",
    [
      racks({ x: { a: [1, 1], b: [1, 1] } }),
      running("a0", "x-a-0"),
      running("a1", "x-a-1"),
      running("b0", "x-b-0"),
      gang("urgent", 2, { priority: 10, required: RACK }),
    ],
    ["b0"],
  ],
  [
    "a borrower, whatever its priority",
    [
      host(2),
      quota("default", { gpu: 1 }),
      quota("b", { gpu: 1 }),
      running("own", "n", 1, { namespace: "b", priority: 99 }),
      running("borrowed", "n", 1, { namespace: "b", priority: 98 }),
      pod("urgent"),
    ],
    ["b/borrowed"],
  ],
  [
    "two that annotations put in one zone",
    [
      fullZones,
      range(4, (index) => running(`p${index}`, "n", 1, { priority: index, ...inZone(index % 2) })),
      urgent(2),
    ],
    ["p0", "p2"],
  ],
  [
    "three of four whose zones are unknown",
    [fullZones, range(4, (index) => running(`p${index}`, "n", 1, { priority: index })), urgent(2)],
    ["p0", "p1", "p2"],
  ],
];
for (const [name, objects, victims] of preemptions) {
  test(`preemption: ${name}`, async () => {
    const { evictions, unplaced } = await place(objects, { preempt: true });
    assert.deepEqual(evictions.map(({ pod }) => pod.replace("default/", "")).sort(), victims);
    assert.equal(unplaced.length === 0, victims.length > 0);
    assert.deepEqual((await place(objects)).evictions, []);
  });
}

test("preemption: a queue takes one zone after the other", async () => {
  const old = range(2, (index) => running(`old-${index}`, "n", 2, { priority: index, ...inZone(index) }));
  const result = await place([fullZones, old, pods("new", 2, gpus(2, { priority: 10 }))], { preempt: true });
  assert.deepEqual(nodesOf(result), { "new-0": "n", "new-1": "n" });
});

test("preemption: no zone is freed that would draw a pod of an earlier turn away from its own", async () => {
  const zones = [host(8), zoneReport("n", [{ gpu: [4, 0] }, { gpu: [4, 2] }])];
  const old = [running("low", "n", 4), running("top", "n", 2, { priority: 99 })];
  const result = await place([zones, old, pod("first", gpus(2, { priority: 20 })), urgent(4)], { preempt: true });
  assert.deepEqual([nodesOf(result), result.evictions], [{ first: "n", urgent: null }, []]);
});

const nominee = (priority, gpu = 1) =>
  pod("nominee", { priority, wants: { gpu }, status: { phase: "Pending", nominatedNodeName: "n" } });
const nominations = [
  ["is kept from an earlier pod of equal priority", [pod("a"), pod("b"), nominee(0)], ["b"]],
  [
    "is kept from a lower priority while the pod does not fit yet",
    [nominee(5, 2), pod("on", { nodeName: "n" }), pod("a")],
    ["a", "nominee"],
  ],
  ["yields to a higher priority", [nominee(0, 2), pod("a", { priority: 1 })], ["nominee"]],
  ["is not charged twice once its pod is placed", [nominee(5), pod("a")], []],
];
for (const [name, objects, waiting] of nominations) {
  test(`a nominated pod's room ${name}`, async () =>
    assert.deepEqual(waitingOf(await place([node("n", { has: { gpu: 2 } }), objects])), waiting));
}
