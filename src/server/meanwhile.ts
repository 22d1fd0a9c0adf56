import type { ClusterView, Observer } from "../state/view.js";

/** What has happened to a view while a worker planned on it. */
export interface Meanwhile {
  /** The nodes that have changed in any way. */
  readonly touched: Set<string>;
  /** The nodes on which room has been taken. */
  readonly taken: Set<string>;
  holdsChanged: boolean;
}

/** Runs `plan`, and calls `use` at once, so that nothing can happen between its check and its commit. */
export async function whileWatching<Plan, T>(
  view: ClusterView,
  plan: () => Promise<Plan>,
  use: (plan: Plan, meanwhile: Meanwhile) => T,
): Promise<T> {
  const meanwhile: Meanwhile = { touched: new Set(), taken: new Set(), holdsChanged: false };
  const observer: Observer = {
    room(node, freed) {
      meanwhile.touched.add(node);
      if (!freed) meanwhile.taken.add(node);
    },
    holds: () => (meanwhile.holdsChanged = true),
  };
  view.observers.add(observer);
  try {
    return use(await plan(), meanwhile);
  } finally {
    view.observers.delete(observer);
  }
}
