// A stand-in for the scheduler plugin, which cannot run on a simulated clock. It makes the plugin's calls in the
// plugin's order, from a pod cache that lags, so that the histories try the service's half of that protocol.
import { status } from "@grpc/grpc-js";
import { timestamp } from "../../dist/kube/objects.js";
import { placing } from "../support/service.js";

const [TIMEOUT_MS, POLL_MS, RETRY_MS] = [10_000, 200, 30_000];
const waits = (pod) => pod !== undefined && !pod.spec.nodeName;

export class Plugin {
  pods = new Map();
  /** By gang: `{ id, seats, epoch, deadlineMs, member, bound, isConfirmed, leftOut }`. */
  plans = new Map();
  /** By gang: `{ member, dueMs, isCertain }`. */
  partial = new Map();
  /** By a refused pod's UID, when it is tried again without news. */
  refused = new Map();
  lost = new Set();
  news = 0;
  vetoes = 0;

  constructor(network, fail) {
    Object.assign(this, { network, time: network.time, api: network.api, link: network.connect() });
    this.link.onNews = ({ lostReservations }) => {
      for (const id of lostReservations) this.lost.add(id);
      this.refused.clear();
      this.news++;
    };
    this.endWatch = this.api.watch("Pod", (id, pod) => (pod ? this.pods.set(id, pod) : this.pods.delete(id)));
    this.run().catch(fail);
  }

  stop() {
    this.endWatch();
    this.network.links.delete(this.link);
  }

  async run() {
    for (let epoch; this.network.links.has(this.link); await new Promise((wake) => this.time.after(POLL_MS, wake))) {
      if (!this.link.epoch) continue;
      if (epoch !== (epoch = this.link.epoch)) for (const entry of this.partial.values()) this.postpone(entry);
      for (const [gang, plan] of [...this.plans]) await this.attempt(() => this.advance(gang, plan));
      const pod = this.nextPod();
      if (pod) await this.attempt(() => this.place(pod));
      for (const [gang, entry] of [...this.partial]) await this.attempt(() => this.check(gang, entry));
    }
  }

  /** A call that failed is made again in the next round. */
  attempt(step) {
    return step().catch((error) => (error.code === undefined ? Promise.reject(error) : undefined));
  }

  call(method, request) {
    return this.link.call(method, { requestId: placing([]).requestId, ...request });
  }

  podOf({ pod, uid }) {
    return this.pods.get(pod)?.metadata.uid === uid ? this.pods.get(pod) : undefined;
  }

  nextPod() {
    const seated = new Set([...this.plans.values()].flatMap(({ seats }) => seats.map(({ uid }) => uid)));
    const isDue = ({ metadata: { uid } }) => !seated.has(uid) && this.time.now() >= (this.refused.get(uid) ?? 0);
    const due = [...this.pods.values()].filter((pod) => waits(pod) && isDue(pod));
    return due.length > 0 ? this.time.pick(due) : undefined;
  }

  async place(member) {
    const { news } = this;
    const answer = await this.call("place", placing(member, { withSiblings: true, preempt: true, ttlMs: 70_000 }));
    for (const pod of news === this.news ? [member, ...answer.unplaced.map(({ pod }) => this.pods.get(pod))] : [])
      if (pod) this.refused.set(pod.metadata.uid, this.time.now() + RETRY_MS);
    this.record(answer, { member });
    for (const [id, nominatedNodeName] of Object.entries(answer.nominations))
      this.write(this.pods.get(id), { status: { nominatedNodeName } });
    for (const victim of answer.evictions) this.evict(victim, "PreemptionByScheduler");
  }

  record({ reservations, unplaced = [], gangs = [] }, before) {
    for (const { id, gang = id, seats } of reservations) {
      const leftOut = unplaced.some((pod) => pod.gang === gang);
      const fresh = { deadlineMs: this.time.now() + TIMEOUT_MS, bound: new Set(), leftOut, ...this.plans.get(gang) };
      this.plans.set(gang, { ...fresh, ...before, id, seats, epoch: this.link.epoch, isConfirmed: false });
    }
    for (const { gang, running, placed } of gangs) if (running > 0 && placed === 0) this.suspect(gang, before, false);
  }

  async advance(gang, plan) {
    const { id: reservation, bound } = plan;
    for (const seat of plan.seats) if (this.podOf(seat)?.spec.nodeName) bound.add(seat.uid);
    const seats = plan.seats.filter(({ uid }) => !bound.has(uid));
    const unbound = seats.map(({ pod }) => pod);
    const revise = async (call) => {
      this.plans.delete(gang);
      this.suspect(gang, plan, bound.size > 0);
      this.refused.clear();
      this.record({ reservations: [], ...(await call()) }, plan);
    };
    const release = () => revise(() => this.call("release", { reservation, unbound }));
    if (seats.length === 0) {
      for (const map of [this.plans, this.partial]) map.delete(gang);
      return plan.leftOut && this.suspect(gang, plan, true);
    }
    if (plan.epoch !== this.link.epoch) {
      const pods = seats.flatMap((seat) => this.podOf(seat) ?? []);
      const pinned = Object.fromEntries(seats.flatMap((seat) => (this.podOf(seat) ? [[seat.pod, seat.node]] : [])));
      const reassert = async () => ({
        reservations: (await this.call("place", placing(pods, { pinned }))).reservations,
      });
      return revise(pods.length > 0 ? reassert : () => {});
    }
    if (this.lost.delete(reservation) || this.time.now() > plan.deadlineMs) return release();
    if (!seats.every((seat) => this.podOf(seat))) return;
    const cordoned = seats.find(({ node }) => this.api.find("Node", node).spec?.unschedulable);
    if (cordoned || (this.time.isRough && this.time.rarely(8))) {
      this.vetoes++;
      const { pod } = cordoned ?? this.time.pick(seats);
      const request = { reservation, pod, nodes: [], avoidMs: 1000, reason: "refused", unbound };
      const releasing = () => this.call("release", { reservation, unbound });
      return revise(() => this.call("veto", request).then(({ plan }) => plan, releasing));
    }
    if (!plan.isConfirmed) {
      const error = await this.call("confirm", { reservation, pods: unbound }).then(
        () => {},
        (failure) => failure,
      );
      if ([status.NOT_FOUND, status.INVALID_ARGUMENT].includes(error?.code)) return release();
      if (error) throw error;
      plan.isConfirmed = true;
    }
    const hasArrived = (id) => !this.pods.has(id) || this.pods.get(id).status.startTime !== undefined;
    // A few at a time, so that a crash can part them.
    for (const seat of seats.filter(({ bindAfter }) => bindAfter.every(hasArrived)).slice(0, 3))
      if (this.write(this.podOf(seat), { metadata: { annotations: seat.annotations }, spec: { nodeName: seat.node } }))
        bound.add(seat.uid);
  }

  suspect(gang, { member }, isCertain) {
    const known = this.partial.get(gang) ?? { member, dueMs: this.time.now() + TIMEOUT_MS, atMs: this.time.now() };
    this.partial.set(gang, { ...known, isCertain: isCertain || known.isCertain });
  }

  postpone(entry) {
    Object.assign(entry, { dueMs: this.time.now() + TIMEOUT_MS, isExtended: false });
  }

  async check(gang, entry) {
    if (this.time.now() < entry.atMs + 1000) return;
    entry.atMs = this.time.now();
    const { stranded, interrupted, undecided } = await this.call("checkGang", { pod: JSON.stringify(entry.member) });
    if (undecided) return this.postpone(entry);
    if (stranded.length === 0 || !(entry.isCertain || interrupted)) return this.partial.delete(gang);
    if (this.time.now() < entry.dueMs) return;
    const plan = this.plans.get(gang);
    if (plan && !entry.isExtended) return Object.assign(entry, { dueMs: plan.deadlineMs, isExtended: true });
    for (const member of stranded) this.evict(member, "GangPartlyBound");
    this.postpone(Object.assign(entry, { isCertain: true }));
  }

  /** The operator does the rest, as with `operatorEvicts`. */
  evict(victim, reason) {
    const pod = this.podOf(victim);
    if (!pod || pod.status.conditions?.some(({ type }) => type === "DisruptionTarget")) return;
    const condition = { type: "DisruptionTarget", status: "True", reason, message: "topofit-scheduler: evicted" };
    const conditions = [
      ...(pod.status.conditions ?? []),
      { ...condition, lastTransitionTime: timestamp(this.time.now()) },
    ];
    this.write(pod, { status: { conditions } });
  }

  /** False if the pod has gone or is bound already, or the scheduler has been killed. */
  write(pod, change) {
    const stored = pod && this.api.list("Pod").find(({ metadata }) => metadata.uid === pod.metadata.uid);
    if (!stored || !this.network.links.has(this.link) || (change.spec && !waits(stored))) return false;
    return !!this.api.patch(stored, change);
  }
}
