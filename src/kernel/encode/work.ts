// One turn of the queue as a command for the kernel.
import type { Claims } from "../../model/claims.js";
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import { type Gang, type Group, type Block, group, missingMembers } from "../../model/gang.js";
import type { Hierarchy } from "../../model/hierarchy.js";
import { type Chain, levelOf } from "../../model/levels.js";
import { compareQueueOrder, isPending, type Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import type { Shape } from "../../model/shape.js";
import { MAX_GANG_PODS, NONE, Op } from "../codes.js";
import type { EncodedCluster } from "../encoded-cluster.js";
import type { TapeWriter } from "../tape.js";
import { MAX_FILTERS } from "./devices.js";
import { roundUp } from "./rounding.js";
import type { RuleEncoder } from "./rules.js";

/** The kernel counts slots on every node for each kind of pod in a gang, all at once. */
const MAX_KINDS_TIMES_NODES = 2 ** 25;
const TOO_MANY_FILTERS = `has a claim beyond the limit of ${MAX_FILTERS} different requests in one queue`;

/** A group, or a role: the pending pods of one kind among a group's members. */
export interface Part {
  readonly group: Group;
  readonly parent: Part | undefined;
  /** The gang that its pods are reported under. */
  readonly gang: string;
  /** For a role, its pods in rank order; empty for a group. */
  readonly pods: readonly Pod[];
  /** For a group, the nodes that its own running members are on. */
  readonly anchors: readonly number[];
  /** Its running members on nodes that are not in the input, which still count towards its minimum. */
  readonly elsewhere: number;
  /** For a role of unlike pods: the shape that their requests are rounded up to. Its pods are then in queue order. */
  readonly rounded?: Shape | undefined;
}

/** What is needed to read the kernel's answer. */
export type Layout =
  | { readonly kind: "pod"; readonly work: Work }
  | { readonly kind: "blocked"; readonly work: Work; readonly gang: Gang; readonly block: Block }
  | GangLayout;

export interface GangLayout {
  readonly kind: "gang";
  readonly work: Work;
  readonly gang: Gang;
  readonly chain: Chain;
  readonly hierarchyId: number;
  readonly hierarchy: Hierarchy;
  /** Depth first, as the kernel numbers them. */
  readonly parts: readonly Part[];
  readonly isRounded: boolean;
}

type Rounding = ReadonlyMap<Pod, Shape>;

export class WorkEncoder {
  private readonly known = new Map<Claims, boolean>();

  constructor(
    private readonly encoded: EncodedCluster,
    private readonly rules: RuleEncoder,
  ) {}

  layOut(work: Work): Layout {
    const { gang, first } = work;
    const faulty = work.pending.find(
      ({ shape }) => shape.fault !== undefined || (shape.claims && !this.isKnown(shape.claims)),
    );
    if (faulty) {
      const whole = gang ?? { id: first.id, root: group(first.id, { members: [first] }) };
      const message = `${whole.id === faulty.id ? "it" : `pod ${faulty.id}`} ${faulty.shape.fault ?? TOO_MANY_FILTERS}`;
      return { kind: "blocked", work, gang: whole, block: { code: "unsupported", message } };
    }
    if (!gang) return { kind: "pod", work };
    const block = gang.blocked ?? this.blockOf(gang, work);
    if (block) return { kind: "blocked", work, gang, block };
    const rounding = this.roundingOf(work);
    if (rounding && "code" in rounding) return { kind: "blocked", work, gang, block: rounding };
    const chain = this.encoded.levels.chainFor(gang);
    const { id: hierarchyId, hierarchy } = this.encoded.hierarchyOf(chain.keys);
    const parts: Part[] = [];
    this.addParts(gang.root, undefined, gang.id, parts, rounding);
    return { kind: "gang", work, gang, chain, hierarchyId, hierarchy, parts, isRounded: rounding !== undefined };
  }

  /** Work that is blocked takes no turn, so it writes nothing. */
  write(tape: TapeWriter, layout: Layout): void {
    if (layout.kind === "pod") this.writeKind(tape.put(Op.Pod), layout.work.first);
    else if (layout.kind === "gang") this.writeGang(tape.put(Op.Gang), layout);
  }

  writeKind(tape: TapeWriter, pod: Pod): void {
    tape.put(this.encoded.shapeOf(pod.shape).id).put(this.rules.idOf(pod));
  }

  writeGang(tape: TapeWriter, { work, gang, chain, hierarchyId, parts, isRounded }: GangLayout): void {
    tape.put(hierarchyId).flag(isRounded);
    const children = groupBy(parts, (part) => part.parent);
    const roleOf = new Map<Pod, number>();
    parts.forEach((part, index) => {
      const { group, pods, anchors, elsewhere, rounded } = part;
      if (pods[0]) {
        tape
          .put(NONE)
          .put(this.encoded.shapeOf(rounded ?? pods[0].shape).id)
          .put(this.rules.idOf(pods[0]))
          .put(pods.length);
        if (rounded) tape.all(pods.map(({ shape }) => this.encoded.shapeOf(shape).id));
        if (parts.length > 2) for (const pod of pods) roleOf.set(pod, index);
        return;
      }
      tape
        .put(children.get(part)?.length ?? 0)
        .put(levelOf(chain, group.required))
        .put(levelOf(chain, group.preferred));
      tape.put(group.minChildren).put(group.minPods).flag(group.extra).put(this.rules.exclusiveCounterOf(group));
      tape.put(elsewhere).put(anchors.length).all(anchors);
    });

    const runs = roleOf.size > 0 ? runsOf(work.pending, roleOf) : [1, work.pending.length];
    tape.put(runs.length / 2).all(runs);
    tape.put(gang.minResources?.size ?? 0);
    for (const [resource, amount] of gang.minResources ?? [])
      tape.put(this.encoded.resources.indexOf(resource)).put(amount);
  }

  private isKnown(claims: Claims): boolean {
    return getOrCreate(this.known, claims, () => this.encoded.devices.knows(claims));
  }

  private kindOf(pod: Pod): number {
    return this.encoded.shapeOf(pod.shape).id * 2 ** 26 + this.rules.idOf(pod) + 1;
  }

  private addParts(
    group: Group,
    parent: Part | undefined,
    outerGang: string,
    parts: Part[],
    rounding?: Rounding,
  ): void {
    const gang = group.gang ?? outerGang;
    const { members } = group;
    const isOneRole = this.isOneRole(members);
    const bound = isOneRole ? [] : members.filter((pod) => !isPending(pod));
    const anchors = bound.flatMap((pod) => this.encoded.indexOf(pod.nodeName) ?? []);
    const part: Part = { group, parent, gang, pods: [], anchors, elsewhere: bound.length - anchors.length };
    parts.push(part);
    const kindOf = (pod: Pod): unknown => rounding?.get(pod) ?? this.kindOf(pod);
    for (const pods of isOneRole ? [members] : groupBy(members.filter(isPending), kindOf).values()) {
      const rounded = rounding?.get(at(pods, 0));
      const inOrder = rounded ? pods.toSorted(compareQueueOrder) : pods;
      parts.push({ group, parent: part, gang, pods: inOrder, anchors: [], elsewhere: 0, rounded });
    }
    for (const child of group.children) this.addParts(child, part, gang, parts, rounding);
  }

  /** The usual group, which one pass over its members can tell. */
  private isOneRole(members: readonly Pod[]): boolean {
    const [first] = members;
    if (!first) return false;
    const rules = this.rules.idOf(first);
    return members.every((pod) => pod.shape === first.shape && isPending(pod) && this.rules.idOf(pod) === rules);
  }

  private blockOf(gang: Gang, { pending }: Work): Block | undefined {
    if (this.encoded.nodes.length === 0) return { code: "incomplete", message: "there are no nodes" };
    const fault = this.encoded.levels.faultOf(gang);
    if (fault !== undefined) return { code: "unsupported", message: fault };
    const lack = missingMembers(gang.root);
    if (lack !== undefined) return { code: "incomplete", message: lack };
    if (pending.length > MAX_GANG_PODS)
      return { code: "unsupported", message: `it has more than the limit of ${MAX_GANG_PODS} pods` };
    return undefined;
  }

  /** Undefined for a gang with few enough kinds of pod to be searched for as it is. */
  private roundingOf({ pending }: Work): Rounding | Block | undefined {
    const { encoded, rules } = this;
    const mostKinds = Math.floor(MAX_KINDS_TIMES_NODES / encoded.nodes.length);
    if (pending.length <= mostKinds || new Set(pending.map((pod) => this.kindOf(pod))).size <= mostKinds)
      return undefined;
    const hasRules = pending.some((pod) => rules.idOf(pod) !== NONE);
    const rounding = hasRules ? undefined : roundUp(pending, mostKinds, (shape) => encoded.filterOf(shape).id);
    if (rounding) return rounding;
    return {
      code: "unsupported",
      message: `it has more than ${mostKinds} kinds of pod that differ in more than amounts, the limit on a cluster of this size`,
    };
  }
}

/** The pods in their order, as pairs: a role, and how many of its pods have come by then. */
function runsOf(pods: readonly Pod[], roleOf: ReadonlyMap<Pod, number>): number[] {
  const runs: number[] = [];
  const seen = new Map<number, number>();
  for (const pod of pods) {
    const role = roleOf.get(pod) ?? 1;
    const count = (seen.get(role) ?? 0) + 1;
    seen.set(role, count);
    if (runs.at(-2) === role) runs[runs.length - 1] = count;
    else runs.push(role, count);
  }
  return runs;
}
