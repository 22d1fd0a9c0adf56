const QUIET_MS = 500;
const INTERVAL_MS = 100;
const CLEAR_LINE = "\r\x1b[K";

/** One line on standard error, if that is a terminal and the run is taking a while. */
export class Progress {
  readonly enabled = process.stderr.isTTY === true;
  private nextAtMs = performance.now() + QUIET_MS;
  private shown = false;

  show(text: string): void {
    if (!this.enabled || performance.now() < this.nextAtMs) return;
    this.nextAtMs = performance.now() + INTERVAL_MS;
    this.shown = true;
    process.stderr.write(CLEAR_LINE + text);
  }

  clear(): void {
    if (this.shown) process.stderr.write(CLEAR_LINE);
    this.shown = false;
  }
}
