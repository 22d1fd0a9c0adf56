import type { Command } from "commander";
import { Field, within } from "../formats/field.js";
import { readKindRows } from "../formats/workloads/configured.js";
import { InputError } from "../model/errors.js";
import type { KindRow } from "../model/kind-row.js";
import type { OperatorOptions } from "../operator/operator.js";
import {
  addFollowingFlags,
  addProcessFlags,
  durationOption,
  type FollowingFlags,
  hasCluster,
  runUntilSignalled,
  timingOf,
} from "./daemon.js";
import { addClientTlsFlags, list } from "./flags.js";
import { addMoveFlags, type MoveFlags, movesOf } from "./move-flags.js";

type Flags = FollowingFlags & Omit<OperatorOptions, "client"> & MoveFlags & { readonly gangTimeout: number };

const HELP = `
Pods with the scheduling gate topofit.io/placement are placed by the service, pinned to their nodes and let go.

Example:
  topofit operator --server 127.0.0.1:7443 --context my-cluster`;

export function addOperatorCommand(program: Command): void {
  const command = program
    .command("operator")
    .description("Place gated pods for a scheduler that cannot be changed, and keep statuses true.")
    .addHelpText("after", HELP)
    .requiredOption("--server <host:port,...>", "the service")
    .option("--kubeconfig <file>", "the cluster; in a pod, its own by default")
    .option("--context <name>", "the cluster, by a context of the kubeconfig")
    .option("-n, --namespace <name>", "where plans and the webhook's certificate are kept (default: its own)")
    .addOption(durationOption("--gang-timeout", "for binding a placed gang, unless its PodGroup says", "1m"))
    .option("--no-status", "leave PodGroup, PodGang and ElasticQuota statuses to another controller")
    .option("--no-requeue", "delete preempted pods without suspending their workload, which may then fail")
    .option("--provision-nodes", "make a ProvisioningRequest for each gang that lacks room")
    .option("--workloads", "run Grove's PodCliqueSets, on a cluster without its operator")
    .option(
      "--init-image <image>",
      "topofit's own, for pods that wait for other cliques",
      `topofit:${program.version()}`,
    );
  addMoveFlags(addProcessFlags(command))
    .optionsGroup("Webhook:")
    .option("--webhook-listen <host:port>", "serve the admission webhooks")
    .option("--webhook-name <name>", "of its Service, Secret and webhook configurations", "topofit-webhook")
    .option("--kinds <json>", "the `kinds` of the service's configuration", parseKinds)
    .option("--plugin-schedulers <name,...>", "schedulers that run the plugin, whose pods need no gate", list);
  addClientTlsFlags(addFollowingFlags(command).optionsGroup("TLS to the service:")).action(run);

  program
    .command("await-cliques", { hidden: true })
    .description(
      "Wait until enough pods of some PodCliques are ready. It is the init container of those that start later.",
    )
    .requiredOption("--podcliques <name:count>", "may be repeated", (text: string, earlier: string[] = []) => [
      ...earlier,
      text,
    ])
    .option("--pod-info <folder>", "has the file `namespace`", "/var/grove/pod-info")
    .option("--kubeconfig <file>", "the cluster; in a pod, its own by default")
    .action(
      async ({ podcliques, podInfo, kubeconfig }: { podcliques: string[]; podInfo: string; kubeconfig?: string }) => {
        const client = await (await import("../kube/client.js")).KubeClient.connect(kubeconfig);
        await (await import("../workloads/await-cliques.js")).awaitCliques(client, podInfo, podcliques);
      },
    );
}

export function parseKinds(text: string): KindRow[] {
  try {
    return within("--kinds", () => readKindRows(new Field(JSON.parse(text))));
  } catch (error) {
    throw error instanceof SyntaxError ? new InputError(`--kinds: ${error.message}`) : error;
  }
}

async function run(flags: Flags): Promise<void> {
  if (!hasCluster(flags)) throw new InputError("not in a cluster: give --kubeconfig or --context");
  if (flags.gangTimeout < 1000) throw new InputError("--gang-timeout must be at least 1s");
  const [timing, moves] = [timingOf(flags), movesOf(flags)];
  const { operate } = await import("../operator/operator.js");
  const client = await (await import("../kube/client.js")).KubeClient.connect(flags.kubeconfig, flags.context);
  await runUntilSignalled(() => operate({ ...flags, ...timing, client, moves, gangTimeoutMs: flags.gangTimeout }));
}
