// A clock that runs as fast as its events allow, and the dice of one history.
import { setImmediate } from "node:timers/promises";
import Heap from "tinyqueue";
import { diceFor } from "../../dist/queries/simulate/shuffle.js";

export class Timeline {
  ms = Date.parse("2026-06-01T00:00:00Z");
  timers = new Heap([], (a, b) => a.ms - b.ms || a.order - b.order);
  made = 0;
  /** While it is, delays are long and replies get lost. */
  isStormy = true;

  constructor(seed) {
    this.below = diceFor(seed);
  }

  now = () => this.ms;
  pick = (items) => items[this.below(items.length)];
  rarely = (odds) => this.isStormy && this.below(odds) === 0;
  lag = () => 1 + this.below(this.rarely(10) ? 600 : 20);
  pause = () => new Promise((resolve) => this.after(this.lag(), resolve));

  after(ms, run) {
    const timer = { ms: this.ms + Math.max(0, ms), order: this.made++, run };
    this.timers.push(timer);
    return () => (timer.run = undefined);
  }

  every(ms, run) {
    this.after(ms, () => (run(), this.every(ms, run)));
  }

  async pass(ms) {
    for (const endMs = this.ms + ms; this.timers.peek()?.ms <= endMs;) {
      const timer = this.timers.pop();
      if (!timer.run) continue;
      this.ms = timer.ms;
      timer.run();
      await setImmediate();
    }
  }
}

/** For a scripted test, which must hold whatever its short delays are. `SEED=n` varies them. */
export function calmTimeline() {
  return Object.assign(new Timeline(Number(process.env.SEED ?? 1)), { isStormy: false });
}
