// The nodes that pending pods must avoid: those that other work holds, and those that have refused them.
import type { Closure, Surroundings } from "../kernel/encode/rules.js";
import { getOrCreate } from "../model/collections.js";
import { pinsAny } from "../model/pinning.js";
import type { Pod } from "../model/pod.js";
import { GPU } from "../model/quantity.js";
import { nameOf, priorityOf, type Work } from "../model/queue.js";
import { mayPin } from "../model/shape.js";
import { type Hold, nodesOf } from "./holds.js";
import type { ClusterView } from "./view.js";
import { kubeletOn } from "./zone-use.js";

/** Undefined if no node is closed to anyone. */
export function closuresFor(
  view: ClusterView,
  queue: readonly Work[],
  avoided: readonly string[],
): Surroundings["closedTo"] {
  const { exclusions, holds } = view;
  if (exclusions.isEmpty && holds.isEmpty && avoided.length === 0) return undefined;
  const lists = new Map<string, Closure[]>();
  const byPod = new Map<Pod, Closure[]>();
  for (const work of queue) {
    const [own, title] = [holds.of(work), queueOf(view, work)];
    for (const pod of work.pending) {
      const excluded = exclusions.nodesFor(pod);
      const likeness = [
        priorityOf(work),
        title,
        own[0]?.holder,
        pod.deadlineMs,
        mayPin(pod.shape),
        usesGpus(pod),
        pod.shape.claims !== undefined,
        ...excluded,
      ];
      const make = (): Closure[] => [
        ...[...excluded, ...avoided].map((node) => ({ node })),
        ...heldAgainst(view, work, pod),
      ];
      byPod.set(pod, getOrCreate(lists, likeness.join(), make));
    }
  }
  return (pod) => byPod.get(pod) ?? [];
}

/** The holds of others that bear on the work. Only a higher priority overrides one, and a queue's only from within. */
export function holdsAgainst(view: ClusterView, work: Work): Hold[] {
  const [own, queue] = [new Set(view.holds.of(work)), queueOf(view, work)];
  const isRival = (hold: Hold): boolean => hold.queue !== undefined && queue !== undefined && hold.queue !== queue;
  return view.holds.all.filter((hold) => !own.has(hold) && (hold.priority >= priorityOf(work) || isRival(hold)));
}

/** The title of the queue that judges the work. */
export function queueOf({ queues }: ClusterView, { first }: Work): string | undefined {
  const membership = queues.membershipOf(first);
  return membership?.isAdmitted ? undefined : membership?.branch.title;
}

export function heldAgainst(view: ClusterView, work: Work, pod: Pod): Closure[] {
  const ownNodes = new Set(view.holds.of(work).flatMap(nodesOf));
  const endsMs = view.now() + (pod.deadlineMs ?? Infinity);
  // Moved pods get their seats before the work that they have made room for, which could otherwise take those too.
  const isOwn = (hold: Hold, node: string): boolean => ownNodes.has(node) && hold.move?.subject !== nameOf(work);
  return holdsAgainst(view, work)
    .filter((hold) => (hold.isNomination ? mayTakeItsPlace(view, hold, pod) : endsMs > hold.backfillEndsMs))
    .flatMap((hold) => nodesOf(hold).flatMap((node) => (isOwn(hold, node) ? [] : { node, hold: hold.holder })));
}

/** A node's totals do not keep a zone, a device or a part of one GPU for a nominated pod. */
function mayTakeItsPlace(view: ClusterView, { seats }: Hold, rival: Pod): boolean {
  return [...seats.values()].some(({ pod: { shape }, node }) => {
    const numa = view.nodes.reported(node)?.numa;
    const needsZone =
      numa !== undefined &&
      numa.policy !== "none" &&
      numa.policy !== "best-effort" &&
      pinsAny(numa, shape, kubeletOn(view, node));
    if (shape.claims && rival.shape.claims) return true;
    return (needsZone && mayPin(rival.shape)) || (shape.gpuShare !== undefined && usesGpus(rival));
  });
}

function usesGpus({ shape }: Pod): boolean {
  return shape.gpuShare !== undefined || (shape.requests.get(GPU) ?? 0) > 0;
}
