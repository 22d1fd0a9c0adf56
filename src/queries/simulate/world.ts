// A cluster on which placements take effect: pods start and stop, and the nodes' reports follow at once.
import type { Member } from "../../formats/core/pod.js";
import { Kernel } from "../../kernel/instance.js";
import { mapGroups } from "../../model/gang.js";
import { isPending, type Pod } from "../../model/pod.js";
import { GPU } from "../../model/quantity.js";
import type { Work } from "../../model/queue.js";
import type { Placement, PlaceResult } from "../../model/results.js";
import type { Settings } from "../../model/settings.js";
import { usageOf } from "../../model/shape.js";
import { sharedGpusIn } from "../../model/shared-gpus.js";
import { Cycle } from "../../scheduler/cycle.js";
import type { Occupant } from "../../state/occupants.js";
import type { ClusterView } from "../../state/view.js";
import { type Charge, chargesOf, reportWith, zonesOf } from "../../state/zone-use.js";
import { placeQueue } from "../place.js";

export function gpusOf({ shape }: Pod): number {
  return usageOf(shape).get(GPU) ?? 0;
}

export class World {
  readonly view: ClusterView;
  readonly kernel = new Kernel();
  readonly gpus: number;
  allocatedGpus = 0;
  /** Some node's pods ask for more GPUs than it has, so the totals say nothing of the others. */
  private readonly isOverfull: boolean;
  nowMs = 0;
  /** By pod id. */
  private readonly occupants = new Map<string, Occupant>();
  /** By the id of a pod that has been started here. */
  private readonly charges = new Map<string, readonly Charge[]>();

  constructor(start: ClusterView, settings: Settings = start.settings) {
    this.view = start.fork(settings, { clock: () => this.nowMs });
    this.gpus = this.view.nodes.all().reduce((sum, { allocatable }) => sum + (allocatable.get(GPU) ?? 0), 0);
    for (const occupant of this.view.occupants.all()) if (this.view.nodes.reported(occupant.node)) this.count(occupant);
    const usedOn = (name: string): number =>
      this.view.occupants.podsOn(name).reduce((sum, pod) => sum + gpusOf(pod), 0);
    this.isOverfull = this.view.nodes.all().some(({ name, allocatable }) => usedOn(name) > (allocatable.get(GPU) ?? 0));
  }

  /** No work that asks for more can start. What a claim or a share of memory counts for is only an estimate. */
  get mostFreeGpus(): number {
    const { claimants, sharersOfMemory } = this.view.occupants;
    return claimants.size + sharersOfMemory.size > 0 || this.isOverfull ? Infinity : this.gpus - this.allocatedGpus;
  }

  /** Where the work would go now. */
  place(work: Work): Promise<PlaceResult> {
    return placeQueue(this.view, [work], this.kernel);
  }

  /** The pods that were there from the start are never victims, since their zones are not known. */
  victimsFor(work: Work): readonly Pod[] | undefined {
    const spares = ({ id }: Pod): boolean => !this.charges.has(id);
    return new Cycle(this.view, [work], { kernel: this.kernel, spares }).evictFor(work)?.victims;
  }

  /** `placements` are by pod id. Returns the pods as they run. */
  start(work: Work, placements: ReadonlyMap<string, Placement>): Pod[] {
    const [{ pending, gang }, { view }] = [work, this];
    const running = new Map<Pod, Pod>();
    for (const pod of pending) {
      const placement = placements.get(pod.id);
      if (!placement) continue;
      const [{ node, numa }, sharedGpus] = [placement, sharedGpusIn(placement)];
      const zones = numa && new Map(Object.entries(numa));
      const started = {
        ...(pod as Member),
        nodeName: node,
        sharedGpus,
        devices: placement.devices,
        startedMs: this.nowMs,
        zones,
      };
      const [charges, occupant] = [
        chargesOf(view, started),
        { key: pod.id, pod: started, node, state: "started" } as const,
      ];
      this.charges.set(pod.id, charges);
      this.adjust(node, charges, -1);
      view.apply({ type: "occupy", occupant });
      this.count(occupant);
      running.set(pod, started);
    }
    if (running.size > 0) view.apply({ type: "end-holds", holds: view.holds.of(work) });
    if (gang && running.size > 0) {
      const root = mapGroups(gang.root, (group) => ({
        ...group,
        members: group.members.flatMap((pod) => (isPending(pod) ? (running.get(pod) ?? []) : pod)),
      }));
      view.apply({ type: "gangs", gangs: [{ ...gang, root }] });
    }
    return [...running.values()];
  }

  stop(id: string): void {
    const occupant = this.occupants.get(id);
    if (!occupant) return;
    this.adjust(occupant.node, this.charges.get(id) ?? [], 1);
    this.charges.delete(id);
    this.occupants.delete(id);
    this.allocatedGpus -= gpusOf(occupant.pod);
    this.view.apply({ type: "vacate", key: occupant.key });
  }

  private count(occupant: Occupant): void {
    this.occupants.set(occupant.pod.id, occupant);
    this.allocatedGpus += gpusOf(occupant.pod);
  }

  private adjust(name: string, charges: readonly Charge[], sign: 1 | -1): void {
    const numa = charges.length > 0 ? zonesOf(this.view, name) : undefined;
    if (numa) this.view.apply(reportWith(name, numa, charges, sign));
  }
}
