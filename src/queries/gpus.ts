// What the free GPUs of each rack are good for.
import type { Solver } from "../kernel/pool.js";
import { inOrder } from "../kernel/question.js";
import { at } from "../model/collections.js";
import type { Node } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import { GPU } from "../model/quantity.js";
import { loneWork, type Work } from "../model/queue.js";
import { podRequests } from "../model/shape.js";
import { replacementIn } from "../scheduler/moves/draft.js";
import type { ClusterView } from "../state/view.js";
import { domainsOf } from "./domains.js";
import { CAUSES, type Kind, kindsOf, noneStranded, type Stranded, strandedOn, totalOf } from "./simulate/stranded.js";
import { gpusOf } from "./simulate/world.js";

export interface DomainGpus {
  readonly name: string;
  readonly total: number;
  readonly free: number;
  /** Of the free ones, on average over the kinds of pod that run or wait. */
  readonly usable: number;
  readonly stranded: number;
  readonly strandedBy: Stranded;
  /** The most pods of `gpusPerPod` that would start in it now. */
  readonly largestGang: number;
}

export interface Gpus {
  readonly level: string;
  /** Of the largest kind of pod that runs or waits, or else of the largest node. */
  readonly gpusPerPod: number;
  readonly domains: readonly DomainGpus[];
}

/** Undefined for a cluster without GPUs. Without a level, it is the narrowest above the host. */
export async function gpusIn(
  view: ClusterView,
  queue: readonly Work[],
  solver: Solver,
  named?: string,
): Promise<Gpus | undefined> {
  const { level, domains } = domainsOf(view, named);
  const nodes = new Map(view.nodes.encodedFor(new Set()).nodes.map((node) => [node.name, node]));
  const gpusOn = ({ allocatable }: Node): number => allocatable.get(GPU) ?? 0;
  const most = [...nodes.values()].reduce((most, node) => Math.max(most, gpusOn(node)), 0);
  if (most === 0) return undefined;
  const seen = kindsOf(
    [...queue.flatMap(({ pending }) => pending), ...view.occupants].filter(({ shape }) => !shape.fault),
  );
  const kinds =
    seen.length > 0 ? seen.map((kind) => ({ ...kind, pod: replacementIn(view, kind.pod) })) : [plainKind(most)];
  const { pod } = kinds.reduce((largest, kind) => (gpusOf(kind.pod) > gpusOf(largest.pod) ? kind : largest));
  const stranded = await strandedOn({ view, kernel: solver }, kinds);
  const session = view.session([loneWork(pod)]);
  const { encoded } = session;
  const { allowed } = encoded.shapeOf(pod.shape).filter;
  const slots = await session.ask(solver, inOrder(encoded.nodes.map((_, node) => session.slots(node, pod.shape))));

  const measured = domains.map(({ name, nodes: own }): DomainGpus => {
    const strandedBy = noneStranded();
    let [total, free, largestGang] = [0, 0, 0];
    for (const node of own.flatMap((name) => nodes.get(name) ?? [])) {
      const index = encoded.indexOf(node.name) ?? 0;
      total += gpusOn(node);
      free += Math.max(
        0,
        view.occupants.podsOn(node.name).reduce((left, one) => left - gpusOf(one), gpusOn(node)),
      );
      largestGang += allowed.has(index) ? at(slots, index) : 0;
      for (const cause of CAUSES) strandedBy[cause] += stranded.get(node.name)?.[cause] ?? 0;
    }
    const lost = totalOf(strandedBy);
    for (const cause of CAUSES) strandedBy[cause] = rounded(strandedBy[cause]);
    return {
      name,
      total,
      free: rounded(free),
      usable: rounded(Math.max(0, free - lost)),
      stranded: rounded(lost),
      strandedBy,
      largestGang,
    };
  });
  return { level, gpusPerPod: rounded(gpusOf(pod)), domains: measured.filter(({ total }) => total > 0) };
}

function rounded(gpus: number): number {
  return Math.round(gpus * 100) / 100;
}

/** A pod that asks for these GPUs and nothing else, and tolerates the taint that keeps other pods off their nodes. */
function plainKind(gpus: number): Kind {
  const requests = new Map([[GPU, gpus]]);
  const containers = [{ name: "main", kind: "app", requests, limits: requests }] as const;
  const tolerations = [{ key: GPU, value: undefined, effect: undefined }];
  const pod: Pod = {
    ...{ id: "default/pod", namespace: "default", labels: {}, terminating: false, priority: 0, preempts: false },
    ...{ nodeName: undefined, startedMs: undefined, deadlineMs: undefined, owner: undefined },
    ...{ zones: undefined, sharedGpus: undefined, devices: undefined, createdMs: Infinity, position: 0, replica: 0 },
    shape: {
      containers,
      requests: podRequests(containers, new Map(), new Map()),
      exclusive: false,
      nodeRules: { selector: [], required: undefined, preferred: [], tolerations },
      podRules: undefined,
      unjudged: [],
    },
  };
  return { pod, weight: 1 };
}
