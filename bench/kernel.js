// Times the kernel against the baseline scan: `npm run bench [NODES...]`.
import { cpus } from "node:os";
import { Kernel } from "../dist/kernel/instance.js";
import { after } from "../dist/kernel/question.js";
import { snapshotOf } from "../test/support/engine.js";
import { BLOCK, gang, pod, podGang, RACK, range } from "../test/support/objects.js";
import { amountsOf, halfFullCluster, leader, WORKER, worker } from "./cluster.js";
import { time, timeBaseline } from "./timing.js";

const nested = podGang("nested", {
  roles: range(64).flatMap((group) => [
    { name: `leader${group}`, count: 1, wants: leader },
    { name: `worker${group}`, count: 15, wants: worker },
  ]),
  groups: range(64, (group) => ({ name: `g${group}`, roles: [`leader${group}`, `worker${group}`], required: RACK })),
});

const WORK = {
  "fit and score one pod": [pod("lone", { wants: worker })],
  "gang of 8 in a rack": gang("g8", 8, { required: RACK, wants: worker }),
  "gang of 128 in a block": gang("g128", 128, { required: BLOCK, wants: worker }),
  "flat gang of 1,024": gang("g1024", 1024, { wants: worker }),
  "64 groups of 1 + 15, a rack each": nested,
};

/** Every run places the work and takes it back. An uncached one first drops all that the kernel knows of its shapes. */
async function prepare(cluster, work) {
  const { view, queue } = snapshotOf([cluster, work]);
  const [session, kernel] = [view.session(queue), new Kernel()];
  const placing = session.place(session.layOut(queue[0]));
  const { unplaced, placements } = await session.ask(kernel, placing);
  const tasks = [session.task(after([session.forget()], placing)), session.task(placing)];
  return { unplaced, placements, runs: tasks.map((task) => () => kernel.solve(task)) };
}

const microseconds = (seconds) => `${(seconds * 1e6).toFixed(seconds < 1e-4 ? 1 : 0)} µs`;

console.log(`${cpus()[0].model}, ${cpus().length} cores, Node ${process.version}`);
for (const nodes of process.argv.length > 2 ? process.argv.slice(2).map(Number) : [500, 5000, 50000]) {
  const { objects, arrays } = halfFullCluster(nodes);
  const request = Float64Array.from(amountsOf(WORKER));
  const rows = {};
  for (const [name, work] of Object.entries(WORK)) {
    const { unplaced, runs } = await prepare(objects, work);
    if (unplaced.length > 0) throw new Error(`${name}: ${unplaced[0].message}`);
    // The baseline is timed beside each case, so that a ratio never spans a change in the machine's load.
    const [baseline, uncached, cached] = [await timeBaseline(arrays, request), ...runs.map(time)];
    rows[name] = {
      baseline: microseconds(baseline),
      uncached: microseconds(uncached),
      "uncached, in scans": Number((uncached / baseline).toPrecision(3)),
      cached: microseconds(cached),
      "cached, in scans": Number((cached / baseline).toPrecision(3)),
    };
  }
  console.log(`\n${nodes} nodes`);
  console.table(rows);
}
