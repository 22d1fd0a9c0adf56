// One seeded history of Jobs and StatefulSets, through gates or with the plugin's calls. It has what those bring with
// them: seats for late pods, allocated devices, suspensions, and reports with or without fingerprints.
import assert from "node:assert/strict";
import { claimTemplate, deviceClass, fromTemplate, slice, wants } from "../support/devices.js";
import { GATE, job, RACK, range, replicated } from "../support/objects.js";
import { placing } from "../support/service.js";
import { Api } from "./api.js";
import { NODES, runNodes } from "./history.js";
import { claimOf, DEVICES, devicesOf, podsOf, reserveClaim, runControllers, sizeOf } from "./kubernetes.js";
import { Plugin } from "./plugin.js";
import { Network } from "./processes.js";
import { Timeline } from "./timeline.js";

const [STORM_MS, CALM_MS, QUIET_MS] = [30_000, 150_000, 20_000];
/** It outlasts the deadline of a gang, as the default does. */
const SETTLE_MS = 20_000;
const RACK_GPUS = 18;
const inDefault = (own) => ({ ...own, metadata: { ...own.metadata, namespace: "default" } });
const isRunning = ({ status }) => status.phase === "Running";

/** Without `isRough`, only processes fail, and two gangs fill the two racks. No pod may then be deleted. */
export async function runWorkloadHistory(seed) {
  const time = new Timeline(seed);
  const [api, errors] = [new Api(time), []];
  const network = new Network(time, api, SETTLE_MS);
  const fail = (error) => errors.push(error);
  const [hasPlugin, isRough] = [time.below(3) === 0, (time.isRough = time.below(4) > 0)];
  const mark = time.pick(["fingerprint", "time", "nothing"]);
  runNodes(time, api, fail, { mark, mayBind: (pod, node) => reserveClaim(api, pod, node, fail) });
  runControllers(time, api);
  const devices = DEVICES.map((name) => ({ name }));
  for (const made of [deviceClass("gpu"), inDefault(claimTemplate("one", [wants("gpu")]))]) api.create(made);
  for (const name of NODES) api.create(slice(name, devices));

  const seen = { seats: 0, allocations: 0, suspensions: 0, doubts: 0, vetoes: 0 };
  const holds = () => network.service?.live.view.holds.all ?? [];
  time.every(500, () => {
    seen.seats ||= Number(holds().some(({ purpose }) => purpose === "seats"));
    seen.doubts ||= Number(holds().some(({ purpose }) => purpose === "settling"));
    seen.vetoes ||= Number(plugin?.vetoes > 0);
  });
  api.observe("Job", (_, own) => (seen.suspensions ||= Number(own?.spec.suspend === true)));
  api.observe("ResourceClaim", (_, own) => (seen.allocations ||= Number(!!own?.metadata.annotations)));
  api.observe("Pod", (id, pod) => {
    const cause = pod?.status.conditions?.find(({ type }) => type === "DisruptionTarget");
    if (cause && (!isRough || cause.reason === "DeviceTaken")) fail(new Error(`${id} is deleted: ${cause.reason}`));
  });

  let plugin;
  const startPlugin = () => (plugin = hasPlugin ? new Plugin(network, fail) : undefined);
  network.startService();
  network.startOperator(fail);
  startPlugin();
  const later = (run) => time.after(500 + time.below(time.pick([4000, 15_000])), run);
  const withOne = (kind, use) => api.list(kind).length > 0 && use(time.pick(api.list(kind)));
  const crashes = [
    () => network.service && (network.stopService(), later(() => network.startService())),
    () => network.manager && (network.stopOperator(), later(() => network.startOperator(fail))),
    () => plugin && (plugin.stop(), (plugin = undefined), later(startPlugin)),
  ];
  const mishaps = [
    () => withOne("Pod", (pod) => api.delete(pod)),
    () => withOne("Node", (one) => api.patch(one, { spec: { unschedulable: true } })),
    () => time.below(3) === 0 && withOne(time.pick(["Job", "StatefulSet"]), (owner) => api.delete(owner)),
  ];
  const faults = [...crashes, ...(isRough ? mishaps : [() => crashes.forEach((crash) => crash())])];
  const way = hasPlugin ? { annotations: { "topofit.io/gang-of-owner": "true" } } : GATE;
  const workloadOf = (name) => {
    if (!isRough) return job(name, RACK_GPUS, { required: RACK, ...way });
    const claims = !hasPlugin && time.below(2) === 0 && fromTemplate("one");
    const fields = { required: RACK, priority: time.below(3), ...way, ...claims, wants: { gpu: 1 + time.below(3) } };
    const size = 2 + time.below(4);
    return time.below(3) === 0 ? replicated("StatefulSet", name, size, fields) : job(name, size, fields);
  };
  for (const index of range(isRough ? 5 : 2)) {
    const startMs = time.below(STORM_MS - 5000);
    time.after(startMs, () => api.create(inDefault(workloadOf(`w${index}`))));
    for (const _ of range(3)) time.after(startMs + time.below(time.pick([1500, 5000])), time.pick(faults));
  }
  await time.pass(STORM_MS);
  time.isStormy = false;
  for (const one of api.list("Node")) api.patch(one, { spec: { unschedulable: false } });

  const owners = () => [...api.list("Job"), ...api.list("StatefulSet")];
  const isWhole = (owner) => podsOf(api, owner).filter(isRunning).length === sizeOf(owner);
  const hasStarted = (owner) => podsOf(api, owner).some(isRunning);
  await time.pass(CALM_MS);
  const settled = api.version;
  await time.pass(QUIET_MS);
  if (errors.length > 0) throw errors[0];
  assert.equal(api.version, settled, "the writes go on");
  assert.deepEqual([network.service.status().reservations, api.list("ConfigMap")], [[], []], "a plan has leaked");
  for (const owner of owners()) {
    const [{ name, annotations }, pods] = [owner.metadata, podsOf(api, owner)];
    assert.ok(!owner.spec.suspend && !annotations["topofit.io/requeued"], `${name} stays suspended`);
    const racks = new Set(pods.filter(isRunning).map(({ spec }) => spec.nodeName.slice(0, 2)));
    assert.ok(racks.size <= 1, `${name} is in two racks`);
    assert.ok(isRough || isWhole(owner), `${name} was not completed`);
    const waiting = pods.filter((pod) => !isRunning(pod));
    for (const claim of waiting.flatMap((pod) => claimOf(api, pod) ?? []))
      assert.deepEqual(devicesOf(claim), [], `${claim.metadata.name} stays allocated`);
    if (waiting.length === 0) continue;
    const asked = placing(waiting, { reserve: false, preempt: true });
    const { placements, evictions } = await network.service.place(asked, { check() {} });
    assert.deepEqual([...placements, ...evictions], [], `${name} could start, and waits`);
  }
  for (const { purpose, holder } of holds()) {
    const owner = owners().find(({ metadata }) => holder === `default/${metadata.name}`);
    assert.ok(purpose === "seats" && owner && hasStarted(owner) && !isWhole(owner), `${holder} keeps its ${purpose}`);
  }

  // The work ends, piece by piece, and leaves nothing behind.
  for (let left = owners(); left.length > 0; left = owners()) {
    const started = left.filter(left.some(isWhole) ? isWhole : hasStarted);
    assert.notDeepEqual(started, [], "nothing starts on an empty cluster");
    for (const owner of started) api.delete(owner);
    await time.pass(2 * SETTLE_MS);
  }
  if (errors.length > 0) throw errors[0];
  assert.deepEqual(
    [holds(), network.service.status().reservations, api.list("ConfigMap")],
    [[], [], []],
    "room is held",
  );
  return seen;
}
