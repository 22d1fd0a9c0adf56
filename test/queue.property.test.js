// Whole queues of lone pods and gangs with every kind of rule, replayed pod by pod on a plain scheduler and kubelet.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Topofit } from "../dist/index.js";
import { numaNode, plainNode, podSpec } from "./reference/arbitraries.js";
import { nodeObjects, podFields } from "./reference/host.js";
import { ReferenceCluster, ruleFields } from "./reference/scheduler.js";
import { place } from "./support/engine.js";
import { BLOCK, gang, HOST, pod, RACK, topology } from "./support/objects.js";
import { between, holdsFor, listOf, rarely, samples } from "./support/property.js";

const app = fc.constantFrom("a", "b");
const key = fc.constantFrom(BLOCK, RACK, HOST);
const term = fc.record({ app, key });
const rules = fc.record({
  app,
  pool: rarely(6, fc.constantFrom("x", "y")),
  tolerant: fc.boolean(),
  port: rarely(8, between(80, 81)),
  near: rarely(8, term),
  apart: rarely(6, term),
  spread: rarely(6, fc.record({ app, key, maxSkew: between(1, 2) })),
});
const spec = podSpec({ size: fc.constantFrom(2, 4, 8), rich: false });
const work = fc.record({
  spec,
  rules,
  count: rarely(2, between(2, 6)),
  spare: rarely(3, between(1, 2)),
  required: rarely(2, key),
  preferred: rarely(4, key),
});

const nodes = listOf(
  fc.tuple(
    fc.oneof(plainNode, numaNode({ zones: fc.constant(2), rich: false })),
    between(0, 1),
    rarely(2, fc.constant(1)),
    fc.constantFrom("x", "y"),
    rarely(6, fc.constant(true)),
  ),
  1,
  9,
).map((list) =>
  list.map(([node, block, rack = 0, pool, tainted], index) => ({
    ...node,
    name: `n${index}`,
    labels: { [BLOCK]: `b${block}`, [RACK]: `b${block}-r${rack}`, [HOST]: `n${index}`, pool },
    taints: tainted && [{ key: "dedicated", effect: "NoSchedule" }],
  })),
);
const strategy = fc.constantFrom("most-allocated", "least-allocated", "balanced-allocation", "least-numa-nodes");
const scenario = fc.tuple(nodes, listOf(work, 1, 8), strategy);

function objectsOf(nodes, queue) {
  const waiting = queue.map(({ spec, rules, count, spare = 0, required, preferred }, index) => {
    const fields = ruleFields(rules, podFields(spec));
    return count
      ? gang(`w${index}`, count, { min: Math.max(1, count - spare), required, preferred, ...fields })
      : pod(`w${index}-0`, fields);
  });
  return [topology(), nodes.map((node) => nodeObjects(node.name, node)), waiting].flat(3);
}

test("every placement starts, no gang is partial or astray, and no lone pod that fits is refused", () =>
  holdsFor(600, scenario, async ([nodes, queue, strategy]) => {
    const { placements, unplaced } = await place(objectsOf(nodes, queue), { strategy });
    const cluster = new ReferenceCluster(nodes);
    queue.forEach(({ spec, rules, count, spare = 0, required }, index) => {
      const isOwn = ({ pod }) => pod.startsWith(`default/w${index}-`);
      const own = placements.filter(isOwn);
      assert.equal(own.length + unplaced.filter(isOwn).length, count ?? 1);
      for (const { node, numa } of own) assert.deepEqual(numa, cluster.bind(node, spec, rules));
      if (!count) return assert.ok(own.length === 1 || nodes.every(({ name }) => !cluster.takes(name, spec, rules)));

      assert.ok(own.length === 0 || own.length >= count - spare, "a gang is partial");
      const domainOf = (name) => nodes.find((node) => node.name === name).labels[required];
      const domains = new Set(own.map(({ node }) => domainOf(node)));
      assert.ok(domains.size <= 1, "a gang spans its required level");
      const hasRoom = ({ name }) => domains.has(domainOf(name)) && cluster.takes(name, spec, rules);
      assert.ok(own.length === count || !nodes.some(hasRoom), "a further member fits but waits");
    });
  }));

test("a lone pod goes to an aligned node if there is one, and there to the zone that the strategy likes best", () =>
  holdsFor(
    400,
    fc.tuple(
      listOf(fc.oneof(plainNode, numaNode({ rich: false })), 2, 11),
      podSpec({ size: fc.constantFrom(2, 4), simple: fc.constant(true), rich: false }),
      fc.constantFrom(1, -1),
      between(1, 5),
    ),
    async ([list, spec, sign, cpuWeight]) => {
      const nodes = list.map((node, index) => ({ ...node, name: `n${index}`, labels: {} }));
      const options = { strategy: sign > 0 ? "most-allocated" : "least-allocated", weights: { cpu: cpuWeight } };
      const { placements } = await place(
        [nodes.map((node) => nodeObjects(node.name, node)), pod("p", podFields(spec))],
        options,
      );
      const cluster = new ReferenceCluster(nodes);
      const costs = new Map(
        nodes.flatMap(({ name }) => {
          const fit = cluster.takes(name, spec, {}) && cluster.shareLeft(name, spec, options.weights);
          return fit ? [[name, (fit.aligned ? 0 : 10) + sign * fit.share]] : [];
        }),
      );
      assert.equal(placements.length, Math.min(1, costs.size));
      // The node's totals break ties, and weigh 1/256.
      if (costs.size > 0) assert.ok(costs.get(placements[0].node) <= Math.min(...costs.values()) + 1 / 250);
    },
  ));

test("the result is the same for any number of workers, and whatever a worker did before", async () => {
  const pools = [1, 3].map((workers) => new Topofit({ workers }));
  const inputs = samples(40, scenario).map(([nodes, queue, strategy]) => [
    { objects: objectsOf(nodes, queue) },
    { strategy, maxCopies: 20 },
  ]);
  const answers = (pool, inputs) =>
    Promise.all(
      inputs.map(async (input) => JSON.stringify([await pool.place(...input), await pool.capacity(...input)])),
    );
  try {
    assert.deepEqual(await answers(pools[0], inputs), (await answers(pools[1], inputs.toReversed())).toReversed());
  } finally {
    await Promise.all(pools.map((pool) => pool.close()));
  }
});
