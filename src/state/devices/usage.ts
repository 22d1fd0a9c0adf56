// Adds up what is taken of some supplies.
import type { AllocatedDevice, Claim, Device, Holdings, Offer, Uses } from "../../model/claims.js";
import { CPU, parseQuantity } from "../../model/quantity.js";

export class Usage implements Holdings {
  readonly used = new Map<string, number>();
  readonly paid = new Set<string>();

  /** For a device that an allocation names. Without amounts, it takes all of a device that could be shared. */
  takeAllocated(device: Device, result: Omit<AllocatedDevice, "claim">): void {
    if (!result.adminAccess) this.take(offerFor(device, result));
  }

  hasRoomFor(device: Device, result: Omit<AllocatedDevice, "claim">): boolean {
    return !!result.adminAccess || this.isFree(offerFor(device, result));
  }

  /** For a claim whose devices are not known: the first that are free, as a scheduler would take them. */
  takeFirstFit({ requests }: Claim, offersOf: (filter: string) => readonly Offer[] | undefined): void {
    for (const { alternatives } of requests) {
      const choices = alternatives.map((one) => ({
        ...one,
        free: offersOf(one.filter)?.filter((offer) => this.isFree(offer)),
      }));
      const {
        count = 0,
        isAdmin,
        free = [],
      } = choices.find((one) => (one.free?.length ?? Infinity) >= (one.count || 1)) ?? choices[0] ?? {};
      let left = isAdmin ? 0 : count || Infinity;
      for (const offer of free) if (left > 0 && this.isFree(offer) && left--) this.take(offer);
    }
  }

  isFree({ device, capacity }: Offer): boolean {
    const covers = (uses: Uses): boolean =>
      uses.every(([supply, amount]) => (this.used.get(supply) ?? 0) + amount <= (device.sizes.get(supply) ?? 0));
    return (this.used.has(device.key) ? device.isShareable : covers(device.counters)) && covers(capacity);
  }

  add(uses: Uses): void {
    for (const [supply, amount] of uses) this.used.set(supply, (this.used.get(supply) ?? 0) + amount);
  }

  private take({ device, capacity }: Offer): void {
    if (!this.used.has(device.key)) this.add([[device.key, 1], ...device.counters]);
    this.add(capacity);
  }
}

function offerFor(device: Device, { consumedCapacity }: Omit<AllocatedDevice, "claim">): Offer {
  const capacity = consumedCapacity
    ? Object.entries(consumedCapacity).map(
        ([name, text]) => [`${device.key} ${name}`, parseQuantity(text, CPU) ?? 0] as const,
      )
    : [...(device.isShareable ? device.sizes : [])].filter(([supply]) => supply.startsWith(`${device.key} `));
  return { device, capacity };
}
