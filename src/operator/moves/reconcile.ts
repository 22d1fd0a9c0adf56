// Carries out one plan of moves at a time. The service says what is next; that is stored, and only then done.
import { isDeepStrictEqual } from "node:util";
import { type Action, BARRIER, type EventSpec, evict, recordEvent, requeue } from "../../controller/actions.js";
import { referenceTo } from "../../kube/objects.js";
import { type ApiPod, POD } from "../../kube/pods.js";
import {
  MAX_LIVE_MOVES,
  type MovablePod,
  type MoveAdvice,
  type MovePlan,
  type MoveRequest,
  type MovingParty,
  type PlannedPod,
} from "../../model/move-plan.js";
import { type Owner, requeuedMs, suspend } from "../eviction/owners.js";
import { PAUSE_FACTOR } from "../placement/calls.js";
import type { PlanObject } from "../placement/plans.js";
import { type Begun, type Journal, store } from "./journal.js";
import type { MoveSettings } from "./settings.js";

const HOUR_MS = 3_600_000;
const [POLL_MS, IDLE_POLL_MS, MAX_POLL_MS] = [1000, 5000, 10_000];
/** A replacement that cannot have its seat waits only this long before it may go anywhere. */
const STUCK_MS = 30_000;
/** Older advice may rest on a budget or a gang that has changed. */
const FRESH_MS = 15_000;

export type Call =
  | { readonly type: "ask"; readonly request: MoveRequest }
  /** The advice has been used. */
  | { readonly type: "pause"; readonly ms: number }
  | { readonly type: "stopped"; readonly party: MovingParty; readonly subject: string }
  | { readonly type: "ended"; readonly plan: MovePlan; readonly isDone: boolean; readonly message: string };

export interface Memory {
  answer?: { readonly advice: MoveAdvice; readonly request: MoveRequest; readonly atMs: number } | undefined;
  lastMessage?: string;
  /** How long the last call took. Set once this leader of the service has been called. */
  costMs?: number;
  askAtMs?: number;
  stuckSinceMs?: number | undefined;
  /** The service is known to hold nothing for moves. */
  isReleased?: boolean;
}

export interface Observed {
  readonly journal: Journal;
  readonly object: PlanObject | undefined;
  readonly memory: Readonly<Memory>;
  readonly isConnected: boolean;
  readonly nowMs: number;
  readonly namespace: string;
  readonly settings: MoveSettings;
  readonly podOf: (planned: PlannedPod) => ApiPod | undefined;
  readonly ownerOf: (pod: ApiPod) => Owner | undefined;
  /** Among these pods, or else among all. */
  readonly offers: (among?: readonly ApiPod[]) => MovablePod[];
  /** The UIDs of the pods that have waited long enough. */
  readonly overdue: () => string[];
}

export function reconcile(observed: Observed): Action<Call>[] {
  const { journal, memory, nowMs, settings } = observed;
  const { plan } = journal;
  const { answer, askAtMs = 0, stuckSinceMs = Infinity } = memory;
  const isFresh = answer && nowMs - answer.atMs < FRESH_MS && isDeepStrictEqual(answer.request.plan, plan);
  const advice = isFresh ? answer.advice : undefined;
  if (plan && advice && !advice.plan) return end(observed, plan, advice.verdict === "done", advice.message);
  if (plan && nowMs > Math.min(journal.sinceMs + settings.timeoutMs, stuckSinceMs + STUCK_MS))
    return end(observed, plan, false, `It made no progress. ${memory.lastMessage ?? ""}`.trim());
  if (advice?.plan && !isDeepStrictEqual(advice.plan, plan))
    return [write(observed, withPlan(observed, advice.plan, answer?.request.movable ?? [])), pause(0)];
  if (advice) {
    const parties = advice.verdict === "go" ? (plan?.parties.filter(({ begun }) => begun) ?? []) : [];
    // The pause comes first, so that advice is used once even if a write fails.
    const pauseMs = Math.min(MAX_POLL_MS, PAUSE_FACTOR * (memory.costMs ?? 0));
    const polled = [pause(Math.max(pauseMs, plan ? POLL_MS : IDLE_POLL_MS)), requeue(POLL_MS)];
    return [...polled, ...parties.flatMap((party) => stop(observed, party, plan?.subject ?? ""))];
  }
  if (nowMs < askAtMs || !observed.isConnected) return [requeue(Math.max(askAtMs - nowMs, 0) || POLL_MS)];
  if (!plan) return whileIdle(observed);
  const movable = observed.offers(plan.parties.flatMap(({ pods }) => pods.flatMap((pod) => observed.podOf(pod) ?? [])));
  return [requeue(POLL_MS), ask({ plan, movable, waiting: [], maxMoves: 0, maxInFlight: settings.maxInFlight })];
}

function whileIdle(observed: Observed): Action<Call>[] {
  const { journal, memory, nowMs, settings } = observed;
  const { maxInFlight, maxPerHour, restMs, timeoutMs } = settings;
  // A pod may be stopped up to a timeout after its move was begun.
  const within = (ms: number): Begun[] => journal.history.filter(({ atMs }) => nowMs - atMs < ms + timeoutMs);
  const history = within(Math.max(HOUR_MS, restMs));
  if (history.length === 0 && observed.object) return [write(observed, { ...journal, history })];
  const none = { plan: undefined, movable: [], waiting: [], maxMoves: 0, maxInFlight };
  if (!memory.isReleased) return [ask(none)];
  const maxMoves = Math.min(MAX_LIVE_MOVES, maxPerHour - within(HOUR_MS).length);
  const waiting = maxMoves > 0 ? observed.overdue() : [];
  const resting = new Set(restMs > 0 ? within(restMs).map(({ workload }) => workload) : []);
  const movable = waiting.length > 0 ? observed.offers().filter(({ workload }) => !resting.has(workload)) : [];
  return movable.length > 0 ? [ask({ ...none, movable, waiting, maxMoves })] : [requeue(IDLE_POLL_MS)];
}

/** Progress is a new plan, a party that has gone from it, or a pod whose move is begun for the first time. */
function withPlan({ journal, nowMs, settings }: Observed, plan: MovePlan, movable: readonly MovablePod[]): Journal {
  const begun = new Set(plan.parties.flatMap((party) => (party.begun ? party.pods.map(({ uid }) => uid) : [])));
  const recent = new Set(journal.history.flatMap(({ uid, atMs }) => (atMs >= journal.sinceMs ? uid : [])));
  const hasProgressed =
    plan.parties.length !== journal.plan?.parties.length || [...begun].some((uid) => !recent.has(uid));
  if (!hasProgressed) return { ...journal, plan };
  const keptMs = Math.max(HOUR_MS, settings.restMs) + settings.timeoutMs;
  const history = [
    ...journal.history.filter(({ uid, atMs }) => !begun.has(uid) && nowMs - atMs < keptMs),
    ...movable.flatMap(({ uid, workload }) => (begun.has(uid) ? { uid, workload, atMs: nowMs } : [])),
  ];
  return { plan, sinceMs: nowMs, history };
}

/** The eviction controller resumes a suspended workload once its pods are gone, whatever becomes of the plan. */
function stop({ podOf, ownerOf, offers, nowMs }: Observed, party: MovingParty, subject: string): Action<Call>[] {
  const pods = party.pods.flatMap((planned) => podOf(planned) ?? []);
  const [[first], offered] = [pods, offers(pods)];
  const isIntact = offered.length === party.pods.length && Math.max(1, offered[0]?.suspends ?? 0) === offered.length;
  const owner = first && ownerOf(first);
  if (!first || !isIntact || (owner && requeuedMs(owner) !== undefined)) return [];
  const events = party.pods.flatMap((planned) => {
    const [pod, note] = [podOf(planned), `Moved from ${planned.from} to ${planned.to}, to make room for ${subject}.`];
    return pod ? recordEvent(eventOn(pod, "Normal", "Moved", note)) : [];
  });
  return [owner ? suspend(owner, nowMs) : evict(POD, first), call({ type: "stopped", party, subject }), ...events];
}

function end(observed: Observed, plan: MovePlan, isDone: boolean, message: string): Action<Call>[] {
  const [pod] = isDone ? [] : plan.pods.flatMap((planned) => observed.podOf(planned) ?? []);
  const note = `The moves for ${plan.subject} were given up. ${message}`;
  return [
    write(observed, { ...observed.journal, plan: undefined }),
    BARRIER,
    ...(pod ? [recordEvent(eventOn(pod, "Warning", "MovesAbandoned", note))] : []),
    call({ type: "ended", plan, isDone, message }),
  ];
}

function eventOn(pod: ApiPod, type: EventSpec["type"], reason: string, note: string): EventSpec {
  return { regarding: referenceTo(POD, pod), type, reason, action: "Move", note };
}

const call = (made: Call): Action<Call> => ({ type: "call", call: made });
const ask = (request: MoveRequest): Action<Call> => call({ type: "ask", request });
const pause = (ms: number): Action<Call> => call({ type: "pause", ms });
const write = ({ object, namespace }: Observed, journal: Journal): Action<Call> => store(journal, object, namespace);
