// One service on one real API server, through one mishap after another. After each, its model must equal a fresh list.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { after, afterEach, before, test } from "node:test";
import { status } from "@grpc/grpc-js";
import { gang, GATE, HOST, node, object, pod, pods, range } from "../support/objects.js";
import { gpuReport } from "../support/reports.js";
import { BIN, Client, eventually, startService } from "../support/service.js";
import { ControlPlane } from "./control-plane.js";
import { Proxy } from "./proxy.js";

const FAST = ["--watch-timeout", "4s", "--discovery-interval", "1s", "--grace", "0s"];
const EXAMPLES = [node("n"), pod("p"), gpuReport("n", [4, 4]), gang("g", 0)[0]];
const plane = new ControlPlane();
let proxy, service;

before(async () => {
  await plane.start();
  proxy = await new Proxy().start(plane.port);
  await plane.create(range(620, (i) => node(`idle-${i}`)));
  service = await startService("--kubeconfig", plane.kubeconfig(proxy.port), ...FAST);
});
after(async () => {
  await service?.stop();
  proxy?.stop();
  await plane.stop();
});
afterEach(() => equalsFreshList(service));

/** By the cache's digests, and by what the engine makes of it: `place` through the service and straight from the cluster. */
async function equalsFreshList(replica) {
  await eventually(async () => {
    const status = await replica.call("status");
    assert.ok(status.synced);
    for (const example of EXAMPLES) assert.ok(await plane.isCachedIn(status, example), example.kind);
  }, 60_000);
  const fresh = await startService("--kubeconfig", plane.kubeconfig(plane.port), ...FAST);
  try {
    const probe = pod("probe", { wants: { cpu: 1, gpu: 1 } });
    // After an outage each kind finds its watch expired at its own time, so a replica may fall out of step once more.
    const rank = (one) => eventually(() => one.rank(probe));
    assert.deepEqual(await rank(replica), await rank(fresh));
  } finally {
    await fresh.stop();
  }
}

const on = (name, gpu) => ({ nodeSelector: { [HOST]: name }, wants: { gpu } });
const gpuNode = (name) => node(name, { has: { gpu: 8 } });
const fits = async (pod) => (await service.dryRun(pod)).unplaced.length === 0;
const start = (pod) =>
  plane.update(pod, { status: { phase: "Running", startTime: new Date().toISOString() } }, "/status");
const logs = (replica, isLine) => eventually(() => assert.ok(replica.log.some(isLine)));
const lists = () => service.metric('topofit_watch_events_total{kind="Pod",event="list"}');

test("kinds that are installed late are one log line each, and are picked up", async () => {
  await equalsFreshList(service);
  const [group, ...members] = gang("late", 2, { required: HOST });
  await plane.create(gpuNode("late"));
  assert.match((await service.dryRun(members)).unplaced[0].message, /PodGroup default\/late does not exist/);
  for (const example of EXAMPLES.slice(2)) await plane.define(example);
  await plane.create(group, gpuReport("late", [1, 1]));
  await eventually(async () =>
    assert.deepEqual(
      (await service.dryRun(members)).placements.map(({ numa }) => numa.main?.ids),
      [[0], [1]],
    ),
  );
  const lines = service.log.filter(({ kind }) => kind === "PodGroup.scheduling.x-k8s.io").map(({ msg }) => msg);
  assert.deepEqual(lines, ["not installed; it will be picked up if it is", "now installed"]);
});

test("a stalled watch is noticed and resumed", async () => {
  await proxy.silence(async () => {
    await plane.create(gpuNode("stalled"));
    await logs(service, ({ kind, cause }) => kind === "Node" && /no end of the answer|aborted/.test(cause));
  });
  await eventually(async () => assert.ok(await fits(pod("p", on("stalled", 8)))));
});

test("it outlasts a restart of the API server", async () => {
  await plane.kill("kube-apiserver");
  await plane.startApiServer();
  await plane.create(pod("after-restart", { nodeName: "stalled" }));
});

test("an expired watch leads to a new list, which shows what was deleted and made again meanwhile", async () => {
  const [gone, reborn] = await plane
    .create(
      gpuNode("gap"),
      ["gone", "reborn"].map((name) => pod(name, { nodeName: "gap", wants: { gpu: 4 } })),
    )
    .then((made) => made.slice(1));
  await eventually(async () => assert.ok(!(await fits(pod("p", on("gap", 1))))));
  const listsBefore = await lists();
  proxy.refusing = true;
  proxy.cut();
  await Promise.all([plane.delete(gone), plane.delete(reborn)]);
  await plane.create(pod("reborn", { nodeName: "gap", wants: { gpu: 1 } }));
  // A restarted server has no history from before it started.
  await plane.kill("kube-apiserver");
  await plane.startApiServer();
  await eventually(() => assert.rejects(service.dryRun(pod("p")), { code: status.UNAVAILABLE }));
  assert.equal((await service.get("/readyz")).status, 503);
  proxy.refusing = false;
  await eventually(async () =>
    assert.deepEqual([await fits(pod("p", on("gap", 7))), await fits(pod("p", on("gap", 8)))], [true, false]),
  );
  assert.ok((await lists()) > listsBefore);
});

test("on a slow API server, a new replica decides nothing until it has listed everything", async () => {
  proxy.delayMs = 400;
  const slow = await startService("--kubeconfig", plane.kubeconfig(proxy.port), ...FAST);
  try {
    await assert.rejects(slow.reserve(pod("p")), { code: status.UNAVAILABLE });
    await plane.create(pods("slow", 3, { nodeName: "stalled" }));
    await equalsFreshList(slow);
  } finally {
    proxy.delayMs = 0;
    await slow.stop();
  }
});

test("a role from before a kind was watched costs a warning, not readiness", async (t) => {
  const rbac = (kind, fields) => object("rbac.authorization.k8s.io/v1", kind, "older", fields);
  const groups = [...new Set((await service.call("status")).kinds.map(({ group }) => group))];
  const rule = (apiGroups, resources) => ({ apiGroups, resources, verbs: ["list", "watch"] });
  const whole = groups.filter((group) => group !== "" && group !== "apps");
  const granted = await plane.create(
    rbac("ClusterRole", { rules: [rule(whole, ["*"]), rule([""], ["namespaces", "nodes", "pods"])] }),
    rbac("ClusterRoleBinding", {
      roleRef: { kind: "ClusterRole", name: "older" },
      subjects: [{ kind: "User", name: "tenant" }],
    }),
  );
  const older = await startService("--kubeconfig", plane.kubeconfig(plane.port, "tenant"), ...FAST);
  t.after(() => older.stop());
  await eventually(async () => assert.equal((await older.get("/readyz")).status, 200));
  await logs(older, ({ kind, msg }) => kind === "Deployment.apps" && /not allowed/.test(msg));
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "StatefulSet", name: "unseen", controller: true }];
  const owned = pod("unseen-0", { ...GATE, wants: { cpu: 1 }, metadata: { ownerReferences } });
  assert.match((await service.dryRun(owned)).unplaced[0].message, /StatefulSet default\/unseen does not exist/);
  const { placements, warnings } = await older.dryRun(owned);
  assert.equal(placements.length, 1);
  assert.match(warnings.join(), /StatefulSet default\/unseen/);
  for (const one of granted) await plane.delete(one);
});

test("a replica that is forbidden, and then throttled, is unready and then catches up", async (t) => {
  await plane.throttleTenant();
  const tenant = await startService("--kubeconfig", plane.kubeconfig(plane.port, "tenant"), ...FAST);
  t.after(() => tenant.stop());
  await logs(tenant, ({ cause }) => /forbidden/.test(cause));
  assert.equal((await tenant.get("/readyz")).status, 503);
  await plane.authorizeTenant();
  await equalsFreshList(tenant);
  assert.ok((await plane.throttledRequests()) > 0);
});

test("a pod made again under its name does not inherit the reservation", async () => {
  const [, first] = await plane.create(gpuNode("again"), pod("again", on("again", 8)));
  await equalsFreshList(service);
  await service.reserve(first);
  await plane.delete(first);
  const [second] = await plane.create(pod("again", on("again", 2)));
  await eventually(async () => assert.deepEqual((await service.call("status")).reservations, []));
  assert.equal((await service.reserve(second)).reservations.length, 1);
  await plane.bind(second, "again");
  assert.deepEqual([await fits(pod("p", on("again", 6))), await fits(pod("p", on("again", 7)))], [true, false]);
});

test("under a stale report, a pod that fits the other zone goes at once, and one that may not waits for the resync", async () => {
  const [, report, ...made] = await plane.create(
    gpuNode("numa"),
    gpuReport("numa", [4, 4], []),
    [3, 2, 2].map((gpu, i) => pod(`numa-${i}`, on("numa", gpu))),
  );
  await equalsFreshList(service);
  for (const [zone, each] of made.slice(0, 2).entries()) {
    assert.deepEqual((await service.reserve(each)).placements[0].numa.main.ids, [zone]);
    await plane.bind(each, "numa");
  }
  for (const each of made.slice(0, 2)) await start(each);
  assert.match((await service.reserve(made[2])).unplaced[0].message, /cannot align container main/);

  const { zones, attributes } = gpuReport("numa", [1, 2], ["numa-0", "numa-1"]);
  await plane.update(report, { zones, attributes });
  await eventually(async () => assert.deepEqual((await service.dryRun(made[2])).placements[0].numa.main.ids, [1]));
  await plane.delete(made[2]);
});

test("32 clients racing for the last GPUs overcommit no zone and hold no part of a gang", async () => {
  const free = { "race-a": [4, 3], "race-b": [2, 4], "race-c": [1, 3] };
  await plane.create(
    Object.entries(free).map(([name, zones]) => [
      node(name, { has: { gpu: 8 }, labels: { pool: "race" } }),
      gpuReport(name, zones),
    ]),
  );
  const gangs = range(32, (i) =>
    gang(`race${i}`, 2 + (i % 2), { nodeSelector: { pool: "race" }, wants: { gpu: 1 + (i % 3) } }),
  );
  await plane.create(gangs.map(([group]) => group));
  await equalsFreshList(service);
  const clients = range(32, () => new Client(service.address));

  for (let round = 0; round < 5; round++) {
    const answers = await Promise.all(clients.map((client, i) => client.reserve(gangs[(i + 7 * round) % 32].slice(1))));
    assert.ok(answers.every(({ placements, unplaced }) => placements.length === 0 || unplaced.length === 0));
    const { reservations } = await service.call("status");
    assert.ok(reservations.length > 1);
    assert.equal(reservations.length, answers.filter(({ unplaced }) => unplaced.length === 0).length);
    for (const [name, zones] of Object.entries(free)) {
      const seats = reservations.flatMap(({ seats }) => seats).filter(({ node }) => node === name);
      assert.ok(admitsInAnyOrder(zones, seats), `${name} could refuse one of ${JSON.stringify(seats)}`);
    }
    await Promise.all(reservations.map((reservation) => service.release(reservation)));
  }
  for (const client of clients) client.grpc.close();
});

function admitsInAnyOrder(zones, seats) {
  return seats.every((seat) => {
    if (seats.some(({ pod }) => seat.bindAfter.includes(pod))) return true;
    const gpus = 1 + (Number(/race(\d+)/.exec(seat.pod)[1]) % 3);
    const zone = zones.findIndex((free) => free >= gpus);
    return (
      zone >= 0 &&
      admitsInAnyOrder(
        zones.with(zone, zones[zone] - gpus),
        seats.filter((other) => other !== seat),
      )
    );
  });
}

test("`place` answers alike from the cluster and from the service", async () => {
  await plane.create(pods("pending", 3, { wants: { gpu: 4 } }));
  await equalsFreshList(service);
  const run = (...args) =>
    new Promise((resolve) =>
      execFile(process.execPath, [BIN, "place", "-o", "json", ...args], (_, stdout) => resolve(JSON.parse(stdout))),
    );
  const direct = await run("--kubeconfig", plane.kubeconfig(plane.port));
  assert.equal(direct.placements.length + direct.unplaced.length, 3);
  assert.deepEqual(await run("--server", service.address), direct);
});

test("when the leader is killed, a warm standby takes over, knows what was bound, and takes back plans first", async (t) => {
  const flags = [
    "--kubeconfig",
    plane.kubeconfig(plane.port),
    ...FAST,
    "--lease",
    "topofit",
    "--lease-duration",
    "4s",
    "--grace",
    "3s",
  ];
  const [, bound, planned] = await plane.create(gpuNode("failover"), pods("failover", 2, on("failover", 4)));
  const leader = await startService(...flags);
  t.after(() => leader.stop());
  const { reservations } = await eventually(() => leader.reserve([bound, planned]));
  await plane.bind(bound, "failover");

  const standby = await startService(...flags);
  t.after(() => standby.stop());
  await eventually(() => standby.dryRun(planned));
  await assert.rejects(standby.reserve(planned), { code: status.UNAVAILABLE, details: /standby/ });
  await leader.stop("SIGKILL");
  await eventually(async () => assert.ok((await standby.call("status")).leader));

  const rival = pod("rival", on("failover", 4));
  await assert.rejects(standby.reserve(rival), { code: status.UNAVAILABLE, details: /takes back the plans/ });
  await assert.rejects(standby.call("confirm", { reservation: reservations[1].id, pods: [] }), {
    code: status.NOT_FOUND,
  });
  const [reasserted] = (await standby.reserve(planned, { pinned: { "default/failover-1": "failover" } })).reservations;
  assert.equal((await eventually(() => standby.reserve(rival))).unplaced.length, 1);
  await standby.release(reasserted);
  await equalsFreshList(standby);

  assert.equal(await standby.stop(), 0);
  assert.equal(
    (await plane.request("GET", "/apis/coordination.k8s.io/v1/namespaces/default/leases/topofit")).spec.holderIdentity,
    "",
  );
});
