// How many copies of each pending workload the cluster still holds.
import { compareText, groupBy } from "../model/collections.js";
import { afresh, type Gang, mapGroups, membersOf, missingMembers } from "../model/gang.js";
import type { Hierarchy } from "../model/hierarchy.js";
import { levelOf } from "../model/levels.js";
import { workloadOf } from "../model/pod.js";
import { gangWork, type Work } from "../model/queue.js";
import type { Solver } from "../kernel/pool.js";
import type { Layout, Outcome, Session } from "../kernel/session.js";
import type { Refusal } from "../model/results.js";
import { checkCount, type Settings } from "../model/settings.js";
import type { Warnings } from "../model/warnings.js";
import { Quotas, requestOf } from "../scheduler/quotas.js";
import { HeldRoom } from "../scheduler/held-room.js";
import { after } from "../kernel/question.js";
import type { ClusterView } from "../state/view.js";
import { type Gpus, gpusIn } from "./gpus.js";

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
  const counts = copies.map((copy) => {
    const quotas = view.holds.isEmpty ? unheld : Quotas.in(view);
    const held = new HeldRoom(view, session, quotas);
    held.advanceTo(copy);
    const layout = session.layOut(copy);
    const allowed = layout.kind === "blocked" ? Infinity : quotas.copiesOf(copy, requestOf(copy.pending));
    const tally = new Tally();
    const counting = session.placeCopies(layout, Math.min(maxCopies, allowed), (outcome) => tally.add(outcome));
    return { layout, quotas, allowed, tally, question: after(held.takeSteps(), counting) };
  });
  await session.askEach(
    solver,
    counts.map(({ question }) => question),
  );

  const workloads = counts.map(({ layout, quotas, allowed, tally }): Capacity => {
    const [{ pending }, name, { copies }] = [layout.work, nameOf(layout.work), tally];
    const withOneMore = new Map([...requestOf(pending)].map(([resource, amount]) => [resource, amount * (copies + 1)]));
    const subject = copies > 0 ? `With one more copy, ${name}` : `A copy of ${name}`;
    const limit = copies === allowed ? quotas.refusal(subject, layout.work, withOneMore) : tally.limit;
    return {
      workload: name,
      podsPerCopy: pending.length,
      copies,
      ...(limit && { limit }),
      ...whereabouts(tally, layout, session),
    };
  });
  const gpus = await gpusIn(view, queue, solver, by);
  return { workloads, ...(gpus && { gpus }), warnings: warnings.list() };
}

class Tally {
  copies = 0;
  limit: Refusal | undefined;
  readonly byNode = new Map<string, number>();

  add({ placements, unplaced: [refusal] }: Outcome): void {
    if (refusal) {
      const { code, message, causes } = refusal;
      this.limit = { code, message, ...(causes ? { causes } : {}) };
      return;
    }
    this.copies++;
    for (const { node } of placements) this.byNode.set(node, (this.byNode.get(node) ?? 0) + 1);
  }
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

function levelFor(layout: Layout, { encoded }: Session): { hierarchy: Hierarchy; level: number } {
  if (layout.kind !== "gang") {
    const { hierarchy } = encoded.hierarchyOf(encoded.levels.defaultKeys);
    return { hierarchy, level: Math.max(1, hierarchy.keys.length) };
  }
  const { hierarchy, chain, gang } = layout;
  return {
    hierarchy,
    level: levelOf(chain, gang.root.required ?? gang.root.preferred) || Math.max(1, hierarchy.keys.length),
  };
}

function whereabouts(
  { byNode }: Tally,
  layout: Layout,
  session: Session,
): Pick<Capacity, "level" | "domains" | "nodes"> {
  const { hierarchy, level } = levelFor(layout, session);
  const byDomain = new Map<string, number>();
  for (const [node, pods] of byNode) {
    const name = hierarchy.nameOf(hierarchy.domainOf(session.encoded.indexOf(node) ?? 0, level));
    byDomain.set(name, (byDomain.get(name) ?? 0) + pods);
  }
  const ranked = (counts: Map<string, number>): Capacity["nodes"] =>
    [...counts].map(([name, pods]) => ({ name, pods })).sort((a, b) => b.pods - a.pods || compareText(a.name, b.name));
  return { level: hierarchy.keyOf(level), domains: ranked(byDomain), nodes: ranked(byNode) };
}
