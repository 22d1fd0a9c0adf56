// Files, previews, explanations, live placement and replays all run one cycle on one view, so they must agree.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { inTurnOrder } from "../dist/queries/place.js";
import { withoutPosition } from "../dist/scheduler/refuse.js";
import { World } from "../dist/queries/simulate/world.js";
import { backlogOf } from "../dist/state/backlog.js";
import { Warnings } from "../dist/model/warnings.js";
import { bound, cluster, idOf, machinesOf, objectsOf } from "./support/clusters.js";
import { kernel, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { GPU, HOST, pod } from "./support/objects.js";
import { between, holdsFor, listOf, rarely } from "./support/property.js";

/** By pod: its node, shared GPU and devices, or why it waits. */
function fatesOf(...results) {
  return Object.fromEntries(
    results.flatMap(({ placements, unplaced }) => [
      ...placements.map(({ pod, node, sharedGpu, devices = [] }) => [
        pod,
        [node, sharedGpu, ...devices.map(({ device }) => device)].join(),
      ]),
      ...unplaced.map(({ pod, code, message }) => [pod, `${code}: ${message}`]),
    ]),
  );
}

/** A cluster on which the earlier work runs, as far as it fits, and the later work waits. */
async function objectsIn(instance) {
  const machines = machinesOf(instance);
  const earlier = instance.earlier.map((work, index) => objectsOf(work, `old${index}`));
  const { placements, unplaced } = await place([machines, earlier]);
  const waiting = new Set(unplaced.map(({ pod }) => pod));
  const running = earlier.filter((objects) => !objects.some((object) => waiting.has(idOf(object))));
  const later = instance.later.flatMap((work, index) => objectsOf(work, `new${index}`));
  return [...machines, ...bound(running.flat(), placements), ...later];
}

/** Every way in which a service can be asked about the pods that wait in it, except by reserving. */
async function answersOf({ service, reserve }, objects) {
  const fork = service.live.view.fork();
  const queue = await inTurnOrder(fork, backlogOf(fork, new Warnings()).queue, kernel);
  const waiting = new Set(queue.flatMap(({ pending }) => pending.map(({ id }) => id)));
  const submitted = objects.filter((object) => object.kind === "Pod" && waiting.has(idOf(object)));
  const [explained, replayed, world] = [[], [], new World(fork)];
  for (const work of queue) {
    explained.push(await service.explain({ name: work.first.id }));
    replayed.push(await world.place(work));
    world.start(work, new Map(replayed.at(-1).placements.map((placement) => [placement.pod, placement])));
  }
  return {
    preview: fatesOf(await service.preview({})),
    explain: fatesOf(...explained),
    place: submitted.length > 0 ? fatesOf(await reserve(submitted, { reserve: false })) : {},
    replay: fatesOf(...replayed),
  };
}

function assertAll(answers, expected) {
  for (const [way, fates] of Object.entries(answers)) assert.deepEqual(fates, expected, `${way} differs`);
}

/** Reserves for the first `turns` pieces of waiting work, one request each. */
async function reserveInTurn({ service, reserve }, objects, turns = Infinity) {
  const fork = service.live.view.fork();
  const queue = await inTurnOrder(fork, backlogOf(fork, new Warnings()).queue, kernel);
  const results = [];
  for (const { pending } of queue.slice(0, turns))
    results.push(await reserve(pending.map(({ id }) => objects.find((it) => it.kind === "Pod" && idOf(it) === id))));
  return results;
}

test("a service gives the answer of the files, however it is asked", () =>
  holdsFor(60, cluster, async (instance) => {
    const objects = await objectsIn(instance);
    const [expected, live] = [fatesOf(await place(objects)), await serviceOn(objects)];
    assertAll(await answersOf(live, objects), expected);
    assertAll({ reserving: fatesOf(...(await reserveInTurn(live, objects))) }, expected);
  }));

test("so it does where teams take turns", () => {
  const limits = fc.record({ guarantee: between(0, 6), more: between(0, 12), weight: between(1, 3) });
  return holdsFor(25, fc.tuple(cluster, listOf(limits, 2, 3)), async ([instance, drawn]) => {
    const teams = drawn.map(({ guarantee, more, weight }, index) => {
      const name = ["a", "b", "default"][index];
      return {
        name,
        namespaces: [name],
        weight,
        guarantee: { [GPU]: guarantee },
        ceiling: { [GPU]: guarantee + more },
      };
    });
    const [objects, settings] = [await objectsIn(instance), { queues: { teams } }];
    const [expected, live] = [fatesOf(await place(objects, settings)), await serviceOn(objects, kernel, settings)];
    const { replay, ...answers } = await answersOf(live, objects);
    assertAll({ ...answers, reserving: fatesOf(...(await reserveInTurn(live, objects))) }, expected);
    // A replay asks about one piece of work at a time, so it knows no positions.
    const unnumbered = (fates) =>
      Object.entries(fates)
        .map(([pod, fate]) => [pod, withoutPosition(fate)])
        .sort();
    assertAll({ replay: unnumbered(replay) }, unnumbered(expected));
  });
});

test("reserved pods count as the bound pods that they will be", () =>
  holdsFor(40, fc.tuple(cluster, between(1, 3)), async ([instance, turns]) => {
    const objects = await objectsIn(instance);
    const live = await serviceOn(objects);
    const placements = (await reserveInTurn(live, objects, turns)).flatMap((result) => result.placements);
    assertAll(await answersOf(live, objects), fatesOf(await place(bound(objects, placements))));
  }));

test("a nominated pod holds its room in files and in a service alike", () =>
  holdsFor(40, fc.tuple(cluster, fc.nat(), between(1, 4), rarely(2, between(0, 20))), async (drawn) => {
    const [instance, which, gpu, priority = 0] = drawn;
    const others = await objectsIn(instance);
    const nodes = others.filter(({ kind }) => kind === "Node");
    const status = { phase: "Pending", nominatedNodeName: nodes[which % nodes.length].metadata.name };
    const objects = [...others, pod("nominee", { wants: { gpu }, priority, status, metadata: { uid: "n" } })];
    assertAll(await answersOf(await serviceOn(objects), objects), fatesOf(await place(objects)));
  }));

test("room that is held for a preemptor is held in every answer", async () => {
  let held = 0;
  await holdsFor(50, cluster, async (instance) => {
    const others = await objectsIn({
      ...instance,
      earlier: [...instance.earlier, ...instance.later, ...instance.later],
    });
    const busy = others.find(({ spec }) => spec?.nodeName && spec.containers)?.spec.nodeName;
    const gpu = others.find(({ kind, metadata }) => kind === "Node" && metadata.name === busy)?.status.allocatable[GPU];
    const wanted = { wants: { gpu }, nodeSelector: { [HOST]: busy ?? "none" } };
    const urgent = pod("urgent", { ...wanted, priority: 100, metadata: { uid: "u" } });
    const objects = [...others, urgent];
    const live = await serviceOn(objects);
    if ((await live.reserve(urgent, { preempt: true })).evictions.length > 0) held++;
    const { preview, ...answers } = await answersOf(live, objects);
    // Only a request for the preemptor itself is answered with its evictions.
    const withoutUrgent = ({ "default/urgent": _, ...fates }) => fates;
    const rest = Object.entries(answers).map(([way, fates]) => [way, withoutUrgent(fates)]);
    assertAll(Object.fromEntries(rest), withoutUrgent(preview));
  });
  assert.ok(held >= 8, `only ${held} clusters had a hold`);
});
