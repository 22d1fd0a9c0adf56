// The reference judges the product, so it is held against Kubernetes' allocator first.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { canAllocate, verifyDevices } from "../reference/devices.js";
import { holdsFor, samples } from "../support/property.js";
import { entryOf, harderInstances, instances, podWith } from "./instances.js";
import { checked, DeviceOracle, devicesOf } from "./oracle.js";

const oracle = new DeviceOracle();
after(() => oracle.stop());

test("the reference fits a pod where Kubernetes does, and takes its allocations", async (t) => {
  let [tried, fitted] = [0, 0];
  await holdsFor(2000, instances, async (instance) => {
    const { nodes } = checked(await oracle.fit(instance.objects, instance.claims, instance));
    const objects = [...instance.objects, podWith("pod", instance.claims)];
    for (const [node, allocations] of Object.entries(nodes)) {
      tried++;
      assert.equal(canAllocate(objects, "pod", node), allocations !== null, node);
      if (!allocations) continue;
      fitted++;
      const devices = devicesOf(allocations, instance.claims.map(entryOf));
      assert.deepEqual(verifyDevices(objects, [{ pod: "pod", node, devices }]), []);
      assert.notDeepEqual(verifyDevices(objects, [{ pod: "pod", node, devices: devices.slice(1) }]), []);
      assert.notDeepEqual(verifyDevices(objects, [{ pod: "pod", node, devices: [devices[0], ...devices] }]), []);
    }
  });
  t.diagnostic(`${fitted} of ${tried} fit`);
  assert.ok(fitted > tried * 0.35 && fitted < tried * 0.65);
});

test("the reference takes pods placed in turn, and refuses a device given to two", async () => {
  let doubled = 0;
  await holdsFor(500, instances, async (instance) => {
    const claim = instance.objects.find(({ metadata }) => metadata.name === instance.claims[0]);
    const names = ["first", "second", "third"];
    const objects = [
      ...instance.objects,
      ...names.flatMap((name) => [{ ...claim, metadata: { name } }, podWith(name, [name])]),
    ];
    const { placed, allocations } = checked(
      await oracle.placeInTurn(
        objects,
        names.map((name) => [name]),
        instance,
      ),
    );
    const placementOf = (pod, at) => ({ pod, node: placed[at], devices: devicesOf(allocations[at], [entryOf(pod)]) });
    const placements = names.flatMap((pod, at) => (placed[at] ? [placementOf(pod, at)] : []));
    assert.deepEqual(verifyDevices(objects, placements), []);

    if (!allocations[0]?.[0].devices.results.some((result) => !result.adminAccess && !result.shareID)) return;
    doubled++;
    assert.match(verifyDevices(objects, [placementOf("first", 0), placementOf("second", 0)]).join(), /given twice/);
  });
  assert.ok(doubled > 0);
});

test("a fair part of the harder instances fit", (t) => {
  const fits = samples(500, harderInstances).map(({ objects, claims, nodes }) =>
    canAllocate([...objects, podWith("pod", claims)], "pod", nodes[0]),
  );
  const part = fits.filter(Boolean).length / fits.length;
  t.diagnostic(`${Math.round(part * 100)}% fit`);
  assert.ok(part > 0.25 && part < 0.75);
});
