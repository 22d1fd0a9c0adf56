// Who may be evicted for whom.
import { getOrCreate, groupBy, lazy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import type { Amounts } from "../../model/quantity.js";
import { priorityOf, type Work } from "../../model/queue.js";
import type { DisruptionBudget } from "../../model/quota.js";
import { matches } from "../../model/selector.js";
import { usageOf } from "../../model/shape.js";
import { type Population, populationOf } from "../../state/population.js";
import type { ClusterView } from "../../state/view.js";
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

  constructor({ encoded, population }: Occupancy) {
    this.byNamespace = groupBy(population.budgets(), ({ namespace }) => namespace);
    this.bound = lazy(() =>
      groupBy(
        encoded.nodes.flatMap(({ name }) => population.podsOn(name)).filter((pod) => !population.isSpared(pod)),
        ({ namespace }) => namespace,
      ),
    );
  }

  /** Returns whether every budget that it touched still holds. */
  spend(pods: readonly Pod[], sign: 1 | -1): boolean {
    let holds = true;
    for (const pod of this.byNamespace.size > 0 ? pods : []) {
      for (const budget of this.byNamespace.get(pod.namespace) ?? []) {
        const selects = (other: Pod): boolean => !other.terminating && matches(budget.selector, other.labels);
        if (!selects(pod)) continue;
        const selected = (): number => this.bound().get(pod.namespace)?.filter(selects).length ?? 0;
        const left = getOrCreate(this.left, budget, () => budget.allowance(selected)) - sign;
        this.left.set(budget, left);
        holds &&= left >= 0;
      }
    }
    return holds;
  }
}

/** False if it is plain, without a look at any node, that nobody may be evicted for this minimum of some work. */
export function isPromising(minimum: Work, quotas: Quotas, population: Population): boolean {
  return (
    minimum.pending.every(({ preempts }) => preempts) &&
    (reclaims(minimum, quotas) || population.lowestPriority() < priorityOf(minimum))
  );
}

export function mayEvictFor(view: ClusterView, work: Work): boolean {
  const minimum = minimumOf(work);
  return minimum !== undefined && isPromising(minimum, Quotas.in(view), populationOf(view, [work]));
}

function reclaims({ first: { namespace }, pending }: Work, quotas: Quotas): boolean {
  return quotas.covers(namespace) && quotas.isWithinMin(namespace, requestOf(pending));
}

/**
 * Work within its quota's min takes back what other quotas have borrowed, at any priority. Work beyond it takes from
 * lower priorities of its own namespace, and work without a quota from lower priorities that have none.
 */
export class PreemptionTerms implements Terms {
  private readonly namespace: string;
  private readonly priority: number;
  private readonly request: Amounts;
  private readonly hasQuota: boolean;
  private readonly reclaims: boolean;

  constructor(
    private readonly work: Work,
    private readonly quotas: Quotas,
    private readonly budgets: () => Budgets,
  ) {
    this.namespace = work.first.namespace;
    this.priority = priorityOf(work);
    this.request = requestOf(work.pending);
    this.hasQuota = quotas.covers(this.namespace);
    this.reclaims = reclaims(work, quotas);
  }

  mayTake({ pod, gang, priority }: Resident): boolean {
    if (pod.terminating) return true;
    if (gang && gang.id === this.work.gang?.id) return false;
    if (this.reclaims) return pod.namespace !== this.namespace && this.quotas.borrows(pod);
    const isPeer = this.hasQuota ? pod.namespace === this.namespace : !this.quotas.covers(pod.namespace);
    return isPeer && priority < this.priority;
  }

  take(chosen: Resident, pods: readonly Pod[]): boolean {
    if (!this.mayTake(chosen)) return false;
    this.quotas.charge(pods, -1);
    if (this.budgets().spend(pods, 1)) return true;
    this.giveBack(pods);
    return false;
  }

  giveBack(pods: readonly Pod[]): void {
    this.quotas.charge(pods, 1);
    this.budgets().spend(pods, -1);
  }

  unmet(): ((pod: Pod) => boolean) | undefined {
    const [short] = this.quotas.shortfalls(this.namespace, this.request);
    if (!short) return undefined;
    const counts = (namespace: string): boolean =>
      short.limit === "max" ? namespace === this.namespace : this.quotas.covers(namespace);
    return ({ namespace, shape }) => counts(namespace) && (usageOf(shape).get(short.resource) ?? 0) > 0;
  }
}
