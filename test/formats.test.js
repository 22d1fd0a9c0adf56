import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { loadOf, nodesOf, place, snapshotOf, waitingOf } from "./support/engine.js";
import { BLOCK, gang, HOST, node, object, podGang, pods, RACK, racks, range } from "./support/objects.js";

const refusalOf = async (objects) => (await place(objects)).unplaced[0]?.message;
/** Only rack b holds three pods. */
const cluster = racks({ x: { a: [2], b: [2, 1] } });
const inRackB = { "x-b-0": 2, "x-b-1": 1 };

describe("coscheduling", () => {
  const spellings = [
    [
      "the former API group",
      { "pod-group.scheduling.sigs.k8s.io": "g" },
      object("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "g", { spec: { minMember: 6 } }),
    ],
    [
      "labels alone",
      { "pod-group.scheduling.sigs.k8s.io/name": "g", "pod-group.scheduling.sigs.k8s.io/min-available": "6" },
      [],
    ],
  ];
  for (const [name, labels, group] of spellings) {
    test(`makes a gang by ${name}`, async () =>
      assert.match(
        await refusalOf([cluster, group, pods("p", 6, { labels })]),
        /Gang default\/g needs 6 pods, and the cluster has room for 5/,
      ));
  }
});

describe("Kubernetes' own groups", () => {
  const api = (version, kind, name, spec) => object(`scheduling.k8s.io/${version}`, kind, name, { spec });
  const keyed = (key) => ({ schedulingConstraints: { topology: [{ key }] } });
  const members = (group, count) => pods(group, count, { schedulingGroup: { podGroupName: group } });

  test("1.35: each replica key of a Workload's group is a gang", async () => {
    const workload = api("v1alpha1", "Workload", "w", {
      podGroups: [{ name: "g", policy: { gang: { minCount: 3 } } }],
    });
    const replicas = ["a", "b"].map((key) =>
      pods(key, 3, { workloadRef: { name: "w", podGroup: "g", podGroupReplicaKey: key } }),
    );
    assert.deepEqual(waitingOf(await place([cluster, workload, replicas])), ["b-0", "b-1", "b-2"]);
  });

  test("1.36: a PodGroup has a minimum and a topology key", async () => {
    const group = api("v1alpha2", "PodGroup", "g", { schedulingPolicy: { gang: { minCount: 3 } }, ...keyed(RACK) });
    assert.deepEqual(loadOf(await place([cluster, group, members("g", 3)])), inRackB);
    assert.match(await refusalOf([cluster, members("g", 3)]), /PodGroup default\/g does not exist/);
  });

  test("under the basic policy pods go one by one", async () => {
    const result = await place([
      cluster,
      api("v1alpha2", "PodGroup", "g", { schedulingPolicy: { basic: {} } }),
      members("g", 6),
    ]);
    assert.deepEqual([waitingOf(result), result.gangs], [["g-5"], []]);
  });

  test("a composite starts with any of its groups that make its minimum", async () => {
    const composite = api("v1alpha3", "CompositePodGroup", "all", { schedulingPolicy: { gang: { minGroupCount: 2 } } });
    const child = (name, minCount) => [
      api("v1alpha3", "PodGroup", name, {
        parentCompositePodGroupName: "all",
        schedulingPolicy: { gang: { minCount } },
        ...keyed(RACK),
      }),
      members(name, minCount),
    ];
    assert.deepEqual(waitingOf(await place([cluster, composite, child("p", 4), child("q", 2), child("r", 3)])), [
      "p-0",
      "p-1",
      "p-2",
      "p-3",
    ]);
  });
});

describe("KAI", () => {
  const net = object("kai.scheduler/v1alpha1", "Topology", "net", {
    spec: { levels: [{ nodeLabel: BLOCK }, { nodeLabel: RACK, alias: "rack" }] },
  });
  const group = (spec) => object("scheduling.run.ai/v2alpha2", "PodGroup", "g", { spec });
  const members = (name, count, wants) =>
    pods(name, count, {
      wants,
      annotations: { "pod-group-name": "g" },
      labels: { "kai.scheduler/subgroup-name": name },
    });
  const within = (level, topology = "net") => ({ topologyConstraint: { topology, requiredTopologyLevel: level } });

  test("subgroups nest, and a level may go by its alias", async () => {
    const subGroups = [
      { name: "both", ...within("rack") },
      { name: "p", parent: "both", minMember: 1 },
      { name: "q", parent: "both", minMember: 2 },
    ];
    assert.deepEqual(
      loadOf(await place([cluster, net, group({ minMember: 3, subGroups }), members("p", 1), members("q", 2)])),
      inRackB,
    );
  });

  test("subgroups beyond minSubGroup start whole, while room lasts", async () => {
    const names = range(40, (i) => `s${i}`);
    const objects = (minSubGroup) => [
      cluster,
      net,
      group({ minSubGroup, subGroups: names.map((name) => ({ name, minMember: 2, ...within(RACK) })) }),
      names.map((name) => members(name, 2)),
    ];
    assert.deepEqual((await place(objects(1))).placements.map(({ pod }) => pod).sort(), [
      "default/s0-0",
      "default/s0-1",
      "default/s1-0",
      "default/s1-1",
    ]);
    assert.deepEqual(new Set((await place(objects(3))).unplaced.map(({ code }) => code)), new Set(["cannot-fit"]));
  });

  test("subgroups that fit nowhere are passed over, however many come first", async () => {
    const subGroups = range(24, (i) => ({ name: `s${i}`, minMember: 2, ...within(RACK) }));
    const all = subGroups.map(({ name }, i) => members(name, 2, i < 12 ? { gpu: 2, cpu: i + 1 } : { cpu: `${i}m` }));
    assert.equal((await place([cluster, net, group({ minSubGroup: 12, subGroups }), all])).placements.length, 24);
  });

  test("a minimum is found even when the first that comes to hand is the whole gang", async () => {
    const subGroups = [
      { name: "p", minMember: 1 },
      { name: "either", minSubGroup: 1 },
      { name: "q", parent: "either", minMember: 1 },
      { name: "r", parent: "either", minMember: 3 },
    ];
    const result = await place([
      cluster,
      group({ minMember: 4, subGroups }),
      members("p", 1),
      members("q", 1, { gpu: 2 }),
      members("r", 3),
    ]);
    assert.deepEqual(waitingOf(result), ["q-0"]);
  });

  test("an unknown topology or level is a reason to wait", async () => {
    assert.match(
      await refusalOf([cluster, net, group({ minMember: 1, ...within("rack", "other") }), members("p", 1)]),
      /Topology other does not exist/,
    );
    assert.match(
      await refusalOf([cluster, net, group({ minMember: 1, ...within("row") }), members("p", 1)]),
      /Topology net has no level row/,
    );
  });
});

describe("Volcano", () => {
  const hyperNode = (name, tier, type, ...selectors) =>
    object("topology.volcano.sh/v1alpha1", "HyperNode", name, {
      spec: { tier, tierName: `t${tier}`, members: selectors.map((selector) => ({ type, selector })) },
    });
  const named = (name) => ({ exactMatch: { name } });
  const tree = [
    cluster.slice(1),
    hyperNode("a", 1, "Node", { labelMatch: { matchLabels: { [RACK]: "a" } } }),
    hyperNode("b", 1, "Node", { regexMatch: { pattern: "(?i)^X-B-" } }),
    hyperNode("top", 2, "HyperNode", named("a"), named("b")),
  ];
  const group = (spec) => object("scheduling.volcano.sh/v1beta1", "PodGroup", "g", { spec });
  const members = (task, count, fields) =>
    pods(task, count, {
      annotations: { "scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": task },
      ...fields,
    });

  const tiers = [
    [{ highestTierAllowed: 1 }, 0],
    [{ highestTierName: "t1" }, 0],
    [{ highestTierAllowed: 2 }, 4],
    [{ mode: "soft", highestTierAllowed: 1 }, 4],
    [{ highestTierName: "t9" }, 0],
  ];
  for (const [networkTopology, placed] of tiers) {
    test(`${JSON.stringify(networkTopology)} places ${placed} of 4 pods`, async () => {
      assert.equal(
        (await place([tree, group({ minMember: 4, networkTopology }), members("w", 4)])).placements.length,
        placed,
      );
    });
  }

  test("a task's own minimum cannot be made up by other tasks", async () => {
    const objects = (minTaskMember) => [
      tree,
      group({ minMember: 2, minTaskMember }),
      members("w", 2),
      members("ps", 1, { wants: { gpu: 3 } }),
    ];
    assert.deepEqual(waitingOf(await place(objects({}))), ["ps-0"]);
    assert.deepEqual(waitingOf(await place(objects({ ps: 1 }))), ["ps-0", "w-0", "w-1"]);
  });

  test("members that have succeeded count towards the minimum", async () => {
    const done = members("done", 2, { nodeName: "x-a-0", status: { phase: "Succeeded" } });
    assert.deepEqual(waitingOf(await place([tree, group({ minMember: 3 }), done, members("w", 1)])), []);
  });

  test("each subgroup of a policy stays within its tier", async () => {
    const subGroupPolicy = [
      {
        name: "part",
        matchLabelKeys: ["part"],
        subGroupSize: 2,
        minSubGroups: 2,
        networkTopology: { highestTierAllowed: 1 },
      },
    ];
    const nodes = nodesOf(
      await place([
        tree,
        group({ minMember: 4, subGroupPolicy }),
        ["p", "q"].map((part) => members(part, 2, { labels: { part } })),
      ]),
    );
    assert.deepEqual(
      [nodes["p-0"] === nodes["p-1"], nodes["q-0"] === nodes["q-1"], nodes["p-0"] === nodes["q-0"]],
      [true, true, false],
    );
  });

  test("a node in two HyperNodes is bad input", () => {
    assert.throws(
      () => snapshotOf([tree, hyperNode("c", 1, "Node", named("x-a-0"))]),
      /HyperNode c: spec.members: Node x-a-0 is in a too/,
    );
  });
});

describe("Grove's PodGang", () => {
  const twoBlocks = racks({ x: { a: [2] }, y: { a: [2], b: [2] }, z: { a: [1] } });
  const set = { "app.kubernetes.io/part-of": "chat", "grove.io/podcliqueset-replica-index": "0" };
  const links = {
    "a label on its pods": { podLabels: { "grove.io/base-podgang": "base" } },
    "its role and replica": {
      base: { ...set, "grove.io/podgang-role": "Anchor" },
      scaled: { ...set, "grove.io/podgang-role": "Tail" },
    },
  };
  for (const [name, { podLabels, base, scaled }] of Object.entries(links)) {
    test(`a scaled gang that knows its base by ${name} stays in the base's block`, async () => {
      const extra = (name) =>
        podGang(name, { labels: scaled, required: RACK, roles: [{ name: `${name}w`, count: 2, labels: podLabels }] });
      const result = await place([
        twoBlocks,
        podGang("base", { labels: base, required: BLOCK, roles: [{ name: "w", count: 2 }] }),
        extra("s0"),
        extra("s1"),
      ]);
      assert.deepEqual(loadOf(result), { "y-a-0": 2, "y-b-0": 2 });
      assert.deepEqual(
        result.gangs.map(({ gang, placed }) => `${gang} ${placed}`),
        ["default/base 2", "default/s0 2", "default/s1 0"],
      );
    });
  }

  test("it waits for a pod that it lists but that does not exist", async () => {
    assert.match(
      await refusalOf([cluster, podGang("g", { roles: [{ name: "w", count: 3 }] }).slice(0, -1)]),
      /needs 3 pods and has 2/,
    );
  });
});

describe("levels", () => {
  const GCE = ["block", "subblock"].map((level) => `cloud.google.com/gce-topology-${level}`);
  const RDMA = ["hpc_island", "network_block", "local_block"].map((level) => `oci.oraclecloud.com/rdma.${level}_id`);
  const TIERS = [1, 0].map((tier) => `fabric.topograph.run/tier-${tier}`);
  const [ZONE, CLIQUE] = ["topology.kubernetes.io/zone", "nvidia.com/gpu.clique"];
  const labelled = (keys, ...rows) =>
    rows.map((values, i) =>
      node(`n${i}`, { has: { gpu: 1 }, labels: Object.fromEntries(keys.map((key, k) => [key, values[k]])) }),
    );

  const detected = [
    ["a cloud's zones and switches", [ZONE, ...GCE], ["111", "112"], [[ZONE, ...GCE]]],
    [
      "OCI's RDMA network, rather than its hosts' racks",
      [...RDMA, "oci.oraclecloud.com/host.rack_id"],
      ["1111"],
      [RDMA],
    ],
    ["Topograph's tiers, where 0 is the closest", TIERS, ["11", "12"], [TIERS]],
    [
      "an NVLink domain between the tiers that it nests in",
      [...GCE, CLIQUE],
      ["111", "121", "132"],
      [[GCE[0], CLIQUE, GCE[1]]],
    ],
    [
      "an NVLink domain that crosses a tier, as a topology of its own",
      [...GCE, CLIQUE],
      ["111", "112", "122"],
      [GCE, [GCE[0], CLIQUE, GCE[1]]],
    ],
  ];
  for (const [name, keys, rows, want] of detected) {
    test(`are detected from ${name}`, () => assert.deepEqual(snapshotOf(labelled(keys, ...rows)).topologies, want));
  }

  test("a gang finds an NVLink domain that crosses the switch tiers", async () => {
    assert.deepEqual(
      loadOf(await place([labelled([...GCE, CLIQUE], "111", "112", "222"), gang("g", 2, { required: CLIQUE })])),
      { n1: 1, n2: 1 },
    );
  });

  test("given levels replace those of the input", async () => {
    const objects = [racks({ x: { a: [1] }, y: { a: [1] } }), gang("g", 2, { required: RACK })];
    assert.equal((await place(objects)).placements.length, 0);
    assert.equal((await place(objects, { levels: [RACK, HOST] })).placements.length, 2);
  });
});
