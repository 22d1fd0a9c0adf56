// All the work that waits in a view, as a dry run takes it: workloads are expanded, and gates hold nothing back.
import { type Member, podKind } from "../formats/core/pod.js";
import { groupPods } from "../formats/grouping.js";
import type { Store } from "../formats/kind.js";
import { WORKLOAD_KINDS } from "../formats/kinds.js";
import { toMember } from "../formats/members.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import { type Gang, group } from "../model/gang.js";
import { isPending, type Pod } from "../model/pod.js";
import { queueOf, type Work } from "../model/queue.js";
import type { Warnings } from "../model/warnings.js";
import { type Change, put } from "./change.js";
import { warnOfCluster, warnOfDevices, warnOfGangs } from "./doubts.js";
import { keyOf } from "./occupants.js";
import { restoreSeats } from "./seats.js";
import { uncreatedAmong, withoutUncreated } from "./uncreated.js";
import type { ClusterView } from "./view.js";

export interface Backlog {
  readonly queue: readonly Work[];
  /** Also those with nothing pending. */
  readonly gangs: readonly Gang[];
}

/** Tells the view of the gangs that it finds, and of the pods that workloads would make on a given node. */
export function backlogOf(view: ClusterView, warnings: Warnings): Backlog {
  warnOfCluster(view, warnings);
  view.applyAll([...suspendedByKueue(view.objects)]);
  if (!view.isLive) restoreSeats(view, view.objects.all(podKind).values());
  const context = view.context(warnings);
  const [members, leaving] = [[] as Member[], [] as Gang[]];
  const unseen = new Set(view.occupants.reserved.keys());
  for (const object of view.objects.all(podKind).values()) {
    if (object.phase !== "active") continue;
    const occupant =
      object.nodeName !== undefined || unseen.size > 0 ? view.occupants.get(keyOf(object))?.pod : undefined;
    const pod = occupant ?? toMember(object, object.meta, 0, context);
    if (occupant) unseen.delete(occupant);
    // Reading it again draws the warning for a class that is missing.
    if (occupant && object.meta.uid === undefined && (object.spec.priorityClassName ?? object.spec.runtimeClassName))
      toMember(object, object.meta, 0, context);
    if (!pod.terminating) members.push(pod);
    else if (isPending(pod)) leaving.push(beingDeleted(pod));
  }
  const { gangs, ungrouped, made } = groupPods([...members, ...(unseen as Set<Member>)], context);
  for (const pod of made) {
    if (pod.nodeName !== undefined)
      view.apply({ type: "occupy", occupant: { key: pod.id, pod, node: pod.nodeName, state: "bound" } });
  }
  const everyPod = (): Member[] => [...members, ...made, ...[...view.occupants].filter((pod) => pod.terminating)];
  const created = withoutUncreated({ lone: ungrouped, gangs }, uncreatedAmong(everyPod, view.objects));
  const backlog = { gangs, queue: queueIn(view, created.lone, [...created.gangs, ...leaving]) };
  view.apply({ type: "gangs", gangs }, { type: "expect", ...backlog });
  warnOfGangs(view, gangs, warnings);
  warnOfDevices(view, backlog.queue, warnings);
  return backlog;
}

/** A cluster's workloads are not expanded, since they have their pods. One that awaits Kueue has none yet. */
function* suspendedByKueue(store: Store): Generator<Change> {
  for (const live of LIVE_OWNER_KINDS) {
    const given = WORKLOAD_KINDS.find(({ group, name }) => group === live.group && name === live.name);
    for (const [id, workload] of given ? store.all(live) : [])
      if (given && workload.meta.awaitsKueue && !store.all(given).has(id)) yield put(given, id, workload);
  }
}

/** Levels in the settings replace those that gangs name. */
export function queueIn(
  { settings: { levels } }: ClusterView,
  ungrouped: readonly Pod[],
  gangs: readonly Gang[],
): Work[] {
  return queueOf({
    lone: ungrouped.filter(isPending),
    gangs: levels ? gangs.map((gang) => ({ ...gang, levels })) : gangs,
  });
}

function beingDeleted(pod: Member): Gang {
  return {
    id: pod.id,
    root: group(pod.id, { members: [pod] }),
    blocked: { code: "incomplete", message: "it is being deleted" },
  };
}
