import { InputError } from "../model/errors.js";
import { emptied, HOSTNAME, type Node } from "../model/node.js";
import { type Labels, matches, selectorOf } from "../model/selector.js";
import type { PodObject } from "./core/pod.js";

export interface WhatIf {
  /** Nodes to take away, by name or by labels. Their pods need a new node, except those that run on every node. */
  readonly removeNodes?: readonly (string | Labels)[] | undefined;
  /** Idle copies of a node, named `<like>-copy-<n>`, in the same domains unless `labels` say otherwise. */
  readonly addNodes?:
    readonly { readonly like: string; readonly count: number; readonly labels?: Labels }[] | undefined;
}

export interface Population {
  readonly nodes: readonly Node[];
  readonly pods: readonly PodObject[];
}

const MAX_COPIES = 100_000;

export function applyWhatIf(cluster: Population, { removeNodes = [], addNodes = [] }: WhatIf): Population {
  if (removeNodes.length + addNodes.length === 0) return cluster;
  const removed = new Set(removeNodes.flatMap((target) => select(cluster.nodes, target)).map(({ name }) => name));
  const nodes = cluster.nodes.filter(({ name }) => !removed.has(name));
  const pods = cluster.pods.flatMap((pod) => {
    if (pod.nodeName === undefined || !removed.has(pod.nodeName)) return [pod];
    return isTiedToNode(pod) || pod.meta.terminating ? [] : [unpinned(pod)];
  });

  const names = new Set(cluster.nodes.map(({ name }) => name));
  for (const { like, count, labels } of addNodes) {
    if (typeof like !== "string") throw new InputError("each of addNodes must be { like, count }");
    if (!Number.isInteger(count) || count < 1 || count > MAX_COPIES)
      throw new InputError(`the copies of ${like} must number 1 to ${MAX_COPIES}`);
    const [original] = select(cluster.nodes, like).map(emptied);
    const daemons = cluster.pods.filter((pod) => pod.nodeName === like && isTiedToNode(pod));
    for (let serial = 1, made = 0; original && made < count; serial++) {
      const name = `${like}-copy-${serial}`;
      if (names.has(name)) continue;
      names.add(name);
      made++;
      nodes.push({
        ...original,
        name,
        labels: { ...original.labels, ...labels, [HOSTNAME]: name },
        cordoned: false,
        ready: true,
        taints: original.taints.filter(isPermanent),
      });
      for (const pod of daemons)
        pods.push({ ...pod, nodeName: name, meta: { ...pod.meta, id: `${pod.meta.id}-${name}` } });
    }
  }
  return { nodes, pods };
}

function select(nodes: readonly Node[], target: string | Labels): Node[] {
  const selector = typeof target === "string" ? undefined : selectorOf(target);
  const selected = nodes.filter(({ name, labels }) => (selector ? matches(selector, labels) : name === target));
  if (selected.length > 0) return selected;
  if (typeof target === "string") throw new InputError(`no node is named ${target}`);
  const labels = Object.entries(target).map((pair) => pair.join("="));
  throw new InputError(`no node has the labels ${labels.join(",")}`);
}

/** Kueue and others pin a pod to its node by a selector, which the pod that replaces it would not have. */
function unpinned(pod: PodObject): PodObject {
  const { shape } = pod.spec;
  const selector = shape.nodeRules.selector.filter(({ key }) => key !== HOSTNAME);
  if (!pod.meta.owner || selector.length === shape.nodeRules.selector.length) return { ...pod, nodeName: undefined };
  return {
    ...pod,
    nodeName: undefined,
    spec: { ...pod.spec, shape: { ...shape, nodeRules: { ...shape.nodeRules, selector } } },
  };
}

function isTiedToNode({ meta }: PodObject): boolean {
  return meta.owner?.kind === "DaemonSet" || meta.owner?.kind === "Node";
}

/** Taints that describe the original's present condition are not copied. */
function isPermanent({ key }: { key: string }): boolean {
  return !key.startsWith("node.kubernetes.io/");
}
