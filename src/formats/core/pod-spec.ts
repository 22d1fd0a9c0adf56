// A pod's spec as a shape. Pods mostly repeat a few specs, so each distinct one is read and checked only once.
import { type Amounts, CPU, GPU, isExtended, isHugePages, MAX_AMOUNT, MEMORY, raiseTo } from "../../model/quantity.js";
import {
  type Container,
  containerTotal,
  MAX_RESOURCES,
  type NodeRules,
  podRequests,
  type Shape,
} from "../../model/shape.js";
import { type Field, isMapping, type Mapping } from "../field.js";
import { Interner } from "../interner.js";
import { type Guard, LENIENT, STRICT } from "../reading.js";
import { readNodeRules } from "./node-rules.js";
import { readPodRules } from "./pod-rules.js";
import { rejectUnknown } from "./selectors.js";

export const PREEMPTION_POLICIES = ["PreemptLowerPriority", "Never"] as const;

/** A shape, and what is left for the cluster's classes to settle. */
export interface PodSpec {
  readonly shape: Shape;
  readonly overhead: Amounts;
  /** What `spec.resources` says of the pod as a whole. The requests replace the containers' sum. */
  readonly podLevel: { readonly requests: Amounts; readonly limits: Amounts } | undefined;
  readonly runtimeClassName: string | undefined;
  readonly priority: number | undefined;
  readonly priorityClassName: string | undefined;
  readonly preemptionPolicy: (typeof PREEMPTION_POLICIES)[number] | undefined;
  readonly deadlineMs: number | undefined;
  /** The names of the volumes whose data would be lost with the pod, or left behind on its node. */
  readonly localVolumes: readonly string[];
}

const NO_NODE_RULES: NodeRules = { selector: [], required: undefined, preferred: [], tolerations: [] };
const MAX_REMEMBERED_TOKENS = 1_000_000;
const remembered = new Interner<PodSpec>(MAX_REMEMBERED_TOKENS);

/** What matters of each item of a list. */
type Essence = (item: Mapping) => unknown;
const containerFields: Essence = (item) => [item["name"], item["resources"], item["restartPolicy"], item["ports"]];
const statusFields: Essence = (item) => [item["name"], item["allocatedResources"], item["resources"]];
const STATUS_FIELDS = ["initContainerStatuses", "containerStatuses"];
const SPEC_FIELDS = new Map<string, Essence | true>([
  ["containers", containerFields],
  ["initContainers", containerFields],
  ["volumes", (item) => [Object.keys(item), isLocal(item) && item["name"]]],
  ["resources", true],
  ["overhead", true],
  ["nodeSelector", true],
  ["affinity", true],
  ["tolerations", true],
  ["topologySpreadConstraints", true],
  ["hostNetwork", true],
  ["runtimeClassName", true],
  ["priority", true],
  ["priorityClassName", true],
  ["preemptionPolicy", true],
  ["activeDeadlineSeconds", true],
]);

const ATTACHED_VOLUMES = ["awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "cinder", "iscsi", "rbd"];

/** A running pod that is being resized holds the larger of its old and new size, or the old if the new is infeasible. */
export function readPodSpec(spec: Field, status?: Field): PodSpec {
  remembered.begin();
  identify(spec.mapping(), status?.mapping());
  return remembered.finish(() => read(spec, status, STRICT));
}

/**
 * What can be read of a stored pod that has a fault. With a `status` it is bound, and holds what it requests.
 * A pending one is never tried, so it is left with nothing that could cost other work any time.
 */
export function salvagePodSpec(spec: Field, status: Field | undefined, fault: string): PodSpec {
  remembered.begin();
  identify(spec.mapping(), status?.mapping());
  remembered.add([fault, !status]);
  return remembered.finish(() => {
    const { shape, ...rest } = read(spec, status, LENIENT);
    const requests = podRequests([], new Map(), new Map());
    const kept = status ? shape : { ...shape, containers: [], requests, nodeRules: NO_NODE_RULES, podRules: undefined };
    return { ...rest, shape: { ...kept, fault: `cannot be read: ${fault}` } };
  });
}

/** Every field that `read` looks at, and none of those that differ from pod to pod. */
function identify(spec: Mapping, status: Mapping | undefined): void {
  for (const key in spec) {
    const pick = SPEC_FIELDS.get(key);
    if (pick) identifyField(key, spec[key], pick);
  }
  for (const key of STATUS_FIELDS) if (status?.[key]) identifyField(key, status[key], statusFields);
  if (status && isResizeInfeasible(status)) remembered.add(true);
}

/** Before Kubernetes 1.33 this was a field of its own. */
function isResizeInfeasible({ conditions, resize }: Mapping): boolean {
  const isRefusal = (item: unknown): boolean =>
    isMapping(item) && item["type"] === "PodResizePending" && item["reason"] === "Infeasible";
  return resize === "Infeasible" || (Array.isArray(conditions) && conditions.some(isRefusal));
}

function identifyField(key: string, value: unknown, pick: Essence | true): void {
  remembered.add(key);
  if (pick === true || !Array.isArray(value)) return remembered.add(value);
  remembered.add(value.length);
  for (const item of value as unknown[]) remembered.add(isMapping(item) ? pick(item) : item);
}

function read(spec: Field, status: Field | undefined, guard: Guard): PodSpec {
  const apps = spec.get("containers").items();
  if (apps.length === 0) spec.get("containers").fail("a pod needs at least one container");
  const fields = [...spec.get("initContainers").items(), ...apps];
  const statuses = STATUS_FIELDS.flatMap((list) => status?.get(list).items() ?? []);
  const isInfeasible = status !== undefined && isResizeInfeasible(status.mapping());
  const names = new Set<string>();
  const containers = fields.map((field, index): Container => {
    const name = field.get("name").name();
    if (names.has(name)) field.get("name").fail(`two containers are named ${name}`);
    names.add(name);
    const requests = readRequests(field.get("resources"), guard);
    const held = statuses.find((item) => item.get("name").value === name);
    const reported = held ? [held.get("allocatedResources"), held.get("resources").get("requests")] : [];
    // Only these two can be resized.
    if (isInfeasible && reported.some(({ present }) => present))
      for (const resource of [CPU, MEMORY]) requests.delete(resource);
    for (const amounts of reported) raiseTo(requests, amounts.amounts());
    const isSidecar = field.get("restartPolicy").value === "Always";
    const kind = index >= fields.length - apps.length ? "app" : isSidecar ? "sidecar" : "init";
    return { name, kind, requests, limits: field.get("resources").get("limits").amounts() };
  });

  const podLevel = readPodLevel(spec.get("resources"), containers, guard);
  const overhead = spec.get("overhead").amounts();
  const requests = podRequests(containers, podLevel ?? new Map(), overhead);
  if (requests.size > MAX_RESOURCES && guard === STRICT)
    spec.get("containers").fail(`more than the limit of ${MAX_RESOURCES - 1} kinds of resource`);
  const running = fields.filter((_, index) => containers[index]?.kind !== "init");
  return {
    shape: {
      containers,
      requests,
      exclusive: podLevel === undefined && fields.every((field) => statesGuarantee(field.get("resources"))),
      nodeRules: guard(
        () => readNodeRules(spec),
        () => NO_NODE_RULES,
      ),
      podRules: guard(
        () => readPodRules(spec, running),
        () => undefined,
      ),
      unjudged: unjudgedRules(spec),
    },
    overhead,
    podLevel: podLevel && { requests: podLevel, limits: spec.get("resources").get("limits").amounts() },
    runtimeClassName: spec.get("runtimeClassName").optionalName(),
    priority: spec.get("priority").optionalInteger(-(2 ** 31)),
    priorityClassName: spec.get("priorityClassName").optionalName(),
    preemptionPolicy: guard(
      () => spec.get("preemptionPolicy").optionalChoice(PREEMPTION_POLICIES),
      () => undefined,
    ),
    deadlineMs: 1000 * (spec.get("activeDeadlineSeconds").optionalInteger() ?? 0) || undefined,
    localVolumes: spec
      .get("volumes")
      .items()
      .flatMap((volume) => (isLocal(volume.mapping()) ? (volume.get("name").optionalText() ?? "") : [])),
  };
}

/** An emptyDir in memory, such as /dev/shm, holds nothing that outlives a restart. */
function isLocal({ hostPath, emptyDir }: Mapping): boolean {
  return (
    hostPath !== undefined || (emptyDir !== undefined && !(isMapping(emptyDir) && emptyDir["medium"] === "Memory"))
  );
}

/** The API server copies a limit into a missing request. */
function readRequests(resources: Field, guard: Guard): Map<string, number> {
  guard(
    () => checkResources(resources),
    () => {},
  );
  return new Map([...resources.get("limits").amounts(), ...resources.get("requests").amounts()]);
}

function checkResources(resources: Field): void {
  rejectUnknown(resources, ["requests", "limits", "claims"]);
  const [requests, limits] = [resources.get("requests").amounts(), resources.get("limits").amounts()];
  for (const [resource, amount] of requests) {
    if (amount > (limits.get(resource) ?? Infinity))
      resources.get("requests").get(resource).fail("the request is above its limit");
  }
  for (const amounts of [resources.get("limits"), resources.get("requests")]) {
    for (const resource of Object.keys(amounts.mapping()).filter(isExtended)) {
      const field = amounts.get(resource);
      // CPUs are the resource that is read in thousandths.
      if (field.quantity(CPU) % 1000 !== 0 && field.quantity(CPU) < MAX_AMOUNT)
        field.fail(
          `it must be a whole number${resource === GPU ? "; for a part, use the annotation gpu-fraction" : ""}`,
        );
    }
  }
}

/** By the spec alone, since a resize never changes a pod's class. */
function statesGuarantee(resources: Field): boolean {
  return isGuaranteed({ requests: readRequests(resources, LENIENT), limits: resources.get("limits").amounts() });
}

export function isGuaranteed({ requests, limits }: Pick<Container, "requests" | "limits">): boolean {
  return [CPU, MEMORY].every(
    (resource) => (limits.get(resource) ?? 0) > 0 && limits.get(resource) === requests.get(resource),
  );
}

/** A pod-level limit stands in for its request only where no container requests that resource, or for huge pages. */
function readPodLevel(resources: Field, containers: readonly Container[], guard: Guard): Amounts | undefined {
  const stated = [...readRequests(resources, guard)].filter(
    ([name]) => name === CPU || name === MEMORY || isHugePages(name),
  );
  if (stated.length === 0) return undefined;
  const [requests, summed] = [resources.get("requests").amounts(), containerTotal(containers)];
  return new Map(stated.filter(([name]) => requests.has(name) || isHugePages(name) || !summed.has(name)));
}

function unjudgedRules(spec: Field): string[] {
  const sources = spec
    .get("volumes")
    .items()
    .flatMap((volume) => Object.keys(volume.mapping()));
  return sources.some((source) => ATTACHED_VOLUMES.includes(source)) ? ["attached disks"] : [];
}
