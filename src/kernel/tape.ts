/** Commands for the kernel. It is in shared memory, so a worker reads it without a copy; what is written stays as is. */
export class TapeWriter {
  private numbers: Float64Array<ArrayBufferLike>;
  length = 0;

  constructor(capacity = 256) {
    this.numbers = allocate(capacity);
  }

  put(value: number): this {
    if (this.length === this.numbers.length) this.reserve(1);
    this.numbers[this.length++] = value;
    return this;
  }

  flag(value: boolean | undefined): this {
    return this.put(value ? 1 : 0);
  }

  all(values: ArrayLike<number>): this {
    this.reserve(values.length);
    this.numbers.set(values, this.length);
    this.length += values.length;
    return this;
  }

  /** A set of up to 64 zones, as two halves. */
  mask(zones: readonly number[]): this {
    let [low, high] = [0, 0];
    for (const zone of zones) {
      if (zone < 32) low |= 1 << zone;
      else high |= 1 << (zone - 32);
    }
    return this.put(low >>> 0).put(high >>> 0);
  }

  view(start = 0): Float64Array {
    return this.numbers.subarray(start, this.length);
  }

  reserve(count: number): void {
    if (this.length + count <= this.numbers.length) return;
    const larger = allocate(Math.max(this.length + count, 2 * this.numbers.length));
    larger.set(this.view());
    this.numbers = larger;
  }
}

/** Shared memory is slow to get and to give back, and a short tape is quicker to copy. */
const MIN_SHARED_NUMBERS = 4096;

function allocate(count: number): Float64Array {
  return count < MIN_SHARED_NUMBERS
    ? new Float64Array(count)
    : new Float64Array(new SharedArrayBuffer(count * Float64Array.BYTES_PER_ELEMENT));
}

/** The kernel's answers. */
export class TapeReader {
  private position = 0;

  constructor(private readonly numbers: Float64Array) {}

  /** Numbers that nobody reads mean that the two sides disagree on some record. */
  expectEnd(): void {
    const left = this.numbers.length - this.position;
    if (left !== 0) throw new RangeError(`the kernel's answer is ${left} numbers longer than was read`);
  }

  next(): number {
    const value = this.numbers[this.position++];
    if (value === undefined) throw new RangeError("the kernel's answer ends early");
    return value;
  }

  /** V8 stores and compares such a number more cheaply than a double. */
  integer(): number {
    return this.next() | 0;
  }

  take(count: number): Float64Array {
    return this.numbers.subarray(this.position, (this.position += count));
  }

  rest(): Float64Array {
    return this.take(this.numbers.length - this.position);
  }

  /** Reads the next set only if it is one zone of the first 32, and returns that zone's index. */
  singleZone(): number | undefined {
    const [bits = 0, higher] = [this.numbers[this.position], this.numbers[this.position + 1]];
    if (bits === 0 || (bits & (bits - 1)) !== 0 || higher !== 0) return undefined;
    this.position += 2;
    return 31 - Math.clz32(bits);
  }

  /** The indexes of a set of zones, in ascending order. */
  mask(): number[] {
    const zones: number[] = [];
    for (let first = 0; first < 64; first += 32) {
      for (let bits = this.integer(); bits !== 0; bits &= bits - 1) zones.push(first + 31 - Math.clz32(bits & -bits));
    }
    return zones;
  }
}
