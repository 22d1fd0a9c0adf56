// The training operator's kinds, and MPIJob.
import { ownerName } from "../../model/pod.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import type { WorkloadKind } from "./expansion.js";
import { jobKind } from "./job.js";
import { type Adjust, expandRoles, roleKind, type RoleWorkload, withContainers } from "./roles.js";
import { fieldAt, KUBEFLOW, KUBEFLOW_ROWS, MPI_JOB } from "./table.js";

/** An elastic job can do without some workers, but not without these. */
const LEADERS = ["master", "chief", "launcher"];

/** It waits for the master. Its requests are below its limits, so a worker is never Guaranteed. */
const PYTORCH_INIT = {
  name: "init-pytorch",
  resources: { requests: { cpu: "50m", memory: "10Mi" }, limits: { cpu: "100m", memory: "20Mi" } },
};

const adjust: Adjust = ({ name, count }, _, row, object) => {
  const spec = object.get("spec");
  if (LEADERS.includes(name)) return { minimum: count };
  if (spec.get("pytorchReplicaSpecs").get("Master").present)
    return { template: withContainers(fieldAt(object, row.template), "initContainers", [PYTORCH_INIT]) };
  return { firstIndex: Number(spec.get("runLauncherAsWorker").flag()) };
};

export const KUBEFLOW_KINDS = KUBEFLOW_ROWS.map((row) => roleKind(row, adjust));

export const mpiJobKind: WorkloadKind<RoleWorkload> = {
  ...roleKind(MPI_JOB, adjust),
  expand(workload, expansion) {
    expansion.markExpanded(jobKind, `${workload.meta.id}-launcher`);
    return expandRoles(workload, expansion);
  },
};

/** The launcher's controller is a Job, which the MPIJob names after itself. */
export function mpiJobOf(pod: Member): string | undefined {
  const name = labelOf(pod.labels, `${KUBEFLOW}job-name`);
  const isLauncher = name !== undefined && ownerName(pod, "batch", "Job") === `${name}-launcher`;
  return isLauncher ? name : ownerName(pod, MPI_JOB.group, MPI_JOB.kind);
}
