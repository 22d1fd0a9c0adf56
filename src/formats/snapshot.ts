// Joins the objects of an inventory into the model.
import { type Gang, group, membersOf, missingMembers } from "../model/gang.js";
import type { Node } from "../model/node.js";
import { isPending } from "../model/pod.js";
import type { Snapshot } from "../model/snapshot.js";
import { Warnings } from "../model/warnings.js";
import { Classes, namespaceKind } from "./core/classes.js";
import { zoneReportKind } from "./core/node-resource-topology.js";
import { nodeKind } from "./core/node.js";
import { type Member, podKind } from "./core/pod.js";
import { groupPods } from "./grouping.js";
import type { Inventory } from "./inventory.js";
import type { Store } from "./kind.js";
import { GANG_KINDS } from "./kinds.js";
import { toMember } from "./members.js";
import { budgetsIn } from "./sharing/disruption-budget.js";
import { elasticQuotaKind, quotasIn } from "./sharing/elastic-quota.js";
import { labelByHyperNodes, tierKey, tiersOf } from "./topology/hyper-nodes.js";
import { checkLevels, topologyKinds } from "./topology/levels.js";
import { detectTopologies } from "./topology/well-known.js";
import { applyWhatIf, type WhatIf } from "./what-if.js";

export interface SnapshotOptions extends WhatIf {
  /** Node label keys, widest first, in place of any topology in the input. */
  readonly levels?: readonly string[] | undefined;
}

export function takeSnapshot(inventory: Inventory, options: SnapshotOptions = {}): Snapshot {
  const warnings = new Warnings();
  const context = { store: inventory, warnings, classes: new Classes(inventory, warnings) };
  const active = [...inventory.all(podKind).values()].filter(({ phase }) => phase === "active");
  const { nodes, pods } = applyWhatIf({ nodes: nodesOf(inventory, warnings), pods: active }, options);
  if (nodes.length === 0) warnings.add("The input has no nodes");

  const members = pods.map((pod) => toMember(pod, pod.meta, 0, context));
  const { gangs, ungrouped, made } = groupPods(
    members.filter((pod) => !pod.terminating),
    context,
  );
  for (const pod of members) if (pod.terminating && isPending(pod)) gangs.push(beingDeleted(pod));
  warnOfAbsentMembers(gangs, inventory, warnings);
  return {
    nodes,
    bound: [...members, ...made].filter((pod) => !isPending(pod)),
    lone: ungrouped.filter(isPending),
    gangs: options.levels ? gangs.map((gang) => ({ ...gang, levels: undefined })) : gangs,
    topologies: options.levels ? [checkedLevels(options.levels, nodes, warnings)] : topologiesOf(inventory, nodes),
    namespaces: inventory.all(namespaceKind),
    quotas: checkedQuotas(inventory, warnings),
    budgets: budgetsIn(inventory),
    warnings: [...inventory.warnings.list(), ...warnings.list()],
  };
}

function nodesOf(store: Store, warnings: Warnings): readonly Node[] {
  const [nodes, reports] = [store.all(nodeKind), store.all(zoneReportKind)];
  for (const [name, { ignored, policy, zones }] of reports) {
    if (!nodes.has(name)) warnings.add("There is no node for the NodeResourceTopology", name);
    if (ignored !== undefined)
      warnings.add(`The topology manager setting "${ignored}" is unknown, so it is ignored on`, name);
    if (zones.length === 0 && policy !== "none")
      warnings.add("No zone of type Node is listed, so NUMA admission is not checked on", name);
  }
  const joined = [...nodes.values()].map((node) => {
    if (node.allocatable.size === 0) warnings.add("status.allocatable is empty, so nothing fits on", node.name);
    const numa = reports.get(node.name);
    return numa && numa.zones.length > 0 ? { ...node, numa } : node;
  });
  return labelByHyperNodes(joined, store);
}

export function topologiesOf(store: Store, nodes: readonly Node[]): (readonly string[])[] {
  const defined = topologyKinds.flatMap((kind) => [...store.all(kind).values()].map(({ keys }) => keys));
  const tiers = tiersOf(store).map(tierKey);
  if (tiers.length > 0) defined.push(tiers);
  return defined.length > 0 ? defined : detectTopologies(nodes);
}

/** Only pods are placed, so a gang that lacks them would otherwise pass for one with nothing to do. */
function warnOfAbsentMembers(gangs: readonly Gang[], store: Store, warnings: Warnings): void {
  for (const { id, root } of gangs) {
    if (!membersOf(root).some(isPending) && missingMembers(root))
      warnings.add("Below its minimum, with no pending pod to place", id);
  }
  if (store.all(podKind).size > 0 || gangs.length > 0) return;
  for (const kind of GANG_KINDS) {
    for (const id of store.all(kind).keys()) warnings.add("The input has no pods for", `${kind.name} ${id}`);
  }
}

function checkedQuotas(store: Store, warnings: Warnings): Snapshot["quotas"] {
  const quotas = quotasIn(store);
  for (const { id, namespace } of store.all(elasticQuotaKind).values())
    if (quotas.get(namespace)?.id !== id) warnings.add("Only a namespace's oldest ElasticQuota counts, and not", id);
  return quotas;
}

function checkedLevels(levels: readonly string[], nodes: readonly Node[], warnings: Warnings): readonly string[] {
  checkLevels(levels);
  for (const key of levels)
    if (!nodes.some(({ labels }) => Object.hasOwn(labels, key))) warnings.add("No node has the label of level", key);
  return levels;
}

function beingDeleted(pod: Member): Gang {
  return {
    id: pod.id,
    root: group(pod.id, { members: [pod] }),
    hold: { code: "incomplete", message: "it is being deleted" },
  };
}
