// One search for moves, as boards: where the waiting work could go, what that costs at least, and which nodes matter.
import { at, getOrCreate, groupBy, lazy } from "../../model/collections.js";
import { type Gang, groupsOf, membersOf } from "../../model/gang.js";
import { levelOf } from "../../model/levels.js";
import { isPending, type Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import type { DisruptionBudget } from "../../model/quota.js";
import type { Session } from "../../kernel/session.js";
import { domainsFor } from "../room/search.js";
import { type Board, type Demand, type Item, NOWHERE, type Scope, sizeOf, type Unit } from "./board.js";
import { type Costs, costsOn, leastAcross } from "./bounds.js";
import type { Party, Residents } from "./residents.js";
import type { Sites } from "./sites.js";

/** A larger cluster is searched on boards of the nodes that matter most. */
const MAX_WHOLE_CLUSTER = 160;
const ROOMIEST_NODES = 48;
const SPARE_SEAT_NODES = 16;

export interface Aim {
  /** The work that is to start. */
  readonly work?: Work | undefined;
  /** The pods that are to leave, with their gangs. */
  readonly leaving?: readonly Party[];
  /** The names of the nodes that nothing may come to. */
  readonly closed: ReadonlySet<string>;
}

/** Nodes that the waiting work could stay within. */
export interface Domain {
  readonly nodes: readonly number[];
  /** No plan for it has fewer moves. */
  readonly bound: number;
}

export interface Table {
  readonly board: Board;
  /** By the board's node: its index in the encoded cluster. */
  readonly nodes: readonly number[];
  /** By item. */
  readonly pods: readonly Pod[];
}

export class Problem {
  /** Those that could hold the work, cheapest first. */
  readonly domains: readonly Domain[];
  /** By resource: what one unit is worth. */
  private readonly worth: readonly number[];
  /** By resource: what is free where pods may go. */
  private readonly free: number[];
  private readonly costs = new Map<number, Costs>();
  /** By the shape of like pods, or by a pod with claims: nodes that the kernel has refused them. */
  private readonly barred = new Map<unknown, Set<number>>();
  private readonly waiting: readonly Pod[];

  constructor(
    private readonly session: Session,
    readonly sites: Sites,
    private readonly residents: Residents,
    private readonly aim: Aim,
  ) {
    this.free = sites.resources.map(() => 0);
    sites.all.forEach(({ free }, node) => {
      if (this.isOpen(node)) free.forEach((amount, index) => (this.free[index]! += Math.max(0, amount)));
    });
    this.worth = this.free.map((amount) => 1 / Math.max(amount, 1));
    const kinds = [...groupBy(aim.work?.pending ?? [], ({ shape }) => shape).values()];
    const sizeOfKind = (pods: readonly Pod[]): number => this.sizeOf(at(pods, 0));
    this.waiting = kinds.sort((a, b) => sizeOfKind(b) - sizeOfKind(a)).flat();
    const leaving = (aim.leaving ?? []).reduce((sum, { pods }) => sum + pods.length, 0);
    const bulkiest = kinds.toSorted((a, b) => b.length * sizeOfKind(b) - a.length * sizeOfKind(a));
    this.domains = aim.work ? this.domainsOf(aim.work, bulkiest) : [{ nodes: [], bound: leaving }];
  }

  get isWholeCluster(): boolean {
    return this.sites.all.length <= MAX_WHOLE_CLUSTER;
  }

  /** A resource of which too little is free in all, so that no moves can help. */
  get shortResource(): string | undefined {
    if (this.residents.rules.fate === "ended") return undefined;
    const homeless = (this.aim.leaving ?? []).flatMap(({ pods }) =>
      pods.filter((pod) => this.aim.closed.has(pod.nodeName ?? "")),
    );
    const needs = [...this.waiting, ...homeless].map(({ shape }) => this.sites.measuresOf(shape).amounts);
    const isShort = (index: number): boolean =>
      needs.reduce((sum, need) => sum + at(need, index), 0) > at(this.free, index);
    return this.aim.closed.size > 0 && this.aim.work
      ? undefined
      : this.sites.resources.find((_, index) => isShort(index));
  }

  bar(pod: Pod, node: number): void {
    getOrCreate(this.barred, likenessOf(pod), () => new Set()).add(node);
  }

  tableFor(domain: Domain): Table {
    const { sites, residents, aim } = this;
    const nodes = this.isWholeCluster ? [...sites.all.keys()] : this.nodesAround(domain);
    const places = new Map(nodes.map((node, place) => [at(this.session.encoded.nodes, node).name, place]));
    const zones = nodes.map((node) => sites.zoningOf(node)?.free ?? [sites.resources.map(() => Infinity)]);
    const nodeOf = zones.flatMap((bins, place) => bins.map(() => place));
    const firstBins = nodes.map((_, place) => nodeOf.indexOf(place));
    const [items, pods, units, scopes] = [[] as Item[], [] as Pod[], [] as Unit[], [] as Scope[]];
    const [demands, budgets] = [new Map<unknown, Demand>(), new Map<DisruptionBudget, number>()];

    const add = (
      members: readonly Pod[],
      gang: Gang | undefined,
      unit: Unit | undefined,
      within?: Set<number>,
    ): void => {
      const scopesOf = gang && this.scopesOf(gang, nodes, scopes, !unit);
      for (const pod of members) {
        const place = places.get(pod.nodeName ?? "");
        const zone = place === undefined ? 0 : (sites.zoningOf(at(nodes, place))?.zoneOf.get(pod) ?? 0);
        const [home, key] = [place === undefined ? NOWHERE : at(firstBins, place) + zone, likenessOf(pod)];
        const demand = getOrCreate(unit ? demands : seats, key, () => this.demandOf(pod, nodes, within));
        const mayStay = unit !== undefined && !leaving.has(pod);
        items.push({ demand, home, mayStay, unit, scopes: scopesOf?.get(pod) ?? NO_SCOPES });
        pods.push(pod);
      }
    };
    const seats = new Map<unknown, Demand>();
    const leaving = new Set(
      aim.leaving?.flatMap(({ pods }) => pods.filter((pod) => aim.closed.has(pod.nodeName ?? ""))),
    );
    add(this.waiting, aim.work?.gang, undefined, new Set(domain.nodes));
    for (const { pods: members, gang } of this.partiesOn(nodes)) {
      if (!members.every(({ nodeName = "" }) => places.has(nodeName))) continue;
      const charged = residents.budgetsOf(members).map((budget) => getOrCreate(budgets, budget, () => budgets.size));
      const unit = { index: units.length, items: members.map((_, index) => items.length + index), budgets: charged };
      units.push(unit);
      add(members, gang, unit);
    }
    const board: Board = {
      width: sites.resources.length,
      worth: this.worth,
      totals: Float64Array.from(nodes.flatMap((node) => at(sites.all, node).free)),
      zones: Float64Array.from(zones.flat(2)),
      nodeOf,
      items,
      units,
      scopes,
      allowances: [...budgets.keys()].map((budget) => Math.max(0, residents.budgets().leftOf(budget))),
      rehouses: residents.rules.fate === "moved",
    };
    return { board, nodes, pods };
  }

  private domainsOf(work: Work, kinds: readonly (readonly Pod[])[]): Domain[] {
    const { session, sites, residents } = this;
    const layout = session.layOut(work);
    const mayGo = (pod: Pod): boolean => residents.partyOf(pod).obstacle === undefined;
    const all = layout.kind === "gang" ? domainsFor(layout, sites.all.length) : [[...sites.all.keys()]];
    const domains = all.map((nodes) => ({ nodes, bound: 1 }));
    // Each kind's bound holds by itself, and a few of them are enough.
    for (const pods of kinds.slice(0, 4).reverse()) {
      const [pod, wanted] = [at(pods, 0), sites.measuresOf(at(pods, 0).shape)];
      const { allowed } = session.encoded.shapeOf(pod.shape).filter;
      for (const domain of domains) {
        const usable = domain.nodes.filter(
          (node) => allowed.has(node) && this.isOpen(node) && !session.rules.isClosedTo(pod, node),
        );
        const costs = usable.map((node) => costsOn(node, sites, wanted, pods.length, mayGo));
        usable.forEach((node, index) => this.costs.set(node, at(costs, index)));
        domain.bound = Math.max(domain.bound, leastAcross(costs, pods.length));
      }
    }
    return domains.filter(({ bound }) => bound < Infinity).sort((a, b) => a.bound - b.bound);
  }

  /** The domain's cheapest nodes, nodes that have room for what would leave them, and the emptiest others. */
  private nodesAround({ nodes: inDomain }: Domain): number[] {
    const { sites, aim, session } = this;
    const rateOf = (node: number): number =>
      Math.min(...(this.costs.get(node) ?? []).map((cost, pods) => (pods > 0 ? cost / pods : Infinity)));
    const cheapest = inDomain.map((node) => ({ node, rate: rateOf(node) })).sort((a, b) => a.rate - b.rate || 0);
    const seats = cheapest.slice(0, 2 * this.waiting.length + SPARE_SEAT_NODES).map(({ node }) => node);
    const parties = [...(aim.leaving ?? []), ...this.partiesOn(seats)];
    const going = parties.flatMap(({ pods }) => pods);
    const nodes = new Set([...seats, ...going.flatMap(({ nodeName }) => session.encoded.indexOf(nodeName) ?? [])]);
    if (this.residents.rules.fate === "ended") return [...nodes].sort((a, b) => a - b);
    const others = this.byRoom().filter((node) => !nodes.has(node));
    const left = new Map<number, number[]>();
    for (const alike of groupBy(
      going.toSorted((a, b) => this.sizeOf(b) - this.sizeOf(a)),
      likenessOf,
    ).values()) {
      const { amounts } = sites.measuresOf(at(alike, 0).shape);
      const { allowed } = session.encoded.filterOf(this.residents.replacementOf(at(alike, 0)).shape);
      let pods = alike.length;
      for (let index = 0; index < others.length && pods > 0; index++) {
        const node = at(others, index);
        let free = left.get(node) ?? at(sites.all, node).free;
        for (
          ;
          pods > 0 &&
          allowed.has(node) &&
          amounts.every((amount, resource) => amount <= Math.max(0, at(free, resource)));
          pods--
        )
          left.set(node, (free = free.map((amount, resource) => amount - at(amounts, resource))));
      }
    }
    return [...new Set([...nodes, ...left.keys(), ...others.slice(0, ROOMIEST_NODES)])].sort((a, b) => a - b);
  }

  /** The open nodes, by how much is free of what they have least of. */
  private readonly byRoom = lazy(() => {
    const wanted = this.sites.measuresOf((this.waiting[0] ?? at(at(this.aim.leaving ?? [], 0).pods, 0)).shape);
    const rooms = this.sites.all.map(({ free }) =>
      Math.min(...wanted.resources.map((resource) => at(free, resource) / at(wanted.amounts, resource))),
    );
    return [...rooms.keys()].filter((node) => this.isOpen(node)).sort((a, b) => at(rooms, b) - at(rooms, a));
  });

  private partiesOn(nodes: readonly number[]): Party[] {
    const parties = nodes.flatMap((node) => at(this.sites.all, node).pods.map((pod) => this.residents.partyOf(pod)));
    return [...new Set(parties)].filter(({ obstacle }) => obstacle === undefined);
  }

  private demandOf(pod: Pod, nodes: readonly number[], within: ReadonlySet<number> | undefined): Demand {
    const { session } = this;
    const allowed = lazy(() => {
      const filter = session.encoded.filterOf((isPending(pod) ? pod : this.residents.replacementOf(pod)).shape);
      const barred = this.barred.get(likenessOf(pod));
      const isUsable = (node: number): boolean =>
        filter.allowed.has(node) && this.isOpen(node) && !barred?.has(node) && !session.rules.isClosedTo(pod, node);
      return Uint8Array.from(nodes, (node) => Number((within?.has(node) ?? true) && isUsable(node)));
    });
    return { ...this.sites.measuresOf(pod.shape), allowed };
  }

  /** Adds a scope for each of the gang's required levels. With `isAnchored`, its running members stay. */
  private scopesOf(gang: Gang, nodes: readonly number[], all: Scope[], isAnchored: boolean): Map<Pod, Scope[]> {
    const { encoded } = this.session;
    const byPod = new Map<Pod, Scope[]>();
    const chain = encoded.levels.chainFor(gang);
    if (!chain.exact) this.sites.isSound = false;
    const { hierarchy } = encoded.hierarchyOf(chain.keys);
    const own = new Map<Scope[] | undefined, Scope[]>();
    for (const group of groupsOf(gang.root).filter(({ required }) => required !== undefined)) {
      const domainAt = (node: number | undefined): number => {
        const domain = node === undefined ? NOWHERE : hierarchy.domainOf(node, levelOf(chain, group.required));
        return domain !== NOWHERE && hierarchy.isLabelled(domain) ? domain : NOWHERE;
      };
      const members = membersOf(group);
      const anchor = isAnchored ? members.find((pod) => !isPending(pod)) : undefined;
      const scope = {
        index: all.length,
        domainOf: nodes.map(domainAt),
        anchor: domainAt(encoded.indexOf(anchor?.nodeName)),
      };
      all.push(scope);
      own.clear();
      // Pods with the same scopes share the list, by which they are seen to be alike.
      for (const pod of members)
        byPod.set(
          pod,
          getOrCreate(own, byPod.get(pod), () => [...(byPod.get(pod) ?? []), scope]),
        );
    }
    return byPod;
  }

  private sizeOf({ shape }: Pod): number {
    return sizeOf(this.sites.measuresOf(shape), { worth: this.worth });
  }

  private isOpen(node: number): boolean {
    return this.aim.closed.size === 0 || !this.aim.closed.has(at(this.session.encoded.nodes, node).name);
  }
}

const NO_SCOPES: readonly Scope[] = [];

/** Running pods of one shape may still differ in the volumes and devices that they claim. */
function likenessOf(pod: Pod): unknown {
  return pod.shape.claims && !isPending(pod) ? pod : pod.shape;
}
