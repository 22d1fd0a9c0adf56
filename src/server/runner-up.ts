// Where placed work would have gone without the domain that it got. That takes a second plan, made after the answer.
import { setImmediate as yieldToOthers } from "node:timers/promises";
import type { Solver } from "../kernel/pool.js";
import type { Work } from "../model/queue.js";
import type { GangSummary, Placement } from "../model/results.js";
import { whereabouts } from "../model/whereabouts.js";
import { domainsOf } from "../queries/domains.js";
import { Cycle } from "../scheduler/cycle.js";
import type { Turn } from "../scheduler/turn.js";
import type { ClusterView } from "../state/view.js";

/** Second plans may take this share of the time, and save up so much of it. A burst of placements goes without. */
const [SHARE, MAX_CREDIT_MS] = [0.02, 500];
const [MAX_WAITING, STEP_LIMIT] = [32, 20_000];

/** What one gang or lone pod was given. */
export interface Choice {
  readonly placements: readonly Placement[];
  readonly gang: GangSummary | undefined;
}

export interface Where {
  readonly where: string;
  readonly score?: number | undefined;
}

export function whereOf({ placements, gang }: Choice): Where {
  return gang ? { where: whereabouts(gang.domains), score: gang.score } : { where: `node ${placements[0]?.node}` };
}

export class RunnersUp {
  private creditMs = MAX_CREDIT_MS;
  private countedMs: number;
  private waiting = 0;
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly view: ClusterView,
    private readonly solver: Solver,
    private readonly now: () => number = () => performance.now(),
  ) {
    this.countedMs = now();
  }

  /** Null if nothing else has room for as many pods, and undefined if that was not found out. */
  async find(work: Work, choice: Choice): Promise<Where | null | undefined> {
    // The pods that have just been reserved would draw or repel their own copies.
    const isTied = work.pending.some(
      ({ shape: { podRules } }) => podRules?.affinity.length || podRules?.spreads.length,
    );
    if (isTied || this.waiting >= MAX_WAITING || !this.hasCredit()) return undefined;
    this.waiting++;
    const found = this.last.then(async () => {
      await yieldToOthers();
      if (!this.hasCredit()) return undefined;
      const startMs = this.now();
      return this.plan(work, choice).finally(() => (this.creditMs -= this.now() - startMs));
    });
    this.last = found.catch(() => {}).finally(() => this.waiting--);
    return found;
  }

  private hasCredit(): boolean {
    const nowMs = this.now();
    this.creditMs = Math.min(MAX_CREDIT_MS, this.creditMs + SHARE * (nowMs - this.countedMs));
    this.countedMs = nowMs;
    return this.creditMs > 0;
  }

  private async plan(work: Work, choice: Choice): Promise<Where | null | undefined> {
    const options = { avoided: this.nodesAround(choice), isAdmitted: true, stepLimit: STEP_LIMIT };
    const [cycle, turns] = [new Cycle(this.view, [work], options), [] as Turn[]];
    if (cycle.isOneCall) await cycle.run(this.solver, (turn) => turns.push(turn));
    const outcome = turns[0]?.outcome;
    if (!outcome) return undefined;
    const { placements, gangs, unplaced } = outcome;
    if (placements.length >= choice.placements.length) return whereOf({ placements, gang: gangs[0] });
    return unplaced[0]?.code === "cannot-fit" ? null : undefined;
  }

  /** The nodes of the narrowest domain that holds all of it, or else its own. */
  private nodesAround({ placements, gang }: Choice): readonly string[] {
    const own = [...new Set(placements.map(({ node }) => node))];
    const level = own.length > 1 ? gang?.domains.findLast(({ names }) => names.length === 1)?.level : undefined;
    const domains = level === undefined ? [] : domainsOf(this.view, level).domains;
    return domains.find(({ nodes }) => nodes.includes(own[0] ?? ""))?.nodes ?? own;
  }
}
