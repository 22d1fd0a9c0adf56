/** A set of nodes by index, one bit each. */
export class NodeSet {
  readonly words: Uint32Array;

  constructor(readonly capacity: number) {
    this.words = new Uint32Array((capacity + 31) >>> 5);
  }

  static all(capacity: number): NodeSet {
    const set = new NodeSet(capacity);
    set.words.fill(~0);
    if (capacity % 32 !== 0) set.words[set.words.length - 1] = 2 ** (capacity % 32) - 1;
    return set;
  }

  has(node: number): boolean {
    return (((this.words[node >>> 5] ?? 0) >>> node) & 1) === 1;
  }

  /** Returns how many of the nodes this changed. */
  setEach(nodes: readonly number[], present: boolean): number {
    let changed = 0;
    for (const node of nodes) {
      if (this.has(node) === present) continue;
      this.words[node >>> 5] = (this.words[node >>> 5] ?? 0) ^ (1 << node);
      changed++;
    }
    return changed;
  }

  intersect({ words }: NodeSet): this {
    for (let i = 0; i < words.length; i++) this.words[i] = (this.words[i] ?? 0) & (words[i] ?? 0);
    return this;
  }

  unite({ words }: NodeSet): this {
    for (let i = 0; i < words.length; i++) this.words[i] = (this.words[i] ?? 0) | (words[i] ?? 0);
    return this;
  }

  get size(): number {
    let size = 0;
    for (let word of this.words) {
      word -= (word >>> 1) & 0x55555555;
      word = (word & 0x33333333) + ((word >>> 2) & 0x33333333);
      size += Math.imul((word + (word >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
    }
    return size;
  }
}
