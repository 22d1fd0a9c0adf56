// What a running service tells of its cluster: metrics, the decision log and the live map's address.
import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { test } from "node:test";
import { pino } from "pino";
import { Kernel } from "../dist/kernel/instance.js";
import { loneWork } from "../dist/model/queue.js";
import { overviewOf } from "../dist/queries/overview.js";
import { addClusterMetrics } from "../dist/server/cluster-metrics.js";
import { Latest } from "../dist/server/latest.js";
import { mapAddressOf } from "../dist/server/map-server.js";
import { Metrics } from "../dist/server/metrics.js";
import { RunnersUp } from "../dist/server/runner-up.js";
import { backlogOf } from "../dist/state/backlog.js";
import { Warnings } from "../dist/model/warnings.js";
import { serviceOn } from "./support/in-process.js";
import { BLOCK, gang, GPU, HOST, pod, quota, RACK, racks, range, running } from "./support/objects.js";
import { eventually, startService } from "./support/service.js";

async function serving(t, objects, ...flags) {
  const service = await startService("--no-cluster", ...flags);
  t.after(() => service.stop());
  await service.push(objects);
  const decided = (kind) => service.log.filter(({ decision }) => decision === kind);
  const line = (kind, name) =>
    eventually(
      () => decided(kind).find(({ work, pod }) => (work ?? pod) === name) ?? assert.fail(`no ${kind} of ${name}`),
    );
  return Object.assign(service, { decided, line });
}
const anHourOld = { creationTimestamp: new Date(Date.now() - 3_600_000).toISOString() };

test("metrics say who waits, who has the GPUs and what the free ones are good for", async (t) => {
  const service = await serving(t, [
    ...racks({ x: { a: [8, 8], b: [8, 3] } }),
    quota("default", { gpu: 24, cpu: 2 }),
    running("app", "x-a-0", 4),
    ...gang("wide", 5, { required: RACK, wants: { gpu: 4 }, metadata: anHourOld }),
  ]);
  await eventually(async () => assert.equal(await service.metric('topofit_gpus{state="total"}'), 27));
  const queue = 'queue="ElasticQuota default/quota"';
  for (const [series, value] of [
    [`topofit_waiting_gangs{${queue},reason="cannot-fit"}`, 1],
    ["topofit_waiting_pods", 5],
    [`topofit_queue_used{${queue},resource="${GPU}"}`, 4],
    [`topofit_queue_guarantee{${queue},resource="${GPU}"}`, 24],
    [`topofit_queue_guarantee{${queue},resource="cpu"}`, 2],
    ['topofit_gpus{state="free"}', 23],
    ['topofit_stranded_gpus{cause="tooFewGpus"}', 3],
    [`topofit_domain_gpus{level="${RACK}",domain="x/b",state="usable"}`, 8],
    [`topofit_largest_gang_gpus{level="${BLOCK}"}`, 20],
    [`topofit_largest_gang_gpus{level="${RACK}"}`, 12],
    [`topofit_largest_gang_gpus{level="${HOST}"}`, 8],
  ])
    assert.equal(await service.metric(series), value, series);
  assert.ok((await service.metric("topofit_longest_wait_seconds")) >= 3600);
});

test("a scrape does not wait for the overview, and only a leader's scrape asks for one", async () => {
  let [looks, leads] = [0, false];
  const metrics = new Metrics();
  const never = () => (looks++, new Promise(() => {}));
  addClusterMetrics(metrics, never, () => leads, pino({ level: "silent" }));
  await metrics.registry.metrics();
  assert.equal(looks, 0);
  leads = true;
  for (const _ of range(3)) assert.doesNotMatch(await metrics.registry.metrics(), /^topofit_(overview_age|gpus)/m);
  assert.equal(looks, 1);
});

test("--no-cluster-metrics leaves only the metrics about the service", async (t) => {
  const service = await serving(t, [], "--no-cluster-metrics");
  const text = await (await service.get("/metrics")).text();
  assert.match(text, /topofit_leader 1/);
  assert.doesNotMatch(text, /topofit_(gpus|waiting|overview)/);
});

test("a costly job rests for longer than it took", async () => {
  let [nowMs, jobs] = [0, 0];
  const latest = new Latest(
    async () => ((nowMs += 10_000), ++jobs),
    2000,
    () => nowMs,
  );
  assert.equal(await latest.get(), 1);
  nowMs += 39_000;
  assert.equal(await latest.get(), 1);
  nowMs += 2000;
  assert.equal(await latest.get(), 2);
});

test("the series are bounded, however many queues and racks there are", async () => {
  const { service } = await serviceOn([
    ...racks({ x: Object.fromEntries(range(300, (index) => [`r${index}`, [1]])) }),
    ...range(250, (index) => [quota(`n${index}`, { gpu: 1 }), pod("p", { namespace: `n${index}` })]).flat(),
  ]);
  const { waiting, use, gpus } = await overviewOf(service.live.view.fork(), new Kernel());
  assert.equal(new Set(use.map(({ queue }) => queue)).size, 200);
  assert.deepEqual([waiting.length, waiting.find(({ queue }) => queue === "other").gangs], [201, 50]);
  assert.deepEqual(
    gpus.levels.map(({ domains, largestGang }) => [domains.length, largestGang]),
    [
      [1, 300],
      [0, 1],
      [0, 1],
    ],
  );
});

test("the log has each placement with its runner-up, and a repeated refusal once", async (t) => {
  const [first, second, third] = ["first", "second", "third"].map((name) =>
    gang(name, 2, { required: RACK, wants: { gpu: 8 }, metadata: name === "third" ? {} : anHourOld }),
  );
  const service = await serving(t, [...racks({ x: { a: [8, 8, 8], b: [8, 8] } }), first[0], second[0], third[0]]);
  await service.reserve(first.slice(1));
  const { where, nodes, runnerUp, reason, waitedSeconds } = await service.line("placement", "default/first");
  assert.deepEqual([where, nodes], ["rack x/b; node x-b-0, x-b-1", ["x-b-0", "x-b-1"]]);
  assert.deepEqual(runnerUp, { where: "rack x/a; node x-a-0, x-a-1", score: 1 });
  assert.match(reason, /^It requires one example.com\/rack\./);
  assert.ok(waitedSeconds >= 3600);

  for (const [, ...members] of [first, second, third, third, third]) await service.reserve(members);
  await service.dryRun(pod("asked"));
  await service.reserve(pod("last"));
  await service.line("placement", "default/last");
  assert.deepEqual(
    service
      .decided("placement")
      .map(({ work }) => work)
      .sort(),
    ["default/first", "default/last", "default/second"],
  );
  assert.deepEqual(
    service.decided("refusal").map(({ work, code }) => [work, code]),
    [["default/third", "cannot-fit"]],
  );
  assert.equal(await service.metric('topofit_wait_seconds_count{queue="none"}'), 2);
});

test("a runner-up is null where nothing else has room, and is left out once its time is spent", async () => {
  const { service } = await serviceOn([...racks({ x: { a: [8] } }), pod("p")]);
  const view = service.live.view.fork();
  const work = loneWork(backlogOf(view, new Warnings()).queue[0].first);
  let nowMs = 0;
  const slow = new Proxy(new Kernel(), {
    get: (kernel, name) => ((nowMs += 1000), kernel[name].bind?.(kernel) ?? kernel[name]),
  });
  const runnersUp = new RunnersUp(view, slow, () => nowMs);
  const find = () => runnersUp.find(work, { placements: [{ pod: "default/p", node: "x-a-0" }] });
  assert.equal(await find(), null);
  assert.equal(await find(), undefined);
  nowMs += 3_600_000;
  assert.equal(await find(), null);
});

test("an eviction is logged and counted once, and so is a kubelet's refusal", async (t) => {
  const service = await serving(t, [
    ...racks({ x: { a: [8, 1] } }),
    running("low", "x-a-0", 8),
    running("odd", "x-a-1", 1),
  ]);
  for (const _ of range(3)) await service.reserve(pod("high", { priority: 10, wants: { gpu: 8 } }), { preempt: true });
  const { node, reason } = await service.line("eviction", "default/low");
  assert.deepEqual(
    [node, reason],
    ["x-a-0", "default/high needs its room, and has priority 10. The pod has priority 0."],
  );
  await service.push(running("odd", "x-a-1", 1, { status: { phase: "Failed", reason: "TopologyAffinityError" } }));
  for (const name of ["topofit_preemptions_total", "topofit_evicted_pods_total", "topofit_kubelet_refusals_total"])
    assert.equal(await service.metric(name), 1, name);
  assert.equal(service.decided("eviction").length, 1);
});

test("the map is on loopback unless told otherwise, and answers only to its names", async (t) => {
  assert.equal(mapAddressOf("8080").text, "127.0.0.1:8080");
  assert.throws(() => mapAddressOf("eighty"), /--map-listen: expected HOST:PORT/);
  const service = await serving(t, racks({ x: { a: [8] } }), "--map-listen", "0");
  const { mapPort } = service.log.find(({ msg }) => msg === "listening");
  const statusFor = async (host) =>
    (await once(get({ host: "127.0.0.1", port: mapPort, headers: { host } }), "response"))[0].resume().statusCode;
  assert.deepEqual([await statusFor("localhost:9000"), await statusFor("example.com")], [200, 403]);
  assert.equal((await service.get("/")).status, 404);
});
