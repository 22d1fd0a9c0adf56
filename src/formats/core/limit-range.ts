// LimitRange: the defaults that admission gives a new pod's containers, and the bounds beyond which it refuses the pod.
import { compareText, getOrCreate, groupBy } from "../../model/collections.js";
import { type Amounts, CPU } from "../../model/quantity.js";
import { type Container, containerTotal, MAX_RESOURCES, podRequests } from "../../model/shape.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";
import { isGuaranteed, type PodSpec } from "./pod-spec.js";

interface Limit {
  readonly range: string;
  readonly namespace: string;
  readonly type: "Container" | "Pod";
  readonly min: Amounts;
  readonly max: Amounts;
  readonly maxRatio: ReadonlyMap<string, number>;
  readonly defaultLimits: Amounts;
  readonly defaultRequests: Amounts;
}

export const limitRangeKind: Kind<readonly Limit[]> = {
  group: "",
  name: "LimitRange",
  namespaced: true,
  optional: true,
  read: (object, { id, namespace }) =>
    object
      .get("spec")
      .get("limits")
      .items()
      .flatMap((item) => {
        const type = item.get("type").name();
        return type === "Container" || type === "Pod" ? { range: id, namespace, type, ...readAmounts(item) } : [];
      }),
};

/** The API server fills in a default limit from the maximum, and a default request from that limit or the minimum. */
function readAmounts(item: Field): Omit<Limit, "range" | "namespace" | "type"> {
  const [min, max, ratios] = [item.get("min").amounts(), item.get("max").amounts(), item.get("maxLimitRequestRatio")];
  const defaultLimits = new Map([...max, ...item.get("default").amounts()]);
  return {
    min,
    max,
    // CPUs are the resource that is read in thousandths.
    maxRatio: new Map(Object.keys(ratios.mapping()).map((name) => [name, ratios.get(name).quantity(CPU) / 1000])),
    defaultLimits,
    defaultRequests: new Map([...min, ...defaultLimits, ...item.get("defaultRequest").amounts()]),
  };
}

interface NamespaceLimits {
  readonly limits: readonly Limit[];
  readonly admitted: WeakMap<PodSpec, PodSpec>;
}

function byNamespace(ranges: ReadonlyMap<string, readonly Limit[]>): Map<string, NamespaceLimits> {
  const sorted = [...ranges.values()].flat().sort((a, b) => compareText(a.range, b.range));
  const groups = [...groupBy(sorted, ({ namespace }) => namespace)];
  return new Map(groups.map(([namespace, limits]) => [namespace, { limits, admitted: new WeakMap() }]));
}

/** The spec of a pod that is created in this namespace. Its shape has a fault if the API server would refuse it. */
export function withLimitRanges(spec: PodSpec, namespace: string, store: Store): PodSpec {
  const own = store.derived(limitRangeKind, byNamespace).get(namespace);
  return own ? getOrCreate(own.admitted, spec, () => admit(spec, own.limits)) : spec;
}

function admit(spec: PodSpec, limits: readonly Limit[]): PodSpec {
  const { shape, podLevel, overhead } = spec;
  // Kubernetes leaves open which of several defaults wins. Here it is the first by name.
  const defaults = limits.filter(({ type }) => type === "Container").reverse();
  const containers = shape.containers.map((container) => ({
    ...container,
    requests: new Map([...defaults.flatMap((limit) => [...limit.defaultRequests]), ...container.requests]),
    limits: new Map([...defaults.flatMap((limit) => [...limit.defaultLimits]), ...container.limits]),
  }));
  const requests = new Map([...shape.requests, ...podRequests(containers, podLevel?.requests ?? new Map(), overhead)]);
  const breach =
    requests.size > MAX_RESOURCES
      ? `the defaults bring it above the limit of ${MAX_RESOURCES - 1} kinds of resource`
      : firstBreach(containers, podLevel, limits);
  const fault = breach && `would be refused by the API server: ${breach}`;
  const exclusive = !podLevel && containers.every(isGuaranteed);
  return { ...spec, shape: { ...shape, containers, requests, exclusive, fault } };
}

function firstBreach(
  containers: readonly Container[],
  podLevel: PodSpec["podLevel"],
  limits: readonly Limit[],
): string | undefined {
  for (const { name, requests, limits: own } of containers) {
    const above = [...requests].find(([resource, amount]) => amount > (own.get(resource) ?? Infinity));
    if (above) return `the ${above[0]} request of container ${name} is above the default limit of a LimitRange`;
  }
  const asLimits = containers.map((container) => ({ ...container, requests: container.limits }));
  const whole = {
    name: undefined,
    requests: new Map([...containerTotal(containers), ...(podLevel?.requests ?? [])]),
    limits: new Map([...containerTotal(asLimits), ...(podLevel?.limits ?? [])]),
  };
  for (const limit of limits) {
    for (const subject of limit.type === "Pod" ? [whole] : containers) {
      const breach = breachOf(subject, limit);
      if (breach)
        return `${subject.name ? `container ${subject.name}` : "the pod"} ${breach} of LimitRange ${limit.range}`;
    }
  }
  return undefined;
}

function breachOf({ requests, limits }: Pick<Container, "requests" | "limits">, bounds: Limit): string | undefined {
  for (const [resource, least] of bounds.min) {
    if (Math.min(requests.get(resource) ?? -1, limits.get(resource) ?? Infinity) < least)
      return `is below the ${resource} minimum`;
  }
  for (const [resource, most] of bounds.max) {
    if (!limits.has(resource)) return `has no limit to hold against the ${resource} maximum`;
    if (Math.max(requests.get(resource) ?? 0, limits.get(resource) ?? 0) > most)
      return `is above the ${resource} maximum`;
  }
  for (const [resource, most] of bounds.maxRatio) {
    const [request, limit] = [requests.get(resource), limits.get(resource)];
    if (!request || !limit || limit / request > most) return `does not keep to the ${resource} maxLimitRequestRatio`;
  }
  return undefined;
}
