// The cluster in figures, for metrics. Its size has a limit, whatever tenants create.
import type { Solver } from "../kernel/pool.js";
import { at, groupBy } from "../model/collections.js";
import { HOSTNAME } from "../model/node.js";
import { Warnings } from "../model/warnings.js";
import { backlogOf } from "../state/backlog.js";
import type { ClusterView } from "../state/view.js";
import { domainsOf } from "./domains.js";
import { type DomainGpus, type Gpus, gpusIn } from "./gpus.js";
import { listQueues, type QueueResource, type QueueStanding, type WaitingWork } from "./queue.js";
import { CAUSES, noneStranded } from "./simulate/stranded.js";

export const MAX_QUEUES = 200;
const [MAX_RESOURCES, MAX_DOMAINS] = [8, 256];
/** The queue of work that is in none, and of work in queues beyond the limit. Real titles have a space in them. */
export const [NO_QUEUE, OTHER_QUEUES] = ["none", "other"];

export interface Overview {
  readonly waiting: readonly {
    readonly queue: string;
    readonly reason: WaitingWork["reason"];
    readonly gangs: number;
    readonly pods: number;
    readonly oldestSeconds: number;
  }[];
  readonly use: readonly (QueueResource & { readonly queue: string })[];
  /** Absent for a cluster without GPUs. */
  readonly gpus?: {
    readonly cluster: DomainGpus;
    readonly gpusPerPod: number;
    /** `domains` is empty for nodes, and for a level that has too many. */
    readonly levels: readonly (Pick<Gpus, "level" | "domains"> & { readonly largestGang: number })[];
  };
}

/** The view must be the query's own, such as a fork. */
export async function overviewOf(view: ClusterView, solver: Solver): Promise<Overview> {
  const warnings = new Warnings();
  const { queue } = backlogOf(view, warnings);
  const { queues, waiting } = await listQueues(view, queue, undefined, solver, warnings);
  const named = queues.slice(0, MAX_QUEUES);
  const names = new Set(named.map((one) => one.queue));
  const labelOf = ({ queue }: WaitingWork): string =>
    queue === undefined ? NO_QUEUE : names.has(queue) ? queue : OTHER_QUEUES;
  const byNode = await gpusIn(view, queue, solver, "node");
  return {
    waiting: [...groupBy(waiting, (work) => `${work.reason} ${labelOf(work)}`).values()].map((alike) => ({
      queue: labelOf(at(alike, 0)),
      reason: at(alike, 0).reason,
      gangs: alike.length,
      pods: alike.reduce((sum, { pods }) => sum + pods, 0),
      oldestSeconds: alike.reduce((most, { ageSeconds = 0 }) => Math.max(most, ageSeconds), 0),
    })),
    use: named.flatMap(useOf),
    ...(byNode && { gpus: byLevel(view, byNode) }),
  };
}

function useOf({ queue, resources }: QueueStanding): Overview["use"] {
  const isLimited = ({ guarantee, ceiling }: QueueResource): number => Number(!!guarantee || ceiling !== undefined);
  return resources
    .filter(({ part }) => part === undefined)
    .sort((a, b) => isLimited(b) - isLimited(a))
    .slice(0, MAX_RESOURCES)
    .map((resource) => ({ queue, ...resource }));
}

function byLevel(view: ClusterView, { gpusPerPod, domains: hosts }: Gpus): NonNullable<Overview["gpus"]> {
  const nodeNames = new Map(domainsOf(view, "node").domains.map(({ name, nodes }) => [name, nodes[0]]));
  const ofNode = new Map(hosts.map((host) => [nodeNames.get(host.name), host]));
  const largestOf = (domains: readonly DomainGpus[]): number =>
    domains.reduce((most, { largestGang }) => Math.max(most, largestGang), 0);
  const levels = view.nodes.encodedFor(new Set()).levels.defaultKeys.map((level) => {
    const domains = domainsOf(view, level)
      .domains.map(({ name, nodes }) =>
        sumOf(
          name,
          nodes.flatMap((node) => ofNode.get(node) ?? []),
        ),
      )
      .filter(({ total }) => total > 0);
    return { level, largestGang: largestOf(domains), domains: domains.length <= MAX_DOMAINS ? domains : [] };
  });
  return {
    cluster: sumOf("cluster", hosts),
    gpusPerPod,
    levels: [...levels, { level: HOSTNAME, largestGang: largestOf(hosts), domains: [] }],
  };
}

function sumOf(name: string, parts: readonly DomainGpus[]): DomainGpus {
  const sum = (read: (part: DomainGpus) => number): number =>
    Math.round(100 * parts.reduce((total, part) => total + read(part), 0)) / 100;
  const strandedBy = noneStranded();
  for (const cause of CAUSES) strandedBy[cause] = sum((part) => part.strandedBy[cause]);
  return {
    name,
    total: sum(({ total }) => total),
    free: sum(({ free }) => free),
    usable: sum(({ usable }) => usable),
    stranded: sum(({ stranded }) => stranded),
    largestGang: sum(({ largestGang }) => largestGang),
    strandedBy,
  };
}
