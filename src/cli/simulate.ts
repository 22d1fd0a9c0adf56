import { type Command, Option } from "commander";
import { InputError } from "../model/errors.js";
import { COMPARED, DEFAULT_DEMAND, DEFAULT_MOVES_PER_PLAN } from "../queries/simulate/defaults.js";
import type { SimulateOptions } from "../queries/simulate/simulate.js";
import { withConfiguration } from "./configuration.js";
import { addEngineFlags, count, type EngineFlags, list } from "./flags.js";
import { toJson, writeReport } from "./output.js";
import { Progress } from "./progress.js";
import { page, printable, table } from "./table.js";

interface Flags
  extends
    EngineFlags,
    Pick<SimulateOptions, "mode" | "seeds" | "firstSeed" | "nodes" | "moveAfter" | "maxMoves" | "checkpoint"> {
  readonly filename: string[];
  readonly strategies?: SimulateOptions["strategies"];
  readonly demand: number;
  readonly fairShare: boolean;
  readonly preempt?: boolean;
  readonly output: "table" | "json" | "csv";
  readonly report?: string;
}

const HELP = `
fill shuffles the work, resamples it up to the demand, and lets nothing leave. replay keeps the trace's times.

Examples:
  topofit simulate -f examples/trace/nodes.csv examples/trace/pods.csv --seeds 5
  topofit simulate -f dump/ --mode replay --preempt --report replay.html
  topofit simulate -f teams/ --nodes 160 --mode replay --strategy most-allocated`;

export function addSimulateCommand(program: Command): void {
  const command = program
    .command("simulate")
    .description("Replay a trace under several strategies, and compare them.")
    .addHelpText("after", HELP)
    .requiredOption(
      "-f, --filename <path...>",
      "Kubernetes objects, or .csv files: those of Alibaba's GPU trace, or a list of jobs for each team",
    )
    .addOption(new Option("--mode <mode>", "the experiment").choices(["fill", "replay"]).default("fill"))
    .option("--strategies <name,...>", `those to compare (default: ${COMPARED.join()})`, list)
    .option("--seeds <n>", "runs of each strategy", count, 1)
    .option("--first-seed <n>", "the seed of the first run", count, 1)
    .option("--demand <percent>", "for fill: the GPUs asked for", count, DEFAULT_DEMAND)
    .option("--nodes <n>", "add nodes of eight GPUs, for a trace that has none", count)
    .option("--no-fair-share", "for replay: take work by priority and age, whatever its team uses")
    .option("--preempt", "for replay: evict where that lets work start")
    .option("--move-after <duration>", "for replay: move running pods for work that has waited this long")
    .option("--max-moves <n>", "for each plan of moves", count, DEFAULT_MOVES_PER_PLAN)
    .option("--checkpoint <duration>", "how often work saves its progress (default: a moved job starts afresh)")
    .addOption(
      new Option("-o, --output <format>", "the form of the result").choices(["table", "json", "csv"]).default("table"),
    )
    .option("--report <file.html>", "also write a page with curves");
  addEngineFlags(command).action(run);
}

async function run(given: Flags): Promise<void> {
  const flags = await withConfiguration(given);
  const { mode, preempt, output, report } = flags;
  if (preempt && mode !== "replay") throw new InputError("--preempt needs --mode replay");
  if (given.load) throw new InputError("--load cannot be used here: a trace has no measurements, so requests stand in");
  const [{ simulate }, { allocationRows, sizeRows, teamRows, toCsv }] = await Promise.all([
    import("../queries/simulate/simulate.js"),
    import("../queries/simulate/tables.js"),
  ]);
  const progress = new Progress();
  const onProgress = (done: number, total: number): void => progress.show(`Simulating: ${done} of ${total} runs`);
  const queues = { ...flags.queues, ...(!flags.fairShare && { fairShare: false }) };
  const options = { ...flags, strategy: given.strategy, queues, onProgress };
  const simulation = await simulate(flags.filename, options).finally(() => progress.clear());
  const { warnings, ...shown } = simulation;
  for (const warning of warnings) console.error(`warning: ${printable(warning)}`);
  const tables = [allocationRows(simulation), sizeRows(simulation), teamRows(simulation)].map(({ header, rows }) =>
    table(
      header.map((name) => name.toUpperCase()),
      rows,
    ),
  );
  process.stdout.write(output === "table" ? page(tables) : output === "json" ? toJson(shown) : toCsv(simulation));
  if (report) await writeReport(report, (await import("../report/curves.js")).simulationReport(simulation));
}
