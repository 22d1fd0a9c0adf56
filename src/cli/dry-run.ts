// The commands that read objects, ask the engine and print its answer. None changes anything.
import { once } from "node:events";
import { type Command, Option } from "commander";
import { DEFAULT_MAX_COPIES } from "../queries/capacity.js";
import { DEFAULT_MAX_MOVES } from "../queries/defrag.js";
import { NOT_EXPANDED } from "../formats/inventory.js";
import { InputError } from "../model/errors.js";
import { type DrainOptions, type Input, type Options, Topofit } from "../topofit.js";
import type { ClientTls } from "../wire/tls.js";
import { capacityTable } from "./capacity-table.js";
import { withConfiguration } from "./configuration.js";
import { Exit } from "./exit.js";
import { explainTable } from "./explain-table.js";
import {
  addEngineFlags,
  addClientTlsFlags,
  addWhatIfFlags,
  appending,
  count,
  nodeTarget,
  type EngineFlags,
  type WhatIfFlags,
} from "./flags.js";
import { defragTable, drainTable } from "./moves-table.js";
import { jsonPieces, toYaml, writeReport } from "./output.js";
import { placeTable } from "./place-table.js";
import { Progress } from "./progress.js";
import { queueTable } from "./queue-table.js";
import { addClusterFlags, inputOf, type SourceFlags, subjectOf, withKindHint } from "./source.js";
import { printable } from "./table.js";

interface Flags extends SourceFlags, EngineFlags, WhatIfFlags, ClientTls {
  readonly output: "table" | "json" | "yaml";
  readonly pods?: boolean;
  readonly report?: string;
  readonly maxCopies?: number;
  readonly by?: string;
  readonly maxMoves?: number;
  readonly free?: string;
  readonly cheapest?: string;
}

const PLACE_HELP = `
Examples:
  topofit place
  topofit place --live -n lab -f job.yaml
  topofit place -f cluster.yaml -f job.yaml
  helm template my-chart | topofit place -f dump/ -
  topofit place -f dump/ --levels example.com/block,example.com/rack -o json
  topofit place -f dump/ --remove-node example.com/rack=r7 --add-node gpu-a1=4

Exit status: 0 all placed, 3 some not placed, 2 bad input or usage, 1 anything else.`;

const EXPLAIN_HELP = `
Examples:
  topofit explain job/train -n lab
  topofit explain lab/train -f dump/
  topofit explain lab/train -f dump/ --add-node gpu-a1=2

Exit status: 0 placed, 3 not or only partly placed, 2 bad input or usage, 1 anything else.`;

const CAPACITY_HELP = `
Each workload is counted by itself, on the cluster as it is. A copy is all of its members.
With nothing pending, it shows the free GPUs of each rack, and the largest gang that would start.

Examples:
  topofit capacity
  topofit capacity --live -f job.yaml
  topofit capacity -f cluster.yaml -f job.yaml --remove-node gpu-a1 -o json`;

const QUEUE_HELP = `
Examples:
  topofit queue
  topofit queue -f dump/ --config teams.yaml -o json`;

const DEFRAG_HELP = `
Only pods that a controller would make again are moved, and gangs move whole. Nothing is changed.

Examples:
  topofit defrag
  topofit defrag -f dump/ -f job.yaml --report plan.html
  topofit defrag --free rack --max-moves 20

Exit status: 0 all placed, 3 some not placed, 2 bad input or usage, 1 anything else.`;

const DRAIN_HELP = `
Examples:
  topofit drain gpu-a1 gpu-a2
  topofit drain example.com/rack=r7 -f dump/
  topofit drain --cheapest rack

Exit status: 0 every pod has a place, 3 some have none, 2 bad input or usage, 1 anything else.`;

export function addDryRunCommands(program: Command): void {
  const command = (name: string, description: string, help: string, ...own: Option[]): Command => {
    const added = program
      .command(name)
      .description(description)
      .addHelpText("after", help)
      .option("-f, --filename <path...>", "Kubernetes objects: YAML or JSON files, folders, or - for standard input")
      .option("-n, --namespace <name>", "for objects and names that give none (default: the context's, or default)")
      .addOption(
        new Option("-o, --output <format>", "the form of the result")
          .choices(["table", "json", "yaml"])
          .default("table"),
      );
    for (const option of own) added.addOption(option);
    return addWhatIfFlags(addEngineFlags(addClientTlsFlags(addClusterFlags(added))));
  };
  const preempt = (): Option =>
    new Option("--preempt", "evict running pods where that lets pending work start, and list them");
  const report = (): Option =>
    new Option("--report <file.html>", "also write a page with a map of the cluster").conflicts("server");

  command(
    "place",
    "Place the pending work, and say why the rest does not fit.",
    PLACE_HELP,
    new Option("--pods", "in the table, list the pods of gangs too"),
    preempt(),
    report(),
  ).action(async (flags: Flags) => {
    const result = await run(
      flags,
      (topofit, input, options, progress) =>
        topofit.place(input, {
          ...options,
          onProgress: progress.enabled
            ? (done, total) => progress.show(`Placing: ${done} of ${total} pods and gangs`)
            : undefined,
        }),
      (result) => placeTable(result, flags.pods ?? false),
      ({ placements, unplaced }) => placements.length + unplaced.length === 0,
    );
    process.exitCode = result.unplaced.length > 0 ? Exit.NotAllPlaced : Exit.Success;
  });

  command("explain", "Say why one pod or gang goes where it goes, or what would let it start.", EXPLAIN_HELP, preempt())
    .argument(
      "<name>",
      "a pending pod, gang or workload: NAME, NAMESPACE/NAME, or with -n KIND/NAME; give it before -f",
    )
    .showHelpAfterError("The name comes before -f. Run with --help for the options and examples.")
    .action(async (name: string, flags: Flags) => {
      const { verdict } = await run(
        flags,
        async (topofit, input, options) => topofit.explain(await subjectOf(name, input), input, options),
        explainTable,
      ).catch((error: unknown) => {
        throw withKindHint(error, name, flags);
      });
      process.exitCode = verdict === "placed" ? Exit.Success : Exit.NotAllPlaced;
    });

  command("queue", "List the queues with their use and share, and the waiting work in order.", QUEUE_HELP).action(
    async (flags: Flags) =>
      void (await run(flags, (topofit, input, options) => topofit.queue(input, options), queueTable)),
  );

  const maxCopies = new Option("--max-copies <n>", "where counting stops").argParser(count).default(DEFAULT_MAX_COPIES);
  command(
    "capacity",
    "Count the copies of each pending workload that fit, and say where.",
    CAPACITY_HELP,
    maxCopies,
    new Option("--by <level>", "the level by which GPUs are counted (default: the narrowest above the node)"),
  ).action(async (flags: Flags) => {
    await run(
      flags,
      (topofit, input, options) => topofit.capacity(input, options),
      capacityTable,
      ({ workloads }) => workloads.length === 0,
    );
  });

  command(
    "defrag",
    "Plan the fewest moves of running pods after which the pending work starts.",
    DEFRAG_HELP,
    new Option("--max-moves <n>", "the most pods to move").argParser(count).default(DEFAULT_MAX_MOVES),
    new Option("--free <level>", "also empty as many domains as possible, such as of node or rack"),
    report(),
  ).action(async (flags: Flags) => {
    const { unplaced } = await run(
      flags,
      (topofit, input, options) => topofit.defrag(input, options),
      defragTable,
      ({ placements, unplaced, freed }) => placements.length + unplaced.length === 0 && !freed,
    );
    process.exitCode = unplaced.length > 0 ? Exit.NotAllPlaced : Exit.Success;
  });

  const cheapest = new Option(
    "--cheapest <level>",
    "rank a level's domains by the cost of draining each, and plan the first",
  );
  command(
    "drain",
    "Say where the work on some nodes would go, and what would have no place.",
    DRAIN_HELP,
    cheapest,
    report(),
  )
    .argument("[selector...]", "a node's name, or label=value; give it before -f", appending(nodeTarget))
    .action(async (nodes: DrainOptions["nodes"], flags: Flags) => {
      const { unplaced } = await run(
        flags,
        (topofit, input, options) => topofit.drain(input, { ...options, nodes }),
        drainTable,
      );
      process.exitCode = unplaced.length > 0 ? Exit.NotAllPlaced : Exit.Success;
    });
}

async function run<Result extends { readonly warnings: readonly string[] }>(
  given: Flags,
  ask: (
    topofit: Pick<Topofit, "place" | "explain" | "queue" | "capacity" | "defrag" | "drain">,
    input: Input,
    options: Options,
    progress: Progress,
  ) => Promise<Result>,
  table: (result: Result) => string,
  isEmpty?: (result: Result) => boolean,
): Promise<Result> {
  const flags = await withConfiguration(given);
  const { server } = flags;
  if (server && given.load) throw new InputError("--load cannot be used with --server, which has its own source");
  const input = await inputOf(flags);
  const topofit = server
    ? new (await import("../wire/remote.js")).Remote(server, flags)
    : new Topofit({ ...flags, isOneOff: true });
  const progress = new Progress();
  try {
    const onRead = (objects: number): void => progress.show(`Reading: ${objects} objects`);
    let page: string | undefined;
    const onReport = flags.report ? (html: string): unknown => (page = html) : undefined;
    const options = { ...flags, removeNodes: flags.removeNode, addNodes: flags.addNode, onRead, onReport };
    const result = await ask(topofit, input, options, progress).finally(() => progress.clear());
    const { warnings, ...shown } = result;
    for (const warning of warnings) console.error(`warning: ${printable(warning)}`);
    // "Nothing is pending" would pass for a yes.
    if (isEmpty?.(result) && warnings.some((warning) => warning.startsWith(NOT_EXPANDED)))
      throw new InputError("the only pending work is of a kind that is not expanded; give its pods, or a Job like it");
    const { output } = flags;
    const pieces = output === "json" ? jsonPieces(shown) : [output === "table" ? table(result) : await toYaml(shown)];
    for (const piece of pieces) if (!process.stdout.write(piece)) await once(process.stdout, "drain");
    if (flags.report && page) await writeReport(flags.report, page);
    return result;
  } finally {
    await topofit.close();
  }
}
