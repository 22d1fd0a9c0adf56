// Volcano's Job. Once it has its PodGroup, that has the last word on minimums and tiers.
import type { WorkloadKind } from "./expansion.js";
import { type Adjust, expandRoles, roleKind, type RoleWorkload } from "./roles.js";
import { VOLCANO_JOB } from "./table.js";

const adjust: Adjust = ({ count, minimum }, task) => {
  const partitions = task.get("partitionPolicy");
  const [unit, least] = [
    partitions.get("partitionSize").optionalInteger(1) ?? 1,
    partitions.get("minPartitions").optionalInteger(),
  ];
  return {
    unit,
    minimum: minimum ?? (least ? least * unit : count),
    isLate: task.get("dependsOn").get("name").items().length > 0,
  };
};

const byRow = roleKind(VOLCANO_JOB, adjust);

export const volcanoJobKind: WorkloadKind<RoleWorkload & { readonly hasUnjudgedTiers: boolean }> = {
  group: VOLCANO_JOB.group,
  name: VOLCANO_JOB.kind,
  namespaced: true,
  optional: true,
  read(object, meta) {
    const spec = object.get("spec");
    const topology = spec.get("networkTopology");
    const tier = topology.get("mode").value === "soft" ? undefined : topology.get("highestTierAllowed").optionalText();
    const queue = { "scheduling.volcano.sh/queue-name": spec.get("queue").optionalName() ?? "default" };
    const annotations = {
      ...meta.annotations,
      ...queue,
      ...(tier && { "volcano.sh/network-topology-highest-tier": tier }),
    };
    const workload = byRow.read(object, { ...meta, annotations });
    // Volcano ignores the tasks' minimums when they add up to more than the job's.
    const isOverruled =
      workload.roles.reduce((sum, { minimum = 0 }) => sum + minimum, 0) > (workload.minimum ?? Infinity);
    return {
      ...workload,
      roles: isOverruled ? workload.roles.map((role) => ({ ...role, minimum: 0 })) : workload.roles,
      hasUnjudgedTiers:
        topology.get("highestTierName").present ||
        spec
          .get("tasks")
          .items()
          .some((task) => task.get("partitionPolicy").get("networkTopology").present),
    };
  },
  expand(workload, expansion) {
    if (workload.hasUnjudgedTiers && workload.meta.uid === undefined)
      expansion.context.warnings.add(
        "Tiers of partitions, and tiers given by name, count only in the PodGroup of Volcano Job",
        workload.meta.id,
      );
    return expandRoles(workload, expansion);
  },
};
