import { constrain, type Constraint, type Family, type Group, group, isConstrained } from "../../model/gang.js";
import { labelOf, type Labels, selectorOf } from "../../model/selector.js";
import { withNodeRules } from "../../model/shape.js";
import type { Member, Template } from "../core/pod.js";
import type { Field } from "../field.js";
import { annotatedConstraint, setting } from "../gangs/format.js";
import { graft } from "../gangs/graft.js";
import { JOB_INDEX } from "../gangs/rank.js";
import type { Meta } from "../meta.js";
import { type Expansion, findWorkload, SPARE_STAND_INS, type Workload, type WorkloadKind } from "./expansion.js";
import {
  isAdmitted,
  isFinished,
  JOB_SET_NAME,
  jobKind,
  jobNameOf,
  jobPods,
  type JobSpec,
  NOT_BEGUN,
  readJobSpec,
  widthOf,
} from "./job.js";
import { workloadGroup } from "./pod-sets.js";
import { type Dependency, stagesOf } from "./stages.js";

const EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology";
const NODE_SELECTOR_STRATEGY = "alpha.jobset.sigs.k8s.io/node-selector";
const NAMESPACED_JOB = "alpha.jobset.sigs.k8s.io/namespaced-job";
const NO_SCHEDULE = { key: "alpha.jobset.sigs.k8s.io/no-schedule", value: undefined, effect: "NoSchedule" } as const;
const PRIORITY = "jobset.sigs.k8s.io/priority";
const JOB_KEY = "jobset.sigs.k8s.io/job-key";
export const REPLICATED_JOB_NAME = "jobset.sigs.k8s.io/replicatedjob-name";

interface ReplicatedJob {
  readonly name: string;
  readonly replicas: number;
  /** The level of which each of its Jobs has a domain to itself. */
  readonly exclusive: string | undefined;
  /** Each Job has its domain by node labels that an administrator has set, and not by affinity. */
  readonly selectsNodes: boolean;
  readonly perJob: readonly Constraint[];
  readonly job: JobSpec;
  /** Its Jobs are made only once these are ready or complete. */
  readonly dependsOn: readonly Dependency[];
}

/** A JobSet is one gang, with a pod set for each replicated job. */
export const jobSetKind: WorkloadKind<Workload & { readonly replicated: readonly ReplicatedJob[] }> = {
  group: "jobset.x-k8s.io",
  name: "JobSet",
  namespaced: true,
  read(object, meta) {
    const items = isFinished(object.get("status")) ? [] : object.get("spec").get("replicatedJobs").items();
    const isInOrder = object.get("spec").get("startupPolicy").get("startupPolicyOrder").value === "InOrder";
    const replicated = items.map((item, index) =>
      readReplicatedJob(
        item,
        meta.annotations,
        isAdmitted(object.get("spec"), meta),
        isInOrder ? items[index - 1] : undefined,
      ),
    );
    return {
      meta,
      size: replicated.reduce((sum, { replicas, job }) => sum + replicas * Math.max(1, widthOf(job)), 0),
      replicated,
      isSuspended: object.get("spec").get("suspend").flag(),
    };
  },
  expand({ meta, replicated }, expansion) {
    const sets = replicated.map((own) => {
      const { jobs, absent } = expandJobs(meta, own, expansion);
      const members = [...jobs.values()].flat();
      return { ...own, jobs, members, absent, annotations: own.job.template.annotations, podsPerJob: widthOf(own.job) };
    });
    for (const [{ members }, stage] of stagesOf(sets)) for (const pod of members) expansion.stages.set(pod, stage);
    const build = (): Group => {
      const parts = sets.flatMap(({ name, jobs, exclusive, perJob }) => {
        return [...jobs]
          .map(([index, members]) => {
            const own = exclusive ? { required: exclusive, exclusiveAmong: familyOf(members) } : {};
            return perJob.reduce<Group>(constrain, group(`${name}-${index}`, { ...own, members }));
          })
          .filter(isConstrained);
      });
      return graft(workloadGroup(meta.id, meta.annotations, sets, expansion.context.store), parts);
    };
    const members = sets.flatMap((set) => set.members);
    return [{ id: meta.id, members, build: () => ({ id: meta.id, root: build() }) }];
  },
};

function readReplicatedJob(
  item: Field,
  ofSet: Labels,
  isAdmitted: boolean,
  previous: Field | undefined,
): ReplicatedJob {
  const template = item.get("template");
  const own = template.get("metadata").get("annotations").labels();
  const level = setting(own, EXCLUSIVE) ?? setting(ofSet, EXCLUSIVE);
  const hasStrategy = (annotations: Labels): boolean => labelOf(annotations, NODE_SELECTOR_STRATEGY) !== undefined;
  const selectsNodes = level !== undefined && (hasStrategy(own) || (hasStrategy(ofSet) && !!setting(ofSet, EXCLUSIVE)));
  const job = readJobSpec(template.get("spec"), template.get("status"), isAdmitted);
  return {
    name: item.get("name").name(),
    replicas: item.get("replicas").optionalInteger() ?? 1,
    exclusive: selectsNodes ? undefined : level,
    selectsNodes,
    perJob: [annotatedConstraint(own), ...job.levels],
    job,
    dependsOn: (previous ? [previous] : item.get("dependsOn").items()).map((other) => ({
      name: other.get("name").name(),
      mustEnd: other.get("status").value === "Complete",
    })),
  };
}

/** JobSet repels only pods of the Job's own priority. Its older releases set no such label, and repel all. */
function familyOf([first]: readonly Member[]): Family {
  const value = first && labelOf(first.labels, PRIORITY);
  return { label: JOB_KEY, sharing: value === undefined ? undefined : { key: PRIORITY, value } };
}

function onOwnNodes(template: Template, namespacedJob: string): Template {
  const shape = withNodeRules(template.spec.shape, selectorOf({ [NAMESPACED_JOB]: namespacedJob }), [NO_SCHEDULE]);
  return { ...template, spec: { ...template.spec, shape } };
}

/** The pods of each Job by its index, and how many more are only counted. */
function expandJobs(
  meta: Meta,
  { name, replicas, selectsNodes, exclusive, dependsOn, job }: ReplicatedJob,
  expansion: Expansion,
): { jobs: Map<number, Member[]>; absent: number } {
  const { store, classes } = expansion.context;
  // A label's value cannot start with a minus sign.
  const priority = String(classes.priorityOf(job.template.spec, meta.id)).replace("-", "n");
  const prefix = `${meta.name}-${name}-`;
  const jobs = new Map<number, Member[]>();
  let [absent, incomplete] = [0, 0];
  // JobSet's webhook refuses a Job's other pods until the first is bound in its exclusive domain.
  const lateFrom = dependsOn.length > 0 ? 0 : exclusive === undefined ? undefined : 1;
  const [relative] = lateFrom === 0 ? expansion.labelled(meta.namespace, JOB_SET_NAME, meta.name) : [];
  const unborn = lateFrom === 0 && expansion.context.knowsOwners ? { ...job, progress: NOT_BEGUN } : job;
  const expandJob = (index: number): void => {
    const jobName = `${prefix}${index}`;
    // The child Job, if it is in the input, knows which of its pods have finished.
    const id = `${meta.namespace}/${jobName}`;
    const progress = (store.all(jobKind).get(id) ?? findWorkload(store, jobKind, id))?.job ?? unborn;
    const labels = {
      [JOB_SET_NAME]: meta.name,
      [REPLICATED_JOB_NAME]: name,
      [JOB_INDEX]: String(index),
      [JOB_KEY]: id,
      [PRIORITY]: priority,
    };
    const template = selectsNodes ? onOwnNodes(job.template, `${meta.namespace}_${jobName}`) : job.template;
    const madeBefore = expansion.made.length;
    const filled = jobPods(expansion, meta, "JobSet", jobName, { ...progress, template }, labels, {
      lateFrom,
      relative,
    });
    jobs.set(index, filled.members);
    absent += filled.absent;
    if (expansion.made.slice(madeBefore).some(({ isLate }) => !isLate)) incomplete++;
  };

  const width = widthOf(job);
  const isEnough = (): boolean =>
    expansion.isPartial &&
    (width === 0 || incomplete >= SPARE_STAND_INS || (lateFrom === 0 && expansion.lateLeft === 0));
  while (jobs.size < replicas && !isEnough()) expandJob(jobs.size);
  if (jobs.size === replicas) return { jobs, absent };

  // Of the remaining Jobs, those without a pod are only counted.
  const started = expansion.labelled(meta.namespace, JOB_SET_NAME, meta.name).flatMap((pod) => {
    const jobName = jobNameOf(pod);
    return jobName?.startsWith(prefix) && /^\d+$/.test(jobName.slice(prefix.length))
      ? Number(jobName.slice(prefix.length))
      : [];
  });
  for (const index of started.sort((a, b) => a - b)) if (index < replicas && !jobs.has(index)) expandJob(index);
  return { jobs, absent: lateFrom === 0 ? 0 : absent + (replicas - jobs.size) * width };
}
