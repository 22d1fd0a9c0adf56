import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { numaNode, plainNode, podSpec } from "./reference/arbitraries.js";
import { bestRank, domainCounts, fewestDomains, keepsConstraints, ranker } from "./reference/exhaustive.js";
import { Host, nodeObjects, podFields } from "./reference/host.js";
import { place } from "./support/engine.js";
import { BLOCK, GPU, HOST, inGroup, podGang, podGroup, pods, RACK, topology } from "./support/objects.js";
import { between, listOf, rarely, samples } from "./support/property.js";

const KEYS = [undefined, BLOCK, RACK, HOST];
const firstFitNode = numaNode({ zones: between(2, 3), policy: fc.constant("single-numa-node"), rich: false });
const anyNode = fc.oneof(plainNode, numaNode({ zones: fc.constant(2), rich: false }));

const cluster = (node, mostHosts = 2) =>
  listOf(listOf(listOf(node, 1, mostHosts), 1, 3), 1, 2).map((blocks) =>
    blocks.flatMap((racks, b) =>
      racks.flatMap((hosts, r) => hosts.map((host, h) => ({ ...host, path: [`b${b}`, `r${r}`, `h${h}`] }))),
    ),
  );

const level = fc.constantFrom(0, 0, 1, 2, 2, 3);
const nestedGang = ({ simple, roles = [1, 3], count = between(1, 3) }) =>
  fc.record({
    level: fc.constantFrom(0, 0, 1, 1, 2),
    groups: listOf(level, 2),
    roles: listOf(
      fc.record({
        spec: podSpec({ size: fc.constantFrom(4, 8), rich: false, simple }),
        count,
        level: rarely(3, level).map((level) => level ?? 0),
        group: rarely(2, between(0, 1)),
        alone: rarely(6, fc.constant(true)),
      }),
      ...roles,
    ),
  });

const DISLIKED = [{ key: "spot", effect: "PreferNoSchedule" }];

function clusterObjects(nodes) {
  return [
    topology(),
    nodes.map((node) =>
      nodeObjects(node.path.join("-"), {
        ...node,
        labels: { [BLOCK]: node.path[0], [RACK]: node.path[1] },
        taints: node.disliked && DISLIKED,
      }),
    ),
  ];
}

function roleFields({ spec, alone }, index, labels) {
  const term = { labelSelector: { matchLabels: { role: `r${index}` } }, topologyKey: HOST };
  const affinity = alone && { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  return { ...podFields(spec), labels: { ...labels, role: `r${index}` }, affinity };
}

function gangObjects({ level, preferred, roles, groups }, subgroupsHave = "required") {
  return podGang("gang", {
    required: KEYS[level],
    preferred: KEYS[preferred],
    roles: roles.map((role, index) => ({
      name: `r${index}`,
      count: role.count,
      min: role.min,
      [subgroupsHave]: KEYS[role.level],
      ...roleFields(role, index),
    })),
    groups: groups.map((level, group) => ({
      name: `g${group}`,
      [subgroupsHave]: KEYS[level],
      roles: roles.flatMap((role, index) => (role.group === group ? `r${index}` : [])),
    })),
  });
}

/** Replays the result on the reference, and returns each placed pod's role and node. */
function replay(nodes, gang, { placements }) {
  const hosts = new Map(nodes.map((node) => [node.path.join("-"), { node, host: new Host(node) }]));
  const placed = placements.map(({ pod, node, numa }) => {
    const role = Number(/r(\d+)-/.exec(pod)[1]);
    const entry = hosts.get(node);
    entry.host = entry.host.admit(gang.roles[role].spec);
    assert.ok(entry.host, `${node} refuses ${pod}`);
    assert.deepEqual(numa, entry.host.numa);
    return { role, node: entry.node };
  });
  assert.ok(keepsConstraints(gang, placed), "a constraint is broken");
  return placed;
}

const families = {
  "like pods": [
    cluster(fc.oneof(plainNode, firstFitNode), 3),
    nestedGang({ simple: fc.boolean(), roles: [1, 1], count: between(2, 9) }),
  ],
  "nested gangs on nodes without zones": [cluster(plainNode), nestedGang({ simple: fc.constant(true), roles: [2, 3] })],
  "nested gangs on single-numa-node": [cluster(firstFitNode), nestedGang({ simple: fc.constant(true), roles: [2, 3] })],
  "nested gangs of any pods under any policy": [cluster(anyNode), nestedGang({ simple: fc.boolean() })],
};

for (const [family, arbitraries] of Object.entries(families)) {
  test(`${family}: the verdict is the exhaustive search's, and so is the domain count in 99% of placements`, async (t) => {
    const tally = { placed: 0, refused: 0, suboptimal: 0 };
    for (const [nodes, gang] of samples(250, fc.tuple(...arbitraries))) {
      const result = await place([clusterObjects(nodes), gangObjects(gang)]);
      const best = fewestDomains(
        nodes,
        gang,
        gang.roles.map(({ count }) => count),
      );
      const instance = JSON.stringify({ nodes, gang });
      assert.equal(result.unplaced[0]?.code, best ? undefined : "cannot-fit", instance);
      if (!best) {
        assert.deepEqual(result.placements, []);
        tally.refused++;
        continue;
      }
      const isOptimal = String(domainCounts(replay(nodes, gang, result).map(({ node }) => node))) === String(best);
      assert.ok(isOptimal || result.gangs[0].score < 1, `a score of 1 claims the optimum: ${instance}`);
      tally.placed++;
      tally.suboptimal += isOptimal ? 0 : 1;
    }
    t.diagnostic(JSON.stringify(tally));
    assert.ok(tally.placed > 25 && tally.refused > 25, "the instances should cover both verdicts");
    assert.ok(tally.suboptimal <= tally.placed / 100, JSON.stringify(tally));
  });
}

const sometimesDisliked = (node) =>
  fc.tuple(node, rarely(4, fc.constant(true))).map(([node, disliked]) => ({ ...node, disliked }));
const mixedNode = sometimesDisliked(fc.oneof(plainNode, firstFitNode));
// With few sizes of node, domains are often equally tight, and then the levels below decide between them.
const gpuNode = fc.constantFrom(1, 2, 4).map((gpus) => ({ totals: { cpu: 64, memory: 512, [GPU]: gpus, pods: 110 } }));
const withGpus = (gang) => ({
  ...gang,
  roles: gang.roles.map((role, index) => {
    const wants = { cpu: 1 + index, memory: 1, [GPU]: 1 + (index % 2) };
    return { ...role, spec: { guaranteed: true, containers: [{ name: "main", kind: "app", wants }] } };
  }),
});
const likePods = nestedGang({ simple: fc.constant(true), roles: [1, 1], count: between(1, 7) });
const unlikePods = nestedGang({ simple: fc.constant(true), roles: [2, 3] });

const preferring = {
  "like pods on nodes of few sizes": [cluster(gpuNode, 3), likePods.map(withGpus)],
  "like pods on nodes that differ in alignment and taints": [cluster(mixedNode, 3), likePods],
  "nested gangs on nodes of few sizes": [cluster(gpuNode, 3), unlikePods.map(withGpus)],
  "nested gangs on nodes that differ in alignment and taints": [cluster(mixedNode), unlikePods],
  "subgroups whose preferences can all be met": [cluster(gpuNode, 3), unlikePods.map(withGpus), "preferred"],
};

for (const [family, [clusters, gangs, subgroupsHave]] of Object.entries(preferring)) {
  test(`${family}: under a preferred level, 99% of placements have the exhaustive search's rank`, async (t) => {
    const tally = { placed: 0, suboptimal: 0 };
    for (const [nodes, nested, preferred] of samples(250, fc.tuple(clusters, gangs, between(1, 2)))) {
      const gang = { ...nested, preferred: Math.max(preferred, nested.level) };
      const best = bestRank(nodes, gang);
      if (!best) continue;
      const result = await place([clusterObjects(nodes), gangObjects(gang, subgroupsHave)]);
      assert.deepEqual(result.unplaced, [], JSON.stringify({ nodes, gang }));
      const rank = ranker(nodes, gang)(replay(nodes, gang, result));
      tally.placed++;
      tally.suboptimal += String(rank) === String(best) ? 0 : 1;
    }
    t.diagnostic(JSON.stringify(tally));
    assert.ok(tally.placed > 50, "enough of the instances should fit");
    assert.ok(tally.suboptimal <= tally.placed / 100, JSON.stringify(tally));
  });
}

const choices = ([first, ...rest]) =>
  first === undefined
    ? [[]]
    : choices(rest).flatMap((tail) => Array.from({ length: first + 1 }, (_, count) => [count, ...tail]));

test("a gang of mixed pods starts if any members that make its minimum fit, and whole if all of them do", async () => {
  const arbitrary = fc.tuple(
    cluster(fc.oneof(plainNode, firstFitNode)),
    nestedGang({ simple: fc.constant(true), roles: [2, 3] }),
    between(1, 6),
    between(1, 3),
  );
  for (const [nodes, nested, wanted, level] of samples(250, arbitrary)) {
    const gang = { level, groups: [], roles: nested.roles.map((role) => ({ ...role, level: 0 })) };
    const counts = gang.roles.map(({ count }) => count);
    const total = (list) => list.reduce((sum, count) => sum + count);
    const minimum = Math.min(wanted, total(counts));
    const members = gang.roles.map((role, index) =>
      pods(`r${index}`, role.count, roleFields(role, index, inGroup("gang"))),
    );
    const result = await place([clusterObjects(nodes), podGroup("gang", minimum, { required: KEYS[level] }), members]);

    const fits = choices(counts).some((choice) => total(choice) === minimum && fewestDomains(nodes, gang, choice));
    const placed = replay(nodes, gang, result);
    const instance = JSON.stringify({ nodes, gang, minimum });
    assert.ok(fits ? placed.length >= minimum : placed.length === 0, instance);
    assert.equal(result.unplaced.length === 0, fewestDomains(nodes, gang, counts) !== undefined, instance);
    assert.ok(
      result.unplaced.every(({ code }) => code === "cannot-fit"),
      instance,
    );
  }
});
