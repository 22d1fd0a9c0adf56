import type { Placement } from "../engine/results.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import type { Reservation as ReservationMessage } from "../generated/topofit/v1/service.js";
import { groupBy } from "../model/collections.js";
import type { Cluster } from "./cluster.js";
import { keyOf } from "./occupants.js";

/** How long a pod that its client has bound is waited for in the watch. */
const CONFIRMED_MS = 300_000;

export interface Seat {
  readonly object: PodObject;
  readonly pod: Member;
  readonly placement: Placement;
  /** `confirmed` by the client, or `bound` as the cluster says. */
  state: "held" | "confirmed" | "bound";
}

export interface Reservation {
  readonly id: string;
  readonly ttlMs: number;
  /** By the pod's key. */
  readonly seats: Map<string, Seat>;
  renewedMs: number;
}

/** Room that is held for pods between their placement and the sight of their binding. */
export class Reservations {
  private readonly byId = new Map<string, Reservation>();
  private readonly byPod = new Map<string, Reservation>();
  private made = 0;

  constructor(private readonly cluster: Cluster) {
    cluster.onPod = (key, isBound) => this.podSeen(key, isBound);
  }

  /** Those that still hold room. */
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
  grant(epoch: string, offered: readonly Omit<Seat, "state">[], ttlMs: number): Reservation | string {
    const seats = new Map(
      offered.map((seat) => [
        keyOf(seat.object),
        { ...seat, pod: { ...seat.pod, nodeName: seat.placement.node }, state: "held" as const },
      ]),
    );
    const reservation = { id: `${epoch}-${++this.made}`, ttlMs, seats, renewedMs: this.cluster.now() };
    this.byId.set(reservation.id, reservation);
    for (const [key, { pod, placement }] of seats) {
      this.byPod.set(key, reservation);
      this.cluster.occupy(key, { pod, node: placement.node, state: "reserved" });
    }
    for (const [node, own] of groupBy(seats, ([, { placement }]) => placement.node)) {
      if (
        this.cluster.ledger.promise(
          node,
          own.map(([key, { pod }]) => [key, pod]),
        )
      )
        continue;
      this.release(reservation);
      return node;
    }
    return reservation;
  }

  confirm(reservation: Reservation, seats: readonly Seat[]): void {
    for (const seat of seats) if (seat.state === "held") seat.state = "confirmed";
    reservation.renewedMs = this.cluster.now();
  }

  /** Gives up the seats that are only held, and returns them. */
  release(reservation: Reservation, alsoConfirmed = false): Seat[] {
    const released = [...reservation.seats].filter(
      ([, { state }]) => state === "held" || (alsoConfirmed && state === "confirmed"),
    );
    for (const [key] of released) {
      reservation.seats.delete(key);
      this.byPod.delete(key);
      this.cluster.vacate(key);
    }
    if (reservation.seats.size === 0) this.byId.delete(reservation.id);
    return released.map(([, seat]) => seat);
  }

  /** Another leader may have promised the same room since. */
  clear(): void {
    for (const reservation of this.byId.values()) this.release(reservation, true);
    this.byId.clear();
  }

  tick(): void {
    const nowMs = this.cluster.now();
    for (const reservation of this.byId.values()) {
      const ageMs = nowMs - reservation.renewedMs;
      if (ageMs < reservation.ttlMs) continue;
      this.lose(reservation, ageMs >= CONFIRMED_MS);
      if ([...reservation.seats.values()].every(({ state }) => state === "bound")) this.byId.delete(reservation.id);
    }
  }

  describe({ id, seats, ttlMs, renewedMs }: Reservation): ReservationMessage {
    return {
      id,
      seats: [...seats].map(
        ([
          key,
          {
            placement: { pod, node },
            state,
          },
        ]) => ({ pod, node, bindAfter: this.cluster.ledger.mustWaitFor(node, key), confirmed: state !== "held" }),
      ),
      expiresInMs: Math.max(0, Math.round(renewedMs + ttlMs - this.cluster.now())),
    };
  }

  private podSeen(key: string, isBound: boolean): void {
    const reservation = this.byPod.get(key);
    const seat = reservation?.seats.get(key);
    if (!reservation || !seat) return;
    this.byPod.delete(key);
    if (isBound && this.cluster.occupants.get(key)?.node === seat.placement.node) {
      seat.state = "bound";
      reservation.renewedMs = this.cluster.now();
      return;
    }
    // Without this member where it was planned, the rest would be part of a gang, or in the wrong domain.
    reservation.seats.delete(key);
    this.release(reservation);
    this.cluster.changes.announce("lostReservations", reservation.id);
  }

  private lose(reservation: Reservation, alsoConfirmed: boolean): void {
    if (this.release(reservation, alsoConfirmed).length > 0)
      this.cluster.changes.announce("lostReservations", reservation.id);
  }
}
