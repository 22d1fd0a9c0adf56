// A node as kube-scheduler and the kubelet see it together, and the Kubernetes objects that describe nodes and pods.
// Amounts are cores, GiB and devices.
import { container, node, pod, zoneReport } from "../support/objects.js";
import { Kubelet } from "./kubelet.js";

const sum = (values) => values.reduce((total, value) => total + value, 0);

export function requestOf({ containers }, resource) {
  const of = (list, ...kinds) =>
    sum(list.filter(({ kind }) => kinds.includes(kind)).map(({ wants }) => wants[resource] ?? 0));
  const phases = containers.map((item, index) => of([item], "init") + of(containers.slice(0, index), "sidecar"));
  return Math.max(of(containers, "app", "sidecar"), ...phases);
}

export class Host {
  /** `totals` is what the node has allocatable; `machine`, if any, its zones. */
  constructor({ totals, machine }) {
    this.free = totals;
    this.kubelet = machine && new Kubelet(machine);
  }

  /** Returns the host with the pod on it, and the pod's `numa`; or undefined. */
  admit(spec) {
    const resources = new Set(spec.containers.flatMap(({ wants }) => Object.keys(wants)));
    const free = { ...this.free, pods: this.free.pods - 1 };
    for (const resource of resources) free[resource] = (free[resource] ?? 0) - requestOf(spec, resource);
    if (Object.values(free).some((amount) => amount < 0)) return undefined;
    const kubelet = this.kubelet?.admit(spec);
    if (this.kubelet && !kubelet) return undefined;
    const numa = Object.keys(kubelet?.numa ?? {}).length > 0 ? kubelet.numa : undefined;
    return Object.assign(Object.create(Host.prototype), { free, kubelet, numa });
  }
}

const spell = (resource, amount) =>
  resource === "memory" || resource.startsWith("hugepages-") ? `${amount}Gi` : amount;
const spellAll = (amounts) =>
  Object.fromEntries(Object.entries(amounts).map(([resource, amount]) => [resource, spell(resource, amount)]));

export function nodeObjects(name, { totals, machine, labels, taints }) {
  const made = node(name, { labels, spec: { taints } });
  made.status.allocatable = spellAll(totals);
  if (!machine) return [made];
  const zones = machine.zones.map((zone) =>
    Object.fromEntries(
      Object.entries(zone).map(([resource, entry]) => [
        resource,
        [entry.capacity, entry.allocatable, entry.available].map((amount) => spell(resource, amount)),
      ]),
    ),
  );
  return [made, zoneReport(name, zones, machine)];
}

/** A pod that is not Guaranteed has no limit on its memory. */
export function podFields({ guaranteed, containers }) {
  const convert = ({ name, kind, wants }) => {
    const made = container(name, spellAll(wants), kind === "sidecar" ? { restartPolicy: "Always" } : {});
    const { memory, ...limits } = made.resources.limits;
    return guaranteed ? made : { ...made, resources: { limits, requests: { memory } } };
  };
  return {
    initContainers: containers.filter(({ kind }) => kind !== "app").map(convert),
    containers: containers.filter(({ kind }) => kind === "app").map(convert),
  };
}

export const podObject = (name, spec, fields) => pod(name, { ...podFields(spec), ...fields });
