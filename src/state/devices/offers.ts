// What one node offers to the requests that have a given filter.
import { type DeviceFilter, type Filter, parseFilter, type VolumeFilter } from "../../formats/claim-filter.js";
import { compileSelector, type Description, type Verdict } from "../../formats/devices/selector.js";
import { type Capacity, qualify } from "../../formats/devices/slice.js";
import type { Store } from "../../formats/kind.js";
import { csiNodeKind } from "../../formats/storage/kinds.js";
import type { Device, Offer } from "../../model/claims.js";
import { getOrCreate } from "../../model/collections.js";
import { meetsAny } from "../../model/node-refusal.js";
import type { Node } from "../../model/node.js";
import { CPU, formatQuantity } from "../../model/quantity.js";
import { matches } from "../../model/selector.js";
import type { PooledDevice, Pools } from "./pools.js";
import type { Volumes } from "./volumes.js";

const MAX_REMEMBERED = 2048;
const filters = new Map<string, Filter>();
const selectors = new Map<
  string,
  { judge: (device: Description) => Verdict; verdicts: WeakMap<Description, Verdict> }
>();

export function filterOf(text: string): Filter {
  if (filters.size > MAX_REMEMBERED) filters.clear();
  return getOrCreate(filters, text, () => parseFilter(text));
}

/** A fault quotes the selector that has it. */
export function selects(expressions: readonly string[], device: Description): Verdict {
  for (const expression of expressions) {
    if (selectors.size > MAX_REMEMBERED) selectors.clear();
    const { judge, verdicts } = getOrCreate(selectors, expression, () => ({
      judge: compileSelector(expression),
      verdicts: new WeakMap<Description, Verdict>(),
    }));
    const verdict = getOrCreate(verdicts, device, () => judge(device));
    if (verdict !== true)
      return verdict && { fault: `the selector ${JSON.stringify(expression)} fails, since ${verdict.fault}` };
  }
  return true;
}

export interface Sources {
  readonly store: Store;
  readonly pools: Pools;
  readonly volumes: Volumes;
}

/** Undefined if the node meets such requests without any device. */
export function offersOf(text: string, node: Node, sources: Sources): Offer[] | undefined {
  const filter = filterOf(text);
  switch (filter.type) {
    case "device":
      return node.allocatable.get(filter.unlessAllocatable ?? "")
        ? undefined
        : deviceOffers(filter, node, sources.pools);
    case "volume":
      return volumeOffers(filter, node, sources.volumes);
    case "attachment": {
      const limit = sources.store.all(csiNodeKind).get(node.name)?.get(filter.driver);
      if (limit === undefined) return undefined;
      const supply = attachmentsOf(filter.driver);
      return [{ device: endless(`driver ${filter.driver}`, new Map([[supply, limit]])), capacity: [[supply, 1]] }];
    }
  }
}

export function attachmentsOf(driver: string): string {
  return `attachments ${driver}`;
}

function deviceOffers(filter: DeviceFilter, node: Node, pools: Pools): Offer[] {
  const offers: Offer[] = [];
  for (const { pool, devices } of pools.reachedBy(node)) {
    if (!pool.isUsable && filter.isAll) return [];
    for (const device of pool.isUsable ? devices : []) {
      const offer = selects(filter.selectors, device.published.description) === true && offerOf(device, filter);
      if (!offer) continue;
      if (isTolerated(device, filter)) offers.push(offer);
      else if (filter.isAll) return [];
    }
  }
  return offers;
}

function isTolerated({ taints }: PooledDevice, { tolerations }: DeviceFilter): boolean {
  return taints.every((taint) =>
    tolerations.some(
      ({ key, value = taint.value, effect = taint.effect }) =>
        (key === "" || key === taint.key) && value === taint.value && effect === taint.effect,
    ),
  );
}

/** Undefined if the device could never serve the amounts that the request names. */
function offerOf(device: PooledDevice, { capacity: wanted }: DeviceFilter): Offer | undefined {
  const { capacity } = device.published;
  if (wanted.length === 0 && !device.isShareable) return { device, capacity: [] };
  const asked = new Map(wanted.map(([name, amount]) => [qualify(name, device.id.driver), amount]));
  const amounts: [string, number][] = [];
  for (const [name, policy] of capacity) {
    const amount = roundedUp(asked.get(qualify(name, device.id.driver)), policy);
    asked.delete(qualify(name, device.id.driver));
    if (amount > policy.value) return undefined;
    amounts.push([name, amount]);
  }
  if (asked.size > 0) return undefined;
  if (!device.isShareable) return { device, capacity: [] };
  const spelt = (amount: number): string => formatQuantity(amount, CPU);
  return {
    device,
    capacity: amounts.map(([name, amount]) => [`${device.key} ${name}`, amount]),
    consumed: Object.fromEntries(amounts.map(([name, amount]) => [name, spelt(amount)])),
  };
}

/** Infinity if the policy allows no such amount. A request that names none takes the default, or else all. */
function roundedUp(amount: number | undefined, { value, default: fallback, range, validValues }: Capacity): number {
  if (amount === undefined) return fallback ?? value;
  if (!range) return validValues.length > 0 ? (validValues.find((valid) => valid >= amount) ?? Infinity) : amount;
  const above = Math.max(0, amount - range.min);
  const rounded = range.min + (range.step ? Math.ceil(above / range.step) * range.step : above);
  return rounded > (range.max ?? Infinity) ? Infinity : rounded;
}

function volumeOffers(filter: VolumeFilter, node: Node, volumes: Volumes): Offer[] {
  const suitable: Device[] = volumes
    .reachedBy(node)
    .filter(
      ({ volume }) =>
        volume.className === filter.className &&
        volume.size >= filter.size &&
        volume.volumeMode === filter.volumeMode &&
        filter.accessModes.every((mode) => volume.accessModes.includes(mode)) &&
        matches(filter.selector, volume.labels),
    );
  if (filter.provisioning.every(({ terms }) => meetsAny(node, terms))) suitable.push(PROVISIONER);
  return suitable.map((device) => ({ device, capacity: [] }));
}

const PROVISIONER = endless("provisioner", new Map());

/** Something that serves any number of claims. */
function endless(key: string, sizes: Device["sizes"]): Device {
  return { key, sizes, isShareable: true, reach: undefined, counters: [], attributes: {} };
}
