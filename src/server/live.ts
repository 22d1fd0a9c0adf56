// The service's view, with what only a running cluster needs beside it: the ledger, the waiting pods, and news for clients.
import type { Logger } from "pino";
import { type ZoneReport, zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import { GANG_KINDS } from "../formats/kinds.js";
import { toMember } from "../formats/members.js";
import { resourceQuotaKind } from "../formats/sharing/resource-quota.js";
import { isLostOnItsPods, liveJobKind } from "../formats/workloads/job.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import { withoutClusterSuffix } from "../formats/workloads/ray.js";
import { type Settings, settingsIn } from "../model/settings.js";
import { AlignedResources } from "../state/aligned-resources.js";
import type { ObjectChange } from "../state/change.js";
import { type HeldSeat, isRenewedByCalls } from "../state/holds.js";
import { Ledger } from "../state/ledger/ledger.js";
import { awaitedOf, type UnlistedDevice } from "../state/unlisted-devices.js";
import { ClusterView } from "../state/view.js";
import { isWaiting, Waiting } from "../state/waiting.js";
import type { StarvationSettings } from "./contention.js";
import { Moves } from "./moves.js";
import { News } from "./news.js";
import { Seats } from "./seats.js";

/** How much later than a client the watch may see a pod. */
const WATCH_LAG_MS = 30_000;

export interface LiveSettings extends Settings {
  readonly settleMs: number;
  /** False keeps clients from being told to evict. */
  readonly preemption?: boolean | undefined;
  readonly starvation?: StarvationSettings | undefined;
}

export class Live {
  readonly view: ClusterView;
  readonly ledger: Ledger;
  readonly waiting = new Waiting();
  readonly alignedResources: AlignedResources;
  readonly news = new News();
  readonly seats: Seats;
  readonly moves: Moves;
  /** By node, for those that have any. */
  readonly unlistedDevices = new Map<string, readonly UnlistedDevice[]>();
  private contested = "";

  constructor(
    readonly settings: LiveSettings,
    private readonly log: Logger,
    readonly now: () => number = Date.now,
  ) {
    this.alignedResources = new AlignedResources(settings);
    this.ledger = new Ledger(
      {
        reported: (name) => this.view.nodes.reported(name),
        startedOn: (name) => this.view.occupants.on(name).flatMap(({ pod, state }) => (state === "started" ? pod : [])),
        settled: (name) => this.view.apply({ type: "settled", node: name }),
      },
      settings,
      settings.settleMs,
    );
    // The owner of any other source may be running, and judge its queues itself.
    const queues = { ...settings.queues, sources: settings.queues?.sources ?? ["elastic-quota" as const] };
    this.view = new ClusterView({ ...settingsIn(settings), queues }, { clock: now, ledger: this.ledger });
    this.view.occupants.indexAll();
    this.seats = new Seats(this.view, this.waiting);
    this.moves = new Moves(this.view, this.news);
    this.view.nodes.topologies.onFault = (cause) =>
      log.error({ cause }, "the HyperNodes form no tree, so they are ignored");
    this.view.observers.add({
      object: (change, before) => this.objectChanged(change, before),
      room: (node, freed) => freed && this.news.announce("nodes", node),
      refused: (pod, node) => log.warn({ pod, node }, "a kubelet refused a pod; holding the node back for that shape"),
      holds: () => this.holdsChanged(),
    });
  }

  /** A call can arrive after its pod was seen to go, and then no later change ends the hold that it makes. */
  endOrphanedHolds(): void {
    const { view } = this;
    // A client that pushes objects need not push the pods that it asks about.
    if (!view.knowsOwners || view.holds.isEmpty) return;
    const isOrphaned = ({ pod }: HeldSeat): boolean => {
      const object = view.objects.all(podKind).get(pod.id);
      return (pod as Member).isStored && !pod.isLate && !(object && isWaiting(object));
    };
    const holds = view.holds.all.filter(
      (hold) =>
        isRenewedByCalls(hold) && this.now() - hold.sinceMs > WATCH_LAG_MS && [...hold.seats.values()].some(isOrphaned),
    );
    if (holds.length > 0) view.apply({ type: "end-holds", holds });
  }

  private objectChanged(change: ObjectChange, before: unknown): void {
    const [{ kind, id, value }, { news }] = [change, this];
    if (kind === nodeKind || kind === zoneReportKind) this.followUnlistedDevices(id);
    if (kind === podKind) {
      const memberOf = (pod: PodObject): ReturnType<typeof toMember> => toMember(pod, pod.meta, 0, this.view.context());
      for (const gangKey of this.waiting.replace(
        before as PodObject | undefined,
        value as PodObject | undefined,
        memberOf,
      ))
        news.announce("groups", gangKey);
    } else if (kind === zoneReportKind) {
      if (this.alignedResources.replace(before as ZoneReport | undefined, value as ZoneReport | undefined))
        news.announce();
    } else if (LIVE_OWNER_KINDS.some((owner) => owner === kind)) this.ownerChanged(kind, id, !before);
    else if (GANG_KINDS.includes(kind)) news.announce("groups", id);
    else if (kind !== nodeKind && kind !== resourceQuotaKind && this.view.devices.isNews(change)) news.announce();
  }

  private followUnlistedDevices(node: string): void {
    const [before, devices] = [this.unlistedDevices.get(node) ?? [], this.view.nodes.unlisted.on(node)];
    if (devices.length > 0) this.unlistedDevices.set(node, devices);
    else this.unlistedDevices.delete(node);
    // The plugin asks about a lone pod only if it wants an aligned resource.
    if (this.alignedResources.replaceNames(awaitedOf(before), awaitedOf(devices))) this.news.announce();
    for (const { resource } of devices) {
      if (before.some((known) => known.resource === resource)) continue;
      this.log.warn(
        { node, resource },
        "no zone lists a device of the node: restart its exporter, or name the device in kubelet.devicesWithoutNuma",
      );
    }
  }

  /** A Job's status changes with each of its pods, so only one that has pods waiting is news. */
  private ownerChanged(kind: ObjectChange["kind"], key: string, isNew: boolean): void {
    // The key of a configured kind's object starts with the kind.
    const id = key.slice(key.indexOf(" ") + 1);
    const job = kind === liveJobKind ? this.view.objects.all(liveJobKind).get(id) : undefined;
    if (kind.name === "RayCluster") this.news.announce("groups", withoutClusterSuffix(id));
    if (isNew && job && isLostOnItsPods(job))
      this.log.warn({ job: id }, "a Job's topology is ignored: without the webhook, annotate its pod template instead");
    if (!job || this.waiting.hasGang(id)) return this.news.announce("groups", id);
    const { owner, namespace } = job.meta;
    if (owner?.kind === "JobSet") this.news.announce("groups", `${namespace}/${owner.name}`);
  }

  private holdsChanged(): void {
    const before = this.contested;
    this.contested = this.view.holds.contestedResources().join();
    if (this.contested !== before) this.news.announce();
  }
}
