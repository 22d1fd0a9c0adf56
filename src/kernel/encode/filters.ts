// The rules that depend on the node alone, judged once for all the pods that share them.
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import { conditionRefusal, MISMATCH, nodeRefusal } from "../../model/node-refusal.js";
import type { Node } from "../../model/node.js";
import { labelOf, meets, type Requirement } from "../../model/selector.js";
import { type NodeRules, type NodeTerm, tolerates } from "../../model/shape.js";
import { NodeSet } from "./node-set.js";

export interface Filter {
  readonly allowed: NodeSet;
  /** By node; undefined when no node is preferred over another. */
  readonly penalties: Uint16Array | undefined;
  /** How many nodes each reason rules out, a node counting for its first only. */
  refusals: ReadonlyMap<string, number>;
  readonly rules: NodeRules;
}

/** Judges one node again, after a change. Returns whether it is allowed. */
export function rejudge(filter: Filter, index: number, before: Node, after: Node): boolean {
  const [was, is] = [nodeRefusal(before, filter.rules), nodeRefusal(after, filter.rules)];
  if (was === is) return is === undefined;
  const refusals = new Map(filter.refusals);
  if (is !== undefined) refusals.set(is, (refusals.get(is) ?? 0) + 1);
  if (was !== undefined && refusals.set(was, (refusals.get(was) ?? 0) - 1).get(was) === 0) refusals.delete(was);
  filter.refusals = refusals;
  filter.allowed.setEach([index], is === undefined);
  return is === undefined;
}

// In the proportion of kube-scheduler's default weights. Preferences about other pods add up to 400 more.
const TAINT_PENALTY = 360;
const AFFINITY_PENALTY = 240;
/** No label has this key, so it can stand for the node's name. */
const NAME = "";

/** Equal for nodes that only their labels can tell apart. */
export function conditionOf({ ready, cordoned, taints, hasUnreadableReport = false, awaitedDevices }: Node): string {
  if (ready && !cordoned && !hasUnreadableReport && taints.length === 0 && !awaitedDevices?.length) return "";
  return JSON.stringify([ready, cordoned, hasUnreadableReport, taints, awaitedDevices]);
}

export class Filters {
  /** Nodes that are alike in all but their labels. */
  private readonly conditions: number[][];
  private readonly byValue = new Map<string, Map<string | undefined, number[]>>();

  constructor(private readonly nodes: readonly Node[]) {
    this.conditions = [...groupBy(nodes.keys(), (index) => conditionOf(at(nodes, index))).values()];
  }

  judge(rules: NodeRules): Filter {
    const allowed = NodeSet.all(this.nodes.length);
    const refusals = new Map<string, number>();
    for (const alike of this.conditions) {
      const reason = conditionRefusal(at(this.nodes, at(alike, 0)), rules);
      if (reason) refusals.set(reason, (refusals.get(reason) ?? 0) + allowed.setEach(alike, false));
    }
    const before = allowed.size;
    const mismatched = before - allowed.intersect(this.matching(rules)).size;
    if (mismatched > 0) refusals.set(MISMATCH, mismatched);
    for (const { terms, reason } of rules.confinements ?? []) {
      const barred = allowed.size - allowed.intersect(this.matchingAny(terms)).size;
      if (barred > 0) refusals.set(reason, (refusals.get(reason) ?? 0) + barred);
    }
    return { allowed, penalties: this.penalties(rules), refusals, rules };
  }

  /** The nodes that meet the node selector and the required node affinity. */
  matching({ selector, required }: NodeRules): NodeSet {
    const selected = this.meetingAll(selector);
    return required ? selected.intersect(this.matchingAny(required)) : selected;
  }

  private matchingAny(terms: readonly NodeTerm[]): NodeSet {
    return terms.reduce((set, term) => set.unite(this.matchingTerm(term)), new NodeSet(this.nodes.length));
  }

  private matchingTerm({ labels, name }: NodeTerm): NodeSet {
    // Unlike an empty label selector, an empty term matches nothing.
    if (labels.length + name.length === 0) return new NodeSet(this.nodes.length);
    return this.meetingAll([...labels, ...name.map((requirement) => ({ ...requirement, key: NAME }))]);
  }

  private meetingAll(requirements: readonly Requirement[]): NodeSet {
    return requirements.reduce(
      (set, requirement) => set.intersect(this.meeting(requirement)),
      NodeSet.all(this.nodes.length),
    );
  }

  private meeting(requirement: Requirement): NodeSet {
    const { key, operator, values } = requirement;
    const valueOf = ({ name, labels }: Node): string | undefined => (key === NAME ? name : labelOf(labels, key));
    const byValue = getOrCreate(this.byValue, key, () =>
      groupBy(this.nodes.keys(), (index) => valueOf(at(this.nodes, index))),
    );
    const set = operator === "NotIn" ? NodeSet.all(this.nodes.length) : new NodeSet(this.nodes.length);
    if (operator === "In" || operator === "NotIn")
      for (const value of values) set.setEach(byValue.get(value) ?? [], operator === "In");
    else for (const [value, nodes] of byValue) if (meets(requirement, value)) set.setEach(nodes, true);
    return set;
  }

  private penalties({ preferred, tolerations }: NodeRules): Uint16Array | undefined {
    const untolerated = this.conditions.map(
      (alike) =>
        at(this.nodes, at(alike, 0)).taints.filter(
          (taint) => taint.effect === "PreferNoSchedule" && !tolerates(tolerations, taint),
        ).length,
    );
    const mostTaints = untolerated.reduce((most, count) => Math.max(most, count), 0);
    const totalWeight = preferred.reduce((sum, { weight }) => sum + weight, 0);
    if (mostTaints + totalWeight === 0) return undefined;

    const penalties = new Uint16Array(this.nodes.length);
    const terms =
      totalWeight > 0 ? preferred.map(({ weight, term }) => ({ weight, matching: this.matchingTerm(term) })) : [];
    this.conditions.forEach((alike, index) => {
      const byTaints = Math.ceil((TAINT_PENALTY * at(untolerated, index)) / (mostTaints || 1));
      for (const node of alike) {
        const unmet = terms.reduce((sum, { weight, matching }) => (matching.has(node) ? sum : sum + weight), 0);
        penalties[node] = byTaints + Math.ceil((AFFINITY_PENALTY * unmet) / (totalWeight || 1));
      }
    });
    return penalties;
  }
}
