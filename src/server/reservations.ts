import type { Placement } from "../model/results.js";
import { sharedGpusIn } from "../model/shared-gpus.js";
import { SHARED_GPU } from "../formats/core/gpu-share.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import { annotatePlacement, type PlacementRecord } from "../formats/placement-annotation.js";
import type { Reservation as ReservationMessage, Seat as SeatMessage } from "../generated/topofit/v1/service.js";
import { at, groupBy } from "../model/collections.js";
import type { Gang } from "../model/gang.js";
import { keyOf, uidIn } from "../state/occupants.js";
import { type PlannedClaim, plannedClaimsOf } from "./allocations.js";
import type { Live } from "./live.js";

/** How long a confirmed pod is waited for in the watch. */
const CONFIRMED_MS = 300_000;
/** The longest that kube-scheduler lets a pod wait for its gang. */
const MAX_TIMEOUT_MS = 900_000;

export interface Seat {
  readonly object: PodObject;
  readonly pod: Member;
  readonly placement: Placement;
  readonly score: number | undefined;
  /** The allocations that the client is to write. */
  readonly claims?: readonly PlannedClaim[];
  /** The seats of late pods that this pod has a record of. */
  readonly lateSeats?: PlacementRecord["seats"];
  /** `confirmed` by the client, or `bound` as the cluster says. */
  state: "held" | "confirmed" | "bound";
}

export type Offer = Omit<Seat, "state">;

export interface Reservation {
  readonly id: string;
  readonly ttlMs: number;
  readonly gang: string | undefined;
  /** The gang's own timeout, by which the reservation outlasts `ttlMs`. */
  readonly timeoutMs: number | undefined;
  /** By the pod's key. */
  readonly seats: Map<string, Seat>;
  renewedMs: number;
}

/** Room that is kept for pods between their placement and the sight of their binding. */
export class Reservations {
  private readonly byId = new Map<string, Reservation>();
  private readonly byPod = new Map<string, Reservation>();
  private readonly latestOfGang = new Map<string | undefined, Reservation>();
  private made = 0;

  constructor(private readonly live: Live) {
    live.view.observers.add({ pod: (key, isBound) => this.podSeen(key, isBound) });
  }

  /** The reservations that still keep room. */
  get open(): Reservation[] {
    return [...new Set(this.byPod.values())];
  }

  get heldPods(): number {
    return this.byPod.size;
  }

  get(id: string): Reservation | undefined {
    return this.byId.get(id);
  }

  holding(key: string): Reservation | undefined {
    return this.byPod.get(key);
  }

  /** Takes all the seats, in binding order, or none. In that case it returns the node that could not be promised. */
  grant(epoch: string, offered: readonly Offer[], gang: Gang | undefined, ttlMs: number): Reservation | string {
    const reservation = this.openFor(gang) ?? this.begin(epoch, gang, ttlMs);
    const seats = offered.map((seat) => ({
      ...seat,
      claims: plannedClaimsOf(seat.pod, seat.placement, this.live.view),
      pod: {
        ...seat.pod,
        nodeName: seat.placement.node,
        sharedGpus: sharedGpusIn(seat.placement),
        devices: seat.placement.devices,
      },
    }));
    for (const seat of seats) {
      const key = keyOf(seat.object);
      reservation.seats.set(key, { ...seat, state: "held" });
      this.byPod.set(key, reservation);
      this.live.view.apply({
        type: "occupy",
        occupant: { key, pod: seat.pod, node: seat.placement.node, state: "reserved" },
      });
    }
    for (const [node, own] of groupBy(seats, ({ placement }) => placement.node)) {
      const pods = own.map(({ object, pod }) => [keyOf(object), pod] as const);
      if (this.live.ledger.promise(node, pods)) continue;
      this.takeBack(offered);
      return node;
    }
    this.renew(reservation);
    return reservation;
  }

  /** Leaves the other seats of their reservation as they are. */
  takeBack(seats: readonly Offer[]): void {
    for (const { object, pod } of seats) {
      this.live.seats.reviewAround(pod);
      const key = keyOf(object);
      const reservation = this.byPod.get(key);
      reservation?.seats.delete(key);
      this.byPod.delete(key);
      this.live.view.apply({ type: "vacate", key });
      if (reservation?.seats.size === 0) this.end(reservation);
    }
  }

  renew(reservation: Reservation): void {
    reservation.renewedMs = this.live.now();
  }

  confirm(reservation: Reservation, seats: readonly Seat[]): void {
    for (const seat of seats) if (seat.state === "held") seat.state = "confirmed";
    this.renew(reservation);
  }

  unconfirm({ seats }: Reservation, pods: readonly string[]): void {
    const ids = new Set(pods);
    for (const seat of seats.values()) if (seat.state === "confirmed" && ids.has(seat.pod.id)) seat.state = "held";
  }

  /** Gives up the seats that are only held, and returns them. */
  release(reservation: Reservation, alsoConfirmed = false): Seat[] {
    const released = [...reservation.seats.values()].filter(
      ({ state }) => state === "held" || (alsoConfirmed && state === "confirmed"),
    );
    this.takeBack(released);
    return released;
  }

  /** Another leader may have promised the same room since. */
  clear(): void {
    for (const reservation of this.byId.values()) this.release(reservation, true);
    this.byId.clear();
    this.latestOfGang.clear();
  }

  tick(): void {
    const nowMs = this.live.now();
    for (const reservation of this.byId.values()) {
      const ageMs = nowMs - reservation.renewedMs;
      if (ageMs < lifeOf(reservation)) continue;
      this.lose(reservation, ageMs >= CONFIRMED_MS);
      if ([...reservation.seats.values()].every(({ state }) => state === "bound")) this.end(reservation);
    }
  }

  describe(reservation: Reservation): ReservationMessage {
    const { id, gang, timeoutMs, renewedMs } = reservation;
    const seats = [...reservation.seats.values()];
    const expiresInMs = Math.max(0, Math.round(renewedMs + lifeOf(reservation) - this.live.now()));
    const describeSeat = (
      { object, placement, score, state, claims = [], lateSeats }: Seat,
      index: number,
    ): SeatMessage => ({
      pod: placement.pod,
      node: placement.node,
      bindAfter: this.live.ledger.mustWaitFor(placement.node, keyOf(object)),
      confirmed: state !== "held",
      uid: object.meta.uid ?? "",
      allocations: claims.map(({ name, text }) => ({ claim: name, allocation: text })),
      annotations: {
        ...(placement.sharedGpu !== undefined && { [SHARED_GPU]: String(sharedGpusIn(placement)) }),
        ...annotatePlacement({
          plan: id,
          gang,
          numa: placement.numa,
          score,
          seats: lateSeats,
          contested: this.live.ledger.isContested(placement.node, keyOf(object)) || undefined,
          next: seats.length > 1 ? uidIn(keyOf(at(seats, (index + 1) % seats.length).object)) : undefined,
        }),
      },
    });
    return { id, seats: seats.map(describeSeat), expiresInMs, gang, timeoutMs };
  }

  private openFor(gang: Gang | undefined): Reservation | undefined {
    const latest = this.latestOfGang.get(gang?.id);
    return [...(latest?.seats.values() ?? [])].some(({ state }) => state !== "bound") ? latest : undefined;
  }

  private begin(epoch: string, gang: Gang | undefined, ttlMs: number): Reservation {
    const timeoutMs = gang?.timeoutMs && Math.min(gang.timeoutMs, MAX_TIMEOUT_MS);
    const id = `${epoch}-${++this.made}`;
    const reservation = { id, ttlMs, gang: gang?.id, timeoutMs, seats: new Map<string, Seat>(), renewedMs: 0 };
    this.byId.set(id, reservation);
    if (gang) this.latestOfGang.set(gang.id, reservation);
    return reservation;
  }

  private end(reservation: Reservation): void {
    this.byId.delete(reservation.id);
    if (this.latestOfGang.get(reservation.gang) === reservation) this.latestOfGang.delete(reservation.gang);
  }

  private podSeen(key: string, isBound: boolean): void {
    const reservation = this.byPod.get(key);
    const seat = reservation?.seats.get(key);
    if (!reservation || !seat) return;
    this.byPod.delete(key);
    if (isBound && this.live.view.occupants.get(key)?.node === seat.placement.node) {
      seat.state = "bound";
      return this.renew(reservation);
    }
    // Without this member where it was planned, the rest would be part of a gang, or in the wrong domain.
    reservation.seats.delete(key);
    this.release(reservation);
    this.live.news.announce("lostReservations", reservation.id);
  }

  lose(reservation: Reservation, alsoConfirmed: boolean): void {
    if (this.release(reservation, alsoConfirmed).length > 0)
      this.live.news.announce("lostReservations", reservation.id);
  }
}

function lifeOf({ ttlMs, timeoutMs = 0 }: Reservation): number {
  return ttlMs + timeoutMs;
}
