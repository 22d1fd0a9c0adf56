// The two reasons to delete what runs: a gang that has been below its minimum for too long, and a rolling update.
import { type Action, BARRIER, remove, requeue, type Write } from "../controller/actions.js";
import { conditionOf, referenceTo } from "../kube/objects.js";
import { POD } from "../kube/pods.js";
import { compareText } from "../model/collections.js";
import { CLIQUE, type CliqueObject, type GroupObject, SET } from "./api.js";
import { hasMinimum, isCliqueReady, isCliqueUpdated, isGroupReady, isReady, isUpdated } from "./health.js";
import { type LiveClique, type LiveGroup, mayUpdate, type Replica } from "./replica.js";
import { BREACHED, HAS_BEEN_SCHEDULED } from "./statuses.js";

/** Conditions carry whole seconds. */
const ROUNDING_MS = 1000;

/** Restarts what has been below its minimum for the termination delay. The replica's statuses must be up to date. */
export function terminateBreached(replica: Replica, nowMs: number): Action[] {
  const { set, definition, cliques } = replica;
  const sinceMs = (object: CliqueObject | GroupObject | undefined, type: string): number => {
    const condition = conditionOf(object, type);
    return condition?.status === "True" ? Date.parse(condition.lastTransitionTime ?? "") + ROUNDING_MS : Infinity;
  };
  const deadlines = cliques.map((clique) => {
    const { object, member } = clique;
    const groupMs = sinceMs(member?.group.object, BREACHED);
    // While a clique's group has enough other replicas, only the clique's own replica is deleted.
    const isContained = member !== undefined && groupMs === Infinity;
    const startMs = Math.max(
      sinceMs(object, BREACHED),
      sinceMs(object, HAS_BEEN_SCHEDULED),
      member && !isContained ? groupMs : 0,
    );
    return {
      clique,
      dueMs: startMs + definition.terminationDelayMs,
      scope: isContained ? member.group.replicas[member.index] : replica,
    };
  });
  const [first] = deadlines.filter(({ dueMs }) => dueMs < Infinity).sort((a, b) => a.dueMs - b.dueMs);
  if (!first?.clique.object || !first.scope) return [];
  if (nowMs < first.dueMs) return [requeue(first.dueMs - nowMs)];
  const note = `${first.clique.name} has been below its minimum for the termination delay, so ${first.scope.name} is started again.`;
  const event = {
    regarding: referenceTo(SET, set),
    type: "Warning",
    reason: "GangTerminated",
    action: "Delete",
    note,
  } as const;
  // The breached clique goes last, so that a new leader that finds it finishes the job.
  return [
    ...removeCliques(first.scope.cliques.filter((other) => other !== first.clique)),
    BARRIER,
    remove(CLIQUE, first.clique.object, event),
  ];
}

/** Outdated pods that are not ready go at once. The rest go one at a time, each once the last replacement is ready. */
export function rollForward(replica: Replica): Write[] {
  return mayUpdate(replica) ? [...replica.standalone.flatMap(rollClique), ...replica.groups.flatMap(rollGroup)] : [];
}

function rollClique(clique: LiveClique): Write[] {
  const outdated = clique.pods.filter((pod) => !isUpdated(pod, clique));
  const unready = outdated.filter((pod) => !isReady(pod));
  const mayDisrupt = isCliqueReady(clique);
  const oldest = outdated
    .sort((a, b) => compareText(a.metadata.creationTimestamp ?? "", b.metadata.creationTimestamp ?? ""))
    .slice(0, 1);
  return (unready.length > 0 ? unready : mayDisrupt ? oldest : []).map((pod) => remove(POD, pod));
}

function rollGroup(group: LiveGroup): Write[] {
  const isAvailable = (cliques: readonly LiveClique[]): boolean =>
    cliques.every((clique) => hasMinimum(clique, isReady));
  const outdated = group.replicas
    .map(({ cliques }) => cliques)
    .filter((cliques) => cliques.some((clique) => clique.object && !isCliqueUpdated(clique)));
  const unavailable = outdated.filter((cliques) => !isAvailable(cliques));
  const mayDisrupt = isGroupReady(group);
  return (unavailable.length > 0 ? unavailable : mayDisrupt ? outdated.slice(0, 1) : []).flatMap(removeCliques);
}

function removeCliques(cliques: readonly LiveClique[]): Write[] {
  return cliques.flatMap(({ object }) => (object ? remove(CLIQUE, object) : []));
}
