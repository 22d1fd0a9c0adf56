// Metrics about the cluster. A scrape gets the last overview at once, and has the previews' replica make the next.
import type { Logger } from "pino";
import { Gauge } from "prom-client";
import { CPU } from "../model/quantity.js";
import type { MetricSet } from "../process/metrics.js";
import type { DomainGpus } from "../queries/gpus.js";
import type { Overview } from "../queries/overview.js";
import { CAUSES } from "../queries/simulate/stranded.js";
import { Latest } from "./latest.js";

const FRESH_MS = 2000;
const STATES = ["total", "free", "usable", "stranded"] as const satisfies (keyof DomainGpus)[];

/** The labels' values, and then the sample. */
type Sample = readonly [labels: readonly string[], value: number];

/** Only the leader reports, since only it knows the reservations. A sum over replicas is then right too. */
export function addClusterMetrics(
  { registry }: MetricSet,
  look: () => Promise<Overview>,
  leads: () => boolean,
  log: Logger,
): void {
  const latest = new Latest(
    () =>
      look().catch(
        (error: Error) => (log.warn({ err: error }, "the cluster's metrics are stale"), Promise.reject(error)),
      ),
    FRESH_MS,
  );
  const gauge = (name: string, help: string, labelNames: string[], read: () => readonly Sample[]): void => {
    const own: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect() {
        // A reset would leave a gauge without labels at zero, which is not the same as unknown.
        if (labelNames.length > 0) own.reset();
        else own.remove();
        for (const [labels, value] of leads() ? read() : []) own.labels(...labels).set(value);
      },
    });
  };
  const add = (name: string, help: string, labelNames: string[], read: (overview: Overview) => Sample[]): void =>
    gauge(name, help, labelNames, () => (latest.known ? read(latest.known.value) : []));

  gauge("topofit_overview_age_seconds", "Age of the metrics about the cluster.", [], () => {
    latest.get().catch(() => {});
    return latest.known ? [[[], (Date.now() - latest.known.atMs) / 1000]] : [];
  });
  for (const [field, name, help] of [
    ["gangs", "topofit_waiting_gangs", "Gangs and lone pods that wait."],
    ["pods", "topofit_waiting_pods", "Pods that wait."],
    ["oldestSeconds", "topofit_longest_wait_seconds", "Age of the oldest work that waits."],
  ] as const)
    add(name, help, ["queue", "reason"], ({ waiting }) => waiting.map((one) => [[one.queue, one.reason], one[field]]));
  for (const field of ["used", "guarantee", "ceiling"] as const) {
    add(
      `topofit_queue_${field}`,
      `A queue's ${field} amount, in cores, bytes or devices.`,
      ["queue", "resource"],
      ({ use }) =>
        use.flatMap(({ queue, resource, [field]: amount }): Sample[] =>
          amount === undefined ? [] : [[[queue, resource], resource === CPU ? amount / 1000 : amount]],
        ),
    );
  }
  add("topofit_gpus", "The cluster's GPUs. Free ones are usable or stranded.", ["state"], ({ gpus }) =>
    gpus ? STATES.map((state) => [[state], gpus.cluster[state]]) : [],
  );
  add("topofit_stranded_gpus", "Free GPUs that the usual pods cannot use.", ["cause"], ({ gpus }) =>
    gpus ? CAUSES.map((cause) => [[cause], gpus.cluster.strandedBy[cause]]) : [],
  );
  add("topofit_domain_gpus", "The GPUs of each rack or other domain.", ["level", "domain", "state"], ({ gpus }) =>
    (gpus?.levels ?? []).flatMap(({ level, domains }) =>
      domains.flatMap((domain) => STATES.map((state): Sample => [[level, domain.name, state], domain[state]])),
    ),
  );
  add("topofit_largest_gang_gpus", "GPUs of the largest gang that would start in one domain.", ["level"], ({ gpus }) =>
    gpus
      ? [...gpus.levels, { level: "cluster", largestGang: gpus.cluster.largestGang }].map(({ level, largestGang }) => [
          [level],
          largestGang * gpus.gpusPerPod,
        ])
      : [],
  );
}
