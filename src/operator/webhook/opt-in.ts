// Puts the gate on the pods and pod templates that the webhook's configuration selects.
import { DEFAULT_SCHEDULER, OWN_GATE, OWNER_MARK } from "../../formats/core/pod.js";
import type { Field, Mapping } from "../../formats/field.js";
import { setting } from "../../formats/gangs/format.js";
import type { Review } from "../../controller/admission.js";

const LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology";

/** Changes the object in place. Pods of `pluginSchedulers` get no gate, since those ask the service themselves. */
export function optIn({ kind, object }: Review, pluginSchedulers: readonly string[]): void {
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
  for (const template of templatesOf(kind, object).filter(({ present }) => present)) {
    const metadata = template.get("metadata");
    set(template, {
      metadata: {
        ...metadata.mapping(),
        annotations: { ...metadata.get("annotations").mapping(), [OWNER_MARK]: "true" },
      },
    });
    gate(template.get("spec"));
  }
}

/** Refuses a workload whose controller makes some pods only once others run, since as a gang it would wait for ever. */
function templatesOf(kind: string, object: Field): Field[] {
  const spec = object.get("spec");
  const forbid = (field: Field, isSet: unknown): void => {
    if (isSet)
      field.fail("it holds some pods back until others are placed, so the workload could never start as a gang");
  };
  if (["Job", "Deployment", "StatefulSet"].includes(kind)) return [spec.get("template")];
  if (kind === "JobSet") {
    const order = spec.get("startupPolicy").get("startupPolicyOrder");
    const jobs = spec.get("replicatedJobs").items();
    forbid(order, order.value === "InOrder" && jobs.length > 1);
    for (const job of jobs) forbid(job.get("dependsOn"), job.get("dependsOn").items().length > 0);
    return jobs.map((job) => job.get("template").get("spec").get("template"));
  }
  if (kind !== "LeaderWorkerSet") return [];
  const annotations = object.get("metadata").get("annotations");
  forbid(spec.get("startupPolicy"), spec.get("startupPolicy").value === "LeaderReady");
  forbid(annotations.get(LWS_EXCLUSIVE), setting(annotations.labels(), LWS_EXCLUSIVE));
  return ["leaderTemplate", "workerTemplate"].map((name) => spec.get("leaderWorkerTemplate").get(name));
}

function set(field: Field, fields: Mapping): void {
  if (field.present) Object.assign(field.mapping(), fields);
}
