// What a dry run warns of in the cluster as a whole. Each is a reason why its answer may not be the cluster's.
import { koordinatorPolicyOf } from "../formats/core/koordinator-zones.js";
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { nodeKind } from "../formats/core/node.js";
import { type Member, podKind } from "../formats/core/pod.js";
import { gangAnnotations } from "../formats/gangs/format.js";
import { GANG_KINDS } from "../formats/kinds.js";
import { elasticQuotaKind, quotasIn } from "../formats/sharing/elastic-quota.js";
import { hyperNodeKind } from "../formats/topology/hyper-nodes.js";
import { checkLevels } from "../formats/topology/levels.js";
import { InputError } from "../model/errors.js";
import { type Gang, type Group, groupsOf, membersOf, missingMembers } from "../model/gang.js";
import { HOSTNAME, type Node } from "../model/node.js";
import { isListed } from "../model/pinning.js";
import { isPending } from "../model/pod.js";
import { CPU, MEMORY } from "../model/quantity.js";
import type { Work } from "../model/queue.js";
import { matches } from "../model/selector.js";
import { everyKubelet, kubeletOf, type Settings } from "../model/settings.js";
import type { Warnings } from "../model/warnings.js";
import { resourcesOf } from "./nodes.js";
import type { ClusterView } from "./view.js";

const NO_LEVELS =
  "No levels are known (give --levels or a Topology), so only the labels that its topology names group the nodes for";

export function warnOfCluster(view: ClusterView, warnings: Warnings): void {
  const { objects, settings } = view;
  for (const [name, { ignored, policy, zones, fault }] of objects.all(zoneReportKind)) {
    if (!objects.all(nodeKind).has(name)) warnings.add("There is no node for the NodeResourceTopology", name);
    if (fault !== undefined)
      warnings.add("Nothing is placed on a node whose NodeResourceTopology cannot be read", name);
    if (ignored !== undefined)
      warnings.add(`The topology manager setting "${ignored}" is unknown, so it is ignored on`, name);
    if (zones.length === 0 && policy !== "none")
      warnings.add("No zone of type Node is listed, so NUMA admission is not checked on", name);
  }
  const nodes = view.nodes.all();
  if (nodes.length === 0) warnings.add("The input has no nodes");
  for (const { name, allocatable } of nodes)
    if (allocatable.size === 0) warnings.add("status.allocatable is empty, so nothing fits on", name);
  for (const node of nodes) {
    const policy = koordinatorPolicyOf(node);
    if (policy !== "Restricted" && policy !== "SingleNUMANode") continue;
    if (!objects.all(zoneReportKind).get(node.name)?.isKoordinators)
      warnings.add("Without its own NodeResourceTopology, Koordinator's NUMA policy is not checked on", node.name);
    else if (policy === "Restricted")
      warnings.add("Koordinator's policy Restricted is checked for CPUs but not for memory on", node.name);
  }
  warnOfHyperNodes(view, warnings);
  warnOfSettings(nodes, settings, warnings);
  for (const title of view.queues.trees.flatMap(({ orphans }) => orphans))
    warnings.add("A queue's parent is not in the input, or lies below it, so no parent limits", title);
  const quotas = quotasIn(objects);
  for (const { id, namespace } of objects.all(elasticQuotaKind).values())
    if (quotas.get(namespace)?.id !== id) warnings.add("Only a namespace's oldest ElasticQuota counts, and not", id);
}

/** Only pods are placed, so a gang that lacks them would otherwise pass for one with nothing to do. */
export function warnOfGangs(view: ClusterView, gangs: readonly Gang[], warnings: Warnings): void {
  const { objects, occupants } = view;
  warnOfLevels(view, gangs, warnings);
  for (const node of occupants.occupiedNodes) {
    for (const { pod } of objects.all(nodeKind).has(node) ? [] : occupants.on(node))
      warnings.add("Bound to a node that is not in the input", `${pod.id} (${node})`);
  }
  for (const { id, root } of gangs) {
    if (!membersOf(root).some(isPending) && missingMembers(root))
      warnings.add("Below its minimum, with no pending pod to place", id);
  }
  if (objects.all(podKind).size > 0 || gangs.length > 0) return;
  for (const kind of GANG_KINDS) {
    for (const id of objects.all(kind).keys()) warnings.add("The input has no pods for", `${kind.name} ${id}`);
  }
}

/** Only of the devices that the work asks for, since many clusters have some that belong to no zone. */
export function warnOfDevices({ objects, nodes }: ClusterView, queue: readonly Work[], warnings: Warnings): void {
  let wanted: ReadonlySet<string> | undefined;
  for (const name of objects.all(zoneReportKind).keys()) {
    for (const { resource, isAwaited } of nodes.unlisted.on(name)) {
      if (!(wanted ??= resourcesOf(queue)).has(resource)) continue;
      const outcome = isAwaited
        ? "until the exporter is restarted (or see kubelet.unlistedDevices), no pod that asks for it is placed on"
        : "it is judged by the totals (see kubelet.devicesWithoutNuma) on";
      warnings.add(`No zone lists ${resource}, so ${outcome}`, name);
    }
  }
}

/** Without levels, nothing says which racks are near each other, or that two racks of one name are different. */
function warnOfLevels({ nodes }: ClusterView, gangs: readonly Gang[], warnings: Warnings): void {
  if (gangs.length === 0 || nodes.topologies.of(nodes.all()).some((keys) => keys.length > 0)) return;
  const namesLevel = ({ required = HOSTNAME, preferred = HOSTNAME }: Group): boolean =>
    required !== HOSTNAME || preferred !== HOSTNAME;
  // Kueue's unconstrained topology and Volcano's soft one name no level, and still ask to be packed.
  const asksToBePacked = ({ asksForGang, annotations }: Member): boolean =>
    asksForGang &&
    gangAnnotations(annotations).some(([key, value]) => key.includes("topology") && ["true", "soft"].includes(value));
  for (const { id, root } of gangs) {
    const waiting = membersOf(root).filter(isPending) as Member[];
    if (waiting.length > 0 && (groupsOf(root).some(namesLevel) || waiting.some(asksToBePacked)))
      warnings.add(NO_LEVELS, id);
  }
}

/** A broken tree in the user's own manifests is theirs to mend. */
function warnOfHyperNodes({ nodes, objects, isLive }: ClusterView, warnings: Warnings): void {
  const { fault } = nodes.topologies;
  if (fault === undefined) return;
  if (!isLive && [...objects.all(hyperNodeKind).values()].some(({ isStored }) => !isStored))
    throw new InputError(fault);
  warnings.add("The HyperNodes form no tree, so they are ignored", fault);
}

function warnOfSettings(nodes: readonly Node[], settings: Settings, warnings: Warnings): void {
  if (settings.levels) checkLevels(settings.levels);
  for (const key of settings.levels ?? [])
    if (!nodes.some(({ labels }) => Object.hasOwn(labels, key))) warnings.add("No node has the label of level", key);
  const managers = [
    [CPU, "cpuManagerPolicy"],
    [MEMORY, "memoryManagerPolicy"],
  ] as const;
  for (const [resource, policy] of managers) {
    for (const node of everyKubelet(settings).some((kubelet) => kubelet[policy] === "static") ? nodes : []) {
      if (node.numa && kubeletOf(settings, node)[policy] === "static" && !isListed(node.numa, resource))
        warnings.add(`No zone reports allocatable ${resource}, so its alignment is not checked on`, node.name);
    }
  }
  settings.kubeletPools?.forEach(({ selector }, index) => {
    if (!nodes.some(({ labels }) => matches(selector, labels)))
      warnings.add("No node matches the selector of", `kubelet.pools[${index}]`);
  });
  for (const resource of Object.keys(settings.weights ?? {})) {
    if (!nodes.some(({ allocatable }) => allocatable.has(resource)))
      warnings.add("No node has the weighted resource", resource);
  }
}
