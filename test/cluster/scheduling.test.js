// The plugin as the profile `default-scheduler`. After every test, no pod has been refused and nothing is held.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { load } from "js-yaml";
import {
  BLOCK,
  burstable,
  gang,
  GATE,
  HOST,
  job,
  node,
  object,
  pod,
  podGang,
  pods,
  RACK,
  racks,
  range,
  REQUIRED,
  topology,
} from "../support/objects.js";
import { BIN, metricAt } from "../support/service.js";
import { freePorts } from "./control-plane.js";
import { gpuMachine, Rig } from "./rig.js";

const rig = new Rig();
const { plane } = rig;

const memory = (amount, priorityClassName) => ({
  containers: [burstable("main", { memory: amount })],
  priorityClassName,
});
const aligned = (gpu) => ({ wants: { cpu: 2, memory: "1Gi", gpu } });
const interleaved = (...lists) => range(5).flatMap((index) => lists.flatMap((list) => list[index] ?? []));
const rackOf = (name) => name.replace(/-\d+$/, "");
const placementOf = ({ metadata }) => JSON.parse(metadata.annotations?.["topofit.io/placement"] ?? "null");

test("the situations of the coscheduling plugin", async (t) => {
  await rig.create(object("scheduling.k8s.io/v1", "PriorityClass", "high", { value: 1000 }));
  const a = (fields) => gang("a", 3, { ...memory(50), ...fields });
  const big = (name, fields) => gang(name, 4, { ...memory(100), ...fields });
  const urgent = () => gang("b", 3, memory(50, "high"));
  const needs = (amount) => ({ minResources: { memory: amount } });
  const situations = [
    ["a gang that fits, then one that does not", [a(), big("b")].flat(), "a"],
    ["the same, interleaved", interleaved(a(), big("b")), "a"],
    ["a gang below its minimum, and plain pods", [a({ min: 4 }), pods("plain", 2, memory(100))].flat(), "plain"],
    ["a gang, then one of higher priority", [a(memory(100)), urgent()].flat(), "b"],
    ["the same, interleaved", interleaved(a(memory(100)), urgent()), "b"],
    ["a gang, and plain pods of higher priority", [a(), pods("plain", 3, memory(100, "high"))].flat(), "plain"],
    ["three gangs, interleaved", interleaved(a(), big("b"), big("c")), "a"],
    ["three with minResources", interleaved(a(needs(150)), big("b", needs(400)), big("c", needs(400))), "a"],
    ["two with minResources", interleaved(a(needs(150)), big("b", needs(400))), "a"],
  ];
  for (const [name, objects, winner] of situations) {
    await t.test(name, async () => {
      // The node comes last, so that all compete for it, and have to be woken.
      await rig.create(objects);
      await rig.waits(objects, /nodes are available/);
      await rig.isQuiet();
      await rig.create(node("n", { has: { memory: 300, pods: 32 } }));
      await rig.runs(objects.filter(({ metadata }) => metadata.name.startsWith(winner)));
    });
  }

  await t.test("a finished pod does not count towards the minimum", async () => {
    const [group, done, ...rest] = gang("a", 6, { wants: { cpu: 1 } });
    await rig.create(node("n", { has: { cpu: 6 } }), group, done);
    await plane.update(done, { status: { phase: "Succeeded" } }, "/status");
    await rig.create(rest);
    await rig.waits(rest, /needs 6 pods and has 5/);
  });

  await t.test("a gang that cannot fit does not keep a small one waiting", async () => {
    const [large, small] = [gang("a", 6, { wants: { cpu: 4 } }), gang("b", 1, { wants: { cpu: 2 } })];
    await rig.create([6, 2, 2, 2].map((cpu, index) => node(`n${index}`, { has: { cpu } })));
    await rig.create(large, small);
    await rig.runs(small);
    await rig.waits(large, /Gang default\/a.*Insufficient cpu/);
  });
});

test("a nested Grove PodGang is bound within its constraints", async () => {
  await rig.create(topology());
  for (const rack of ["x-a", "y-a", "y-b"])
    for (const index of range(2))
      await rig.agent.addNode(`${rack}-${index}`, gpuMachine(), { [BLOCK]: rack[0], [RACK]: rack });
  const role = (name, count, gpu, fields) => ({
    name,
    count,
    labels: { "grove.io/podgang": "serve" },
    ...aligned(gpu),
    ...fields,
  });
  const objects = podGang("serve", {
    required: BLOCK,
    roles: [
      role("prefill-leader", 1, 2),
      role("prefill", 3, 4),
      role("decode", 4, 2, { required: HOST }),
      role("router", 1, 1),
    ],
    groups: [{ name: "first", roles: ["prefill-leader", "prefill"], required: RACK }],
  });
  // Grove makes the pods first.
  await rig.create(objects.slice(1));
  await rig.waits(objects, /PodGang default\/serve does not exist/);
  await rig.create(objects[0]);
  const nodes = Object.entries(await rig.runs(objects));
  const domains = (prefix, of) => new Set(nodes.flatMap(([pod, node]) => (pod.startsWith(prefix) ? of(node) : [])));
  assert.deepEqual(
    domains("", (node) => node[0]),
    new Set(["y"]),
  );
  assert.deepEqual([domains("prefill", rackOf).size, domains("decode", String).size], [1, 1]);
  assert.equal(new Set((await rig.pods()).map((pod) => placementOf(pod).plan)).size, 1);
});

test("under a stale report, pods fill both zones and the next waits for room, not for the kubelet's refusal", async () => {
  await rig.agent.addNode("n", gpuMachine());
  rig.agent.lagMs = Infinity;
  const [first, second, third] = [pod("a", aligned(3)), pod("b", aligned(3)), pod("c", aligned(2))];
  await rig.create(first, second, third);
  await rig.runs(first, second);
  await rig.waits([third], /align/);
  await plane.delete(first);
  await rig.runs(second);
  rig.agent.lagMs = 0;
  await rig.runs(second, third);
  const { zones } = [...rig.agent.running.values()].find(({ metadata }) => metadata.name === "c");
  assert.deepEqual(placementOf((await rig.pods()).at(-1)).numa, zones);
});

test("where only one order of arrival works, the kubelet gets that order", async () => {
  // Taken as 1, 1, 3, 3, the last finds no zone.
  const [group, ...members] = gang("g", 4, aligned(1));
  for (const large of members.slice(2)) large.spec.containers[0].resources.limits["nvidia.com/gpu"] = 3;
  await rig.agent.addNode("n", gpuMachine());
  rig.agent.admits = false;
  await rig.create(members, group);
  await rig.eventually(async () => {
    const [{ seats }] = (await rig.service.call("status")).reservations;
    const free = seats.filter(({ bindAfter }) => bindAfter.length === 0).map(({ pod }) => pod.split("/")[1]);
    assert.deepEqual(Object.keys(await rig.nodesOf()), free.sort());
    assert.ok(free.length < 4);
  });
  rig.agent.admits = true;
  await rig.runs(members);
});

test("a crowd of unlike pods and gangs comes and goes without a refusal", async () => {
  const policies = ["single-numa-node", "restricted"];
  for (const index of range(4))
    await rig.agent.addNode(
      `n${index}`,
      gpuMachine({ policy: policies[index % 2], scope: index < 2 ? "pod" : "container" }),
    );
  const work = range(36, (i) =>
    i % 4 ? [pod(`p${i}`, aligned(1 + ((i * 7) % 4)))] : gang(`g${i}`, 3, aligned(1 + (i % 3))),
  );
  await rig.create(work);
  const left = new Set(work.map((objects) => objects.filter(({ kind }) => kind === "Pod")));
  await rig.eventually(async () => {
    const running = new Set([...rig.agent.running.values()].map(({ metadata }) => metadata.name));
    for (const members of left) {
      if (!members.every(({ metadata }) => running.has(metadata.name))) continue;
      left.delete(members);
      await Promise.all(members.map((member) => plane.delete(member)));
    }
    assert.equal(left.size, 0);
  }, 90_000);
});

test("an elastic gang starts at its minimum and grows in its rack", async () => {
  const [group, ...members] = gang("g", 5, { min: 2, required: RACK, wants: { gpu: 4 } });
  await rig.create(racks({ x: { a: [8, 8], b: [8, 8] } }), group, members);
  await rig.eventually(async () => assert.equal(Object.keys(await rig.nodesOf()).length, 4));
  const nodes = await rig.nodesOf();
  assert.equal(new Set(Object.values(nodes).map(rackOf)).size, 1);
  await rig.waits(
    members.filter(({ metadata }) => !nodes[metadata.name]),
    /Insufficient nvidia.com\/gpu/,
  );
});

function claimOn(name, hosts) {
  const storage = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: HOST, operator: "In", values: hosts }] }];
  return [
    object("v1", "PersistentVolume", name, {
      spec: {
        ...storage,
        capacity: { storage: "1Gi" },
        local: { path: "/data" },
        nodeAffinity: { required: { nodeSelectorTerms } },
      },
    }),
    object("v1", "PersistentVolumeClaim", name, {
      annotations: { "pv.kubernetes.io/bind-completed": "yes" },
      spec: { ...storage, volumeName: name, resources: { requests: { storage: "1Gi" } } },
    }),
  ];
}

const mounting = (member, claimName) =>
  (member.spec.volumes = [{ name: "data", persistentVolumeClaim: { claimName } }]);
const vetoes = () => rig.service.metric('topofit_call_duration_seconds_count{method="veto"');

test("a volume's veto moves the whole gang to its rack, in one step", async (t) => {
  await rig.hideClaims(t);
  const [group, ...members] = gang("g", 3, { required: RACK, wants: { gpu: 8 } });
  mounting(members[2], "local");
  const before = await vetoes();
  await rig.create(
    racks({ x: { a: [8, 8, 8], b: [8, 8, 8], c: [8, 8, 8] } }),
    claimOn("local", ["x-c-1"]),
    members,
    group,
  );
  const nodes = await rig.runs(members);
  assert.deepEqual([nodes["g-2"], new Set(Object.values(nodes).map(rackOf))], ["x-c-1", new Set(["x-c"])]);
  assert.equal((await vetoes()) - before, 1);
});

test("while one member's claim is missing, the gang holds nothing and every member says why", async () => {
  const [group, ...members] = gang("g", 3, { wants: { gpu: 2 } });
  mounting(members[1], "late");
  await rig.create(node("n", { has: { gpu: 8 } }), members, group);
  await rig.waits(members, /persistentvolumeclaim "late" not found/);
  await rig.holdsNothing();
  await rig.create(claimOn("late", ["n"]));
  await rig.runs(members);
});

test("a gang's DRA claims are allocated, on the nodes that have the devices", async () => {
  const [version, driver] = ["resource.k8s.io/v1", "fpga.example.com"];
  const [group, ...members] = gang("g", 2, { required: RACK });
  const slice = (nodeName) =>
    object(version, "ResourceSlice", nodeName, {
      spec: {
        driver,
        nodeName,
        pool: { name: nodeName, generation: 1, resourceSliceCount: 1 },
        devices: [{ name: "card" }],
      },
    });
  const claims = members.map(({ metadata: { name }, spec }) => {
    spec.resourceClaims = [{ name: "card", resourceClaimName: name }];
    const requests = [{ name: "card", exactly: { deviceClassName: "card" } }];
    return object(version, "ResourceClaim", name, { spec: { devices: { requests } } });
  });
  await rig.create(racks({ x: { a: [1, 1], b: [1, 1] } }), object(version, "DeviceClass", "card", { spec: {} }));
  await rig.create(slice("x-b-0"), slice("x-b-1"), claims, members, group);
  const nodes = await rig.runs(members);
  for (const { metadata, status } of await plane.list(claims[0]))
    assert.equal(status.allocation.devices.results[0].pool, nodes[metadata.name]);
});

test("a member with affinity to a sibling is bound beside it, whichever the scheduler takes first", async () => {
  const term = { topologyKey: HOST, labelSelector: { matchLabels: { role: "leader" } } };
  const [group, follower, leader] = gang("g", 2);
  follower.spec.affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  leader.metadata.labels = { ...leader.metadata.labels, role: "leader" };
  await rig.create(racks({ x: { a: [1, 2] } }), follower, leader, group);
  assert.deepEqual(await rig.runs(follower, leader), { "g-0": "x-a-1", "g-1": "x-a-1" });
});

test("pods that need nothing are spread, and preempt, as by default; nobody is evicted for a gang that cannot fit", async () => {
  const half = (fields) => ({ wants: { cpu: 2, memory: "1Gi" }, ...fields });
  const calls = () => rig.service.metric("topofit_pods_total");
  const [before, low] = [await calls(), pods("low", 4, half())];
  await rig.create(range(2, (index) => node(`n${index}`, { has: { cpu: 4 } })));
  await rig.create(low.slice(0, 2));
  assert.equal(new Set(Object.values(await rig.runs(low.slice(0, 2)))).size, 2);
  await rig.create(low.slice(2));
  await rig.runs(low);
  await rig.create(pod("urgent", half({ priorityClassName: "high" })));
  await rig.eventually(async () => assert.ok((await rig.nodesOf()).urgent));
  assert.deepEqual([await calls(), (await rig.pods()).map(placementOf)], [before, [null, null, null, null]]);

  const members = gang("g", 5, half({ priorityClassName: "high" }));
  await rig.create(members);
  await rig.waits(members, /Insufficient cpu/);
  assert.equal(Object.keys(await rig.nodesOf()).length, 4);
});

test("the plugin knows the members of every gang format", async () => {
  const labels = ["grove.io/podgang", "pod-group.scheduling.sigs.k8s.io", "pod-group.scheduling.sigs.k8s.io/name"];
  const names = ["pod-group-name", "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
  const levels = [
    "topofit.io/required-topology",
    "kueue.x-k8s.io/podset-required-topology",
    "kai.scheduler/topology-required-placement",
  ];
  const marked = [
    ...labels.map((key) => ({ labels: { [key]: "absent" } })),
    ...[...names, ...levels].map((key) => ({ annotations: { [key]: "absent" } })),
  ].map((fields, index) => pod(`p${index}`, fields));
  await rig.create(node("n", { has: { gpu: 16 } }), marked);
  await rig.waits(marked, /is not tried/);
});

test("a gang that the operator has pinned is bound by the plugin too", async (t) => {
  plane.runControllers();
  plane.spawn("operator", process.execPath, [
    BIN,
    "operator",
    "--server",
    rig.addresses[0],
    "--kubeconfig",
    plane.kubeconfig(plane.port),
  ]);
  t.after(() => Promise.all(["operator", "kube-controller-manager"].map((name) => plane.kill(name))));
  for (const name of ["a", "b"]) await rig.agent.addNode(name, gpuMachine());
  const members = gang("g", 4, { ...aligned(2), ...GATE, required: HOST });
  const [job] = await rig.create(
    load(readFileSync(new URL("../../examples/gated-job.yaml", import.meta.url), "utf8")),
    members,
  );
  await rig.eventually(async () =>
    assert.deepEqual(
      (await rig.pods()).map(({ status }) => status.phase),
      range(8, () => "Running"),
    ),
  );
  await plane.delete(job);
  assert.equal(new Set(Object.values(await rig.runs(members))).size, 1);
});

test("of two operators one leads, and the other takes over from it when it is killed", async (t) => {
  const replicas = (await freePorts(2)).map((port) => ({ name: `operator-${port}`, port }));
  const flags = ["--server", rig.addresses[0], "--kubeconfig", plane.kubeconfig(plane.port), "--lease", "operators"];
  for (const { name, port } of replicas)
    plane.spawn(name, process.execPath, [
      BIN,
      "operator",
      ...flags,
      "--lease-duration=4s",
      `--http-listen=127.0.0.1:${port}`,
    ]);
  t.after(() => Promise.all(replicas.map(({ name }) => plane.kill(name))));
  const [first, second] = ["first", "second"].map((name) => gang(name, 2, GATE));
  await rig.create(node("n", { has: { gpu: 4 } }), first);
  await rig.runs(first);
  const [leader, standby] = await rig.eventually(async () => {
    const leads = await Promise.all(replicas.map(({ port }) => metricAt(port, "topofit_leader")));
    assert.deepEqual(leads.toSorted(), [0, 1]);
    return leads[0] ? replicas : replicas.toReversed();
  });
  assert.equal(await metricAt(standby.port, "topofit_operator_writes_total"), 0);
  await plane.kill(leader.name);
  await rig.create(second);
  await rig.runs(first, second);
});

test("without the webhook, a Job is a gang by its template's annotation, and one that lacks it draws a warning", async (t) => {
  plane.runControllers();
  t.after(() => plane.kill("kube-controller-manager"));
  const whole = job("whole", 3);
  whole.spec.template.metadata = { annotations: { [REQUIRED]: RACK } };
  await rig.create(racks({ x: { a: [1, 1], b: [1, 1, 1] } }));
  const jobs = await rig.create(whole, job("lost", 0, { required: RACK }));
  await rig.eventually(async () =>
    assert.deepEqual(Object.values(await rig.nodesOf()).map(rackOf), ["x-b", "x-b", "x-b"]),
  );
  const warnedOf = () => rig.service.log.flatMap(({ job }) => job ?? []);
  await rig.eventually(async () => assert.deepEqual(warnedOf(), ["default/lost"]));
  for (const made of jobs) await plane.delete(made);
  await rig.runs();
});
