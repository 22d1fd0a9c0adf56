// Gangs that need no PodGroup: those of Job.spec.scheduling, Koordinator and Volcano, and JobSet's exclusive Jobs.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { explain, nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { GATE, inGroup, job, node, object, pod, podGroup, pods, RACK, racks, replicated } from "./support/objects.js";

const cluster = racks({ x: { a: [1], b: [1, 1] } });
const racksIn = ({ placements }) =>
  placements
    .map(({ node }) => node[2])
    .sort()
    .join("");
const annotated = (workload, annotations) => ({ ...workload, metadata: { ...workload.metadata, annotations } });

describe("Job.spec.scheduling", () => {
  const inRack = { schedulingConstraints: { topology: [{ key: RACK }] } };
  const CASES = [
    ["needs the whole parallelism by default", 4, { schedulingPolicy: { gang: {} } }, ""],
    ["or its minCount", 4, { schedulingPolicy: { gang: { minCount: 3 } } }, "abb"],
    ["keeps a gang in one domain", 2, { schedulingPolicy: { gang: {} }, ...inRack }, "bb"],
    ["or waiting", 3, { schedulingPolicy: { gang: {} }, ...inRack }, ""],
    ["has no minimum under the basic policy", 4, { schedulingPolicy: { basic: {} } }, "abb"],
    ["which still keeps to one domain", 4, { schedulingPolicy: { basic: {} }, ...inRack }, "bb"],
  ];
  for (const [name, size, scheduling, wanted] of CASES) {
    test(name, async () => {
      const workload = job("j", size, { spec: { scheduling } });
      assert.equal(racksIn(await place([cluster, workload])), wanted);
      const { reserve } = await serviceOn([cluster, workload]);
      const made = pods("j", size, { ...GATE, metadata: { ownerReferences: [{ kind: "Job", name: "j" }] } });
      assert.equal(racksIn(await reserve(made)), wanted);
    });
  }
});

describe("Koordinator's annotations", () => {
  const PREFIX = "gang.scheduling.koordinator.sh/";
  const gang = (name, size, minimum, { groups, ...fields } = {}) =>
    pods(name, size, {
      ...fields,
      annotations: {
        [`${PREFIX}name`]: name,
        [`${PREFIX}min-available`]: minimum && String(minimum),
        [`${PREFIX}groups`]: typeof groups === "string" ? groups : JSON.stringify(groups),
      },
    });
  const both = { groups: ["default/a", "default/b"] };
  const across = { groups: ["default/a", "other/b"] };
  const CASES = [
    ["start a gang that has its minimum", [gang("a", 4, 3)], 3],
    ["and not one that lacks room", [gang("a", 4, 4)], 0],
    ["or pods", [gang("a", 2, 3)], 0],
    ["or a minimum", [gang("a", 2)], 0],
    ["start a group of gangs together", [gang("a", 1, 1, both), gang("b", 3, 2, both)], 3],
    ["or not at all", [gang("a", 1, 1, both), gang("b", 3, 3, both)], 0],
    ["across namespaces too", [gang("a", 1, 1, across), gang("b", 3, 3, { ...across, namespace: "other" })], 0],
    ["wait for a gang of the group that has no pod", [gang("a", 1, 1, both)], 0],
    ["do not hold up a gang that is only named by another", [gang("a", 4, 4, both), gang("b", 2, 2)], 2],
    ["refuse groups that are no list", [gang("a", 1, 1, { groups: "default/a" })], 0],
  ];
  for (const [name, gangs, placed] of CASES) {
    test(name, async () => {
      assert.equal((await place([cluster, gangs])).placements.length, placed);
      const { reserve } = await serviceOn([cluster, gangs]);
      const answer = await reserve(gangs.at(-1)[0], { withSiblings: true });
      assert.equal(answer.placements.length, placed);
    });
  }

  test("yield to a coscheduling label", async () => {
    const objects = [cluster, podGroup("g", 1), gang("a", 4, 4, { labels: inGroup("g") })];
    assert.equal((await place(objects)).placements.length, 3);
  });

  test("let each gang of a group be explained by its name", async () => {
    const { verdict } = await explain("b", [cluster, gang("a", 1, 1, both), gang("b", 3, 3, both)]);
    assert.equal(verdict, "never-fits");
  });
});

describe("Volcano's group-min-member", () => {
  const volcano = { schedulerName: "volcano" };
  const needing = (count, workload) => annotated(workload, { "scheduling.volcano.sh/group-min-member": String(count) });
  const done = { ...job("w", 4, { ...volcano, spec: { completions: 5 } }), status: { succeeded: 1 } };
  const CASES = [
    ["holds a Deployment back", needing(4, replicated("Deployment", "w", 4, volcano)), 0],
    ["and a StatefulSet", needing(4, replicated("StatefulSet", "w", 4, volcano)), 0],
    ["and a Job", needing(4, job("w", 4, volcano)), 0],
    ["lets further replicas wait", needing(2, replicated("Deployment", "w", 4, volcano)), 3],
    ["may be more than there will ever be", needing(3, replicated("Deployment", "w", 2, volcano)), 0],
    ["counts pods that have succeeded", needing(4, done), 3],
    ["is ignored by other schedulers", needing(4, job("w", 4)), 3, /not for the scheduler volcano/],
    ["is ignored if it is no number", needing("all", job("w", 4, volcano)), 3, /not a count/],
  ];
  for (const [name, workload, placed, warning = /^$/] of CASES) {
    test(name, async () => {
      const { placements, warnings } = await place([cluster, workload]);
      assert.equal(placements.length, placed);
      assert.match(warnings.join(), warning);
    });
  }

  test("counts the running pods, which Volcano has put in a PodGroup of its making", async () => {
    const annotations = { "scheduling.k8s.io/group-name": "podgroup-3f9a" };
    const running = pod("w-old", { annotations, labels: { app: "w" }, nodeName: "x-a-0" });
    const result = await place([cluster, running, needing(2, replicated("Deployment", "w", 4, volcano))]);
    assert.equal(racksIn(result), "bb");
  });
});

describe("JobSet's exclusive-topology", () => {
  const EXCLUSIVE = { "alpha.jobset.sigs.k8s.io/exclusive-topology": RACK };
  const BY_LABELS = { ...EXCLUSIVE, "alpha.jobset.sigs.k8s.io/node-selector": "true" };
  const part = (name, { annotations, replicas, ...fields } = {}) => ({
    name,
    replicas,
    template: { metadata: { annotations }, spec: job("any", 1, fields).spec },
  });
  const jobSet = (name, annotations, ...replicatedJobs) =>
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name, { annotations, spec: { replicatedJobs } });
  const sole = (fields) => jobSet("sole", EXCLUSIVE, part("w", fields));
  const plain = (fields) => jobSet("plain", {}, part("w", fields));
  const running = (priority) =>
    pod("old", {
      nodeName: "x-a-0",
      labels: { "jobset.sigs.k8s.io/job-key": "3f9a", "jobset.sigs.k8s.io/priority": priority },
    });
  const mixed = [part("driver"), part("w", { annotations: EXCLUSIVE })];

  const IN_ONE_RACK = [
    ["keeps a later JobSet out", [sole(), plain()], 1],
    ["and one of another namespace", [sole(), { ...plain(), metadata: { name: "sole", namespace: "other" } }], 1],
    ["keeps away from an earlier one", [plain(), sole()], 1],
    ["lets a JobSet of another priority in", [sole({ priority: 5 }), plain()], 2],
    ["even an exclusive one", [sole({ priority: 5 }), jobSet("second", EXCLUSIVE, part("w"))], 2],
    ["lets a plain Job in", [sole(), job("j", 1)], 2],
    ["keeps away from a running pod of its priority", [running("0"), sole()], 0],
    ["also of a negative one", [running("n5"), sole({ priority: -5 })], 0],
    ["joins one of another priority", [running("5"), sole()], 1],
    ["keeps the JobSet's own other Jobs out", [jobSet("mixed", {}, ...mixed)], 0],
    ["in either order", [jobSet("mixed", {}, ...mixed.toReversed())], 0],
  ];
  for (const [name, objects, placed] of IN_ONE_RACK)
    test(name, async () => assert.equal((await place([racks({ x: { a: [8] } }), objects])).placements.length, placed));

  test("finds the JobSet's other Jobs a domain that they may share", async () => {
    const set = jobSet(
      "mixed",
      {},
      part("driver", { replicas: 2 }),
      part("w", { annotations: EXCLUSIVE, replicas: 2 }),
    );
    const nodes = nodesOf(await place([racks({ x: { a: [8], b: [8], c: [8] } }), set]));
    assert.equal(nodes["mixed-driver-0-0"], nodes["mixed-driver-1-0"]);
    assert.deepEqual([...new Set(Object.values(nodes))].sort(), ["x-a-0", "x-b-0", "x-c-0"]);
  });

  const prepared = (name, jobName) =>
    node(name, {
      has: { gpu: 8 },
      labels: { [RACK]: name, "alpha.jobset.sigs.k8s.io/namespaced-job": `default_${jobName}` },
      spec: { taints: [{ key: "alpha.jobset.sigs.k8s.io/no-schedule", value: "true", effect: "NoSchedule" }] },
    });
  const STRATEGIES = [
    ["on the JobSet", jobSet("s", BY_LABELS, part("w", { replicas: 2 }))],
    ["on a replicated job", jobSet("s", {}, part("w", { replicas: 2, annotations: BY_LABELS }))],
  ];
  for (const [where, set] of STRATEGIES) {
    test(`with the node-selector strategy ${where} takes the nodes that are labelled for each Job`, async () => {
      const result = await place([cluster, prepared("p", "s-w-1"), prepared("q", "s-w-0"), set]);
      assert.deepEqual(nodesOf(result), { "s-w-0-0": "q", "s-w-1-0": "p" });
    });
  }
});
