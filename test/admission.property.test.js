import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { numaNode, podSpec, POLICIES } from "./reference/arbitraries.js";
import { Host, nodeObjects, podObject } from "./reference/host.js";
import { explain, place } from "./support/engine.js";
import { between, holdsFor, listOf, rarely } from "./support/property.js";

const options = fc.record({ closest: fc.boolean(), threadsPerCore: rarely(8, fc.constant(2)) });

async function agreesWithReference([node, specs, { closest, threadsPerCore }]) {
  const objects = [nodeObjects("n", node), specs.map((spec, index) => podObject(`p${index}`, spec))];
  const { placements } = await place(objects, {
    preferClosestNumaNodes: closest,
    fullPcpusOnly: threadsPerCore !== undefined,
  });

  let host = new Host({ ...node, machine: { ...node.machine, closest, threadsPerCore } });
  const expected = specs.flatMap((spec, index) => {
    const next = host.admit(spec);
    host = next ?? host;
    return next ? [[`default/p${index}`, next.numa]] : [];
  });
  assert.deepEqual(
    placements.map(({ pod, numa }) => [pod, numa]),
    expected,
  );
}

for (const policy of POLICIES) {
  test(`under ${policy}, a sequence of pods gets the reference kubelet's verdicts and zones`, () =>
    holdsFor(
      600,
      fc.tuple(numaNode({ policy: fc.constant(policy), zones: between(1, 3) }), listOf(podSpec(), 1, 6), options),
      agreesWithReference,
    ));
}

test("the verdicts and zones agree on nodes of four and five zones", () =>
  holdsFor(
    300,
    fc.tuple(
      numaNode({ zones: between(4, 5), rich: false }),
      listOf(podSpec({ rich: false, size: fc.constantFrom(4, 16, 30) }), 1, 4),
      options,
    ),
    agreesWithReference,
  ));

test("under single-numa-node they agree on nodes of up to eleven zones", () =>
  holdsFor(
    30,
    fc.tuple(
      numaNode({ zones: between(8, 11), policy: fc.constant("single-numa-node") }),
      listOf(podSpec(), 4, 8),
      options,
    ),
    agreesWithReference,
  ));

test("a node's slots for a shape are the copies that the reference kubelet admits in a row", () =>
  holdsFor(600, fc.tuple(numaNode({ zones: between(1, 3) }), podSpec()), async ([node, spec]) => {
    let copies = 0;
    for (let host = new Host(node).admit(spec); host; host = host.admit(spec)) copies++;
    const { domains } = await explain("p", [nodeObjects("n", node), podObject("p", spec)]);
    assert.deepEqual(domains[0].fit, [copies]);
  }));
