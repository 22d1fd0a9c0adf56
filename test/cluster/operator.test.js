// Gate placement, the webhook and the statuses, as the chart installs them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Certificate } from "../../dist/operator/webhook/certificate.js";
import {
  burstable,
  gang,
  GATE,
  GPU,
  inGroup,
  job,
  podGroup,
  node,
  object,
  pod,
  podGang,
  quota,
  RACK,
  racks,
  range,
  REQUIRED,
  template,
} from "../support/objects.js";
import { ChartRig } from "./chart-rig.js";
import { program } from "./control-plane.js";
import { CHART, NAMESPACE } from "./release.js";
import { gpuMachine } from "./rig.js";

const jobSet = (spec) =>
  object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", { annotations: { [REQUIRED]: RACK }, spec });
const leaderWorkerSet = (spec) =>
  object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws", { annotations: { [REQUIRED]: RACK }, spec });
const [anyGang] = podGang("any", { roles: [] });

const rig = new ChartRig({
  async prepare(plane) {
    await plane.define(anyGang, { status: {} });
    for (const example of [jobSet(), leaderWorkerSet()]) await plane.define(example);
  },
});
rig.owners.push(jobSet(), leaderWorkerSet());
const { plane, release } = rig;

const rackOf = (name) => name.replace(/-\d+$/, "");
const live = async () => (await rig.pods()).filter(({ metadata }) => !metadata.deletionTimestamp);
const isGated = ({ spec }) => spec.schedulingGates?.length > 0;
/** Waits until this many pods exist and all run, and returns their nodes. */
const running = (count) =>
  rig.eventually(async () => {
    const pods = await live();
    assert.deepEqual(
      pods.map(({ status }) => status.phase),
      range(count, () => "Running"),
    );
    return pods.map(({ spec }) => spec.nodeName);
  }, 60_000);
const racksOf = (nodes) => [...new Set(nodes.map(rackOf))];
const hasty = (minimum) => podGroup("g", minimum, { required: RACK, scheduleTimeoutSeconds: 3 });
const cordon = (name) => plane.request("PATCH", `/api/v1/nodes/${name}`, { spec: { unschedulable: true } });

/** The pods are pinned, and stay unbound while `meanwhile` runs. */
async function withoutScheduler(objects, count, meanwhile) {
  await plane.kill("kube-scheduler");
  await rig.create(objects);
  await rig.eventually(async () => assert.equal((await rig.pods()).filter((pod) => !isGated(pod)).length, count));
  await meanwhile();
  plane.runScheduler("kube-scheduler", {}, program("kube-scheduler"));
}

test("the chart passes lint, and an upgrade keeps its certificates", async () => {
  assert.match(await release.helm("lint", "--strict", "--kube-version=1.34", CHART), /0 chart\(s\) failed/);
  const { data } = await release.get(release.named("v1", "Secret", "client-tls"));
  assert.ok(
    (await release.helm("upgrade", "topofit", CHART, "--dry-run=server", ...release.values)).includes(data["tls.crt"]),
  );
  for (const component of ["scheduler", "operator"])
    assert.doesNotMatch(
      await release.helm("template", "t", CHART, "--kube-version=1.34", "--set", `${component}.enabled=false`),
      new RegExp(`t-${component}`),
    );
  await assert.rejects(
    release.helm("template", "t", CHART, "--kube-version=1.34", "--set", "service.enabled=false"),
    /need service.address/,
  );
  const render = (setting) => release.helm("template", "t", CHART, "--kube-version=1.34", "--set", setting);
  for (const misspelt of ["operator.workload", "service.config.stratgy"])
    await assert.rejects(render(`${misspelt}=true`), new RegExp(misspelt.split(".").at(-1)));
  assert.match(await render("bindAddress=::"), /--listen=\[::\]:7443/);
});

test("an annotated Job starts as a gang, in one rack and on aligned zones", async () => {
  for (const name of ["a-0", "b-0", "b-1"]) await rig.agent.addNode(name, gpuMachine(), { [RACK]: rackOf(name) });
  await rig.create(job("train", 6, { required: RACK, wants: { cpu: 2, memory: "1Gi", gpu: 2 } }));
  assert.deepEqual(racksOf(await running(6)), ["b"]);
  for (const { metadata } of await rig.pods())
    assert.equal(JSON.parse(metadata.annotations["topofit.io/placement"]).gang, "default/train");
  await rig.writesNothing();
});

test("a gang that does not fit waits with its reason, and starts when there is room", async () => {
  const [levels, last, ...others] = racks({ x: { a: [1, 1, 1], b: [1, 1] } });
  await rig.create(levels, others, job("train", 3, { required: RACK }));
  const pods = await rig.eventually(async () => (assert.equal((await rig.pods()).length, 3), rig.pods()));
  await rig.waits(pods, /needs 3 pods in one example.com\/rack/);
  assert.ok((await rig.pods()).every(isGated));
  await rig.eventually(async () =>
    assert.ok((await rig.events("FailedScheduling")).some(({ involvedObject }) => involvedObject.kind === "Job")),
  );
  await rig.writesNothing();
  await rig.create(last);
  assert.deepEqual(racksOf(await running(3)), ["x-a"]);
});

test("a member whose pinned node is cordoned is replaced in its gang's rack", async () => {
  await rig.create(racks({ x: { a: [1, 1, 1, 1], b: [1, 1] } }));
  await withoutScheduler(job("train", 3, { required: RACK }), 3, () => cordon("x-a-0"));
  assert.deepEqual((await running(3)).sort(), ["x-a-1", "x-a-2", "x-a-3"]);
  assert.deepEqual(await rig.events("GangPartlyBound"), []);
  assert.match((await rig.events("PinUnusable"))[0].message, /x-a-0.*unschedulable.*deleted/);
});

test("a gang that cannot be completed in its rack is undone, and starts in another", async () => {
  await rig.create(racks({ x: { a: [1, 1, 1], b: [1, 1, 1, 1] } }));
  // With a limit for each index, the Job's backoff does not grow with every pod that is deleted.
  const train = job("train", 3, { ...GATE, labels: inGroup("g"), spec: { backoffLimitPerIndex: 9 } });
  await withoutScheduler([hasty(3), train], 3, () => cordon("x-a-0"));
  assert.deepEqual(racksOf(await running(3)), ["x-b"]);
});

test("bare pods are reported, and never deleted", async () => {
  const objects = [racks({ x: { a: [1, 1] } }), hasty(2), gang("g", 2, GATE).slice(1)];
  await withoutScheduler(objects, 2, () => cordon("x-a-0"));
  for (const reason of ["PinUnusable", "GangPartlyBound"])
    await rig.eventually(async () =>
      assert.match((await rig.events(reason)).map(({ message }) => message).join(), /It has no controller/),
    );
  assert.equal((await live()).length, 2);
});

test("a gated gang evicts lower priorities", async () => {
  const [low, urgent] = [pod("low", { wants: { gpu: 2 } }), gang("urgent", 2, { priorityClassName: "high", ...GATE })];
  await rig.create(
    object("scheduling.k8s.io/v1", "PriorityClass", "high", { value: 10 }),
    node("n", { has: { gpu: 2 } }),
    low,
  );
  await rig.runs(low);
  await rig.create(urgent);
  await rig.runs(urgent);
  assert.match((await rig.events("Preempted"))[0].message, /by default\/urgent on node n/);
});

test("kill -9 of the operator or the service at any point leaves no partial gang", async () => {
  await rig.create(racks({ x: { a: range(6, () => 8), b: range(6, () => 8) } }));
  let seed = Number(process.env.SEED ?? 1);
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  for (const victim of ["operator", "service", "operator", "service", "operator"]) {
    const [group, ...members] = gang("g", 48, { required: RACK, ...GATE });
    const ungated = random(members.length);
    await rig.create(members);
    const changes = await plane.watch(pod("any"), AbortSignal.timeout(60_000));
    const placed = () => release.metric("service", 'topofit_pods_total{outcome="placed"');
    const before = await placed();
    await rig.create(group);
    // The earliest moments are just after the reservation.
    if (ungated < 16) await rig.eventually(async () => assert.ok((await placed()) > before));
    for (let seen = 0; seen < ungated - 16;) seen += Number(!isGated((await changes.next()).value.object));
    await plane.kill(victim);
    await changes.return();
    await rig.restore();
    assert.equal(racksOf(await running(48)).length, 1);
    await rig.holdsNothing();
    await Promise.all([group, ...members].map((one) => plane.delete(one)));
  }
});

test("with the operator down, only what opted in is refused", async () => {
  await plane.kill("operator");
  const plain = pod("plain", { wants: {} });
  await rig.create(node("n"), plain, job("usual", 1, { wants: {} }));
  await running(2);
  await assert.rejects(rig.create(pod("gated", { labels: { "topofit.io/managed": "true" } })), /pods.topofit.io/);
  await assert.rejects(rig.create(job("train", 2, { required: RACK })), /jobs.topofit.io/);
});

test("a namespace opts all of its pods in", async () => {
  await rig.create(object("v1", "Namespace", "managed", { labels: { "topofit.io/managed": "true" } }));
  await rig.eventually(async () =>
    assert.ok(
      isGated(
        await plane.request(
          "POST",
          "/api/v1/namespaces/managed/pods?dryRun=All",
          pod("p", { containers: [{ name: "main", image: "app" }] }),
        ),
      ),
    ),
  );
});

test("the pods of a JobSet and of a LeaderWorkerSet's group wait for each other", async (t) => {
  const replicated = { name: "workers", replicas: 2, template: { spec: { parallelism: 1, template: template() } } };
  const situations = [
    [
      jobSet({ replicatedJobs: [replicated] }),
      (spec) => spec.replicatedJobs[0].template.spec.template,
      (index) => ({ "jobset.sigs.k8s.io/jobset-name": "set", "batch.kubernetes.io/job-name": `set-workers-${index}` }),
    ],
    [
      leaderWorkerSet({ replicas: 2, leaderWorkerTemplate: { size: 2, workerTemplate: template() } }),
      (spec) => spec.leaderWorkerTemplate.workerTemplate,
      (index) => ({
        "leaderworkerset.sigs.k8s.io/name": "lws",
        "leaderworkerset.sigs.k8s.io/group-index": "1",
        "leaderworkerset.sigs.k8s.io/worker-index": `${index}`,
      }),
    ],
  ];
  for (const [workload, templateOf, labelsOf] of situations) {
    await t.test(workload.kind, async () => {
      const [{ spec }] = await rig.create(workload, racks({ x: { a: [1], b: [1, 1] } }));
      const { metadata, spec: podSpec } = templateOf(spec);
      const members = range(2, (index) =>
        pod(`p-${index}`, { ...podSpec, annotations: metadata.annotations, labels: labelsOf(index) }),
      );
      await rig.create(members[0]);
      await rig.waits([members[0]], /needs . pods and has ./);
      await rig.create(members[1]);
      assert.deepEqual(racksOf(await running(2)), ["x-b"]);
    });
  }
});

test("statuses follow the pods", async () => {
  const wants = { containers: [burstable("main", { cpu: 10, memory: 10 })], ...GATE };
  const [group, ...members] = gang("g", 2, wants);
  const [grove, ...roles] = podGang("pg", {
    roles: [{ name: "w", count: 1, ...wants, labels: { "grove.io/podgang": "pg" } }],
  });
  const limits = quota("default", { cpu: 100, memory: 100, gpu: 1 });
  const hasStatus = (example, status) =>
    rig.eventually(async () => {
      const { scheduleStartTime: _time, ...rest } = (await release.get(example)).status;
      assert.deepEqual(rest, status);
    });
  await rig.create(limits, group, members[0]);
  await hasStatus(group, { phase: "Pending" });
  await rig.create(members[1], grove, roles);
  await hasStatus(group, { phase: "Scheduling" });
  await hasStatus(limits, { used: { cpu: "0", memory: "0", [GPU]: "0" } });
  await rig.create(node("n"));
  await hasStatus(group, { phase: "Running", running: 2 });
  await hasStatus(grove, { phase: "Pending", placementScore: 1 });
  await hasStatus(limits, { used: { cpu: "30", memory: "30", [GPU]: "0" } });
  await rig.writesNothing();
  for (const member of members)
    await plane.request("PATCH", `${plane.urlOf(member)}/status`, { status: { phase: "Succeeded" } });
  await hasStatus(group, { phase: "Finished", succeeded: 2 });
  await hasStatus(limits, { used: { cpu: "10", memory: "10", [GPU]: "0" } });
});

test("the chart's scheduler binds an annotated Job with no gate", async () => {
  await release.launch("scheduler");
  await rig.create(
    racks({ x: { a: [1, 1], b: [1, 1, 1] } }),
    job("train", 3, { required: RACK, schedulerName: "topofit" }),
  );
  assert.deepEqual(racksOf(await running(3)), ["x-b"]);
  assert.ok((await rig.pods()).every(({ spec }) => !spec.affinity));
  assert.doesNotMatch(release.logOf("scheduler"), /forbidden/);
  await plane.kill("scheduler");
});

test("a renewed certificate is trusted beside the old one", async () => {
  const certificate = new Certificate(plane.client, NAMESPACE, "topofit-webhook", new AbortController().signal);
  const before = await certificate.ensure(Date.now());
  const after = await certificate.ensure(Date.now() + 300 * 86_400_000);
  assert.deepEqual([before.isTrusted, after.isTrusted, after.cert === before.cert], [true, false, false]);
  const { webhooks } = await release.get(
    release.named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "webhook"),
  );
  const bundle = Buffer.from(webhooks[0].clientConfig.caBundle, "base64").toString();
  assert.ok(bundle.includes(before.cert) && bundle.includes(after.cert));
});
