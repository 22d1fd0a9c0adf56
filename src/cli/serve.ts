import { type Command, Option } from "commander";
import { InputError } from "../model/errors.js";
import type { ServeOptions } from "../server/serve.js";
import { withConfiguration } from "./configuration.js";
import {
  addFollowingFlags,
  addProcessFlags,
  durationOption,
  type FollowingFlags,
  hasCluster,
  runUntilSignalled,
  timingOf,
} from "./daemon.js";
import { addEngineFlags, addIdentityFlags, count, type EngineFlags } from "./flags.js";

interface Flags extends EngineFlags, FollowingFlags, Pick<ServeOptions, "listen" | "maxCalls" | "logLevel"> {
  readonly filename?: string[];
  readonly cluster: boolean;
  readonly grace: number;
  readonly settle: number;
}

const HELP = `
In a pod, with none of --kubeconfig, --context, -f and --no-cluster, it follows the pod's own cluster.

Examples:
  topofit serve --listen 127.0.0.1:7443 --context my-cluster
  topofit serve --listen 127.0.0.1:7443 -f examples/gpu-cluster
  topofit serve --listen 0.0.0.0:7443 --lease topofit --http-listen 0.0.0.0:9090 \\
    --tls-cert tls.crt --tls-key tls.key --tls-client-ca ca.crt`;

export function addServeCommand(program: Command): void {
  const command = program
    .command("serve")
    .description("Keep a model of a cluster, and answer placement calls over gRPC.")
    .addHelpText("after", HELP)
    .requiredOption("--listen <host:port>", "the gRPC address")
    .addOption(new Option("--kubeconfig <file>", "follow this cluster").conflicts(["filename", "cluster"]))
    .addOption(new Option("--context <name>", "follow this context's cluster").conflicts(["filename", "cluster"]))
    .option("-f, --filename <path...>", "start from these objects instead; clients may push more")
    .option("--no-cluster", "start with no objects; clients push them")
    .option(
      "--map-listen <[host:]port>",
      "serve a live map, which names every tenant's work; a port alone is on loopback",
    )
    .option("--no-cluster-metrics", "leave queues and GPUs out of /metrics, which saves a copy of the cluster")
    .option("--max-calls <n>", "calls in progress beyond which more are refused", count, 1024);
  addFollowingFlags(addProcessFlags(command))
    .addOption(durationOption("--grace", "how long a new leader reserves only for plans that clients reassert", "2s"))
    .addOption(
      durationOption("--settle", "how long after a pod's start a report without its fingerprint is trusted", "2m"),
    );
  addIdentityFlags(command.optionsGroup("TLS (the files are read again as they change):"), "the service's")
    .option("--tls-client-ca <file>", "require client certificates from this authority")
    .option("--allow-unauthenticated", "listen beyond loopback without client certificates");
  addEngineFlags(command).action(run);
}

async function run(given: Flags): Promise<void> {
  const flags = await withConfiguration(given);
  const follows = flags.cluster && !flags.filename;
  if (follows && !hasCluster(flags))
    throw new InputError("not in a cluster: give --kubeconfig, --context, -f or --no-cluster");
  if (!follows && flags.lease) throw new InputError("--lease needs a cluster to hold the Lease");
  if (flags.maxCalls < 1) throw new InputError("--max-calls must be at least 1");
  const timing = timingOf(flags);
  const { setFlagsFromString } = await import("node:v8");
  // V8 would let garbage reach three times the live heap, which a container's memory limit would have to cover.
  setFlagsFromString("--heap-growing-percent=25");
  // As pods come and go they leave pages half empty, which V8 otherwise compacts only below 30% use.
  setFlagsFromString("--optimize-for-size");
  // Loaded only now, since they take longer than a whole dry run.
  const { serve } = await import("../server/serve.js");
  const client = follows
    ? await (await import("../kube/client.js")).KubeClient.connect(flags.kubeconfig, flags.context)
    : undefined;
  await runUntilSignalled(async () => {
    const running = await serve({
      ...flags,
      ...timing,
      client,
      paths: flags.filename,
      graceMs: flags.grace,
      settleMs: flags.settle,
    });
    return () => running.stop();
  });
}
