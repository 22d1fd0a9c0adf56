// The devices and volumes that topofit chooses are the ones that pods get: through gates, and with the plugin.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as dra from "../support/devices.js";
import { gang, inGroup, node, object, pod, podGroup, range } from "../support/objects.js";
import { ChartRig } from "./chart-rig.js";
import { Rig } from "./rig.js";

const [CONTROLLER, ZONE] = ["resource-claim-controller", "topology.kubernetes.io/zone"];
const [ALLOCATED_BY, FINALIZER] = ["topofit.io/allocated-by", "resource.kubernetes.io/delete-protection"];
const opaque = (from) => ({ opaque: { driver: "gpu.example.com", parameters: { from } } });
const CLASS = dra.deviceClass("gpu", { config: [opaque("class")] });
const ANY = [dra.wants("gpu")];
const FIRST_ROOT = [dra.wants("gpu", 1, { where: `device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0'` })];
const ANY_CLAIM = dra.claim("any");

/** `own` makes a pod one for topofit, and `crash` kills what writes the allocations until `restart`. */
function stories(rig, { own, crash, restart }) {
  const { plane } = rig;
  const claims = () => plane.list(ANY_CLAIM);
  const claimNamed = async (prefix) => (await claims()).find(({ metadata }) => metadata.name.startsWith(prefix));
  const devicesOf = async (prefix) =>
    (await claimNamed(prefix)).status.allocation?.devices.results.map(({ pool, device }) => `${pool}/${device}`);
  const member = (name, fields) => pod(name, { labels: inGroup("g"), ...own, ...fields });

  /** Creates objects that the service is to know before any pod, and deletes them and all claims after the test. */
  async function given(t, ...objects) {
    const all = objects.flat();
    t.after(async () => {
      for (const one of await rig.pods()) await plane.delete(one).catch(() => {});
      for (const one of [...all.filter(({ kind }) => kind !== "Node"), ...(await claims())]) {
        await plane.setFinalizers(one, []).catch(() => {});
        await plane.delete(one).catch(() => {});
      }
    });
    await plane.create(all);
    for (const one of all) await rig.isSeen(one);
  }

  /** As another scheduler does it, with no look at other claims. */
  async function allocateElsewhere(name, device, reservedFor) {
    const { status, ...claim } = dra.claim(name, ANY, [device]);
    await plane.create(claim);
    await plane.update(claim, { status: { ...status, reservedFor } }, "/status");
  }

  /** Keeps the controller from making claims from templates, until the returned function is called. */
  async function withoutController(t) {
    await plane.kill("kube-controller-manager");
    const resume = async () => (await plane.kill("kube-controller-manager"), plane.runControllers([CONTROLLER]));
    t.after(resume);
    return resume;
  }

  /** Pod g-0 has its shared claim allocated, and g-1 waits for the controller. */
  async function halfAllocated(t, ...nodes) {
    await given(t, CLASS, dra.claim("shared", ANY), dra.claimTemplate("any", ANY), ...nodes);
    const resume = await withoutController(t);
    const members = [member("g-0", dra.naming("shared")), member("g-1", dra.fromTemplate("any"))];
    await rig.create(podGroup("g", 2), members);
    await rig.eventually(async () => assert.ok(await devicesOf("shared")));
    return { members, resume };
  }

  test("a gang that first fit would strand gets its devices, with the class's and the claim's config", async (t) => {
    const configured = dra.claimTemplate("any", ANY);
    configured.spec.spec.devices.config = [opaque("claim")];
    const slices = dra.devicesOn("n", dra.onRoots("gpu", [0, 1, 0, 1]));
    await given(t, CLASS, configured, dra.claimTemplate("first", FIRST_ROOT), slices);
    const members = range(4, (index) => member(`g-${index}`, dra.fromTemplate(index < 2 ? "any" : "first")));
    await rig.create(podGroup("g", 4), members);
    await rig.runs(members);
    assert.deepEqual([await devicesOf("g-0"), await devicesOf("g-1")].flat().sort(), ["n/gpu-1", "n/gpu-3"]);
    const { metadata, status } = await claimNamed("g-0");
    assert.deepEqual(metadata.finalizers, [FINALIZER]);
    assert.deepEqual(status.allocation.devices.config, [
      { source: "FromClass", requests: ["gpu"], ...opaque("class") },
      { source: "FromClaim", ...opaque("claim") },
    ]);
    assert.deepEqual(status.allocation.nodeSelector.nodeSelectorTerms, [
      { matchFields: [{ key: "metadata.name", operator: "In", values: ["n"] }] },
    ]);

    const late = dra.claiming("late", "any", own);
    await rig.create(late);
    await rig.waits([late], /too few free devices for request gpu of claim dev/);
    const freed = await devicesOf("g-1");
    await plane.delete(members[1]);
    await rig.runs(members.toSpliced(1, 1), late);
    assert.deepEqual(await devicesOf("late"), freed);
  });

  test("the pods of a shared claim get one allocation, which is freed with the last of them", async (t) => {
    const far = dra.slice("fabric", dra.gpus(1), { reach: { nodeSelector: dra.selecting(ZONE, "b") } });
    const nodes = ["a-0", "b-0", "b-1"].map((name) => node(name, { has: { cpu: 2 }, labels: { [ZONE]: name[0] } }));
    await given(t, CLASS, dra.claim("shared", ANY), far, nodes);
    const [group, ...members] = gang("g", 2, { ...own, ...dra.naming("shared"), wants: { cpu: "1500m" } });
    await rig.create(group, members);
    assert.deepEqual(Object.values(await rig.runs(members)).sort(), ["b-0", "b-1"]);
    assert.deepEqual((await claimNamed("shared")).status.allocation.nodeSelector, dra.selecting(ZONE, "b"));
    for (const one of members) await plane.delete(one);
    await rig.eventually(async () => {
      const { metadata, status } = await claimNamed("shared");
      assert.deepEqual([metadata.annotations, metadata.finalizers, status], [undefined, undefined, {}]);
    });
  });

  test("devices that another scheduler allocates before the gang is let go are given up", async (t) => {
    const { members, resume } = await halfAllocated(t, dra.devicesOn("n", dra.gpus(4)));
    // One of these is written already, and the other only planned.
    await allocateElsewhere("foreign-0", "n/gpu-0");
    await allocateElsewhere("foreign-1", "n/gpu-1");
    await resume();
    await rig.runs(members);
    assert.deepEqual([await devicesOf("shared"), await devicesOf("g-1")].flat().sort(), ["n/gpu-2", "n/gpu-3"]);
  });

  test("the allocation of a plan that is abandoned during a crash is taken back", async (t) => {
    const { members } = await halfAllocated(t, dra.devicesOn("n", dra.gpus(2)));
    await crash();
    await plane.delete(members[1]);
    assert.ok(await devicesOf("shared"));
    await restart();
    await rig.eventually(async () => {
      const { metadata, status } = await claimNamed("shared");
      assert.deepEqual([metadata.annotations?.[ALLOCATED_BY], metadata.finalizers, status], [undefined, undefined, {}]);
    });
    assert.deepEqual(await rig.nodesOf(), {});
  });

  test("a pod goes to the zone of its volume, though another node suits it better", async (t) => {
    const [volume, claim] = dra.boundVolume("data", { on: [ZONE, "b"] });
    volume.spec.csi.volumeHandle = "data";
    claim.metadata.annotations = { "pv.kubernetes.io/bind-completed": "yes" };
    const nodes = ["a", "b", "c"].map((name) =>
      node(name, { has: { cpu: name === "b" ? 8 : 4 }, labels: { [ZONE]: name } }),
    );
    await given(t, volume, claim, nodes);
    await plane.update(claim, { status: { phase: "Bound" } }, "/status");
    const members = [member("g-0", { ...dra.mounting("data"), wants: { cpu: 1 } })];
    await rig.create(podGroup("g", 1), members);
    assert.deepEqual(await rig.runs(members), { "g-0": "b" });
    const refusals = await rig.events("FailedScheduling");
    assert.deepEqual(
      refusals.filter(({ message }) => /volume/i.test(message)),
      [],
    );
  });

  return { given, devicesOf, allocateElsewhere, halfAllocated };
}

describe("through gates", () => {
  const rig = new ChartRig({ controllers: [CONTROLLER] });
  const own = { schedulingGates: [{ name: "topofit.io/placement" }] };
  const { given, devicesOf, allocateElsewhere, halfAllocated } = stories(rig, {
    own,
    crash: async () => Promise.all(["operator", "service"].map((name) => rig.plane.kill(name))),
    restart: () => rig.restore(),
  });

  test("a pod says that it waits for its claim to be made", async (t) => {
    const { members, resume } = await halfAllocated(t, dra.devicesOn("n", dra.gpus(2)));
    await rig.waits([members[1]], /waits for its claim dev to be made/);
    await resume();
    await rig.runs(members);
  });

  test("a running pod gives way to a scheduler that allocates its device a second time", async (t) => {
    await given(t, CLASS, dra.claimTemplate("any", ANY), dra.devicesOn("n", dra.gpus(1)));
    const [owner, other] = await rig.create(
      object("v1", "ConfigMap", "owner"),
      pod("other", { schedulerName: "other" }),
    );
    const ownerReferences = [
      { apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: owner.metadata.uid, controller: true },
    ];
    const mine = dra.claiming("mine", "any", { ...own, metadata: { ownerReferences } });
    await rig.create(mine);
    await rig.runs(mine);
    const [device] = await devicesOf("mine");
    await allocateElsewhere("foreign", device, [{ resource: "pods", name: "other", uid: other.metadata.uid }]);
    await rig.runs();
    await rig.eventually(async () => assert.equal((await rig.events("DeviceTaken")).length, 1));
  });
});

describe("with the plugin and no gate", () => {
  class DeviceRig extends Rig {
    async start() {
      await super.start();
      this.plane.runControllers([CONTROLLER]);
    }
  }
  const rig = new DeviceRig();
  stories(rig, { own: {}, crash: () => rig.killScheduler(), restart: () => rig.startScheduler() });
});
