import { setFlagsFromString } from "node:v8";
import { type Command, InvalidArgumentError, Option } from "commander";
import { DURATION_FORM, parseDuration } from "../model/duration.js";
import { InputError } from "../model/errors.js";
import type { ServeOptions } from "../server/serve.js";
import { withConfiguration } from "./configuration.js";
import { addEngineFlags, addIdentityFlags, count, type EngineFlags } from "./flags.js";

interface Flags extends EngineFlags, Pick<ServeOptions, "listen" | "lease" | "maxCalls" | "logLevel"> {
  readonly filename?: string[];
  readonly kubeconfig?: string;
  readonly cluster: boolean;
  readonly leaseDuration: number;
  readonly grace: number;
  readonly settle: number;
  readonly watchTimeout: number;
  readonly discoveryInterval: number;
}

const HELP = `
In a pod, with none of --kubeconfig, -f and --no-cluster, it follows the pod's own cluster.

Examples:
  topofit serve --listen 127.0.0.1:7443 --kubeconfig ~/.kube/config
  topofit serve --listen 127.0.0.1:7443 -f examples/gpu-cluster
  topofit serve --listen 0.0.0.0:7443 --lease topofit --http-listen 0.0.0.0:9090 \\
    --tls-cert tls.crt --tls-key tls.key --tls-client-ca ca.crt`;

export function addServeCommand(program: Command): void {
  const duration = (flag: string, description: string, fallback: string): Option =>
    new Option(`${flag} <duration>`, description).argParser(milliseconds).default(milliseconds(fallback), fallback);
  const command = program
    .command("serve")
    .description("Keep a model of a cluster, and answer placement calls over gRPC.")
    .addHelpText("after", HELP)
    .requiredOption("--listen <host:port>", "the gRPC address")
    .option("--http-listen <host:port>", "the address of /metrics, /livez, /readyz and /leaderz")
    .addOption(new Option("--kubeconfig <file>", "follow this cluster").conflicts(["filename", "cluster"]))
    .option("-f, --filename <path...>", "start from these objects instead; clients may push more")
    .option("--no-cluster", "start with no objects; clients push them")
    .addOption(
      new Option("--log-level <level>", "of the JSON lines on standard error")
        .choices(["debug", "info", "warn", "error", "silent"])
        .default("info"),
    )
    .option("--max-calls <n>", "calls in progress beyond which more are refused", count, 1024)
    .optionsGroup("Following a cluster:")
    .option("--lease <[namespace/]name>", "elect a leader among replicas by this Lease")
    .addOption(duration("--lease-duration", "how long a dead leader holds the Lease", "15s"))
    .addOption(duration("--grace", "how long a new leader reserves only for plans that clients reassert", "2s"))
    .addOption(duration("--settle", "how long after a pod's start a report without its fingerprint is trusted", "2m"))
    .addOption(duration("--watch-timeout", "how long a watch lasts; a silent one is noticed within twice this", "30s"))
    .addOption(duration("--discovery-interval", "how often kinds that are not installed are looked for", "10s"));
  addIdentityFlags(command.optionsGroup("TLS (the files are read again as they change):"), "the service's")
    .option("--tls-client-ca <file>", "require client certificates from this authority")
    .option("--allow-unauthenticated", "listen beyond loopback without client certificates");
  addEngineFlags(command).action(run);
}

async function run(given: Flags): Promise<void> {
  const flags = await withConfiguration(given);
  const follows = flags.cluster && !flags.filename;
  if (follows && !flags.kubeconfig && !process.env["KUBERNETES_SERVICE_HOST"])
    throw new InputError("not in a cluster: give --kubeconfig, -f or --no-cluster");
  if (!follows && flags.lease) throw new InputError("--lease needs a cluster to hold the Lease");
  if (Math.min(flags.leaseDuration, flags.watchTimeout) < 1000 || flags.discoveryInterval < 100 || flags.maxCalls < 1) {
    throw new InputError(
      "--lease-duration and --watch-timeout must be at least 1s, --discovery-interval 100ms, and --max-calls 1",
    );
  }
  // V8 would let garbage reach three times the live heap, which a container's memory limit would have to cover.
  setFlagsFromString("--heap-growing-percent=25");
  // As pods come and go they leave pages half empty, which V8 otherwise compacts only below 30% use.
  setFlagsFromString("--optimize-for-size");
  // Loaded only now, since they take longer than a whole dry run.
  const { serve } = await import("../server/serve.js");
  const client = follows ? await (await import("../kube/client.js")).KubeClient.connect(flags.kubeconfig) : undefined;
  const stopped = new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
  const running = await serve({
    ...flags,
    client,
    paths: flags.filename,
    leaseMs: flags.leaseDuration,
    graceMs: flags.grace,
    settleMs: flags.settle,
    watchMs: flags.watchTimeout,
    discoveryMs: flags.discoveryInterval,
  });
  await stopped;
  await running.stop();
  // Half-open sockets and the certificate watcher may outlive the server.
  process.exit();
}

function milliseconds(text: string): number {
  const duration = parseDuration(text);
  if (duration !== undefined) return duration;
  throw new InvalidArgumentError(`Expected ${DURATION_FORM}.`);
}
