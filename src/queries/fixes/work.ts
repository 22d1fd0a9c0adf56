// The fixes that change the work itself: a toleration, a wider level, or fewer pods.
import type { Fix } from "../../model/fixes.js";
import { type Gang, type Group, groupsOf, mapGroups, membersOf } from "../../model/gang.js";
import { levelOf } from "../../model/levels.js";
import { isPending, type Pod } from "../../model/pod.js";
import { gangWork } from "../../model/queue.js";
import { type Shape, tolerates, withNodeRules } from "../../model/shape.js";
import { getOrCreate } from "../../model/collections.js";
import { count } from "../../model/words.js";
import { changed } from "../../scheduler/moves/rehearsal.js";
import { leastCount } from "./smallest.js";
import type { Subject } from "./subject.js";

/** Taints that report a node's condition are no permission to ask for. */
const CONDITION_TAINTS = "node.kubernetes.io/";

export async function tolerateFix(subject: Subject): Promise<Fix | undefined> {
  const { view, work } = subject;
  const shapes = [...new Set(work.pending.map(({ shape }) => shape))];
  const taints = view.nodes.encodedFor(new Set()).nodes.flatMap((node) => node.taints);
  const keys = taints
    .filter((taint) => taint.effect !== "PreferNoSchedule" && !taint.key.startsWith(CONDITION_TAINTS))
    .filter((taint) => shapes.some(({ nodeRules }) => !tolerates(nodeRules.tolerations, taint)))
    .map(({ key }) => key);
  for (const key of [...new Set(keys)].sort().slice(0, 4 * subject.trials)) {
    const tolerant = new Map<Shape, Shape>();
    const tolerating = (pod: Pod): Pod => ({
      ...pod,
      shape: getOrCreate(tolerant, pod.shape, () =>
        withNodeRules(pod.shape, [], [{ key, value: undefined, effect: undefined }]),
      ),
    });
    if (await subject.starts(changed(work, tolerating)))
      return { kind: "tolerate", message: `Tolerate the taint ${key}.`, key };
  }
  return undefined;
}

export async function widenFix(subject: Subject): Promise<Fix | undefined> {
  const { gang } = subject.work;
  if (!gang) return undefined;
  const chain = subject.view.nodes.encodedFor(new Set()).levels.chainFor(gang);
  const narrowest = groupsOf(gang.root).reduce((most, { required }) => Math.max(most, levelOf(chain, required)), 0);
  for (let depth = narrowest - 1; depth >= 0; depth--) {
    const level = chain.keys[depth - 1];
    const widen = (group: Group): Group =>
      levelOf(chain, group.required) > depth ? { ...group, required: level } : group;
    if (!(await startsAs(subject, { ...gang, root: mapGroups(gang.root, widen) }))) continue;
    const message = level === undefined ? "Require no level, or only prefer it." : `Require the wider level ${level}.`;
    return { kind: "widen", message, level: level ?? "" };
  }
  return undefined;
}

/** The last members are left out, as they are when a workload is scaled down. */
export async function shrinkFix(subject: Subject): Promise<Fix | undefined> {
  const { gang } = subject.work;
  const members = gang ? membersOf(gang.root) : [];
  const pending = members.filter(isPending);
  if (!gang || pending.length < 2) return undefined;
  const startsWithout = (dropped: number): Promise<boolean> => {
    const gone = new Set(pending.slice(-dropped));
    const shrink = (group: Group): Group => {
      const children = group.children.filter((child) => membersOf(child).length > 0);
      const left = { ...group, children, members: group.members.filter((pod) => !gone.has(pod)) };
      const counted = children.filter(({ extra }) => !extra);
      const pods = counted.reduce((sum, child) => sum + membersOf(child).length, left.members.length);
      return {
        ...left,
        minPods: Math.min(group.minPods, pods),
        minChildren: Math.min(group.minChildren, counted.length),
      };
    };
    return startsAs(subject, { ...gang, minResources: undefined, root: mapGroups(gang.root, shrink) });
  };
  const dropped = (await startsWithout(pending.length - 1)) && (await leastCount(1, pending.length - 1, startsWithout));
  if (!dropped) return undefined;
  const pods = members.length - dropped;
  return { kind: "shrink", message: `Shrink it from ${members.length} to ${count(pods, "pod")}.`, pods };
}

async function startsAs(subject: Subject, gang: Gang): Promise<boolean> {
  const work = gangWork(gang);
  return work !== undefined && subject.starts(work);
}
