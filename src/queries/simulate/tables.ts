// A simulation as rows, for a terminal, a spreadsheet and a page alike.
import type { Simulation } from "./results.js";
import { CAUSES, type Stranded } from "./stranded.js";

export interface Rows {
  readonly header: readonly string[];
  readonly rows: readonly (readonly (string | number)[])[];
}

export const CAUSE_NAMES: Record<keyof Stranded, string> = {
  tooFewGpus: "too few GPUs",
  cpu: "CPU",
  memory: "memory",
  zones: "zones",
  rules: "rules",
};

export function allocationRows({ strategies, mode }: Simulation): Rows {
  const isTimed = mode === "replay";
  return {
    header: [
      "strategy",
      "allocated %",
      "range",
      ...CAUSES.map((cause, index) => `${index === 0 ? "stranded " : ""}by ${CAUSE_NAMES[cause]}`),
      ...(isTimed ? ["evictions"] : []),
      ...(strategies[0]?.moves ? ["moved pods", "GPU hours lost"] : []),
    ],
    rows: strategies.map(({ strategy, allocatedPercent, allocatedBySeed, strandedGpus, evictions, moves }) => [
      strategy,
      allocatedPercent.toFixed(2),
      `${Math.min(...allocatedBySeed).toFixed(2)}-${Math.max(...allocatedBySeed).toFixed(2)}`,
      ...CAUSES.map((cause) => strandedGpus[cause].toFixed(1)),
      ...(isTimed ? [evictions] : []),
      ...(moves ? [moves.movedPods, moves.lostGpuHours.toFixed(0)] : []),
    ]),
  };
}

export function sizeRows({ strategies, mode }: Simulation): Rows {
  const timed = <T>(cells: T[]): T[] => (mode === "replay" ? cells : []);
  return {
    header: ["strategy", "gang size", "arrived", "started", ...timed(["mean wait (s)", "95th percentile"]), "domains"],
    rows: strategies.flatMap(({ strategy, sizes }) =>
      sizes.map(({ pods, arrived, started, meanWaitSeconds, p95WaitSeconds, domains }) => [
        strategy,
        pods,
        arrived,
        started,
        ...timed([meanWaitSeconds, p95WaitSeconds].map((seconds) => seconds?.toFixed(0) ?? "-")),
        domains?.toFixed(2) ?? "-",
      ]),
    ),
  };
}

export function teamRows({ strategies }: Simulation): Rows {
  return {
    header: ["strategy", "team", "arrived", "started", "mean wait (s)", "95th percentile", "mean GPUs", "share %"],
    rows: strategies.flatMap(({ strategy, teams = [] }) =>
      teams.map(({ team, arrived, started, meanWaitSeconds, p95WaitSeconds, meanGpus, sharePercent }) => [
        ...[strategy, team, arrived, started],
        ...[meanWaitSeconds, p95WaitSeconds].map((seconds) => seconds?.toFixed(0) ?? "-"),
        ...[meanGpus, sharePercent].map((figure) => figure.toFixed(1)),
      ]),
    ),
  };
}

/** A line for each strategy and size. Sizes are given by their least, since a spreadsheet would read `2-7` as a date. */
export function toCsv({ strategies }: Simulation): string {
  const header = [
    "strategy",
    "allocatedPercent",
    ...CAUSES.map((cause) => `stranded.${cause}`),
    "evictions",
    "leastPods",
    "arrived",
    "started",
    "meanWaitSeconds",
    "p95WaitSeconds",
    "domains",
  ];
  const rows = strategies.flatMap(({ strategy, allocatedPercent, strandedGpus, evictions, sizes }) =>
    sizes.map(({ pods, ...figures }) => [
      strategy,
      allocatedPercent,
      ...CAUSES.map((cause) => strandedGpus[cause]),
      evictions,
      parseInt(pods),
      ...Object.values(figures),
    ]),
  );
  return [header, ...rows].map((row) => `${row.join()}\n`).join("");
}
