// What pods claim of a node beside its resources: DRA devices, volumes that exist already, and attachments.
import type { Amounts } from "./quantity.js";

/** One way to serve a request. */
export interface Alternative {
  /** As an allocation names it: `request`, or `request/alternative`. */
  readonly name: string;
  /** Which devices will do. Equal filters are equal text. */
  readonly filter: string;
  /** 0 asks for all of them. */
  readonly count: number;
  readonly isAdmin: boolean;
  /** The indexes of the claim's constraints that bind it. */
  readonly constraints: readonly number[];
  /** The resource that counts the free devices of its class. */
  readonly resource?: string | undefined;
}

export interface Claim {
  readonly type: "devices" | "extended resource" | "volume" | "attachment";
  /** The pod's own name for the claim or volume; for the other types, that of the resource or driver. */
  readonly name: string;
  readonly requests: readonly { readonly name: string; readonly alternatives: readonly Alternative[] }[];
  readonly constraints: readonly { readonly attribute: string; readonly isDistinct: boolean }[];
  /** Pods whose claims have the same name here get one allocation between them. */
  readonly sharedAs?: string | undefined;
  /** Equal for claims that differ only in names. */
  readonly key: string;
}

/** The claims that are still to be allocated when a pod is placed. */
export interface Claims {
  readonly list: readonly Claim[];
  /** By resource among the pod's requests: the filter whose free devices it counts. */
  readonly columns: ReadonlyMap<string, string>;
  /** The pod's requests before its claims added to them. */
  readonly ownRequests: Amounts;
  /** The pod's requests say all that its claims do. */
  readonly isPlain: boolean;
  /** Devices that count against a quota, though the requests leave them out. */
  readonly usage: Amounts;
  /** The volume claims that no other pod may use meanwhile. */
  readonly soleUserOf: readonly string[];
}

export interface DeviceId {
  readonly driver: string;
  readonly pool: string;
  readonly device: string;
}

/** A device that a request has got, as in a ResourceClaim's status. */
export interface AllocatedDevice extends DeviceId {
  /** The name of the entry in the pod's `resourceClaims`, or of the extended resource. */
  readonly claim: string;
  readonly request: string;
  readonly adminAccess?: true;
  /** Of a device that serves several requests: the quantities that this one takes. */
  readonly consumedCapacity?: Readonly<Record<string, string>>;
}

/** A supply is whatever can run out: a device itself, a shared counter, a capacity, or a node's attachments. */
export type Uses = readonly (readonly [supply: string, amount: number])[];

export interface Device {
  /** Also names the supply that is 1 while no claim has the device. */
  readonly key: string;
  /** Only DRA devices have one. */
  readonly id?: DeviceId;
  readonly isShareable: boolean;
  /** Other nodes may reach it too. Devices with equal text here are reached by the same nodes. */
  readonly reach: string | undefined;
  /** What the first claim to have it takes of shared counters. */
  readonly counters: Uses;
  readonly attributes: Readonly<Record<string, string>>;
  /** The sizes of all supplies that it may draw on, apart from itself. */
  readonly sizes: ReadonlyMap<string, number>;
}

/** A device that passes a filter, and what such a request would take of its capacity. */
export interface Offer {
  readonly device: Device;
  readonly capacity: Uses;
  readonly consumed?: AllocatedDevice["consumedCapacity"];
}

/** By filter: what a node offers. Undefined where it meets such requests without any device. */
export type Equipment = ReadonlyMap<string, readonly Offer[] | undefined>;

/** What is taken of a node's supplies, and the shared claims that have taken theirs. */
export interface Holdings {
  readonly used: ReadonlyMap<string, number>;
  readonly paid: ReadonlySet<string>;
}

/** Where an encoded cluster learns of the nodes' devices. */
export interface DeviceSource {
  /** The same object until the node's devices change. */
  equipmentOf(node: string, filters: readonly string[]): Equipment;
  /** As it would be without the pods of these ids. */
  holdingsOn(node: string, gone?: ReadonlySet<string>): Holdings;
}

/** Kubernetes' own name for a device class as an extended resource. */
export const CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/";

export function claimOf(parts: Omit<Claim, "key">): Claim {
  const requests = parts.requests.map(({ alternatives }) =>
    alternatives.map(({ filter, count, isAdmin, constraints }) => [filter, count, isAdmin, constraints]),
  );
  return { ...parts, key: JSON.stringify([requests, parts.constraints, parts.sharedAs]) };
}

export function sharedAs(claim: Claim, name: string): Claim {
  return { ...claim, sharedAs: name, key: claim.key + name };
}

/** A claim of one request, with no choices. */
export function simpleClaim(type: Claim["type"], name: string, filter: string, count = 1): Claim {
  const alternatives = [{ name, filter, count, isAdmin: false, constraints: [] }];
  return claimOf({ type, name, requests: [{ name, alternatives }], constraints: [] });
}

export function alternativesOf({ requests }: Claim): Alternative[] {
  return requests.flatMap(({ alternatives }) => alternatives);
}

export function deviceKeyOf({ driver, pool, device }: DeviceId): string {
  return `${driver} ${pool} ${device}`;
}
