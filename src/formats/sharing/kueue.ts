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

export const QUEUE_NAME = "kueue.x-k8s.io/queue-name";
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

interface ResourceGroup {
  readonly resources: readonly string[];
  readonly flavors: readonly string[];
}

const API = { group: "kueue.x-k8s.io", namespaced: false, optional: true };

const flavorKind: Kind<Flavor> = {
  ...API,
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

const clusterQueueKind: Kind<readonly ResourceGroup[]> = {
  ...API,
  name: "ClusterQueue",
  read: (object) =>
    object
      .get("spec")
      .get("resourceGroups")
      .items()
      .map((group) => ({
        resources: group.get("coveredResources").texts(),
        flavors: group
          .get("flavors")
          .items()
          .map((flavor) => flavor.get("name").name()),
      })),
};

/** The name of its ClusterQueue. */
const localQueueKind: Kind<string> = {
  ...API,
  name: "LocalQueue",
  namespaced: true,
  read: (object) => object.get("spec").get("clusterQueue").name(),
};

const priorityKind: Kind<number> = {
  ...API,
  name: "WorkloadPriorityClass",
  read: (object) => object.get("value").integer(-(2 ** 31)),
};

export const KUEUE_KINDS: readonly Kind<unknown>[] = [flavorKind, clusterQueueKind, localQueueKind, priorityKind];

/** A pod set as Kueue would admit it, and what could not be judged of that. */
interface Admission {
  readonly shape: Shape;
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

  /** `queue` is the id of a LocalQueue. The shape has a fault if no flavor suits it. */
  admit(shape: Shape, annotations: Labels, queue: string, subject: string): Shape {
    const wantsTopology = Object.keys(annotations).some((key) => TOPOLOGY_REQUEST.test(key));
    const known = getOrCreate(this.admissions, shape, () => new Map<string, Admission>());
    const admission = getOrCreate(known, `${queue} ${wantsTopology}`, () => this.assign(shape, queue, wantsTopology));
    for (const doubt of admission.doubts) this.warnings.add(doubt, subject);
    return admission.shape;
  }

  private assign(given: Shape, queue: string, wantsTopology: boolean): Admission {
    const lacking = (what: string): Admission => ({
      shape: given,
      doubts: [`${what} is not in the input, so Kueue's flavors and quota are not judged for`],
    });
    const name = this.store.all(localQueueKind).get(queue);
    if (name === undefined) return lacking(`LocalQueue ${queue}`);
    const groups = this.store.all(clusterQueueKind).get(name);
    if (!groups) return lacking(`ClusterQueue ${name}`);
    const known = this.store.all(flavorKind);
    const named = groups.flatMap(({ flavors }) => flavors);
    const missing = named.find((flavor) => !known.has(flavor));
    if (missing !== undefined) return lacking(`ResourceFlavor ${missing}`);

    const requested = [...given.requests].flatMap(([resource, amount]) => (amount > 0 ? resource : []));
    const uncovered = requested.filter(
      (resource) => resource !== POD_SLOTS && !groups.some(({ resources }) => resources.includes(resource)),
    );
    const doubts = [`The quota of ClusterQueue ${name} is not judged, so the first flavor that suits is taken for`];
    if (uncovered.length > 0)
      doubts.push(`ClusterQueue ${name} does not cover ${uncovered.join(", ")}, so Kueue may never admit`);
    // A queue with only topology flavors takes any pod set as asking for a topology.
    const isTopological = wantsTopology || named.every((flavor) => known.get(flavor)?.hasTopology);
    let shape = given;
    for (const { resources, flavors } of groups) {
      if (!requested.some((resource) => resources.includes(resource))) continue;
      const all = flavors.flatMap((flavor) => known.get(flavor) ?? []);
      const alike = all.filter(({ hasTopology }) => hasTopology === isTopological);
      const candidates = alike.length > 0 ? alike : all;
      const flavor = candidates.find((candidate) => !objectionTo(candidate, given.nodeRules));
      if (!flavor) {
        const objections = candidates.map((candidate) => objectionTo(candidate, given.nodeRules));
        return {
          shape: { ...given, fault: `suits no flavor of ClusterQueue ${name}: ${objections.join("; ")}` },
          doubts: [],
        };
      }
      shape = withNodeRules(shape, selectorOf(flavor.labels), flavor.tolerations);
    }
    return { shape, doubts };
  }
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
