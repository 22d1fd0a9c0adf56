// Keeps one ProvisioningRequest for a gang that lacks room, for as long as it does.
import { type Action, BARRIER, create, type EventSpec, patch, remove, requeue } from "../../controller/actions.js";
import { type ApiObject, conditionOf, type Reference } from "../../kube/objects.js";
import { isKueues } from "../eviction/reconcile.js";
import type { PodView } from "../placement/pods.js";
import { SEARCHING } from "../placement/refusals.js";
import type { Answer } from "../placement/state.js";
import { type ApiRequest, type Desired, desiredFor, POD_TEMPLATE, REQUEST } from "./request.js";

/** The service's answers are no objects, so no watch reports them. */
const POLL_MS = 2000;
/** A controller makes its pods one after another, and room that is about to be freed needs no new node. */
const PATIENCE_MS = 10_000;
/** The request's condition that has had its event. */
const REPORTED = "topofit.io/reported";

/** The conditions, latest first, and how long after each a new request is made. */
const STAGES = [
  { type: "Failed", retryMs: 600_000, says: "has failed, and is made again in ten minutes" },
  // New nodes that did not help once seldom do, and each try keeps them idle for ten minutes.
  { type: "CapacityRevoked", retryMs: 3_600_000, says: "has lost its nodes, and is made again in an hour" },
  { type: "BookingExpired", retryMs: 3_600_000, says: "gave no room that the gang fits, and is made again in an hour" },
  { type: "Provisioned", says: "is provisioned" },
  { type: "Accepted", says: "is accepted" },
];

export interface Observed {
  readonly gangKey: string;
  readonly gated: readonly PodView[];
  readonly answer: Answer | undefined;
  readonly requests: readonly ApiRequest[];
  readonly templates: readonly ApiObject[];
  /** What a user would look at. */
  readonly regarding: Reference | undefined;
  readonly nowMs: number;
}

export function reconcile(observed: Observed): Action[] {
  const { gated, requests, templates, regarding, nowMs } = observed;
  const [desired, poll] = [desire(observed), gated.length > 0 ? [requeue(POLL_MS)] : []];
  if (desired === "unknown") return poll;

  const names = new Set(desired && [desired.request, ...desired.templates].map(({ metadata }) => metadata.name));
  const isStale = ({ metadata }: ApiObject): boolean => !names.has(metadata.name) && !metadata.deletionTimestamp;
  const removals = [
    ...requests.filter(isStale).map((request) => remove(REQUEST, request)),
    ...templates.filter(isStale).map((template) => remove(POD_TEMPLATE, template)),
  ];
  if (removals.length > 0 || !desired || !regarding) return [...removals, ...poll];

  const { name } = desired.request.metadata;
  const event = (reason: string, says: string, isBad = false): EventSpec => ({
    regarding,
    type: isBad ? "Warning" : "Normal",
    reason,
    action: "Provision",
    note: `ProvisioningRequest ${name} ${says}`,
  });
  const missing = desired.templates.filter(
    (own) => !templates.some(({ metadata }) => metadata.name === own.metadata.name),
  );
  const making = missing.map((template) => create(POD_TEMPLATE, template, regarding));
  const request = requests.find(({ metadata }) => metadata.name === name);
  if (!request)
    return [
      ...making,
      BARRIER,
      { ...create(REQUEST, desired.request, regarding), event: event("NodesRequested", "asks for room.") },
    ];

  const stage = STAGES.find(({ type }) => conditionOf(request, type)?.status === "True");
  if (!stage) return [...making, ...poll];
  const { message, lastTransitionTime = "" } = conditionOf(request, stage.type) ?? {};
  if (request.metadata.annotations?.[REPORTED] !== stage.type) {
    const told = event(`Nodes${stage.type}`, `${stage.says}${message ? `: ${message}` : "."}`, "retryMs" in stage);
    return [{ ...patch(REQUEST, request, { metadata: { annotations: { [REPORTED]: stage.type } } }), event: told }];
  }
  const isDue = nowMs >= Date.parse(lastTransitionTime) + (stage.retryMs ?? Infinity);
  return isDue && !request.metadata.deletionTimestamp ? [remove(REQUEST, request)] : [...making, ...poll];
}

/** With `unknown`, whatever exists stays: after a restart, during a search, and while the pods are let go. */
function desire({ gangKey, gated, answer, nowMs }: Observed): Desired | "unknown" | undefined {
  // Kueue has an admission check of its own for this.
  const pods = gated.filter(({ raw, readError }) => !readError && !isKueues(raw));
  const codes = pods.map(({ id, uid }) => (answer?.asked.has(uid) ? answer.unplaced.get(id)?.code : undefined));
  if (codes.some((code) => code === undefined || code === SEARCHING)) return "unknown";
  const lacking = pods
    .filter((_, index) => codes[index] === "cannot-fit" || codes[index] === "gave-up")
    .map(({ raw }) => raw);
  if (lacking.some(({ metadata }) => nowMs < Date.parse(metadata.creationTimestamp ?? "") + PATIENCE_MS))
    return "unknown";
  return lacking.length > 0 ? desiredFor(gangKey, lacking) : undefined;
}
