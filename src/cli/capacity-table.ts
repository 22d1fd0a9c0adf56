import type { Capacity, CapacityResult } from "../queries/capacity.js";
import type { DomainGpus, Gpus } from "../queries/gpus.js";
import { CAUSES } from "../queries/simulate/stranded.js";
import { CAUSE_NAMES } from "../queries/simulate/tables.js";
import { plainRefusal } from "../model/plain-refusal.js";
import { abridge, count } from "../model/words.js";
import { levelName, page, paragraph, table } from "./table.js";

const DOMAINS_SHOWN = 5;

export function capacityTable({ workloads, gpus }: CapacityResult): string {
  if (workloads.length === 0) return page(gpus ? gpuTables(gpus) : ["Nothing is pending, and no node has a GPU."]);
  const limits = workloads.flatMap(({ workload, limit }) =>
    limit ? [paragraph(workload), ...plainRefusal(limit.message).map((line) => paragraph(line, "  "))] : [],
  );
  return page([
    table(
      ["WORKLOAD", "PODS EACH", "COPIES", "WHERE (PODS)"],
      workloads.map((entry) => [entry.workload, entry.podsPerCopy, copiesOf(entry), whereOf(entry)]),
    ),
    limits.length > 0 ? ["WHY NO MORE", ...limits].join("\n") : "",
  ]);
}

function gpuTables({ level, gpusPerPod, domains }: Gpus): string[] {
  const causesOf = ({ strandedBy }: DomainGpus): string =>
    CAUSES.flatMap((cause) => (strandedBy[cause] > 0 ? `${strandedBy[cause]} ${CAUSE_NAMES[cause]}` : [])).join(", ");
  const sum = (field: "total" | "free" | "usable"): number =>
    Math.round(domains.reduce((sum, one) => sum + one[field], 0));
  const largest = domains.reduce((most, { largestGang }) => Math.max(most, largestGang), 0);
  return [
    table(
      [levelName(level).toUpperCase(), "GPUS", "FREE", "USABLE", "LARGEST GANG", "STRANDED BY"],
      domains.map((one) => [
        one.name,
        one.total,
        one.free,
        one.usable,
        `${one.largestGang} x ${gpusPerPod}`,
        causesOf(one) || "-",
      ]),
    ),
    paragraph(
      `${sum("free")} of ${count(sum("total"), "GPU")} are free, and ${sum("usable")} usable by pods like those that run. ` +
        `The largest gang that would start in one ${levelName(level)} has ${count(largest, "pod")} of ${count(gpusPerPod, "GPU")}.`,
    ),
  ];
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
