// Under Koordinator its scheduler picks the zone, not the kubelet. The policy is a node label, and use is on the pods.
import { getOrCreate } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import type { Node, NumaLayout } from "../../model/node.js";
import { CPU, MEMORY } from "../../model/quantity.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { Shape } from "../../model/shape.js";
import { Field } from "../field.js";
import type { Store } from "../kind.js";
import { type ZoneReport, zoneReportKind } from "./node-resource-topology.js";

const RESOURCE_STATUS = "scheduling.koordinator.sh/resource-status";

const pinned = new WeakMap<Shape, Shape>();

export function koordinatorPolicyOf({ labels }: Node): string | undefined {
  return labelOf(labels, "node.koordinator.sh/numa-topology-policy");
}

/** Undefined under a policy that refuses nothing. */
export function koordinatorZones(
  node: Node,
  report: ZoneReport,
  pods: () => readonly { readonly annotations: Labels }[],
): NumaLayout | undefined {
  const named = koordinatorPolicyOf(node);
  const policy = named === "SingleNUMANode" ? "single-numa-node" : named === "Restricted" ? "restricted" : undefined;
  if (!policy) return undefined;
  // Memory that spans zones would be judged by the kubelet's rules for groups, which Koordinator does not have.
  const judged = policy === "restricted" ? [CPU] : [CPU, MEMORY];
  const uses = pods().flatMap(({ annotations }) => usesIn(annotations));
  const zones = report.zones.map((zone) => ({
    ...zone,
    resources: zone.resources
      .filter(({ name }) => judged.includes(name))
      .map((entry) => {
        const used = uses.reduce((sum, [id, amounts]) => sum + ((id === zone.id && amounts.get(entry.name)) || 0), 0);
        return { ...entry, available: Math.max(0, entry.allocatable - used) };
      }),
  }));
  return { policy, scope: "pod", zones };
}

/** An annotation that cannot be read counts for nothing, as it does for Koordinator. */
function usesIn(annotations: Labels): (readonly [zone: number, amounts: ReadonlyMap<string, number>])[] {
  try {
    return new Field(JSON.parse(labelOf(annotations, RESOURCE_STATUS) ?? "{}"))
      .get("numaNodeResources")
      .items()
      .map((use) => [use.get("node").optionalInteger() ?? 0, use.get("resources").amounts()]);
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof InputError) return [];
    throw error;
  }
}

/** Where every report is Koordinator's, every pod's requests are aligned, and not only a Guaranteed pod's. */
export function asKoordinatorAligns(shape: Shape, store: Store): Shape {
  if (!store.derived(zoneReportKind, areAllKoordinators)) return shape;
  return getOrCreate(pinned, shape, () => ({ ...shape, isAlwaysPinned: true }));
}

function areAllKoordinators(reports: ReadonlyMap<string, ZoneReport>): boolean {
  for (const { isKoordinators } of reports.values()) if (!isKoordinators) return false;
  return reports.size > 0;
}
