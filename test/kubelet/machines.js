import fc from "fast-check";
import { GPU } from "../support/objects.js";
import { between, listOf, rarely } from "../support/property.js";

const mostly = fc.constantFrom(true, true, true, false);

function zonesOf(count, threadsPerCore) {
  const zone = fc.record({
    cpus: between(6 / threadsPerCore, 16 / threadsPerCore).map((cores) => cores * threadsPerCore),
    reservedCpus: between(0, 2),
    memory: between(12, 32),
    reservedMemory: between(0, 2),
    hugePages: between(0, 6),
    devices: fc.record({ [GPU]: between(0, 4), "example.com/nic": between(0, 3) }),
    distances: listOf(between(10, 13), count),
  });
  // Real machines have like zones. Unlike ones find more faults.
  const zones = fc.oneof(
    listOf(zone, count),
    zone.map((like) => Array(count).fill(like)),
  );
  // The kubelet does not start unless some CPU and some memory are reserved.
  return zones.map(([first, ...others]) => [
    { ...first, reservedCpus: first.reservedCpus || 1, reservedMemory: first.reservedMemory || 1 },
    ...others,
  ]);
}

export function machine(policy, scope) {
  const counts = fc.constantFrom(1, 2, 2, 2, 2, 3, 4, 4);
  return fc.tuple(counts, between(1, 2)).chain(([count, threadsPerCore]) =>
    fc.record({
      policy: fc.constant(policy),
      scope: fc.constant(scope),
      staticCpus: mostly,
      staticMemory: mostly,
      fullCores: rarely(8, fc.constant(true)),
      preferClosest: rarely(4, fc.constant(true)),
      threadsPerCore: fc.constant(threadsPerCore),
      zonesPerSocket: fc.constantFrom(1, count === 4 ? 2 : count),
      seed: fc.nat(),
      zones: zonesOf(count, threadsPerCore),
    }),
  );
}

/** What an operator would tell topofit of this kubelet. */
export const settingsFor = ({ fullCores, preferClosest, threadsPerCore }) => ({
  fullPcpusOnly: fullCores,
  threadsPerCore,
  preferClosestNumaNodes: preferClosest,
});
