// A view's nodes in the numbers that boards and bounds are made of.
import type { EncodedCluster } from "../../kernel/encoded-cluster.js";
import { at, getOrCreate } from "../../model/collections.js";
import { entryOf, isPinned } from "../../model/pinning.js";
import type { Pod } from "../../model/pod.js";
import { pinnedAmount, type Shape, usageOf } from "../../model/shape.js";
import type { ClusterView } from "../../state/view.js";
import { kubeletOn } from "../../state/zone-use.js";
import { type Matching, ZoneResidents } from "../room/zone-credit.js";
import type { Demand } from "./board.js";

export interface Site {
  readonly pods: readonly Pod[];
  /** By resource. */
  readonly free: readonly number[];
}

/** For a node whose kubelet puts each container in one zone. */
export interface Zoning {
  /** By zone and resource; infinite for a resource that is not pinned. */
  readonly free: readonly (readonly number[])[];
  readonly zoneOf: ReadonlyMap<Pod, number>;
}

export type Measures = Omit<Demand, "allowed">;

export class Sites {
  readonly resources: readonly string[];
  /** Whether all that really fits also fits by these numbers, so that a bound on a board is a bound on the cluster. */
  isSound = true;
  private readonly sites: Site[];
  private readonly zonings = new Map<number, Zoning | null>();
  private readonly measures = new Map<Shape, Measures>();
  private readonly matchings = new Map<string, Matching>();

  constructor(
    private readonly view: ClusterView,
    readonly encoded: EncodedCluster,
    waiting: readonly Pod[],
  ) {
    const shapes = new Set(waiting.map(({ shape }) => shape));
    for (const { shape } of view.occupants) shapes.add(shape);
    this.resources = [...new Set([...shapes].flatMap((shape) => [...usageOf(shape).keys()]))].filter((resource) =>
      encoded.nodes.some(({ allocatable }) => allocatable.has(resource)),
    );
    this.sites = encoded.nodes.map(({ name, allocatable }) => {
      const [pods, free] = [[...view.occupants.podsOn(name)], this.resources.map((name) => allocatable.get(name) ?? 0)];
      for (const { shape } of pods) {
        const { resources, amounts } = this.measuresOf(shape);
        for (const resource of resources) free[resource] = at(free, resource) - at(amounts, resource);
      }
      return { pods, free };
    });
  }

  get all(): readonly Site[] {
    return this.sites;
  }

  measuresOf(shape: Shape): Measures {
    return this.measures.get(shape) ?? getOrCreate(this.measures, shape, () => this.measure(shape));
  }

  zoningOf(node: number): Zoning | undefined {
    return at(this.encoded.nodes, node).numa && (getOrCreate(this.zonings, node, () => this.zone(node)) ?? undefined);
  }

  private measure(shape: Shape): Measures {
    const usage = usageOf(shape);
    const amounts = this.resources.map((name) => usage.get(name) ?? 0);
    const running = shape.containers.filter(({ kind }) => kind !== "init");
    const pinsOf = (name: string): number[] => running.map((container) => pinnedAmount(shape, container, name) ?? 0);
    const pinning = running.filter((_, index) => this.resources.some((name) => at(pinsOf(name), index) > 0));
    // Containers may lie in different zones, and a share of memory or a claim may take less than it is counted for.
    const mayTakeLess = shape.gpuShare?.memoryMiB !== undefined || (shape.claims?.usage.size ?? 0) > 0;
    if (mayTakeLess || (pinning.length > 1 && this.hasZones())) this.isSound = false;
    return {
      amounts,
      pins: this.resources.map((name) => pinsOf(name).reduce((sum, amount) => sum + amount, 0)),
      resources: [...amounts.keys()].filter((resource) => at(amounts, resource) > 0),
    };
  }

  private hasZones(): boolean {
    return this.encoded.nodes.some(({ numa }) => numa?.policy === "single-numa-node");
  }

  private zone(node: number): Zoning | null {
    const { name, numa } = at(this.encoded.nodes, node);
    if (numa?.policy !== "single-numa-node") return null;
    const kubelet = kubeletOn(this.view, name);
    const residents = new ZoneResidents(numa, at(this.sites, node).pods, this.resources, kubelet, this.matchings);
    const zoneOf = residents.likelyZones();
    const free = numa.zones.map((zone) =>
      this.resources.map((name) => (isPinned(numa, name, kubelet) ? (entryOf(zone, name)?.available ?? 0) : Infinity)),
    );
    return zoneOf ? { free, zoneOf } : null;
  }
}
