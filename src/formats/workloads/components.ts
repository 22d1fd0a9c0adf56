import { deploymentKind, statefulSetKind } from "./apps.js";
import { cronJobKind } from "./cron-job.js";
import type { WorkloadKind } from "./expansion.js";
import { jobSetKind } from "./job-set.js";
import { jobKind } from "./job.js";
import { KUBEFLOW_KINDS, mpiJobKind } from "./kubeflow.js";
import { leaderWorkerSetKind } from "./leader-worker-set.js";
import { rayClusterKind, rayJobKind, rayServiceKind } from "./ray.js";
import { trainJobKind } from "./train-job.js";
import { volcanoJobKind } from "./volcano-job.js";

/** The kinds that an AppWrapper can hold without describing their pods. Owners come before the kinds that they own. */
export const COMPONENT_KINDS: readonly WorkloadKind[] = [
  trainJobKind,
  jobSetKind,
  leaderWorkerSetKind,
  ...KUBEFLOW_KINDS,
  mpiJobKind,
  rayJobKind,
  rayServiceKind,
  rayClusterKind,
  volcanoJobKind,
  cronJobKind,
  jobKind,
  statefulSetKind,
  deploymentKind,
];
