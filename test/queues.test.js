// Queue trees from every source: what they allow, whose turn it is, and who gives way.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Inventory } from "../dist/formats/inventory.js";
import { liveJobKind } from "../dist/formats/workloads/job.js";
import { queue as listQueues } from "../dist/index.js";
import { placeQueue } from "../dist/queries/place.js";
import { Quotas, raised } from "../dist/scheduler/quotas.js";
import { backlogOf } from "../dist/state/backlog.js";
import { viewOf } from "../dist/state/batch.js";
import { capacity, explain, kernel, nodesOf, place, snapshotOf } from "./support/engine.js";
import { gang, GPU, job, node, object, pod, quota, range } from "./support/objects.js";
import * as q from "./support/queues.js";

const { asking, clusterQueue, cohort, flavor, gpuNodes, joining, kaiQueue, runningOn, team, volcanoQueue } = q;
const bare = (id) => id.replace("default/", "");
const placedOf = ({ placements }) => placements.map(({ pod }) => bare(pod)).join(" ");
const evictedOf = ({ evictions }) =>
  evictions
    .map(({ pod }) => bare(pod))
    .sort()
    .join(" ");
const teams = (...list) => ({ queues: { teams: list } });
const [ANY, inCohort] = [flavor("any"), { cohortName: "all" }];

describe("of six pods on eight GPUs, a queue starts", () => {
  const CASES = [
    ["its nominal quota without a cohort", 2, [ANY, clusterQueue("a", 2, { borrowingLimit: 9 })]],
    ["its cohort's unused quota too", 5, [ANY, clusterQueue("a", 2, inCohort), clusterQueue("b", 3, inCohort)]],
    [
      "up to its borrowingLimit",
      3,
      [ANY, clusterQueue("a", 2, { ...inCohort, borrowingLimit: 1 }), clusterQueue("b", 3, inCohort)],
    ],
    [
      "up to the lender's lendingLimit",
      3,
      [ANY, clusterQueue("a", 2, inCohort), clusterQueue("b", 3, { ...inCohort, lendingLimit: 1 })],
    ],
    [
      "what it keeps, though the cohort is used up",
      2,
      [
        ANY,
        clusterQueue("a", 3, { ...inCohort, lendingLimit: 1 }),
        clusterQueue("b", 1, inCohort),
        runningOn("b", [0, 1]),
      ],
    ],
    ["a Cohort's own quota on top", 3, [ANY, clusterQueue("a", 2, inCohort), cohort("all", { nominalQuota: 1 })]],
    [
      "up to a Cohort's borrowingLimit",
      4,
      [
        ANY,
        clusterQueue("a", 2, inCohort),
        cohort("all", { nominalQuota: 1, borrowingLimit: 1 }, "top"),
        cohort("top", { nominalQuota: 9 }),
      ],
    ],
    ["nothing without a namespaceSelector", 0, [ANY, clusterQueue("a", 2, { namespaceSelector: undefined })]],
    [
      "nothing from another namespace",
      0,
      [
        ANY,
        object("v1", "Namespace", "default"),
        clusterQueue("a", 2, { namespaceSelector: { matchLabels: { x: "y" } } }),
      ],
    ],
    ["nothing while it is stopped", 0, [ANY, clusterQueue("a", 2, { stopPolicy: "Hold" })]],
    ["up to a KAI limit", 3, [kaiQueue("a", { limit: 3 })]],
    ["nothing if that is left out", 0, [kaiQueue("a", { limit: null })]],
    [
      "what its sibling leaves of its parent's",
      1,
      [
        kaiQueue("p", { limit: 3 }),
        kaiQueue("a", { parentQueue: "p" }),
        kaiQueue("b", { parentQueue: "p" }),
        runningOn("b", [0, 1]),
      ],
    ],
    ["up to a Volcano capability", 4, [volcanoQueue("a", { capability: { [GPU]: 4 } })]],
    ["up to that of Volcano's root", 4, [volcanoQueue("a", {}), volcanoQueue("root", { capability: { [GPU]: 4 } })]],
    [
      "all but another's Volcano guarantee",
      5,
      [volcanoQueue("a", {}), volcanoQueue("b", { guarantee: { resource: { [GPU]: 3 } } })],
    ],
    ["nothing while it is closed", 0, [volcanoQueue("a", {}, { state: "Closed" })]],
    ["all, if it is not in the input", 6, [kaiQueue("b", { limit: 0 })]],
    ["up to a team's ceiling", 2, [], teams(team("a", { ceiling: 2 }))],
    ["all but what another team never lends", 4, [], teams(team("a"), team("b", { guarantee: 6, neverLent: 4 }))],
    ["no more than its ElasticQuota allows", 1, [kaiQueue("a"), quota("default", { gpu: 1 })]],
    [
      "what the queue that it names allows, and not its team",
      3,
      [kaiQueue("a", { limit: 3 })],
      teams(team("a", { ceiling: 1 })),
    ],
  ];
  for (const [name, wanted, objects, options] of CASES) {
    const input = [gpuNodes(8), objects, asking("a", 6)];
    test(name, async () => {
      const { placements, unplaced } = await place(input, options);
      assert.equal(placements.length, wanted);
      for (const { code } of unplaced) assert.equal(code, "over-quota");
      assert.equal((await capacity(input, options)).workloads[0].copies, wanted === 6 ? 8 : wanted);
    });
  }
});

test("a workload's pods are in the queue that it names, whether or not they exist yet", async () => {
  const tasks = [{ name: "w", replicas: 2, template: job("any", 1).spec.template }];
  const volcano = object("batch.volcano.sh/v1alpha1", "Job", "v", { spec: { queue: "a", tasks } });
  const capped = volcanoQueue("a", { capability: { [GPU]: 1 } });
  assert.match((await place([gpuNodes(2), capped, volcano])).unplaced[0].message, /Volcano Queue a is short by 1/);

  const owner = job("w", 2);
  owner.metadata.labels = { "kai.scheduler/queue": "a" };
  const metadata = { ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name: "w" }] };
  const running = pod("old", { nodeName: "n0", metadata });
  const { unplaced } = await place([gpuNodes(2), kaiQueue("a", { limit: 1 }), owner, running]);
  assert.match(unplaced[0].message, /KAI Queue a is short by 1/);
});

describe("a refusal", () => {
  test("names the queue, the shortfall and the position", async () => {
    const queues = [ANY, clusterQueue("a", 1, inCohort), clusterQueue("b", 0, inCohort)];
    const { unplaced } = await place([gpuNodes(4), queues, asking("a", 3)]);
    assert.equal(
      unplaced[1].message,
      "Pod default/a-2 needs 1 nvidia.com/gpu of flavor any, and ClusterQueue a is short by 1: it can borrow only " +
        "unused guarantees, and those of Cohort all add up to 1, of which 1 is in use. It is at position 2 in ClusterQueue a.",
    );
  });

  const SHORT = [
    ["an ElasticQuota's max", [quota("default", { gpu: 1 }, { gpu: 1 })]],
    ["the sum of every min", [quota("default", { gpu: 1 })]],
    ["a ClusterQueue", [ANY, clusterQueue("a", 1)]],
    ["a cohort", [ANY, clusterQueue("a", 1, { ...inCohort, lendingLimit: 0 }), clusterQueue("b", 0, inCohort)]],
    ["a KAI parent", [kaiQueue("p", { limit: 1 }), kaiQueue("a", { parentQueue: "p" })]],
    ["a Volcano Queue", [volcanoQueue("a", { capability: { [GPU]: 1 } })]],
    ["a team", [], teams(team("a", { ceiling: 1 }))],
    ["what others never lend", [], teams(team("a"), team("b", { neverLent: 3 }))],
  ];
  for (const [name, objects, options] of SHORT)
    test(`by ${name} ends once the queue is raised`, async () => {
      const { view, queue } = snapshotOf([gpuNodes(4), objects, gang("g", 3, joining("a"))], options);
      const [shortfall] = Quotas.in(view).shortfalls(queue[0]);
      assert.deepEqual([shortfall.resource, shortfall.used + shortfall.wanted - shortfall.allowed], [GPU, 2]);
      const fork = view.fork();
      fork.applyAll(raised(fork, shortfall));
      assert.equal((await placeQueue(fork.fork(), queue, kernel)).placements.length, 3);
      assert.equal((await placeQueue(view, queue, kernel)).placements.length, 0);
    });

  test("meets a gang whose pods name two queues", async () => {
    const members = gang("g", 2, joining("a"));
    members[2].metadata.labels = { ...members[2].metadata.labels, "kai.scheduler/queue": "b" };
    const { unplaced } = await place([gpuNodes(2), kaiQueue("a"), kaiQueue("b", { limit: 0 }), members]);
    assert.match(unplaced[0].message, /in both KAI Queue a and KAI Queue b/);
  });
});

describe("the turn goes", () => {
  const work = [asking("a", 4), asking("b", 4)];
  const CASES = [
    ["to each in turn", "a-0 b-0 a-1 b-1", teams(team("a"), team("b"))],
    ["by weight", "b-0 b-1 a-0 b-2", teams(team("a"), team("b", { weight: 3 }))],
    ["to a guarantee first", "b-0 b-1 a-0 b-2", teams(team("a"), team("b", { guarantee: 2 }))],
    ["to the higher priority of two queues", "b-0 b-1 b-2 b-3", teams(team("a"), team("b", { priority: 1 }))],
    ["to weight 0 last", "b-0 b-1 b-2 b-3", teams(team("a", { weight: 0 }), team("b"))],
    ["by age without fair share", "a-0 a-1 a-2 a-3", { queues: { teams: [team("a"), team("b")], fairShare: false } }],
  ];
  for (const [name, wanted, options] of CASES)
    test(name, async () => assert.equal(placedOf(await place([gpuNodes(4), work], options)), wanted));

  test("level by level", async () => {
    const options = teams(team("p"), team("a", { parent: "p" }), team("b", { parent: "p" }), team("c"));
    assert.equal(placedOf(await place([gpuNodes(4), work, asking("c", 4)], options)), "a-0 c-0 b-0 c-1");
  });

  test("by the dominant resource", async () => {
    const hungry = pod("a-cpus", { ...joining("a"), wants: { cpu: 64 }, nodeName: "n0" });
    const input = [gpuNodes(1, 8), hungry, asking("a", 8), asking("b", 7)];
    assert.match(placedOf(await place(input, teams(team("a"), team("b")))), /^(b-\d ){7}a-0$/);
  });

  test("to a queue whose larger work was refused, at no loss", async () => {
    const huge = pod("huge", { ...joining("a"), wants: { gpu: 2 } });
    assert.equal(placedOf(await place([gpuNodes(4), huge, work], teams(team("a"), team("b")))), "b-0 a-0 a-1 b-1");
  });

  test("as explain says", async () => {
    const options = teams(team("a"), team("b"));
    const told = await Promise.all(["b-1", "a-2"].map((name) => explain(name, [gpuNodes(4), work], options)));
    assert.deepEqual(
      told.map(({ turn, verdict }) => [turn, verdict]),
      [
        [4, "placed"],
        [5, "queued"],
      ],
    );
  });
});

describe("with evictions", () => {
  const since = (minute) => ({ status: { phase: "Running", startTime: `2026-06-01T00:${minute}:00Z` } });
  const full = runningOn("b", [0, 1, 2, 3]);
  const kueue = (preemption) => [
    ANY,
    clusterQueue("a", 2, { ...inCohort, preemption }),
    clusterQueue("b", 2, inCohort),
  ];
  const CASES = [
    ["a guarantee comes back", 2, [full], teams(team("a", { guarantee: 2 }), team("b", { guarantee: 2 }))],
    ["shares even out, and no further", 2, [full], teams(team("a"), team("b"))],
    ["by weight", 3, [full], teams(team("a", { weight: 3 }), team("b"))],
    ["nobody loses a guarantee", 1, [full], teams(team("a", { priority: 9 }), team("b", { guarantee: 3 }))],
    ["a queue of higher priority keeps what it borrows", 0, [full], teams(team("a"), team("b", { priority: 1 }))],
    ["Kueue takes nothing by default", 0, [full, kueue()]],
    ["Kueue reclaims where it is told to", 2, [full, kueue({ reclaimWithinCohort: "Any" })]],
    ["but then only from lower priorities", 0, [full, kueue({ reclaimWithinCohort: "LowerPriority" })]],
    [
      "Volcano spares a queue that is not reclaimable",
      0,
      [full, volcanoQueue("a", {}), volcanoQueue("b", { reclaimable: false })],
    ],
    [
      "KAI spares non-preemptible work",
      0,
      [runningOn("b", [0, 1, 2, 3], { priority: 100 }), kaiQueue("a", { quota: 4 }), kaiQueue("b")],
    ],
    ["pods in no queue stay", 0, [full], teams(team("a", { guarantee: 3 }))],
    [
      "unless a setting says otherwise",
      3,
      [full],
      { queues: { teams: [team("a", { guarantee: 3 })], reclaimUnqueued: true } },
    ],
    [
      "which serves an ElasticQuota too",
      3,
      [runningOn("b", [0, 1, 2, 3], { namespace: "free" }), quota("default", { gpu: 3 })],
      { queues: { reclaimUnqueued: true } },
    ],
    [
      "and spares kube-system",
      0,
      [runningOn("b", [0, 1, 2, 3], { namespace: "kube-system" }), quota("default", { gpu: 3 })],
      { queues: { reclaimUnqueued: true } },
    ],
    [
      "a minimum runtime protects the young",
      1,
      [runningOn("b", [0], since(10)), runningOn("b", [1, 2, 3], since(30))],
      teams(team("a"), team("b", { minRuntime: "15m" })),
    ],
    [
      "also one that a KAI parent states",
      0,
      [
        runningOn("b", [0, 1, 2, 3], since(10)),
        kaiQueue("a", { quota: 4 }),
        kaiQueue("p", { reclaimMinRuntime: "1h0m0s" }),
        kaiQueue("b", { parentQueue: "p" }),
      ],
    ],
  ];
  for (const [name, wanted, objects, options] of CASES)
    test(name, async () => {
      const { evictions, placements } = await place([gpuNodes(4), objects, asking("a", 4)], {
        ...options,
        preempt: true,
      });
      assert.deepEqual([evictions.length, placements.length], [wanted, wanted]);
    });

  test("the queue furthest above its share gives first, though another's pods are cheaper", async () => {
    const running = [runningOn("b", [0, 1, 2], { priority: 50 }), runningOn("c", [3, 4])];
    const options = { ...teams(team("a", { guarantee: 1 }), team("b"), team("c")), preempt: true };
    assert.match(evictedOf(await place([gpuNodes(5), running, asking("a", 1)], options)), /^b-on-\d$/);
  });

  test("small work does not bring down a gang whose queue would then be the one behind", async () => {
    const [group, ...members] = gang("g", 4, joining("b"));
    const running = members.map((one, index) => ({ ...one, spec: { ...one.spec, nodeName: `n${index}` } }));
    const options = { ...teams(team("a"), team("b")), preempt: true };
    assert.equal(evictedOf(await place([gpuNodes(4), group, running, asking("a", 1)], options)), "");
  });

  test("work at its ceiling takes from lower priorities of its own queue", async () => {
    const input = [gpuNodes(3), runningOn("a", [0]), runningOn("b", [1]), asking("a", 1, { priority: 5 })];
    const options = { ...teams(team("a", { ceiling: 1 }), team("b")), preempt: true };
    assert.equal(evictedOf(await place(input, options)), "a-on-0");
  });
});

describe("under Kueue", () => {
  const queued = (name, count, fields, metadata) => {
    const made = job(name, count, fields);
    return { ...made, metadata: { ...made.metadata, labels: { [q.KUEUE_QUEUE]: "a" }, ...metadata } };
  };
  const nodes = ["x", "y"].map((model) => node(model, { has: { gpu: 8 }, labels: { model } }));
  const flavors = (x, y, spec) => [
    ["x", "y"].map((model) => flavor(model, { model })),
    clusterQueue("a", 0, { flavors: { x: { nominalQuota: x }, y: { nominalQuota: y } }, ...spec }),
  ];

  test("work takes the first flavor that has quota", async () => {
    const result = await place([
      nodes,
      flavors(2, 2),
      queued("one", 1),
      queued("two", 2),
      queued("three", 1),
      queued("four", 1),
    ]);
    assert.deepEqual(nodesOf(result), { "one-0": "x", "two-0": "y", "two-1": "y", "three-0": "x", "four-0": null });
  });

  test("a running pod counts against the flavor of its node", async () => {
    const running = pod("old", { ...joining("a"), nodeName: "y" });
    assert.deepEqual(nodesOf(await place([nodes, flavors(0, 1), running, queued("w", 1)])), { "w-0": null });
  });

  test("admitted work is charged once, before anything is judged, and is not judged itself", async () => {
    const admitted = queued("in", 3, {}, { uid: "1" });
    for (const [nominal, wanted] of [
      [1, "in-0 in-1 in-2"],
      [3, "in-0 in-1 in-2"],
      [4, "early-0 in-0 in-1 in-2"],
      [5, "early-0 in-0 in-1 in-2 late-0"],
    ]) {
      const input = [gpuNodes(1, 8), ANY, clusterQueue("a", nominal), queued("early", 1), admitted, queued("late", 1)];
      assert.equal(
        placedOf(await place(input, teams(team("t", { namespaces: ["default"], selector: {}, ceiling: 0 })))),
        wanted,
      );
    }
  });

  test("a StrictFIFO queue lets nothing pass its head", async () => {
    const input = (spec) => [gpuNodes(1, 8), ANY, clusterQueue("a", 2, spec), queued("big", 3), queued("small", 1)];
    assert.equal(placedOf(await place(input())), "small-0");
    const { unplaced } = await place(input({ queueingStrategy: "StrictFIFO" }));
    assert.match(unplaced.at(-1).message, /StrictFIFO, and default\/big waits ahead of it/);
  });

  test("a LocalQueue named default takes work that names none", async () =>
    assert.equal(placedOf(await place([gpuNodes(2), ANY, clusterQueue("default", 1), job("w", 2)])), "w-0"));

  test("a cluster's suspended Jobs are listed, and its others are not", () => {
    const inventory = new Inventory();
    inventory.add(JSON.parse(JSON.stringify([gpuNodes(1), ANY, clusterQueue("a", 1)])));
    for (const [name, suspend] of [
      ["held", true],
      ["going", false],
    ])
      inventory.addListed(liveJobKind, queued(name, 1, { spec: { suspend } }, { uid: name }));
    assert.deepEqual(
      backlogOf(viewOf(inventory, {}), inventory.warnings).queue.map(({ gang }) => gang.id),
      ["default/held"],
    );
  });
});

describe("the list of queues", () => {
  const born = (minute) => ({ metadata: { creationTimestamp: `2026-06-01T00:${minute}:00Z` } });
  const objects = [gpuNodes(4), runningOn("a", [0, 1, 2]), asking("a", 1, born(10)), asking("b", 1, born(15))].flat();
  const tree = [
    team("p", { ceiling: 9 }),
    team("a", { parent: "p", guarantee: 1, weight: 2 }),
    team("b", { parent: "p" }),
  ];

  test("has the tree, and the waiting work in its order", async () => {
    const { queues, waiting, open } = await listQueues({ objects }, teams(...tree));
    assert.deepEqual(
      queues.map(({ queue, parent, share, waiting }) => [queue, parent, share, waiting]),
      [
        ["Team p", undefined, 0.5, 2],
        ["Team a", "Team p", 0.25, 1],
        ["Team b", "Team p", 0, 1],
      ],
    );
    assert.deepEqual(queues[1].resources, [{ resource: GPU, used: 3, guarantee: 1, neverLent: 0 }]);
    assert.deepEqual(
      waiting.map(({ name, ageSeconds, reason }) => [name, ageSeconds, reason]),
      [
        ["default/b-0", 0, "starts"],
        ["default/a-0", 300, "cannot-fit"],
      ],
    );
    assert.match(open.join("\n"), /another scheduler .* in default.*gateEveryPod.*\n.*reclaimUnqueued/);
  });

  test("shows no way around that is closed", async () => {
    const queues = { teams: tree, gateEveryPod: true, reclaimUnqueued: true };
    assert.deepEqual((await listQueues({ objects }, { queues })).open, []);
  });
});

describe("bad input", () => {
  const SETTINGS = [
    [{ team: [] }, /queues.team: unknown field/],
    [{ sources: ["slurm"] }, /queues.sources\[0\]: expected one of/],
    [{ halfLife: "soon" }, /queues.halfLife: expected a duration/],
    [{ teams: [team("a"), team("a")] }, /teams\[1\].name: there is a team a already/],
    [{ teams: [team("a", { parent: "b" })] }, /teams\[0\].parent: expected the name of a team/],
    [{ teams: [team("a", { parent: "a" })] }, /leads in a circle/],
    [{ teams: [team("a", { guarantee: 2, ceiling: 1 })] }, /ceiling.*less than the guarantee/],
    [{ teams: [team("a", { weight: -1 })] }, /weight: expected a number from 0/],
  ];
  for (const [queues, wanted] of SETTINGS)
    test(`is named: ${wanted.source}`, () => assert.rejects(place(gpuNodes(1), { queues }), wanted));

  test("in a ring of parents draws a warning, and each queue still counts", async () => {
    const ring = range(2, (index) => kaiQueue("ab"[index], { parentQueue: "ba"[index], limit: 1 }));
    const result = await place([gpuNodes(2), ring, asking("a", 2)]);
    assert.equal(placedOf(result), "a-0");
    assert.match(result.warnings.join(), /no parent limits.*KAI Queue a/);
  });
});
