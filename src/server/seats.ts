// Keeps the view's seats in step with the cluster. Every replica does, from the records on bound pods.
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { GANG_KINDS, WORKLOAD_KINDS } from "../formats/kinds.js";
import { toMember } from "../formats/members.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import { getOrCreate } from "../model/collections.js";
import { priorityOf, type Work } from "../model/queue.js";
import type { ObjectChange } from "../state/change.js";
import { type HeldSeat, type Hold, nodesOf } from "../state/holds.js";
import { keyOf } from "../state/occupants.js";
import { recordsSeats, seatHold, seatsFor } from "../state/seats.js";
import type { ClusterView } from "../state/view.js";
import type { Waiting } from "../state/waiting.js";

const DEFINING_KINDS = new Set([...LIVE_OWNER_KINDS, ...WORKLOAD_KINDS, ...GANG_KINDS]);

export class Seats {
  /** By gang key: what has happened since its seats were last looked at. */
  private readonly changed = new Map<string, { hasNewRecords: boolean; departed: HeldSeat[] }>();
  /** By gang key and pod id. */
  private readonly recorders = new Map<string, Map<string, PodObject>>();

  constructor(
    private readonly view: ClusterView,
    private readonly waiting: Waiting,
  ) {
    view.observers.add({ object: (change, before) => this.objectChanged(change, before) });
  }

  get count(): number {
    return this.view.holds.ofSeats.reduce((sum, { seats }) => sum + seats.size, 0);
  }

  /** Call it before any plan, but only while the view is in step with the cluster. */
  settle(): void {
    const { view } = this;
    for (const { gangKey, seats } of view.holds.ofSeats)
      for (const { untilMs = Infinity } of seats.values()) if (untilMs <= view.now()) this.review(gangKey);
    for (const [gangKey, news] of this.changed) {
      const recorders = [...(this.recorders.get(gangKey)?.values() ?? [])];
      const wanted = seatsFor(view, gangKey, { ...news, recorders, waiting: this.waiting.inGang(gangKey) });
      const held = view.holds.ofSeats.filter((hold) => hold.gangKey === gangKey);
      this.replace(
        held.filter((hold) => !wanted.includes(hold)),
        wanted.filter((hold) => !held.includes(hold)),
      );
    }
    this.changed.clear();
  }

  /** For when members have lost their reservation. */
  reviewAround(pod: Member): void {
    const gangKey = this.view.holds.ofSeats.length > 0 ? gangKeyOf(pod) : undefined;
    if (this.view.holds.ofSeats.some((hold) => hold.gangKey === gangKey)) this.review(gangKey);
  }

  /** Ends the work's holds, now that `nodes` are reserved for its pods, and keeps seats for its late ones. */
  afterPlacing(work: Work, nodes: readonly string[], late: readonly HeldSeat[]): void {
    const { gang, first } = work;
    const before = [...((gang && this.view.holds.seatsOf(gang.id))?.seats.values() ?? [])];
    // Where several members are being replaced, the others' pods may not be known yet.
    const unclaimed = before
      .filter(({ node, isSpeculative }) => isSpeculative && !nodes.includes(node))
      .slice(0, Math.max(0, before.length - nodes.length - late.length));
    const seats = [...late, ...unclaimed];
    const holds = gang && seats.length > 0 ? [seatHold(gang, gangKeyOf(first as Member), seats, this.view.now())] : [];
    this.replace(this.view.holds.of(work), holds);
  }

  /** Preempts the seats of lower priorities that stand in the way of this hold: by their nodes, or by their quota. */
  yieldTo(work: Work, preemption: Hold, isOverQuota: boolean): void {
    const nodes = new Set(nodesOf(preemption));
    const stays = ({ pod, node }: HeldSeat): boolean =>
      !nodes.has(node) && !(isOverQuota && pod.namespace === work.first.namespace);
    for (const hold of this.view.holds.ofSeats) {
      const seats = new Map([...hold.seats].filter(([, seat]) => stays(seat)));
      if (hold.priority < priorityOf(work) && hold.holder !== work.gang?.id && seats.size < hold.seats.size)
        this.replace([hold], seats.size > 0 ? [{ ...hold, seats }] : []);
    }
  }

  private replace(ended: readonly Hold[], begun: readonly Hold[]): void {
    this.view.apply({ type: "end-holds", holds: ended }, ...begun.map((hold) => ({ type: "hold", hold }) as const));
  }

  private review(gangKey: string | undefined): { hasNewRecords: boolean; departed: HeldSeat[] } | undefined {
    return gangKey === undefined
      ? undefined
      : getOrCreate(this.changed, gangKey, () => ({ hasNewRecords: false, departed: [] }));
  }

  private objectChanged({ kind, id, value }: ObjectChange, before: unknown): void {
    if (kind === podKind) return this.podChanged(before as PodObject | undefined, value as PodObject | undefined);
    if (!DEFINING_KINDS.has(kind)) return;
    // A gang is named after its workload, and a workload after its owner.
    const name = id.slice(id.indexOf(" ") + 1);
    for (const { holder, gangKey } of this.view.holds.ofSeats)
      if (holder.startsWith(name) || name.startsWith(holder)) this.review(gangKey);
  }

  private podChanged(before: PodObject | undefined, after: PodObject | undefined): void {
    const same = before && after?.meta.uid === before.meta.uid ? after : undefined;
    const [recorded, records] = [before && recordsSeats(before), after && recordsSeats(after)];
    const hasChanged = before && (same?.phase !== before.phase || same.meta.terminating !== before.meta.terminating);
    if (before && hasChanged && (recorded || leavesSeat(before, same) || this.view.holds.ofSeats.length > 0)) {
      const pod = this.memberOf(before);
      const gangKey = gangKeyOf(pod);
      if (recorded) this.forget(gangKey ?? "", pod.id);
      if (before.nodeName !== undefined && leavesSeat(before, same) && !this.isEvicted(before, pod))
        this.review(gangKey)?.departed.push({
          pod: { ...pod, nodeName: undefined, terminating: false },
          node: before.nodeName,
        });
      else this.reviewAround(pod);
    }
    const gangKey = after && records ? gangKeyOf(this.memberOf(after)) : undefined;
    if (!after || gangKey === undefined) return;
    getOrCreate(this.recorders, gangKey, () => new Map<string, PodObject>()).set(after.meta.id, after);
    const news = same && recorded ? undefined : this.review(gangKey);
    if (news) news.hasNewRecords = true;
  }

  private forget(gangKey: string, id: string): void {
    const pods = this.recorders.get(gangKey);
    if (pods?.delete(id) && pods.size === 0) this.recorders.delete(gangKey);
  }

  /** Its room is then for the work that it was evicted for, or for which its node drains. */
  private isEvicted(object: PodObject, { priority }: Member): boolean {
    const isAwaited = (hold: Hold): boolean =>
      hold.purpose !== "seats" && hold.priority > priority && nodesOf(hold).includes(object.nodeName ?? "");
    return this.view.holds.all.some((hold) => hold.evictions.has(keyOf(object)) || isAwaited(hold));
  }

  private memberOf(object: PodObject): Member {
    return toMember(object, object.meta, 0, this.view.context());
  }
}

/** A pod that is being deleted may end in any phase. One that its kubelet has refused had no room to leave. */
function leavesSeat(before: PodObject, after: PodObject | undefined): boolean {
  if (before.phase !== "active") return false;
  return !after || after.phase === "failed" || (after.phase === "succeeded" && after.meta.terminating);
}
