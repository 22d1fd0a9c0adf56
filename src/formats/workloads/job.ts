import { constrain, type Constraint, type Group } from "../../model/gang.js";
import { ownerName, type Pod } from "../../model/pod.js";
import { labelOf, type Labels, NO_LABELS } from "../../model/selector.js";
import { gatesOf, OWN_GATE, OWNER_MARK, readPodTemplate, type Template } from "../core/pod.js";
import { succeededPods, terminatingPods } from "../core/departed.js";
import { rejectUnknown } from "../core/selectors.js";
import type { Field } from "../field.js";
import { asksForGang, namesOwnLevel } from "../gangs/format.js";
import { COMPLETION_INDEX, indexAt } from "../gangs/rank.js";
import { hasVolcanoMadeGroup, volcanoMinimum } from "../gangs/volcano.js";
import type { Meta } from "../meta.js";
import { QUEUE_NAME } from "../sharing/kueue.js";
import {
  type Expansion,
  type Filled,
  liveKindOf,
  type Replicas,
  type Workload,
  type WorkloadKind,
} from "./expansion.js";
import { statedMinimum, withMinimum, workloadGroup } from "./pod-sets.js";

const JOB_NAME = "batch.kubernetes.io/job-name";
export const JOB_SET_NAME = "jobset.sigs.k8s.io/jobset-name";

const FINAL_CONDITIONS = ["Complete", "Completed", "Succeeded", "Failed", "FailureTarget", "SuccessCriteriaMet"];

export interface JobSpec {
  readonly parallelism: number;
  readonly completions: number | undefined;
  readonly indexed: boolean;
  /** Undefined for a manifest that has no status. */
  readonly progress: Progress | undefined;
  readonly template: Template;
  readonly hasOwnGate: boolean;
  /** A pod that is being deleted is replaced only once it has ended. */
  readonly replacesOnlyFailed: boolean;
  /** From `spec.scheduling`: the pods that must start together, which is 0 under the basic policy. */
  readonly minCount: number | undefined;
  /** From `spec.scheduling`: the levels of which all its pods share a domain. */
  readonly levels: readonly Constraint[];
}

/** Kueue suspends what it manages, and writes the flavors into the templates when it lets that go. */
export function isAdmitted(spec: Field, { uid }: Meta): boolean {
  return uid !== undefined && !spec.get("suspend").flag();
}

export function isFinished(status: Field): boolean {
  const isFinal = (type: unknown): boolean => FINAL_CONDITIONS.includes(String(type));
  return status
    .get("conditions")
    .items()
    .some((condition) => isFinal(condition.get("type").value) && condition.get("status").flag());
}

export const NOT_BEGUN: Progress = { finished: false, done: 0, ranges: [] };

interface Progress {
  readonly finished: boolean;
  /** How many of its completions need no more pods. */
  readonly done: number;
  /** Their indexes, as ranges with both ends included. */
  readonly ranges: readonly (readonly [number, number])[];
}

export function readJobSpec(spec: Field, status: Field, isAdmitted: boolean): JobSpec {
  const failed = readRanges(status.get("failedIndexes"));
  const done = failed.reduce(
    (sum, [first, last]) => sum + last - first + 1,
    status.get("succeeded").optionalInteger() ?? 0,
  );
  const progress = {
    finished: isFinished(status),
    done,
    ranges: [...readRanges(status.get("completedIndexes")), ...failed],
  };
  const parallelism = spec.get("parallelism").optionalInteger() ?? 1;
  const replacement = spec.get("podReplacementPolicy").optionalChoice(["Failed", "TerminatingOrFailed"]);
  return {
    ...readScheduling(spec.get("scheduling"), parallelism),
    parallelism,
    completions: spec.get("completions").optionalInteger(),
    indexed: spec.get("completionMode").optionalChoice(["Indexed", "NonIndexed"]) === "Indexed",
    progress: Object.keys(status.mapping()).length > 0 ? progress : undefined,
    template: { ...readPodTemplate(spec.get("template")), isAdmitted },
    replacesOnlyFailed: replacement === "Failed" || spec.get("podFailurePolicy").present,
    hasOwnGate: gatesOf(spec.get("template").get("spec")).includes(OWN_GATE),
  };
}

function readScheduling(scheduling: Field, parallelism: number): Pick<JobSpec, "minCount" | "levels"> {
  const policy = scheduling.get("schedulingPolicy");
  rejectUnknown(policy, ["basic", "gang"]);
  const topology = scheduling.get("schedulingConstraints").get("topology").items();
  const levels = topology.map((level) => ({ required: level.get("key").name() }));
  const gang = policy.get("gang");
  if (gang.present) return { minCount: gang.get("minCount").optionalInteger(1) ?? parallelism, levels };
  return { minCount: levels.length > 0 ? 0 : undefined, levels };
}

function readRanges(ranges: Field): Progress["ranges"] {
  return (ranges.optionalName()?.split(",") ?? []).map((range) => {
    const [, first, last = first] =
      /^(\d{1,10})(?:-(\d{1,10}))?$/.exec(range) ?? ranges.expected("ranges such as 1,3-5");
    return [Number(first), Number(last)];
  });
}

/** How many pods run at once. Without `completions`, the first success ends the Job. */
export function widthOf({ parallelism, completions }: JobSpec, done = 0): number {
  return Math.min(
    parallelism,
    completions === undefined ? (done > 0 ? 0 : parallelism) : Math.max(0, completions - done),
  );
}

function progressOfPods(succeeded: readonly Template[]): Progress {
  const indexes = succeeded.flatMap((pod) => indexAt(pod, COMPLETION_INDEX) ?? []);
  return { finished: false, done: succeeded.length, ranges: indexes.map((index) => [index, index]) };
}

export function jobNameOf(pod: Pick<Pod, "labels" | "owner">): string | undefined {
  return labelOf(pod.labels, JOB_NAME) ?? labelOf(pod.labels, "job-name") ?? ownerName(pod, "batch", "Job");
}

export function jobPods(
  expansion: Expansion,
  workload: Meta,
  kind: string,
  name: string,
  job: JobSpec,
  labels: Labels,
  lateness: Pick<Replicas, "lateFrom" | "relative"> = {},
): Filled {
  const { namespace } = workload;
  const existing = [JOB_NAME, "job-name"]
    .map((key) => expansion.labelled(namespace, key, name))
    .find((pods) => pods.length > 0);
  const { finished, done, ranges } =
    job.progress ?? progressOfPods(succeededPods(expansion.context.store, namespace, JOB_NAME, name));
  const width = finished ? 0 : widthOf(job, done);
  // Live, the replacements are among the pods that are yet to come, whatever holds them back.
  const awaited = job.replacesOnlyFailed && !expansion.isPartial ? awaitedPods(expansion, namespace, name) : [];
  const kept = awaited.flatMap((pod) => indexAt(pod, COMPLETION_INDEX) ?? []).map((index) => [index, index] as const);
  const skipped = [...ranges, ...kept].sort(([a], [b]) => b - a);
  const uid = (kind === "Job" && workload.uid) || `${namespace}/${name}`;
  const { members, absent } = expansion.fill({
    ...lateness,
    workload,
    kind,
    count: Math.max(0, width - awaited.length),
    existing: existing ?? expansion.ownedBy(jobKind, namespace, name),
    indexLabel: COMPLETION_INDEX,
    nextIndex(index) {
      while ((skipped.at(-1)?.[0] ?? Infinity) <= index) index = Math.max(index, (skipped.pop()?.[1] ?? 0) + 1);
      return index;
    },
    describe: (index) => ({
      name: `${name}-${index}`,
      template: job.template,
      labels: {
        ...labels,
        [JOB_NAME]: name,
        "job-name": name,
        "batch.kubernetes.io/controller-uid": uid,
        "controller-uid": uid,
        ...(job.indexed ? { [COMPLETION_INDEX]: String(index) } : {}),
      },
    }),
  });
  if (expansion.isPartial || members.length >= width || awaited.length === 0) return { members, absent };
  expansion.context.warnings.add(
    "Pods that are being deleted are not replaced until they have ended, in Job",
    `${namespace}/${name}`,
  );
  return { members, absent: width - members.length };
}

function awaitedPods({ context }: Expansion, namespace: string, job: string): Template[] {
  return terminatingPods(context.store, namespace).filter(
    ({ labels, meta: { owner } }) => jobNameOf({ labels, owner }) === job,
  );
}

/** A Job is a gang only if it asks to be: by `spec.scheduling`, by an annotation, or by being in a Kueue queue. */
export const jobKind: WorkloadKind<Workload & { readonly job: JobSpec }> = {
  group: "batch",
  name: "Job",
  namespaced: true,
  read(object, meta) {
    const job = readJobSpec(object.get("spec"), object.get("status"), isAdmitted(object.get("spec"), meta));
    return {
      meta,
      job,
      size: widthOf(job),
      isSuspended: object.get("spec").get("suspend").flag(),
    };
  },
  expand({ meta, job, isWrapped = false }, expansion) {
    const owner = labelOf(meta.labels, JOB_SET_NAME) ?? (meta.owner?.kind === "JobSet" ? meta.owner.name : undefined);
    if (expansion.hasExpanded({ group: "jobset.x-k8s.io", name: "JobSet" }, `${meta.namespace}/${owner}`)) return [];
    const { annotations } = job.template;
    const { store, warnings } = expansion.context;
    const volcano = volcanoMinimum(meta, job.template, warnings);
    const isWhole =
      isWrapped ||
      labelOf(meta.labels, QUEUE_NAME) !== undefined ||
      asksForGang(meta.annotations) ||
      asksForGang(annotations);
    const isGang = isWhole || volcano !== undefined || job.minCount !== undefined;
    if (!isGang && expansion.isPartial) return [];
    const { members, absent } = jobPods(expansion, meta, "Job", meta.name, job, NO_LABELS);
    if (!isGang) return [];
    const build = (): Group => {
      const sets = [{ name: meta.name, members, absent, annotations }];
      const stated = statedMinimum(meta.annotations) ?? (isWhole && job.minCount === 0 ? undefined : job.minCount);
      // To Volcano, a pod that has succeeded still counts as a member.
      const minimum =
        volcano === undefined
          ? stated && Math.min(stated, members.length + absent)
          : Math.max(
              0,
              volcano - (job.progress?.done ?? succeededPods(store, meta.namespace, JOB_NAME, meta.name).length),
            );
      const root = workloadGroup(meta.id, meta.annotations, sets, store);
      return job.levels.reduce<Group>(constrain, withMinimum(root, minimum));
    };
    const overridesPodGroups = volcano !== undefined && members.some(hasVolcanoMadeGroup);
    return [{ id: meta.id, members, overridesPodGroups, build: () => ({ id: meta.id, root: build() }) }];
  },
};

export const liveJobKind = liveKindOf(jobKind);

/** Whether the Job names a level, and nothing on its pods would make a scheduler look at it. */
export function isLostOnItsPods({ meta, job }: Workload & { readonly job: JobSpec }): boolean {
  return namesOwnLevel(meta.annotations) && !marksItsPods(job) && !job.progress?.finished;
}

export function marksItsPods({
  hasOwnGate,
  template: { annotations },
}: Pick<JobSpec, "hasOwnGate" | "template">): boolean {
  return hasOwnGate || asksForGang(annotations) || labelOf(annotations, OWNER_MARK) !== undefined;
}
