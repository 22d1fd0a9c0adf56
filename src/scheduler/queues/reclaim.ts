// Whose pods the work of a queue may evict.
import type { Member } from "../../formats/core/pod.js";
import type { Membership } from "../../formats/sharing/membership.js";
import { durationOf, type Sharing } from "../../formats/sharing/teams.js";
import { getOrCreate } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { priorityOf, type Work } from "../../model/queue.js";
import { type Branch, type EvictionPolicy, siblingsAbove } from "../../model/queue-tree.js";
import { labelOf } from "../../model/selector.js";
import type { Entry, Quotas } from "../quotas.js";

const ANY: EvictionPolicy = { own: "lower", reclaim: "any", rebalance: "any" };
const COOLDOWN = "volcano.sh/cooldown-time";
const SYSTEM_PRIORITY = 2_000_000_000;

/** Whom one search may take from. Each round of a preemption is given more than the last. */
export interface Givers {
  readonly queues: ReadonlySet<Branch>;
  /** Lower priorities of the work's own queue. */
  readonly own: boolean;
}

export class Reclaim {
  private readonly policy: EvictionPolicy;
  private readonly priority: number;
  private readonly paths = new Map<Branch, readonly [own: Branch, theirs: Branch] | null>();
  /** The givers' shares before anything is taken. */
  private readonly before = new Map<Branch, number>();

  constructor(
    private readonly work: Work,
    private readonly entry: Entry,
    private readonly quotas: Quotas,
    private readonly nowMs: number,
  ) {
    this.policy = entry.branch.queue.evicts ?? ANY;
    this.priority = priorityOf(work);
  }

  /** First the queue that is furthest above its share, then the upper half, then all, and last the work's own too. */
  rounds(lowestPriority: number): Givers[] {
    const { shares, sharing } = this.quotas;
    const givers = [...this.quotas.occupiedLike(this.entry.branch)].flatMap((branch) => {
      const right = shares.isAboveGuarantee(branch) ? this.rightAgainst(branch) : "never";
      const theirs = this.pathTo(branch)?.[1];
      if (right === "never" || !theirs || branch.queue.isShielded) return [];
      this.before.set(theirs, shares.shareOf(theirs, undefined, false));
      return { branch, above: shares.shareOf(theirs), own: shares.shareOf(branch) };
    });
    givers.sort((a, b) => b.above - a.above || b.own - a.own || 0);
    const mayTakeUnqueued = sharing.reclaimUnqueued && shares.isGuaranteed(this.entry.branch, this.entry.demand);
    const sizes = new Set([1, Math.ceil(givers.length / 2), givers.length].filter((n) => n > 0 && n <= givers.length));
    if (mayTakeUnqueued) sizes.add(givers.length);
    const first = (size: number): Set<Branch> => {
      // Queues that stand alike are asked together, so that the cheapest victims among them are found.
      const last = givers[size - 1];
      const isIn = ({ above, own }: (typeof givers)[number], index: number): boolean =>
        index < size || (above === last?.above && own === last.own);
      return new Set(givers.filter(isIn).map(({ branch }) => branch));
    };
    const sets = new Map([...sizes].map(first).map((queues) => [queues.size, queues]));
    const rounds = [...sets.values()].map((queues) => ({ queues, own: false }));
    const hasLower = this.policy.own === "newer" || (this.policy.own === "lower" && lowestPriority < this.priority);
    return hasLower ? [...rounds, { queues: first(givers.length), own: true }] : rounds;
  }

  /** `priority` is that of the pod's gang, if it has one. */
  mayTake(pod: Pod, priority: number, givers: Givers): boolean {
    const { quotas, entry, policy } = this;
    const victim = quotas.membershipOf(pod);
    if (!victim)
      return (
        !quotas.covers(pod.namespace) &&
        isReclaimable(pod, quotas.sharing, this.nowMs) &&
        quotas.shares.isGuaranteed(entry.branch, entry.demand)
      );
    if (victim.isPinned) return false;
    if (victim.branch === entry.branch) {
      const isNewer = policy.own === "newer" && priority === this.priority && pod.createdMs > this.work.first.createdMs;
      const outranks = isNewer || priority < this.priority;
      return givers.own && outranks && this.hasRun(pod, victim.branch, "preemptAfterMs");
    }
    const theirs = givers.queues.has(victim.branch) ? this.pathTo(victim.branch)?.[1] : undefined;
    if (!theirs || !this.borrowsUpTo(victim, theirs)) return false;
    const right = this.rightAgainst(victim.branch);
    if (right === "never" || (right === "lower" && priority >= this.priority)) return false;
    return this.hasRun(pod, victim.branch.tree.source === "kai" ? theirs : victim.branch, "reclaimAfterMs");
  }

  /**
   * Asked once the pod, and any gang that falls with it, count as gone. For the sake of shares alone, a queue loses more
   * than the work needs only if it still stays ahead. Otherwise the room that is left over turns the tables.
   */
  mayHaveLost(pod: Pod): boolean {
    const [{ shares }, { demand }, branch] = [this.quotas, this.entry, this.quotas.membershipOf(pod)?.branch];
    const path = branch && !pod.terminating && this.pathTo(branch);
    if (!path) return true;
    const [own, theirs] = path;
    if (shares.isGuaranteed(own, demand) || (own.queue.priority ?? 0) > (theirs.queue.priority ?? 0)) return true;
    return (
      shares.shareOf(theirs, undefined, false) > shares.shareOf(own, undefined, false) ||
      shares.shareOf(theirs, demand, false) >= (this.before.get(theirs) ?? 0)
    );
  }

  /**
   * Queues are compared where their paths part. A borrower must end below where the giver stands now, so the larger of
   * the two shares falls with every eviction. Past use may forbid one, but never causes one.
   */
  private rightAgainst(branch: Branch): EvictionPolicy["reclaim"] {
    const path = this.pathTo(branch);
    if (!path) return "never";
    const [[own, theirs], { shares, sharing }, { demand }] = [path, this.quotas, this.entry];
    if (shares.isGuaranteed(own, demand)) return this.policy.reclaim;
    if (!sharing.fairShare) return "never";
    const lead = (own.queue.priority ?? 0) - (theirs.queue.priority ?? 0);
    const isBehind = (withPast: boolean): boolean =>
      shares.shareOf(own, demand, withPast) < shares.shareOf(theirs, undefined, withPast);
    const isDue = lead > 0 || (lead === 0 && isBehind(false) && (!sharing.halfLifeMs || isBehind(true)));
    return isDue ? this.policy.rebalance : "never";
  }

  private pathTo(branch: Branch): readonly [own: Branch, theirs: Branch] | null {
    return getOrCreate(this.paths, branch, () => {
      const path = siblingsAbove(this.entry.branch, branch);
      // Kueue's queues share nothing unless a cohort joins them.
      return !path || (branch.tree.source === "kueue" && path[0].depth === 1) ? null : path;
    });
  }

  private borrowsUpTo({ branch: leaf, demand }: Membership, top: Branch): boolean {
    for (let branch: Branch | undefined = leaf; branch && branch !== top.parent; branch = branch.parent)
      if (branch.queue.isShielded || !this.quotas.shares.borrows(branch, demand)) return false;
    return true;
  }

  /** A queue that states no minimum runtime has its parent's. */
  private hasRun(pod: Pod, from: Branch, key: "reclaimAfterMs" | "preemptAfterMs"): boolean {
    let branch: Branch | undefined = from;
    while (branch && branch.queue[key] === undefined) branch = branch.parent;
    const { labels, annotations } = pod as Member;
    const cooldown = from.tree.source === "volcano" && (labelOf(labels, COOLDOWN) ?? labelOf(annotations, COOLDOWN));
    const leastMs = (cooldown ? durationOf(cooldown) : undefined) ?? branch?.queue[key];
    return hasRunFor(pod, leastMs ?? this.quotas.sharing.minRuntimeMs, this.nowMs);
  }
}

/** For a pod in no queue, against work that is within its guarantee. The cluster's own pods always stay. */
export function isReclaimable(pod: Pod, { reclaimUnqueued, minRuntimeMs }: Sharing, nowMs: number): boolean {
  const isSystem = pod.namespace === "kube-system" || pod.priority >= SYSTEM_PRIORITY;
  return reclaimUnqueued && !isSystem && hasRunFor(pod, minRuntimeMs, nowMs);
}

export function hasRunFor({ startedMs }: Pod, leastMs: number, nowMs: number): boolean {
  return leastMs === 0 || (startedMs !== undefined && nowMs - startedMs >= leastMs);
}
