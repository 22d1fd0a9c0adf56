// A copy of a view in a worker thread, for work that takes many turns or a search for room.
import { Inventory } from "../formats/inventory.js";
import { Kernel } from "../kernel/instance.js";
import type { MoveAdvice, MoveRequest } from "../model/move-plan.js";
import type { Work } from "../model/queue.js";
import type { Eviction, Placement, PlaceResult } from "../model/results.js";
import { checkSettings, type Settings } from "../model/settings.js";
import { Warnings } from "../model/warnings.js";
import { Cycle } from "../scheduler/cycle.js";
import type { Drain } from "../scheduler/room/room.js";
import { evictionsOf } from "../scheduler/turn.js";
import { changesIn } from "../state/batch.js";
import type { Commitments } from "../state/change.js";
import { ClusterView } from "../state/view.js";
import { addTextFiles, type Packed, type Returned, returning, type TextFile, Unpacker } from "./crossing.js";
import { advanceMoves } from "./live-moves/advance.js";
import { type Overview, overviewOf } from "./overview.js";
import { placeQueue } from "./place.js";
import { answer, type AnswerTo, type Query } from "./query.js";

/** A query on a fork of the view, with other settings and more objects. */
export interface PreviewJob<Q extends Query = Query> {
  readonly type: "preview";
  readonly query: Q;
  readonly settings: Settings;
  readonly files: readonly TextFile[];
  /** The files' objects are numbered on from here. */
  readonly objectsSeen: number;
}

export type Job =
  | PreviewJob
  | { readonly type: "overview" }
  | { readonly type: "map" }
  /** A query on the view itself, which is of no use afterwards. */
  | { readonly type: "last"; readonly query: Query; readonly warnings: readonly string[] }
  | { readonly type: "turns"; readonly queue: readonly Work[]; readonly avoided: readonly string[] }
  | { readonly type: "moves"; readonly request: MoveRequest }
  | { readonly type: "room"; readonly work: Work; readonly evicts: boolean; readonly drains: boolean };

export type Room =
  | {
      readonly purpose: "preemption";
      readonly placements: readonly Placement[];
      readonly evictions: readonly Eviction[];
    }
  | ({ readonly purpose: "draining" } & Drain);

export type ResultOf<J extends Job> = J extends { readonly query: infer Q extends Query }
  ? AnswerTo<Q>
  : J extends { readonly type: "turns" }
    ? PlaceResult
    : J extends { readonly type: "moves" }
      ? MoveAdvice
      : J extends { readonly type: "overview" }
        ? Overview
        : J extends { readonly type: "map" }
          ? string
          : Room | undefined;

export interface Message {
  /** Begins a new, empty view. */
  readonly settings?: Settings | undefined;
  readonly changes: readonly Packed[];
  readonly commitments?: Commitments;
  readonly job?: Job;
}

export class Replica {
  private view: ClusterView | undefined;
  private unpacker = new Unpacker();
  /** Keeps the view's nodes between jobs. */
  private readonly kernel = new Kernel();

  /** Queries know nothing of pages, so a thread that is to draw the map is given the means. */
  constructor(private readonly drawMap?: (view: ClusterView, kernel: Kernel) => Promise<string>) {}

  receive({ settings, changes, commitments, job }: Message): Promise<Returned<unknown>> {
    return returning(() => {
      if (settings) [this.view, this.unpacker] = [new ClusterView(settings), new Unpacker()];
      const { view } = this;
      if (!view) throw new Error("the worker has lost its copy of the cluster");
      view.applyAll(changes.map((change) => this.unpacker.unpack(change)));
      if (commitments) view.apply({ type: "commitments", commitments });
      return job && this.run(view, job);
    });
  }

  private run(view: ClusterView, job: Job): unknown {
    const { kernel } = this;
    switch (job.type) {
      case "preview":
        return preview(view, job, kernel);
      case "overview":
        return overviewOf(view.fork(), kernel);
      case "map":
        return this.drawMap?.(view.fork(), kernel);
      case "last":
        this.view = undefined;
        return answer(view, job.query, kernel, Warnings.of(job.warnings));
      case "turns":
        return placeQueue(view, job.queue, kernel, { avoided: job.avoided, kernel });
      case "moves":
        return advanceMoves(view, job.request, kernel);
      case "room":
        return roomFor(new Cycle(view, [job.work], { kernel }), job);
    }
  }
}

async function preview(
  view: ClusterView,
  { query, settings, files, objectsSeen }: PreviewJob,
  kernel: Kernel,
): Promise<unknown> {
  checkSettings(settings);
  const inventory = new Inventory(undefined, settings.kinds);
  inventory.objectCount = objectsSeen;
  await addTextFiles(inventory, files);
  const [fork, changes] = [view.fork({ ...settings, loadReport: view.settings.loadReport }), [...changesIn(inventory)]];
  for (const { kind, id } of changes)
    if (fork.objects.all(kind).has(id))
      inventory.warnings.add("Given more than once, so the last one counts", `${kind.name} ${id}`);
  fork.applyAll(changes);
  return answer(fork, query, kernel, inventory.warnings);
}

function roomFor(cycle: Cycle, { work, evicts, drains }: Extract<Job, { type: "room" }>): Room | undefined {
  const turn = evicts ? cycle.evictFor(work) : undefined;
  if (turn) return { purpose: "preemption", placements: turn.outcome.placements, evictions: evictionsOf(turn) };
  const drain = drains ? cycle.drainFor(work) : undefined;
  return drain && { purpose: "draining", ...drain };
}
