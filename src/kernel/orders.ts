import { at, groupBy } from "../model/collections.js";
import type { Node, NumaLayout } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import { MAX_AMOUNT } from "../model/quantity.js";
import type { Shape } from "../model/shape.js";
import { Op, Orders } from "./codes.js";
import { writeNode } from "./encode/node.js";
import { resourceList, shapeOperands, writeCluster } from "./encode/shape.js";
import { Kernel } from "./instance.js";
import type { Kubelets } from "../model/settings.js";
import { TapeReader, TapeWriter } from "./tape.js";

/** A kubelet does not judge claims. */
const NO_CLAIMS = 0;

/** A pod on its way to a kubelet, or there already but perhaps not in the node's report. */
export interface Arrival {
  readonly shape: Shape;
  /** The report may show the pod already. */
  readonly optional: boolean;
  readonly mustFit: boolean;
  /** The pod has left instead. The report may still show it, and the room that it freed draws other pods to its zone. */
  readonly leaves: boolean;
}

/** Asks a kernel in this thread, which holds one node at a time, so that nothing can happen between check and commit. */
export class OrderFollower {
  private readonly kernel = new Kernel();

  constructor(private readonly kubelets: Kubelets) {}

  /** Pods of one batch arrive in any order, after all those of the batches before. `least` is the worst case for each zone. */
  follow(
    node: Node,
    numa: NumaLayout,
    residents: readonly Pod[],
    batches: readonly (readonly Arrival[])[],
  ): { allFit: boolean; least: NumaLayout } {
    const shapes = new Set(batches.flatMap((batch) => batch.map(({ shape }) => shape)));
    const resources = resourceList([...shapes].flatMap(({ requests }) => [...requests.keys()]));
    const tape = new TapeWriter();
    writeCluster(tape, 1, resources);
    // The node's totals come out the same in any order, so they are left out of it.
    const allocatable = new Map(resources.map((resource) => [resource, MAX_AMOUNT]));
    writeNode(tape, 0, { ...node, allocatable, numa }, { used: [], pods: residents }, resources, this.kubelets);
    tape.put(Op.Orders).put(0).put(batches.length);
    for (const batch of batches) {
      const kinds = [...groupBy(batch, ({ shape }) => shape)].flatMap(([shape, alike]) => {
        const operands = [...shapeOperands({ ...shape, gpuShare: undefined }, resources), NO_CLAIMS];
        return [...groupBy(alike, flagsOf).values()].map((arrivals) => ({ arrivals, operands }));
      });
      // Shapes that differ only in names are one kind, which keeps the orders few.
      const merged = groupBy(kinds, ({ arrivals, operands }) =>
        kinds.length > 1 ? `${flagsOf(at(arrivals, 0))} ${operands.join()}` : "",
      );
      tape.put(merged.size);
      for (const alike of merged.values()) {
        const { arrivals, operands } = at(alike, 0);
        const { optional, mustFit, leaves } = at(arrivals, 0);
        tape.put(alike.reduce((sum, kind) => sum + kind.arrivals.length, 0));
        tape.flag(optional).flag(mustFit).flag(leaves).all(operands);
      }
    }

    const answer = new TapeReader(this.kernel.run(tape.view()));
    const allFit = answer.next() === Orders.AllFit;
    const free = new Map(resources.map((resource) => [resource, answer.take(answer.next())]));
    answer.expectEnd();
    const zones = numa.zones.map((zone, index) => ({
      ...zone,
      resources: zone.resources.map((entry) => ({
        ...entry,
        available: free.get(entry.name)?.[index] ?? entry.available,
      })),
    }));
    return { allFit, least: { ...numa, zones } };
  }
}

function flagsOf({ optional, mustFit, leaves }: Arrival): number {
  return Number(optional) + 2 * Number(mustFit) + 4 * Number(leaves);
}
