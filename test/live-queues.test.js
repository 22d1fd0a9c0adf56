// Queues in a service, whose clients submit one piece of work at a time.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { pino } from "pino";
import { ApiError } from "../dist/kube/client.js";
import { PastUseStore } from "../dist/server/past-use.js";
import { TURN_MS } from "../dist/server/turns.js";
import { kernel } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, object, pod, quota } from "./support/objects.js";
import { asking, clusterQueue, flavor, gpuNodes, joining, kaiQueue, runningOn, team } from "./support/queues.js";

const stored = (pods) => pods.map((one) => ({ ...one, metadata: { ...one.metadata, uid: one.metadata.name } }));
const serviceWith = (queues, ...objects) => serviceOn(objects, kernel, { queues });
const isPlaced = ({ placements }) => placements.length > 0;
const HOUR = 3_600_000;

describe("a service enforces", () => {
  const kueue = [flavor("any"), clusterQueue("a", 0)];
  const nothing = team("a", { ceiling: 0 });
  const CASES = [
    ["ElasticQuotas by default", false, {}, quota("default", { gpu: 0 })],
    ["but not if its sources leave them out", true, { sources: [] }, quota("default", { gpu: 0 })],
    ["its teams", false, { teams: [nothing] }],
    ["no KAI Queue by default", true, {}, kaiQueue("a", { limit: 0 })],
    ["one if its sources say so", false, { sources: ["kai"] }, kaiQueue("a", { limit: 0 })],
    ["nothing on what Kueue has admitted, not even a team", true, { teams: [nothing] }, kueue],
    ["a ClusterQueue in Kueue's stead", false, { sources: ["kueue"] }, kueue],
  ];
  for (const [name, starts, queues, objects = []] of CASES)
    test(name, async () => {
      const { reserve } = await serviceWith(queues, gpuNodes(1), objects);
      assert.equal(isPlaced(await reserve(stored(asking("a", 1)))), starts);
    });

  test("a queue that a PodGroup names after its pods were seen", async () => {
    const member = pod("old", { annotations: { "pod-group-name": "g" }, nodeName: "n0" });
    const { push, fits } = await serviceWith({ sources: ["kai"] }, gpuNodes(2), kaiQueue("a", { limit: 1 }), member);
    assert.ok(await fits(asking("a", 1)));
    await push(object("scheduling.run.ai/v2alpha2", "PodGroup", "g", { spec: { minMember: 1, queue: "a" } }));
    assert.ok(!(await fits(asking("a", 1))));
    await push([], [member]);
    assert.ok(await fits(asking("a", 1)));
  });

  test("and tells the plugin which pods to ask about", async () => {
    const teams = [team("a"), { name: "b", namespaces: ["lab"] }];
    const { service } = await serviceWith({ sources: ["kai"], teams }, kaiQueue("a"));
    const { quotaNamespaces, queueKeys } = service.standing();
    assert.deepEqual([quotaNamespaces, queueKeys], [["lab"], ["kai.scheduler/queue", "team"]]);
  });
});

/** Team a fills the cluster. Two of its pods have been refused, and then one of b's. */
async function contended(queues = {}) {
  const [running, [a0, a1], [b0]] = [runningOn("a", [0, 1, 2]), asking("a", 2), asking("b", 1)].map(stored);
  const live = await serviceWith({ teams: [team("a"), team("b")], ...queues }, gpuNodes(3), running, a0, a1, b0);
  const messages = [];
  for (const waiting of [a0, a1, b0]) messages.push((await live.reserve(waiting)).unplaced[0].message);
  return { ...live, a0, a1, b0, messages, finish: (count) => live.push([], running.splice(0, count)) };
}

describe("room that comes free", () => {
  test("goes to the team that is behind, whoever asks first", async () => {
    const { reserve, finish, a0, a1, b0, messages } = await contended();
    assert.deepEqual(
      messages.map((message) => /position.*/.exec(message)[0]),
      ["position 1 in Team a.", "position 2 in Team a.", "position 1 in Team b."],
    );
    await finish(1);
    assert.match(
      (await reserve(a1)).unplaced[0].message,
      /\. It is the turn of default\/b-0\. It is at position 2 in Team a\.$/,
    );
    assert.ok(!isPlaced(await reserve(a0, { preempt: true })));
    assert.ok(isPlaced(await reserve(b0)));
  });

  test("is shared without waiting if there is enough for both", async () => {
    const { reserve, finish, a0, a1, b0 } = await contended();
    await finish(2);
    assert.deepEqual([await reserve(a1), await reserve(a0), await reserve(b0)].map(isPlaced), [false, true, true]);
  });

  for (const [name, end] of [
    ["does not ask", ({ wait }) => wait(TURN_MS)],
    ["is deleted", async ({ push, wait, b0 }) => (await push([], [b0]), wait(100))],
  ])
    test(`goes to the next, who is told, if the first ${name}`, async (t) => {
      const live = await contended();
      await live.finish(1);
      assert.ok(!isPlaced(await live.reserve(live.a0)));
      const announce = t.mock.method(live.service.live.news, "announce");
      await end(live);
      assert.ok(announce.mock.calls.some(({ arguments: [topic] }) => topic === "nodes"));
      assert.ok(isPlaced(await live.reserve(live.a0)));
    });

  test("goes to whoever asks without fair share", async () => {
    const { reserve, finish, a1 } = await contended({ fairShare: false });
    await finish(1);
    assert.ok(isPlaced(await reserve(a1)));
  });
});

test("a service reclaims once the minimum runtime is over", async () => {
  const live = await serviceWith({ teams: [team("a"), team("b", { guarantee: 1 })], minRuntime: "10m" }, gpuNodes(1));
  const { reserve, wait } = live;
  await live.start(stored(asking("a", 1))[0], "n0");
  const evictions = async () => (await reserve(stored(asking("b", 1)), { preempt: true })).evictions.length;
  assert.equal(await evictions(), 0);
  wait(600_000);
  assert.equal(await evictions(), 1);
});

describe("while victims leave", () => {
  const queues = { teams: [team("a"), team("b")] };

  test("their queue is not asked for more than evens the shares", async () => {
    const waiting = stored(asking("a", 4));
    const { reserve } = await serviceWith(queues, gpuNodes(4), stored(runningOn("b", [0, 1, 2, 3])), waiting);
    const evicted = [];
    for (const one of waiting) evicted.push(...(await reserve(one, { preempt: true })).evictions);
    assert.equal(evicted.length, 2);
  });

  test("no priority of their queue takes the room that is free already", async () => {
    const [running, [group, ...members]] = [runningOn("b", [0, 1, 2, 3]), gang("g", 2, joining("a"))].map(stored);
    const { reserve, push } = await serviceWith(queues, gpuNodes(4), running, group, members);
    const { evictions } = await reserve(members, { preempt: true });
    await push(
      [],
      running.filter(({ metadata }) => evictions[0].pod.endsWith(metadata.name)),
    );
    assert.ok(!isPlaced(await reserve(stored(asking("b", 1, { priority: 50 })))));
  });
});

describe("past use", () => {
  const queues = { teams: [team("a"), team("b")], halfLife: "1h" };
  const work = stored([pod("a-0", joining("a")), pod("b-0", joining("b"))]);
  const firstIn = async ({ service }) => (await service.queue({})).waiting[0].name;

  /** Team a has had the one GPU for an hour, and has just given it up. */
  async function afterAnHour(queues) {
    const running = runningOn("a", [0]);
    const live = await serviceWith(queues, gpuNodes(1), running, work);
    for (const ms of [0, HOUR]) live.wait(ms);
    await live.push([], running);
    return live;
  }

  test("puts a team behind, and halves with each half-life", async () => {
    assert.equal(await firstIn(await afterAnHour({ teams: queues.teams })), "default/a-0");
    const live = await afterAnHour(queues);
    assert.equal(await firstIn(live), "default/b-0");
    const pastUse = () => live.service.live.view.queues.pastUse.means.get("Team a").get("nvidia.com/gpu");
    assert.equal(pastUse(), 0.5);
    live.wait(HOUR);
    assert.equal(pastUse(), 0.25);
  });

  test("survives a restart", async () => {
    let configMap;
    const request = async (method, path, _, body) => {
      if (method !== "POST" && !configMap) throw new ApiError(404, path);
      return (configMap = body ?? configMap);
    };
    const storeOf = ({ service }) =>
      new PastUseStore("ops/topofit", {
        view: service.live.view,
        client: { request },
        log: pino({ level: "silent" }),
        leads: () => true,
      });
    const before = storeOf(await afterAnHour(queues));
    assert.deepEqual([await before.step(), await before.step()], [true, true]);
    const restarted = await serviceWith(queues, gpuNodes(1), work);
    assert.equal(await firstIn(restarted), "default/a-0");
    await storeOf(restarted).step();
    assert.equal(await firstIn(restarted), "default/b-0");
  });
});
