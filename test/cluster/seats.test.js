// Seats on a control plane, through gates and with the plugin. The tests make the pods that an MPI operator would.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { job, object, pod, podGang, RACK, racks, REQUIRED } from "../support/objects.js";
import {
  fieldsOf,
  kubeflowPods,
  LAUNCHER_LABELS,
  mpiJob,
  ownedBy,
  SPARK,
  sparkApplication,
  sparkPod,
} from "../support/workloads.js";
import { ChartRig } from "./chart-rig.js";
import { Rig } from "./rig.js";

const cluster = racks({ x: { a: [1, 1], b: [1, 1, 1] } });
const rackOf = (nodes) => [...new Set(Object.values(nodes).map((name) => name[2]))].join();
const KEPT = /Seats are kept for pods to come of default\/w/;
const labels = { "grove.io/podgang": "g" };
const clique = (fields) => podGang("g", { required: RACK, roles: [{ name: "w", count: 2, labels, ...fields }] });

/** `restart` kills with SIGKILL whatever knows of the seat, and starts it again. */
async function keepsLauncherSeat(rig, workload, rivalFields, restart, heldSeats) {
  const [owner] = (await rig.create(cluster, workload)).slice(-1);
  const { Launcher, Worker } = owner.spec.mpiReplicaSpecs;
  const workers = kubeflowPods(owner, "worker", 2, fieldsOf(Worker.template));
  await rig.create(workers);
  assert.equal(rackOf(await rig.runs(workers)), "b");

  await restart();
  await rig.eventually(async () => assert.equal(await heldSeats(), 1));
  const rival = pod("rival", { nodeSelector: { [RACK]: "b" }, ...rivalFields });
  await rig.create(rival);
  await rig.waits([rival], KEPT);

  const launcherJob = job("w-launcher", 1, { spec: { managedBy: "example.com/test" } });
  const metadata = ownedBy((await rig.create(launcherJob))[0]);
  const launcher = pod("w-launcher-x7k2p", { ...fieldsOf(Launcher.template), labels: LAUNCHER_LABELS, metadata });
  await rig.create(launcher);
  assert.equal(rackOf(await rig.runs(workers, launcher)), "b");
  await rig.eventually(async () => assert.equal(await heldSeats(), 0));
  await rig.plane.delete(owner);
}

describe("through gates", () => {
  const rig = new ChartRig({
    values: { service: { config: { kinds: [SPARK] } } },
    async prepare(plane) {
      for (const example of [mpiJob(1), sparkApplication(1)]) await plane.define(example);
      await plane.define(clique()[0], { status: {} });
    },
  });
  const heldSeats = () => rig.release.metric("service", "topofit_held_seats");
  const managed = { labels: { "topofit.io/managed": "true" } };

  test("a launcher's seat outlives the service and the operator", async () => {
    const restart = async () => {
      for (const component of ["service", "operator"]) await rig.plane.kill(component);
      await rig.restore();
    };
    await keepsLauncherSeat(rig, mpiJob(2), managed, restart, heldSeats);
  });

  test("a kind in the chart's values is gated, watched and seated", async () => {
    const [owner] = (await rig.create(cluster, sparkApplication(2))).slice(-1);
    const driver = sparkPod("driver", "driver", fieldsOf(owner.spec.driver.template));
    await rig.create(driver);
    assert.equal(rackOf(await rig.runs(driver)), "b");
    assert.equal(await heldSeats(), 2);
    await rig.plane.delete(owner);
    await rig.eventually(async () => assert.equal(await heldSeats(), 0));
  });

  test("a PodGang without bound pods has no score, and a scheduler's refusal becomes its event", async () => {
    const [definition, ...members] = clique({ labels: { ...labels, ...managed.labels } });
    const hasScore = (score) =>
      rig.eventually(async () => assert.equal((await rig.release.get(definition)).status?.placementScore, score));
    await rig.create(cluster, definition, members);
    await rig.runs(members);
    await hasScore(1);
    for (const member of members) await rig.plane.delete(member);
    await hasScore(undefined);

    await rig.release.launch("scheduler");
    const refused = clique({ schedulerName: "topofit", wants: { gpu: 2 } }).slice(1);
    await rig.create(refused);
    await rig.waits(refused, /Gang default\/g/);
    await rig.eventually(async () => {
      const own = (await rig.events("FailedScheduling")).filter(
        ({ involvedObject }) => involvedObject.kind === "PodGang",
      );
      assert.match(own.map(({ message }) => message).join(), /Gang default\/g .*nvidia.com\/gpu/);
    });
    await rig.plane.kill("scheduler");
  });

  test("a patch that is forbidden becomes an event on the pod", async () => {
    const admission = (kind, spec) => object("admissionregistration.k8s.io/v1", kind, "authorizer", { spec });
    const rule = { apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["pods"] };
    const validations = [{ expression: "false", reason: "Forbidden", message: "only its operator may" }];
    const policy = await rig.plane.create(
      admission("ValidatingAdmissionPolicy", { matchConstraints: { resourceRules: [rule] }, validations }),
      admission("ValidatingAdmissionPolicyBinding", { policyName: "authorizer", validationActions: ["Deny"] }),
    );
    const [member] = await rig.create(pod("p", managed));
    const change = { metadata: { labels: { any: "thing" } } };
    await rig.eventually(() =>
      assert.rejects(rig.plane.request("PATCH", `${rig.plane.urlOf(member)}?dryRun=All`, change)),
    );
    await rig.create(cluster);
    await rig.eventually(async () =>
      assert.match((await rig.events("FailedUpdate"))[0]?.message ?? "", /only its operator may/),
    );
    for (const one of policy) await rig.plane.delete(one);
    await rig.runs(member);
    rig.expectedComplaint = /only its operator may/;
  });
});

describe("with the plugin and no gate", () => {
  const rig = new Rig({ serve: ["--discovery-interval", "1s"] });

  test("a launcher's seat outlives the service and the scheduler, even against a plain pod", async () => {
    await rig.plane.define(mpiJob(1));
    const restart = async () => {
      await rig.service.stop("SIGKILL");
      await rig.startService();
      await rig.startScheduler();
      await rig.isConnected();
    };
    const workload = mpiJob(2, {}, { annotations: { [REQUIRED]: RACK } });
    await keepsLauncherSeat(rig, workload, {}, restart, () => rig.service.metric("topofit_held_seats"));
  });
});
