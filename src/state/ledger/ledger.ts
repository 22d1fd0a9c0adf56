// A node's report lags behind its pods. Until it shows a pod, the pod is charged here to every zone that it could get.
import { getOrCreate, groupBy } from "../../model/collections.js";
import { lessLeftovers } from "../../model/leftovers.js";
import { emptied, type Node, type NumaLayout } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { mayPin, pinnedAmount } from "../../model/shape.js";
import { isPinned, pinsAny } from "../../model/pinning.js";
import type { Labels } from "../../model/selector.js";
import { kubeletOf, type Kubelets } from "../../model/settings.js";
import { type Arrival, OrderFollower } from "../../kernel/orders.js";
import { type Event, PodHistory, type Trace } from "./pod-history.js";

interface Charge {
  readonly pod: Pod;
  /** The pod reaches the kubelet after every pod of a lower batch. */
  batch: number;
  /** topofit has promised that the pod will start. */
  readonly promised: boolean;
  bound: boolean;
  /** The charge stands for the pod's leaving, which a report can lag behind too. */
  leaves: boolean;
  /** The pod has left since, and matters only for the pods that it may have steered. */
  gone: boolean;
  /** The pod's start or its leaving, once that has happened. */
  event: Event | undefined;
  reportChangedSinceBound: boolean;
}

interface Sighting {
  readonly startedMs: number | undefined;
  /** topofit placed the pod, perhaps under another leader. */
  readonly promised: boolean;
}

interface Account {
  /** By the pod's key. */
  readonly charges: Map<string, Charge>;
  readonly history: PodHistory;
  /** The node's zones under these charges, for the report and the labels that it was worked out from. */
  least: { readonly report: NumaLayout; readonly labels: Labels; readonly layout: NumaLayout } | undefined;
}

/** What the ledger needs to know of the cluster. */
export interface Nodes {
  /** The node with its report as the exporter wrote it. */
  reported(name: string): Node | undefined;
  startedOn(name: string): readonly Pod[];
  /** Called when some of a node's charges have ended. */
  settled(name: string): void;
}

export class Ledger {
  private readonly accounts = new Map<string, Account>();
  private readonly orders: OrderFollower;
  /** Numbers the charges of pods that are gone, whose keys another pod may take. */
  private departures = 0;

  /** `settleMs` is how long after a pod's start its node's report is trusted to show it, without a fingerprint. */
  constructor(
    private readonly nodes: Nodes,
    private readonly kubelets: Kubelets,
    private readonly settleMs: number,
  ) {
    this.orders = new OrderFollower(kubelets);
  }

  get unsettledPods(): number {
    const reported = [...this.accounts].filter(([name]) => this.nodes.reported(name)?.numa);
    return reported.reduce((sum, [, account]) => sum + arrivalsIn(account), 0);
  }

  /** The node with the least free in each zone that its unsettled pods can leave. */
  charged(node: Node): Node {
    const account = this.accounts.get(node.name);
    if (!node.numa || !account || arrivalsIn(account) === 0) return node;
    const { least } = account;
    const isInOtherPool = this.kubelets.kubeletPools !== undefined && least?.labels !== node.labels;
    if (least?.report !== node.numa || isInOtherPool) this.follow(node, account);
    return { ...node, numa: account.least?.layout };
  }

  /** By node: the zones of those that have unsettled pods, as `charged` gives them. */
  chargedZones(): Map<string, NumaLayout> {
    const zones = new Map<string, NumaLayout>();
    for (const [name, account] of this.accounts) {
      const node = arrivalsIn(account) > 0 ? this.nodes.reported(name) : undefined;
      const numa = node && this.charged(node).numa;
      if (numa) zones.set(name, numa);
    }
    return zones;
  }

  /**
   * By node, for those whose charges may overstate what is taken: the most that can be free in its zones. A charge that
   * has outlived its time to settle is for a pod that the report does not show, and so counts only once.
   */
  hopefulZones(nowMs: number): Map<string, NumaLayout> {
    const zones = new Map<string, NumaLayout>();
    for (const [name, { charges }] of this.accounts) {
      const recent = [...charges.values()].filter(
        ({ bound, event }) => bound && nowMs - (event?.atMs ?? nowMs) < 2 * this.settleMs,
      );
      const node = recent.length > 0 ? this.nodes.reported(name) : undefined;
      const numa = node && (recent.some(({ leaves }) => leaves) ? emptied(node) : node).numa;
      if (numa) zones.set(name, numa);
    }
    return zones;
  }

  /**
   * Promises the node to pods that fit it in this order. They arrive together if every order works, and otherwise each
   * waits for those before it. Returns false, with some perhaps charged, if even that is not sure to work.
   */
  promise(name: string, pods: readonly (readonly [key: string, pod: Pod])[]): boolean {
    const node = this.nodes.reported(name);
    const pinning = pods.filter(
      ([, { shape }]) => node?.numa && pinsAny(node.numa, shape, kubeletOf(this.kubelets, node)),
    );
    if (!node || pinning.length === 0) return true;
    const account = this.accountOf(name);
    for (const [key, pod] of pinning) this.charge(account, key, pod, true);
    if (this.follow(node, account)) return true;

    for (const [key] of pinning) account.charges.delete(key);
    return pinning.every(([key, pod]) => {
      const charge = this.charge(account, key, pod, true);
      if (this.follow(node, account)) return true;
      charge.batch++;
      return this.follow(node, account);
    });
  }

  /** Whether some pod has left the node, and its report may not show that yet. */
  awaitsDepartures(name: string): boolean {
    const charges = this.nodes.reported(name)?.numa && this.accounts.get(name)?.charges;
    return [...(charges?.values() ?? [])].some(({ leaves }) => leaves);
  }

  /** Whether the pod may reach its kubelet before or after another, and so get another zone than was planned. */
  isContested(name: string, key: string): boolean {
    const charges = this.accounts.get(name)?.charges;
    const own = charges?.get(key);
    return [...(charges?.values() ?? [])].some((other) => other !== own && other.batch === own?.batch);
  }

  /** The pods that have to start before this one is bound. */
  mustWaitFor(name: string, key: string): string[] {
    const charges = this.accounts.get(name)?.charges;
    const batch = charges?.get(key)?.batch ?? 0;
    return [...(charges?.values() ?? [])]
      .filter((other) => other.batch < batch && !other.event)
      .map(({ pod }) => pod.id);
  }

  /**
   * A pod is seen bound, by whichever scheduler. Call it again when it has started.
   * Returns false if it was promised and its node's zones are charged as they were.
   */
  bound(name: string, key: string, pod: Pod, { startedMs, promised }: Sighting, nowMs: number): boolean {
    const known = this.accounts.get(name)?.charges.get(key);
    if (!known && startedMs !== undefined && startedMs < nowMs - this.settleMs) return true;
    const account = this.accountOf(name);
    const charge = known ?? (mayPin(pod.shape) ? this.charge(account, key, pod, promised) : undefined);
    const atMs = known ? nowMs : Math.min(startedMs ?? nowMs, nowMs);
    const event = startedMs === undefined ? undefined : account.history.record({ pod, started: true, atMs });
    if (charge) Object.assign(charge, { bound: true, event });
    // A bound pod may be in the report already, which matters only to later batches.
    if (known && !event && [...account.charges.values()].every(({ batch }) => batch <= known.batch)) return false;
    account.least = undefined;
    // The report that shows it may have overtaken the news that it started.
    if (event) this.settleByFingerprint(name, account);
    return true;
  }

  /** A reservation has ended without a binding. */
  withdraw(name: string, key: string): void {
    const account = this.accounts.get(name);
    if (!account?.charges.delete(key)) return;
    account.least = undefined;
    dropHarmless(account);
  }

  /** A bound pod is gone or finished. Its charge stays, since it has steered the pods that came after it. */
  left(name: string, key: string, pod: Pod, hadStarted: boolean, nowMs: number): void {
    const account = this.accountOf(name);
    const charge = account.charges.get(key);
    // The pod may have been admitted without its start being seen.
    if (charge && !hadStarted) charge.event = account.history.record({ pod, started: true, atMs: nowMs });
    if (!charge && !hadStarted) return;
    const event = account.history.record({ pod, started: false, atMs: nowMs });
    account.charges.delete(key);
    if (charge) account.charges.set(`${++this.departures}`, { ...charge, gone: true });
    if (mayPin(pod.shape))
      Object.assign(this.charge(account, `${++this.departures}`, pod, false), { bound: true, leaves: true, event });
    dropHarmless(account);
    // The report without it may have overtaken the news that it left.
    this.settleByFingerprint(name, account);
  }

  reportChanged(name: string): void {
    const account = this.accounts.get(name);
    if (!account) return;
    for (const charge of account.charges.values()) charge.reportChangedSinceBound = charge.bound;
    this.settleByFingerprint(name, account);
  }

  /** Settles what fingerprints have not. A report that neither changes nor covers its pods may be a dead exporter's. */
  tick(nowMs: number): void {
    const isDue = ({ event }: Charge): boolean => (event?.atMs ?? Infinity) <= nowMs - this.settleMs;
    for (const [name, account] of this.accounts) {
      let isCovered: boolean | undefined;
      const covered = (): boolean => (isCovered ??= this.unshown(name).every((amount) => amount <= 0));
      if (this.addsUp(name, account)) this.settle(name, account, ({ bound }) => bound);
      this.settle(name, account, (charge) => isDue(charge) && (charge.reportChangedSinceBound || covered()));
      if (account.charges.size > 0) continue;
      account.history.forgetBefore(nowMs - 2 * this.settleMs);
      if (account.history.isEmpty) this.accounts.delete(name);
    }
  }

  private accountOf(name: string): Account {
    return getOrCreate(this.accounts, name, () => ({
      charges: new Map(),
      history: new PodHistory(),
      least: undefined,
    }));
  }

  /** The charge joins the last batch, unless all of that has started. */
  private charge(account: Account, key: string, pod: Pod, promised: boolean): Charge {
    let batch = 0;
    for (const other of account.charges.values())
      batch = Math.max(batch, other.batch + (other.event && !other.leaves ? 1 : 0));
    const charge = {
      pod,
      batch,
      promised,
      bound: false,
      leaves: false,
      gone: false,
      event: undefined,
      reportChangedSinceBound: false,
    };
    account.charges.set(key, charge);
    account.least = undefined;
    return charge;
  }

  private follow(node: Node, account: Account): boolean {
    if (!node.numa) return true;
    const arrivalOf = ({ pod, bound, promised, event, leaves }: Charge): Arrival => ({
      shape: pod.shape,
      optional: bound,
      mustFit: promised && !event,
      leaves,
    });
    const batches = [...groupBy(account.charges.values(), ({ batch }) => batch)].sort(([a], [b]) => a - b);
    const residents = this.nodes.startedOn(node.name);
    // The arrival of an unsettled pod is followed with its leftovers.
    const unsettled = new Set(
      [...account.charges.values()].flatMap(({ pod, gone, leaves }) => (gone || leaves ? [] : pod.id)),
    );
    const settled = residents.filter(({ id }) => !unsettled.has(id));
    const { allFit, least } = this.orders.follow(
      node,
      { ...lessLeftovers(node.numa, settled, kubeletOf(this.kubelets, node)), countsLeftovers: true },
      residents,
      batches.map(([, charges]) => charges.map(arrivalOf)),
    );
    account.least = { report: node.numa, labels: node.labels, layout: least };
    return allFit;
  }

  private settleByFingerprint(name: string, account: Account): void {
    const node = this.nodes.reported(name);
    const numa = node?.numa;
    if (!node || !numa?.fingerprint || account.history.isEmpty) return;
    const { value, exclusiveOnly } = numa.fingerprint;
    const counts = ({ shape }: Trace): boolean =>
      !exclusiveOnly ||
      pinsAny(
        numa,
        shape,
        kubeletOf(this.kubelets, node),
        shape.containers.filter(({ kind }) => kind !== "init"),
      );
    const later = account.history.eventsAfter(value, this.nodes.startedOn(name), counts);
    if (later) this.settle(name, account, ({ event }) => event !== undefined && !later.has(event));
  }

  private settle(name: string, account: Account, isShown: (charge: Charge) => boolean): void {
    const before = account.charges.size;
    for (const [key, charge] of account.charges) if (isShown(charge)) account.charges.delete(key);
    if (account.charges.size === before) return;
    account.least = undefined;
    dropHarmless(account);
    this.nodes.settled(name);
  }

  /** Whether a report was written since the last pod started, and has exactly the started pods' amounts in use. */
  private addsUp(name: string, { charges }: Account): boolean {
    const writtenMs = charges.size > 0 ? this.nodes.reported(name)?.numa?.writtenMs : undefined;
    if (writtenMs === undefined) return false;
    // A pod that has left, or has yet to start, could stand in for one that the report lacks.
    const bound = [...charges.values()].filter(({ bound }) => bound);
    if (bound.length === 0 || bound.some(({ leaves, gone, event }) => leaves || gone || !event)) return false;
    const isEarlier = ({ startedMs = Infinity }: Pod): boolean => startedMs < writtenMs + 1000;
    return this.nodes.startedOn(name).every(isEarlier) && this.unshown(name).every((amount) => amount === 0);
  }

  /** For each pinned resource, how much more the node's started pods have than its report shows in use. */
  private unshown(name: string): number[] {
    const node = this.nodes.reported(name);
    const numa = node?.numa;
    const unexplained = new Map<string, number>();
    const add = (resource: string, amount: number): void =>
      void unexplained.set(resource, (unexplained.get(resource) ?? 0) + amount);
    for (const { resources } of numa?.zones ?? [])
      for (const entry of resources) add(entry.name, entry.available - entry.allocatable);
    for (const { shape } of this.nodes.startedOn(name)) {
      for (const container of shape.containers.filter(({ kind }) => kind !== "init")) {
        for (const resource of container.requests.keys()) add(resource, pinnedAmount(shape, container, resource) ?? 0);
      }
    }
    return [...unexplained].flatMap(([resource, amount]) =>
      node && numa && isPinned(numa, resource, kubeletOf(this.kubelets, node)) ? amount : [],
    );
  }
}

/** A pod that came and went between two reports restores an old fingerprint, so no report can settle it. */
function dropHarmless(account: Account): void {
  if ([...account.charges.values()].some(({ gone, leaves }) => !gone && !leaves)) return;
  for (const [key, { gone }] of account.charges) if (gone) account.charges.delete(key);
  account.least = undefined;
}

function arrivalsIn({ charges }: Account): number {
  return [...charges.values()].filter(({ leaves }) => !leaves).length;
}
