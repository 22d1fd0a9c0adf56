// Asks a kernel what would fit if some pods were gone, and keeps the turns that are taken.
import { Kernel } from "../../kernel/instance.js";
import { after, inOrder, type Question, type Step } from "../../kernel/question.js";
import type { Layout, Outcome, Session } from "../../kernel/session.js";
import { at, getOrCreate, groupBy, lazy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { kubeletOf } from "../../model/settings.js";
import { DEFAULT_SEARCH_BUDGET } from "../../model/settings.js";
import type { Shape } from "../../model/shape.js";
import { sharedGpusOn } from "../../model/shared-gpus.js";
import { addInto, type Occupancy, type Resident } from "./occupancy.js";
import { type Credit, type Matching, ZoneResidents } from "./zone-credit.js";

/** A search for victims makes many trials, so each gets this part of the search budget. */
const TRIAL_FRACTION = 1 / 50;

/** A node without some of its pods. */
interface Vacancy {
  readonly node: number;
  readonly victims: readonly Resident[];
  /** Every way in which its zones may be left, the tightest first. Empty for a node without zones. */
  credits: readonly Credit[];
}

/** Work that is known to fit once these pods are gone. */
export interface Trial {
  readonly layout: Layout;
  readonly vacancies: readonly Vacancy[];
  readonly outcome: Outcome;
}

export class Trials {
  private readonly zones = new Map<number, ZoneResidents>();
  private readonly matchings = new Map<string, Matching>();
  /** Knows the cluster as it was before the first turn. */
  private readonly untouched = lazy(() => new Kernel());

  constructor(
    private readonly session: Session,
    private readonly occupancy: Occupancy,
    private readonly kernel: () => Kernel,
  ) {}

  /** How many such pods the node is sure to admit without these victims. */
  slotsOn(node: number, victims: readonly Resident[], shape: Shape): number {
    if (this.movesArrivals(node, victims)) return 0;
    const vacancy = this.vacancyOf(node, victims);
    return Math.min(...this.slots(vacancy, shape));
  }

  /** Undefined unless all of the work's minimum fits, however the victims lie in their zones. */
  attempt(layout: Layout, victims: Iterable<Resident>, shape: Shape): Trial | undefined {
    const byNode = [...groupBy(victims, ({ node }) => node)];
    if (byNode.some(([node, own]) => this.movesArrivals(node, own))) return undefined;
    const vacancies = byNode.map(([node, own]) => {
      const vacancy = this.vacancyOf(node, own);
      if (vacancy.credits.length < 2) return vacancy;
      const slots = this.slots(vacancy, shape);
      const tightestFirst = [...slots.keys()].sort((a, b) => at(slots, a) - at(slots, b));
      return { ...vacancy, credits: tightestFirst.map((index) => at(vacancy.credits, index)) };
    });
    for (;;) {
      const outcome = this.ask(this.placing(layout, vacancies));
      if (outcome.placements.length === 0) return undefined;
      const doubtful = this.doubtful(vacancies, layout, outcome);
      if (doubtful.length === 0) return { layout, vacancies, outcome };
      for (const vacancy of doubtful) vacancy.credits = [leastOf(vacancy.credits)];
    }
  }

  /** Makes a trial part of the cluster that later turns find. */
  keep({ layout, vacancies }: Trial): void {
    const unknown = vacancies.filter(({ credits }) => credits.length > 1);
    const { session } = this;
    const nothing = session.encoded.resources.map(() => 0);
    // What is left in their zones depends on how the victims lay, so later work gets none of it.
    const closing = unknown.map(({ node, credits }) =>
      session.vacate(node, { totals: nothing, zones: at(credits, 0).map(() => -Infinity) }),
    );
    session.askNow(this.kernel(), inOrder([this.placing(layout, vacancies), inOrder(closing)]), true);
    for (const { node } of unknown) this.occupancy.closeNode(node);
    for (const { victims } of vacancies) for (const victim of victims) this.occupancy.noteEviction(victim);
  }

  private ask<T>(question: Question<T>): T {
    return this.session.askNow(this.kernel(), question);
  }

  private placing(layout: Layout, vacancies: readonly Vacancy[]): Question<Outcome> {
    const { session } = this;
    const steps: Step[] = [];
    for (const vacancy of vacancies) {
      steps.push(this.vacate(vacancy, vacancy.credits[0] ?? []));
      if (!session.rules.isEmpty) for (const { pod, node } of vacancy.victims) steps.push(session.uncount(pod, node));
    }
    steps.push(
      session.budget(Math.ceil((session.encoded.settings.searchBudget ?? DEFAULT_SEARCH_BUDGET) * TRIAL_FRACTION)),
    );
    return after(steps, session.place(layout));
  }

  /** The nodes that would not admit their pods, were the victims to lie otherwise than was assumed. */
  private doubtful(vacancies: readonly Vacancy[], { work }: Layout, { placements }: Outcome): Vacancy[] {
    const unknown = vacancies.filter(({ credits }) => credits.length > 1);
    if (unknown.length === 0) return [];
    const { encoded } = this.session;
    const shapes = new Map(work.pending.map(({ id, shape }) => [id, shape]));
    const byNode = groupBy(placements, ({ node }) => encoded.indexOf(node));
    return unknown.filter((vacancy) => {
      const arriving = (byNode.get(vacancy.node) ?? []).flatMap(({ pod }) => shapes.get(pod) ?? []);
      const admits = (credit: Credit): boolean =>
        this.ask(after([this.vacate(vacancy, credit)], this.session.admit(vacancy.node, arriving))).admitsAll;
      return arriving.length > 0 && !vacancy.credits.slice(1).every(admits);
    });
  }

  /** The slots under each of the vacancy's credits. */
  private slots(vacancy: Vacancy, shape: Shape): readonly number[] {
    const count = (credit: Credit): number =>
      this.ask(after([this.vacate(vacancy, credit)], this.session.slots(vacancy.node, shape)));
    return (vacancy.credits.length > 0 ? vacancy.credits : [[]]).map(count);
  }

  private vacate({ node, victims }: Vacancy, zones: Credit): Step {
    const { session } = this;
    const totals = session.encoded.resources.map(() => 0);
    for (const { pod } of victims) addInto(totals, session.encoded.footprintOf(pod.shape), 1);
    if (!victims.some(({ pod }) => pod.shape.gpuShare ?? pod.shape.claims))
      return session.vacate(node, { totals, zones });
    const going = victims.flatMap(({ pod }) => (pod.shape.claims ? pod.id : []));
    const gone = new Set(going.length > 0 ? [...this.occupancy.evicted].map(({ id }) => id) : []);
    const own = at(session.encoded.nodes, node);
    const { held } = sharedGpusOn(own, this.occupancy.population.podsOn(own.name));
    const shares = victims.flatMap(({ pod }) => {
      const { gpus = [], amount = 0 } = held.get(pod) ?? {};
      return gpus.map((gpu) => ({ gpu, amount }));
    });
    return session.vacate(node, { totals, zones, shares, claimants: { going, gone } });
  }

  /** Whoever carries out a plan may evict first, and then the pods of earlier turns must still get the same zones. */
  private movesArrivals(node: number, victims: readonly Resident[]): boolean {
    const { encoded } = this.session;
    const { arrivals, evicted } = this.occupancy;
    const shapes = arrivals.get(node);
    const zones = shapes && victims.length > 0 && this.zonesOf(node);
    if (!zones) return false;
    const admissionsAfter = (credit: Credit): string => {
      const totals = encoded.resources.map((resource) => at(encoded.nodes, node).allocatable.get(resource) ?? 0);
      const question = after([this.session.vacate(node, { totals, zones: credit })], this.session.admit(node, shapes));
      return JSON.stringify(this.session.askNow(this.untouched(), question));
    };
    const promised = admissionsAfter(leastOf(zones.creditsWithLeftoversFor((pod) => evicted.has(pod))));
    const going = new Set(victims.map(({ pod }) => pod));
    return zones
      .creditsWithLeftoversFor((pod) => going.has(pod) || evicted.has(pod))
      .some((credit) => admissionsAfter(credit) !== promised);
  }

  private zonesOf(node: number): ZoneResidents | undefined {
    const { nodes, resources, settings } = this.session.encoded;
    const { name, numa } = at(nodes, node);
    if (!numa) return undefined;
    return getOrCreate(this.zones, node, () => {
      const [pods, kubelet] = [this.occupancy.population.podsOn(name), kubeletOf(settings, at(nodes, node))];
      return new ZoneResidents(numa, pods, resources, kubelet, this.matchings);
    });
  }

  private vacancyOf(node: number, victims: readonly Resident[]): Vacancy {
    const zones = victims.length > 0 && this.zonesOf(node);
    if (!zones) return { node, victims, credits: [] };
    const { evicted } = this.occupancy;
    const going = new Set<Pod>(victims.map(({ pod }) => pod));
    const credits = zones.creditsWithLeftoversFor((pod) => going.has(pod) || evicted.has(pod));
    if (evicted.size === 0) return { node, victims, credits };
    // Earlier turns have had their part. It was certain, or the node would have been closed.
    const given = leastOf(zones.creditsWithLeftoversFor((pod) => evicted.has(pod)));
    const rest = credits.map((credit) => credit.map((amount, index) => Math.max(0, amount - at(given, index))));
    return { node, victims, credits: rest };
  }
}

function leastOf(credits: readonly Credit[]): Credit {
  return credits.reduce((least, credit) => least.map((amount, index) => Math.min(amount, at(credit, index))));
}
