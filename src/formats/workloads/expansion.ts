// Turns workloads into the pods that their controllers would make, beside those that exist already.
import { getOrCreate, groupBy } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import type { Gang } from "../../model/gang.js";
import { isPending, ownerName } from "../../model/pod.js";
import { labelOf, type Labels } from "../../model/selector.js";
import type { Member, Template } from "../core/pod.js";
import type { Context } from "../gangs/format.js";
import { indexAt } from "../gangs/rank.js";
import type { Kind, Store } from "../kind.js";
import { MAX_EXPANDED_PODS } from "../limits.js";
import type { Meta } from "../meta.js";
import { toMember } from "../members.js";
import { PRIORITY_CLASS } from "../sharing/kueue.js";

/** A workload object as read. */
export interface Workload {
  readonly meta: Meta;
  /** The most pods that it stands for, so that an absurd count is refused before any is made. */
  readonly size: number;
  /** Its controller makes no pods for now, so no seat is kept for any. */
  readonly isSuspended?: boolean;
  /** It is a part of another workload, and so a gang whether or not it asks to be. */
  readonly isWrapped?: boolean;
}

export interface WorkloadKind<T extends Workload = Workload> extends Kind<T> {
  /** The workload's pods that are in none of the gangs returned wait on their own. */
  expand(workload: T, expansion: Expansion): ImpliedGang[];
}

const liveKinds = new Map<WorkloadKind, WorkloadKind>();

/** The same kind as listed from a cluster, kept apart so that a dry run does not add the pods that one lacks. */
export function liveKindOf<T extends Workload>(kind: WorkloadKind<T>): WorkloadKind<T> {
  return getOrCreate(liveKinds, kind, () => ({ ...kind })) as WorkloadKind<T>;
}

export function findWorkload<T extends Workload>(store: Store, kind: WorkloadKind<T>, id: string): T | undefined {
  return store.all(liveKindOf(kind)).get(id) ?? store.all(kind).get(id);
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
  /** For pods whose index is in no one label. */
  readonly indexOf?: ((pod: Member) => number | undefined) | undefined;
  /** A live controller makes the pods from this index on only once others are placed, so the gang cannot wait for them. */
  readonly lateFrom?: number | undefined;
  /** A pod of another role, whose PodGroup these join too. */
  readonly relative?: Member | undefined;
  readonly describe: (index: number) => { name: string; template: Template; labels: Labels };
}

export interface Filled {
  /** In index order. */
  readonly members: Member[];
  /** How many more pods there should be, which are only counted. */
  readonly absent: number;
  /** How many late pods are not planned now, and are not waited for either. */
  readonly deferred?: number;
}

/**
 * A pod that a live controller has yet to make gets a stand-in, which shows the slice or subgroup that lacks it.
 * Stand-ins may outnumber the pods that exist by this many. The rest are counted, so that a width costs nothing.
 */
export const SPARE_STAND_INS = 16;
/** How many late pods of one workload are planned together with those that exist. */
const MAX_LATE_PODS = 4000;

/** What controllers and webhooks add to a workload's pods to say which belong together. */
const SHARED_BY_SIBLINGS =
  /^(pod-group-name|scheduling\.(k8s\.io|volcano\.sh)\/group-name|scheduling\.x-k8s\.io\/pod-group|.*\.sigs\.k8s\.io\/(job|group)-key|(batch\.kubernetes\.io\/)?controller-uid)$/;

function sharedOf(sibling: Labels = {}, relative: Labels = {}): Labels {
  const ofRelative = Object.entries(relative).filter(([key]) => !/-(key|uid)$/.test(key));
  return Object.fromEntries(
    [...ofRelative, ...Object.entries(sibling)].filter(([key]) => SHARED_BY_SIBLINGS.test(key)),
  );
}

type KindName = Pick<WorkloadKind, "group" | "name">;

export class Expansion {
  readonly made: Member[] = [];
  /** Existing pods that some workload has accounted for. */
  readonly adopted = new Set<Member>();
  /** For the pods of roles that take turns: 0 if they end before stage 1 begins, which ends before stage 2. */
  readonly stages = new Map<Member, number>();
  /** How many more late pods of the present workload get a stand-in. */
  lateLeft = 0;
  /** A live controller makes the pods, so only the gangs that have some already are of interest. */
  isPartial = false;
  private isSuspended = false;
  private readonly indexes = new Map<string, Map<string, Member[]>>();
  private readonly madeIds = new Set<string>();
  private readonly expanded = new Set<string>();

  /** `pods` are those that are neither finished nor being deleted. */
  constructor(
    readonly context: Context,
    private readonly pods: readonly Member[],
    private readonly plansLatePods: boolean,
  ) {}

  run(kind: WorkloadKind): ImpliedGang[] {
    return [...this.context.store.all(kind).values()].flatMap((workload) => {
      // Configured kinds share one entry, and two of them may have objects of one name.
      return kind.group && this.hasExpanded(kind, workload.meta.id) ? [] : this.expand(kind, workload);
    });
  }

  runAround(kind: WorkloadKind, workload: Workload): ImpliedGang[] {
    this.isPartial = true;
    this.isSuspended = !!workload.isSuspended;
    this.lateLeft = this.plansLatePods && !this.isSuspended ? MAX_LATE_PODS : 0;
    return this.expand(kind, workload);
  }

  /** Owners are expanded before the workloads that they own, which then have nothing to add. */
  hasExpanded({ group, name }: KindName, id: string): boolean {
    return this.expanded.has(`${name}.${group} ${id}`);
  }

  markExpanded({ group, name }: KindName, id: string): void {
    this.expanded.add(`${name}.${group} ${id}`);
  }

  labelled(namespace: string, key: string, value: string): readonly Member[] {
    return this.lookUp(key, (pod) => labelOf(pod.labels, key), namespace, value);
  }

  ownedBy({ group, name: kind }: KindName, namespace: string, name: string): readonly Member[] {
    return this.lookUp(` ${kind}.${group}`, (pod) => ownerName(pod, group, kind), namespace, name);
  }

  inNamespace(namespace: string): readonly Member[] {
    return this.lookUp(" all", () => "", namespace, "");
  }

  /** The existing pods, and new ones for the lowest indexes that lack one, in index order. */
  fill(replicas: Replicas): Filled {
    const { workload, kind, count, existing, indexLabel, nextIndex = (index) => index, describe } = replicas;
    const { relative, indexOf = (pod) => (indexLabel === undefined ? undefined : indexAt(pod, indexLabel)) } = replicas;
    const lateFrom = (this.isPartial ? replicas.lateFrom : undefined) ?? Infinity;
    const standIns = lateFrom === Infinity ? existing.length + SPARE_STAND_INS : lateFrom + this.lateLeft;
    const wanted = this.isPartial ? Math.min(count, existing.length + (this.isSuspended ? 0 : standIns)) : count;
    if (!this.isPartial) this.checkRoom(count - existing.length, kind, workload);
    const indexed = existing
      .filter((pod) => !this.adopted.has(pod))
      .map((pod) => ({ pod, index: indexOf(pod) ?? Infinity }));
    const [taken, present] = [new Set(indexed.map(({ index }) => index)), new Set(existing)];
    for (const { pod } of indexed) this.adopted.add(pod);
    // A Deployment's pods are each scheduled for themselves, so one's group says nothing of the next.
    const sibling = kind === "Deployment" ? undefined : existing[0];
    const shared = {
      labels: sharedOf(sibling?.labels, relative?.labels),
      annotations: sharedOf(sibling?.annotations, relative?.annotations),
    };
    for (let index = nextIndex(0); indexed.length < wanted; index = nextIndex(index + 1)) {
      if (taken.has(index)) continue;
      const isLate = index >= lateFrom;
      if (isLate && this.lateLeft === 0) break;
      if (isLate) this.lateLeft--;
      const { name, template: own, labels } = describe(index);
      const template = {
        ...own,
        isAdmitted: this.isPartial || !!own.isAdmitted,
        labels: { ...own.labels, ...labels, ...shared.labels },
        annotations: (sibling ?? relative) ? { ...own.annotations, ...shared.annotations } : own.annotations,
      };
      const [namesake] = this.lookUp(" id", (pod) => pod.id, workload.namespace, `${workload.namespace}/${name}`);
      if (namesake && present.has(namesake)) continue;
      // A pod written by hand under the very name is taken to be this replica.
      const pod = namesake && !namesake.owner && !this.adopted.has(namesake) ? namesake : undefined;
      if (pod) this.adopted.add(pod);
      indexed.push({ pod: pod ?? this.make(workload, kind, name, namesake !== undefined, template, isLate), index });
    }
    const members = indexed.sort((a, b) => (a.index === b.index ? 0 : a.index - b.index)).map(({ pod }) => pod);
    const lacking = Math.max(0, count - members.length);
    return lateFrom === Infinity ? { members, absent: lacking } : { members, absent: 0, deferred: lacking };
  }

  /** Pods that exist already do not have the workload's labels, so its gangs carry its place in the queue. */
  expand<T extends Workload>(kind: WorkloadKind<T>, workload: T): ImpliedGang[] {
    if (!this.isPartial) this.markExpanded(kind, workload.meta.id);
    if (workload.meta.terminating) return [];
    if (!this.isPartial) this.checkRoom(workload.size, kind.name, workload.meta);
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

  private make(
    workload: Meta,
    kind: string,
    name: string,
    isTaken: boolean,
    template: Template,
    isLate: boolean,
  ): Member {
    let id = `${workload.namespace}/${name}`;
    for (let taken = isTaken; taken || this.madeIds.has(id); taken = false) id += `-${kind.toLowerCase()}`;
    this.madeIds.add(id);
    const meta = { ...workload, id, uid: undefined, owner: { kind, name: workload.name } };
    const read = toMember(template, meta, this.made.length + 1, this.context);
    // A gang takes its turn at its first real pod.
    const pod = isLate ? { ...read, isLate, createdMs: Infinity } : read;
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
