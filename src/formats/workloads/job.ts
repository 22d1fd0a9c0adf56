import type { Group } from "../../model/gang.js";
import { ownerName, type Pod } from "../../model/pod.js";
import { labelOf, type Labels, NO_LABELS } from "../../model/selector.js";
import { gatesOf, OWN_GATE, OWNER_MARK, readPodTemplate, type Template } from "../core/pod.js";
import { succeededPods } from "../core/succeeded.js";
import type { Field } from "../field.js";
import { asksForGang, namesOwnLevel } from "../gangs/format.js";
import { COMPLETION_INDEX, indexAt } from "../gangs/rank.js";
import type { Meta } from "../meta.js";
import type { Expansion, Filled, Workload, WorkloadKind } from "./expansion.js";
import { statedMinimum, withMinimum, workloadGroup } from "./pod-sets.js";

const JOB_NAME = "batch.kubernetes.io/job-name";
export const JOB_SET_NAME = "jobset.sigs.k8s.io/jobset-name";

const FINAL_CONDITIONS = ["Complete", "Completed", "Failed", "FailureTarget", "SuccessCriteriaMet"];

export interface JobSpec {
  readonly parallelism: number;
  readonly completions: number | undefined;
  readonly indexed: boolean;
  /** Undefined for a manifest that has no status. */
  readonly progress: Progress | undefined;
  readonly template: Template;
  readonly hasOwnGate: boolean;
}

export function isFinished(status: Field): boolean {
  const isFinal = (type: unknown): boolean => FINAL_CONDITIONS.includes(String(type));
  return status
    .get("conditions")
    .items()
    .some((condition) => isFinal(condition.get("type").value) && condition.get("status").flag());
}

interface Progress {
  readonly finished: boolean;
  /** How many of its completions need no more pods. */
  readonly done: number;
  /** Their indexes, as ranges with both ends included. */
  readonly ranges: readonly (readonly [number, number])[];
}

export function readJobSpec(spec: Field, status: Field): JobSpec {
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
  return {
    parallelism: spec.get("parallelism").optionalInteger() ?? 1,
    completions: spec.get("completions").optionalInteger(),
    indexed: spec.get("completionMode").optionalChoice(["Indexed", "NonIndexed"]) === "Indexed",
    progress: Object.keys(status.mapping()).length > 0 ? progress : undefined,
    template: readPodTemplate(spec.get("template")),
    hasOwnGate: gatesOf(spec.get("template").get("spec")).includes(OWN_GATE),
  };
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
): Filled {
  const { namespace } = workload;
  const existing = [JOB_NAME, "job-name"]
    .map((key) => expansion.labelled(namespace, key, name))
    .find((pods) => pods.length > 0);
  const { finished, done, ranges } =
    job.progress ?? progressOfPods(succeededPods(expansion.context.store, namespace, JOB_NAME, name));
  const skipped = ranges.toSorted(([a], [b]) => b - a);
  return expansion.fill({
    workload,
    kind,
    count: finished ? 0 : widthOf(job, done),
    existing: existing ?? expansion.ownedByJob(namespace, name),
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
        ...(job.indexed ? { [COMPLETION_INDEX]: String(index) } : {}),
      },
    }),
  });
}

/** A Job is a gang only if it asks to be, by a topology annotation or by being in a Kueue queue. */
export const jobKind: WorkloadKind<Workload & { readonly job: JobSpec }> = {
  group: "batch",
  name: "Job",
  namespaced: true,
  read(object, meta) {
    const job = readJobSpec(object.get("spec"), object.get("status"));
    return {
      meta,
      job,
      size: widthOf(job),
    };
  },
  expand({ meta, job }, expansion) {
    const owner = labelOf(meta.labels, JOB_SET_NAME) ?? (meta.owner?.kind === "JobSet" ? meta.owner.name : undefined);
    if (expansion.hasExpanded("JobSet", `${meta.namespace}/${owner}`)) return [];
    const { annotations } = job.template;
    const isQueued = labelOf(meta.labels, "kueue.x-k8s.io/queue-name") !== undefined;
    const isGang = isQueued || asksForGang(meta.annotations) || asksForGang(annotations);
    if (!isGang && expansion.isPartial) return [];
    const { members, absent } = jobPods(expansion, meta, "Job", meta.name, job, NO_LABELS);
    if (!isGang) return [];
    const build = (): Group => {
      const sets = [{ name: meta.name, members, absent, annotations }];
      const minimum = statedMinimum(meta.annotations);
      return withMinimum(
        workloadGroup(meta.id, meta.annotations, sets, expansion.context.store),
        minimum && Math.min(minimum, members.length + absent),
      );
    };
    return [{ id: meta.id, members, build: () => ({ id: meta.id, root: build() }) }];
  },
};

export const liveJobKind = { ...jobKind };

/** Whether the Job names a level, and nothing on its pods would make a scheduler look at it. */
export function isLostOnItsPods({ meta, job }: Workload & { readonly job: JobSpec }): boolean {
  const { annotations } = job.template;
  const isMarked = job.hasOwnGate || asksForGang(annotations) || labelOf(annotations, OWNER_MARK) !== undefined;
  return namesOwnLevel(meta.annotations) && !isMarked && !job.progress?.finished;
}
