import assert from "node:assert/strict";
import { test } from "node:test";
import { nodesOf, place } from "./support/engine.js";
import { burstable, container, gang, node, object, pod, range, sidecar, zoneReport } from "./support/objects.js";

const zone = (fields) => ({ cpu: 16, memory: "64Gi", gpu: 4, ...fields });
const machine = (zones, settings, name = "n") => [
  node(name, { has: { cpu: 1000, memory: "8Ti", gpu: 200, "hugepages-1Gi": "8Gi" } }),
  zoneReport(name, zones, settings),
];
const cpus = (cpu, more) => ({ cpu, memory: "1Gi", ...more });
const restricted = { policy: "restricted" };

/** What the last pod gets: its zones, or its refusal's only cause. */
async function outcome(objects, options) {
  const { placements, unplaced } = await place(objects, options);
  return unplaced.length > 0 ? unplaced.at(-1).causes[0].reason : placements.at(-1).numa;
}

const cases = [
  {
    name: "the lowest zone that fits wins",
    zones: [zone({ cpu: [16, 3] }), zone(), zone()],
    wants: cpus(4),
    want: { main: [1] },
  },
  {
    name: "zones do not add up",
    zones: [zone({ gpu: [4, 1] }), zone({ gpu: [4, 1] })],
    wants: { gpu: 2 },
    want: "cannot align container main",
  },
  {
    name: "under pod scope the refusal is the pod's",
    zones: [zone(), zone()],
    settings: { scope: "pod" },
    wants: { gpu: 5 },
    want: "cannot align pod",
  },
  { name: "a node of one zone reports it", zones: [zone()], wants: cpus(4), want: { main: [0] } },
  {
    name: "a Burstable pod without devices is not aligned",
    zones: [zone(), zone()],
    containers: [burstable("main", cpus(20))],
    want: undefined,
  },
  {
    name: "an init container pins the app to its zone",
    zones: [zone({ cpu: [16, 4] }), zone()],
    initContainers: [container("prep", cpus(2))],
    wants: cpus(8),
    want: "cannot align container main",
  },
  {
    name: "a sidecar does not",
    zones: [zone({ cpu: [16, 4] }), zone()],
    initContainers: [sidecar("proxy", cpus(2))],
    wants: cpus(8),
    want: { proxy: [0], main: [1] },
  },
  {
    name: "restricted spans zones when one could never do",
    zones: [zone(), zone()],
    settings: restricted,
    wants: { gpu: 6 },
    want: { main: [0, 1] },
  },
  {
    name: "restricted needs every resource equally wide",
    zones: [zone(), zone()],
    settings: restricted,
    wants: cpus(20),
    want: "cannot align container main",
  },
  {
    name: "34 zones, most of them empty, are judged",
    zones: range(34, (id) => (id === 1 || id === 33 ? { gpu: 2 } : {})),
    settings: restricted,
    wants: { gpu: 3 },
    want: { main: [1, 33] },
  },
  {
    name: "half of 16 zones is found among 12,870 masks",
    zones: range(16, (id) => ({ gpu: [1, id >> 3] })),
    settings: restricted,
    wants: { gpu: 8 },
    want: { main: range(8, (i) => 8 + i) },
  },
  {
    name: "masks beyond the limit are refused, not guessed",
    zones: range(64, (id) => ({ gpu: [1, id >> 5] })),
    settings: restricted,
    wants: { gpu: 32 },
    want: "node(s) had too many combinations of NUMA zones to judge",
  },
  {
    name: "an amount that no float holds fits to the byte",
    zones: [zone({ memory: ["64Gi", 20000000000] }), zone({ memory: ["64Gi", 20000000001] })],
    wants: { cpu: 1, memory: 20000000001 },
    want: { main: [1] },
  },
  {
    name: "pod-level resources leave only devices aligned",
    zones: [zone({ cpu: [16, 0] }), zone()],
    resources: { limits: cpus(8) },
    wants: cpus(8, { gpu: 1 }),
    want: { main: [0] },
  },
  {
    name: "CPU policy none gives no CPU hint",
    zones: [zone({ cpu: [16, 0] }), zone()],
    wants: cpus(4),
    options: { cpuManagerPolicy: "none" },
    want: { main: [0] },
  },
  {
    name: "memory policy none gives no memory hint",
    zones: [zone(), zone()],
    wants: { cpu: 4, memory: "100Gi" },
    options: { memoryManagerPolicy: "none" },
    want: { main: [0] },
  },
  {
    name: "memory policy static aligns huge pages though memory is hidden",
    zones: [{ cpu: 16 }, { cpu: 16, "hugepages-1Gi": "8Gi" }],
    wants: cpus(2, { "hugepages-1Gi": "2Gi" }),
    options: { memoryManagerPolicy: "static" },
    want: { main: [1] },
  },
  {
    name: "full-pcpus-only refuses half a core",
    zones: [zone()],
    wants: cpus(3),
    options: { fullPcpusOnly: true },
    want: "cannot give container main whole cores (full-pcpus-only)",
  },
  {
    name: "prefer-closest-numa-nodes picks the nearer pair",
    zones: [zone(), zone(), zone()],
    settings: {
      ...restricted,
      distances: [
        [10, 32, 12],
        [32, 10, 32],
        [12, 32, 10],
      ],
    },
    wants: { gpu: 8 },
    options: { preferClosestNumaNodes: true },
    want: { main: [0, 2] },
  },
];
for (const { name, zones, settings, options, want, ...fields } of cases) {
  test(name, async () => assert.deepEqual(await outcome([machine(zones, settings), pod("p", fields)], options), want));
}

test("a resident wider than a zone bars one-zone memory from the zones that it spans", async () => {
  const zones = [zone({ memory: ["64Gi", 0] }), zone({ memory: ["64Gi", "48Gi"] })];
  const resident = (memory) => pod("old", { nodeName: "n", wants: { cpu: "500m", memory } });
  assert.deepEqual(await outcome([machine(zones, restricted), resident("40Gi"), pod("p", { wants: cpus(2) })]), {
    main: [1],
  });
  assert.equal(
    await outcome([machine(zones, restricted), resident("80Gi"), pod("p", { wants: cpus(2) })]),
    "cannot align container main",
  );
});

test("after a device plugin has split a pod as it likes, only what fits any split is placed, with a warning", async () => {
  const result = await place([
    machine([zone(), zone()], restricted),
    [6, 2, 1].map((gpu) => pod(`p${gpu}`, { wants: { gpu } })),
  ]);
  assert.deepEqual(nodesOf(result), { p6: "n", p2: null, p1: "n" });
  assert.match(result.warnings.join(), /zones are an estimate for: default\/p1/);
});

const bestEffort = { policy: "best-effort" };
const fragmented = machine([zone({ gpu: [4, 1] }), zone({ gpu: [4, 1] })], bestEffort, "a");

test("under best-effort an aligned node wins, and a pod that is only admitted is marked so", async () => {
  const { placements } = await place([
    fragmented,
    machine([zone({ gpu: [4, 2] })], bestEffort, "b"),
    range(2, (i) => pod(`p${i}`, { wants: { gpu: 2 } })),
  ]);
  assert.deepEqual(placements, [
    { pod: "default/p0", node: "b", numa: { main: [0] }, alignment: "aligned" },
    { pod: "default/p1", node: "a", alignment: "admitted" },
  ]);
});

test("a gang takes the node where all of it is aligned, though another is tighter", async () => {
  const nodes = [
    machine([zone({ gpu: [4, 3] }), zone({ gpu: [4, 1] })], bestEffort, "a"),
    machine([zone(), zone()], bestEffort, "b"),
  ];
  assert.deepEqual(nodesOf(await place([nodes, gang("g", 2, { wants: { gpu: 2 } })])), { "g-0": "b", "g-1": "b" });
});

const legacy = [
  ["SingleNUMANodePodLevel", "cannot align pod"],
  ["SingleNUMANodeContainerLevel", { a: [0], b: [1] }],
  ["SingleNUMANode", { a: [0], b: [1] }],
  ["RestrictedPodLevel", { a: [0, 1], b: [0, 1] }],
  ["None", undefined],
];
for (const [policy, want] of legacy) {
  test(`v1alpha1 names its policy as ${policy}`, async () => {
    const [host, { zones }] = machine([zone(), zone()]);
    const report = object("topology.node.k8s.io/v1alpha1", "NodeResourceTopology", "n", {
      topologyPolicies: [policy],
      zones: zones.toReversed(),
    });
    assert.deepEqual(
      await outcome([host, report, pod("p", { containers: [container("a", { gpu: 3 }), container("b", { gpu: 3 })] })]),
      want,
    );
  });
}

const strategies = [
  ["most-allocated", {}, "tight"],
  ["least-allocated", {}, "roomy"],
  ["balanced-allocation", {}, "even"],
  ["most-allocated", { cpu: 0 }, "lopsided"],
];
for (const [strategy, weights, want] of strategies) {
  test(`${strategy} with weights ${JSON.stringify(weights)} judges the zone that the pod would get`, async () => {
    const offering = (name, cpu, gib) =>
      machine([zone({ cpu: [16, 0] }), zone({ cpu: [16, cpu], memory: ["64Gi", `${gib}Gi`] }), zone()], {}, name);
    const nodes = [
      offering("tight", 4, 20),
      offering("roomy", 16, 56),
      offering("even", 8, 32),
      offering("lopsided", 16, 16),
    ];
    assert.equal(
      nodesOf(await place([nodes, pod("p", { wants: { cpu: 4, memory: "16Gi" } })], { strategy, weights })).p,
      want,
    );
  });
}

test("least-numa-nodes takes the node where the pod spans fewer zones", async () => {
  const nodes = [machine([{ gpu: 2 }, { gpu: 2 }], restricted, "a"), machine([{ gpu: 8 }], restricted, "b")];
  const chosen = async (strategy) => nodesOf(await place([nodes, pod("p", { wants: { gpu: 4 } })], { strategy })).p;
  assert.deepEqual([await chosen("most-allocated"), await chosen("least-numa-nodes")], ["a", "b"]);
});

test("under full-pcpus-only, neither an init container's CPUs nor a reserved core's other thread count as free", async () => {
  const fits = async (cpus, fields) => {
    const objects = [
      node("n"),
      zoneReport("n", [{ cpu: cpus }]),
      pod("p", { wants: { cpu: 4, memory: "1Gi" }, ...fields }),
    ];
    return (await place(objects, { fullPcpusOnly: true })).placements.length === 1;
  };
  const withInit = { initContainers: [container("setup", { cpu: 2, memory: "1Gi" })] };
  assert.deepEqual([await fits([8, 8, 6], withInit), await fits([8, 8, 4], withInit)], [true, false]);
  assert.deepEqual([await fits([8, 7, 5]), await fits([8, 7, 4])], [true, false]);
});

test("huge pages that only a sidecar wants can spill over zones, which closes them to later pods", async () => {
  const zone = { cpu: 16, memory: "32Gi", "hugepages-1Gi": "1Gi" };
  const wants = { cpu: 1, memory: "1Gi" };
  const { placements } = await place([
    node("n", { has: { "hugepages-1Gi": "2Gi" } }),
    zoneReport("n", [zone, zone], { scope: "pod" }),
    pod("wide", { wants, initContainers: [sidecar("dpdk", { ...wants, "hugepages-1Gi": "2Gi" })] }),
    pod("next", { wants: { cpu: 1, memory: "31Gi" } }),
  ]);
  assert.deepEqual(placements, [{ pod: "default/wide", node: "n", numa: { main: [0] }, alignment: "admitted" }]);
});

test("a report that cannot be read closes its own node, with a warning", async () => {
  const report = zoneReport("a", [{ gpu: 1 }]);
  const hosts = ["a", "b"].map((name) => node(name, { has: { gpu: 1 } }));
  const result = await place([
    hosts,
    { ...report, zones: [{ ...report.zones[0], name: "numa0" }] },
    pod("p"),
    pod("q"),
  ]);
  assert.deepEqual(nodesOf(result), { p: "b", q: null });
  assert.match(result.warnings.join(), /NodeResourceTopology cannot be read: a/);
});
