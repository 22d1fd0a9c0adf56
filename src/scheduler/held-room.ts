// The view's holds as a cycle goes on. They bear on some turns and not on others, and end when their holder is placed.
import type { Step } from "../kernel/question.js";
import type { Session } from "../kernel/session.js";
import type { Pod } from "../model/pod.js";
import { priorityOf, type Work } from "../model/queue.js";
import type { Hold } from "../state/holds.js";
import type { ClusterView } from "../state/view.js";
import type { Quotas } from "./quotas.js";

const NO_STEPS: readonly Step[] = [];

export class HeldRoom {
  /** Told of the totals that a node loses to a nominated pod, or with a sign of 1 gets back. */
  private onChange: ((node: number, amounts: readonly number[], sign: 1 | -1) => void) | undefined;
  private readonly open: Set<Hold>;
  /** The holds whose pods count against their quota and, if they are nominated, against their node. */
  private readonly charged = new Set<Hold>();
  private steps: Step[] = [];

  constructor(
    private readonly view: ClusterView,
    private readonly session: Session,
    private readonly quotas: Quotas,
  ) {
    this.open = new Set(view.holds.all);
  }

  get isEmpty(): boolean {
    return this.view.holds.isEmpty;
  }

  isHeldFor(work: Work): boolean {
    return this.view.holds.of(work).length > 0;
  }

  isOpen(hold: Hold): boolean {
    return this.open.has(hold);
  }

  /**
   * Others who have evicted for themselves count as placed. A nominated pod does so only against its priority or lower,
   * and a seat against all work but that which `evicts` and may preempt it. A moved pod's seat counts once the pod has left.
   */
  advanceTo(work: Work, evicts = false): void {
    if (this.open.size === 0) return;
    const own = new Set(this.view.holds.of(work));
    for (const hold of this.open) {
      const counts =
        !own.has(hold) &&
        (hold.purpose === "seats"
          ? !(evicts && this.yieldsTo(hold, work))
          : hold.purpose === "moves"
            ? ![...hold.evictions.keys()].some((key) => this.view.occupants.get(key))
            : hold.purpose === "preemption" && (!hold.isNomination || hold.priority >= priorityOf(work)));
      if (counts !== this.charged.has(hold)) this.charge(hold, counts ? 1 : -1);
    }
  }

  /** The pods that have been evicted for others, and are still there. */
  leaving(): Pod[] {
    const keys = [...this.charged].flatMap(({ evictions }) => [...evictions.keys()]);
    return [...new Set(keys)].flatMap((key) => this.view.occupants.get(key)?.pod ?? []);
  }

  /** For work that has been placed. */
  end(work: Work): void {
    for (const hold of this.view.holds.of(work))
      if (this.open.delete(hold)) this.steps.push(this.session.lift(hold.holder));
  }

  /** What the kernel has to be told before the next turn. */
  takeSteps(): readonly Step[] {
    return this.steps.length === 0 ? NO_STEPS : this.steps.splice(0);
  }

  /** Tells `onChange` of the room that is kept now, and of every change from now on. */
  follow(onChange: NonNullable<HeldRoom["onChange"]>): void {
    this.onChange = onChange;
    for (const hold of this.charged) for (const [node, amounts] of this.requestsOf(hold)) onChange(node, amounts, -1);
  }

  /** Seats give way to a higher priority of their own queue, or where neither is in any. */
  private yieldsTo({ priority, seats }: Hold, work: Work): boolean {
    const [{ quotas }, [seat]] = [this, seats.values()];
    const accountOf = (pod: Pod): unknown =>
      quotas.membershipOf(pod)?.branch ?? (quotas.covers(pod.namespace) ? pod.namespace : undefined);
    return priority < priorityOf(work) && !!seat && accountOf(seat.pod) === accountOf(work.first);
  }

  private charge(hold: Hold, sign: 1 | -1): void {
    this.charged[sign > 0 ? "add" : "delete"](hold);
    this.quotas.charge(
      [...hold.seats.values()].map(({ pod }) => pod),
      sign,
    );
    for (const [node, amounts] of this.requestsOf(hold)) {
      this.steps.push(this.session.vacate(node, { totals: amounts.map((amount) => -sign * amount) }));
      this.onChange?.(node, amounts, sign > 0 ? -1 : 1);
    }
  }

  private requestsOf({ seats, isNomination }: Hold): (readonly [node: number, amounts: readonly number[]])[] {
    const { encoded } = this.session;
    return [...(isNomination ? seats.values() : [])].flatMap(({ pod, node }) => {
      const index = encoded.indexOf(node);
      return index === undefined ? [] : [[index, encoded.footprintOf(pod.shape)] as const];
    });
  }
}
