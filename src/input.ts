// Reads what a question is asked about: a cluster, files, text and objects, and the nodes' load.
import { Inventory } from "./formats/inventory.js";
import type { KubeClient } from "./kube/client.js";
import { causeOf, fetchLoad, isFileSource } from "./load-source.js";
import { InputError } from "./model/errors.js";
import type { LoadReport } from "./model/load.js";
import { isLoadAware, type Settings } from "./model/settings.js";
import type { Warnings } from "./model/warnings.js";

/** Kubernetes objects, read in this order. It is plain data, so that it can be sent to a worker thread. */
export interface Input {
  /** List the cluster of the current context, as kubectl finds it. `kubeconfig` and `context` each imply this. */
  readonly live?: boolean | undefined;
  /** A file, in place of those in `KUBECONFIG` or of `~/.kube/config`. */
  readonly kubeconfig?: string | undefined;
  /** A context of the kubeconfig, in place of the current one. */
  readonly context?: string | undefined;
  /** For objects that name none. It defaults to the context's if a cluster is listed, and otherwise to `default`. */
  readonly namespace?: string | undefined;
  /** Files, folders, or `-` for standard input. */
  readonly paths?: readonly string[] | undefined;
  /** YAML or JSON. */
  readonly text?: string | Uint8Array | undefined;
  /** Objects or Lists, as parsed. */
  readonly objects?: readonly unknown[] | undefined;
}

export interface ReadOptions extends Settings {
  /** For the load-aware strategies: a load-watcher's URL, `metrics-api` with a cluster, or a file. */
  readonly load?: string | undefined;
  /** Called now and then with the objects read so far. */
  readonly onRead?: ((objects: number) => void) | undefined;
}

export function isLive({ live, kubeconfig, context }: Input): boolean {
  return !!live || kubeconfig !== undefined || context !== undefined;
}

/** `stdin` holds the bytes of the path `-`, for a thread that has no standard input of its own. */
export async function readInput(
  input: Input,
  options: ReadOptions,
  stdin?: Uint8Array,
): Promise<{ inventory: Inventory; loadReport: LoadReport | undefined }> {
  const { paths = [], text, objects } = input;
  const client = isLive(input) ? await connect(input) : undefined;
  const inventory = new Inventory(input.namespace || client?.namespace, options.kinds);
  if (client) await (await import("./kube/dump.js")).addCluster(inventory, client, options.onRead);
  for (const path of paths)
    await (path === "-" && stdin
      ? inventory.addText(stdin, "standard input")
      : inventory.addPath(path, options.onRead));
  if (text !== undefined) await inventory.addText(text, "text");
  inventory.add(objects);
  if (inventory.objectCount === 0) throw new InputError("the input has no Kubernetes objects");
  return { inventory, loadReport: options.loadReport ?? (await readLoad(options, client, inventory.warnings)) };
}

async function connect(input: Input): Promise<KubeClient> {
  // The Kubernetes client takes longer to load than most dry runs take.
  const context = await (await import("./kube/kubeconfig.js")).findContext(input);
  return new (await import("./kube/client.js")).KubeClient(context);
}

/** A source that is down is no reason to give no answer. A file that cannot be read is a mistake. */
async function readLoad(
  options: ReadOptions,
  client: KubeClient | undefined,
  warnings: Warnings,
): Promise<LoadReport | undefined> {
  const { load: source } = options;
  const fallBack = (cause: string): undefined =>
    void warnings.add("Nodes are scored by their requests, not their load", cause);
  if (!isLoadAware(options))
    return source === undefined ? undefined : void warnings.add("The strategy does not use the load from", source);
  if (source === undefined) return fallBack("no source is given");
  try {
    return await fetchLoad(source, client);
  } catch (error) {
    if (isFileSource(source)) throw new InputError(`${source}: ${causeOf(error)}`);
    return fallBack(causeOf(error));
  }
}
