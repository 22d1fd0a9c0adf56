// Gangs that only a pod's owner describes, made by Kubernetes' own controllers: through gates, and with the plugin.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { job, node, pod, pods, RACK, racks, replicated, REQUIRED } from "../support/objects.js";
import { ChartRig } from "./chart-rig.js";
import { Rig } from "./rig.js";

const KUEUE_RACK = { annotations: { "kueue.x-k8s.io/podset-required-topology": RACK } };
const PARALLEL = { spec: { podManagementPolicy: "Parallel" } };
const APPS = ["deployment-controller", "replicaset-controller", "statefulset-controller"];
const rackOf = (name) => name.replace(/-\d+$/, "");

/** Four pods, in racks of three nodes. Then one rack gets a fourth. `made` is how many exist while they wait. */
async function waitsThenStarts(rig, workload, made = 4) {
  const [levels, last, ...others] = racks({ x: { a: [1, 1, 1, 1], b: [1, 1, 1] } });
  const [stored] = (await rig.create(levels, others, workload)).slice(-1);
  const waiting = await rig.eventually(async () => (assert.equal((await rig.pods()).length, made), rig.pods()));
  await rig.waits(waiting, /4 pods .*one example.com\/rack/);
  await rig.create(last);
  await rig.eventually(async () =>
    assert.deepEqual(Object.values(await rig.nodesOf()).map(rackOf), ["x-a", "x-a", "x-a", "x-a"]),
  );
  await rig.plane.delete(stored);
  await rig.runs();
}

describe("through gates", () => {
  const rig = new ChartRig({ controllers: APPS });
  const owners = [
    ["a Deployment", replicated("Deployment", "serve", 4, { required: RACK })],
    ["a StatefulSet", replicated("StatefulSet", "serve", 4, { required: RACK, ...PARALLEL })],
    ["a StatefulSet that makes one pod at a time", replicated("StatefulSet", "serve", 4, { required: RACK }), 1],
  ];
  for (const [name, workload, made] of owners)
    test(`${name} waits for a rack that holds all of it`, () => waitsThenStarts(rig, workload, made));

  test("a pod that cannot be read is told why, and a running one closes no node", async () => {
    const terms = [{ matchExpressions: [{ key: "cuda", operator: "Gt", values: ["11.8"] }] }];
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } } };
    const labels = { "topofit.io/managed": "true" };
    const [odd, fine] = [pod("odd", { nodeName: "n", affinity }), pod("fine", { labels })];
    const half = pod("half", { labels, annotations: { "gpu-fraction": "50%" }, wants: { cpu: 1 } });
    await rig.create(node("n", { has: { gpu: 2 } }), odd, half, fine);
    await rig.waits([half], /cannot be read.*gpu-fraction/);
    await rig.eventually(async () => assert.deepEqual(await rig.nodesOf(), { odd: "n", fine: "n" }));
  });
});

describe("with the plugin and no gate", () => {
  const rig = new Rig();
  const owners = [
    ["a Job with only Kueue's annotation", job("train", 4, KUEUE_RACK)],
    [
      "a Deployment with an annotated template",
      replicated("Deployment", "serve", 4, { annotations: { [REQUIRED]: RACK } }),
    ],
  ];
  test("a Koordinator gang is bound whole or not at all", async () => {
    const annotations = {
      "gang.scheduling.koordinator.sh/name": "g",
      "gang.scheduling.koordinator.sh/min-available": "2",
    };
    const members = pods("g", 2, { annotations, wants: { cpu: "1500m" } });
    await rig.create(node("a", { has: { cpu: 2 } }), members);
    await rig.waits(members, /Gang default\/g/);
    await rig.create(node("b", { has: { cpu: 2 } }));
    await rig.runs(members);
  });

  for (const [name, workload] of owners) {
    test(`${name} waits for a rack that holds all of it`, async (t) => {
      rig.plane.runControllers(APPS);
      t.after(() => rig.plane.kill("kube-controller-manager"));
      await waitsThenStarts(rig, workload);
    });
  }
});
