import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { PlaceResponse } from "../dist/generated/topofit/v1/service.js";
import { resultFromWire } from "../dist/wire/results.js";
import { harderInstances, podWith } from "./allocator/instances.js";
import { canAllocate, verifyDevices } from "./reference/devices.js";
import * as dra from "./support/devices.js";
import { capacity, explain, nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, inGroup, node, object, pod, podGroup, pods, quota, RACK, range, zoneReport } from "./support/objects.js";
import { holdsFor } from "./support/property.js";

const {
  claim,
  claiming,
  claimTemplate,
  deviceClass,
  devicesOn,
  fromTemplate,
  gpus,
  naming,
  onRoots,
  ROOT,
  slice,
  wants,
} = dra;
const PAIR = [wants("gpu"), wants("nic")];
const common = [
  deviceClass("gpu"),
  deviceClass("nic"),
  claimTemplate("one", [wants("gpu")]),
  claimTemplate("two", [wants("gpu", 2)]),
  claimTemplate("pair", PAIR, [{ matchAttribute: ROOT }]),
  claimTemplate("port", [wants("nic")]),
];
const asExtended = deviceClass("gpu", { extendedResourceName: "nvidia.com/gpu" });
const railed = (name, gpuRoots, nicRoots) => [
  devicesOn(name, onRoots("gpu", gpuRoots)),
  slice(name, onRoots("nic", nicRoots), { driver: "nic" }),
];
const inRack = (rack, ports) => [
  range(2, (index) => node(`${rack}${index}`, { labels: { [RACK]: rack } })),
  slice(rack, onRoots("port", range(ports)), { driver: "nic", reach: { nodeSelector: dra.selecting(RACK, rack) } }),
];
const owned = { ownerReferences: [{ apiVersion: "v1", kind: "Pod", name: "low", controller: true }] };

/** A node with four partitions of one chip, which has cores for only two of them. */
function partitioned(name, fields) {
  const cores = (value) => ({ cores: { value } });
  const partitions = gpus(4, { consumesCounters: [{ counterSet: "chip", counters: cores("1") }] });
  return [node(name, fields), slice(name, partitions, { sharedCounters: [{ name: "chip", counters: cores("2") }] })];
}

/** By pod: its devices as `pool/device`, or null if it waits. */
function devicesIn({ placements, unplaced }) {
  const bare = (id) => id.slice("default/".length);
  return Object.fromEntries([
    ...placements.map(({ pod, devices = [] }) => [
      bare(pod),
      devices.map(({ pool, device }) => `${pool}/${device}`).join(" "),
    ]),
    ...unplaced.map(({ pod }) => [bare(pod), null]),
  ]);
}

const cases = [
  [
    "a device is given once",
    [devicesOn("n", gpus(2)), pods("p", 3, fromTemplate("one"))],
    { "p-0": "n/gpu-0", "p-1": "n/gpu-1", "p-2": null },
  ],
  [
    "a gang counts only the partitions that can be had together",
    [
      partitioned("a", { labels: { [RACK]: "a" } }),
      devicesOn("b", gpus(8), { labels: { [RACK]: "b" } }),
      gang("g", 3, { ...fromTemplate("one"), required: RACK }),
    ],
    { "g-0": "b/gpu-0", "g-1": "b/gpu-1", "g-2": "b/gpu-2" },
  ],
  [
    "an allocation holds its device without a pod",
    [devicesOn("n", gpus(2)), claim("c", [wants("gpu")], ["n/gpu-0"]), claiming("p", "one")],
    { p: "n/gpu-1" },
  ],
  [
    "a running pod whose claim is not in the input holds devices too",
    [devicesOn("n", gpus(2)), claiming("old", "one", { nodeName: "n" }), claiming("p", "two")],
    { p: null },
  ],
  [
    "an allocated claim takes its pod to its node",
    [devicesOn("a", gpus(1)), devicesOn("b", gpus(1)), claim("c", [wants("gpu")], ["b/gpu-0"]), pod("p", naming("c"))],
    { p: "b/gpu-0" },
  ],
  [
    "pods that name one claim share its device",
    [devicesOn("a", gpus(1)), devicesOn("b", gpus(1)), claim("c", [wants("gpu")]), pods("p", 2, naming("c"))],
    { "p-0": "a/gpu-0", "p-1": "a/gpu-0" },
  ],
  [
    "and so do a gang's",
    [
      devicesOn("a", gpus(1), { has: { pods: 1 } }),
      devicesOn("b", gpus(1)),
      claim("c", [wants("gpu")]),
      gang("g", 2, naming("c")),
    ],
    { "g-0": "b/gpu-0", "g-1": "b/gpu-0" },
  ],
  [
    "a GPU is paired with the NIC on its root",
    [railed("n", [0, 1], [2, 1]), pods("p", 2, fromTemplate("pair"))],
    { "p-0": "n/gpu-1 n/nic-1", "p-1": null },
  ],
  [
    "a gang's pods are given devices jointly",
    [
      railed("n", [0, 1], [0]),
      podGroup("g", 2),
      claiming("a", "one", { labels: inGroup("g") }),
      claiming("b", "pair", { labels: inGroup("g") }),
    ],
    { a: "n/gpu-1", b: "n/gpu-0 n/nic-0" },
  ],
  [
    "a rack's port is one device for all its nodes",
    [inRack("a", 1), pods("p", 2, fromTemplate("port"))],
    { "p-0": "a/port-0", "p-1": null },
  ],
  [
    "a gang takes the rack with enough ports",
    [inRack("a", 1), inRack("b", 2), gang("g", 2, { required: RACK, ...fromTemplate("port") })],
    { "g-0": "b/port-0", "g-1": "b/port-1" },
  ],
  [
    "an extended resource and a claim draw on the same devices",
    [asExtended, devicesOn("n", gpus(2)), pod("a"), claiming("b", "one"), pod("c")],
    { a: "n/gpu-0", b: "n/gpu-1", c: null },
  ],
  [
    "a device plugin's GPUs are not a class's",
    [asExtended, node("m", { has: { gpu: 1 } }), devicesOn("n", []), claiming("a", "one"), pod("b")],
    { a: null, b: "" },
  ],
  [
    "a node may have both",
    [asExtended, devicesOn("n", gpus(1), { has: { gpu: 1 } }), claiming("a", "one"), pod("b"), pod("c")],
    { a: "n/gpu-0", b: "", c: null },
  ],
  [
    "a running pod's extended resource holds devices",
    [asExtended, devicesOn("n", gpus(2)), pod("old", { nodeName: "n" }), claiming("p", "two")],
    { p: null },
  ],
  [
    "a class can be asked for by its own resource name",
    [devicesOn("n", gpus(1)), pods("p", 2, { wants: { "deviceclass.resource.kubernetes.io/gpu": 1 } })],
    { "p-0": "n/gpu-0", "p-1": null },
  ],
  [
    "a quota counts devices as the class's extended resource",
    [asExtended, devicesOn("n", gpus(4)), quota("default", { gpu: 3 }), pods("p", 2, fromTemplate("two"))],
    { "p-0": "n/gpu-0 n/gpu-1", "p-1": null },
  ],
  [
    "a quota that does not name a class does not limit it",
    [devicesOn("n", gpus(1)), quota("default", { cpu: 1 }), claiming("p", "one")],
    { p: "n/gpu-0" },
  ],
  [
    "a rule taints a device",
    [
      devicesOn("n", gpus(2)),
      object("resource.k8s.io/v1", "DeviceTaintRule", "r", {
        spec: { deviceSelector: { device: "gpu-0" }, taint: { key: "k", effect: "NoSchedule" } },
      }),
      claiming("p", "one"),
    ],
    { p: "n/gpu-1" },
  ],
  [
    "an incomplete pool gives nothing",
    [
      node("n"),
      slice("n", gpus(1), { pool: { name: "n", generation: 1, resourceSliceCount: 2 } }),
      claiming("p", "one"),
    ],
    { p: null },
  ],
  [
    "devices are placed beside NUMA zones",
    [
      devicesOn("n", gpus(4)),
      zoneReport("n", [{ cpu: 4 }, { cpu: 4 }]),
      gang("g", 3, { min: 1, ...fromTemplate("one"), wants: { cpu: 3, memory: "1Gi" } }),
    ],
    { "g-0": "n/gpu-0", "g-1": "n/gpu-1", "g-2": null },
  ],
];
for (const [name, objects, expected] of cases) {
  test(`devices: ${name}`, async () => {
    const all = [common, objects].flat(Infinity);
    assert.deepEqual(devicesIn(await place(all)), expected);
    // A service takes the same work one request at a time, with the earlier ones only reserved.
    const { reserve } = await serviceOn(all);
    const waiting = all.filter(({ kind, spec }) => kind === "Pod" && !spec.nodeName);
    const requests = all.some(({ kind }) => kind === "PodGroup") ? [waiting] : waiting;
    const live = {};
    for (const request of requests) Object.assign(live, devicesIn(await reserve(request)));
    assert.deepEqual(live, expected);
  });
}

const refusals = [
  [
    "the request",
    [devicesOn("n", gpus(1)), claiming("p", "two")],
    /1 node\(s\) had too few free devices for request gpu of claim dev/,
  ],
  [
    "the constraint",
    [railed("n", [0], [1]), claiming("p", "pair")],
    /no free devices that meet matchAttribute .*pcieRoot of claim dev/,
  ],
  ["a missing template", [node("n"), claiming("p", "none")], /ResourceClaimTemplate none is not found/],
  [
    "a missing class",
    [node("n"), claimTemplate("t", [wants("tpu")]), claiming("p", "t")],
    /DeviceClass tpu is not found/,
  ],
  [
    "a selector that cannot be evaluated",
    [
      devicesOn("n", gpus(1)),
      claimTemplate("t", [wants("gpu", 1, { where: "device.attributes['a'].b" })]),
      claiming("p", "t"),
    ],
    /on device gpu.example.com\/n\/gpu-0 the selector "device.attributes\['a'\].b" fails/,
  ],
];
for (const [name, objects, message] of refusals) {
  test(`devices: a refusal names ${name}, and harms no other pod`, async () => {
    const all = [common, objects, pod("other", { wants: {} })];
    assert.deepEqual(nodesOf(await place(all)), { p: null, other: "n" });
    assert.match((await explain("p", all)).unplaced[0].message, message);
  });
}

test("devices: files without any DRA object place the pod, with a warning", async () => {
  const { placements, warnings } = await place([node("n"), claiming("p", "one")]);
  assert.deepEqual(
    [placements.length, warnings],
    [1, ["Placement does not check the DRA resource claims of: default/p"]],
  );
});

test("devices: a node that serves an earlier alternative is preferred", async () => {
  const choices = [
    { name: "big", deviceClassName: "gpu", count: 2 },
    { name: "small", deviceClassName: "gpu" },
  ];
  const objects = [
    common,
    devicesOn("a", gpus(1)),
    devicesOn("b", gpus(2)),
    claimTemplate("t", [{ name: "r", firstAvailable: choices }]),
  ];
  const [{ node, devices }] = (await place([objects, claiming("p", "t")])).placements;
  assert.deepEqual([node, devices.map(({ request }) => request)], ["b", ["r/big", "r/big"]]);
});

test("devices: preemption frees the devices of its victims, and takes no more than it needs", async () => {
  const holder = (name, device) => [
    claim(name, [wants("gpu")], [`n/${device}`], owned),
    pod(name, { nodeName: "n", ...naming(name) }),
  ];
  const cluster = [common, railed("n", [0, 1], [1]), holder("a", "gpu-0"), holder("b", "gpu-1")];
  const result = await place([cluster, claiming("p", "pair", { priority: 1 })], { preempt: true });
  assert.deepEqual(
    [result.evictions.map(({ pod }) => pod), devicesIn(result)],
    [["default/b"], { p: "n/gpu-1 n/nic-0" }],
  );
});

test("devices: a claim that a survivor shares is not freed", async () => {
  const users = [0, 9].map((priority) => pod(`u${priority}`, { nodeName: "n", priority, ...naming("c") }));
  const objects = [common, devicesOn("n", gpus(1)), claim("c", [wants("gpu")], ["n/gpu-0"]), users];
  assert.deepEqual((await place([objects, claiming("p", "one", { priority: 5 })], { preempt: true })).evictions, []);
  assert.equal((await place([objects, claiming("p", "one", { priority: 10 })], { preempt: true })).evictions.length, 2);
});

test("devices: capacity, what-ifs and verdicts know them", async () => {
  const objects = [common, railed("n", [0, 1, 2], [0, 1]), claim("c", [wants("gpu")], ["n/gpu-0"])];
  const copies = async (options) => (await capacity([objects, claiming("p", "pair")], options)).workloads[0].copies;
  assert.deepEqual([await copies(), await copies({ addNodes: [{ like: "n", count: 2 }] })], [1, 5]);
  const verdictFor = async (count) => (await explain("g", [objects, gang("g", count, fromTemplate("pair"))])).verdict;
  assert.deepEqual(
    [await verdictFor(1), await verdictFor(2), await verdictFor(3)],
    ["placed", "full-now", "never-fits"],
  );
});

test("devices: least-fragmentation keeps whole nodes for the pods that need them", async () => {
  const objects = [common, asExtended, devicesOn("a", gpus(2)), devicesOn("b", gpus(3))];
  const result = await place([objects, claiming("small", "one"), pods("p", 2, fromTemplate("two"))], {
    strategy: "least-fragmentation",
  });
  assert.deepEqual([nodesOf(result).small, result.unplaced], ["b", []]);
});

test("devices: a service follows slices and allocations as they change", async () => {
  const { push, reserve, service } = await serviceOn([common, node("n")].flat());
  const ask = async () => devicesIn(await reserve(claiming("p", "one"), { reserve: false })).p;
  const taken = claim("c", [wants("gpu")], ["n/gpu-0"]);
  const answers = [await ask()];
  for (const change of [[slice("n", gpus(1))], [taken], [slice("n", gpus(2))], [[], taken], [[], slice("n", [])]]) {
    await push(...change);
    answers.push(await ask());
  }
  assert.deepEqual(answers, [null, "n/gpu-0", null, "n/gpu-1", "n/gpu-0", null]);
  const objects = [slice("n", gpus(1)), claiming("p", "one")];
  await push(objects);
  const preview = PlaceResponse.decode(
    PlaceResponse.encode({ ...(await service.preview({})), reservations: [], nominations: {} }).finish(),
  );
  assert.deepEqual(resultFromWire(preview).placements, (await place([common, node("n"), objects])).placements);
});

test("devices: a reserved pod still counts when another scheduler takes its device", async () => {
  const { push, reserve, fits } = await serviceOn([common, devicesOn("n", gpus(2))].flat(2));
  assert.deepEqual(devicesIn(await reserve(claiming("p", "one"))), { p: "n/gpu-0" });
  await push(claim("foreign", [wants("gpu")], ["n/gpu-0"]));
  assert.equal(await fits(claiming("q", "one")), false);
});

const asGang = (claims, nodeName) => [
  podGroup("g", claims.length),
  claims.map((name) => {
    const member = podWith(`for-${name}`, [name], nodeName);
    return { ...member, metadata: { ...member.metadata, labels: inGroup("g") } };
  }),
];

test("devices: a gang on one node fits exactly when a full search serves all its claims", () =>
  holdsFor(300, harderInstances, async ({ objects, claims, nodes }) => {
    for (const name of nodes) {
      const all = [objects, asGang(claims, name)].flat(2);
      const { placements } = await place(all);
      assert.equal(placements.length > 0, canAllocate([...objects, podWith("pod", claims)], "pod", name));
      assert.deepEqual(verifyDevices(all, placements), []);
    }
  }));

test("devices: none is given twice, across nodes, gangs and turns", () =>
  holdsFor(300, fc.tuple(harderInstances, fc.boolean()), async ([{ objects, claims, nodes }, isGang]) => {
    const copies = objects.flatMap((one) =>
      one.kind === "ResourceClaim" && claims.includes(one.metadata.name)
        ? range(3, (i) => ({ ...one, metadata: { ...one.metadata, name: `${one.metadata.name}${i}` } }))
        : [],
    );
    const names = copies.map(({ metadata }) => metadata.name);
    const [group, members] = asGang(names);
    const all = [
      objects,
      copies,
      isGang ? [{ ...group, spec: { minMember: 1 } }, members] : names.map((name) => podWith(name, [name])),
    ].flat(2);
    const { placements } = await place(all);
    assert.deepEqual(verifyDevices(all, placements), []);
    const fitsAlone = claims.some((name) =>
      nodes.some((at) => canAllocate([...objects, podWith("pod", [name])], "pod", at)),
    );
    assert.equal(placements.length > 0, fitsAlone);
  }));
