// Fit, first-fit NUMA admission and score for one shape, four nodes at a time.
import { MAX_DEMANDS, NO_FIT, SCORE_BITS, Strategy } from "../src/kernel/codes";
import { cluster } from "./cluster";
import {
  columns,
  FREE_OFFSET,
  HEADER_BYTES,
  LANES,
  NODE_RECORD_BYTES,
  PINNED_OFFSET,
  RECIPROCAL_OFFSET,
  roundedDown,
  TRAITS_OFFSET,
  ZONE_COUNT_OFFSET,
  ZONE_RECORD_BYTES,
} from "./columns";
import { Node } from "./node";
import { rankByTrial, Scorer, UNALIGNED, weightOf, WIDTH_STEPS } from "./score";
import { settings } from "./settings";
import { Shape } from "./shape";

// A term is one demand, ready for the inner loop.
const REQUEST_OFFSET: usize = 0;
const WEIGHT_OFFSET: usize = 16;
const PIN_OFFSET: usize = 32;
const NODE_RECORD_OFFSET: usize = 48;
const ZONE_RECORD_OFFSET: usize = 52;
const TERM_BYTES: usize = 64;

export class Scan {
  /** Demands that are never pinned come first. */
  private terms: ArrayBuffer = new ArrayBuffer(MAX_DEMANDS * <i32>TERM_BYTES);
  private unpinnedBytes: usize = 0;
  private termBytes: usize = 0;
  /** Whether floats hold every amount exactly, and the score is one that the scan can work out. If not, a node that seems to fit gets a trial. */
  exact: bool = true;
  private shape: Shape = changetype<Shape>(0);

  prepare(shape: Shape): void {
    this.shape = shape;
    this.exact = !settings.needsTrials && shape.share == 0 && shape.hasPlainClaims;
    this.termBytes = 0;
    for (let demand = 0; demand < shape.demands; demand++) if (shape.podPin(demand) < 0) this.addTerm(demand);
    this.unpinnedBytes = this.termBytes;
    for (let demand = 0; demand < shape.demands; demand++) if (shape.podPin(demand) >= 0) this.addTerm(demand);
  }

  private addTerm(demand: i32): void {
    const term = changetype<usize>(this.terms) + this.termBytes;
    const resource = <usize>this.shape.resources[demand];
    const request = this.shape.requests[demand];
    const pin = max(0, this.shape.podPin(demand));
    if (<f64>roundedDown(request) != request || <f64>roundedDown(pin) != pin) this.exact = false;
    v128.store(term, f32x4.splat(roundedDown(request)), REQUEST_OFFSET);
    v128.store(term, f32x4.splat(weightOf(this.shape, demand)), WEIGHT_OFFSET);
    v128.store(term, f32x4.splat(roundedDown(pin)), PIN_OFFSET);
    store<usize>(term, HEADER_BYTES + resource * NODE_RECORD_BYTES, NODE_RECORD_OFFSET);
    store<usize>(term, resource * ZONE_RECORD_BYTES, ZONE_RECORD_OFFSET);
    this.termBytes += TERM_BYTES;
  }

  /** Writes the rank of every node in these blocks. The columns must be fresh. */
  run(ranks: StaticArray<i32>, firstBlock: i32, endBlock: i32): void {
    // A loop of its own for each strategy leaves out the arithmetic that it does not use.
    const strategy = settings.strategy;
    let anyTrials: bool;
    if (strategy == Strategy.MostAllocated) anyTrials = this.loop(ranks, firstBlock, endBlock, Strategy.MostAllocated);
    else if (strategy == Strategy.LeastAllocated)
      anyTrials = this.loop(ranks, firstBlock, endBlock, Strategy.LeastAllocated);
    else anyTrials = this.loop(ranks, firstBlock, endBlock, strategy);
    if (!anyTrials) return;
    for (let id = firstBlock * LANES; id < endBlock * LANES; id++) {
      if (ranks[id] == NEEDS_TRIAL) ranks[id] = rankByTrial(this.shape, cluster.nodes[id]);
    }
  }

  /** For one node that has changed. A trial costs too much to repeat for the rest of its block. */
  redo(ranks: StaticArray<i32>, node: Node): void {
    if (this.exact) this.run(ranks, node.id / LANES, node.id / LANES + 1);
    else ranks[node.id] = this.shape.filter.allows(node.id) ? rankByTrial(this.shape, node) : NO_FIT;
  }

  /** A shortfall is a negative difference, so the sign bits of all differences, or-ed together, mark the misfits. */
  @inline private loop(ranks: StaticArray<i32>, firstBlock: i32, endBlock: i32, strategy: Strategy): bool {
    const firstTerm = changetype<usize>(this.terms);
    const firstPinned = firstTerm + this.unpinnedBytes;
    const endTerm = firstTerm + this.termBytes;
    const blocks = columns.blocks;
    const zonesOffset = columns.zonesOffset;
    const zoneBytes = columns.zoneBytes;
    const allowed = this.shape.filter.allowed;
    const penalties = this.shape.filter.penalties.length > 0 ? changetype<usize>(this.shape.filter.penalties) : 0;
    const generalOn = i32x4.splat(this.shape.generalOn);
    const trialOn = i32x4.splat(this.shape.trialOn);
    const inexact = i32x4.splat(-i32(!this.exact));
    const balanced = strategy == Strategy.BalancedAllocation;
    const zero = i32x4.splat(0);
    let trials = zero;

    for (let index = firstBlock; index < endBlock; index++) {
      const block = changetype<usize>(blocks[index]);
      // Moves each lane's bit of the filter into its sign.
      const barred = ~(<i32>(allowed[index >> 3] >> (<u32>(index * LANES))));
      let misfit = i32x4.mul(i32x4.splat(barred), i32x4(1 << 31, 1 << 30, 1 << 29, 1 << 28));

      let unpinnedLeft = zero;
      let unpinnedSquares = zero;
      for (let term = firstTerm; term < firstPinned; term += TERM_BYTES) {
        const record = block + load<usize>(term, NODE_RECORD_OFFSET);
        const rest = f32x4.sub(v128.load(record, FREE_OFFSET), v128.load(term, REQUEST_OFFSET));
        const share = f32x4.mul(rest, v128.load(record, RECIPROCAL_OFFSET));
        const weighted = f32x4.mul(share, v128.load(term, WEIGHT_OFFSET));
        misfit = v128.or(misfit, rest);
        unpinnedLeft = f32x4.add(unpinnedLeft, weighted);
        if (balanced) unpinnedSquares = f32x4.add(unpinnedSquares, f32x4.mul(weighted, share));
      }
      let nodeLeft = unpinnedLeft;
      let aligned = zero;
      for (let term = firstPinned; term < endTerm; term += TERM_BYTES) {
        const record = block + load<usize>(term, NODE_RECORD_OFFSET);
        const rest = f32x4.sub(v128.load(record, FREE_OFFSET), v128.load(term, REQUEST_OFFSET));
        const share = f32x4.mul(rest, v128.load(record, RECIPROCAL_OFFSET));
        misfit = v128.or(misfit, rest);
        nodeLeft = f32x4.add(nodeLeft, f32x4.mul(share, v128.load(term, WEIGHT_OFFSET)));
        aligned = v128.or(aligned, v128.load(record, PINNED_OFFSET));
      }

      // From the highest zone down, so that the lowest one that fits has the last word.
      let left = zero;
      let squares = zero;
      let noZone = i32x4.splat(-1);
      const firstZone = block + zonesOffset;
      let zone = firstZone + <usize>load<i32>(block, ZONE_COUNT_OFFSET) * zoneBytes;
      do {
        zone -= zoneBytes;
        let short = zero;
        let zoneLeft = unpinnedLeft;
        let zoneSquares = unpinnedSquares;
        for (let term = firstPinned; term < endTerm; term += TERM_BYTES) {
          const record = zone + load<usize>(term, ZONE_RECORD_OFFSET);
          const free = v128.load(record, FREE_OFFSET);
          const share = f32x4.mul(
            f32x4.sub(free, v128.load(term, REQUEST_OFFSET)),
            v128.load(record, RECIPROCAL_OFFSET),
          );
          const weighted = f32x4.mul(share, v128.load(term, WEIGHT_OFFSET));
          short = v128.or(short, f32x4.sub(free, v128.load(term, PIN_OFFSET)));
          zoneLeft = f32x4.add(zoneLeft, weighted);
          if (balanced) zoneSquares = f32x4.add(zoneSquares, f32x4.mul(weighted, share));
        }
        short = i32x4.shr_s(short, 31);
        left = v128.bitselect(left, zoneLeft, short);
        if (balanced) squares = v128.bitselect(squares, zoneSquares, short);
        noZone = v128.and(noZone, short);
      } while (zone != firstZone);

      const widthStep = v128.andnot(f32x4.splat(WIDTH_STEPS - 1), aligned);
      let rank = Scorer.lanes(strategy, left, squares, nodeLeft, widthStep);
      rank = v128.or(rank, v128.andnot(i32x4.splat(UNALIGNED), aligned));
      const offset = (<usize>index) << 4;
      if (penalties != 0) rank = v128.or(rank, i32x4.shl(v128.load(penalties + offset), SCORE_BITS));

      misfit = i32x4.shr_s(misfit, 31);
      const traits = v128.load(block, TRAITS_OFFSET);
      const firstFit = i32x4.eq(v128.and(traits, generalOn), zero);
      const refused = v128.or(misfit, v128.and(noZone, firstFit));
      const trial = v128.andnot(v128.or(i32x4.ne(v128.and(traits, trialOn), zero), inexact), refused);
      trials = v128.or(trials, trial);
      // All ones is NEEDS_TRIAL, and all but the sign is NO_FIT.
      v128.store(changetype<usize>(ranks) + offset, v128.or(v128.or(rank, trial), i32x4.shr_u(refused, 1)));
    }
    return v128.any_true(trials);
  }
}

const NEEDS_TRIAL = -1;
assert(NO_FIT == -1 >>> 1);
