// What has to outlive the operator: the plan under way, and the moves that count against the caps. It is one
// ConfigMap, so that a step and its count are written together. It outlives releases, so fields may only be added.
import { create, patch, remove, type Write } from "../../controller/actions.js";
import { Field } from "../../formats/field.js";
import type { MovePlan, MovingParty, PlannedPod } from "../../model/move-plan.js";
import { CONFIG_MAP, PLAN_LABEL, type PlanObject } from "../placement/plans.js";

export const JOURNAL_NAME = "topofit-moves";
const [VERSION, FILE] = [1, "moves.json"];

export interface Begun {
  readonly uid: string;
  readonly workload: string;
  readonly atMs: number;
}

export interface Journal {
  readonly plan: MovePlan | undefined;
  /** When the plan last made progress. */
  readonly sinceMs: number;
  /** A pod counts from when its move is begun, even if its eviction is then refused. */
  readonly history: readonly Begun[];
}

/** Throws if it cannot be read. */
export function journalIn(object: PlanObject | undefined): Journal {
  if (!object) return { plan: undefined, sinceMs: 0, history: [] };
  const journal = new Field(JSON.parse(object.data?.[FILE] ?? ""));
  journal.get("version").integer(VERSION, VERSION);
  const readBegun = (one: Field): Begun => ({
    uid: one.get("uid").name(),
    workload: one.get("workload").name(),
    atMs: one.get("atMs").number(),
  });
  return {
    plan: journal.get("plan").present ? readPlan(journal.get("plan")) : undefined,
    sinceMs: journal.get("sinceMs").number(),
    history: journal.get("history").items().map(readBegun),
  };
}

export function store(journal: Journal, existing: PlanObject | undefined, namespace: string): Write {
  if (existing && !journal.plan && journal.history.length === 0) return remove(CONFIG_MAP, existing);
  const data = { [FILE]: JSON.stringify({ version: VERSION, ...journal }) };
  const fresh: PlanObject = { metadata: { namespace, name: JOURNAL_NAME, labels: { [PLAN_LABEL]: "moves" } }, data };
  return existing ? patch(CONFIG_MAP, existing, { data }) : create(CONFIG_MAP, fresh);
}

function readPlan(plan: Field): MovePlan {
  const readParty = (party: Field): MovingParty => ({
    pods: party.get("pods").items().map(readPod),
    kin: party.get("kin").texts(),
    priority: party.get("priority").number(),
    begun: party.get("begun").flag(),
  });
  return {
    subject: plan.get("subject").name(),
    priority: plan.get("priority").number(),
    pods: plan.get("pods").items().map(readPod),
    parties: plan.get("parties").items().map(readParty),
    newestMs: plan.get("newestMs").number(),
    newest: plan.get("newest").texts(),
  };
}

function readPod(pod: Field): PlannedPod {
  const requests = pod.get("requests");
  return {
    pod: pod.get("pod").name(),
    uid: pod.get("uid").optionalText() ?? "",
    from: pod.get("from").optionalText() ?? "",
    to: pod.get("to").name(),
    requests: Object.fromEntries(Object.keys(requests.mapping()).map((name) => [name, requests.get(name).number()])),
  };
}
