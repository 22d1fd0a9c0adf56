import { NO_FIT, NONE } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { columns, LANES } from "./columns";
import { Scan } from "./scan";
import { Shape } from "./shape";

export const CHUNK_NODES = 64;

/** The least of a run of ranks whose length is a multiple of four. */
function leastOf(ranks: StaticArray<i32>, start: i32, end: i32): i32 {
  let least = i32x4.splat(NO_FIT);
  for (let i = start; i < end; i += LANES)
    least = i32x4.min_s(least, v128.load(changetype<usize>(ranks) + ((<usize>i) << 2)));
  least = i32x4.min_s(least, i32x4.shuffle(least, least, 2, 3, 0, 1));
  return min(i32x4.extract_lane(least, 0), i32x4.extract_lane(least, 1));
}

function indexOf(ranks: StaticArray<i32>, start: i32, rank: i32): i32 {
  for (const wanted = i32x4.splat(rank); ; start += LANES) {
    const hits = i32x4.bitmask(i32x4.eq(v128.load(changetype<usize>(ranks) + ((<usize>start) << 2)), wanted));
    if (hits != 0) return start + ctz(hits);
  }
  return unreachable();
}

/** Every node's rank for one shape, and the best of each chunk of nodes so that the best of all is quick to find. */
export class Ranking {
  ranks: StaticArray<i32>;
  chunkBests: StaticArray<i32>;
  private scan: Scan = new Scan();
  private position: i64 = -1;

  constructor() {
    const chunks = (cluster.nodes.length + CHUNK_NODES - 1) / CHUNK_NODES;
    this.ranks = new StaticArray<i32>(chunks * CHUNK_NODES).fill(NO_FIT);
    this.chunkBests = new StaticArray<i32>((chunks + LANES - 1) & ~(LANES - 1)).fill(NO_FIT);
  }

  assign(shape: Shape): void {
    this.scan.prepare(shape);
    this.position = -1;
  }

  refresh(): void {
    const from = this.position;
    if (cluster.isCurrent(from)) return;
    columns.refresh();
    this.position = cluster.catchUp();
    if (cluster.isFarBehind(from)) {
      this.scan.run(this.ranks, 0, columns.blocks.length);
      for (let chunk = 0; chunk * CHUNK_NODES < this.ranks.length; chunk++) this.summarise(chunk);
      return;
    }
    let lastBlock = NONE;
    for (let position = from; position < this.position; position++) {
      const node = cluster.changedAt(position);
      if (!node || (node.id / LANES == lastBlock && this.scan.exact)) continue;
      lastBlock = node.id / LANES;
      const before = this.ranks[node.id];
      this.scan.redo(this.ranks, node);
      if (!this.scan.exact && this.ranks[node.id] == before) continue;
      this.summarise(node.id / CHUNK_NODES);
    }
  }

  /** Nodes are numbered in order of name, so the first of the best wins a tie. NONE if no node fits. */
  bestNode(): i32 {
    const best = leastOf(this.chunkBests, 0, this.chunkBests.length);
    return best == NO_FIT ? NONE : indexOf(this.ranks, indexOf(this.chunkBests, 0, best) * CHUNK_NODES, best);
  }

  private summarise(chunk: i32): void {
    this.chunkBests[chunk] = leastOf(this.ranks, chunk * CHUNK_NODES, (chunk + 1) * CHUNK_NODES);
  }
}
