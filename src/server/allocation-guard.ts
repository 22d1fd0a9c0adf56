// Nothing in Kubernetes stops two claims from being allocated one device, and another scheduler checks only its cache.
// So topofit writes first, looks afterwards, and gives way: one watch shows the writes of both in order.
import { status } from "@grpc/grpc-js";
import { type Allocation, type ResourceClaim, resourceClaimKind } from "../formats/devices/claim.js";
import { deviceKeyOf } from "../model/claims.js";
import { currentReferences } from "../state/devices/holdings.js";
import { RpcError } from "./errors.js";
import type { Live } from "./live.js";
import type { Reservation, Reservations, Seat } from "./reservations.js";

/** A scheduler that chose a device just before it saw topofit's allocation has this long to write its own. */
const SETTLE_MS = 250;

export class AllocationGuard {
  private readonly writtenMs = new WeakMap<Seat, number>();

  constructor(
    private readonly live: Live,
    private readonly reservations: Reservations,
  ) {
    live.view.observers.add({
      object: ({ kind, value }, before) => {
        if (kind === resourceClaimKind && !(before as ResourceClaim | undefined)?.allocation)
          this.allocated((value as ResourceClaim | undefined)?.allocation?.devices ?? []);
      },
    });
  }

  /** Whether the seats' pods may be let go. If their devices can no longer be had, the reservation ends. */
  areSettled(reservation: Reservation, seats: readonly Seat[]): boolean {
    const nowMs = this.live.now();
    let isSettled = true;
    for (const seat of seats) {
      if (seat.state === "bound" || !seat.claims?.length) continue;
      const state = this.stateOf(seat);
      if (state === "lost") {
        this.reservations.lose(reservation, true);
        throw new RpcError(status.NOT_FOUND, `reservation: the devices of pod ${seat.pod.id} can no longer be had`);
      }
      if (state === "unwritten") this.writtenMs.delete(seat);
      else if (!this.writtenMs.has(seat)) this.writtenMs.set(seat, nowMs);
      isSettled &&= nowMs >= (this.writtenMs.get(seat) ?? Infinity) + SETTLE_MS;
    }
    return isSettled;
  }

  /** A client that leaves allocating to its scheduler keeps its reservation, whichever devices that one takes. */
  private allocated(devices: Allocation["devices"]): void {
    const { view } = this.live;
    if (this.reservations.heldPods === 0) return;
    for (const node of new Set(devices.flatMap((device) => view.devices.poolOf(device)?.node ?? []))) {
      for (const { key } of [...view.occupants.on(node)]) {
        const reservation = this.reservations.holding(key);
        const seat = reservation?.seats.get(key);
        if (reservation && seat && this.writtenMs.has(seat) && this.stateOf(seat) === "lost")
          this.reservations.lose(reservation, true);
      }
    }
  }

  private stateOf({ pod, claims = [] }: Seat): "unwritten" | "written" | "lost" {
    const { objects: store, devices: table } = this.live.view;
    const references = [currentReferences(pod, { store }), pod.references].flatMap((own) => own?.devices ?? []);
    const states = claims.map(({ name, devices }) => {
      const claimName = references.find((reference) => reference.name === name && reference.claimName)?.claimName;
      const id = `${pod.namespace}/${claimName ?? ""}`;
      const claim = store.all(resourceClaimKind).get(id);
      if (claim?.terminating || table.clashes(id, devices)) return "lost";
      if (!claim?.allocation) return "unwritten";
      return textOf(claim.allocation.devices) === textOf(devices) ? "written" : "lost";
    });
    return (["lost", "unwritten"] as const).find((state) => states.includes(state)) ?? "written";
  }
}

function textOf(devices: Allocation["devices"]): string {
  return devices
    .map((device) => `${device.request} ${deviceKeyOf(device)}`)
    .sort()
    .join();
}
