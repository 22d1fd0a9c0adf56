// Makes room for work that has been refused. One search serves both fates of the pods in the way: evicted, or awaited.
import type { Kernel } from "../../kernel/instance.js";
import type { Layout, Session } from "../../kernel/session.js";
import { lazy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { gangWork, priorityOf, type Work } from "../../model/queue.js";
import type { Placement } from "../../model/results.js";
import { without } from "../../model/surplus.js";
import type { Population } from "../../state/population.js";
import type { HeldRoom } from "../held-room.js";
import { minimumOf, type Quotas } from "../quotas.js";
import { placedPods, type Turn } from "../turn.js";
import { Occupancy } from "./occupancy.js";
import { VictimSearch } from "./search.js";
import type { Shortlist } from "./shortlist.js";
import { ANYONE, Budgets, termsFor } from "./terms.js";
import { Trials } from "./trials.js";

/** So that pods which have only just started, or do not say when, still differ by their size. */
const LEAST_AGE_MS = 60_000;
/** How long a pod without a deadline is expected to go on. */
const OPEN_ENDED_MS = 3_600_000;
/** Each takes as much memory as it has domains. */
const MAX_SHORTLISTS = 64;

export interface Drain {
  readonly placements: readonly Placement[];
  /** When the last of the pods in the way that have a deadline will have ended; 0 if none has. */
  readonly blockedUntilMs: number;
}

export class RoomMaker {
  private readonly occupancy: Occupancy;
  private readonly trials: Trials;
  private readonly budgets = lazy(() => new Budgets(this.occupancy));
  /** Lone pods for which no victims were found. Until something changes, their like needs no search. */
  private readonly hopeless = new Set<string>();
  private readonly shortlists = new Map<string, Shortlist>();
  /** The namespaces that have had work placed since the last search. */
  private readonly grown = new Set<string>();
  /** By namespace: what it was borrowing when that was last looked at. */
  private readonly borrowed = new Map<string, readonly string[]>();

  constructor(
    private readonly session: Session,
    private readonly population: Population,
    private readonly quotas: Quotas,
    private readonly held: HeldRoom,
    private readonly kernel: () => Kernel,
  ) {
    const ageOf = ({ startedMs }: Pod): number =>
      LEAST_AGE_MS + (startedMs ? Math.max(0, population.nowMs() - startedMs) : 0);
    this.occupancy = this.following(new Occupancy(session.encoded, population, ageOf));
    this.trials = new Trials(session, this.occupancy, kernel);
  }

  /** Only a minimum is worth evicting for. Surplus members get what room that leaves. With `keep`, later turns find it done. */
  evictFor(work: Work, { keep }: { keep: boolean }): Turn | undefined {
    const { quotas, held } = this;
    return quotas.hasTrees ? quotas.without(held.leaving(), () => this.search(work, keep)) : this.search(work, keep);
  }

  private search(work: Work, keep: boolean): Turn | undefined {
    const { session, occupancy, trials, quotas } = this;
    const minimum = minimumOf(work);
    const rounds = minimum ? termsFor(minimum, quotas, this.population, this.budgets) : [];
    if (!minimum || rounds.length === 0) return undefined;
    const { first, gang } = work;
    const kind = [
      first.namespace,
      quotas.judged(work)?.branch.title,
      quotas.judged(work)?.isPinned,
      priorityOf(work),
      session.encoded.shapeOf(first.shape).id,
      session.rules.idOf(first),
    ].join();
    const isLikeOthers = !gang && !this.held.isHeldFor(work);
    if (isLikeOthers && this.hopeless.has(kind)) return undefined;

    const whole = (): Layout | undefined => {
      const allowed = minimum === work ? undefined : quotas.allowedOf(work);
      return allowed && session.layOut(allowed);
    };
    let found: ReturnType<VictimSearch["run"]>;
    if (this.shortlists.size > MAX_SHORTLISTS || this.hasNewBorrower()) this.shortlists.clear();
    // A hold changes who borrows and which nodes are closed from turn to turn.
    const kept = this.held.isEmpty ? this.shortlists : undefined;
    for (const terms of rounds)
      found ??= new VictimSearch(session, session.layOut(minimum), { occupancy, terms, trials }, kept).run(whole);
    for (const { pod } of found?.victims ?? []) this.borrowed.delete(pod.namespace);
    if (!found && isLikeOthers) this.hopeless.add(kind);
    if (!found) return undefined;
    if (keep) trials.keep(found.trial);
    const { outcome, vacancies, layout } = found.trial;
    // A pod fits there however the victims lay, but which zone it gets depends on that.
    const unknown = new Set(vacancies.flatMap(({ node, credits }) => (credits.length > 1 ? node : [])));
    const placements = outcome.placements.map(({ numa, ...placement }) =>
      numa && !unknown.has(session.encoded.indexOf(placement.node) ?? -1) ? { ...placement, numa } : placement,
    );
    return {
      work,
      tried: layout.work,
      outcome: { ...outcome, placements },
      victims: found.victims.map(({ pod }) => pod),
    };
  }

  /** Where the work's minimum would go if pods left, choosing those that leave soonest. Undefined if it never fits. */
  drainFor(work: Work): Drain | undefined {
    const { session, population } = this;
    const [minimum, nowMs] = [minimumOf(work), population.nowMs()];
    const remaining = (pod: Pod): number => Math.max(LEAST_AGE_MS, (endOf(pod) ?? nowMs + OPEN_ENDED_MS) - nowMs);
    const anyone = { ...population, gangOf: () => undefined, isSpared: () => false };
    const occupancy = this.following(new Occupancy(session.encoded, anyone, remaining, false));
    const context = { occupancy, terms: ANYONE, trials: new Trials(session, occupancy, this.kernel) };
    const found = minimum && new VictimSearch(session, session.layOut(minimum), context).run(() => undefined);
    if (!found) return undefined;
    const blockedUntilMs = found.victims.reduce((latest, { pod }) => Math.max(latest, endOf(pod) ?? 0), 0);
    return { placements: found.trial.outcome.placements, blockedUntilMs };
  }

  /** A gang may have lost running members to earlier turns. */
  withoutEvicted(work: Work): Work {
    const { gang } = work;
    const { evicted } = this.occupancy;
    return (gang && evicted.size > 0 && gangWork({ ...gang, root: without(gang.root, evicted) })) || work;
  }

  notePlaced(turn: Turn): void {
    for (const [pod, { node }] of placedPods(turn))
      this.occupancy.notePlacement(pod, this.session.encoded.indexOf(node) ?? 0, turn.work.gang);
    this.hopeless.clear();
    this.grown.add(turn.work.first.namespace);
  }

  /** A namespace that has begun to borrow has pods that no shortlist counts on. */
  private hasNewBorrower(): boolean {
    let isNew = false;
    for (const namespace of this.grown) {
      const resources = this.quotas.borrowedBy(namespace);
      isNew ||= resources.some((resource) => !this.borrowed.get(namespace)?.includes(resource));
      this.borrowed.set(namespace, resources);
    }
    this.grown.clear();
    return isNew;
  }

  private following(occupancy: Occupancy): Occupancy {
    this.held.follow((node, amounts, sign) => occupancy.addRoom(node, amounts, sign));
    return occupancy;
  }
}

/** When the pod's kubelet will stop it, if it has a deadline and has started. */
function endOf({ startedMs, deadlineMs }: Pod): number | undefined {
  return startedMs && deadlineMs !== undefined ? startedMs + deadlineMs : undefined;
}
