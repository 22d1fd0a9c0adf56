/** Search is limited in steps, not time, so that the same input always gives the same answer. */
class Budget {
  spent: i64 = 0;
  private total: i64 = 0;
  private stopAt: i64 = 0;

  start(steps: i32): void {
    this.spent = 0;
    this.total = this.stopAt = steps;
  }

  /** What the gang has left, whatever the current stage may use. */
  get left(): i64 {
    return max(0, this.total - this.spent);
  }

  /** Lets the next stage use at most this many steps. Returns what to pass to `resume` when it is over. */
  limit(steps: i64): i64 {
    const outer = this.stopAt;
    this.stopAt = min(outer, this.spent + steps);
    return outer;
  }

  resume(outer: i64): void {
    this.stopAt = outer;
  }

  @inline spend(steps: i32): bool {
    this.spent += steps;
    return this.spent < this.stopAt;
  }

  @inline get exhausted(): bool {
    return this.spent >= this.stopAt;
  }
}

export const budget = new Budget();
