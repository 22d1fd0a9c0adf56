// Plans and fixes on small clusters, against a judge that tries every arrangement and every smaller fix.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { defrag, explain, place } from "./support/engine.js";
import { BLOCK, gang, node, quota, RACK, range, running, topology, zoneReport } from "./support/objects.js";
import { between, holdsFor, listOf, rarely } from "./support/property.js";

const ZONE_GPUS = 4;
const sum = (items) => items.reduce((total, { gpu }) => total + gpu, 0);
const flag = (odds) => rarely(odds, fc.constant(true));
const resident = fc.record({ gpu: between(1, 3), isBare: flag(7) });
const worlds = (extras, more = {}) =>
  fc
    .record({
      nodes: listOf(fc.record({ rack: between(0, 2), zones: listOf(listOf(resident, 0, 2), 1, 2), ...extras }), 2, 4),
      size: between(1, 3),
      gpu: between(2, 4),
      level: fc.constant(RACK),
      ...more,
    })
    .map(({ nodes, ...world }) => ({
      ...world,
      nodes: nodes.map(({ zones, ...own }, index) => ({ ...own, name: `n${index}`, zones: zones.length })),
      pods: nodes.flatMap(({ zones }, index) =>
        zones.flatMap((pods, zone) =>
          pods
            .filter((_, place) => sum(pods.slice(0, place + 1)) <= ZONE_GPUS)
            .map((one, place) => ({ ...one, name: `p${index}${zone}${place}`, node: `n${index}`, zone })),
        ),
      ),
    }));

function objectsOf({ nodes, pods, size, gpu, level, tolerations, limit }) {
  const placement = (zone) => ({
    "topofit.io/placement": JSON.stringify({ version: 1, plan: "p", numa: { main: [zone] } }),
  });
  return [
    topology(),
    ...nodes.flatMap(({ name, rack, zones, isCordoned, taint }) => [
      node(name, {
        has: { gpu: zones * ZONE_GPUS },
        labels: { [BLOCK]: `b${rack >> 1}`, [RACK]: `r${rack}` },
        spec: { unschedulable: isCordoned, taints: taint && [{ key: taint, effect: "NoSchedule" }] },
      }),
      zoneReport(
        name,
        range(zones, (zone) => ({
          gpu: [ZONE_GPUS, ZONE_GPUS - sum(pods.filter((one) => one.node === name && one.zone === zone))],
        })),
      ),
    ]),
    ...pods.map(({ name, node, gpu, zone, isBare }) =>
      running(name, node, gpu, { annotations: placement(zone), metadata: isBare ? { ownerReferences: [] } : {} }),
    ),
    ...gang("g", size, { required: level, wants: { gpu }, tolerations }),
    ...(limit === undefined ? [] : [quota("default", { gpu: limit }, { gpu: limit })]),
  ];
}

function* subsets(items, size, from = 0) {
  if (size === 0) yield [];
  for (let index = from; size > 0 && index < items.length; index++)
    for (const rest of subsets(items, size - 1, index + 1)) yield [items[index], ...rest];
}

/** Whether the gang and these pods can be given zones, once the pods have left theirs. */
function canRearrange({ nodes, pods, size, gpu }, moved) {
  const bins = nodes.flatMap((own) =>
    range(own.zones, (zone) => ({
      ...own,
      free: ZONE_GPUS - sum(pods.filter((one) => one.node === own.name && one.zone === zone && !moved.includes(one))),
    })),
  );
  const fit = ([next, ...rest]) =>
    !next ||
    bins.some((bin) => {
      if (bin.free < next.gpu || bin.isCordoned || bin.taint || (next.rack ?? bin.rack) !== bin.rack) return false;
      bin.free -= next.gpu;
      const fits = fit(rest);
      bin.free += next.gpu;
      return fits;
    });
  return range(3).some((rack) => fit([...range(size, () => ({ gpu, rack })), ...moved]));
}

function fewestMoves(world) {
  const movable = world.pods.filter(({ isBare }) => !isBare);
  return range(movable.length + 1).find((size) =>
    [...subsets(movable, size)].some((moved) => canRearrange(world, moved)),
  );
}

/** Each kubelet gives a pod the lowest zone that has room. */
function assertAdmitted(world, { moves, placements }) {
  const moved = moves.map(({ pod }) => world.pods.find(({ name }) => pod === `default/${name}`));
  const staying = world.pods.filter((one) => !moved.includes(one));
  const arriving = [
    ...placements.map(({ node }) => ({ node, gpu: world.gpu })),
    ...moves.map(({ to }, index) => ({ node: to, gpu: moved[index].gpu })),
  ];
  for (const { node, gpu } of arriving) {
    const usedIn = (zone) => sum(staying.filter((one) => one.node === node && one.zone === zone));
    const zone = range(world.nodes.find(({ name }) => name === node).zones).find(
      (zone) => usedIn(zone) + gpu <= ZONE_GPUS,
    );
    assert.notEqual(zone, undefined, `${node} refuses a pod`);
    staying.push({ node, zone, gpu });
  }
  assert.ok(moved.every(({ isBare }) => !isBare));
}

test("a plan has the fewest moves, and none is denied that exists", async () => {
  const seen = { planned: 0, "no-plan": 0 };
  await holdsFor(400, worlds({}), async (world) => {
    const [result, fewest] = [await defrag(objectsOf(world)), fewestMoves(world)];
    assert.equal(result.placements.length, fewest === undefined ? 0 : world.size);
    assert.equal(result.moves.length, fewest ?? 0);
    assertAdmitted(world, result);
    for (const { verdict, lowerBound } of result.plans) {
      assert.deepEqual([verdict, lowerBound], [fewest === undefined ? "no-plan" : "planned", fewest]);
      seen[verdict]++;
    }
  });
  assert.ok(seen.planned > 20 && seen["no-plan"] > 20, JSON.stringify(seen));
});

const starts = async (world) => (await place(objectsOf(world))).placements.length > 0;
const ended = (world, pods) => ({ ...world, pods: world.pods.filter((one) => !pods.includes(one)) });
const uncordoned = (world, names) => ({
  ...world,
  nodes: world.nodes.map((own) => (names.includes(own.name) ? { ...own, isCordoned: false } : own)),
});
const added = (world, like, count) => ({
  ...world,
  nodes: [...world.nodes, ...range(count, (index) => ({ ...like, name: `new${index}`, isCordoned: false }))],
});
const LEVELS = [RACK, BLOCK, ""];

/** For each kind: the world after a fix, the fix's size, and the worlds after every fix of some size. */
const KINDS = {
  wait: {
    after: (world, { blockers }) =>
      ended(
        world,
        world.pods.filter(({ name }) => blockers.includes(`default/${name}`)),
      ),
    size: ({ blockers }) => blockers.length,
    all: (world, size) => [...subsets(world.pods, size)].map((pods) => ended(world, pods)),
    largest: (world) => world.pods.length,
  },
  uncordon: {
    after: (world, { nodes }) => uncordoned(world, nodes),
    size: ({ nodes }) => nodes.length,
    all: (world, size) =>
      [
        ...subsets(
          world.nodes.map(({ name }) => name),
          size,
        ),
      ].map((names) => uncordoned(world, names)),
    largest: (world) => world.nodes.length,
  },
  tolerate: {
    after: (world, { key }) => ({ ...world, tolerations: [{ key, operator: "Exists" }] }),
    size: () => 1,
    all: (world, size) => (size === 1 ? ["x", "y"].map((key) => KINDS.tolerate.after(world, { key })) : []),
    largest: () => 1,
  },
  widen: {
    after: (world, { level }) => ({ ...world, level }),
    size: ({ level }) => LEVELS.indexOf(level),
    all: (world, size) => [{ ...world, level: LEVELS[size] }],
    largest: () => 2,
  },
  shrink: {
    after: (world, { pods }) => ({ ...world, size: pods }),
    size: ({ pods }, world) => world.size - pods,
    all: (world, size) => [{ ...world, size: world.size - size }],
    largest: (world) => world.size - 1,
  },
  "raise-quota": {
    after: (world, { amount }) => ({ ...world, limit: world.limit + amount }),
    size: ({ amount }) => amount,
    all: (world, size) => (world.limit === undefined ? [] : [{ ...world, limit: world.limit + size }]),
    largest: () => 100,
  },
  "add-nodes": {
    after: (world, { like, count }) =>
      added(
        world,
        world.nodes.find(({ name }) => name === like),
        count,
      ),
    size: ({ count }) => count,
    all: (world, size) => world.nodes.map((like) => added(world, like, size)),
    largest: (world) => world.size,
  },
};

test("every fix starts the subject, no smaller one of its kind would, and no kind is missed", async () => {
  const seen = new Set();
  const extras = { isCordoned: flag(4), taint: rarely(5, fc.constantFrom("x", "y")) };
  await holdsFor(200, worlds(extras, { limit: rarely(3, between(4, 20)) }), async (world) => {
    const { verdict, fixes } = await explain("g", objectsOf(world));
    if (verdict === "placed") return assert.deepEqual(fixes, []);
    for (const [kind, { after, size, all, largest }] of Object.entries(KINDS)) {
      const fix = fixes.find((one) => one.kind === kind);
      if (fix) assert.ok(await starts(after(world, fix)), `${fix.message} does not help`);
      for (const smaller of all(world, fix ? size(fix, world) - 1 : largest(world)))
        assert.ok(!(await starts(smaller)), `a smaller ${kind} helps`);
    }
    const isAllowed = sum(world.pods) + world.size * world.gpu <= (world.limit ?? Infinity);
    const { moves } = fixes.find(({ kind }) => kind === "move") ?? {};
    assert.equal(moves?.length, isAllowed ? fewestMoves(world) : undefined);
    if (moves) {
      const moved = (one) => moves.find(({ pod }) => pod === `default/${one.name}`);
      const pods = world.pods.map((one) =>
        moved(one) ? { ...one, node: moved(one).to, zone: moved(one).numa.main[0] } : one,
      );
      assert.ok(await starts({ ...world, pods }));
    }
    for (const { kind } of fixes) seen.add(kind);
  });
  assert.deepEqual([...seen].sort(), [...Object.keys(KINDS), "move"].sort());
});
