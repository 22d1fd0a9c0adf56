// The operator's flags for moving running pods.
import type { Command } from "commander";
import { MAX_LIVE_MOVES } from "../model/move-plan.js";
import { checkCount } from "../model/settings.js";
import { InputError } from "../model/errors.js";
import type { OperatorOptions } from "../operator/operator.js";
import { durationOption } from "./daemon.js";

export interface MoveFlags {
  readonly movePods?: boolean;
  readonly moveAfter: number;
  readonly moveMinRuntime: number;
  readonly moveRest: number;
  readonly moveMaxInFlight: number;
  readonly moveMaxPerHour: number;
  readonly moveTimeout: number;
}

export function addMoveFlags(command: Command): Command {
  return command
    .optionsGroup("Moving pods:")
    .option("--move-pods", "move pods labelled topofit.io/movable=true, to make room for waiting work")
    .addOption(durationOption("--move-after", "how long that work has to have waited", "10m"))
    .addOption(durationOption("--move-min-runtime", "how long a pod runs before it may be moved", "10m"))
    .addOption(durationOption("--move-rest", "how long a moved workload is left alone", "1h"))
    .option("--move-max-in-flight <pods>", "the most that are being moved at once", Number, 8)
    .option("--move-max-per-hour <pods>", "the most that are moved in any hour", Number, 32)
    .addOption(durationOption("--move-timeout", "give a plan up after this long without progress", "5m"));
}

export function movesOf(flags: MoveFlags): OperatorOptions["moves"] {
  checkCount("--move-max-in-flight", flags.moveMaxInFlight, 1, MAX_LIVE_MOVES);
  checkCount("--move-max-per-hour", flags.moveMaxPerHour, 1, MAX_LIVE_MOVES);
  if (flags.moveTimeout <= 30_000)
    throw new InputError("--move-timeout must be more than 30s, which is a pod's default grace period");
  if (!flags.movePods) return undefined;
  return {
    afterMs: flags.moveAfter,
    minRuntimeMs: flags.moveMinRuntime,
    restMs: flags.moveRest,
    maxInFlight: flags.moveMaxInFlight,
    maxPerHour: flags.moveMaxPerHour,
    timeoutMs: flags.moveTimeout,
  };
}
