// Preempting for a gang on a full cluster, against the baseline scan of 5,000 nodes: `npm run bench:preemption`.
import assert from "node:assert/strict";
import { placeQueue } from "../dist/scheduler/cycle.js";
import { Request } from "../dist/kernel/session.js";
import { populationOf } from "../dist/state/population.js";
import { Turns } from "../dist/scheduler/room/room.js";
import { queueOf } from "../dist/model/queue.js";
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

/** The kernel knows the nodes, as a running service's does. All else is timed, from the index of the pods on. */
async function secondsFor(nodes, hasReports) {
  const work = gang("urgent", nodes / 5, { wants: worker, priority: 100, required: BLOCK });
  const snapshot = snapshotOf([fullCluster(nodes, hasReports), work]);
  const queue = queueOf(snapshot);
  const request = Request.on(snapshot, queue, {});
  assert.equal((await placeQueue(request, queue, kernel)).placements.length, 0);
  const preempt = () => {
    const fresh = new Request(request.scene, queue, snapshot, populationOf(snapshot));
    return new Turns(fresh, () => kernel).preemptFor(queue[0]);
  };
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
