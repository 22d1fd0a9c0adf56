// What running pods hold of their zones that no report shows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { container, node, pod, zoneReport } from "./support/objects.js";

const machine = (zones, settings) => [node("n", { has: { gpu: 64 } }), zoneReport("n", zones, settings)];
const annotated = (numa) => ({ "topofit.io/placement": JSON.stringify({ version: 1, plan: "any", numa }) });
const gpus = (gpu, name = "p") => pod(name, { wants: { gpu }, metadata: { uid: name } });
const freeGpus = (...free) => machine(free.map((left) => ({ gpu: [4, left] })));
/** Its init container takes three GPUs, and its app reuses `gpu` of them. */
const prepared = (gpu, fields) =>
  pod("old", { nodeName: "n", initContainers: [container("prep", { gpu: 3 })], wants: { gpu }, ...fields });

async function zonesOf(objects, options) {
  const { placements } = await place(objects, options);
  return placements.length > 0 ? (placements[0].numa?.main ?? "admitted") : "refused";
}

const leftovers = [
  ["are in the zone of the container that reused the rest", freeGpus(3, 4), prepared(1), 2, [1]],
  ["leave the rest of that zone free", freeGpus(3, 4), prepared(1), 1, [0]],
  ["are none if all was reused", freeGpus(1, 4), prepared(3), 1, [0]],
  ["are kept out of every zone that they may be in", freeGpus(4, 4), prepared(0), 2, "refused"],
  [
    "are where the pod's annotation says",
    freeGpus(4, 4),
    prepared(0, { annotations: annotated({ prep: [0] }) }),
    2,
    [1],
  ],
];
for (const [name, zones, resident, wanted, want] of leftovers)
  test(`an init container's leftovers ${name}`, async () =>
    assert.deepEqual(await zonesOf([zones, resident, gpus(wanted)]), want));

test("evicting a pod frees its leftovers", async () => {
  const urgent = pod("p", { wants: { gpu: 4 }, priority: 1 });
  assert.deepEqual(await zonesOf([freeGpus(3, 0), prepared(1), urgent], { preempt: true }), [0]);
});

test("the ledger counts leftovers, and only once", async () => {
  const status = { phase: "Running", startTime: "2020-01-01T00:00:00Z" };
  const live = await serviceOn([machine([{ gpu: [8, 7] }, { gpu: [8, 0] }]), prepared(1, { status })]);
  await live.reserve(gpus(1, "first"));
  assert.deepEqual([await live.fits(gpus(4)), await live.fits(gpus(5))], [true, false]);
});

const memory = (gibibytes) => ({ cpu: "500m", memory: `${gibibytes}Gi` });
const freeMemory = (...free) =>
  machine(
    free.map((left) => ({ memory: ["10Gi", `${left}Gi`] })),
    { policy: "restricted" },
  );
const holding = (gibibytes, fields) => pod(`old-${gibibytes}`, { nodeName: "n", wants: memory(gibibytes), ...fields });

const groups = [
  ["a zone beside a wide group stays a group of its own", freeMemory(7, 0, 5), [holding(3), holding(15)], 2, [0]],
  ["zones are joined if no pod accounts for either alone", freeMemory(0, 6, 10), [holding(6), holding(8)], 2, [2]],
  ["zones that their pods account for are not joined", freeMemory(4, 2, 10), [holding(6), holding(8)], 2, [0]],
  [
    "an annotation joins a zone that shows no use",
    freeMemory(4, 10, 10),
    [holding(6, { annotations: annotated({ main: [0, 1] }) })],
    2,
    [2],
  ],
  [
    "an annotation that the report contradicts is ignored",
    freeMemory(4, 10, 10),
    [holding(6, { annotations: annotated({ main: [1, 2] }) })],
    2,
    [0],
  ],
  ["without the pods, each zone in use is a group", freeMemory(0, 6, 10), [], 2, [1]],
];
for (const [name, zones, residents, wanted, want] of groups)
  test(`memory: ${name}`, async () =>
    assert.deepEqual(await zonesOf([zones, residents, pod("p", { wants: memory(wanted) })]), want));

test("a thread whose sibling is reserved is not reused for whole cores, so it ties later containers to its zone", async () => {
  const cpus = (cpu, more) => ({ cpu, memory: "1Gi", ...more });
  const containers = [container("even", cpus(2)), container("main", cpus(1, { gpu: 1 }))];
  const subject = pod("p", { initContainers: [container("prep", cpus(1))], containers });
  const beside = (reserved) => [machine([{ cpu: [8, 8 - reserved, 8 - reserved] }, { cpu: 8, gpu: 1 }]), subject];
  assert.equal(await zonesOf(beside(1), { threadsPerCore: 2 }), "refused");
  assert.deepEqual(await zonesOf(beside(2), { threadsPerCore: 2 }), [1]);
  assert.deepEqual(await zonesOf(beside(1), { threadsPerCore: 1 }), [1]);
});
