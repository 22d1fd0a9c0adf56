// The whole boundary with the host: numbers read in order from one tape, and numbers written to another.

// Most lists on a tape are empty, and share these.
const NO_INTS = new StaticArray<i32>(0);
const NO_AMOUNTS = new StaticArray<f64>(0);

class Input {
  numbers: StaticArray<f64> = new StaticArray<f64>(0);
  position: i32 = 0;

  reserve(count: i32): usize {
    if (count > this.numbers.length) this.numbers = new StaticArray<f64>(count);
    this.position = 0;
    return changetype<usize>(this.numbers);
  }

  @inline amount(): f64 {
    return this.numbers[this.position++];
  }

  @inline int(): i32 {
    return <i32>this.amount();
  }

  @inline flag(): bool {
    return this.amount() != 0;
  }

  ints(count: i32): StaticArray<i32> {
    if (count == 0) return NO_INTS;
    const values = new StaticArray<i32>(count);
    for (let i = 0; i < count; i++) values[i] = this.int();
    return values;
  }

  amounts(count: i32): StaticArray<f64> {
    if (count == 0) return NO_AMOUNTS;
    const values = new StaticArray<f64>(count);
    for (let i = 0; i < count; i++) values[i] = this.amount();
    return values;
  }

  mask(): u64 {
    const low = <u64>this.amount();
    return low | ((<u64>this.amount()) << 32);
  }
}

class Output {
  numbers: StaticArray<f64> = new StaticArray<f64>(1024);
  length: i32 = 0;

  @inline amount(value: f64): void {
    if (this.length == this.numbers.length) this.numbers = doubled(this.numbers, this.length + 1);
    this.numbers[this.length++] = value;
  }

  @inline int(value: i32): void {
    this.amount(<f64>value);
  }

  mask(value: u64): void {
    this.amount(<f64>(<u32>value));
    this.amount(<f64>(<u32>(value >> 32)));
  }

  /** Leaves room for a count that is known only after the items that follow it. */
  blank(): i32 {
    this.int(0);
    return this.length - 1;
  }

  fill(blank: i32, value: i32): void {
    this.numbers[blank] = <f64>value;
  }
}

export function doubled(numbers: StaticArray<f64>, needed: i32): StaticArray<f64> {
  const larger = new StaticArray<f64>(max(needed, 2 * numbers.length));
  memory.copy(changetype<usize>(larger), changetype<usize>(numbers), (<usize>numbers.length) << 3);
  return larger;
}

/** Definitions arrive with their ids in ascending order; an id that comes again replaces the old one. */
export function define<T>(table: Array<T>, id: i32, value: T): void {
  assert(id <= table.length, "a definition skips an id");
  if (id == table.length) table.push(value);
  else table[id] = value;
}

export const input = new Input();
export const output = new Output();
