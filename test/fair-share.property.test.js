// What queue trees promise, on seeded trees and work.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { place } from "./support/engine.js";
import { gang, GPU, pod, range } from "./support/objects.js";
import { between, holdsFor, listOf, rarely } from "./support/property.js";
import { gpuNodes, joining, team } from "./support/queues.js";

const nameOf = (id) => id.replace("default/", "");
const gpusOf = ({ spec }) => spec.containers[0].resources.limits[GPU];
const podsIn = (objects) => objects.flat(9).filter(({ kind }) => kind === "Pod");
const useOf = (pods, teams) =>
  pods.reduce((sum, one) => sum + (one.spec.nodeName && teams.includes(one.metadata.labels.team) ? gpusOf(one) : 0), 0);

/** The objects once the result has been carried out. Victims wait again. */
function after(objects, { placements, evictions }) {
  const nodes = new Map([
    ...evictions.map(({ pod }) => [nameOf(pod)]),
    ...placements.map(({ pod, node }) => [nameOf(pod), node]),
  ]);
  return objects
    .flat(9)
    .map((one) =>
      one.kind === "Pod" && nodes.has(one.metadata.name)
        ? { ...one, spec: { ...one.spec, nodeName: nodes.get(one.metadata.name) } }
        : one,
    );
}

const limits = fc.record({
  guarantee: between(0, 6),
  more: rarely(2, between(0, 8)),
  weight: between(1, 4),
  parent: fc.nat(),
});
const work = fc.record({
  team: fc.nat(),
  gpu: fc.constantFrom(1, 1, 2, 4),
  size: between(1, 3),
  spare: between(0, 1),
  priority: between(0, 2),
});
const instance = fc.record({
  nodes: between(1, 6),
  parents: listOf(limits, 0, 2),
  leaves: listOf(limits, 2, 5),
  first: listOf(work, 0, 10),
  later: listOf(work, 1, 12),
});

function build({ nodes, parents, leaves, first, later }) {
  const teams = [
    ...parents.map(({ more, weight }, index) =>
      team(`p${index}`, { weight, ceiling: more === undefined ? more : more + 4 }),
    ),
    ...leaves.map(({ guarantee, more, weight, parent }, index) =>
      team(`t${index}`, {
        guarantee,
        weight,
        ceiling: more === undefined ? more : guarantee + more,
        parent: parents[parent % (parents.length + 1)] && `p${parent % (parents.length + 1)}`,
      }),
    ),
  ];
  const objectsOf =
    (prefix) =>
    ({ team, gpu, size, spare, priority }, index) => {
      const fields = { ...joining(`t${team % leaves.length}`), wants: { gpu }, priority };
      return size === 1 ? pod(prefix + index, fields) : gang(prefix + index, size, { ...fields, min: size - spare });
    };
  return { teams, machines: gpuNodes(nodes, 4), first: first.map(objectsOf("a")), later: later.map(objectsOf("b")) };
}

test("no ceiling is passed, and under steady demand evictions stop", async () => {
  let evicted = 0;
  await holdsFor(120, instance, async (drawn) => {
    const { teams, machines, first, later } = build(drawn);
    const queues = { teams };
    let objects = [after([machines, first], await place([machines, first], { queues })), later];
    for (let round = 0, isQuiet = false; !isQuiet; round++) {
      assert.ok(round < 12, "evictions go on");
      const result = await place(objects, { queues, preempt: true });
      objects = after(objects, result);
      evicted += result.evictions.length;
      isQuiet = result.placements.length === 0;
      for (const { name, ceiling } of teams) {
        const own = teams.filter((other) => other.name === name || other.parent === name).map(({ name }) => name);
        assert.ok(useOf(podsIn(objects), own) <= (ceiling?.[GPU] ?? Infinity), `${name} is above its ceiling`);
      }
    }
  });
  assert.ok(evicted > 30, `only ${evicted} evictions`);
});

test("runs of turns give what single turns give", () =>
  holdsFor(120, instance, async (drawn) => {
    const { teams, machines, first, later } = build(drawn);
    const options = { queues: { teams } };
    // A nomination on a node that is not there changes nothing but the length of the runs, which it keeps to one.
    const status = { phase: "Pending", nominatedNodeName: "gone" };
    const single = pod("z", { priority: -1, wants: { gpu: 99 }, status });
    const [runs, turns] = [
      await place([machines, first, later], options),
      await place([machines, first, later, single], options),
    ];
    assert.deepEqual(runs.placements, turns.placements);
    assert.deepEqual(
      runs.unplaced,
      turns.unplaced.filter(({ pod }) => pod !== "default/z"),
    );
  }));

test("a team below its guarantee gets it back whenever a placement exists", async () => {
  const sizes = fc.constantFrom(1, 2, 4);
  const drawn = fc.record({
    nodes: between(1, 3),
    guarantees: listOf(between(0, 6), 2),
    running: listOf(fc.tuple(between(0, 1), sizes), 3, 9),
    gpu: sizes,
    count: between(1, 2),
  });
  let reclaimed = 0;
  await holdsFor(200, drawn, async ({ nodes, guarantees, running, gpu, count }) => {
    const teams = [
      team("owner", { guarantee: gpu * count }),
      ...guarantees.map((guarantee, index) => team(`t${index}`, { guarantee })),
    ];
    const others = [
      gpuNodes(nodes, 4),
      running.map(([index, gpu], name) => pod(`r${name}`, { ...joining(`t${index}`), wants: { gpu } })),
    ];
    const cluster = after(others, await place(others, { queues: { teams } })).filter(
      ({ kind, spec }) => kind === "Node" || spec.nodeName,
    );
    const pods = podsIn(cluster);
    // Every set of victims that leaves each team its guarantee, or all that it had.
    const exists = range(2 ** pods.length).some((mask) => {
      const kept = pods.filter((_, index) => !(mask & (1 << index)));
      const isFair = guarantees.every(
        (guarantee, index) => useOf(kept, [`t${index}`]) >= Math.min(guarantee, useOf(pods, [`t${index}`])),
      );
      const freeOn = (node) =>
        4 -
        useOf(
          kept.filter(({ spec }) => spec.nodeName === `n${node}`),
          ["t0", "t1"],
        );
      return isFair && range(nodes, (node) => Math.floor(freeOn(node) / gpu)).reduce((a, b) => a + b) >= count;
    });
    const wanted = gang("g", count, { ...joining("owner"), wants: { gpu } });
    const { placements, evictions } = await place([cluster, wanted], { queues: { teams }, preempt: true });
    if (exists) assert.equal(placements.length, count);
    if (evictions.length > 0) reclaimed++;
  });
  assert.ok(reclaimed > 30, `only ${reclaimed} clusters needed evictions`);
});

test("shares come within one job of their weights, whoever had the cluster first", () =>
  holdsFor(40, fc.tuple(between(2, 8), listOf(between(1, 5), 2, 4), fc.nat()), async ([nodes, weights, early]) => {
    const queues = { teams: weights.map((weight, index) => team(`t${index}`, { weight })) };
    const demand = weights.map((_, index) =>
      range(4 * nodes, (name) => pod(`t${index}-${name}`, joining(`t${index}`))),
    );
    const start = [gpuNodes(nodes, 4), demand.splice(early % weights.length, 1)];
    let objects = [after(start, await place(start, { queues })), demand];
    for (let result; (result = await place(objects, { queues, preempt: true })).placements.length > 0;)
      objects = after(objects, result);
    const used = weights.map((_, index) => useOf(podsIn(objects), [`t${index}`]));
    assert.equal(
      used.reduce((a, b) => a + b),
      4 * nodes,
    );
    for (const [a, b] of weights.flatMap((_, a) => weights.map((_, b) => [a, b])))
      assert.ok((used[a] + 1) * weights[b] >= used[b] * weights[a], `${used} for weights ${weights}`);
  }));
