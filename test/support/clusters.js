// Seeded clusters in which everything that bears on a turn occurs, with objects as an API server would hold them.
import fc from "fast-check";
import { claim, claimTemplate, deviceClass, fromTemplate, onRoots, ROOT, selecting, slice, wants } from "./devices.js";
import {
  BLOCK,
  GATE,
  inGroup,
  object,
  pod,
  podGroup,
  quota,
  RACK,
  racks,
  range,
  template,
  zoneReport,
} from "./objects.js";
import { between, listOf, rarely } from "./property.js";

const namespace = fc.constantFrom("a", "b", "default");
const priority = fc.constantFrom(0, 0, 10);
const gpus = fc.constantFrom(1, 1, 2, 4);

const work = fc.oneof(
  fc.record({ type: fc.constant("pod"), namespace, priority, gpus, repels: rarely(4, fc.constant(true)) }),
  fc.record({ type: fc.constant("sharer"), namespace, priority, fraction: fc.constantFrom("0.25", "0.5", "0.7") }),
  fc.record({
    type: fc.constant("gang"),
    ...{ namespace, priority, gpus, size: between(2, 4), spare: between(0, 1) },
    required: fc.constantFrom(undefined, RACK, BLOCK),
  }),
  fc.record({
    type: fc.constant("claimant"),
    namespace,
    priority,
    size: between(1, 3),
    claim: fc.constantFrom("nic", "port", "both"),
  }),
  fc.record({ type: fc.constant("exclusive"), namespace, priority, gpus, size: between(1, 2), jobs: between(1, 2) }),
);

export const cluster = fc.record({
  blocks: listOf(listOf(listOf(fc.constantFrom(2, 4, 8), 1, 3), 1, 3), 1, 2),
  quotas: rarely(2, listOf(fc.tuple(between(0, 16), between(0, 16)), 2)),
  earlier: listOf(work, 0, 4),
  later: listOf(work, 1, 6),
});

/** A NIC of a node, a port of a rack, or one of each on the same root. */
const CLAIMS = [
  ...["nic", "port"].map((name) => deviceClass(name)),
  ...["a", "b", "default"].flatMap((namespace) =>
    [
      ...["nic", "port"].map((name) => claimTemplate(name, [wants(name)])),
      claimTemplate("both", [wants("nic"), wants("port")], [{ matchAttribute: ROOT }]),
    ].map((made) => ({ ...made, metadata: { ...made.metadata, namespace } })),
  ),
];

export function machinesOf({ blocks, quotas = [] }) {
  const named = (items, prefix, make) => Object.fromEntries(items.map((item, i) => [prefix + i, make(item)]));
  const tree = racks(named(blocks, "b", (block) => named(block, "r", (hosts) => hosts)));
  const limits = quotas.map(([min, more], index) => quota("ab"[index], { gpu: min }, { gpu: min + more }));
  const nics = tree.flatMap(({ kind, metadata }, index) =>
    kind === "Node" ? slice(metadata.name, onRoots("nic", range(index % 3)), { driver: "nic" }) : [],
  );
  const ports = ["r0", "r1"].map((rack) =>
    slice(rack, onRoots("port", [0, 1, 1]), { driver: "port", reach: { nodeSelector: selecting(RACK, rack) } }),
  );
  return [...tree, ...limits, ...nics, ...ports, ...CLAIMS];
}

/** A node's report, with its GPUs in two zones. */
export const reportOf = ({ metadata, status }) =>
  zoneReport(
    metadata.name,
    range(2, () => ({ gpu: status.allocatable["nvidia.com/gpu"] / 2 })),
  );

/** The pods of one piece of work, and the objects that make a gang of them. */
export function objectsOf(work, name) {
  const { type, namespace, priority, gpus: gpu, size } = work;
  const stored = (name, fields, metadata) =>
    pod(name, { namespace, priority, wants: { gpu }, ...GATE, ...fields, metadata: { uid: name, ...metadata } });
  if (type === "sharer") return [stored(name, { wants: { cpu: 0 }, annotations: { "gpu-fraction": work.fraction } })];
  if (type === "pod") {
    const term = { labelSelector: { matchLabels: { app: "lone" } }, topologyKey: RACK };
    const affinity = work.repels && { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    return [stored(name, { labels: { app: "lone" }, affinity })];
  }
  if (type === "gang" || type === "claimant") {
    const group = podGroup(name, size - (work.spare ?? 0), { required: work.required });
    group.metadata.namespace = namespace;
    return [
      group,
      ...range(size, (index) =>
        stored(`${name}-${index}`, { labels: inGroup(name), ...(work.claim && fromTemplate(work.claim)) }),
      ),
    ];
  }
  const spec = { parallelism: size, completions: size, completionMode: "Indexed" };
  const set = object("jobset.x-k8s.io/v1alpha2", "JobSet", name, {
    namespace,
    annotations: { "alpha.jobset.sigs.k8s.io/exclusive-topology": RACK },
    metadata: { uid: name },
    spec: {
      replicatedJobs: [
        {
          name: "w",
          replicas: work.jobs,
          template: { spec: { ...spec, template: template({ wants: { gpu }, priority }) } },
        },
      ],
    },
  });
  const memberOf = (job, index) => {
    const jobName = `${name}-w-${job}`;
    const labels = {
      "jobset.sigs.k8s.io/jobset-name": name,
      "jobset.sigs.k8s.io/replicatedjob-name": "w",
      "jobset.sigs.k8s.io/job-index": `${job}`,
      "jobset.sigs.k8s.io/job-key": `${namespace}-${jobName}`,
      "jobset.sigs.k8s.io/priority": `${priority}`,
      "batch.kubernetes.io/job-name": jobName,
      "batch.kubernetes.io/job-completion-index": `${index}`,
    };
    const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name: jobName, controller: true }];
    return stored(`${jobName}-${index}`, { labels }, { ownerReferences });
  };
  return [set, ...range(work.jobs, (job) => range(size, (index) => memberOf(job, index))).flat()];
}

export const idOf = ({ metadata }) => `${metadata.namespace ?? "default"}/${metadata.name}`;

/** The objects with the placed pods on their nodes, as topofit would leave them. */
export function bound(objects, placements) {
  const byPod = new Map(placements.map((placement) => [placement.pod, placement]));
  return objects.flatMap((object) => {
    const placement = object.kind === "Pod" && byPod.get(idOf(object));
    if (!placement) return object;
    const { node: nodeName, sharedGpu, devices } = placement;
    const annotations = {
      ...object.metadata.annotations,
      ...(sharedGpu !== undefined && { "topofit.io/shared-gpu": `${sharedGpu}` }),
      ...(object.metadata.ownerReferences && { "topofit.io/gang-of-owner": "true" }),
    };
    const { name, namespace } = object.metadata;
    const resourceClaimStatuses = devices && [{ name: "dev", resourceClaimName: name }];
    const running = {
      ...object,
      metadata: { ...object.metadata, annotations },
      spec: { ...object.spec, nodeName, schedulingGates: undefined },
      status: { phase: "Running", resourceClaimStatuses },
    };
    if (!devices) return running;
    const requests = [...new Set(devices.map(({ request }) => request))].map((request) => wants(request));
    const made = claim(name, requests, undefined, { namespace, ownerReferences: [{ kind: "Pod", name }] });
    return [running, { ...made, status: { allocation: { devices: { results: devices } } } }];
  });
}
