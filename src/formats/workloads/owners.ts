// The workloads of a live cluster. Their controllers make the pods, so they only say which pods belong together.
import { getOrCreate } from "../../model/collections.js";
import { isPending, ownerName } from "../../model/pod.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import { notFound } from "../gangs/format.js";
import { deploymentKind, deploymentOf, statefulSetKind } from "./apps.js";
import type { Expansion, ImpliedGang, WorkloadKind } from "./expansion.js";
import { jobSetKind } from "./job-set.js";
import { JOB_SET_NAME, jobKind, liveJobKind } from "./job.js";
import { leaderWorkerSetKind, LWS_NAME } from "./leader-worker-set.js";

interface OwnerKind {
  readonly given: WorkloadKind;
  /** The same kind as listed from a cluster, kept apart so that a dry run does not add the pods that one lacks. */
  readonly live: WorkloadKind;
  readonly nameIn: (pod: Member) => string | undefined;
}

const OWNERS: readonly OwnerKind[] = [
  { given: leaderWorkerSetKind, live: { ...leaderWorkerSetKind }, nameIn: ({ labels }) => labelOf(labels, LWS_NAME) },
  { given: jobSetKind, live: { ...jobSetKind }, nameIn: ({ labels }) => labelOf(labels, JOB_SET_NAME) },
  { given: jobKind, live: liveJobKind, nameIn: (pod) => ownerName(pod, "batch", "Job") },
  {
    given: statefulSetKind,
    live: { ...statefulSetKind, optional: true },
    nameIn: (pod) => ownerName(pod, "apps", "StatefulSet"),
  },
  { given: deploymentKind, live: { ...deploymentKind, optional: true }, nameIn: deploymentOf },
];

export const LIVE_OWNER_KINDS = OWNERS.map(({ live }) => live);

export function ownerKindOf(pod: Member): OwnerKind | undefined {
  return pod.followsOwner ? OWNERS.find(({ nameIn }) => nameIn(pod) !== undefined) : undefined;
}

/** The gangs of those owners of these pods that have not been expanded. They include the pods that are still to come. */
export function gangsOfOwners(pods: readonly Member[], expansion: Expansion): ImpliedGang[] {
  const { store, knowsOwners, forbiddenKinds, warnings } = expansion.context;
  const owned = new Map<string, { kind: OwnerKind; id: string; members: Member[] }>();
  for (const pod of pods) {
    const kind = ownerKindOf(pod);
    const id = kind && `${pod.namespace}/${kind.nameIn(pod)}`;
    if (!kind || !id || expansion.hasExpanded(kind.given.name, id)) continue;
    getOrCreate(owned, `${kind.given.name} ${id}`, () => ({ kind, id, members: [] })).members.push(pod);
  }
  return [...owned.values()].flatMap(({ kind, id, members }) => {
    const workload = store.all(kind.live).get(id) ?? store.all(kind.given).get(id);
    if (workload && !workload.meta.terminating) return expansion.runAround(kind.given, workload);
    if (!members.some(isPending)) return [];
    // Pods may be seen before their owner is, and must not start one by one.
    if (knowsOwners && !forbiddenKinds?.includes(kind.live.name))
      return { id, members, build: () => notFound(kind.given.name, id) };
    warnings.add(
      "Its pods are placed without its own size and topology, since the input lacks",
      `${kind.given.name} ${id}`,
    );
    return [];
  });
}
