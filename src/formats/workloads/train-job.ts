// A TrainJob is the JobSet that Kubeflow Trainer makes from its runtime.
import { InputError } from "../../model/errors.js";
import { ownerName } from "../../model/pod.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import { Field, isMapping, type Mapping, within } from "../field.js";
import type { Kind, Store } from "../kind.js";
import { findWorkload, type Workload, type WorkloadKind } from "./expansion.js";
import { jobSetKind } from "./job-set.js";
import { isFinished, JOB_SET_NAME } from "./job.js";

const GROUP = "trainer.kubeflow.org";
const STEP = `${GROUP}/trainjob-ancestor-step`;
const NODE = "node";

function runtimeKind(name: string, namespaced: boolean): Kind<Mapping> {
  return { group: GROUP, name, namespaced, optional: true, read: (object) => object.get("spec").mapping() };
}

const clusterRuntimeKind = runtimeKind("ClusterTrainingRuntime", false);
const namespacedRuntimeKind = runtimeKind("TrainingRuntime", true);
export const RUNTIME_KINDS = [clusterRuntimeKind, namespacedRuntimeKind];

interface TrainJob extends Workload {
  readonly runtime: { readonly name: string; readonly isNamespaced: boolean };
  readonly numNodes: number | undefined;
  readonly resourcesPerNode: Mapping;
  /** In order, each in the form of a JobSet. */
  readonly patches: readonly Mapping[];
  readonly isFinished: boolean;
}

export const trainJobKind: WorkloadKind<TrainJob> = {
  group: GROUP,
  name: "TrainJob",
  namespaced: true,
  optional: true,
  read(object, meta) {
    const spec = object.get("spec");
    const [reference, trainer] = [spec.get("runtimeRef"), spec.get("trainer")];
    const kind = reference.get("kind").optionalChoice(RUNTIME_KINDS.map(({ name }) => name));
    return {
      meta,
      size: 0,
      runtime: { name: reference.get("name").name(), isNamespaced: kind === namespacedRuntimeKind.name },
      numNodes: trainer.get("numNodes").optionalInteger(),
      resourcesPerNode: trainer.get("resourcesPerNode").mapping(),
      patches: readPatches(spec),
      isSuspended: spec.get("suspend").flag(),
      isFinished: isFinished(object.get("status")),
    };
  },
  expand(job, expansion) {
    const [{ meta }, { store, warnings }] = [job, expansion.context];
    try {
      // Runtimes get edited, so the JobSet that exists is what counts.
      const made = meta.uid === undefined ? undefined : findWorkload(store, jobSetKind, meta.id);
      const set = made ?? (job.isFinished ? undefined : within(`TrainJob ${meta.id}`, () => jobSetOf(job, store)));
      if (!set) return [];
      const annotations = { ...set.meta.annotations, ...meta.annotations };
      return expansion.expand(jobSetKind, { ...set, meta: { ...set.meta, annotations } });
    } catch (error) {
      if (!(error instanceof InputError) || meta.uid === undefined) throw error;
      warnings.add("An object cannot be read, so it is left out", error.message);
      return [];
    }
  },
};

export function trainJobOf({ namespace, labels }: Member, store: Store): string | undefined {
  const name = labelOf(labels, JOB_SET_NAME);
  const set = name === undefined ? undefined : findWorkload(store, jobSetKind, `${namespace}/${name}`);
  return set && ownerName(set.meta, GROUP, trainJobKind.name);
}

/** Each release of Trainer has had its own form. */
function readPatches(spec: Field): Mapping[] {
  const ofTargets = (item: Field, template: unknown): Mapping => {
    const targets = item.get("targetJobs").items();
    return {
      spec: {
        replicatedJobs: targets.map((job) => ({ name: job.get("name").name(), template: { spec: { template } } })),
      },
    };
  };
  return [
    { metadata: { labels: spec.get("labels").labels(), annotations: spec.get("annotations").labels() } },
    ...spec
      .get("podSpecOverrides")
      .items()
      .map((item) => ofTargets(item, { spec: item.value })),
    ...spec
      .get("podTemplateOverrides")
      .items()
      .map((item) => ofTargets(item, item.value)),
    ...spec
      .get("runtimePatches")
      .items()
      .map((item) => item.get("trainingRuntimeSpec").get("template").mapping()),
  ];
}

function jobSetOf(job: TrainJob, store: Store): ReturnType<typeof jobSetKind.read> {
  const {
    meta,
    runtime: { name, isNamespaced },
  } = job;
  const kind = isNamespaced ? namespacedRuntimeKind : clusterRuntimeKind;
  const stored = store.all(kind).get(isNamespaced ? `${meta.namespace}/${name}` : name);
  if (!stored) throw new InputError(`spec.runtimeRef: ${kind.name} ${name} is not in the input; add it, or --live`);
  return within(`${kind.name} ${name}`, () => {
    const runtime = new Field({ spec: stored }).get("spec");
    const set = new Field([...job.patches, sizing(job, runtime)].reduce(merged, runtime.get("template").mapping()));
    return jobSetKind.read(set, { ...meta, annotations: set.get("metadata").get("annotations").labels() });
  });
}

/** The patch that gives the trainer's Jobs their nodes and resources. */
function sizing({ numNodes, resourcesPerNode: resources }: TrainJob, runtime: Field): Mapping {
  const policy = runtime.get("mlPolicy");
  const nodes = numNodes ?? policy.get("numNodes").optionalInteger() ?? 1;
  const [isMpi, launcherIsNode] = [policy.get("mpi").present, policy.get("mpi").get("runLauncherAsNode").flag()];
  const items = runtime.get("template").get("spec").get("replicatedJobs").items();
  const replicatedJobs = items.flatMap((item) => {
    const name = item.get("name").name();
    const isTrainer = item.get("template").get("metadata").get("labels").get(STEP).value === "trainer";
    if (!isTrainer && !(isMpi && name === NODE)) return [];
    const isLauncher = isMpi && name !== NODE;
    const pods = isLauncher ? 1 : launcherIsNode ? Math.max(nodes - 1, 1) : nodes;
    const containers = item.get("template").get("spec").get("template").get("spec").get("containers").items();
    const isSized = (!isLauncher || launcherIsNode) && containers.some((one) => one.get("name").value === NODE);
    const template = { spec: { containers: isSized ? [{ name: NODE, resources }] : [] } };
    return { name, replicas: 1, template: { spec: { parallelism: pods, completions: pods, template } } };
  });
  return { spec: { replicatedJobs } };
}

/** Mappings merge by key, and lists of named items by name. Any other value is replaced. */
function merged(base: unknown, patch: unknown): unknown {
  if (isMapping(base) && isMapping(patch))
    return {
      ...base,
      ...Object.fromEntries(Object.entries(patch).map(([key, value]) => [key, merged(base[key], value)])),
    };
  if (!isNamedList(base) || !isNamedList(patch)) return patch ?? base;
  const byName = new Map<unknown, unknown>(base.map((item) => [item["name"], item]));
  for (const item of patch) byName.set(item["name"], merged(byName.get(item["name"]), item));
  return [...byName.values()];
}

function isNamedList(value: unknown): value is Mapping[] {
  return Array.isArray(value) && value.every((item) => isMapping(item) && "name" in item);
}
