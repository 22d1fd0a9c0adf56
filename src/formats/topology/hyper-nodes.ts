// Volcano's HyperNodes form a tree of their own. Each tier becomes a label on the nodes, and so a level like any other.
import { createRequire } from "node:module";
import type * as Re2 from "re2js";
import { getOrCreate } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import type { Node } from "../../model/node.js";
import { type Labels, matches, type Selector } from "../../model/selector.js";
import { readLabelSelector } from "../core/selectors.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";
import { MAX_LEVELS } from "../limits.js";

interface Selection {
  readonly type: "Node" | "HyperNode";
  readonly exactName?: string;
  readonly pattern?: string;
  readonly selector?: Selector;
}

interface HyperNode {
  readonly name: string;
  readonly labels: Labels;
  /** Lower is closer. */
  readonly tier: number;
  readonly tierName: string | undefined;
  readonly selections: readonly Selection[];
  /** It comes from a cluster, not from a manifest. */
  readonly isStored: boolean;
}

export const hyperNodeKind: Kind<HyperNode> = {
  group: "topology.volcano.sh",
  name: "HyperNode",
  namespaced: false,
  read: (object, { name, labels, uid }) => ({
    name,
    labels,
    isStored: uid !== undefined,
    tier: object.get("spec").get("tier").integer(),
    tierName: object.get("spec").get("tierName").optionalName(),
    selections: object.get("spec").get("members").items().map(readSelection),
  }),
};

function readSelection(member: Field): Selection {
  const type = member.get("type").choice(["Node", "HyperNode"]);
  const selector = member.get("selector");
  if (selector.get("exactMatch").present) return { type, exactName: selector.get("exactMatch").get("name").name() };
  if (selector.get("regexMatch").present) {
    const field = selector.get("regexMatch").get("pattern");
    const pattern = field.name();
    try {
      compile(pattern);
    } catch (error) {
      field.fail(error instanceof Error ? error.message : "not a regular expression");
    }
    return { type, pattern };
  }
  return {
    type,
    selector:
      readLabelSelector(selector.get("labelMatch")) ?? selector.expected("exactMatch, regexMatch or labelMatch"),
  };
}

/** Go's syntax, and Go's promise that no pattern takes more than linear time. */
function compile(pattern: string): Re2.RE2JS {
  // Loaded on demand: few inputs need it, and it would slow every start.
  return (createRequire(import.meta.url)("re2js") as typeof Re2).RE2JS.compile(pattern);
}

const patterns = new WeakMap<Selection, Re2.RE2JS>();

function selectedBy(selection: Selection, members: readonly { name: string; labels: Labels }[]): string[] {
  const { exactName, pattern, selector = [] } = selection;
  if (exactName !== undefined) return [exactName];
  const compiled = pattern === undefined ? undefined : getOrCreate(patterns, selection, () => compile(pattern));
  return members
    .filter(({ name, labels }) => (compiled ? compiled.matcher(name).find() : matches(selector, labels)))
    .map(({ name }) => name);
}

export function tierKey(tier: number): string {
  return `topology.volcano.sh/tier-${tier}`;
}

/** Widest first. */
export function tiersOf(store: Store): number[] {
  const tiers = [...new Set([...store.all(hyperNodeKind).values()].map(({ tier }) => tier))].sort((a, b) => b - a);
  if (tiers.length > MAX_LEVELS)
    throw new InputError(`the HyperNodes have ${tiers.length} tiers; the limit is ${MAX_LEVELS}`);
  return tiers;
}

/** A node's label for a tier names its highest HyperNode at or below that tier, since a branch may skip tiers. */
export function labelByHyperNodes(nodes: readonly Node[], store: Store): readonly Node[] {
  const hyperNodes = [...store.all(hyperNodeKind).values()];
  if (hyperNodes.length === 0) return nodes;
  const tiers = tiersOf(store);
  const parents = parentsOf(hyperNodes, "HyperNode", hyperNodes);
  for (const [name, parent] of parents) {
    if ((store.all(hyperNodeKind).get(name)?.tier ?? -1) < parent.tier) continue;
    throw new InputError(`HyperNode ${parent.name}: spec.members: ${name} is not of a lower tier`);
  }
  const leaves = parentsOf(nodes, "Node", hyperNodes);
  return nodes.map((node) => {
    const labels = { ...node.labels };
    for (let above = leaves.get(node.name); above; above = parents.get(above.name)) {
      for (const tier of tiers) if (tier >= above.tier) labels[tierKey(tier)] = above.name;
    }
    return { ...node, labels };
  });
}

function parentsOf(
  members: readonly { name: string; labels: Labels }[],
  type: Selection["type"],
  hyperNodes: readonly HyperNode[],
): Map<string, HyperNode> {
  const parents = new Map<string, HyperNode>();
  for (const parent of hyperNodes) {
    for (const selection of parent.selections.filter((selection) => selection.type === type)) {
      for (const name of selectedBy(selection, members)) {
        const other = parents.get(name) ?? parent;
        if (other !== parent)
          throw new InputError(`HyperNode ${parent.name}: spec.members: ${type} ${name} is in ${other.name} too`);
        parents.set(name, parent);
      }
    }
  }
  return parents;
}
