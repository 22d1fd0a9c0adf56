// Whether a running pod may be moved, and the pod that its controller would make in its place.
import { parseDuration } from "../../model/duration.js";
import { HOSTNAME } from "../../model/node.js";
import { labelOf } from "../../model/selector.js";
import type { NodeRules, NodeTerm } from "../../model/shape.js";
import { readPlacement } from "../placement-annotation.js";
import type { Member, PodObject } from "./pod.js";

/** As a label or an annotation. `"true"` lets the operator move the pod, and `"false"` keeps it out of every plan. */
export const MOVABLE = "topofit.io/movable";
const AUTOSCALER = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const KARPENTER = "karpenter.sh/do-not-disrupt";
/** That of system-cluster-critical. */
const CRITICAL_PRIORITY = 2_000_000_000;

/** Each is honoured as a label and as an annotation. Without a value, any will do. */
const OPT_OUTS: readonly (readonly [key: string, value?: string])[] = [
  [MOVABLE, "false"],
  [AUTOSCALER, "false"],
  [KARPENTER, "true"],
  ["descheduler.alpha.kubernetes.io/prefer-no-eviction"],
  ["scheduling.koordinator.sh/eviction-cost", "2147483647"],
  ["kai.scheduler/preemptibility", "non-preemptible"],
  ["volcano.sh/preemptable", "false"],
];

export function hasOptedIn({ labels, annotations }: Pick<Member, "labels" | "annotations">): boolean {
  return (labelOf(annotations, MOVABLE) ?? labelOf(labels, MOVABLE)) === "true";
}

/** It goes with its node, and is in nobody's way once that is gone. */
export function isTiedToNode({ owner }: Pick<Member, "owner">): boolean {
  return owner?.kind === "DaemonSet" || owner?.kind === "Node";
}

/** The reason, as in "it has local data"; undefined for a pod that may be moved. */
export function whyUnmovable(pod: Member, object: PodObject | undefined, nowMs: number): string | undefined {
  const { labels, annotations, owner, shape, startedMs = nowMs } = pod;
  if (pod.terminating) return "it is being deleted";
  if (!owner) return "no controller would make it again";
  if (isTiedToNode(pod) || shape.gpuShare?.thousandths === 0) return "it belongs to its node";
  if (shape.fault !== undefined) return `it ${shape.fault}`;
  if (pod.priority >= CRITICAL_PRIORITY) return "it is critical to the system";
  for (const [key, value] of OPT_OUTS) {
    const stated = labelOf(annotations, key) ?? labelOf(labels, key);
    if (stated !== undefined && stated === (value ?? stated)) return `it has ${key}: "${stated}"`;
  }
  const calm = labelOf(annotations, KARPENTER);
  if (calm !== undefined && calm !== "false" && nowMs - startedMs < goDuration(calm))
    return `it has ${KARPENTER}: "${calm}"`;
  const volumes = labelOf(annotations, AUTOSCALER) === "true" ? [] : (object?.spec.localVolumes ?? []);
  const local = volumes.find((name) => !labelOf(annotations, `${AUTOSCALER}-local-volumes`)?.split(",").includes(name));
  return local === undefined ? undefined : `it has local data in volume ${local}`;
}

/** As in `1h30m`. One that cannot be read never ends. */
function goDuration(text: string): number {
  return text.split(/(?<=[a-z])(?=\d)/).reduce((sum, part) => sum + (parseDuration(part, Infinity) ?? Infinity), 0);
}

/** The new pod has no node, no claims made for it, and none of the pins that a placer gave the old one. */
export function replacementOf(pod: PodObject): PodObject {
  const { spec, references, meta, nodeName } = pod;
  const devices = references?.devices.map((one) => (one.templateName ? { ...one, claimName: undefined } : one)) ?? [];
  const nodeRules = meta.owner ? withoutPins(spec.shape.nodeRules, pod, nodeName) : spec.shape.nodeRules;
  return {
    ...pod,
    nodeName: undefined,
    references: references && { ...references, devices, extended: undefined },
    spec: nodeRules === spec.shape.nodeRules ? spec : { ...spec, shape: { ...spec.shape, nodeRules } },
  };
}

/** Kueue pins a pod by a selector, and topofit's operator by a last requirement on the node's name. */
function withoutPins(rules: NodeRules, { annotations }: PodObject, node: string | undefined): NodeRules {
  const isPin = ({ name }: NodeTerm): boolean => name.at(-1)?.operator === "In" && name.at(-1)?.values[0] === node;
  const isPinned = readPlacement(annotations) !== undefined && (rules.required?.some(isPin) ?? false);
  if (!isPinned && !rules.selector.some(({ key }) => key === HOSTNAME)) return rules;
  const terms = rules.required?.map((term) =>
    isPinned && isPin(term) ? { ...term, name: term.name.slice(0, -1) } : term,
  );
  const wasAdded =
    isPinned && terms?.length === 1 && terms.every(({ labels, name }) => labels.length + name.length === 0);
  return {
    ...rules,
    selector: rules.selector.filter(({ key }) => key !== HOSTNAME),
    required: wasAdded ? undefined : terms,
  };
}
