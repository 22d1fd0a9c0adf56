// How a gang is packed below its preferred level.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { loadOf, place } from "./support/engine.js";
import { BLOCK, gang, HOST, inGroup, node, pod, podGang, RACK, racks, range, zoneReport } from "./support/objects.js";
import { between, listOf, samples } from "./support/property.js";

const STRATEGIES = ["most-allocated", "least-allocated", "balanced-allocation", "least-fragmentation"];
const sum = (counts) => counts.reduce((total, count) => total + count, 0);
const nodesUsed = (result) => Object.keys(loadOf(result));

const flat = [
  {
    name: "the fewest nodes of its preferred rack",
    cluster: { x: { a: [1, 1, 2, 4] } },
    preferred: RACK,
    want: { "x-a-3": 4 },
  },
  {
    name: "the rack with larger nodes, of two that are equally tight",
    cluster: { x: { a: [2, 2], b: [4] } },
    preferred: RACK,
    want: { "x-b-0": 4 },
  },
  {
    name: "fewer racks of its preferred block before fewer nodes",
    cluster: { x: { a: [3], b: [1, 1, 1, 1], c: [1] } },
    preferred: BLOCK,
    want: { "x-b-0": 1, "x-b-1": 1, "x-b-2": 1, "x-b-3": 1 },
  },
];
for (const { name, cluster, preferred, want } of flat) {
  test(`under any strategy, a gang of four takes ${name}`, async () => {
    for (const strategy of STRATEGIES) {
      const result = await place([racks(cluster), gang("g", 4, { preferred })], { strategy });
      assert.deepEqual(loadOf(result), want, strategy);
    }
  });
}

test("the strategy chooses among equally few nodes", async () => {
  const objects = [racks({ x: { a: [2, 4, 8] } }), gang("g", 4, { preferred: RACK })];
  assert.deepEqual(loadOf(await place(objects)), { "x-a-1": 4 });
  assert.deepEqual(loadOf(await place(objects, { strategy: "least-allocated" })), { "x-a-2": 4 });
});

test("alignment ranks above fewer nodes", async () => {
  const reports = ["x-a-0", "x-a-1"].map((name) => zoneReport(name, [{ gpu: [2, 2] }]));
  const result = await place([racks({ x: { a: [2, 2, 4] } }), reports, gang("g", 4, { preferred: RACK })]);
  assert.deepEqual(loadOf(result), { "x-a-0": 2, "x-a-1": 2 });
});

test("a disliked node takes only the pods that the others cannot", async () => {
  const spec = { taints: [{ key: "spot", effect: "PreferNoSchedule" }] };
  const spot = node("spot", { has: { gpu: 4 }, labels: { [BLOCK]: "x", [RACK]: "a" }, spec });
  const result = await place([racks({ x: { a: [2, 1] } }), spot, gang("g", 4, { preferred: RACK })]);
  assert.deepEqual(loadOf(result), { "x-a-0": 2, "x-a-1": 1, spot: 1 });
});

test("pods that prefer to be apart are spread over their rack", async () => {
  const podAffinityTerm = { labelSelector: { matchLabels: inGroup("g") }, topologyKey: HOST };
  const affinity = {
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm }] },
  };
  const result = await place([racks({ x: { a: [4, 4, 4] } }), gang("g", 3, { preferred: RACK, affinity })]);
  assert.equal(nodesUsed(result).length, 3);
});

test("a node with a running member counts as in use", async () => {
  const running = pod("old", { nodeName: "x-a-1", labels: inGroup("g") });
  const result = await place([racks({ x: { a: [2, 8] } }), running, gang("g", 2, { min: 3, preferred: RACK })]);
  assert.deepEqual(loadOf(result), { "x-a-1": 2 });
});

test("unlike pods share the fewest nodes", async () => {
  const roles = [
    { name: "big", count: 1, wants: { gpu: 2 } },
    { name: "small", count: 2 },
  ];
  const result = await place([racks({ x: { a: [2, 2, 4] } }), podGang("g", { preferred: RACK, roles })]);
  assert.deepEqual(loadOf(result), { "x-a-2": 3 });
});

test("like pods too many for the exact search get the fewest nodes of the racks that they use", async () => {
  const rack = listOf(between(1, 8), 12, 16);
  const arbitrary = fc.tuple(listOf(rack, 8, 10), between(65, 96), fc.constantFrom(BLOCK, RACK));
  for (const [sizes, count, preferred] of samples(30, arbitrary)) {
    const used = nodesUsed(await place([racks({ x: { ...sizes } }), gang("g", count, { preferred })]));
    const racksUsed = new Set(used.map((name) => name.split("-")[1]));
    const largestFirst = [...racksUsed].flatMap((rack) => sizes[rack]).sort((a, b) => b - a);
    const fewest = 1 + largestFirst.findIndex((_, index) => sum(largestFirst.slice(0, index + 1)) >= count);
    assert.ok(fewest > 0, "the gang should be placed");
    assert.equal(used.length, fewest, JSON.stringify({ sizes, count, preferred }));
  }
});

test("what the search remembers of earlier gangs does not change where an equal one goes", async () => {
  const block = listOf(listOf(between(1, 4), 1, 4), 1, 3).map((sizes) => ({ ...sizes }));
  const arbitrary = fc.tuple(fc.record({ x: block, y: block }), between(2, 5), fc.constantFrom(BLOCK, RACK));
  for (const [blocks, count, preferred] of samples(60, arbitrary)) {
    const gangs = range(5, (index) => gang(`g${index}`, count, { preferred }));
    const oneByOne = [];
    for (const next of gangs) {
      const running = oneByOne.map(({ node }, index) => pod(`old-${index}`, { nodeName: node }));
      oneByOne.push(...(await place([racks(blocks), running, next])).placements);
    }
    const { placements } = await place([racks(blocks), gangs]);
    assert.deepEqual(placements, oneByOne, JSON.stringify({ blocks, count, preferred }));
  }
});
