import { collapse, type Group, mapGroups, membersOf } from "../../model/gang.js";
import { labelOf, type Labels, NO_LABELS } from "../../model/selector.js";
import { type Member, readPodTemplate, type Template } from "../core/pod.js";
import type { Field } from "../field.js";
import { COMPLETION_INDEX } from "../gangs/rank.js";
import type { Kind } from "../kind.js";
import type { Meta } from "../meta.js";
import type { Expansion, Workload } from "./expansion.js";
import { asksForGang, statedMinimum, workloadGroup } from "./pod-sets.js";

const JOB_NAME = "batch.kubernetes.io/job-name";
export const JOB_SET_NAME = "jobset.sigs.k8s.io/jobset-name";

export interface JobSpec {
  /** How many pods run at once from now on. */
  readonly count: number;
  readonly indexed: boolean;
  /** Ranges of indexes, both ends included, in ascending order. */
  readonly completed: readonly (readonly [number, number])[];
  readonly template: Template;
}

export function isFinished(status: Field): boolean {
  const isFinal = (type: unknown): boolean => type === "Complete" || type === "Completed" || type === "Failed";
  return status
    .get("conditions")
    .items()
    .some((condition) => isFinal(condition.get("type").value) && condition.get("status").flag());
}

export function readJobSpec(spec: Field, status: Field): JobSpec {
  const parallelism = spec.get("parallelism").optionalInteger() ?? 1;
  const completions = spec.get("completions").optionalInteger();
  const succeeded = status.get("succeeded").optionalInteger() ?? 0;
  // Without `completions`, the first success ends the Job.
  const outstanding =
    completions === undefined ? (succeeded > 0 ? 0 : parallelism) : Math.max(0, completions - succeeded);
  const ranges = status.get("completedIndexes");
  const completed = (ranges.optionalName()?.split(",") ?? []).map((range) => {
    const [, first, last = first] =
      /^(\d{1,10})(?:-(\d{1,10}))?$/.exec(range) ?? ranges.expected("ranges such as 1,3-5");
    return [Number(first), Number(last)] as const;
  });
  return {
    count: isFinished(status) ? 0 : Math.min(parallelism, outstanding),
    indexed: spec.get("completionMode").optionalChoice(["Indexed", "NonIndexed"]) === "Indexed",
    completed,
    template: readPodTemplate(spec.get("template")),
  };
}

export function jobPods(
  expansion: Expansion,
  workload: Meta,
  kind: string,
  name: string,
  job: JobSpec,
  labels: Labels,
): Member[] {
  const { namespace } = workload;
  const existing = [JOB_NAME, "job-name"]
    .map((key) => expansion.labelled(namespace, key, name))
    .find((pods) => pods.length > 0);
  let range = 0;
  return expansion.fill({
    workload,
    kind,
    count: job.count,
    existing: existing ?? expansion.ownedBy(namespace, "Job", name),
    indexLabel: COMPLETION_INDEX,
    nextIndex(index) {
      for (let done = job.completed[range]; done && done[0] <= index; done = job.completed[++range])
        index = Math.max(index, done[1] + 1);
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
export const jobKind: Kind<Workload & { readonly job: JobSpec }> = {
  group: "batch",
  name: "Job",
  namespaced: true,
  read(object, meta) {
    const job = readJobSpec(object.get("spec"), object.get("status"));
    const { annotations } = job.template;
    return {
      meta,
      job,
      size: job.count,
      expand(expansion) {
        const owner =
          labelOf(meta.labels, JOB_SET_NAME) ?? (meta.owner?.kind === "JobSet" ? meta.owner.name : undefined);
        if (expansion.hasExpanded("JobSet", `${meta.namespace}/${owner}`)) return [];
        const members = jobPods(expansion, meta, "Job", meta.name, job, NO_LABELS);
        const isQueued = labelOf(meta.labels, "kueue.x-k8s.io/queue-name") !== undefined;
        if (!isQueued && !asksForGang(meta.annotations) && !asksForGang(annotations)) return [];
        const build = (): Group =>
          withMinimum(
            workloadGroup(
              meta.id,
              meta.annotations,
              [{ name: meta.name, members, annotations }],
              expansion.context.store,
            ),
            statedMinimum(meta.annotations),
          );
        return [{ id: meta.id, members, build: () => ({ id: meta.id, root: build() }) }];
      },
    };
  },
};

/** Slices stay whole, but only as many pods as the minimum are needed. */
function withMinimum(root: Group, minimum: number | undefined): Group {
  if (minimum === undefined) return root;
  const size = membersOf(root).length;
  const minPods = Math.min(minimum, size);
  return mapGroups(root, (inner) =>
    collapse(
      membersOf(inner).length === size
        ? { ...inner, minPods, minChildren: inner.children.length === 1 ? 1 : 0 }
        : inner,
    ),
  );
}
