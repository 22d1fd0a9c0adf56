import assert from "node:assert/strict";
import { test } from "node:test";
import { loadOf, nodesOf, place } from "./support/engine.js";
import { BLOCK, HOST, object, podGang, RACK, racks, range, template } from "./support/objects.js";

const pendingIn = async (...objects) => Object.keys(nodesOf(await place([racks({ x: { a: [64] } }), objects]))).sort();
const levels = [
  { domain: "block", key: BLOCK },
  { domain: "rack", key: RACK },
  { domain: "host", key: HOST },
];
const binding = object("grove.io/v1alpha1", "ClusterTopologyBinding", "net", { spec: { levels } });
const nodes = racks({ x: { a: [3] }, y: { a: [3], b: [2] }, z: { a: [2] } }).slice(1);
const clique = (name, replicas, more) => ({ name, spec: { replicas, podSpec: template().spec, ...more } });
const requiring = (required) => ({ topologyName: "net", pack: { required } });
const set = (constraintOf = requiring) =>
  object("grove.io/v1alpha1", "PodCliqueSet", "chat", {
    spec: {
      replicas: 1,
      template: {
        topologyConstraint: constraintOf("block"),
        cliques: [clique("router", 1), clique("work", 2)],
        podCliqueScalingGroups: [
          { name: "dec", replicas: 3, cliqueNames: ["work"], topologyConstraint: constraintOf("rack") },
        ],
      },
    },
  });

test("the base gang takes the block that holds most of its scaled gangs, and the rest wait", async () => {
  const result = await place([nodes, binding, set()]);
  assert.deepEqual(loadOf(result), { "y-a-0": 3, "y-b-0": 2 });
  assert.deepEqual(
    result.unplaced.map(({ pod, gang }) => `${pod} ${gang}`),
    range(2, (i) => `default/chat-0-dec-2-work-${i} default/chat-0-dec-1`),
  );
});

test("the older ClusterTopology and packDomain mean the same", async () => {
  const older = object("grove.io/v1alpha1", "ClusterTopology", "grove-topology", {
    spec: { levels: levels.toReversed() },
  });
  assert.deepEqual(loadOf(await place([nodes, older, set((packDomain) => ({ packDomain }))])), {
    "y-a-0": 3,
    "y-b-0": 2,
  });
});

test("a missing topology or domain holds the gang, where Grove would drop the constraint", async () => {
  assert.match((await place([nodes, set()])).unplaced[0].message, /ClusterTopologyBinding net does not exist/);
  assert.match((await place([nodes, binding, set(() => requiring("row"))])).unplaced[0].message, /has no domain row/);
});

test("a live scaling group's size replaces the template's", async () => {
  const live = object("grove.io/v1alpha1", "PodCliqueScalingGroup", "chat-0-dec", { spec: { replicas: 1 } });
  assert.deepEqual(await pendingIn(binding, set(), live), [
    "chat-0-dec-0-work-0",
    "chat-0-dec-0-work-1",
    "chat-0-router-0",
  ]);
});

test("the set's level binds a PodGang that has lost it", async () => {
  const labels = {
    "app.kubernetes.io/part-of": "chat",
    "grove.io/podcliqueset-replica-index": "0",
    "grove.io/podgang": "chat-0",
  };
  assert.deepEqual(
    loadOf(await place([nodes, binding, set(), podGang("chat-0", { roles: [{ name: "made", count: 6, labels }] })])),
    {},
  );
});

test("a replica that has its PodGangs is not expanded again", async () => {
  const labels = {
    "app.kubernetes.io/part-of": "chat",
    "grove.io/podcliqueset-replica-index": "0",
    "grove.io/podgang": "chat-0",
  };
  assert.deepEqual(
    await pendingIn(binding, set(), podGang("chat-0", { roles: [{ name: "made", count: 1, labels }] })),
    ["made-0"],
  );
});
