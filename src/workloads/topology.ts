// Maps a set's domain names to node label keys.
import { topologyNameOf } from "../formats/workloads/clique-layout.js";
import type { Condition } from "../kube/objects.js";
import { type Constraint, isConstrained } from "../model/gang.js";
import type { BindingObject } from "./api.js";
import type { Definition } from "./definition.js";

export interface TopologyMapping {
  /** The ClusterTopologyBinding's name. A set without constraints has none. */
  readonly name: string | undefined;
  readonly condition: Condition | undefined;
  /** Whether every domain has a key. Until then no gang is written or ungated, since a constraint would be lost. */
  readonly isWhole: boolean;
  readonly translate: (constraint: Constraint) => object | undefined;
}

export function topologyMappingOf({ structure }: Definition, bindings: readonly BindingObject[]): TopologyMapping {
  const owners = [
    structure,
    ...structure.standalone,
    ...structure.groups.flatMap((group) => [group, ...group.cliques]),
  ];
  const domains = new Set(
    owners.flatMap(({ constraint }) => [constraint.required, constraint.preferred].flatMap((domain) => domain ?? [])),
  );
  if (domains.size === 0) return { name: undefined, condition: undefined, isWhole: true, translate: () => undefined };
  const name = topologyNameOf(
    structure,
    bindings.map(({ metadata }) => metadata.name),
  );
  const levels = bindings.find(({ metadata }) => metadata.name === name)?.spec?.levels;
  const keys = new Map<string | undefined, string>(levels?.map(({ domain, key }) => [domain, key]));
  const missing = [...domains].filter((domain) => !keys.has(domain));
  const [status, reason, message] = !levels
    ? ([
        "Unknown",
        "ClusterTopologyNotFound",
        `ClusterTopologyBinding ${name} does not exist, so new pods wait.`,
      ] as const)
    : missing.length > 0
      ? ([
          "True",
          "ClusterTopologyLevelsUnavailable",
          `ClusterTopologyBinding ${name} lacks ${missing.join(", ")}, so new pods wait.`,
        ] as const)
      : (["False", "AllClusterTopologyLevelsAvailable", `ClusterTopologyBinding ${name} has every level.`] as const);
  return {
    name,
    condition: { type: "TopologyLevelsUnavailable", status, reason, message },
    isWhole: missing.length === 0,
    translate: (own) =>
      isConstrained(own)
        ? { packConstraint: { required: keys.get(own.required), preferred: keys.get(own.preferred) } }
        : undefined,
  };
}
