// DeviceClasses, ResourceClaims and their templates.
import type { AllocatedDevice } from "../../model/claims.js";
import type { NodeTerm } from "../../model/shape.js";
import { readNodeSelector } from "../core/node-rules.js";
import type { Field, Mapping } from "../field.js";
import type { Kind } from "../kind.js";
import { DRA_GROUP, thousandthsOf } from "./slice.js";

/** The API server's limit on a claim's requests, constraints and devices. */
export const CLAIM_LIMIT = 32;
/** On a claim whose allocation topofit writes: the component that does, and that takes it back if no pod comes to use it. */
export const ALLOCATED_BY = "topofit.io/allocated-by";

export interface DeviceToleration {
  readonly key: string;
  /** Undefined for every value. */
  readonly value: string | undefined;
  readonly effect: string | undefined;
  readonly seconds?: number | undefined;
}

export interface DeviceRequest {
  /** `request`, or `request/alternative`. */
  readonly name: string;
  readonly className: string;
  readonly selectors: readonly string[];
  /** 0 asks for all. */
  readonly count: number;
  readonly tolerations: readonly DeviceToleration[];
  /** In thousandths. */
  readonly capacity: readonly (readonly [name: string, amount: number])[];
  readonly isAdmin: boolean;
}

export interface ClaimSpec {
  readonly requests: readonly { readonly name: string; readonly alternatives: readonly DeviceRequest[] }[];
  readonly constraints: readonly {
    readonly attribute: string;
    readonly isDistinct: boolean;
    readonly requests: readonly string[];
  }[];
}

export interface Allocation {
  readonly devices: readonly Omit<AllocatedDevice, "claim">[];
  /** Undefined for every node. */
  readonly nodes: readonly NodeTerm[] | undefined;
}

export interface ResourceClaim {
  readonly spec: ClaimSpec;
  readonly allocation: Allocation | undefined;
  readonly terminating: boolean;
  /** It was made for one pod, and goes with it. */
  readonly isPrivate: boolean;
  /** Its allocation is topofit's, and is taken back if its plan is abandoned. */
  readonly isPlanned?: boolean;
}

export interface DeviceClass {
  readonly name: string;
  readonly selectors: readonly string[];
  readonly extendedResource: string | undefined;
  readonly createdMs: number;
  /** For the drivers, as it is written. */
  readonly config: readonly Mapping[];
}

export const deviceClassKind: Kind<DeviceClass> = {
  group: DRA_GROUP,
  name: "DeviceClass",
  namespaced: false,
  optional: true,
  read: (object, { name, createdMs }) => ({
    name,
    createdMs,
    selectors: readSelectors(object.get("spec")),
    extendedResource: object.get("spec").get("extendedResourceName").optionalName(),
    config: object
      .get("spec")
      .get("config")
      .items()
      .map((item) => item.mapping()),
  }),
};

export const resourceClaimKind: Kind<ResourceClaim> = {
  group: DRA_GROUP,
  name: "ResourceClaim",
  namespaced: true,
  optional: true,
  read: (object, { terminating, owner, annotations }) => ({
    spec: readSpec(object.get("spec")),
    allocation: readAllocation(object.get("status").get("allocation")),
    terminating,
    isPrivate: owner?.kind === "Pod",
    isPlanned: ALLOCATED_BY in annotations,
  }),
  // Its devices are taken, whatever else is wrong with it.
  salvage(object, { owner }) {
    const allocation = readAllocation(object.get("status").get("allocation"));
    return { spec: { requests: [], constraints: [] }, allocation, terminating: true, isPrivate: owner?.kind === "Pod" };
  },
};

export const claimTemplateKind: Kind<ClaimSpec> = {
  group: DRA_GROUP,
  name: "ResourceClaimTemplate",
  namespaced: true,
  optional: true,
  read: (object) => readSpec(object.get("spec").get("spec")),
};

function readSpec(spec: Field): ClaimSpec {
  const [requests, constraints] = [spec.get("devices").get("requests"), spec.get("devices").get("constraints")];
  for (const list of [requests, constraints])
    if (list.items().length > CLAIM_LIMIT) list.fail(`more than the limit of ${CLAIM_LIMIT}`);
  const read = requests.items().map((request) => {
    const name = request.get("name").name();
    const choices = request.get("firstAvailable").items();
    const exactly = request.get("exactly").present ? request.get("exactly") : request;
    const alternatives = choices.map((choice) => readRequest(choice, `${name}/${choice.get("name").name()}`));
    return { name, alternatives: choices.length > 0 ? alternatives : [readRequest(exactly, name)] };
  });
  const names = read.flatMap(({ name, alternatives }) => [name, ...alternatives.map((choice) => choice.name)]);
  return {
    requests: read,
    constraints: constraints.items().map((constraint) => {
      const isDistinct = constraint.get("distinctAttribute").present;
      return {
        attribute: constraint.get(isDistinct ? "distinctAttribute" : "matchAttribute").name(),
        isDistinct,
        requests: constraint
          .get("requests")
          .items()
          .map((request) => request.choice([...new Set(names)])),
      };
    }),
  };
}

function readRequest(request: Field, name: string): DeviceRequest {
  const capacity = request.get("capacity").get("requests");
  const isAll = request.get("allocationMode").optionalChoice(["ExactCount", "All"]) === "All";
  return {
    name,
    className: request.get("deviceClassName").name(),
    selectors: readSelectors(request),
    count: isAll ? 0 : request.get("count").optionalInteger() || 1,
    tolerations: request
      .get("tolerations")
      .items()
      .map((toleration) => ({
        key: toleration.get("key").optionalText() ?? "",
        value:
          toleration.get("operator").optionalChoice(["Equal", "Exists"]) === "Exists"
            ? undefined
            : (toleration.get("value").optionalText() ?? ""),
        effect: toleration.get("effect").optionalName(),
        seconds: toleration.get("tolerationSeconds").optionalInteger(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
      })),
    capacity: Object.keys(capacity.mapping()).map((key) => [key, thousandthsOf(capacity.get(key))]),
    isAdmin: request.get("adminAccess").flag(),
  };
}

function readSelectors(holder: Field): string[] {
  return holder
    .get("selectors")
    .items()
    .map((selector) => selector.get("cel").get("expression").name());
}

function readAllocation(allocation: Field): Allocation | undefined {
  if (!allocation.present) return undefined;
  const devices = allocation
    .get("devices")
    .get("results")
    .items()
    .map((result) => ({
      request: result.get("request").name(),
      driver: result.get("driver").name(),
      pool: result.get("pool").name(),
      device: result.get("device").name(),
      ...(result.get("adminAccess").flag() && { adminAccess: true as const }),
      ...(result.get("consumedCapacity").present && { consumedCapacity: readConsumed(result.get("consumedCapacity")) }),
    }));
  return { devices, nodes: readNodeSelector(allocation.get("nodeSelector")) };
}

function readConsumed(consumed: Field): Record<string, string> {
  consumed.amounts();
  return consumed.labels();
}
