// Which running pods a plan may take from their nodes, and with whom.
import { isTiedToNode, whyUnmovable } from "../../formats/core/movable.js";
import { nodeKind } from "../../formats/core/node.js";
import { type Member, podKind } from "../../formats/core/pod.js";
import { getOrCreate, groupBy, lazy } from "../../model/collections.js";
import { type Gang, membersOf } from "../../model/gang.js";
import { isPending, type Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import type { DisruptionBudget } from "../../model/quota.js";
import { type Population, populationOf } from "../../state/population.js";
import type { ClusterView } from "../../state/view.js";
import { Budgets } from "../room/terms.js";
import { replacementIn } from "./draft.js";

export const OVER_BUDGET = "a PodDisruptionBudget does not allow it";

/** Running pods that go together. */
export interface Party {
  readonly pods: readonly Pod[];
  readonly gang: Gang | undefined;
  /** Why they cannot go. */
  readonly obstacle: string | undefined;
}

export function podsIn(parties: readonly Party[]): Pod[] {
  return parties.flatMap(({ pods }) => pods);
}

export interface Rules {
  /** Pods that are `moved` go with their gangs and need new places. Those that have `ended` do neither. */
  readonly fate: "moved" | "ended";
  /** A further reason for a pod to stay. */
  readonly keeps?: ((pod: Pod) => string | undefined) | undefined;
}

export class Residents {
  readonly population: Population;
  readonly budgets: () => Budgets;
  private readonly parties = new Map<Pod | Gang, Party>();
  private readonly running = new Map<Gang, readonly Pod[]>();
  private readonly replacements = new Map<Pod, Pod>();
  /** The running members of the waiting work, which is started around them. */
  private anchors = new Set<string>();

  constructor(
    private readonly view: ClusterView,
    readonly rules: Rules,
  ) {
    const population = (this.population = populationOf(view, []));
    this.budgets = lazy(() => new Budgets({ encoded: view.nodes.encodedFor(new Set()), population }));
  }

  makingRoomFor(work: Work | undefined): void {
    const running = work?.gang ? membersOf(work.gang.root).filter((pod) => !isPending(pod)) : [];
    if (running.length + this.anchors.size > 0) this.parties.clear();
    this.anchors = new Set(running.map(({ id }) => id));
  }

  partyOf(pod: Pod): Party {
    const gang = this.rules.fate === "moved" && !pod.terminating ? this.population.gangOf(pod) : undefined;
    return getOrCreate(this.parties, gang ?? pod, () => {
      const pods = gang ? this.runningIn(gang) : [pod];
      return { pods, gang, obstacle: this.obstacleTo(pods) };
    });
  }

  runningIn(gang: Gang): readonly Pod[] {
    return getOrCreate(this.running, gang, () => membersOf(gang.root).filter((member) => !isPending(member)));
  }

  replacementOf(pod: Pod): Pod {
    return getOrCreate(this.replacements, pod, () => replacementIn(this.view, pod));
  }

  /** For each of the pods, the budgets that select it. */
  budgetsOf(pods: readonly Pod[]): DisruptionBudget[] {
    return this.rules.fate === "moved" ? pods.flatMap((pod) => this.budgets().selecting(pod)) : [];
  }

  isWithinBudgets(pods: readonly Pod[]): boolean {
    const charged = this.budgetsOf(pods);
    const byBudget = charged.length > 0 ? [...groupBy(charged, (budget) => budget)] : [];
    return byBudget.every(([budget, { length }]) => length <= this.budgets().leftOf(budget));
  }

  /** Counts the pods' going against their disruption budgets, for the plans that follow. */
  spend(pods: readonly Pod[]): void {
    this.budgets().spend(pods, 1);
    this.forget();
  }

  /** For when the reasons to keep pods have changed. */
  forget(): void {
    if (this.parties.size > 0) this.parties.clear();
  }

  private obstacleTo(pods: readonly Pod[]): string | undefined {
    for (const pod of pods) {
      const reason = this.whyItStays(pod);
      if (reason !== undefined)
        return pods.length > 1 ? `its gang moves whole, and ${pod.id} cannot: ${reason}` : reason;
    }
    return this.isWithinBudgets(pods) ? undefined : OVER_BUDGET;
  }

  private whyItStays(pod: Pod): string | undefined {
    const { view, rules } = this;
    if (this.population.isSpared(pod)) return "it has only just been placed";
    if (this.anchors.has(pod.id)) return "its gang is waiting for more members";
    if (rules.fate === "ended") return isTiedToNode(pod) ? "it belongs to its node" : rules.keeps?.(pod);
    if (!view.objects.all(nodeKind).has(pod.nodeName ?? "")) return "its node is not in the input";
    return whyUnmovable(pod as Member, view.objects.all(podKind).get(pod.id), view.now()) ?? rules.keeps?.(pod);
  }
}
