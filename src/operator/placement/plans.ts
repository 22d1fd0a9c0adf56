// A gang's plan, kept in a ConfigMap from before its first pod is pinned until its last is bound.
// A stored plan outlives releases, so fields may only be added.
import { createHash } from "node:crypto";
import { create, patch, type Write } from "../../controller/actions.js";
import { Field } from "../../formats/field.js";
import { apiKind, type ApiObject } from "../../kube/objects.js";
import { getOrCreate } from "../../model/collections.js";

export const CONFIG_MAP = apiKind("v1", "ConfigMap");
export const PLAN_LABEL = "topofit.io/plan";
const [VERSION, FILE] = [1, "plan.json"];

export interface PlannedSeat {
  /** The pod's `namespace/name`. */
  readonly pod: string;
  readonly uid: string;
  readonly node: string;
}

export interface Plan {
  readonly key: string;
  readonly reservations: readonly string[];
  readonly seats: readonly PlannedSeat[];
  /** The gang's own timeout, or 0. */
  readonly timeoutMs: number;
  /** The plan could not be carried out, and its seats are those of the pods that were ungated by then. */
  readonly broken: boolean;
}

export interface PlanObject extends ApiObject {
  readonly data?: Readonly<Record<string, string>>;
}

export function planName(key: string): string {
  return `topofit-plan-${createHash("sha256").update(key).digest("hex").slice(0, 20)}`;
}

const plans = new WeakMap<PlanObject, { plan?: Plan }>();

/** A plan that cannot be read counts as absent, and is written over when its gang is next placed. */
export function planIn(object: PlanObject): Plan | undefined {
  return getOrCreate(plans, object, () => {
    try {
      return { plan: read(new Field(JSON.parse(object.data?.[FILE] ?? ""))) };
    } catch {
      return {};
    }
  }).plan;
}

function read(plan: Field): Plan {
  plan.get("version").integer(VERSION, VERSION);
  const readSeat = (seat: Field): PlannedSeat => ({
    pod: seat.get("pod").name(),
    uid: seat.get("uid").name(),
    node: seat.get("node").name(),
  });
  return {
    key: plan.get("key").name(),
    reservations: plan.get("reservations").texts(),
    seats: plan.get("seats").items().map(readSeat),
    timeoutMs: plan.get("timeoutMs").optionalInteger() ?? 0,
    broken: plan.get("broken").flag(),
  };
}

export function storePlan(plan: Plan, existing: PlanObject | undefined, namespace: string): Write {
  const data = { [FILE]: JSON.stringify({ version: VERSION, ...plan }) };
  const fresh: PlanObject = {
    metadata: { namespace, name: planName(plan.key), labels: { [PLAN_LABEL]: "true" } },
    data,
  };
  return existing ? patch(CONFIG_MAP, existing, { data }) : create(CONFIG_MAP, fresh);
}
