// Connects live moves to the caches and the service.
import type { Cache } from "../../controller/cache.js";
import type { Result } from "../../controller/executor.js";
import type { Manager } from "../../controller/manager.js";
import type { ApiPod } from "../../kube/pods.js";
import type { MoveAdvice, MoveRequest } from "../../model/move-plan.js";
import type { Link } from "../../wire/link.js";
import type { Owners } from "../eviction/owners.js";
import { isRetryable } from "../placement/calls.js";
import type { PlanObject } from "../placement/plans.js";
import { type Journal, journalIn, JOURNAL_NAME } from "./journal.js";
import { awaitsService, isOptedIn, offersOf } from "./offers.js";
import { type Call, type Memory, reconcile } from "./reconcile.js";
import type { MoveSettings } from "./settings.js";

const KEY = "moves";
/** Work without a plan is searched for again after as long as it had to wait at first, within these limits. */
const [LEAST_RETRY_MS, MAX_RETRY_MS] = [5000, 60_000];

export interface MoveObserver {
  readonly onMoved?: (pods: number) => void;
  readonly onEnded?: (result: "done" | "abandoned") => void;
}

interface Surroundings {
  readonly pods: Cache<ApiPod>;
  readonly plans: Cache<PlanObject>;
  readonly owners: Owners | undefined;
  readonly link: Link;
  readonly namespace: string;
}

/** Returns a test of whether the service may have yet to hear of a stored plan, and so give its room away. */
export function addMoves(
  manager: Manager,
  { pods, plans, owners, link, namespace }: Surroundings,
  settings: MoveSettings & MoveObserver,
): () => boolean {
  const { clock, log } = manager.deps;
  const podsThat = pods.index((pod) =>
    awaitsService(pod, settings) ? "wait" : pod.spec.nodeName && isOptedIn(pod) ? "may move" : undefined,
  );
  /** By the UID of a waiting pod: when a plan is wanted for it again. */
  const retryAt = new Map<string, number>();
  let memory: Memory = {};
  let unreadable: PlanObject | undefined;

  const stored = (): PlanObject | undefined => plans.get(`${namespace}/${JOURNAL_NAME}`);

  const overdue = (nowMs: number): string[] => {
    for (const [uid, atMs] of retryAt) if (atMs <= nowMs) retryAt.delete(uid);
    return podsThat("wait").flatMap(({ metadata: { uid = "", creationTimestamp = "" } }) =>
      nowMs - Date.parse(creationTimestamp) >= settings.afterMs && !retryAt.has(uid) ? uid : [],
    );
  };

  const read = (object: PlanObject | undefined): Journal | undefined => {
    try {
      return journalIn(object);
    } catch (error) {
      if (object !== unreadable)
        log.warn({ cause: String(error) }, `nothing is moved until the ConfigMap ${JOURNAL_NAME} is deleted`);
      return void (unreadable = object);
    }
  };

  const ask = async (request: MoveRequest): Promise<Result> => {
    const [own, atMs] = [memory, clock.now()];
    try {
      const advice = (await link.call("advanceMoves", request)) as MoveAdvice;
      const retryMs = Math.min(MAX_RETRY_MS, Math.max(LEAST_RETRY_MS, settings.afterMs));
      for (const uid of advice.fruitless) retryAt.set(uid, clock.now() + retryMs);
      own.answer = { advice, request, atMs: advice.verdict === "go" ? atMs : clock.now() };
      own.lastMessage = advice.message;
      own.isReleased = !request.plan;
      own.stuckSinceMs = advice.verdict === "stuck" ? (own.stuckSinceMs ?? atMs) : undefined;
      return "changed";
    } catch (error) {
      if (!isRetryable(error)) log.warn({ cause: String(error) }, "the service gave no advice on moves");
      return "stale";
    } finally {
      own.costMs = clock.now() - atMs;
    }
  };

  const note = (call: Exclude<Call, { type: "ask" }>): void => {
    if (call.type === "stopped") {
      const reason = `${call.subject} has waited for room, and starts once its plan's moves are done.`;
      for (const { pod, from, to } of call.party.pods)
        log.info({ decision: "move", pod, from, to, for: call.subject, reason }, "moving");
      return settings.onMoved?.(call.party.pods.length);
    }
    if (call.type === "pause") return void Object.assign(memory, { answer: undefined, askAtMs: clock.now() + call.ms });
    const { plan, isDone, message } = call;
    log.info({ subject: plan.subject, cause: message }, isDone ? "moves are done" : "moves are given up");
    // Other work gets its chance first.
    for (const { uid } of isDone ? [] : plan.pods) retryAt.set(uid, clock.now() + settings.timeoutMs);
    settings.onEnded?.(isDone ? "done" : "abandoned");
    memory = {};
  };

  manager.add<Call>("moves", ({ wake, watch, wakeAtStart }) => {
    wakeAtStart(KEY);
    watch(plans, ({ metadata }) => (metadata.name === JOURNAL_NAME ? KEY : undefined));
    const { onNews } = link;
    let epoch: string | undefined;
    link.onNews = (news) => {
      onNews(news);
      if (link.epoch === epoch) return;
      // A new leader is told of the plan within its grace period.
      [epoch, memory] = [link.epoch, {}];
      wake(KEY);
    };
    return {
      reconcile(_, nowMs) {
        const object = stored();
        const journal = read(object);
        if (!journal) return [];
        return reconcile({
          journal,
          object,
          memory,
          isConnected: link.epoch !== undefined,
          nowMs,
          namespace,
          settings,
          podOf: ({ pod, uid }) => (pods.get(pod)?.metadata.uid === uid ? pods.get(pod) : undefined),
          ownerOf: (pod) => owners?.above(pod),
          offers: (among = podsThat("may move")) => offersOf(among, owners, settings, nowMs),
          overdue: () => overdue(nowMs),
        });
      },
      perform: (_, call) => (call.type === "ask" ? ask(call.request) : Promise.resolve((note(call), "unchanged"))),
      reset: () => (memory = {}),
    };
  });
  return () => memory.costMs === undefined && read(stored())?.plan !== undefined;
}
