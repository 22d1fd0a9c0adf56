// Gate placement against a service that defers its searches, on the simulation's clock and API server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Caches } from "../dist/controller/cache.js";
import { Manager } from "../dist/controller/manager.js";
import { addPlacement } from "../dist/operator/placement/controller.js";
import { pinOf } from "../dist/operator/placement/pods.js";
import { Api } from "./stress/api.js";
import { calmTimeline } from "./stress/timeline.js";
import { inGroup, node, pod } from "./support/objects.js";

const [GANG, POD] = ["default/g", "default/p"];
const NOTHING = { unplaced: [], reservations: [], evictions: [], nominations: {} };
const refusal = (code, more, gang = GANG) => ({
  ...NOTHING,
  unplaced: [{ pod: POD, gang, code, message: code }],
  ...more,
});

/** One gated pod of the gang `default/g`. The service gives `live.answer`, after `live.delayMs`. */
async function waiting(t, answer) {
  const time = calmTimeline();
  const [api, caches, kinds, errors] = [new Api(time), new Caches(), new Map(), []];
  const live = { answer, delayMs: 1, requests: [], writes: [], pass: (ms) => time.pass(ms) };
  const link = {
    epoch: "1",
    async call(method, request) {
      if (method !== "place") return {};
      const given = live.answer;
      live.requests.push(request);
      await new Promise((resolve) => time.after(live.delayMs, resolve));
      return given;
    },
  };
  const manager = new Manager({
    api: api.clientFor(kinds),
    caches,
    clock: time,
    log: { warn: (fields) => errors.push(fields), error: (fields) => errors.push(fields) },
    instance: "",
    signal: new AbortController().signal,
    mayWrite: () => true,
    onWrite: (kind) => live.writes.push(kind),
    onReconcile: (_, result) => result === "failed" && errors.push(result),
  });
  addPlacement(manager, link, { namespace: "default", gangTimeoutMs: 600_000 });
  t.after(() => assert.deepEqual(errors, []));
  api.create(node("n"));
  const gated = pod("p", { labels: inGroup("g") });
  Object.assign(gated.spec, { schedulingGates: [{ name: "topofit.io/placement" }] });
  const { uid } = api.create({ ...gated, metadata: { ...gated.metadata, namespace: "default" } }).metadata;
  for (const cache of caches.all) {
    kinds.set(cache.kind.plural, cache.kind.name);
    api.watch(cache.kind.name, (id, object, version) => {
      if (object) cache.put(object);
      else cache.delete(id);
      cache.reach(version);
    });
  }
  manager.lead(1);
  // The clock moves only to its timers.
  time.every(50, () => {});
  await time.pass(100);
  const seats = [{ pod: POD, uid, node: "n", bindAfter: [], annotations: {}, allocations: [] }];
  return Object.assign(live, {
    placed: { ...NOTHING, reservations: [{ id: "1", gang: GANG, seats }] },
    pod: () => api.list("Pod")[0],
    reason: () => live.pod().status.conditions?.[0].message,
    announce(news, ms = 300) {
      link.onNews({ nodes: [], groups: [], lostReservations: [], everything: false, ...news });
      return time.pass(ms);
    },
  });
}

for (const gang of [GANG, "default/named-otherwise"]) {
  test(`a gang waits without a write until the news names it, as ${gang}`, async (t) => {
    const live = await waiting(t, refusal("searching", {}, gang));
    await live.announce({ groups: ["default/other"], nodes: ["n"] }, 20_000);
    assert.deepEqual([live.requests.map(({ mayDefer }) => mayDefer), live.writes], [[true], []]);
    live.answer = live.placed;
    await live.announce({ groups: [gang] });
    assert.equal(pinOf(live.pod()), "n");
  });
}

test("the end of a search may overtake its answer", async (t) => {
  const live = await waiting(t, refusal("gave-up"));
  Object.assign(live, { answer: refusal("searching", {}, "default/named-otherwise"), delayMs: 1000 });
  await live.announce({ nodes: ["n"] });
  Object.assign(live, { answer: live.placed, delayMs: 1 });
  await live.announce({ groups: ["default/named-otherwise"] }, 1000);
  assert.equal(pinOf(live.pod()), "n");
});

test("a search is asked about again without news", async (t) => {
  const live = await waiting(t, refusal("searching"));
  live.answer = live.placed;
  await live.pass(61_000);
  assert.equal(pinOf(live.pod()), "n");
});

for (const [nodes, calls] of [
  [[], 2],
  [["n"], 3],
]) {
  test(`a search's refusal is final unless room was freed meanwhile, on ${nodes.length} nodes`, async (t) => {
    const live = await waiting(t, refusal("searching"));
    await live.announce({ nodes });
    live.answer = refusal("gave-up");
    await live.announce({ groups: [GANG] }, 20_000);
    assert.deepEqual([live.requests.length, live.reason()], [calls, "topofit-operator: gave-up"]);
  });
}

test("a search leaves the nomination and the reason that the last one gave", async (t) => {
  const live = await waiting(t, refusal("preempting", { nominations: { [POD]: "n" } }));
  live.answer = refusal("searching");
  await live.announce({ nodes: ["n"] }, 20_000);
  assert.deepEqual(
    [live.requests.length, live.pod().status.nominatedNodeName, live.reason()],
    [2, "n", "topofit-operator: preempting"],
  );
});

test("a search replaces the reason that members are missing, and is no event", async (t) => {
  const live = await waiting(t, refusal("incomplete"));
  await live.pass(10_000);
  Object.assign(live, { answer: refusal("searching"), writes: [] });
  await live.announce({ groups: [GANG] });
  assert.deepEqual([live.reason(), live.writes], ["topofit-operator: searching", ["Pod"]]);
});
