// A single-precision copy of the nodes' free amounts, four nodes to a block and a lane each, for the vector scan.
// Amounts are rounded down. For a request that a float holds exactly, comparing with the copy is then still exact.
import { cluster } from "./cluster";
import { Node, Trait } from "./node";

export const LANES = 4;
const VECTOR: usize = 16;

// A block is a header, then a record for each resource, then for each zone a record for each resource.
export const TRAITS_OFFSET: usize = 0;
export const ZONE_COUNT_OFFSET: usize = VECTOR;
export const HEADER_BYTES: usize = 2 * VECTOR;
export const FREE_OFFSET: usize = 0;
export const RECIPROCAL_OFFSET: usize = VECTOR;
export const PINNED_OFFSET: usize = 2 * VECTOR;
export const NODE_RECORD_BYTES: usize = 3 * VECTOR;
export const ZONE_RECORD_BYTES: usize = 2 * VECTOR;

export function roundedDown(amount: f64): f32 {
  const nearest = <f32>amount;
  return reinterpret<f32>(reinterpret<i32>(nearest) - i32(<f64>nearest > amount));
}

class Columns {
  blocks: StaticArray<ArrayBuffer> = new StaticArray<ArrayBuffer>(0);
  zonesOffset: usize = 0;
  zoneBytes: usize = 0;
  private described: StaticArray<bool> = new StaticArray<bool>(0);
  private position: i64 = -1;

  reset(): void {
    const count = (cluster.nodes.length + LANES - 1) / LANES;
    this.blocks = new StaticArray<ArrayBuffer>(count);
    this.described = new StaticArray<bool>(count);
    this.zonesOffset = HEADER_BYTES + <usize>cluster.kinds.length * NODE_RECORD_BYTES;
    this.zoneBytes = <usize>cluster.kinds.length * ZONE_RECORD_BYTES;
    this.position = -1;
  }

  /** Call when the host has described the node anew, as more than its free amounts may have changed. */
  invalidate(node: Node): void {
    this.described[node.id / LANES] = false;
  }

  refresh(): void {
    const from = this.position;
    if (cluster.isCurrent(from)) return;
    this.position = cluster.catchUp();
    if (cluster.isFarBehind(from)) {
      for (let id = 0; id < cluster.nodes.length; id++) this.write(cluster.nodes[id]);
      return;
    }
    for (let position = from; position < this.position; position++) {
      const node = cluster.changedAt(position);
      if (node) this.write(node);
    }
  }

  private write(node: Node): void {
    if (this.described[node.id / LANES]) this.writeLane(node, node.state, FREE_OFFSET);
    else this.describe(node.id / LANES);
  }

  private describe(index: i32): void {
    const end = min(cluster.nodes.length, (index + 1) * LANES);
    let zones = 1;
    for (let id = index * LANES; id < end; id++) zones = max(zones, scannedZones(cluster.nodes[id]));
    const bytes = this.zonesOffset + <usize>zones * this.zoneBytes;
    this.blocks[index] = new ArrayBuffer(<i32>bytes);
    this.described[index] = true;

    const block = changetype<usize>(this.blocks[index]);
    store<i32>(block, zones, ZONE_COUNT_OFFSET);
    // A zone that a node does not have holds -1, which nothing fits.
    for (let offset = this.zonesOffset; offset < bytes; offset += ZONE_RECORD_BYTES) {
      v128.store(block + offset, f32x4.splat(-1), FREE_OFFSET);
    }
    for (let id = index * LANES; id < end; id++) {
      const node = cluster.nodes[id];
      const lane = this.laneOf(node);
      store<i32>(lane, node.traits, TRAITS_OFFSET);
      for (let resource = 0; resource < cluster.kinds.length; resource++) {
        store<i32>(
          lane + HEADER_BYTES + <usize>resource * NODE_RECORD_BYTES,
          -i32(node.pinned[resource]),
          PINNED_OFFSET,
        );
      }
      this.writeLane(node, node.allocatable, RECIPROCAL_OFFSET);
      this.writeLane(node, node.state, FREE_OFFSET);
    }
  }

  private laneOf(node: Node): usize {
    return changetype<usize>(this.blocks[node.id / LANES]) + <usize>(node.id % LANES) * sizeof<f32>();
  }

  /** A resource that the node does not pin shows the node's total in every zone, so one comparison serves both. */
  private writeLane(node: Node, amounts: StaticArray<f64>, field: usize): void {
    const lane = this.laneOf(node) + field;
    const zones = scannedZones(node);
    const reciprocal = field == RECIPROCAL_OFFSET;
    for (let resource = 0; resource < cluster.kinds.length; resource++) {
      const total = converted(amounts[resource], reciprocal);
      store<f32>(lane + HEADER_BYTES + <usize>resource * NODE_RECORD_BYTES, total);
      let record = lane + this.zonesOffset + <usize>resource * ZONE_RECORD_BYTES;
      for (let zone = 0; zone < zones; zone++, record += this.zoneBytes) {
        store<f32>(
          record,
          node.pinned[resource] ? converted(amounts[node.zoneIndex(resource, zone)], reciprocal) : total,
        );
      }
    }
  }
}

function converted(amount: f64, reciprocal: bool): f32 {
  if (amount <= 0) return 0;
  return reciprocal ? <f32>(1 / amount) : roundedDown(amount);
}

function scannedZones(node: Node): i32 {
  return (node.traits & Trait.WideMasks) != 0 ? 1 : max(1, node.zones);
}

export const columns = new Columns();
