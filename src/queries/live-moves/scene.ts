// What the search for a live plan and its later checks have in common.
import { hasOptedIn } from "../../formats/core/movable.js";
import type { Member, PodObject } from "../../formats/core/pod.js";
import { groupPods } from "../../formats/grouping.js";
import { toMember } from "../../formats/members.js";
import type { Solver } from "../../kernel/pool.js";
import type { MovablePod, MoveAdvice, MovePlan, MoveRequest } from "../../model/move-plan.js";
import type { Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import { Cycle } from "../../scheduler/cycle.js";
import { Residents } from "../../scheduler/moves/residents.js";
import { hasRunFor } from "../../scheduler/queues/reclaim.js";
import type { Turn } from "../../scheduler/turn.js";
import { queueIn } from "../../state/backlog.js";
import { contestedBy } from "../../state/holds.js";
import { uidIn } from "../../state/occupants.js";
import type { ClusterView } from "../../state/view.js";

export function advice(verdict: MoveAdvice["verdict"], message: string, plan?: MovePlan): MoveAdvice {
  return { verdict, message, plan, fruitless: [] };
}

/** A fork of the view, without the room that is held for moves. */
export class Scene {
  readonly view: ClusterView;
  readonly residents: Residents;
  /** Pods that a search is not to move again. */
  readonly barred = new Set<Pod>();
  private readonly movable: ReadonlyMap<string, MovablePod>;

  constructor(
    original: ClusterView,
    private readonly request: MoveRequest,
    readonly solver: Solver,
  ) {
    const view = (this.view = original.fork());
    view.apply({ type: "end-holds", holds: view.holds.all.filter(({ purpose }) => purpose === "moves") });
    this.movable = new Map(request.movable.map((pod) => [pod.uid, pod]));
    this.residents = new Residents(view, { fate: "moved", keeps: (pod) => this.whyItStays(pod as Member) });
  }

  /** The work of these waiting pods, as a client would submit it. */
  queueOf(objects: readonly PodObject[]): Work[] {
    const [{ view }, context] = [this, this.view.context()];
    const members = objects.map((object) => toMember(object, object.meta, 0, context));
    const { gangs, ungrouped } = groupPods([...view.occupants.near(members), ...members], context, []);
    return queueIn(view, ungrouped, gangs).filter(({ pending }) => pending.some(({ isLate }) => !isLate));
  }

  async outcomeOf(work: Work): Promise<Turn["outcome"] | undefined> {
    const turns: Turn[] = [];
    await new Cycle(this.view, [work]).run(this.solver, (turn) => turns.push(turn));
    return turns[0]?.outcome;
  }

  uidOf(pod: Pod): string {
    return uidIn(this.view.occupants.on(pod.nodeName ?? "").find((occupant) => occupant.pod === pod)?.key ?? "");
  }

  /** Undefined for a pod that the client has not offered. */
  offerOf(pod: Pod): MovablePod | undefined {
    return this.movable.get(this.uidOf(pod));
  }

  private whyItStays(pod: Member): string | undefined {
    const offer = hasOptedIn(pod) && !this.barred.has(pod) ? this.offerOf(pod) : undefined;
    if (!offer) return "it is not offered for a move";
    if (!hasRunFor(pod, this.minRuntimeOf(pod), this.view.now())) return "it is within its queue's minimum runtime";
    if (offer.ungated && !contestedBy(pod.shape).some((name) => pod.shape.requests.get(name)))
      return "its replacement could not be steered";
    const gang = this.residents.population.gangOf(pod);
    const party = gang ? this.residents.runningIn(gang) : [pod];
    if (party.length > this.request.maxInFlight) return "more pods would be in flight than are allowed";
    const isWhole =
      party.length === Math.max(1, offer.suspends) && this.offerOf(party[0] ?? pod)?.workload === offer.workload;
    return isWhole ? undefined : "suspending its workload would not end exactly its gang";
  }

  private minRuntimeOf(pod: Member): number {
    const { queues } = this.view;
    let branch = queues.membershipOf(pod)?.branch;
    if (!branch) return 0;
    while (branch && branch.queue.preemptAfterMs === undefined) branch = branch.parent;
    return branch?.queue.preemptAfterMs ?? queues.sharing.minRuntimeMs;
  }
}
