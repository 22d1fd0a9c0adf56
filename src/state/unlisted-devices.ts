// An exporter learns its node's devices once, at its start, so it never lists those of a plugin that registers later.
// In a report, such a device looks just like one that belongs to no zone.
import { type ZoneReport, zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import type { Store } from "../formats/kind.js";
import type { Node } from "../model/node.js";
import { isListed } from "../model/pinning.js";
import { isExtended } from "../model/quantity.js";
import { kubeletOf, type Kubelets } from "../model/settings.js";

export interface UnlistedDevice {
  readonly resource: string;
  /** Pods that ask for it are kept off the node. Otherwise the node's totals judge them. */
  readonly isAwaited: boolean;
}

/** Their plugins tell the kubelet each device's zone. When every exporter has started too early, no report shows that. */
const ACCELERATOR = /^(nvidia\.com\/(gpu|mig-.*)|amd\.com\/gpu)$/;
const NONE: readonly never[] = [];

export class UnlistedDevices {
  /** By device: how many reports list it. They are counted when that first matters, which in most clusters is never. */
  private listings: Map<string, number> | undefined;

  constructor(
    private readonly store: Store,
    private readonly kubelets: () => Kubelets,
  ) {}

  /** Whether it has to be told of each change of a report. */
  get isCounting(): boolean {
    return this.listings !== undefined;
  }

  on(name: string): readonly UnlistedDevice[] {
    const [node, report] = [this.store.all(nodeKind).get(name), this.store.all(zoneReportKind).get(name)];
    return node && report ? this.of(node, report) : NONE;
  }

  of(node: Node, report: ZoneReport): readonly UnlistedDevice[] {
    if (!mayRefuseForDevices(report)) return NONE;
    let found: readonly UnlistedDevice[] = NONE;
    node.allocatable.forEach((amount, resource) => {
      if (amount <= 0 || !isExtended(resource) || isListed(report, resource)) return;
      const { unlistedDevices = "auto", devicesWithoutNuma } = kubeletOf(this.kubelets(), node);
      if (devicesWithoutNuma?.includes(resource)) return;
      const isAwaited = unlistedDevices === "auto" ? this.hasZones(resource) : unlistedDevices === "wait";
      found = [...found, { resource, isAwaited }];
    });
    return found;
  }

  /** Returns whose devices may be judged otherwise now: those of the report's own node, of any node, or of none. */
  reportChanged(before: ZoneReport | undefined, after: ZoneReport | undefined): "own" | "any" | undefined {
    const [was, is] = [devicesIn(before), devicesIn(after)];
    if (was.join() === is.join()) return mayRefuseForDevices(before) === mayRefuseForDevices(after) ? undefined : "own";
    const { listings } = this;
    if (!listings) return "own";
    const size = listings.size;
    count(listings, is, 1);
    const largest = listings.size;
    count(listings, was, -1);
    return size < largest || listings.size < largest ? "any" : "own";
  }

  private hasZones(resource: string): boolean {
    if (ACCELERATOR.test(resource)) return true;
    if (!this.listings) {
      this.listings = new Map();
      for (const report of this.store.all(zoneReportKind).values()) count(this.listings, devicesIn(report), 1);
    }
    return this.listings.has(resource);
  }
}

export function awaitedOf(devices: readonly UnlistedDevice[]): string[] {
  return devices.flatMap(({ resource, isAwaited }) => (isAwaited ? resource : []));
}

/** With one zone, or a policy that admits what it cannot align, the node's totals give the kubelet's verdict. */
function mayRefuseForDevices(report: ZoneReport | undefined): boolean {
  const isStrict = report?.policy === "single-numa-node" || report?.policy === "restricted";
  return isStrict && report.zones.length > 1 && !report.isKoordinators;
}

function devicesIn(report: ZoneReport | undefined): string[] {
  const names = new Set<string>();
  for (const { resources } of report && !report.isKoordinators ? report.zones : NONE)
    for (const { name, capacity } of resources) if (capacity > 0 && isExtended(name)) names.add(name);
  return [...names].sort();
}

function count(counts: Map<string, number>, names: readonly string[], step: number): void {
  for (const name of names) {
    const total = (counts.get(name) ?? 0) + step;
    if (total > 0) counts.set(name, total);
    else counts.delete(name);
  }
}
