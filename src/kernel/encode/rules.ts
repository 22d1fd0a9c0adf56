// Turns host ports, pod affinity, spread constraints and exclusive domains into the kernel's counters and rules.
import { alternativesOf, type Claim } from "../../model/claims.js";
import { at, getOrCreate } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { type Gang, type Group, groupsOf, membersOf } from "../../model/gang.js";
import { untoleratedTaint } from "../../model/node-refusal.js";
import { HOSTNAME } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import { labelOf, type Labels, NO_LABELS } from "../../model/selector.js";
import type { HostPort, PodSelection, Spread } from "../../model/shape.js";
import type { Warnings } from "../../model/warnings.js";
import { NONE, Op, RuleKind } from "../codes.js";
import type { DomainMap, EncodedCluster } from "../encoded-cluster.js";
import type { TapeWriter } from "../tape.js";
import type { NodeSet } from "./node-set.js";
import { type NamespaceLabels, PodMatchers, resolveTerm, selects, type Term, termsOfFamily } from "./pod-matchers.js";
import { antiAffinityName, AntiAffinityIndex } from "./anti-affinity.js";

/** Counters times their domains, at four bytes each. */
const MAX_COUNTED_DOMAINS = 2 ** 28;
/** A pod too many in a domain weighs as much as an affinity of the greatest weight. */
const SPREAD_WEIGHT = 100;

interface Counter {
  readonly id: number;
  readonly map: DomainMap;
  readonly skipsTerminating: boolean;
  /** The bound pods that it counts, by domain. */
  readonly counts: Map<number, number>;
}

type Rule = readonly [kind: RuleKind, counter: number, amount: number, minDomains: number, countsSelf: number];

/** A node that a pod must avoid. */
export interface Closure {
  readonly node: string;
  /** The hold that closes the node, if the closure ends with it. */
  readonly hold?: string;
}

/** What the work has to live with. */
export interface Surroundings {
  readonly bound: Iterable<Pod>;
  /** The anti-affinity terms of the bound pods. */
  readonly antiAffinity: AntiAffinityIndex;
  /** Gangs whose members count for their exclusive domains even without the labels that a webhook would give them. */
  readonly gangs: () => Iterable<Gang>;
  /** Pods that are given the very same list share a counter without its being compared. */
  readonly closedTo?: ((pod: Pod) => readonly Closure[]) | undefined;
  readonly namespaces: ReadonlyMap<string, Labels>;
}

export class RuleEncoder {
  private readonly counters = new Map<string, Counter>();
  /** Counters of the pods that a term selects. */
  private readonly selected = new PodMatchers<Counter>();
  private readonly amongPending: AntiAffinityIndex;
  private readonly amongBound: AntiAffinityIndex;
  private readonly labelsOf: NamespaceLabels;
  /** Whether some counter can only be filled by looking at every bound pod. */
  private countsAnyPod = false;
  /** By the id of an exclusive group's member: the counters of its families. Other pods count by their labels. */
  private readonly families = new Map<string, Counter[]>();
  /** The counters of the families that a pod's labels make it one of. */
  private readonly kin = new PodMatchers<Counter>();
  private readonly familyRules = new Map<Pod, Rule[]>();
  private readonly claimed = new Map<Pod, Counter[]>();
  private readonly ruleSets = new Map<string, { id: number; operands: number[] }>();
  private readonly idOfPod = new Map<Pod, number>();
  private readonly closed = new Map<Pod, Counter>();
  private readonly byClosures = new Map<readonly Closure[], Counter>();
  /** By hold: the counts that it has added. */
  private readonly closedBy = new Map<string, (readonly [Counter, node: number])[]>();
  private countedDomains = 0;

  constructor(
    private readonly encoded: EncodedCluster,
    queue: readonly Work[],
    { bound, antiAffinity, gangs, namespaces, closedTo }: Surroundings,
    warnings: Warnings,
  ) {
    this.labelsOf = (namespace: string): Labels => {
      if (!namespaces.has(namespace))
        warnings.add("A namespaceSelector is judged without the labels of Namespace", namespace);
      return namespaces.get(namespace) ?? NO_LABELS;
    };
    const pending = queue.length === 1 ? at(queue, 0).pending : queue.flatMap((work) => work.pending);
    this.amongPending = new AntiAffinityIndex(pending);
    this.amongBound = antiAffinity;
    for (const { gang } of queue) if (gang) this.noteExclusive(gang.root);
    if (this.families.size > 0) {
      for (const { root } of gangs()) this.noteExclusive(root);
      this.separateFamilies(queue);
    }
    if (antiAffinity.isEmpty && this.families.size === 0 && !closedTo && !pending.some(hasRules)) return;

    // Every counter has to exist before any pod can say which ones count it.
    const shared = sharedAmong(pending);
    const rules = pending.map((pod) => [
      ...this.closureRules(pod, closedTo?.(pod) ?? []),
      ...this.claimRules(pod, shared),
      ...this.rulesOf(pod),
    ]);
    pending.forEach((pod, index) => this.define(pod, at(rules, index)));
    if (this.countsAnyPod)
      for (const pod of bound) this.count(pod.nodeName, [...new Set(this.countersOf(pod))], pod.terminating);
  }

  /** Whether nothing but the room on the nodes bears on the work. */
  get isEmpty(): boolean {
    return this.counters.size === 0;
  }

  idOf(pod: Pod): number {
    return this.idOfPod.size === 0 ? NONE : (this.idOfPod.get(pod) ?? NONE);
  }

  /** The ids of the counters that count a bound pod. */
  countersHolding(pod: Pod): number[] {
    if (this.counters.size === 0) return [];
    const counted = this.countsAnyPod ? this.countersOf(pod) : [];
    const holding = [...new Set([...this.repellingOthers(pod), ...counted])];
    return holding.flatMap(({ id, skipsTerminating }) => (skipsTerminating && pod.terminating ? [] : id));
  }

  isClosedTo(pod: Pod, node: number): boolean {
    return (this.closed.get(pod)?.counts.get(node) ?? 0) > 0;
  }

  /** Opens the nodes that a hold has closed. Returns the counts that a kernel has to take back. */
  lift(hold: string): (readonly [counter: number, node: number])[] {
    const counts = this.closedBy.get(hold) ?? [];
    this.closedBy.delete(hold);
    for (const [counter, node] of counts) counter.counts.set(node, (counter.counts.get(node) ?? 0) - 1);
    return counts.map(([{ id }, node]) => [id, node]);
  }

  /** The counter that has to be zero in the domain that an exclusive group takes. */
  exclusiveCounterOf(group: Group): number {
    return this.familyCounter(group)?.id ?? NONE;
  }

  write(tape: TapeWriter): void {
    for (const { id, map, counts } of this.counters.values())
      tape
        .put(Op.Counter)
        .put(id)
        .put(map.id)
        .put(counts.size)
        .all([...counts].flat());
    for (const { id, operands } of this.ruleSets.values()) tape.put(Op.Rules).put(id).all(operands);
  }

  private familyCounter({ exclusiveAmong, required }: Group): Counter | undefined {
    if (!exclusiveAmong || !required) return undefined;
    const map = this.byLabel(required === HOSTNAME ? undefined : required);
    const name = `family ${JSON.stringify([exclusiveAmong, map.id])}`;
    if (this.counters.has(name)) return this.counters.get(name);
    const counter = this.counter(name, () => map);
    for (const term of termsOfFamily(exclusiveAmong))
      for (const matchers of [this.selected, this.kin]) matchers.add([term], counter);
    return counter;
  }

  private noteExclusive(root: Group): void {
    for (const group of root.children.length > 0 || root.exclusiveAmong ? groupsOf(root) : []) {
      const counter = this.familyCounter(group);
      this.countsAnyPod ||= counter !== undefined;
      if (counter) for (const { id } of membersOf(group)) getOrCreate(this.families, id, () => []).push(counter);
    }
  }

  /** An exclusive group looks for a domain without its family. These rules keep the family's other pods out afterwards. */
  private separateFamilies(queue: readonly Work[]): void {
    const sideOf = (side: string, family: Counter): Counter => this.counter(`${side} ${family.id}`, () => family.map);
    const keepFrom = (pod: Pod, { id }: Counter): unknown =>
      getOrCreate(this.familyRules, pod, () => []).push([RuleKind.ExistingAntiAffinity, id, 0, 0, 0]);
    const contested = new Set<Counter>();
    for (const { pending } of queue) {
      const mixed = new Set<Counter>();
      for (const pod of pending) {
        for (const family of this.kin.matching(pod, this.labelsOf)) {
          if (this.families.get(pod.id)?.includes(family)) continue;
          keepFrom(pod, sideOf("exclusive", family));
          getOrCreate(this.families, pod.id, () => []).push(sideOf("sharing", family));
          mixed.add(family);
          contested.add(family);
        }
      }
      // Within one gang either side may be placed first.
      for (const pod of mixed.size > 0 ? pending : []) {
        for (const family of this.families.get(pod.id) ?? [])
          if (mixed.has(family)) keepFrom(pod, sideOf("sharing", family));
      }
    }
    for (const counters of contested.size > 0 ? this.families.values() : []) {
      counters.push(...counters.filter((family) => contested.has(family)).map((family) => sideOf("exclusive", family)));
    }
  }

  private closureRules(pod: Pod, closures: readonly Closure[]): Rule[] {
    if (closures.length === 0) return [];
    const counter = getOrCreate(this.byClosures, closures, () => {
      const counter = this.counter(`closed ${JSON.stringify(closures)}`, () => this.byLabel(undefined));
      for (const { node, hold } of counter.counts.size === 0 ? closures : []) {
        const index = this.encoded.indexOf(node);
        this.count(node, [counter], false);
        if (hold !== undefined && index !== undefined)
          getOrCreate(this.closedBy, hold, () => []).push([counter, index]);
      }
      return counter;
    });
    this.closed.set(pod, counter);
    return [[RuleKind.Closed, counter.id, 0, 0, 0]];
  }

  /** For claims that several pending pods name: only one may use it, or all must be where its devices will be. */
  private claimRules(pod: Pod, shared: ReadonlySet<string>): Rule[] {
    const { encoded } = this;
    const { list = [], soleUserOf = [] } = pod.shape.claims ?? {};
    const join = (kind: RuleKind, name: string, mapOf: () => DomainMap): Rule[] => {
      if (!shared.has(name)) return [];
      const counter = this.counter(`claim ${kind} ${name}`, mapOf);
      getOrCreate(this.claimed, pod, () => []).push(counter);
      return [[kind, counter.id, 0, 0, 1]];
    };
    const reachOf = (claim: Claim) => (): DomainMap =>
      encoded.domainMapOf(
        `claim ${alternativesOf(claim)
          .map(({ filter }) => filter)
          .join()}`,
        [],
        ({ name }) => encoded.devices.reachOf(name, claim),
      );
    return [
      ...soleUserOf.flatMap((id) => join(RuleKind.SoleUser, id, () => encoded.domainMapOf(" cluster", [], () => ""))),
      ...list.flatMap((claim) =>
        claim.type === "attachment" ? [] : join(RuleKind.BesideClaim, claim.sharedAs ?? "", reachOf(claim)),
      ),
    ];
  }

  /** The counters of the pods, bound or pending, whose anti-affinity keeps this one away. */
  private repelling(pod: Pod): Counter[] {
    const counters = [this.amongBound, this.amongPending].flatMap((index) =>
      index.against(pod, this.labelsOf).map(({ name, topologyKey, owners }) => {
        const counter = this.counter(name, () => this.byLabel(topologyKey));
        const needsCounting = index === this.amongBound && counter.counts.size === 0;
        if (needsCounting) for (const owner of owners) this.count(owner.nodeName, [counter], false);
        return counter;
      }),
    );
    return [...new Set(counters)];
  }

  private rulesOf(pod: Pod): Rule[] {
    const { ports = [], spreads = [], affinity = [], antiAffinity = [], preferences = [] } = pod.shape.podRules ?? {};
    if (pod.shape.podRules) this.countsAnyPod = true;
    const near = affinity.map((selection) => resolveTerm(selection, pod));
    const countsSelf = Number(near.every((term) => selects(term, pod, this.labelsOf)));
    const selecting = (selection: PodSelection, terms = [resolveTerm(selection, pod)]): number =>
      this.selecting(terms, this.byLabel(selection.topologyKey), false).id;
    return [
      ...ports
        .flatMap(clashingNames)
        .map((name): Rule => [RuleKind.PortFree, this.counter(name, () => this.byLabel(undefined)).id, 0, 0, 0]),
      ...spreads.map((spread) => this.spreadRule(spread, pod)),
      // Only a pod that all of the terms select counts for any of them.
      ...affinity.map((selection): Rule => [RuleKind.Affinity, selecting(selection, near), 0, 0, countsSelf]),
      ...antiAffinity.map((selection): Rule => [RuleKind.AntiAffinity, selecting(selection), 0, 0, 0]),
      ...this.repelling(pod).map(({ id }): Rule => [RuleKind.ExistingAntiAffinity, id, 0, 0, 0]),
      ...(this.familyRules.get(pod) ?? []),
      ...preferences.map(({ weight, term }): Rule => [RuleKind.Preference, selecting(term), -weight, 0, 0]),
    ];
  }

  private spreadRule(spread: Spread, pod: Pod): Rule {
    const term = resolveTerm(spread, pod);
    // Here, unlike anywhere else, an empty selector counts no pod.
    const counted = term.selector?.length === 0 ? { ...term, selector: undefined } : term;
    const { id } = this.selecting([counted], this.spreadDomains(spread, pod), true);
    if (!spread.hard) return [RuleKind.Preference, id, SPREAD_WEIGHT, 1, 0];
    return [RuleKind.Spread, id, spread.maxSkew, spread.minDomains, Number(selects(term, pod, this.labelsOf))];
  }

  /** Only nodes that have the labels of all such constraints, and that the policies let in, make up the domains. */
  private spreadDomains({ hard, topologyKey, honoursNodeAffinity, honoursTaints }: Spread, { shape }: Pod): DomainMap {
    const { selector, required, tolerations } = shape.nodeRules;
    const keys = (shape.podRules?.spreads ?? [])
      .filter((other) => other.hard === hard)
      .map((other) => other.topologyKey);
    const name = JSON.stringify([
      topologyKey,
      keys,
      honoursNodeAffinity && [selector, required],
      honoursTaints && tolerations,
    ]);
    let matching: NodeSet | undefined;
    if (honoursTaints || (honoursNodeAffinity && (selector.length > 0 || required)))
      this.encoded.hasFilteredDomains = true;
    return this.encoded.domainMapOf(name, keys, (node, index) => {
      if (honoursNodeAffinity && !(matching ??= this.encoded.filters.matching(shape.nodeRules)).has(index))
        return undefined;
      if (honoursTaints && untoleratedTaint(node, tolerations)) return undefined;
      return keys.every((key) => labelOf(node.labels, key) !== undefined)
        ? labelOf(node.labels, topologyKey)
        : undefined;
    });
  }

  /** With no key, each node is a domain. */
  private byLabel(key: string | undefined): DomainMap {
    return this.encoded.domainMapOf(key ?? "", key === undefined ? [] : [key], ({ name, labels }) =>
      key === undefined ? name : labelOf(labels, key),
    );
  }

  private selecting(terms: readonly Term[], map: DomainMap, skipsTerminating: boolean): Counter {
    const name = JSON.stringify([terms, map.id, skipsTerminating]);
    const isNew = !this.counters.has(name);
    const counter = this.counter(name, () => map, skipsTerminating);
    if (isNew) this.selected.add(terms, counter);
    return counter;
  }

  private counter(name: string, mapOf: () => DomainMap, skipsTerminating = false): Counter {
    return getOrCreate(this.counters, name, () => {
      const map = mapOf();
      if ((this.countedDomains += map.size) > MAX_COUNTED_DOMAINS) {
        throw new InputError(
          `the pending pods' distinct affinity, spread and port rules cover more than the limit of ${MAX_COUNTED_DOMAINS} domains`,
        );
      }
      return { id: this.counters.size, map, skipsTerminating, counts: new Map() };
    });
  }

  /** The counters that count the pod, apart from those of its own anti-affinity terms. */
  private countersOf(pod: Pod): Counter[] {
    const ports = (pod.shape.podRules?.ports ?? [])
      .flatMap(occupiedNames)
      .flatMap((name) => this.counters.get(name) ?? []);
    return [...ports, ...this.selected.matching(pod, this.labelsOf), ...(this.families.get(pod.id) ?? [])];
  }

  private repellingOthers(pod: Pod): Counter[] {
    return (pod.shape.podRules?.antiAffinity ?? []).flatMap(
      (term) => this.counters.get(antiAffinityName(term, pod)) ?? [],
    );
  }

  private define(pod: Pod, rules: readonly Rule[]): void {
    const joins = [
      ...new Set([...this.repellingOthers(pod), ...this.countersOf(pod), ...(this.claimed.get(pod) ?? [])]),
    ]
      .map(({ id }) => id)
      .sort((a, b) => a - b);
    if (rules.length + joins.length === 0) return;
    const operands = [rules.length, ...rules.flat(), joins.length, ...joins];
    this.idOfPod.set(pod, getOrCreate(this.ruleSets, operands.join(), () => ({ id: this.ruleSets.size, operands })).id);
  }

  private count(nodeName: string | undefined, counters: readonly Counter[], terminating: boolean): void {
    const node = counters.length > 0 ? this.encoded.indexOf(nodeName) : undefined;
    if (node === undefined) return;
    for (const { map, counts, skipsTerminating } of counters) {
      const domain = at(map.domains, node);
      if (domain !== NONE && !(skipsTerminating && terminating)) counts.set(domain, (counts.get(domain) ?? 0) + 1);
    }
  }
}

function hasRules({ shape: { podRules, claims } }: Pod): boolean {
  return podRules !== undefined || (claims !== undefined && !(claims.isPlain && claims.soleUserOf.length === 0));
}

/** The names of the claims that more than one of the pods has. */
function sharedAmong(pods: readonly Pod[]): Set<string> {
  const [seen, shared] = [new Set<string>(), new Set<string>()];
  for (const { claims } of pods.map(({ shape }) => shape)) {
    const names = claims ? [...claims.soleUserOf, ...claims.list.flatMap(({ sharedAs }) => sharedAs ?? [])] : [];
    for (const name of new Set(names)) (seen.has(name) ? shared : seen).add(name);
  }
  return shared;
}

function portName({ protocol, port }: HostPort, address: string): string {
  return `port ${protocol} ${port} ${address}`;
}

function occupiedNames(port: HostPort): string[] {
  return [portName(port, "some"), portName(port, port.address ?? "all")];
}

/** A port on every address clashes with that port on any one. */
function clashingNames(port: HostPort): string[] {
  return port.address === undefined ? [portName(port, "some")] : [portName(port, "all"), portName(port, port.address)];
}
