// Reads what a question is asked about: a cluster, files, text and objects, and the nodes' load.
import { Inventory } from "./formats/inventory.js";
import { causeOf, fetchLoad, isFileSource, METRICS_API } from "./load-source.js";
import { InputError } from "./model/errors.js";
import type { LoadReport } from "./model/load.js";
import { isLoadAware, type Settings } from "./model/settings.js";
import type { Warnings } from "./model/warnings.js";

/** Kubernetes objects, read in this order. */
export interface Input {
  /** A kubeconfig file, whose cluster is listed. */
  readonly kubeconfig?: string | undefined;
  /** Files, folders, or `-` for standard input. */
  readonly paths?: readonly string[] | undefined;
  /** YAML or JSON. */
  readonly text?: string | Uint8Array | undefined;
  /** Objects or Lists, as parsed. */
  readonly objects?: readonly unknown[] | undefined;
}

export interface ReadOptions extends Settings {
  /** For the load-aware strategies: a load-watcher's URL, `metrics-api` with a kubeconfig, or a file. */
  readonly load?: string | undefined;
  /** Called now and then with the objects read so far. */
  readonly onRead?: ((objects: number) => void) | undefined;
}

/** `stdin` holds the bytes of the path `-`, for a thread that has no standard input of its own. */
export async function readInput(
  { kubeconfig, paths = [], text, objects }: Input,
  options: ReadOptions,
  stdin?: Uint8Array,
): Promise<{ inventory: Inventory; loadReport: LoadReport | undefined }> {
  const inventory = new Inventory();
  // The Kubernetes client takes longer to load than most dry runs take.
  if (kubeconfig !== undefined)
    await (await import("./kube/dump.js")).addCluster(inventory, kubeconfig, options.onRead);
  for (const path of paths)
    await (path === "-" && stdin
      ? inventory.addText(stdin, "standard input")
      : inventory.addPath(path, options.onRead));
  if (text !== undefined) await inventory.addText(text, "text");
  inventory.add(objects);
  if (inventory.objectCount === 0) throw new InputError("the input has no Kubernetes objects");
  return { inventory, loadReport: options.loadReport ?? (await readLoad(options, kubeconfig, inventory.warnings)) };
}

/** A source that is down is no reason to give no answer. A file that cannot be read is a mistake. */
async function readLoad(
  options: ReadOptions,
  kubeconfig: string | undefined,
  warnings: Warnings,
): Promise<LoadReport | undefined> {
  const { load: source } = options;
  const fallBack = (cause: string): undefined =>
    void warnings.add("Nodes are scored by their requests, not their load", cause);
  if (!isLoadAware(options))
    return source === undefined ? undefined : void warnings.add("The strategy does not use the load from", source);
  if (source === undefined) return fallBack("no source is given");
  try {
    const client =
      source === METRICS_API && kubeconfig
        ? await (await import("./kube/client.js")).KubeClient.connect(kubeconfig)
        : undefined;
    return await fetchLoad(source, client);
  } catch (error) {
    if (isFileSource(source)) throw new InputError(`${source}: ${causeOf(error)}`);
    return fallBack(causeOf(error));
  }
}
