// Who has which devices and volumes: allocated claims, and the pods that have a node while their claims are not.
import { needsOf, type ClaimReferences, type Needs } from "../../formats/core/pod-claims.js";
import { type Member, podKind } from "../../formats/core/pod.js";
import { type Allocation, type ResourceClaim, resourceClaimKind } from "../../formats/devices/claim.js";
import type { Context } from "../../formats/gangs/format.js";
import { volumeKind } from "../../formats/storage/kinds.js";
import { volumeClaimId } from "../../formats/storage/needs.js";
import { type Claim, deviceKeyOf, type Holdings } from "../../model/claims.js";
import { addToSet, deleteFromSet } from "../../model/collections.js";
import type { Node } from "../../model/node.js";
import type { Shape } from "../../model/shape.js";
import { attachmentsOf, offersOf, type Sources } from "./offers.js";
import type { Pool } from "./pools.js";
import { Usage } from "./usage.js";

export interface Claimants {
  node(name: string): Node | undefined;
  podsOn(node: string): readonly Member[];
  /** Every pod that has a node and claims anything. */
  all(): Iterable<Member>;
  /** Those, and with `withDevicePods` also the pods that request an extended resource. */
  candidates(withDevicePods: boolean): Iterable<Member>;
  /** By a name from `referredBy`. */
  usersOf(claimId: string): readonly Member[];
  context(): Pick<Context, "store" | "facts" | "knowsOwners" | "forbiddenKinds">;
}

const NOBODY: ReadonlySet<string> = new Set();

export class Holders {
  /** By device: the ids of the claims that are allocated it. */
  private readonly claims = new Map<string, Set<string>>();
  /** What is taken of the devices that several nodes reach. */
  private far: Usage | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly claimants: Claimants,
  ) {
    for (const [id, claim] of sources.store.all(resourceClaimKind)) this.claimChanged(id, undefined, claim);
  }

  isAllocated(deviceKey: string): boolean {
    return this.claims.has(deviceKey);
  }

  claimChanged(id: string, before: ResourceClaim | undefined, after: ResourceClaim | undefined): void {
    for (const device of before?.allocation?.devices ?? []) deleteFromSet(this.claims, deviceKeyOf(device), id);
    for (const device of after?.allocation?.devices ?? []) addToSet(this.claims, deviceKeyOf(device), id);
  }

  farChanged(): void {
    this.far = undefined;
  }

  /** Whether the allocations of other claims leave too little for these. A device that no slice lists is passed over. */
  clashes(claimId: string, results: Allocation["devices"]): boolean {
    const { pools, store } = this.sources;
    const wanted = results.flatMap((result) => {
      const device = pools.get(result)?.devices.get(deviceKeyOf(result));
      return device ? { device, result } : [];
    });
    // Partitions compete with all that draw on their pool's counters.
    const partitioned = new Set(
      wanted.map(({ device }) => (device.counters.length > 0 ? pools.get(device.id) : undefined)),
    );
    const rivals = [
      ...wanted.map(({ device }) => device),
      ...[...partitioned].flatMap((pool) => [...(pool?.devices.values() ?? [])]),
    ];
    const usage = new Usage();
    for (const device of new Set(rivals)) {
      for (const id of this.claims.get(device.key) ?? []) {
        for (const result of id === claimId ? [] : (store.all(resourceClaimKind).get(id)?.allocation?.devices ?? []))
          if (deviceKeyOf(result) === device.key) usage.takeAllocated(device, result);
      }
    }
    for (const { device, result } of wanted) {
      if (!usage.hasRoomFor(device, result)) return true;
      usage.takeAllocated(device, result);
    }
    return false;
  }

  /** `farSupplies` are those that the node shares with others. */
  on(node: string, farSupplies: readonly string[], gone = NOBODY): Holdings {
    const { pools, volumes, store } = this.sources;
    const usage = this.usageOf(pools.localTo(node), this.claimants.podsOn(node), gone, farSupplies.length > 0);
    const [attached, names] = [new Map<string, string>(), new Set<string | undefined>()];
    for (const pod of this.claimants.podsOn(node)) {
      for (const { type, name, sharedAs = "" } of pod.references ? (this.needsOf(pod)?.claims ?? []) : []) {
        if (type === "attachment" && !gone.has(pod.id)) attached.set(sharedAs, name);
        names.add(sharedAs);
      }
    }
    for (const { driver, volume } of volumes.attachmentsOn(node)) {
      const name = `attachment ${store.all(volumeKind).get(volume ?? "")?.claim ?? volume}`;
      if (volume !== undefined && !names.has(name)) attached.set(name, driver);
    }
    for (const [name, driver] of attached) {
      usage.add([[attachmentsOf(driver), 1]]);
      usage.paid.add(name);
    }
    if (farSupplies.length === 0) return usage;
    const measure = (): Usage => this.usageOf([...pools.all()], [...this.claimants.all()], gone, false);
    const far = gone.size > 0 ? measure() : (this.far ??= measure());
    for (const supply of farSupplies) usage.used.set(supply, far.used.get(supply) ?? 0);
    return usage;
  }

  /** With `withFar`, what is allocated of far pools counts too, so that first fit passes over it. */
  private usageOf(pools: readonly Pool[], pods: readonly Member[], gone: ReadonlySet<string>, withFar: boolean): Usage {
    const { sources, claimants } = this;
    const usage = new Usage();
    for (const { devices } of withFar ? [...pools, ...sources.pools.far] : pools) {
      for (const [key, device] of devices) {
        for (const id of this.claims.get(key) ?? []) {
          if (gone.size > 0 && this.isFreedBy(id, gone)) continue;
          for (const result of sources.store.all(resourceClaimKind).get(id)?.allocation?.devices ?? [])
            if (deviceKeyOf(result) === key) usage.takeAllocated(device, result);
        }
      }
    }
    // The devices that pods were promised come first, so that first fit does not take them.
    const guessed: [Member, Claim][] = [];
    const seen = new Set<string>();
    for (const pod of pods) {
      for (const claim of pod.shape.claims && !gone.has(pod.id) ? (this.needsOf(pod)?.claims ?? []) : []) {
        if (
          claim.type === "attachment" ||
          (claim.sharedAs !== undefined && seen.size === seen.add(claim.sharedAs).size)
        )
          continue;
        if (claim.type === "volume" && claim.sharedAs !== undefined) usage.paid.add(claim.sharedAs);
        if (!this.takePromised(usage, pod, claim)) guessed.push([pod, claim]);
      }
    }
    for (const [{ nodeName = "" }, claim] of guessed) {
      const node = claimants.node(nodeName);
      if (node) usage.takeFirstFit(claim, (filter) => offersOf(filter, node, sources));
    }
    return usage;
  }

  /** False if the pod was promised no devices, or another claim has been allocated one of them since. */
  private takePromised(usage: Usage, { devices = [] }: Member, { type, name }: Claim): boolean {
    const promised = devices.filter(({ claim }) => claim === name && type !== "volume");
    const known = promised.flatMap((result) => {
      const device = this.sources.pools.get(result)?.devices.get(deviceKeyOf(result));
      return device && (result.adminAccess || usage.isFree({ device, capacity: [] })) ? { device, result } : [];
    });
    if (promised.length === 0 || known.length < promised.length) return false;
    for (const { device, result } of known) usage.takeAllocated(device, result);
    return true;
  }

  private isFreedBy(claimId: string, gone: ReadonlySet<string>): boolean {
    const users = this.claimants.usersOf(claimId);
    return users.length > 0 && users.every(({ id }) => gone.has(id));
  }

  private needsOf(pod: Member): Needs | undefined {
    return needsOf(ownShapeOf(pod), currentReferences(pod, this.sources), pod, this.claimants.context());
  }
}

/** The shape before its claims added to its requests. */
function ownShapeOf({ shape }: Member): Shape {
  return shape.claims ? { ...shape, requests: shape.claims.ownRequests } : shape;
}

/** A pod's claims may be made from their templates after it has been given a node. */
export function currentReferences(pod: Member, { store }: Pick<Sources, "store">): ClaimReferences | undefined {
  return store.all(podKind).get(pod.id)?.references ?? pod.references;
}

/** The ids of a pod's resource claims, and those of its templates and volume claims after `template` and `volume`. */
export function referredBy({ id, namespace }: Member, references: ClaimReferences | undefined): string[] {
  const { devices = [], volumes = [], extended } = references ?? {};
  const ids = (prefix: string, names: (string | undefined)[]): string[] =>
    names.flatMap((name) => (name === undefined ? [] : `${prefix}${namespace}/${name}`));
  return [
    ...ids("", [extended, ...devices.map(({ claimName }) => claimName)]),
    ...ids(
      "template ",
      devices.map(({ templateName }) => templateName),
    ),
    ...volumes.map((volume) => `volume ${volumeClaimId(volume, id)}`),
  ];
}
