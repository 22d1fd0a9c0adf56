// Where the work on some nodes would go, and what would have no place.
import { nodeKind } from "../formats/core/node.js";
import type { Solver } from "../kernel/pool.js";
import { compareText } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import { GPU } from "../model/quantity.js";
import type { Work } from "../model/queue.js";
import type { MoveResult, Unplaced } from "../model/results.js";
import type { Labels } from "../model/selector.js";
import { usageOf } from "../model/shape.js";
import type { Warnings } from "../model/warnings.js";
import { MOVE_BUDGET } from "../scheduler/moves/mover.js";
import { Plans } from "../scheduler/moves/plans.js";
import { type Plan, Rehearsal } from "../scheduler/moves/rehearsal.js";
import { type Party, podsIn } from "../scheduler/moves/residents.js";
import { put } from "../state/change.js";
import type { ClusterView } from "../state/view.js";
import { select } from "../state/what-if.js";
import { domainsOf, partiesOn } from "./domains.js";

export interface DrainSettings {
  /** Names of nodes, or labels that select them. */
  readonly nodes?: readonly (string | Labels)[] | undefined;
  /** A level. Its domains, or those that have any of `nodes`, are ranked, and the cheapest is drained. */
  readonly cheapest?: string | undefined;
}

export interface DrainCost {
  readonly name: string;
  readonly nodes: number;
  /** The pods that would restart elsewhere, and their GPUs. */
  readonly moves: number;
  readonly gpus: number;
  /** The pods that may not move, or would have no place. */
  readonly stuck: number;
}

/** `unplaced` also has the running pods that may not move, or would have no place. */
export interface DrainResult extends MoveResult {
  readonly drained: readonly string[];
  /** How many of `unplaced` are running pods. They come first. */
  readonly stuck: number;
  /** For `cheapest`, cheapest first. */
  readonly ranking?: { readonly level: string; readonly domains: readonly DrainCost[] };
}

interface Evacuation {
  readonly plan: Plan;
  readonly stuck: readonly Unplaced[];
}

export async function drain(
  view: ClusterView,
  queue: readonly Work[],
  { nodes: targets = [], cheapest }: DrainSettings,
  solver: Solver,
  warnings: Warnings,
): Promise<DrainResult> {
  if (targets.length === 0 && cheapest === undefined)
    throw new InputError("name the nodes to drain, or a level for --cheapest");
  const [plans, all] = [new Plans(view, solver, warnings), view.nodes.all()];
  let nodes = new Set(targets.flatMap((target) => select(all, target)).map(({ name }) => name));
  let ranking: DrainResult["ranking"];
  if (cheapest !== undefined) {
    const { level, domains } = domainsOf(view, cheapest);
    const costs: DrainCost[] = [];
    for (const { name, nodes: own } of domains) {
      if (targets.length > 0 && !own.some((node) => nodes.has(node))) continue;
      const { plan, stuck } = await evacuate(plans, new Set(own), solver, 0);
      const gpus = plan.leaving.reduce((sum, { shape }) => sum + (usageOf(shape).get(GPU) ?? 0), 0);
      costs.push({ name, nodes: own.length, moves: plan.leaving.length, gpus, stuck: stuck.length });
    }
    costs.sort((a, b) => a.stuck - b.stuck || a.moves - b.moves || a.gpus - b.gpus || compareText(a.name, b.name));
    ranking = { level, domains: costs };
    nodes = new Set(domains.find(({ name }) => name === costs[0]?.name)?.nodes);
  }
  const { plan, stuck } = await evacuate(plans, nodes, solver, MOVE_BUDGET);
  plans.add(plan);
  for (const node of [...nodes].flatMap((name) => view.objects.all(nodeKind).get(name) ?? [])) {
    view.apply(put(nodeKind, node.name, { ...node, cordoned: true }));
    plans.closed.add(node.name);
  }
  for (const turn of await plans.turnsOf(queue)) plans.addTurn(turn);
  const { result } = plans;
  const unplaced = [...stuck, ...result.unplaced];
  return {
    ...result,
    unplaced,
    drained: [...nodes],
    stuck: stuck.length,
    ...(ranking && { ranking }),
    warnings: warnings.list(),
  };
}

/** Only the pods on these nodes move, with their gangs. `steps` are for packing them jointly, if one by one some are left over. */
async function evacuate(
  { view, residents, mover }: Plans,
  closed: Set<string>,
  solver: Solver,
  steps: number,
): Promise<Evacuation> {
  const stuck: Unplaced[] = [];
  let parties: Party[] = [];
  for (const party of partiesOn(view, residents, closed)) {
    const isAllowed = party.obstacle === undefined && residents.budgets().spend(party.pods, 1);
    if (party.obstacle === undefined && !isAllowed) residents.budgets().spend(party.pods, -1);
    if (isAllowed) parties.push(party);
    const why = party.obstacle ?? "a PodDisruptionBudget allows no more until others have moved";
    for (const { id: pod, nodeName = "" } of isAllowed ? [] : party.pods)
      if (closed.has(nodeName)) stuck.push({ pod, code: "unsupported", message: `It may not be moved: ${why}.` });
  }
  residents.budgets().spend(podsIn(parties), -1);
  const rehearsal = new Rehearsal(view, residents, solver, closed);
  for (let isFirst = true; ; isFirst = false) {
    const { plan, refused } = await rehearsal.check({ work: undefined, parties, nodes: new Map() });
    const limits = { mostMoves: podsIn(parties).length, steps };
    const found =
      plan ?? (isFirst && steps > 0 ? (await mover.plan({ leaving: parties, closed }, limits)).plan : undefined);
    if (found) return { plan: found, stuck };
    // A gang that has no place stays where it is, so the others cannot count on the room that it has elsewhere.
    const lost = new Set(refused.map(({ pod }) => pod));
    parties = parties.filter(({ pods }) => !pods.some(({ id }) => lost.has(id)));
    for (const refusal of refused) stuck.push(refusal);
  }
}
