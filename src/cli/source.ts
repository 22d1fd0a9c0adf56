// Where a dry run's objects come from, and what a name on its command line means, by kubectl's habits.
import { type Command, Option } from "commander";
import { KINDS } from "../formats/kinds.js";
import { qualified } from "../formats/meta.js";
import { type Input, isLive } from "../input.js";
import type { Context } from "../kube/context.js";
import { InputError } from "../model/errors.js";

export interface SourceFlags extends Pick<Input, "live" | "kubeconfig" | "context" | "namespace"> {
  readonly filename?: string[];
  readonly server?: string;
}

export function addClusterFlags(command: Command): Command {
  const server = new Option("--server <host:port>", "ask a running service, about its cluster and any files");
  return command
    .optionsGroup("A live cluster (with neither -f nor --server, the current context):")
    .option("--live", "add the current context's cluster to the files")
    .option("--context <name>", "add this context's cluster")
    .option("--kubeconfig <file>", "add the cluster of this file, in place of KUBECONFIG or ~/.kube/config")
    .addOption(server.conflicts(["live", "context", "kubeconfig"]));
}

export async function inputOf({ filename: paths, server, ...flags }: SourceFlags): Promise<Input> {
  const { live, kubeconfig, context, namespace } = flags;
  const input = { live, kubeconfig, context, namespace, paths };
  if (paths || server || isLive(input)) return input;
  // A user who has no cluster needs to hear of -f.
  await contextOf(input).catch((error: Error) => {
    throw new InputError(`nothing to read: give -f, --kubeconfig or --server (${error.message})`);
  });
  return { ...input, live: true };
}

/** The subject as `namespace/name`. A namespace may be called `job`, so only `-n` makes the first part a kind. */
export async function subjectOf(name: string, input: Input): Promise<string> {
  if (input.namespace) return qualified(name.slice(name.indexOf("/") + 1), input.namespace);
  if (name.includes("/") || !isLive(input)) return qualified(name);
  return qualified(name, (await contextOf(input)).namespace);
}

/** Adds a hint to the complaint about a subject such as `job/train` that was taken for `namespace/name`. */
export function withKindHint(error: unknown, name: string, { namespace }: SourceFlags): unknown {
  const first = /^([a-z]+?)s?[./]/.exec(name)?.[1];
  const isKind = KINDS.some((kind) => kind.name.toLowerCase() === first);
  if (namespace || !isKind || !(error instanceof InputError) || !error.message.includes(name)) return error;
  return new InputError(`${error.message}. For KIND/NAME, give the namespace with -n`);
}

async function contextOf(input: Input): Promise<Context> {
  return (await import("../kube/kubeconfig.js")).findContext(input);
}
