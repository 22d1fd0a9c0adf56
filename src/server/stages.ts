// Plans a gang whose roles take turns, where there is no room for all at once.
import { getOrCreate } from "../model/collections.js";
import { type Group, mapGroups, membersOf } from "../model/gang.js";
import { isPending, type Pod } from "../model/pod.js";
import { gangWork, type Work } from "../model/queue.js";
import type { PlaceResult } from "../model/results.js";
import type { Shape } from "../model/shape.js";
import { type Holds, nodesOf } from "../state/holds.js";
import { type Intake, pin } from "./intake.js";

/** Undefined if the search was abandoned. */
type Run = (queue: readonly Work[]) => Promise<PlaceResult | undefined>;

/** Once a stage has ended, no running member keeps the gang in its domains, so the next one tries its seats first. */
export async function runInStages({ queue, stages }: Intake, holds: Holds, run: Run): Promise<PlaceResult | undefined> {
  const [work, ...others] = queue;
  const seats = work?.gang && others.length === 0 ? holds.seatsOf(work.gang.id) : undefined;
  if (!seats || !work?.gang || !membersOf(work.gang.root).every(isPending)) return shareRoom(queue, stages, run);
  const nodes = nodesOf(seats);
  const onSeats = new Map<Shape, Shape>();
  const toSeats = (pod: Pod): Pod => ({ ...pod, shape: getOrCreate(onSeats, pod.shape, () => pin(pod, nodes).shape) });
  const seated = new Map(work.pending.map((pod) => [pod, stages.get(pod) ? pod : toSeats(pod)]));
  const root = mapGroups(work.gang.root, (inner) => ({
    ...inner,
    members: inner.members.map((pod) => seated.get(pod) ?? pod),
  }));
  const theirStages = new Map([...stages].map(([pod, stage]) => [seated.get(pod) ?? pod, stage]));
  const made = await shareRoom([gangWork({ ...work.gang, root }) ?? work], theirStages, run);
  return made?.placements.length === 0 ? shareRoom(queue, stages, run) : made;
}

/**
 * The present stage and the next are planned one after the other. The second plan sees the first one's pods as
 * members that run, which keeps it in their domains, though they take no room. Either may be the harder one.
 */
async function shareRoom(queue: readonly Work[], stages: Intake["stages"], run: Run): Promise<PlaceResult | undefined> {
  const together = await run(queue);
  const [work, ...others] = queue;
  if (!together || together.placements.length > 0 || !work?.gang || others.length > 0 || stages.size === 0)
    return together;
  const { gang, pending } = work;
  const inStage = (stage: number): Pod[] => pending.filter((pod) => stages.get(pod) === stage);
  const beyond = new Set(pending.filter((pod) => (stages.get(pod) ?? 0) > 1));

  for (const [first, second] of [
    [inStage(1), inStage(0)],
    [inStage(0), inStage(1)],
  ] as const) {
    if (first.length === 0) break;
    const plan = (root: Group): ReturnType<Run> => run([gangWork({ ...gang, root }) ?? work]);
    const one = await plan(lessened(gang.root, new Set([...beyond, ...second])));
    if (!one) return undefined;
    if (one.placements.length === 0 || one.unplaced.length > 0) break;
    const [nodes, fixed] = [new Map(one.placements.map(({ pod, node }) => [pod, node])), new Set(first)];
    const follow = (pod: Pod): Pod =>
      fixed.has(pod) ? { ...pod, nodeName: nodes.get(pod.id) } : pin(pod, nodes.get(pod.id));
    const two = await plan(
      mapGroups(lessened(gang.root, beyond), (inner) => ({ ...inner, members: inner.members.map(follow) })),
    );
    if (!two) return undefined;
    const ids = new Set(first.map(({ id }) => id));
    if (two.placements.length > 0 && two.unplaced.length === 0)
      return { ...two, placements: [...two.placements, ...one.placements.filter(({ pod }) => ids.has(pod))] };
  }
  return together;
}

/** The group as if it had never had these pods. */
function lessened(inner: Group, pods: ReadonlySet<Pod>): Group {
  return {
    ...inner,
    members: inner.members.filter((pod) => !pods.has(pod)),
    children: inner.children.map((child) => lessened(child, pods)),
    minPods: Math.max(0, inner.minPods - membersOf(inner).filter((pod) => pods.has(pod)).length),
  };
}
