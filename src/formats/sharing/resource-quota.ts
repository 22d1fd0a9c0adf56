// ResourceQuota, under which the API server does not create a pod at all.
import { addTo, type Amounts, CPU, isExtended, isHugePages, MEMORY, POD_SLOTS } from "../../model/quantity.js";
import { meets, type Requirement } from "../../model/selector.js";
import { containerTotal, type Shape } from "../../model/shape.js";
import type { Member } from "../core/pod.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";

const STANDARD = [CPU, MEMORY, "ephemeral-storage"];

/** One entry of `spec.hard` that bears on pods. */
export interface Limit {
  readonly name: string;
  readonly of: "requests" | "limits";
  readonly resource: string;
  readonly hard: number;
  /** By the quota's status. */
  readonly used: number;
}

export interface ResourceQuota {
  readonly id: string;
  readonly namespace: string;
  readonly limits: readonly Limit[];
  /** The key of each is the name of a scope. */
  readonly scopes: readonly Requirement[];
}

export const resourceQuotaKind: Kind<ResourceQuota> = {
  group: "",
  name: "ResourceQuota",
  namespaced: true,
  optional: true,
  read(object, { id, namespace }) {
    const spec = object.get("spec");
    const limits = Object.keys(spec.get("hard").mapping()).flatMap((name): Limit[] => {
      const counted = countedBy(name);
      if (!counted) return [];
      const used = object.get("status").get("used").get(name).optionalQuantity(counted.resource) ?? 0;
      return [{ name, ...counted, hard: spec.get("hard").get(name).quantity(counted.resource), used }];
    });
    const scopes = [
      ...spec
        .get("scopes")
        .texts()
        .map((key): Requirement => ({ key, operator: "Exists", values: [] })),
      ...spec.get("scopeSelector").get("matchExpressions").items().map(readScope),
    ];
    return { id, namespace, limits, scopes };
  },
};

function countedBy(name: string): Pick<Limit, "of" | "resource"> | undefined {
  if (name === POD_SLOTS || name === "count/pods") return { of: "requests", resource: POD_SLOTS };
  const [, prefix, resource = ""] = /^(?:(requests|limits)\.)?(.*)$/.exec(name) ?? [];
  if (prefix === "limits") return STANDARD.includes(resource) ? { of: prefix, resource } : undefined;
  const counts = STANDARD.includes(resource) || isHugePages(resource) || (prefix !== undefined && isExtended(resource));
  return counts ? { of: "requests", resource } : undefined;
}

function readScope(scope: Field): Requirement {
  const operator = scope.get("operator").choice(["In", "NotIn", "Exists", "DoesNotExist"]);
  return { key: scope.get("scopeName").name(), operator, values: scope.get("values").texts() };
}

export function covers({ scopes }: ResourceQuota, { shape, deadlineMs, priorityClassName }: Member): boolean {
  return scopes.every((scope) => {
    switch (scope.key) {
      case "Terminating":
      case "NotTerminating":
        return (deadlineMs !== undefined) === (scope.key === "Terminating");
      case "BestEffort":
      case "NotBestEffort":
        return [CPU, MEMORY].every((resource) => !shape.requests.get(resource)) === (scope.key === "BestEffort");
      case "PriorityClass":
        return meets(scope, priorityClassName);
      case "CrossNamespacePodAffinity":
        return looksAcrossNamespaces(shape);
      default:
        return false;
    }
  });
}

function looksAcrossNamespaces({ podRules }: Shape): boolean {
  const { affinity = [], antiAffinity = [], preferences = [] } = podRules ?? {};
  return [...affinity, ...antiAffinity, ...preferences.map(({ term }) => term)].some(
    ({ namespaces, namespaceSelector }) => namespaces.length > 0 || namespaceSelector !== undefined,
  );
}

export function amountFor({ of, resource }: Limit, shape: Shape): number {
  return (of === "requests" ? shape.requests : limitsOf(shape)).get(resource) ?? 0;
}

/** A limit is never below the request, which has the overhead and any pod-level amounts in it. */
function limitsOf({ containers, requests }: Shape): Amounts {
  const limits = containerTotal(containers.map((container) => ({ ...container, requests: container.limits })));
  const own = containerTotal(containers);
  addTo(limits, new Map([...requests].map(([name, amount]) => [name, Math.max(0, amount - (own.get(name) ?? 0))])));
  return limits;
}

/** Under a quota on CPU or memory, every container has to say what it takes. Returns the first that does not. */
export function silentContainer({ of, resource }: Limit, shape: Shape): string | undefined {
  if (resource !== CPU && resource !== MEMORY) return undefined;
  const hasPodLevel = !shape.containers.some(({ requests }) => requests.has(resource)) && shape.requests.has(resource);
  return hasPodLevel ? undefined : shape.containers.find((container) => !container[of].has(resource))?.name;
}
