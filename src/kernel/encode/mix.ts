// Learns the work to expect from the work that there is.
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import { type Gang, groupsOf, membersOf } from "../../model/gang.js";
import { levelOf } from "../../model/levels.js";
import type { Node } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { CPU, GPU, MEMORY } from "../../model/quantity.js";
import { pinnedAmount, type Shape } from "../../model/shape.js";
import { WHOLE_GPU } from "../../model/whole-gpu.js";
import type { EncodedCluster } from "../encoded-cluster.js";

/** The kernel has a bit for each class of pod. The rarest are left out. */
const MAX_POD_CLASSES = 64;
const MAX_GANG_CLASSES = 8;
const ACCELERATOR = /\/(gpu|tpu|neuron|gaudi)$/;

/** The resource whose waste is priced. */
export function acceleratorOf(nodes: readonly Node[]): string {
  if (nodes.some(({ allocatable }) => allocatable.get(GPU))) return GPU;
  for (const { allocatable } of nodes)
    for (const [name, amount] of allocatable) if (amount > 0 && ACCELERATOR.test(name)) return name;
  return GPU;
}

/** The work to expect. */
export interface Mix {
  /** How many pods have each shape. */
  readonly counts: ReadonlyMap<Shape, number>;
  readonly gangs: readonly Gang[];
}

export function mixOf(pods: Iterable<Pod>, gangs: readonly Gang[]): Mix {
  const counts = new Map<Shape, number>();
  for (const { shape } of pods) counts.set(shape, (counts.get(shape) ?? 0) + 1);
  return { counts, gangs };
}

/** The operands of `Op.Mix`. A class weighs as much as it has pods. */
export function mixOperands(encoded: EncodedCluster, { counts, gangs }: Mix): number[] {
  const needOf = ({ requests, gpuShare }: Shape): number =>
    gpuShare?.gpus === 1
      ? Math.ceil(gpuShare.thousandths)
      : WHOLE_GPU * (gpuShare?.gpus ?? requests.get(encoded.accelerator) ?? 0);
  const podClasses = new Classes();
  for (const [shape, count] of counts) {
    if (needOf(shape) === 0) continue;
    const requests = [CPU, MEMORY].map((resource) => shape.requests.get(resource) ?? 0);
    // Where containers are aligned one by one, it is the one with the GPUs that decides.
    const main = shape.containers.find((container) => container.requests.get(encoded.accelerator));
    const pins = [CPU, MEMORY].map((resource) => (main && pinnedAmount(shape, main, resource)) ?? 0);
    podClasses.add([needOf(shape), ...requests, ...pins, encoded.filterOf(shape).id], count);
  }

  const gangClasses = new Classes();
  const { defaultKeys } = encoded.levels;
  const chain = { keys: defaultKeys, exact: true };
  const pricesGangs = defaultKeys.length > 0 && encoded.settings.strategy === "least-fragmentation";
  for (const group of pricesGangs ? gangs.flatMap(({ root }) => groupsOf(root)) : []) {
    const level = levelOf(chain, group.required ?? group.preferred);
    const kinds = [
      ...groupBy(level > 0 && level <= defaultKeys.length ? membersOf(group) : [], ({ shape }) => shape).values(),
    ];
    const bulk = (alike: readonly Pod[]): number => alike.length * needOf(at(alike, 0).shape);
    const [main] = kinds.sort((a, b) => bulk(b) - bulk(a));
    if (!main || main.length < 2 || bulk(main) === 0) continue;
    const { shape } = at(main, 0);
    if (!encoded.devices.knows(shape.claims)) continue;
    if (shape.gpuShare || ![...shape.requests.keys()].every((resource) => encoded.resources.includes(resource)))
      continue;
    gangClasses.add(
      [encoded.shapeOf(shape).id, encoded.hierarchyOf(defaultKeys).id, level, main.length, needOf(shape) / WHOLE_GPU],
      main.length,
    );
  }

  const most = (resource: string): number =>
    encoded.nodes.reduce((most, { allocatable }) => Math.max(most, allocatable.get(resource) ?? 0), 1);
  const total = Math.max(podClasses.total, gangClasses.total, 1);
  return [
    encoded.resources.indexOf(MEMORY),
    most(CPU),
    most(encoded.accelerator),
    ...podClasses.commonest(MAX_POD_CLASSES, total),
    ...gangClasses.commonest(MAX_GANG_CLASSES, total),
  ];
}

class Classes {
  total = 0;
  private readonly byKey = new Map<string, { readonly operands: readonly number[]; pods: number }>();

  add(operands: readonly number[], pods: number): void {
    getOrCreate(this.byKey, operands.join(), () => ({ operands, pods: 0 })).pods += pods;
    this.total += pods;
  }

  commonest(limit: number, total: number): number[] {
    const kept = [...this.byKey.values()].sort((a, b) => b.pods - a.pods).slice(0, limit);
    return [kept.length, ...kept.flatMap(({ operands, pods }) => [...operands, pods / total])];
  }
}
