// One run, in a worker thread. Each worker reads the trace once.
import type { Settings } from "../../model/settings.js";
import { readAlibabaList } from "../../formats/alibaba.js";
import { within } from "../../formats/field.js";
import { Inventory } from "../../formats/inventory.js";
import { type SnapshotOptions, takeSnapshot } from "../../formats/snapshot.js";
import { InputError } from "../../model/errors.js";
import { GPU } from "../../model/quantity.js";
import { queueOf } from "../../model/queue.js";
import type { Snapshot } from "../../model/snapshot.js";
import { fill } from "./fill.js";
import { Replay } from "./replay.js";
import type { Run, Simulation } from "./results.js";

export interface TraceFile {
  readonly name: string;
  readonly foundInFolder: boolean;
  readonly bytes: Uint8Array;
}

export interface RunTask {
  readonly files: readonly TraceFile[];
  readonly settings: Settings & Pick<SnapshotOptions, "levels">;
  readonly mode: Simulation["mode"];
  readonly seed: number;
  readonly demandPercent: number;
  readonly preempt: boolean;
}

let trace: Promise<Snapshot> | undefined;

/** An error loses its class on the way to the main thread, so bad input is returned. */
export default async function run({
  files,
  settings,
  mode,
  seed,
  demandPercent,
  preempt,
}: RunTask): Promise<Run | { readonly fault: string }> {
  try {
    const snapshot = await (trace ??= readTrace(files, settings));
    return await (mode === "fill"
      ? fill(snapshot, settings, seed, demandPercent)
      : new Replay(snapshot, settings, seed, preempt).run());
  } catch (error) {
    if (error instanceof InputError) return { fault: error.message };
    throw error;
  }
}

async function readTrace(files: readonly TraceFile[], options: SnapshotOptions): Promise<Snapshot> {
  const inventory = new Inventory();
  for (const { name, foundInFolder, bytes } of files) {
    const buffer = Buffer.from(bytes);
    if (/\.(csv|tsv|txt)$/i.test(name)) within(name, () => inventory.add(readAlibabaList(buffer)));
    else await inventory.addSource({ name, foundInFolder, read: () => Promise.resolve(buffer) });
  }
  const snapshot = takeSnapshot(inventory, options);
  if (!snapshot.nodes.some(({ allocatable }) => allocatable.get(GPU)))
    throw new InputError(`the input has no node with ${GPU}`);
  if (queueOf(snapshot).length === 0) throw new InputError("the input has no pending pods");
  return snapshot;
}
