/** Hands out integers in ascending order, sorting no more of them than are taken. Add them all, then `arrange`. */
export class Heap {
  private keys: StaticArray<i64> = new StaticArray<i64>(64);
  length: i32 = 0;

  clear(): void {
    this.length = 0;
  }

  @inline add(key: i64): void {
    if (this.length == this.keys.length) this.grow();
    this.keys[this.length++] = key;
  }

  arrange(): void {
    for (let i = (this.length >> 1) - 1; i >= 0; i--) this.sink(i, this.keys[i]);
  }

  take(): i64 {
    const least = this.keys[0];
    this.length--;
    this.sink(0, this.keys[this.length]);
    return least;
  }

  /** The keys not yet taken, in no order. */
  @inline at(index: i32): i64 {
    return this.keys[index];
  }

  private sink(slot: i32, key: i64): void {
    const keys = this.keys;
    const length = this.length;
    for (let child = 2 * slot + 1; child < length; child = 2 * slot + 1) {
      if (child + 1 < length) child += i32(keys[child + 1] < keys[child]);
      if (key <= keys[child]) break;
      keys[slot] = keys[child];
      slot = child;
    }
    keys[slot] = key;
  }

  private grow(): void {
    const larger = new StaticArray<i64>(2 * this.length);
    memory.copy(changetype<usize>(larger), changetype<usize>(this.keys), (<usize>this.length) << 3);
    this.keys = larger;
  }
}
