// Two racks under an endless stream of one-GPU pods, on a clock that the test moves a minute at a time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { kernel } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, pod, RACK, racks, range } from "./support/objects.js";

const [MINUTE_MS, LONGEST_RUN, PATIENCE] = [60_000, 30, 10];

/** Returns the minute at which the gang starts, and what was placed on its nodes after it began to hold them. */
async function simulate({ starvation, members = 4, deadline, minutes = 150 }) {
  const live = await serviceOn(racks({ x: { a: [8, 8, 8, 8], b: [8, 8, 8, 8] } }), kernel, { starvation });
  let [seed, made, isHolding] = [1, 0, false];
  const [ends, backfilled] = [new Map(), []];
  const identified = (object) => ({
    ...object,
    metadata: { ...object.metadata, uid: object.metadata.name, creationTimestamp: live.now() },
  });
  const [group, ...large] = gang("large", members, { wants: { gpu: 8 }, required: RACK }).map(identified);
  await live.push(group);
  const fill = async (minute, fields, longest) => {
    for (;;) {
      const small = identified(pod(`small-${made++}`, fields));
      const [placement] = (await live.reserve(small)).placements;
      if (!placement) return;
      await live.start(small, placement.node);
      ends.set(small, minute + 1 + ((seed = (seed * 48271) % 2147483647) % longest));
      if (fields) backfilled.push(placement.node);
    }
  };
  for (let minute = 0; minute < minutes; minute++) {
    await fill(minute, undefined, LONGEST_RUN);
    if (deadline && isHolding) await fill(minute, { activeDeadlineSeconds: 60 * deadline }, deadline);
    live.wait(MINUTE_MS);
    const over = [...ends].flatMap(([small, end]) => (end <= minute + 1 && ends.delete(small) ? small : []));
    await live.push([], over);
    const { placements, unplaced } = await live.reserve(large);
    if (placements.length > 0) return { minute, backfilled, nodes: placements.map(({ node }) => node) };
    isHolding ||= unplaced[0].message.includes("It holds");
  }
  return { isHolding };
}

test("without holds, a rack-sized gang never starts", async () => {
  assert.deepEqual(await simulate({ starvation: { maxGangs: 0 } }), { isHolding: false });
});

test("it starts once it has waited its time and the pods then running have ended", async () => {
  const { minute } = await simulate({});
  assert.ok(minute >= PATIENCE && minute <= PATIENCE + LONGEST_RUN, `it started at minute ${minute}`);
});

test("short work backfills its nodes, and long work does not", async () => {
  const { minute, backfilled, nodes } = await simulate({ deadline: 2 });
  assert.ok(minute <= PATIENCE + LONGEST_RUN, `it started at minute ${minute}`);
  assert.ok(backfilled.some((node) => nodes.includes(node)));
  assert.deepEqual((await simulate({ deadline: 120 })).backfilled, []);
});

test("a gang that can never fit holds nothing", async () => {
  for (const members of range(2, (more) => 5 + 4 * more))
    assert.deepEqual(await simulate({ members, minutes: 30 }), { isHolding: false });
});

for (const [name, isWatched, exists, isKept] of [
  ["a watched gang that still waits keeps its hold", true, true, true],
  ["a hold that a late call made for deleted pods soon ends", true, false, false],
  ["a client that pushes objects keeps its hold without pushing the waiting pods", false, false, true],
]) {
  test(name, async () => {
    const live = await serviceOn(racks({ x: { a: [8, 8] } }));
    const small = pod("small");
    await live.start(small, (await live.reserve(small, { reserve: false })).placements[0].node);
    const { view } = live.service.live;
    view.knowsOwners = isWatched;
    const [group, ...large] = gang("large", 2, { wants: { gpu: 8 }, required: RACK }).map((object) => ({
      ...object,
      metadata: { ...object.metadata, uid: object.metadata.name, creationTimestamp: live.now() },
    }));
    await live.push([group, exists ? large : []]);
    live.wait(PATIENCE * MINUTE_MS);
    assert.match((await live.reserve(large)).unplaced[0].message, /It holds/);
    live.wait(MINUTE_MS);
    assert.equal(view.holds.isEmpty, !isKept);
  });
}
