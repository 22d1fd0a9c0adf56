// The queues with their use and share, and the waiting work in the order of its turns.
import { namespaceKind } from "../formats/core/classes.js";
import { kaiQueueKind, volcanoQueueKind } from "../formats/sharing/queues.js";
import { elasticQuotaKind } from "../formats/sharing/elastic-quota.js";
import type { Solver } from "../kernel/pool.js";
import { compareText } from "../model/collections.js";
import { POD_SLOTS } from "../model/quantity.js";
import { nameOf, type Work } from "../model/queue.js";
import { type Branch, splitColumn } from "../model/queue-tree.js";
import type { Refusal } from "../model/results.js";
import { labelOf } from "../model/selector.js";
import type { Warnings } from "../model/warnings.js";
import { abridge } from "../model/words.js";
import { Cycle } from "../scheduler/cycle.js";
import { Quotas } from "../scheduler/quotas.js";
import { withoutPosition } from "../scheduler/refuse.js";
import type { ClusterView } from "../state/view.js";

/** Amounts are thousandths of a core for `cpu`, and bytes or devices for the rest. */
export interface QueueResource {
  readonly resource: string;
  /** For a part of the resource with limits of its own, such as `of flavor a100`. */
  readonly part?: string;
  readonly used: number;
  /** Absent if it is unlimited. */
  readonly guarantee?: number;
  readonly neverLent: number;
  /** Absent if there is none. */
  readonly ceiling?: number;
  /** With a half-life: the mean use of late. */
  readonly pastUse?: number;
}

export interface QueueStanding {
  /** Its kind and name, such as `ClusterQueue red`. */
  readonly queue: string;
  readonly parent?: string;
  readonly weight: number;
  readonly priority: number;
  /** The most that it has of any resource beyond its guarantee, as a part of the cluster, over its weight. Absent if that is zero and it borrows. */
  readonly share?: number;
  /** The pieces of work that wait in it and below it. */
  readonly waiting: number;
  readonly resources: readonly QueueResource[];
}

export interface WaitingWork {
  /** The gang or pod. */
  readonly name: string;
  readonly queue?: string;
  readonly pods: number;
  /** Absent for a manifest that has not been created. */
  readonly ageSeconds?: number;
  /** `starts`: there is room for it at its turn. The others are the codes of a refusal. */
  readonly reason: "starts" | Refusal["code"];
  readonly message: string;
}

export interface QueueResult {
  /** Each parent is followed by its children. */
  readonly queues: readonly QueueStanding[];
  readonly waiting: readonly WaitingWork[];
  /** The ways around the queues that no setting has closed. */
  readonly open: readonly string[];
  readonly warnings: readonly string[];
}

const MANAGED = "topofit.io/managed";
const NAMES_SHOWN = 5;

/** Without `nowMs`, ages are counted to the view's time, or to the newest pod if that is later. */
export async function listQueues(
  view: ClusterView,
  queue: readonly Work[],
  nowMs: number | undefined,
  solver: Solver,
  warnings: Warnings,
): Promise<QueueResult> {
  const [quotas, waiting, counts] = [Quotas.in(view), [] as WaitingWork[], new Map<Branch, number>()];
  const created = queue.map(({ first }) => first.createdMs).filter(Number.isFinite);
  const endMs = nowMs ?? created.reduce((latest, ms) => Math.max(latest, ms), view.now());
  const { elasticQuotas, trees } = view.queues;
  await new Cycle(view, queue, { warnings }).run(solver, ({ outcome: { placements, unplaced } }, work) => {
    const { first, pending } = work;
    const [membership, quota] = [
      quotas.judged(work) ?? quotas.membershipOf(first),
      elasticQuotas?.byNamespace.get(first.namespace),
    ];
    for (const leaf of [membership?.branch, quota])
      for (let branch = leaf; branch; branch = branch.parent) counts.set(branch, (counts.get(branch) ?? 0) + 1);
    const [title, [refusal]] = [(membership?.branch ?? quota)?.title, unplaced];
    waiting.push({
      name: nameOf(work),
      ...(title !== undefined && { queue: title }),
      pods: pending.length,
      ...(first.createdMs < Infinity && { ageSeconds: Math.max(0, Math.floor((endMs - first.createdMs) / 1000)) }),
      reason: refusal && placements.length === 0 ? refusal.code : "starts",
      message: withoutPosition(refusal?.message ?? ""),
    });
  });
  const below = (branch: Branch): Branch[] => branch.children.flatMap((child) => [child, ...below(child)]);
  const branches = [...trees, ...(elasticQuotas ? [elasticQuotas.tree] : [])].flatMap(({ branches: [root] }) =>
    root ? below(root[1]) : [],
  );
  for (const [source, kind] of [
    ["kai", kaiQueueKind],
    ["volcano", volcanoQueueKind],
    ["elastic-quota", elasticQuotaKind],
  ] as const) {
    if (!view.queues.enforces(source) && view.objects.all<unknown>(kind).size > 0)
      warnings.add("The configuration's queues.sources does not name this source, so its queues are left out", source);
  }
  return {
    queues: branches.map((branch) => standingOf(branch, view, quotas, counts.get(branch) ?? 0)),
    waiting,
    open: branches.length > 0 ? waysAround(view, queue, quotas) : [],
    warnings: warnings.list(),
  };
}

function standingOf(branch: Branch, view: ClusterView, { shares }: Quotas, waiting: number): QueueStanding {
  const { title, parent, queue } = branch;
  const [share, past] = [shares.shareOf(branch), view.queues.pastUse?.means.get(title)];
  const account = shares.accounts.of(branch);
  const columns = new Set([...branch.limits.keys(), ...account.balances.map(({ column }) => column)]);
  const resources = [...columns].sort(compareText).flatMap((column): QueueResource[] => {
    const [[resource, part], pastUse] = [splitColumn(column), past?.get(column)];
    const { used, guarantee, neverLent, ceiling } = account.balanceOf(column);
    const isLimited = (guarantee > 0 && guarantee < Infinity) || ceiling < Infinity;
    // KAI's part for non-preemptible work only repeats the guarantee until it is used.
    const isOfNote =
      part !== undefined && branch.tree.source === "kai" ? used > 0 : isLimited || (used > 0 && resource !== POD_SLOTS);
    if (!isOfNote) return [];
    return [
      {
        resource,
        ...(part !== undefined && { part }),
        used,
        ...(guarantee < Infinity && { guarantee }),
        neverLent,
        ...(ceiling < Infinity && { ceiling }),
        ...(pastUse !== undefined && { pastUse }),
      },
    ];
  });
  return {
    queue: title,
    ...(parent?.parent && { parent: parent.title }),
    weight: queue.weight ?? [...queue.limits.values()][0]?.weight ?? 1,
    priority: queue.priority ?? 0,
    ...(share < Infinity && { share }),
    waiting,
    resources,
  };
}

function waysAround(view: ClusterView, queue: readonly Work[], quotas: Quotas): string[] {
  const { sharing } = view.queues;
  const [queued, unqueued] = [new Set(view.queues.namespaces()), new Set<string>()];
  for (const pod of [...view.occupants, ...queue.map(({ first }) => first)]) {
    const membership = quotas.membershipOf(pod);
    // Kueue holds its own work back, whoever schedules it.
    if (membership && membership.branch.tree.source !== "kueue") queued.add(pod.namespace);
    else if (
      !membership &&
      !quotas.covers(pod.namespace) &&
      pod.namespace !== "kube-system" &&
      pod.owner?.kind !== "DaemonSet"
    )
      unqueued.add(pod.namespace);
  }
  const isGated = (namespace: string): boolean =>
    sharing.gateEveryPod || labelOf(view.objects.all(namespaceKind).get(namespace) ?? {}, MANAGED) === "true";
  const ungated = [...queued].filter((namespace) => !isGated(namespace)).sort();
  const inUse = unqueued.size > 0 ? `, such as those in ${abridge([...unqueued].sort(), NAMES_SHOWN)},` : "";
  return [
    ungated.length > 0 &&
      `A pod for another scheduler starts without its queue being asked in ${abridge(ungated, NAMES_SHOWN)}. ` +
        `Set queues.gateEveryPod, or label the namespace ${MANAGED}=true.`,
    !sharing.reclaimUnqueued &&
      `Pods in no queue${inUse} are never evicted for a guarantee. Set queues.reclaimUnqueued.`,
  ].filter((way) => way !== false);
}
