// The queue taken one turn at a time, for when a turn depends on the ones before it: through quotas, or evictions.
import { membersOf } from "../../model/gang.js";
import type { Pod } from "../../model/pod.js";
import { gangWork, nameOf, priorityOf, type Work } from "../../model/queue.js";
import { surplusOf, without } from "../../model/surplus.js";
import type { Layout } from "../../kernel/encode/work.js";
import { Kernel } from "../../kernel/instance.js";
import { type Outcome, unplacedPod } from "../../kernel/decode/outcome.js";
import type { Solver } from "../../kernel/pool.js";
import type { Request } from "../../kernel/session.js";
import type { Eviction, Placement, Refusal } from "../../model/results.js";
import { lazy } from "../../state/population.js";
import { Quotas, requestOf } from "../quotas.js";
import { VictimSearch } from "./search.js";
import { Candidates } from "./candidates.js";
import { ANYONE, Budgets, PreemptionTerms } from "./terms.js";
import { type Trial, Trials } from "./trials.js";

/** So that pods which have only just started, or do not say when, still differ by their size. */
const LEAST_AGE_MS = 60_000;
/** How long a pod without a deadline is expected to go on. */
const OPEN_ENDED_MS = 3_600_000;

export interface Turn extends Outcome {
  /** The placements hold only once these are gone, and any pods that are leaving already. */
  readonly victims?: readonly Pod[];
}

export class Turns {
  readonly quotas: Quotas;
  readonly trials: Trials;
  private readonly tenancy: Candidates;
  private readonly budgets = lazy(() => new Budgets(this.tenancy));
  /** Lone pods for which no victims were found. Until something changes, their like needs no search. */
  private readonly hopeless = new Set<string>();

  /** The kernel must be in this thread, and nobody else may use it between turns. */
  constructor(
    private readonly request: Request,
    private readonly kernel = lazy(() => new Kernel()),
  ) {
    const { scene, population } = request;
    this.quotas = new Quotas(population.quotas, (namespace) => population.usedIn(namespace));
    const ageOf = ({ startedMs }: Pod): number =>
      LEAST_AGE_MS + (startedMs ? Math.max(0, population.nowMs() - startedMs) : 0);
    this.tenancy = new Candidates(scene, population, ageOf);
    this.trials = new Trials(request, this.tenancy, kernel);
  }

  /** A turn that no other follows is not kept. So if it is the first too, any solver can take it. */
  async take(given: Work, { preempt = false, last }: { preempt?: boolean; last?: Solver | undefined }): Promise<Turn> {
    const { encoder } = this.request;
    const work = this.afterEvictions(given);
    const whole = encoder.layOut(work);
    const allowed = whole.kind === "held" ? work : this.quotas.allowedOf(work);
    const layout = allowed === work ? whole : allowed && encoder.layOut(allowed);
    let turn: Turn | undefined = layout && (await this.place(layout, last));
    let tried = allowed;
    if (preempt && whole.kind !== "held" && !turn?.placements.length) {
      const found = this.preempt(work, !last);
      if (found) [turn, tried] = [{ ...found.trial.outcome, victims: found.victims }, found.trial.layout.work];
    }
    const placed = this.note(given, turn);
    return tried === work && turn ? turn : this.withLeftOut(turn, work, tried, placed);
  }

  /** What evicting would do for work that has been refused. Nothing is kept. */
  preemptFor(work: Work): Turn | undefined {
    const found = this.preempt(work, false);
    return found && { ...found.trial.outcome, victims: found.victims };
  }

  /** Where the work's minimum would go if pods left, choosing those that leave soonest. Undefined if it never fits. */
  drainFor(work: Work): { placements: Placement[]; blockers: Pod[] } | undefined {
    const { request } = this;
    const [minimum, nowMs] = [minimumOf(work), request.population.nowMs()];
    const remaining = (pod: Pod): number => Math.max(LEAST_AGE_MS, (endOf(pod) ?? nowMs + OPEN_ENDED_MS) - nowMs);
    const tenancy = new Candidates(
      request.scene,
      { ...request.population, gangOf: () => undefined, isReserved: () => false },
      remaining,
      false,
    );
    const context = { tenancy, terms: ANYONE, trials: new Trials(request, tenancy, this.kernel) };
    const found = minimum && new VictimSearch(request, request.encoder.layOut(minimum), context).run(() => undefined);
    return found && { placements: found.trial.outcome.placements, blockers: found.victims.map(({ pod }) => pod) };
  }

  private async place(layout: Layout, last: Solver | undefined): Promise<Outcome> {
    const { request } = this;
    if (!last || this.trials.hasKept)
      return this.trials.ask((tape) => request.encoder.write(tape, layout), !last).outcomes.read(layout);
    const tape = request.newTape();
    request.encoder.write(tape, layout);
    return (await request.ask(last, tape)).outcomes.read(layout);
  }

  /** Only a minimum is worth evicting for. Surplus members get what room that leaves. */
  private preempt(work: Work, keep: boolean): { trial: Trial; victims: Pod[] } | undefined {
    const { request, tenancy, trials, quotas } = this;
    const minimum = minimumOf(work);
    const terms = minimum && new PreemptionTerms(minimum, quotas, this.budgets);
    if (!minimum || !terms?.isPromising(request.population.lowestPriority())) return undefined;
    const { first, gang } = work;
    const kind = [
      first.namespace,
      priorityOf(work),
      request.scene.shapeOf(first.shape).id,
      request.rules.idOf(first),
    ].join();
    if (!gang && this.hopeless.has(kind)) return undefined;

    const whole = (): Layout | undefined => {
      const allowed = minimum === work ? undefined : quotas.allowedOf(work);
      return allowed && request.encoder.layOut(allowed);
    };
    const found = new VictimSearch(request, request.encoder.layOut(minimum), { tenancy, terms, trials }).run(whole);
    if (!found && !gang) this.hopeless.add(kind);
    if (!found) return undefined;
    if (keep) trials.keep(found.trial);
    const { outcome, vacancies } = found.trial;
    // A pod fits there however the victims lay, but which zone it gets depends on that.
    const unknown = new Set(vacancies.flatMap(({ node, credits }) => (credits.length > 1 ? node : [])));
    const placements = outcome.placements.map(({ numa, ...placement }) =>
      numa && !unknown.has(request.scene.indexOf(placement.node) ?? -1) ? { ...placement, numa } : placement,
    );
    return {
      trial: { ...found.trial, outcome: { ...outcome, placements } },
      victims: found.victims.map(({ pod }) => pod),
    };
  }

  private afterEvictions(work: Work): Work {
    const { gang } = work;
    const { evicted } = this.tenancy;
    return (gang && evicted.size > 0 && gangWork({ ...gang, root: without(gang.root, evicted) })) || work;
  }

  /** Returns the pods that were placed. */
  private note({ pending, gang }: Work, turn: Turn | undefined): Pod[] {
    if (!turn?.placements.length) return [];
    const pods = new Map(pending.map((pod) => [pod.id, pod]));
    const placed = turn.placements.flatMap(({ pod: id, node }) => {
      const pod = pods.get(id);
      if (pod && this.trials.hasKept) this.tenancy.notePlacement(pod, this.request.scene.indexOf(node) ?? 0, gang);
      return pod ?? [];
    });
    this.quotas.charge(placed, 1);
    this.hopeless.clear();
    return placed;
  }

  /** Adds the members that were not tried: for their quota, or because only the minimum was sure to fit. */
  private withLeftOut(turn: Turn | undefined, work: Work, tried: Work | undefined, placed: readonly Pod[]): Turn {
    const { gang, first } = work;
    const triedPods = new Set(tried?.pending);
    const leftOut = work.pending.filter((pod) => !triedPods.has(pod));
    const isStart = placed.length === 0 && !tried;
    const minimum = isStart ? minimumOf(work) : undefined;
    const waiting = minimum?.pending ?? (placed.length > 0 ? leftOut : work.pending);
    const [name, request] = [`${gang && gang.id !== first.id ? "Gang" : "Pod"} ${nameOf(work)}`, requestOf(waiting)];
    const refusal: Refusal =
      this.quotas.shortfalls(first.namespace, request).length > 0
        ? this.quotas.refusal(minimum ? name : `${name}, for its further members,`, first.namespace, request)
        : { code: "cannot-fit", message: `${name} starts without this member, for which there is no room left.` };
    const { placements = [], unplaced = [], gangs = [], refusals = [], steps = 0, victims } = turn ?? {};
    const own = gangs.find((summary) => summary.gang === gang?.id);
    const running = gang ? membersOf(gang.root).length - work.pending.length : 0;
    const summary =
      gang && gang.id !== first.id && (own ?? { gang: gang.id, running, placed: 0, unplaced: 0, domains: [] });
    return {
      placements,
      unplaced: [...unplaced, ...leftOut.map((pod) => unplacedPod(pod, gang?.id, refusal))],
      gangs: [
        ...(summary ? [{ ...summary, unplaced: summary.unplaced + leftOut.length }] : []),
        ...gangs.filter((other) => other !== own),
      ],
      refusals,
      steps,
      ...(victims && { victims }),
    };
  }
}

export function evictionsOf({ victims = [] }: Turn, work: Work): Eviction[] {
  return victims.flatMap(({ id, nodeName = "", terminating }) =>
    terminating ? [] : { pod: id, node: nodeName, for: nameOf(work) },
  );
}

/** When its kubelet will stop it, if it has a deadline and has started. */
export function endOf({ startedMs, deadlineMs }: Pod): number | undefined {
  return startedMs && deadlineMs !== undefined ? startedMs + deadlineMs : undefined;
}

/** Undefined for a gang that has its minimum already. */
function minimumOf(work: Work): Work | undefined {
  const { gang } = work;
  const surplus = new Set(gang ? surplusOf(gang.root).flat() : []);
  return gang && surplus.size > 0 ? gangWork({ ...gang, root: without(gang.root, surplus) }) : work;
}
