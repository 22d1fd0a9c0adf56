// `explain --server` gives the reason that the scheduler is given.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serviceOn } from "./support/in-process.js";
import { node, pod, zoneReport } from "./support/objects.js";

const host = node("n", { has: { gpu: 2 } });
const waiting = pod("p", { metadata: { uid: "p" } });

const obstacles = {
  async "room that is held for a preemptor"({ push, reserve }) {
    const urgent = pod("urgent", { wants: { gpu: 2 }, priority: 10, metadata: { uid: "urgent" } });
    await push([pod("low", { nodeName: "n", metadata: { uid: "low" } }), urgent]);
    await reserve(urgent, { preempt: true });
    return /Room is held for default\/urgent/;
  },
  async "a kubelet that has refused such a pod"({ push, bind }) {
    const refused = pod("refused", { metadata: { uid: "refused" } });
    await push(zoneReport("n", [{ gpu: 2 }]));
    await bind(refused);
    await bind(refused, "n", { phase: "Failed", reason: "TopologyAffinityError" });
    return /had refused such a pod/;
  },
  async "a report that cannot be read"({ push }) {
    const report = zoneReport("n", [{ gpu: 2 }]);
    await push({ ...report, zones: [{ ...report.zones[0], name: "socket-0" }] });
    return /NodeResourceTopology/;
  },
  async "a veto"({ reserve, service }) {
    const [{ id }] = (await reserve(waiting)).reservations;
    const veto = { requestId: "v", reservation: id, pod: "default/p", nodes: [], avoidMs: 0, unbound: [] };
    await service.veto({ ...veto, reason: "its volume is elsewhere" }, { check() {} });
    return /its volume is elsewhere/;
  },
  async "a reservation"({ reserve }) {
    await reserve(pod("other", { wants: { gpu: 2 } }));
    return /Insufficient nvidia.com\/gpu/;
  },
};

for (const [name, arrange] of Object.entries(obstacles)) {
  test(`a pod is explained as waiting for ${name}`, async () => {
    const live = await serviceOn([host, waiting]);
    const reason = await arrange(live);
    const [{ message }] = (await live.reserve(waiting)).unplaced;
    const { verdict, unplaced } = await live.service.explain({ name: "p" });
    assert.match(message, reason);
    assert.deepEqual([verdict === "placed", unplaced[0].message], [false, message]);
  });
}
