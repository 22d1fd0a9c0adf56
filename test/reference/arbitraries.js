import fc from "fast-check";
import { GPU } from "../support/objects.js";
import { between, listOf, rarely } from "../support/property.js";

const NIC = "example.com/nic";
const HUGE_PAGES = "hugepages-1Gi";
export const POLICIES = ["single-numa-node", "restricted", "best-effort", "none"];

const defined = (record) => Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined));

/** Half of all zones are idle in a resource, since wide masks need unused ones. */
const entry = (size, mostReserved = 0) =>
  fc.tuple(size, between(0, mostReserved), rarely(2, between(0, 12))).map(([capacity, reserved, used = 0]) => {
    const allocatable = Math.max(0, capacity - reserved);
    return { capacity, allocatable, available: allocatable - (used % (allocatable + 1)) };
  });

function zone({ pinsCpus, pinsMemory, hasHugePages, hasNics, isIdle }) {
  const shape = {
    cpu: pinsCpus ? entry(between(6, 12), 2) : fc.constant({ capacity: 8, allocatable: 0, available: 0 }),
    [GPU]: entry(between(0, 4)),
  };
  if (pinsMemory) shape.memory = entry(between(12, 24), 2);
  if (pinsMemory && hasHugePages) shape[HUGE_PAGES] = entry(between(0, 6));
  if (hasNics) shape[NIC] = entry(between(0, 3));
  const idle = (entries) =>
    Object.fromEntries(Object.entries(entries).map(([name, item]) => [name, { ...item, available: item.allocatable }]));
  return fc.record(shape, { noNullPrototype: true }).map((entries) => (isIdle ? idle(entries) : entries));
}

const mostly = fc.constantFrom(true, true, true, false);

/** A node with zones. Its totals are those of an empty machine, so that it is the zones that decide. */
export function numaNode({ zones = between(1, 4), policy = fc.constantFrom(...POLICIES), rich = true } = {}) {
  const extras = rich ? fc.boolean() : fc.constant(false);
  return fc
    .tuple(
      zones,
      fc.record({ pinsCpus: mostly, pinsMemory: mostly, hasHugePages: extras, hasNics: extras, isIdle: fc.boolean() }),
    )
    .chain(([count, traits]) =>
      fc.record({
        policy,
        scope: fc.constantFrom("container", "pod"),
        zones: listOf(zone(traits), count),
        distances: listOf(listOf(between(10, 13), count), count),
      }),
    )
    .map((machine) => {
      const total = (resource, fallback) =>
        machine.zones.reduce((sum, zone) => sum + (zone[resource]?.allocatable ?? 0), 0) || fallback;
      return {
        machine,
        totals: {
          cpu: total("cpu", 24),
          memory: total("memory", 64),
          [HUGE_PAGES]: total(HUGE_PAGES, 8),
          [GPU]: total(GPU, 0),
          [NIC]: total(NIC, 4),
          pods: 110,
        },
      };
    });
}

export const plainNode = fc
  .record(
    { cpu: between(4, 24), memory: between(8, 48), [GPU]: between(0, 8), pods: fc.constantFrom(110, 110, 2, 3) },
    { noNullPrototype: true },
  )
  .map((totals) => ({ totals }));

const wants = (size, rich) =>
  fc
    .record({
      cpu: fc.oneof({ weight: 3, arbitrary: between(1, size) }, { weight: 1, arbitrary: fc.constantFrom(0.5, 1.5) }),
      memory: between(1, 2 * size),
      [GPU]: rarely(2, between(0, Math.ceil(size / 3))),
      ...(rich && { [NIC]: rarely(5, between(1, 2)), [HUGE_PAGES]: rarely(5, between(1, 3)) }),
    })
    .map(defined);

/** `size` is about the most CPUs of a container. */
export function podSpec({ size = fc.constantFrom(2, 4, 8, 16), rich = true, simple = fc.boolean() } = {}) {
  return fc.tuple(size, simple).chain(([size, simple]) =>
    fc
      .tuple(
        mostly,
        listOf(fc.tuple(fc.constantFrom("init", "sidecar"), wants(size, rich)), 0, simple ? 0 : 2),
        listOf(wants(size, rich), 1, simple ? 1 : 2),
      )
      .map(([guaranteed, inits, apps]) => ({
        guaranteed,
        containers: [...inits, ...apps.map((app) => ["app", app])].map(([kind, wants], index) => ({
          name: `c${index}`,
          kind,
          wants,
        })),
      })),
  );
}
