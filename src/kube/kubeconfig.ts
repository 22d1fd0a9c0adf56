// Finds a context as kubectl does. The client library's loader refuses a name that is in two files, lets the last
// file choose the context, and drops `tokenFile` and `as-groups`.
import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import path from "node:path";
import { CORE_SCHEMA, loadAll, mergeTag, YAMLException } from "js-yaml";
import { Field, within } from "../formats/field.js";
import { DEFAULT_NAMESPACE } from "../formats/meta.js";
import { toUtf8 } from "../formats/text/encoding.js";
import { InputError } from "../model/errors.js";
import { abridge } from "../model/words.js";
import { type Context, readCluster, readUser } from "./context.js";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const NAMES_SHOWN = 8;

export interface ContextChoice {
  /** In place of the files in `KUBECONFIG`, or of `~/.kube/config`. */
  readonly kubeconfig?: string | undefined;
  /** In place of the current context. */
  readonly context?: string | undefined;
}

interface File {
  readonly name: string;
  readonly root: Field;
}

type Section = "cluster" | "context" | "user";

export async function findContext(choice: ContextChoice): Promise<Context> {
  const files = await filesOf(choice);
  const name =
    choice.context ||
    files.map((file) => within(file.name, () => file.root.get("current-context").optionalName())).find(Boolean);
  const where = pathsOf(choice).join(", ");
  if (!name && !choice.kubeconfig && process.env["KUBERNETES_SERVICE_HOST"]) return inClusterContext();
  if (files.length === 0) throw new InputError(`${where}: there is no such kubeconfig`);
  const contexts = abridge(namesIn(files, "context"), NAMES_SHOWN) || "none";
  if (!name) throw new InputError(`${where}: no current context is set; give --context (there are: ${contexts})`);

  const context = entryOf(files, "context", name, (entry) => ({
    cluster: entry.get("cluster").name(),
    user: entry.get("user").optionalName(),
    namespace: entry.get("namespace").optionalName() ?? DEFAULT_NAMESPACE,
  }));
  if (!context) throw new InputError(`${where}: there is no context ${name} (there are: ${contexts})`);
  const cluster = entryOf(files, "cluster", context.cluster, readCluster);
  if (!cluster) throw new InputError(`${where}: the cluster ${context.cluster} of context ${name} is not defined`);
  const user = entryOf(files, "user", context.user, readUser) ?? {};
  return { name: `context ${name}`, namespace: context.namespace, cluster, user };
}

/** The pod's own cluster and service account. */
export async function inClusterContext(): Promise<Context> {
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const namespace = await readFile(`${SERVICE_ACCOUNT}/namespace`, "utf8").catch(() => "");
  return {
    name: "the pod's cluster",
    namespace: namespace.trim() || DEFAULT_NAMESPACE,
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      caFile: `${SERVICE_ACCOUNT}/ca.crt`,
      skipTLSVerify: false,
    },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
  };
}

export async function contextNames(choice: ContextChoice): Promise<string[]> {
  return namesIn(await filesOf(choice), "context");
}

function pathsOf({ kubeconfig }: ContextChoice): string[] {
  if (kubeconfig) return [kubeconfig];
  const listed = process.env["KUBECONFIG"];
  return listed ? listed.split(path.delimiter).filter(Boolean) : [path.join(homedir(), ".kube", "config")];
}

async function filesOf(choice: ContextChoice): Promise<File[]> {
  const files: File[] = [];
  for (const name of pathsOf(choice)) {
    try {
      // With `json`, the last of two equal keys counts, as it does for kubectl.
      const text = toUtf8(await readFile(name)).toString();
      files.push({ name, root: new Field(loadAll(text, { schema: CORE_SCHEMA.withTags(mergeTag), json: true })[0]) });
    } catch (error) {
      // The message of a YAML error quotes the lines around it, which may hold a token.
      if (error instanceof YAMLException)
        throw new InputError(`${name}: line ${(error.mark?.line ?? 0) + 1}: invalid YAML: ${error.reason}`);
      const { code, message } = error as NodeJS.ErrnoException;
      if (code !== "ENOENT") throw new InputError(`${name}: ${message}`);
    }
  }
  return files;
}

function namesIn(files: readonly File[], section: Section): string[] {
  return [...new Set(files.flatMap((file) => entriesIn(file, section).map(({ name }) => name)))];
}

/** The first file that has the name gives the whole entry, and the folder that its paths are relative to. */
function entryOf<T>(
  files: readonly File[],
  section: Section,
  name: string | undefined,
  read: (entry: Field, folder: string) => T,
): T | undefined {
  for (const file of files) {
    const found = entriesIn(file, section).find((entry) => entry.name === name);
    if (found) return within(file.name, () => read(found.entry, path.dirname(path.resolve(file.name))));
  }
  return undefined;
}

function entriesIn({ name, root }: File, section: Section): { name: string; entry: Field }[] {
  return within(name, () =>
    root
      .get(`${section}s`)
      .items()
      .map((item) => ({ name: item.get("name").optionalText() ?? "", entry: item.get(section) })),
  );
}
