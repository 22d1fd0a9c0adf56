// The topology annotations on a workload and its pod templates: topofit's, Kueue's and KAI's.
import { groupBy } from "../../model/collections.js";
import {
  collapse,
  constrain,
  type Constraint,
  type Group,
  group,
  isConstrained,
  mapGroups,
  membersOf,
} from "../../model/gang.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import { isMapping } from "../field.js";
import { annotatedConstraint, countSetting, setting, unsupported } from "../gangs/format.js";
import { KAI_GROUP_ANNOTATION, resolveKaiConstraint } from "../gangs/kai.js";
import { indexAt, indexKeyOf, JOB_INDEX } from "../gangs/rank.js";
import { volcanoConstraint } from "../gangs/volcano.js";
import type { Store } from "../kind.js";
import { MAX_LEVELS } from "../limits.js";

const KUEUE = "kueue.x-k8s.io/podset-";
const KAI = "kai.scheduler/";

/** Pods made from one template, in rank order. */
export interface PodSet {
  readonly name: string;
  readonly members: readonly Member[];
  /** How many more pods it needs, which are only counted. */
  readonly absent?: number | undefined;
  readonly annotations: Labels;
  /** For a JobSet: the pods of one Job, which is also the size of a slice if none is given. */
  readonly podsPerJob?: number | undefined;
  /** The index of its first pod, where that is not 0. */
  readonly firstIndex?: number | undefined;
  /** The fewest of its pods with which the workload starts, if that is not all. */
  readonly minimum?: number | undefined;
  /** Beyond the minimum, this many pods start together. */
  readonly unit?: number | undefined;
}

interface Slicing extends Constraint {
  readonly size: number;
}

/** The whole of a workload. `annotations` are those of the workload object. */
export function workloadGroup(
  name: string,
  annotations: Labels,
  sets: readonly PodSet[],
  store: Store,
  minPods = 0,
): Group {
  const misplaced = Object.keys(annotations).find(
    (key) => key.startsWith(KUEUE) && sets.every((set) => labelOf(set.annotations, key) === undefined),
  );
  if (misplaced) unsupported(`Kueue reads ${misplaced} only on the pod template`);
  const children = [...groupBy(sets, (set) => setting(set.annotations, `${KUEUE}group-name`) ?? set)].flatMap(
    ([shared, together]) => {
      const groups = together.map((set) => podSetGroup(set, annotations, store));
      if (typeof shared !== "string") return groups;
      const [first = {}, ...others] = together.map((set) => kueueConstraint(set.annotations));
      if (others.some(({ required, preferred }) => required !== first.required || preferred !== first.preferred)) {
        unsupported(`the pod sets of group ${shared} name different levels`);
      }
      return [group(shared, { ...first, children: groups })];
    },
  );
  const isTranslated = sets.some(({ members }) => hasKaiPodGroup(members));
  const constraints = [
    isTranslated ? {} : kaiConstraint(annotations, annotations, "", store),
    volcanoConstraint(annotations, store),
    annotatedConstraint(annotations),
  ];
  return constraints.reduce<Group>(constrain, group(name, { children, minPods }));
}

function podSetGroup(set: PodSet, workload: Labels, store: Store): Group {
  const { name, members, annotations, absent = 0, minimum, unit = 1 } = set;
  const isTranslated = hasKaiPodGroup(members);
  const slicings: Slicing[] = [
    ...kueueSlicings(set),
    ...(isTranslated ? [] : kaiSlicings(annotations, workload, store)),
  ];
  if (minimum !== undefined && unit > 1)
    slicings.splice(slicings.filter(({ size }) => size > unit).length, 0, { size: unit });
  const shared = setting(annotations, `${KUEUE}group-name`) !== undefined;
  const constraints = [
    shared ? {} : kueueConstraint(annotations),
    isTranslated ? {} : kaiConstraint(annotations, workload, "", store),
    volcanoConstraint(annotations, store),
    annotatedConstraint(annotations),
  ];
  const whole = sliced(name, members, slicings, slicings.length > 0 ? ranksOf(set) : new Map());
  if (minimum !== undefined)
    return constraints.reduce<Group>(constrain, { ...whole, minPods: minimum, minChildren: 0 });
  return constraints.reduce<Group>(constrain, absent > 0 ? { ...whole, minPods: members.length + absent } : whole);
}

/** A pod's slice goes by its index where it has one, so that slices do not shift when some pods have finished. */
function ranksOf({ members, podsPerJob = 0, firstIndex = 0 }: PodSet): Map<Member, number> {
  const key = indexKeyOf(members);
  const rankOf = (pod: Member, key: string): number =>
    (indexAt(pod, JOB_INDEX) ?? 0) * podsPerJob + (indexAt(pod, key) ?? 0) - firstIndex;
  return new Map(members.map((pod, place) => [pod, key === undefined ? place : rankOf(pod, key)]));
}

function sliced(
  name: string,
  members: readonly Member[],
  [slicing, ...inner]: readonly Slicing[],
  ranks: ReadonlyMap<Member, number>,
): Group {
  if (!slicing) return group(name, { members });
  const { size, ...constraint } = slicing;
  const slices = [...groupBy(members, (pod) => Math.floor((ranks.get(pod) ?? 0) / size))];
  return group(name, {
    children: slices.map(([i, slice]) => constrain(sliced(`${name} slice ${i}`, slice, inner, ranks), constraint)),
  });
}

function kueueConstraint(annotations: Labels): Constraint {
  return {
    required: setting(annotations, `${KUEUE}required-topology`),
    preferred: setting(annotations, `${KUEUE}preferred-topology`),
  };
}

function kueueSlicings({ annotations, podsPerJob }: PodSet): Slicing[] {
  const layers = setting(annotations, `${KUEUE}slice-required-topology-constraints`);
  if (layers !== undefined)
    return (
      parseLayers(layers) ??
      unsupported(
        `${KUEUE}slice-required-topology-constraints is not a JSON list of topology and size, each size dividing the one before`,
      )
    );
  const required = setting(annotations, `${KUEUE}slice-required-topology`);
  const size = countSetting(annotations, `${KUEUE}slice-size`);
  if (required === undefined)
    return size === undefined ? [] : unsupported(`${KUEUE}slice-size is set without a level for the slices`);
  return [
    {
      required,
      size: size ?? podsPerJob ?? unsupported(`${KUEUE}slice-required-topology is set without a slice size`),
    },
  ];
}

function parseLayers(text: string): Slicing[] | undefined {
  let layers: unknown;
  try {
    layers = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (!Array.isArray(layers) || layers.length > MAX_LEVELS) return undefined;
  const slicings: Slicing[] = [];
  for (const layer of layers as unknown[]) {
    const { topology, size } = isMapping(layer) ? layer : { topology: undefined, size: undefined };
    if (typeof topology !== "string" || typeof size !== "number" || !Number.isInteger(size) || size < 1)
      return undefined;
    if ((slicings.at(-1)?.size ?? size) % size !== 0) return undefined;
    slicings.push({ required: topology, size });
  }
  return slicings;
}

/** KAI's own grouper has then turned the annotations into a PodGroup, which is what counts. */
function hasKaiPodGroup([first]: readonly Member[]): boolean {
  return first !== undefined && labelOf(first.annotations, KAI_GROUP_ANNOTATION) !== undefined;
}

function kaiConstraint(annotations: Labels, workload: Labels, prefix: "" | "segment-", store: Store): Constraint {
  const [required, preferred] = ["required", "preferred"].map((strength) =>
    setting(annotations, `${KAI}${prefix}topology-${strength}-placement`),
  );
  const topology = setting(annotations, `${KAI}topology`) ?? setting(workload, `${KAI}topology`);
  return resolveKaiConstraint({ topology, required, preferred }, store);
}

function kaiSlicings(template: Labels, workload: Labels, store: Store): Slicing[] {
  const annotations = { ...workload, ...template };
  const constraint = kaiConstraint(annotations, workload, "segment-", store);
  if (!isConstrained(constraint)) return [];
  return [
    {
      ...constraint,
      size: countSetting(annotations, `${KAI}segment-size`) ?? unsupported(`${KAI}segment-size is missing`),
    },
  ];
}

/** The fewest pods with which an elastic Job may start. */
export function statedMinimum(annotations: Labels): number | undefined {
  return (
    countSetting(annotations, "kueue.x-k8s.io/job-min-parallelism") ??
    countSetting(annotations, `${KAI}batch-min-member`)
  );
}

/** The group with this minimum in place of all its pods. Slices stay whole. */
export function withMinimum(root: Group, minPods: number | undefined): Group {
  if (minPods === undefined) return root;
  const size = membersOf(root).length;
  return mapGroups(root, (inner) =>
    collapse(
      membersOf(inner).length === size
        ? { ...inner, minPods, minChildren: inner.children.length === 1 ? 1 : 0 }
        : inner,
    ),
  );
}
