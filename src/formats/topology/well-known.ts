// Levels for a cluster that defines none, from the labels that clouds and NVIDIA's tools put on nodes.
import { Levels } from "../../model/levels.js";
import type { Node } from "../../model/node.js";

const GEOGRAPHY = ["topology.kubernetes.io/region", "topology.kubernetes.io/zone"];
const MAX_TOPOGRAPH_TIERS = 8;

/** Each family of keys is widest first. A cluster has one provider's switch tiers. */
const FABRICS = [
  ["block", "subblock", "host"].map((level) => `cloud.google.com/gce-topology-${level}`),
  [1, 2, 3, 4].map((layer) => `topology.k8s.aws/network-node-layer-${layer}`),
  ["hpc_island_id", "network_block_id", "local_block_id"].map((level) => `oci.oraclecloud.com/rdma.${level}`),
  ["network_block_id", "rack_id"].map((level) => `oci.oraclecloud.com/host.${level}`),
  Array.from({ length: MAX_TOPOGRAPH_TIERS }, (_, tier) => `fabric.topograph.run/tier-${tier}`).reverse(),
  ["core", "spine", "leaf"].map((level) => `network.topology.nvidia.com/${level}`),
];

const NVLINK_DOMAINS = [
  ["accelerator.topograph.run/domain", "accelerator.topograph.run/sub-domain"],
  ["network.topology.nvidia.com/accelerator"],
  ["nvidia.com/gpu.clique"],
  ["ds.coreweave.com/nvlink.domain"],
  ["topology.k8s.aws/ultraserver-id"],
  ["topology.k8s.aws/capacity-block-id"],
];

export const WELL_KNOWN_LEVELS: ReadonlySet<string> = new Set([GEOGRAPHY, ...FABRICS, ...NVLINK_DOMAINS].flat());

/** An NVLink domain joins the switch tiers where it nests in them. Otherwise it heads a second topology. */
export function detectTopologies(nodes: readonly Node[], isPresent: (key: string) => boolean): string[][] {
  const firstPresent = (families: string[][]): string[] =>
    families.map((keys) => keys.filter(isPresent)).find((keys) => keys.length > 0) ?? [];
  const geography = firstPresent([GEOGRAPHY]);
  const tiers = [...geography, ...firstPresent(FABRICS)];
  const nvlink = firstPresent(NVLINK_DOMAINS);
  const [widest, narrowest] = [nvlink[0], nvlink.at(-1)];
  if (widest === undefined || narrowest === undefined) return [tiers];

  const levels = new Levels(nodes, []);
  const crossed = tiers.findIndex((key) => !levels.nests(widest, key));
  const [above, below] = crossed < 0 ? [tiers, []] : [tiers.slice(0, crossed), tiers.slice(crossed)];
  const joined = [...above, ...nvlink, ...below];
  return below.every((key) => levels.nests(key, narrowest)) ? [joined] : [tiers, joined];
}
