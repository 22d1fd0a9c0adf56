// NodeResourceTopology, v1alpha1 and v1alpha2.
import { NUMA_POLICIES, NUMA_SCOPES, type NumaLayout, type Zone, type ZoneResource } from "../../model/node.js";
import { labelOf } from "../../model/selector.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";

/** The kubelet's masks have this many bits. */
const MAX_ZONE_ID = 63;
const LEGACY_POLICY = /^(None|BestEffort|Restricted|SingleNUMANode)(ContainerLevel|PodLevel)?$/;
const LEGACY_NAMES: Record<string, NumaLayout["policy"]> = {
  None: "none",
  BestEffort: "best-effort",
  Restricted: "restricted",
  SingleNUMANode: "single-numa-node",
};

export interface ZoneReport extends NumaLayout {
  /** Policy or scope values that were not understood, and so ignored. */
  readonly ignored: string | undefined;
  /** Why the report cannot be read. Its kubelet may then refuse anything. */
  readonly fault?: string;
  /** Koordinator's agent wrote it, so it says nothing of the kubelet or of what is in use. */
  readonly isKoordinators?: boolean;
}

export const zoneReportKind: Kind<ZoneReport> = {
  group: "topology.node.k8s.io",
  name: "NodeResourceTopology",
  namespaced: false,
  isReported: true,
  salvage: (_object, _meta, fault) => ({ policy: "none", scope: "container", zones: [], ignored: undefined, fault }),
  read(object, { annotations, labels }) {
    const legacy = object.get("topologyPolicies").texts()[0];
    const [, legacyPolicy = "", legacyScope] = (legacy && LEGACY_POLICY.exec(legacy)) || [];
    let policy = LEGACY_NAMES[legacyPolicy] ?? "none";
    let scope: NumaLayout["scope"] = legacyScope === "PodLevel" ? "pod" : "container";
    let ignored = legacy && !legacyPolicy ? legacy : undefined;
    const fingerprint: { value?: string | undefined; method?: string | undefined } = {};
    for (const attribute of object.get("attributes").items()) {
      const name = attribute.get("name").value;
      const value = attribute.get("value").optionalName();
      if (name === "nodeTopologyPodsFingerprint") fingerprint.value = value;
      else if (name === "nodeTopologyPodsFingerprintMethod") fingerprint.method = value;
      else if (name === "topologyManagerPolicy" && value !== undefined) {
        const known = NUMA_POLICIES.find((choice) => choice === value);
        [policy, ignored] = known ? [known, ignored === legacy ? undefined : ignored] : [policy, value];
      } else if (name === "topologyManagerScope" && value !== undefined) {
        const known = NUMA_SCOPES.find((choice) => choice === value);
        [scope, ignored] = known ? [known, ignored] : [scope, value];
      }
    }
    const value = fingerprint.value ?? labelOf(annotations, "topology.node.k8s.io/fingerprint");
    const exclusiveOnly = fingerprint.value !== undefined && fingerprint.method === "with-exclusive-resources";
    const writtenMs = value ? 0 : lastWriteOf(object);
    return {
      policy,
      scope,
      zones: readZones(object.get("zones")),
      fingerprint: value ? { value, exclusiveOnly } : undefined,
      ignored,
      ...(writtenMs > 0 && { writtenMs }),
      ...(labelOf(labels, "app.kubernetes.io/managed-by") === "Koordinator" && { isKoordinators: true }),
    };
  },
};

function lastWriteOf(object: Field): number {
  const writes = object.get("metadata").get("managedFields").items();
  return Math.max(0, ...writes.map((write) => write.get("time").timeMs() ?? 0));
}

function readZones(list: Field): Zone[] {
  const zones: Zone[] = [];
  for (const zone of list.items()) {
    if (zone.get("type").name() !== "Node") continue;
    const id = zoneId(zone.get("name")) ?? zone.get("name").expected(`node-0 to node-${MAX_ZONE_ID}`);
    if (zones.some((other) => other.id === id)) zone.get("name").fail("this zone is listed twice");
    zones.push({
      id,
      resources: zone.get("resources").items().map(readResource),
      distances: readCosts(zone.get("costs")),
    });
  }
  return zones.sort((a, b) => a.id - b.id);
}

const ZONE_IDS = new Map(Array.from({ length: MAX_ZONE_ID + 1 }, (_, id) => [`node-${id}`, id]));

function zoneId(name: Field): number | undefined {
  return ZONE_IDS.get(name.name());
}

function readResource(resource: Field): ZoneResource {
  const name = resource.get("name").name();
  const available = resource.get("available").quantity(name);
  const capacity = resource.get("capacity").optionalQuantity(name) ?? 0;
  const stated = resource.get("allocatable").optionalQuantity(name) ?? -1;
  // Some writers leave out `allocatable`, which then decodes as 0.
  const allocatable = stated >= available ? stated : Math.max(capacity, available);
  return { name, capacity: Math.max(capacity, allocatable), allocatable, available };
}

function readCosts(costs: Field): Zone["distances"] {
  if (!costs.present) return undefined;
  const distances = new Map<number, number>();
  for (const cost of costs.items()) {
    const id = zoneId(cost.get("name"));
    if (id !== undefined) distances.set(id, cost.get("value").integer());
  }
  return distances;
}
