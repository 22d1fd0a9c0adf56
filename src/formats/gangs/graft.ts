// Two sources can constrain the same pods: a PodGroup and the Job that made them, or Kueue's slices and JobSet's
// exclusive placement. Both are kept if one tree can express them, and otherwise the gang is held.
import { collapse, constrain, type Group, group, groupsOf, isConstrained, membersOf } from "../../model/gang.js";
import type { Pod } from "../../model/pod.js";
import { unsupported } from "./format.js";

/** Adds the scions' constraints to the tree, which alone says how many pods must start. No two scions share a pod. */
export function graft(tree: Group, scions: readonly Group[]): Group {
  if (scions.length === 0) return tree;
  const scionOf = new Map<Pod, Group>(scions.flatMap((scion) => membersOf(scion).map((pod) => [pod, scion] as const)));
  const sizes = new Map(scions.map((scion) => [scion, membersOf(scion).length]));
  const placed = new Set<Group>();

  /** The scions that lie wholly among these pods. */
  const wholeAmong = (pods: readonly Pod[]): Group[] => {
    const counts = new Map<Group, number>();
    for (const pod of pods) {
      const scion = scionOf.get(pod);
      if (scion && !placed.has(scion)) counts.set(scion, (counts.get(scion) ?? 0) + 1);
    }
    return [...counts].flatMap(([scion, count]) => (count === sizes.get(scion) ? [scion] : []));
  };

  const visit = (inner: Group): Group => {
    let result: Group = { ...inner, children: inner.children.map(visit) };
    const inMembers = wholeAmong(inner.members);
    if (inMembers.length > 0) {
      for (const scion of inMembers) placed.add(scion);
      const members = inner.members.filter((pod) => !placed.has(scionOf.get(pod) ?? inner));
      // A new child that needs nothing would count towards `minChildren`, so beside other children it must be needed too.
      const minChildren = inner.children.length > 0 ? inner.minChildren + inMembers.length : 0;
      result = collapse({
        ...result,
        members,
        children: [...result.children, ...inMembers.map(needingNothing)],
        minChildren,
      });
    }
    for (const scion of wholeAmong(membersOf(inner))) {
      result = around(result, scion, (pod) => scionOf.get(pod) === scion);
      placed.add(scion);
    }
    return result;
  };

  const grafted = visit(tree);
  const lost = scions.find((scion) => !placed.has(scion) && sizes.get(scion) !== 0);
  return lost ? crosses(lost) : grafted;
}

/** Applies a scion with one constraint to the whole group, or to those of its children that make it up. */
function around(inner: Group, scion: Group, isOwn: (pod: Pod) => boolean): Group {
  const [constraint = scion, ...others] = groupsOf(scion).filter(isConstrained);
  if (others.length > 0 || membersOf(constraint).length !== membersOf(scion).length) return crosses(scion);
  const { required, preferred, exclusiveAmong } = constraint;
  if (membersOf(inner).every(isOwn)) return constrain(inner, { required, preferred, exclusiveAmong });

  const own = inner.children.filter((child) => membersOf(child).some(isOwn));
  const isWhole = own.every((child) => !child.extra && membersOf(child).every(isOwn)) && !inner.members.some(isOwn);
  if (!isWhole || inner.minChildren !== inner.children.filter((child) => !child.extra).length) return crosses(scion);
  const children = [
    ...inner.children.filter((child) => !own.includes(child)),
    group(scion.name, { required, preferred, exclusiveAmong, children: own }),
  ];
  return { ...inner, children, minChildren: inner.minChildren - own.length + 1 };
}

function needingNothing(inner: Group): Group {
  return collapse({ ...inner, minPods: 0, minChildren: 0, children: inner.children.map(needingNothing) });
}

function crosses(scion: Group): never {
  return unsupported(`the topology constraints of ${scion.name} cut across other groups of the same pods`);
}
