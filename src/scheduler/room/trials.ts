// Asks a kernel what would fit if some pods were gone, and keeps the turns that are taken.
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import type { Shape } from "../../model/shape.js";
import { sharedGpusOn } from "../../model/shared-gpus.js";
import { Op } from "../../kernel/codes.js";
import type { Layout } from "../../kernel/encode/work.js";
import { Kernel } from "../../kernel/instance.js";
import type { Outcome } from "../../kernel/decode/outcome.js";
import type { Answer, Request } from "../../kernel/session.js";
import { DEFAULT_SEARCH_BUDGET } from "../../model/settings.js";
import { TapeWriter } from "../../kernel/tape.js";
import { lazy } from "../../state/population.js";
import { addInto, type Resident, type Candidates } from "./candidates.js";
import { type Credit, type Matching, ZoneTenants } from "./zone-credit.js";

/** A search for victims makes many trials, so each gets this share of the search budget. */
const TRIAL_SHARE = 1 / 50;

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
  /** Whether the kernel's cluster has moved on from the scene. */
  hasKept = false;
  /** Starts with the rules, and is then written over for each question. */
  private tape: TapeWriter | undefined;
  private readonly tenants = new Map<number, ZoneTenants>();
  private readonly matchings = new Map<string, Matching>();
  /** Knows the cluster as it was before the first turn. */
  private readonly untouched = lazy(() => new Kernel());

  constructor(
    private readonly request: Request,
    private readonly tenancy: Candidates,
    private readonly kernel: () => Kernel,
  ) {}

  ask(write: (tape: TapeWriter) => void, keep = false): Answer {
    if (this.tape) this.tape.length = 0;
    const tape = (this.tape ??= this.request.newTape());
    write(tape);
    if (keep) tape.put(Op.Keep);
    this.hasKept ||= keep;
    return this.request.read(this.kernel().solve(this.request.scene.task(tape)));
  }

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
      const outcome = this.ask((tape) => this.write(tape, layout, vacancies)).outcomes.read(layout);
      if (outcome.placements.length === 0) return undefined;
      const doubtful = this.doubtful(vacancies, layout, outcome);
      if (doubtful.length === 0) return { layout, vacancies, outcome };
      for (const vacancy of doubtful) vacancy.credits = [leastOf(vacancy.credits)];
    }
  }

  /** Makes a trial part of the cluster that later turns find. */
  keep({ layout, vacancies }: Trial): void {
    const unknown = vacancies.filter(({ credits }) => credits.length > 1);
    const { scene } = this.request;
    const write = (tape: TapeWriter): void => {
      this.write(tape, layout, vacancies);
      // What is left in their zones depends on how the victims lay, so later work gets none of it.
      for (const { node, credits } of unknown)
        writeVacate(
          tape,
          node,
          scene.resources.map(() => 0),
          at(credits, 0).map(() => -Infinity),
        );
    };
    this.ask(write, true);
    for (const { node } of unknown) this.tenancy.closeNode(node);
    for (const { victims } of vacancies) for (const victim of victims) this.tenancy.noteEviction(victim);
  }

  private write(tape: TapeWriter, layout: Layout, vacancies: readonly Vacancy[]): void {
    const { scene, rules, encoder } = this.request;
    for (const vacancy of vacancies) {
      this.vacate(tape, vacancy, vacancy.credits[0] ?? []);
      for (const { pod, node } of vacancy.victims)
        for (const counter of rules.countersHolding(pod)) tape.put(Op.Uncount).put(counter).put(node);
    }
    tape.put(Op.Budget).put(Math.ceil((scene.settings.searchBudget ?? DEFAULT_SEARCH_BUDGET) * TRIAL_SHARE));
    encoder.write(tape, layout);
  }

  /** The nodes that would not admit their pods, were the victims to lie otherwise than was assumed. */
  private doubtful(vacancies: readonly Vacancy[], { work }: Layout, { placements }: Outcome): Vacancy[] {
    const unknown = vacancies.filter(({ credits }) => credits.length > 1);
    if (unknown.length === 0) return [];
    const { scene } = this.request;
    const shapes = new Map(work.pending.map(({ id, shape }) => [id, scene.shapeOf(shape).id]));
    const byNode = groupBy(placements, ({ node }) => scene.indexOf(node));
    return unknown.filter((vacancy) => {
      const arriving = (byNode.get(vacancy.node) ?? []).flatMap(({ pod }) => shapes.get(pod) ?? []);
      const admits = (credit: Credit): boolean =>
        this.ask((tape) => {
          this.vacate(tape, vacancy, credit);
          tape.put(Op.Admit).put(vacancy.node).put(arriving.length).all(arriving);
        }).answer.next() === 1;
      return arriving.length > 0 && !vacancy.credits.slice(1).every(admits);
    });
  }

  /** For each of its credits. */
  private slots(vacancy: Vacancy, shape: Shape): readonly number[] {
    const { id } = this.request.scene.shapeOf(shape);
    const count = (credit: Credit): number =>
      this.ask((tape) => {
        this.vacate(tape, vacancy, credit);
        tape.put(Op.Slots).put(vacancy.node).put(id);
      }).answer.next();
    return (vacancy.credits.length > 0 ? vacancy.credits : [[]]).map(count);
  }

  private vacate(tape: TapeWriter, { node, victims }: Vacancy, credit: Credit): void {
    const totals = this.request.scene.resources.map(() => 0);
    for (const { amounts } of victims) addInto(totals, amounts, 1);
    const { scene, population } = this.request;
    const own = at(scene.nodes, node);
    const sharers = victims.filter(({ pod }) => pod.shape.gpuShare);
    const devices = sharers.length > 0 ? sharedGpusOn(own, population.podsOn(own.name)).devices : undefined;
    const shares = sharers.flatMap(({ pod }) =>
      devices?.has(pod) ? [pod.shape.gpuShare ?? 0, devices.get(pod) ?? 0] : [],
    );
    writeVacate(tape, node, totals, credit, shares);
  }

  /** Whoever carries out a plan may evict first, and then the pods of earlier turns must still get the same zones. */
  private movesArrivals(node: number, victims: readonly Resident[]): boolean {
    const { scene } = this.request;
    const { arrivals, evicted } = this.tenancy;
    const shapes = arrivals.get(node)?.map((shape) => scene.shapeOf(shape).id);
    const tenants = shapes && victims.length > 0 && this.tenantsOf(node);
    if (!tenants) return false;
    const admissionsAfter = (credit: Credit): string => {
      const tape = new TapeWriter();
      const ample = scene.resources.map((resource) => at(scene.nodes, node).allocatable.get(resource) ?? 0);
      writeVacate(tape, node, ample, credit);
      tape.put(Op.Admit).put(node).put(shapes.length).all(shapes);
      return this.untouched().solve(scene.task(tape)).join();
    };
    const promised = admissionsAfter(leastOf(tenants.creditsFor((pod) => evicted.has(pod))));
    const going = new Set(victims.map(({ pod }) => pod));
    return tenants
      .creditsFor((pod) => going.has(pod) || evicted.has(pod))
      .some((credit) => admissionsAfter(credit) !== promised);
  }

  private tenantsOf(node: number): ZoneTenants | undefined {
    const { nodes, resources, settings } = this.request.scene;
    const { name, numa } = at(nodes, node);
    const pods = (): readonly Pod[] => this.tenancy.population.podsOn(name);
    return (
      numa && getOrCreate(this.tenants, node, () => new ZoneTenants(numa, pods(), resources, settings, this.matchings))
    );
  }

  private vacancyOf(node: number, victims: readonly Resident[]): Vacancy {
    const tenants = victims.length > 0 && this.tenantsOf(node);
    if (!tenants) return { node, victims, credits: [] };
    const { evicted } = this.tenancy;
    const going = new Set<Pod>(victims.map(({ pod }) => pod));
    const credits = tenants.creditsFor((pod) => going.has(pod) || evicted.has(pod));
    if (evicted.size === 0) return { node, victims, credits };
    // Earlier turns have had their part. It was certain, or the node would have been closed.
    const given = leastOf(tenants.creditsFor((pod) => evicted.has(pod)));
    const rest = credits.map((credit) => credit.map((amount, index) => Math.max(0, amount - at(given, index))));
    return { node, victims, credits: rest };
  }
}

/** `shares` are pairs of an amount and a device. */
function writeVacate(
  tape: TapeWriter,
  node: number,
  totals: readonly number[],
  credit: Credit,
  shares: readonly number[] = [],
): void {
  tape
    .put(Op.Vacate)
    .put(node)
    .all(totals)
    .put(credit.length)
    .all(credit)
    .put(shares.length / 2)
    .all(shares);
}

function leastOf(credits: readonly Credit[]): Credit {
  return credits.reduce((least, credit) => least.map((amount, index) => Math.min(amount, at(credit, index))));
}
