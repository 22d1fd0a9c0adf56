// Holds the room of the plan of moves that the operator is carrying out, and gives replacements their seats.
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import { Field } from "../formats/field.js";
import { toMember } from "../formats/members.js";
import { readMeta } from "../formats/meta.js";
import { at } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import { keyOfPlanned, MAX_LIVE_MOVES, type MovePlan, type MovingParty, type PlannedPod } from "../model/move-plan.js";
import type { Pod } from "../model/pod.js";
import type { Hold } from "../state/holds.js";
import { hasLeft, isNewerThan, mayReplace, objectOf, pair } from "../state/replacements.js";
import type { ClusterView } from "../state/view.js";
import { isWaiting } from "../state/waiting.js";
import type { News } from "./news.js";

/** An operator asks every few seconds, and another takes over from it within a minute. */
const MOVES_LIFETIME_MS = 120_000;
const MAX_SUBJECT_PODS = 8000;

export class Moves {
  private plan: MovePlan | undefined;
  private renewedMs = 0;
  private freed: Hold | undefined;
  /** By the key of a party's first pod. */
  private destinations = new Map<string, Hold>();

  constructor(
    private readonly view: ClusterView,
    private readonly news: News,
  ) {}

  /** Makes the holds those of this plan, or of none. */
  follow(plan: MovePlan | undefined): void {
    if (plan) check(plan);
    [this.plan, this.renewedMs] = [plan, this.view.now()];
    const before = [...this.destinations.values(), ...(this.freed ? [this.freed] : [])];
    const open = plan ? this.openSeats(plan) : new Map<MovingParty, PlannedPod[]>();
    this.freed = plan && this.holdFreed(plan);
    this.destinations = new Map(
      [...open].flatMap(([party, seats]) =>
        plan && seats.length > 0 ? [[keyOfParty(party), this.holdDestination(plan, party, seats)] as const] : [],
      ),
    );
    const kept = new Set([...this.destinations.values(), this.freed]);
    // An ended hold's pods may have a new one by now, which has taken their seats already.
    this.view.apply({ type: "end-holds", holds: before.filter((hold) => !kept.has(hold)) });
  }

  tick(): void {
    if (this.plan && this.view.now() - this.renewedMs > MOVES_LIFETIME_MS) this.follow(undefined);
  }

  /** For the replacements among the pods: the nodes of their seats, whose holds become theirs. */
  steer(pods: ReadonlyMap<Member, PodObject>): Map<Member, string> {
    const [{ plan, view }, nodes] = [this, new Map<Member, string>()];
    const isHeir = ([pod, object]: [Member, PodObject]): boolean =>
      !!plan && isNewerThan(plan, object) && plan.parties.some((party) => mayReplace(party, pod));
    const heirs = plan ? [...pods].filter(isHeir).map(([pod]) => pod) : [];
    if (!plan || heirs.length === 0) return nodes;
    for (const { move } of this.destinations.values()) for (const { id } of heirs) move?.heirs.delete(id);
    // Of two pods of one owner, the one that has left is the one that is being replaced.
    const isVacant = ([party]: [MovingParty, unknown]): number => Number(party.pods.some((pod) => hasLeft(view, pod)));
    for (const [party, seats] of [...this.openSeats(plan)].sort((a, b) => isVacant(b) - isVacant(a))) {
      const own = heirs.filter((pod) => !nodes.has(pod) && mayReplace(party, pod));
      const pairs = pair(seats, own);
      if (pairs.size === 0) continue;
      const hold = this.holdDestination(plan, party, seats);
      this.destinations.set(keyOfParty(party), hold);
      for (const [{ to }, pod] of pairs) {
        nodes.set(pod, to);
        hold.move?.heirs.add(pod.id);
      }
    }
    return nodes;
  }

  /** By party: the seats on whose nodes no replacement has been placed. */
  private openSeats(plan: MovePlan): Map<MovingParty, PlannedPod[]> {
    const [{ occupants, objects }, seated] = [this.view, new Set<Pod>()];
    const isTaken = (party: MovingParty, { to }: PlannedPod): boolean =>
      occupants.on(to).some(({ pod, state }) => {
        if (seated.has(pod) || pod.terminating || !mayReplace(party, pod)) return false;
        const object = objects.all(podKind).get(pod.id);
        // A reserved pod may have yet to show in the watch.
        const isNew = state === "reserved" ? pod.createdMs >= plan.newestMs : !!object && isNewerThan(plan, object);
        return isNew && !!seated.add(pod);
      });
    return new Map(
      plan.parties.map((party) => [party, party.pods.filter((seat) => !party.begun || !isTaken(party, seat))]),
    );
  }

  private holdFreed({ subject, priority, pods }: MovePlan): Hold | undefined {
    const { view, freed } = this;
    const waits = (pod: PlannedPod): boolean => {
      const object = objectOf(view, pod);
      return pod.uid === "" || (!!object && isWaiting(object) && !view.occupants.get(keyOfPlanned(pod)));
    };
    if (!pods.every(waits)) return undefined;
    if (freed?.seats.size === pods.length && pods.every(({ pod, to }) => freed.seats.get(pod)?.node === to))
      return freed;
    const seats = pods.map((pod) => [pod.pod, { pod: this.podOf(pod, priority), node: pod.to }] as const);
    // It is told why it waits only when it asks again.
    this.news.announce("nodes", at(pods, 0).to);
    return this.begin({ holder: subject, priority, seats: new Map(seats), evictions: new Map() });
  }

  private holdDestination({ subject, priority }: MovePlan, party: MovingParty, open: readonly PlannedPod[]): Hold {
    const before = this.destinations.get(keyOfParty(party));
    const keyOfSeat = (seat: PlannedPod): string => `${keyOfPlanned(seat)} moved`;
    const isSame = (seat: PlannedPod): boolean => before?.seats.get(keyOfSeat(seat))?.node === seat.to;
    if (before?.seats.size === open.length && open.every(isSame)) return before;
    if (before) this.view.apply({ type: "end-holds", holds: [before] });
    return this.begin({
      holder: at(party.pods, 0).pod,
      priority: Math.max(priority, party.priority),
      seats: new Map(open.map((seat) => [keyOfSeat(seat), { pod: this.podOf(seat, party.priority), node: seat.to }])),
      evictions: new Map(party.pods.map((pod) => [keyOfPlanned(pod), { pod: pod.pod, node: pod.from, for: subject }])),
      move: { subject, heirs: new Set() },
    });
  }

  private begin(fields: Omit<Hold, "purpose" | "backfillEndsMs" | "sinceMs">): Hold {
    const hold = { ...fields, purpose: "moves", backfillEndsMs: 0, sinceMs: this.view.now() } as const;
    this.view.apply({ type: "hold", hold });
    return hold;
  }

  /** Of a pod that has gone or is yet to come, only the requests are known. */
  private podOf(planned: PlannedPod, priority: number): Pod {
    const [object, context] = [objectOf(this.view, planned), this.view.context()];
    if (object) return { ...toMember(object, object.meta, 0, context), nodeName: undefined, terminating: false };
    const [namespace, name] = planned.pod.split("/");
    const blank = new Field({ metadata: { namespace, name }, spec: { containers: [{ name: "main" }] } });
    const meta = readMeta(blank, true, 0);
    const pod = toMember(podKind.read(blank, meta), meta, 0, context);
    const shape = { ...pod.shape, requests: new Map(Object.entries(planned.requests)) };
    return { ...pod, shape, priority, isLate: planned.uid === "" };
  }
}

function keyOfParty({ pods }: MovingParty): string {
  return keyOfPlanned(at(pods, 0));
}

function check({ pods, parties }: MovePlan): void {
  const moved = parties.flatMap((party) => party.pods);
  if (!pods.some(({ uid }) => uid !== "") || pods.length > MAX_SUBJECT_PODS)
    throw new InputError(`plan.pods: expected 1 to ${MAX_SUBJECT_PODS} pods, of which one has a uid`);
  if (moved.length > MAX_LIVE_MOVES || parties.some((party) => party.pods.length === 0))
    throw new InputError(`plan.parties: expected a pod in each, and at most ${MAX_LIVE_MOVES} in all`);
  const bad = [...pods, ...moved].find(({ pod, to }) => !/^[^/ ]+\/[^/ ]+$/.test(pod) || to === "");
  if (bad) throw new InputError(`plan: "${bad.pod}" needs a namespace, a name and a node to go to`);
}
