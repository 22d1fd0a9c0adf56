/** The SplitMix64 finaliser. */
export function mix(value: u64): u64 {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

export function combine(hash: u64, value: i32): u64 {
  return mix(hash + 0x9e3779b97f4a7c15 + <u64>(<u32>value));
}

/** Values by 64-bit hash in a table of fixed size. A collision forgets the older entry, which only costs time. */
export class Memo {
  private keys: StaticArray<u64>;
  private values: StaticArray<f64>;
  private generations: StaticArray<u32>;
  private generation: u32 = 1;

  constructor(private size: i32) {
    this.keys = new StaticArray<u64>(size);
    this.values = new StaticArray<f64>(size);
    this.generations = new StaticArray<u32>(size);
  }

  clear(): void {
    if (++this.generation != 0) return;
    this.generations.fill(0);
    this.generation = 1;
  }

  /** Infinity when the key is absent. */
  get(key: u64): f64 {
    const slot = (<i32>key) & (this.size - 1);
    return this.generations[slot] == this.generation && this.keys[slot] == key ? this.values[slot] : Infinity;
  }

  set(key: u64, value: f64): void {
    const slot = (<i32>key) & (this.size - 1);
    this.generations[slot] = this.generation;
    this.keys[slot] = key;
    this.values[slot] = value;
  }

  /** True when the key was met before at this cost or less; otherwise notes the visit. */
  visited(key: u64, cost: f64): bool {
    if (this.get(key) <= cost) return true;
    this.set(key, cost);
    return false;
  }
}
