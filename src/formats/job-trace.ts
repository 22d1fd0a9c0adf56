// Lists of jobs with the columns job_id, submission_time, duration and num_gpu, as Kubernetes objects. A file is a team.
import path from "node:path";
import { InputError } from "../model/errors.js";
import { GPU } from "../model/quantity.js";
import { count, DURATION, name, tableIn } from "./alibaba.js";
import { within } from "./field.js";

/** The lists say nothing of machines, so a larger job is split into pods of this size. */
const GPUS_PER_NODE = 8;
const MAX_GPUS = 100_000;
const GROUP_LABEL = "scheduling.x-k8s.io/pod-group";

export function isJobList(bytes: Buffer): boolean {
  return /submission_time/i.test(bytes.toString("latin1", 0, 4096).replaceAll("\0", ""));
}

/** The namespace of the file's jobs. */
export function teamOf(file: string): string {
  return path
    .parse(file)
    .name.toLowerCase()
    .replace(/[^a-z0-9-]+/g, "-");
}

export function readJobList(bytes: Buffer, namespace: string): object[] {
  return tableIn(bytes, "submission_time").flatMap(({ row, line }) =>
    within(`line ${line}`, () => {
      const [job, gpus] = [name(row, "job_id"), count(row, "num_gpu")];
      if (gpus < 1 || gpus > MAX_GPUS) throw new InputError(`num_gpu: expected from 1 to ${MAX_GPUS}, found ${gpus}`);
      const common = {
        namespace,
        annotations: { [DURATION]: `${count(row, "duration")}s` },
        creationTimestamp: new Date(1000 * count(row, "submission_time")).toISOString(),
      };
      const podOf = (metadata: object, gpus: number): object => ({
        apiVersion: "v1",
        kind: "Pod",
        metadata: { ...common, ...metadata },
        spec: { containers: [{ name: "main", resources: { requests: { [GPU]: gpus } } }] },
      });
      if (gpus <= GPUS_PER_NODE) return [podOf({ name: job }, gpus)];
      const minMember = Math.ceil(gpus / GPUS_PER_NODE);
      return [
        {
          apiVersion: "scheduling.x-k8s.io/v1alpha1",
          kind: "PodGroup",
          metadata: { namespace, name: job },
          spec: { minMember },
        },
        ...Array.from({ length: minMember }, (_, index) =>
          podOf(
            { name: `${job}-${index}`, labels: { [GROUP_LABEL]: job } },
            Math.min(GPUS_PER_NODE, gpus - index * GPUS_PER_NODE),
          ),
        ),
      ];
    }),
  );
}

export function plainNodes(nodes: number): object[] {
  return Array.from({ length: nodes }, (_, index) => ({
    apiVersion: "v1",
    kind: "Node",
    metadata: { name: `node-${String(index).padStart(String(nodes).length, "0")}` },
    status: { allocatable: { cpu: 96, memory: "1Ti", pods: 110, [GPU]: GPUS_PER_NODE } },
  }));
}
