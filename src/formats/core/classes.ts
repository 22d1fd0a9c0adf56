// The cluster-wide objects that admission folds into a pod when it is created.
import { getOrCreate } from "../../model/collections.js";
import { addTo, type Amounts } from "../../model/quantity.js";
import { type Labels, type Selector, selectorOf } from "../../model/selector.js";
import { type Shape, type Toleration, withNodeRules } from "../../model/shape.js";
import type { Warnings } from "../../model/warnings.js";
import type { Kind, Store } from "../kind.js";
import { Kueue } from "../sharing/kueue.js";
import { readTolerations } from "./node-rules.js";
import { type PodSpec, PREEMPTION_POLICIES } from "./pod-spec.js";

export const priorityClassKind: Kind<{ value: number; isDefault: boolean; preempts: boolean }> = {
  group: "scheduling.k8s.io",
  name: "PriorityClass",
  namespaced: false,
  read: (object) => ({
    value: object.get("value").integer(-(2 ** 31)),
    isDefault: object.get("globalDefault").flag(),
    preempts: object.get("preemptionPolicy").optionalChoice(PREEMPTION_POLICIES) !== "Never",
  }),
};

export const runtimeClassKind: Kind<{ overhead: Amounts; selector: Selector; tolerations: readonly Toleration[] }> = {
  group: "node.k8s.io",
  name: "RuntimeClass",
  namespaced: false,
  read: (object) => ({
    overhead: object.get("overhead").get("podFixed").amounts(),
    selector: selectorOf(object.get("scheduling").get("nodeSelector").labels()),
    tolerations: readTolerations(object.get("scheduling").get("tolerations")),
  }),
};

export const namespaceKind: Kind<Labels> = {
  group: "",
  name: "Namespace",
  namespaced: false,
  read: (_, meta) => meta.labels,
};

const BUILT_IN_PRIORITIES = new Map([
  ["system-cluster-critical", 2_000_000_000],
  ["system-node-critical", 2_000_001_000],
]);

export class Classes {
  readonly kueue: Kueue;
  private readonly defaultPriority: number;
  private readonly defaultPreempts: boolean;
  private readonly shapes = new Map<PodSpec, Shape>();

  constructor(
    private readonly store: Store,
    private readonly warnings: Warnings,
  ) {
    this.kueue = new Kueue(store, warnings);
    const defaults = [...store.all(priorityClassKind).values()].filter(({ isDefault }) => isDefault);
    this.defaultPriority = defaults.length > 0 ? Math.min(...defaults.map(({ value }) => value)) : 0;
    this.defaultPreempts = defaults.find(({ value }) => value === this.defaultPriority)?.preempts ?? true;
  }

  preempts({ preemptionPolicy, priorityClassName }: PodSpec): boolean {
    if (preemptionPolicy) return preemptionPolicy !== "Never";
    if (!priorityClassName) return this.defaultPreempts;
    return this.store.all(priorityClassKind).get(priorityClassName)?.preempts ?? true;
  }

  priorityOf({ priority, priorityClassName }: PodSpec, subject: string): number {
    return (
      priority ?? (priorityClassName ? (this.priorityNamed(priorityClassName, subject) ?? 0) : this.defaultPriority)
    );
  }

  priorityNamed(name: string | undefined, subject: string): number | undefined {
    if (name === undefined) return undefined;
    const value = this.store.all(priorityClassKind).get(name)?.value ?? BUILT_IN_PRIORITIES.get(name);
    if (value === undefined)
      this.warnings.add(`PriorityClass ${name} is not in the input, so it is ignored for`, subject);
    return value;
  }

  /** A stored pod has had its runtime class applied already. */
  shapeOf(spec: PodSpec, stored: boolean, subject: string): Shape {
    const { shape, runtimeClassName } = spec;
    if (runtimeClassName === undefined || stored) return shape;
    const runtime = this.store.all(runtimeClassKind).get(runtimeClassName);
    if (!runtime) {
      this.warnings.add(
        `RuntimeClass ${runtimeClassName} is not in the input, so its overhead and node rules are not checked for`,
        subject,
      );
      return shape;
    }
    return getOrCreate(this.shapes, spec, () => {
      const requests = new Map(shape.requests);
      if (spec.overhead.size === 0) addTo(requests, runtime.overhead);
      return withNodeRules({ ...shape, requests }, runtime.selector, runtime.tolerations);
    });
  }
}
