import assert from "node:assert/strict";
import { test } from "node:test";
import { loadOf, nodesOf, place, waitingOf } from "./support/engine.js";
import {
  BLOCK,
  gang,
  HOST,
  inGroup,
  node,
  pod,
  podGang,
  podGroup,
  pods,
  RACK,
  racks,
  range,
  topology,
  zoneReport,
} from "./support/objects.js";

const running = (name, nodeName, labels = inGroup("g")) => pod(name, { nodeName, labels });

const flat = [
  {
    name: "the tightest rack that holds it",
    cluster: { x: { a: [4, 4], b: [4, 2] } },
    size: 6,
    required: RACK,
    want: { "x-b-0": 4, "x-b-1": 2 },
  },
  {
    name: "fewer hosts before a tighter rack",
    cluster: { x: { a: [2, 2], b: [4, 4] } },
    size: 4,
    required: RACK,
    want: { "x-b-0": 4 },
  },
  {
    name: "a tighter preferred rack before fewer hosts",
    cluster: { x: { a: [2, 2], b: [4, 4] } },
    size: 4,
    preferred: RACK,
    want: { "x-a-0": 2, "x-a-1": 2 },
  },
  {
    name: "fewer racks before a tighter block",
    cluster: { x: { a: [2], b: [2], c: [2], d: [2] }, y: { a: [5], b: [4] } },
    size: 8,
    preferred: RACK,
    want: { "y-a-0": 4, "y-b-0": 4 },
  },
  {
    name: "two racks of large nodes before a larger rack of small ones",
    cluster: { x: { a: [1, 1, 1, 1, 1], b: [4], c: [4] } },
    size: 8,
    required: BLOCK,
    want: { "x-b-0": 4, "x-c-0": 4 },
  },
  {
    name: "one block before fewer hosts",
    cluster: { x: { a: [3], b: [1, 1, 1] }, y: { a: [4] } },
    size: 6,
    want: { "x-a-0": 3, "x-b-0": 1, "x-b-1": 1, "x-b-2": 1 },
  },
  {
    name: "rack a of two blocks is two racks",
    cluster: { x: { a: [2] }, y: { a: [2] } },
    size: 4,
    required: RACK,
    want: {},
  },
  {
    name: "more than the minimum, in the rack that holds the most",
    cluster: { x: { a: [2], b: [4] } },
    size: 6,
    min: 2,
    required: RACK,
    want: { "x-b-0": 4 },
  },
];
for (const { name, cluster, size, want, ...fields } of flat) {
  test(`a flat gang takes ${name}`, async () =>
    assert.deepEqual(loadOf(await place([racks(cluster), gang("g", size, fields)])), want));
}

test("racks are ranked by what their zones can start, not by free GPUs", async () => {
  const reports = ["x-a-0", "x-a-1"].map((name) => zoneReport(name, [{ gpu: [4, 3] }, { gpu: [4, 3] }]));
  const result = await place([
    racks({ x: { a: [8, 8], b: [6, 4] } }),
    reports,
    gang("g", 5, { required: RACK, wants: { gpu: 2 } }),
  ]);
  assert.deepEqual(loadOf(result), { "x-b-0": 3, "x-b-1": 2 });
});

test("a queue of equal gangs sees what the earlier ones took", async () => {
  const result = await place([
    racks({ x: { a: [3], b: [2] }, y: { a: [4] } }),
    range(5, (i) => gang(`g${i}`, 2, { required: RACK })),
  ]);
  assert.deepEqual(
    result.gangs.map(({ domains }) => domains[1]?.names[0]),
    ["x/b", "x/a", "y/a", "y/a", undefined],
  );
});

test("a gang that does not fit holds nothing and says how near it came", async () => {
  const result = await place([racks({ x: { a: [2, 1], b: [1, 0] } }), gang("g", 4, { required: RACK }), pods("p", 4)]);
  assert.equal(result.placements.length, 4);
  assert.equal(
    result.unplaced[0].message,
    "Gang default/g needs 4 pods in one example.com/rack, and the closest, x/a, has room for 3. For one pod, 3/4 nodes are available: 1 Insufficient nvidia.com/gpu.",
  );
});

test("running members count towards the minimum and fix the domain", async () => {
  const objects = (room) => [
    racks({ x: { a: [8], b: [1, room] } }),
    podGroup("g", 3, { required: RACK }),
    running("old", "x-b-0"),
    pods("new", 2, { labels: inGroup("g") }),
  ];
  assert.deepEqual(loadOf(await place(objects(2))), { "x-b-1": 2 });
  assert.match(
    (await place(objects(1))).unplaced[0].message,
    /needs 2 more pods in example.com\/rack x\/b, where its other pods are, which has room for 1/,
  );
});

test("running members in two racks leave no rack to complete the gang in", async () => {
  const members = [running("a", "x-a-0"), running("b", "x-b-0"), pod("c", { labels: inGroup("g") })];
  const { unplaced } = await place([racks({ x: { a: [8], b: [8] } }), podGroup("g", 3, { required: RACK }), members]);
  assert.match(unplaced[0].message, /its running pods are not all in one/);
});

test("a node without the label serves only gangs that do not require it", async () => {
  const cluster = [racks({ x: { a: [1] } }), node("loose", { has: { gpu: 8 } })];
  assert.deepEqual(loadOf(await place([cluster, gang("g", 2, { required: RACK })])), {});
  assert.deepEqual(loadOf(await place([cluster, gang("g", 2, { preferred: RACK })])), { loose: 2 });
});

const held = [
  ["too few members", gang("g", 2, { min: 3 }), "incomplete", /needs 3 pods and has 2/],
  ["no PodGroup", pod("p", { labels: inGroup("g") }), "incomplete", /PodGroup default\/g does not exist/],
  [
    "an unknown required level",
    gang("g", 2, { required: "example.com/row" }),
    "unsupported",
    /level example.com\/row is unknown/,
  ],
  [
    "an unknown preferred level",
    gang("g", 2, { preferred: "example.com/row" }),
    "unsupported",
    /level example.com\/row is unknown/,
  ],
  [
    "too little for minResources",
    gang("g", 2, { minResources: { cpu: 65 } }),
    "cannot-fit",
    /needs 65 cpu by its minResources, and the cluster has 64 free/,
  ],
];
for (const [name, objects, code, message] of held) {
  test(`a gang with ${name} waits, and says so`, async () => {
    const { placements, unplaced } = await place([racks({ x: { a: [8] } }), objects]);
    assert.deepEqual([placements, unplaced[0].code], [[], code]);
    assert.match(unplaced[0].message, message);
  });
}

test("members beyond the minimum go in queue order, and a smaller one may pass a larger", async () => {
  const members = [1, 4, 4, 2, 2].map((gpu, i) => pod(`p${i}`, { wants: { gpu }, labels: inGroup("g") }));
  assert.deepEqual(waitingOf(await place([racks({ x: { a: [8] } }), podGroup("g", 1), members])), ["p2", "p4"]);
});

test("neighbouring ranks are on neighbouring nodes, whatever order the pods come in", async () => {
  const members = [5, 2, 0, 3, 1, 4].map((rank) =>
    pod(`r${rank}`, { labels: { ...inGroup("g"), "batch.kubernetes.io/job-completion-index": `${rank}` } }),
  );
  const nodes = nodesOf(await place([racks({ x: { a: [2, 1], b: [3] } }), podGroup("g", 6), members]));
  assert.deepEqual(
    range(6, (rank) => nodes[`r${rank}`]),
    ["x-a-0", "x-a-0", "x-a-1", "x-b-0", "x-b-0", "x-b-0"],
  );
});

const inRacks = (...counts) =>
  podGang("g", { roles: counts.map((count, i) => ({ name: `r${i}`, count, required: RACK })) });

test("roles of 5, 4, 3 and 3 fit racks of 7 and 8, which no greedy order finds", async () => {
  const objects = [racks({ x: { a: [7], b: [8] } }), inRacks(5, 4, 3, 3)];
  assert.deepEqual(loadOf(await place(objects)), { "x-a-0": 7, "x-b-0": 8 });
});

test("a search without budget gives up where one with budget proves the refusal", async () => {
  const objects = [racks({ x: { a: [5], b: [5] } }), inRacks(3, 3, 3)];
  assert.equal((await place(objects)).unplaced[0].code, "cannot-fit");
  const [{ code, message }] = (await place(objects, { searchBudget: 1 })).unplaced;
  assert.equal(code, "gave-up");
  assert.match(message, /gave up without ruling it out \(budget: 1 steps\)/);
});

test("a gang too large for its budget is still placed if it is easy", async () => {
  const cluster = racks({ x: Object.fromEntries(range(40, (rack) => [`r${rack}`, [8, 8]])) });
  assert.equal((await place([cluster, inRacks(...Array(40).fill(16))], { searchBudget: 0 })).placements.length, 640);
});

test("unlike pods are bound in an order that the kubelet admits", async () => {
  const cluster = [node("n", { has: { gpu: 7 } }), zoneReport("n", [{ gpu: 4 }, { gpu: 3 }])];
  const roles = [
    { name: "big", count: 1, wants: { gpu: 3 } },
    { name: "small", count: 2, wants: { gpu: 2 } },
  ];
  const { placements } = await place([cluster, podGang("g", { roles })]);
  assert.deepEqual(placements.map(({ pod, numa }) => `${pod} ${numa.main}`).slice(-1), ["default/big-0 1"]);
});

test("a subgroup's preferred level is met even if the gang then takes a rack more", async () => {
  const roles = range(3, (i) => ({ name: `r${i}`, count: 3, preferred: RACK }));
  assert.deepEqual(loadOf(await place([racks({ x: { a: [5], b: [4], c: [3] } }), podGang("g", { roles })])), {
    "x-a-0": 3,
    "x-b-0": 3,
    "x-c-0": 3,
  });
  assert.deepEqual(loadOf(await place([racks({ x: { a: [5], b: [4] } }), podGang("g", { roles })])), {
    "x-a-0": 5,
    "x-b-0": 4,
  });
});

test("a lost member of a subgroup is replaced in that subgroup's rack", async () => {
  const [group, ...members] = inRacks(2, 2);
  ["x-a-0", "x-a-0", "x-b-0"].forEach((nodeName, i) => (members[i].spec.nodeName = nodeName));
  assert.deepEqual(nodesOf(await place([racks({ x: { a: [8], b: [1, 1] } }), group, members])), { "r1-1": "x-b-1" });
});

test("the score is 1 when the fewest domains are proved, and less when they are not", async () => {
  const scoreOf = async (count) => {
    const roles = [3, 2].map((gpu) => ({ name: `r${gpu}`, count, wants: { gpu } }));
    return (await place([racks({ x: { a: Array(2 * count).fill(4) } }), podGang("g", { roles })])).gangs[0].score;
  };
  assert.equal(await scoreOf(2), 1);
  // 40 nodes for the threes and 20 for the twos, against 200 GPUs on 50 nodes.
  assert.equal(await scoreOf(40), 0.833);
});

//   racks:   a = n0 n1   b = n2 n3
//   cliques: 1 = n0   2 = n1 n2   3 = n3
const CLIQUE = "nvidia.com/gpu.clique";
const crossing = [
  topology([RACK]),
  ["a1", "a2", "b2", "b3"].map(([rack, clique], i) =>
    node(`n${i}`, { has: { gpu: 1 }, labels: { [RACK]: rack, [CLIQUE]: clique } }),
  ),
];

test("a key outside the topology is a level of its own, even across racks", async () => {
  assert.deepEqual(loadOf(await place([crossing, gang("g", 2, { required: CLIQUE })])), { n1: 1, n2: 1 });
});

test("inside a required rack, such a level is confined to that rack", async () => {
  const { unplaced } = await place([
    crossing,
    podGang("g", { required: RACK, roles: [{ name: "r", count: 2, required: CLIQUE }] }),
  ]);
  assert.equal(unplaced[0].code, "cannot-fit");
});

test("siblings under crossing levels are never said to be impossible", async () => {
  const roles = [
    { name: "p", count: 2, required: RACK },
    { name: "q", count: 1, required: CLIQUE },
  ];
  const { unplaced } = await place([crossing, podGang("g", { roles })]);
  assert.equal(unplaced[0].code, "gave-up");
  assert.match(unplaced[0].message, /Its levels cross each other/);
});

test("a lone pod that names a level keeps the larger rack free", async () => {
  const cluster = racks({ x: { a: [1, 8], b: [4] } });
  assert.equal(nodesOf(await place([cluster, pod("p")])).p, "x-a-0");
  assert.equal(
    nodesOf(await place([cluster, pod("p", { annotations: { "topofit.io/preferred-topology": RACK } })])).p,
    "x-b-0",
  );
});

test("a required host is one node", async () => {
  assert.deepEqual(loadOf(await place([racks({ x: { a: [2, 2], b: [8, 4] } }), gang("g", 4, { required: HOST })])), {
    "x-b-1": 4,
  });
});

const emptyRacks = (count, hosts) => Object.fromEntries(range(count, (rack) => [`r${rack}`, Array(hosts).fill(8)]));
const toward = (kind, app) => ({
  affinity: {
    [kind]: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { matchLabels: { app } }, topologyKey: RACK }],
    },
  },
});

test("each leader goes to a rack that has room for the workers who must be beside it", async () => {
  const roles = range(6).flatMap((i) => [
    { name: `lead${i}`, count: 1, wants: { cpu: 1 }, labels: { app: `l${i}` } },
    { name: `work${i}`, count: 8, wants: { gpu: 8 }, ...toward("podAffinity", `l${i}`) },
  ]);
  assert.deepEqual(waitingOf(await place([racks({ x: emptyRacks(8, 8) }), podGang("g", { roles })])), []);
});

test("subgroups that spread over racks are placed on a large cluster as on a small one", async () => {
  const roles = range(12, (i) => ({
    name: `r${i}`,
    count: 4,
    required: BLOCK,
    labels: { app: `a${i}` },
    ...toward("podAntiAffinity", `a${i}`),
  }));
  assert.deepEqual(waitingOf(await place([racks({ x: emptyRacks(32, 32) }), podGang("g", { roles })])), []);
});

test("one subgroup's impossible preference does not cost another its own", async () => {
  const roles = [
    { name: "big", count: 2, wants: { gpu: 4 }, preferred: HOST },
    { name: "small", count: 3, preferred: HOST },
  ];
  const nodes = nodesOf(await place([racks({ x: { a: [6, 5] }, y: { a: [3] } }), podGang("g", { roles })]));
  assert.deepEqual(
    range(3, (i) => nodes[`small-${i}`]),
    ["y-a-0", "y-a-0", "y-a-0"],
  );
});
