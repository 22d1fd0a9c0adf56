// What is done when a plan cannot be carried out.
import { remove, recordEvent } from "../../controller/actions.js";
import { conditionOf, controllerOf } from "../../kube/objects.js";
import { markForDeletion, warning } from "./disruption.js";
import { CONFIG_MAP, type PlannedSeat, storePlan } from "./plans.js";
import { isUnschedulable, pinOf } from "./pods.js";
import { inFlight, isOverdue, nodeProblem, podOfSeat, reservedSeats } from "./seats.js";
import { call, type Observed, setState, type Step } from "./state.js";

const AVOID_MS = 600_000;
/** The pause lets the service's cache catch up with what broke the plan. */
const REPLAN_PAUSE_MS = 100;

/** A pin is permanent, so a pod whose node will not take it has to be made again. */
export function replaceStuckPods(observed: Observed): Step[] {
  const { state, nowMs } = observed;
  const isLate = isOverdue(observed);
  const stuck = inFlight(observed, "pinned").flatMap((pod) => {
    const node = pinOf(pod.raw) ?? "";
    const problem = nodeProblem(pod, node, observed);
    const verdict =
      isLate &&
      isUnschedulable(pod) &&
      `its scheduler refuses ${node}: ${conditionOf(pod.raw, "PodScheduled")?.message}`;
    const cause = problem ?? verdict;
    return cause
      ? { pod, isOwned: !!controllerOf(pod.raw), note: `The pod is pinned, but ${cause}`, avoid: problem ? [] : [node] }
      : [];
  });
  if (stuck.length === 0) return [];
  const nodes = stuck.flatMap(({ avoid }) => avoid);
  const earlier = state.avoided && nowMs < state.avoided.untilMs ? state.avoided.nodes : [];
  const bare = stuck.filter(({ isOwned }) => !isOwned);
  return [
    setState({
      abandoned: [...(state.abandoned ?? []), ...bare.map(({ pod }) => pod.uid)],
      ...(nodes.length > 0 && { avoided: { nodes: [...new Set([...earlier, ...nodes])], untilMs: nowMs + AVOID_MS } }),
    }),
    ...stuck.map(({ pod, isOwned, note }) =>
      isOwned
        ? markForDeletion(pod.raw, "PinUnusable", `${note}. It is deleted, for its controller to replace.`, nowMs)
        : recordEvent(
            warning(pod.raw, "PinUnusable", `${note}. It has no controller, so delete it and create it again.`),
          ),
    ),
  ];
}

/** Gives back the seats of the pods that are still gated, so that they are placed again beside the others. */
export function releaseBrokenPlan(observed: Observed): Step[] {
  const { answer, plan, planObject, settings, nowMs } = observed;
  const reserved = reservedSeats(observed);
  const reservedUids = new Set(reserved.map(({ uid }) => uid));
  const isLate = isOverdue(observed);
  const isValid = (seat: PlannedSeat): boolean => {
    const pod = podOfSeat(seat, observed);
    if (pod?.stage !== "gated") return pod !== undefined;
    return !isLate && !nodeProblem(pod, seat.node, observed) && (!answer?.reasserts || reservedUids.has(seat.uid));
  };
  const seats = [...(plan?.seats ?? []), ...reserved];
  if (seats.every(isValid)) return [];

  const isUngated = (seat: PlannedSeat): boolean => (podOfSeat(seat, observed)?.stage ?? "gated") !== "gated";
  const reservations = [
    ...new Set([...(plan?.reservations ?? []), ...(answer?.reservations.map(({ id }) => id) ?? [])]),
  ];
  const ungated = plan?.seats.filter(isUngated) ?? [];
  const steps = [
    call({
      type: "release",
      reservations,
      unbound: [...new Set(seats.flatMap((seat) => (isUngated(seat) ? [] : seat.pod)))],
    }),
    setState({ answer: undefined, stranded: undefined, sinceMs: nowMs, askAtMs: nowMs + REPLAN_PAUSE_MS }),
  ];
  if (!plan || !planObject) return steps;
  const rest = { ...plan, seats: ungated, broken: true };
  return [
    ...steps,
    ungated.length > 0 ? storePlan(rest, planObject, settings.namespace) : remove(CONFIG_MAP, planObject),
  ];
}

/** A gang whose plan broke has until its deadline to be completed. */
export function deleteStranded(observed: Observed): Step[] {
  const { plan, planObject, state, nowMs } = observed;
  if (!plan?.broken || !planObject || !isOverdue(observed)) return [];
  const members = plan.seats.flatMap((seat) => podOfSeat(seat, observed) ?? []);
  const [member] = members;
  if (!member || members.some(({ stage }) => stage !== "bound")) return [];
  if (!state.stranded) return [call({ type: "check", member })];
  if (state.undecided) return [setState({ stranded: undefined, sinceMs: nowMs })];

  const stranded = state.stranded.flatMap((seat) => podOfSeat(seat, observed) ?? []);
  const note = "Too few of its gang could be bound in time";
  const owned = stranded.filter(({ raw }) => controllerOf(raw));
  return [
    ...owned.map(({ raw }) =>
      markForDeletion(raw, "GangPartlyBound", `${note}. It is deleted, for its controller to replace.`, nowMs),
    ),
    setState({ stranded: undefined }),
    ...stranded.flatMap(({ raw }) =>
      controllerOf(raw)
        ? []
        : recordEvent(warning(raw, "GangPartlyBound", `${note}. It has no controller, so it is left running.`)),
    ),
    remove(CONFIG_MAP, planObject),
  ];
}
