// The chart from install to uninstall, on the oldest Kubernetes that it claims. KUBERNETES=1.33 tries another.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { matches, selectorOf } from "../../dist/model/selector.js";
import { gang, job, node, object, pod, podGroup, quota, RACK, zoneReport } from "../support/objects.js";
import { BIN, eventually } from "../support/service.js";
import { ControlPlane, program } from "./control-plane.js";
import { CHART, Release } from "./release.js";

const [, OLDEST] = /kubeVersion: ">=(\d+\.\d+)/.exec(readFileSync(`${CHART}/Chart.yaml`, "utf8"));
const GATE = { name: "topofit.io/placement" };
const plane = new ControlPlane(process.env.KUBERNETES ?? OLDEST);
const release = new Release(plane);
const definitions = () => plane.list(object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "any"));
const podsOf = async (prefix) =>
  (await plane.list(pod("any"))).filter(({ metadata }) => metadata.name.startsWith(prefix));
/** Without their status, which the API server is still writing when they are first read. */
const foreignDefinitions = async () =>
  (await definitions())
    .filter(({ spec }) => ["PodGroup", "NodeResourceTopology"].includes(spec.names.kind))
    .map(({ metadata: { uid, generation, labels, annotations }, spec }) => ({
      uid,
      generation,
      labels,
      annotations,
      spec,
    }));
let others;

const areBound = (prefix, count) =>
  eventually(
    async () => assert.equal((await podsOf(prefix)).filter(({ spec }) => spec.nodeName).length, count),
    90_000,
  );

before(async () => {
  await plane.start();
  for (const example of [podGroup("any", 1), zoneReport("any", [])]) await plane.define(example);
  others = await foreignDefinitions();
  await release.install({ operator: { workloads: true } });
  plane.runControllers();
  plane.runScheduler("kube-scheduler", {}, program("kube-scheduler", plane.release));
  await plane.create(node("n", { has: { gpu: 8 }, labels: { [RACK]: "a" } }));
  await release.launch("scheduler");
  for (const component of ["service", "operator"]) await release.start(component);
  await release.isTrusted([job("any", 1, { required: RACK })]);
});
after(() => plane.stop());

test("other projects' definitions are left as they were, and the missing ones are added", async () => {
  assert.match((await plane.request("GET", "/version")).gitVersion, new RegExp(`^v${plane.release}\\.`));
  assert.deepEqual(await foreignDefinitions(), others);
  await plane.create(quota("kube-public"));
});

test("the chart's scheduler binds a gang", async () => {
  await plane.create(gang("plugin", 2, { schedulerName: "topofit" }));
  await areBound("plugin", 2).catch((error) =>
    assert.fail(`${error.message}\n${release.logOf("scheduler").slice(-3000)}`),
  );
  assert.doesNotMatch(release.logOf("scheduler"), /forbidden/);
});

test("a gated Job is bound", async () => {
  await plane.create(job("gated", 2, { required: RACK }));
  await areBound("gated", 2);
});

test("each component's replicas are spread, and have a budget of their own", async () => {
  const budgets = await plane.list(object("policy/v1", "PodDisruptionBudget", "any"));
  const deployments = await plane.list(object("apps/v1", "Deployment", "any"));
  assert.equal(deployments.length, 3);
  for (const { metadata, spec } of deployments.map(({ spec }) => spec.template)) {
    const selects = ({ matchLabels }) => matches(selectorOf(matchLabels), metadata.labels);
    const own = budgets.filter((budget) => selects(budget.spec.selector));
    assert.deepEqual(
      own.map((budget) => budget.spec.maxUnavailable),
      [1],
    );
    assert.ok(spec.topologySpreadConstraints.some(({ labelSelector }) => selects(labelSelector)));
  }
});

test("an uninstall lifts topofit's gates, finalizers and suspensions and nobody else's, and names what it leaves", async () => {
  const otherGate = { name: "example.com/other" };
  const { template } = job("any", 1, { schedulingGates: [GATE] }).spec;
  const labels = { app: "web" };
  const [web, nightly, theirs, requeued, set] = [
    object("apps/v1", "Deployment", "web", {
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { ...template.spec, restartPolicy: "Always" } },
      },
    }),
    object("batch/v1", "CronJob", "nightly", { spec: { schedule: "@yearly", jobTemplate: { spec: { template } } } }),
    job("theirs", 1, { spec: { suspend: true } }),
    job("requeued", 1, { spec: { suspend: true } }),
    object("grove.io/v1alpha1", "PodCliqueSet", "set", {
      spec: {
        replicas: 1,
        template: {
          cliques: [
            {
              name: "worker",
              spec: {
                roleName: "worker",
                replicas: 1,
                podSpec: {
                  containers: [{ name: "main", image: "app", resources: { limits: { "nvidia.com/gpu": 16 } } }],
                },
              },
            },
          ],
        },
      },
    }),
  ];
  await eventually(() => plane.create(set));
  await plane.create(
    web,
    nightly,
    theirs,
    job("large", 9, { required: RACK }),
    pod("held", { schedulingGates: [GATE, otherGate] }),
  );
  await eventually(async () => {
    assert.deepEqual([(await podsOf("large")).length, (await podsOf("set")).length], [9, 1]);
    assert.equal((await release.get(set)).metadata.finalizers.length, 1);
  });
  for (const component of ["operator", "service", "scheduler"]) await plane.kill(component);
  // As an operator leaves a Job whose preempted pods have yet to go.
  await plane.create({ ...requeued, metadata: { ...requeued.metadata, annotations: { "topofit.io/requeued": "{}" } } });

  const { stderr } = await release.uninstall();
  const gates = (await podsOf("")).flatMap(({ spec }) => spec.schedulingGates ?? []);
  assert.deepEqual(gates, [otherGate]);
  assert.equal((await release.get(set)).metadata.finalizers, undefined);
  assert.deepEqual(
    [(await release.get(requeued)).spec.suspend, (await release.get(theirs)).spec.suspend],
    [false, true],
  );
  assert.equal((await release.get(nightly)).spec.jobTemplate.spec.template.spec.schedulingGates, undefined);
  assert.deepEqual((await release.get(web)).spec.template.spec.schedulingGates, [GATE]);
  assert.deepEqual(stderr.match(/\w+ default\/\w+(?= will make gated pods)/g).sort(), [
    "Deployment default/web",
    "Job default/gated",
    "Job default/large",
  ]);
  assert.equal(stderr.trim().split("\n").length, 3, stderr);

  await promisify(execFile)(process.execPath, [
    BIN,
    "clean-up",
    "--restart-workloads",
    `--kubeconfig=${plane.kubeconfig(plane.port)}`,
  ]);
  assert.equal((await release.get(web)).spec.template.spec.schedulingGates, undefined);
  assert.deepEqual(await foreignDefinitions(), others);
  assert.equal((await plane.list(quota("any"))).length, 1);
  const roles = await plane.list(object("rbac.authorization.k8s.io/v1", "ClusterRole", "any"));
  assert.deepEqual(
    roles.filter(({ metadata }) => metadata.name.includes("topofit")),
    [],
  );
});
