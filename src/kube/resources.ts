// Finding and listing the objects of a kind, whichever versions of it this cluster serves.
import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, hasStatus, type KubeClient } from "./client.js";
import type { ApiObject } from "./objects.js";

const PAGE_SIZE = 500;
const MAX_THROTTLED_TRIES = 8;

export interface KindName {
  readonly group: string;
  readonly name: string;
  /** Being forbidden to watch the kind is no failure. */
  readonly optional?: boolean;
  /** Only the objects in this namespace, and those that the selectors match. */
  readonly namespace?: string;
  readonly selectors?: { readonly labelSelector?: string; readonly fieldSelector?: string };
}

export interface Resource {
  readonly apiVersion: string;
  /** Ready for more of a query. */
  readonly path: string;
}

interface Page {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly ApiObject[] | null;
}

/** Waits as long as the server asks, and a little more so that clients do not return together. */
async function get<T>(client: KubeClient, path: string, signal: AbortSignal): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return (await client.request("GET", path, signal)) as T;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 429 || tries === MAX_THROTTLED_TRIES) throw error;
      await sleep(error.retryAfterMs + 250 * tries * (1 + Math.random()), undefined, { signal });
    }
  }
}

/** Undefined only if the server says that there is no such kind. Being forbidden to look is an error. */
export async function discover(
  client: KubeClient,
  { group, name, namespace, selectors }: KindName,
  signal: AbortSignal,
): Promise<Resource | undefined> {
  try {
    const served = group
      ? await get<{ versions: { groupVersion: string }[] }>(client, `/apis/${group}`, signal)
      : undefined;
    for (const { groupVersion: apiVersion } of served?.versions ?? [{ groupVersion: "v1" }]) {
      const prefix = `${group ? "/apis" : "/api"}/${apiVersion}`;
      const { resources } = await get<{ resources: { name: string; kind: string }[] }>(client, prefix, signal);
      const resource = resources.find(({ kind, name: plural }) => kind === name && !plural.includes("/"));
      const scope = namespace === undefined ? "" : `/namespaces/${encodeURIComponent(namespace)}`;
      const query = selectors ? `${new URLSearchParams(selectors).toString()}&` : "";
      if (resource) return { apiVersion, path: `${prefix}${scope}/${resource.name}?${query}` };
    }
  } catch (error) {
    if (!group || !hasStatus(error, 404)) throw error;
  }
  return undefined;
}

/** Hands over a page at a time, and returns the version to watch from. Fails with 410 if it takes too long. */
export async function list(
  client: KubeClient,
  { path }: Resource,
  signal: AbortSignal,
  take: (items: readonly ApiObject[]) => void,
): Promise<string> {
  for (let token = ""; ;) {
    const { metadata, items } = await get<Page>(
      client,
      `${path}limit=${PAGE_SIZE}${token && `&continue=${encodeURIComponent(token)}`}`,
      signal,
    );
    take(items ?? []);
    if (!metadata.continue) return metadata.resourceVersion;
    token = metadata.continue;
  }
}
