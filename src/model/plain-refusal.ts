// Results count the available nodes, as kube-scheduler does. Beside a refusal that reads like a contradiction, so
// tables and maps count the nodes that refuse instead.
import { count } from "./words.js";

const NODE_COUNT = /(For one pod, )?(\d+)\/(\d+) nodes are available/;

/** The sentences of a refusal's message, for a person to read. The first is the cause. */
export function plainRefusal(message: string): [cause: string, ...details: string[]] {
  const reworded = message.replace(NODE_COUNT, (_, isOfGang: string | undefined, available: string, total: string) => {
    const [all, refusing] = [Number(total), Number(total) - Number(available)];
    if (all === 0) return "The cluster has no nodes";
    if (refusing === all) return `No node can take ${isOfGang ? "even one of its pods" : "the pod"}`;
    return `${refusing} of ${count(all, "node")} cannot take ${isOfGang ? "even one of its pods" : "the pod"}`;
  });
  const [cause = "", ...details] = reworded.split(/(?<=\.) (?=[A-Z]|\d+ of \d+ node)/);
  return [cause, ...details];
}
