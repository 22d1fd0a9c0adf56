import { InputError } from "../model/errors.js";
import { emptied, HOSTNAME, type Node } from "../model/node.js";
import { type Labels, matches, selectorOf } from "../model/selector.js";
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { isTiedToNode, replacementOf } from "../formats/core/movable.js";
import { nodeKind } from "../formats/core/node.js";
import { podKind, type PodObject } from "../formats/core/pod.js";
import { termForNode } from "../formats/core/node-rules.js";
import { resourceClaimKind } from "../formats/devices/claim.js";
import { type ResourceSlice, resourceSliceKind } from "../formats/devices/slice.js";
import type { Store } from "../formats/kind.js";
import { attachmentKind, csiNodeKind } from "../formats/storage/kinds.js";
import { groupBy } from "../model/collections.js";
import type { WhatIf } from "../model/what-if.js";
import { type Change, put } from "./change.js";
import { ClusterView } from "./view.js";
import { changesIn } from "./batch.js";

const MAX_COPIES = 100_000;
/** The kinds that show what is in use. */
const OF_USE: readonly unknown[] = [nodeKind, zoneReportKind, resourceClaimKind, attachmentKind];

export function applyWhatIf(view: ClusterView, whatIf: WhatIf): void {
  view.applyAll(changesFor(view, whatIf));
}

export function changesFor(view: ClusterView, { removeNodes = [], addNodes = [] }: WhatIf): Change[] {
  if (removeNodes.length + addNodes.length === 0) return [];
  const nodes = ownNodes(view);
  const pods = [...view.objects.all(podKind).values()].filter(({ phase }) => phase === "active");
  const removed = new Set(removeNodes.flatMap((target) => select(nodes, target)).map(({ name }) => name));
  return [...removals(view, removed, pods), ...additions(view.objects, nodes, addNodes, pods)];
}

/** The same nodes with no pod on them, and nothing reserved or held. */
export function emptyClusterLike(view: ClusterView): ClusterView {
  const empty = new ClusterView(view.settings);
  for (const change of changesIn(view.objects)) {
    if (change.kind === podKind) break;
    if (!OF_USE.includes(change.kind)) empty.apply(change);
  }
  empty.applyAll(ownNodes(view).map((node) => put(nodeKind, node.name, emptied(node))));
  return empty;
}

/** With their reports, but without the resources that stand for device classes. */
function ownNodes({ nodes, objects }: ClusterView): Node[] {
  return nodes
    .all()
    .map((node) => ({ ...node, allocatable: (objects.all(nodeKind).get(node.name) ?? node).allocatable }));
}

/** The copy's own devices and attach limits. */
function* devicesLike(store: Store, like: string, name: string): Generator<Change> {
  for (const slice of store.derived(resourceSliceKind, byNode).get(like) ?? []) {
    const [id, reach] = [`${slice.name}-${name}`, [termForNode(name)]];
    const devices = slice.devices.map((device) => ({ ...device, reach }));
    yield put(resourceSliceKind, id, { ...slice, name: id, nodeName: name, pool: `${slice.pool}/${name}`, devices });
  }
  const limits = store.all(csiNodeKind).get(like);
  if (limits) yield put(csiNodeKind, name, limits);
}

function byNode(slices: ReadonlyMap<string, ResourceSlice>): Map<string | undefined, ResourceSlice[]> {
  return groupBy(slices.values(), ({ nodeName }) => nodeName);
}

function* removals(view: ClusterView, names: ReadonlySet<string>, pods: readonly PodObject[]): Generator<Change> {
  for (const name of names) {
    yield* [put(nodeKind, name, undefined), put(zoneReportKind, name, undefined)];
    for (const { key, state } of view.occupants.on(name)) if (state === "reserved") yield { type: "vacate", key };
  }
  for (const pod of pods) {
    if (pod.nodeName !== undefined && names.has(pod.nodeName))
      yield put(podKind, pod.meta.id, isTiedToNode(pod.meta) || pod.meta.terminating ? undefined : replacementOf(pod));
  }
}

function* additions(
  store: Store,
  nodes: readonly Node[],
  wanted: NonNullable<WhatIf["addNodes"]>,
  pods: readonly PodObject[],
): Generator<Change> {
  const names = new Set(nodes.map(({ name }) => name));
  for (const { like, count, labels } of wanted) {
    if (typeof like !== "string") throw new InputError("each of addNodes must be { like, count }");
    if (!Number.isInteger(count) || count < 1 || count > MAX_COPIES)
      throw new InputError(`the copies of ${like} must number 1 to ${MAX_COPIES}`);
    const [original] = select(nodes, like).map(emptied);
    const daemons = pods.filter((pod) => pod.nodeName === like && isTiedToNode(pod.meta));
    for (let serial = 1, made = 0; original && made < count; serial++) {
      const name = `${like}-copy-${serial}`;
      if (names.has(name)) continue;
      names.add(name);
      made++;
      yield put(nodeKind, name, {
        ...asNew(original),
        name,
        labels: { ...original.labels, ...labels, [HOSTNAME]: name },
      });
      yield* devicesLike(store, like, name);
      for (const pod of daemons) {
        const id = `${pod.meta.id}-${name}`;
        yield put(podKind, id, { ...pod, nodeName: name, meta: { ...pod.meta, id } });
      }
    }
  }
}

export function select(nodes: readonly Node[], target: string | Labels): Node[] {
  const selector = typeof target === "string" ? undefined : selectorOf(target);
  const selected = nodes.filter(({ name, labels }) => (selector ? matches(selector, labels) : name === target));
  if (selected.length > 0) return selected;
  if (typeof target === "string") throw new InputError(`no node is named ${target}`);
  const labels = Object.entries(target).map((pair) => pair.join("="));
  throw new InputError(`no node has the labels ${labels.join(",")}`);
}

/** The node without what describes its present condition. */
export function asNew(node: Node): Node {
  const taints = node.taints.filter(({ key }) => !key.startsWith("node.kubernetes.io/"));
  return { ...node, cordoned: false, ready: true, taints };
}
