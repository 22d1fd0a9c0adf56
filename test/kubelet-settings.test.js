// Kubelet settings by pool, and devices that a node's report does not list.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { readKubelets } from "../dist/formats/core/kubelet-settings.js";
import { Field } from "../dist/formats/field.js";
import { defrag, explain, kernel, nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { GPU, node, pod, running, zoneReport } from "./support/objects.js";
import { eventually, startService } from "./support/service.js";

const NIC = "example.com/nic";
const configured = (section) => readKubelets(new Field(section));
const pool = (name, settings) => ({ selector: { matchLabels: { pool: name } }, ...settings });
const cpus = (count) => ({ wants: { cpu: count, memory: "1Gi" } });
/** Two zones of eight CPUs, with these free. */
const machine = (name, poolName, free = [8, 8]) => [
  node(name, { has: { cpu: 16 }, labels: { pool: poolName } }),
  zoneReport(
    name,
    free.map((left) => ({ cpu: [8, left] })),
  ),
];
const SHARED = configured({ pools: [pool("shared", { cpuManagerPolicy: "none" })] });

const pools = [
  ["a pool's setting holds on its nodes alone", { pools: [pool("a", { fullPcpusOnly: true })] }, 3, "b"],
  [
    "a pool overrides the common setting",
    { fullPcpusOnly: true, pools: [pool("b", { fullPcpusOnly: false })] },
    3,
    "b",
  ],
  ["a pool inherits what it does not set", { fullPcpusOnly: true, pools: [pool("b", { threadsPerCore: 3 })] }, 3, "b"],
  ["the first pool that matches counts", { pools: [pool("a", { fullPcpusOnly: true }), pool("a", {})] }, 3, "b"],
  ["a pool without the CPU manager pins nothing", { pools: [pool("b", { cpuManagerPolicy: "none" })] }, 12, "b"],
];
for (const [name, section, count, want] of pools) {
  test(name, async () => {
    const objects = [machine("a", "a"), machine("b", "b"), pod("p", cpus(count))];
    assert.deepEqual(nodesOf(await place(objects, configured(section))), { p: want });
  });
}

test("a pool that matches no node draws a warning", async () => {
  assert.match((await place(machine("a", "a"), SHARED)).warnings.join(), /No node matches.*kubelet.pools\[0\]/);
});

const mistakes = [
  [{ pools: [{ fullPcpusOnly: true }] }, /pools\[0\].selector/],
  [{ pools: [pool("a", { fullPcpuOnly: true })] }, /pools\[0\].fullPcpuOnly/],
  [{ pools: [pool("a", { pools: [] })] }, /pools\[0\].pools/],
  [{ unlistedDevices: "never" }, /unlistedDevices.*auto/],
  [{ devicesWithoutNuma: ["cpu"] }, /devicesWithoutNuma\[0\].*extended resource/],
];
for (const [section, message] of mistakes)
  test(`refused: ${JSON.stringify(section)}`, () => assert.throws(() => configured(section), message));

/** Only the pool has the CPU manager, so whatever reads the common settings sees no zones. */
const PINNED = configured({ cpuManagerPolicy: "none", pools: [pool("pinned", { cpuManagerPolicy: "static" })] });
const halfFull = [machine("n", "pinned", [4, 4]), ["x", "y"].map((name) => running(name, "n", 0, cpus(4)))];

test("preemption frees a zone by the settings of the node's pool", async () => {
  const { evictions, unplaced } = await place([halfFull, pod("p", { ...cpus(8), priority: 1 })], {
    ...PINNED,
    preempt: true,
  });
  assert.deepEqual([evictions.length, unplaced], [1, []]);
});

test("a move frees a zone by the settings of the node's pool", async () => {
  const { moves, unplaced } = await defrag([halfFull, pod("p", cpus(8))], PINNED);
  assert.deepEqual([moves.length, unplaced], [1, []]);
});

test("the ledger charges zones by the node's pool, and follows a node into another", async () => {
  const live = await serviceOn(machine("n", "pinned"), kernel, PINNED);
  for (const name of ["x", "y"]) await live.reserve(pod(name, { ...cpus(5), metadata: { uid: name } }));
  assert.deepEqual(
    [live.unsettled(), await live.fits(pod("p", cpus(3))), await live.fits(pod("p", cpus(6)))],
    [2, true, false],
  );
  await live.push(machine("n", "other")[0]);
  assert.ok(await live.fits(pod("p", cpus(6))));
});

const lacking = (name, report, zones = [{ cpu: 8 }, { cpu: 8 }]) => [
  node(name, { has: { gpu: 8, [NIC]: 2 }, labels: { pool: name } }),
  zoneReport(name, zones, report),
];
const listingNics = zoneReport("other", [{ [NIC]: 1 }]);
const unlisted = [
  { name: "a GPU is waited for", wants: GPU, warns: /until the exporter is restarted/ },
  { name: "an unknown device is judged by the totals", wants: NIC, placed: true, warns: /judged by the totals/ },
  { name: "a device that another report lists is waited for", wants: NIC, more: listingNics, warns: /restarted/ },
  { name: "`wait` waits for any device", wants: NIC, section: { unlistedDevices: "wait" }, warns: /restarted/ },
  { name: "`allow` guesses", wants: GPU, section: { unlistedDevices: "allow" }, placed: true, warns: /totals/ },
  {
    name: "a pool may say that a device has no zone",
    wants: GPU,
    section: { pools: [pool("n", { devicesWithoutNuma: [GPU] })] },
    placed: true,
  },
  { name: "a pod that wants no such device is placed", wants: "cpu", placed: true },
  { name: "best-effort needs no list", wants: GPU, report: { policy: "best-effort" }, placed: true },
  { name: "a node of one zone needs no list", wants: GPU, zones: [{ cpu: 8 }], placed: true },
];
for (const { name, wants, section, more = [], report, zones, placed, warns } of unlisted) {
  test(`unlisted: ${name}`, async () => {
    const objects = [lacking("n", report, zones), more, pod("p", { wants: { [wants]: 1 } })];
    const result = await place(objects, configured(section));
    assert.deepEqual(nodesOf(result), { p: placed ? "n" : null });
    assert.match(result.warnings.filter((line) => line.startsWith("No zone lists")).join(), warns ?? /^$/);
  });
}

test("explain names the device that the report lacks, and no pod is evicted for it", async () => {
  const objects = [lacking("n"), running("x", "n", 8), pod("p", { priority: 1 })];
  assert.match(JSON.stringify(await explain("p", objects)), /NodeResourceTopology that does not list nvidia.com\/gpu/);
  assert.deepEqual((await place(objects, { preempt: true })).evictions, []);
});

test("live, a node closes and opens as reports begin to list a device", async () => {
  const [live, wantsNic] = [await serviceOn(lacking("n")), pod("p", { wants: { [NIC]: 1 } })];
  assert.ok(await live.fits(wantsNic));
  await live.push(listingNics);
  assert.ok(!(await live.fits(wantsNic)));
  await live.push(zoneReport("n", [{ [NIC]: 1 }, { [NIC]: 1 }]));
  assert.deepEqual([await live.fits(wantsNic), await live.fits(pod("p"))], [true, false]);
});

test("the service warns of a late device, counts its node, and has the plugin ask about it", async (t) => {
  const service = await startService("--no-cluster");
  t.after(() => service.stop());
  const count = () => service.metric("topofit_nodes_with_unlisted_devices");
  await service.push([node("n"), zoneReport("n", [{ cpu: 8 }, { cpu: 8 }])]);
  assert.equal(await count(), 0);
  await service.push(node("n", { has: { gpu: 8 } }));
  assert.equal(await count(), 1);
  assert.match((await service.dryRun(pod("p"))).unplaced[0].message, /does not list nvidia.com\/gpu/);
  await eventually(() => assert.ok(service.log.some((line) => line.level === "warn" && line.resource === GPU)));
  const [{ standing }] = await once(
    service.grpc.watch({}).on("error", () => {}),
    "data",
  );
  assert.deepEqual(standing.alignedResources, ["cpu", GPU]);
  await service.push(zoneReport("n", [{ gpu: 4 }, { gpu: 4 }]));
  assert.deepEqual([await count(), (await service.dryRun(pod("p"))).unplaced], [0, []]);
});
