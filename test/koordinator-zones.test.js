import assert from "node:assert/strict";
import { test } from "node:test";
import { place, waitingOf } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { burstable, node, pod, range, zoneReport } from "./support/objects.js";

/** Two zones of 16 CPUs and 64 GiB. */
function machine(policy) {
  const zones = range(2, () => ({ cpu: 16, memory: "64Gi" }));
  const report = { ...zoneReport("n", zones), attributes: undefined, topologyPolicies: ["None"] };
  report.metadata.labels = { "app.kubernetes.io/managed-by": "Koordinator" };
  const labels = { "node.koordinator.sh/numa-topology-policy": policy };
  return [node("n", { has: { cpu: 32, memory: "128Gi" }, labels: policy && labels }), report];
}
const wanting = (cpu, memory = "1Gi") => pod("p", { wants: { cpu, memory } });
function using(
  zone,
  cpu,
  text = JSON.stringify({ numaNodeResources: [{ node: zone, resources: { cpu: `${cpu}` } }] }),
) {
  const annotations = { "scheduling.koordinator.sh/resource-status": text };
  return pod(`in-${zone}`, { nodeName: "n", wants: { cpu }, annotations });
}

const cases = [
  ["without a policy only the totals count", [machine()], wanting(4, "96Gi"), true],
  ["BestEffort refuses nothing", [machine("BestEffort")], wanting(24, "96Gi"), true],
  ["SingleNUMANode refuses CPUs of two zones", [machine("SingleNUMANode")], wanting(24), false],
  ["and memory of two zones", [machine("SingleNUMANode")], wanting(1, "96Gi"), false],
  [
    "also of a Burstable pod",
    [machine("SingleNUMANode")],
    pod("p", { containers: [burstable("c", { cpu: 16.5 })] }),
    false,
  ],
  ["bound pods' use is in their annotations", [machine("SingleNUMANode"), using(0, 8), using(1, 8)], wanting(9), false],
  ["what they leave is free", [machine("SingleNUMANode"), using(0, 8), using(1, 7)], wanting(9), true],
  [
    "an annotation that cannot be read is ignored",
    [machine("SingleNUMANode"), using(0, 8), using(1, 8, "{")],
    wanting(9),
    true,
  ],
  ["Restricted lets a large pod span zones", [machine("Restricted")], wanting(24), true],
  ["but not one that a zone could hold", [machine("Restricted"), using(0, 8), using(1, 8)], wanting(9), false],
];
for (const [name, cluster, pending, fits] of cases) {
  test(`Koordinator: ${name}`, async () => {
    assert.deepEqual(waitingOf(await place([cluster, pending])), fits ? [] : ["p"]);
    assert.equal(await (await serviceOn(cluster.flat())).fits(pending), fits);
  });
}

test("Koordinator: a policy that cannot be judged draws a warning", async () => {
  const [host] = machine("SingleNUMANode");
  assert.match((await place([host, wanting(24)])).warnings.join(), /Koordinator's NUMA policy is not checked on: n/);
  assert.match((await place([machine("Restricted"), wanting(1)])).warnings.join(), /not for memory on: n/);
});
