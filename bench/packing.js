// Strategies on NUMA nodes in racks, under small pods and gangs that need a whole rack: `npm run bench:packing`.
import { execFileSync } from "node:child_process";
import { gang, pod, RACK, range } from "../test/support/objects.js";
import { BIN } from "../test/support/service.js";
import { idleCluster } from "./cluster.js";

const [NODES, ARRIVALS, SEEDS] = [256, 12_000, 5];
/** GPUs, CPUs and GiB; how common; and for a gang its pods. A zone has 4 GPUs, and a rack 128. */
const KINDS = [
  [1, 4, 32, 30],
  [1, 16, 64, 25],
  [1, 32, 128, 12],
  [2, 40, 128, 14],
  [3, 36, 192, 5],
  [4, 48, 256, 8],
  [4, 48, 256, 4, 4],
  [4, 48, 256, 1.5, 16],
  [4, 48, 256, 0.5, 32],
];

function trace(seed) {
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  range(8, random);
  let seconds = 0;
  return range(ARRIVALS).flatMap((index) => {
    let pick = 100 * random();
    const [gpu, cpu, gibibytes, , members] = KINDS.find((kind) => (pick -= kind[3]) < 0) ?? KINDS[0];
    // About 90% of the GPUs are asked for, at any time.
    seconds -= 8 * Math.log(random());
    const fields = {
      wants: { gpu, cpu, memory: `${gibibytes}Gi` },
      metadata: { creationTimestamp: new Date(1000 * Math.round(seconds)).toISOString() },
      annotations: { "topofit.io/duration": `${Math.round(-4200 * Math.log(random()))}s` },
    };
    return members ? gang(`g${index}`, members, { ...fields, required: RACK }) : pod(`p${index}`, fields);
  });
}

function simulate(seed, ...flags) {
  const args = [
    BIN,
    "simulate",
    "-f",
    "-",
    "-o",
    "json",
    "--strategies",
    "most-allocated,least-fragmentation",
    ...flags,
  ];
  const input = JSON.stringify([idleCluster(NODES), trace(seed)].flat());
  return JSON.parse(execFileSync(process.execPath, args, { input })).strategies;
}

const mean = (values) => (values.reduce((sum, value) => sum + value) / values.length).toFixed(1);
const experiments = {
  fill: [simulate(1, "--seeds", "20")],
  replay: range(SEEDS, (seed) => simulate(seed + 1, "--mode", "replay")),
};
for (const [mode, runs] of Object.entries(experiments)) {
  for (const own of range(2, (index) => runs.map((strategies) => strategies[index]))) {
    const large = own.map(({ sizes }) => sizes.find(({ pods }) => pods === "8-63"));
    const waited = mode === "replay" ? `, after ${mean(large.map((size) => size.meanWaitSeconds))} s` : "";
    console.log(
      `${mode}, ${own[0].strategy}: ${mean(own.map((run) => run.allocatedPercent))}% allocated; ` +
        `${mean(large.map((size) => size.started))} of ${mean(large.map((size) => size.arrived))} large gangs started${waited}`,
    );
  }
}
