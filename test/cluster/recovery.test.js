// The plugin as a second scheduler, through failures in the middle of a gang.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { BLOCK, gang, GATE, inGroup, object, pod, podGroup, RACK, range, topology } from "../support/objects.js";
import { BIN, eventually } from "../support/service.js";
import { gpuMachine, Rig } from "./rig.js";

const rig = new Rig({ profile: "topofit" });
const { plane } = rig;

const OWNED = { ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name: "j", uid: "j", controller: true }] };
const SLOW = { clientConnection: { qps: 10, burst: 1 } };
const own = (fields) => ({ schedulerName: "topofit", wants: { cpu: 2, memory: "1Gi", gpu: 1 }, ...fields });
const racksOf = (nodes) => new Set(Object.values(nodes).map((name) => name[0]));

/** Racks a and b, of three nodes with eight GPUs. */
async function twoRacks() {
  await rig.create(topology());
  for (const rack of "ab")
    for (const index of range(3)) await rig.agent.addNode(rack + index, gpuMachine(), { [BLOCK]: "x", [RACK]: rack });
}

/** Returns once a slow scheduler has bound some of a gang. */
async function halfway({ args, size = 20, ...fields } = {}) {
  await twoRacks();
  const [group, ...members] = gang("g", size, own({ required: RACK, ...fields }));
  await rig.killScheduler();
  await rig.create(group, members);
  await rig.startScheduler({ ...SLOW, args });
  await eventually(async () => assert.ok(Object.keys(await rig.nodesOf()).length >= 3));
  return members;
}

async function isPartial() {
  const nodes = await rig.nodesOf();
  assert.ok(Object.keys(nodes).length < 20, "the failure came too late to test anything");
  return nodes;
}

/** The API server refuses the bindings that this expression matches, until the test ends. */
async function forbidBindings(t, expression) {
  const [version, name] = ["admissionregistration.k8s.io/v1", `forbid-${Date.now()}`];
  const rule = { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods/binding"] };
  const validations = [{ expression: `object.metadata.name != "${name}" && !(${expression})`, message: "not there" }];
  const policy = [
    object(version, "ValidatingAdmissionPolicy", name, {
      spec: { matchConstraints: { resourceRules: [rule] }, validations },
    }),
    object(version, "ValidatingAdmissionPolicyBinding", name, {
      spec: { policyName: name, validationActions: ["Deny"] },
    }),
  ];
  await rig.create(policy);
  t.after(() => Promise.all(policy.map((part) => plane.delete(part))));
  await eventually(() => assert.rejects(plane.bind(pod(name), "none"), /not there/));
}

test("pods for another scheduler are left alone, and a gang says so", async () => {
  await twoRacks();
  const [group, mine, other] = gang("g", 2, own());
  delete other.spec.schedulerName;
  await rig.create(group, mine, other);
  await rig.waits([mine], /default\/g-1 is left out: it is for the scheduler default-scheduler/);
});

test("a failed binding moves that member, within its rack", async (t) => {
  await twoRacks();
  await forbidBindings(t, 'object.metadata.name == "g-1" && object.target.name.endsWith("0")');
  const [group, ...members] = gang("g", 4, own({ required: RACK }));
  await rig.create(members, group);
  const nodes = await rig.runs(members);
  assert.deepEqual([nodes["g-0"][1], racksOf(nodes).size], ["0", 1]);
});

test("a gang that cannot be completed is undone; bare pods are only reported", async (t) => {
  await twoRacks();
  await rig.startScheduler({ args: { gangTimeout: "3s" } });
  await forbidBindings(t, 'object.metadata.name == "g-2"');
  const [group, owned, bare, doomed] = gang("g", 3, own());
  Object.assign(owned.metadata, OWNED);
  await rig.create(owned, bare, doomed, group);
  await rig.runs(owned, bare);
  await rig.runs(bare);
  await rig.eventually(async () => {
    const told = (await rig.events("GangPartlyBound")).map(({ involvedObject }) => involvedObject.name);
    assert.deepEqual(new Set(told), new Set(["g-0", "g-1"]));
  });
});

test("a member that never gets its turn frees the gang's room at the group's own deadline", async (t) => {
  await rig.hideClaims(t);
  await twoRacks();
  const [group, ...members] = gang("g", 3, own());
  group.spec.scheduleTimeoutSeconds = 2;
  members[2].spec.resourceClaims = [{ name: "card", resourceClaimName: "absent" }];
  await rig.create(members, group);
  await rig.waits(members.slice(0, 2), /default\/g-2 is left out: the scheduler has not got to it/);
});

test("a member that is deleted before the binding releases the rest, and its replacement starts them", async (t) => {
  await rig.hideClaims(t);
  await twoRacks();
  const [group, ...members] = gang("g", 3, own());
  const held = structuredClone(members[2]);
  held.spec.resourceClaims = [{ name: "card", resourceClaimName: "absent" }];
  const placed = () => rig.service.metric('topofit_pods_total{outcome="placed"');
  const before = await placed();
  await rig.create(group, members.slice(0, 2), held);
  // The gang is reserved only until the scheduler finds that it cannot bind that member.
  await rig.eventually(async () => assert.ok((await placed()) > before));
  await plane.delete(held);
  await rig.holdsNothing();
  await rig.waits(members.slice(0, 2), /needs 3 pods and has 2/);
  await rig.create(members[2]);
  await rig.runs(members);
});

test("a member that is deleted during the binding has the rest undone", async () => {
  const members = await halfway({ metadata: OWNED, args: { gangTimeout: "4s" } });
  const nodes = await isPartial();
  const unbound = members.filter(({ metadata }) => !nodes[metadata.name]);
  // Several, since one might be bound in the meantime.
  await Promise.all(unbound.slice(0, 8).map((member) => plane.delete(member)));
  await rig.runs();
});

test("after kill -9 of the scheduler, the next completes the gang", async () => {
  const members = await halfway();
  await rig.killScheduler();
  await isPartial();
  await rig.startScheduler();
  assert.equal(racksOf(await rig.runs(members)).size, 1);
});

test("after kill -9 of the service, the gang is completed, and the next leader gives its room to nobody", async () => {
  const members = await halfway();
  await rig.service.stop("SIGKILL");
  await isPartial();
  const rivals = gang("rival", 28, own({ min: 1 }));
  await rig.create(rivals);
  await rig.startService(rig.addresses[1]);
  const nodes = await rig.runs(members, rivals);
  assert.equal(racksOf(members.map(({ metadata }) => nodes[metadata.name])).size, 1);
});

test("a plan that waits for a kubelet is reasserted to a new leader", async (t) => {
  await rig.agent.addNode("n", gpuMachine());
  rig.agent.admits = false;
  const [group, ...members] = gang("g", 4, own());
  for (const large of members.slice(2)) large.spec.containers[0].resources.limits["nvidia.com/gpu"] = 3;
  await rig.create(members, group);
  await rig.eventually(async () => assert.notDeepEqual(await rig.nodesOf(), {}));
  await rig.service.stop("SIGKILL");
  // In its grace period, a leader reserves nothing else.
  await rig.startService(rig.addresses[0], "--grace", "1h");
  t.after(() => rig.service.stop().then(() => rig.startService()));
  await rig.eventually(async () => assert.equal((await rig.service.call("status")).reservations.length, 1));
  rig.agent.admits = true;
  await rig.runs(members);
});

test("after kill -9 of both, a gang whose rack has been taken meanwhile is undone, and starts elsewhere", async () => {
  const members = await halfway({ metadata: OWNED });
  await Promise.all([rig.killScheduler(), rig.service.stop("SIGKILL")]);
  const nodes = await isPartial();
  const [rack] = racksOf(nodes);
  for (const name of range(3, (index) => rack + index))
    await plane.update(object("v1", "Node", name), { spec: { unschedulable: true } });
  await rig.startService();
  await rig.startScheduler({ args: { gangTimeout: "3s" } });
  await rig.runs();
  await rig.create(members.filter(({ metadata }) => nodes[metadata.name]));
  assert.deepEqual(racksOf(await rig.runs(members)), new Set([rack === "a" ? "b" : "a"]));
});

test("after kill -9 of both, a gang that needs all of its rack is completed without fingerprints", async () => {
  rig.agent.fingerprints = false;
  const members = await halfway({ metadata: OWNED, size: 24 });
  await Promise.all([rig.killScheduler(), rig.service.stop("SIGKILL")]);
  await isPartial();
  await rig.startService();
  await rig.startScheduler({ args: { gangTimeout: "3s" } });
  assert.equal(racksOf(await rig.runs(members)).size, 1);
});

test("a gated gang that has to reach its kubelet in steps is bound by the plugin's scheduler", async (t) => {
  const flags = ["--server", rig.service.address, "--kubeconfig", plane.kubeconfig(plane.port)];
  const operator = spawn(process.execPath, [BIN, "operator", ...flags], { stdio: "ignore" });
  const exited = once(operator, "exit");
  t.after(() => (operator.kill("SIGKILL"), exited));
  await rig.agent.addNode("n", gpuMachine());
  const members = [3, 1, 3, 1].map((gpu, index) =>
    pod(`g-${index}`, own({ wants: { gpu }, labels: inGroup("g"), ...GATE })),
  );
  await rig.create(podGroup("g", 4), members);
  await rig.runs(members);
});

test("a gang that started whole is not undone when it loses a member", async () => {
  await rig.agent.addNode("n", gpuMachine());
  await rig.startScheduler({ args: { gangTimeout: "1s" } });
  const [group, ...members] = gang("g", 3, own({ metadata: OWNED }));
  await rig.create(members, group);
  await rig.runs(members);
  await plane.delete(members[2]);
  const checks = () => rig.service.metric('topofit_call_duration_seconds_count{method="checkGang"');
  const before = await checks();
  members[2].spec.nodeSelector = { absent: "label" };
  await rig.create(members[2]);
  // A gang is first checked a second after its refusal, which is past its deadline. The checks of one scheduler take
  // turns, so a second one shows that the first is over. A change to the pod leads to a new refusal.
  let attempt = 0;
  await rig.eventually(async () => {
    await plane.request("PATCH", plane.urlOf(members[2]), { metadata: { labels: { attempt: `${++attempt}` } } });
    assert.ok((await checks()) >= before + 2);
  });
  await rig.runs(members.slice(0, 2));
  assert.ok((await rig.pods()).every(({ metadata }) => !metadata.deletionTimestamp));
});

for (const [state, signal] of [
  ["dead", "SIGKILL"],
  ["frozen", "SIGSTOP"],
]) {
  test(`with the service ${state}, pods that need it wait and the others go on`, async () => {
    await twoRacks();
    await rig.startScheduler({ args: { callTimeout: "1s" } });
    const [first, lone, members] = [pod("first", own()), pod("lone", own()), gang("g", 2, own())];
    await rig.create(first);
    await rig.runs(first);
    process.kill(rig.service.pid, signal);
    const plain = pod("plain", own({ wants: { cpu: 1 } }));
    await rig.create(lone, members, plain);
    await rig.runs(first, plain);
    await rig.waits([lone, members], /the topofit service cannot be reached/);
    await rig.service.stop("SIGKILL");
    await rig.startService();
    await rig.runs(first, plain, lone, members);
  });
}
