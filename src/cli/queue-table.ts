import { plainRefusal } from "../model/plain-refusal.js";
import { formatQuantity } from "../model/quantity.js";
import type { QueueResult } from "../queries/queue.js";
import { page, paragraph, table } from "./table.js";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

export function queueTable({ queues, waiting, open }: QueueResult): string {
  const depths = new Map<string | undefined, number>();
  const hasPast = queues.some(({ resources }) => resources.some(({ pastUse }) => pastUse !== undefined));
  const ifPast = (cell: string): string[] => (hasPast ? [cell] : []);
  const tree = queues.flatMap(({ queue, parent, weight, share, waiting, resources }) => {
    const depth = (depths.get(parent) ?? -1) + 1;
    depths.set(queue, depth);
    const own = ["  ".repeat(depth) + queue, weight, share?.toFixed(3) ?? "infinite", waiting];
    // A resource with one flavor would be there twice.
    const partsOf = (name: string): number =>
      resources.filter(({ resource, part }) => resource === name && part?.startsWith("of ")).length;
    const shown = resources.filter(({ resource, part }) => part !== undefined || partsOf(resource) !== 1);
    const rows = shown.map(({ resource, part, used, guarantee, ceiling }, index) => {
      const show = (amount: number | undefined, absent: string): string =>
        amount === undefined ? absent : formatQuantity(amount, resource);
      const past = resources.find((other) => other.resource === resource)?.pastUse;
      return [
        ...(index === 0 ? own : own.map(() => "")),
        [resource, part].filter(Boolean).join(" "),
        show(used, ""),
        ...ifPast(show(past && Math.round(past), "-")),
        show(guarantee, "unlimited"),
        show(ceiling, "-"),
      ];
    });
    return rows.length > 0 ? rows : [own];
  });
  const work = waiting.map(({ name, queue = "-", pods, ageSeconds, reason, message }, index) => {
    return [index + 1, name, queue, pods, ageOf(ageSeconds), reason, plainRefusal(message).join(" ")];
  });
  return page([
    table(
      ["QUEUE", "WEIGHT", "SHARE", "WAITING", "RESOURCE", "USED", ...ifPast("OF LATE"), "GUARANTEE", "CEILING"],
      tree,
    ) || "There are no queues.",
    table(["TURN", "WORK", "QUEUE", "PODS", "AGE", "REASON", "MESSAGE"], work) || "Nothing waits.",
    ...open.map((way) => paragraph(`Open: ${way}`)),
  ]);
}

function ageOf(seconds: number | undefined): string {
  if (seconds === undefined) return "-";
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}
