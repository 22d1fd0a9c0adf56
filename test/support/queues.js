// Queues of every source, and work in them. Amounts are GPUs.
import { GPU, node, object, pod, range } from "./objects.js";

const kueue = (kind, name, fields) => object("kueue.x-k8s.io/v1beta2", kind, name, fields);
export const KUEUE_QUEUE = "kueue.x-k8s.io/queue-name";

export const gpuNodes = (count, gpu = 1) => range(count, (index) => node(`n${index}`, { has: { gpu } }));

export const flavor = (name, nodeLabels) => kueue("ResourceFlavor", name, { spec: { nodeLabels } });

const groupsOf = (flavors) => [
  {
    coveredResources: [GPU],
    flavors: Object.entries(flavors).map(([name, quota]) => ({ name, resources: [{ name: GPU, ...quota }] })),
  },
];

/** With a LocalQueue of the same name in the default namespace. `flavors` replaces the one flavor `any`. */
export function clusterQueue(name, nominalQuota, { borrowingLimit, lendingLimit, flavors, ...spec } = {}) {
  const resourceGroups = groupsOf(flavors ?? { any: { nominalQuota, borrowingLimit, lendingLimit } });
  return [
    kueue("ClusterQueue", name, { spec: { namespaceSelector: {}, resourceGroups, ...spec } }),
    kueue("LocalQueue", name, { spec: { clusterQueue: name } }),
  ];
}

export const cohort = (name, quota, parentName) =>
  kueue("Cohort", name, { spec: { parentName, resourceGroups: groupsOf({ any: quota }) } });

export function kaiQueue(name, { quota = 0, limit = -1, weight = 1, ...spec } = {}) {
  const unlimited = { quota: -1, limit: -1, overQuotaWeight: 1 };
  const resources = { gpu: { quota, limit, overQuotaWeight: weight }, cpu: unlimited, memory: unlimited };
  return object("scheduling.run.ai/v2", "Queue", name, { spec: { resources, ...spec } });
}

export const volcanoQueue = (name, spec, status) =>
  object("scheduling.volcano.sh/v1beta1", "Queue", name, { spec, status });

/** It takes the pods that have its name as their label `team`. */
export function team(name, { guarantee, neverLent, ceiling, ...fields } = {}) {
  const amounts = Object.entries({ guarantee, neverLent, ceiling }).filter(([, gpus]) => gpus !== undefined);
  const limits = Object.fromEntries(amounts.map(([key, gpus]) => [key, { [GPU]: gpus }]));
  return { name, selector: { matchLabels: { team: name } }, ...limits, ...fields };
}

/** Says that a pod is in the queue of this name, whatever its source. */
export const joining = (queue) => ({
  labels: { [KUEUE_QUEUE]: queue, "kai.scheduler/queue": queue, team: queue },
  annotations: { "scheduling.volcano.sh/queue-name": queue },
});

/** Waiting pods of one GPU, named `<queue>-<index>`. */
export const asking = (queue, count, fields) =>
  range(count, (index) => pod(`${queue}-${index}`, { ...joining(queue), ...fields }));

/** Running pods of one GPU on these nodes, named `<queue>-on-<index of the node>`. */
export const runningOn = (queue, nodes, fields) =>
  nodes.map((index) => pod(`${queue}-on-${index}`, { ...joining(queue), nodeName: `n${index}`, ...fields }));
