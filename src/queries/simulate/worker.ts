// One run, in a worker thread. Each worker reads the trace once.
import type { Settings } from "../../model/settings.js";
import { readAlibabaList } from "../../formats/alibaba.js";
import { within } from "../../formats/field.js";
import { Inventory } from "../../formats/inventory.js";
import { InputError } from "../../model/errors.js";
import { GPU } from "../../model/quantity.js";
import { backlogOf } from "../../state/backlog.js";
import { viewOf } from "../../state/batch.js";
import { type Returned, type TextFile, returning } from "../crossing.js";
import { fill } from "./fill.js";
import { Replay } from "./replay.js";
import type { Run, Simulation, Trace } from "./results.js";

export interface RunTask {
  readonly files: readonly TextFile[];
  readonly settings: Settings;
  readonly mode: Simulation["mode"];
  readonly seed: number;
  readonly demandPercent: number;
  readonly preempt: boolean;
}

let read: Promise<Trace> | undefined;

export default function run({ files, settings, mode, seed, demandPercent, preempt }: RunTask): Promise<Returned<Run>> {
  return returning(async () => {
    const trace = await (read ??= readTrace(files, settings));
    return mode === "fill"
      ? fill(trace, settings, seed, demandPercent)
      : new Replay(trace, settings, seed, preempt).run();
  });
}

export function ready(): void {}

async function readTrace(files: readonly TextFile[], settings: Settings): Promise<Trace> {
  const inventory = new Inventory();
  for (const { name, foundInFolder, bytes } of files) {
    const buffer = Buffer.from(bytes);
    if (/\.(csv|tsv|txt)$/i.test(name)) within(name, () => inventory.add(readAlibabaList(buffer)));
    else await inventory.addSource({ name, foundInFolder, read: () => Promise.resolve(buffer) });
  }
  const view = viewOf(inventory, settings);
  const { queue } = backlogOf(view, inventory.warnings);
  if (!view.nodes.all().some(({ allocatable }) => allocatable.get(GPU)))
    throw new InputError(`the input has no node with ${GPU}`);
  if (queue.length === 0) throw new InputError("the input has no pending pods");
  return { view, queue, warnings: inventory.warnings.list() };
}
