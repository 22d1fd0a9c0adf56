// Writes the planned devices into resource claims, and takes them out again.
import { patch, patchStatus, type Write } from "../../controller/actions.js";
import { ALLOCATED_BY, type Allocation } from "../../formats/devices/claim.js";
import type { Mapping } from "../../formats/field.js";
import type { Seat } from "../../generated/topofit/v1/service.js";
import { type ApiObject, timestamp } from "../../kube/objects.js";
import { claimIdsOf } from "../../kube/pods.js";
import { CLAIM } from "../../workloads/api.js";
import type { PodView } from "./pods.js";
import type { Observed } from "./state.js";

/** With it, Kubernetes' controller frees the devices when the claim's last pod has gone. */
const FINALIZER = "resource.kubernetes.io/delete-protection";
const WRITER = "operator";
/** The service checks the devices again between batches. */
const BATCH = 256;
/** Kubernetes' controller makes a claim at once, unless something refuses it. */
const CLAIM_PATIENCE_MS = 3000;

export interface ApiClaim extends ApiObject {
  readonly spec?: { readonly devices?: { readonly config?: readonly Mapping[] } };
  readonly status?: {
    readonly allocation?: {
      readonly devices?: {
        readonly results?: readonly (Allocation["devices"][number] & { readonly shareID?: string })[];
        readonly config?: readonly Mapping[];
      };
    };
    readonly reservedFor?: readonly { readonly uid: string }[];
  };
}

/** By the operator or by the plugin. */
export function isPlanned({ metadata }: ApiClaim): boolean {
  return metadata.annotations?.[ALLOCATED_BY] !== undefined;
}

export function isOwn({ metadata }: ApiClaim): boolean {
  return metadata.annotations?.[ALLOCATED_BY] === WRITER;
}

/** The next write for each claim that exists and has no allocation. Whether an existing one will do is for the service to say. */
export function allocate(seats: readonly { seat: Seat; pod: PodView }[], { claimNamed }: Observed): Write[] {
  const writes = new Map<ApiClaim, Write>();
  for (const { seat, pod } of seats) {
    for (const { claim: name, allocation } of seat.allocations) {
      const claim = claimNamed?.(claimIdsOf(pod.raw).get(name) ?? "");
      if (claim && !claim.status?.allocation && !claim.metadata.deletionTimestamp && writes.size < BATCH)
        writes.set(claim, nextWrite(claim, allocation));
    }
  }
  return [...writes.values()];
}

/** The annotation comes first, since it is what tells a later leader to take the allocation back. */
function nextWrite(claim: ApiClaim, text: string): Write {
  const { finalizers = [] } = claim.metadata;
  if (!isOwn(claim) || !finalizers.includes(FINALIZER)) {
    const metadata = { annotations: { [ALLOCATED_BY]: WRITER }, finalizers: [...new Set([...finalizers, FINALIZER])] };
    return patch(CLAIM, claim, { metadata });
  }
  const planned = JSON.parse(text) as { devices: { config: Mapping[] } };
  const config = (claim.spec?.devices?.config ?? []).map((entry) => ({ ...entry, source: "FromClaim" }));
  const devices = { ...planned.devices, config: [...planned.devices.config, ...config] };
  return patchStatus(CLAIM, claim, { allocation: { ...planned, devices } });
}

/** The next step of undoing `allocate`. */
export function deallocate(claim: ApiClaim): Write {
  if (claim.status?.allocation) return patchStatus(CLAIM, claim, { allocation: null, devices: null });
  const finalizers = claim.metadata.finalizers?.filter((name) => name !== FINALIZER);
  return patch(CLAIM, claim, { metadata: { annotations: { [ALLOCATED_BY]: null }, finalizers } });
}

/** Why a pod that has a seat is not let go, if a claim of its own is overdue. */
export function missingClaimOf({ raw }: PodView, { claimNamed, nowMs }: Observed): string | undefined {
  if (!claimNamed || !raw.spec.resourceClaims) return undefined;
  const name = raw.spec.resourceClaims.find((entry) => !claimIdsOf(raw).has(entry.name))?.name;
  const isOverdue = (raw.metadata.creationTimestamp ?? "") < timestamp(nowMs - CLAIM_PATIENCE_MS);
  return name && isOverdue
    ? `The pod is placed, and waits for its claim ${name} to be made from its template.`
    : undefined;
}
