import { constrain, type Constraint, type Group, group, isConstrained } from "../../model/gang.js";
import { annotatedConstraint, setting } from "../gangs/format.js";
import { graft } from "../gangs/graft.js";
import { JOB_INDEX } from "../gangs/rank.js";
import type { Workload, WorkloadKind } from "./expansion.js";
import { isFinished, JOB_SET_NAME, jobKind, jobPods, type JobSpec, liveJobKind, readJobSpec, widthOf } from "./job.js";
import { workloadGroup } from "./pod-sets.js";

const EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology";
const JOB_KEY = "jobset.sigs.k8s.io/job-key";
export const REPLICATED_JOB_NAME = "jobset.sigs.k8s.io/replicatedjob-name";

interface ReplicatedJob {
  readonly name: string;
  readonly replicas: number;
  /** The level of which each of its Jobs has a domain to itself. */
  readonly exclusive: string | undefined;
  readonly perJob: Constraint;
  readonly job: JobSpec;
}

/** A JobSet is one gang, with a pod set for each replicated job. */
export const jobSetKind: WorkloadKind<Workload & { readonly replicated: readonly ReplicatedJob[] }> = {
  group: "jobset.x-k8s.io",
  name: "JobSet",
  namespaced: true,
  read(object, meta) {
    const items = isFinished(object.get("status")) ? [] : object.get("spec").get("replicatedJobs").items();
    const replicated = items.map((item) => ({
      name: item.get("name").name(),
      replicas: item.get("replicas").optionalInteger() ?? 1,
      exclusive:
        setting(item.get("template").get("metadata").get("annotations").labels(), EXCLUSIVE) ??
        setting(meta.annotations, EXCLUSIVE),
      perJob: annotatedConstraint(item.get("template").get("metadata").get("annotations").labels()),
      job: readJobSpec(item.get("template").get("spec"), item.get("template").get("status")),
    }));
    return {
      meta,
      size: replicated.reduce((sum, { replicas, job }) => sum + replicas * Math.max(1, widthOf(job)), 0),
      replicated,
    };
  },
  expand({ meta, replicated }, expansion) {
    const { store } = expansion.context;
    const sets = replicated.map(({ name, replicas, exclusive, perJob, job }) => {
      const jobs = Array.from({ length: replicas }, (_, index) => {
        const jobName = `${meta.name}-${name}-${index}`;
        // The child Job, if it is in the input, knows which of its pods have finished.
        const id = `${meta.namespace}/${jobName}`;
        const progress = (store.all(jobKind).get(id) ?? store.all(liveJobKind).get(id))?.job ?? job;
        const labels = {
          [JOB_SET_NAME]: meta.name,
          [REPLICATED_JOB_NAME]: name,
          [JOB_INDEX]: String(index),
          [JOB_KEY]: jobName,
        };
        return jobPods(expansion, meta, "JobSet", jobName, { ...progress, template: job.template }, labels);
      });
      return {
        name,
        jobs,
        exclusive,
        perJob,
        members: jobs.flat(),
        annotations: job.template.annotations,
        podsPerJob: widthOf(job),
      };
    });
    const build = (): Group => {
      const parts = sets.flatMap(({ name, jobs, exclusive, perJob }) => {
        const own = exclusive ? { required: exclusive, exclusiveAmong: { label: JOB_KEY } } : {};
        const groups = jobs.map((members, index) => constrain(group(`${name}-${index}`, { ...own, members }), perJob));
        return groups.filter(isConstrained);
      });
      return graft(workloadGroup(meta.id, meta.annotations, sets, store), parts);
    };
    return [
      {
        id: meta.id,
        members: sets.flatMap(({ members }) => members),
        build: () => ({ id: meta.id, root: build() }),
      },
    ];
  },
};
