// Why one node's state, taints or labels keep a pod off it, in kube-scheduler's words.
import type { Node, Taint } from "./node.js";
import { isExtended } from "./quantity.js";
import { matches, meets } from "./selector.js";
import { type NodeRules, type NodeTerm, type Shape, tolerates, type Toleration } from "./shape.js";

const NOT_READY = "node(s) were not ready";
const UNREADABLE = "node(s) had a NodeResourceTopology that cannot be read";
const CORDONED = "node(s) were unschedulable";
export const MISMATCH = "node(s) didn't match Pod's node affinity/selector";
const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", value: "", effect: "NoSchedule" };

export function nodeRefusal(node: Node, rules: NodeRules): string | undefined {
  const { selector, required, confinements = [] } = rules;
  const isSelected = matches(selector, node.labels) && (!required || meetsAny(node, required));
  return (
    conditionRefusal(node, rules) ??
    (isSelected ? confinements.find(({ terms }) => !meetsAny(node, terms))?.reason : MISMATCH)
  );
}

/** Unlike an empty label selector, an empty term matches nothing. */
export function meetsAny(node: Node, terms: readonly NodeTerm[]): boolean {
  return terms.some(
    ({ labels, name }) =>
      labels.length + name.length > 0 && matches(labels, node.labels) && name.every((each) => meets(each, node.name)),
  );
}

/** A pod that tolerates a node's being down could be bound to it, but would not start. */
export function conditionRefusal(node: Node, { tolerations, devices }: NodeRules): string | undefined {
  if (!node.ready) return NOT_READY;
  if (node.hasUnreadableReport) return UNREADABLE;
  if (node.cordoned && !tolerates(tolerations, CORDON)) return CORDONED;
  const taint = untoleratedTaint(node, tolerations);
  if (taint) return `node(s) had untolerated taint {${taint.key}: ${taint.value}}`;
  const device = node.awaitedDevices?.find((name) => devices?.includes(name));
  return device && `node(s) had a NodeResourceTopology that does not list ${device}`;
}

export function untoleratedTaint({ taints }: Node, tolerations: readonly Toleration[]): Taint | undefined {
  return taints.find((taint) => taint.effect !== "PreferNoSchedule" && !tolerates(tolerations, taint));
}

/** All that a filter judges of a shape. */
export function filterRulesOf({ nodeRules, requests }: Shape): NodeRules {
  const devices = [...requests].flatMap(([name, amount]) => (amount > 0 && isExtended(name) ? name : []));
  return devices.length > 0 ? { ...nodeRules, devices } : nodeRules;
}

/** The reason for a node that a filter leaves out. */
export function filterRefusal(node: Node, shape: Shape): string {
  return nodeRefusal(node, node.awaitedDevices ? filterRulesOf(shape) : shape.nodeRules) ?? MISMATCH;
}
