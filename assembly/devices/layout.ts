// A node's devices as the host describes them, without their names, so that like nodes share one description.
// Whatever can run out is a supply: a device itself, a shared counter, a capacity, or the volumes that a node attaches.
import { NONE } from "../../src/kernel/codes";
import { define, input } from "../support/tape";

/** The column of a class that has a device for many claims is no limit. */
const PLENTY: f64 = 1048576;

/** Pairs of a supply and an amount. */
function readUses(): StaticArray<f64> {
  return input.amounts(2 * input.int());
}

export class Device {
  /** The supply that is 1 while no claim has the device. */
  own: i32 = input.int();
  isShareable: bool = input.flag();
  /** The nearest earlier device that no request can tell from this one, or NONE. */
  twin: i32 = input.int();
  /** What the first claim to have the device takes of shared counters. */
  counters: StaticArray<f64> = readUses();
  /** By attribute: a number for its value, or NONE. */
  values: StaticArray<i32> = input.ints(input.int());
}

/** A device that suits some request, and what that request would take of its capacity. */
export class Offer {
  index: i32 = input.int();
  capacity: StaticArray<f64> = readUses();
}

export class Layout {
  /** By supply: whether other nodes draw on it too. */
  isFar: StaticArray<i32> = input.ints(input.int());
  devices: StaticArray<Device> = new StaticArray<Device>(input.int());
  /** By filter. Null where the node meets such requests without any device. */
  offers: StaticArray<StaticArray<Offer> | null> = new StaticArray<StaticArray<Offer> | null>(0);
  /** Pairs of a resource and the filter whose free devices it counts. */
  columns: StaticArray<i32> = new StaticArray<i32>(0);
  /** Whether each column is exactly the number of devices that can be had, whichever are taken first. */
  isPlain: bool = true;

  constructor(public id: i32) {
    for (let i = 0; i < this.devices.length; i++) this.devices[i] = new Device();
    const all = new StaticArray<StaticArray<Offer> | null>(input.int());
    for (let filter = 0; filter < all.length; filter++) {
      const count = input.int();
      if (count == NONE) continue;
      const offers = new StaticArray<Offer>(count);
      for (let i = 0; i < count; i++) offers[i] = new Offer();
      all[filter] = offers;
    }
    this.offers = all;
    this.columns = input.ints(2 * input.int());
    this.classify();
  }

  /** An upper bound on how many devices requests with this filter can get. */
  countFree(filter: i32, free: StaticArray<f64>): f64 {
    const offers = this.offers[filter];
    if (!offers) return PLENTY;
    let count: f64 = 0;
    for (let i = 0; i < offers.length; i++) {
      const device = this.devices[offers[i].index];
      if (device.isShareable) return PLENTY;
      if (free[device.own] >= 1 && covers(free, device.counters)) count++;
    }
    return count;
  }

  private classify(): void {
    for (let filter = 0; filter < this.offers.length; filter++) {
      const offers = this.offers[filter];
      while (farFilters.length <= filter) farFilters.push(false);
      for (let i = 0; offers && i < offers.length; i++) {
        const device = this.devices[offers[i].index];
        if (this.isFar[device.own] != 0) farFilters[filter] = true;
        if (device.isShareable || device.counters.length > 0) this.isPlain = this.isPlain && !this.hasColumn(filter);
      }
    }
  }

  private hasColumn(filter: i32): bool {
    for (let i = 1; i < this.columns.length; i += 2) if (this.columns[i] == filter) return true;
    return false;
  }
}

function covers(free: StaticArray<f64>, uses: StaticArray<f64>): bool {
  for (let i = 0; i < uses.length; i += 2) if (free[<i32>uses[i]] < uses[i + 1]) return false;
  return true;
}

export const layouts = new Array<Layout>();
/** By filter: whether it has an offer that several nodes reach. */
export const farFilters = new Array<bool>();

export function readLayout(): void {
  const id = input.int();
  define(layouts, id, new Layout(id));
}
