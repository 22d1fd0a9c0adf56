// Seeded histories in which pods are moved. `SEED=n MOVE_HISTORIES=1` replays the one that a failure names.
import assert from "node:assert/strict";
import { test } from "node:test";
import { range } from "../support/objects.js";
import { MOVABLE, MOVES, World } from "./moving-world.js";
import { Timeline } from "./timeline.js";

const [first, count] = [Number(process.env.SEED ?? 1), Number(process.env.MOVE_HISTORIES ?? 50)];
const NODES = ["a0", "a1", "a2", "b0", "b1", "b2"];
const [NODE_GPUS, STORM_MS, CALM_MS, QUIET_MS] = [4, 60_000, 160_000, 65_000];

/** Leaves some of every node in use, so that only moves can free one. Returns the apps that did not opt in. */
function scatter(world) {
  const [{ time }, free] = [world, new Map(NODES.map((name) => [name, NODE_GPUS]))];
  const kept = [];
  for (const [index, name] of NODES.entries()) {
    const [app, gpu, isMovable] = [`app${index}`, 1 + time.below(2), time.below(6) > 0];
    const neighbour = time.pick(NODES.filter((other) => other[0] === name[0]));
    const nodes = [name, ...(time.below(3) === 0 ? [neighbour] : [])].filter(
      (one) => free.get(one) >= gpu && free.set(one, free.get(one) - gpu),
    );
    if (nodes.length === 0) continue;
    world[time.below(3) === 0 ? "train" : "serve"](app, gpu, nodes, { labels: isMovable ? MOVABLE : {} });
    if (!isMovable) kept.push(app);
  }
  return kept;
}

async function runHistory(seed) {
  const dice = new Timeline(seed);
  const moves = { ...MOVES, maxInFlight: 2 + dice.below(3), maxPerHour: 3 + dice.below(6) };
  const world = new World(Object.fromEntries(NODES.map((name) => [name, NODE_GPUS])), moves, seed);
  const { time, api, network } = world;
  const kept = scatter(world);
  for (const index of range(1 + time.below(2)))
    world.train(`gang${index}`, NODE_GPUS, 1 + time.below(2), { labels: {} });
  time.isStormy = true;
  world.start();

  const later = (run) => time.after(500 + time.below(8000), run);
  const anApp = () => time.pick([...world.apps.keys()]);
  const faults = [
    () => network.service && (network.stopService(), later(() => world.startService())),
    () => network.manager && (network.stopOperator(), later(() => world.startOperator())),
    (manager = network.manager) =>
      manager?.term && (manager.lead(undefined), later(() => network.manager === manager && manager.lead(time.now()))),
    (app = anApp()) => (world.allow(app, 0), time.below(2) === 0 && later(() => world.allow(app, 8))),
    () => api.patch(time.pick(api.list("Node")), { spec: { unschedulable: time.below(2) > 0 } }),
    () => world.remove(anApp()),
    () => world.train(`late${world.made}`, 1, 1),
  ];
  // Faults gather where moves are under way.
  let [faultsLeft, wasCordoned] = [5, false];
  api.observe("Node", (_, { spec }) => (wasCordoned ||= !!spec?.unschedulable));
  api.observe("ConfigMap", (id) => {
    if (id.endsWith("-moves") && time.isStormy && faultsLeft-- > 0) time.after(time.below(1500), time.pick(faults));
  });
  await time.pass(STORM_MS);
  time.isStormy = false;
  await time.pass(CALM_MS);
  const settled = api.version;
  await time.pass(QUIET_MS);

  if (world.errors.length > 0) throw world.errors[0];
  assert.equal(api.version, settled, "the writes go on");
  assert.deepEqual(world.leftovers, []);
  assert.ok(world.stopped.length <= moves.maxPerHour, "too many moves");
  for (const { app } of world.stopped) assert.ok(!kept.includes(app) && !app.startsWith("gang"), `${app} was moved`);
  for (const [app, { kind, count: pods }] of world.apps) {
    const nodes = world.nodesOf(app);
    assert.equal(world.podsOf(app).length, pods);
    if (kind !== "Job" || nodes.length === 0) continue;
    assert.deepEqual([nodes.length, new Set(nodes.map((name) => name[0])).size], [pods, 1], `${app} is split`);
  }
  // A cordon or other work may rightly take the place of a moved pod.
  if (!wasCordoned && ![...world.apps.keys()].some((app) => app.startsWith("late"))) {
    assert.ok(world.mostInFlight <= moves.maxInFlight, "too many pods were in flight");
    for (const { app } of world.stopped)
      assert.equal(world.nodesOf(app).length, world.apps.get(app)?.count ?? 0, `${app} does not run again`);
  }
  const started = [...world.apps.keys()].filter((app) => app.startsWith("gang") && world.nodesOf(app).length > 0);
  return {
    started: started.length,
    evicted: world.stopped.filter(({ how }) => how === "evicted").length,
    suspended: world.stopped.filter(({ how }) => how === "suspended").length,
  };
}

test(`${count} histories of moves with crashes, budgets, cordons and lost replies all converge`, async (t) => {
  const [sums, failures] = [{ started: 0, evicted: 0, suspended: 0 }, []];
  for (const seed of range(count, (index) => first + index)) {
    try {
      for (const [name, number] of Object.entries(await runHistory(seed))) sums[name] += number;
    } catch (error) {
      failures.push(`SEED=${seed}: ${error.message}`);
    }
  }
  t.diagnostic(JSON.stringify(sums));
  assert.deepEqual(failures, []);
  assert.ok(count < 50 || Math.min(...Object.values(sums)) > count / 5, `too little happened: ${JSON.stringify(sums)}`);
});
