// One seeded history: a minute of faults, then calm, and then everything must be in order.
import assert from "node:assert/strict";
import { fingerprintOf, hashOfPod } from "../../dist/state/ledger/fingerprint.js";
import { conditionOf, idOf, timestamp } from "../../dist/kube/objects.js";
import { pinOf } from "../../dist/operator/placement/pods.js";
import { container, GPU, node, object, quota, RACK, range, zoneReport } from "../support/objects.js";
import { placing } from "../support/service.js";
import { Api } from "./api.js";
import { Network } from "./processes.js";
import { Timeline } from "./timeline.js";

const ZONE_GPUS = 3;
const [STORM_MS, SETTLE_MS, QUIET_MS] = [40_000, 120_000, 70_000];
/** A pod made again under its name repeats a fingerprint, so a preemption and its victim's restart may follow the settling. */
const CALM_MS = SETTLE_MS + 40_000;
export const NODES = range(6, (index) => `r${index % 2}-${index}`);
const TOP_PRIORITY = 2;
const gpusOf = ({ spec }) => spec.containers[0].resources.limits[GPU];
const scheduledAt = (ms) => ({ type: "PodScheduled", status: "True", lastTransitionTime: timestamp(ms) });

/** A scheduler that checks no room and binds the pinned pods that `mayBind`, and kubelets that take the lowest zone that fits. */
export function runNodes(time, api, fail, { mark = "fingerprint", mayBind = () => true } = {}) {
  const zones = new Map();
  const on = (name) =>
    api.list("Pod").filter(({ metadata, spec }) => spec.nodeName === name && zones.has(metadata.uid));
  const freeOn = (name) =>
    range(2, (zone) =>
      on(name).reduce((left, pod) => left - (zones.get(pod.metadata.uid) === zone ? gpusOf(pod) : 0), ZONE_GPUS),
    );
  const reportOf = (name) => {
    const report = zoneReport(
      name,
      freeOn(name).map((free) => ({ gpu: [ZONE_GPUS, free] })),
    );
    if (mark === "time") report.metadata.managedFields = [{ time: timestamp(time.now()) }];
    if (mark !== "fingerprint") return report;
    report.attributes.push({
      name: "nodeTopologyPodsFingerprint",
      value: fingerprintOf(on(name).map((pod) => hashOfPod(idOf(pod)))),
    });
    return report;
  };
  const report = (name) => time.after(10 * time.lag(), () => api.patch(zoneReport(name, []), reportOf(name)));
  for (const name of NODES)
    for (const made of [
      reportOf(name),
      node(name, { has: { gpu: 2 * ZONE_GPUS }, labels: { [RACK]: name.slice(0, 2) } }),
    ])
      api.create(made);

  const step = (id) => {
    const pod = api.store("Pod").get(id);
    if (!pod || pod.spec.schedulingGates?.length || zones.has(pod.metadata.uid)) return;
    const name = pod.spec.nodeName ?? pinOf(pod);
    if (!name) return;
    if (!pod.spec.nodeName)
      return api.find("Node", name).spec?.unschedulable || !mayBind(pod, name)
        ? time.after(1000, () => step(id))
        : api.patch(pod, { spec: { nodeName: name }, status: { conditions: [scheduledAt(time.now())] } });
    const zone = freeOn(name).findIndex((free) => free >= gpusOf(pod));
    if (zone < 0) fail(new Error(`${name} refuses ${id}`));
    zones.set(pod.metadata.uid, zone);
    const conditions = [conditionOf(pod, "PodScheduled") ?? [], { type: "Ready", status: "True" }].flat();
    api.patch(pod, { status: { phase: "Running", startTime: timestamp(time.now()), conditions } });
    report(name);
  };
  const last = new Map();
  api.observe("Pod", (id, pod) => {
    if (pod?.spec.hostname && api.list("Pod").filter(({ spec }) => spec.hostname === pod.spec.hostname).length > 1)
      fail(new Error(`${pod.spec.hostname} is there twice`));
    if (pod) time.after(time.lag(), () => step(id));
    else if (last.get(id)) report(last.get(id));
    last.set(id, pod?.spec.nodeName);
  });
}

/** Nobody exceeds the quota, if there is one, and nobody evicts the highest priority. */
function policeSharing(api, allowedGpus, fail) {
  api.observe("Pod", (id, pod) => {
    const used = api.list("Pod").reduce((sum, one) => sum + (one.spec.nodeName ? gpusOf(one) : 0), 0);
    if (used > allowedGpus) fail(new Error(`${used} GPUs are in use, and the quota is ${allowedGpus}`));
    if (isPreempted(pod) && !(pod.spec.priority < TOP_PRIORITY))
      fail(new Error(`${id} is evicted for no higher priority`));
  });
}

export const isPreempted = (pod) => pod?.status?.conditions?.some(({ reason }) => reason === "PreemptionByScheduler");

function setOf(time, name, priority) {
  const clique = (role) => ({
    name: role,
    spec: {
      roleName: role,
      replicas: 1 + time.below(3),
      podSpec: { priority, containers: [container("main", { gpu: 1 + time.below(2) })] },
    },
  });
  const template = {
    terminationDelay: "20s",
    topologyConstraint: { pack: { required: "rack" } },
    cliques: ["a", "b"].map(clique),
  };
  return object("grove.io/v1alpha1", "PodCliqueSet", name, {
    namespace: "default",
    spec: { replicas: 1 + time.below(2), template },
  });
}

export async function runHistory(seed) {
  const time = new Timeline(seed);
  const [api, errors] = [new Api(time), []];
  const network = new Network(time, api, SETTLE_MS);
  const fail = (error) => errors.push(error);
  runNodes(time, api, fail);
  api.create(
    object("grove.io/v1alpha1", "ClusterTopologyBinding", "fabric", {
      spec: { levels: [{ domain: "rack", key: RACK }] },
    }),
  );
  const [hasPriorities, hasQuota] = [time.below(2) === 0, time.below(3) === 0];
  const allowedGpus = hasQuota ? 10 + time.below(20) : Infinity;
  if (hasQuota) api.create(quota("default", { gpu: allowedGpus }));
  policeSharing(api, allowedGpus, fail);
  const evicted = new Set();
  api.observe("Pod", (_, pod) => isPreempted(pod) && evicted.add(pod.metadata.uid));
  network.startService();
  network.startOperator(fail);

  const later = (run) => time.after(500 + time.below(4000), run);
  const withOne = (kind, use) => api.list(kind).length > 0 && use(time.pick(api.list(kind)));
  const faults = [
    () => network.service && (network.stopService(), later(() => network.startService())),
    () => network.manager && (network.stopOperator(), later(() => network.startOperator(fail))),
    (manager = network.manager) =>
      manager?.term && (manager.lead(undefined), later(() => network.manager === manager && manager.lead(time.now()))),
    () => withOne("Pod", (pod) => api.delete(pod)),
    () => withOne("Node", (one) => api.patch(one, { spec: { unschedulable: time.below(3) > 0 } })),
    () => withOne("PodCliqueSet", (set) => api.patch(set, { spec: { replicas: time.below(4) } })),
  ];
  for (const index of range(4)) {
    // Faults gather where work is under way.
    const startMs = time.below(STORM_MS - 5000);
    const priority = hasPriorities ? time.below(TOP_PRIORITY + 1) : undefined;
    time.after(startMs, () => api.create(setOf(time, `s${index}`, priority)));
    for (const _ of range(4)) time.after(startMs + time.below(time.pick([1000, 5000])), time.pick(faults));
  }
  await time.pass(STORM_MS);
  time.isStormy = false;
  await time.pass(CALM_MS);
  const settled = api.version;
  await time.pass(QUIET_MS);

  if (errors.length > 0) throw errors[0];
  assert.equal(api.version, settled, "the writes go on");
  assert.deepEqual([network.service.status().reservations, api.list("ConfigMap")], [[], []], "something has leaked");
  const sets = api.list("PodCliqueSet");
  assert.equal(
    api.list("PodGang").length,
    sets.reduce((sum, { spec }) => sum + spec.replicas, 0),
  );
  let started = 0;
  for (const { metadata, spec } of api.list("PodGang")) {
    const pods = api.list("Pod").filter((pod) => pod.spec.subdomain === metadata.name);
    assert.equal(
      pods.length,
      spec.podgroups.reduce((sum, { minReplicas }) => sum + minReplicas, 0),
    );
    const racks = new Set(pods.map((pod) => pod.spec.nodeName?.slice(0, 2)));
    assert.equal(racks.size, 1, `${metadata.name} is partial, or in two racks`);
    if (!racks.has(undefined)) {
      started++;
      continue;
    }
    const asked = placing(pods, { reserve: false, preempt: true });
    const { placements, evictions } = await network.service.place(asked, { check() {} });
    assert.deepEqual([...placements, ...evictions], [], `${metadata.name} could start, and waits`);
  }
  return { started, evicted: evicted.size };
}
