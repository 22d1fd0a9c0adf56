// A turn with 1,000 queues against one without: `npm run bench:queues [TURNS] [NODES]`.
import { placeQueue } from "../dist/queries/place.js";
import { inOrder } from "../dist/kernel/question.js";
import { Kernel } from "../dist/kernel/instance.js";
import { snapshotOf } from "../test/support/engine.js";
import { gang, pod, RACK, range } from "../test/support/objects.js";
import { kaiQueue } from "../test/support/queues.js";
import { idleCluster, worker } from "./cluster.js";

const [turns = 10_000, nodes = 5000] = process.argv.slice(2).map(Number);
const [DEPARTMENTS, QUEUES, ROUNDS] = [25, 1000, 15];

const queues = [
  range(DEPARTMENTS, (index) => kaiQueue(`department-${index}`, { quota: 80, weight: 1 + (index % 3) })),
  range(QUEUES, (index) =>
    kaiQueue(`team-${index}`, { parentQueue: `department-${index % DEPARTMENTS}`, quota: 2, weight: 1 + (index % 5) }),
  ),
];
const fieldsOf = (index) => ({ wants: worker, labels: { "kai.scheduler/queue": `team-${index % QUEUES}` } });
const WORK = {
  "pods on their own": range(turns, (index) => pod(`p${index}`, fieldsOf(index))),
  "gangs of eight, of which half fit": range(2 * nodes, (index) =>
    gang(`g${index}`, 8, { ...fieldsOf(index), required: RACK }),
  ).slice(0, turns),
};

/** The CPU time of a whole cycle, for each turn. The kernel knows the nodes already. */
function cycleOn(objects) {
  const [{ view, queue }, kernel] = [snapshotOf(objects), new Kernel()];
  return async () => {
    await view.session([]).ask(kernel, inOrder([]));
    const start = process.cpuUsage();
    await placeQueue(view, queue, kernel, { kernel });
    const { user, system } = process.cpuUsage(start);
    return (user + system) / queue.length;
  };
}

for (const [name, work] of Object.entries(WORK)) {
  const cycles = [[], queues].map((own) => cycleOn([idleCluster(nodes), own, work]));
  const samples = [[], []];
  for (let round = 0; round < ROUNDS; round++) for (const side of [0, 1]) samples[side].push(await cycles[side]());
  const [without, within] = samples.map((own) => own.sort((a, b) => a - b)[ROUNDS >> 1]);
  console.log(
    `${name}: ${without.toFixed(1)} µs a turn without queues, ${within.toFixed(1)} µs with ${QUEUES} (${(within / without).toFixed(2)}x)`,
  );
}
