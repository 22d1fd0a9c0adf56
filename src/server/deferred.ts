// Long searches whose callers have been told to ask again. A scheduler takes one pod at a time, and must not wait for them.
import { unplacedPod } from "../kernel/decode/outcome.js";
import { nameOf, type Work } from "../model/queue.js";
import type { Unplaced } from "../model/results.js";
import type { ClusterView, Observer } from "../state/view.js";
import type { News } from "./news.js";

/** How long a caller waits for a search, unless its tenant has one under way already. */
const PATIENCE_MS = 200;
/** How long a refusal is kept for its caller. */
const KEPT_MS = 60_000;

interface Search<T> {
  /** The ids of the pods that it is for. */
  readonly pods: string;
  readonly names: readonly string[];
  /** Something has happened since it began after which the gang may fit. */
  isOutdated: boolean;
  ended?: { readonly atMs: number; readonly outcome: Promise<T> };
}

export class Deferred<T extends { readonly placements: readonly unknown[] }> {
  /** By gang. */
  private readonly searches = new Map<string, Search<T>>();

  constructor(
    private readonly view: ClusterView,
    private readonly news: News,
  ) {
    const observer: Observer = { room: (_, freed) => freed && this.outdate() };
    view.observers.add(observer);
  }

  /** The refusal that a search for this work has ended in, which is given once, or `searching` if it goes on. */
  find(work: Work): Promise<T> | "searching" | undefined {
    const search = this.searches.get(nameOf(work));
    if (!search?.ended) return search && "searching";
    this.searches.delete(nameOf(work));
    if (search.pods !== podsOf(work)) return undefined;
    // The news of that change woke the caller while it could only be told to wait.
    if (search.isOutdated) this.announce(search);
    return search.ended.outcome;
  }

  /** The outcome if it comes soon. Otherwise the `names` are announced when it does. */
  async wait(work: Work, names: readonly string[], outcome: Promise<T>, isPatient: boolean): Promise<T | "searching"> {
    const search: Search<T> = { pods: podsOf(work), names, isOutdated: false };
    const name = nameOf(work);
    this.searches.set(name, search);
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<"searching">(
      (resolve) => (timer = setTimeout(resolve, isPatient ? PATIENCE_MS : 0, "searching")),
    );
    let first: T | "searching" | undefined;
    try {
      return (first = await Promise.race([outcome, late]));
    } finally {
      clearTimeout(timer);
      if (first === "searching") void this.follow(name, search, outcome);
      else this.searches.delete(name);
    }
  }

  tick(): void {
    for (const [name, { ended }] of this.searches)
      if (ended && this.view.now() - ended.atMs > KEPT_MS) this.searches.delete(name);
  }

  clear(): void {
    for (const [name, { ended }] of this.searches) if (ended) this.searches.delete(name);
  }

  private async follow(name: string, search: Search<T>, outcome: Promise<T>): Promise<void> {
    // A placement has its reservation by now, which the next request finds by itself.
    const isPlaced = await outcome.then(
      ({ placements }) => placements.length > 0,
      () => false,
    );
    if (isPlaced) this.searches.delete(name);
    else search.ended = { atMs: this.view.now(), outcome };
    this.announce(search);
  }

  private outdate(): void {
    for (const search of this.searches.values()) search.isOutdated = true;
  }

  private announce({ names }: Search<T>): void {
    for (const name of names) this.news.announce("groups", name);
  }
}

export function stillSearching(work: Work): Unplaced[] {
  const message = `The search for gang ${nameOf(work)} goes on.`;
  return work.pending.map((pod) => unplacedPod(pod, work.gang?.id, { code: "searching", message }));
}

function podsOf({ pending }: Work): string {
  return pending
    .map(({ id }) => id)
    .sort()
    .join();
}
