// kube-scheduler's filters, by looking at every pod each time.
// A pod's rules are { app, pool, tolerant, port, near, apart, spread }, the last three naming an app and a label key.
import assert from "node:assert/strict";
import { Host } from "./host.js";

export class ReferenceCluster {
  constructor(nodes) {
    this.nodes = new Map(nodes.map((node) => [node.name, { ...node, host: new Host(node) }]));
    this.pods = [];
  }

  takes(name, spec, rules) {
    const node = this.nodes.get(name);
    const selects = (other) => rules.pool === undefined || other.labels.pool === rules.pool;
    const around = (key, center = node) => this.pods.filter((pod) => pod.node.labels[key] === center.labels[key]);
    const count = ({ app, key }, center) => around(key, center).filter((pod) => pod.rules.app === app).length;
    const { near, apart, spread } = rules;

    if (!selects(node) || (node.taints && !rules.tolerant)) return false;
    if (rules.port && this.pods.some((pod) => pod.node === node && pod.rules.port === rules.port)) return false;
    if (near && count(near) === 0 && !(near.app === rules.app && this.pods.every((pod) => pod.rules.app !== near.app)))
      return false;
    if (apart && count(apart) > 0) return false;
    if (
      this.pods.some(
        (pod) => pod.rules.apart && pod.rules.apart.app === rules.app && around(pod.rules.apart.key).includes(pod),
      )
    )
      return false;
    if (spread) {
      const counted = (center) =>
        around(spread.key, center).filter((pod) => pod.rules.app === spread.app && selects(pod.node)).length;
      const least = Math.min(...[...this.nodes.values()].filter(selects).map(counted));
      if (counted(node) + (spread.app === rules.app ? 1 : 0) - least > spread.maxSkew) return false;
    }
    return node.host.admit(spec) !== undefined;
  }

  /** Returns the pod's zones. */
  bind(name, spec, rules) {
    assert.ok(this.takes(name, spec, rules), `${name} does not take the pod`);
    const node = this.nodes.get(name);
    node.host = node.host.admit(spec);
    this.pods.push({ node, rules });
    return node.host.numa;
  }

  /** For a pod of one container on an untouched node: the weighted mean share of its resources that would be left. */
  shareLeft(name, spec, weights) {
    const { host, totals } = this.nodes.get(name);
    const [container] = spec.containers;
    const zones = host.admit(spec).numa?.[container.name];
    const pinned = zones ? host.kubelet.demand(spec, container) : {};
    const shares = Object.entries(container.wants).flatMap(([resource, amount]) => {
      const [free, size] =
        resource in pinned
          ? [host.kubelet.freeIn(zones, resource), host.kubelet.sizeOf(zones, resource, "allocatable")]
          : [totals[resource], totals[resource]];
      return amount > 0 ? Array(weights[resource] ?? 1).fill((free - amount) / size) : [];
    });
    return { aligned: zones !== undefined, share: shares.reduce((sum, share) => sum + share) / shares.length };
  }
}

export function ruleFields(
  { app, pool, tolerant, port, near, apart, spread },
  { containers: [first, ...others], ...fields },
) {
  const term = ({ app, key }) => ({ labelSelector: { matchLabels: { app } }, topologyKey: key });
  const required = (rule) => rule && { requiredDuringSchedulingIgnoredDuringExecution: [term(rule)] };
  return {
    ...fields,
    labels: { app },
    containers: [{ ...first, ports: port && [{ containerPort: port, hostPort: port }] }, ...others],
    nodeSelector: pool && { pool },
    tolerations: tolerant ? [{ key: "dedicated", operator: "Exists" }] : [],
    affinity: { podAffinity: required(near), podAntiAffinity: required(apart) },
    topologySpreadConstraints: spread && [
      { ...term(spread), maxSkew: spread.maxSkew, whenUnsatisfiable: "DoNotSchedule" },
    ],
  };
}
