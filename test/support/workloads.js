// Builders for the workloads of other controllers, and for the pods that those would make.
import { job, object, pod, RACK, range, REQUIRED, template } from "./objects.js";

export const IN_RACK = { [REQUIRED]: RACK };
const KUBEFLOW = "training.kubeflow.org/";
export const LWS = "leaderworkerset.sigs.k8s.io/";

export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
});

/** What a pod takes from its template. */
export const fieldsOf = ({ metadata, spec }) => ({ ...spec, annotations: metadata.annotations });

export const workload = (apiVersion, kind, spec, { name = "w", ...fields } = {}) =>
  object(apiVersion, kind, name, { annotations: IN_RACK, spec, ...fields });

const replicaSpecs = (counts, fields) =>
  Object.fromEntries(
    Object.entries(counts).map(([role, replicas]) => [role, { replicas, template: template(fields) }]),
  );

export const pytorchJob = (counts, spec, fields) =>
  workload("kubeflow.org/v1", "PyTorchJob", { pytorchReplicaSpecs: replicaSpecs(counts, fields), ...spec });

/** Its launcher is made once the workers are ready. */
export const mpiJob = (workers, spec, fields) =>
  workload("kubeflow.org/v2beta1", "MPIJob", {
    launcherCreationPolicy: "WaitForWorkersReady",
    mpiReplicaSpecs: replicaSpecs({ Launcher: 1, Worker: workers }, fields),
    ...spec,
  });

export const kubeflowPods = (owner, role, count, fields) =>
  range(count, (index) =>
    pod(`w-${role}-${index}`, {
      ...fields,
      metadata: ownedBy(owner),
      labels: {
        [`${KUBEFLOW}job-name`]: "w",
        [KUBEFLOW + (owner.kind === "MPIJob" ? "job-role" : "replica-type")]: role,
        [`${KUBEFLOW}replica-index`]: `${index}`,
      },
    }),
  );

export const LAUNCHER_LABELS = { [`${KUBEFLOW}job-name`]: "w", [`${KUBEFLOW}job-role`]: "launcher" };

export const launcherPod = (fields) =>
  pod("w-launcher-x7k2p", { ...fields, labels: LAUNCHER_LABELS, metadata: ownedBy(job("w-launcher", 1)) });

/** Each part is `[name, pods of each Job, further fields]`. */
export const jobSet = (parts, { spec, each, ...fields } = {}) =>
  workload(
    "jobset.x-k8s.io/v1alpha2",
    "JobSet",
    {
      replicatedJobs: parts.map(([name, width, own]) => ({
        name,
        template: { spec: job("any", width, each).spec },
        ...own,
      })),
      ...spec,
    },
    fields,
  );

export const jobSetPods = (part, count, fields, jobIndex = 0) =>
  range(count, (index) =>
    pod(`w-${part}-${jobIndex}-${index}-abcde`, {
      ...fields,
      labels: {
        "jobset.sigs.k8s.io/jobset-name": "w",
        "jobset.sigs.k8s.io/job-key": `${part}-${jobIndex}`,
        "batch.kubernetes.io/job-name": `w-${part}-${jobIndex}`,
        "batch.kubernetes.io/job-completion-index": `${index}`,
      },
    }),
  );

export const rayCluster = (group, fields) => ({
  headGroupSpec: { template: template({ wants: { cpu: 1 } }) },
  workerGroupSpecs: [{ groupName: "gpu", template: template(), ...group }],
  ...fields,
});

export const SPARK = {
  group: "sparkoperator.k8s.io",
  kind: "SparkApplication",
  plural: "sparkapplications",
  nameLabel: "sparkoperator.k8s.io/app-name",
  roles: [
    { name: "driver", template: "spec.driver.template", roleLabels: ["spark-role"] },
    {
      name: "executor",
      template: "spec.executor.template",
      count: "spec.executor.instances",
      roleLabels: ["spark-role"],
      late: true,
    },
  ],
};

export const sparkApplication = (instances) =>
  workload("sparkoperator.k8s.io/v1beta2", "SparkApplication", {
    driver: { template: template() },
    executor: { instances, template: template() },
  });

export const sparkPod = (name, role, fields) =>
  pod(name, { ...fields, labels: { [SPARK.nameLabel]: "w", "spark-role": role } });
