// The view's devices and volumes. Nothing is indexed until some pod claims one or some slice publishes one.
import { nodeKind } from "../../formats/core/node.js";
import type { ClaimFacts } from "../../formats/core/pod-claims.js";
import type { Member } from "../../formats/core/pod.js";
import * as dra from "../../formats/devices/claim.js";
import { classesByResource } from "../../formats/devices/needs.js";
import { deviceTaintRuleKind, type ResourceSlice, resourceSliceKind } from "../../formats/devices/slice.js";
import type { Store } from "../../formats/kind.js";
import * as storage from "../../formats/storage/kinds.js";
import { CAPACITY } from "../../formats/storage/needs.js";
import { type DeviceId, deviceKeyOf, type DeviceSource, type Equipment, type Holdings } from "../../model/claims.js";
import { getOrCreate } from "../../model/collections.js";
import { meetsAny, nodeRefusal } from "../../model/node-refusal.js";
import { HOSTNAME, type Node } from "../../model/node.js";
import { labelOf } from "../../model/selector.js";
import type { NodeRules } from "../../model/shape.js";
import type { ObjectChange } from "../change.js";
import { type Claimants, currentReferences, Holders } from "./holdings.js";
import { filterOf, offersOf, selects, type Sources } from "./offers.js";
import { type Pool, type PooledDevice, Pools } from "./pools.js";
import { ANY_HOST, Volumes } from "./volumes.js";

/** What follows from a change of some object. */
export interface Effects {
  /** The nodes whose devices or holdings have changed, and whether waiting work may fit there now. */
  touch(nodes: Iterable<string>, freed: boolean): void;
  /** What several nodes offer has changed. */
  startAfresh(): void;
  /** These bound pods have to be read again. */
  reread(pods: Iterable<Member>): void;
}

interface Indexes extends Sources {
  readonly holders: Holders;
}

interface Equipped {
  readonly filters: readonly string[];
  readonly equipment: Equipment;
  readonly farSupplies: readonly string[];
}

const MAX_REMEMBERED = 10_000;
/** A change to one of these can bear on every pod that claims anything. */
const GENERAL_KINDS = [dra.deviceClassKind, deviceTaintRuleKind, storage.storageClassKind] as readonly unknown[];

export class DeviceTable implements ClaimFacts, DeviceSource {
  private built: Indexes | undefined;
  private readonly equipped = new Map<string, Equipped>();
  /** The nodes that have been described with devices that others reach too. */
  private readonly reachingFar = new Set<string>();
  private readonly faults = new Map<string, { device: PooledDevice; pool: Pool; fault: string }[]>();
  private readonly awaited = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly claimants: Claimants,
    private readonly effects: Effects,
  ) {}

  /** Whether some node's labels decide which devices it has. */
  get dependsOnLabels(): boolean {
    return this.equipped.size > 0 && (this.indexes.pools.far.size > 0 || this.indexes.volumes.hasFar);
  }

  /** The node, with each device class among its allocatable resources. */
  withClasses(node: Node): Node {
    if (this.store.all(resourceSliceKind).size === 0) return node;
    const devices = this.indexes.pools.reachedBy(node).flatMap(({ pool, devices }) => (pool.isUsable ? devices : []));
    if (devices.length === 0) return node;
    const allocatable = new Map(node.allocatable);
    for (const [resource, { selectors }] of classesByResource(this.store)) {
      const count = devices.filter(({ published }) => selects(selectors, published.description) === true).length;
      if (count > 0 && !allocatable.get(resource)) allocatable.set(resource, count);
    }
    return { ...node, allocatable };
  }

  equipmentOf(name: string, filters: readonly string[]): Equipment {
    const known = this.equipped.get(name);
    if (known?.filters === filters) return known.equipment;
    const node = this.claimants.node(name);
    const equipment = new Map(filters.map((filter) => [filter, node ? offersOf(filter, node, this.indexes) : []]));
    const far = [...equipment.values()].flatMap((offers = []) =>
      offers.filter(({ device }) => device.reach !== undefined),
    );
    const farSupplies = far.flatMap(({ device, capacity }) => [
      device.key,
      ...[...device.counters, ...capacity].map(([key]) => key),
    ]);
    this.equipped.set(name, { filters, equipment, farSupplies });
    this.reachingFar[far.length > 0 ? "add" : "delete"](name);
    return equipment;
  }

  holdingsOn(node: string, gone?: ReadonlySet<string>): Holdings {
    return this.indexes.holders.on(node, this.equipped.get(node)?.farSupplies ?? [], gone);
  }

  promisedTo(claimId: string): dra.Allocation | undefined {
    for (const pod of this.claimants.usersOf(claimId)) {
      const reference = currentReferences(pod, { store: this.store })?.devices.find(
        ({ claimName }) => `${pod.namespace}/${claimName}` === claimId,
      );
      const devices = (pod.devices ?? []).flatMap(({ claim, ...device }) => (claim === reference?.name ? device : []));
      if (devices.length === 0) continue;
      const reaches = devices.map(
        (device) => this.indexes.pools.get(device)?.devices.get(deviceKeyOf(device))?.published.reach,
      );
      // A slice's selector has one term, so the nodes that reach all the devices meet all of theirs.
      const terms = reaches.flatMap((reach = []) => reach);
      const nodes = { labels: terms.flatMap(({ labels }) => labels), name: terms.flatMap(({ name }) => name) };
      return { devices, nodes: terms.length > 0 ? [nodes] : undefined };
    }
    return undefined;
  }

  clashes(claimId: string, devices: dra.Allocation["devices"]): boolean {
    return this.indexes.holders.clashes(claimId, devices);
  }

  poolOf(device: DeviceId): Pool | undefined {
    return this.indexes.pools.get(device);
  }

  faultOf(text: string, rules: NodeRules): string | undefined {
    const { pools, holders } = this.indexes;
    if (this.faults.size > MAX_REMEMBERED) this.faults.clear();
    const faulty = getOrCreate(this.faults, text, () => {
      const filter = filterOf(text);
      return [...pools.all()].flatMap((pool) =>
        [...pool.devices.values()].flatMap((device) => {
          const verdict = filter.type === "device" && selects(filter.selectors, device.published.description);
          return typeof verdict === "object" ? { device, pool, ...verdict } : [];
        }),
      );
    });
    const found = faulty.find(({ device: { key, isShareable, published }, pool }) => {
      const nodes = pool.node === undefined ? [...this.store.all(nodeKind).values()] : [this.claimants.node(pool.node)];
      const isTried = (node: Node | undefined): boolean =>
        !!node && !nodeRefusal(node, rules) && (!published.reach || meetsAny(node, published.reach));
      return (isShareable || !holders.isAllocated(key)) && nodes.some(isTried);
    });
    return found && `on device ${Object.values(found.device.id).join("/")} ${found.fault}`;
  }

  userOf(claimId: string): Member | undefined {
    return this.claimants.usersOf(`volume ${claimId}`)[0];
  }

  keptFor(claimId: string): storage.Volume | undefined {
    return this.indexes.volumes.reservedFor(claimId);
  }

  hasAvailable(className: string): boolean {
    return this.indexes.volumes.hasAvailable(className);
  }

  isAttached(volume: string | undefined): boolean {
    return volume !== undefined && this.indexes.volumes.isAttached(volume);
  }

  noteAwaited(id: string): void {
    if (this.awaited.size > MAX_REMEMBERED) this.awaited.clear();
    this.awaited.add(id);
  }

  /** For a change that has been applied: whether pods may have been waiting for it, wherever they would go. */
  isNews({ kind, id, value }: ObjectChange): boolean {
    if (kind === dra.resourceClaimKind || kind === storage.volumeClaimKind) return this.awaited.delete(id);
    if (kind === storage.storageCapacityKind) return this.awaited.delete(CAPACITY);
    if (kind !== storage.volumeKind) return kind !== resourceSliceKind && kind !== storage.attachmentKind;
    const { claim, isAvailable = false } = (value as storage.Volume | undefined) ?? {};
    return claim === undefined ? isAvailable : this.awaited.delete(claim);
  }

  /** A pod with claims has come to the node or left it. */
  claimantChanged(node: string, freed: boolean): void {
    this.built?.holders.farChanged();
    if (this.reachingFar.has(node)) this.effects.touch([...this.reachingFar], freed);
  }

  objectChanged({ kind, id, value }: ObjectChange, before: unknown): void {
    const { effects, claimants } = this;
    if (GENERAL_KINDS.includes(kind) || kind === dra.claimTemplateKind) {
      if (kind !== dra.claimTemplateKind) this.forget();
      effects.reread(
        kind === dra.claimTemplateKind
          ? claimants.usersOf(`template ${id}`)
          : claimants.candidates(kind === dra.deviceClassKind),
      );
    } else if (kind === nodeKind || kind === storage.csiNodeKind) {
      this.equipped.delete(id);
      if (kind !== nodeKind) effects.touch([id], true);
    } else if (kind === dra.resourceClaimKind) {
      this.claimChanged(id, before as dra.ResourceClaim | undefined, value as dra.ResourceClaim | undefined);
    } else if (kind === storage.volumeClaimKind) {
      this.usersChanged(claimants.usersOf(`volume ${id}`));
    } else if (kind === resourceSliceKind) {
      this.sliceChanged(before as ResourceSlice | undefined, value as ResourceSlice | undefined);
    } else if (kind === storage.volumeKind) {
      this.volumeChanged(before as storage.Volume | undefined, value as storage.Volume | undefined);
    } else if (kind === storage.attachmentKind) {
      const [was, is] = [before, value] as (storage.Attachment | undefined)[];
      this.built?.volumes.attachmentChanged(id, was, is);
      effects.touch(
        [was, is].flatMap((attachment) => attachment?.node ?? []),
        !is,
      );
    }
  }

  private get indexes(): Indexes {
    if (this.built) return this.built;
    const sources = { store: this.store, pools: new Pools(this.store), volumes: new Volumes(this.store) };
    return (this.built = { ...sources, holders: new Holders(sources, this.claimants) });
  }

  private forget(): void {
    this.built = undefined;
    for (const known of [this.equipped, this.reachingFar, this.faults]) known.clear();
    this.effects.startAfresh();
  }

  private claimChanged(id: string, before: dra.ResourceClaim | undefined, after: dra.ResourceClaim | undefined): void {
    this.built?.holders.claimChanged(id, before, after);
    for (const [claim, freed] of [
      [before, true],
      [after, false],
    ] as const) {
      const pools = (claim?.allocation?.devices ?? []).flatMap((device) => this.built?.pools.get(device) ?? []);
      if (pools.some(({ node }) => node === undefined)) this.built?.holders.farChanged();
      this.effects.touch(
        new Set(pools.flatMap(({ node }) => node ?? [...this.reachingFar])),
        freed && !after?.allocation,
      );
    }
    const users = this.claimants.usersOf(id);
    this.effects.reread(users);
    this.usersChanged(users);
  }

  private usersChanged(users: readonly Member[]): void {
    for (const { nodeName = "" } of users) {
      this.claimantChanged(nodeName, false);
      this.effects.touch([nodeName], false);
    }
  }

  private sliceChanged(before: ResourceSlice | undefined, after: ResourceSlice | undefined): void {
    this.faults.clear();
    const nodes = this.built
      ? this.built.pools.sliceChanged(before, after).map(({ node }) => node)
      : [before, after].flatMap((slice) => (slice ? [slice.nodeName] : []));
    this.offersChanged(nodes.includes(undefined) ? undefined : (nodes as string[]));
  }

  private volumeChanged(before: storage.Volume | undefined, after: storage.Volume | undefined): void {
    const hosts = this.built?.volumes.volumeChanged(before, after) ?? [];
    this.usersChanged(this.claimants.usersOf(`volume ${(after ?? before)?.claim}`));
    if (hosts.length === 0 || this.equipped.size === 0) return;
    const hostOf = ({ labels }: Node): string => labelOf(labels, HOSTNAME) ?? "";
    const nodes = [...this.store.all(nodeKind).values()].filter((node) => hosts.includes(hostOf(node)));
    this.offersChanged(hosts.includes(ANY_HOST) ? undefined : nodes.map(({ name }) => name));
  }

  /** Undefined for any number of nodes. */
  private offersChanged(nodes: readonly string[] | undefined): void {
    this.built?.holders.farChanged();
    if (!nodes) this.effects.startAfresh();
    const changed = nodes ?? [...this.store.all(nodeKind).keys()];
    for (const node of changed) this.equipped.delete(node);
    this.effects.touch(changed, true);
  }
}
