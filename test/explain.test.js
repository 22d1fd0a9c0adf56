import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { capacity, explain, loadOf, nodesOf, place } from "./support/engine.js";
import { gang, GPU, inGroup, node, pod, podGang, podGroup, RACK, racks, zoneReport } from "./support/objects.js";

const cluster = racks({ x: { a: [4], b: [2, 1] } });
const busy = pod("busy", { nodeName: "x-a-0", wants: { gpu: 2 } });
const four = gang("g", 4, { required: RACK });

const verdicts = {
  placed: [four],
  "partly-placed": [gang("g", 5, { min: 4, required: RACK })],
  queued: [pod("first", { wants: { gpu: 3 } }), four],
  "full-now": [busy, four],
  "never-fits": [busy, gang("g", 5, { required: RACK })],
  incomplete: [gang("g", 2, { min: 3 })],
  unsupported: [gang("g", 2, { required: "example.com/row" })],
};
for (const [verdict, objects] of Object.entries(verdicts)) {
  test(`explain tells when a gang is ${verdict}, and agrees with place`, async () => {
    const explanation = await explain("g", [cluster, objects]);
    assert.equal(explanation.verdict, verdict);
    assert.deepEqual(explanation.unplaced, (await place([cluster, objects])).unplaced);
  });
}

test("it lists the nearest domains, with how many fit and the shortfall", async () => {
  const { level, domains } = await explain("g-2", [cluster, busy, four]);
  assert.equal(level, RACK);
  assert.deepEqual(domains, [
    { name: "x/b", chosen: false, fit: [3], shortBy: 1 },
    { name: "x/a", chosen: false, fit: [2], shortBy: 2 },
  ]);
});

test("it shows the zones of a node whose free GPUs are of no use", async () => {
  const objects = [
    node("n", { has: { gpu: 8 } }),
    zoneReport("n", [{ gpu: [4, 1] }, { gpu: [4, 1] }]),
    pod("old", { nodeName: "n", wants: { gpu: 6 } }),
  ];
  const { verdict, nodes } = await explain("p", [objects, pod("p", { wants: { gpu: 2 } })]);
  assert.equal(verdict, "full-now");
  const zones = [0, 1].map((id) => ({ id, free: { [GPU]: "1" } }));
  assert.deepEqual(nodes, [
    {
      name: "n",
      chosen: false,
      fit: [0],
      reasons: ["cannot align container main"],
      free: { [GPU]: "2" },
      policy: "single-numa-node, container scope",
      zones,
    },
  ]);

  const { unplaced } = await explain("g", [objects, gang("g", 1, { wants: { gpu: 2 } })]);
  assert.match(unplaced[0].message, /Free totals would do for 1 more, but NUMA admission refuses it/);
  assert.equal((await explain("p", [objects, pod("p", { wants: { gpu: 5 } })])).verdict, "never-fits");
});

test("it is about the subgroup whose constraint is in the way", async () => {
  const roles = [
    { name: "lead", count: 1 },
    { name: "work", count: 5, required: RACK },
  ];
  const { group, kinds, unplaced } = await explain("g", [cluster, podGang("g", { roles })]);
  assert.deepEqual([group, kinds], ["work", [{ like: "default/work-0", pods: 5, requests: { [GPU]: "1" } }]]);
  assert.match(unplaced[0].message, /^Group work of gang default\/g needs 5 pods in one example.com\/rack/);
});

test("of a workload's pods it takes the first that is refused", async () => {
  const metadata = { ownerReferences: [{ kind: "ReplicaSet", name: "web-5d8f" }] };
  const { subject, verdict } = await explain("web", [
    cluster,
    ["a", "b", "c"].map((name) => pod(name, { wants: { gpu: 3 }, metadata })),
  ]);
  assert.deepEqual([subject, verdict], ["default/b", "queued"]);
});

test("a name that is not pending is bad input", async () => {
  await assert.rejects(explain("busy", [cluster, busy]), /default\/busy is not pending: it is on node x-a-0/);
  await assert.rejects(
    explain("h", [cluster, four]),
    /no pending pod or gang is named default\/h; pending are default\/g/,
  );
});

describe("capacity", () => {
  test("counts each workload by itself, and says where and why no more", async () => {
    const { workloads } = await capacity([cluster, gang("g", 2, { required: RACK }), pod("p", { wants: { gpu: 3 } })]);
    assert.deepEqual(
      workloads.map(({ workload, copies, domains }) => [workload, copies, domains]),
      [
        [
          "default/g",
          3,
          [
            { name: "x/a", pods: 4 },
            { name: "x/b", pods: 2 },
          ],
        ],
        ["default/p", 1, [{ name: "x/a", pods: 1 }]],
      ],
    );
    assert.equal(workloads[1].limit.message, "0/3 nodes are available: 3 Insufficient nvidia.com/gpu.");
  });

  test("a copy is all of a gang, the running and the optional members too", async () => {
    const members = [
      pod("a", { labels: inGroup("g"), nodeName: "x-b-1" }),
      ...["b", "c", "d"].map((name) => pod(name, { labels: inGroup("g") })),
    ];
    const [{ podsPerCopy, copies, nodes }] = (await capacity([cluster, podGroup("g", 1, { required: RACK }), members]))
      .workloads;
    assert.deepEqual([podsPerCopy, copies, nodes], [4, 1, [{ name: "x-a-0", pods: 4 }]]);
  });

  test("counting stops at the limit", async () => {
    const [{ copies, limit }] = (await capacity([cluster, pod("p")], { maxCopies: 5 })).workloads;
    assert.deepEqual([copies, limit], [5, undefined]);
  });

  test("a gang that is held has no copies", async () => {
    const [{ copies, limit }] = (await capacity([cluster, gang("g", 1, { min: 2 })])).workloads;
    assert.deepEqual([copies, limit.code], [0, "incomplete"]);
  });
});

describe("what if", () => {
  const daemon = pod("agent", {
    nodeName: "x-a-0",
    metadata: { ownerReferences: [{ kind: "DaemonSet", name: "agent" }] },
  });

  test("a removed node's pods need a new one, except its daemons", async () => {
    assert.deepEqual(nodesOf(await place([cluster, busy, daemon], { removeNodes: ["x-a-0"] })), { busy: "x-b-0" });
    assert.deepEqual(nodesOf(await place([cluster, pod("p")], { removeNodes: [{ [RACK]: "b" }] })), { p: "x-a-0" });
  });

  test("a copy of a node is idle but for its daemons, in the same rack unless relabelled", async () => {
    const objects = [cluster, zoneReport("x-a-0", [{ gpu: [4, 1] }]), busy, daemon, gang("g", 4, { required: RACK })];
    assert.deepEqual(Object.keys(loadOf(await place(objects, { addNodes: [{ like: "x-a-0", count: 1 }] }))), [
      "x-a-0",
      "x-a-0-copy-1",
    ]);
    assert.deepEqual(
      loadOf(await place(objects, { addNodes: [{ like: "x-a-0", count: 1, labels: { [RACK]: "c" } }] })),
      {},
    );
  });

  test("a node that does not exist is bad input", async () => {
    await assert.rejects(async () => place(cluster, { removeNodes: ["x-c-0"] }), /no node is named x-c-0/);
  });
});
