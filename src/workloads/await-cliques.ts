// The init container of a pod that starts after other cliques.
import { readFile } from "node:fs/promises";
import path from "node:path";
import { Cache } from "../controller/cache.js";
import { POD_CLIQUE_LABEL } from "../formats/gangs/grove.js";
import type { KubeClient } from "../kube/client.js";
import { type ApiPod, POD, slimPod } from "../kube/pods.js";
import { Reflector } from "../kube/reflector.js";
import { InputError } from "../model/errors.js";
import { createLog } from "../process/log.js";
import { isReady } from "./health.js";

/** Each of `parents` is a PodClique's name, a colon, and how many of its pods must be ready. */
export async function awaitCliques(client: KubeClient, podInfo: string, parents: readonly string[]): Promise<void> {
  const desired = parents.map((text) => {
    const [, name, count] = /^([a-z0-9.-]+):(\d+)$/.exec(text) ?? [];
    if (name === undefined) throw new InputError(`--podcliques: expected NAME:COUNT, found "${text}"`);
    return { name, count: Number(count) };
  });
  const namespace = await readFile(path.join(podInfo, "namespace"), "utf8").catch((error: Error) =>
    Promise.reject(new InputError(error.message)),
  );
  const [cache, done, log] = [new Cache<ApiPod>(POD, { slim: slimPod }), new AbortController(), createLog("info")];
  const readyIn = cache.index((pod) =>
    isReady(pod) && !pod.metadata.deletionTimestamp ? pod.metadata.labels?.[POD_CLIQUE_LABEL] : undefined,
  );
  cache.onProgress.add(() => desired.every(({ name, count }) => readyIn(name).length >= count) && done.abort());
  const selectors = { labelSelector: `${POD_CLIQUE_LABEL} in (${desired.map(({ name }) => name).join()})` };
  log.info({ parents }, "waiting");
  await new Reflector(
    client,
    { ...POD, namespace: namespace.trim(), selectors },
    cache,
    { watchMs: 300_000, discoveryMs: 10_000 },
    log,
  ).run(done.signal);
}
