// What the two commands that follow a cluster have in common.
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Timing } from "../kube/reflector.js";
import { DURATION_FORM, parseDuration } from "../model/duration.js";
import { InputError } from "../model/errors.js";

export interface FollowingFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly lease?: string;
  readonly leaseDuration: number;
  readonly watchTimeout: number;
  readonly discoveryInterval: number;
}

export function addProcessFlags(command: Command): Command {
  return command
    .option("--http-listen <host:port>", "the address of /metrics, /livez, /readyz and /leaderz")
    .addOption(
      new Option("--log-level <level>", "of the JSON lines on standard error")
        .choices(["debug", "info", "warn", "error", "silent"])
        .default("info"),
    );
}

export function addFollowingFlags(command: Command): Command {
  return command
    .optionsGroup("Following a cluster:")
    .option("--lease <[namespace/]name>", "elect a leader among replicas by this Lease")
    .addOption(durationOption("--lease-duration", "how long a dead leader holds the Lease", "15s"))
    .addOption(
      durationOption("--watch-timeout", "how long a watch lasts; a silent one is noticed within twice this", "30s"),
    )
    .addOption(durationOption("--discovery-interval", "how often kinds that are not installed are looked for", "10s"));
}

export function timingOf({
  leaseDuration,
  watchTimeout,
  discoveryInterval,
}: FollowingFlags): Timing & { leaseMs: number } {
  if (Math.min(leaseDuration, watchTimeout) < 1000 || discoveryInterval < 100)
    throw new InputError("--lease-duration and --watch-timeout must be at least 1s, and --discovery-interval 100ms");
  return { leaseMs: leaseDuration, watchMs: watchTimeout, discoveryMs: discoveryInterval };
}

export function hasCluster({ kubeconfig, context }: FollowingFlags): boolean {
  return !!(kubeconfig ?? context ?? process.env["KUBERNETES_SERVICE_HOST"]);
}

/** `start` resolves to what stops it. */
export async function runUntilSignalled(start: () => Promise<() => Promise<void>>): Promise<never> {
  const signalled = new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
  const stop = await start();
  await signalled;
  await stop();
  // Half-open sockets and the certificate watcher may outlive the server.
  process.exit();
}

export function durationOption(flag: string, description: string, fallback: string): Option {
  return new Option(`${flag} <duration>`, description)
    .argParser(milliseconds)
    .default(milliseconds(fallback), fallback);
}

function milliseconds(text: string): number {
  const duration = parseDuration(text);
  if (duration !== undefined) return duration;
  throw new InvalidArgumentError(`Expected ${DURATION_FORM}.`);
}
