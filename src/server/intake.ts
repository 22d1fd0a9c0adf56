// Turns the pods that a client submits into a queue: finds their gangs, and answers for those that need no planning.
import type { Placement, PlaceResult, Unplaced } from "../model/results.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import { BASE_GANG_LABEL, GROVE_GATE, POD_GANG_LABEL } from "../formats/gangs/grove.js";
import { gangKeyOf, groupPods } from "../formats/grouping.js";
import { toMember } from "../formats/members.js";
import { type Gang, missingMembers } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import { gangWork, type Work } from "../model/queue.js";
import { labelOf } from "../model/selector.js";
import { without } from "../model/surplus.js";
import { Warnings } from "../model/warnings.js";
import { queueIn } from "../state/backlog.js";
import { keyOf } from "../state/occupants.js";
import type { Live } from "./live.js";
import type { Reservation, Reservations } from "./reservations.js";

export interface Submission {
  readonly pods: readonly PodObject[];
  /** By pod id, the only node that it may have. */
  readonly pinned: ReadonlyMap<string, string>;
  /** If set, the pods' waiting siblings are placed too, except for these, each given with the reason. */
  readonly siblingsExcept?: ReadonlyMap<string, string> | undefined;
  readonly preempt?: boolean;
  /** Nodes that are due to work whose turn comes first. */
  readonly avoided?: readonly string[];
  /** The caller would rather ask again than wait for a long search. */
  readonly mayDefer?: boolean;
}

export interface Intake {
  /** It has the gangs' late pods too, which get seats but are in no answer. */
  readonly queue: readonly Work[];
  /** The queue without those pods. */
  readonly realQueue: readonly Work[];
  /** For the pods of roles that take turns. */
  readonly stages: ReadonlyMap<Pod, number>;
  /** For each pod in the real queue. */
  readonly objects: ReadonlyMap<Pod, PodObject>;
  /** The reservations that some of the pods have already. */
  readonly held: Reservation[];
  /** How many of the pods need no planning. */
  readonly answered: number;
  readonly warnings: Warnings;
  /** Makes the cycle's result the answer for the submitted pods. */
  complete(made: PlaceResult): PlaceResult;
}

export function intake({ pods, pinned, siblingsExcept }: Submission, live: Live, reservations: Reservations): Intake {
  const [{ view, waiting }, warnings] = [live, new Warnings()];
  const context = view.context(warnings);
  const [placements, unplaced, held] = [[] as Placement[], [] as Unplaced[], new Set<Reservation>()];
  const submitted = new Map<Member, PodObject>();
  for (const object of pods) {
    const [key, pod] = [keyOf(object), object.meta.id];
    const [reservation, node] = [reservations.holding(key), view.occupants.get(key)?.node ?? object.nodeName];
    const obstacle = obstacleOf(object);
    if (reservation) held.add(reservation);
    if (node !== undefined) placements.push(reservation?.seats.get(key)?.placement ?? { pod, node });
    else if (obstacle) unplaced.push({ pod, code: "incomplete", message: `Pod ${pod} is not tried: ${obstacle}.` });
    else submitted.set(pin(toMember(object, object.meta, 0, context), pinned.get(pod)), object);
  }

  const known = new Map(submitted);
  const absences = new Map<string | undefined, string>();
  const schedulers = new Set(pods.map(({ awaitedScheduler }) => awaitedScheduler));
  for (const [gangKey, object] of siblingsExcept ? waiting.near([...submitted.keys()]) : []) {
    if (view.occupants.get(keyOf(object))) continue;
    const reason = siblingsExcept?.get(object.meta.id) ?? absenceOf(object, schedulers);
    if (reason === undefined) known.set(toMember(object, object.meta, 0, context), object);
    else absences.set(gangKey, `Pod ${object.meta.id} is left out: ${reason}.`);
  }

  for (const [pod, node] of live.moves.steer(known)) {
    const [object, steered] = [known.get(pod), pinned.has(pod.id) ? pod : pin(pod, node)];
    for (const among of [known, submitted]) if (object && among.delete(pod)) among.set(steered, object);
  }

  const members = [...view.occupants.near([...known.keys()]), ...known.keys()];
  const gated = awaitedFromGrove([...known.keys()], live).map((object) => ({
    ...toMember(object, object.meta, 0, context),
    isLate: true,
    createdMs: Infinity,
  }));
  let grouping = groupPods(members, context, []);
  if (gated.length > 0) {
    // Pods that Grove still holds do not make up a minimum, and one that cannot be placed does not block the others.
    const isReady = ({ root, blocked }: Gang): boolean => !blocked && missingMembers(root) === undefined;
    const wider = grouping.gangs.every(isReady) ? groupPods([...members, ...gated], context, []) : undefined;
    if (wider?.gangs.every(isReady)) grouping = wider;
  }
  const { gangs, ungrouped, stages } = grouping;
  // Several gangs may share a gang key.
  const queue = queueIn(view, ungrouped, gangs).filter((work) =>
    work.pending.some((pod) => submitted.has(pod as Member)),
  );
  const queued = new Set(queue.flatMap((work) => work.pending));
  const late = new Set([...queued].filter(({ isLate }) => isLate));
  const lateIds = new Set([...late].map(({ id }) => id));
  const isReal = ({ pod }: { pod: string }): boolean => !lateIds.has(pod);
  const withoutLate = (work: Work): Work =>
    (work.gang && late.size > 0 && gangWork({ ...work.gang, root: without(work.gang.root, late) })) || work;
  return {
    queue,
    realQueue: queue.map(withoutLate),
    stages,
    objects: new Map([...known].filter(([pod]) => queued.has(pod))),
    held: [...held],
    answered: placements.length + unplaced.length,
    warnings,
    complete: (made) => ({
      ...made,
      placements: [...placements, ...made.placements.filter(isReal)],
      unplaced: [...unplaced, ...withAbsences(made.unplaced.filter(isReal), queue, absences)],
      warnings: [...new Set([...warnings.list(), ...made.warnings])],
    }),
  };
}

/** Adds to refusals what the cycle does not know: why waiting members were left out. `absences` are by gang key. */
function withAbsences(
  refused: readonly Unplaced[],
  queue: readonly Work[],
  absences: ReadonlyMap<string | undefined, string>,
): readonly Unplaced[] {
  if (absences.size === 0) return refused;
  const remarks = new Map<string, string | undefined>();
  for (const { first, pending } of queue) {
    const remark = absences.get(gangKeyOf(first as Member));
    for (const { id } of pending) remarks.set(id, remark);
  }
  return refused.map((pod) =>
    remarks.get(pod.pod) ? { ...pod, message: `${pod.message} ${remarks.get(pod.pod)}` } : pod,
  );
}

/**
 * Grove lifts its gate pod by pod, and for scaled gangs only once their base is bound. The first pods have to take
 * the domain that holds the others too, so those are planned with them.
 */
function awaitedFromGrove(known: readonly Member[], { waiting, view }: Live): PodObject[] {
  const ofGrove = known.filter(({ labels }) => labelOf(labels, POD_GANG_LABEL) !== undefined);
  const isStarted = new Set(view.occupants.near(ofGrove).map(gangKeyOf));
  const podGangs = new Set(ofGrove.map(({ labels }) => labelOf(labels, POD_GANG_LABEL)));
  return waiting.near(ofGrove).flatMap(([gangKey, pod]) => {
    if (view.occupants.get(keyOf(pod))) return [];
    if (podGangs.has(labelOf(pod.labels, POD_GANG_LABEL)))
      return pod.gate === GROVE_GATE || (!pod.gate && pod.hasOwnGate) ? pod : [];
    return !isStarted.has(gangKey) && pod.gate === GROVE_GATE && labelOf(pod.labels, BASE_GANG_LABEL) ? pod : [];
  });
}

function obstacleOf({ meta, phase, gate }: PodObject): string | undefined {
  if (meta.terminating) return "it is being deleted";
  if (phase !== "active") return "it has finished";
  return gate && `the scheduling gate ${gate} holds it`;
}

function absenceOf(sibling: PodObject, schedulers: ReadonlySet<string | undefined>): string | undefined {
  const { awaitedScheduler } = sibling;
  if (awaitedScheduler === undefined) return obstacleOf(sibling) ?? "it waits at topofit's own scheduling gate";
  return schedulers.has(awaitedScheduler) ? undefined : `it is for the scheduler ${awaitedScheduler}`;
}

export function pin<T extends Pod>(pod: T, nodes: string | readonly string[] | undefined): T {
  if (nodes === undefined) return pod;
  const { nodeRules } = pod.shape;
  const only = { key: "metadata.name", operator: "In", values: [nodes].flat() } as const;
  const terms = (nodeRules.required ?? [undefined]).flatMap((term) =>
    term && term.labels.length + term.name.length === 0
      ? []
      : { labels: term?.labels ?? [], name: [...(term?.name ?? []), only] },
  );
  return { ...pod, shape: { ...pod.shape, nodeRules: { ...nodeRules, required: terms } } };
}
