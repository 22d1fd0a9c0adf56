// A view that has followed changes one by one must be the view of the objects that are left.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { cluster, machinesOf, objectsOf, reportOf } from "./support/clusters.js";
import { place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { BLOCK, node, pod, RACK } from "./support/objects.js";
import { between, holdsFor, listOf } from "./support/property.js";

const relabelled = (key) => (target, n) => {
  const labels = { ...target.metadata.labels, [key]: n % 4 === 3 ? undefined : `${key === BLOCK ? "b" : "r"}${n % 3}` };
  return { put: { ...target, metadata: { ...target.metadata, labels } } };
};

/** Each takes a node and a number, and returns an object to put or to delete. */
const CHANGES = [
  relabelled(RACK),
  relabelled(BLOCK),
  relabelled("pool"),
  relabelled("topology.kubernetes.io/zone"),
  (target) => ({ drop: target }),
  (target, n) => ({ put: node(`${"abc"[n % 3]}${n}`, { has: { gpu: 4 }, labels: target.metadata.labels }) }),
  (target, n) => ({ put: { ...target, spec: { unschedulable: n % 2 === 0 } } }),
  (target, n) => ({ put: { ...target, spec: { taints: n % 2 ? [] : [{ key: "k", effect: "NoSchedule" }] } } }),
  (target, n) => ({ put: node(target.metadata.name, { has: { gpu: 2 * (n % 5) }, labels: target.metadata.labels }) }),
  (target, n) => (n % 3 ? { put: reportOf(target) } : { drop: reportOf(target) }),
  (target, n) => ({ put: pod(`running-${n}`, { nodeName: target.metadata.name, wants: { cpu: 40 } }) }),
];

const change = fc.tuple(between(0, CHANGES.length - 1), fc.nat(100), fc.nat(20));
const strategy = fc.constantFrom("most-allocated", "least-allocated", "balanced-allocation");
const keyOf = ({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`;
const essenceOf = ({ placements, unplaced }) => [
  placements.map(({ pod, node }) => [pod, node]),
  unplaced.map(({ pod, message }) => [pod, message]),
];

test("nodes may come, go and change between any two requests", () =>
  holdsFor(100, fc.tuple(cluster, listOf(listOf(change, 1, 3), 6), strategy, fc.boolean()), async (drawn) => {
    const [instance, rounds, strategy, hasTopology] = drawn;
    const machines = machinesOf(instance).filter(({ kind }) => hasTopology || kind !== "Topology");
    const picky = pod("picky", { nodeSelector: { pool: "r1" }, wants: { cpu: 30 } });
    const work = [...instance.later.flatMap((work, index) => objectsOf(work, `w${index}`)), picky];
    const objects = new Map([...machines, ...work].map((object) => [keyOf(object), object]));
    const { push, reserve } = await serviceOn([...objects.values()], undefined, { strategy });
    for (const changes of rounds) {
      for (const [kind, which, n] of changes) {
        const nodes = [...objects.values()].filter((object) => object.kind === "Node");
        const { put, drop } = nodes.length > 0 ? CHANGES[kind](nodes[which % nodes.length], n) : {};
        if (put) objects.set(keyOf(put), put);
        if (drop) objects.delete(keyOf(drop));
        await push(put ?? [], drop ?? []);
      }
      const pods = work.filter((object) => object.kind === "Pod");
      const fresh = await place([...objects.values()], { strategy });
      assert.deepEqual(essenceOf(await reserve(pods, { reserve: false })), essenceOf(fresh));
    }
  }));
