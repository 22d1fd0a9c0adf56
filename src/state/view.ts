// The service's model of its cluster: objects, changed one at a time, and what follows from each change.
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { Bars } from "./exclusions.js";
import { Ledger } from "./ledger/ledger.js";
import { LiveScene } from "./nodes.js";
import type { Settings } from "../model/settings.js";
import { Classes } from "../formats/core/classes.js";
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import { podKind, type PodObject } from "../formats/core/pod.js";
import type { Context } from "../formats/gangs/format.js";
import { gangKeyOf } from "../formats/grouping.js";
import type { Kind } from "../formats/kind.js";
import { GANG_KINDS } from "../formats/kinds.js";
import { toMember } from "../formats/members.js";
import { Objects } from "../formats/objects.js";
import { readPlacement } from "../formats/placement-annotation.js";
import { topologiesOf } from "../formats/snapshot.js";
import { hyperNodeKind, labelByHyperNodes } from "../formats/topology/hyper-nodes.js";
import { topologyKinds } from "../formats/topology/levels.js";
import { isLostOnItsPods, liveJobKind } from "../formats/workloads/job.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import { InputError } from "../model/errors.js";
import type { LoadReport } from "../model/load.js";
import type { Node, NumaLayout } from "../model/node.js";
import { mayPin } from "../model/shape.js";
import { Warnings } from "../model/warnings.js";
import { AlignedResources } from "../server/aligned-resources.js";
import { Changes } from "../server/changes.js";
import type { StarvationSettings } from "../server/contention.js";
import { Holds } from "./holds.js";
import { keyOf, type Occupant, Occupants } from "./occupants.js";
import { isWaiting, Waiting } from "./waiting.js";

export interface ClusterSettings extends Settings {
  readonly levels?: readonly string[] | undefined;
  readonly settleMs: number;
  /** False keeps clients from being told to evict. */
  readonly preemption?: boolean | undefined;
  readonly starvation?: StarvationSettings | undefined;
}

export class Cluster {
  readonly objects = new Objects();
  readonly occupants = new Occupants();
  readonly waiting = new Waiting();
  readonly alignedResources: AlignedResources;
  readonly changes = new Changes();
  readonly bars = new Bars();
  readonly holds: Holds;
  readonly ledger: Ledger;
  readonly scenes: LiveScene;
  knowsOwners = false;
  /** Told when a pod is seen bound, or gone. */
  onPod: (key: string, isBound: boolean) => void = () => {};
  /** By object: a node whose room is unknown because that object could not be read. */
  private readonly unreadable = new Map<string, string>();

  constructor(
    public settings: ClusterSettings,
    private readonly log: Logger,
    readonly now: () => number = Date.now,
  ) {
    this.alignedResources = new AlignedResources(settings);
    this.holds = new Holds(this.changes, now);
    const startedOn = (name: string): Occupant["pod"][] =>
      this.occupants.on(name).flatMap(({ pod, state }) => (state === "started" ? pod : []));
    this.ledger = new Ledger(
      { reported: (name) => this.reported(name), startedOn, settled: (name) => this.touch(name, true) },
      settings,
      settings.settleMs,
    );
    this.scenes = new LiveScene(
      {
        layout: () => this.layout(),
        current: (node) => {
          const { allocatable, numa } = this.reported(node.name) ?? node;
          return this.ledger.charged({ ...node, allocatable, numa });
        },
        podsOn: (name) => this.occupants.on(name).map(({ pod }) => pod),
      },
      () => this.settings,
    );
  }

  setLoad(loadReport: LoadReport | undefined): void {
    if (loadReport === this.settings.loadReport) return;
    this.settings = { ...this.settings, loadReport };
    this.scenes.invalidate();
  }

  context(warnings = new Warnings()): Context {
    return {
      store: this.objects,
      warnings,
      classes: new Classes(this.objects, warnings),
      knowsOwners: this.knowsOwners,
    };
  }

  /** Undefined deletes. */
  put<T>(kind: Kind<T>, id: string, value: T | undefined): void {
    if (this.unreadable.size > 0 && this.unreadable.delete(`${kind.name} ${id}`)) this.reshape();
    const before = this.objects.put(kind, id, value);
    const changed: Kind<unknown> = kind;
    if (changed === podKind) return this.podChanged(before as PodObject | undefined, value as PodObject | undefined);
    if (changed === nodeKind) return this.nodeChanged(id, before as Node | undefined, value as Node | undefined);
    if (changed === hyperNodeKind) return this.reshape();
    if (LIVE_OWNER_KINDS.some((owner) => owner === changed))
      return this.ownerChanged(id, changed === liveJobKind && !before);
    if (isDeepStrictEqual(before, value)) return;
    if (changed === zoneReportKind)
      this.reportChanged(id, before as NumaLayout | undefined, value as NumaLayout | undefined);
    else if (GANG_KINDS.includes(changed)) this.changes.announce("groups", id);
    else if (topologyKinds.some((topology) => topology === changed)) this.reshape();
    else this.changes.announce();
  }

  /** The node takes nothing more until the object is mended or gone. */
  distrust(node: string, kind: Kind<unknown>, id: string): void {
    this.unreadable.set(`${kind.name} ${id}`, node);
    this.scenes.touch(node);
    this.reshape();
  }

  /** For a reservation. Its zones are promised separately, by the ledger. */
  occupy(occupant: Occupant): void {
    this.occupants.set(occupant.key, occupant);
    this.touch(occupant.node, false);
  }

  vacate(key: string): void {
    const occupant = this.occupants.get(key);
    if (!occupant) return;
    this.occupants.set(key, undefined);
    if (occupant.state === "reserved") this.ledger.withdraw(occupant.node, key);
    else this.ledger.left(occupant.node, key, occupant.pod, occupant.state === "started", this.now());
    this.touch(occupant.node, true);
  }

  tick(): void {
    this.ledger.tick(this.now());
    this.holds.tick();
    for (const node of this.bars.tick(this.now())) this.changes.announce("nodes", node);
  }

  reported(name: string): Node | undefined {
    const [node, numa] = [this.objects.all(nodeKind).get(name), this.objects.all(zoneReportKind).get(name)];
    return node && numa && numa.zones.length > 0 ? { ...node, numa } : node;
  }

  private touch(node: string, freed: boolean): void {
    this.scenes.touch(node);
    if (freed) this.changes.announce("nodes", node);
  }

  private reshape(): void {
    this.scenes.invalidate();
    this.changes.announce();
  }

  /** A Job's status changes with each of its pods, so only one that has pods waiting is news. */
  private ownerChanged(id: string, isNewJob: boolean): void {
    const job = this.objects.all(liveJobKind).get(id);
    if (isNewJob && job && isLostOnItsPods(job))
      this.log.warn({ job: id }, "a Job's topology is ignored: without the webhook, annotate its pod template instead");
    if (!job || this.waiting.hasCircle(id)) return this.changes.announce("groups", id);
    const { owner, namespace } = job.meta;
    if (owner?.kind === "JobSet") this.changes.announce("groups", `${namespace}/${owner.name}`);
  }

  private nodeChanged(name: string, before: Node | undefined, after: Node | undefined): void {
    if (isDeepStrictEqual(before, after)) return;
    if (!before || !after || !isDeepStrictEqual({ ...before, allocatable: after.allocatable }, after))
      this.scenes.invalidate();
    if (!after) this.bars.reportChanged(name);
    this.touch(name, after !== undefined);
  }

  private reportChanged(name: string, before: NumaLayout | undefined, after: NumaLayout | undefined): void {
    if (this.alignedResources.replace(before, after)) this.changes.announce();
    this.bars.reportChanged(name);
    this.ledger.reportChanged(name);
    this.touch(name, true);
  }

  private podChanged(before: PodObject | undefined, after: PodObject | undefined): void {
    const isSame = before !== undefined && after !== undefined && keyOf(before) === keyOf(after);
    if (before && !isSame) {
      this.podLeft(keyOf(before));
      this.bars.forget(before.meta.id);
    }
    for (const circle of this.waiting.replace(before, after, (pod) => toMember(pod, pod.meta, 0, this.context())))
      this.changes.announce("groups", circle);
    this.followNomination(isSame ? before : undefined, after, before?.meta.id);
    if (!after) return;
    const key = keyOf(after);
    if (after.phase === "active" && after.nodeName !== undefined) return this.podBound(key, after, after.nodeName);
    const occupant = this.occupants.get(key);
    // Pushed objects may have no UID, so one that is pending again can only be a new pod of that name.
    if (after.phase !== "active" || after.meta.terminating || (occupant && occupant.state !== "reserved"))
      this.podLeft(key);
    if (
      after.phase === "refused" &&
      after.nodeName !== undefined &&
      (occupant || (isSame && before.phase === "active"))
    ) {
      this.log.warn(
        { pod: after.meta.id, node: after.nodeName },
        "a kubelet refused a pod; holding the node back for that shape",
      );
      this.bars.hold(
        toMember(after, after.meta, 0, this.context()),
        after.nodeName,
        this.reported(after.nodeName)?.numa !== undefined,
        this.now(),
      );
    }
  }

  /** A nomination is how a hold outlives the leader that made it. */
  private followNomination(same: PodObject | undefined, after: PodObject | undefined, formerId = ""): void {
    if (!same || !after || !isWaiting(after)) this.holds.drop(formerId);
    const node = after?.nominatedNode;
    if (!after || node === undefined || node === same?.nominatedNode || !isWaiting(after)) return;
    if (this.holds.has(after.meta.id) || this.occupants.get(keyOf(after))) return;
    const pod = toMember(after, after.meta, 0, this.context());
    // A scheduler keeps a plain pod's room by itself, without closing the whole node.
    if (!after.hasOwnGate && !mayPin(pod.shape) && !pod.shape.gpuShare && gangKeyOf(pod) === undefined) return;
    this.holds.add({
      purpose: "preemption",
      priority: pod.priority,
      seats: new Map([[pod.id, { pod, node }]]),
      evictions: new Map(),
      backfillEndsMs: 0,
      isNomination: true,
      sinceMs: this.now(),
    });
  }

  private podBound(key: string, object: PodObject, node: string): void {
    if (this.occupants.get(key)?.node !== node) this.vacate(key);
    const before = this.occupants.get(key);
    const state = object.startedMs === undefined && before?.state !== "started" ? "bound" : "started";
    const pod = toMember(object, object.meta, 0, this.context());
    this.occupants.set(key, { key, pod, node, state });
    const promised = !before && state === "bound" && readPlacement(object.annotations) !== undefined;
    const recharged =
      state !== before?.state &&
      this.ledger.bound(node, key, pod, { startedMs: object.startedMs, promised }, this.now());
    if (recharged || pod.shape !== before?.pod.shape)
      this.touch(node, before !== undefined && pod.shape !== before.pod.shape);
    this.onPod(key, true);
  }

  private podLeft(key: string): void {
    this.vacate(key);
    this.onPod(key, false);
  }

  private layout(): { nodes: readonly Node[]; topologies: readonly (readonly string[])[] } {
    const distrusted = new Set(this.unreadable.values());
    const plain = [...this.objects.all(nodeKind).values()].map((node) =>
      distrusted.has(node.name) ? { ...node, ready: false } : node,
    );
    const { levels } = this.settings;
    try {
      const nodes = labelByHyperNodes(plain, this.objects);
      return { nodes, topologies: levels ? [levels] : topologiesOf(this.objects, nodes) };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      // Gangs that need a tier then wait, and other work goes on.
      this.log.error({ cause: error.message }, "the HyperNodes form no tree, so they are ignored");
      const others = new Objects();
      for (const kind of topologyKinds)
        for (const [id, topology] of this.objects.all(kind)) others.put(kind, id, topology);
      return { nodes: plain, topologies: levels ? [levels] : topologiesOf(others, plain) };
    }
  }
}
