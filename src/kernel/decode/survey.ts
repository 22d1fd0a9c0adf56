// The domains and nodes that come closest to holding a gang, from the kernel's count of its slots on every node.
import { at, groupBy } from "../../model/collections.js";
import { levelOf } from "../../model/levels.js";
import type { Pod } from "../../model/pod.js";
import { usageOf } from "../../model/shape.js";
import { formatQuantity, POD_SLOTS } from "../../model/quantity.js";
import { Cause } from "../codes.js";
import { filterRefusal } from "../../model/node-refusal.js";
import type { GangLayout, Part } from "../encode/work.js";
import type { Outcome } from "./outcome.js";
import { causeOf, reasonsOf } from "./reasons.js";
import type { EncodedCluster } from "../encoded-cluster.js";
import type { TapeReader } from "../tape.js";

const DOMAINS_SHOWN = 5;
const NODES_SHOWN = 16;

type Quantities = Readonly<Record<string, string>>;

export interface Survey {
  /** The group that the rest is about: the one whose constraint is in the way, or else the whole gang. */
  readonly group: string;
  /** Its pending pods, by kind. Each is named after its first pod. */
  readonly kinds: readonly { readonly like: string; readonly pods: number; readonly requests: Quantities }[];
  /** The level of `domains`; absent when the group names none, and the one domain is the cluster. */
  readonly level?: string;
  readonly domainCount: number;
  /** Those that it was placed in, then the nearest to holding it. */
  readonly domains: readonly DomainFit[];
  /** Of the first of those domains: the nodes that it was placed on, then the nearest to taking a pod. */
  readonly nodes: readonly NodeFit[];
}

export interface DomainFit {
  readonly name: string;
  readonly chosen: boolean;
  /** By kind: how many would start there, were that kind alone. */
  readonly fit: readonly number[];
  /** How many pods have no slot. 0 does not promise that unlike pods fit together. */
  readonly shortBy: number;
}

export interface NodeFit {
  readonly name: string;
  readonly chosen: boolean;
  readonly fit: readonly number[];
  /** Why it takes none of the kind that is shortest of room. */
  readonly reasons: readonly string[];
  readonly free: Quantities;
  readonly policy?: string;
  readonly zones: readonly { readonly id: number; readonly free: Quantities }[];
}

interface Kind {
  readonly pod: Pod;
  readonly pods: number;
  /** By node: its slots, or the negated refusal. */
  readonly slots: Float64Array;
}

export class Surveyor {
  private readonly slotsOfRole = new Map<Part, Float64Array>();
  /** By node and resource. */
  private readonly free: { total: number; byZone: Float64Array }[][];

  constructor(
    answer: TapeReader,
    private readonly layout: GangLayout,
    private readonly encoded: EncodedCluster,
  ) {
    const slotsOfKind: Float64Array[] = [];
    for (const role of layout.parts.filter(({ pods }) => pods.length > 0)) {
      this.slotsOfRole.set(role, (slotsOfKind[answer.next()] ??= answer.take(encoded.nodes.length)));
    }
    this.free = encoded.nodes.map(() =>
      encoded.resources.map(() => ({ total: answer.next(), byZone: answer.take(answer.next()) })),
    );
  }

  around({ refusals, placements }: Outcome): Survey {
    const { hierarchy, chain, parts } = this.layout;
    const focus = (placements.length === 0 && refusals[0]?.blamed) || at(parts, 0);
    const inside = parts.filter((part) => isWithin(part, focus));
    const kinds = [...groupBy(inside, (part) => this.slotsOfRole.get(part))].flatMap(([slots, roles]): Kind[] =>
      slots
        ? [{ slots, pod: at(at(roles, 0).pods, 0), pods: roles.reduce((sum, { pods }) => sum + pods.length, 0) }]
        : [],
    );
    const chosen = new Set(placements.map(({ node }) => this.encoded.indexOf(node)));
    const anchors = inside.flatMap((part) => part.anchors);
    const { required, preferred } = focus.group;
    const level = levelOf(chain, placements.length > 0 ? (preferred ?? required) : required);

    const all = [...groupBy(this.encoded.nodes.keys(), (node) => hierarchy.domainOf(node, level))]
      .filter(([domain]) => hierarchy.isLabelled(domain))
      .map(([domain, nodes]) => {
        const fit = kinds.map(({ slots }) => nodes.reduce((sum, node) => sum + Math.max(0, at(slots, node)), 0));
        const shortBy = kinds.reduce((sum, { pods }, kind) => sum + Math.max(0, pods - at(fit, kind)), 0);
        const isAnchored = anchors[0] !== undefined && hierarchy.domainOf(anchors[0], level) === domain;
        const name = level === 0 ? "cluster" : hierarchy.nameOf(domain);
        return { nodes, isAnchored, fit: { name, chosen: nodes.some((node) => chosen.has(node)), fit, shortBy } };
      })
      .sort(
        (a, b) =>
          Number(b.fit.chosen) - Number(a.fit.chosen) ||
          Number(b.isAnchored) - Number(a.isAnchored) ||
          a.fit.shortBy - b.fit.shortBy,
      );

    const [nearest] = all;
    const share = (kind: Kind): number => (nearest?.fit.fit[kinds.indexOf(kind)] ?? 0) / kind.pods;
    const scarcest = kinds.reduce((least, kind) => (share(kind) < share(least) ? kind : least));
    const nodes = (level === hierarchy.hostLevel ? all.flatMap((domain) => domain.nodes) : (nearest?.nodes ?? []))
      .toSorted(
        (a, b) =>
          Number(chosen.has(b)) - Number(chosen.has(a)) ||
          closeness(at(scarcest.slots, b)) - closeness(at(scarcest.slots, a)),
      )
      .slice(0, NODES_SHOWN);
    return {
      group: focus.group.name,
      kinds: kinds.map(({ pod, pods }) => ({
        like: pod.id,
        pods,
        requests: quantities([...usageOf(pod.shape)].filter(([name]) => name !== POD_SLOTS)),
      })),
      ...(level > 0 ? { level: hierarchy.keyOf(level) } : {}),
      domainCount: all.length,
      domains: all.slice(0, DOMAINS_SHOWN).map(({ fit }) => fit),
      nodes: nodes.map((node) => this.nodeFit(node, kinds, scarcest, chosen.has(node))),
    };
  }

  private nodeFit(index: number, kinds: readonly Kind[], { pod, slots }: Kind, chosen: boolean): NodeFit {
    const node = at(this.encoded.nodes, index);
    const refusal = Math.max(0, -at(slots, index));
    const reasons =
      refusal === Cause.Filtered ? [filterRefusal(node, pod.shape)] : reasonsOf(refusal, pod.shape, this.encoded);
    const requested = this.encoded.resources
      .map((resource, i) => ({ resource, ...at(at(this.free, index), i) }))
      .filter(
        ({ resource, total }) =>
          (resource !== POD_SLOTS || total < 1) && kinds.some((kind) => kind.pod.shape.requests.has(resource)),
      );
    const pinned = requested.filter(({ byZone }) => byZone.length > 0);
    return {
      name: node.name,
      chosen,
      fit: kinds.map((kind) => Math.max(0, at(kind.slots, index))),
      reasons,
      free: quantities(requested.map(({ resource, total }) => [resource, total])),
      ...(node.numa ? { policy: `${node.numa.policy}, ${node.numa.scope} scope` } : {}),
      zones: (pinned.length > 0 ? (node.numa?.zones ?? []) : []).map(({ id }, zone) => ({
        id,
        free: quantities(pinned.map(({ resource, byZone }) => [resource, at(byZone, zone)])),
      })),
    };
  }
}

function isWithin(part: Part | undefined, outer: Part): boolean {
  return part !== undefined && (part === outer || isWithin(part.parent, outer));
}

/** Nodes with slots come first, then those whose totals suffice, since those are the puzzling ones. */
function closeness(slotsOrRefusal: number): number {
  if (slotsOrRefusal >= 0) return slotsOrRefusal;
  const cause = causeOf(-slotsOrRefusal);
  return cause === Cause.Filtered ? -3 : cause === Cause.Insufficient ? -2 : -1;
}

function quantities(amounts: readonly (readonly [string, number])[]): Quantities {
  return Object.fromEntries(amounts.map(([resource, amount]) => [resource, formatQuantity(amount, resource)]));
}
