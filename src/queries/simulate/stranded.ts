// A free GPU is stranded for a kind of pod if more such pods could not use it. Over a workload, that is a share of it.
import type { Solver } from "../../kernel/pool.js";
import { inOrder } from "../../kernel/question.js";
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { CPU, GPU, MEMORY } from "../../model/quantity.js";
import { loneWork } from "../../model/queue.js";
import { sharedGpusOn } from "../../model/shared-gpus.js";
import { WHOLE_GPU } from "../../model/whole-gpu.js";
import type { ClusterView } from "../../state/view.js";
import { gpusOf } from "./world.js";

export const CAUSES = ["tooFewGpus", "cpu", "memory", "zones", "rules"] as const;
/** In GPUs. */
export type Stranded = Record<(typeof CAUSES)[number], number>;

const MAX_KINDS = 32;

interface Cluster {
  readonly view: ClusterView;
  readonly kernel: Solver;
}

export interface Kind {
  readonly pod: Pod;
  readonly weight: number;
}

export function noneStranded(): Stranded {
  return { tooFewGpus: 0, cpu: 0, memory: 0, zones: 0, rules: 0 };
}

export function totalOf(stranded: Stranded): number {
  return CAUSES.reduce((sum, cause) => sum + stranded[cause], 0);
}

/** The commonest kinds of pod that want a GPU. */
export function kindsOf(pods: readonly Pod[]): Kind[] {
  const wanting = [...groupBy(pods, ({ shape }) => shape).values()].filter((alike) => gpusOf(at(alike, 0)) > 0);
  const kept = wanting.sort((a, b) => b.length - a.length).slice(0, MAX_KINDS);
  const total = kept.reduce((sum, alike) => sum + alike.length, 0);
  return kept.map((alike) => ({ pod: { ...at(alike, 0), nodeName: undefined }, weight: alike.length / total }));
}

/** By node, for those that have any GPU free. */
export async function strandedOn(world: Cluster, kinds: readonly Kind[]): Promise<Map<string, Stranded>> {
  const free = new Map<string, { whole: number; parts: number[] }>();
  for (const node of world.view.nodes.all()) {
    const [{ name }, pods] = [node, world.view.occupants.podsOn(node.name)];
    const parts = sharedGpusOn(node, pods).free.flatMap((left) =>
      left === undefined ? [] : Math.max(0, left) / WHOLE_GPU,
    );
    const taken = pods.reduce((sum, { shape }) => sum + (shape.requests.get(GPU) ?? 0), parts.length);
    const whole = Math.max(0, (node.allocatable.get(GPU) ?? 0) - taken);
    if (whole > 0 || parts.some(Boolean)) free.set(name, { whole, parts });
  }
  const stranded = new Map<string, Stranded>();
  for (const { pod, weight } of free.size > 0 ? kinds : []) {
    const [session, names, need] = [world.view.session([loneWork(pod)]), [...free.keys()], gpusOf(pod)];
    const counting = inOrder(names.map((name) => session.slots(session.encoded.indexOf(name) ?? 0, pod.shape)));
    const [{ refused }, counts] = await session.ask(world.kernel, inOrder([session.rank(pod, names), counting]));
    const isByRule = (reason: string): boolean => reason.startsWith("node(s)");
    const ruledOut = new Set(refused.flatMap(({ reasons, nodes }) => (reasons.some(isByRule) ? nodes : [])));
    for (const [index, [name, { whole, parts }]] of [...free].entries()) {
      const [own, slots] = [getOrCreate(stranded, name, noneStranded), at(counts, index)];
      const pieces = need < 1 ? [...parts, ...new Array<number>(whole).fill(1)] : [whole];
      const usable = pieces.reduce((sum, piece) => sum + (piece >= need ? piece : 0), 0);
      const slotsInGpus = pieces.reduce((sum, piece) => sum + Math.floor(piece / need), 0);
      own.tooFewGpus += weight * parts.reduce((sum, part) => sum + part, whole - usable);
      if (ruledOut.has(name)) own.rules += weight * usable;
      else if (slots < slotsInGpus)
        own[limitOn(world, name, pod, slots)] += weight * usable * (1 - slots / slotsInGpus);
    }
  }
  return stranded;
}

/** What keeps the node from taking one more than this many. */
function limitOn(world: Cluster, name: string, { shape }: Pod, slots: number): keyof Stranded {
  const lacks = (resource: string): boolean => {
    const used = world.view.occupants
      .podsOn(name)
      .reduce((sum, pod) => sum + (pod.shape.requests.get(resource) ?? 0), 0);
    return (
      used + (slots + 1) * (shape.requests.get(resource) ?? 0) >
      (world.view.nodes.reported(name)?.allocatable.get(resource) ?? 0)
    );
  };
  return lacks(CPU) ? "cpu" : lacks(MEMORY) ? "memory" : [...shape.requests.keys()].some(lacks) ? "rules" : "zones";
}
