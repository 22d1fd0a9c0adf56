// Every workload kind as a table of roles. The readers, the webhook and suspension all go by it.
import type { KindRow, RoleRow } from "../../model/kind-row.js";
import { Field } from "../field.js";

export type { KindRow, RoleRow };

export const KUBEFLOW = "training.kubeflow.org/";
const MIN_AVAILABLE = "spec.runPolicy.schedulingPolicy.minAvailable";

function kubeflow(
  kind: string,
  map: string,
  roles: readonly string[],
  own: Record<string, Partial<RoleRow>> = {},
): KindRow {
  return {
    group: "kubeflow.org",
    kind,
    plural: `${kind.toLowerCase()}s`,
    suspend: "spec.runPolicy.suspend",
    nameLabel: `${KUBEFLOW}job-name`,
    minimum: [MIN_AVAILABLE, "spec.elasticPolicy.minReplicas", "spec.elasticPolicy.maxReplicas"],
    roles: roles.map((role) => ({
      name: role.toLowerCase(),
      template: `spec.${map}.${role}.template`,
      count: `spec.${map}.${role}.replicas`,
      roleLabels: [`${KUBEFLOW}replica-type`],
      indexLabel: `${KUBEFLOW}replica-index`,
      ...own[role],
    })),
  };
}

const MPI_LABELS = [`${KUBEFLOW}job-role`, `${KUBEFLOW}replica-type`];

export const KUBEFLOW_ROWS = [
  kubeflow("PyTorchJob", "pytorchReplicaSpecs", ["Master", "Worker"]),
  kubeflow("TFJob", "tfReplicaSpecs", ["Chief", "Master", "PS", "Worker", "Evaluator"]),
  kubeflow("JAXJob", "jaxReplicaSpecs", ["Worker"]),
  kubeflow("XGBoostJob", "xgbReplicaSpecs", ["Master", "Worker"]),
];

export const MPI_JOB = kubeflow("MPIJob", "mpiReplicaSpecs", ["Launcher", "Worker"], {
  Launcher: { roleLabels: MPI_LABELS, late: { path: "spec.launcherCreationPolicy", equals: "WaitForWorkersReady" } },
  Worker: { roleLabels: MPI_LABELS, defaultCount: 0 },
});

function ray(kind: string, cluster: string, ...others: readonly RoleRow[]): KindRow {
  return {
    group: "ray.io",
    kind,
    plural: `${kind.toLowerCase()}s`,
    suspend: "spec.suspend",
    nameLabel: "ray.io/cluster",
    finished: { path: "status.jobDeploymentStatus", values: ["Complete", "Failed"] },
    roles: [
      { name: "head", template: `${cluster}.headGroupSpec.template`, roleLabels: ["ray.io/node-type"] },
      {
        each: `${cluster}.workerGroupSpecs`,
        name: "groupName",
        template: "template",
        count: "replicas",
        defaultCount: 0,
        minimum: "minReplicas",
        roleLabels: ["ray.io/group"],
      },
      ...others,
    ],
  };
}

export const RAY_CLUSTER = ray("RayCluster", "spec");
export const RAY_SERVICE = ray("RayService", "spec.rayClusterConfig");
export const RAY_JOB = ray("RayJob", "spec.rayClusterSpec", {
  name: "submitter",
  template: "spec.submitterPodTemplate",
  late: true,
});

export const VOLCANO_JOB: KindRow = {
  group: "batch.volcano.sh",
  kind: "Job",
  plural: "jobs",
  nameLabel: "volcano.sh/job-name",
  minimum: ["spec.minAvailable"],
  finished: { path: "status.state.phase", values: ["Completed", "Failed", "Terminated", "Aborted"] },
  roles: [
    {
      each: "spec.tasks",
      name: "name",
      template: "template",
      count: "replicas",
      defaultCount: 0,
      minimum: "minAvailable",
      roleLabels: ["volcano.sh/task-spec"],
      indexLabel: "volcano.sh/task-index",
    },
  ],
};

/** A kind whose own reader counts its pods. */
function own(group: string, kind: string, suspend: string | undefined, ...roles: readonly RoleRow[]): KindRow {
  return { group, kind, plural: `${kind.toLowerCase()}s`, suspend, roles };
}

const POD: RoleRow = { name: "pod", template: "spec.template" };

export const KIND_TABLE: readonly KindRow[] = [
  ...KUBEFLOW_ROWS,
  MPI_JOB,
  RAY_CLUSTER,
  RAY_JOB,
  RAY_SERVICE,
  VOLCANO_JOB,
  own("batch", "Job", "spec.suspend", POD),
  // Its own switch stops only the runs to come.
  own("batch", "CronJob", undefined, { name: "pod", template: "spec.jobTemplate.spec.template" }),
  own("apps", "Deployment", undefined, POD),
  own("apps", "StatefulSet", undefined, POD),
  own("jobset.x-k8s.io", "JobSet", "spec.suspend", {
    each: "spec.replicatedJobs",
    name: "name",
    template: "template.spec.template",
  }),
  own(
    "leaderworkerset.x-k8s.io",
    "LeaderWorkerSet",
    undefined,
    { name: "leader", template: "spec.leaderWorkerTemplate.leaderTemplate" },
    { name: "workers", template: "spec.leaderWorkerTemplate.workerTemplate" },
  ),
  own("trainer.kubeflow.org", "TrainJob", "spec.suspend"),
  own("workload.codeflare.dev", "AppWrapper", "spec.suspend"),
];

/** `table` may have configured kinds too. */
export function rowOf(apiVersion: string | undefined, kind: string, table = KIND_TABLE): KindRow | undefined {
  return table.find((row) => row.kind === kind && (apiVersion ?? "").startsWith(`${row.group}/`));
}

/** A list's item is given by its index, as in `spec.jobs[0].template`. */
export function fieldAt(object: Field, path: string): Field {
  return (path.match(/[^.[\]]+|\[\d+\]/g) ?? []).reduce(
    (field, step) =>
      step.startsWith("[") ? (field.items()[Number(step.slice(1, -1))] ?? new Field(undefined)) : field.get(step),
    object,
  );
}

/** Each role that the object has, with the field from which its row's paths start. */
export function rolesIn({ roles }: KindRow, object: Field): { row: RoleRow; item: Field }[] {
  return roles.flatMap((row) =>
    row.each === undefined
      ? fieldAt(object, row.template).present
        ? [{ row, item: object }]
        : []
      : fieldAt(object, row.each)
          .items()
          .map((item) => ({ row, item })),
  );
}
