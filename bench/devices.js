// DRA devices against a device plugin's, and against Kubernetes' own allocator: `npm run bench:devices`.
import assert from "node:assert/strict";
import { after } from "../dist/kernel/question.js";
import { diceFor } from "../dist/queries/simulate/shuffle.js";
import { DeviceOracle } from "../test/allocator/oracle.js";
import * as dra from "../test/support/devices.js";
import { kernel, place, snapshotOf } from "../test/support/engine.js";
import { BLOCK, gang, inGroup, node, pod, podGroup, RACK, range, topology } from "../test/support/objects.js";
import { time } from "./timing.js";

const { claim, claimTemplate, deviceClass, fromTemplate, naming, onRoots, ROOT, slice, wants } = dra;
const PLANTED = 500;
const PAIR = { requests: [wants("gpu"), wants("nic")], constraints: [{ matchAttribute: ROOT }] };
const classes = [deviceClass("gpu"), deviceClass("nic")];
const us = (seconds) => `${Math.round(1e6 * seconds)} µs`;
const claimFor = (name, devices) => ({ ...claim(name, []), spec: { devices } });

/** Nodes of eight GPUs and eight NICs, a pair to a root. Half of the GPUs are taken, at random. */
function halfFull(count, byPlugin) {
  const below = diceFor(1);
  const nodes = range(count, (index) => {
    const [name, taken] = [`n${index}`, range(8).filter(() => below(2) === 0)];
    const labels = { [BLOCK]: `b${index >> 8}`, [RACK]: `r${index >> 4}` };
    if (byPlugin) return node(name, { labels, has: { gpu: 8 - taken.length } });
    const slices = ["gpu", "nic"].map((driver) => slice(name, onRoots(driver, range(8)), { driver }));
    const held = taken.map((gpu) => claim(`${name}-${gpu}`, [wants("gpu")], [`${name}/gpu-${gpu}`]));
    return [node(name, { labels }), ...slices, ...held];
  });
  return [topology(), ...(byPlugin ? [] : classes), ...nodes.flat()];
}

/** From the model to the placements. A cold run knows the nodes, but has judged none of them for such pods. */
function timeOurs(objects) {
  const { view, queue } = snapshotOf(objects);
  const session = view.session(queue);
  const run = (steps) => () => session.askNow(kernel, after(steps, session.place(session.layOut(queue[0]))));
  assert.equal(run([])().placements.length, queue[0].pending.length);
  return { cold: time(run([session.forget()])), warm: time(run([])) };
}

function racePlugin() {
  const [byPlugin, byClaims] = [halfFull(5000, true), [halfFull(5000, false), claimTemplate("one", [wants("gpu")])]];
  for (const [pods, level] of [
    [8, { required: RACK }],
    [128, { required: BLOCK }],
    [1024, { preferred: RACK }],
  ]) {
    const theirs = timeOurs([byPlugin, gang("g", pods, level)]);
    const ours = timeOurs([byClaims, gang("g", pods, { ...level, ...fromTemplate("one") })]);
    const ratio = (key) => `${key} ${(ours[key] / theirs[key]).toFixed(2)}x ${us(theirs[key])}`;
    console.log(`A gang of ${pods} with DRA GPUs, against a device plugin's: ${ratio("cold")}, ${ratio("warm")}`);
  }
}

async function raceAllocator(oracle) {
  const objects = [...halfFull(1000, false), claimFor("pair", PAIR)];
  const { seconds, nodes } = await oracle.fit(objects, ["pair"], { repeat: 5, consumableCapacity: false });
  assert.ok(Object.values(nodes).some(Boolean));
  const { cold } = timeOurs([objects, pod("p", naming("pair"))]);
  console.log(`A GPU and NIC pair on 1,000 nodes: ${us(seconds)} against ${us(cold)}, ${Math.round(seconds / cold)}x`);
}

/** Pods that need a pair or any GPU, in random order, on four nodes that have just the devices for them. */
function planted(seed) {
  const below = diceFor(seed);
  const hosts = range(4, (index) => ({ name: `n${index}`, paired: range(4).filter(() => below(2) === 0) }));
  const kinds = hosts.flatMap(({ paired }) => range(4, (root) => paired.includes(root)));
  const order = kinds.map((isPair) => ({ isPair, rank: below(1000) })).sort((a, b) => a.rank - b.rank);
  const claims = order.map(({ isPair }, index) => claimFor(`c${index}`, isPair ? PAIR : { requests: [wants("gpu")] }));
  const machines = hosts.flatMap(({ name, paired }) => [
    node(name),
    slice(name, onRoots("gpu", range(4))),
    slice(name, onRoots("nic", paired), { driver: "nic" }),
  ]);
  const members = order.map(({ isPair }, index) =>
    pod(`p${index}`, { ...fromTemplate(isPair ? "pair" : "one"), labels: inGroup("g") }),
  );
  return { cluster: [...classes, ...machines], claims, members };
}

async function racePlanted(oracle) {
  let [theirs, ours] = [0, 0];
  const templates = [claimTemplate("one", [wants("gpu")]), claimTemplate("pair", PAIR.requests, PAIR.constraints)];
  for (const { cluster, claims, members } of range(PLANTED, (seed) => planted(seed + 1))) {
    const sequence = claims.map(({ metadata }) => [metadata.name]);
    const { placed } = await oracle.placeInTurn([...cluster, ...claims], sequence, { consumableCapacity: false });
    if (placed.every(Boolean)) theirs++;
    if ((await place([cluster, templates, podGroup("g", members.length), members])).unplaced.length === 0) ours++;
  }
  console.log(`Of ${PLANTED} planted gangs with devices, first fit starts ${theirs}, and topofit ${ours}`);
}

const oracle = new DeviceOracle();
try {
  await raceAllocator(oracle);
  await racePlanted(oracle);
} finally {
  await oracle.stop();
}
racePlugin();
