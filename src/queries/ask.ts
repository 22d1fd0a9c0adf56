// Asks a query of objects that have been read, in whichever thread keeps the caller's free.
import { podKind } from "../formats/core/pod.js";
import type { Inventory } from "../formats/inventory.js";
import { quotasIn } from "../formats/sharing/elastic-quota.js";
import type { WorkerPool } from "../kernel/pool.js";
import { checkSettings, type Settings, settingsIn } from "../model/settings.js";
import { Warnings } from "../model/warnings.js";
import { changesIn, forDryRun, viewOf } from "../state/batch.js";
import { QUEUE_KINDS } from "../state/queues/queues.js";
import { pack, type Returned, valueOf } from "./crossing.js";
import { answer, type AnswerTo, type Query } from "./query.js";
import type { Message } from "./replica.js";

const REPLICA_WORKER = new URL("../queries/worker.js", import.meta.url);

/** A command with so few objects takes its turns sooner than a thread could start. */
const MAX_OBJECTS_IN_THREAD = 200;

export async function ask<Q extends Query>(
  inventory: Inventory,
  query: Q,
  options: Settings,
  pool: WorkerPool,
): Promise<AnswerTo<Q>> {
  checkSettings(options);
  const [settings, warnings] = [forDryRun(settingsIn(options)), inventory.warnings.list()];
  const isSmall = !pool.threads.isStarted && inventory.objectCount <= MAX_OBJECTS_IN_THREAD;
  const here = (): Promise<AnswerTo<Q>> => answer(viewOf(inventory, settings), query, pool, Warnings.of(warnings));
  // A search for moves runs in the thread that has the view, and only a command can spare its own.
  const isHeavy = query.type !== "place" && query.type !== "capacity" && !pool.isOneOff;
  if (!isHeavy && !mayTakeTurns(inventory, query, settings)) return here();
  try {
    if (isSmall) return await here();
  } catch (error) {
    // One small object can stand for many pods, and only a worker has the stack for a deep search.
    if (!(error instanceof RangeError)) throw error;
  }
  const message: Message = {
    settings,
    changes: Array.from(changesIn(inventory), pack),
    job: { type: "last", query, warnings },
  };
  return valueOf(await pool.threads.run<Returned<AnswerTo<Q>>>(message, { module: REPLICA_WORKER }));
}

/** Otherwise the whole queue is one call to a kernel, and copying the objects to its thread would be a waste. */
function mayTakeTurns(inventory: Inventory, query: Query, { queues }: Settings): boolean {
  if (query.type === "capacity") return false;
  if (("preempt" in query && query.preempt) || quotasIn(inventory).size > 0) return true;
  if (queues?.teams?.length || QUEUE_KINDS.some((kind) => inventory.all(kind).size > 0)) return true;
  for (const { nominatedNode } of inventory.all(podKind).values()) if (nominatedNode !== undefined) return true;
  return false;
}
