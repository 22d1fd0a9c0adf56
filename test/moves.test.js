// `defrag`, `drain`, and the free GPUs that `capacity` counts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { capacity, defrag, drain } from "./support/engine.js";
import {
  disruptionBudget,
  gang,
  HOST,
  inGroup,
  node,
  pod,
  podGroup,
  RACK,
  racks,
  running,
  zoneReport,
} from "./support/objects.js";

const bare = (id) => id.replace("default/", "");
const movesOf = ({ moves }) => moves.map(({ pod, from, to }) => `${bare(pod)} ${from}>${to}`).sort();
const gpuNode = (name, gpu, fields) => node(name, { has: { gpu }, ...fields });
const big = pod("big", { wants: { gpu: 8 } });
/** The pod that waits fits only `a`, and only once `small` has gone to `b`. */
const halfUsed = (fields) => [gpuNode("a", 8), gpuNode("b", 4), running("small", "a", 4, fields), big];

test("one move lets a pod start, and is proved the fewest", async () => {
  const result = await defrag(halfUsed());
  assert.deepEqual(result.moves, [{ pod: "default/small", from: "a", to: "b", for: "default/big" }]);
  assert.deepEqual(result.placements, [{ pod: "default/big", node: "a" }]);
  const message = "default/big starts after 1 move. No plan has fewer.";
  assert.deepEqual(result.plans, [{ subject: "default/big", verdict: "planned", moves: 1, lowerBound: 1, message }]);
});

test("a chain makes room for the pod that makes room", async () => {
  const nodes = [gpuNode("a", 8), gpuNode("b", 4), gpuNode("c", 2), gpuNode("d", 2)];
  const result = await defrag([...nodes, running("four", "a", 4), running("one", "b", 1), big]);
  assert.deepEqual(
    movesOf(result).map((move) => move.replace(/>[cd]/, ">small")),
    ["four a>b", "one b>small"],
  );
  assert.equal(result.plans[0].lowerBound, 2);
});

const emptyDir = (fields) => ({ volumes: [{ name: "scratch", emptyDir: fields }] });
const AUTOSCALER = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const startedAt = { status: { phase: "Running", startTime: "2026-01-01T00:00:00Z" } };
for (const [title, fields, moves] of [
  ["a pod without a controller", { metadata: { ownerReferences: [] } }, false],
  ["a DaemonSet's pod", { kind: "DaemonSet" }, false],
  ["a static pod", { kind: "Node" }, false],
  ["a pod that is being deleted", { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } }, false],
  ["a critical pod", { priority: 2_000_000_000 }, false],
  ["topofit's opt-out", { labels: { "topofit.io/movable": "false" } }, false],
  ["Karpenter's opt-out", { annotations: { "karpenter.sh/do-not-disrupt": "true" } }, false],
  ["Karpenter's opt-out for a time", { annotations: { "karpenter.sh/do-not-disrupt": "1h30m" }, ...startedAt }, false],
  ["Karpenter's opt-out that is over", { annotations: { "karpenter.sh/do-not-disrupt": "0s" }, ...startedAt }, true],
  ["the autoscaler's opt-out", { annotations: { [AUTOSCALER]: "false" } }, false],
  ["the descheduler's opt-out", { annotations: { "descheduler.alpha.kubernetes.io/prefer-no-eviction": "" } }, false],
  ["Koordinator's opt-out", { annotations: { "scheduling.koordinator.sh/eviction-cost": "2147483647" } }, false],
  ["KAI's opt-out", { labels: { "kai.scheduler/preemptibility": "non-preemptible" } }, false],
  ["Volcano's opt-out", { annotations: { "volcano.sh/preemptable": "false" } }, false],
  ["an emptyDir", emptyDir({}), false],
  ["a hostPath", { volumes: [{ name: "data", hostPath: { path: "/data" } }] }, false],
  ["an emptyDir in memory", emptyDir({ medium: "Memory" }), true],
  ["local data that is safe to evict", { ...emptyDir({}), annotations: { [AUTOSCALER]: "true" } }, true],
  [
    "a volume that is safe to evict",
    { ...emptyDir({}), annotations: { [`${AUTOSCALER}-local-volumes`]: "x,scratch" } },
    true,
  ],
  ["Kueue's pin", { nodeSelector: { [HOST]: "a" } }, true],
  ["its own affinity to the node", pinnedTo("a"), false],
  [
    "the operator's pin",
    { ...pinnedTo("a"), annotations: { "topofit.io/placement": '{"version":1,"plan":"p"}' } },
    true,
  ],
]) {
  test(`${title} ${moves ? "does not stand" : "stands"} in the way of a move`, async () => {
    const result = await defrag(halfUsed(fields));
    assert.deepEqual(movesOf(result), moves ? ["small a>b"] : []);
    assert.equal(result.plans[0].verdict, moves ? "planned" : "no-plan");
  });
}

function pinnedTo(name) {
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: [name] }] }];
  return { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } } };
}

test("a disruption budget is counted over the whole plan", async () => {
  const web = (name) => running(name, "a", 2, { labels: { app: "web" } });
  const objects = [gpuNode("a", 8), gpuNode("b", 4), web("one"), web("two"), big];
  const allowing = (maxUnavailable) => defrag([...objects, disruptionBudget({ app: "web" }, { maxUnavailable })]);
  assert.deepEqual(
    (await allowing(1)).plans.map(({ verdict }) => verdict),
    ["no-plan"],
  );
  assert.equal((await allowing(2)).moves.length, 2);
});

test("a gang moves whole, into one rack", async () => {
  const member = (name, at) => running(name, at, 2, { labels: inGroup("old") });
  const old = [podGroup("old", 2, { required: RACK }), member("old-0", "x-a-0"), member("old-1", "x-a-1")];
  const result = await defrag([...racks({ x: { a: [8, 2], b: [2], c: [2, 2] } }), ...old, big]);
  assert.deepEqual(result.moves.map(({ to }) => to).sort(), ["x-c-0", "x-c-1"]);
});

test("a moved pod keeps to its anti-affinity", async () => {
  const term = { labelSelector: { matchLabels: { app: "web" } }, topologyKey: HOST };
  const fields = {
    labels: { app: "web" },
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } },
  };
  const others = [gpuNode("b", 3), gpuNode("c", 7), running("twin", "b", 1, fields)];
  const result = await defrag([gpuNode("a", 8), ...others, running("web", "a", 2, fields), big]);
  assert.deepEqual(movesOf(result), ["web a>c"]);
});

test("a pod whose anti-affinity keeps the work away is moved, though there is room", async () => {
  const term = { labelSelector: { matchLabels: { app: "new" } }, topologyKey: HOST };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  const objects = [gpuNode("a", 9), gpuNode("b", 1), running("shy", "a", 1, { affinity })];
  const result = await defrag([...objects, pod("new", { wants: { gpu: 8 }, labels: { app: "new" } })]);
  assert.deepEqual(movesOf(result), ["shy a>b"]);
});

test("a pod that only changes zone moves within its node", async () => {
  const report = zoneReport("a", [{ gpu: [4, 2] }, { gpu: [4, 2] }]);
  const objects = [gpuNode("a", 8), report, running("one", "a", 2), running("two", "a", 2)];
  const result = await defrag([...objects, pod("new", { wants: { gpu: 4 } })]);
  assert.deepEqual(
    result.moves.map(({ from, to }) => [from, to]),
    [["a", "a"]],
  );
  assert.equal(result.placements.length, 1);
});

test("members beyond the minimum get the room that the moves leave", async () => {
  const objects = [
    gpuNode("a", 8),
    gpuNode("b", 3),
    running("small", "a", 3),
    ...gang("g", 3, { min: 2, wants: { gpu: 4 } }),
  ];
  const { moves, gangs, unplaced } = await defrag(objects);
  assert.equal(moves.length, 1);
  assert.deepEqual(
    gangs.map(({ running, placed, unplaced }) => [running, placed, unplaced]),
    [[0, 2, 1]],
  );
  assert.deepEqual(
    unplaced.map(({ pod }) => pod),
    ["default/g-2"],
  );
});

test("no plan is told from a limit, and from too little room in all", async () => {
  const messageOf = async (objects, options) => (await defrag(objects, options)).plans[0].message;
  assert.match(await messageOf(halfUsed(), { maxMoves: 0 }), /No plan for default\/big has at most 0 moves/);
  const full = [gpuNode("a", 8), running("small", "a", 4), big];
  assert.match(await messageOf(full), /too little nvidia.com\/gpu is free in the whole cluster/);
});

const scattered = [
  ...racks({ x: { a: [8, 8], b: [8, 8], c: [8] } }),
  ...[running("p", "x-a-0", 2), running("q", "x-a-1", 2), running("r", "x-b-0", 2), running("s", "x-b-0", 2)],
  running("agent", "x-a-1", 0, { kind: "DaemonSet" }),
];

for (const [free, maxMoves, emptied, moves] of [
  ["node", 1, 1, 1],
  ["node", 9, 2, 2],
  ["rack", 9, 1, 2],
  ["rack", 1, 0, 0],
]) {
  test(`${maxMoves} moves empty ${emptied} of the level ${free}, and fill none that is empty`, async () => {
    const result = await defrag(scattered, { free, maxMoves });
    assert.deepEqual([result.freed.domains.length, result.moves.length], [emptied, moves]);
    assert.deepEqual(
      result.moves.filter(({ to }) => to === "x-c-0"),
      [],
    );
  });
}

test("an unknown level is refused with the known ones", () =>
  assert.rejects(defrag(scattered, { free: "row" }), /level row is unknown.*example.com\/rack/));

test("drain says where each pod goes, and leaves the node's own", async () => {
  const result = await drain(scattered, { nodes: [{ [RACK]: "a" }] });
  assert.deepEqual(result.drained, ["x-a-0", "x-a-1"]);
  assert.deepEqual(
    result.moves.map(({ pod, from }) => [bare(pod), from]),
    [
      ["p", "x-a-0"],
      ["q", "x-a-1"],
    ],
  );
  assert.ok(result.moves.every(({ to }) => !to.startsWith("x-a")));
  assert.deepEqual(result.unplaced, []);
});

test("drain names what may not move, and what has no place", async () => {
  const pods = [pod("bare", { nodeName: "a" }), running("wide", "a", 5), running("small", "a", 2)];
  const result = await drain([gpuNode("a", 8), gpuNode("b", 4), ...pods], { nodes: ["a"] });
  assert.deepEqual(movesOf(result), ["small a>b"]);
  assert.deepEqual(
    result.unplaced.map(({ pod, code }) => [bare(pod), code]),
    [
      ["bare", "unsupported"],
      ["wide", "cannot-fit"],
    ],
  );
  assert.match(result.unplaced[0].message, /no controller would make it again/);
});

test("drain does not count as stuck what was waiting already, and knows a level by its last part", async () => {
  const nodes = ["a", "b"].map((name) => gpuNode(name, 4, { labels: { [RACK]: name } }));
  const { stuck, unplaced, ranking } = await drain([...nodes, running("p", "a", 1), big], { cheapest: "rack" });
  assert.deepEqual([stuck, unplaced.length, ranking.level], [0, 1, RACK]);
});

test("drain packs jointly what does not fit one by one", async () => {
  const pods = [4, 3, 3, 2, 2].map((gpu, index) => running(`p${index}`, "a", gpu));
  const result = await drain([gpuNode("a", 14), gpuNode("b", 6), gpuNode("c", 8), ...pods], { nodes: ["a"] });
  assert.deepEqual([result.moves.length, result.unplaced], [5, []]);
});

test("drain ranks racks by what is stuck, and then by moves", async () => {
  const { ranking, drained } = await drain([...scattered, pod("bare", { nodeName: "x-a-0" })], { cheapest: "rack" });
  const costs = ranking.domains.map(({ name, moves, gpus, stuck }) => [name, moves, gpus, stuck]);
  assert.deepEqual(costs, [
    ["x/c", 0, 0, 0],
    ["x/b", 2, 4, 0],
    ["x/a", 2, 4, 1],
  ]);
  assert.deepEqual(drained, ["x-c-0"]);
});

test("with nothing pending, capacity counts each rack's GPUs", async () => {
  const cluster = racks({ x: { a: [8, 8], b: [6, 4] } });
  const { gpus } = await capacity([...cluster, running("p", "x-a-0", 4), running("q", "x-b-0", 4)]);
  const rows = gpus.domains.map(({ name, total, free, usable, strandedBy, largestGang }) => [
    name,
    total,
    free,
    usable,
    strandedBy.tooFewGpus,
    largestGang,
  ]);
  assert.deepEqual(
    [gpus.gpusPerPod, rows],
    [
      4,
      [
        ["x/a", 16, 12, 12, 0, 3],
        ["x/b", 10, 6, 4, 2, 1],
      ],
    ],
  );
  assert.deepEqual(
    (await capacity(cluster)).gpus.domains.map(({ largestGang }) => largestGang),
    [2, 0],
  );
});
