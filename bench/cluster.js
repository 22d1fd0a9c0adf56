import { BLOCK, node, pod, RACK, range, topology, zoneReport } from "../test/support/objects.js";

const ZONES = 2;
const ZONE = { cpu: 64, gib: 512, gpu: 4 };
/** What comes with each GPU that is in use. */
const PER_GPU = { cpu: 12, gib: 96, gpu: 1 };
export const NODES_PER_RACK = 16;
const NODES_PER_BLOCK = 256;

const spelt = ({ cpu, gib, gpu }) => ({ cpu, memory: `${gib}Gi`, gpu });
const scaled = ({ cpu, gib, gpu }, factor) => ({ cpu: cpu * factor, gib: gib * factor, gpu: gpu * factor });
export const amountsOf = ({ cpu, gib, gpu }) => [cpu * 1000, gib * 2 ** 30, gpu];

/** A half-full cluster of eight-GPU nodes, as Kubernetes objects and as the baseline's arrays. It is always the same. */
export function halfFullCluster(nodes) {
  let seed = 1;
  const gpusInUse = () => (seed = (seed * 48271) % 2147483647) % (ZONE.gpu + 1);
  return clusterOf(range(nodes, () => range(ZONES, gpusInUse)));
}

export const idleCluster = (nodes) => clusterOf(range(nodes, () => range(ZONES, () => 0))).objects;

/** `used` has the GPUs in use, by node and zone. */
function clusterOf(used) {
  const nodes = used.length;
  const objects = used.flatMap((zones, index) => {
    const name = `n${String(index).padStart(6, "0")}`;
    const labels = {
      [BLOCK]: `b${Math.floor(index / NODES_PER_BLOCK)}`,
      [RACK]: `r${Math.floor(index / NODES_PER_RACK)}`,
    };
    const report = zones.map((gpus) => ({
      cpu: [ZONE.cpu, ZONE.cpu - gpus * PER_GPU.cpu],
      memory: [`${ZONE.gib}Gi`, `${ZONE.gib - gpus * PER_GPU.gib}Gi`],
      gpu: [ZONE.gpu, ZONE.gpu - gpus],
    }));
    const running = zones.flatMap((gpus, zone) =>
      gpus > 0 ? pod(`${name}-${zone}`, { nodeName: name, wants: spelt(scaled(PER_GPU, gpus)) }) : [],
    );
    return [
      node(name, { has: spelt(scaled(ZONE, ZONES)), labels }),
      zoneReport(name, report, { scope: "pod" }),
      ...running,
    ];
  });

  const left = (size, gpus) =>
    amountsOf(size).map((amount, resource) => amount - amountsOf(scaled(PER_GPU, gpus))[resource]);
  const arrays = {
    nodes,
    zones: ZONES,
    resources: 3,
    nodeFree: Float64Array.from(used.flatMap(([first, second]) => left(scaled(ZONE, ZONES), first + second))),
    zoneFree: Float64Array.from(used.flat().flatMap((gpus) => left(ZONE, gpus))),
    zoneSize: Float64Array.from(used.flat().flatMap(() => amountsOf(ZONE))),
    podSlots: Int32Array.from(used, (zones) => 110 - zones.filter(Boolean).length),
    scores: new Float64Array(nodes),
  };
  return { objects: [topology(), ...objects], arrays };
}

export const WORKER = { cpu: 8, gib: 64, gpu: 1 };
export const worker = spelt(WORKER);
export const leader = { cpu: 4, memory: "16Gi" };
