// The PodCliqueSet controllers and the service, on the simulation's clock and API server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ApiError } from "../dist/kube/client.js";
import { timestamp } from "../dist/kube/objects.js";
import { pinOf } from "../dist/operator/placement/pods.js";
import { define } from "../dist/workloads/definition.js";
import { Api } from "./stress/api.js";
import { Network } from "./stress/processes.js";
import { calmTimeline } from "./stress/timeline.js";
import { place } from "./support/engine.js";
import { container, node, object, pod, range, zoneReport } from "./support/objects.js";

const clique = (name, replicas, { wants = { gpu: 1 }, podSpec, ...more } = {}) => ({
  name,
  spec: {
    roleName: name,
    replicas,
    podSpec: { containers: [container("main", wants, { image: "v1" })], ...podSpec },
    ...more,
  },
});
const setOf = (template, replicas = 1) =>
  object("grove.io/v1alpha1", "PodCliqueSet", "s", { namespace: "default", spec: { replicas, template } });
const inOrder = (...cliques) => setOf({ cliqueStartupType: "CliqueStartupTypeInOrder", cliques });

/** On one node of eight GPUs. The API server refuses the pods that `isRefused` picks, and those of `isSlow` are unready. */
async function running(t, set, { isRefused = () => false, isSlow = () => false, others = [] } = {}) {
  const time = calmTimeline();
  const [api, errors] = [new Api(time), []];
  const create = api.create.bind(api);
  api.create = (made) => {
    if (made.kind === "Pod" && isRefused(made, api)) throw new ApiError(403, "refused");
    return create(made);
  };
  time.every(200, () => {
    const lastTransitionTime = timestamp(time.now());
    const holds = (type) => ({ type, status: "True", lastTransitionTime });
    for (const free of api.list("Pod").filter(({ spec }) => !spec.nodeName && !spec.schedulingGates?.length))
      api.patch(free, {
        spec: { nodeName: pinOf(free) },
        status: { phase: "Running", conditions: [holds("PodScheduled")] },
      });
    for (const bound of api.list("Pod").filter(({ spec }) => spec.nodeName))
      if (bound.status.conditions.length === 1 && !isSlow(bound))
        api.patch(bound, { status: { conditions: [...bound.status.conditions, holds("Ready")] } });
  });
  for (const made of [node("n", { has: { gpu: 8 } }), ...others]) api.create(made);
  const network = new Network(time, api);
  network.startService();
  network.startOperator((error) => errors.push(error));
  t.after(() => assert.deepEqual(errors, []));
  const after = async (change, ms = 120_000) => (change(), time.pass(ms));
  await after(() => api.create(set));
  const edit = (change) =>
    after(() => {
      const spec = structuredClone(api.list("PodCliqueSet")[0].spec);
      change(spec.template.cliques[0].spec);
      api.patch(set, { spec });
    });
  return {
    api,
    after,
    edit,
    whileDown: (change) =>
      after(() => {
        network.stopOperator();
        change();
        network.startOperator((error) => errors.push(error));
      }),
    update: (image) => edit(({ podSpec }) => (podSpec.containers[0].image = image)),
    /** A pod that waits is in brackets. */
    images: () =>
      api
        .list("Pod")
        .map(({ spec: { nodeName, containers } }) => (nodeName ? containers[0].image : `(${containers[0].image})`))
        .sort(),
  };
}

for (const podCliqueScalingGroups of [[], [{ name: "g", cliqueNames: ["w"] }]]) {
  test(`a template that the API server refuses can be taken back, in ${podCliqueScalingGroups.length} groups`, async (t) => {
    const isRefused = ({ spec }) => spec.containers[0].image === "bad";
    const live = await running(t, setOf({ cliques: [clique("w", 2)], podCliqueScalingGroups }), { isRefused });
    await live.update("bad");
    assert.ok(live.images().length < 2);
    await live.update("v1");
    assert.deepEqual(live.images(), ["v1", "v1"]);
  });
}

test("a gang that has its minimum starts though further pods are refused", async (t) => {
  const isRefused = (_, api) => api.list("Pod").length >= 3;
  const live = await running(t, setOf({ cliques: [clique("w", 4, { minAvailable: 2 })] }), { isRefused });
  assert.deepEqual(live.images(), ["v1", "v1", "v1"]);
});

for (const cliques of [[clique("w", 2)], [clique("a", 1), clique("b", 1)]]) {
  test(`a gang of ${cliques.length} cliques that loses a pod before it was seen whole is restarted once`, async (t) => {
    const { api, whileDown, after, images } = await running(t, setOf({ terminationDelay: "30s", cliques }));
    await whileDown(() => {
      for (const own of api.list("PodClique")) api.patch(own, { status: { conditions: [] } });
      api.patch(api.list("Node")[0], { spec: { unschedulable: true } });
      api.delete(api.list("Pod")[0]);
    });
    assert.deepEqual(images(), ["(v1)", "(v1)"]);
    const uids = () => api.list("Pod").map(({ metadata }) => metadata.uid);
    const before = uids();
    await after(() => {});
    assert.deepEqual(uids(), before);
  });
}

const twoOfMinimumOne = {
  clique: { cliques: [clique("w", 2, { minAvailable: 1 })] },
  "scaling group": {
    cliques: [clique("w", 1)],
    podCliqueScalingGroups: [{ name: "g", cliqueNames: ["w"], replicas: 2, minAvailable: 1 }],
  },
};
for (const [kind, template] of Object.entries(twoOfMinimumOne)) {
  test(`the next replica's update waits until the last replacement in a ${kind} is ready`, async (t) => {
    let mayBeReady = 1;
    const isSlow = ({ spec }) => spec.containers[0].image === "v2" && mayBeReady-- <= 0;
    const live = await running(t, setOf(template, 2), { isSlow });
    await live.update("v2");
    assert.deepEqual(live.images(), ["v1", "v1", "v2", "v2"]);
    await live.after(() => (mayBeReady = Infinity));
    assert.deepEqual(live.images(), ["v2", "v2", "v2", "v2"]);
    assert.ok(live.api.list("PodCliqueSet")[0].status.updateProgress.updateEndedAt);
  });
}

test("a spare pod that is unready in an unchanged clique does not hold up an update", async (t) => {
  const cliques = [clique("a", 1, { wants: { cpu: 1 } }), clique("b", 2, { wants: { gpu: 4 }, minAvailable: 1 })];
  const isSlow = ({ spec }) => spec.hostname.endsWith("b-1");
  const live = await running(t, setOf({ cliques }, 2), { isSlow, others: [node("m", { has: { gpu: 8 } })] });
  await live.update("v2");
  assert.deepEqual(live.images(), ["v1", "v1", "v1", "v1", "v2", "v2"]);
});

test("a replica that does not fit does not hold up the update of the others", async (t) => {
  const live = await running(t, setOf({ cliques: [clique("w", 1, { wants: { gpu: 8 } })] }, 2));
  await live.update("v2");
  assert.deepEqual(live.images(), ["(v2)", "v2"]);
});

test("a template that does not fit takes down only one replica", async (t) => {
  const live = await running(t, setOf({ cliques: [clique("w", 1)] }, 3));
  await live.edit(({ podSpec }) => (podSpec.containers = [container("main", { gpu: 9 }, { image: "v2" })]));
  assert.deepEqual(live.images(), ["(v2)", "v1", "v1"]);
});

test("a template's own scheduling gate holds its pods", async (t) => {
  const podSpec = { schedulingGates: [{ name: "example.com/hold" }] };
  assert.deepEqual((await running(t, setOf({ cliques: [clique("w", 1, { podSpec })] }))).images(), ["(v1)"]);
});

test("a Guaranteed pod that waits for another clique still gets its CPUs, and asks for no more", async (t) => {
  const wants = { cpu: 4, memory: "1Gi" };
  const { api } = await running(t, inOrder(clique("a", 1), clique("b", 1, { wants })));
  const { containers, initContainers } = api.list("Pod").find(({ spec }) => spec.hostname === "s-0-b-0").spec;
  const machine = [node("n", { has: wants }), zoneReport("n", [{ cpu: [4, 3] }, { cpu: 4 }])];
  const { placements } = await place([machine, pod("b", { containers, initContainers })]);
  assert.deepEqual([initContainers.length, placements[0].numa], [1, { main: [1] }]);
});

test("an account that is deleted comes back with a token", async (t) => {
  const { api, after } = await running(t, inOrder(clique("a", 1), clique("b", 1)));
  const kinds = ["Secret", "ServiceAccount"];
  await after(() => kinds.forEach((kind) => api.delete(api.list(kind)[0])));
  assert.deepEqual(
    kinds.map((kind) => api.list(kind).length),
    [1, 1],
  );
});

test("without the webhook, a template's new size does not raise a running clique's minimum", async (t) => {
  const live = await running(t, setOf({ terminationDelay: "1m", cliques: [clique("w", 2)] }));
  const uids = () => live.api.list("Pod").map(({ metadata }) => metadata.uid);
  const before = uids();
  await live.edit((spec) => (spec.replicas = 3));
  assert.deepEqual([before.length, uids()], [2, before]);
});

test("a Lease of Grove's that nobody renews stops counting, whatever it claims", async (t) => {
  const spec = { holderIdentity: "grove", renewTime: "2099-01-01T00:00:00.000000Z", leaseDurationSeconds: 2 ** 30 };
  const others = [
    object("coordination.k8s.io/v1", "Lease", "grove-operator-leader-election", { namespace: "a", spec }),
  ];
  const live = await running(t, setOf({ cliques: [clique("w", 2)] }), { others });
  assert.deepEqual(live.images(), []);
  await live.after(() => {}, 180_000);
  assert.deepEqual(
    live.images(),
    range(2, () => "v1"),
  );
});

test("a template's hash stays as it is stored on running pods, which a change would restart", () =>
  assert.equal(define(setOf({ cliques: [clique("w", 2)] })).cliques.get("w").hash, "6011a6c89e37a2ec"));
