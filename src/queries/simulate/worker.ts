// One run, in a worker thread. Each worker reads the trace once.
import type { Settings } from "../../model/settings.js";
import { readAlibabaList } from "../../formats/alibaba.js";
import { within } from "../../formats/field.js";
import { Inventory } from "../../formats/inventory.js";
import { isJobList, plainNodes, readJobList, teamOf } from "../../formats/job-trace.js";
import type { Team } from "../../model/queue-tree.js";
import { InputError } from "../../model/errors.js";
import { GPU } from "../../model/quantity.js";
import { backlogOf } from "../../state/backlog.js";
import { viewOf } from "../../state/batch.js";
import { type Returned, type TextFile, returning } from "../crossing.js";
import { fill } from "./fill.js";
import type { MoveTerms } from "./moves.js";
import { Replay } from "./replay.js";
import type { Run, Simulation, Trace } from "./results.js";

export interface RunTask {
  readonly files: readonly TextFile[];
  readonly settings: Settings;
  readonly mode: Simulation["mode"];
  readonly seed: number;
  readonly demandPercent: number;
  readonly preempt: boolean;
  readonly moves: MoveTerms | undefined;
  readonly nodes: number;
}

let read: Promise<Trace> | undefined;

export default function run({
  files,
  settings,
  mode,
  seed,
  demandPercent,
  preempt,
  moves,
  nodes,
}: RunTask): Promise<Returned<Run>> {
  return returning(async () => {
    const trace = await (read ??= readTrace(files, settings, nodes));
    const own = { ...settings, queues: trace.view.settings.queues };
    return mode === "fill" ? fill(trace, own, seed, demandPercent) : new Replay(trace, own, seed, preempt, moves).run();
  });
}

export function ready(): void {}

async function readTrace(files: readonly TextFile[], settings: Settings, nodes: number): Promise<Trace> {
  const inventory = new Inventory();
  inventory.add(plainNodes(nodes));
  const teams = [...(settings.queues?.teams ?? [])];
  for (const { name, foundInFolder, bytes } of files) {
    const buffer = Buffer.from(bytes);
    if (!/\.(csv|tsv|txt)$/i.test(name))
      await inventory.addSource({ name, foundInFolder, read: () => Promise.resolve(buffer) });
    else if (!isJobList(buffer)) within(name, () => inventory.add(readAlibabaList(buffer)));
    else {
      const team = teamOf(name);
      within(name, () => inventory.add(readJobList(buffer, team)));
      declare(teams, team);
    }
  }
  const view = viewOf(inventory, { ...settings, queues: { ...settings.queues, teams } });
  const { queue } = backlogOf(view, inventory.warnings);
  if (!view.nodes.all().some(({ allocatable }) => allocatable.get(GPU)))
    throw new InputError(`the input has no node with ${GPU}; give some, or a number of plain ones with --nodes`);
  if (queue.length === 0) throw new InputError("the input has no pending pods");
  return { view, queue, warnings: inventory.warnings.list() };
}

/** A file's team has weight 1 and no guarantee, unless the configuration has one by its name or for its namespace. */
function declare(teams: Team[], name: string): void {
  if (teams.some(({ namespaces }) => namespaces?.includes(name))) return;
  const index = teams.findIndex((team) => team.name === name);
  const team = teams[index];
  if (team) teams[index] = { ...team, namespaces: [...(team.namespaces ?? []), name] };
  else teams.push({ name, namespaces: [name] });
}
