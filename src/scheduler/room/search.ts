// Finds the cheapest pods whose going lets some work start. Estimates choose what to try; only a trial says yes.
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import { levelOf } from "../../model/levels.js";
import type { Layout, Session } from "../../kernel/session.js";
import { leastCost } from "./bound.js";
import { Clearing, type Need, slotsInTotals } from "./clearing.js";
import { comparePrice, type Cost, type Resident, type Occupancy } from "./occupancy.js";
import { type Appraiser, type Nodes, Shortlist } from "./shortlist.js";
import type { Trial, Trials } from "./trials.js";
import { type Terms, Victims } from "./victims.js";

/** Beyond these, the domains that look dearer are not tried. */
const MAX_DOMAINS_THAT_FIT = 8;
const MAX_DOMAINS_THAT_FAIL = 32;

interface Found extends Cost {
  readonly picks: readonly Resident[];
}

export class VictimSearch {
  private readonly victims: Victims;
  private readonly need: Need;
  private readonly shortlist: Shortlist;

  constructor(
    session: Session,
    private readonly layout: Layout,
    private readonly context: { readonly occupancy: Occupancy; readonly terms: Terms; readonly trials: Trials },
    /** The shortlists of earlier searches on the same occupancy. */
    kept?: Map<string, Shortlist>,
  ) {
    const { occupancy, terms } = context;
    const { encoded } = session;
    this.victims = new Victims(occupancy, terms);
    const kinds = [...groupBy(layout.work.pending, (pod) => encoded.shapeOf(pod.shape).id).values()];
    const bulk = (pods: (typeof kinds)[number]): number => pods.length * occupancy.sizeOf(at(pods, 0).shape);
    const pods = kinds.reduce((most, kind) => (bulk(kind) > bulk(most) ? kind : most));
    const { shape } = at(pods, 0);
    const { allowed } = encoded.shapeOf(shape).filter;
    const isClosed = (node: number): boolean => pods.every((pod) => session.rules.isClosedTo(pod, node));
    this.need = { shape, pods: pods.length, mayUse: (node) => allowed.has(node) && !isClosed(node) };
    const create = (): Shortlist => new Shortlist(domainsFor(layout, encoded.nodes.length), occupancy.changes);
    const rules = new Set(pods.map((pod) => session.rules.idOf(pod)));
    const likeness = [terms.likeness, encoded.shapeOf(shape).id, pods.length, ...rules, scopeOf(layout)].join();
    const isRunning =
      layout.kind === "gang" && layout.parts.some(({ anchors, elsewhere }) => anchors.length + elsewhere > 0);
    this.shortlist =
      kept && terms.likeness !== undefined && !isRunning ? getOrCreate(kept, likeness, create) : create();
  }

  /** On success the terms count the victims as gone. `whole` is the work with its surplus members, as far as allowed. */
  run(whole: () => Layout | undefined): { trial: Trial; victims: Resident[] } | undefined {
    const best = this.cheapest();
    if (!best) return undefined;
    for (const pick of best.picks) this.victims.add(pick, true);
    const larger = whole();
    const trial = (larger && this.attempt(larger)) ?? this.attempt();
    if (!trial) this.victims.clear();
    return trial && { trial, victims: this.victims.all };
  }

  private cheapest(): Found | undefined {
    let best: Found | undefined;
    let [fitting, failing] = [0, 0];
    const isWorthTrying = (cost: Cost): boolean =>
      !best || (comparePrice(cost, best) < 0 && fitting < MAX_DOMAINS_THAT_FIT);
    for (const nodes of this.shortlist.inOrder(this.appraiser(), isWorthTrying)) {
      const found = this.within(nodes);
      if (found) [best, fitting] = [!best || comparePrice(found, best) < 0 ? found : best, fitting + 1];
      else if (++failing === MAX_DOMAINS_THAT_FAIL) return best ?? this.anywhere();
    }
    return best;
  }

  /** By the nodes' totals alone. */
  private appraiser(): Appraiser {
    const { occupancy, terms } = this.context;
    return {
      bound: (nodes) => leastCost(nodes, this.need, occupancy, terms),
      estimate: (nodes) => {
        const hasRoom = new Clearing(nodes, this.need, this.victims, { occupancy, terms }).reach(this.need.pods);
        const { cost } = this.victims;
        this.victims.clear();
        return hasRoom ? cost : undefined;
      },
    };
  }

  private within(nodes: Nodes): Found | undefined {
    const clearing = new Clearing(nodes, this.need, this.victims, this.context);
    let trial: Trial | undefined;
    if (clearing.reach(this.need.pods) && this.meetTerms()) {
      // Other kinds of pod, or narrower domains, may need more room than the count of this kind says.
      for (let more = 1; !(trial = this.attempt()); more *= 2) {
        const before = this.victims.picks.size;
        clearing.reach(clearing.slots + more);
        if (this.victims.picks.size === before) break;
      }
      trial ??= this.takeUntilItFits(nodes);
    }
    return this.finish(trial, nodes);
  }

  /** For when the estimates mislead, as they do where rules about other pods are in the way. */
  private anywhere(): Found | undefined {
    const { encoded } = this.context.occupancy;
    for (const candidate of this.candidatesOn(this.shortlist.domains.flat())) this.victims.add(candidate);
    const node = encoded.indexOf(this.attempt()?.outcome.placements[0]?.node);
    this.victims.clear();
    const nodes = node === undefined ? undefined : this.shortlist.domains.find((domain) => domain.includes(node));
    return nodes && this.within(nodes);
  }

  /** Takes all of the lowest priority, then of the next. */
  private takeUntilItFits(nodes: Nodes): Trial | undefined {
    for (const tier of groupBy(this.candidatesOn(nodes), ({ priority }) => priority).values()) {
      for (const candidate of tier) this.victims.add(candidate);
      const trial = this.attempt();
      if (trial) return trial;
    }
    return undefined;
  }

  /** A quota can be freed on any node. */
  private meetTerms(): boolean {
    const { terms, occupancy } = this.context;
    let helps = terms.unmet();
    const candidates = helps ? this.candidatesOn([...occupancy.encoded.nodes.keys()]) : [];
    while (helps) {
      const isHelpful = helps;
      const index = candidates.findIndex(
        (one) => !this.victims.has(one) && isHelpful(one.pod) && this.victims.add(one),
      );
      if (index < 0) return false;
      candidates.splice(index, 1);
      helps = terms.unmet();
    }
    return true;
  }

  private candidatesOn(nodes: Nodes): Resident[] {
    const { occupancy, terms } = this.context;
    const isOpen = (resident: Resident): boolean => !this.victims.has(resident) && terms.mayTake(resident);
    return nodes.flatMap((node) => occupancy.on(node).filter(isOpen)).sort(comparePrice);
  }

  private finish(trial: Trial | undefined, nodes: Nodes): Found | undefined {
    if (trial) this.spare(trial, nodes);
    const { cost } = this.victims;
    const picks = this.victims.clear();
    return trial && { ...cost, picks };
  }

  /** Gives back every victim that the work can do without, dearest first. */
  private spare(first: Trial, nodes: Nodes): void {
    const { occupancy, terms } = this.context;
    const { victims, need } = this;
    const wants = occupancy.amountsOf(need.shape);
    const slots = new Map<number, number>();
    let total = 0;
    const recount = (node: number): void => {
      const now = slotsInTotals(occupancy.freeOn(node), victims.on(node), wants);
      total += now - (slots.get(node) ?? 0);
      slots.set(node, now);
    };
    for (const node of nodes) if (need.mayUse(node)) recount(node);

    const hostsOf = ({ outcome }: Trial): Set<number | undefined> =>
      new Set(outcome.placements.map(({ node }) => occupancy.encoded.indexOf(node)));
    const inDomain = new Set<number | undefined>(nodes);
    let hosts = hostsOf(first);
    /** Changes the picks from `before`, which are all of one gang's or just some, to `after`, if the work still fits. */
    const shrink = (before: readonly Resident[], after: readonly Resident[]): boolean => {
      const touched = new Set(before.flatMap((pick) => victims.picks.get(pick) ?? []).map(({ node }) => node));
      const swap = (out: readonly Resident[], back: readonly Resident[]): void => {
        for (const pick of out.toReversed()) victims.remove(pick);
        for (const pick of back) victims.add(pick, true);
        for (const node of touched) if (slots.has(node)) recount(node);
      };
      swap(before, after);
      // Counting rules out most victims without a trial, as long as the work is in this domain.
      const isShort = total < need.pods && inDomain.has(hosts.values().next().value);
      const trial = isShort || terms.unmet() ? undefined : this.attempt();
      if (trial) hosts = hostsOf(trial);
      else swap(after, before);
      return trial !== undefined;
    };

    const units = [...groupBy(victims.picks.keys(), (pick) => pick.gang ?? pick).values()];
    const isIdle = (unit: readonly Resident[]): boolean =>
      unit.every((pick) => victims.picks.get(pick)?.every(({ node }) => !hosts.has(node)));
    const idle = new Set(units.filter(isIdle));
    const rest = idle.size > 1 && shrink([...idle].flat(), []) ? units.filter((unit) => !idle.has(unit)) : units;
    for (let unit of rest.sort((a, b) => comparePrice(at(b, 0), at(a, 0)))) {
      if (shrink(unit, [])) continue;
      for (const pick of unit.length > 1 ? unit : []) {
        const fewer = unit.filter((other) => other !== pick);
        if (shrink(unit, fewer)) unit = fewer;
      }
    }
  }

  private attempt(layout = this.layout): Trial | undefined {
    return this.context.trials.attempt(layout, this.victims.all, this.need.shape);
  }
}

/** The sets of nodes of which the work has to stay within one. */
export function domainsFor(layout: Layout, nodeCount: number): Nodes[] {
  const everyNode = Array.from({ length: nodeCount }, (_, node) => node);
  if (layout.kind !== "gang") return everyNode.map((node) => [node]);
  const { hierarchy, chain, gang, parts } = layout;
  const level = levelOf(chain, gang.root.required);
  const domainOf = (node: number): number => hierarchy.domainOf(node, level);
  const [anchor] = parts.flatMap(({ anchors }) => anchors);
  return [...groupBy(everyNode, domainOf)].flatMap(([domain, nodes]) =>
    hierarchy.isLabelled(domain) && (anchor === undefined || domain === domainOf(anchor)) ? [nodes] : [],
  );
}

function scopeOf(layout: Layout): string {
  return layout.kind === "gang" ? `${layout.hierarchyId} ${layout.gang.root.required}` : "";
}
