import type { Capacity, CapacityResult } from "../queries/capacity.js";
import { abridge } from "../model/words.js";
import { levelName, page, paragraph, table } from "./table.js";

const DOMAINS_SHOWN = 5;

export function capacityTable({ workloads }: CapacityResult): string {
  if (workloads.length === 0) return page(["Nothing is pending, so there is nothing to count copies of."]);
  const limits = workloads.flatMap(({ workload, limit }) =>
    limit ? [paragraph(workload), paragraph(limit.message, "  ")] : [],
  );
  return page([
    table(
      ["WORKLOAD", "PODS EACH", "COPIES", "WHERE (PODS)"],
      workloads.map((entry) => [entry.workload, entry.podsPerCopy, copiesOf(entry), whereOf(entry)]),
    ),
    limits.length > 0 ? ["WHY NO MORE", ...limits].join("\n") : "",
  ]);
}

function copiesOf({ copies, limit }: Capacity): string {
  return !limit || limit.code === "gave-up" ? `at least ${copies}` : String(copies);
}

function whereOf({ level, domains }: Capacity): string {
  return domains.length > 0
    ? `${levelName(level)} ${abridge(
        domains.map(({ name, pods }) => `${name} (${pods})`),
        DOMAINS_SHOWN,
      )}`
    : "-";
}
