import { levelsIn } from "../gangs/format.js";
import type { Workload, WorkloadKind } from "./expansion.js";
import { jobKind, type JobSpec } from "./job.js";

/** A manifest stands for one run, which has the template's metadata. A stored one has made Jobs of its runs. */
export const cronJobKind: WorkloadKind<Workload & { readonly job: JobSpec }> = {
  group: "batch",
  name: "CronJob",
  namespaced: true,
  read(object, meta) {
    const template = object.get("spec").get("jobTemplate");
    const metadata = template.get("metadata");
    return jobKind.read(template, {
      ...meta,
      labels: metadata.get("labels").labels(),
      annotations: { ...metadata.get("annotations").labels(), ...levelsIn(meta.annotations) },
    });
  },
  expand: (run, expansion) => (run.meta.uid === undefined ? jobKind.expand(run, expansion) : []),
};
