// The work that is to be fixed, and the one test of every fix: whether the cycle then starts it, in its turn.
import type { Solver } from "../../kernel/pool.js";
import { inOrder } from "../../kernel/question.js";
import { spareFor } from "../../kernel/spare.js";
import { at, groupBy } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import { Cycle } from "../../scheduler/cycle.js";
import { Draft } from "../../scheduler/moves/draft.js";
import { minimumOf } from "../../scheduler/quotas.js";
import { domainsFor } from "../../scheduler/room/search.js";
import { placedPods, type Turn } from "../../scheduler/turn.js";
import type { Change } from "../../state/change.js";
import type { ClusterView } from "../../state/view.js";

/** A trial costs about as much as it has pods and nodes. A search for the smallest fix may spend this much on them. */
const TRIAL_BUDGET = 40_000;
const [LEAST_TRIALS, MOST_TRIALS] = [4, 400];

/** Where the work could go, for the commonest kind of its pods. */
export interface Lack {
  readonly pod: Pod;
  readonly needed: number;
  /** For each domain that it could stay within: its nodes, and how many such pods each admits. */
  readonly domains: readonly (readonly { readonly node: Node; readonly slots: number }[])[];
}

export class Subject {
  readonly trials: number;

  constructor(
    readonly view: ClusterView,
    /** The work whose turn comes before. */
    readonly ahead: readonly Work[],
    readonly work: Work,
    readonly solver: Solver,
    private readonly preempt: boolean | undefined,
  ) {
    const size = [...ahead, work].reduce(
      (sum, { pending }) => sum + pending.length,
      view.nodes.encodedFor(new Set()).nodes.length,
    );
    this.trials = Math.max(LEAST_TRIALS, Math.min(MOST_TRIALS, Math.floor(TRIAL_BUDGET / size)));
  }

  /** The turns up to that of the work, which is the last. */
  async turns(work = this.work): Promise<Turn[]> {
    const turns: Turn[] = [];
    const cycle = new Cycle(this.view, [...this.ahead, work], {
      preempt: this.preempt,
      inGivenOrder: true,
      kernel: spareFor(this.view),
    });
    await cycle.run(this.solver, (turn) => turns.push(turn));
    return turns;
  }

  async starts(work = this.work): Promise<boolean> {
    return at(await this.turns(work), this.ahead.length).outcome.placements.length > 0;
  }

  startsAfter(changes: readonly Change[]): Promise<boolean> {
    return Draft.try(this.view, (draft) => {
      draft.apply(changes);
      return this.starts();
    });
  }

  /** Gives `use` the work's minimum, on the cluster as it is once some pods have gone and the work ahead has had its turns. */
  atItsTurn<T>(gone: readonly Pod[], use: (minimum: Work) => Promise<T | undefined>): Promise<T | undefined> {
    return Draft.try(this.view, async (draft) => {
      draft.remove(gone);
      const turns = await this.turns();
      const minimum = minimumOf(at(turns.splice(-1), 0).work);
      for (const turn of turns) {
        draft.remove(turn.victims ?? []);
        for (const [pod, placement] of placedPods(turn)) draft.add(pod, placement);
      }
      return minimum && use(minimum);
    });
  }

  async lack(): Promise<Lack> {
    const minimum = minimumOf(this.work) ?? this.work;
    const kinds = [...groupBy(minimum.pending, ({ shape }) => shape).values()];
    const pods = kinds.reduce((most, kind) => (kind.length > most.length ? kind : most));
    const [pod, session] = [at(pods, 0), this.view.session([minimum])];
    const [{ nodes }, layout] = [session.encoded, session.layOut(minimum)];
    const { allowed } = session.encoded.shapeOf(pod.shape).filter;
    const slots = await session.ask(this.solver, inOrder(nodes.map((_, node) => session.slots(node, pod.shape))));
    const domains = layout.kind === "gang" ? domainsFor(layout, nodes.length) : [[...nodes.keys()]];
    return {
      pod,
      needed: pods.length,
      domains: domains.map((own) =>
        own.map((node) => ({ node: at(nodes, node), slots: allowed.has(node) ? at(slots, node) : 0 })),
      ),
    };
  }
}
