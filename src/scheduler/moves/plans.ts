// Plans that follow one another on a view, gathered into one result that holds in the order in which it is listed.
import type { Solver } from "../../kernel/pool.js";
import { spareFor } from "../../kernel/spare.js";
import type { Pod } from "../../model/pod.js";
import { nameOf, type Work } from "../../model/queue.js";
import type { MoveResult, Placement } from "../../model/results.js";
import type { Warnings } from "../../model/warnings.js";
import type { ClusterView } from "../../state/view.js";
import { zonesOf } from "../../state/zone-use.js";
import { Cycle } from "../cycle.js";
import { addTurn, emptyResult, placedPods, type Turn } from "../turn.js";
import { Draft } from "./draft.js";
import { Mover } from "./mover.js";
import type { Plan } from "./rehearsal.js";
import { Residents, type Rules } from "./residents.js";

export class Plans {
  readonly result: MoveResult = { ...emptyResult(), moves: [] };
  readonly draft: Draft;
  readonly residents: Residents;
  readonly mover: Mover;
  /** The pods that have been placed or moved, as they will run. */
  readonly arrived = new Map<string, Pod>();
  // On a node with zones, shares or devices the order of arrival matters, and later plans come partly before earlier ones.
  /** Nodes that get no more pods. */
  readonly closed = new Set<string>();
  /** Nodes that lose no more pods. */
  private readonly settled = new Set<string>();
  private hasHiddenPods = false;

  constructor(
    readonly view: ClusterView,
    private readonly solver: Solver,
    private readonly warnings: Warnings,
    keeps?: Rules["keeps"],
  ) {
    this.draft = new Draft(view);
    this.residents = new Residents(view, {
      fate: "moved",
      keeps: (pod) => {
        const reason = keeps?.(pod);
        if (reason !== undefined || !this.settled.has(pod.nodeName ?? "")) return reason;
        this.hasHiddenPods = true;
        return "an earlier plan counts on its node";
      },
    });
    this.mover = new Mover(view, this.residents, solver);
  }

  /** False once earlier plans have kept some node or pod from a search, which then proves nothing. */
  get hidesNothing(): boolean {
    return !this.hasHiddenPods && this.closed.size === 0;
  }

  /** What would become of the work now, without moves. */
  async turnsOf(queue: readonly Work[]): Promise<Turn[]> {
    const turns: Turn[] = [];
    const options = {
      warnings: this.warnings,
      avoided: [...this.closed],
      inGivenOrder: true,
      kernel: spareFor(this.view),
    };
    await new Cycle(this.view, queue, options).run(this.solver, (turn) => turns.push(turn));
    return turns;
  }

  addTurn(turn: Turn): void {
    addTurn(this.result, turn);
    for (const [pod, placement] of placedPods(turn)) this.arrive(pod, placement);
    if (turn.outcome.placements.length > 0)
      this.draft.apply([{ type: "end-holds", holds: this.view.holds.of(turn.work) }]);
  }

  add({ leaving, turn, arrivals }: Plan): void {
    const from = new Map(leaving.map(({ id, nodeName = "" }) => [id, nodeName]));
    this.residents.spend(leaving);
    const isDoubtful = this.draft.remove(leaving) > 1;
    if (turn) this.addTurn(turn);
    for (const [pod, placement] of arrivals.flatMap(placedPods)) {
      const { node: to, numa, devices } = placement;
      const details = { ...(turn && { for: nameOf(turn.work) }), ...(numa && { numa }), ...(devices && { devices }) };
      this.result.moves.push({ pod: pod.id, from: from.get(pod.id) ?? "", to, ...details });
      if (this.arrive(pod, placement)) this.closed.add(to);
    }
    for (const node of isDoubtful ? from.values() : []) if (zonesOf(this.view, node)) this.closed.add(node);
  }

  /** Returns whether the order of arrival matters to it. */
  private arrive(pod: Pod, placement: Placement): boolean {
    this.arrived.set(pod.id, this.draft.add(pod, placement));
    const isOrdered = (placement.numa ?? placement.sharedGpu ?? placement.devices) !== undefined;
    if (isOrdered) this.settled.add(placement.node);
    this.residents.forget();
    return isOrdered;
  }
}
