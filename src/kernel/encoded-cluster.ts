import type { DeviceSource } from "../model/claims.js";
import { at, getOrCreate } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import { Hierarchy } from "../model/hierarchy.js";
import { Levels } from "../model/levels.js";
import { filterRulesOf } from "../model/node-refusal.js";
import { type Node, placeOf } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import { GPU, MEMORY } from "../model/quantity.js";
import type { Shape } from "../model/shape.js";
import { sharedGpusOn } from "../model/shared-gpus.js";
import { MAX_NODES, NONE, Op } from "./codes.js";
import { DeviceEncoder } from "./encode/devices.js";
import { type Filter, Filters, rejudge } from "./encode/filters.js";
import { loadSumsOf, writeNodeLoad } from "./encode/load.js";
import { acceleratorOf, type Mix, mixOperands } from "./encode/mix.js";
import { writeNode } from "./encode/node.js";
import { writeSettings } from "./encode/settings.js";
import { demandsOf, resourceList, shapeOperands, writeCluster } from "./encode/shape.js";
import type { Task } from "./instance.js";
import { checkSettings, isLoadAware, needsMix, type Settings } from "../model/settings.js";
import { TapeWriter } from "./tape.js";

/** A shape as the kernel knows it. Shapes that differ only in names share an id. */
export interface KnownShape {
  readonly id: number;
  readonly filter: Filter;
  /** The resource behind each of the kernel's demands. */
  readonly demands: readonly string[];
}

/** Which nodes share a domain, for the rules about other pods. */
export interface DomainMap {
  readonly id: number;
  readonly size: number;
  readonly domains: Int32Array;
}

/** Named among the resources of an encoded cluster in which pods may ask for a part of a GPU. No resource has such a name. */
export const GPU_SHARES = " shares";

/** How the nodes differ from those of the cluster before, apart from their room. */
export interface Rearrangement {
  /** In order of name. */
  readonly nodes: Node[];
  readonly hasOtherNames: boolean;
  /** The labels that have changed on nodes that stay. */
  readonly labelKeys: ReadonlySet<string>;
}

type Topologies = (nodes: readonly Node[]) => readonly (readonly string[])[];

/** A search by name takes about as long as putting this many names in a table. */
const LOOKUPS_PER_TABLE = 16;

/** With more filters, judging every node anew for those that are used again is quicker. */
const MAX_REJUDGED = 256;

let logsMade = 0;

/**
 * A cluster as kernels see it: a log that begins with the nodes and grows by a definition or a changed node at a time.
 * A worker remembers how far it has read, so each call costs it only what is new.
 */
export class EncodedCluster {
  /** The work that the strategy has been told to expect. */
  mix: Mix | undefined;
  /** Some map of domains leaves out nodes by their taints or by a pod's node affinity. */
  hasFilteredDomains = false;
  private nodeIndexes: Map<string, number> | undefined;
  private lookups = 0;
  private judged: Filters | undefined;
  private arranged: Levels | undefined;
  private readonly shapes = new WeakMap<Shape, KnownShape>();
  private readonly shapeIds = new Map<string, number>();
  private readonly knownFilters = new Map<string, Filter & { id: number }>();
  private hierarchies = new Map<string, { id: number; hierarchy: Hierarchy }>();
  private readonly domainMaps = new Map<string, DomainMap & { keys: readonly string[] }>();
  private footprints = new WeakMap<Shape, number[]>();
  private loadSums = new WeakMap<Shape, number[]>();
  /** The resources, with `GPU_SHARES` and the names for claims if pods may ask for those. */
  readonly tracked: readonly string[];
  readonly resources: readonly string[];
  readonly accelerator: string;
  readonly devices: DeviceEncoder;
  private readonly hasShares: boolean;

  private constructor(
    /** In order of name, which makes the lowest index the winner of a tie. */
    readonly nodes: Node[],
    private readonly topologies: Topologies,
    readonly settings: Settings,
    columns: Pick<EncodedCluster, "tracked" | "resources" | "accelerator" | "devices">,
    private log: TapeWriter,
    /** Undefined once another cluster has taken over the log. */
    private logId: number | undefined,
  ) {
    if (nodes.length > MAX_NODES)
      throw new InputError(`the cluster has ${nodes.length} nodes; the limit is ${MAX_NODES}`);
    ({
      tracked: this.tracked,
      resources: this.resources,
      accelerator: this.accelerator,
      devices: this.devices,
    } = columns);
    this.hasShares = this.tracked.includes(GPU_SHARES);
  }

  /** `nodes` are in order of name. Only the `wanted` resources, which pending work asks for, are tracked. */
  static of(
    nodes: Node[],
    topologies: Topologies,
    wanted: Iterable<string>,
    settings: Settings,
    source: DeviceSource,
  ): EncodedCluster {
    checkSettings(settings);
    const names = new Set(wanted);
    const others = [...names].filter((name) => name.startsWith(" ") && names.delete(name));
    const hasShares = others.includes(GPU_SHARES);
    const accelerator = needsMix(settings) && !hasShares ? acceleratorOf(nodes) : GPU;
    if (needsMix(settings)) names.add(accelerator);
    if (needsMix(settings) || isLoadAware(settings)) names.add(MEMORY);
    const resources = resourceList(names);
    const devices = new DeviceEncoder(others, resources, source);
    const columns = { resources, accelerator, devices, tracked: [...resources, ...others] };
    const encoded = new EncodedCluster(nodes, topologies, settings, columns, new TapeWriter(), ++logsMade);
    // Enough for nodes of two zones, which spares copying the log as it grows.
    encoded.log.reserve(nodes.length * (12 + 9 * resources.length));
    writeCluster(encoded.log, nodes.length, resources, accelerator);
    writeSettings(encoded.log, settings, resources);
    return encoded;
  }

  get filters(): Filters {
    return (this.judged ??= new Filters(this.nodes));
  }

  get levels(): Levels {
    return (this.arranged ??= new Levels(this.nodes, this.topologies(this.nodes)));
  }

  /** Whether a level or a domain would be different if nodes had other values of this label. */
  dependsOn(key: string): boolean {
    return (
      (this.arranged?.hasRead(key) ?? false) ||
      [...this.domainMaps.values()].some(({ keys }) => keys.includes(key)) ||
      [...this.hierarchies.values()].some(({ hierarchy }) => hierarchy.keys.includes(key))
    );
  }

  /** For a node with other taints, conditions or labels. False if that bears on more than the filters' verdicts on it. */
  rejudge(index: number, before: Node, after: Node): boolean {
    const filters = [...this.knownFilters.values()];
    const isPreferential = [before, after].some(({ taints }) =>
      taints.some(({ effect }) => effect === "PreferNoSchedule"),
    );
    if (isPreferential || filters.length > MAX_REJUDGED || this.hasFilteredDomains) return false;
    if (before.labels !== after.labels && filters.some(({ rules }) => rules.preferred.length > 0)) return false;
    this.judged = undefined;
    for (const filter of filters) {
      const wasAllowed = filter.allowed.has(index);
      if (rejudge(filter, index, before, after) !== wasAllowed)
        this.log.put(Op.Allow).put(filter.id).put(index).flag(!wasAllowed);
    }
    return true;
  }

  /**
   * The cluster that goes on with this log. Kernels keep the nodes that they have, and definitions are made again as
   * they are needed. Answers that are under way can still be read with this one, since its numbering stays.
   */
  rearranged({ nodes, hasOtherNames, labelKeys }: Rearrangement): EncodedCluster {
    const next = new EncodedCluster(nodes, this.topologies, this.settings, this, this.log, this.logId);
    [next.footprints, next.loadSums] = [this.footprints, this.loadSums];
    [this.log, this.logId] = [new TapeWriter(), undefined];
    if (hasOtherNames) {
      next.log.put(Op.Renumber).put(nodes.length).all(formerIndexes(this.nodes, nodes));
    } else {
      next.log.put(Op.Forget);
      next.nodeIndexes = this.nodeIndexes;
      const isStale = [...this.hierarchies.values()].some(({ hierarchy }) =>
        hierarchy.keys.some((key) => labelKeys.has(key)),
      );
      if (!isStale) next.hierarchies = new Map(this.hierarchies);
    }
    return next;
  }

  /** The log's length in numbers. A long-lived encoded cluster is replaced once this has grown far beyond the cluster's own size. */
  get logLength(): number {
    return this.log.length;
  }

  indexOf(nodeName: string | undefined): number | undefined {
    if (nodeName === undefined) return undefined;
    // A few lookups after a renumbering are not worth a table of every name.
    if (!this.nodeIndexes && ++this.lookups < this.nodes.length / LOOKUPS_PER_TABLE) {
      const index = placeOf(this.nodes, nodeName);
      return this.nodes[index]?.name === nodeName ? index : undefined;
    }
    return (this.nodeIndexes ??= new Map(this.nodes.map(({ name }, index) => [name, index]))).get(nodeName);
  }

  /** Every node has to be described before any work. A change of its labels or taints may need `rearranged` first. */
  describeNode(index: number, node: Node, pods: readonly Pod[]): void {
    const used = this.resources.map(() => 0);
    for (const { shape } of pods) {
      const footprint = this.footprintOf(shape);
      for (let resource = 0; resource < used.length; resource++)
        used[resource] = (used[resource] ?? 0) + (footprint[resource] ?? 0);
    }
    this.nodes[index] = node;
    const hasShares = this.hasShares || pods.some(({ shape }) => shape.gpuShare);
    const gpu = hasShares && this.accelerator === GPU ? this.resources.indexOf(GPU) : NONE;
    const free = gpu === NONE ? undefined : sharedGpusOn(node, pods).free;
    if (free) used[gpu] = at(used, gpu) + free.filter((left) => left !== undefined).length;
    writeNode(this.log, index, node, { used, pods, shares: free }, this.resources, this.settings);
    this.devices.describeNode(this.log, index, node.name);
    if (!isLoadAware(this.settings)) return;
    const sumsOf = (shape: Shape): number[] => this.loadSumsOf(shape);
    writeNodeLoad(this.log, index, node, pods, { report: this.settings.loadReport, resources: this.resources, sumsOf });
  }

  /** Tells a strategy that looks ahead to expect more work like this. */
  learn(mix: Mix): void {
    const operands = mixOperands(this, (this.mix = mix));
    this.log.put(Op.Mix).all(operands);
  }

  /** The shape's requests, in the order of `resources`. */
  footprintOf(shape: Shape): readonly number[] {
    let amounts = this.footprints.get(shape);
    if (!amounts) this.footprints.set(shape, (amounts = this.resources.map((name) => shape.requests.get(name) ?? 0)));
    return amounts;
  }

  shapeOf(shape: Shape): KnownShape {
    return this.shapes.get(shape) ?? this.defineShape(shape);
  }

  hierarchyOf(keys: readonly string[]): { id: number; hierarchy: Hierarchy } {
    return getOrCreate(this.hierarchies, keys.join("\n"), () => {
      const hierarchy = new Hierarchy(keys, this.nodes);
      const { domains, order, parents, levelStarts, hostLevel } = hierarchy;
      const id = this.hierarchies.size;
      this.log
        .put(Op.Hierarchy)
        .put(id)
        .put(hostLevel)
        .all(levelStarts)
        .put(domains.length + order.length);
      this.log
        .all(domains.map(({ parent }) => parent))
        .all(order.map((node) => at(parents, node)))
        .all(order);
      for (const { value } of domains) this.log.flag(value !== undefined);
      return { id, hierarchy };
    });
  }

  /** `valueOf` gives a node's domain by its labels of these `keys`, and is asked only the first time that `name` is used. */
  domainMapOf(
    name: string,
    keys: readonly string[],
    valueOf: (node: Node, index: number) => string | undefined,
  ): DomainMap {
    return getOrCreate(this.domainMaps, name, () => {
      const ids = new Map<string, number>();
      const domains = Int32Array.from(this.nodes, (node, index) => {
        const value = valueOf(node, index);
        return value === undefined ? NONE : getOrCreate(ids, value, () => ids.size);
      });
      const perNode = domains.filter((domain) => domain !== NONE).length === ids.size;
      const id = this.domainMaps.size;
      this.log.put(Op.DomainMap).put(id).put(ids.size).flag(perNode).all(domains);
      return { id, size: ids.size, domains, keys };
    });
  }

  /** Ends the work by taking back what it placed. */
  task(work: TapeWriter, progress?: Int32Array): Task {
    if (this.logId === undefined) throw new RangeError("the nodes have been rearranged since the question was put");
    return { logId: this.logId, log: this.log.view(), work: work.put(Op.Revert).view(), progress };
  }

  private loadSumsOf(shape: Shape): number[] {
    return getOrCreate(this.loadSums, shape, () => loadSumsOf(shape, this.settings.loadScoring));
  }

  private defineShape(shape: Shape): KnownShape {
    const filter = this.filterOf(shape);
    const demands = demandsOf(shape);
    const operands = [
      filter.id,
      ...shapeOperands(shape, this.resources),
      ...this.devices.shapeOperands(this.log, shape.claims),
    ];
    const sums = isLoadAware(this.settings) ? this.loadSumsOf(shape) : [];
    const id = getOrCreate(this.shapeIds, [operands, sums].join(), () => {
      this.log.put(Op.Shape).put(this.shapeIds.size).all(operands);
      if (sums.length > 0) this.log.put(Op.ShapeLoad).put(this.shapeIds.size).all(sums);
      return this.shapeIds.size;
    });
    const known = { id, filter, demands };
    this.shapes.set(shape, known);
    return known;
  }

  filterOf(shape: Shape): Filter & { id: number } {
    const nodeRules = filterRulesOf(shape);
    return getOrCreate(this.knownFilters, JSON.stringify(nodeRules), () => {
      const filter = { ...this.filters.judge(nodeRules), id: this.knownFilters.size };
      this.log
        .put(Op.Filter)
        .put(filter.id)
        .all(filter.allowed.words)
        .flag(filter.penalties !== undefined)
        .all(filter.penalties ?? []);
      return filter;
    });
  }
}

/** For each node, its index among the nodes before, or NONE. Both lists are in order of name. */
function formerIndexes(before: readonly Node[], after: readonly Node[]): number[] {
  let next = 0;
  return after.map(({ name }) => {
    while (next < before.length && before[next]?.name !== name && at(before, next).name < name) next++;
    return before[next]?.name === name ? next++ : NONE;
  });
}
