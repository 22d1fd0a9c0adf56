// What one tenant submits, or one caller does, must not delay or break the others.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { place as placeInWorker, Topofit } from "../dist/index.js";
import { kernel } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, node, pod, podGang, pods, RACK, racks, range } from "./support/objects.js";
import { BIN, eventually, startService } from "./support/service.js";

const inNamespace = (namespace, objects) =>
  objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }));
const podsIn = (objects) => objects.filter(({ kind }) => kind === "Pod");

/** Racks of 21 GPUs hold only 20 of groups of even size, which no bound of the search can tell. */
const ODD_RACKS = racks({ x: Object.fromEntries(range(12, (rack) => [`r${rack}`, [21]])) });
function hardGang(name) {
  const roles = range(49, (index) => ({
    name: `${name}-${index}`,
    count: 1,
    required: RACK,
    wants: { gpu: 2 * (1 + (index % 4)), cpu: `${index + 1}m` },
  }));
  return inNamespace("hog", podGang(name, { roles }));
}

/** A service whose long searches end only when the test lets them. */
async function withLongSearchesHeld(objects) {
  const held = [];
  const long = { solve: (task) => new Promise((resolve) => held.push(() => resolve(kernel.solve(task)))) };
  const live = await serviceOn([ODD_RACKS, objects], kernel, { searchBudget: 50_000 }, long);
  return { ...live, held, finishOne: async () => (await eventually(() => held.shift() ?? assert.fail("none")))() };
}

test("a small gang is placed while another tenant's searches go on", async () => {
  const [hard, small] = [range(20, (index) => hardGang(`g${index}`)), gang("small", 2, { required: RACK })];
  const live = await withLongSearchesHeld([hard, small]);
  const waiting = hard.map((objects) => live.reserve(podsIn(objects)));
  assert.equal((await live.reserve(podsIn(small))).placements.length, 2);
  for (const answer of waiting) {
    await live.finishOne();
    assert.equal((await answer).unplaced[0].code, "gave-up");
  }
});

test("tenants take turns at long searches", async () => {
  const [first, other] = [range(3, (index) => hardGang(`g${index}`)), inNamespace("other", hardGang("h"))];
  const live = await withLongSearchesHeld([first, other]);
  const ended = [];
  const answers = [...first, other].map((objects) =>
    live.reserve(podsIn(objects)).then(({ unplaced }) => ended.push(unplaced[0].gang)),
  );
  await live.reserve(pod("last"));
  for (const _ of answers) await live.finishOne();
  await Promise.all(answers);
  assert.deepEqual(ended, ["hog/g0", "other/h", "hog/g1", "hog/g2"]);
});

test("a caller that may not wait is told that the search goes on, and later its verdict", async () => {
  const objects = hardGang("g");
  const live = await withLongSearchesHeld(objects);
  const labelled = podsIn(objects).map((pod) => {
    const labels = { "grove.io/podgang": "g" };
    return { ...pod, metadata: { ...pod.metadata, labels } };
  });
  const ask = async () => (await live.reserve(labelled, { mayDefer: true })).unplaced[0].code;
  const woken = [];
  live.service.live.news.subscribe(async ({ groups }) => void woken.push(...groups));
  assert.deepEqual([await ask(), await ask(), live.held.length], ["searching", "searching", 1]);
  await live.finishOne();
  await eventually(() => assert.ok(woken.includes("hog/g")));
  assert.equal(await ask(), "gave-up");
});

const FULL_NODES = 1125;
const full = range(FULL_NODES, (index) => [
  node(`n${index}`, { has: { gpu: 8 } }),
  pod(`low-${index}`, { nodeName: `n${index}`, wants: { gpu: 8 } }),
]).flat();
const preemptor = gang("big", 8 * FULL_NODES, { priority: 10 });

test("a preemptor of 9,000 pods is placed from files", async () => {
  const { placements, evictions } = await placeInWorker({ objects: [...full, ...preemptor] }, { preempt: true });
  assert.deepEqual([placements.length, evictions.length], [9000, FULL_NODES]);
});

test("a preemptor of 9,000 pods is given its evictions by a service", async (t) => {
  const service = await startService("--no-cluster");
  t.after(() => service.stop());
  await service.push([...full, ...preemptor]);
  const { evictions } = await service.reserve(preemptor[1], { withSiblings: true, preempt: true });
  assert.equal(evictions.length, FULL_NODES);
});

test("the library can be closed at any moment", async () => {
  const objects = [node("n", { has: { gpu: 8 } }), ...pods("p", 4)];
  for (const delayMs of [0, 1, 5, 20, 50, 100]) {
    const topofit = new Topofit({ workers: 2 });
    const calls = Promise.allSettled(range(6, () => topofit.place({ objects })));
    await new Promise((resolve) => setTimeout(resolve, delayMs));
    await topofit.close();
    for (const { value, reason } of await calls)
      assert.ok(value?.placements.length === 4 || /have been closed/.test(reason.message), reason);
  }
});

test("a simulation that refuses its input ends cleanly, with other runs under way", async () => {
  const refuse = async () => {
    const running = promisify(execFile)(process.execPath, [BIN, "simulate", "-f", "-", "--seeds", "1"]);
    running.child.stdin.end(JSON.stringify([node("n"), pod("p", { wants: { cpu: 1 } })]));
    await assert.rejects(running, { code: 2, stderr: /^[^\n]*no node with nvidia.com\/gpu;[^\n]*\n$/ });
  };
  await Promise.all(range(4, refuse));
});
