// How many copies of each pending workload the cluster still holds.
import { compareText, getOrCreate, groupBy } from "../model/collections.js";
import { afresh, type Gang, mapGroups, membersOf, missingMembers } from "../model/gang.js";
import type { Hierarchy } from "../model/hierarchy.js";
import { levelOf } from "../model/levels.js";
import { workloadOf } from "../model/pod.js";
import { gangWork, queueOf, type Work } from "../model/queue.js";
import type { Snapshot } from "../model/snapshot.js";
import { Op } from "../kernel/codes.js";
import type { Layout } from "../kernel/encode/work.js";
import type { Solver } from "../kernel/pool.js";
import { Request } from "../kernel/session.js";
import type { Refusal } from "../model/results.js";
import { checkCount, type Settings } from "../model/settings.js";
import { Quotas, requestOf } from "../scheduler/quotas.js";
import { TapeWriter } from "../kernel/tape.js";

export const DEFAULT_MAX_COPIES = 10_000;

export interface CapacitySettings extends Settings {
  /** Where counting stops. */
  readonly maxCopies?: number | undefined;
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
  /** Those with the most pods first. */
  readonly domains: readonly { readonly name: string; readonly pods: number }[];
  readonly nodes: readonly { readonly name: string; readonly pods: number }[];
}

export interface CapacityResult {
  readonly workloads: Capacity[];
  readonly warnings: string[];
}

/** Each workload is counted on the cluster as it is, without the other pending work, so they run in parallel. */
export async function capacity(
  snapshot: Snapshot,
  settings: CapacitySettings,
  solver: Solver,
): Promise<CapacityResult> {
  const { maxCopies = DEFAULT_MAX_COPIES } = settings;
  checkCount("maxCopies", maxCopies, 1, 10_000_000);
  const workloads = [...groupBy(queueOf(snapshot), identityOf).values()].flatMap(([work]) => {
    const copy = work?.gang ? gangWork(wholeCopy(work.gang)) : work;
    return copy ? [{ name: nameOf(copy), copy }] : [];
  });
  const copies = workloads.map(({ copy }) => copy);
  const gangs = [...snapshot.gangs, ...copies.flatMap(({ gang }) => gang ?? [])];
  const request = Request.on({ ...snapshot, gangs }, copies, settings);
  const commands = workloads.map(({ name, copy }) => {
    const layout = request.encoder.layOut(copy);
    const command = new TapeWriter();
    request.encoder.write(command, layout);
    return { name, layout, command: command.view(), ...levelFor(layout, request) };
  });

  const quotas = new Quotas(snapshot.quotas, (namespace) => request.population.usedIn(namespace));
  // Workloads of equal pods and constraints have equal answers.
  const answers = new Map<string, Promise<Float64Array> | Float64Array>();
  const counted = commands.map(async ({ name, layout, command, hierarchy, level }): Promise<Capacity> => {
    const { first, pending } = layout.work;
    const wanted = requestOf(pending);
    const allowed = command.length === 0 ? Infinity : quotas.copiesOf(first.namespace, wanted);
    const most = Math.min(maxCopies, allowed);
    const answer = await getOrCreate(answers, `${most} ${command.join()}`, () =>
      command.length === 0 || most === 0
        ? Float64Array.of(Math.min(most, 1))
        : solver.solve(request.scene.task(request.newTape().put(Op.Repeat).put(most).all(command))),
    );
    const { copies, limit, ...where } = tally(answer, layout, request, hierarchy, level);
    const withOneMore = new Map([...wanted].map(([resource, amount]) => [resource, amount * (copies + 1)]));
    const subject = copies > 0 ? `With one more copy, ${name}` : `A copy of ${name}`;
    const reason = copies === allowed ? quotas.refusal(subject, first.namespace, withOneMore) : limit;
    return { workload: name, podsPerCopy: pending.length, copies, ...(reason && { limit: reason }), ...where };
  });
  return { workloads: await Promise.all(counted), warnings: request.warnings.list() };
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

function levelFor(layout: Layout, { scene }: Request): { hierarchy: Hierarchy; level: number } {
  if (layout.kind !== "gang") {
    const { hierarchy } = scene.hierarchyOf(scene.levels.defaultKeys);
    return { hierarchy, level: Math.max(1, hierarchy.keys.length) };
  }
  const { hierarchy, chain, gang } = layout;
  return {
    hierarchy,
    level: levelOf(chain, gang.root.required ?? gang.root.preferred) || Math.max(1, hierarchy.keys.length),
  };
}

function tally(
  numbers: Float64Array,
  layout: Layout,
  request: Request,
  hierarchy: Hierarchy,
  level: number,
): Omit<Capacity, "workload" | "podsPerCopy"> {
  const { answer, outcomes } = request.read(numbers);
  const [byNode, byDomain] = [new Map<string, number>(), new Map<string, number>()];
  let copies = 0;
  let limit: Refusal | undefined;
  for (let turns = answer.next(); turns > 0; turns--) {
    const { placements, unplaced } = outcomes.read(layout);
    if (unplaced[0]) {
      const { code, message, causes } = unplaced[0];
      limit = { code, message, ...(causes ? { causes } : {}) };
    } else {
      copies++;
      for (const { node } of placements) byNode.set(node, (byNode.get(node) ?? 0) + 1);
    }
  }
  for (const [node, pods] of byNode) {
    const name = hierarchy.nameOf(hierarchy.domainOf(request.scene.indexOf(node) ?? 0, level));
    byDomain.set(name, (byDomain.get(name) ?? 0) + pods);
  }
  const ranked = (counts: Map<string, number>): Capacity["nodes"] =>
    [...counts].map(([name, pods]) => ({ name, pods })).sort((a, b) => b.pods - a.pods || compareText(a.name, b.name));
  return {
    copies,
    ...(limit ? { limit } : {}),
    level: hierarchy.keyOf(level),
    domains: ranked(byDomain),
    nodes: ranked(byNode),
  };
}
