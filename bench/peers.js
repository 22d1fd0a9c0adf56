// topofit beside Kueue and scheduler-plugins, on the same instances: `npm run bench:peers [NODES...]`.
// With ONLY=kueue, the other peers are left out.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { Kernel } from "../dist/kernel/instance.js";
import { after } from "../dist/kernel/question.js";
import { ControlPlane } from "../test/cluster/control-plane.js";
import { place, snapshotOf } from "../test/support/engine.js";
import { BLOCK, gang, HOST, pod, RACK, range, resources, zoneReport } from "../test/support/objects.js";
import { inParallel } from "./api-server.js";
import { halfFullCluster, worker } from "./cluster.js";
import { planted } from "./planted.js";
import { time } from "./timing.js";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [500, 5000, 50000];
/** The plugin reads its nodes from a real API server, which would take minutes to load with more. */
const MAX_SERVED_NODES = 5000;
const PLANTED = 500;
const [ROUNDS, ROUND_SECONDS] = [5, 0.15];
const ONLY_KUEUE = process.env.ONLY === "kueue";
const ms = (seconds) => `${Number((1000 * seconds).toPrecision(3))} ms`;
const race = (theirs, ours) => `${ms(theirs)} against ${ms(ours)}, ${(theirs / ours).toFixed(0)}x`;
const ofKind = (objects, kind) => objects.filter((object) => object.kind === kind);
const peer = (name, args, input) =>
  execFileSync(at(`peers/bin/${name}`), args, { input, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 30 })
    .trim()
    .split("\n")
    .map(JSON.parse);

/** The API server would copy the limits into the requests. */
const specOf = (wants) => ({
  containers: [{ name: "main", resources: { requests: resources(wants), limits: resources(wants) } }],
});
const podSet = (name, count, wants, topologyRequest) => ({
  name,
  count,
  template: { spec: specOf(wants) },
  topologyRequest,
});

/**
 * Runs of the work, from the model to its answer. A cold one knows the nodes but nothing of the pods' shape, so it
 * judges every node. `counted` ends in a count for each node, as Kueue's search does, and `named` in each pod's place.
 */
function runsOf(objects, work) {
  const { view, queue } = snapshotOf([objects, work]);
  const [session, kernel] = [view.session(queue), new Kernel()];
  const run = (question, forget) => () =>
    session.askNow(kernel, after(forget ? [session.forget()] : [], session[question](session.layOut(queue[0]))));
  return { counted: run("count", false), cold: run("count", true), named: run("place", false) };
}

async function filterAndScore(objects) {
  const plane = new ControlPlane();
  try {
    await plane.start();
    await plane.define(zoneReport("any", []));
    await inParallel([...ofKind(objects, "Node"), ...ofKind(objects, "NodeResourceTopology")], (item) =>
      plane.create(item),
    );
    const [{ seconds, feasible }] = peer(
      "plugins",
      ["score", plane.kubeconfig(plane.port)],
      JSON.stringify({ spec: specOf(worker) }),
    );
    assert.equal(
      feasible,
      ofKind(objects, "NodeResourceTopology").filter(({ zones }) =>
        zones.some((zone) => zone.resources.at(-1).available > 0),
      ).length,
    );
    return seconds;
  } finally {
    await plane.stop();
  }
}

/** In seconds, timed as the Go side times Kueue. */
function medianTime(run) {
  const times = [];
  for (const end = performance.now() + 1000 * ROUND_SECONDS; performance.now() < end;) {
    const start = performance.now();
    run();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[times.length >> 1] / 1000;
}

function raceKueue(objects) {
  const works = [
    [8, { required: RACK }],
    [128, { required: BLOCK }],
    [1024, { preferred: RACK }],
    [1024, { preferred: HOST }],
  ];
  const nodes = ofKind(objects, "Node");
  const pods = ofKind(objects, "Pod").map((one) => ({
    ...one,
    spec: { ...one.spec, ...specOf(one.spec.containers[0].resources.limits) },
  }));
  const workloads = works.map(([count, level]) => [podSet("main", count, worker, level)]);
  const instance = JSON.stringify({ levels: [BLOCK, RACK, HOST], nodes, pods, workloads, seconds: ROUND_SECONDS });
  const runs = works.map(([count, level]) => runsOf(objects, gang("g", count, { ...level, wants: worker })));
  // The two take turns, so that a ratio never spans a change in the machine's load.
  const rounds = range(ROUNDS, () => {
    const [answers] = peer("kueue", [], instance);
    return answers.map((theirs, index) => ({
      theirs,
      ...Object.fromEntries(Object.entries(runs[index]).map(([name, run]) => [name, theirs.seconds / medianTime(run)])),
    }));
  });
  const labels = new Map(nodes.map(({ metadata }) => [metadata.name, metadata.labels]));
  const domainsOf = (names) =>
    [BLOCK, RACK, HOST].map((key) => new Set(names.map((name) => labels.get(name)[key])).size).join("/");
  works.forEach(([count, level], index) => {
    const own = rounds.map((round) => round[index]);
    const spread = (figure, digits = 0) => {
      const sorted = own.map(figure).sort((a, b) => a - b);
      return `${sorted[ROUNDS >> 1].toFixed(digits)} (${sorted[0].toFixed(digits)}-${sorted.at(-1).toFixed(digits)})`;
    };
    const ours = runs[index].named().placements.map(({ node }) => node);
    const ratios = Object.keys(runs[index]).map((name) => `${name} ${spread((round) => round[name], 1)}x`);
    console.log(
      `  Kueue, ${count} pods, ${Object.entries(level).flat().join(" ")}: ${spread(({ theirs }) => 1000 * theirs.seconds, 2)} ms; ${ratios.join(", ")};`,
      `blocks/racks/nodes ${domainsOf(Object.keys(own[0].theirs.pods.main))} against ${domainsOf(ours)}`,
    );
  });
}

async function racePlanted() {
  const instances = range(PLANTED, (seed) => planted(seed + 1));
  const lineOf = ({ nodes, roles }) => {
    const podSets = roles.map(({ name, count, wants, group }) =>
      podSet(name, count, wants, { required: RACK, podSetGroupName: `g${group}` }),
    );
    return JSON.stringify({ levels: [RACK, HOST], nodes, workloads: [podSets] });
  };
  const theirs = peer("kueue", [], instances.map(lineOf).join("\n")).map(([{ pods }]) =>
    Object.entries(pods).flatMap(([role, counts]) =>
      Object.entries(counts).flatMap(([name, count]) => range(count, () => [role, name])),
    ),
  );
  const ours = [];
  for (const { objects } of instances)
    ours.push((await place(objects)).placements.map(({ pod, node }) => [/\/(\w+)-/.exec(pod)[1], node]));
  for (const [name, plans] of Object.entries({ Kueue: theirs, topofit: ours })) {
    // Kueue names no order, so it gets the better of two.
    const isAdmitted = (seats, index) =>
      seats.length > 0 && [seats, ...(name === "Kueue" ? [seats.toReversed()] : [])].some(instances[index].admits);
    console.log(
      `${name} on ${PLANTED} planted gangs: ${plans.filter((seats) => seats.length > 0).length} placed, ${plans.filter(isAdmitted).length} admitted`,
    );
  }
  const hostsOf = (seats) => new Set(seats.map(([, node]) => node)).size;
  const signs = theirs.flatMap((seats, index) =>
    seats.length > 0 && [seats, seats.toReversed()].some(instances[index].admits)
      ? Math.sign(hostsOf(ours[index]) - hostsOf(seats))
      : [],
  );
  const [fewer, equal, more] = [-1, 0, 1].map((sign) => signs.filter((other) => other === sign).length);
  console.log(`Of Kueue's admitted plans, topofit takes fewer nodes in ${fewer}, as many in ${equal}, more in ${more}`);
}

for (const name of ONLY_KUEUE ? ["kueue"] : ["kueue", "plugins"])
  execFileSync("go", ["build", "-o", "../bin/", "."], { cwd: at(`peers/${name}`), stdio: "inherit" });
for (const size of SIZES) {
  const { objects } = halfFullCluster(size);
  console.log(`${size} nodes`);
  if (size <= MAX_SERVED_NODES && !ONLY_KUEUE)
    console.log(
      `  NodeResourceTopologyMatch: ${race(await filterAndScore(objects), time(runsOf(objects, pod("p", { wants: worker })).cold))}`,
    );
  raceKueue(objects);
}
await racePlanted();
if (ONLY_KUEUE) process.exit();
await import("./devices.js");
execFileSync(process.execPath, [at("binding.js"), "1024", "3"], {
  env: { ...process.env, ONLY: "gangs", PEER: at("peers/bin/plugins") },
  stdio: "inherit",
});
