// Which queue a pod is in, and what it counts for there.
import { getOrCreate } from "../../model/collections.js";
import type { Amounts } from "../../model/quantity.js";
import { type Branch, columnOf, type QueueSource, type Tree, titleOf } from "../../model/queue-tree.js";
import { labelOf, matches } from "../../model/selector.js";
import { type Shape, usageOf } from "../../model/shape.js";
import { nodeKind } from "../core/node.js";
import type { Member } from "../core/pod.js";
import { kaiGroupOf } from "../gangs/kai.js";
import { volcanoQueueOf } from "../gangs/volcano.js";
import type { Kind, Store } from "../kind.js";
import type { Meta } from "../meta.js";
import { CLUSTER_QUEUE, clusterQueueKind, flavorColumn, localQueueKind } from "./cluster-queue.js";
import { flavorsInUse, QUEUE_NAME } from "./kueue.js";
import { KAI_QUEUE, NON_PREEMPTIBLE, VOLCANO_QUEUE } from "./queues.js";
import type { Sharing, TeamQueue } from "./teams.js";

const [KUEUE_LOCAL, KUEUE_CLUSTER] = ["kueue.x-k8s.io/local-queue-name", "kueue.x-k8s.io/cluster-queue-name"];
const KUEUE_MARKS = [KUEUE_LOCAL, KUEUE_CLUSTER, "kueue.x-k8s.io/podset", "kueue.x-k8s.io/managed"];
const [KAI_NAME, KAI_PREEMPTIBILITY] = ["kai.scheduler/queue", "kai.scheduler/preemptibility"];
const VOLCANO_NAME = "scheduling.volcano.sh/queue-name";
/** What names a queue on a pod. */
export const QUEUE_KEYS: Partial<Record<QueueSource, string>> = {
  kueue: QUEUE_NAME,
  kai: KAI_NAME,
  volcano: VOLCANO_NAME,
};
const KAI_NON_PREEMPTIBLE_PRIORITY = 100;
const MAX_OWNERS = 4;

export interface Membership {
  readonly branch: Branch;
  /** By column. */
  readonly demand: Amounts;
  /** Kueue has admitted it, so it counts against its queue but is not judged. */
  readonly isAdmitted?: boolean;
  /** It is never evicted. */
  readonly isPinned?: boolean;
  /** Why it cannot join its queue, though that may be open. */
  readonly obstacle?: string | undefined;
}

type Described = Pick<Meta, "labels" | "annotations">;

/** Good for as long as the queues stay as they are. A queue that a pod names comes before a team that selects it. */
export class Memberships {
  private readonly byName = new Map<string, Map<string, Branch>>();
  /** Each in the order of the configuration. */
  private readonly teamsByNamespace = new Map<string, (readonly [TeamQueue, Branch])[]>();
  private readonly teamsAnywhere: (readonly [TeamQueue, Branch])[] = [];
  private readonly usages = new WeakMap<Shape, Amounts>();

  constructor(
    private readonly store: Store,
    trees: readonly Tree[],
    private readonly sharing: Sharing,
    private readonly workloadKinds: readonly Kind<{ readonly meta: Meta }>[],
  ) {
    for (const { branches } of trees)
      for (const branch of branches.values())
        getOrCreate(this.byName, branch.queue.kind, () => new Map<string, Branch>()).set(branch.queue.id, branch);
    for (const team of sharing.teams) {
      const branch = this.byName.get(team.kind)?.get(team.id);
      if (!branch) continue;
      for (const namespace of team.inNamespaces)
        getOrCreate(this.teamsByNamespace, namespace, () => []).push([team, branch]);
      if (team.inNamespaces.length === 0 && team.selector) this.teamsAnywhere.push([team, branch]);
    }
  }

  of(pod: Member): Membership | undefined {
    return this.inKueue(pod) ?? this.inKai(pod) ?? this.inVolcano(pod) ?? this.inTeam(pod);
  }

  private inKueue(pod: Member): Membership | undefined {
    const queues = this.byName.get(CLUSTER_QUEUE);
    if (!queues) return undefined;
    const { labels, namespace, awaitedFlavors, nodeName } = pod;
    const name = labelOf(labels, KUEUE_LOCAL) ?? this.inherited(pod, "labels", QUEUE_NAME);
    const id = `${namespace}/${name ?? (awaitedFlavors ? "default" : "")}`;
    const local = this.store.all(localQueueKind).get(id);
    const branch = queues.get(local?.clusterQueue ?? labelOf(labels, KUEUE_CLUSTER) ?? "");
    if (!branch) return undefined;
    const groups = this.store.all(clusterQueueKind).get(branch.queue.id)?.groups ?? [];
    const nodeLabels = this.store.all(nodeKind).get(nodeName ?? "")?.labels;
    const flavors =
      (nodeName === undefined && awaitedFlavors?.[0]?.flavors) ||
      flavorsInUse(groups, pod.shape, nodeLabels, this.store);
    const demand = new Map<string, number>();
    for (const [resource, amount] of this.usageOf(pod.shape)) {
      const flavor = flavors.get(resource);
      if (flavor !== undefined) demand.set(resource, amount).set(flavorColumn(resource, flavor), amount);
    }
    // Where topofit enforces Kueue's queues in its stead, only Kueue's own labels show that it has had its say.
    const isAdmitted = this.sharing.sources?.includes("kueue")
      ? KUEUE_MARKS.some((key) => labelOf(labels, key) !== undefined)
      : awaitedFlavors === undefined;
    const obstacle = local?.closed && `${titleOf({ kind: "LocalQueue", id })} is closed: ${local.closed}`;
    return { branch, demand, isAdmitted, obstacle };
  }

  private inKai(pod: Member): Membership | undefined {
    const queues = this.byName.get(KAI_QUEUE);
    if (!queues) return undefined;
    const group = kaiGroupOf(pod, this.store);
    const branch = queues.get(group?.queue ?? this.inherited(pod, "labels", KAI_NAME) ?? "");
    if (!branch) return undefined;
    const stated = group?.preemptibility ?? this.inherited(pod, "labels", KAI_PREEMPTIBILITY);
    const usage = this.usageOf(pod.shape);
    if (stated === "preemptible" || (stated !== "non-preemptible" && pod.priority < KAI_NON_PREEMPTIBLE_PRIORITY))
      return { branch, demand: usage };
    const pinned = [...usage].map(([resource, amount]) => [columnOf(resource, NON_PREEMPTIBLE), amount] as const);
    return { branch, demand: new Map([...usage, ...pinned]), isPinned: true };
  }

  private inVolcano(pod: Member): Membership | undefined {
    const queues = this.byName.get(VOLCANO_QUEUE);
    const name = queues && (volcanoQueueOf(pod, this.store) ?? this.inherited(pod, "annotations", VOLCANO_NAME));
    const branch = name === undefined ? undefined : queues?.get(name);
    return branch && { branch, demand: this.usageOf(pod.shape) };
  }

  private inTeam({ namespace, labels, shape }: Member): Membership | undefined {
    const selects = ([{ selector }]: readonly [TeamQueue, Branch]): boolean => !selector || matches(selector, labels);
    const found = this.teamsByNamespace.get(namespace)?.find(selects) ?? this.teamsAnywhere.find(selects);
    return found && { branch: found[1], demand: this.usageOf(shape) };
  }

  /** The pod's own label or annotation, or else that of the nearest workload above it. */
  private inherited(pod: Member, part: keyof Described, key: string): string | undefined {
    let value = labelOf(pod.workload?.[part] ?? pod[part], key) ?? labelOf(pod[part], key);
    for (let [owner, steps] = [pod.owner, 0]; value === undefined && owner && steps < MAX_OWNERS; steps++) {
      const meta = this.workloadNamed(pod.namespace, owner);
      [value, owner] = [meta && labelOf(meta[part], key), meta?.owner];
    }
    return value;
  }

  private workloadNamed(namespace: string, owner: NonNullable<Meta["owner"]>): Meta | undefined {
    const [name, id] =
      owner.kind === "ReplicaSet"
        ? ["Deployment", `${namespace}/${owner.name.replace(/-[a-z0-9]+$/, "")}`]
        : [owner.kind, `${namespace}/${owner.name}`];
    for (const kind of this.workloadKinds) {
      // Two groups have a kind called Job.
      const isIt = kind.name === name && (owner.apiVersion?.startsWith(`${kind.group}/`) ?? true);
      const workload = isIt ? this.store.all(kind).get(id) : undefined;
      if (workload) return workload.meta;
    }
    return undefined;
  }

  private usageOf(shape: Shape): Amounts {
    return shape.gpuShare || shape.claims ? getOrCreate(this.usages, shape, () => usageOf(shape)) : shape.requests;
  }
}
