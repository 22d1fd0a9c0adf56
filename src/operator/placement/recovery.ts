// What is done when a plan cannot be carried out.
import { remove, report } from "../../controller/actions.js";
import { conditionOf, controllerOf } from "../../kube/objects.js";
import { doom, warning } from "./disruption.js";
import { CONFIG_MAP, type PlannedSeat, storePlan } from "./plans.js";
import { isUnschedulable, pinOf } from "./pods.js";
import { inFlight, isOverdue, nodeFault, occupantOf, reservedSeats } from "./seats.js";
import { call, type Observed, remember, type Step } from "./state.js";

const AVOID_MS = 600_000;
/** For the service's cache to catch up with what broke the plan. */
const REPLAN_PAUSE_MS = 100;

/** A pin is permanent, so a pod whose node will not take it has to be made again. */
export function giveUpOnPins(observed: Observed): Step[] {
  const { memory, nowMs } = observed;
  const isLate = isOverdue(observed);
  const stuck = inFlight(observed, "pinned").flatMap((pod) => {
    const node = pinOf(pod.raw) ?? "";
    const fault = nodeFault(pod, node, observed);
    const verdict =
      isLate &&
      isUnschedulable(pod) &&
      `its scheduler refuses ${node}: ${conditionOf(pod.raw, "PodScheduled")?.message}`;
    const cause = fault ?? verdict;
    return cause
      ? { pod, isOwned: !!controllerOf(pod.raw), note: `The pod is pinned, but ${cause}`, avoid: fault ? [] : [node] }
      : [];
  });
  if (stuck.length === 0) return [];
  const nodes = stuck.flatMap(({ avoid }) => avoid);
  const earlier = memory.avoided && nowMs < memory.avoided.untilMs ? memory.avoided.nodes : [];
  const bare = stuck.filter(({ isOwned }) => !isOwned);
  return [
    remember({
      abandoned: [...(memory.abandoned ?? []), ...bare.map(({ pod }) => pod.uid)],
      ...(nodes.length > 0 && { avoided: { nodes: [...new Set([...earlier, ...nodes])], untilMs: nowMs + AVOID_MS } }),
    }),
    ...stuck.map(({ pod, isOwned, note }) =>
      isOwned
        ? doom(pod.raw, "PinUnusable", `${note}. It is deleted, for its controller to replace.`, nowMs)
        : report(warning(pod.raw, "PinUnusable", `${note}. It has no controller, so delete it and create it again.`)),
    ),
  ];
}

/** Gives back the seats of the pods that are still gated, so that they are placed again beside the others. */
export function voidBrokenPlan(observed: Observed): Step[] {
  const { answer, plan, planObject, settings, nowMs } = observed;
  const reserved = reservedSeats(observed);
  const reservedUids = new Set(reserved.map(({ uid }) => uid));
  const isLate = isOverdue(observed);
  const isSound = (seat: PlannedSeat): boolean => {
    const pod = occupantOf(seat, observed);
    if (pod?.stage !== "gated") return pod !== undefined;
    return !isLate && !nodeFault(pod, seat.node, observed) && (!answer?.reasserts || reservedUids.has(seat.uid));
  };
  const seats = [...(plan?.seats ?? []), ...reserved];
  if (seats.every(isSound)) return [];

  const isGiven = (seat: PlannedSeat): boolean => (occupantOf(seat, observed)?.stage ?? "gated") !== "gated";
  const reservations = [
    ...new Set([...(plan?.reservations ?? []), ...(answer?.reservations.map(({ id }) => id) ?? [])]),
  ];
  const given = plan?.seats.filter(isGiven) ?? [];
  const steps = [
    call({
      type: "release",
      reservations,
      unbound: [...new Set(seats.flatMap((seat) => (isGiven(seat) ? [] : seat.pod)))],
    }),
    remember({ answer: undefined, stranded: undefined, sinceMs: nowMs, askAtMs: nowMs + REPLAN_PAUSE_MS }),
  ];
  if (!plan || !planObject) return steps;
  const rest = { ...plan, seats: given, broken: true };
  return [
    ...steps,
    given.length > 0 ? storePlan(rest, planObject, settings.namespace) : remove(CONFIG_MAP, planObject),
  ];
}

/** A gang whose plan broke has until its deadline to be completed. */
export function undoStranded(observed: Observed): Step[] {
  const { plan, planObject, memory, nowMs } = observed;
  if (!plan?.broken || !planObject || !isOverdue(observed)) return [];
  const members = plan.seats.flatMap((seat) => occupantOf(seat, observed) ?? []);
  const [witness] = members;
  if (!witness || members.some(({ stage }) => stage !== "bound")) return [];
  if (!memory.stranded) return [call({ type: "check", witness })];

  const stranded = memory.stranded.flatMap((seat) => occupantOf(seat, observed) ?? []);
  const note = "Too few of its gang could be bound in time";
  const owned = stranded.filter(({ raw }) => controllerOf(raw));
  return [
    ...owned.map(({ raw }) =>
      doom(raw, "GangPartlyBound", `${note}. It is deleted, for its controller to replace.`, nowMs),
    ),
    remember({ stranded: undefined }),
    ...stranded.flatMap(({ raw }) =>
      controllerOf(raw)
        ? []
        : report(warning(raw, "GangPartlyBound", `${note}. It has no controller, so it is left running.`)),
    ),
    remove(CONFIG_MAP, planObject),
  ];
}
