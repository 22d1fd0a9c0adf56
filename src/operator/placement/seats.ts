import { nodeRefusal } from "../../model/node-refusal.js";
import type { Seat } from "../../generated/topofit/v1/service.js";
import { getOrCreate } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import type { NodeRules } from "../../model/shape.js";
import type { PodView } from "./pods.js";
import type { Observed } from "./state.js";

export function reservedSeats({ answer }: Observed): Seat[] {
  return answer?.reservations.flatMap(({ seats }) => seats) ?? [];
}

/** Returns undefined if the seat's pod will never take the seat. */
export function podOfSeat(
  { pod: id, uid }: Pick<Seat, "pod" | "uid">,
  { podNamed, state }: Observed,
): PodView | undefined {
  const pod = podNamed(id);
  const isAbandoned = pod?.stage === "pinned" && state.abandoned?.includes(uid);
  return pod?.uid === uid && pod.stage !== "ignored" && !isAbandoned ? pod : undefined;
}

export function inFlight({ pods, state }: Observed, stage: "gated" | "pinned"): PodView[] {
  const abandoned = new Set(state.abandoned);
  return pods.filter((pod) => pod.stage === stage && !pod.readError && !abandoned.has(pod.uid));
}

export function isOverdue({ plan, state, settings, connectedMs, nowMs }: Observed): boolean {
  return nowMs >= Math.max(state.sinceMs ?? Infinity, connectedMs) + (plan?.timeoutMs || settings.gangTimeoutMs);
}

const refusals = new WeakMap<Node, WeakMap<NodeRules, string>>();

/** Why the pod can no longer have this node, if it cannot. */
export function nodeProblem({ rules }: PodView, name: string, { nodeNamed }: Observed): string | undefined {
  const node = nodeNamed(name);
  if (!node || !rules) return `node ${name} is gone`;
  const known = getOrCreate(refusals, node, () => new WeakMap<NodeRules, string>());
  const refusal = getOrCreate(known, rules, () => nodeRefusal(node, rules) ?? "");
  return refusal ? `${name} is among the nodes that no longer take it (${refusal})` : undefined;
}
