// What topofit has put on an object that would keep it waiting for ever once the operator is gone.
import { mergePatch, patch, remove, type Write } from "../../controller/actions.js";
import { OWN_GATE } from "../../formats/core/pod.js";
import { Field, isMapping } from "../../formats/field.js";
import { GROVE_GATE } from "../../formats/gangs/grove.js";
import { fieldAt, KIND_TABLE, type KindRow } from "../../formats/workloads/table.js";
import { type ApiKind, apiKind, type ApiObject, type Condition, controllerOf } from "../../kube/objects.js";
import { POD } from "../../kube/pods.js";
import { CLAIM, CLIQUE, SCALING_GROUP, SET } from "../../workloads/api.js";
import { finalizerOf } from "../../workloads/children.js";
import { ownerOf, requeuedMs, resume } from "../eviction/owners.js";
import { type ApiClaim, deallocate, isPlanned } from "../placement/allocations.js";
import { POD_TEMPLATE, PROVISIONING, REQUEST } from "../provisioning/request.js";

export interface CleanUpOptions {
  /** The operator ran PodCliqueSets, so the gates and finalizers under Grove's names are topofit's. */
  readonly workloads?: boolean | undefined;
  /** Also change the templates of workloads that then replace their running pods. */
  readonly restartWorkloads?: boolean | undefined;
  readonly kinds?: readonly KindRow[] | undefined;
}

export interface Listed extends ApiObject {
  readonly metadata: ApiObject["metadata"] & { readonly managedFields?: unknown };
  readonly spec?: object;
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export interface Step {
  readonly kind: ApiKind;
  /** What is done, as in "lifted the gate of". */
  readonly deed: string;
  /** What remains if the step is not taken. */
  readonly remainder: string;
  /** The next write, or why none is made although one is needed. `kind` is in the version that the cluster serves. */
  next(kind: ApiKind, object: Listed): Write | string | undefined;
}

const ENDINGS = ["Complete", "Completed", "Succeeded", "Failed"];

/** Templates come before resuming and pods come last, since each step can make work for the next. */
export function stepsFor({ workloads, restartWorkloads = false, kinds = [] }: CleanUpOptions): Step[] {
  const rows = [...KIND_TABLE, ...kinds];
  return [
    ...rows.map((row) => ungateTemplates(row, restartWorkloads)),
    ...rows.filter(({ suspend }) => suspend).map(resumeRequeued),
    ...(workloads ? [SET, SCALING_GROUP, CLIQUE] : []).map(dropFinalizer),
    ...[REQUEST, POD_TEMPLATE].map(withdrawRequest),
    {
      kind: CLAIM,
      deed: "freed the devices of",
      remainder: "keeps its devices",
      next(kind, object) {
        const claim = object as ApiClaim;
        return isPlanned(claim) && !claim.status?.reservedFor?.length ? { ...deallocate(claim), kind } : undefined;
      },
    },
    {
      kind: POD,
      deed: "lifted the gate of",
      remainder: "stays gated",
      next: (kind, pod) => ungate(kind, pod, workloads ? [OWN_GATE, GROVE_GATE] : [OWN_GATE]),
    },
  ];
}

function ungateTemplates(row: KindRow, mayRestart: boolean): Step {
  return {
    kind: kindOf(row),
    deed: "took the gate out of the template of",
    remainder: "will make gated pods",
    next(kind, object) {
      // An owner would undo a change to its child.
      const write = controllerOf(object) || hasEnded(row, object) ? undefined : ungate(kind, object, [OWN_GATE]);
      const restartsNothing = row.kind === "CronJob" || ownerOf(row, object, undefined).isSuspended;
      if (!write || mayRestart || restartsNothing) return write;
      return row.group === "batch"
        ? "its template cannot be changed"
        : "a change to its template may replace its pods, which --restart-workloads allows";
    },
  };
}

function resumeRequeued(row: KindRow): Step {
  return {
    kind: kindOf(row),
    deed: "resumed",
    remainder: "stays suspended",
    next(kind, object) {
      const owner = ownerOf(row, object, object.metadata.managedFields);
      return requeuedMs(owner) === undefined ? undefined : { ...resume(owner), kind };
    },
  };
}

function dropFinalizer(own: ApiKind): Step {
  return {
    kind: own,
    deed: "took the finalizer off",
    remainder: "keeps its finalizer",
    next(kind, object) {
      const { finalizers = [] } = object.metadata;
      const others = finalizers.filter((name) => name !== finalizerOf(kind));
      return others.length < finalizers.length ? patch(kind, object, { metadata: { finalizers: others } }) : undefined;
    },
  };
}

function withdrawRequest(own: ApiKind): Step {
  return {
    kind: own,
    deed: "deleted",
    remainder: "still asks for nodes",
    next: (kind, object) =>
      object.metadata.labels?.[PROVISIONING] && !object.metadata.deletionTimestamp ? remove(kind, object) : undefined,
  };
}

/** Finds the gates at any depth, since some kinds wrap other workloads. */
function ungate(kind: ApiKind, object: Listed, gates: readonly string[]): Write | undefined {
  const isOwn = (gate: unknown): boolean => isMapping(gate) && gates.some((name) => name === gate["name"]);
  const text = JSON.stringify(object.spec ?? {});
  if (!gates.some((name) => text.includes(name))) return undefined;
  const ungated = JSON.parse(text, (key, value: unknown) =>
    key === "schedulingGates" && Array.isArray(value) ? value.filter((gate) => !isOwn(gate)) : value,
  ) as object;
  const spec = mergePatch(object.spec ?? {}, ungated);
  return spec && patch(kind, object, { spec });
}

function hasEnded({ finished }: KindRow, object: Listed): boolean {
  const { conditions } = object.status ?? {};
  if (finished) return finished.values.some((value) => value === fieldAt(new Field(object), finished.path).value);
  return conditions?.some(({ type, status }) => status === "True" && ENDINGS.includes(type)) ?? false;
}

function kindOf({ group, kind, plural }: KindRow): ApiKind {
  return apiKind(`${group}/v1`, kind, plural);
}
