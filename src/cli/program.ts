import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { InputError, UnreachableError } from "../model/errors.js";
import { addCleanUpCommand } from "./clean-up.js";
import { addCompletionCommand, COMPLETE, complete } from "./completion.js";
import { addDryRunCommands } from "./dry-run.js";
import { Exit } from "./exit.js";
import { addOperatorCommand } from "./operator.js";
import { addServeCommand } from "./serve.js";
import { addSimulateCommand } from "./simulate.js";
import { printable } from "./table.js";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

/** `name` is what the user typed to get here. */
export async function run(name: string, words: readonly string[]): Promise<void> {
  const program = new Command(name)
    .description("Topology-aware placement for Kubernetes: NUMA-exact fits, and gangs packed into racks and blocks.")
    .version(version)
    .showHelpAfterError("Run with --help for the options and examples.")
    .exitOverride();
  addDryRunCommands(program);
  addSimulateCommand(program);
  addServeCommand(program);
  addOperatorCommand(program);
  addCleanUpCommand(program);
  addCompletionCommand(program);

  // A reader such as `head` may leave before the output ends.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => (error.code === "EPIPE" ? process.exit() : fail(error)));
  // Words that are being completed are unfinished, so they are kept from the parser.
  if (words[0] === COMPLETE) process.stdout.write(await complete(program, words.slice(1)));
  else await program.parseAsync(words, { from: "user" }).catch(fail);
}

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
