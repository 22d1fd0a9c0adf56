// Puts the gate on the pods and pod templates that the webhook's configuration selects.
import type { Review } from "../../controller/admission.js";
import { DEFAULT_SCHEDULER, OWN_GATE, OWNER_MARK } from "../../formats/core/pod.js";
import type { Field, Mapping } from "../../formats/field.js";
import { levelsIn } from "../../formats/gangs/format.js";
import { markOf } from "../../formats/workloads/configured.js";
import { defaultSubmitter, hasSubmitterJob } from "../../formats/workloads/ray.js";
import { fieldAt, type KindRow, rolesIn, rowOf } from "../../formats/workloads/table.js";

const MANAGED = { "topofit.io/managed": "true" };
const PATCH_MANAGER = "topofit.io/webhook";

/** Changes the object in place. Pods of `pluginSchedulers` get no gate, since those ask the service themselves. */
export function optIn(
  { kind, object }: Review,
  pluginSchedulers: readonly string[],
  configured: readonly KindRow[] = [],
): void {
  const gate = (spec: Field): void => {
    const gates = spec.get("schedulingGates").items();
    const isExempt =
      spec.get("nodeName").optionalName() ||
      pluginSchedulers.includes(spec.get("schedulerName").optionalName() ?? DEFAULT_SCHEDULER);
    if (isExempt || gates.some((other) => other.get("name").value === OWN_GATE)) return;
    set(spec, { schedulingGates: [...gates.map(({ value }) => value), { name: OWN_GATE }] });
  };
  if (kind === "Pod") {
    // Such a pod has one node, and may be what makes that node ready.
    const isDaemon = object
      .get("metadata")
      .get("ownerReferences")
      .items()
      .some((owner) => owner.get("kind").value === "DaemonSet");
    return isDaemon ? undefined : gate(object.get("spec"));
  }
  const own = rowOf(object.get("apiVersion").optionalName(), kind, configured);
  for (const template of (own ? templatesIn(own, object) : templatesOf(kind, object)).filter(
    ({ present }) => present,
  )) {
    annotate(template, { [OWNER_MARK]: own ? markOf(own) : "true" });
    gate(template.get("spec"));
  }
}

/** First gives the workload what its children need in order to be found by the webhook in their turn. */
function templatesOf(kind: string, object: Field): Field[] {
  const [row, spec] = [rowOf(object.get("apiVersion").optionalName(), kind), object.get("spec")];
  if (!row) return [];
  if (kind === "AppWrapper") return spec.get("components").items().flatMap(templatesOfComponent);
  if (kind === "TrainJob") optInJobSet(spec);
  const levels = levelsIn(object.get("metadata").get("annotations").labels());
  if (kind === "CronJob" && Object.keys(levels).length > 0) annotate(spec.get("jobTemplate"), levels);
  if (kind === "RayJob" && hasSubmitterJob(object) && !spec.get("submitterPodTemplate").present) {
    // KubeRay's own template would have no gate.
    const head = fieldAt(spec, "rayClusterSpec.headGroupSpec.template.spec");
    const submitter = defaultSubmitter(
      fieldAt(head, "containers[0].image").optionalName(),
      head.get("schedulerName").optionalName(),
    );
    if (head.present) set(spec, { submitterPodTemplate: submitter });
  }
  return templatesIn(row, object);
}

function templatesIn(kind: KindRow, object: Field): Field[] {
  return rolesIn(kind, object).map(({ row, item }) => fieldAt(item, row.template));
}

function templatesOfComponent(component: Field): Field[] {
  const object = component.get("template");
  const kind = object.get("kind").optionalName() ?? "";
  if (kind === "Pod") return [object];
  const declared = component
    .get("podSets")
    .items()
    .map((set) => fieldAt(component, set.get("path").name()));
  return [...(kind === "AppWrapper" ? [] : templatesOf(kind, object)), ...declared];
}

/** A TrainJob has no template. The API server drops whichever of these two fields its release of Trainer lacks. */
function optInJobSet(spec: Field): void {
  const patches = spec.get("runtimePatches").items();
  const own = { manager: PATCH_MANAGER, trainingRuntimeSpec: { template: { metadata: { labels: MANAGED } } } };
  if (patches.some((patch) => patch.get("manager").value === PATCH_MANAGER)) return;
  set(spec, {
    labels: { ...spec.get("labels").mapping(), ...MANAGED },
    runtimePatches: [...patches.map(({ value }) => value), own],
  });
}

function annotate(object: Field, added: Mapping): void {
  const metadata = object.get("metadata");
  set(object, {
    metadata: { ...metadata.mapping(), annotations: { ...metadata.get("annotations").mapping(), ...added } },
  });
}

function set(field: Field, fields: Mapping): void {
  if (field.present) Object.assign(field.mapping(), fields);
}
