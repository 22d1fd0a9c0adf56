import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { fingerprintOf, hashOfPod } from "../dist/state/ledger/fingerprint.js";
import { kernel } from "./support/engine.js";
import { serviceOn, SETTLE_MS } from "./support/in-process.js";
import { placing } from "./support/service.js";
import { gang, HOST, node, pod, RACK, racks } from "./support/objects.js";
import { between, holdsFor, listOf } from "./support/property.js";
import { gpuReport } from "./support/reports.js";

const gpus = (name, gpu, uid = name) => pod(name, { wants: { gpu }, metadata: { uid } });
/** Its totals never refuse, so that it is the zones that decide. */
const machine = (free, pods) => [node("n", { has: { gpu: 64 } }), gpuReport("n", free, pods)];

const fingerprints = [
  [[], "pfp0v001ef46db3751d8e999"],
  [["lab/solo"], "pfp0v0015ca468416b9f69a3"],
  [["ns1/n1", "ns1/n2", "ns2/n1", "ns3/n1", "ns3/n2"], "pfp0v001b92008c14168b3a6"],
];
for (const [ids, want] of fingerprints) {
  test(`the fingerprint of ${ids.length} pods is the exporters'`, () =>
    assert.equal(fingerprintOf(ids.map(hashOfPod)), want));
}

test("a reservation is charged until a report's fingerprint shows the pod started", async () => {
  const live = await serviceOn(machine([4, 0], []));
  await live.reserve(gpus("a", 3));
  await live.start(gpus("a", 3));
  assert.deepEqual([await live.fits(gpus("b", 2)), await live.fits(gpus("b", 1))], [false, true]);
  await live.push(gpuReport("n", [1, 0], ["a"]));
  assert.deepEqual([live.unsettled(), await live.fits(gpus("b", 1))], [0, true]);
});

test("a report of an earlier moment settles only the pods that had started by then", async () => {
  const live = await serviceOn(machine([4, 4], []));
  for (const name of ["a", "b"]) await live.start(gpus(name, 1));
  await live.push(gpuReport("n", [3, 4], ["a"]));
  assert.equal(live.unsettled(), 1);
});

test("a report may come before the news that its pod has started", async () => {
  const live = await serviceOn(machine([4, 4], []));
  await live.bind(gpus("a", 1));
  await live.push(gpuReport("n", [3, 4], ["a"]));
  assert.equal(live.unsettled(), 1);
  await live.start(gpus("a", 1));
  assert.equal(live.unsettled(), 0);
});

test("a report may come before the news that a pod has left", async () => {
  const live = await serviceOn(machine([4, 0], []));
  await live.start(gpus("a", 1));
  await live.push(gpuReport("n", [3, 0], ["a"]));
  await live.start(gpus("b", 1));
  await live.push(gpuReport("n", [3, 0], ["b"]));
  assert.equal(live.unsettled(), 1);
  await live.push([], gpus("a", 1));
  assert.deepEqual([live.unsettled(), await live.fits(gpus("c", 3))], [0, true]);
});

test("a pod made again under its name is not settled by its namesake's fingerprint", async () => {
  const live = await serviceOn(machine([4, 0], []));
  await live.start(gpus("a", 1, "first"));
  await live.push(gpuReport("n", [3, 0], ["a"]));
  await live.start(gpus("a", 3, "second"));
  assert.deepEqual([live.unsettled(), await live.fits(gpus("b", 2))], [1, false]);
});

test("without fingerprints a pod settles in time, but not while the report ignores it", async () => {
  const live = await serviceOn(machine([4, 4]));
  await live.start(gpus("a", 3));
  live.wait(10 * SETTLE_MS);
  assert.equal(live.unsettled(), 1);
  await live.start(gpus("b", 1));
  await live.push(gpuReport("n", [1, 4]));
  live.wait(SETTLE_MS - 1);
  assert.equal(live.unsettled(), 1);
  live.wait(1);
  assert.equal(live.unsettled(), 0);
});

test("pods that fit in any order go together, and one that does not waits for the others to start", async () => {
  const live = await serviceOn(machine([4, 3]));
  const waits = async (pod) => (await live.reserve(pod)).reservations[0].seats[0].bindAfter;
  assert.deepEqual(
    [await waits(gpus("a", 2)), await waits(gpus("b", 2)), await waits(gpus("c", 3))],
    [[], [], ["default/a", "default/b"]],
  );
});

test("a node whose kubelet refused a pod is held back for that shape until its report changes", async () => {
  const live = await serviceOn(machine([4, 4]));
  await live.bind(gpus("a", 2));
  await live.bind(gpus("a", 2), "n", { phase: "Failed", reason: "TopologyAffinityError" });
  assert.match((await live.reserve(gpus("b", 2))).unplaced[0].message, /had refused such a pod/);
  assert.equal(await live.fits(gpus("b", 1)), true);
  await live.push(gpuReport("n", [4, 3]));
  assert.equal(await live.fits(gpus("b", 2)), true);
});

const cluster = racks({ x: { a: [2], b: [4] } });
const [group, ...members] = gang("g", 2, { required: RACK });

test("a reservation expires, unless a binding renews it", async () => {
  const live = await serviceOn([cluster, group]);
  await live.reserve(members, { ttlMs: 1000 });
  live.wait(900);
  await live.bind(members[0], "x-a-0");
  live.wait(900);
  assert.equal(live.service.reservations.heldPods, 1);
  live.wait(100);
  assert.equal(live.service.reservations.heldPods, 0);
  assert.equal((await live.reserve(members[1])).placements[0].node, "x-a-0");
});

test("a deleted member ends its gang's reservation", async () => {
  const live = await serviceOn([cluster, group, members]);
  await live.reserve(members);
  await live.push([], members[0]);
  assert.deepEqual(live.service.status().reservations, []);
});

test("a plan is made again if its node fills while the worker is busy", async () => {
  let meanwhile;
  const live = await serviceOn([cluster, group], {
    solve: async (task) => (await meanwhile?.(), (meanwhile = undefined), kernel.solve(task)),
  });
  meanwhile = () => live.bind(gpus("other", 2), "x-a-0");
  assert.equal((await live.reserve(members)).placements[0].node, "x-b-0");
});

test("a call whose deadline passes while it is planned reserves nothing", async () => {
  const live = await serviceOn(cluster);
  let checks = 0;
  await assert.rejects(
    live.service.place(placing(gpus("p", 1)), { check: () => assert.ok(++checks < 2, "too late") }),
    /too late/,
  );
  assert.equal(live.service.reservations.heldPods, 0);
});

test("a bound pod's anti-affinity keeps others away for as long as it is there", async () => {
  const term = { labelSelector: { matchLabels: { app: "web" } }, topologyKey: HOST };
  const tenant = pod("old", {
    nodeName: "n",
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } },
  });
  const live = await serviceOn([machine([4, 4]), tenant]);
  assert.equal(await live.fits(pod("p", { labels: { app: "web" } })), false);
  await live.push([], tenant);
  assert.equal(await live.fits(pod("p", { labels: { app: "web" } })), true);
});

test("whatever the order of arrivals and however late the reports, the kubelet admits every reserved pod", () => {
  const step = fc.tuple(
    fc.constantFrom("reserve", "reserve", "reserve", "admit", "admit", "measure", "report", "finish"),
    between(1, 4),
    fc.nat(99),
  );
  return holdsFor(300, listOf(step, 10, 40), async (steps) => {
    const live = await serviceOn(machine([4, 4], []));
    const [free, waiting, running, measured] = [[4, 4], [], [], []];
    const pick = (list, index) => list.splice(index % list.length, 1)[0];
    for (const [index, [action, gpu, dice]] of steps.entries()) {
      if (action === "reserve") {
        const [reservation] = (await live.reserve(gpus(`p${index}`, gpu))).reservations;
        if (reservation) waiting.push({ name: `p${index}`, gpu, after: reservation.seats[0].bindAfter });
      } else if (action === "admit" && waiting.length > 0) {
        const ready = waiting.filter(({ after }) => waiting.every(({ name }) => !after.includes(`default/${name}`)));
        const next = pick(waiting, waiting.indexOf(pick(ready, dice)));
        const zone = free.findIndex((gpus) => gpus >= next.gpu);
        assert.ok(zone >= 0, `${next.name} is refused`);
        free[zone] -= next.gpu;
        running.push({ ...next, zone });
        await live.start(gpus(next.name, next.gpu));
      } else if (action === "finish" && running.length > 0) {
        const { name, gpu, zone } = pick(running, dice);
        free[zone] += gpu;
        await live.push([], gpus(name, gpu));
      } else if (action === "measure") {
        measured.push(
          gpuReport(
            "n",
            [...free],
            running.map(({ name }) => name),
          ),
        );
      } else if (action === "report" && measured.length > 0) {
        await live.push(measured.shift());
      }
    }
  });
});

test("a nomination closes its node if the pod is one for topofit, and not otherwise", async () => {
  const nominated = (wants) => pod("other", { wants, status: { phase: "Pending", nominatedNodeName: "n" } });
  const fitsBeside = async (wants) => (await serviceOn([machine([4, 4]), nominated(wants)])).fits(gpus("a", 1));
  assert.deepEqual([await fitsBeside({ gpu: 1 }), await fitsBeside({ cpu: "100m" })], [false, true]);
});
