// Whether one pod's claims fit a node, and the devices that it is given.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { canAllocate, verifyDevices } from "../reference/devices.js";
import { place } from "../support/engine.js";
import { holdsFor } from "../support/property.js";
import { harderInstances, instances, podWith } from "./instances.js";
import { checked, DeviceOracle } from "./oracle.js";

const oracle = new DeviceOracle();
after(() => oracle.stop());

/** Tries the pod held to each node, then free to choose. */
async function assertFitsOn(fitting, instance) {
  for (const node of [...instance.nodes, undefined]) {
    const objects = [...instance.objects, podWith("pod", instance.claims, node)];
    const { placements, unplaced } = await place(objects);
    const allowed = fitting.filter((name) => node === undefined || name === node);
    const context = JSON.stringify({ node, fitting, placements, unplaced });
    assert.equal(placements.length, Math.min(1, allowed.length), context);
    for (const placement of placements) assert.ok(allowed.includes(placement.node), context);
    assert.deepEqual(verifyDevices(objects, placements), [], context);
  }
}

test("a pod fits exactly where Kubernetes' allocator fits it, with valid devices", () =>
  holdsFor(2000, instances, async (instance) => {
    const { nodes } = checked(await oracle.fit(instance.objects, instance.claims, instance));
    await assertFitsOn(
      instance.nodes.filter((node) => nodes[node]),
      instance,
    );
  }));

test("where that allocator errs, a pod fits exactly where a full search fits it", () =>
  holdsFor(1000, harderInstances, async (instance) => {
    const objects = [...instance.objects, podWith("pod", instance.claims)];
    await assertFitsOn(
      instance.nodes.filter((node) => canAllocate(objects, "pod", node)),
      instance,
    );
  }));
