// What a gang can do without, and what cannot do without it.
import { type Group, mapGroups, membersOf, missingMembers } from "./gang.js";
import { compareQueueOrder, isPending, type Pod } from "./pod.js";

/** The pending members beyond the minimum, in the order in which they yield. Those of one item yield together. */
export function surplusOf(inner: Group): (readonly Pod[])[] {
  const surplus: (readonly Pod[])[] = [];
  const yielded = new Set<Pod>();
  const counted = inner.children.filter((child) => !child.extra && missingMembers(child) === undefined);
  const counting = new Set(counted);
  let slack = inner.members.length + counted.reduce((sum, child) => sum + membersOf(child).length, 0) - inner.minPods;
  const offer = (pods: readonly Pod[], counts = true): boolean => {
    const fresh = pods.filter((pod) => isPending(pod) && !yielded.has(pod));
    if (counts && fresh.length > slack) return false;
    if (counts) slack -= fresh.length;
    for (const pod of fresh) yielded.add(pod);
    if (fresh.length > 0) surplus.push(fresh);
    return true;
  };

  for (const child of inner.children.toReversed())
    if (!counting.has(child)) for (const pods of [...surplusOf(child), membersOf(child)]) offer(pods, false);
  for (const child of counted.toReversed()) for (const pods of surplusOf(child)) offer(pods);
  let spareChildren = counted.length - inner.minChildren;
  for (const child of counted.toReversed())
    if (spareChildren > 0 && membersOf(child).every(isPending) && offer(membersOf(child))) spareChildren--;
  if (slack > 0) for (const pod of inner.members.toSorted(compareQueueOrder).reverse()) offer([pod]);
  return surplus;
}

export function without(root: Group, pods: ReadonlySet<Pod>): Group {
  return mapGroups(root, (inner) => ({ ...inner, members: inner.members.filter((pod) => !pods.has(pod)) }));
}

/** The running members whose groups drop below their minimum when some others go. */
export function fallingWith(root: Group, goes: (pod: Pod) => boolean): Pod[] {
  const falling: Pod[] = [];
  const visit = (inner: Group): { left: Pod[]; counted: number; isHit: boolean; stands: boolean } => {
    const running = inner.members.filter((pod) => !isPending(pod));
    let left = running.filter((pod) => !goes(pod));
    let [counted, standing, isHit] = [left.length, 0, left.length < running.length];
    for (const child of inner.children) {
      const own = visit(child);
      left = left.length > 0 ? left.concat(own.left) : own.left;
      if (child.extra) continue;
      isHit ||= own.isHit;
      if (own.stands) [counted, standing] = [counted + own.counted, standing + 1];
    }
    const stands = counted >= inner.minPods && standing >= inner.minChildren;
    if (stands || !isHit) return { left, counted, isHit, stands };
    for (const pod of left) falling.push(pod);
    return { left: [], counted: 0, isHit, stands };
  };
  visit(root);
  return falling;
}
