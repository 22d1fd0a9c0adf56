// The domains of a level that a user has named, and the pods that would have to leave some nodes.
import { isTiedToNode } from "../formats/core/movable.js";
import { at, groupBy } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import { HOSTNAME } from "../model/node.js";
import { CPU, GPU, MEMORY } from "../model/quantity.js";
import { usageOf } from "../model/shape.js";
import type { Party, Residents } from "../scheduler/moves/residents.js";
import type { ClusterView } from "../state/view.js";

export interface NamedDomain {
  readonly name: string;
  readonly nodes: readonly string[];
}

/** `level` is a label key, the last part of one as in `rack`, or `node`. Without it, the narrowest above the host. */
export function domainsOf(view: ClusterView, level: string | undefined): { level: string; domains: NamedDomain[] } {
  const encoded = view.nodes.encodedFor(new Set());
  const known = [...encoded.levels.defaultKeys, HOSTNAME];
  const isNamed = (key: string): boolean => key === level || key.endsWith(`/${level}`);
  const onNodes = (): string | undefined => {
    const keys = new Set(encoded.nodes.flatMap(({ labels }) => Object.keys(labels).filter(isNamed)));
    return keys.size === 1 ? [...keys][0] : undefined;
  };
  const key =
    level === undefined
      ? (known.at(-2) ?? HOSTNAME)
      : level === "node"
        ? HOSTNAME
        : (known.find(isNamed) ?? onNodes() ?? level);
  if (!known.includes(key) && !encoded.levels.isPresent(key))
    throw new InputError(
      `level ${key} is unknown: no node has that label, and the known levels are ${known.join(", ")}`,
    );
  const keys = known.includes(key) ? encoded.levels.defaultKeys : [key];
  const { hierarchy } = encoded.hierarchyOf(keys);
  const depth = key === HOSTNAME ? hierarchy.hostLevel : keys.indexOf(key) + 1;
  const domains = [...groupBy(hierarchy.order, (node) => hierarchy.domainOf(node, depth))]
    .filter(([domain]) => hierarchy.isLabelled(domain))
    .map(([domain, nodes]) => ({
      name: hierarchy.nameOf(domain),
      nodes: nodes.map((node) => at(encoded.nodes, node).name),
    }));
  return { level: key, domains };
}

/** Highest priority first, and then the largest, which are the hardest to place. A node's own pods go with it. */
export function partiesOn(view: ClusterView, residents: Residents, nodes: Iterable<string>): Party[] {
  const pods = [...nodes].flatMap((node) => view.occupants.podsOn(node));
  const leaving = pods.filter((pod) => !pod.terminating && !isTiedToNode(pod) && pod.shape.gpuShare?.thousandths !== 0);
  const rankOf = ({ pods, gang }: Party): number[] => {
    const { priority, shape } = at(pods, 0);
    return [
      gang?.priority ?? priority,
      pods.length,
      ...[GPU, CPU, MEMORY].map((name) => usageOf(shape).get(name) ?? 0),
    ];
  };
  return [...new Set(leaving.map((pod) => residents.partyOf(pod)))]
    .map((party) => ({ party, rank: rankOf(party) }))
    .sort((a, b) => b.rank.reduce((order, value, index) => order || value - at(a.rank, index), 0))
    .map(({ party }) => party);
}
