import assert from "node:assert/strict";
import { test } from "node:test";
import { loadOf, nodesOf, place } from "./support/engine.js";
import {
  burstable,
  container,
  gang,
  HOST,
  inGroup,
  node,
  object,
  pod,
  podGroup,
  pods,
  sidecar,
} from "./support/objects.js";

const ZONE = "topology.kubernetes.io/zone";
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";
const wants = { cpu: 1 };
const runtime = object("node.k8s.io/v1", "RuntimeClass", "vm", {
  overhead: { podFixed: { cpu: 2 } },
  scheduling: { nodeSelector: { [HOST]: "n" } },
});

const requests = [
  { name: "containers add up", cpus: 5, containers: [burstable("a", { cpu: 2 }), burstable("b", { cpu: 3 })] },
  { name: "a limit stands in for a missing request", cpus: 3, wants: { cpu: 3 } },
  {
    name: "the largest init container counts, not their sum",
    cpus: 4,
    wants,
    initContainers: [container("a", { cpu: 4 }), container("b", { cpu: 3 })],
  },
  {
    name: "a sidecar runs beside later init containers",
    cpus: 6,
    wants,
    initContainers: [sidecar("s", { cpu: 2 }), container("i", { cpu: 4 })],
  },
  {
    name: "but not beside earlier ones",
    cpus: 4,
    wants,
    initContainers: [container("i", { cpu: 4 }), sidecar("s", { cpu: 2 })],
  },
  { name: "overhead is added", cpus: 3, wants, overhead: { cpu: 2 } },
  { name: "a RuntimeClass brings its overhead", cpus: 3, wants, runtimeClassName: "vm" },
  { name: "but not twice", cpus: 3, wants, runtimeClassName: "vm", overhead: { cpu: 2 } },
  { name: "a pod-level request replaces the containers'", cpus: 4, wants, resources: { requests: { cpu: 4 } } },
  { name: "a pod-level limit counts if no container asks", cpus: 4, wants: {}, resources: { limits: { cpu: 4 } } },
  { name: "and not if one does", cpus: 1, wants, resources: { limits: { cpu: 4 } } },
];
for (const { name, cpus, ...fields } of requests) {
  test(`requests: ${name}`, async () => {
    const fitsOn = async (cpu) =>
      (await place([node("n", { has: { cpu } }), runtime, pod("p", fields)])).placements.length === 1;
    assert.deepEqual([await fitsOn(cpus), await fitsOn(`${cpus * 1000 - 1}m`)], [true, false]);
  });
}

const taint = (effect, value = "ml") => ({ spec: { taints: [{ key: "team", value, effect }] } });
const nodeAffinity = (...nodeSelectorTerms) => ({ affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } } });
const expression = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const port = (hostPort, more) => ({
  containers: [container("main", wants, { ports: [{ containerPort: 80, hostPort, ...more }] })],
});
const web = { labels: { app: "web" } };
const term = (topologyKey, more) => ({ labelSelector: { matchLabels: web.labels }, topologyKey, ...more });
const near = (...terms) => ({ affinity: { podAffinity: { [REQUIRED]: terms } } });
const apart = (...terms) => ({ affinity: { podAntiAffinity: { [REQUIRED]: terms } } });
const spread = (key, more) => ({
  topologySpreadConstraints: [{ ...term(key), maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...more }],
});
const MISMATCH = "node(s) didn't match Pod's node affinity/selector";
const NO_PORT = "node(s) didn't have free ports for the requested pod ports";

const filters = [
  { name: "no pod slot", on: { has: { pods: 1 } }, resident: {}, refusal: "Too many pods" },
  { name: "a finished pod holds nothing", on: { has: { pods: 1 } }, resident: { status: { phase: "Succeeded" } } },
  {
    name: "a terminating pod still holds",
    on: { has: { cpu: 1 } },
    resident: { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } },
    refusal: "Insufficient cpu",
  },
  {
    name: "a pod being shrunk holds its old size",
    on: { has: { cpu: 4 } },
    resident: { status: { containerStatuses: [{ name: "main", allocatedResources: { cpu: 4 } }] } },
    refusal: "Insufficient cpu",
  },
  { name: "zero of a resource that the node lacks", pod: { wants: { gpu: 0 } } },
  {
    name: "50E does not wrap round",
    on: { has: { memory: "1Ei" } },
    pod: { wants: { memory: "50E" } },
    refusal: "Insufficient memory",
  },
  { name: "a cordon", on: { spec: { unschedulable: true } }, refusal: "node(s) were unschedulable" },
  { name: "a tolerated cordon", on: { spec: { unschedulable: true } }, pod: { tolerations: [{ operator: "Exists" }] } },
  {
    name: "a node that is down, whatever is tolerated",
    on: { conditions: [{ type: "Ready", status: "Unknown" }] },
    pod: { tolerations: [{ operator: "Exists" }] },
    refusal: "node(s) were not ready",
  },
  {
    name: "a taint of another value",
    on: taint("NoSchedule"),
    pod: { tolerations: [{ key: "team", value: "web" }] },
    refusal: "node(s) had untolerated taint {team: ml}",
  },
  {
    name: "a taint of another effect",
    on: taint("NoExecute"),
    pod: { tolerations: [{ key: "team", operator: "Exists", effect: "NoSchedule" }] },
    refusal: "node(s) had untolerated taint {team: ml}",
  },
  { name: "PreferNoSchedule", on: taint("PreferNoSchedule") },
  { name: "a node selector", pod: { nodeSelector: { pool: "gpu" } }, refusal: MISMATCH },
  {
    name: "a label named like a property of every object",
    pod: nodeAffinity(expression("constructor", "Exists")),
    refusal: MISMATCH,
  },
  {
    name: "one of two terms",
    on: { labels: { gen: "5" } },
    pod: nodeAffinity(expression("gen", "Lt", "5"), expression("gen", "Gt", "4")),
  },
  { name: "NotIn on a missing label", pod: nodeAffinity(expression("pool", "NotIn", "gpu")) },
  { name: "an empty term", pod: nodeAffinity({}), refusal: MISMATCH },
  {
    name: "another node's name",
    pod: nodeAffinity({ matchFields: [{ key: "metadata.name", operator: "In", values: ["m"] }] }),
    refusal: MISMATCH,
  },
  { name: "a port in use", resident: port(80), pod: port(80, { hostIP: "10.0.0.1" }), refusal: NO_PORT },
  {
    name: "that port on another address",
    resident: port(80, { hostIP: "10.0.0.2" }),
    pod: port(80, { hostIP: "10.0.0.1" }),
  },
  { name: "that port for another protocol", resident: port(80), pod: port(80, { protocol: "UDP" }) },
  {
    name: "a container port on the host network",
    resident: port(80),
    pod: { ...port(undefined), hostNetwork: true },
    refusal: NO_PORT,
  },
  {
    name: "affinity for a pod that is not there",
    pod: near(term(HOST)),
    refusal: "node(s) didn't match pod affinity rules",
  },
  { name: "affinity of the first pod for its own kind", pod: { ...web, ...near(term(HOST)) } },
  {
    name: "anti-affinity",
    resident: web,
    pod: apart(term(HOST)),
    refusal: "node(s) didn't match pod anti-affinity rules",
  },
  { name: "anti-affinity stops at the namespace", resident: { ...web, namespace: "other" }, pod: apart(term(HOST)) },
  {
    name: "unless it selects namespaces",
    resident: { ...web, namespace: "other" },
    pod: apart(term(HOST, { namespaceSelector: {} })),
    refusal: "node(s) didn't match pod anti-affinity rules",
  },
  {
    name: "matchLabelKeys",
    resident: { labels: { app: "web", rev: "1" } },
    pod: { labels: { rev: "2" }, ...apart(term(HOST, { matchLabelKeys: ["rev"] })) },
  },
  {
    name: "a resident's anti-affinity",
    resident: apart(term(HOST)),
    pod: web,
    refusal: "node(s) didn't satisfy existing pods anti-affinity rules",
  },
  {
    name: "spread over a label that the node lacks",
    pod: spread(ZONE),
    refusal: "node(s) didn't match pod topology spread constraints (missing required label)",
  },
  {
    name: "spread over too few domains",
    resident: web,
    pod: { ...web, ...spread(HOST, { minDomains: 2 }) },
    refusal: "node(s) didn't match pod topology spread constraints",
  },
];
for (const { name, on, resident, pod: fields, refusal } of filters) {
  test(`${name}: ${refusal ? "refused" : "placed"}`, async () => {
    const { unplaced } = await place([
      node("n", on),
      resident ? pod("old", { wants, nodeName: "n", ...resident }) : [],
      pod("p", { wants, ...fields }),
    ]);
    assert.equal(unplaced[0]?.message, refusal && `0/1 nodes are available: 1 ${refusal}.`);
  });
}

test("a refusal counts the nodes for each cause, the commonest first", async () => {
  const nodes = [node("a"), node("b", { has: { cpu: 1 } }), node("c", { has: { gpu: 8 }, ...taint("NoSchedule") })];
  const { unplaced } = await place([nodes, pod("p", { wants: { cpu: 2, gpu: 1 } })]);
  assert.equal(
    unplaced[0].message,
    "0/3 nodes are available: 2 Insufficient nvidia.com/gpu, 1 Insufficient cpu, 1 node(s) had untolerated taint {team: ml}.",
  );
});

const preferences = [
  { name: "with none, the fuller node wins", want: "a" },
  {
    name: "preferred node affinity",
    pod: { affinity: { nodeAffinity: { [PREFERRED]: [{ weight: 1, preference: expression(HOST, "In", "b") }] } } },
    want: "b",
  },
  { name: "PreferNoSchedule", a: taint("PreferNoSchedule"), want: "b" },
  {
    name: "preferred anti-affinity",
    pod: { affinity: { podAntiAffinity: { [PREFERRED]: [{ weight: 1, podAffinityTerm: term(HOST) }] } } },
    want: "b",
  },
  { name: "ScheduleAnyway", pod: spread(HOST, { whenUnsatisfiable: "ScheduleAnyway" }), want: "b" },
];
for (const { name, a, pod: fields, want } of preferences) {
  test(`preferences outrank the strategy: ${name}`, async () => {
    const cluster = [node("a", a), node("b"), pod("old", { wants, nodeName: "a", ...web })];
    assert.equal(nodesOf(await place([cluster, pod("p", { wants, ...fields })])).p, want);
    assert.deepEqual(loadOf(await place([cluster, gang("g", 2, { wants, ...fields })])), { [want]: 2 });
  });
}

const zoned = Object.entries({ a1: 2, a2: 2, b1: 3, c1: 1 }).map(([name, cpu]) =>
  node(name, { has: { cpu }, labels: { [ZONE]: name[0] } }),
);

test("a gang that is one to a zone is proved not to fit in too few zones", async () => {
  const { unplaced } = await place([zoned, gang("g", 4, { wants, ...web, ...apart(term(ZONE)) })]);
  assert.equal(unplaced[0].code, "cannot-fit");
  assert.match(unplaced[0].message, /needs 4 pods, and the cluster has room for 3/);
});

test("a gang with affinity for itself finds the one zone that holds it", async () => {
  assert.deepEqual(
    loadOf(await place([zoned, gang("g", 4, { wants, ...web, ...near(term(ZONE)) })], { levels: [HOST] })),
    { a1: 2, a2: 2 },
  );
});

test("workers that want to be near their leader are bound after it, and it goes where they fit", async () => {
  const members = [
    pods("worker", 3, { wants, labels: inGroup("g"), ...near(term(ZONE)) }),
    pod("leader", { wants, labels: { ...inGroup("g"), ...web.labels } }),
  ];
  const result = await place([zoned, podGroup("g", 4), members], { levels: [HOST] });
  assert.equal(result.placements[0].pod, "default/leader");
  assert.deepEqual(loadOf(result), { a1: 2, a2: 2 });
});

const priorityClass = (name, value, globalDefault) =>
  object("scheduling.k8s.io/v1", "PriorityClass", name, { value, globalDefault });
const created = (second) => ({ metadata: { creationTimestamp: `2026-01-01T00:00:0${second}Z` } });

test("work is taken by priority, then age, then input order", async () => {
  const queue = [
    pod("low", { priority: 4 }),
    pod("new"),
    pod("newer"),
    pod("young", created(2)),
    pod("old", created(1)),
    pod("high", { priorityClassName: "high" }),
  ];
  const { placements } = await place([
    node("n", { has: { gpu: 8 } }),
    queue,
    priorityClass("high", 9),
    priorityClass("usual", 5, true),
  ]);
  assert.deepEqual(
    placements.map(({ pod }) => pod.slice("default/".length)),
    ["high", "old", "young", "new", "newer", "low"],
  );
});

const unjudged = [
  [
    { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] },
    /persistent volume claims of: default\/p/,
  ],
  [{ resourceClaims: [{ name: "gpu", resourceClaimName: "gpu" }] }, /DRA resource claims of: default\/p/],
  [{ runtimeClassName: "absent" }, /RuntimeClass absent is not in the input/],
  [{ priorityClassName: "absent" }, /PriorityClass absent is not in the input/],
  [{ nodeName: "gone" }, /Bound to a node that is not in the input: default\/p \(gone\)/],
];
for (const [fields, warning] of unjudged) {
  test(`what cannot be judged is named in a warning: ${Object.keys(fields)}`, async () => {
    assert.match((await place([node("n"), pod("p", { wants, ...fields })])).warnings.join("\n"), warning);
  });
}
