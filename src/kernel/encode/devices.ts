// The nodes' devices and the pods' claims, for the kernel. It gets only what tells devices apart for the claims at hand.
import {
  alternativesOf,
  type Claim,
  type Claims,
  type Device,
  type DeviceSource,
  type Equipment,
  type Uses,
} from "../../model/claims.js";
import { at, getOrCreate } from "../../model/collections.js";
import { NONE, Op } from "../codes.js";
import type { TapeWriter } from "../tape.js";

/** Every node is described for each of them. */
export const MAX_FILTERS = 1024;
// Named among the resources that an encoded cluster tracks. No resource begins with a space.
const [FILTER, ATTRIBUTE, COLUMN] = [" filter ", " attribute ", " column "];

/** What an encoded cluster has to track for these claims. */
export function namesFor({ list, columns }: Claims): string[] {
  return [
    ...list.flatMap(alternativesOf).map(({ filter }) => FILTER + filter),
    ...list.flatMap(({ constraints }) => constraints.map(({ attribute }) => ATTRIBUTE + attribute)),
    ...[...(list.length > 0 ? columns : [])].flatMap(([resource, filter]) => [
      FILTER + filter,
      `${COLUMN}${resource} ${filter}`,
    ]),
  ];
}

/** A node's devices as a kernel numbers them. */
export interface NodeLayout {
  readonly id: number;
  readonly equipment: Equipment;
  readonly supplies: readonly { readonly key: string; readonly size: number; readonly isFar: boolean }[];
}

export class DeviceEncoder {
  readonly filters: readonly string[];
  /** By node name. It is replaced, not changed, when a node gets other devices, since answers may be under way. */
  layouts = new Map<string, NodeLayout>();
  /** By id. */
  readonly claims: Claim[] = [];
  private readonly attributes: readonly string[];
  private readonly columns: readonly (readonly [resource: number, filter: string])[];
  private readonly layoutIds = new Map<string, number>();
  private readonly claimIds = new Map<string, number>();
  private readonly definitions = new WeakMap<Claim, Claim | undefined>();
  /** For shared claims and for supplies that several nodes draw on. */
  private readonly numbers = new Map<string, number>();

  constructor(
    tracked: readonly string[],
    resources: readonly string[],
    private readonly source: DeviceSource,
  ) {
    const after = (prefix: string): string[] =>
      tracked.flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []));
    this.filters = after(FILTER).slice(0, MAX_FILTERS);
    this.attributes = after(ATTRIBUTE);
    const columns = after(COLUMN).map(
      (text) => [text.slice(0, text.indexOf(" ")), text.slice(text.indexOf(" ") + 1)] as const,
    );
    // A class that has changed leaves a column of its former self behind. The work at hand names its own first.
    this.columns = [...new Map(columns.reverse())].flatMap(([resource, filter]) =>
      this.filters.includes(filter) ? [[resources.indexOf(resource), filter] as const] : [],
    );
  }

  knows(claims: Claims | undefined): boolean {
    return (claims?.list ?? []).flatMap(alternativesOf).every(({ filter }) => this.filters.includes(filter));
  }

  /** Follows the description of the node itself. */
  describeNode(log: TapeWriter, index: number, name: string): void {
    if (this.filters.length === 0) return;
    const { id, supplies } = this.layoutOf(log, name);
    const { used, paid } = this.source.holdingsOn(name);
    log.put(Op.NodeDevices).put(index).put(id);
    for (const { key, size } of supplies) log.put(size - (used.get(key) ?? 0));
    const far = supplies.some(({ isFar }) => isFar)
      ? supplies.map(({ key, isFar }) => (isFar ? this.numberOf(key) : NONE))
      : [];
    log.put(far.length).all(far);
    log.put(paid.size).all([...paid].map((claim) => this.numberOf(claim)).sort((a, b) => a - b));
  }

  /** The operands of `Op.Vacate` that give back what the pods `going` hold, once those that are `gone` have left. */
  vacated(name: string, going: readonly string[], gone: ReadonlySet<string>): number[] {
    const layout = this.layouts.get(name);
    if (!layout || going.length === 0) return [0, 0];
    const before = this.source.holdingsOn(name, gone);
    const after = this.source.holdingsOn(name, new Set([...gone, ...going]));
    const freed = layout.supplies.flatMap(({ key }, supply) => {
      const amount = (before.used.get(key) ?? 0) - (after.used.get(key) ?? 0);
      return amount === 0 ? [] : [supply, amount];
    });
    const unpaid = [...before.paid].flatMap((claim) => (after.paid.has(claim) ? [] : this.numberOf(claim)));
    return [freed.length / 2, ...freed, unpaid.length, ...unpaid];
  }

  /** The claims' part of the operands of `Op.Shape`. */
  shapeOperands(log: TapeWriter, claims: Claims | undefined): number[] {
    if (!claims?.list.length) return [0];
    return [
      claims.list.length,
      ...claims.list.map((claim) => this.claimIds.get(claim.key) ?? this.define(log, claim)),
      Number(claims.isPlain),
    ];
  }

  /** The claim among `claims` that differs from this one only in names. */
  definitionOf(claim: Claim): Claim | undefined {
    return getOrCreate(this.definitions, claim, () => this.claims[this.claimIds.get(claim.key) ?? -1]);
  }

  /** Equal for the nodes among which the pods of a shared claim may be spread: those that offer it the same devices. */
  reachOf(name: string, claim: Claim): string {
    const equipment = this.layouts.get(name)?.equipment;
    const offers = alternativesOf(claim).flatMap(({ filter }) => equipment?.get(filter) ?? []);
    const isFar = offers.length > 0 && offers.every(({ device }) => device.reach !== undefined);
    return isFar ? offers.map(({ device }) => device.key).join() : name;
  }

  private numberOf(name: string): number {
    return getOrCreate(this.numbers, name, () => this.numbers.size);
  }

  private define(log: TapeWriter, claim: Claim): number {
    const { key, sharedAs, constraints, requests } = claim;
    const bitsOf = (indexes: readonly number[]): number => indexes.reduce((bits, index) => bits + 2 ** index, 0);
    const id = this.claims.push(claim) - 1;
    this.claimIds.set(key, id);
    log.put(Op.Claim).put(id).put(orderOf(key));
    log.put(sharedAs === undefined ? NONE : this.numberOf(sharedAs));
    log.put(constraints.length).all(constraints.map(({ attribute }) => this.attributes.indexOf(attribute)));
    log.put(bitsOf(constraints.flatMap(({ isDistinct }, index) => (isDistinct ? index : [])))).put(requests.length);
    for (const { alternatives } of requests) {
      log.put(alternatives.length);
      for (const { filter, count, isAdmin, constraints } of alternatives)
        log.put(this.filters.indexOf(filter)).put(count).flag(isAdmin).put(bitsOf(constraints));
    }
    return id;
  }

  private layoutOf(log: TapeWriter, name: string): NodeLayout {
    const [known, equipment] = [this.layouts.get(name), this.source.equipmentOf(name, this.filters)];
    if (known?.equipment === equipment) return known;
    const { operands, supplies } = this.layOut(equipment);
    const id = getOrCreate(this.layoutIds, operands.join(), () => {
      log.put(Op.DeviceLayout).put(this.layoutIds.size).all(operands);
      return this.layoutIds.size;
    });
    const layout = { id, equipment, supplies };
    if (known && !offersAlike(known.equipment, equipment)) this.layouts = new Map(this.layouts);
    this.layouts.set(name, layout);
    return layout;
  }

  private layOut(equipment: Equipment): Pick<NodeLayout, "supplies"> & { operands: number[] } {
    const supplies: NodeLayout["supplies"][number][] = [];
    const places = new Map<string, number>();
    const placeOf = (key: string, device: Device, size = device.sizes.get(key) ?? 0): number =>
      getOrCreate(places, key, () => supplies.push({ key, size, isFar: device.reach !== undefined }) - 1);
    const usesOf = (uses: Uses, device: Device): number[] => [
      uses.length,
      ...uses.flatMap(([key, amount]) => [placeOf(key, device), amount]),
    ];

    const devices = new Map<string, { device: Device; index: number; filters: number[] }>();
    const offered = this.filters.flatMap((filter, number) => {
      const offers = equipment.get(filter);
      const each = offers?.flatMap(({ device, capacity }) => {
        const entry = getOrCreate(devices, device.key, () => ({ device, index: devices.size, filters: [] }));
        entry.filters.push(number);
        return [entry.index, ...usesOf(capacity, device)];
      });
      return [offers?.length ?? NONE, ...(each ?? [])];
    });

    const [valueIds, lastAlike] = [new Map<string, number>(), new Map<string, number>()];
    const described = [...devices.values()].flatMap(({ device, index, filters }) => {
      const values = this.attributes.map((name) =>
        Object.hasOwn(device.attributes, name)
          ? getOrCreate(valueIds, device.attributes[name] ?? "", () => valueIds.size)
          : NONE,
      );
      const traits = [...usesOf(device.counters, device), values.length, ...values];
      const likeness = `${filters.join()} ${traits.join()} ${device.reach}`;
      const twin = device.isShareable ? NONE : (lastAlike.get(likeness) ?? NONE);
      if (!device.isShareable) lastAlike.set(likeness, index);
      return [placeOf(device.key, device, 1), Number(device.isShareable), twin, ...traits];
    });
    const columns = this.columns.flatMap(([resource, filter]) =>
      equipment.get(filter) ? [resource, this.filters.indexOf(filter)] : [],
    );
    const far = supplies.map(({ isFar }) => Number(isFar));
    return {
      supplies,
      operands: [
        far.length,
        ...far,
        devices.size,
        ...described,
        this.filters.length,
        ...offered,
        columns.length / 2,
        ...columns,
      ],
    };
  }
}

function offersAlike(before: Equipment, after: Equipment): boolean {
  return [...after].every(([filter, offers = []]) => {
    const former = before.get(filter) ?? [];
    return (
      former.length === offers.length &&
      offers.every(({ device }, index) => at(former, index).device.key === device.key)
    );
  });
}

/** Loading `node:crypto` takes milliseconds, which a run without claims is spared. */
function orderOf(key: string): number {
  return process.getBuiltinModule("node:crypto").createHash("sha256").update(key).digest().readUIntBE(0, 6);
}
