// Builders for Kubernetes objects. Each starts from a valid one, so a test states only what matters to it.

export const BLOCK = "example.com/block";
export const RACK = "example.com/rack";
export const HOST = "kubernetes.io/hostname";
export const GPU = "nvidia.com/gpu";
export const REQUIRED = "topofit.io/required-topology";
export const PREFERRED = "topofit.io/preferred-topology";

export const range = (count, make = (index) => index) => Array.from({ length: count }, (_, index) => make(index));

/** `gpu` is short for the NVIDIA resource. */
export function resources({ gpu, ...others } = {}) {
  return gpu === undefined ? others : { ...others, [GPU]: gpu };
}

export function object(apiVersion, kind, name, { namespace, labels, annotations, metadata, ...fields } = {}) {
  return { apiVersion, kind, metadata: { name, namespace, labels, annotations, ...metadata }, ...fields };
}

export function node(name, { has = {}, labels, spec, conditions } = {}) {
  const allocatable = { cpu: 64, memory: "512Gi", pods: 110, ...resources(has) };
  return object("v1", "Node", name, { labels: { [HOST]: name, ...labels }, spec, status: { allocatable, conditions } });
}

/** Each zone maps a resource to its size, to `[size, available]`, or to `[capacity, allocatable, available]`. */
export function zoneReport(name, zones, { policy = "single-numa-node", scope = "container", distances } = {}) {
  return object("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", name, {
    attributes: [
      { name: "topologyManagerPolicy", value: policy },
      { name: "topologyManagerScope", value: scope },
    ],
    zones: zones.map((zone, id) => ({
      name: `node-${id}`,
      type: "Node",
      costs: distances?.[id].map((value, to) => ({ name: `node-${to}`, value })),
      resources: Object.entries(resources(zone)).map(([name, amount]) => {
        const amounts = [amount].flat();
        return { name, capacity: amounts[0], allocatable: amounts.at(-2) ?? amounts[0], available: amounts.at(-1) };
      }),
    })),
  });
}

/** With CPU and memory, it is Guaranteed. */
export const container = (name, limits, fields) => ({ name, resources: { limits: resources(limits) }, ...fields });
export const sidecar = (name, limits) => container(name, limits, { restartPolicy: "Always" });
export const burstable = (name, requests) => ({ name, resources: { requests: resources(requests) } });

export function template({ wants = { gpu: 1 }, labels, annotations, ...spec } = {}) {
  return { metadata: { labels, annotations }, spec: { containers: [container("main", wants)], ...spec } };
}

export function pod(name, { namespace, metadata, status, ...fields } = {}) {
  const made = template(fields);
  return object("v1", "Pod", name, { namespace, ...made.metadata, metadata, spec: made.spec, status });
}

export const pods = (name, count, fields) => range(count, (index) => pod(`${name}-${index}`, fields));

export const inGroup = (name) => ({ "scheduling.x-k8s.io/pod-group": name });

export function podGroup(name, minMember, { required, preferred, ...spec } = {}) {
  const annotations = { ...(required && { [REQUIRED]: required }), ...(preferred && { [PREFERRED]: preferred }) };
  return object("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, { annotations, spec: { minMember, ...spec } });
}

/** A coscheduling PodGroup and `count` like pods, named `<name>-<index>`. */
export function gang(name, count, { min = count, required, preferred, minResources, labels, ...fields } = {}) {
  const members = pods(name, count, { labels: { ...inGroup(name), ...labels }, ...fields });
  return [podGroup(name, min, { required, preferred, minResources }), ...members];
}

/**
 * A Grove PodGang and its pods. A role is `{ name, count, min, required, preferred, ...pod fields }`, and a group is
 * `{ name, roles: [names], required, preferred }`.
 */
export function podGang(name, { roles, groups = [], labels, ...constraint }) {
  const pack = ({ required, preferred }) => ({ packConstraint: { required, preferred } });
  const spec = {
    topologyConstraint: pack(constraint),
    podgroups: roles.map((role) => ({
      name: role.name,
      minReplicas: role.min ?? role.count,
      podReferences: range(role.count, (index) => ({ name: `${role.name}-${index}` })),
      topologyConstraint: pack(role),
    })),
    topologyConstraintGroupConfigs: groups.map((group) => ({
      name: group.name,
      podGroupNames: group.roles,
      topologyConstraint: pack(group),
    })),
  };
  const members = roles.flatMap(({ name, count, min: _min, required: _required, preferred: _preferred, ...fields }) =>
    pods(name, count, fields),
  );
  return [object("scheduler.grove.io/v1alpha1", "PodGang", name, { labels, spec }), ...members];
}

export function topology(keys = [BLOCK, RACK, HOST]) {
  return object("kueue.x-k8s.io/v1beta2", "Topology", "default", {
    spec: { levels: keys.map((nodeLabel) => ({ nodeLabel })) },
  });
}

/** `{ x: { a: [8, 4] } }` is block x with rack a, whose nodes x-a-0 and x-a-1 have 8 and 4 GPUs. */
export function racks(blocks) {
  const nodes = Object.entries(blocks).flatMap(([block, racks]) =>
    Object.entries(racks).flatMap(([rack, hosts]) =>
      hosts.map((gpu, index) =>
        node(`${block}-${rack}-${index}`, { has: { gpu }, labels: { [BLOCK]: block, [RACK]: rack } }),
      ),
    ),
  );
  return [topology(), ...nodes];
}

export const quota = (namespace, min, max) =>
  object("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "quota", {
    namespace,
    spec: { min: resources(min), max: max && resources(max) },
  });

export const disruptionBudget = (matchLabels, spec, fields) =>
  object("policy/v1", "PodDisruptionBudget", "budget", { spec: { selector: { matchLabels }, ...spec }, ...fields });

/** A load-watcher's answer. Each node has `[cpu, its deviation, memory]`, in percent. */
export function watcherReport(loads, endMs = Date.now()) {
  const metricsOf = ([cpu, deviation, memory]) =>
    [
      { type: "CPU", operator: "AVG", value: cpu },
      { type: "CPU", operator: "STD", value: deviation },
      { type: "Memory", operator: "Latest", value: memory },
    ].filter(({ value }) => value !== undefined);
  const nodes = Object.entries(loads).map(([name, load]) => [name, { metrics: metricsOf(load) }]);
  return { window: { end: Math.floor(endMs / 1000) }, data: { NodeMetricsMap: Object.fromEntries(nodes) } };
}

export const GATE = { schedulingGates: [{ name: "topofit.io/placement" }] };

export function job(name, count, { required, spec, ...fields } = {}) {
  const made = template({ restartPolicy: "Never", ...fields });
  for (const own of made.spec.containers) own.image = "example.com/app";
  const counts = { parallelism: count, completions: count, completionMode: "Indexed", backoffLimit: 1000 };
  return object("batch/v1", "Job", name, {
    annotations: required && { [REQUIRED]: required },
    spec: { ...counts, ...spec, template: made },
  });
}

/** A Deployment or a StatefulSet, whose pods have the label `app`. */
export function replicated(kind, name, replicas, { required, metadata, spec, ...fields } = {}) {
  const made = template({ ...fields, labels: { app: name, ...fields.labels } });
  for (const own of made.spec.containers) own.image = "example.com/app";
  return object("apps/v1", kind, name, {
    annotations: required && { [REQUIRED]: required },
    metadata,
    spec: { replicas, selector: { matchLabels: { app: name } }, ...spec, template: made },
  });
}

/** A running pod that a controller would make again. */
export function running(name, nodeName, gpu, { kind = "ReplicaSet", metadata, ...fields } = {}) {
  const ownerReferences = [{ apiVersion: "apps/v1", kind, name: `${name}-abc`, uid: name, controller: true }];
  return pod(name, { nodeName, wants: { gpu }, metadata: { ownerReferences, ...metadata }, ...fields });
}
