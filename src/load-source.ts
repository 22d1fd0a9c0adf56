// Where the load-aware strategies get their measurements.
import { readFile } from "node:fs/promises";
import { readLoadReport } from "./formats/sharing/load-report.js";
import { readSingleDocument } from "./formats/text/single.js";
import type { KubeClient } from "./kube/client.js";
import { InputError } from "./model/errors.js";
import type { LoadReport } from "./model/load.js";

export const METRICS_API = "metrics-api";
const TIMEOUT_MS = 10_000;

export function isFileSource(source: string): boolean {
  return source !== METRICS_API && !/^https?:\/\//.test(source);
}

/** `source` is a load-watcher's address, `metrics-api`, or a file that holds the answer of either. */
export async function fetchLoad(source: string, client: KubeClient | undefined): Promise<LoadReport> {
  if (isFileSource(source)) return readLoadReport(await readSingleDocument(await readFile(source)));
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  if (source === METRICS_API) {
    if (!client) throw new InputError("it needs a cluster");
    return readLoadReport(await client.request("GET", "/apis/metrics.k8s.io/v1beta1/nodes", signal));
  }
  const response = await fetch(source.replace(/\/(watcher\/?)?$/, "") + "/watcher", { signal });
  if (!response.ok) throw new Error(`it answered ${response.status}`);
  return readLoadReport(await response.json());
}

export function causeOf(error: unknown): string {
  return error instanceof Error ? (error.cause instanceof Error ? error.cause : error).message : String(error);
}
