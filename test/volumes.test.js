import assert from "node:assert/strict";
import { test } from "node:test";
import * as storage from "./support/devices.js";
import { nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, HOST, node, object, pod, pods, template } from "./support/objects.js";

const { attachLimit, boundVolume, ephemeral, localClass, mounting, storageClass, volume, volumeClaim, volumeSpec } =
  storage;
const ZONE = "topology.kubernetes.io/zone";
const cluster = [
  node("a", { labels: { [ZONE]: "z1" } }),
  node("b", { labels: { [ZONE]: "z2" } }),
  localClass,
  storageClass("disk"),
];
const inZone2 = { allowedTopologies: [{ matchLabelExpressions: [{ key: ZONE, values: ["z2"] }] }] };
const onlyOn = (name) => ({ nodeSelector: { [HOST]: name } });
const tracked = object("storage.k8s.io/v1", "CSIDriver", "csi.example.com", { spec: { storageCapacity: true } });
const room = (zone, capacity) =>
  object("storage.k8s.io/v1", "CSIStorageCapacity", zone, {
    storageClassName: "disk",
    capacity,
    nodeTopology: { matchLabels: { [ZONE]: zone } },
  });
const isDefault = { annotations: { "storageclass.kubernetes.io/is-default-class": "true" } };
const attached = object("storage.k8s.io/v1", "VolumeAttachment", "left", {
  spec: { attacher: "csi.example.com", nodeName: "a", source: { persistentVolumeName: "v" } },
});

const cases = [
  ["a bound volume's affinity holds", [boundVolume("v", { on: [ZONE, "z2"] }), pod("p", mounting("v"))], { p: "b" }],
  ["so does its zone label", [boundVolume("v", { labels: { [ZONE]: "z2__z3" } }), pod("p", mounting("v"))], { p: "b" }],
  [
    "and the beta label",
    [boundVolume("v", { labels: { "failure-domain.beta.kubernetes.io/zone": "z2" } }), pod("p", mounting("v"))],
    { p: "b" },
  ],
  ["a missing claim keeps its pod waiting", [pod("p", mounting("v"))], { p: null }],
  [
    "so does one that should bind at once",
    [
      storageClass("now", { volumeBindingMode: "Immediate" }),
      volumeClaim("v", volumeSpec("now")),
      pod("p", mounting("v")),
    ],
    { p: null },
  ],
  [
    "a volume is made only in the allowed topologies",
    [storageClass("far", inZone2), pod("p", ephemeral(volumeSpec("far")))],
    { p: "b" },
  ],
  [
    "a claim without a class has the default one",
    [storageClass("far", { ...inZone2, ...isDefault }), pod("p", ephemeral(volumeSpec(undefined)))],
    { p: "b" },
  ],
  [
    "and only where there is capacity",
    [tracked, room("z1", "1Gi"), room("z2", "9Gi"), pod("p", ephemeral(volumeSpec("disk", "5Gi")))],
    { p: "b" },
  ],
  [
    "a selected node holds",
    [
      volumeClaim("v", volumeSpec("disk"), { annotations: { "volume.kubernetes.io/selected-node": "b" } }),
      pod("p", mounting("v")),
    ],
    { p: "b" },
  ],
  [
    "a local volume serves one claim",
    [volume("v", { on: [HOST, "b"] }), pods("p", 2, ephemeral(volumeSpec("local")))],
    { "p-0": "b", "p-1": null },
  ],
  [
    "so does a zone's",
    [volume("v", { on: [ZONE, "z1", "z2"] }), pods("p", 2, ephemeral(volumeSpec("local")))],
    { "p-0": "a", "p-1": null },
  ],
  [
    "the smallest volume that will do is taken",
    [
      volume("big", { on: [HOST, "a"], size: "9Gi" }),
      volume("small", { on: [HOST, "a"] }),
      pod("p", ephemeral(volumeSpec("local"))),
      pod("q", ephemeral(volumeSpec("local", "5Gi"))),
    ],
    { p: "a", q: "a" },
  ],
  [
    "a volume that is kept for the claim comes first",
    [
      volume("v", { on: [HOST, "a"] }),
      volume("own", { on: [HOST, "b"], claimRef: { name: "c" } }),
      volumeClaim("c", volumeSpec("local")),
      pod("p", mounting("c")),
    ],
    { p: "b" },
  ],
  [
    "pods that share an unbound claim share its volume",
    [volume("v", { on: [HOST, "b"] }), volumeClaim("c", volumeSpec("local")), pods("p", 2, mounting("c"))],
    { "p-0": "b", "p-1": "b" },
  ],
  [
    "a gang needs a local volume for each pod",
    [volume("v", { on: [HOST, "a"] }), gang("g", 2, ephemeral(volumeSpec("local")))],
    { "g-0": null, "g-1": null },
  ],
  [
    "a node attaches only so many",
    [attachLimit("a", 1), attachLimit("b", 0), pods("p", 2, ephemeral(volumeSpec("disk")))],
    { "p-0": "a", "p-1": null },
  ],
  [
    "a volume that a node has is not attached again",
    [
      attachLimit("a", 1),
      boundVolume("v"),
      pod("old", { nodeName: "a", ...mounting("v") }),
      pod("p", { ...mounting("v"), ...onlyOn("a") }),
    ],
    { p: "a" },
  ],
  [
    "an attachment that is left over counts",
    [attachLimit("a", 1), boundVolume("v"), attached, pod("p", { ...ephemeral(volumeSpec("disk")), ...onlyOn("a") })],
    { p: null },
  ],
  [
    "ReadWriteOncePod admits one pod",
    [boundVolume("v", { accessModes: ["ReadWriteOncePod"] }), pods("p", 2, mounting("v"))],
    { "p-0": "a", "p-1": null },
  ],
];
for (const [name, objects, expected] of cases) {
  test(`volumes: ${name}`, async () => {
    const all = [cluster, objects].flat(Infinity);
    assert.deepEqual(nodesOf(await place(all)), expected);
    const { reserve } = await serviceOn(all);
    const waiting = all.filter(({ kind, spec }) => kind === "Pod" && !spec.nodeName);
    const live = {};
    for (const request of all.some(({ kind }) => kind === "PodGroup") ? [waiting] : waiting)
      Object.assign(live, nodesOf(await reserve(request)));
    assert.deepEqual(live, expected);
  });
}

test("volumes: a StatefulSet's replica returns to its claim, and the others get new ones", async () => {
  const labels = { app: "db" };
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: volumeSpec("local") }];
  const set = object("apps/v1", "StatefulSet", "db", {
    spec: {
      replicas: 3,
      selector: { matchLabels: labels },
      template: template({ labels, wants: {} }),
      volumeClaimTemplates,
    },
  });
  const result = await place([
    cluster,
    boundVolume("data-db-1", { on: [HOST, "a"] }),
    volume("spare", { on: [HOST, "b"] }),
    set,
  ]);
  assert.deepEqual(nodesOf(result), { "db-0": "b", "db-1": "a", "db-2": null });
  assert.match(result.unplaced[0].message, /didn't find available persistent volumes to bind for volume data/);
});

test("volumes: files without any storage object place the pod, with a warning", async () => {
  const { placements, warnings } = await place([node("n"), pod("p", mounting("v"))]);
  assert.deepEqual(
    [placements.length, warnings],
    [1, ["Placement does not check the persistent volume claims of: default/p"]],
  );
});

test("volumes: evicting a pod frees its attachments", async () => {
  const full = [
    node("a"),
    storageClass("disk"),
    attachLimit("a", 1),
    boundVolume("v"),
    pod("old", { nodeName: "a", ...mounting("v") }),
  ];
  const { evictions } = await place([full, pod("p", { priority: 1, ...ephemeral(volumeSpec("disk")) })], {
    preempt: true,
  });
  assert.deepEqual(
    evictions.map(({ pod }) => pod),
    ["default/old"],
  );
});
