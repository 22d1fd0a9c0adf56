import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { KubeClient } from "../kube/client.js";
import { causeOf, fetchLoad } from "../load-source.js";
import type { LoadReport } from "../model/load.js";
import type { ClusterView } from "../state/view.js";

export interface LoadPolling {
  readonly source: string;
  readonly intervalMs: number;
  /** For a report that is older than this, the requests stand in. */
  readonly maxAgeMs: number;
}

/** Keeps the cluster's load report fresh, or else absent. An outage is one log line. */
export async function pollLoad(
  { source, intervalMs, maxAgeMs }: LoadPolling,
  { view, client, log }: { view: ClusterView; client: KubeClient | undefined; log: Logger },
  signal: AbortSignal,
): Promise<void> {
  let [report, wasStale]: [LoadReport | undefined, boolean] = [undefined, false];
  while (!signal.aborted) {
    let cause = "its measurements are too old";
    try {
      report = await fetchLoad(source, client);
    } catch (error) {
      cause = causeOf(error);
    }
    const isStale = !report || view.now() - report.endMs > maxAgeMs;
    if (isStale && !wasStale) log.warn({ cause }, "the nodes' load is unknown, so they are scored by their requests");
    if (wasStale && !isStale) log.info("the nodes' load is known again");
    wasStale = isStale;
    view.apply({ type: "load", report: isStale ? undefined : report });
    await sleep(intervalMs, undefined, { signal }).catch(() => {});
  }
}
