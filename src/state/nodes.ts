// The view's nodes, and their encoding for the kernel. A change is only noted, and written when a question needs it.
import { koordinatorZones } from "../formats/core/koordinator-zones.js";
import { type ZoneReport, zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import type { Member } from "../formats/core/pod.js";
import type { Store } from "../formats/kind.js";
import { namesFor } from "../kernel/encode/devices.js";
import { conditionOf } from "../kernel/encode/filters.js";
import { acceleratorOf } from "../kernel/encode/mix.js";
import { EncodedCluster, GPU_SHARES } from "../kernel/encoded-cluster.js";
import { compareText } from "../model/collections.js";
import { type Node, placeOf } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import type { Work } from "../model/queue.js";
import { labelOf, type Labels } from "../model/selector.js";
import { needsMix, type Settings } from "../model/settings.js";
import type { Shape } from "../model/shape.js";
import type { ObjectChange } from "./change.js";
import type { DeviceTable } from "./devices/table.js";
import { Topologies } from "./topologies.js";
import { awaitedOf, UnlistedDevices } from "./unlisted-devices.js";

/** A log may grow by this many numbers, or to several times its first length, before it is begun anew. */
const MIN_GROWTH = 2 ** 21;
const MAX_GROWTH_FACTOR = 4;
/** Resources that no request names any more are dropped once there are this many. */
const MAX_KEPT_RESOURCES = 32;
/** With more nodes to put in or take out at once, sorting them all is quicker. */
const MAX_SPLICES = 256;

export interface NodeSource {
  readonly devices: DeviceTable;
  settings(): Settings;
  podsOn(name: string): readonly Member[];
  charged(node: Node): Node;
}

export class NodeTable {
  readonly topologies: Topologies;
  readonly unlisted: UnlistedDevices;
  private encoded: EncodedCluster | undefined;
  private resources: ReadonlySet<string> = new Set();
  private maxLength = 0;
  /** Nodes whose room has changed. */
  private readonly touched = new Set<string>();
  /** Nodes that may have come or gone, or have other labels, taints or conditions. */
  private readonly altered = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly source: NodeSource,
  ) {
    this.topologies = new Topologies(store, () => source.settings().levels);
    this.unlisted = new UnlistedDevices(store, () => source.settings());
  }

  /** The node with its report as the exporter wrote it. */
  reported(name: string): Node | undefined {
    const node = this.store.all(nodeKind).get(name);
    return node && this.withReport(node);
  }

  /** The node, less what may be taken in its zones that its report does not show yet. */
  charged(node: Node): Node {
    return this.source.charged(node);
  }

  /** Every node as placement finds it, in the order of the input. */
  all(): Node[] {
    return this.current([...this.store.all(nodeKind).values()]);
  }

  objectChanged({ kind, id, value }: ObjectChange, before: unknown): void {
    const [was, is] = (kind === zoneReportKind ? [before, value] : []) as (ZoneReport | undefined)[];
    const devicesOf = this.encoded || this.unlisted.isCounting ? this.unlisted.reportChanged(was, is) : undefined;
    const reachesOthers = devicesOf === "any" || (kind === nodeKind && this.source.devices.dependsOnLabels);
    if (this.topologies.objectChanged(kind) || reachesOthers) this.startAfresh();
    else if (this.encoded && (kind === nodeKind || devicesOf || was?.fault !== is?.fault)) this.altered.add(id);
  }

  touch(name: string): void {
    if (this.encoded) this.touched.add(name);
  }

  /** For a change that bears on every node. */
  startAfresh(): void {
    this.encoded = undefined;
    this.touched.clear();
    this.altered.clear();
  }

  encodedFor(resources: ReadonlySet<string>): EncodedCluster {
    const isTracked = [...resources].every((resource) => this.resources.has(resource));
    const kept = this.encoded && isTracked && this.encoded.logLength <= this.maxLength ? this.encoded : undefined;
    const encoded = kept && (this.altered.size > 0 ? this.rearrange(kept) : kept);
    if (!encoded) return this.rebuild(resources);
    for (const name of this.touched) {
      const [index, node] = [encoded.indexOf(name), this.reported(name)];
      if (index === undefined || !node) continue;
      const labels = encoded.nodes[index]?.labels ?? node.labels;
      encoded.describeNode(
        index,
        this.source.charged(labels === node.labels ? node : { ...node, labels }),
        this.source.podsOn(name),
      );
    }
    this.touched.clear();
    return (this.encoded = encoded);
  }

  private withReport(bare: Node): Node {
    const node = this.source.devices.withClasses(bare);
    const numa = this.store.all(zoneReportKind).get(node.name);
    if (numa?.fault !== undefined) return { ...node, hasUnreadableReport: true };
    if (!numa || numa.zones.length === 0) return node;
    if (numa.isKoordinators)
      return { ...node, numa: koordinatorZones(node, numa, () => this.source.podsOn(node.name)) };
    const unlisted = this.unlisted.of(bare, numa);
    return unlisted.length > 0 ? { ...node, numa, awaitedDevices: awaitedOf(unlisted) } : { ...node, numa };
  }

  private current(nodes: readonly Node[]): Node[] {
    return this.topologies.label(nodes).map((node) => this.source.charged(this.withReport(node)));
  }

  private rebuild(wanted: ReadonlySet<string>): EncodedCluster {
    this.startAfresh();
    const nodes = this.all().sort((a, b) => compareText(a.name, b.name));
    const kept = this.resources.size < MAX_KEPT_RESOURCES ? this.resources : [];
    this.topologies.forgetLabels();
    const encoded = EncodedCluster.of(
      nodes,
      (now) => this.topologies.of(now),
      [...wanted, ...kept],
      this.source.settings(),
      this.source.devices,
    );
    nodes.forEach((node, index) => encoded.describeNode(index, node, this.source.podsOn(node.name)));
    this.resources = new Set(encoded.tracked);
    this.maxLength = Math.max(encoded.logLength + MIN_GROWTH, encoded.logLength * MAX_GROWTH_FACTOR);
    return (this.encoded = encoded);
  }

  /** Undefined if the nodes have to be encoded anew. The caller describes the altered ones, which are also touched. */
  private rearrange(encoded: EncodedCluster): EncodedCluster | undefined {
    const { fault } = this.topologies;
    const names = [...this.altered];
    const present = this.current(names.flatMap((name) => this.store.all(nodeKind).get(name) ?? []));
    if (this.topologies.fault !== fault) return undefined;
    const [byName, labelKeys] = [new Map(present.map((node) => [node.name, node])), new Set<string>()];
    let { nodes } = encoded;
    let [splices, areFiltersStale] = [0, false];
    for (const name of names) {
      const [index, after] = [placeOf(nodes, name), byName.get(name)];
      const before = nodes[index]?.name === name ? nodes[index] : undefined;
      if (before?.labels !== after?.labels) this.topologies.relabel(before?.labels, after?.labels);
      if (before && after) {
        const keys = differingKeys(before.labels, after.labels);
        for (const key of keys) labelKeys.add(key);
        const isAltered = keys.length > 0 || conditionOf(before) !== conditionOf(after);
        if (isAltered && splices === 0) areFiltersStale ||= !encoded.rejudge(index, before, after);
        nodes[index] = after;
      } else if (before ?? after) {
        if (++splices > MAX_SPLICES) return undefined;
        // Answers that are under way still need the old numbering.
        if (nodes === encoded.nodes) nodes = nodes.slice();
        nodes.splice(index, before ? 1 : 0, ...(after ? [after] : []));
      }
    }
    this.altered.clear();
    const hasShares = encoded.tracked.includes(GPU_SHARES);
    if (needsMix(encoded.settings) && !hasShares && acceleratorOf(nodes) !== encoded.accelerator) return undefined;
    const matters = (key: string): boolean => encoded.dependsOn(key) || this.topologies.dependsOn(key);
    if (splices === 0 && !areFiltersStale && ![...labelKeys].some(matters)) return encoded;
    return encoded.rearranged({ nodes, hasOtherNames: splices > 0, labelKeys });
  }
}

/** What an encoded cluster has to track for this work. */
export function resourcesOf(queue: readonly Work[]): Set<string> {
  const shapes = new Set<Shape>();
  const resources = new Set<string>();
  // This runs once, before V8 has compiled it, and an iterator for each piece of work would be most of its time.
  const note = (pod: Pod): unknown => shapes.add(pod.shape);
  queue.forEach((work) => {
    work.pending.forEach(note);
    work.gang?.minResources?.forEach((_, resource) => resources.add(resource));
  });
  for (const { requests, gpuShare, claims } of shapes) {
    for (const resource of requests.keys()) resources.add(resource);
    if (gpuShare) resources.add(GPU_SHARES);
    for (const name of claims ? namesFor(claims) : []) resources.add(name);
  }
  return resources;
}

function differingKeys(a: Labels, b: Labels): string[] {
  return a === b ? [] : Object.keys({ ...a, ...b }).filter((key) => labelOf(a, key) !== labelOf(b, key));
}
