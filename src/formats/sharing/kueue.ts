// What Kueue does to the work that it admits: the order that it takes it in, and the flavor that it gives each pod set.
import { getOrCreate } from "../../model/collections.js";
import type { Taint } from "../../model/node.js";
import { POD_SLOTS } from "../../model/quantity.js";
import { labelOf, type Labels, matches, type Selector, selectorOf } from "../../model/selector.js";
import { type NodeRules, type Shape, type Toleration, tolerates, withNodeRules } from "../../model/shape.js";
import type { Warnings } from "../../model/warnings.js";
import { readTolerations } from "../core/node-rules.js";
import { readTaint } from "../core/node.js";
import type { Kind, Store } from "../kind.js";
import { clusterQueueKind, cohortKind, KUEUE_API, localQueueKind, type ResourceGroup } from "./cluster-queue.js";

export { QUEUE_NAME } from "../meta.js";
export const PRIORITY_CLASS = "kueue.x-k8s.io/priority-class";
export const KUEUE_GATE = "kueue.x-k8s.io/admission";
const TOPOLOGY_REQUEST = /^kueue\.x-k8s\.io\/podset-.*topology/;

interface Flavor {
  readonly name: string;
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  readonly tolerations: readonly Toleration[];
  readonly hasTopology: boolean;
}

export const flavorKind: Kind<Flavor> = {
  ...KUEUE_API,
  name: "ResourceFlavor",
  read(object, { name }) {
    const spec = object.get("spec");
    return {
      name,
      labels: spec.get("nodeLabels").labels(),
      taints: spec.get("nodeTaints").items().map(readTaint),
      tolerations: readTolerations(spec.get("tolerations")),
      hasTopology: spec.get("topologyName").optionalName() !== undefined,
    };
  },
};

const priorityKind: Kind<number> = {
  ...KUEUE_API,
  name: "WorkloadPriorityClass",
  read: (object) => object.get("value").integer(-(2 ** 31)),
};

export const KUEUE_KINDS: readonly Kind<unknown>[] = [
  flavorKind,
  clusterQueueKind,
  cohortKind,
  localQueueKind,
  priorityKind,
];

/** The most choices of flavors that are tried for one pod set, or for one gang. */
export const MAX_ASSIGNMENTS = 32;

/** A pod set with one flavor for each of its resources. */
export interface Assignment {
  readonly shape: Shape;
  /** By resource. */
  readonly flavors: ReadonlyMap<string, string>;
}

/** A pod set as Kueue would admit it, and what could not be judged of that. */
export interface Admission {
  /** With the first flavors that suit it. It has a fault if none does. */
  readonly shape: Shape;
  /** All that suit it, in the order in which they are tried for quota. Undefined if its queue is not known. */
  readonly choices?: readonly Assignment[];
  readonly doubts: readonly string[];
}

/** It remembers its answers, so it is good only while the store's queues and flavors stay as they are. */
export class Kueue {
  private readonly admissions = new Map<Shape, Map<string, Admission>>();

  constructor(
    private readonly store: Store,
    private readonly warnings: Warnings,
  ) {}

  priorityNamed(name: string | undefined, subject: string): number | undefined {
    if (!name) return undefined;
    const value = this.store.all(priorityKind).get(name);
    if (value === undefined)
      this.warnings.add(`WorkloadPriorityClass ${name} is not in the input, so it is ignored for`, subject);
    return value;
  }

  /** Kueue gives new work that names no LocalQueue the one called `default`. */
  defaultQueueIn(namespace: string): string | undefined {
    const queues = this.store.all(localQueueKind);
    return queues.size > 0 && queues.has(`${namespace}/default`) ? "default" : undefined;
  }

  /** `queue` is the id of a LocalQueue. */
  admit(shape: Shape, annotations: Labels, queue: string, subject: string): Admission {
    const wantsTopology = Object.keys(annotations).some((key) => TOPOLOGY_REQUEST.test(key));
    const known = getOrCreate(this.admissions, shape, () => new Map<string, Admission>());
    const admission = getOrCreate(known, `${queue} ${wantsTopology}`, () => this.assign(shape, queue, wantsTopology));
    for (const doubt of admission.doubts) this.warnings.add(doubt, subject);
    return admission;
  }

  private assign(given: Shape, queue: string, wantsTopology: boolean): Admission {
    const lacking = (what: string): Admission => ({
      shape: given,
      doubts: [`${what} is not in the input, so Kueue's flavors and quota are not judged for`],
    });
    const name = this.store.all(localQueueKind).get(queue)?.clusterQueue;
    if (name === undefined) return lacking(`LocalQueue ${queue}`);
    const { groups, hasChecks } = this.store.all(clusterQueueKind).get(name) ?? {};
    if (!groups) return lacking(`ClusterQueue ${name}`);
    const known = this.store.all(flavorKind);
    const named = groups.flatMap(({ flavors }) => flavors);
    const missing = named.find((flavor) => !known.has(flavor));
    if (missing !== undefined) return lacking(`ResourceFlavor ${missing}`);

    const requested = [...given.requests].flatMap(([resource, amount]) => (amount > 0 ? resource : []));
    const uncovered = requested.filter(
      (resource) => resource !== POD_SLOTS && !groups.some(({ resources }) => resources.includes(resource)),
    );
    const doubts: string[] = [];
    if (uncovered.length > 0)
      doubts.push(`ClusterQueue ${name} does not cover ${uncovered.join(", ")}, so Kueue may never admit`);
    if (hasChecks) doubts.push(`ClusterQueue ${name} has AdmissionChecks, which are not judged for`);
    // A queue with only topology flavors takes any pod set as asking for a topology.
    const isTopological = wantsTopology || named.every((flavor) => known.get(flavor)?.hasTopology);
    let choices: Assignment[] = [{ shape: given, flavors: new Map() }];
    for (const { resources, flavors } of groups) {
      if (!requested.some((resource) => resources.includes(resource))) continue;
      const all = flavors.flatMap((flavor) => known.get(flavor) ?? []);
      const alike = all.filter(({ hasTopology }) => hasTopology === isTopological);
      const candidates = alike.length > 0 ? alike : all;
      const suitable = candidates.filter((candidate) => !objectionTo(candidate, given.nodeRules));
      if (suitable.length === 0) {
        const objections = candidates.map((candidate) => objectionTo(candidate, given.nodeRules));
        return {
          shape: { ...given, fault: `suits no flavor of ClusterQueue ${name}: ${objections.join("; ")}` },
          doubts: [],
        };
      }
      choices = choices
        .flatMap((choice) => suitable.map((flavor) => withFlavor(choice, flavor, resources)))
        .slice(0, MAX_ASSIGNMENTS);
    }
    return { shape: choices[0]?.shape ?? given, choices, doubts };
  }
}

function withFlavor({ shape, flavors }: Assignment, flavor: Flavor, resources: readonly string[]): Assignment {
  return {
    shape: withNodeRules(shape, selectorOf(flavor.labels), flavor.tolerations),
    flavors: new Map([...flavors, ...resources.map((resource) => [resource, flavor.name] as const)]),
  };
}

/** By resource: the flavor that an admitted pod has, as far as its node, or else its node selector, shows. */
export function flavorsInUse(
  groups: readonly ResourceGroup[],
  { nodeRules }: Shape,
  nodeLabels: Labels | undefined,
  store: Store,
): Map<string, string> {
  const selected = Object.fromEntries(nodeRules.selector.map(({ key, values }) => [key, values[0] ?? ""]));
  const labelsOf = (name: string): Selector => selectorOf(store.all(flavorKind).get(name)?.labels ?? {});
  const used = new Map<string, string>();
  for (const { resources, flavors } of groups) {
    // Kueue writes a flavor's labels into the selector. A flavor without labels matches any pod, so it comes last.
    const flavor =
      flavors.find((name) => labelsOf(name).length > 0 && matches(labelsOf(name), selected)) ??
      flavors.find((name) => matches(labelsOf(name), nodeLabels ?? {})) ??
      flavors[0];
    if (flavor !== undefined) for (const resource of resources) used.set(resource, flavor);
  }
  return used;
}

/** Only the pod's rules about the flavor's own labels count, since its nodes may have any others. */
function objectionTo({ name, labels, taints, tolerations }: Flavor, rules: NodeRules): string | undefined {
  const tolerated = [...rules.tolerations, ...tolerations];
  const taint = taints.find((own) => own.effect !== "PreferNoSchedule" && !tolerates(tolerated, own));
  if (taint) return `${name} has the untolerated taint ${taint.key}`;
  const allows = (selector: Selector): boolean =>
    matches(
      selector.filter(({ key }) => labelOf(labels, key) !== undefined),
      labels,
    );
  const isAllowed = allows(rules.selector) && (rules.required?.some((term) => allows(term.labels)) ?? true);
  return isAllowed ? undefined : `${name} contradicts its node selector or affinity`;
}
