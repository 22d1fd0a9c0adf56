// Turns the pods that a client submits into a queue: finds their gangs, and answers for those that need no planning.
import type { Placement, Unplaced } from "../model/results.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import { BASE_GANG_LABEL, GROVE_GATE, POD_GANG_LABEL } from "../formats/gangs/grove.js";
import { gangKeyOf, groupPods } from "../formats/grouping.js";
import { toMember } from "../formats/members.js";
import { isPending, type Pod } from "../model/pod.js";
import { queueOf, type Work } from "../model/queue.js";
import { labelOf } from "../model/selector.js";
import type { Warnings } from "../model/warnings.js";
import type { Cluster } from "../state/view.js";
import { keyOf } from "../state/occupants.js";
import type { Reservation, Reservations } from "./reservations.js";

export interface Submission {
  readonly pods: readonly PodObject[];
  /** By pod id, the only node that it may have. */
  readonly pinned: ReadonlyMap<string, string>;
  /** If set, the pods' waiting siblings are placed too, except for these, each given with the reason. */
  readonly siblingsExcept?: ReadonlyMap<string, string> | undefined;
  readonly preempt?: boolean;
}

export interface Intake {
  readonly queue: readonly Work[];
  /** For each pod in the queue. */
  readonly objects: ReadonlyMap<Pod, PodObject>;
  /** The ids of pods in the queue that only help to choose their gang's domain. */
  readonly foreseen: ReadonlySet<string>;
  /** The reservations that some of the pods have already. */
  readonly held: Reservation[];
  readonly answered: { readonly placements: Placement[]; readonly unplaced: Unplaced[] };
  /** Adds to the queue's refusals what the engine does not know: why members were left out, or nodes vetoed. */
  readonly annotate: (unplaced: readonly Unplaced[]) => readonly Unplaced[];
}

export function intake(
  { pods, pinned, siblingsExcept }: Submission,
  cluster: Cluster,
  reservations: Reservations,
  warnings: Warnings,
): Intake {
  const context = cluster.context(warnings);
  const [placements, unplaced, held] = [[] as Placement[], [] as Unplaced[], new Set<Reservation>()];
  const submitted = new Map<Member, PodObject>();
  for (const object of pods) {
    const [key, pod] = [keyOf(object), object.meta.id];
    const [reservation, node] = [reservations.holding(key), cluster.occupants.get(key)?.node ?? object.nodeName];
    const obstacle = obstacleOf(object);
    if (reservation) held.add(reservation);
    if (node !== undefined) placements.push(reservation?.seats.get(key)?.placement ?? { pod, node });
    else if (obstacle) unplaced.push({ pod, code: "incomplete", message: `Pod ${pod} is not tried: ${obstacle}.` });
    else submitted.set(pin(toMember(object, object.meta, 0, context), pinned.get(pod)), object);
  }

  const known = new Map(submitted);
  const absences = new Map<string | undefined, string>();
  const schedulers = new Set(pods.map(({ awaitedScheduler }) => awaitedScheduler));
  for (const [circle, object] of siblingsExcept ? cluster.waiting.near([...submitted.keys()]) : []) {
    if (cluster.occupants.get(keyOf(object))) continue;
    const reason = siblingsExcept?.get(object.meta.id) ?? absenceOf(object, schedulers);
    if (reason === undefined) known.set(toMember(object, object.meta, 0, context), object);
    else absences.set(circle, `Pod ${object.meta.id} is left out: ${reason}.`);
  }

  const foreseen = scaledGangsOf([...submitted.keys()], cluster).map((object) =>
    toMember(object, object.meta, 0, context),
  );
  const pending = [...known.keys(), ...foreseen];
  const { gangs, ungrouped } = groupPods([...cluster.occupants.near(pending), ...pending], context, []);
  const { levels } = cluster.settings;
  // A circle may hold several gangs.
  const queue = queueOf({
    lone: ungrouped.filter(isPending),
    gangs: levels ? gangs.map((gang) => ({ ...gang, levels })) : gangs,
  }).filter((work) => work.pending.some((pod) => submitted.has(pod as Member)));

  const remarksOn = (work: Work): string => {
    const vetoed = work.pending.find((pod) => cluster.bars.reasonFor(pod));
    const veto = vetoed && `Pod ${vetoed.id} was refused a node: ${cluster.bars.reasonFor(vetoed)}.`;
    return [absences.get(gangKeyOf(work.first as Member)), veto].flatMap((text) => (text ? ` ${text}` : [])).join("");
  };
  const annotate = (refused: readonly Unplaced[]): readonly Unplaced[] => {
    if (refused.length === 0) return refused;
    const remarks = new Map<string, string>();
    for (const work of queue) {
      const text = remarksOn(work);
      for (const { id } of work.pending) remarks.set(id, text);
    }
    return refused.map((pod) => ({ ...pod, message: pod.message + (remarks.get(pod.pod) ?? "") }));
  };
  const queued = new Set(queue.flatMap((work) => work.pending));
  const objects = new Map([...known].filter(([pod]) => queued.has(pod)));
  return {
    queue,
    objects,
    foreseen: new Set(foreseen.map(({ id }) => id)),
    held: [...held],
    answered: { placements, unplaced },
    annotate,
  };
}

/** Grove lets them go only once their base gang is bound, but the base has to take the domain that holds most of them. */
function scaledGangsOf(submitted: readonly Member[], { waiting, occupants }: Cluster): PodObject[] {
  const ofGrove = submitted.filter(({ labels }) => labelOf(labels, POD_GANG_LABEL) !== undefined);
  const isStarted = new Set(occupants.near(ofGrove).map(gangKeyOf));
  return waiting
    .near(ofGrove)
    .flatMap(([circle, pod]) =>
      !isStarted.has(circle) && pod.gate === GROVE_GATE && labelOf(pod.labels, BASE_GANG_LABEL) ? pod : [],
    );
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

function pin(pod: Member, node: string | undefined): Member {
  if (node === undefined) return pod;
  const { nodeRules } = pod.shape;
  const only = { key: "metadata.name", operator: "In", values: [node] } as const;
  const terms = (nodeRules.required ?? [undefined]).flatMap((term) =>
    term && term.labels.length + term.name.length === 0
      ? []
      : { labels: term?.labels ?? [], name: [...(term?.name ?? []), only] },
  );
  return { ...pod, shape: { ...pod.shape, nodeRules: { ...nodeRules, required: terms } } };
}
