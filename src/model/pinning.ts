// Which resources a node's kubelet ties to NUMA zones.
import type { NumaLayout, Zone, ZoneResource } from "./node.js";
import { CPU, isExtended, isMemoryType, MEMORY } from "./quantity.js";
import type { KubeletSettings } from "./settings.js";
import { type Container, pinnedAmount, type Shape } from "./shape.js";

export function entryOf(zone: Zone, resource: string): ZoneResource | undefined {
  for (const entry of zone.resources) if (entry.name === resource) return entry;
  return undefined;
}

/** An exporter lists every zone's CPUs, but as allocatable only under the static policy. A device counts if it exists. */
export function isListed({ zones }: NumaLayout, resource: string): boolean {
  for (const zone of zones) {
    const entry = entryOf(zone, resource);
    if (entry && (isExtended(resource) ? entry.capacity : entry.allocatable) > 0) return true;
  }
  return false;
}

export function isPinned(
  numa: NumaLayout,
  resource: string,
  { cpuManagerPolicy, memoryManagerPolicy }: KubeletSettings,
): boolean {
  if (resource === CPU) return cpuManagerPolicy !== "none" && isListed(numa, resource);
  if (!isMemoryType(resource)) return isExtended(resource) && isListed(numa, resource);
  return (
    memoryManagerPolicy !== "none" &&
    isListed(numa, resource) &&
    (memoryManagerPolicy === "static" || isListed(numa, MEMORY))
  );
}

/** Whether this node's kubelet ties anything of these containers to its zones. */
export function pinsAny(
  numa: NumaLayout,
  shape: Shape,
  kubelet: KubeletSettings,
  containers: readonly Container[] = shape.containers,
): boolean {
  return containers.some((container) =>
    [...container.requests.keys()].some(
      (resource) => pinnedAmount(shape, container, resource) !== undefined && isPinned(numa, resource, kubelet),
    ),
  );
}
