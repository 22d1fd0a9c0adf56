// Preempting for a gang on a full cluster, against the baseline scan of 5,000 nodes: `npm run bench:preemption`.
import assert from "node:assert/strict";
import { placeQueue } from "../dist/queries/place.js";
import { Cycle } from "../dist/scheduler/cycle.js";
import { kernel, snapshotOf } from "../test/support/engine.js";
import { BLOCK, gang, pod, range } from "../test/support/objects.js";
import { amountsOf, halfFullCluster, idleCluster, WORKER, worker } from "./cluster.js";
import { time, timeBaseline } from "./timing.js";

/** Eight one-GPU pods on every node, of three priorities and many ages. */
function fullCluster(nodes, hasReports) {
  let seed = 1;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  return idleCluster(nodes).flatMap((object) => {
    const { kind, metadata, zones } = object;
    if (kind === "NodeResourceTopology") {
      const left = { cpu: 32, memory: "256Gi" };
      for (const entry of zones.flatMap(({ resources }) => resources)) entry.available = left[entry.name] ?? 0;
      return hasReports ? object : [];
    }
    const residents = range(kind === "Node" ? 8 : 0, (index) =>
      pod(`${metadata.name}-${index}`, {
        wants: worker,
        nodeName: metadata.name,
        priority: random(3),
        status: { phase: "Running", startTime: new Date(1.7e12 + 1000 * random(86_400)).toISOString() },
      }),
    );
    return [object, ...residents];
  });
}

/** The view and the kernel know the cluster, as a running service's do. All else is timed. */
async function secondsFor(nodes, hasReports) {
  const work = gang("urgent", nodes / 5, { wants: worker, priority: 100, required: BLOCK });
  const { view, queue } = snapshotOf([fullCluster(nodes, hasReports), work]);
  assert.equal((await placeQueue(view, queue, kernel)).placements.length, 0);
  const preempt = () => new Cycle(view, queue, { kernel }).evictFor(queue[0]);
  assert.equal(preempt().victims.length, nodes / 5);
  return time(preempt);
}

const { arrays } = halfFullCluster(5000);
for (const hasReports of [false, true]) {
  const baseline = await timeBaseline(arrays, Float64Array.from(amountsOf(WORKER)));
  const [small, large] = [await secondsFor(1000, hasReports), await secondsFor(10_000, hasReports)];
  console.log(
    `${hasReports ? "with" : "without"} zones: 200 pods on 1,000 nodes in ${(1000 * small).toFixed(1)} ms ` +
      `(${Math.round(small / baseline)} scans of ${Math.round(1e6 * baseline)} µs); ten times that, ${(large / small).toFixed(1)}x`,
  );
}
