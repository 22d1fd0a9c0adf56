// Host and kernel each state the layout of a record. A field on one side only stops the kernel at the next command, or
// leaves an answer unread, so it is enough that every command is sent once.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Op } from "../dist/kernel/codes.js";
import { Kernel } from "../dist/kernel/instance.js";
import { capacity, explain, kernel, place } from "./support/engine.js";
import { claiming, claimTemplate, deviceClass, devicesOn, gpus, wants } from "./support/devices.js";
import { serviceOn } from "./support/in-process.js";
import { gang, node, pod, RACK, racks, zoneReport } from "./support/objects.js";

const apart = { labelSelector: { matchLabels: { app: "a" } }, topologyKey: RACK };
const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
const cluster = [
  racks({ x: { a: [2] } }),
  zoneReport("x-a-0", [{ gpu: [1, 0] }, { gpu: 1 }]),
  pod("low", { nodeName: "x-a-0", labels: { app: "a" } }),
];

test("every command of the tape is sent and answered", async (t) => {
  const sent = new Set();
  const { run } = Kernel.prototype;
  t.mock.method(Kernel.prototype, "run", function (tape) {
    for (const number of tape) sent.add(Op[number]);
    return run.call(this, tape);
  });
  const [small, large] = [gang("g", 1, { required: RACK }), gang("g", 2, { priority: 10 })];
  await explain("g", [cluster, small], { strategy: "least-fragmentation" });
  await capacity([cluster, small, pod("p")], { strategy: "target-load-packing" });
  await place([cluster, large, pod("p", { priority: 20, affinity })], { preempt: true });
  await place([cluster, pod("first", { priority: 20 }), pod("second", { priority: 10 })], { preempt: true });
  await place([cluster, pod("a"), pod("b")], { queues: { teams: [{ name: "all", namespaces: ["default"] }] } });
  const { service, push, reserve } = await serviceOn([cluster, small], kernel);
  await reserve(small.slice(1));
  await push(node("new"));
  await service.rank({ pod: JSON.stringify(pod("p")), nodes: [] });
  await push(node("new", { spec: { unschedulable: true } }));
  await reserve(pod("p"));
  await reserve(gang("g", 2).slice(2), { reserve: false });
  await push(node("new", { labels: { [RACK]: "b" } }));
  await reserve(gang("h", 1, { required: RACK }).slice(1));
  await place([
    devicesOn("n", gpus(1)),
    deviceClass("gpu"),
    claimTemplate("one", [wants("gpu")]),
    claiming("p", "one"),
  ]);
  assert.deepEqual(
    Object.keys(Op).filter((name) => Number.isNaN(Number(name)) && !sent.has(name)),
    [],
  );
});
