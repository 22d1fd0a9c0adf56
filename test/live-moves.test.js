// Moving pods live: the real service and operator, on the simulation's clock and API server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serviceOn } from "./support/in-process.js";
import { GATE, node, pod, quota, running } from "./support/objects.js";
import { placing } from "./support/service.js";
import { MOVABLE, MOVES, World } from "./stress/moving-world.js";

const FOUR = { a0: 4, a1: 4, b0: 4, b1: 2 };
const LONG_MS = 90_000;

function worldOf(t, nodes, moves, arrange) {
  const world = new World(nodes, moves && { ...MOVES, ...moves });
  arrange(world);
  t.after(() => assert.deepEqual(world.errors, []));
  return world.start();
}

/** `big` needs all of rack a, where two small pods are in its way. */
const scattered = (fields) => (world) => {
  world.serve("one", 1, ["a0"], fields);
  world.serve("two", 2, ["a1"], fields);
  world.train("big", 4, 2);
};

/** `big` needs a0. Only a1 can take the pod that is there, once its own has gone to b0. */
const CHAIN = { a0: 4, a1: 3, b0: 2 };
const chained = (world) => {
  world.serve("first", 3, ["a0"]);
  world.serve("second", 2, ["a1"]);
  world.train("big", 4, 1);
};

const withGang = (world) => {
  world.train("pair", 1, ["a0", "a1"]);
  world.train("big", 4, 2);
};

const movesIn = ({ stopped }) => stopped.map(({ app, how }) => `${app} ${how}`);
const eventsIn = ({ api }, reason) => api.events.filter((event) => event.reason === reason);

async function starts(world, app = "big") {
  await world.until(() => world.nodesOf(app).length === world.apps.get(app).count && world.leftovers.length === 0);
  for (const [name, { count }] of world.apps) assert.equal(world.nodesOf(name).length, count, name);
}

function assertSteered(world) {
  for (const app of new Set(world.stopped.map((move) => move.app)))
    assert.deepEqual(world.nodesOf(app), world.stopped.flatMap((move) => (move.app === app ? move.to : [])).sort());
}

test("pods are evicted for a gang that has waited, and their replacements get the planned nodes", async (t) => {
  const world = worldOf(t, FOUR, {}, scattered());
  const createdMs = world.time.now();
  await starts(world);
  assert.deepEqual(world.nodesOf("big"), ["a0", "a1"]);
  assert.deepEqual(movesIn(world).sort(), ["one evicted", "two evicted"]);
  assert.ok(world.stopped[0].atMs >= createdMs + MOVES.afterMs);
  assertSteered(world);
  const notes = eventsIn(world, "Moved").map(({ regarding, note }) => `${regarding.name}: ${note}`);
  assert.match(notes.sort().join("\n"), /^one-\d+: Moved from a0 to b\d, to make room for default\/big.\ntwo-.* a1 /);
});

test("a replacement gets its seat even where another node would score better", async (t) => {
  const world = worldOf(t, { a0: 4, b0: 3 }, {}, (own) => (own.serve("one", 1, ["a0"]), own.train("big", 4, 1)));
  const snug = node("c0", { has: { gpu: 1 } });
  world.api.observe("ConfigMap", () => world.api.store("Node").has("c0") || world.api.create(snug));
  await starts(world);
  assert.deepEqual(world.nodesOf("one"), ["b0"]);
});

test("a chain is carried out from its free end", async (t) => {
  const world = worldOf(t, CHAIN, {}, chained);
  await starts(world);
  assert.deepEqual([movesIn(world), world.mostInFlight], [["second evicted", "first evicted"], 1]);
  assertSteered(world);
});

test("a gang moves whole, by the suspension of its Job", async (t) => {
  const world = worldOf(t, FOUR, {}, withGang);
  await starts(world);
  assert.deepEqual([movesIn(world), eventsIn(world, "Moved").length], [["pair suspended", "pair suspended"], 2]);
  assertSteered(world);
});

test("the pods of one ReplicaSet each get a seat of their own", async (t) => {
  const world = worldOf(t, { a0: 4, a1: 4, b0: 2, c0: 2 }, {}, (own) => {
    own.serve("web", 2, ["a0", "a1"]);
    own.train("big", 4, 2);
  });
  await starts(world);
  assert.deepEqual(world.nodesOf("web"), ["b0", "c0"]);
});

test("moved pods run again under a quota that is used up", async (t) => {
  const world = worldOf(t, FOUR, {}, (own) => (own.api.create(quota("default", { gpu: 11 })), scattered()(own)));
  await starts(world);
});

test("an elastic gang gets moves for its minimum", async (t) => {
  const world = worldOf(t, CHAIN, {}, (own) => {
    own.serve("one", 1, ["a0"]);
    own.train("big", 4, 2);
    const annotations = { "kueue.x-k8s.io/job-min-parallelism": "1" };
    own.api.patch(own.api.find("Job", "default/big"), { metadata: { annotations } });
  });
  await world.until(() => world.nodesOf("big").length === 1 && world.leftovers.length === 0);
  assertSteered(world);
});

const ungated = { annotations: { "topofit.io/placement": "" } };
const swapped = (world) => {
  world.serve("first", 3, ["a0"]);
  world.serve("second", 2, ["a1"]);
  world.train("big", 2, 1, { nodeSelector: { "kubernetes.io/hostname": "a0" } });
};
const budgeted = (app, allowed, arrange) => (world) => (arrange(world), world.allow(app, allowed));
const staying = [
  ["moves are off", FOUR, undefined, scattered()],
  ["it is not labelled", FOUR, {}, scattered({ labels: {} })],
  ["it has opted out by another key", FOUR, {}, scattered({ annotations: { "karpenter.sh/do-not-disrupt": "true" } })],
  ["its replacement would have no gate", FOUR, {}, scattered(ungated)],
  ["it is within the minimum runtime", FOUR, { minRuntimeMs: 2 * LONG_MS }, scattered()],
  ["the gang has not waited long enough", FOUR, { afterMs: 2 * LONG_MS }, scattered()],
  ["it would not leave within the timeout", FOUR, {}, scattered({ terminationGracePeriodSeconds: 600 })],
  ["the plan has more moves than an hour allows", FOUR, { maxPerHour: 1 }, scattered()],
  ["its gang is larger than may be in flight", FOUR, { maxInFlight: 1 }, withGang],
  ["a budget does not allow its whole gang", FOUR, {}, budgeted("pair", 1, withGang)],
  ["the only plan is a swap without spare room", { a0: 4, a1: 3 }, {}, swapped],
];
for (const [name, nodes, moves, arrange] of staying) {
  test(`no pod is moved if ${name}`, async (t) => {
    const world = worldOf(t, nodes, moves, arrange);
    await world.time.pass(LONG_MS);
    assert.deepEqual([world.stopped, world.nodesOf("big"), world.journal, world.leftovers], [[], [], undefined, []]);
  });
}

test("no more pods are in flight than are allowed", async (t) => {
  for (const maxInFlight of [1, 2]) {
    const world = worldOf(t, FOUR, { maxInFlight }, scattered());
    await starts(world);
    assert.equal(world.mostInFlight, maxInFlight);
  }
});

/** After `big`, a second gang needs the rack that `one` has been moved to. */
async function askedTwice(t, moves) {
  const world = worldOf(t, { a0: 4, b0: 4 }, moves, (own) => {
    own.serve("one", 1, ["a0"]);
    own.train("big", 4, 1, { nodeSelector: { "kubernetes.io/hostname": "a0" } });
  });
  await starts(world);
  world.remove("big");
  world.train("next", 4, 1, { nodeSelector: { "kubernetes.io/hostname": "b0" } });
  world.network.stopOperator();
  world.startOperator();
  await world.until(() => world.nodesOf("next").length > 0, 4_000_000);
  return world.stopped[1].atMs - world.stopped[0].atMs;
}

test("a moved workload rests, and the hour's cap holds, across a restart", async (t) => {
  assert.ok((await askedTwice(t, { restMs: 0 })) < 60_000);
  assert.ok((await askedTwice(t, { restMs: 300_000 })) >= 300_000);
  assert.ok((await askedTwice(t, { restMs: 0, maxPerHour: 1 })) >= 3_600_000);
});

/** The chain's first move is over, and a budget refuses its second. */
async function refusedMidway(t) {
  const world = worldOf(t, CHAIN, {}, chained);
  await world.until(() => world.stopped.length > 0);
  world.allow("first", 0);
  await world.until(() => world.refusedEvictions > 0);
  return world;
}

test("while an eviction is refused, the room is held, the gang is told, and then the plan goes on", async (t) => {
  const world = await refusedMidway(t);
  const { service } = world.network;
  await world.time.pass(6000);
  const remark = /Moves are under way to make room for it on a0\./;
  assert.match(world.podsOf("big")[0].status.conditions[0].message, remark);
  assert.match((await service.explain({ name: "big" })).unplaced[0].message, remark);
  const { unplaced } = await service.place(placing(pod("other"), { reserve: false }), { check() {} });
  assert.match(unplaced[0].message, /Room is held for default\/big, default\/first-/);
  world.allow("first", 1);
  await starts(world);
});

const endings = [
  ["the budget goes on refusing", () => {}, /no progress/],
  ["the gang is deleted", (world) => world.remove("big")],
  [
    "a destination is cordoned",
    ({ api }) => api.patch(api.find("Node", "a1"), { spec: { unschedulable: true } }),
    /would no longer let default\/big start/,
  ],
  [
    "the pod loses its label",
    (world) => world.api.patch(world.podsOf("first")[0], { metadata: { labels: { "topofit.io/movable": null } } }),
    /may no longer move/,
  ],
  [
    "the gang fits anyway",
    ({ api }) => api.patch(api.find("Node", "a0"), { status: { allocatable: { "nvidia.com/gpu": 8 } } }),
  ],
];
for (const [name, change, cause] of endings) {
  test(`a plan ends midway, with every pod running, if ${name}`, async (t) => {
    const world = await refusedMidway(t);
    change(world);
    // Only the change may keep the pod where it is.
    if (!/budget/.test(name)) world.time.after(200, () => world.allow("first", 1));
    await world.until(() => world.leftovers.length === 0);
    assert.deepEqual([world.nodesOf("first"), world.nodesOf("second")], [["a0"], ["b0"]]);
    if (cause) assert.match(eventsIn(world, "MovesAbandoned")[0].note, cause);
  });
}

test("a gang is not suspended once its budget has shrunk", async (t) => {
  const world = worldOf(t, FOUR, {}, withGang);
  world.api.observe("ConfigMap", () => world.allow("pair", 1));
  await world.until(() => eventsIn(world, "MovesAbandoned").length > 0);
  assert.deepEqual(world.stopped, []);
});

test("a replacement whose seat is lost runs elsewhere", async (t) => {
  const world = worldOf(t, CHAIN, {}, chained);
  const cordon = () => world.api.patch(world.api.find("Node", "b0"), { spec: { unschedulable: true } });
  world.api.observe("Pod", (_, one) => one?.metadata.deletionTimestamp && cordon());
  await world.until(() => eventsIn(world, "MovesAbandoned").length > 0 && world.nodesOf("second").length > 0);
  assert.deepEqual([world.nodesOf("first"), world.nodesOf("second")], [["a0"], ["a1"]]);
});

test("a plan does not wait long for a workload that is deleted while it moves", async (t) => {
  const world = worldOf(t, CHAIN, { timeoutMs: 600_000 }, chained);
  await world.until(() => world.stopped.length > 0);
  world.remove("second");
  await world.until(() => world.journal.plan === undefined, 60_000);
});

test("the room is released if the operator never comes back", async (t) => {
  const world = await refusedMidway(t);
  world.network.stopOperator();
  await world.until(() => world.network.service.live.view.holds.isEmpty);
});

test("a journal of a later version is left alone, and nothing is moved", async (t) => {
  const stored = { "moves.json": '{"version":2,"sinceMs":0,"history":[]}' };
  const world = worldOf(t, FOUR, {}, (own) => {
    own.api.create({ kind: "ConfigMap", metadata: { namespace: "default", name: "topofit-moves" }, data: stored });
    scattered()(own);
  });
  await world.time.pass(LONG_MS);
  assert.deepEqual([world.stopped, world.journal.version], [[], 2]);
});

/** Asks a service for a plan, as a client that offers `small` would. */
async function adviceOn({ labels = MOVABLE, queues, ...request } = {}) {
  const status = { phase: "Running", startTime: "2026-05-31T23:59:00Z" };
  const objects = [
    [node("a", { has: { gpu: 2 } }), node("b", { has: { gpu: 1 } })],
    running("small", "a", 1, { labels, status, metadata: { uid: "s" } }),
    pod("large", { wants: { gpu: 2 }, metadata: { uid: "l" }, ...GATE }),
  ];
  const { service } = await serviceOn(objects.flat(), undefined, { queues });
  const movable = [{ uid: "s", workload: "small", suspends: 0, ungated: false }];
  return service.advanceMoves({ movable, waiting: ["l"], maxMoves: 1, maxInFlight: 1, ...request });
}

test("the service plans only with pods that are offered, labelled, and past their queue's minimum runtime", async () => {
  const teamWith = (minRuntime) => ({ teams: [{ name: "all", namespaces: ["default"], minRuntime }] });
  for (const fields of [{}, { queues: teamWith("30s") }])
    assert.equal((await adviceOn(fields)).message, "default/large starts after 1 move.");
  for (const fields of [{ movable: [] }, { labels: {} }, { queues: teamWith("10m") }])
    assert.deepEqual((await adviceOn(fields)).fruitless, ["l"]);
});

test("a request that makes no sense is refused, with the field at fault", async () => {
  const { plan } = await adviceOn();
  for (const [fields, cause] of [
    [{ maxInFlight: 0 }, /max_in_flight/],
    [{ maxMoves: 5000 }, /max_moves/],
    [{ plan: { ...plan, pods: [] } }, /plan\.pods/],
    [{ plan: { ...plan, parties: [{ ...plan.parties[0], pods: [] }] } }, /plan\.parties/],
    [{ plan: { ...plan, pods: [{ ...plan.pods[0], pod: "large" }] } }, /"large" needs a namespace/],
  ])
    await assert.rejects(adviceOn(fields), cause);
});

const crashes = {
  operator: (world) => (world.network.stopOperator(), world.time.after(10_000, () => world.startOperator())),
  service: (world) => (world.network.stopService(), world.time.after(4000, () => world.startService())),
};
for (const [plan, nodes, arrange] of [
  ["a chain", CHAIN, chained],
  ["a gang's move", FOUR, withGang],
]) {
  for (const crashing of [["operator"], ["service"], ["operator", "service"]]) {
    test(`${plan} survives a crash of the ${crashing.join(" and the ")} after any write`, async (t) => {
      for (let [step, writes] = [1, 1]; step <= writes; step++) {
        const world = worldOf(t, nodes, { afterMs: 5000, minRuntimeMs: 0 }, arrange);
        writes = 0;
        world.api.onWrite = () => world.journal && ++writes === step && crashing.forEach((one) => crashes[one](world));
        await world.until(() => world.nodesOf("big").length > 0 && world.network.service && world.network.manager);
        await starts(world);
        assert.equal(world.stopped.length, 2, `after write ${step}`);
        assertSteered(world);
      }
    });
  }
}
