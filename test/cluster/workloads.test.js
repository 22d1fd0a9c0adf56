// PodCliqueSets, as the chart runs them. GROVE_CRDS names a folder of definitions to install in place of the chart's,
// and GROVE_MANIFESTS one of further sets to start.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { loadAll } from "js-yaml";
import { nodesOf, place } from "../support/engine.js";
import { BLOCK, HOST, node, object, RACK, racks, range } from "../support/objects.js";
import { BIN } from "../support/service.js";
import { ChartRig } from "./chart-rig.js";

const read = (file) => loadAll(readFileSync(file, "utf8")).filter(Boolean);
const readFolder = (folder, pattern) =>
  folder
    ? readdirSync(folder)
        .filter((name) => pattern.test(name))
        .flatMap((name) => read(path.join(folder, name)))
    : [];
const [binding, example] = read(new URL("../../examples/inference.yaml", import.meta.url));
const grove = (kind, name = "any") => object("grove.io/v1alpha1", kind, name);
const CHILDREN = [
  ...["PodClique", "PodCliqueScalingGroup"].map((kind) => grove(kind)),
  ...["Pod", "Service", "ServiceAccount", "Secret"].map((kind) => object("v1", kind, "any")),
  ...["Role", "RoleBinding"].map((kind) => object("rbac.authorization.k8s.io/v1", kind, "any")),
  object("scheduler.grove.io/v1alpha1", "PodGang", "any"),
  object("autoscaling/v2", "HorizontalPodAutoscaler", "any"),
  object("resource.k8s.io/v1", "ResourceClaim", "any"),
];

const rig = new ChartRig({
  values: { operator: { workloads: true } },
  prepare: (plane) => plane.create(readFolder(process.env.GROVE_CRDS, /grove/)),
});
rig.owners.push(example, binding);
rig.admitted.push(binding);
rig.isCleared = async () => assert.deepEqual(await children(), []);
const { plane, release } = rig;

function chat(change = () => {}) {
  const set = structuredClone(example);
  change(set.spec.template, set.spec);
  return set;
}
const cluster = () => [binding, racks({ x: { a: [2], b: [2, 2, 2, 2, 2, 2] } }).slice(1)];
const children = async () =>
  (await Promise.all(CHILDREN.map((kind) => plane.list(kind))))
    .flat()
    .filter(({ metadata }) => metadata.labels?.["app.kubernetes.io/part-of"]);
const namesOf = async (kind) =>
  (await children()).flatMap((child) => (child.kind === kind ? child.metadata.name : [])).sort();
const live = async () => (await rig.pods()).filter(({ metadata }) => !metadata.deletionTimestamp);
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid);
const patch = (target, change, subresource = "") => plane.request("PATCH", plane.urlOf(target) + subresource, change);
const scale = (kind, name, replicas) => patch(grove(kind, name), { spec: { replicas } }, "/scale");
const statusOf = async (target) => (await release.get(target)).status;
const running = (count, check = () => {}) =>
  rig.eventually(async () => {
    const pods = await live();
    assert.deepEqual(
      pods.map(({ status }) => status.phase),
      range(count, () => "Running"),
    );
    check(pods);
    return pods;
  }, 45_000);

test("a set gets Grove's children, and its pods the nodes of a dry run", async () => {
  await rig.create(cluster(), chat());
  const pods = await running(8);
  assert.deepEqual(
    Object.fromEntries(pods.map(({ spec }) => [spec.hostname, spec.nodeName.slice(0, 3)])),
    Object.fromEntries(
      Object.entries(nodesOf(await place([cluster(), chat()]))).map(([name, node]) => [name, node.slice(0, 3)]),
    ),
  );
  const wanted = {
    PodGang: ["chat-0", "chat-0-decode-0"],
    Service: ["chat-0"],
    HorizontalPodAutoscaler: ["chat-0-decode"],
    Secret: ["chat-ic-sat"],
    RoleBinding: ["grove.io:pcs:chat"],
  };
  for (const [kind, names] of Object.entries(wanted))
    await rig.eventually(async () => assert.deepEqual(await namesOf(kind), names));
  const { metadata, spec } = pods.find(({ spec }) => spec.hostname === "chat-0-decode-1-worker-1");
  assert.deepEqual(
    [metadata.labels["grove.io/base-podgang"], spec.subdomain, spec.initContainers[0].args.at(-1)],
    ["chat-0", "chat-0", "--podcliques=chat-0-decode-1-leader:1"],
  );
  assert.equal(
    spec.containers[0].env.map(({ value }) => value).join(" "),
    "chat 0 chat-0-decode-1-worker chat-0.default.svc.cluster.local 1 chat-0-decode 3 1",
  );
  await rig.eventually(async () => assert.equal((await statusOf(example)).availableReplicas, 1));
  await rig.writesNothing();
});

test("it scales at all three levels, and replaces a lost pod in its domain", async () => {
  await rig.create(cluster(), chat());
  const lost = (await running(8)).find(({ spec }) => spec.hostname === "chat-0-decode-0-worker-0");
  await plane.delete(lost);
  await running(8, (pods) => assert.ok(!uidsOf(pods).includes(lost.metadata.uid)));
  assert.equal(
    (await live()).find(({ spec }) => spec.hostname === lost.spec.hostname).spec.nodeName,
    lost.spec.nodeName,
  );
  const steps = [
    ["PodClique", "chat-0-router", 3, 9],
    ["PodCliqueScalingGroup", "chat-0-decode", 3, 12],
    ["PodCliqueSet", "chat", 2, 20],
    ["PodCliqueScalingGroup", "chat-0-decode", 1, 14],
    ["PodCliqueSet", "chat", 1, 6],
  ];
  for (const [kind, name, replicas, pods] of steps) {
    await scale(kind, name, replicas);
    await running(pods);
  }
  await rig.eventually(async () => assert.deepEqual(await namesOf("PodGang"), ["chat-0"]));
});

test("an update takes one replica at a time, or under OnDelete no pod at all", async () => {
  const withImage = (image, type) =>
    chat((template, spec) => {
      Object.assign(spec, { replicas: 2, updateStrategy: { type } });
      for (const clique of template.cliques) clique.spec.podSpec.containers[0].image = image;
    });
  const imagesOf = (pods) => pods.map(({ spec }) => spec.containers[0].image);
  await rig.create(cluster(), withImage("v1", "RollingRecreate"));
  await running(16);
  await patch(example, { spec: withImage("v2", "RollingRecreate").spec });
  const before = await rig.eventually(async () => {
    const pods = await live();
    const isWhole = (index) =>
      pods.filter(({ spec, status }) => spec.subdomain === `chat-${index}` && status.phase === "Running").length === 8;
    if (!isWhole(0) && !isWhole(1)) return [];
    assert.deepEqual(
      imagesOf(pods),
      range(16, () => "v2"),
    );
    assert.ok((await statusOf(example)).updateProgress.updateEndedAt);
    return pods;
  }, 45_000);
  assert.equal(before.length, 16, "both replicas were short of pods at once");

  await patch(example, { spec: withImage("v3", "OnDelete").spec });
  await rig.eventually(async () =>
    assert.equal((await release.get(grove("PodClique", "chat-1-router"))).spec.podSpec.containers[0].image, "v3"),
  );
  await plane.delete(before.at(-1));
  await running(16, (pods) =>
    assert.deepEqual(
      imagesOf(pods).filter((image) => image !== "v2"),
      ["v3"],
    ),
  );
});

test("a breach restarts its group's replica, or without a spare one the set's", async () => {
  await rig.create(
    cluster(),
    chat((template) => (template.terminationDelay = "1s")),
  );
  for (const [hostname, survivors] of [
    ["chat-0-decode-1-worker-0", 5],
    ["chat-0-router-0", 0],
  ]) {
    const before = await running(8);
    await rig.eventually(async () =>
      assert.equal((await statusOf(grove("PodCliqueScalingGroup", "chat-0-decode"))).availableReplicas, 2),
    );
    const crashed = before.find(({ spec }) => spec.hostname === hostname);
    const containerStatuses = [{ name: "main", image: "nginx", imageID: "", ready: false, restartCount: 3 }];
    await patch(
      crashed,
      { status: { conditions: [{ type: "Ready", status: "False" }], containerStatuses } },
      "/status",
    );
    const after = await running(8, (pods) => assert.ok(!uidsOf(pods).includes(crashed.metadata.uid)));
    assert.equal(uidsOf(after).filter((uid) => uidsOf(before).includes(uid)).length, survivors);
  }
});

test("without its topology a set waits and says so, and is not terminated for waiting", async () => {
  const [, nodes] = cluster();
  await rig.create(
    nodes,
    chat((template) => (template.terminationDelay = "1s")),
  );
  await rig.eventually(async () =>
    assert.equal((await statusOf(example)).conditions[0].reason, "ClusterTopologyNotFound"),
  );
  await rig.writesNothing();
  const waiting = await live();
  assert.ok(waiting.every(({ spec }) => !spec.nodeName));
  await rig.create(binding);
  assert.deepEqual(uidsOf(await running(8)), uidsOf(waiting));
});

test("shared claims are made at each level, and given to the containers", async () => {
  const templateSpec = { spec: { devices: { requests: [{ name: "link", exactly: { deviceClassName: "links" } }] } } };
  await rig.create(
    binding,
    chat((template) => {
      template.resourceClaimTemplates = [{ name: "link", templateSpec }];
      template.resourceSharing = [{ name: "link", scope: "AllReplicas", filter: { childCliqueNames: ["router"] } }];
      template.podCliqueScalingGroups[0].resourceSharing = template.cliques[0].resourceSharing = [
        { name: "link", scope: "PerReplica" },
      ];
    }),
  );
  const claims = [
    "chat-0-decode-0-link",
    "chat-0-decode-1-link",
    "chat-0-router-0-link",
    "chat-0-router-1-link",
    "chat-all-link",
  ];
  await rig.eventually(async () => assert.deepEqual(await namesOf("ResourceClaim"), claims));
  const { spec } = (await live()).find(({ spec }) => spec.hostname === "chat-0-router-1");
  assert.deepEqual(
    spec.containers[0].resources.claims.map(({ name }) => name),
    ["chat-all-link", "chat-0-router-1-link"],
  );
});

test("the init container ends once its parents are ready, with the set's own account", async () => {
  const [, nodes] = cluster();
  await rig.create(binding, chat());
  const { spec } = await rig.eventually(
    async () =>
      ((await namesOf("RoleBinding")).length && (await live()).find(({ spec }) => spec.initContainers)) ||
      assert.fail(),
  );
  plane.tokens.chat = (
    await plane.request("POST", "/api/v1/namespaces/default/serviceaccounts/chat/token", { spec: {} })
  ).status.token;
  writeFileSync(plane.file("namespace"), "default");
  const waiter = spawn(process.execPath, [
    BIN,
    ...spec.initContainers[0].args,
    "--pod-info",
    plane.folder,
    "--kubeconfig",
    plane.kubeconfig(plane.port, "chat"),
  ]);
  const exited = once(waiter, "exit");
  await once(waiter.stderr, "data");
  const atExit = exited.then(live);
  await rig.create(nodes);
  assert.deepEqual(await exited, [0, null]);
  const parents = spec.initContainers[0].args.flatMap((arg) => /([a-z0-9-]+):(\d+)$/.exec(arg)?.[1] ?? []);
  const awaited = (await atExit).filter(({ metadata }) => parents.includes(metadata.labels["grove.io/podclique"]));
  assert.deepEqual(new Set(awaited.map(({ status }) => status.phase)), new Set(["Running"]));
});

test("the webhooks default and refuse; where they do not reach, the status tells", async () => {
  const [{ spec }] = await rig.create(chat());
  assert.deepEqual([spec.template.terminationDelay, spec.template.cliques[0].spec.minAvailable], ["4h", 2]);
  spec.template.cliques[0].spec.minAvailable = 1;
  await assert.rejects(patch(example, { spec }), /cliques\[router\].minAvailable: it cannot be changed/);
  const cyclic = {
    ...chat((template) => (template.cliques[1].spec.startsAfter = ["worker"])),
    metadata: { name: "cyclic" },
  };
  await assert.rejects(rig.create(cyclic), /these cliques wait for each other: leader, worker/);
  const [unchecked] = await rig.create({ ...cyclic, metadata: { name: "cyclic", namespace: "kube-system" } });
  await rig.eventually(async () =>
    assert.match((await statusOf(unchecked)).lastErrors[0].description, /wait for each other/),
  );
});

test("kill -9 never duplicates a pod, and a set may be deleted or made again meanwhile", async () => {
  const large = chat((_, spec) => (spec.replicas = 12));
  const [stop, holders, doubled] = [new AbortController(), new Map(), []];
  const changes = await plane.watch(object("v1", "Pod", "any"), stop.signal);
  const watching = (async () => {
    for await (const {
      type,
      object: { metadata, spec },
    } of changes) {
      if (type === "ADDED" && holders.has(spec.hostname)) doubled.push(spec.hostname);
      if (type === "ADDED") holders.set(spec.hostname, metadata.uid);
      else if ((type === "DELETED" || metadata.deletionTimestamp) && holders.get(spec.hostname) === metadata.uid)
        holders.delete(spec.hostname);
    }
  })().catch((error) => stop.signal.aborted || doubled.push(error));
  await rig.create(binding, large);
  for (const count of [1, 30, 60]) {
    while (holders.size < count && doubled.length === 0) await sleep(2);
    await plane.kill("operator");
    await rig.restore();
  }
  await rig.eventually(async () => assert.equal(holders.size, 96));
  const before = uidsOf(await live());

  await plane.kill("operator");
  await plane.delete(large);
  await rig.restore();
  await rig.eventually(() => rig.create(large));
  await rig.eventually(
    async () => assert.equal(uidsOf(await live()).filter((uid) => !before.includes(uid)).length, 96),
    45_000,
  );
  stop.abort();
  await watching;
  assert.deepEqual(doubled, []);
});

test("nothing is done while Grove's operator holds its Lease", async () => {
  const spec = {
    holderIdentity: "grove",
    leaseDurationSeconds: 2,
    renewTime: new Date().toISOString().replace("Z", "000Z"),
  };
  const [lease] = await rig.create(
    object("coordination.k8s.io/v1", "Lease", "grove-operator-leader-election", { spec }),
  );
  await rig.eventually(async () => assert.match(release.logOf("operator"), /Grove's operator is running/));
  writeFileSync(plane.file("operator.log"), "");
  await rig.create(cluster(), chat());
  await running(8);
  // A Lease counts for twice its duration, and a creation time is cut to the second.
  const endMs = Date.parse(spec.renewTime) + 2000 * spec.leaseDurationSeconds;
  const early = (await children()).filter(({ metadata }) => Date.parse(metadata.creationTimestamp) + 1000 <= endMs);
  assert.deepEqual(early, []);
  await plane.delete(lease);
});

if (!process.env.GROVE_MANIFESTS) test.skip("Grove's own manifests start, if GROVE_MANIFESTS names their folder");
for (const set of readFolder(process.env.GROVE_MANIFESTS, /^(?!scale)/)) {
  test(`the manifest ${set.metadata.name} starts as a dry run says`, async () => {
    const labels = (index) => ({
      [BLOCK]: `b${index >> 2}`,
      [RACK]: `r${index >> 1}`,
      "node_role.e2e.grove.nvidia.com": "agent",
    });
    const levels = Object.entries({ block: BLOCK, rack: RACK, host: HOST }).map(([domain, key]) => ({ domain, key }));
    const objects = [
      { ...grove("ClusterTopologyBinding", "grove-topology"), spec: { levels } },
      range(8, (index) =>
        node(`n${index}`, {
          labels: labels(index),
          has: { memory: set.metadata.name.startsWith("tas") ? "100Mi" : "1Gi" },
        }),
      ),
      set,
    ];
    for (const { spec } of set.spec.template.cliques) spec.podSpec.schedulerName = "default-scheduler";
    const dry = await place(objects);
    await rig.create(objects);
    if (dry.unplaced.length > 0)
      return rig.eventually(async () =>
        assert.match(JSON.stringify((await live()).map(({ status }) => status.conditions)), /needs \d+ pods in one/),
      );
    const nodes = (await running(dry.placements.length)).map(({ spec }) => [spec.hostname, spec.nodeName]);
    if (set.metadata.name === "tas-hierarchy") assert.deepEqual(Object.fromEntries(nodes), nodesOf(dry));
  });
}
