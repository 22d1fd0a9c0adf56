// The first release's scheduler against today's service, as during a rolling upgrade. `build.sh` builds it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gpuMachine, Rig } from "../cluster/rig.js";
import { gang, inGroup, object, pod, podGroup, RACK, racks } from "../support/objects.js";
import { shimProgram } from "../support/oracle.js";

const rig = new Rig({ scheduler: shimProgram("topofit-scheduler-a945281") });

test("a gang waits with its reason, and is bound in one rack once there is room", async () => {
  const [levels, last, ...others] = racks({ x: { a: [1, 1, 1], b: [1, 1] } });
  const members = gang("g", 3, { required: RACK });
  await rig.create(levels, others, members);
  await rig.waits(members, /needs 3 pods in one example.com\/rack/);
  await rig.create(last);
  assert.deepEqual(Object.values(await rig.runs(members)).sort(), ["x-a-0", "x-a-1", "x-a-2"]);
});

test("a plan that binds in steps is reasserted to a new leader, and completed", async () => {
  await rig.agent.addNode("n", gpuMachine());
  rig.agent.admits = false;
  const members = [3, 1, 3, 1].map((gpu, index) => pod(`g-${index}`, { wants: { gpu }, labels: inGroup("g") }));
  await rig.create(members, podGroup("g", 4));
  await rig.eventually(async () => assert.notDeepEqual(await rig.nodesOf(), {}));
  await rig.service.stop("SIGKILL");
  await rig.startService();
  await rig.eventually(async () => assert.equal((await rig.status()).reservations.length, 1));
  rig.agent.admits = true;
  await rig.runs(members);
});

test("a gang evicts lower priorities", async () => {
  const [low, urgent] = [gang("low", 2), gang("urgent", 2, { priorityClassName: "high" })];
  await rig.create(
    object("scheduling.k8s.io/v1", "PriorityClass", "high", { value: 10 }),
    racks({ x: { a: [2] } }),
    low,
  );
  await rig.runs(low);
  await rig.create(urgent);
  await rig.runs(urgent);
});
