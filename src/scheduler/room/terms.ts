// Who may be evicted for whom.
import { getOrCreate, groupBy, lazy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { priorityOf, type Work } from "../../model/queue.js";
import { isWithin } from "../../model/queue-tree.js";
import type { DisruptionBudget } from "../../model/quota.js";
import { matches } from "../../model/selector.js";
import { usageOf } from "../../model/shape.js";
import { type Population, populationOf } from "../../state/population.js";
import type { ClusterView } from "../../state/view.js";
import { hasRunFor, isReclaimable, Reclaim } from "../queues/reclaim.js";
import { minimumOf, Quotas, requestOf } from "../quotas.js";
import type { Resident, Occupancy } from "./occupancy.js";
import type { Terms } from "./victims.js";

/** For finding the nodes that will drain soonest. Nobody is evicted, so no rule applies. */
export const ANYONE: Terms = { mayTake: () => true, take: () => true, giveBack() {}, unmet: () => undefined };

/** What is left of each PodDisruptionBudget. */
export class Budgets {
  private readonly byNamespace: Map<string, DisruptionBudget[]>;
  private readonly left = new Map<DisruptionBudget, number>();
  private readonly bound: () => Map<string, Pod[]>;

  constructor({ encoded, population }: Pick<Occupancy, "encoded" | "population">) {
    this.byNamespace = groupBy(population.budgets(), ({ namespace }) => namespace);
    this.bound = lazy(() =>
      groupBy(
        encoded.nodes.flatMap(({ name }) => population.podsOn(name)).filter((pod) => !population.isSpared(pod)),
        ({ namespace }) => namespace,
      ),
    );
  }

  selecting(pod: Pod): DisruptionBudget[] {
    return this.byNamespace.get(pod.namespace)?.filter((budget) => selects(budget, pod)) ?? [];
  }

  leftOf(budget: DisruptionBudget): number {
    const selected = (): number =>
      this.bound()
        .get(budget.namespace)
        ?.filter((pod) => selects(budget, pod)).length ?? 0;
    return getOrCreate(this.left, budget, () => budget.allowance(selected));
  }

  /** Returns whether every budget that it touched still holds. */
  spend(pods: readonly Pod[], sign: 1 | -1): boolean {
    let holds = true;
    for (const pod of this.byNamespace.size > 0 ? pods : []) {
      for (const budget of this.selecting(pod)) {
        const left = this.leftOf(budget) - sign;
        this.left.set(budget, left);
        holds &&= left >= 0;
      }
    }
    return holds;
  }
}

function selects({ selector }: DisruptionBudget, pod: Pod): boolean {
  return !pod.terminating && matches(selector, pod.labels);
}

/**
 * The terms to search on for this minimum of some work, in order. None if it is plain, without a look at any node,
 * that nobody may be evicted.
 */
export function termsFor(minimum: Work, quotas: Quotas, population: Population, budgets: () => Budgets): Terms[] {
  if (!minimum.pending.every(({ preempts }) => preempts) || quotas.obstacleTo(minimum) !== undefined) return [];
  const [entry, nowMs] = [quotas.judged(minimum), population.nowMs()];
  const termsOf = (mayEvict: Rule, reclaim?: Reclaim, likeness?: string): Terms =>
    new PreemptionTerms(minimum, quotas, budgets, mayEvict, reclaim, likeness);
  if (entry) {
    const reclaim = new Reclaim(minimum, entry, quotas, nowMs);
    const rounds = reclaim.rounds(population.lowestPriority());
    return rounds.map((givers) => termsOf((pod, priority) => reclaim.mayTake(pod, priority, givers), reclaim));
  }
  const { namespace } = minimum.first;
  const reclaims = quotas.covers(namespace) && quotas.isWithinMin(namespace, requestOf(minimum.pending));
  if (!reclaims && population.lowestPriority() >= priorityOf(minimum)) return [];
  const isParticular = reclaims ? quotas.borrowedBy(namespace).length > 0 : quotas.covers(namespace);
  const likeness = `${isParticular ? namespace : ""} ${reclaims ? "reclaims" : priorityOf(minimum)}`;
  return [termsOf(byNamespace(minimum, quotas, reclaims, nowMs), undefined, likeness)];
}

export function mayEvictFor(view: ClusterView, work: Work): boolean {
  const minimum = minimumOf(work);
  const unused = (): never => {
    throw new RangeError("no search was meant");
  };
  return minimum !== undefined && termsFor(minimum, Quotas.in(view), populationOf(view, [work]), unused).length > 0;
}

/** Whether the pod may be evicted. The priority is its gang's, if it has one. */
type Rule = (pod: Pod, priority: number) => boolean;

/**
 * Work within its ElasticQuota's min takes back what other quotas have borrowed, at any priority. Work beyond it takes
 * from lower priorities of its own namespace, and work without a quota from lower priorities that have none.
 */
function byNamespace(work: Work, quotas: Quotas, reclaims: boolean, nowMs: number): Rule {
  const [{ namespace }, own, { sharing }] = [work.first, priorityOf(work), quotas];
  const hasQuota = quotas.covers(namespace);
  return (pod, priority) => {
    const membership = quotas.membershipOf(pod);
    const isUnqueued = !quotas.covers(pod.namespace) && (membership?.isAdmitted ?? !membership);
    if (membership?.isPinned) return false;
    if (reclaims && isUnqueued) return !membership && isReclaimable(pod, sharing, nowMs);
    if (!isUnqueued && !hasRunFor(pod, sharing.minRuntimeMs, nowMs)) return false;
    if (reclaims) return pod.namespace !== namespace && quotas.borrows(pod);
    return (hasQuota ? pod.namespace === namespace : isUnqueued) && priority < own;
  };
}

class PreemptionTerms implements Terms {
  constructor(
    private readonly work: Work,
    private readonly quotas: Quotas,
    private readonly budgets: () => Budgets,
    private readonly mayEvict: Rule,
    private readonly reclaim: Reclaim | undefined,
    readonly likeness: string | undefined,
  ) {}

  mayTake({ pod, gang, priority }: Resident): boolean {
    return pod.terminating || (!(gang && gang.id === this.work.gang?.id) && this.mayEvict(pod, priority));
  }

  take(chosen: Resident | undefined, pods: readonly Pod[]): boolean {
    if (chosen && !this.mayTake(chosen)) return false;
    this.quotas.charge(pods, -1);
    const isBearable = !chosen || (this.reclaim?.mayHaveLost(chosen.pod) ?? true);
    if (this.budgets().spend(pods, 1) && isBearable) return true;
    this.giveBack(pods);
    return false;
  }

  giveBack(pods: readonly Pod[]): void {
    this.quotas.charge(pods, 1);
    this.budgets().spend(pods, -1);
  }

  unmet(): ((pod: Pod) => boolean) | undefined {
    const { quotas, work } = this;
    const [short] = quotas.shortfalls(work);
    if (!short) return undefined;
    const { branch, column, limit } = short;
    return (pod) => {
      if (branch.tree.source !== "elastic-quota") {
        const own = quotas.membershipOf(pod);
        return isWithin(own?.branch, branch) && (own?.demand.get(column) ?? 0) > 0;
      }
      const counts = limit === "max" ? pod.namespace === work.first.namespace : quotas.covers(pod.namespace);
      return counts && (usageOf(pod.shape).get(column) ?? 0) > 0;
    };
  }
}
