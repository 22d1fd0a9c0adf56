// Turns workloads into the pods that their controllers would make, beside those that exist already.
import { getOrCreate, groupBy } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import type { Gang } from "../../model/gang.js";
import { isPending, ownerName } from "../../model/pod.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { Member, Template } from "../core/pod.js";
import type { Context } from "../gangs/format.js";
import { indexAt } from "../gangs/rank.js";
import type { Kind } from "../kind.js";
import { MAX_EXPANDED_PODS } from "../limits.js";
import type { Meta } from "../meta.js";
import { toMember } from "../members.js";
import { PRIORITY_CLASS } from "../sharing/kueue.js";

/** A workload object as read. */
export interface Workload {
  readonly meta: Meta;
  /** The most pods that it stands for, so that an absurd count is refused before any is made. */
  readonly size: number;
}

export interface WorkloadKind<T extends Workload = Workload> extends Kind<T> {
  /** The workload's pods that are in none of the gangs returned wait on their own. */
  expand(workload: T, expansion: Expansion): ImpliedGang[];
}

/** A gang that a workload or its annotations imply. A PodGroup that its pods name has the last word on its minimum. */
export interface ImpliedGang {
  readonly id: string;
  readonly members: readonly Member[];
  /** Any PodGroup that its pods name was made from this workload, and says nothing more. */
  readonly overridesPodGroups?: boolean;
  /** From the WorkloadPriorityClass that the workload names. */
  readonly queuePriority?: number | undefined;
  /** May throw `Blocked`. */
  build(): Gang;
}

export interface Replicas {
  readonly workload: Meta;
  readonly kind: string;
  readonly count: number;
  readonly existing: readonly Member[];
  /** The label that holds a pod's index. */
  readonly indexLabel?: string | undefined;
  /** The first index from this one on that needs a pod. */
  readonly nextIndex?: (index: number) => number;
  /** A live controller makes each pod only once the one before runs, so the gang cannot wait for them. */
  readonly isOrdered?: boolean;
  readonly describe: (index: number) => { name: string; template: Template; labels: Labels };
}

export interface Filled {
  /** In index order. */
  readonly members: Member[];
  /** How many more pods there should be, which are only counted. */
  readonly absent: number;
}

/**
 * A pod that a live controller has yet to make gets a stand-in, which shows the slice or subgroup that lacks it.
 * Stand-ins may outnumber the pods that exist by this many. The rest are counted, so that a width costs nothing.
 */
export const SPARE_STAND_INS = 16;
/** How many pods that an ordered controller is holding back are planned together with the one that waits. */
const MAX_FORESEEN = 1000;

/** What controllers and webhooks add to a workload's pods to say which belong together. */
const SHARED_BY_SIBLINGS =
  /^(pod-group-name|scheduling\.(k8s\.io|volcano\.sh)\/group-name|scheduling\.x-k8s\.io\/pod-group|.*\.sigs\.k8s\.io\/(job|group)-key|(batch\.kubernetes\.io\/)?controller-uid)$/;

function sharedOf(labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).filter(([key]) => SHARED_BY_SIBLINGS.test(key)));
}

export class Expansion {
  readonly made: Member[] = [];
  /** Existing pods that some workload has accounted for. */
  readonly adopted = new Set<Member>();
  /** The stand-ins that are planned, so that the pods before them go where all will fit, but are never bound. */
  readonly foreseen = new Set<Member>();
  /** A live controller makes the pods, so only the gangs that have some already are of interest. */
  isPartial = false;
  private readonly indexes = new Map<string, Map<string, Member[]>>();
  private readonly madeIds = new Set<string>();
  private readonly expanded = new Set<string>();

  /** `pods` are those that are neither finished nor being deleted. */
  constructor(
    readonly context: Context,
    private readonly pods: readonly Member[],
  ) {}

  run(kind: WorkloadKind): ImpliedGang[] {
    return [...this.context.store.all(kind).values()].flatMap((workload) => {
      this.expanded.add(`${kind.name} ${workload.meta.id}`);
      if (workload.meta.terminating) return [];
      this.checkRoom(workload.size, kind.name, workload.meta);
      return this.expand(kind, workload);
    });
  }

  runAround(kind: WorkloadKind, workload: Workload): ImpliedGang[] {
    this.isPartial = true;
    return this.expand(kind, workload);
  }

  /** Owners are expanded before the workloads that they own, which then have nothing to add. */
  hasExpanded(kind: string, id: string): boolean {
    return this.expanded.has(`${kind} ${id}`);
  }

  labelled(namespace: string, key: string, value: string): readonly Member[] {
    return this.lookUp(key, (pod) => labelOf(pod.labels, key), namespace, value);
  }

  ownedByJob(namespace: string, name: string): readonly Member[] {
    return this.lookUp(" job", (pod) => ownerName(pod, "batch", "Job"), namespace, name);
  }

  inNamespace(namespace: string): readonly Member[] {
    return this.lookUp(" all", () => "", namespace, "");
  }

  /** The existing pods, and new ones for the lowest indexes that lack one, in index order. */
  fill(replicas: Replicas): Filled {
    const { workload, kind, count, existing, indexLabel, nextIndex = (index) => index, describe } = replicas;
    const foresees = this.isPartial && !!replicas.isOrdered;
    const standIns = !foresees ? existing.length + SPARE_STAND_INS : existing.some(isPending) ? MAX_FORESEEN : 0;
    const wanted = this.isPartial ? Math.min(count, existing.length + standIns) : count;
    const madeBefore = this.made.length;
    if (!this.isPartial) this.checkRoom(count - existing.length, kind, workload);
    const indexed = existing
      .filter((pod) => !this.adopted.has(pod))
      .map((pod) => ({ pod, index: (indexLabel === undefined ? undefined : indexAt(pod, indexLabel)) ?? Infinity }));
    const [taken, present] = [new Set(indexed.map(({ index }) => index)), new Set(existing)];
    for (const { pod } of indexed) this.adopted.add(pod);
    // A Deployment's pods are each scheduled for themselves, so one's group says nothing of the next.
    const sibling = kind === "Deployment" ? undefined : existing[0];
    const shared = { labels: sharedOf(sibling?.labels ?? {}), annotations: sharedOf(sibling?.annotations ?? {}) };
    for (let index = nextIndex(0); indexed.length < wanted; index = nextIndex(index + 1)) {
      if (taken.has(index)) continue;
      const { name, template: own, labels } = describe(index);
      const template = {
        ...own,
        isAdmitted: this.isPartial || !!own.isAdmitted,
        labels: { ...own.labels, ...labels, ...shared.labels },
        annotations: sibling ? { ...own.annotations, ...shared.annotations } : own.annotations,
      };
      const [namesake] = this.lookUp(" id", (pod) => pod.id, workload.namespace, `${workload.namespace}/${name}`);
      if (namesake && present.has(namesake)) continue;
      // A pod written by hand under the very name is taken to be this replica.
      const pod = namesake && !namesake.owner && !this.adopted.has(namesake) ? namesake : undefined;
      if (pod) this.adopted.add(pod);
      indexed.push({ pod: pod ?? this.make(workload, kind, name, namesake !== undefined, template), index });
    }
    const members = indexed.sort((a, b) => (a.index === b.index ? 0 : a.index - b.index)).map(({ pod }) => pod);
    if (foresees) for (const pod of this.made.slice(madeBefore)) this.foreseen.add(pod);
    return { members, absent: foresees ? 0 : Math.max(0, count - members.length) };
  }

  /** Pods that exist already do not have the workload's labels, so its gangs carry its place in the queue. */
  private expand(kind: WorkloadKind, workload: Workload): ImpliedGang[] {
    const gangs = kind.expand(workload, this);
    const [name, { kueue }] = [labelOf(workload.meta.labels, PRIORITY_CLASS), this.context.classes];
    if (name === undefined) return gangs;
    return gangs.map((gang) => {
      const waiting = gang.members.find(isPending);
      return waiting ? { ...gang, queuePriority: kueue.priorityNamed(name, waiting.id) } : gang;
    });
  }

  private checkRoom(pods: number, kind: string, { id }: Meta): void {
    if (this.made.length + pods <= MAX_EXPANDED_PODS) return;
    throw new InputError(`${kind} ${id}: the workloads ask for more than the limit of ${MAX_EXPANDED_PODS} pods`);
  }

  private make(workload: Meta, kind: string, name: string, isTaken: boolean, template: Template): Member {
    let id = `${workload.namespace}/${name}`;
    for (let taken = isTaken; taken || this.madeIds.has(id); taken = false) id += `-${kind.toLowerCase()}`;
    this.madeIds.add(id);
    const meta = { ...workload, id, uid: undefined, owner: { kind, name: workload.name } };
    const pod = toMember(template, meta, this.made.length + 1, this.context);
    this.made.push(pod);
    return pod;
  }

  private lookUp(
    index: string,
    valueOf: (pod: Member) => string | undefined,
    namespace: string,
    value: string,
  ): Member[] {
    const byValue = getOrCreate(this.indexes, index, () =>
      groupBy(this.pods, (pod) => {
        const value = valueOf(pod);
        return value === undefined ? "" : `${pod.namespace}/${value}`;
      }),
    );
    return byValue.get(`${namespace}/${value}`) ?? [];
  }
}
