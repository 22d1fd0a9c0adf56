// Turns the service's news into retries of the gangs that wait.
import type { Clock } from "../../controller/clock.js";
import type { WatchResponse } from "../../generated/topofit/v1/service.js";
import { type Caller, PAUSE_FACTOR } from "./calls.js";
import { isSearching, lacksObjects } from "./refusals.js";
import type { Answer } from "./state.js";

const [LEAST_ROUND_MS, MAX_ROUND_MS] = [50, 5000];

export class Retries {
  private readonly due = new Set<string>();
  /** By gang key, the news that has come while its Place is in flight. */
  private readonly inFlight = new Map<string, WatchResponse[]>();
  private refusedMs = 0;
  private isRoundPending = false;

  /** `inQueueOrder` sorts gang keys, and leaves out those without pods. */
  constructor(
    private readonly caller: Caller,
    private readonly clock: Clock,
    private readonly wake: (key: string) => void,
    private readonly inQueueOrder: (keys: readonly string[]) => readonly string[],
  ) {
    caller.onRefusal = (ms) => (this.refusedMs += ms);
  }

  hear(news: WatchResponse): void {
    for (const key of this.caller.states.keys()) {
      const early = this.inFlight.get(key);
      if (early) early.push(news);
      else this.apply(key, news);
    }
  }

  /** News may overtake an answer, and only the answer tells whether the news matters, so it is applied afterwards. */
  async duringPlace<T>(key: string, place: () => Promise<T>): Promise<T> {
    const early: WatchResponse[] = [];
    this.inFlight.set(key, early);
    try {
      return await place();
    } finally {
      this.inFlight.delete(key);
      for (const news of early) this.apply(key, news);
      const { answer, missedRoom } = this.caller.states.get(key) ?? {};
      if (missedRoom && !isSearching(answer)) {
        this.caller.setState(key, { missedRoom: false });
        if (answer?.unplaced.size) this.add(key);
      }
    }
  }

  /** Gangs retry in rounds, and in queue order, so that room goes to the first that it fits. */
  add(key: string): void {
    this.due.add(key);
    if (this.isRoundPending) return;
    const pauseMs = Math.min(MAX_ROUND_MS, Math.max(LEAST_ROUND_MS, PAUSE_FACTOR * this.refusedMs));
    [this.isRoundPending, this.refusedMs] = [true, 0];
    this.clock.after(pauseMs, () => this.round());
  }

  private round(): void {
    const keys = this.inQueueOrder([...this.due]);
    this.due.clear();
    this.isRoundPending = false;
    for (const key of keys) {
      this.caller.setState(key, { news: (this.caller.states.get(key)?.news ?? 0) + 1, askAtMs: 0 });
      this.wake(key);
    }
  }

  private apply(key: string, news: WatchResponse): void {
    const answer = this.caller.states.get(key)?.answer;
    const isLost = answer?.reservations.some(({ id }) => news.lostReservations.includes(id));
    if (isLost) this.caller.setState(key, { answer: undefined });
    if (isSearching(answer) && news.nodes.length > 0) this.caller.setState(key, { missedRoom: true });
    if (isLost || mayHelp(news, key, answer)) this.add(key);
  }
}

function mayHelp({ nodes, groups }: WatchResponse, key: string, answer: Answer | undefined): boolean {
  if (!answer) return true;
  if (isSearching(answer)) return groups.some((group) => group === key || answer.searching.has(group));
  const [refusal] = answer.unplaced.values();
  if (!refusal) return false;
  return nodes.length > 0 || (lacksObjects(refusal) ? groups.length > 0 : groups.includes(key));
}
