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
  // Most kernels never search, so the table is made by its first entry.
  private keys: StaticArray<u64> = new StaticArray<u64>(1);
  private values: StaticArray<f64> = new StaticArray<f64>(1);
  private generations: StaticArray<u32> = new StaticArray<u32>(1);
  private mask: i32 = 0;
  private generation: u32 = 1;

  constructor(private size: i32) {}

  clear(): void {
    if (++this.generation != 0) return;
    this.generations.fill(0);
    this.generation = 1;
  }

  /** Infinity when the key is absent. */
  get(key: u64): f64 {
    const slot = (<i32>key) & this.mask;
    return this.generations[slot] == this.generation && this.keys[slot] == key ? this.values[slot] : Infinity;
  }

  set(key: u64, value: f64): void {
    if (this.mask == 0) this.allocate();
    const slot = (<i32>key) & this.mask;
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

  private allocate(): void {
    this.keys = new StaticArray<u64>(this.size);
    this.values = new StaticArray<f64>(this.size);
    this.generations = new StaticArray<u32>(this.size);
    this.mask = this.size - 1;
  }
}
