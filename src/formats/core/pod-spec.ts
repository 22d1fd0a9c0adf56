// A pod's spec as a shape. Pods mostly repeat a few specs, so each distinct one is read and checked only once.
import { type Amounts, CPU, isHugePages, MEMORY, raiseTo } from "../../model/quantity.js";
import { type Container, containerTotal, podRequests, type Shape } from "../../model/shape.js";
import { type Field, isMapping, type Mapping } from "../field.js";
import { readNodeRules } from "./node-rules.js";
import { readPodRules } from "./pod-rules.js";
import { rejectUnknown } from "./selectors.js";

/** A shape, and what is left for the cluster's classes to settle. */
export interface PodSpec {
  readonly shape: Shape;
  readonly hasOverhead: boolean;
  readonly runtimeClassName: string | undefined;
  readonly priority: number | undefined;
  readonly priorityClassName: string | undefined;
}

/** The kernel has a bit for each, and the pod slot is one of them. */
const MAX_RESOURCES = 26;
const MAX_REMEMBERED_SPECS = 50_000;
const remembered = new Map<string, PodSpec>();

const CLAIMING_VOLUMES = ["persistentVolumeClaim", "ephemeral"];
const ATTACHED_VOLUMES = ["awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "cinder", "iscsi", "rbd"];

/** A running pod's `status` matters while it is being resized: it then holds the larger of the old and the new. */
export function readPodSpec(spec: Field, status?: Field): PodSpec {
  const key = identify(spec.mapping(), status?.mapping());
  let known = remembered.get(key);
  if (!known) {
    if (remembered.size >= MAX_REMEMBERED_SPECS) remembered.clear();
    remembered.set(key, (known = read(spec, status)));
  }
  return known;
}

/** Every field that `read` looks at, and none of those that differ from pod to pod. */
function identify(spec: Mapping, status: Mapping | undefined): string {
  const each = (list: unknown, pick: (item: Mapping) => unknown): unknown =>
    Array.isArray(list) ? list.map((item: unknown) => (isMapping(item) ? pick(item) : item)) : list;
  return JSON.stringify([
    each(spec["containers"], identifyContainer),
    each(spec["initContainers"], identifyContainer),
    each(spec["volumes"], Object.keys),
    each(spec["resourceClaims"], () => 0),
    each(status?.["containerStatuses"], identifyStatus),
    each(status?.["initContainerStatuses"], identifyStatus),
    spec["resources"],
    spec["overhead"],
    spec["nodeSelector"],
    spec["affinity"],
    spec["tolerations"],
    spec["topologySpreadConstraints"],
    spec["hostNetwork"],
    spec["runtimeClassName"],
    spec["priority"],
    spec["priorityClassName"],
  ]);
}

function identifyContainer(container: Mapping): unknown {
  return [container["name"], container["resources"], container["restartPolicy"], container["ports"]];
}

function identifyStatus(status: Mapping): unknown {
  return [status["name"], status["allocatedResources"], status["resources"]];
}

function read(spec: Field, status: Field | undefined): PodSpec {
  const apps = spec.get("containers").items();
  if (apps.length === 0) spec.get("containers").fail("a pod needs at least one container");
  const fields = [...spec.get("initContainers").items(), ...apps];
  const statuses = ["initContainerStatuses", "containerStatuses"].flatMap((list) => status?.get(list).items() ?? []);
  const names = new Set<string>();
  const containers = fields.map((field, index): Container => {
    const name = field.get("name").name();
    if (names.has(name)) field.get("name").fail(`two containers are named ${name}`);
    names.add(name);
    const requests = readRequests(field.get("resources"));
    const held = statuses.find((item) => item.get("name").value === name);
    if (held)
      for (const amounts of [held.get("allocatedResources"), held.get("resources").get("requests")])
        raiseTo(requests, amounts.amounts());
    const isSidecar = field.get("restartPolicy").value === "Always";
    return { name, kind: index >= fields.length - apps.length ? "app" : isSidecar ? "sidecar" : "init", requests };
  });

  const podLevel = readPodLevel(spec.get("resources"), containers);
  const requests = podRequests(containers, podLevel ?? new Map(), spec.get("overhead").amounts());
  if (requests.size > MAX_RESOURCES)
    spec.get("containers").fail(`more than the limit of ${MAX_RESOURCES - 1} kinds of resource`);
  return {
    shape: {
      containers,
      requests,
      exclusive: podLevel === undefined && fields.every((field) => isGuaranteed(field.get("resources"))),
      nodeRules: readNodeRules(spec),
      podRules: readPodRules(
        spec,
        fields.filter((_, index) => containers[index]?.kind !== "init"),
      ),
      unjudged: unjudgedRules(spec),
    },
    hasOverhead: spec.get("overhead").present,
    runtimeClassName: spec.get("runtimeClassName").optionalName(),
    priority: spec.get("priority").optionalInteger(-(2 ** 31)),
    priorityClassName: spec.get("priorityClassName").optionalName(),
  };
}

/** The API server copies a limit into a missing request, and refuses a request above its limit. */
function readRequests(resources: Field): Map<string, number> {
  rejectUnknown(resources, ["requests", "limits", "claims"]);
  const [requests, limits] = [resources.get("requests").amounts(), resources.get("limits").amounts()];
  for (const [resource, amount] of requests) {
    if (amount > (limits.get(resource) ?? Infinity))
      resources.get("requests").get(resource).fail("the request is above its limit");
  }
  return new Map([...limits, ...requests]);
}

function isGuaranteed(resources: Field): boolean {
  const [requests, limits] = [readRequests(resources), resources.get("limits").amounts()];
  return [CPU, MEMORY].every(
    (resource) => (limits.get(resource) ?? 0) > 0 && limits.get(resource) === requests.get(resource),
  );
}

/** A pod-level limit stands in for its request only where no container requests that resource, or for huge pages. */
function readPodLevel(resources: Field, containers: readonly Container[]): Amounts | undefined {
  const stated = [...readRequests(resources)].filter(([name]) => name === CPU || name === MEMORY || isHugePages(name));
  if (stated.length === 0) return undefined;
  const [requests, summed] = [resources.get("requests").amounts(), containerTotal(containers)];
  return new Map(stated.filter(([name]) => requests.has(name) || isHugePages(name) || !summed.has(name)));
}

function unjudgedRules(spec: Field): string[] {
  const sources = spec
    .get("volumes")
    .items()
    .flatMap((volume) => Object.keys(volume.mapping()));
  return [
    ...(sources.some((source) => CLAIMING_VOLUMES.includes(source)) ? ["persistent volume claims"] : []),
    ...(sources.some((source) => ATTACHED_VOLUMES.includes(source)) ? ["attached disks"] : []),
    ...(spec.get("resourceClaims").items().length > 0 ? ["DRA resource claims"] : []),
  ];
}
