// Pods as gate placement sees them.
import { Classes } from "../../formats/core/classes.js";
import { OWN_GATE, podKind } from "../../formats/core/pod.js";
import { Field } from "../../formats/field.js";
import { gangKeyOf } from "../../formats/grouping.js";
import { toMember } from "../../formats/members.js";
import { readMeta } from "../../formats/meta.js";
import { Objects } from "../../formats/objects.js";
import { readPlacement } from "../../formats/placement-annotation.js";
import { readObject } from "../../formats/reading.js";
import { conditionOf, idOf } from "../../kube/objects.js";
import { type ApiPod, hasGate, type Requirement } from "../../kube/pods.js";
import { getOrCreate } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import type { NodeRules } from "../../model/shape.js";
import { Warnings } from "../../model/warnings.js";
import { isMarkedForDeletion } from "./disruption.js";

const NODE_NAME = "metadata.name";

export interface PodView {
  readonly raw: ApiPod;
  readonly id: string;
  readonly uid: string;
  /** A pod is `gated` by topofit's gate alone, `pinned` while it waits for its scheduler, `bound`, or else `ignored`. */
  readonly stage: "gated" | "pinned" | "bound" | "ignored";
  /** The gang key, or a lone pod's id. A pod that needs nothing done has no key. */
  readonly key?: string;
  readonly rules?: NodeRules;
  /** Why the pod cannot be read. */
  readonly readError?: string;
}

const views = new WeakMap<ApiPod, PodView>();

export function viewOf(pod: ApiPod): PodView {
  return getOrCreate(views, pod, () => {
    const view = { raw: pod, id: idOf(pod), uid: pod.metadata.uid ?? "", stage: stageOf(pod) };
    if (view.stage === "gated" || view.stage === "pinned") return { ...view, ...read(pod) };
    return view;
  });
}

function stageOf(pod: ApiPod): PodView["stage"] {
  const { metadata, spec, status } = pod;
  if (metadata.deletionTimestamp) return "ignored";
  if (spec.nodeName) return "bound";
  if (status?.phase === "Failed" || isMarkedForDeletion(pod)) return "ignored";
  if (spec.schedulingGates?.length)
    return spec.schedulingGates.length === 1 && hasGate(pod, OWN_GATE) ? "gated" : "ignored";
  return pinOf(pod) !== undefined && readPlacement(metadata.annotations ?? {}) ? "pinned" : "ignored";
}

function read(pod: ApiPod): Pick<PodView, "key" | "rules" | "readError"> {
  const [object, store, warnings] = [new Field(pod), new Objects(), new Warnings()];
  try {
    const meta = readMeta(object, true, 0);
    // The service refuses a pod that is read only in part, and tells its whole gang why.
    const member = toMember(readObject(podKind, object, meta).value ?? podKind.read(object, meta), meta, 0, {
      store,
      warnings,
      classes: new Classes(store, warnings),
    });
    return { key: gangKeyOf(member) ?? member.id, rules: member.shape.nodeRules };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { key: idOf(pod), readError: error.message };
  }
}

export function pinOf({ spec }: ApiPod): string | undefined {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const last = terms?.find(({ matchFields }) => matchFields?.length)?.matchFields?.at(-1);
  return last?.key === NODE_NAME && last.operator === "In" ? last.values?.[0] : undefined;
}

export function isUnschedulable({ raw }: PodView): boolean {
  return conditionOf(raw, "PodScheduled")?.reason === "Unschedulable";
}

/** A gated pod's terms may only gain requirements. The node's name is used since its hostname label may differ. */
export function narrowedAffinity(
  { spec }: ApiPod,
  operator: "In" | "NotIn",
  nodes: readonly string[],
): ApiPod["spec"]["affinity"] {
  const added = nodes.map((node): Requirement => ({ key: NODE_NAME, operator, values: [node] }));
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const nodeSelectorTerms = terms?.map((term) =>
    // An empty term matches no node, and has to stay so.
    term.matchExpressions?.length || term.matchFields?.length
      ? { ...term, matchFields: [...(term.matchFields ?? []), ...added] }
      : term,
  ) ?? [{ matchFields: added }];
  return {
    ...spec.affinity,
    nodeAffinity: {
      ...spec.affinity?.nodeAffinity,
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
    },
  };
}
