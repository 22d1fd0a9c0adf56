/** Search is limited in steps, not time, so that the same input always gives the same answer. */
class Budget {
  spent: i64 = 0;
  private total: i64 = 0;
  private stopAt: i64 = 0;
  private cut: i64 = i32.MAX_VALUE;
  private wasCutBefore: bool = false;

  start(steps: i32): void {
    this.wasCutBefore = this.wasCut;
    this.spent = 0;
    this.total = steps;
    this.stopAt = min(this.total, this.cut);
  }

  /**
   * Stops the following searches early. Their stages still divide the whole budget among them, so a search that ends
   * before the cut gives the very answer that it would have given without one.
   */
  cutAt(steps: i32): void {
    this.cut = steps;
    this.spent = 0;
    this.wasCutBefore = false;
  }

  /** Whether some search since `cutAt` has been stopped early, which makes the answers worthless. */
  get wasCut(): bool {
    return this.wasCutBefore || (this.spent >= this.cut && this.cut < this.total);
  }

  /** What the gang has left, whatever the current stage may use. */
  get left(): i64 {
    return this.spent >= this.cut ? 0 : max(0, this.total - this.spent);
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
