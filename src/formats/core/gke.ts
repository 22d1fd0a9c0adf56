// GKE runs the admission plugin ExtendedResourceToleration, which is off by default elsewhere.
import { getOrCreate } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import { isExtended } from "../../model/quantity.js";
import { labelOf } from "../../model/selector.js";
import { type Shape, withNodeRules } from "../../model/shape.js";
import type { Store } from "../kind.js";
import { nodeKind } from "./node.js";

const tolerant = new WeakMap<Shape, Shape>();

function isGke(nodes: ReadonlyMap<string, Node>): boolean {
  for (const { labels } of nodes.values())
    if (labelOf(labels, "cloud.google.com/gke-nodepool") !== undefined) return true;
  return false;
}

/** On GKE, a new pod tolerates the taint that is named after each extended resource that it requests. */
export function withGkeTolerations(shape: Shape, store: Store): Shape {
  if (!store.derived(nodeKind, isGke)) return shape;
  return getOrCreate(tolerant, shape, () => {
    const requested = new Set(shape.containers.flatMap(({ requests }) => [...requests.keys()]));
    const keys = [...requested].filter((name) => isExtended(name) && !name.includes("kubernetes.io/"));
    const tolerations = keys.map((key) => ({ key, value: undefined, effect: "NoSchedule" as const }));
    return keys.length > 0 ? withNodeRules(shape, [], tolerations) : shape;
  });
}
