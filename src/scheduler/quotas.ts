// What the queues allow. A pod counts against its namespace's ElasticQuota, and against one queue of another source.
import { namespaceKind } from "../formats/core/classes.js";
import type { Membership } from "../formats/sharing/membership.js";
import type { Sharing } from "../formats/sharing/teams.js";
import { CLASS_RESOURCE } from "../model/claims.js";
import type { Pod } from "../model/pod.js";
import { addTo, type Amounts, POD_SLOTS } from "../model/quantity.js";
import { gangWork, type Work } from "../model/queue.js";
import { type Branch, splitColumn } from "../model/queue-tree.js";
import type { Refusal } from "../model/results.js";
import { matches } from "../model/selector.js";
import { usageOf } from "../model/shape.js";
import { surplusOf, without } from "../model/surplus.js";
import { type Account, Accounts } from "../state/queues/accounts.js";
import type { ElasticQuotas, Queues } from "../state/queues/queues.js";
import type { ClusterView } from "../state/view.js";
import { Shares } from "./queues/shares.js";
import { type Shortfall, shortfallsIn, wordShortfall } from "./queues/shortfalls.js";

export { raised, type Shortfall } from "./queues/shortfalls.js";

/** Some work, or a namespace, which stands for its ElasticQuota alone. */
export type Subject = Work | string;

/** Some work in its queue. */
export interface Entry extends Membership {
  /** Of all of its pending pods. */
  readonly demand: Amounts;
  readonly account: Account;
}

const NAMESPACE_NAME = "kubernetes.io/metadata.name";

export class Quotas {
  /** Told of the queue whose use has changed. */
  onCharge: ((branch: Branch) => void) | undefined;
  readonly shares: Shares;
  /** Whether there are queues other than ElasticQuotas. */
  readonly hasTrees: boolean;
  private readonly queues: Queues;
  private readonly elastic: ElasticQuotas | undefined;
  private readonly accounts: Accounts;
  private readonly entries = new Map<Work, Entry | null>();
  /** A turn asks about its work several times in a row. */
  private lastWork: Work | undefined;
  private lastEntry: Entry | undefined;
  private discounted: ReadonlySet<Pod> | undefined;
  /** Strict queues, each with the work that blocks it. */
  private readonly stalled = new Map<Branch, string>();

  private constructor(
    private readonly view: ClusterView,
    applies = true,
  ) {
    this.queues = view.queues;
    this.elastic = applies ? view.queues.elasticQuotas : undefined;
    this.hasTrees = applies && view.queues.trees.length > 0;
    this.accounts = new Accounts(view.queues.accounts, (account) => this.open(account));
    this.shares = new Shares(view, this.accounts);
  }

  /** The view's queues and their use. Charges are kept here, and leave the view as it is. */
  static in(view: ClusterView): Quotas {
    return new Quotas(view);
  }

  static none(view: ClusterView): Quotas {
    return new Quotas(view, false);
  }

  get sharing(): Sharing {
    return this.queues.sharing;
  }

  /** The queues of the same source that have running pods of their own. */
  occupiedLike({ tree }: Branch): Branch[] {
    return [...tree.branches.values()].filter((branch) => this.queues.podsIn(branch) > 0);
  }

  covers(subject: Subject): boolean {
    return this.elasticOf(subject) !== undefined || this.judged(subject) !== undefined;
  }

  membershipOf(pod: Pod): Membership | undefined {
    return this.hasTrees ? this.queues.membershipOf(pod) : undefined;
  }

  /** Where the work waits, unless it is in no queue or Kueue has admitted it. */
  judged(subject: Subject): Entry | undefined {
    if (!this.hasTrees || typeof subject === "string") return undefined;
    if (subject === this.lastWork) return this.lastEntry;
    let entry = this.entries.get(subject);
    if (entry === undefined) this.entries.set(subject, (entry = this.entryOf(subject.pending)));
    this.lastWork = subject;
    return (this.lastEntry = entry ?? undefined);
  }

  /** With a sign of -1 it gives the amounts back. */
  charge(pods: Iterable<Pod>, sign: 1 | -1): void {
    if (!this.elastic && !this.hasTrees) return;
    for (const pod of pods) {
      const [quota, membership] = [this.elasticOf(pod.namespace), this.membershipOf(pod)];
      if (quota) this.accounts.charge(quota, usageOf(pod.shape), sign);
      if (!membership || this.discounted?.has(pod)) continue;
      if (membership.isAdmitted && this.queues.isChargedAhead(pod)) continue;
      this.accounts.charge(membership.branch, membership.demand, sign);
      this.onCharge?.(membership.branch);
    }
  }

  /** Judges as if these pods were gone, or their queue would be asked to give again what it is giving already. */
  without<T>(leaving: readonly Pod[], judge: () => T): T {
    const chargeAll = (sign: 1 | -1): void => {
      for (const own of leaving.flatMap((pod) => this.membershipOf(pod) ?? [])) {
        this.accounts.charge(own.branch, own.demand, sign);
        this.onCharge?.(own.branch);
      }
    };
    chargeAll(-1);
    this.discounted = new Set(leaving);
    const judgement = judge();
    this.discounted = undefined;
    chargeAll(1);
    return judgement;
  }

  /** Charges all of the work's pending pods, whose queue it has to look up only once. */
  chargeWork(work: Work, sign: 1 | -1): void {
    const entry = this.elastic ? undefined : this.judged(work);
    if (!entry) return this.charge(work.pending, sign);
    entry.account.charge(entry.demand, sign);
    this.onCharge?.(entry.branch);
  }

  /** Without a request, for all that the work asks. */
  shortfalls(subject: Subject, request?: Amounts): Shortfall[] {
    const [quota, entry] = [this.elasticOf(subject), this.judged(subject)];
    const found: Shortfall[] = [];
    if (quota) {
      const whole = request ?? requestOf(typeof subject === "string" ? [] : subject.pending);
      shortfallsIn(this.accounts.of(quota), new Map(this.named(whole)), this.shares, found);
    }
    if (entry)
      shortfallsIn(entry.account, request ? new Map(inColumns(request, entry)) : entry.demand, this.shares, found);
    return found;
  }

  refuses(subject: Subject, request?: Amounts): boolean {
    return this.obstacleTo(subject) !== undefined || this.shortfalls(subject, request).length > 0;
  }

  isWithinMin(namespace: string, request: Amounts): boolean {
    return this.named(request).every(([resource, wanted]) => wanted <= -this.aboveMin(namespace, resource));
  }

  /** Whether the pod holds something of which its namespace has more than its ElasticQuota guarantees. */
  borrows({ namespace, shape }: Pod): boolean {
    return this.covers(namespace) && this.named(usageOf(shape)).some(([name]) => this.aboveMin(namespace, name) > 0);
  }

  /** The resources of which the namespace has more than its ElasticQuota guarantees. */
  borrowedBy(namespace: string): string[] {
    const branch = this.elasticOf(namespace);
    const resources = branch ? this.accounts.of(branch).balances.map(({ column }) => column) : [];
    return resources.filter((resource) => resource !== POD_SLOTS && this.aboveMin(namespace, resource) > 0);
  }

  /** How many times the request is allowed. */
  copiesOf(subject: Subject, request: Amounts): number {
    if (this.obstacleTo(subject) !== undefined) return 0;
    const many = 2 ** 64;
    const endless = new Map([...request].map(([resource, amount]) => [resource, amount * many]));
    const room = this.shortfalls(subject, endless).map(({ allowed, used, wanted }) =>
      Math.floor(Math.max(0, allowed - used) / (wanted / many)),
    );
    return Math.min(...room);
  }

  /** The work without the surplus members that its quota has no room for; undefined if that leaves too few. */
  allowedOf(work: Work): Work | undefined {
    if ((!this.elastic && !this.hasTrees) || !this.refuses(work)) return work;
    const [{ gang }, request, dropped] = [work, requestOf(work.pending), new Set<Pod>()];
    for (const pods of gang ? surplusOf(gang.root) : []) {
      for (const [resource, amount] of requestOf(pods)) request.set(resource, (request.get(resource) ?? 0) - amount);
      for (const pod of pods) dropped.add(pod);
      if (gang && !this.refuses(work, request)) return gangWork({ ...gang, root: without(gang.root, dropped) });
    }
    return undefined;
  }

  /** `name` is what would need the request, as the start of a sentence. */
  refusal(name: string, subject: Subject, request: Amounts): Refusal {
    const obstacle = this.obstacleTo(subject);
    if (obstacle !== undefined) return { code: "over-quota", message: `${name} is not admitted: ${obstacle}.` };
    const shortfalls = this.shortfalls(subject, request);
    const first = shortfalls.find(({ limit }) => limit === "max") ?? shortfalls[0];
    if (!first) throw new RangeError(`${name} is within its quota`);
    return { code: "over-quota", message: `${name} ${wordShortfall(first)}.` };
  }

  /** For work that its quota has refused. In a strict queue, nothing passes it. */
  stall(work: Work, name: string): void {
    const branch = this.judged(work)?.branch;
    if (branch?.queue.isStrict && this.obstacleTo(work) === undefined) this.stalled.set(branch, name);
  }

  /** Why no amount of quota would let the work in. */
  obstacleTo(subject: Subject): string | undefined {
    const entry = this.judged(subject);
    if (!entry || typeof subject === "string") return undefined;
    const { branch, obstacle } = entry;
    if (obstacle !== undefined) return obstacle;
    for (let above: Branch | undefined = branch; above; above = above.parent)
      if (above.queue.closed !== undefined) return `${above.title} is closed: ${above.queue.closed}`;
    const blocker = this.stalled.size > 0 ? this.stalled.get(branch) : undefined;
    if (blocker !== undefined) return `${branch.title} is StrictFIFO, and ${blocker} waits ahead of it`;
    const { namespaces } = branch.queue;
    if (namespaces === null) return `${branch.title} has no namespaceSelector, so it takes no namespace`;
    if (!namespaces?.length) return undefined;
    const { namespace } = subject.first;
    const labels = this.view.objects.all(namespaceKind).get(namespace);
    // Of a namespace that is not in the input, only the name is known.
    const known = labels ? namespaces : namespaces.filter(({ key }) => key === NAMESPACE_NAME);
    if (matches(known, { ...labels, [NAMESPACE_NAME]: namespace })) return undefined;
    return `the namespaceSelector of ${branch.title} does not match ${namespace}`;
  }

  private entryOf(pods: readonly Pod[]): Entry | null {
    const joint = this.jointMembership(pods);
    if (!joint || joint.isAdmitted) return null;
    const { branch, demand, isPinned = false, obstacle } = joint;
    return { branch, demand, isPinned, obstacle, account: this.accounts.of(branch) };
  }

  private jointMembership(pods: readonly Pod[]): Membership | undefined {
    if (pods.length === 1 && pods[0]) return this.membershipOf(pods[0]);
    const demand = new Map<string, number>();
    let [first, obstacle]: [Membership | undefined, string | undefined] = [undefined, undefined];
    for (const pod of pods) {
      const own = this.membershipOf(pod);
      if (!own) continue;
      first = first && !first.isAdmitted ? first : own;
      if (own.branch !== first.branch) obstacle = `its pods are in both ${first.branch.title} and ${own.branch.title}`;
      else if (!own.isAdmitted) addTo(demand, own.demand);
    }
    return first && { ...first, demand, obstacle: obstacle ?? first.obstacle };
  }

  private elasticOf(subject: Subject): Branch | undefined {
    return this.elastic?.byNamespace.get(typeof subject === "string" ? subject : subject.first.namespace);
  }

  /** The view keeps use by namespace anyway, so an ElasticQuota that changes costs no pass over the pods. */
  private open(account: Account): void {
    const { branch } = account;
    for (const column of this.queues.pastUse?.means.get(branch.title)?.keys() ?? []) account.balanceOf(column);
    if (branch.tree.source !== "elastic-quota") return;
    for (const { queue } of branch.parent ? [branch] : branch.children) {
      for (const [resource, amount] of this.view.occupants.usedIn(queue.id.slice(0, queue.id.indexOf("/")))) {
        const balance = account.balanceOf(resource);
        balance.taken = balance.used += amount;
      }
    }
  }

  /** Devices count under their class's name only where some ElasticQuota guarantees them. */
  private named(request: Amounts): [string, number][] {
    return [...request].filter(
      ([resource, amount]) =>
        amount > 0 &&
        resource !== POD_SLOTS &&
        (!resource.startsWith(CLASS_RESOURCE) || this.elastic?.tree.guaranteed.has(resource)),
    );
  }

  private aboveMin(namespace: string, resource: string): number {
    const branch = this.elasticOf(namespace);
    const balance = branch && this.accounts.of(branch).balanceOf(resource);
    return (balance?.used ?? 0) - (balance?.guarantee ?? 0);
  }
}

/** Each resource of the request is divided among its columns as the work's own is. */
function inColumns(request: Amounts, { demand }: Entry): [string, number][] {
  return [...demand].map(([column, amount]) => {
    const [resource] = splitColumn(column);
    const [wanted = 0, whole = 0] = [request.get(resource), demand.get(resource)];
    return [column, amount === whole ? wanted : amount * (wanted / whole)];
  });
}

export function requestOf(pods: Iterable<Pod>): Map<string, number> {
  const total = new Map<string, number>();
  for (const { shape } of pods) addTo(total, usageOf(shape));
  return total;
}

/** The work without its surplus members. Undefined for a gang that has its minimum already. */
export function minimumOf(work: Work): Work | undefined {
  const { gang } = work;
  const surplus = new Set(gang ? surplusOf(gang.root).flat() : []);
  return gang && surplus.size > 0 ? gangWork({ ...gang, root: without(gang.root, surplus) }) : work;
}
