import { at, compareText, getOrCreate } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import type { Gang } from "../model/gang.js";
import { Hierarchy } from "../model/hierarchy.js";
import { Levels } from "../model/levels.js";
import type { Node } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import { GPU, MEMORY } from "../model/quantity.js";
import type { Shape } from "../model/shape.js";
import { sharedGpusOn } from "../model/shared-gpus.js";
import { MAX_NODES, NONE, Op } from "./codes.js";
import { type Filter, Filters } from "./encode/filters.js";
import { loadOperands, loadSumsOf, writeNodeLoad } from "./encode/load.js";
import { acceleratorOf, mixOperands } from "./encode/mix.js";
import { writeNode } from "./encode/node.js";
import { demandsOf, resourceList, shapeOperands, writeCluster } from "./encode/shape.js";
import type { Task } from "./instance.js";
import {
  checkSettings,
  DEFAULT_SEARCH_BUDGET,
  DEFAULT_STRATEGY,
  isLoadAware,
  needsMix,
  type Settings,
  STRATEGIES,
} from "../model/settings.js";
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

/** Named among the resources of a scene in which pods may ask for a part of a GPU. No resource has such a name. */
export const GPU_SHARES = " shares";

let scenesMade = 0;

/**
 * A cluster as kernels see it: a log that begins with the nodes and grows by a definition or a changed node at a time.
 * A worker remembers how far it has read, so each call costs it only what is new.
 */
export class EncodedCluster {
  /** In order of name, which makes the lowest index the winner of a tie. */
  readonly nodes: Node[];
  readonly resources: readonly string[];
  /** Those, and `GPU_SHARES` if pods may ask for them. */
  readonly tracked: readonly string[];
  readonly accelerator: string;
  readonly levels: Levels;
  readonly filters: Filters;
  private readonly id = ++scenesMade;
  private readonly log = new TapeWriter();
  private readonly nodeIndexes = new Map<string, number>();
  private readonly shapes = new WeakMap<Shape, KnownShape>();
  private readonly shapeIds = new Map<string, number>();
  private readonly knownFilters = new Map<string, Filter & { id: number }>();
  private readonly hierarchies = new Map<string, { id: number; hierarchy: Hierarchy }>();
  private readonly domainMaps = new Map<string, DomainMap>();
  private readonly footprints = new WeakMap<Shape, number[]>();
  private readonly loadSums = new WeakMap<Shape, number[]>();

  /** `resources` are those that pending work asks for. No others are tracked. */
  constructor(
    nodes: readonly Node[],
    topologies: readonly (readonly string[])[],
    resources: Iterable<string>,
    readonly settings: Settings,
  ) {
    checkSettings(settings);
    if (nodes.length > MAX_NODES)
      throw new InputError(`the cluster has ${nodes.length} nodes; the limit is ${MAX_NODES}`);
    this.nodes = nodes.toSorted((a, b) => compareText(a.name, b.name));
    this.nodes.forEach(({ name }, index) => this.nodeIndexes.set(name, index));
    const wanted = new Set(resources);
    const hasShares = wanted.delete(GPU_SHARES);
    this.accelerator = needsMix(settings) && !hasShares ? acceleratorOf(nodes) : GPU;
    if (needsMix(settings)) wanted.add(this.accelerator);
    if (needsMix(settings) || isLoadAware(settings)) wanted.add(MEMORY);
    this.resources = resourceList(wanted);
    this.tracked = hasShares ? [...this.resources, GPU_SHARES] : this.resources;
    this.levels = new Levels(this.nodes, topologies);
    this.filters = new Filters(this.nodes);

    const { strategy = DEFAULT_STRATEGY, searchBudget = DEFAULT_SEARCH_BUDGET, weights = {} } = settings;
    // Enough for nodes of two zones, which spares copying the log as it grows.
    this.log.reserve(nodes.length * (12 + 9 * this.resources.length));
    writeCluster(this.log, nodes.length, this.resources, this.accelerator);
    this.log.put(Op.Settings).put(STRATEGIES[strategy]).put(searchBudget);
    this.log.all(this.resources.map((resource) => (Object.hasOwn(weights, resource) ? (weights[resource] ?? 1) : 1)));
    this.log.all(loadOperands(settings.loadScoring));
  }

  /** In numbers. A long-lived scene is replaced once this has grown far beyond the cluster's own size. */
  get logLength(): number {
    return this.log.length;
  }

  indexOf(nodeName: string | undefined): number | undefined {
    return nodeName === undefined ? undefined : this.nodeIndexes.get(nodeName);
  }

  /** Every node has to be described before any work. Its labels and taints must be those that the scene began with. */
  describeNode(index: number, node: Node, pods: readonly Pod[]): void {
    const used = this.resources.map(() => 0);
    for (const { shape } of pods) {
      const footprint = this.footprintOf(shape);
      for (let resource = 0; resource < used.length; resource++)
        used[resource] = (used[resource] ?? 0) + (footprint[resource] ?? 0);
    }
    this.nodes[index] = node;
    const hasShares = this.tracked !== this.resources || pods.some(({ shape }) => shape.gpuShare);
    const gpu = hasShares && this.accelerator === GPU ? this.resources.indexOf(GPU) : NONE;
    const free = gpu === NONE ? undefined : sharedGpusOn(node, pods).free;
    if (free) used[gpu] = at(used, gpu) + free.filter((left) => left !== undefined).length;
    writeNode(this.log, index, node, { used, pods, shares: free }, this.resources, this.settings);
    if (!isLoadAware(this.settings)) return;
    const sumsOf = (shape: Shape): number[] => this.loadSumsOf(shape);
    writeNodeLoad(this.log, index, node, pods, { report: this.settings.loadReport, resources: this.resources, sumsOf });
  }

  /** Tells a strategy that looks ahead to expect more work like this. */
  learn(pods: Iterable<Pod>, gangs: Iterable<Gang>): void {
    const operands = mixOperands(this, pods, this.settings.strategy === "least-fragmentation" ? gangs : []);
    this.log.put(Op.Mix).all(operands);
  }

  /** Its requests, in the order of `resources`. */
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

  /** `valueOf` gives the domain of the node at an index, and is asked only the first time that `name` is used. */
  domainMapOf(name: string, valueOf: (node: Node, index: number) => string | undefined): DomainMap {
    return getOrCreate(this.domainMaps, name, () => {
      const ids = new Map<string, number>();
      const domains = Int32Array.from(this.nodes, (node, index) => {
        const value = valueOf(node, index);
        return value === undefined ? NONE : getOrCreate(ids, value, () => ids.size);
      });
      const perNode = domains.filter((domain) => domain !== NONE).length === ids.size;
      const id = this.domainMaps.size;
      this.log.put(Op.DomainMap).put(id).put(ids.size).flag(perNode).all(domains);
      return { id, size: ids.size, domains };
    });
  }

  /** Ends the work by taking back what it placed. */
  task(work: TapeWriter, progress?: Int32Array): Task {
    return { sceneId: this.id, log: this.log.view(), work: work.put(Op.Revert).view(), progress };
  }

  private loadSumsOf(shape: Shape): number[] {
    return getOrCreate(this.loadSums, shape, () => loadSumsOf(shape, this.settings.loadScoring));
  }

  private defineShape(shape: Shape): KnownShape {
    const filter = this.filterOf(shape);
    const demands = demandsOf(shape);
    const operands = [filter.id, ...shapeOperands(shape, this.resources)];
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

  filterOf({ nodeRules }: Shape): Filter & { id: number } {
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
