// The one picture of a cluster that every decision is made on. It has one way in, `apply`.
import { isDeepStrictEqual } from "node:util";
import { Classes, namespaceKind } from "../formats/core/classes.js";
import { gpuSizesOf } from "../formats/core/gpu-share.js";
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import type { Context } from "../formats/gangs/format.js";
import type { Store } from "../formats/kind.js";
import { ADMISSION_KINDS, toMember } from "../formats/members.js";
import { Objects } from "../formats/objects.js";
import { readPlacement } from "../formats/placement-annotation.js";
import { Session } from "../kernel/session.js";
import { membersOf, type Gang } from "../model/gang.js";
import type { NumaLayout } from "../model/node.js";
import type { Work } from "../model/queue.js";
import type { Settings } from "../model/settings.js";
import { Warnings } from "../model/warnings.js";
import type { Change, Commitments, ObjectChange } from "./change.js";
import { closuresFor } from "./closures.js";
import { deviceTableOf } from "./devices/claimants.js";
import type { DeviceTable } from "./devices/table.js";
import { Exclusions } from "./exclusions.js";
import { Forecast } from "./forecast.js";
import { Holds, nodesOf, nominationOf } from "./holds.js";
import type { Ledger } from "./ledger/ledger.js";
import { NodeTable, resourcesOf } from "./nodes.js";
import { keyOf, Occupants } from "./occupants.js";
import { Queues } from "./queues/queues.js";
import { isWaiting } from "./waiting.js";

/** Told what follows from changes, once the view has taken them in. */
export interface Observer {
  object?(change: ObjectChange, before: unknown): void;
  /** The node's room has changed. With `freed`, waiting work may fit there now. */
  room?(node: string, freed: boolean): void;
  /** A pod is seen bound, or gone. */
  pod?(key: string, isBound: boolean): void;
  /** A kubelet has refused a pod that was bound to it. */
  refused?(pod: string, node: string): void;
  holds?(): void;
}

export interface ViewOptions {
  /** Without a clock, time stands still at the latest start, so that the same input always gives the same answer. */
  readonly clock?: () => number;
  /** For a view whose reports lag behind its pods. Without a ledger, they are taken to show every bound pod. */
  readonly ledger?: Ledger;
}

export class ClusterView {
  readonly occupants = new Occupants();
  readonly exclusions = new Exclusions();
  readonly holds: Holds;
  readonly nodes: NodeTable;
  readonly devices: DeviceTable;
  readonly queues: Queues;
  readonly observers = new Set<Observer>();
  /** By the id of a member. */
  readonly declaredGangs = new Map<string, Gang>();
  knowsOwners = false;
  forbiddenKinds: readonly string[] = [];
  private readonly store = new Objects();
  private readonly forecast = new Forecast();
  private readonly ledger: Ledger | undefined;
  private clock: (() => number) | undefined;
  /** For a copy of a live view. A new report for a node replaces its entry. */
  private chargedZones = new Map<string, NumaLayout>();
  /** Shared by the pods of one batch of changes. */
  private admission: Context | undefined;
  private gpuSizes = "";

  constructor(
    public settings: Settings,
    { clock, ledger }: ViewOptions = {},
  ) {
    this.clock = clock;
    this.ledger = ledger;
    this.queues = new Queues(this.store, this.occupants, settings.queues);
    this.holds = new Holds((node) => this.touch(node, true));
    this.devices = deviceTableOf(this, {
      touch: (nodes, freed) => {
        for (const node of nodes) this.touch(node, freed);
      },
      startAfresh: () => this.nodes.startAfresh(),
      reread: (pods) => this.reread([...pods].map(({ id }) => id)),
    });
    this.nodes = new NodeTable(this.store, {
      devices: this.devices,
      settings: () => this.settings,
      podsOn: (name) => this.occupants.podsOn(name),
      charged: (node) => {
        const numa = node.numa && this.chargedZones.get(node.name);
        return numa ? { ...node, numa } : (this.ledger?.charged(node) ?? node);
      },
    });
  }

  get objects(): Store {
    return this.store;
  }

  /** Whether the view follows a running cluster, or is a copy of one that does. */
  get isLive(): boolean {
    return this.ledger !== undefined || this.clock !== undefined;
  }

  now(): number {
    return this.clock ? this.clock() : this.occupants.latestStartMs;
  }

  apply(...changes: readonly Change[]): void {
    this.applyAll(changes);
  }

  applyAll(changes: Iterable<Change>): void {
    for (const change of changes) this.applyOne(change);
    this.admission = undefined;
  }

  /** A view of its own, for a what-if. It shares the objects and pods, which are never changed in place. */
  fork(settings = this.settings, options: ViewOptions = {}): ClusterView {
    const fork = new ClusterView(settings, options);
    fork.store.copyFrom(this.store);
    for (const occupant of this.occupants.all()) fork.occupants.set(occupant.key, occupant);
    fork.commit({ ...this.commitments(), loadReport: settings.loadReport });
    fork.clock = options.clock ?? fork.clock;
    return fork;
  }

  commitments(): Commitments {
    return {
      reserved: [...this.occupants.reserved.values()],
      holds: this.holds.all,
      exclusions: this.exclusions.records,
      zones: this.ledger?.chargedZones() ?? this.chargedZones,
      loadReport: this.settings.loadReport,
      queues: this.queues.records,
      nowMs: this.clock?.(),
      knowsOwners: this.knowsOwners,
      forbiddenKinds: this.forbiddenKinds,
    };
  }

  /** What the readers of pods and gangs need. */
  context(warnings = new Warnings()): Context {
    const { store, knowsOwners, forbiddenKinds } = this;
    return { store, warnings, classes: new Classes(store, warnings), facts: this.devices, knowsOwners, forbiddenKinds };
  }

  /** Questions to a kernel about this work, on the cluster as it is now. `avoided` nodes are closed to all of it. */
  session(queue: readonly Work[], warnings = new Warnings(), avoided: readonly string[] = []): Session {
    const encoded = this.nodes.encodedFor(resourcesOf(queue));
    this.forecast.update(encoded, this.occupants, queue);
    const surroundings = {
      bound: this.occupants,
      antiAffinity: this.occupants.antiAffinity,
      gangs: () => new Set(this.declaredGangs.values()),
      closedTo: closuresFor(this, queue, avoided),
      namespaces: this.store.all(namespaceKind),
    };
    return new Session(encoded, queue, surroundings, warnings);
  }

  private touch(node: string, freed: boolean): void {
    this.nodes.touch(node);
    for (const observer of this.observers) observer.room?.(node, freed);
  }

  private applyOne(change: Change): void {
    switch (change.type) {
      case "object":
        return this.objectChanged(change);
      case "objects":
        this.store.copyFrom(change.objects);
        this.queues.startAfresh();
        for (const pod of this.store.all(podKind).values()) this.podChanged(undefined, pod);
        return;
      case "occupy":
        this.occupants.set(change.occupant.key, change.occupant);
        return this.touch(change.occupant.node, false);
      case "vacate":
        return this.vacate(change.key);
      case "hold":
        if (change.hold.purpose === "seats") for (const node of nodesOf(change.hold)) this.touch(node, false);
        return this.changeHolds(() => this.holds.add(change.hold));
      case "end-holds":
        return this.changeHolds(() => this.holds.end(change.holds));
      case "veto":
        return this.exclusions.veto(change.pod, change.nodes, change.reason, change.untilMs);
      case "gangs":
        for (const gang of change.gangs) for (const { id } of membersOf(gang.root)) this.declaredGangs.set(id, gang);
        return;
      case "expect":
        this.queues.expect(change.queue);
        return this.forecast.expect(change.queue, change.gangs);
      case "load":
        return this.setLoad(change.report);
      case "queues":
        return this.queues.replace(change.records);
      case "commitments":
        return this.commit(change.commitments);
      case "settled":
        return this.touch(change.node, true);
      case "tick":
        this.ledger?.tick(this.now());
        this.queues.age(this.now());
        this.changeHolds(() => this.holds.tick(this.now()));
        for (const node of this.exclusions.tick(this.now())) this.touch(node, true);
    }
  }

  private objectChanged(change: ObjectChange): void {
    const { kind, id, value } = change;
    const before = this.store.put(kind, id, value);
    if (kind === podKind) this.podChanged(before as PodObject | undefined, value as PodObject | undefined);
    else if (isDeepStrictEqual(before, value)) return;
    else this.otherChanged(change, before);
    for (const observer of this.observers) observer.object?.(change, before);
  }

  private otherChanged(change: ObjectChange, before: unknown): void {
    const { kind, id, value } = change;
    this.admission = undefined;
    this.devices.objectChanged(change, before);
    this.queues.objectChanged(change, before);
    this.nodes.objectChanged(change, before);
    if (kind === zoneReportKind) {
      this.chargedZones.delete(id);
      this.exclusions.reportChanged(id);
      this.ledger?.reportChanged(id);
      this.touch(id, true);
    } else if (kind === nodeKind) {
      if (value === undefined) this.exclusions.reportChanged(id);
      this.touch(id, value !== undefined);
      if (this.occupants.sharersOfMemory.size > 0) this.followGpuSizes();
    } else if (this.occupants.hasUnstored && ADMISSION_KINDS.includes(kind)) {
      // No API server has filled these pods in, so their priority and requests follow these kinds.
      for (const pod of this.store.all(podKind).values()) if (pod.meta.uid === undefined) this.podChanged(pod, pod);
    }
  }

  /** What a share of memory counts for depends on the nodes, which may be seen after the pod. */
  private followGpuSizes(): void {
    const sizes = this.store.derived(nodeKind, gpuSizesOf).join();
    if (sizes === this.gpuSizes) return;
    this.gpuSizes = sizes;
    this.reread([...this.occupants.sharersOfMemory]);
  }

  /** For bound pods, when something that they were read with has changed. */
  private reread(ids: readonly string[]): void {
    for (const id of ids) {
      const pod = this.store.all(podKind).get(id);
      if (pod?.nodeName !== undefined) this.podChanged(pod, pod);
    }
  }

  private podChanged(before: PodObject | undefined, after: PodObject | undefined): void {
    const same = before && after && before.meta.uid === after.meta.uid ? before : undefined;
    if (before && !same) {
      this.podLeft(keyOf(before));
      this.exclusions.forget(before.meta.id);
    }
    if (before && !(same && after && isWaiting(after))) this.endHoldOf(before);
    if (!after) return;
    const { phase, nodeName, meta } = after;
    if (phase === "active" && nodeName !== undefined) return this.podBound(after, nodeName);
    if (after.nominatedNode !== same?.nominatedNode && isWaiting(after)) this.followNomination(after);
    if (!same && this.occupants.reserved.size === 0) return;
    const occupant = this.occupants.get(keyOf(after));
    // Pushed objects may have no UID, so one that is pending again can only be a new pod of that name.
    if (phase !== "active" || meta.terminating || (occupant && occupant.state !== "reserved"))
      this.podLeft(keyOf(after));
    if (phase !== "refused" || nodeName === undefined || !(occupant ?? same?.phase === "active")) return;
    const hasReport = this.nodes.reported(nodeName)?.numa !== undefined;
    this.exclusions.refuse(this.memberOf(after), nodeName, hasReport, this.now());
    for (const observer of this.observers) observer.refused?.(meta.id, nodeName);
  }

  /** A nomination is also how a hold outlives the leader that made it. */
  private followNomination(object: PodObject): void {
    const { nominatedNode: node, meta } = object;
    if (this.holds.ofPod(meta.id)?.isNomination) this.endHoldOf(object);
    if (node === undefined || this.holds.ofPod(meta.id) || this.occupants.get(keyOf(object))) return;
    this.changeHolds(() => this.holds.add(nominationOf(this.memberOf(object), node, this.clock?.() ?? 0)));
  }

  private endHoldOf({ meta }: PodObject): void {
    if (this.holds.ofPod(meta.id)) this.changeHolds(() => this.holds.drop(meta.id));
  }

  private changeHolds(change: () => void): void {
    const { version } = this.holds;
    change();
    if (this.holds.version !== version) for (const observer of this.observers) observer.holds?.();
  }

  private podBound(object: PodObject, node: string): void {
    const key = keyOf(object);
    let before = this.occupants.get(key);
    if (before && before.node !== node) before = void this.vacate(key);
    const { startedMs } = object;
    const state = startedMs === undefined && before?.state !== "started" ? "bound" : "started";
    const read = this.memberOf(object);
    // Until its claims are seen to be allocated, it has the devices that it was promised.
    const pod =
      read.shape.claims && !read.devices && before?.pod.devices ? { ...read, devices: before.pod.devices } : read;
    this.occupants.set(key, { key, pod, node, state });
    const isRecharged =
      state !== before?.state &&
      (this.ledger?.bound(
        node,
        key,
        pod,
        { startedMs, promised: !before && state === "bound" && wasPlaced(object) },
        this.now(),
      ) ??
        true);
    const isResized = before !== undefined && pod.shape !== before.pod.shape;
    if (isRecharged || isResized || !before || pod.references) this.touch(node, isResized);
    for (const observer of this.observers) observer.pod?.(key, true);
  }

  private podLeft(key: string): void {
    this.vacate(key);
    for (const observer of this.observers) observer.pod?.(key, false);
  }

  private vacate(key: string): void {
    const occupant = this.occupants.get(key);
    if (!occupant) return;
    const { node, pod, state } = occupant;
    this.occupants.set(key, undefined);
    this.declaredGangs.delete(pod.id);
    if (state === "reserved") this.ledger?.withdraw(node, key);
    else this.ledger?.left(node, key, pod, state === "started", this.now());
    this.touch(node, true);
  }

  private memberOf(object: PodObject): Member {
    return toMember(object, object.meta, 0, (this.admission ??= this.context()));
  }

  private setLoad(loadReport: Settings["loadReport"]): void {
    if (loadReport === this.settings.loadReport || isDeepStrictEqual(loadReport, this.settings.loadReport)) return;
    this.settings = { ...this.settings, loadReport };
    this.nodes.startAfresh();
  }

  private commit(commitments: Commitments): void {
    const { reserved, holds, exclusions, zones, loadReport, nowMs, knowsOwners, forbiddenKinds } = commitments;
    for (const { key } of [...this.occupants.reserved.values()]) this.vacate(key);
    for (const occupant of reserved) this.applyOne({ type: "occupy", occupant });
    this.holds.replace(holds);
    this.queues.replace(commitments.queues);
    this.exclusions.replace(exclusions);
    for (const node of new Set([...this.chargedZones.keys(), ...zones.keys()])) this.nodes.touch(node);
    this.chargedZones = new Map(zones);
    this.setLoad(loadReport);
    this.clock = nowMs === undefined ? undefined : () => nowMs;
    this.knowsOwners = knowsOwners;
    this.forbiddenKinds = forbiddenKinds;
  }
}

function wasPlaced({ annotations }: PodObject): boolean {
  return readPlacement(annotations) !== undefined;
}
