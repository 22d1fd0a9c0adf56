import { requeue } from "../controller/actions.js";
import type { Controller, Manager } from "../controller/manager.js";
import { apiKind, type ApiObject, idOf } from "../kube/objects.js";
import { getOrCreate } from "../model/collections.js";

const LEASE = apiKind("coordination.k8s.io/v1", "Lease");
const [USUAL_LEASE_MS, MAX_LEASE_MS] = [15_000, 120_000];

interface Lease extends ApiObject {
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly renewTime?: string;
    readonly leaseDurationSeconds?: number;
  };
}

type Reconcile = Controller["reconcile"];

/** Makes a reconcile wait for as long as Grove's own operator has its Lease, in any namespace. */
export function groveGuard({ deps: { caches, log, clock } }: Manager): (reconcile: Reconcile) => Reconcile {
  const leases = caches.of<Lease>(LEASE, {
    selectors: { fieldSelector: "metadata.name=grove-operator-leader-election" },
  });
  const ends = new WeakMap<Lease, number>();
  // Whatever its duration, a Lease that nobody renews soon stops counting. Twice the duration allows for the two clocks.
  const endOf = (lease: Lease): number =>
    getOrCreate(ends, lease, () => {
      const { holderIdentity, renewTime = "", leaseDurationSeconds } = lease.spec ?? {};
      const durationMs = Math.min(1000 * (leaseDurationSeconds ?? 0) || USUAL_LEASE_MS, MAX_LEASE_MS);
      return (holderIdentity && Math.min(Date.parse(renewTime), clock.now()) + 2 * durationMs) || 0;
    });
  leases.onChange((before, after) => {
    if (after && endOf(after) > clock.now() && !(before && endOf(before) > clock.now()))
      log.warn({ lease: idOf(after) }, "Grove's operator is running, so PodCliqueSets are left to it");
  });
  return (reconcile) => (key, nowMs, failures) => {
    const leftMs = Math.max(0, ...[...leases.values()].map(endOf)) - nowMs;
    return leftMs > 0 ? [requeue(leftMs)] : reconcile(key, nowMs, failures);
  };
}
