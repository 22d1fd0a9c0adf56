// KubeRay's kinds. The gang is the cluster, with the submitter of the RayJob that owns it.
import { compareText, groupBy } from "../../model/collections.js";
import { ownerName } from "../../model/pod.js";
import { labelOf } from "../../model/selector.js";
import { type Member, readPodTemplate } from "../core/pod.js";
import { Field, type Mapping } from "../field.js";
import { indexAt } from "../gangs/rank.js";
import type { Store } from "../kind.js";
import type { Meta } from "../meta.js";
import { type Expansion, findWorkload, type ImpliedGang, liveKindOf, type WorkloadKind } from "./expansion.js";
import { jobKind, jobNameOf, marksItsPods } from "./job.js";
import {
  type Adjust,
  expandRoles,
  hasEnded,
  podsOfRoles,
  readRoles,
  requireRoles,
  type Role,
  type RoleWorkload,
  withContainers,
  withRoles,
} from "./roles.js";
import { fieldAt, type KindRow, RAY_CLUSTER, RAY_JOB, RAY_SERVICE } from "./table.js";

const SUBMITTER = "submitter";
const AUTOSCALER_RESOURCES = { limits: { cpu: "500m", memory: "512Mi" } };
const SUBMITTER_CONTAINER = {
  name: "ray-job-submitter",
  resources: { requests: { cpu: "500m", memory: "200Mi" }, limits: { cpu: "1", memory: "1Gi" } },
};

interface Ray extends RoleWorkload {
  /** The cluster that its status names. */
  readonly clusterName: string | undefined;
}

/** Whether a RayJob runs its submitter as a Job. */
export function hasSubmitterJob(job: Field): boolean {
  return (job.get("spec").get("submissionMode").optionalName() ?? "K8sJobMode") === "K8sJobMode";
}

/** The template that KubeRay uses for a RayJob that has none. */
export function defaultSubmitter(image?: string, schedulerName?: string): Mapping {
  return {
    spec: {
      ...(schedulerName && { schedulerName }),
      restartPolicy: "Never",
      containers: [{ ...SUBMITTER_CONTAINER, image }],
    },
  };
}

function adjustIn(clusterPath: string): Adjust {
  return (role, item, row, object) => {
    const cluster = fieldAt(object, clusterPath);
    const isAutoscaled = cluster.get("enableInTreeAutoscaling").flag();
    if (row.each !== undefined) {
      const [least, unit] = [role.minimum ?? 0, item.get("numOfHosts").optionalInteger() || 1];
      const wanted = Math.min(Math.max(role.count, least), item.get("maxReplicas").optionalInteger() ?? Infinity);
      const count = item.get("suspend").flag() ? 0 : wanted * unit;
      return { count, unit, minimum: isAutoscaled ? least * unit : count };
    }
    if (role.name === SUBMITTER) return { count: Number(hasSubmitterJob(object)) };
    const resources = cluster.get("autoscalerOptions").get("resources").value ?? AUTOSCALER_RESOURCES;
    const added = [
      ...(isAutoscaled ? [{ name: "autoscaler", resources }] : []),
      ...(object.get("spec").get("submissionMode").value === "SidecarMode" ? [SUBMITTER_CONTAINER] : []),
    ];
    return { template: withContainers(fieldAt(object, row.template), "containers", added) };
  };
}

function rayKind(
  row: KindRow,
  clusterPath: string,
  statusPath: string,
  expand: WorkloadKind<Ray>["expand"],
): WorkloadKind<Ray> {
  const read = (object: Field, meta: Meta): Ray => {
    if (!object.get("spec").get("clusterSelector").present) requireRoles(row, object);
    const workload = readRoles(row, object, meta, adjustIn(clusterPath));
    const isImplied =
      row === RAY_JOB &&
      hasSubmitterJob(object) &&
      !hasEnded(row, object) &&
      !object.get("spec").get("submitterPodTemplate").present;
    const clusterName = fieldAt(object, statusPath).get("rayClusterName").optionalName();
    return withRoles({ ...workload, clusterName }, [...workload.roles, ...(isImplied ? [impliedSubmitter()] : [])]);
  };
  return { group: row.group, name: row.kind, namespaced: true, optional: true, read, expand };
}

function impliedSubmitter(): Role {
  const template = readPodTemplate(new Field(defaultSubmitter()));
  return {
    name: SUBMITTER,
    template,
    count: 1,
    minimum: 1,
    unit: 1,
    roleLabels: [],
    indexLabel: undefined,
    firstIndex: 0,
    isLate: true,
    isMarked: false,
  };
}

export const rayClusterKind: WorkloadKind<Ray> = rayKind(RAY_CLUSTER, "spec", "status", (cluster, expansion) => {
  const { meta } = cluster;
  const name = ownerName(meta, RAY_SERVICE.group, RAY_SERVICE.kind);
  const service =
    name === undefined ? undefined : findWorkload(expansion.context.store, rayServiceKind, `${meta.namespace}/${name}`);
  const annotations = { ...service?.meta.annotations, ...meta.annotations };
  return expandCluster({ ...cluster, meta: { ...meta, annotations } }, meta.name, [], expansion);
});

/** An upgrade runs two clusters at once, and each is a gang of its own. */
export const rayServiceKind: WorkloadKind<Ray> = rayKind(
  RAY_SERVICE,
  "spec.rayClusterConfig",
  "status.activeServiceStatus",
  (service, expansion) =>
    clustersOf(service, expansion.context.store).length > 0
      ? []
      : expandCluster(service, service.clusterName, [], expansion),
);

export const rayJobKind: WorkloadKind<Ray> = rayKind(RAY_JOB, "spec.rayClusterSpec", "status", (job, expansion) => {
  const [{ meta }, { store }] = [job, expansion.context];
  const clusters = clustersOf(job, store).filter((cluster) => !cluster.meta.terminating);
  const cluster = clusters.find((one) => one.meta.name === job.clusterName) ?? clusters.at(-1);
  expansion.markExpanded(jobKind, meta.id);
  if (cluster) expansion.markExpanded(rayClusterKind, cluster.meta.id);
  // A submitter that has ended needs no seat, and one that is not topofit's to place would never claim it.
  const made = findWorkload(store, jobKind, meta.id)?.job;
  const isSettled = made && (!!made.progress?.finished || (expansion.isPartial && !marksItsPods(made)));
  const submitter = job.roles.filter(({ name }) => name === SUBMITTER && !isSettled);
  // The autoscaler writes its replicas to the cluster, which also outlives a job that has ended.
  const others = cluster?.roles ?? job.roles.filter(({ name }) => name !== SUBMITTER);
  const submitters = submitter.length > 0 ? expansion.ownedBy(jobKind, meta.namespace, meta.name) : [];
  return expandCluster(
    withRoles(job, [...others, ...submitter]),
    cluster?.meta.name ?? job.clusterName,
    submitters,
    expansion,
  );
});

function expandCluster(
  workload: Ray,
  cluster: string | undefined,
  submitters: readonly Member[],
  expansion: Expansion,
): ImpliedGang[] {
  const own = cluster === undefined ? [] : podsOfRoles({ ...workload, kind: rayClusterKind }, expansion, cluster);
  const replicaOf = ({ labels }: Member): string => labelOf(labels, "ray.io/worker-group-replica-name") ?? "";
  return expandRoles(workload, expansion, {
    // Releases that give a replica no index still give it a name.
    existing: [...own.sort((a, b) => compareText(replicaOf(a), replicaOf(b))), ...submitters],
    labelledAs: cluster,
    roleOf: (pod) => (submitters.includes(pod) ? SUBMITTER : undefined),
    indexOf(pod, { unit }) {
      const replica = indexAt(pod, "ray.io/worker-group-replica-index");
      return replica === undefined ? undefined : replica * unit + (indexAt(pod, "ray.io/replica-host-index") ?? 0);
    },
  });
}

function byOwner(clusters: ReadonlyMap<string, Ray>): Map<string, Ray[]> {
  return groupBy(clusters.values(), ({ meta: { namespace, owner } }) => `${owner?.kind} ${namespace}/${owner?.name}`);
}

function clustersOf({ kind, meta }: Ray, store: Store): Ray[] {
  return [rayClusterKind, liveKindOf(rayClusterKind)].flatMap(
    (source) => store.derived(source, byOwner).get(`${kind.name} ${meta.id}`) ?? [],
  );
}

export function rayClusterOf(pod: Member): string | undefined {
  return ownerName(pod, RAY_CLUSTER.group, RAY_CLUSTER.kind) ?? labelOf(pod.labels, "ray.io/cluster");
}

export function rayJobOf(pod: Member, store: Store): string | undefined {
  const [cluster, job] = [rayClusterOf(pod), jobNameOf(pod)];
  const parent =
    cluster !== undefined
      ? findWorkload(store, rayClusterKind, `${pod.namespace}/${cluster}`)
      : job === undefined
        ? undefined
        : findWorkload(store, jobKind, `${pod.namespace}/${job}`);
  return parent && ownerName(parent.meta, RAY_JOB.group, RAY_JOB.kind);
}

/** A RayJob's cluster has its name with a random ending, and its submitter's Job has the name alone. */
export function withoutClusterSuffix(name: string): string {
  return name.replace(/(-raycluster)?-[a-z0-9]{5}$/, "");
}
