// Finds the fewest running pods whose going lets some work start, or some nodes be emptied. Boards propose, and a
// rehearsal decides.
import type { Solver } from "../../kernel/pool.js";
import { inOrder } from "../../kernel/question.js";
import type { Session } from "../../kernel/session.js";
import { spareFor } from "../../kernel/spare.js";
import { at, groupBy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import type { ClusterView } from "../../state/view.js";
import { Occupancy } from "../room/occupancy.js";
import { VictimSearch } from "../room/search.js";
import { ANYONE } from "../room/terms.js";
import { Trials } from "../room/trials.js";
import { NOWHERE } from "./board.js";
import { Draft } from "./draft.js";
import { type Aim, Problem, type Table } from "./problem.js";
import { propose } from "./propose.js";
import { type Plan, Rehearsal, type Script } from "./rehearsal.js";
import type { Proposal } from "./repack.js";
import { type Party, podsIn, type Residents } from "./residents.js";
import { Sites } from "./sites.js";

/** In steps of the search on boards, of which a core takes about thirty million a second. */
export const MOVE_BUDGET = 16_000_000;
/** After so many proposals that the kernel refuses, the board is taken to miss what matters. */
const MAX_PROPOSALS = 6;
/** More pods than this leave their nodes only as the cycle places them, one after another. */
const MAX_REPACKED = 2000;

export interface Limits {
  readonly mostMoves: number;
  readonly steps: number;
}

export interface Found {
  readonly plan: Plan | undefined;
  /** No plan has fewer moves. It is above the limit, or infinite, where none exists. */
  readonly lowerBound: number;
  /** For work that no moves can help, since too little of this is free in all. */
  readonly shortResource?: string | undefined;
}

export class Mover {
  constructor(
    private readonly view: ClusterView,
    readonly residents: Residents,
    private readonly solver: Solver,
  ) {}

  /** The view is left as it is. */
  async plan(aim: Aim, { mostMoves, steps }: Limits): Promise<Found> {
    const { view, residents } = this;
    const { work, closed } = aim;
    residents.makingRoomFor(work);
    const rehearsal = new Rehearsal(view, residents, this.solver, closed);
    const leaving = podsIn(aim.leaving ?? []).length;
    if (!work) {
      const { plan } = await rehearsal.check({ work, parties: aim.leaving ?? [], nodes: new Map() });
      if (plan ?? leaving > MAX_REPACKED) return { plan, lowerBound: leaving };
    }
    const session = view.session(work ? [work] : []);
    const sites = new Sites(view, session.encoded, work?.pending ?? []);
    const problem = new Problem(session, sites, residents, aim);
    const { shortResource } = problem;
    if (sites.isSound && (shortResource !== undefined || problem.domains.length === 0))
      return { plan: undefined, lowerBound: Infinity, shortResource };

    let [plan, bound, isFaithful] = [undefined as Plan | undefined, 1, true];
    for (let round = 0; round < MAX_PROPOSALS && !plan; round++) {
      const proposed = propose(problem, mostMoves, round === 0 ? steps : steps / MAX_PROPOSALS);
      if (round === 0 && sites.isSound) bound = Math.max(1, proposed.bound);
      if (!proposed.best) break;
      const { table, proposal } = proposed.best;
      const script = this.scriptOf(table, proposal, work, session);
      const checked = await rehearsal.check(script);
      const refused = new Set(checked.refused.map(({ pod }) => pod));
      [plan, isFaithful] = [checked.plan, isFaithful && checked.plan !== undefined];
      for (const pod of plan ? [] : await this.culprits(table, script, refused))
        problem.bar(pod, session.encoded.indexOf(script.nodes.get(pod.id)) ?? NOWHERE);
    }
    if (work && (!isFaithful || !sites.isSound)) {
      const most = plan ? plan.leaving.length - 1 : mostMoves;
      const parties = bound <= most ? this.inTheWay(work, closed) : undefined;
      const isFewer = parties && podsIn(parties).length <= most;
      if (isFewer) plan = (await rehearsal.check({ work, parties, nodes: new Map() })).plan ?? plan;
    }
    if (bound > sites.all.reduce((sum, { pods }) => sum + pods.length, 0)) bound = Infinity;
    return { plan, lowerBound: Math.min(bound, plan?.leaving.length ?? Infinity) };
  }

  /** Pods arrive in order of their zones, since a kubelet gives each the lowest that has room. */
  private scriptOf(
    { board, nodes, pods }: Table,
    { binOf }: Proposal,
    work: Work | undefined,
    { encoded }: Session,
  ): Script {
    const zoneOf = (item: number): number => at(binOf, item) - board.nodeOf.indexOf(board.nodeOf[at(binOf, item)] ?? 0);
    const moved = board.units
      .filter(({ items }) => items.some((item) => binOf[item] !== at(board.items, item).home))
      .sort((a, b) => b.items.length - a.items.length || zoneOf(at(a.items, 0)) - zoneOf(at(b.items, 0)));
    const placed = [...board.items.keys()]
      .filter((item) => !at(board.items, item).unit)
      .concat(moved.flatMap(({ items }) => items));
    const nameOf = (item: number): string => at(encoded.nodes, at(nodes, at(board.nodeOf, at(binOf, item)))).name;
    return {
      work,
      parties: moved.map(({ items }) => this.residents.partyOf(at(pods, at(items, 0)))),
      nodes: new Map(placed.flatMap((item) => (binOf[item] === NOWHERE ? [] : [[at(pods, item).id, nameOf(item)]]))),
    };
  }

  /** A gang is refused whole, so its members are asked for one by one. If each fits by itself, one takes the blame. */
  private async culprits({ pods }: Table, script: Script, refused: ReadonlySet<string>): Promise<Pod[]> {
    const waiting = script.work?.pending.filter(({ id }) => refused.has(id)) ?? [];
    if (waiting.length < 2) return pods.filter(({ id }) => refused.has(id));
    const { view, solver } = this;
    const lacking = await Draft.try(view, (draft) => {
      draft.remove(podsIn(script.parties));
      const session = view.session(script.work ? [script.work] : []);
      const byNode = [...groupBy(waiting, ({ id }) => script.nodes.get(id))];
      const slots = byNode.map(([node, own]) => session.slots(session.encoded.indexOf(node) ?? 0, at(own, 0).shape));
      return session
        .ask(solver, inOrder(slots))
        .then((counts) => byNode.flatMap(([, own], index) => (at(counts, index) < own.length ? own : [])));
    });
    return lacking.length > 0 ? lacking : waiting.slice(-1);
  }

  /** The search for victims knows all that the kernel does, such as devices and rules about other pods, but no chains. */
  private inTheWay(work: Work, closed: ReadonlySet<string>): Party[] | undefined {
    const { view, residents } = this;
    const session = view.session([work], undefined, [...closed]);
    const population = {
      ...residents.population,
      gangOf: (pod: Pod) => residents.partyOf(pod).gang,
      isSpared: (pod: Pod) => residents.partyOf(pod).obstacle !== undefined,
    };
    const occupancy: Occupancy = new Occupancy(
      session.encoded,
      population,
      ({ shape }) => 1 / occupancy.sizeOf(shape),
      false,
    );
    const terms = { ...ANYONE, mayTake: ({ pod }: { pod: Pod }) => !population.isSpared(pod) };
    const context = { occupancy, terms, trials: new Trials(session, occupancy, spareFor(view)) };
    const found = new VictimSearch(session, session.layOut(work), context).run(() => undefined);
    const parties = [...new Set(found?.victims.map(({ pod }) => residents.partyOf(pod)))];
    return found && residents.isWithinBudgets(podsIn(parties)) ? parties : undefined;
  }
}
