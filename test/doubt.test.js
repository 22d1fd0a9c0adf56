// While zone reports lag, the service refuses work that may well fit. No pod is deleted over that.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serviceOn, SETTLE_MS } from "./support/in-process.js";
import { gang, node, pod, range } from "./support/objects.js";
import { gpuReport } from "./support/reports.js";

const withUid = (own) => ({ ...own, metadata: { ...own.metadata, uid: own.metadata.name } });
const writtenAt = (time, report) => ({ ...report, metadata: { ...report.metadata, managedFields: [{ time }] } });
const machine = (name, free) => [node(name, { has: { gpu: 8 } }), gpuReport(name, free)];
const codesOf = ({ unplaced }) => [...new Set(unplaced.map(({ code }) => code))];

/** A new leader finds three of a gang's eight pods started, on a node whose report shows them and has no fingerprint. */
async function halfBound({ size = 8, settings } = {}) {
  const [group, ...members] = gang("g", size).map(withUid);
  const live = await serviceOn([machine("n", [1, 4]), group, members], undefined, settings);
  for (const member of members.slice(0, 3)) await live.start(member);
  const check = () => live.service.checkGang({ pod: JSON.stringify(members[0]) });
  return Object.assign(live, { rest: members.slice(3), check });
}

test("a gang whose rest is refused only in doubt is not stranded, and keeps the room until it is sure", async () => {
  const live = await halfBound();
  assert.match((await live.reserve(live.rest)).unplaced[0].message, /holds n until the zone reports show/);
  assert.deepEqual(live.check(), { stranded: [], interrupted: false, undecided: true });
  assert.equal(await live.fits(pod("rival")), false);
  live.wait(SETTLE_MS);
  assert.equal((await live.reserve(live.rest)).placements.length, 5);
  assert.deepEqual(live.service.live.view.holds.all, []);
});

test("so is one whose plan is reasserted", async () => {
  const live = await halfBound();
  await live.reserve(live.rest, { pinned: Object.fromEntries(range(5, (index) => [`default/g-${index + 3}`, "n"])) });
  assert.equal(live.check().undecided, true);
});

test("a gang whose rest would not fit whatever the reports come to show is stranded at once", async () => {
  const live = await halfBound({ size: 9 });
  await live.reserve(live.rest);
  assert.deepEqual([live.check().stranded.length, await live.fits(pod("rival"))], [3, true]);
});

test("two gangs that share a node in doubt both wait for it", async () => {
  const gangs = ["a", "b"].map((name) => gang(name, 4).map(withUid));
  const live = await serviceOn([machine("n", [0, 4]), gangs]);
  for (const member of gangs.flatMap((own) => own.slice(1, 3))) await live.start(member);
  for (const own of gangs) await live.reserve(own.slice(3));
  for (const own of gangs) assert.equal(live.service.checkGang({ pod: JSON.stringify(own[1]) }).undecided, true);
});

for (const [name, { free = [1, 4], lagMs = 0, meanwhile }, unsettled] of [
  ["settle once a later report adds up to them", {}, 0],
  ["do not settle by a report from before their start", { lagMs: -1000 }, 3],
  ["do not settle by a report that shows less", { free: [2, 4] }, 3],
  ["do not settle by a report that shows more", { free: [0, 4] }, 3],
  ["do not settle while another pod is on its way", { meanwhile: (live) => live.bind(withUid(pod("other"))) }, 4],
]) {
  test(`without a fingerprint, started pods ${name}`, async () => {
    const live = await halfBound();
    await meanwhile?.(live);
    await live.push(writtenAt(new Date(Date.parse(live.now()) + lagMs).toISOString(), gpuReport("n", free)));
    live.wait(1000);
    assert.equal(live.unsettled(), unsettled);
  });
}

test("nobody is preempted for a pod that may fit, until the reports show that it does not", async () => {
  const urgent = withUid(pod("urgent", { priority: 9, wants: { gpu: 4 } }));
  for (const [free, evictions] of [
    [[1, 4], 0],
    [[3, 2], 1],
  ]) {
    const live = await serviceOn([machine("n", [1, 4]), urgent]);
    for (const gpu of [1, 2]) await live.start(withUid(pod(`low-${gpu}`, { wants: { gpu } })));
    const early = await live.reserve(urgent, { preempt: true });
    assert.deepEqual([codesOf(early), early.evictions], [["cannot-fit"], []]);
    await live.push(gpuReport("n", free));
    live.wait(SETTLE_MS);
    const late = await live.reserve(urgent, { preempt: true });
    assert.deepEqual([late.evictions.length, late.placements.length], [evictions, 1 - evictions]);
  }
});
