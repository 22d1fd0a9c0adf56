import type { Command } from "commander";
import { InputError } from "../model/errors.js";
import type { CleanUpOptions } from "../operator/clean-up/steps.js";
import { type FollowingFlags, hasCluster } from "./daemon.js";
import { parseKinds } from "./operator.js";
import { printable } from "./table.js";

const HELP = `
The chart runs this after an uninstall. Do not run it beside an operator: gangs that wait would start pod by pod.

Example:
  topofit clean-up --context my-cluster --restart-workloads`;

export function addCleanUpCommand(program: Command): void {
  program
    .command("clean-up")
    .description("After an uninstall, lift topofit's gates, finalizers and suspensions.")
    .addHelpText("after", HELP)
    .option("--kubeconfig <file>", "the cluster; in a pod, its own by default")
    .option("--context <name>", "the cluster, by a context of the kubeconfig")
    .option("--workloads", "the operator ran PodCliqueSets, so lift their gates and finalizers too")
    .option("--restart-workloads", "also change the templates of running workloads, which may replace their pods")
    .option("--kinds <json>", "the `kinds` of the service's configuration", parseKinds)
    .action(run);
}

async function run(flags: FollowingFlags & CleanUpOptions): Promise<void> {
  if (!hasCluster(flags)) throw new InputError("not in a cluster: give --kubeconfig or --context");
  const client = await (await import("../kube/client.js")).KubeClient.connect(flags.kubeconfig, flags.context);
  const { done, left } = await (await import("../operator/clean-up/clean-up.js")).cleanUp(client, flags);
  for (const line of done) console.log(printable(line));
  for (const line of left) console.error(`warning: ${printable(line)}`);
}
