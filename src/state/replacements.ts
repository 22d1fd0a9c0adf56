// Tells which new pods replace the ones that a plan has moved. They have other UIDs, and often other names.
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { groupBy } from "../model/collections.js";
import type { MovePlan, MovingParty, PlannedPod } from "../model/move-plan.js";
import type { ClusterView } from "./view.js";

/** A workload that is resumed may make new owners for its pods, but they are in the same gang. */
export function kinOf(pod: Member, isInGang = true): string[] {
  const gangKey = isInGang ? gangKeyOf(pod) : undefined;
  return [
    ...(pod.owner ? [`${pod.owner.kind} ${pod.namespace}/${pod.owner.name}`] : []),
    ...(gangKey === undefined ? [] : [`gang ${gangKey}`]),
  ];
}

/** Creation times are whole seconds, so the pods of the newest second are known by UID. */
export function isNewerThan({ newestMs, newest }: MovePlan, { meta: { uid, createdMs } }: PodObject): boolean {
  return uid !== undefined && (createdMs > newestMs || (createdMs === newestMs && !newest.includes(uid)));
}

export function mayReplace({ begun, kin }: MovingParty, pod: Member): boolean {
  return begun && kinOf(pod).some((name) => kin.includes(name));
}

/** Undefined once it is gone, even if another pod has its name. */
export function objectOf({ objects }: ClusterView, { pod, uid }: PlannedPod): PodObject | undefined {
  const object = objects.all(podKind).get(pod);
  return object?.meta.uid === uid ? object : undefined;
}

export function hasLeft(view: ClusterView, planned: PlannedPod): boolean {
  const object = objectOf(view, planned);
  return object?.phase !== "active" || object.meta.terminating;
}

/** Gives each seat at most one of the pods: by its node, its name, its name without a random suffix, and its size. */
export function pair(seats: readonly PlannedPod[], pods: readonly Member[]): Map<PlannedPod, Member> {
  const [pairs, free] = [new Map<PlannedPod, Member>(), new Set(pods)];
  const sizeOf = (requests: Iterable<[string, number]>): string => String([...requests].sort());
  const stemOf = (id: string): string => id.replace(/-[a-z0-9]{5}$/, "");
  const likenesses: ((id: string, size: string, node: string | undefined) => string)[] = [
    (_, size, node) => `${size} ${node}`,
    (id) => id,
    (id, size) => `${size} ${stemOf(id)}`,
    (_, size) => size,
    // A webhook or a new template has changed its size.
    () => "",
  ];
  for (const likenessOf of likenesses) {
    const alike = groupBy([...free].reverse(), ({ id, shape, nodeName }) =>
      likenessOf(id, sizeOf(shape.requests), nodeName),
    );
    for (const seat of seats.filter((one) => !pairs.has(one))) {
      const pod = alike.get(likenessOf(seat.pod, sizeOf(Object.entries(seat.requests)), seat.to))?.pop();
      if (pod && free.delete(pod)) pairs.set(seat, pod);
    }
  }
  return pairs;
}
