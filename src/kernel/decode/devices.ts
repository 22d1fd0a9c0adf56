// Which devices the kernel has given to which claims, and why a node has none for a pod.
import {
  type AllocatedDevice,
  type Alternative,
  alternativesOf,
  type Equipment,
  type Claim,
  type Claims,
  type Offer,
} from "../../model/claims.js";
import { at, getOrCreate } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import type { DeviceEncoder } from "../encode/devices.js";
import type { EncodedCluster } from "../encoded-cluster.js";
import type { TapeReader } from "../tape.js";

/** Numbers for each pick: the request, its alternative, and the offer. */
const PICK = 3;

/** The allocations of one claim on one node that no pod has been handed yet. */
interface Run {
  readonly claim: Claim;
  readonly equipment: Equipment | undefined;
  /** One after another, each as its number of picks and the picks. */
  readonly numbers: number[];
  next: number;
}

/** Reads a turn's allocations, and then hands them to its pods. A large gang spends much of its time here. */
export class AllocationReader {
  private readonly layouts: DeviceEncoder["layouts"];
  private readonly byNode = new Map<number, Run[]>();
  /** A shared claim is allocated once, perhaps in an earlier turn. */
  private readonly shared = new Map<string, Run>();

  constructor(private readonly encoded: EncodedCluster) {
    this.layouts = encoded.devices.layouts;
  }

  nextTurn(): void {
    if (this.byNode.size > 0) this.byNode.clear();
  }

  read(answer: TapeReader): void {
    const { devices, nodes } = this.encoded;
    for (let left = answer.next(); left > 0; left--) {
      const node = answer.integer();
      const equipment = this.layouts.get(at(nodes, node).name)?.equipment;
      const runs = getOrCreate(this.byNode, node, () => []);
      let run: Run | undefined;
      for (let claims = answer.next(); claims > 0; claims--) {
        const claim = at(devices.claims, answer.integer());
        if (run?.claim !== claim) runs.push((run = { claim, equipment, numbers: [], next: 0 }));
        if (claim.sharedAs !== undefined) this.shared.set(claim.sharedAs, run);
        const picks = answer.integer();
        run.numbers.push(picks);
        for (let count = PICK * picks; count > 0; count--) run.numbers.push(answer.integer());
      }
    }
  }

  /** Undefined for a pod that has no DRA device. */
  takeFor({ shape, devices: allocated }: Pod, node: number): AllocatedDevice[] | undefined {
    let devices = allocated?.slice();
    for (const claim of shape.claims?.list ?? []) {
      const run = claim.sharedAs === undefined ? this.runOf(claim, node) : this.shared.get(claim.sharedAs);
      if (!run) continue;
      const { numbers, next } = run;
      const end = next + 1 + PICK * at(numbers, next);
      if (claim.sharedAs === undefined) run.next = end;
      for (let pick = next + 1; pick < end; pick += PICK) {
        const alternative = at(at(claim.requests, at(numbers, pick)).alternatives, at(numbers, pick + 1));
        const device = deviceOf(
          claim,
          alternative,
          at(run.equipment?.get(alternative.filter) ?? [], at(numbers, pick + 2)),
        );
        if (device && devices) devices.push(device);
        else if (device) devices = [device];
      }
    }
    return devices;
  }

  private runOf(claim: Claim, node: number): Run | undefined {
    const defined = this.encoded.devices.definitionOf(claim);
    for (const run of this.byNode.get(node) ?? [])
      if (run.claim === defined && run.next < run.numbers.length) return run;
    return undefined;
  }
}

function deviceOf(
  claim: Claim,
  { name, isAdmin }: Alternative,
  { device: { id }, consumed }: Offer,
): AllocatedDevice | undefined {
  const device = id && { claim: claim.name, request: name, driver: id.driver, pool: id.pool, device: id.device };
  if (!device || !(isAdmin || consumed)) return device;
  return isAdmin || !consumed ? { ...device, adminAccess: true } : { ...device, consumedCapacity: consumed };
}

/** `number` counts through the requests of all claims. Past the last, each request could be served alone. */
export function deviceReason({ list }: Claims, number: number): string {
  const [claim, request] = list.flatMap((one) => one.requests.map(({ name }) => [one, name] as const))[number] ?? [];
  if (claim) return shortage(claim, request ?? "");
  const constraints = list.flatMap(({ name, constraints }) =>
    constraints.map(
      ({ attribute, isDistinct }) => `${isDistinct ? "distinct" : "match"}Attribute ${attribute} of claim ${name}`,
    ),
  );
  if (constraints.length > 0) return `node(s) had no free devices that meet ${constraints.join(" and ")}`;
  return list.every(({ type }) => type === "attachment")
    ? shortage(at(list, 0), "")
    : `node(s) could not serve all of ${[...new Set(list.map(({ name }) => name))].join(", ")} together`;
}

function shortage({ type, name }: Claim, request: string): string {
  switch (type) {
    case "devices":
      return `node(s) had too few free devices for request ${request} of claim ${name}`;
    case "extended resource":
      return `Insufficient ${name}`;
    case "volume":
      return `node(s) didn't find available persistent volumes to bind for volume ${name}`;
    case "attachment":
      return `node(s) exceed max volume count of ${name}`;
  }
}

/** For a resource of which a node has too little: the shortage of the request that asks for it, if one does. */
export function requestShortage(claims: Claims | undefined, resource: string): string | undefined {
  for (const claim of claims?.list ?? []) {
    const request = alternativesOf(claim).find((alternative) => alternative.resource === resource);
    if (request) return shortage(claim, request.name);
  }
  return undefined;
}
