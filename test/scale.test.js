// The short cuts that large inputs take give the answers of the plain ways.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { capacity, explain, place } from "./support/engine.js";
import { gang, inGroup, node, pod, podGroup, pods, quota, range, zoneReport } from "./support/objects.js";
import { between, holdsFor, listOf } from "./support/property.js";

// Near multiples of the request, and beyond what a float holds.
const bytes = fc.record({ unit: fc.constantFrom(1, 1000, 2 ** 20, 1e9, 2 ** 30 + 1), times: between(1, 999) });
const offset = fc.record({ copies: between(0, 40), more: fc.constantFrom(-1, 0, 1) });

test("slots that are counted for all nodes at once are exact", () =>
  holdsFor(200, fc.tuple(bytes, listOf(listOf(offset, 1, 3), 1, 9)), async ([{ unit, times }, nodes]) => {
    const sizeOf = ({ copies, more }) => Math.max(1, copies * unit * times + more);
    const objects = nodes.flatMap((zones, index) => [
      node(`n${index}`, { has: { cpu: 1000, pods: 1000, memory: zones.reduce((sum, zone) => sum + sizeOf(zone), 0) } }),
      zoneReport(
        `n${index}`,
        zones.map((zone) => ({ cpu: 100, memory: sizeOf(zone) })),
      ),
    ]);
    const { domains } = await explain("g", [objects, gang("g", 1, { wants: { cpu: 1, memory: unit * times } })]);
    const expected = nodes.flat().reduce((sum, zone) => sum + Math.floor(sizeOf(zone) / (unit * times)), 0);
    assert.equal(domains[0].fit[0], expected);
  }));

for (const strategy of ["most-allocated", "least-allocated"]) {
  test(`the copies of a pod are where ${strategy} would put them one by one`, async () => {
    const nodes = [3, 8, 5, 8].map((gpu, index) => node(`n${index}`, { has: { gpu } }));
    for (const maxCopies of [7, 100]) {
      const [{ nodes: where, limit }] = (await capacity([nodes, pod("p")], { maxCopies, strategy })).workloads;
      const { placements, unplaced } = await place([nodes, pods("p", maxCopies)], { strategy });
      assert.deepEqual(
        where.flatMap(({ name, pods }) => range(pods, () => name)).sort(),
        placements.map(({ node }) => node).sort(),
      );
      assert.equal(limit?.message, unplaced[0]?.message);
    }
  });
}

test("a namespace that begins to borrow between two reclaims can be reclaimed from", async () => {
  const old = pod("old", { namespace: "rich", nodeName: "a", wants: { gpu: 2 } });
  const work = ["first", "greedy", "last"].map((name, index) =>
    pod(name, { namespace: ["poor", "modest", "poor"][index], wants: { gpu: [2, 1, 2][index] } }),
  );
  const modest = pod("kept", { namespace: "modest", nodeName: "b", wants: { gpu: 2 } });
  const quotas = [
    quota("rich", { gpu: 0 }),
    quota("modest", { gpu: 2 }),
    quota("poor", { gpu: 4 }),
    quota("idle", { gpu: 9 }),
  ];
  const nodes = [2, 2, 1].map((gpu, index) => node("abc"[index], { has: { gpu } }));
  const { evictions } = await place([nodes, quotas, old, modest, work], { preempt: true });
  assert.deepEqual(
    evictions.map(({ pod }) => pod),
    ["rich/old", "modest/kept"],
  );
});

test("a gang of more kinds than are counted one by one is placed, and every kubelet admits it", async () => {
  const [hosts, members] = [8192, 4200];
  const zone = { cpu: 16, memory: "8Gi" };
  const nodes = range(hosts, (index) => node(`n${index}`, { has: { cpu: index < 800 ? 32 : 1, memory: "16Gi" } }));
  const reports = range(800, (index) => zoneReport(`n${index}`, [zone, zone]));
  const wantsOf = (index) => ({ cpu: 1 + (index % 3), memory: (1024 + ((index * 7919) % members) / 2) * 2 ** 20 });
  const work = [
    podGroup("g", members),
    range(members, (index) => pod(`p-${index}`, { labels: inGroup("g"), wants: wantsOf(index) })),
  ];
  const { placements } = await place([nodes, reports, work]);
  assert.equal(new Set(placements.map(({ pod }) => pod)).size, members);
  const zonesOn = new Map();
  for (const { pod, node, numa } of placements) {
    const { cpu, memory } = wantsOf(Number(pod.split("-")[1]));
    if (!numa) continue;
    if (!zonesOn.has(node))
      zonesOn.set(
        node,
        range(2, () => ({ cpu: 16, memory: 8 * 2 ** 30 })),
      );
    const zones = zonesOn.get(node);
    const index = zones.findIndex((free) => free.cpu >= cpu && free.memory >= memory);
    assert.deepEqual(numa.main, [index]);
    zones[index] = { cpu: zones[index].cpu - cpu, memory: zones[index].memory - memory };
  }
  assert.ok(zonesOn.size > 500);
});
