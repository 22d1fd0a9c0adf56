import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, inGroup, node, pod, podGroup, pods, quota, RACK, racks, range, zoneReport } from "./support/objects.js";
import { between, holdsFor, listOf } from "./support/property.js";

const share = (fraction, fields) => ({
  wants: {},
  ...fields,
  annotations: { "gpu-fraction": `${fraction}`, ...fields?.annotations },
});
const host = (gpu, name = "n", has) => node(name, { has: { gpu, ...has } });
const held = (name, fraction, device, fields) =>
  pod(name, share(fraction, { nodeName: "n", annotations: { "topofit.io/shared-gpu": device }, ...fields }));
const devicesOf = ({ placements }) => placements.map(({ sharedGpu }) => sharedGpu);
const FRAGMENTATION = { strategy: "least-fragmentation" };

const shares = [
  ["ten tenths make one GPU", [host(1), pods("p", 11, share(0.1))], range(10, () => 0)],
  ["what is left of two devices does not add up", [host(2), pods("p", 3, share(0.6))], [0, 1]],
  [
    "the fullest device with room is taken",
    [host(3), held("a", 0.2, "0"), held("b", 0.5, "2"), pod("p", share(0.5))],
    [2],
  ],
  ["a shared GPU is not free for a whole one", [host(1), held("a", 0.1, "0"), pod("p")], []],
  ["nor is a whole one free for a share", [host(1), pod("a", { nodeName: "n" }), pod("p", share(0.1))], []],
  [
    "a running pod that names no device still holds one",
    [host(1), held("a", 0.6, undefined), pod("p", share(0.6))],
    [],
  ],
  ["a gang shares too", [host(2), gang("g", 4, share(0.5))], [0, 0, 1, 1]],
  ["a quota counts the fractions", [host(4), quota("default", { gpu: 1 }), pods("p", 5, share(0.25))], [0, 0, 0, 0]],
];
for (const [name, objects, devices] of shares)
  test(`shares: ${name}`, async () => assert.deepEqual(devicesOf(await place(objects)), devices));

const sized = (mib, gpu = 1, name = "n") => node(name, { has: { gpu }, labels: { "nvidia.com/gpu.memory": `${mib}` } });
const memory = (mib, fields) => ({ wants: {}, annotations: { "gpu-memory": `${mib}` }, ...fields });
const several = (fraction, gpus, fields) =>
  share(fraction, { ...fields, annotations: { "gpu-fraction-num-devices": `${gpus}`, ...fields?.annotations } });
const inGpuGroup = (name, fraction, group) => held(name, fraction, undefined, { labels: { "runai-gpu-group": group } });
const keeper = (group) =>
  pod(`keeper-${group}`, { nodeName: "n", labels: { app: "kai-resource-reservation", "runai-gpu-group": group } });

const kaiShares = [
  ["memory is shared to the MiB", [sized(40000), pods("p", 4, memory(13333))], [0, 0, 0]],
  ["a GPU's size is rounded down to a hundred", [sized(16384), pod("p", memory(16301))], []],
  ["a node that does not give its GPUs' size serves no memory", [host(1), pod("p", memory(1))], []],
  ["memory and fractions share a GPU", [sized(16000), held("a", 0.5, "0"), pods("p", 2, memory(8000))], [0]],
  [
    "a running pod's memory is held",
    [sized(16000), pod("a", memory(12000, { nodeName: "n" })), pods("p", 2, share(0.25))],
    [0],
  ],
  [
    "a quota counts memory as a part of the smallest GPU that has it",
    [sized(8000, 1, "small"), sized(40000, 4), quota("default", { gpu: 1 }), pods("p", 5, memory(10000))],
    [0, 0, 0, 0],
  ],
  ["several shares are of different GPUs", [host(1), pod("p", several(0.1, 2))], []],
  [
    "several shares fill GPUs before they open more",
    [host(4), pods("p", 2, several(0.5, 2))],
    [
      [0, 1],
      [0, 1],
    ],
  ],
  [
    "a running pod holds each of its GPUs",
    [host(3), pod("a", several(0.6, 2, { nodeName: "n" })), pods("p", 2, share(0.6))],
    [2],
  ],
  [
    "a reservation pod and its sharers have one GPU",
    [host(1), keeper("a"), inGpuGroup("a", 0.5, "a"), pod("p", share(0.5))],
    [0],
  ],
  ["a reservation pod keeps its GPU from a whole request", [host(1), keeper("a"), pod("p")], []],
  [
    "sharers of two groups are on two GPUs",
    [host(2), inGpuGroup("a", 0.1, "a"), inGpuGroup("b", 0.1, "b"), pod("p")],
    [],
  ],
  [
    "a pod may be in several groups",
    [
      ...[host(3), keeper("a"), keeper("b")],
      pod("a", several(0.6, 2, { nodeName: "n", labels: { "runai-gpu-group/a": "a", "runai-gpu-group/b": "b" } })),
      pods("p", 2, share(0.6)),
    ],
    [2],
  ],
];
for (const [name, objects, gpus] of kaiShares) {
  test(`shares: ${name}`, async () => {
    const { placements } = await place(objects);
    assert.deepEqual(
      placements.map(({ sharedGpu, sharedGpus }) => sharedGpus ?? sharedGpu),
      gpus,
    );
  });
}

test("shares: like pods that share several GPUs all fit if any arrangement holds them", () =>
  holdsFor(200, fc.tuple(listOf(between(0, 9), 2, 5), between(1, 5), between(2, 3)), async ([used, tenths, gpus]) => {
    let [places, most] = [used.map((taken) => Math.floor((10 - taken) / tenths)), 0];
    // Taking from the emptiest GPUs is the best that can be done.
    for (; places.sort((a, b) => b - a)[gpus - 1] > 0; most++) places = places.map((left, i) => left - (i < gpus));
    const cluster = [host(used.length), used.flatMap((taken, i) => (taken ? held(`h${i}`, taken / 10, `${i}`) : []))];
    for (const work of [
      pods("p", most + 1, several(tenths / 10, gpus)),
      gang("g", most + 1, { min: 1, ...several(tenths / 10, gpus) }),
    ]) {
      const { placements } = await place([cluster, work]);
      assert.equal(placements.length, most);
      const load = [...used];
      for (const { sharedGpus } of placements) for (const gpu of new Set(sharedGpus)) load[gpu] += tenths;
      assert.ok(Math.max(...load) <= 10 && placements.every(({ sharedGpus }) => new Set(sharedGpus).size === gpus));
    }
  }));

const victims = [
  [
    "sharers go before a whole GPU's pod of higher priority",
    [host(2), pod("keep", { nodeName: "n", priority: 50 }), held("a", 0.5, "0"), held("b", 0.5, "0")],
    {},
    ["a", "b"],
  ],
  [
    "a whole GPU's pod goes before sharers of higher priority",
    [host(2), pod("low", { nodeName: "n" }), held("a", 0.1, "0", { priority: 50 })],
    {},
    ["low"],
  ],
  [
    "the lowest priority is found on any node",
    [
      range(20, (i) => [host(1, `m${i}`), held(`mid${i}`, 0.6, "0", { nodeName: `m${i}`, priority: 50 })]),
      [host(1), held("a", 0.6, "0")],
    ],
    share(0.5),
    ["a"],
  ],
  ["a reservation pod is left to KAI", [host(1), keeper("g"), inGpuGroup("a", 0.5, "g")], {}, ["a"]],
];
for (const [name, cluster, wants, evicted] of victims) {
  test(`shares: ${name}`, async () => {
    const { evictions } = await place([cluster, pod("p", { ...wants, priority: 100 })], { preempt: true });
    assert.deepEqual(evictions.map(({ pod }) => pod.slice("default/".length)).sort(), evicted);
  });
}

test("shares: a service hands out several GPUs, and counts memory whichever it sees first, pod or node", async () => {
  const { reserve, push } = await serviceOn([quota("default", { gpu: 2 }), pod("a", memory(4000, { nodeName: "n" }))]);
  await push(sized(16000, 2));
  const [{ seats }] = (await reserve(pod("p", several(0.75, 2)))).reservations;
  assert.equal(seats[0].annotations["topofit.io/shared-gpu"], "0,1");
  assert.deepEqual(devicesOf(await reserve(pods("q", 2, share(0.25)))), [1]);
});

test("shares: a fraction that makes no sense is refused by name", async () => {
  for (const fields of [share("half"), share(1.5), share(0), share(0.5, { wants: { gpu: 1 } })])
    await assert.rejects(async () => place([host(1), pod("p", fields)]), /annotations\[gpu-fraction\]/);
});

test("shares: evicting the last sharer frees the whole GPU", async () => {
  const objects = [
    host(2),
    held("a", 0.5, "0"),
    held("b", 0.2, "1"),
    held("c", 0.2, "1", { priority: 99 }),
    pod("p", { priority: 1 }),
  ];
  assert.deepEqual(
    (await place(objects, { preempt: true })).evictions.map(({ pod }) => pod),
    ["default/a"],
  );
});

test("shares: a gang of unlike ones is never said not to fit when it does", async () => {
  const members = [0.4, 0.4, 0.3, 0.3, 0.3, 0.3].map((size, index) =>
    pod(`p${index}`, share(size, { labels: inGroup("g") })),
  );
  assert.ok((await place([host(2), podGroup("g", 6), members])).unplaced.every(({ code }) => code === "gave-up"));
});

test("shares: live, a reservation holds its device, and names it", async () => {
  const live = await serviceOn([host(2)]);
  const seats = [];
  for (const one of pods("p", 3, share(0.6))) seats.push((await live.reserve(one)).reservations[0]?.seats[0]);
  assert.deepEqual(
    seats.map((seat) => seat?.annotations["topofit.io/shared-gpu"]),
    ["0", "1", undefined],
  );
});

test("under any strategy, nothing is overcommitted and no pod that fits is refused", () =>
  holdsFor(
    600,
    fc.tuple(
      fc.constantFrom("most-allocated", "least-allocated", "best-fit", "fgd", "least-fragmentation"),
      listOf(fc.record({ gpu: between(0, 4), cpu: between(1, 16) }), 1, 5),
      listOf(fc.record({ milli: fc.constantFrom(0, 100, 330, 500, 810, 1000, 2000), cpu: between(0, 5) }), 1, 30),
    ),
    async ([strategy, hosts, tasks]) => {
      const made = tasks.map(({ milli, cpu }, index) =>
        pod(
          `p${index}`,
          milli % 1000 ? share(milli / 1000, { wants: { cpu } }) : { wants: { cpu, gpu: milli / 1000 } },
        ),
      );
      const { placements } = await place([hosts.map((has, index) => node(`${index}`, { has })), made], { strategy });
      const state = hosts.map((has) => ({ ...has, devices: has.gpu, shared: new Map() }));
      tasks.forEach(({ milli, cpu }, index) => {
        const fits = (own, device) =>
          own.cpu >= cpu && (own.shared.has(device) ? own.shared.get(device) >= milli : own.gpu * 1000 >= milli);
        const { node: name, sharedGpu } = placements.find(({ pod }) => pod === `default/p${index}`) ?? {};
        if (!name)
          return assert.ok(
            state.every((own) =>
              [-1, ...(milli % 1000 ? own.shared.keys() : [])].every((device) => !fits(own, device)),
            ),
          );
        const own = state[name];
        assert.ok(fits(own, sharedGpu) && (milli % 1000 ? sharedGpu < own.devices : sharedGpu === undefined));
        own.cpu -= cpu;
        if (!own.shared.has(sharedGpu)) own.gpu -= Math.ceil(milli / 1000);
        if (milli % 1000) own.shared.set(sharedGpu, (own.shared.get(sharedGpu) ?? 1000) - milli);
      });
    },
  ));

const trainers = (count, wants) => pods("train", count, { wants });
const foresight = [
  [
    "CPU that GPUs need is left to them",
    [
      host(2, "a", { cpu: 8 }),
      host(0, "b", { cpu: 64 }),
      pod("first", { wants: { cpu: 6 } }),
      trainers(2, { cpu: 4, gpu: 1 }),
    ],
    "b",
  ],
  [
    "a zone is kept whole",
    [
      ["a", "b"].map((name) => host(4, name)),
      zoneReport("a", [{ gpu: [2, 2] }, { gpu: [2, 0] }]),
      zoneReport("b", [{ gpu: [2, 2] }, { gpu: [2, 2] }]),
      pod("old", { nodeName: "a", wants: { gpu: 2 } }),
      host(3, "c"),
      zoneReport("c", [{ gpu: 3 }]),
      pod("first"),
      trainers(4, { gpu: 2 }),
    ],
    "c",
  ],
  [
    "a rack is kept whole",
    [racks({ x: { a: [1, 1, 1, 1], b: [1, 1] } }), pod("first"), gang("g", 4, { required: RACK })],
    "x-b-0",
  ],
];
for (const [name, objects, wanted] of foresight) {
  test(`least-fragmentation: ${name}`, async () => {
    assert.equal(nodesOf(await place(objects, FRAGMENTATION)).first, wanted);
    assert.notEqual(nodesOf(await place(objects)).first, wanted);
  });
}

test("least-fragmentation: a gang takes the rack that larger gangs miss least", async () => {
  const objects = [
    racks({ x: { a: [1, 1, 1, 1], b: [1, 1, 1, 1, 1, 1] } }),
    gang("small", 2, { required: RACK }),
    ["g", "h"].map((name) => gang(name, 4, { required: RACK })),
  ];
  assert.deepEqual(
    [(await place(objects, FRAGMENTATION)).unplaced.length, (await place(objects)).unplaced.length],
    [0, 4],
  );
});
