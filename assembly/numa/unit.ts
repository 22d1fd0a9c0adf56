import { MAX_DEMANDS, MAX_ZONES, ResourceKind } from "../../src/kernel/codes";
import { Node } from "../node";
import { Shape } from "../shape";
import { bit } from "./masks";

/** What the topology manager judges at one time: a container, or under pod scope the whole pod. */
class Unit {
  node: Node = changetype<Node>(0);
  shape: Shape = changetype<Shape>(0);
  row: i32 = 0;
  /** The demands for exclusive CPUs and for devices, which behave alike. */
  counted: StaticArray<i32> = new StaticArray<i32>(MAX_DEMANDS);
  countedLength: i32 = 0;
  /** The demands for memory and huge pages, which share one mask. */
  memory: StaticArray<i32> = new StaticArray<i32>(MAX_DEMANDS);
  memoryLength: i32 = 0;
  /**
   * By demand and zone: CPUs and devices that init containers took and later containers may reuse.
   * They count as free until the pod's last container has been served.
   */
  reusable: StaticArray<f64> = new StaticArray<f64>(MAX_DEMANDS * MAX_ZONES);
  hasReusable: bool = false;

  select(row: i32): void {
    const shape = this.shape;
    this.row = row;
    this.countedLength = this.memoryLength = 0;
    for (let demand = 0; demand < shape.demands; demand++) {
      if (shape.pin(row, demand) < 0 || !this.node.pinned[shape.resources[demand]]) continue;
      if (shape.kindOf(demand) == ResourceKind.Memory) this.memory[this.memoryLength++] = demand;
      else this.counted[this.countedLength++] = demand;
    }
  }

  @inline wanted(demand: i32): f64 {
    return this.shape.pin(this.row, demand);
  }

  /** Where the demand's amounts by zone begin in the node's arrays. */
  @inline start(demand: i32): i32 {
    return this.node.zoneIndex(this.shape.resources[demand], 0);
  }

  /** Every hint for the demand must include the zones that hold something reusable. */
  reusableZones(demand: i32): u64 {
    let zones: u64 = 0;
    if (!this.hasReusable) return 0;
    for (let zone = 0; zone < this.node.zones; zone++) {
      if (this.reusable[demand * MAX_ZONES + zone] > 0) zones |= bit(zone);
    }
    return zones;
  }

  /** The zones that have any of the demand's resource. Machines with many zones have mostly empty ones. */
  hostingZones(demand: i32): u64 {
    let zones: u64 = 0;
    for (let zone = 0; zone < this.node.zones; zone++) {
      if (this.node.sizes[this.start(demand) + zone] > 0) zones |= bit(zone);
    }
    return zones;
  }
}

export const unit = new Unit();
