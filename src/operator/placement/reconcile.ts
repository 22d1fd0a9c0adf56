// Takes a gang from gated to bound: reserve, store the plan, confirm, and then pin and ungate each pod.
import { isDeepStrictEqual } from "node:util";
import { patch, remove, requeue } from "../../controller/actions.js";
import { OWN_GATE } from "../../formats/core/pod.js";
import type { Seat } from "../../generated/topofit/v1/service.js";
import { POD, withoutGate } from "../../kube/pods.js";
import { isDoomed } from "./disruption.js";
import { CONFIG_MAP, type Plan, type PlanObject, storePlan } from "./plans.js";
import { narrowedAffinity, pinOf, type PodView } from "./pods.js";
import { giveUpOnPins, undoStranded, voidBrokenPlan } from "./recovery.js";
import { inFlight, occupantOf, reservedSeats } from "./seats.js";
import { call, type Observed, remember, type Step } from "./state.js";
import { evictForWaiting, explainWaiting } from "./waiting.js";

/** A plan's ConfigMap holds this many, if a pod's id and its node's name together have under 190 characters. */
export const MAX_PODS_AT_ONCE = 4000;
/** The nodes are checked again between batches. */
const UNGATING_BATCH = 128;
const POLL_MS = 250;
const RENEW_MS = 20_000;
/** Asking keeps a waiting gang's holds alive, and covers changes that are no news. */
const REASK_MS = 60_000;

export function reconcile(observed: Observed): Step[] {
  const { pods, plan, memory, nowMs, isConnected } = observed;
  const doomed = pods.filter(({ raw }) => isDoomed(raw));
  if (doomed.length > 0) return doomed.map(({ raw }) => remove(POD, raw));
  const isUnderWay = plan !== undefined || inFlight(observed, "pinned").length + reservedSeats(observed).length > 0;
  if (isUnderWay && memory.sinceMs === undefined) return [remember({ sinceMs: nowMs })];
  if (!isUnderWay && memory.sinceMs !== undefined) return [remember({ sinceMs: undefined })];

  const steps = isConnected ? [giveUpOnPins, voidBrokenPlan, carryOut, finish, undoStranded, ask, evictForWaiting] : [];
  const timers: Step[] = isUnderWay && isConnected ? [requeue(POLL_MS)] : [];
  for (const step of [...steps, explainWaiting, forget]) {
    const actions = step(observed);
    if (actions.some(({ type }) => type !== "requeue")) return actions;
    timers.push(...actions);
  }
  return timers;
}

function carryOut(observed: Observed): Step[] {
  const { answer, memory, nowMs, plan, planObject, settings, podNamed } = observed;
  const seats = reservedSeats(observed).flatMap((seat) => {
    const pod = occupantOf(seat, observed);
    return pod && pod.stage !== "bound" ? { seat, pod } : [];
  });
  if (!answer || seats.length === 0) return [];
  const wanted = planFor(observed);
  if (wanted && !isDeepStrictEqual(wanted, plan)) return [storePlan(wanted, planObject, settings.namespace)];

  const isConfirmed = memory.confirmedMs !== undefined && nowMs < memory.confirmedMs + RENEW_MS;
  const hasArrived = (id: string): boolean => {
    const pod = podNamed(id);
    return !pod || pod.stage === "away" || pod.raw.status?.startTime !== undefined;
  };
  const free = seats.filter(({ seat, pod }) => pod.stage === "gated" && seat.bindAfter.every(hasArrived));
  const unbound = new Set(seats.map(({ seat }) => seat));
  const reservations = answer.reservations.map((own) => ({
    ...own,
    seats: own.seats.filter((seat) => unbound.has(seat)),
  }));
  return [
    ...(isConfirmed
      ? []
      : [call({ type: "confirm", reservations: reservations.filter(({ seats }) => seats.length > 0) })]),
    ...free.slice(0, UNGATING_BATCH).map(({ seat, pod }) => ungate(pod, seat)),
  ];
}

/** Undefined if nothing needs storing: one pod's patch cannot stop halfway. */
function planFor(observed: Observed): Plan | undefined {
  const { key, answer, plan } = observed;
  const gangs = answer?.reservations.filter(({ gang }) => gang !== undefined) ?? [];
  const seats = gangs.flatMap((gang) => gang.seats.map(({ pod, uid, node }) => ({ pod, uid, node })));
  if (!seats.some((seat) => occupantOf(seat, observed)?.stage === "gated") || (seats.length === 1 && !plan))
    return undefined;
  const timeoutMs = Math.max(...gangs.map((gang) => gang.timeoutMs ?? 0));
  const uids = new Set(seats.map(({ uid }) => uid));
  const earlier = plan?.seats.filter(({ uid }) => !uids.has(uid)) ?? [];
  // One bound member is enough to tell later that the gang has started.
  const witness = earlier.find((seat) => occupantOf(seat, observed)?.stage === "bound");
  const kept = earlier.filter((seat) => seat === witness || occupantOf(seat, observed)?.stage === "pinned");
  return { key, reservations: gangs.map(({ id }) => id), seats: [...kept, ...seats], timeoutMs, broken: false };
}

/** In one patch, since a pin can never be changed and a gate never put back. */
function ungate({ raw }: PodView, { node, annotations }: Seat): Step {
  const spec = { ...withoutGate(raw, OWN_GATE), affinity: narrowedAffinity(raw, "In", [node]) };
  return patch(POD, raw, { metadata: { annotations }, spec });
}

function finish(observed: Observed): Step[] {
  const { plan, planObject, answer } = observed;
  const isBound = (seat: Pick<Seat, "pod" | "uid">): boolean => occupantOf(seat, observed)?.stage === "bound";
  if (planObject && plan && !plan.broken && plan.seats.every(isBound)) return retire(plan, planObject, observed);
  const seats = reservedSeats(observed);
  return answer && seats.length > 0 && seats.every(isBound)
    ? [remember({ answer: { ...answer, reservations: [] } })]
    : [];
}

/** A service that had not yet seen a member go may have counted it, and so have refused a pod that the minimum needs. */
function retire(plan: Plan, planObject: PlanObject, observed: Observed): Step[] {
  const { answer, memory, settings } = observed;
  const witness = plan.seats.map((seat) => occupantOf(seat, observed)).at(-1);
  const isAnyRefused = inFlight(observed, "gated").some(({ id }) => answer?.unplaced.has(id));
  if (!isAnyRefused || !witness) return [remove(CONFIG_MAP, planObject)];
  if (!memory.stranded) return [call({ type: "check", witness })];
  return [
    memory.stranded.length > 0
      ? storePlan({ ...plan, broken: true }, planObject, settings.namespace)
      : remove(CONFIG_MAP, planObject),
    remember({ stranded: undefined }),
  ];
}

function ask(observed: Observed): Step[] {
  const { answer, plan, memory, nowMs } = observed;
  if (reservedSeats(observed).some((seat) => occupantOf(seat, observed)?.stage === "gated")) return [];
  const pinned = inFlight(observed, "pinned");
  const planned = new Map(answer ? [] : plan?.seats.map(({ uid, node }) => [uid, node]));
  const waiting = inFlight(observed, "gated");
  const reasserts = waiting.some(({ uid }) => planned.has(uid));
  // A new leader first takes only requests whose pods are all pinned.
  const gated = reasserts ? waiting.filter(({ uid }) => planned.has(uid)) : !answer && pinned.length > 0 ? [] : waiting;
  const pods = [...pinned, ...gated].slice(0, MAX_PODS_AT_ONCE);
  if (pods.length === 0) return [];

  const isCurrent =
    answer && pods.every(({ uid }) => answer.asked.has(uid)) && gated.every(({ id }) => answer.unplaced.has(id));
  if (isCurrent && gated.length === 0) return [];
  const dueMs = isCurrent && answer.news === (memory.news ?? 0) ? answer.atMs + REASK_MS : (memory.askAtMs ?? 0);
  if (nowMs < dueMs) return [requeue(dueMs - nowMs)];
  const pins = pods.flatMap((pod) => {
    const node = pod.stage === "pinned" ? pinOf(pod.raw) : planned.get(pod.uid);
    return node === undefined ? [] : [[pod.id, node] as const];
  });
  return [call({ type: "ask", pods, pins: Object.fromEntries(pins), reasserts })];
}

function forget({ pods, plan, memory, nowMs }: Observed): Step[] {
  if (pods.length > 0 || plan || memory.sinceMs !== undefined || Object.keys(memory).length === 0) return [];
  // The replacements may be a while in coming.
  const leftMs = (memory.avoided?.untilMs ?? 0) - nowMs;
  return [leftMs > 0 ? requeue(leftMs) : call({ type: "forget" })];
}
