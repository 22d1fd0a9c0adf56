// How many copies of each pending workload the cluster still holds.
import { groupBy } from "../model/collections.js";
import { afresh, type Gang, mapGroups, membersOf, missingMembers } from "../model/gang.js";
import { workloadOf } from "../model/pod.js";
import { gangWork, type Work } from "../model/queue.js";
import type { Solver } from "../kernel/pool.js";
import type { Filled } from "../kernel/session.js";
import type { Refusal } from "../model/results.js";
import { checkCount, type Settings } from "../model/settings.js";
import type { Warnings } from "../model/warnings.js";
import { Quotas, requestOf } from "../scheduler/quotas.js";
import { HeldRoom } from "../scheduler/held-room.js";
import { after, mapped } from "../kernel/question.js";
import type { ClusterView } from "../state/view.js";
import { type Gpus, gpusIn } from "./gpus.js";
import { Whereabouts } from "./whereabouts.js";

export const DEFAULT_MAX_COPIES = 10_000;

export interface CapacitySettings extends Settings {
  /** Where counting stops. */
  readonly maxCopies?: number | undefined;
  /** The level by which GPUs are counted. */
  readonly by?: string | undefined;
}

export interface Capacity {
  /** The gang, the controller of pods that wait one by one, or the pod. */
  readonly workload: string;
  readonly podsPerCopy: number;
  readonly copies: number;
  /** Why the next copy does not fit. Absent when counting stopped at `maxCopies`. */
  readonly limit?: Refusal;
  /** The level that `domains` are of: the one that the workload names, or else the narrowest above the host. */
  readonly level: string;
  /** The domains with the most pods come first. */
  readonly domains: readonly { readonly name: string; readonly pods: number }[];
  readonly nodes: readonly { readonly name: string; readonly pods: number }[];
}

export interface CapacityResult {
  readonly workloads: Capacity[];
  /** Absent for a cluster without GPUs. */
  readonly gpus?: Gpus;
  readonly warnings: string[];
}

/** Each workload is counted on the cluster as it is, without the other pending work, so they run in parallel. */
export async function capacity(
  view: ClusterView,
  queue: readonly Work[],
  { maxCopies = DEFAULT_MAX_COPIES, by }: Pick<CapacitySettings, "maxCopies" | "by">,
  solver: Solver,
  warnings: Warnings,
): Promise<CapacityResult> {
  checkCount("maxCopies", maxCopies, 1, 10_000_000);
  const copies = [...groupBy(queue, identityOf).values()].flatMap(
    ([work]) => (work?.gang ? gangWork(wholeCopy(work.gang)) : work) ?? [],
  );
  const session = view.session(copies, warnings);
  const unheld = Quotas.in(view);
  const [workloads, whereabouts] = [new Array<Capacity>(copies.length), new Whereabouts(session.encoded)];
  const questions = copies.map((copy, index) => {
    const quotas = view.holds.isEmpty ? unheld : Quotas.in(view);
    const held = new HeldRoom(view, session, quotas);
    held.advanceTo(copy);
    const layout = session.layOut(copy);
    const allowed = layout.kind === "blocked" ? Infinity : quotas.copiesOf(copy, requestOf(copy.pending));
    const counting = session.fill(layout, Math.min(maxCopies, allowed));
    const use = ({ copies, byNode, limit: refused }: Filled): void => {
      const name = nameOf(copy);
      const withOneMore = new Map(
        [...requestOf(copy.pending)].map(([resource, amount]) => [resource, amount * (copies + 1)]),
      );
      const subject = copies > 0 ? `With one more copy, ${name}` : `A copy of ${name}`;
      const limit = copies === allowed ? quotas.refusal(subject, copy, withOneMore) : refused;
      const counted = { workload: name, podsPerCopy: copy.pending.length, copies, ...(limit && { limit }) };
      workloads[index] = { ...counted, ...whereabouts.of(byNode, layout) };
    };
    return after(held.takeSteps(), mapped(counting, use));
  });
  await session.askEach(solver, questions);
  const gpus = await gpusIn(view, queue, solver, by);
  return { workloads, ...(gpus && { gpus }), warnings: warnings.list() };
}

function isSingle({ gang, first, pending }: Work): boolean {
  return !gang || (gang.id === first.id && pending.length === 1);
}

function nameOf(work: Work): string {
  return (isSingle(work) ? workloadOf(work.first) : work.gang?.id) ?? work.first.id;
}

/** A controller's pods that wait one by one are one workload. */
function identityOf(work: Work): Work | string {
  return isSingle(work) ? `${work.first.owner?.kind} ${nameOf(work)}` : work;
}

/** A copy is every member, running or not, and counts only if all of it fits. */
function wholeCopy(gang: Gang): Gang {
  if (missingMembers(gang.root) !== undefined) return gang;
  const root = mapGroups(afresh(gang).root, (inner) => ({
    ...inner,
    extra: false,
    minPods: membersOf(inner).length,
    minChildren: inner.children.length,
  }));
  return { ...gang, root };
}
