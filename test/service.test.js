import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { credentials, makeGenericClientConstructor, status } from "@grpc/grpc-js";
import { service as healthService } from "grpc-health-check";
import { Op } from "../dist/kernel/codes.js";
import { Kernel } from "../dist/kernel/instance.js";
import { WorkerPool } from "../dist/kernel/pool.js";
import { parseAddress } from "../dist/wire/address.js";
import { serverCredentials } from "../dist/wire/tls.js";
import { gang, node, pod, RACK, racks, range } from "./support/objects.js";
import { BIN, eventually, fileOf, placing, startService } from "./support/service.js";

const [group, ...members] = gang("g", 2, { required: RACK });
const nodesOf = ({ placements }) => placements.map(({ node }) => node);

async function serving(t, ...args) {
  const service = await startService("--no-cluster", ...args);
  t.after(() => service.stop());
  await service.push([racks({ x: { a: [2], b: [1, 3] } }), group]);
  return service;
}

test("reserving, confirming, vetoing and releasing", async (t) => {
  const service = await serving(t);
  const held = async () =>
    (await service.call("status")).reservations.flatMap(({ seats }) => seats.map(({ node }) => node));

  await t.test("a dry run holds nothing", async () => {
    assert.deepEqual([nodesOf(await service.dryRun(members)), await held()], [["x-a-0", "x-a-0"], []]);
  });

  await t.test("a gang short of members is to be asked for again", async () => {
    assert.equal((await service.reserve(members[0])).unplaced[0].code, "incomplete");
  });

  const request = placing(members);
  const first = await service.call("place", request);
  await t.test("the same request, or the same pods, hold the room only once", async () => {
    assert.deepEqual(await service.call("place", request), first);
    assert.equal((await service.reserve(members)).reservations[0].id, first.reservations[0].id);
    assert.deepEqual(await held(), ["x-a-0", "x-a-0"]);
    await assert.rejects(service.call("place", { ...request, ttlMs: 5 }), {
      code: status.INVALID_ARGUMENT,
      details: /^request_id/,
    });
  });

  await t.test("other pods see the room as taken", async () => {
    const { feasible, refused } = await service.rank(pod("p"));
    assert.deepEqual(
      feasible.map(({ name }) => name),
      ["x-b-0", "x-b-1"],
    );
    assert.deepEqual(refused, [{ reasons: ["Insufficient nvidia.com/gpu"], nodes: ["x-a-0"] }]);
  });

  const veto = (reservation, pod) => service.veto(reservation, `default/${pod}`);
  let plan;
  await t.test("a veto moves the whole gang", async () => {
    ({ plan } = await veto(first.reservations[0], "g-0"));
    assert.deepEqual(await held(), ["x-b-1", "x-b-1"]);
    await assert.rejects(veto(first.reservations[0], "g-0"), { code: status.NOT_FOUND });
  });

  await t.test("once a member is bound, a veto keeps the others in its rack, and a release keeps it", async () => {
    await service.call("confirm", { reservation: plan.reservations[0].id, pods: ["default/g-0"] });
    ({ plan } = await veto(plan.reservations[0], "g-1"));
    assert.deepEqual(nodesOf(plan), ["x-b-0"]);
    for (let i = 0; i < 2; i++) await service.release(plan.reservations[0]);
    assert.deepEqual(await held(), ["x-b-1"]);
  });

  await t.test("a pinned pod gets that node, and a gated one none", async () => {
    assert.deepEqual(nodesOf(await service.reserve(pod("p"), { pinned: { "default/p": "x-a-0" } })), ["x-a-0"]);
    const gated = (name) => service.dryRun(pod("q", { schedulingGates: [{ name }] }));
    assert.deepEqual(
      [(await gated("topofit.io/placement")).unplaced.length, (await gated("example.com/quota")).unplaced.length],
      [0, 1],
    );
  });
});

test("bad requests name their field, and change nothing", async (t) => {
  const service = await serving(t);
  const faults = [
    ["place", placing([]), /^pods: expected at least one/],
    ["place", { ...placing([]), pods: ["{"] }, /^pods\[0\]: invalid JSON/],
    [
      "place",
      placing([pod("a"), pod("b", { wants: { cpu: "x" } })]),
      /^pods\[1\]: spec.containers\[0\].resources.limits.cpu/,
    ],
    ["place", placing([pod("a"), pod("a")]), /^pods\[1\]: default\/a is listed twice/],
    ["place", placing(node("n")), /^pods\[0\]: kind: expected one of Pod/],
    ["place", placing(pod("a"), { requestId: "" }), /^request_id/],
    ["place", placing(pod("a"), { ttlMs: 4e9 }), /^ttl_ms/],
    ["place", placing(pod("a"), { pinned: { b: "n" } }), /^pinned/],
    ["release", { reservation: "", unbound: [] }, /^reservation/],
    ["explain", { name: "" }, /^name/],
    [
      "push",
      { files: [fileOf([node("new"), node("bad", { has: { cpu: "x" } })])], deletions: [] },
      /^files\[0\]: Node bad: status.allocatable.cpu/,
    ],
  ];
  for (const [method, request, details] of faults)
    await assert.rejects(service.call(method, request), { code: status.INVALID_ARGUMENT, details });
  const { kinds, reservations } = await service.call("status");
  assert.deepEqual([kinds.find(({ kind }) => kind === "Node").objects, reservations], [3, []]);
  await assert.rejects(service.call("place", { ...placing([]), pods: ["x".repeat(2 ** 26 + 1)] }), {
    code: status.RESOURCE_EXHAUSTED,
  });
});

test("on the stream a failed call leaves the others be, and overload is refused", async (t) => {
  const call = (await serving(t, "--max-calls", "2")).session();
  assert.equal(await call(), undefined);
  assert.equal((await call("place", placing([]))).value.code, status.INVALID_ARGUMENT);
  const answers = await Promise.all(range(50, (i) => call("place", placing(pod(`p${i}`, { wants: { cpu: 1 } })))));
  assert.equal(answers[0].$case, "place");
  assert.deepEqual(new Set(answers.map(({ value }) => value.code)), new Set([undefined, status.RESOURCE_EXHAUSTED]));
});

test("a watcher hears of room that an expired reservation frees", async (t) => {
  const service = await serving(t);
  const news = [];
  await once(
    service.grpc.watch({}).on("data", (changes) => news.push(changes)),
    "data",
  );
  const [{ id }] = (await service.reserve(members, { ttlMs: 50 })).reservations;
  await eventually(() =>
    assert.deepEqual(news.at(-1), {
      nodes: ["x-a-0"],
      groups: [],
      lostReservations: [id],
      everything: false,
      standing: undefined,
    }),
  );
});

test("it reports its health, and on SIGTERM ends its streams and exits 0", async () => {
  const service = await startService("--no-cluster");
  const health = new (makeGenericClientConstructor(healthService, "Health"))(
    service.address,
    credentials.createInsecure(),
  );
  const answer = await new Promise((resolve) =>
    health.check({ service: "topofit.v1.PlacementService" }, (_, response) => resolve(response)),
  );
  health.close();
  const probes = await Promise.all(
    ["/livez", "/readyz", "/leaderz", "/"].map(async (path) => (await service.get(path)).status),
  );
  const leader = await service.metric("topofit_leader");
  const call = service.session();
  await call();
  const [[{ code }], exitCode] = await Promise.all([once(call.stream, "status"), service.stop()]);
  assert.deepEqual([answer.status, probes, leader, code, exitCode], ["SERVING", [200, 200, 200, 404], 1, status.OK, 0]);
});

test("with --server, the commands print what they print from files", async (t) => {
  const [cluster, more] = ["gpu-cluster", "tune.yaml"].map((name) =>
    fileURLToPath(new URL(`../examples/${name}`, import.meta.url)),
  );
  const service = await startService("-f", cluster);
  t.after(() => service.stop());
  const run = (...args) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [BIN, ...args], { encoding: "utf8" });
    return { status, stdout, stderr };
  };
  for (const line of [
    "place -o json",
    "explain lab/tune -o json",
    "explain lab/notebook",
    "explain lab/none",
    "capacity -o yaml",
    "queue -o json",
    "place --remove-node gpu-b1 --add-node gpu-a1=2 --strategy least-allocated",
  ]) {
    const args = [...line.split(" "), "-f", more];
    assert.deepEqual(run(...args, "--server", service.address), run(...line.split(" "), "-f", cluster, more), line);
  }
});

test("beyond loopback it wants client certificates, unless told otherwise", () => {
  const allows = (address, tls = {}) => serverCredentials(parseAddress(address, "--listen"), tls);
  for (const address of ["0.0.0.0:1", "[::]:1", "127.0.0.1.example.com:1"])
    assert.throws(() => allows(address), /give --tls-client-ca/);
  for (const address of ["127.0.0.2:1", "[::1]:1", "localhost:1"]) assert.ok(allows(address));
  assert.ok(allows("0.0.0.0:1", { allowUnauthenticated: true }));
});

const idle = { logId: 0, log: new Float64Array(), work: new Float64Array() };

test("a kernel that traps fails its call and answers the next", () => {
  const kernel = new Kernel();
  assert.throws(() => kernel.solve({ ...idle, work: Float64Array.of(-1) }), /kernel fault .*unknown command/);
  assert.equal(kernel.solve(idle).length, 0);
});

test("a worker that dies fails its call and is replaced", async (t) => {
  const pool = new WorkerPool(1);
  t.after(() => pool.close());
  await pool.solve(idle);
  // Reverting an empty cluster, often enough to be killed in the middle.
  const doomed = pool.solve({ ...idle, work: new Float64Array(new SharedArrayBuffer(2 ** 28)).fill(Op.Revert) });
  const next = pool.solve(idle);
  pool.threads.piscina.threads[0].terminate();
  await assert.rejects(doomed);
  assert.equal((await next).length, 0);
});

test("one member stands for its gang: its siblings are placed, and latecomers join the reservation", async (t) => {
  const service = await serving(t);
  const [group, ...own] = gang("own", 4, { min: 2 });
  const gated = pod("gated", { labels: own[0].metadata.labels, schedulingGates: [{ name: "example.com/quota" }] });
  const seatsOf = ({ reservations: [{ seats }] }) => seats.map(({ pod }) => pod.split("/")[1]).sort();
  await service.push([group, own[0], own[1], gated, ...gang("other", 1)]);

  const refused = await service.reserve(own[0], { withSiblings: true, withheld: { "default/own-1": "no disk" } });
  assert.match(refused.unplaced[0].message, /needs 2 pods and has 1\. Pod default\/\S+ is left out/);
  const first = await service.reserve(own[0], { withSiblings: true });
  assert.deepEqual(seatsOf(first), ["own-0", "own-1"]);
  const second = await service.reserve(own[2], { withSiblings: true });
  assert.deepEqual(
    [second.reservations[0].id, seatsOf(second)],
    [first.reservations[0].id, ["own-0", "own-1", "own-2"]],
  );

  const [reservation] = second.reservations;
  await service.call("confirm", { reservation: reservation.id, pods: [] });
  await service.release(reservation, ["default/own-0", "default/own-2"]);
  assert.deepEqual(seatsOf(await service.call("status")), ["own-1"]);
});
