// Takes a gang from gated to bound: reserve, store the plan, allocate its claims, confirm, and then pin and ungate each pod.
import { isDeepStrictEqual } from "node:util";
import { patch, remove, requeue } from "../../controller/actions.js";
import { OWN_GATE } from "../../formats/core/pod.js";
import type { Seat } from "../../generated/topofit/v1/service.js";
import { POD, withoutGate } from "../../kube/pods.js";
import { allocate } from "./allocations.js";
import { CONFIG_MAP, type Plan, type PlanObject, storePlan } from "./plans.js";
import { narrowedAffinity, pinOf, type PodView } from "./pods.js";
import { replaceStuckPods, deleteStranded, releaseBrokenPlan } from "./recovery.js";
import { inFlight, podOfSeat, reservedSeats } from "./seats.js";
import { call, type Observed, setState, type Step } from "./state.js";
import { evictForWaiting, explainWaiting } from "./waiting.js";

/** A plan's ConfigMap has room for this many pods, if a pod's id and its node's name together have under 190 characters. */
export const MAX_PODS_AT_ONCE = 4000;
/** The nodes are checked again between batches. */
const UNGATING_BATCH = 128;
const POLL_MS = 250;
const SETTLE_POLL_MS = 130;
const RENEW_MS = 20_000;
/** Asking keeps a waiting gang's holds alive, and covers changes that are no news. */
const RESYNC_MS = 60_000;

export function reconcile(observed: Observed): Step[] {
  const { plan, state, nowMs, isConnected } = observed;
  const isUnderWay = plan !== undefined || inFlight(observed, "pinned").length + reservedSeats(observed).length > 0;
  if (isUnderWay && state.sinceMs === undefined) return [setState({ sinceMs: nowMs })];
  if (!isUnderWay && state.sinceMs !== undefined) return [setState({ sinceMs: undefined })];

  const steps = isConnected
    ? [replaceStuckPods, releaseBrokenPlan, executePlan, finish, deleteStranded, place, evictForWaiting]
    : [];
  const timers: Step[] = isUnderWay && isConnected ? [requeue(POLL_MS)] : [];
  for (const step of [...steps, explainWaiting, forget]) {
    const actions = step(observed);
    if (actions.some(({ type }) => type !== "requeue")) return actions;
    timers.push(...actions);
  }
  return timers;
}

function executePlan(observed: Observed): Step[] {
  const { answer, state, nowMs, plan, planObject, settings, podNamed } = observed;
  const seats = reservedSeats(observed).flatMap((seat) => {
    const pod = podOfSeat(seat, observed);
    return pod && pod.stage !== "bound" ? { seat, pod } : [];
  });
  if (!answer || seats.length === 0) return [];
  const desired = planFor(observed);
  if (desired && !isDeepStrictEqual(desired, plan)) return [storePlan(desired, planObject, settings.namespace)];

  const isConfirmed = state.confirmedMs !== undefined && nowMs < state.confirmedMs + RENEW_MS;
  const hasArrived = (id: string): boolean => {
    const pod = podNamed(id);
    return !pod || pod.stage === "ignored" || pod.raw.status?.startTime !== undefined;
  };
  const free = seats.filter(({ seat, pod }) => pod.stage === "gated" && seat.bindAfter.every(hasArrived));
  const unbound = new Set(seats.map(({ seat }) => seat));
  const reservations = answer.reservations.map((own) => ({
    ...own,
    seats: own.seats.filter((seat) => unbound.has(seat)),
  }));
  const withAllocations = !!observed.claimNamed && seats.some(({ seat }) => seat.allocations.length > 0);
  const confirm = call({
    type: "confirm",
    reservations: reservations.filter(({ seats }) => seats.length > 0),
    withAllocations,
  });
  if (withAllocations && !isConfirmed) {
    // The call comes first, since it fails if the devices have been taken meanwhile.
    const [writes, pauseMs] = [allocate(seats, observed), (state.unsettledMs ?? -Infinity) + SETTLE_POLL_MS - nowMs];
    return writes.length > 0 || pauseMs <= 0 ? [confirm, ...writes] : [requeue(pauseMs)];
  }
  return [
    ...(isConfirmed ? [] : [confirm]),
    ...free.slice(0, UNGATING_BATCH).map(({ seat, pod }) => ungate(pod, seat)),
  ];
}

/** Returns the plan to store. A single pod needs none, since one pod's patch cannot stop halfway. */
function planFor(observed: Observed): Plan | undefined {
  const { key, answer, plan } = observed;
  const gangs = answer?.reservations.filter(({ gang }) => gang !== undefined) ?? [];
  const seats = gangs.flatMap((gang) => gang.seats.map(({ pod, uid, node }) => ({ pod, uid, node })));
  if (!seats.some((seat) => podOfSeat(seat, observed)?.stage === "gated") || (seats.length === 1 && !plan))
    return undefined;
  const timeoutMs = Math.max(...gangs.map((gang) => gang.timeoutMs ?? 0));
  const uids = new Set(seats.map(({ uid }) => uid));
  const earlier = plan?.seats.filter(({ uid }) => !uids.has(uid)) ?? [];
  // One bound member is enough to tell later that the gang has started.
  const boundSeat = earlier.find((seat) => podOfSeat(seat, observed)?.stage === "bound");
  const kept = earlier.filter((seat) => seat === boundSeat || podOfSeat(seat, observed)?.stage === "pinned");
  return { key, reservations: gangs.map(({ id }) => id), seats: [...kept, ...seats], timeoutMs, broken: false };
}

/** A pod is pinned and ungated in one patch, since a pin can never be changed and a gate never put back. */
function ungate({ raw }: PodView, { node, annotations }: Seat): Step {
  const spec = { ...withoutGate(raw, OWN_GATE), affinity: narrowedAffinity(raw, "In", [node]) };
  return patch(POD, raw, { metadata: { annotations }, spec });
}

function finish(observed: Observed): Step[] {
  const { plan, planObject, answer } = observed;
  const isBound = (seat: Pick<Seat, "pod" | "uid">): boolean => podOfSeat(seat, observed)?.stage === "bound";
  if (planObject && plan && !plan.broken && plan.seats.every(isBound)) return closePlan(plan, planObject, observed);
  const seats = reservedSeats(observed);
  return answer && seats.length > 0 && seats.every(isBound)
    ? [setState({ answer: { ...answer, reservations: [] } })]
    : [];
}

/** A service that had not yet seen a member go may have counted it, and so have refused a pod that the minimum needs. */
function closePlan(plan: Plan, planObject: PlanObject, observed: Observed): Step[] {
  const { answer, state, settings } = observed;
  const member = plan.seats.map((seat) => podOfSeat(seat, observed)).at(-1);
  const isAnyRefused = inFlight(observed, "gated").some(({ id }) => answer?.unplaced.has(id));
  if (!isAnyRefused || !member) return [remove(CONFIG_MAP, planObject)];
  if (!state.stranded) return [call({ type: "check", member })];
  return [
    state.stranded.length > 0 || state.undecided
      ? storePlan({ ...plan, broken: true }, planObject, settings.namespace)
      : remove(CONFIG_MAP, planObject),
    setState({ stranded: undefined }),
  ];
}

function place(observed: Observed): Step[] {
  const { answer, plan, state, nowMs } = observed;
  if (reservedSeats(observed).some((seat) => podOfSeat(seat, observed)?.stage === "gated")) return [];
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
  const dueMs = isCurrent && answer.news === (state.news ?? 0) ? answer.atMs + RESYNC_MS : (state.askAtMs ?? 0);
  if (nowMs < dueMs) return [requeue(dueMs - nowMs)];
  const pins = pods.flatMap((pod) => {
    const node = pod.stage === "pinned" ? pinOf(pod.raw) : planned.get(pod.uid);
    return node === undefined ? [] : [[pod.id, node] as const];
  });
  return [call({ type: "place", pods, pins: Object.fromEntries(pins), reasserts })];
}

function forget({ pods, plan, state, nowMs }: Observed): Step[] {
  if (pods.length > 0 || plan || state.sinceMs !== undefined || Object.keys(state).length === 0) return [];
  // The replacements may be a while in coming.
  const leftMs = (state.avoided?.untilMs ?? 0) - nowMs;
  return [leftMs > 0 ? requeue(leftMs) : call({ type: "forget" })];
}
