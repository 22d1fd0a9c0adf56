// Says what is next for a plan of moves. All progress is read from the cluster, so any leader can answer.
import { type Member, podKind, type PodObject } from "../../formats/core/pod.js";
import { toMember } from "../../formats/members.js";
import type { Solver } from "../../kernel/pool.js";
import { at } from "../../model/collections.js";
import {
  keyOfPlanned,
  type MoveAdvice,
  type MovePlan,
  type MoveRequest,
  type MovingParty,
} from "../../model/move-plan.js";
import { nameOf } from "../../model/queue.js";
import { abridge } from "../../model/words.js";
import { OVER_BUDGET, type Party } from "../../scheduler/moves/residents.js";
import { sequence } from "../../scheduler/moves/sequence.js";
import { minimumOf } from "../../scheduler/quotas.js";
import { keyOf } from "../../state/occupants.js";
import { hasLeft, isNewerThan, mayReplace, objectOf, pair } from "../../state/replacements.js";
import type { ClusterView } from "../../state/view.js";
import { isWaiting } from "../../state/waiting.js";
import { advice, Scene } from "./scene.js";
import { searchMoves } from "./search.js";

/** The view is left as it is. */
export async function advanceMoves(view: ClusterView, request: MoveRequest, solver: Solver): Promise<MoveAdvice> {
  const { plan } = request;
  if (!plan) return searchMoves(new Scene(view, request, solver), request);
  const inFlight = whileInFlight(view, plan);
  if (inFlight) return inFlight;

  // What has left has been replaced by now, or else has ended by itself.
  const rest = { ...plan, parties: plan.parties.filter(({ pods }) => !pods.every((pod) => hasLeft(view, pod))) };
  const own = plan.pods.flatMap((pod) => (pod.uid === "" ? [] : [objectOf(view, pod)]));
  if (own.some((object) => object?.nodeName !== undefined)) return advice("done", `${plan.subject} has started.`);
  const waiting = own.flatMap((object) => (object && isWaiting(object) ? object : []));
  if (waiting.length < own.length) return advice("stop", `${plan.subject} no longer waits as it did.`);
  if (waiting.some((object) => view.occupants.get(keyOf(object))))
    return advice("wait", `${plan.subject} is being bound.`, { ...plan, parties: [] });
  return nextStep(new Scene(view, request, solver), rest, waiting, request.maxInFlight);
}

/** A move is in flight from when a pod of its party is told to go until every replacement has started. */
function whileInFlight(view: ClusterView, plan: MovePlan): MoveAdvice | undefined {
  const flying = plan.parties.filter(({ begun, pods }) => begun && pods.some((pod) => hasLeft(view, pod)));
  const newcomers = new Map(kinIn(view, flying).filter(([, object]) => isNewerThan(plan, object)));
  const landed = new Set(
    [...newcomers].flatMap(([pod, { startedMs, phase }]) =>
      startedMs === undefined || phase === "refused" ? [] : pod,
    ),
  );
  for (const party of flying) {
    const pairs = pair(
      party.pods,
      [...landed].filter((pod) => mayReplace(party, pod)),
    );
    for (const pod of pairs.values()) landed.delete(pod);
    const names = abridge(
      party.pods.map(({ pod }) => pod),
      3,
    );
    if (party.pods.some((pod) => view.occupants.get(keyOfPlanned(pod))))
      return advice("wait", `Waiting for ${names} to leave.`, plan);
    if (pairs.size === party.pods.length) continue;
    // Otherwise they are refused, or do not come because their workload is gone.
    const placed = [...newcomers].filter(([pod, one]) => mayReplace(party, pod) && view.occupants.get(keyOf(one)));
    const isPlaced = placed.length >= party.pods.length && placed.some(([, one]) => one.startedMs === undefined);
    return advice(isPlaced ? "wait" : "stuck", `Waiting for what replaces ${names} to start.`, plan);
  }
  return undefined;
}

/** With nothing in flight, the rest of the plan is rehearsed again, and its next parties are begun. */
async function nextStep(scene: Scene, plan: MovePlan, waiting: PodObject[], maxInFlight: number): Promise<MoveAdvice> {
  const [{ view, residents, solver }, { subject }] = [scene, plan];
  const whole = scene.queueOf(waiting).find((one) => nameOf(one) === subject);
  const work = whole && minimumOf(whole);
  if (!work) return advice("stop", `${subject} no longer waits as it did.`);
  if ((await scene.outcomeOf(work))?.placements.length)
    return advice("wait", `${subject} fits, and has yet to start.`, { ...plan, parties: [] });

  residents.makingRoomFor(work);
  const planned = new Map<Party, MovingParty>();
  for (const moving of plan.parties) {
    const pods = moving.pods.flatMap((pod) => view.occupants.get(keyOfPlanned(pod))?.pod ?? []);
    const [party, name] = [pods[0] && residents.partyOf(pods[0]), at(moving.pods, 0).pod];
    if (party?.pods.length !== moving.pods.length || !pods.every((pod) => party.pods.includes(pod)))
      return advice("stop", `The gang of ${name} has changed.`);
    if (party.obstacle !== undefined && party.obstacle !== OVER_BUDGET)
      return advice("stop", `${name} may no longer move: ${party.obstacle}.`);
    planned.set(party, moving);
  }
  const nodes = new Map([plan, ...plan.parties].flatMap(({ pods }) => pods.map(({ pod, to }) => [pod, to] as const)));
  const { order, isSound } = await sequence(view, residents, solver, { work, parties: [...planned.keys()], nodes });
  if (!isSound) return advice("stuck", `The moves would no longer let ${subject} start.`, plan);

  const step = stepOf(scene, order, nodes, maxInFlight);
  const parties = order.flatMap((party) => {
    const moving = planned.get(party);
    return moving ? { ...moving, begun: step.includes(party) } : [];
  });
  const kin = kinIn(view, parties).map(([, { meta }]) => meta);
  const newestMs = kin.reduce((latest, { createdMs }) => Math.max(latest, createdMs), 0);
  const newest = kin.flatMap(({ uid, createdMs }) => (createdMs === newestMs ? (uid ?? []) : [])).sort();
  const next = { ...plan, parties, newestMs, newest };
  if (step.length > 0) return advice("go", `Making room for ${subject}.`, next);
  return advice("wait", `A PodDisruptionBudget does not allow moving ${order[0]?.pods[0]?.id}.`, next);
}

/** The first parties, as far as none needs the room of another. Any of them may then be refused its eviction. */
function stepOf(scene: Scene, order: readonly Party[], nodes: ReadonlyMap<string, string>, most: number): Party[] {
  const step: Party[] = [];
  for (const party of order) {
    const before = step.flatMap(({ pods }) => pods);
    const [pods, vacated] = [[...before, ...party.pods], new Set(before.map(({ nodeName }) => nodeName))];
    if (pods.length > most || party.pods.some(({ id }) => vacated.has(nodes.get(id)))) break;
    // The Eviction API judges budgets for itself, but a suspension goes around them.
    const suspends = pods.some((pod) => scene.offerOf(pod)?.suspends);
    if (suspends && !scene.residents.isWithinBudgets(pods)) break;
    step.push(party);
  }
  return step;
}

/** All pods of the gangs and owners of the begun parties, but for those that are being deleted. */
function kinIn(view: ClusterView, parties: readonly MovingParty[]): (readonly [Member, PodObject])[] {
  const [context, begun] = [view.context(), parties.filter((party) => party.begun)];
  const namespaces = new Set(begun.flatMap(({ pods }) => pods.map(({ pod }) => pod.slice(0, pod.indexOf("/")))));
  return [...(namespaces.size > 0 ? view.objects.all(podKind).values() : [])].flatMap((object) => {
    if (!namespaces.has(object.meta.namespace) || object.meta.terminating) return [];
    const pod = toMember(object, object.meta, 0, context);
    return begun.some((party) => mayReplace(party, pod)) ? [[pod, object] as const] : [];
  });
}
