// The workloads of a live cluster. Their controllers make the pods, so they only say which pods belong together.
import { getOrCreate } from "../../model/collections.js";
import { isPending, ownerName } from "../../model/pod.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import { notFound } from "../gangs/format.js";
import type { Store } from "../kind.js";
import { Objects } from "../objects.js";
import { APP_WRAPPER_LABEL, appWrapperKind } from "./app-wrapper.js";
import { deploymentKind, deploymentOf, statefulSetKind } from "./apps.js";
import { configuredKind, configuredKindsOf, configuredOwnerOf } from "./configured.js";
import { type Expansion, findWorkload, type ImpliedGang, liveKindOf, type WorkloadKind } from "./expansion.js";
import { jobSetKind } from "./job-set.js";
import { JOB_SET_NAME, jobKind } from "./job.js";
import { KUBEFLOW_KINDS, mpiJobKind, mpiJobOf } from "./kubeflow.js";
import { leaderWorkerSetKind, LWS_NAME } from "./leader-worker-set.js";
import { rayClusterKind, rayClusterOf, rayJobKind, rayJobOf, rayServiceKind, withoutClusterSuffix } from "./ray.js";
import type { KindRow } from "./table.js";
import { trainJobKind, trainJobOf } from "./train-job.js";
import { volcanoJobKind } from "./volcano-job.js";

type NameIn = (pod: Member, store: Store) => string | undefined;

const byLabel = (kind: WorkloadKind, key: string) => [kind, (pod: Member) => labelOf(pod.labels, key)] as const;
const byReference = (kind: WorkloadKind) => [kind, (pod: Member) => ownerName(pod, kind.group, kind.name)] as const;

/** Owners come before the kinds that they own. */
const OWNERS: readonly (readonly [WorkloadKind, NameIn])[] = [
  byLabel(appWrapperKind, APP_WRAPPER_LABEL),
  byLabel(leaderWorkerSetKind, LWS_NAME),
  [trainJobKind, trainJobOf],
  byLabel(jobSetKind, JOB_SET_NAME),
  [mpiJobKind, mpiJobOf],
  [rayJobKind, rayJobOf],
  [rayClusterKind, rayClusterOf],
  ...[...KUBEFLOW_KINDS, volcanoJobKind, jobKind, statefulSetKind].map(byReference),
  [deploymentKind, deploymentOf],
];

const LISTED = [...OWNERS.map(([kind]) => kind), rayServiceKind].map(liveKindOf);
export const LIVE_OWNER_KINDS = [...LISTED, liveKindOf(configuredKind)];

export function ownerKindsToList(configured: readonly KindRow[] | undefined): WorkloadKind[] {
  return [...LISTED, ...configuredKindsOf(configured, true)];
}

const NO_OBJECTS = new Objects();

export function hasKnownOwner(pod: Member): boolean {
  return pod.followsOwner && OWNERS.some(([, nameIn]) => nameIn(pod, NO_OBJECTS) !== undefined);
}

/** For a workload whose pods have different controllers: a name that they all give. */
export function sharedNameOf(pod: Member): string | undefined {
  const cluster = rayClusterOf(pod);
  return (
    labelOf(pod.labels, APP_WRAPPER_LABEL) ??
    configuredOwnerOf(pod)?.name ??
    mpiJobOf(pod) ??
    (cluster === undefined ? deploymentOf(pod) : withoutClusterSuffix(cluster))
  );
}

interface Owner {
  readonly kind: WorkloadKind;
  /** Its kind's name, which for a configured kind `kind` does not have. */
  readonly title: string;
  readonly id: string;
  /** Its id in the store. */
  readonly key: string;
}

/** Topmost first. */
function ownersOf(pod: Member, store: Store): Owner[] {
  const owners = OWNERS.flatMap(([kind, nameIn]) => {
    const name = nameIn(pod, store);
    const id = name === undefined ? undefined : `${pod.namespace}/${name}`;
    return id === undefined ? [] : { kind, title: kind.name, id, key: id };
  });
  const own = configuredOwnerOf(pod);
  if (!own) return owners;
  const id = `${pod.namespace}/${own.name}`;
  const configured = { kind: configuredKind, title: own.kind, id, key: `${own.kind} ${id}` };
  return owners.toSpliced(Number(owners[0]?.kind === appWrapperKind), 0, configured);
}

/** The gangs of those owners of these pods that have not been expanded. They include the pods that are still to come. */
export function gangsOfOwners(pods: readonly Member[], expansion: Expansion): ImpliedGang[] {
  const { store, knowsOwners, forbiddenKinds, warnings } = expansion.context;
  const isWatched = ({ kind, title }: Owner): boolean =>
    !!knowsOwners && !(kind.optional && forbiddenKinds?.includes(title));
  const isExpanded = ({ kind, key }: Owner): boolean => expansion.hasExpanded(kind, key);
  const owned = new Map<string, { owner: Owner; members: Member[] }>();
  for (const pod of pods) {
    const owners = pod.followsOwner && !expansion.adopted.has(pod) ? ownersOf(pod, store) : [];
    const owner =
      owners.find((one) => isWatched(one) || isExpanded(one) || findWorkload(store, one.kind, one.key)) ?? owners[0];
    if (!owner || isExpanded(owner)) continue;
    getOrCreate(owned, `${owner.title}.${owner.kind.group} ${owner.id}`, () => ({ owner, members: [] })).members.push(
      pod,
    );
  }
  return [...owned.values()].flatMap(({ owner, members }) => {
    const { kind, title, id, key } = owner;
    const workload = findWorkload(store, kind, key);
    if (workload && !workload.meta.terminating) return expansion.runAround(kind, workload);
    if (!members.some(isPending)) return [];
    // Pods may be seen before their owner is, and must not start one by one.
    if (isWatched(owner)) return { id, members, build: () => notFound(title, id) };
    warnings.add("Its pods are placed without its own size and topology, since the input lacks", `${title} ${id}`);
    return [];
  });
}
