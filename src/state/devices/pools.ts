// The devices that ResourceSlices publish, by pool, and the nodes that reach them.
import {
  deviceTaintRuleKind,
  type DeviceTaint,
  type PublishedDevice,
  type ResourceSlice,
  resourceSliceKind,
} from "../../formats/devices/slice.js";
import type { Store } from "../../formats/kind.js";
import { type Device, type DeviceId, deviceKeyOf } from "../../model/claims.js";
import { addToSet, compareText, deleteFromSet } from "../../model/collections.js";
import { meetsAny } from "../../model/node-refusal.js";
import type { Node } from "../../model/node.js";

export interface PooledDevice extends Device {
  readonly id: DeviceId;
  readonly published: PublishedDevice;
  /** Those that keep requests away, from its slice and from rules. */
  readonly taints: readonly DeviceTaint[];
}

export interface Pool {
  readonly key: string;
  /** The one node that reaches all of it, if there is one. */
  readonly node: string | undefined;
  /** False while some of its slices are missing, or two of its devices have one name. It then gives nothing. */
  readonly isUsable: boolean;
  /** By key, in the order of its slices. */
  readonly devices: ReadonlyMap<string, PooledDevice>;
}

export function poolKeyOf({ driver, pool }: Pick<DeviceId, "driver" | "pool">): string {
  return `${driver} ${pool}`;
}

export class Pools {
  /** The pools that are not one node's. */
  readonly far = new Set<Pool>();
  private readonly slices = new Map<string, Set<string>>();
  private readonly byKey = new Map<string, Pool>();
  private readonly byNode = new Map<string, Set<Pool>>();

  constructor(private readonly store: Store) {
    for (const slice of store.all(resourceSliceKind).values()) addToSet(this.slices, poolKeyOf(slice), slice.name);
    for (const key of this.slices.keys()) this.gather(key);
  }

  all(): Iterable<Pool> {
    return this.byKey.values();
  }

  get(id: DeviceId): Pool | undefined {
    return this.byKey.get(poolKeyOf(id));
  }

  localTo(node: string): Pool[] {
    return [...(this.byNode.get(node) ?? [])];
  }

  /** In order of name, as kube-scheduler takes them. */
  reachedBy(node: Node): { pool: Pool; devices: PooledDevice[] }[] {
    const far = [...this.far].map((pool) => ({
      pool,
      devices: [...pool.devices.values()].filter(({ published: { reach } }) => !reach || meetsAny(node, reach)),
    }));
    const local = this.localTo(node.name).map((pool) => ({ pool, devices: [...pool.devices.values()] }));
    return [...local, ...far.filter(({ devices }) => devices.length > 0)].sort((a, b) =>
      compareText(a.pool.key, b.pool.key),
    );
  }

  /** Returns the pools that have changed, as they were and as they are. */
  sliceChanged(before: ResourceSlice | undefined, after: ResourceSlice | undefined): Pool[] {
    if (before) deleteFromSet(this.slices, poolKeyOf(before), before.name);
    if (after) addToSet(this.slices, poolKeyOf(after), after.name);
    const keys = new Set([before, after].flatMap((slice) => (slice ? poolKeyOf(slice) : [])));
    return [...keys].flatMap((key) => [this.byKey.get(key), this.gather(key)].flatMap((pool) => pool ?? []));
  }

  private gather(key: string): Pool | undefined {
    const before = this.byKey.get(key);
    if (before?.node !== undefined) deleteFromSet(this.byNode, before.node, before);
    if (before) this.far.delete(before);
    this.byKey.delete(key);
    const all = [...(this.slices.get(key) ?? [])]
      .sort(compareText)
      .flatMap((name) => this.store.all(resourceSliceKind).get(name) ?? []);
    const generation = all.reduce((latest, slice) => Math.max(latest, slice.generation), 0);
    const slices = all.filter((slice) => slice.generation === generation);
    const [first] = slices;
    if (!first) return undefined;

    const node = slices.every(({ nodeName }) => nodeName === first.nodeName) ? first.nodeName : undefined;
    const sizes = new Map(
      slices.flatMap(({ counters }) => [...counters].map(([name, size]) => [`${key} /${name}`, size] as const)),
    );
    const listed = slices.flatMap(({ driver, pool, devices }) =>
      devices.map((published) => this.deviceOf({ driver, pool, device: published.name }, published, node, sizes)),
    );
    const devices = new Map(listed.map((device) => [device.key, device]));
    const pool = { key, node, devices, isUsable: slices.length >= first.sliceCount && devices.size === listed.length };
    this.byKey.set(key, pool);
    if (node === undefined) this.far.add(pool);
    else addToSet(this.byNode, node, pool);
    return pool;
  }

  /** Adds the device's own capacities to `sizes`, which its pool's devices share. */
  private deviceOf(
    id: DeviceId,
    published: PublishedDevice,
    node: string | undefined,
    sizes: Map<string, number>,
  ): PooledDevice {
    const [key, { attributes, allowMultipleAllocations }] = [deviceKeyOf(id), published.description];
    if (allowMultipleAllocations)
      for (const [name, { value }] of published.capacity) sizes.set(`${key} ${name}`, value);
    const ruled = [...this.store.all(deviceTaintRuleKind).values()].flatMap(({ selector, taint }) =>
      selector && (["driver", "pool", "device"] as const).every((part) => (selector[part] ?? id[part]) === id[part])
        ? taint
        : [],
    );
    return {
      key,
      id,
      published,
      attributes,
      sizes,
      isShareable: allowMultipleAllocations,
      reach: node === undefined ? JSON.stringify(published.reach ?? null) : undefined,
      counters: [...published.counters].map(([name, amount]) => [`${poolKeyOf(id)} /${name}`, amount]),
      taints: [...published.taints, ...ruled].filter(({ effect }) => effect === "NoSchedule" || effect === "NoExecute"),
    };
  }
}
