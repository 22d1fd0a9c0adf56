import { compareText } from "../../model/collections.js";
import { CPU, GPU, isExtended, isMemoryType, POD_SLOTS } from "../../model/quantity.js";
import { type Container, MAX_RESOURCES, pinnedAmount, type Shape } from "../../model/shape.js";
import { ContainerKind, NONE, Op, ResourceKind } from "../codes.js";
import type { TapeWriter } from "../tape.js";

const CONTAINER_KINDS: Record<Container["kind"], ContainerKind> = {
  init: ContainerKind.Init,
  sidecar: ContainerKind.Sidecar,
  app: ContainerKind.App,
};

/** The resources of a kernel's cluster, in the order in which it numbers them. */
export function resourceList(names: Iterable<string>): string[] {
  return [...new Set([CPU, POD_SLOTS, ...names])].sort(compareText);
}

export function writeCluster(tape: TapeWriter, nodes: number, resources: readonly string[], accelerator = ""): void {
  tape.put(Op.Cluster).put(nodes).put(resources.length).all(resources.map(kindOf)).put(resources.indexOf(accelerator));
}

function kindOf(resource: string): ResourceKind {
  if (resource === CPU) return ResourceKind.Cpu;
  if (resource === POD_SLOTS) return ResourceKind.PodSlot;
  return isMemoryType(resource) ? ResourceKind.Memory : ResourceKind.Device;
}

/** Only a running pod can have too many. Its node is charged for all, but its zones are followed for the usual ones first. */
export function demandsOf(shape: Shape): string[] {
  const demands = [...shape.requests.keys()].sort(compareText);
  if (demands.length <= MAX_RESOURCES) return demands;
  const isRare = (resource: string): number => Number(isExtended(resource) && resource !== GPU);
  return demands
    .sort((a, b) => isRare(a) - isRare(b))
    .slice(0, MAX_RESOURCES)
    .sort(compareText);
}

/** What the shape asks of a node, without its rules. */
export function shapeOperands(shape: Shape, resources: readonly string[]): number[] {
  const demands = demandsOf(shape);
  return [
    demands.length,
    shape.containers.length,
    ...demands.map((resource) => resources.indexOf(resource)),
    ...demands.map((resource) => shape.requests.get(resource) ?? 0),
    ...shape.containers.map(({ kind }) => CONTAINER_KINDS[kind]),
    ...shape.containers.flatMap((container) =>
      demands.map((resource) => pinnedAmount(shape, container, resource) ?? NONE),
    ),
    shape.gpuShare?.thousandths ?? 0,
    shape.gpuShare?.gpus ?? 0,
    shape.gpuShare?.memoryMiB ?? 0,
  ];
}
