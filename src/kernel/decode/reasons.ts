// Words the kernel's refusals as kube-scheduler would.
import { at, compareText } from "../../model/collections.js";
import { POD_SLOTS } from "../../model/quantity.js";
import type { Shape } from "../../model/shape.js";
import { Cause, CAUSE_BITS, RuleKind } from "../codes.js";
import type { NodeCount } from "../../model/results.js";
import type { EncodedCluster, KnownShape } from "../encoded-cluster.js";
import type { TapeReader } from "../tape.js";
import { deviceReason, requestShortage } from "./devices.js";

export const CLOSED = "node(s) were held for other work, or had refused such a pod";
const SPREAD = "node(s) didn't match pod topology spread constraints";
const RULES: Record<number, string> = {
  [RuleKind.Closed]: CLOSED,
  [RuleKind.PortFree]: "node(s) didn't have free ports for the requested pod ports",
  [RuleKind.Spread]: SPREAD,
  [RuleKind.Affinity]: "node(s) didn't match pod affinity rules",
  [RuleKind.AntiAffinity]: "node(s) didn't match pod anti-affinity rules",
  [RuleKind.ExistingAntiAffinity]: "node(s) didn't satisfy existing pods anti-affinity rules",
  [RuleKind.SoleUser]: "node(s) could not serve a ReadWriteOncePod claim that an earlier pod uses",
  [RuleKind.BesideClaim]: "node(s) did not reach what an earlier pod's shared claim has been given",
};
/** Per-node taints could otherwise make a message as long as the cluster. */
const MAX_CAUSES_SHOWN = 12;

export function causeOf(refusal: number): Cause {
  return refusal & ((1 << CAUSE_BITS) - 1);
}

/** Empty for a node that takes the pod, and for one that the filter leaves out, whose reason only the host knows. */
export function reasonsOf(refusal: number, shape: Shape, encoded: EncodedCluster): string[] {
  const detail = refusal >>> CAUSE_BITS;
  const container = shape.containers[detail];
  const subject = container ? `${container.kind === "app" ? "" : "init "}container ${container.name}` : "pod";
  switch (causeOf(refusal)) {
    case Cause.None:
    case Cause.Filtered:
      return [];
    case Cause.Insufficient:
      return encoded
        .shapeOf(shape)
        .demands.flatMap((resource, bit) =>
          ((detail >>> bit) & 1) === 0
            ? []
            : resource === POD_SLOTS
              ? "Too many pods"
              : (requestShortage(shape.claims, resource) ?? `Insufficient ${resource}`),
        );
    case Cause.Unaligned:
      return [`cannot align ${subject}`];
    case Cause.CannotAllocate:
      return [`cannot allocate pinned resources for ${subject}`];
    case Cause.PartialCores:
      return [`cannot give ${subject} whole cores (full-pcpus-only)`];
    case Cause.TooManyZones:
      return ["node(s) had too many combinations of NUMA zones to judge"];
    case Cause.Devices:
      return shape.claims ? [deviceReason(shape.claims, detail)] : [];
    case Cause.TooManyDevices:
      return ["node(s) had too many combinations of devices to judge"];
    case Cause.Rule:
      return [RULES[detail] ?? "node(s) broke a rule about other pods"];
    case Cause.MissingSpreadLabel:
      return [`${SPREAD} (missing required label)`];
  }
}

export interface Census {
  readonly causes: NodeCount[];
  readonly message: string;
}

/** A full cluster refuses pod after pod for the same reasons. */
const latest = new WeakMap<KnownShape, { entries: Float64Array; refusals: object; census: Census }>();

export function readCensus(answer: TapeReader, shape: Shape, encoded: EncodedCluster): Census {
  const entries = answer.take(2 * answer.next());
  const known = encoded.shapeOf(shape);
  const before = latest.get(known);
  const { refusals } = known.filter;
  if (
    before?.refusals === refusals &&
    before.entries.length === entries.length &&
    entries.every((number, index) => number === before.entries[index])
  )
    return before.census;
  const census = censusOf(entries, shape, encoded);
  latest.set(known, { entries: entries.slice(), refusals, census });
  return census;
}

function censusOf(entries: Float64Array, shape: Shape, encoded: EncodedCluster): Census {
  const counts = new Map(encoded.shapeOf(shape).filter.refusals);
  let available = 0;
  for (let index = 0; index < entries.length; index += 2) {
    const [refusal, nodes] = [at(entries, index), at(entries, index + 1)];
    if (refusal === Cause.None) available = nodes;
    for (const reason of nodes > 0 ? reasonsOf(refusal, shape, encoded) : [])
      counts.set(reason, (counts.get(reason) ?? 0) + nodes);
  }
  const all = [...counts]
    .map(([reason, nodes]) => ({ reason, nodes }))
    .sort((a, b) => b.nodes - a.nodes || compareText(a.reason, b.reason));
  const others = all.slice(MAX_CAUSES_SHOWN).reduce((sum, { nodes }) => sum + nodes, 0);
  const causes = [
    ...all.slice(0, MAX_CAUSES_SHOWN),
    ...(others > 0 ? [{ reason: "node(s) had other reasons", nodes: others }] : []),
  ];
  const listed = causes.map(({ reason, nodes }) => `${nodes} ${reason}`).join(", ");
  return { causes, message: `${available}/${encoded.nodes.length} nodes are available${listed && `: ${listed}`}.` };
}
