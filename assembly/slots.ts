// Every node's slots for one shape, four nodes at a time, from the columns.
import { MAX_DEMANDS, NONE } from "../src/kernel/codes";
import {
  columns,
  FREE_OFFSET,
  HEADER_BYTES,
  LANES,
  NODE_RECORD_BYTES,
  PINNED_OFFSET,
  TRAITS_OFFSET,
  ZONE_COUNT_OFFSET,
  ZONE_RECORD_BYTES,
} from "./columns";
import { devices } from "./devices/admission";
import { MAX_SLOTS } from "./fit";
import { Shape } from "./shape";

// A term is a demand that asks for something. Those that are pinned come again, with their pins.
const AMOUNT_OFFSET: usize = 0;
const INVERSE_OFFSET: usize = 16;
const RECORD_OFFSET: usize = 32;
const PINNED_RECORD_OFFSET: usize = 36;
const TERM_BYTES: usize = 48;
const FLOAT_BITS = 24;
/** A product with an inverse that is raised by this is never below the quotient, and less than one above it. */
const RAISED: f64 = 1 + 1.0 / 1048576;

const terms = new ArrayBuffer(2 * MAX_DEMANDS * <i32>TERM_BYTES);
let counts = new StaticArray<i32>(0);
/** Up to this many copies, every multiple of every amount is a float, so comparing it with a column is exact. */
let exactUpTo = 0;

/** In a count: the pod would be aligned. */
export const ALIGNED = 1 << 16;

/** By node: its slots, with `ALIGNED`, or NONE where it has to be counted by itself. The columns must be fresh. */
export function countAllSlots(shape: Shape): StaticArray<i32> {
  const blocks = columns.blocks;
  if (counts.length < blocks.length * LANES) counts = new StaticArray<i32>(blocks.length * LANES);
  const firstTerm = changetype<usize>(terms);
  let endTerm = firstTerm;
  // A column counts free devices, and does not see which of them undecided claims need.
  const hasCountedDevices = !shape.hasClaims || (shape.hasPlainClaims && !devices.anyUndecided);
  exactUpTo = shape.share == 0 && hasCountedDevices ? MAX_SLOTS : 0;
  for (let demand = 0; demand < shape.demands; demand++) {
    const record = HEADER_BYTES + <usize>shape.resources[demand] * NODE_RECORD_BYTES;
    if (shape.requests[demand] > 0) endTerm = addTerm(endTerm, shape.requests[demand], record, record);
    // A pin of nothing still makes a pod aligned, which no term would show.
    if (shape.podPin(demand) == 0) exactUpTo = 0;
  }
  const firstPinned = endTerm;
  for (let demand = 0; demand < shape.demands; demand++) {
    const resource = <usize>shape.resources[demand];
    if (shape.podPin(demand) > 0)
      endTerm = addTerm(
        endTerm,
        shape.podPin(demand),
        resource * ZONE_RECORD_BYTES,
        HEADER_BYTES + resource * NODE_RECORD_BYTES,
      );
  }
  if (exactUpTo == 0) return counts.fill(NONE);

  const zero = i32x4.splat(0);
  const most = f32x4.splat(<f32>exactUpTo);
  const irregular = i32x4.splat(shape.trialOn);
  for (let index = 0; index < blocks.length; index++) {
    const block = changetype<usize>(blocks[index]);
    let slots = most;
    for (let term = firstTerm; term < firstPinned; term += TERM_BYTES)
      slots = f32x4.pmin(slots, Term.copiesIn(block, term));
    let aligned = zero;
    for (let term = firstPinned; term < endTerm; term += TERM_BYTES)
      aligned = v128.or(aligned, v128.load(block + load<usize>(term, PINNED_RECORD_OFFSET), PINNED_OFFSET));
    let inZones = zero;
    let zone = block + columns.zonesOffset;
    for (let left = v128.any_true(aligned) ? load<i32>(block, ZONE_COUNT_OFFSET) : 0; left > 0; left--) {
      let inZone = most;
      for (let term = firstPinned; term < endTerm; term += TERM_BYTES)
        inZone = f32x4.pmin(inZone, Term.copiesIn(zone, term));
      inZones = f32x4.add(inZones, f32x4.pmax(inZone, zero));
      zone += columns.zoneBytes;
    }
    slots = v128.bitselect(f32x4.pmin(slots, inZones), slots, aligned);
    const isDoubtful = v128.or(
      f32x4.ge(slots, most),
      i32x4.ne(v128.and(v128.load(block, TRAITS_OFFSET), irregular), zero),
    );
    const count = v128.or(i32x4.trunc_sat_f32x4_s(slots), v128.and(aligned, i32x4.splat(ALIGNED)));
    v128.store(changetype<usize>(counts) + ((<usize>index) << 4), v128.or(count, isDoubtful));
  }
  return counts;
}

function addTerm(term: usize, amount: f64, record: usize, pinnedRecord: usize): usize {
  const bits = 64 - <i32>clz(<u64>amount) - <i32>ctz(<u64>amount);
  exactUpTo = min(exactUpTo, bits < FLOAT_BITS ? (1 << (FLOAT_BITS - bits)) - 1 : 0);
  v128.store(term, f32x4.splat(<f32>amount), AMOUNT_OFFSET);
  v128.store(term, f32x4.splat(<f32>(RAISED / amount)), INVERSE_OFFSET);
  store<usize>(term, record, RECORD_OFFSET);
  store<usize>(term, pinnedRecord, PINNED_RECORD_OFFSET);
  return term + TERM_BYTES;
}

// Only a method can be marked for inlining in a way that the formatter reads.
class Term {
  @inline static copiesIn(records: usize, term: usize): v128 {
    const free = v128.load(records + load<usize>(term, RECORD_OFFSET), FREE_OFFSET);
    const copies = f32x4.floor(f32x4.mul(free, v128.load(term, INVERSE_OFFSET)));
    const isOver = f32x4.gt(f32x4.mul(copies, v128.load(term, AMOUNT_OFFSET)), free);
    return f32x4.sub(copies, v128.and(isOver, f32x4.splat(1)));
  }
}
