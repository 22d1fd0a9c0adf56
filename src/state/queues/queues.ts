// A view's queues, and what their pods use. Nothing is kept for a cluster that has none.
import type { Member } from "../../formats/core/pod.js";
import type { Kind, Store } from "../../formats/kind.js";
import { GANG_KINDS, WORKLOAD_KINDS } from "../../formats/kinds.js";
import { clusterQueueKind, cohortKind, kueueQueuesIn, localQueueKind } from "../../formats/sharing/cluster-queue.js";
import { elasticQuotaKind, quotasIn, quotaTreeOf } from "../../formats/sharing/elastic-quota.js";
import { flavorKind } from "../../formats/sharing/kueue.js";
import { type Membership, Memberships, QUEUE_KEYS } from "../../formats/sharing/membership.js";
import { kaiQueueKind, volcanoQueueKind, volcanoQueuesIn } from "../../formats/sharing/queues.js";
import { readSharing, type Sharing } from "../../formats/sharing/teams.js";
import { LIVE_OWNER_KINDS } from "../../formats/workloads/owners.js";
import type { Pod } from "../../model/pod.js";
import type { Amounts } from "../../model/quantity.js";
import type { Work } from "../../model/queue.js";
import * as model from "../../model/queue-tree.js";
import type { ObjectChange } from "../change.js";
import type { Occupants } from "../occupants.js";
import { Accounts } from "./accounts.js";

/** The kinds that declare queues which share by weight. */
export const QUEUE_KINDS: readonly Kind<unknown>[] = [clusterQueueKind, kaiQueueKind, volcanoQueueKind];
export const DEFINING_KINDS = new Set([...QUEUE_KINDS, cohortKind, localQueueKind, flavorKind]);

const SAMPLES_PER_HALF_LIFE = 1000;

/** One limit of one queue in place of what its object says, for a what-if. */
export interface Override {
  readonly title: string;
  readonly column: string;
  readonly limit: model.Limit;
}

/** By a queue's title: its mean use, in which a moment counts half as much with every half-life since. */
export interface PastUse {
  readonly atMs: number;
  readonly means: ReadonlyMap<string, Amounts>;
}

/** What a view knows of queues beyond its objects and settings, as plain data. */
export interface QueueRecords {
  readonly overrides: readonly Override[];
  readonly pastUse: PastUse | undefined;
}

interface Books {
  readonly trees: readonly model.Tree[];
  readonly memberships: Memberships;
  readonly accounts: Accounts;
  readonly occupants: Map<Pod, Membership>;
  /** The occupants of each queue itself, without those of its children. */
  readonly counts: Map<model.Branch, number>;
  /** By pod id: waiting pods that Kueue has admitted, and so holds quota for. */
  readonly admitted: Map<string, Membership>;
}

export interface ElasticQuotas {
  readonly tree: model.Tree;
  readonly byNamespace: ReadonlyMap<string, model.Branch>;
}

export class Queues {
  readonly sharing: Sharing;
  private overrides: readonly Override[] = [];
  private past: PastUse | undefined;
  private expected: readonly Work[] = [];
  /** Null if there are no queues, and undefined until that has been looked into. */
  private known: Books | null | undefined;
  private knownQuotas: ElasticQuotas | null | undefined;

  constructor(
    private readonly store: Store,
    private readonly occupants: Occupants,
    settings: model.QueueSettings | undefined,
  ) {
    this.sharing = readSharing(settings);
    occupants.onCount = (pod, sign) => this.known && count(this.known, pod, sign);
  }

  /** Of the sources that share by weight, which are all but ElasticQuota. */
  get trees(): readonly model.Tree[] {
    return this.books?.trees ?? [];
  }

  get accounts(): Accounts | undefined {
    return this.books?.accounts;
  }

  get elasticQuotas(): ElasticQuotas | undefined {
    if (this.knownQuotas === undefined) {
      const quotas = this.enforces("elastic-quota") ? [...quotasIn(this.store).values()] : [];
      this.knownQuotas = quotas.length > 0 ? quotaTreeOf(quotas, (queue) => this.overridden(queue)) : null;
    }
    return this.knownQuotas ?? undefined;
  }

  get pastUse(): PastUse | undefined {
    return this.past;
  }

  get hasMinRuntime(): boolean {
    const isSet = ({ queue }: model.Branch): boolean => !!queue.reclaimAfterMs || !!queue.preemptAfterMs;
    // A Volcano pod may state its own.
    const hasAny = ({ source, branches }: model.Tree): boolean =>
      source === "volcano" || [...branches.values()].some(isSet);
    return this.sharing.minRuntimeMs > 0 || this.trees.some(hasAny);
  }

  get records(): QueueRecords {
    return { overrides: this.overrides, pastUse: this.past };
  }

  enforces(source: model.QueueSource): boolean {
    return source === "teams" || (this.sharing.sources?.includes(source) ?? true);
  }

  /** The namespaces whose every pod has to be judged. */
  namespaces(): string[] {
    const ofTeams = this.sharing.teams.flatMap(({ inNamespaces }) => inNamespaces);
    return [...new Set([...(this.elasticQuotas?.byNamespace.keys() ?? []), ...ofTeams])];
  }

  /** The labels and annotations by which a pod of any other namespace may be in a queue that judges it. */
  keys(): string[] {
    const named = this.trees.flatMap(({ source }) => (this.enforces(source) ? (QUEUE_KEYS[source] ?? []) : []));
    const selected = this.sharing.teams.flatMap(({ inNamespaces, selector = [] }) =>
      inNamespaces.length > 0 ? [] : selector.map(({ key }) => key),
    );
    return [...new Set([...named, ...selected])];
  }

  membershipOf(pod: Pod): Membership | undefined {
    const { books } = this;
    return (pod.nodeName !== undefined && books?.occupants.get(pod)) || books?.memberships.of(pod as Member);
  }

  podsIn(branch: model.Branch): number {
    return this.books?.counts.get(branch) ?? 0;
  }

  /** Whether the accounts have the pod though it waits. */
  isChargedAhead({ id, nodeName }: Pod): boolean {
    return nodeName === undefined && (this.known?.admitted.has(id) ?? false);
  }

  replace({ overrides = this.overrides, pastUse = this.past }: Partial<QueueRecords>): void {
    if (overrides.length + this.overrides.length > 0 && overrides !== this.overrides) this.startAfresh();
    [this.overrides, this.past] = [overrides, pastUse];
  }

  expect(queue: readonly Work[]): void {
    this.expected = queue;
    if (this.known && this.store.all(clusterQueueKind).size > 0) this.known = undefined;
  }

  startAfresh(): void {
    this.known = this.knownQuotas = undefined;
  }

  objectChanged({ kind, id }: ObjectChange, before: unknown): void {
    if (kind === elasticQuotaKind) this.knownQuotas = undefined;
    else if (DEFINING_KINDS.has(kind)) this.known = undefined;
    // The PodGroup or the workload that names a queue may be seen after its pods.
    else if (this.known && (before === undefined || GANG_KINDS.includes(kind)))
      for (const { pod } of this.occupants.inGang(id))
        for (const sign of [-1, 1] as const) count(this.known, pod, sign);
  }

  /** Takes the present use to have lasted since the last time. */
  age(nowMs: number): void {
    const [{ halfLifeMs }, { past }] = [this.sharing, this];
    const books = halfLifeMs === undefined ? undefined : this.books;
    if (halfLifeMs === undefined || !books || (past && nowMs - past.atMs < halfLifeMs / SAMPLES_PER_HALF_LIFE)) return;
    const kept = past ? 0.5 ** ((nowMs - past.atMs) / halfLifeMs) : 1;
    const means = new Map<string, Amounts>();
    for (const branch of books.trees.flatMap(({ branches }) => [...branches.values()].slice(1))) {
      const mean = new Map<string, number>();
      for (const [column, amount] of past?.means.get(branch.title) ?? []) mean.set(column, kept * amount);
      for (const { column, used } of books.accounts.of(branch).balances)
        if (used > 0 && !column.includes(" ")) mean.set(column, (mean.get(column) ?? 0) + (1 - kept) * used);
      if (mean.size > 0) means.set(branch.title, mean);
    }
    this.past = { atMs: nowMs, means };
  }

  private get books(): Books | undefined {
    if (this.known === undefined) this.known = this.open();
    return this.known ?? undefined;
  }

  /** Kueue's queues are followed even where they are not enforced, so that its work is not charged to a team as well. */
  private open(): Books | null {
    const { store, sharing } = this;
    const declared: (readonly [model.QueueSource, readonly model.Queue[]])[] = [
      ["kueue", kueueQueuesIn(store)],
      ["kai", this.enforces("kai") ? [...store.all(kaiQueueKind).values()] : []],
      ["volcano", this.enforces("volcano") ? volcanoQueuesIn(store.all(volcanoQueueKind)) : []],
      ["teams", sharing.teams],
    ];
    const trees = declared.flatMap(([source, queues]) => {
      const own = queues.map((queue) => this.overridden(queue));
      return own.length > 0 ? model.treeOf(source, own) : [];
    });
    if (trees.length === 0) return null;
    const memberships = new Memberships(store, trees, sharing, [...WORKLOAD_KINDS, ...LIVE_OWNER_KINDS]);
    const books: Books = {
      trees,
      memberships,
      accounts: new Accounts(),
      occupants: new Map(),
      counts: new Map(),
      admitted: new Map(),
    };
    for (const { pending, gang } of store.all(clusterQueueKind).size > 0 ? this.expected : []) {
      for (const pod of gang?.blocked?.code === "over-quota" ? [] : pending) {
        const membership = memberships.of(pod as Member);
        if (!membership?.isAdmitted) continue;
        books.admitted.set(pod.id, membership);
        books.accounts.charge(membership.branch, membership.demand, 1);
      }
    }
    for (const pod of this.occupants) count(books, pod, 1);
    return books;
  }

  private overridden(queue: model.Queue): model.Queue {
    const own = this.overrides.filter(({ title }) => title === model.titleOf(queue));
    if (own.length === 0) return queue;
    return {
      ...queue,
      limits: new Map([...queue.limits, ...own.map(({ column, limit }) => [column, limit] as const)]),
    };
  }
}

/** A pod gives back what it was charged, whatever has become of the objects that named its queue. */
function count({ memberships, accounts, occupants, counts, admitted }: Books, pod: Member, sign: 1 | -1): void {
  const earlier = sign > 0 ? admitted.get(pod.id) : occupants.get(pod);
  if (earlier) accounts.charge(earlier.branch, earlier.demand, -1);
  if (earlier && sign < 0) counts.set(earlier.branch, (counts.get(earlier.branch) ?? 0) - 1);
  if (sign < 0) return void occupants.delete(pod);
  admitted.delete(pod.id);
  const membership = memberships.of(pod);
  if (!membership) return;
  occupants.set(pod, membership);
  counts.set(membership.branch, (counts.get(membership.branch) ?? 0) + 1);
  accounts.charge(membership.branch, membership.demand, 1);
}
