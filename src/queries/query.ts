// The questions that can be asked of a whole view. The commands, the library and the service all ask them here.
import type { Solver } from "../kernel/pool.js";
import type { PlaceResult } from "../model/results.js";
import type { Warnings } from "../model/warnings.js";
import type { WhatIf } from "../model/what-if.js";
import { backlogOf } from "../state/backlog.js";
import type { ClusterView } from "../state/view.js";
import { applyWhatIf } from "../state/what-if.js";
import { capacity, type CapacityResult } from "./capacity.js";
import { defrag, type DefragResult, type DefragSettings } from "./defrag.js";
import { drain, type DrainResult, type DrainSettings } from "./drain.js";
import { explain, type Explanation } from "./explain.js";
import { inTurnOrder, placeBacklog } from "./place.js";
import { listQueues, type QueueResult } from "./queue.js";

/** Plain data, so that it can go to a worker. */
export type Query = WhatIf &
  (
    | { readonly type: "place"; readonly preempt?: boolean | undefined; readonly progress?: Int32Array | undefined }
    | { readonly type: "explain"; readonly name: string; readonly preempt?: boolean | undefined }
    | { readonly type: "capacity"; readonly maxCopies?: number | undefined; readonly by?: string | undefined }
    | ({ readonly type: "defrag" } & DefragSettings)
    | ({ readonly type: "drain" } & DrainSettings)
    | { readonly type: "queue"; readonly nowMs?: number | undefined }
  );

interface Answers {
  readonly place: PlaceResult;
  readonly explain: Explanation;
  readonly capacity: CapacityResult;
  readonly queue: QueueResult;
  readonly defrag: DefragResult;
  readonly drain: DrainResult;
}

export type AnswerTo<Q extends Query> = Answers[Q["type"]];

/** Where a query's `progress` has the turns that are over, and the length of the queue. */
export const [TURNS_OVER, TURNS_IN_ALL] = [0, 1];

/** The view must be the query's own, such as a fork, since a what-if changes it. */
export function answer<Q extends Query>(
  view: ClusterView,
  query: Q,
  solver: Solver,
  warnings: Warnings,
): Promise<AnswerTo<Q>>;
export function answer(view: ClusterView, query: Query, solver: Solver, warnings: Warnings): Promise<AnswerTo<Query>> {
  applyWhatIf(view, query);
  const backlog = backlogOf(view, warnings);
  switch (query.type) {
    case "place": {
      const { preempt, progress } = query;
      if (progress) Atomics.store(progress, TURNS_IN_ALL, backlog.queue.length);
      return placeBacklog(view, backlog.queue, solver, { preempt, progress, warnings, isNewCluster: true });
    }
    case "explain":
      return inTurnOrder(view, backlog.queue, solver).then((queue) =>
        explain(view, { ...backlog, queue }, query, solver, warnings),
      );
    case "queue":
      return listQueues(view, backlog.queue, query.nowMs, solver, warnings);
    case "capacity":
      return capacity(view, backlog.queue, query, solver, warnings);
    case "defrag":
      return inTurnOrder(view, backlog.queue, solver).then((queue) => defrag(view, queue, query, solver, warnings));
    case "drain":
      return inTurnOrder(view, backlog.queue, solver).then((queue) => drain(view, queue, query, solver, warnings));
  }
}
