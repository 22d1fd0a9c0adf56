import type { Pod } from "../../model/pod.js";
import { fingerprintOf, hashOfPod } from "./fingerprint.js";

const MAX_EVENTS = 256;

export type Trace = Pick<Pod, "id" | "shape">;

export interface Event {
  readonly pod: Trace;
  readonly started: boolean;
  readonly atMs: number;
}

/** The pods that have lately started on a node or left it, for finding the moment that a report shows. */
export class PodHistory {
  private events: Event[] = [];

  get isEmpty(): boolean {
    return this.events.length === 0;
  }

  record({ pod: { id, shape }, started, atMs }: Event): Event {
    // Keeping the pod itself would keep its labels and annotations for minutes after it has gone.
    const event = { pod: { id, shape }, started, atMs };
    if (this.events.push(event) > MAX_EVENTS) this.events.shift();
    return event;
  }

  forgetBefore(timeMs: number): void {
    if ((this.events[0]?.atMs ?? Infinity) < timeMs) this.events = this.events.filter(({ atMs }) => atMs >= timeMs);
  }

  /**
   * Returns the events after the moment that has this fingerprint, or undefined if none has it.
   * Fingerprints ignore UIDs, so a pod made again under its name can repeat one. The earliest moment is the safe guess.
   */
  eventsAfter(fingerprint: string, running: Iterable<Pod>, counts: (pod: Trace) => boolean): Set<Event> | undefined {
    const hashes = [...running].filter(counts).map(({ id }) => hashOfPod(id));
    let earliest = fingerprintOf(hashes) === fingerprint ? this.events.length : undefined;
    for (const [index, { pod, started }] of [...this.events.entries()].reverse()) {
      if (counts(pod)) {
        const hash = hashOfPod(pod.id);
        if (!started) hashes.push(hash);
        else if (hashes.includes(hash)) hashes.splice(hashes.indexOf(hash), 1);
      }
      if (fingerprintOf(hashes) === fingerprint) earliest = index;
    }
    if (earliest === undefined) return undefined;
    this.events = this.events.slice(earliest);
    return new Set(this.events);
  }
}
