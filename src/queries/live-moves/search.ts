// Finds a plan that can be carried out on a live cluster, for the first waiting work that has one.
import { type Member, podKind } from "../../formats/core/pod.js";
import type { MoveAdvice, MovePlan, MoveRequest, PlannedPod } from "../../model/move-plan.js";
import type { Pod } from "../../model/pod.js";
import { nameOf, priorityOf, type Work } from "../../model/queue.js";
import { count } from "../../model/words.js";
import { MOVE_BUDGET, Mover } from "../../scheduler/moves/mover.js";
import { sequence } from "../../scheduler/moves/sequence.js";
import { minimumOf } from "../../scheduler/quotas.js";
import { holdsAgainst } from "../../state/closures.js";
import { nodesOf } from "../../state/holds.js";
import { keyOf } from "../../state/occupants.js";
import { kinOf } from "../../state/replacements.js";
import { isWaiting } from "../../state/waiting.js";
import { inTurnOrder } from "../place.js";
import { advice, type Scene } from "./scene.js";

/** For one call. The client rests the work that had no plan, so the next call gets further. */
const MAX_SEARCHES = 4;
/** How often a search is made again without a party that could not be put in order. */
const MAX_ROUNDS = 4;

export async function searchMoves(scene: Scene, { waiting, maxMoves }: MoveRequest): Promise<MoveAdvice> {
  const [{ view }, wanted] = [scene, new Set(waiting)];
  const objects = [...view.objects.all(podKind).values()].filter(
    (object) => wanted.has(object.meta.uid ?? "") && isWaiting(object) && !view.occupants.get(keyOf(object)),
  );
  const uids = new Map(objects.map(({ meta }) => [meta.id, meta.uid ?? ""]));
  const fruitless: string[] = [];
  let searches = 0;
  for (const work of await inTurnOrder(view, scene.queueOf(objects), scene.solver)) {
    const minimum = (await lacksRoom(scene, work)) ? minimumOf(work) : undefined;
    if (minimum && ++searches > MAX_SEARCHES) break;
    const plan = minimum && (await planFor(scene, minimum, maxMoves, uids));
    if (plan) {
      const moves = count(plan.parties.flatMap(({ pods }) => pods).length, "move");
      return { ...advice("wait", `${plan.subject} starts after ${moves}.`, plan), fruitless };
    }
    for (const { id, isLate } of work.pending) if (!isLate) fruitless.push(uids.get(id) ?? "");
  }
  return { ...advice("none", "No moves would let waiting work start."), fruitless };
}

/** Work that has evicted for itself, or that only awaits a report, is about to get room. */
async function lacksRoom(scene: Scene, work: Work): Promise<boolean> {
  if (scene.view.holds.of(work).some(({ purpose }) => purpose === "preemption" || purpose === "settling")) return false;
  const { placements = [], unplaced = [] } = (await scene.outcomeOf(work)) ?? {};
  return placements.length === 0 && unplaced.some(({ code }) => code === "cannot-fit" || code === "gave-up");
}

async function planFor(
  scene: Scene,
  work: Work,
  mostMoves: number,
  uids: ReadonlyMap<string, string>,
): Promise<MovePlan | undefined> {
  const { view, residents, solver, barred } = scene;
  // The plan's holds will take the place of the nodes that drain for it.
  view.apply({ type: "end-holds", holds: view.holds.of(work).filter(({ purpose }) => purpose === "draining") });
  const closed = new Set(holdsAgainst(view, work).flatMap((hold) => (hold.isNomination ? [] : nodesOf(hold))));
  const mover = new Mover(view, residents, solver);
  barred.clear();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    residents.forget();
    const { plan } = await mover.plan({ work, closed }, { mostMoves, steps: MOVE_BUDGET });
    if (!plan?.turn || plan.leaving.length === 0) return undefined;
    const placements = [plan.turn, ...plan.arrivals].flatMap(({ outcome }) => outcome.placements);
    const nodes = new Map(placements.map(({ pod, node }) => [pod, node]));
    const parties = [...new Set(plan.leaving.map((pod) => residents.partyOf(pod)))];
    const { order, stuck, isSound } = await sequence(view, residents, solver, { work, parties, nodes });
    for (const pod of stuck[0]?.pods ?? []) barred.add(pod);
    if (!isSound) continue;
    const planned = ({ id, nodeName = "", shape }: Pod, uid: string): PlannedPod => ({
      pod: id,
      uid,
      from: nodeName,
      to: nodes.get(id) ?? "",
      requests: Object.fromEntries(shape.requests),
    });
    return {
      subject: nameOf(work),
      priority: priorityOf(work),
      pods: work.pending.map((pod) => planned(pod, pod.isLate ? "" : (uids.get(pod.id) ?? ""))),
      parties: order.map(({ pods }) => ({
        pods: pods.map((pod) => planned(pod, scene.uidOf(pod))),
        kin: [...new Set(pods.flatMap((pod) => kinOf(pod as Member, pods.length > 1)))],
        priority: Math.max(...pods.map(({ priority }) => priority)),
        begun: false,
      })),
      newestMs: 0,
      newest: [],
    };
  }
  return undefined;
}
