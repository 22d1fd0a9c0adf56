// A cluster on which placements take effect: pods start and stop, and the nodes' reports follow at once.
import { isPinned } from "../../kernel/encode/node.js";
import { Kernel } from "../../kernel/instance.js";
import { Forecast } from "../../state/forecast.js";
import { LiveScene } from "../../state/nodes.js";
import { Request, resourcesOf } from "../../kernel/session.js";
import type { Placement } from "../../model/results.js";
import type { Settings } from "../../model/settings.js";
import { type Population, populationOf } from "../../state/population.js";
import type { Member } from "../../formats/core/pod.js";
import { type Gang, mapGroups, membersOf } from "../../model/gang.js";
import type { Node, NumaLayout } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { GPU } from "../../model/quantity.js";
import type { Work } from "../../model/queue.js";
import { pinnedAmount, usageOf } from "../../model/shape.js";
import type { Snapshot } from "../../model/snapshot.js";
import { Occupants } from "../../state/occupants.js";

/** What a pod holds of a resource in a zone. */
type Charge = readonly [zone: number, resource: string, amount: number];

export function gpusOf({ shape }: Pod): number {
  return usageOf(shape).get(GPU) ?? 0;
}

export class World {
  readonly kernel = new Kernel();
  readonly nodes: Map<string, Node>;
  readonly gpus: number;
  allocatedGpus = 0;
  nowMs = 0;
  private readonly occupants = new Occupants();
  private readonly charges = new Map<string, readonly Charge[]>();
  /** By member, as it runs. */
  private readonly gangs = new Map<Pod, Gang>();
  private readonly forecast = new Forecast();
  private readonly scenes: LiveScene;
  private readonly population: Population;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly settings: Settings,
  ) {
    this.nodes = new Map(snapshot.nodes.map((node) => [node.name, node]));
    this.gpus = snapshot.nodes.reduce((sum, { allocatable }) => sum + (allocatable.get(GPU) ?? 0), 0);
    const podsOn = (name: string): Pod[] => this.podsOn(name);
    const layout = (): Pick<Snapshot, "nodes" | "topologies"> => snapshot;
    this.scenes = new LiveScene(
      { layout, current: (node) => this.nodes.get(node.name) ?? node, podsOn },
      () => settings,
    );
    this.population = {
      ...populationOf(snapshot),
      usedIn: (namespace) => this.occupants.usedIn(namespace),
      lowestPriority: () => this.occupants.lowestPriority,
      nowMs: () => this.nowMs,
      podsOn,
      gangOf: (pod) => this.gangs.get(pod),
      // The pods that were there from the start stay, since their zones are not known.
      isReserved: ({ id }) => !this.charges.has(id),
    };
    for (const pod of snapshot.bound) if (this.nodes.has(pod.nodeName ?? "")) this.occupy(pod);
  }

  podsOn(name: string): Pod[] {
    return this.occupants.on(name).map(({ pod }) => pod);
  }

  requestFor(queue: readonly Work[]): Request {
    const { occupants } = this;
    const scene = this.scenes.sceneFor(resourcesOf(queue));
    this.forecast.update(scene, occupants, queue);
    const surroundings = {
      bound: occupants,
      repulsions: occupants.repulsions,
      gangs: [],
      namespaces: this.snapshot.namespaces,
    };
    return new Request(scene, queue, surroundings, this.population);
  }

  /** `placements` are by pod id. Returns the pods as they run. */
  start({ pending, gang }: Work, placements: ReadonlyMap<string, Placement>): Pod[] {
    const running = new Map<Pod, Pod>();
    for (const pod of pending) {
      const placement = placements.get(pod.id);
      if (!placement) continue;
      const started = {
        ...pod,
        nodeName: placement.node,
        sharedGpu: placement.sharedGpu,
        startedMs: this.nowMs,
        zones: placement.numa && new Map(Object.entries(placement.numa)),
      };
      const charges = this.chargesOf(started);
      this.charges.set(pod.id, charges);
      this.adjust(placement.node, charges, -1);
      this.occupy(started);
      running.set(pod, started);
    }
    if (gang) {
      const root = mapGroups(gang.root, (group) => ({
        ...group,
        members: group.members.flatMap((pod) => running.get(pod) ?? []),
      }));
      const started = { ...gang, root };
      for (const pod of membersOf(root)) this.gangs.set(pod, started);
    }
    return [...running.values()];
  }

  stop(id: string): void {
    const occupant = this.occupants.get(id);
    if (!occupant) return;
    const { pod, node } = occupant;
    this.adjust(node, this.charges.get(id) ?? [], 1);
    this.charges.delete(id);
    this.occupants.set(id, undefined);
    this.allocatedGpus -= gpusOf(pod);
    this.scenes.touch(node);
    const gang = this.gangs.get(pod);
    this.gangs.delete(pod);
    if (!gang) return;
    // The members share this object, so all of them see the loss.
    Object.assign(gang, {
      root: mapGroups(gang.root, (group) => ({ ...group, members: group.members.filter((other) => other !== pod) })),
    });
  }

  private occupy(pod: Pod): void {
    const node = pod.nodeName ?? "";
    this.occupants.set(pod.id, { key: pod.id, pod: pod as Member, node, state: "started" });
    this.allocatedGpus += gpusOf(pod);
    this.scenes.touch(node);
  }

  /** From its own zones first, lowest first, and what they lack from the others. */
  private chargesOf({ shape, nodeName = "", zones }: Pod): Charge[] {
    const numa = this.nodes.get(nodeName)?.numa;
    const charges: Charge[] = [];
    for (const container of numa ? shape.containers.filter(({ kind }) => kind !== "init") : []) {
      const isOwn = (id: number): number => Number(zones?.get(container.name)?.includes(id) ?? false);
      for (const resource of container.requests.keys()) {
        let left = (numa && isPinned(numa, resource, this.settings) && pinnedAmount(shape, container, resource)) || 0;
        for (const { id, resources } of numa?.zones.toSorted((a, b) => isOwn(b.id) - isOwn(a.id)) ?? []) {
          const amount = Math.min(
            left,
            (resources.find(({ name }) => name === resource)?.available ?? 0) - sumOf(charges, id, resource),
          );
          if (amount > 0) charges.push([id, resource, amount]);
          left -= Math.max(0, amount);
        }
      }
    }
    return charges;
  }

  private adjust(name: string, charges: readonly Charge[], sign: 1 | -1): void {
    const node = this.nodes.get(name);
    if (!node?.numa || charges.length === 0) return;
    const zones: NumaLayout["zones"] = node.numa.zones.map((zone) => ({
      ...zone,
      resources: zone.resources.map((entry) => ({
        ...entry,
        available: entry.available + sign * sumOf(charges, zone.id, entry.name),
      })),
    }));
    this.nodes.set(name, { ...node, numa: { ...node.numa, zones } });
  }
}

function sumOf(charges: readonly Charge[], zone: number, resource: string): number {
  return charges.reduce((sum, charge) => sum + (charge[0] === zone && charge[1] === resource ? charge[2] : 0), 0);
}
