// CPUs and devices that an init container took and no later container reused stay with the pod. Exporters do not see
// them, so they are worked out from the running pods' specs.
import { getOrCreate } from "./collections.js";
import type { NumaLayout, Zone } from "./node.js";
import { entryOf, isPinned } from "./pinning.js";
import type { Pod } from "./pod.js";
import { isMemoryType } from "./quantity.js";
import type { KubeletSettings } from "./settings.js";
import { type Container, pinnedAmount, type Shape } from "./shape.js";

export type Resident = Pick<Pod, "shape" | "zones">;

interface Leftover {
  readonly resource: string;
  readonly amount: number;
  /** The init container that took most of it. */
  readonly taker: Container;
  /** The running containers that reused the rest, and so are in its zone. */
  readonly reusers: readonly Container[];
}

const leftovers = new WeakMap<Shape, readonly Leftover[]>();

/** The zones without these pods' leftovers. One whose zone is in doubt is taken from every zone that it may be in. */
export function lessLeftovers(numa: NumaLayout, pods: readonly Resident[], kubelet: KubeletSettings): NumaLayout {
  if (numa.countsLeftovers || !pods.some(hasInitContainers)) return numa;
  const free = numa.zones.map(({ resources }) => new Map(resources.map(({ name, available }) => [name, available])));
  const isStrict = numa.policy === "single-numa-node" || numa.policy === "restricted";
  for (const pod of pods.filter(hasInitContainers)) {
    for (const leftover of getOrCreate(leftovers, pod.shape, () => leftoversOf(pod.shape))) {
      const { resource } = leftover;
      if (!isPinned(numa, resource, kubelet)) continue;
      const likely = zonesFor(leftover, pod, numa, kubelet);
      let owed = leftover.amount;
      // Where nothing has to be aligned only the sum matters, so it is taken once.
      for (const zone of isStrict ? likely : new Set([...likely, ...numa.zones])) {
        const own = free[numa.zones.indexOf(zone)];
        const taken = Math.min(owed, own?.get(resource) ?? 0);
        if (taken > 0) own?.set(resource, (own.get(resource) ?? 0) - taken);
        if (!isStrict) owed -= taken;
      }
    }
  }
  const zones = numa.zones.map((zone, index) => ({
    ...zone,
    resources: zone.resources.map((entry) => ({ ...entry, available: free[index]?.get(entry.name) ?? 0 })),
  }));
  return { ...numa, zones, countsLeftovers: true };
}

function hasInitContainers({ shape }: Resident): boolean {
  return shape.containers[0]?.kind !== "app" && !shape.isAlwaysPinned;
}

function leftoversOf(shape: Shape): Leftover[] {
  return [...shape.requests.keys()].flatMap((resource) => {
    let left: Leftover | undefined;
    for (const container of isMemoryType(resource) ? [] : shape.containers) {
      const amount = pinnedAmount(shape, container, resource);
      if (amount === undefined) continue;
      if (container.kind === "init") {
        if (amount > (left?.amount ?? 0)) left = { resource, amount, taker: container, reusers: left?.reusers ?? [] };
      } else if (left) {
        const reusers = [...left.reusers, container];
        left = amount < left.amount ? { ...left, amount: left.amount - amount, reusers } : undefined;
      }
    }
    return left ?? [];
  });
}

/** Those that the pod's placement annotation names, or else all that the report does not rule out. */
function zonesFor(leftover: Leftover, { shape, zones }: Resident, numa: NumaLayout, kubelet: KubeletSettings): Zone[] {
  const { resource, amount, taker, reusers } = leftover;
  const freeIn = (zone: Zone): number => entryOf(zone, resource)?.available ?? 0;
  const named = numa.zones.filter(({ id }) => zones?.get(taker.name)?.includes(id));
  if (named.reduce((sum, zone) => sum + freeIn(zone), 0) >= amount) return named;

  const neighbours = numa.scope === "pod" ? shape.containers.filter(({ kind }) => kind !== "init") : reusers;
  const pinned = [...shape.requests.keys()].filter((name) => isPinned(numa, name, kubelet));
  const couldHold = (zone: Zone, name: string): boolean => {
    const { allocatable = 0, available = 0 } = entryOf(zone, name) ?? {};
    const running = neighbours.reduce((sum, container) => sum + (pinnedAmount(shape, container, name) ?? 0), 0);
    return (pinnedAmount(shape, taker, name) ?? 0) <= allocatable && running <= allocatable - available;
  };
  const possible = numa.zones.filter((zone) => freeIn(zone) >= amount && pinned.every((name) => couldHold(zone, name)));
  return possible.length > 0 ? possible : [...numa.zones];
}
