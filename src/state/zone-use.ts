// What a pod that has been given a node takes of its zones, for views whose reports have no exporter to write them.
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import type { NumaLayout } from "../model/node.js";
import { isPinned } from "../model/pinning.js";
import type { Pod } from "../model/pod.js";
import { kubeletOf, type KubeletSettings } from "../model/settings.js";
import { pinnedAmount } from "../model/shape.js";
import { type ObjectChange, put } from "./change.js";
import type { ClusterView } from "./view.js";

/** An amount of a resource in the zone of this id. */
export type Charge = readonly [zone: number, resource: string, amount: number];

/** The node's zones as placement finds them. */
export function zonesOf({ nodes }: ClusterView, name: string): NumaLayout | undefined {
  const node = nodes.reported(name);
  return node && nodes.charged(node).numa;
}

/** The settings of the node's kubelet. */
export function kubeletOn({ objects, settings }: ClusterView, name: string): KubeletSettings {
  const node = settings.kubeletPools && objects.all(nodeKind).get(name);
  return node ? kubeletOf(settings, node) : settings;
}

/** A container takes from its own zones first, lowest first, and what they lack from the others. */
export function chargesOf(view: ClusterView, { shape, nodeName = "", zones }: Pod): Charge[] {
  const [numa, kubelet] = [zonesOf(view, nodeName), kubeletOn(view, nodeName)];
  const charges: Charge[] = [];
  for (const container of numa ? shape.containers.filter(({ kind }) => kind !== "init") : []) {
    const isOwn = (id: number): number => Number(zones?.get(container.name)?.includes(id) ?? false);
    for (const resource of container.requests.keys()) {
      let left = (numa && isPinned(numa, resource, kubelet) && pinnedAmount(shape, container, resource)) || 0;
      for (const { id, resources } of numa?.zones.toSorted((a, b) => isOwn(b.id) - isOwn(a.id)) ?? []) {
        const available = resources.find(({ name }) => name === resource)?.available ?? 0;
        const amount = Math.min(left, available - sumOf(charges, id, resource));
        if (amount > 0) charges.push([id, resource, amount]);
        left -= Math.max(0, amount);
      }
    }
  }
  return charges;
}

/** The report of a node whose zones get the charges back, or with a sign of -1 lose them. */
export function reportWith(name: string, numa: NumaLayout, charges: readonly Charge[], sign: 1 | -1): ObjectChange {
  const zones = numa.zones.map((zone) => ({
    ...zone,
    resources: zone.resources.map((entry) => ({
      ...entry,
      available: entry.available + sign * sumOf(charges, zone.id, entry.name),
    })),
  }));
  return put(zoneReportKind, name, { policy: numa.policy, scope: numa.scope, zones, ignored: undefined });
}

function sumOf(charges: readonly Charge[], zone: number, resource: string): number {
  return charges.reduce((sum, charge) => sum + (charge[0] === zone && charge[1] === resource ? charge[2] : 0), 0);
}
