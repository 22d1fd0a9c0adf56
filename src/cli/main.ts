#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { InputError, UnreachableError } from "../model/errors.js";
import { addDryRunCommands } from "./dry-run.js";
import { Exit } from "./exit.js";
import { addOperatorCommand } from "./operator.js";
import { addServeCommand } from "./serve.js";
import { addSimulateCommand } from "./simulate.js";
import { printable } from "./table.js";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

const program = new Command("topofit")
  .description("Topology-aware placement for Kubernetes: NUMA-exact fits, and gangs packed into racks and blocks.")
  .version(version)
  .showHelpAfterError("Run with --help for the options and examples.")
  .exitOverride();
addDryRunCommands(program);
addSimulateCommand(program);
addServeCommand(program);
addOperatorCommand(program);

// A reader such as `head` may leave before the output ends.
process.stdout.on("error", (error: NodeJS.ErrnoException) => (error.code === "EPIPE" ? process.exit() : fail(error)));
await program.parseAsync().catch(fail);

function fail(error: unknown): void {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? Exit.Success : Exit.BadInput;
  } else if (error instanceof InputError || error instanceof UnreachableError) {
    console.error(`error: ${printable(error.message)}`);
    process.exitCode = error instanceof InputError ? Exit.BadInput : Exit.Failure;
  } else {
    console.error("topofit failed:", error);
    process.exitCode = Exit.Failure;
  }
}
