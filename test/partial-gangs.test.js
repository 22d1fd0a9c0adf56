// When the operator undoes a partly bound gang: the real service and controllers, on the histories' clock and API server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Api } from "./stress/api.js";
import { runNodes } from "./stress/history.js";
import { Network } from "./stress/processes.js";
import { calmTimeline } from "./stress/timeline.js";
import { gang, GATE, pod, RACK } from "./support/objects.js";

const [DEADLINE_MS, SETTLE_MS] = [10_000, 60_000];
const OWNED = {
  ownerReferences: [{ apiVersion: "example.com/v1", kind: "Run", name: "r", uid: "r", controller: true }],
};

/** Two racks of three nodes, each with two zones of three GPUs. */
function cluster(t, reports) {
  const time = calmTimeline();
  const [api, errors, undone] = [new Api(time), [], new Set()];
  const network = new Network(time, api, SETTLE_MS);
  runNodes(time, api, (error) => errors.push(error), reports);
  t.after(() => assert.deepEqual(errors, []));
  api.observe(
    "Pod",
    (id, pod) => pod?.status.conditions?.some(({ reason }) => reason === "GangPartlyBound") && undone.add(id),
  );
  network.startService();
  const serviceWatch = [...api.watches].find(({ kind }) => kind === "Pod");
  network.startOperator((error) => errors.push(error));
  return {
    time,
    api,
    network,
    undone,
    create: (objects) =>
      objects.map((own) => api.create({ ...own, metadata: { ...own.metadata, namespace: "default" } })),
    running: () => api.list("Pod").filter(({ status }) => status.phase === "Running"),
    /** The service sees no change to a pod until the operator has stored its next plan. */
    stallServiceUntilPlanned() {
      const [{ see }, missed] = [serviceWatch, []];
      serviceWatch.see = (...event) => missed.push(event);
      api.observe("ConfigMap", () => {
        serviceWatch.see = see;
        for (const event of missed.splice(0)) see(...event);
      });
    },
  };
}

const inRack = (count, gpu, fields) =>
  gang("g", count, { required: RACK, wants: { gpu }, metadata: OWNED, ...GATE, ...fields });

test("a gang that was placed beside a member already deleted does not stay partial", async (t) => {
  const live = cluster(t);
  const [group, ...members] = inRack(7, 3, { min: 6 });
  live.create([group, ...members.slice(0, 6)]);
  await live.time.pass(5000);
  const [unseen, ...seen] = live.running().slice(0, 3);
  for (const member of seen) live.api.delete(member);
  await live.time.pass(5000);
  live.stallServiceUntilPlanned();
  live.api.delete(unseen);
  live.create([members[1], members[2], members[6]]);
  // The deleted pod's zone is not to be had again.
  live.api.create(pod("squatter", { namespace: "default", wants: { gpu: 3 }, nodeName: unseen.spec.nodeName }));
  await live.time.pass(3 * DEADLINE_MS);
  assert.equal(live.undone.size, 5);
});

for (const outageMs of [1000, 2 * DEADLINE_MS]) {
  test(`without fingerprints, a gang is completed after the service was gone for ${outageMs} ms in its midst`, async (t) => {
    const live = cluster(t, { mark: "nothing" });
    const { time, api, network } = live;
    // A pod of 2 and one of 1 fill a zone only in some orders, so the gang is let go in steps.
    const [group, ...members] = inRack(12, 1);
    for (const large of members.slice(6)) large.spec.containers[0].resources.limits["nvidia.com/gpu"] = 2;
    api.observe(
      "Pod",
      (_, pod) => pod?.spec.nodeName && live.running().length === 0 && network.service && network.stopService(),
    );
    live.create([group, ...members]);
    await time.pass(3000 + outageMs);
    assert.ok(live.running().length > 0 && live.running().length < 12, "the crash came at no useful moment");
    network.startService();
    await time.pass(2 * SETTLE_MS);
    assert.deepEqual([live.running().length, [...live.undone]], [12, []]);
  });
}
