// What each call does, apart from how it travels.
import { status } from "@grpc/grpc-js";
import { isLoadAware } from "../model/settings.js";
import { qualified } from "../formats/meta.js";
import * as v1 from "../generated/topofit/v1/service.js";
import { InputError } from "../model/errors.js";
import { MAX_LIVE_MOVES, type MoveAdvice, type MoveRequest } from "../model/move-plan.js";
import type { AnswerTo, Query } from "../queries/query.js";
import type { ResultOf } from "../queries/replica.js";
import { optionsOf, targetOf } from "../wire/scenario.js";
import {
  capacityToWire,
  defragToWire,
  drainToWire,
  explanationToWire,
  queuesToWire,
  resultToWire,
} from "../wire/results.js";
import { AllocationGuard } from "./allocation-guard.js";
import type { Terms } from "./commit.js";
import type { Decisions } from "./decisions.js";
import { type Call, RpcError } from "./errors.js";
import type { Feed } from "./feed.js";
import { Idempotency } from "./idempotency.js";
import type { Submission } from "./intake.js";
import type { Leadership } from "./leadership.js";
import type { Live } from "./live.js";
import type { Metrics } from "./metrics.js";
import { type Planned, Planner } from "./planner.js";
import { ReplicaFeed } from "./replica-feed.js";
import { addFiles, Mentions, readPod, readPods, textFilesOf } from "./requests.js";
import { type Reservation, Reservations, type Seat } from "./reservations.js";
import { findStranded } from "./stranded.js";
import { Undecided } from "./undecided.js";
import type { Workers } from "./workers.js";

const DEFAULT_TTL_MS = 30_000;
const DEFAULT_AVOID_MS = 60_000;
const MAX_TTL_MS = 3_600_000;
/** They run one at a time, each on a fork of the whole cluster. */
const MAX_WHOLE_CLUSTER_CALLS = 2;

export class Service {
  readonly reservations: Reservations;
  private readonly guard: AllocationGuard;
  private readonly planner: Planner;
  private readonly previews: ReplicaFeed;
  private readonly undecided: Undecided;
  private readonly answers = new Idempotency();
  private wholeClusterCalls = 0;

  constructor(
    readonly live: Live,
    private readonly feed: Feed,
    private readonly leadership: Leadership,
    workers: Workers,
    private readonly metrics: Metrics,
    private readonly decisions?: Decisions,
  ) {
    this.reservations = new Reservations(live);
    this.undecided = new Undecided(live.view);
    this.guard = new AllocationGuard(live, this.reservations);
    this.planner = new Planner(live, this.reservations, workers);
    this.previews = new ReplicaFeed(live.view, () => workers.startReplica());
    this.planner.onConflict = () => metrics.conflicts.inc();
    this.planner.onCommit = (plan, submission) => decisions?.placed(plan, submission);
  }

  /** A leader's promises end with its term. */
  forgetPromises(): void {
    this.reservations.clear();
    this.answers.clear();
    this.planner.deferred.clear();
    this.planner.turns.clear();
    this.live.moves.follow(undefined);
  }

  tick(): void {
    this.reservations.tick();
    if (this.feed.synced) {
      this.live.seats.settle();
      this.live.endOrphanedHolds();
    }
    this.answers.tick();
    this.undecided.tick();
    this.live.moves.tick();
    this.live.view.apply({ type: "tick" });
    for (const part of [this.planner.deferred, this.planner.turns, this.planner.replica, this.previews]) part.tick();
  }

  async close(): Promise<void> {
    await Promise.all([this.planner.replica.close(), this.previews.close()]);
  }

  rank({ pod, nodes }: v1.RankRequest): Promise<v1.RankResponse> {
    this.requireSynced();
    return this.planner.rank(readPod(pod, "pod"), nodes);
  }

  async place(request: v1.PlaceRequest, call: Call): Promise<v1.PlaceResponse> {
    this.requireSynced();
    if (request.ttlMs > MAX_TTL_MS) throw new InputError(`ttl_ms: the limit is ${MAX_TTL_MS}`);
    if (!request.reserve) return this.toWire(await this.planner.dryRun(submissionOf(request)));
    this.leadership.require();
    return this.answers.once("Place", request, [v1.PlaceRequest, v1.PlaceResponse], () => {
      const submission = submissionOf(request);
      if (this.leadership.inGrace && submission.pinned.size < submission.pods.length) {
        throw new RpcError(
          status.UNAVAILABLE,
          "a new leader first takes back the plans that clients hold; try again shortly",
        );
      }
      const ttlMs = request.ttlMs || DEFAULT_TTL_MS;
      return this.reserve(
        (terms) => this.planner.turns.take(submission, (own) => this.planner.reserve(() => own, terms, call)),
        ttlMs,
      );
    });
  }

  confirm(request: v1.ConfirmRequest): Promise<v1.ConfirmResponse> {
    this.leadership.require();
    return this.answers.once("Confirm", request, [v1.ConfirmRequest, v1.ConfirmResponse], () => {
      const reservation = this.reservationNamed(request.reservation);
      const seatOf = seatFinder(reservation);
      const named = request.pods.map((pod, index) => seatOf(pod, `pods[${index}]`));
      const seats = named.length > 0 ? named : [...reservation.seats.values()];
      const awaitsAllocations = request.withAllocations && !this.guard.areSettled(reservation, seats);
      this.reservations.confirm(reservation, awaitsAllocations ? [] : seats);
      return { awaitsAllocations };
    });
  }

  release(request: v1.ReleaseRequest): Promise<v1.ReleaseResponse> {
    this.leadership.require();
    return this.answers.once("Release", request, [v1.ReleaseRequest, v1.ReleaseResponse], () => {
      if (request.reservation === "") throw new InputError("reservation: expected an id");
      const reservation = this.reservations.get(request.reservation);
      if (!reservation) return {};
      this.reservations.unconfirm(reservation, request.unbound);
      this.reservations.release(reservation);
      return {};
    });
  }

  veto(request: v1.VetoRequest, call: Call): Promise<v1.VetoResponse> {
    this.requireSynced();
    this.leadership.require();
    if (request.avoidMs > MAX_TTL_MS) throw new InputError(`avoid_ms: the limit is ${MAX_TTL_MS}`);
    return this.answers.once("Veto", request, [v1.VetoRequest, v1.VetoResponse], async () => {
      // Within its turn, so that no other request takes the room between the release and the new plan.
      const resubmit = (): Submission => {
        const reservation = this.reservationNamed(request.reservation);
        const { pod, placement, state } = seatFinder(reservation)(request.pod, "pod");
        if (state === "bound" || (state === "confirmed" && !request.unbound.includes(pod.id)))
          throw new RpcError(status.FAILED_PRECONDITION, `pod: ${pod.id} is bound already`);
        this.reservations.unconfirm(reservation, request.unbound);
        const nodes = request.nodes.length > 0 ? request.nodes : [placement.node];
        const untilMs = this.live.now() + (request.avoidMs || DEFAULT_AVOID_MS);
        this.live.view.apply({ type: "veto", pod, nodes, reason: request.reason, untilMs });
        return { pods: this.reservations.release(reservation).map(({ object }) => object), pinned: new Map() };
      };
      const { ttlMs } = this.reservationNamed(request.reservation);
      return { plan: await this.reserve((terms) => this.planner.reserve(resubmit, terms, call), ttlMs) };
    });
  }

  checkGang({ pod }: v1.CheckGangRequest): v1.CheckGangResponse {
    this.requireSynced();
    return findStranded(readPod(pod, "pod"), this.live, this.undecided);
  }

  /** Only the holds are made here. The search and the rehearsals run on the previews' replica. */
  async advanceMoves(request: MoveRequest): Promise<MoveAdvice> {
    this.requireSynced();
    this.leadership.require();
    const [{ moves, seats, ledger }, { plan, waiting, maxMoves }] = [this.live, request];
    if (maxMoves > MAX_LIVE_MOVES) throw new InputError(`max_moves: the limit is ${MAX_LIVE_MOVES}`);
    if (request.maxInFlight === 0) throw new InputError("max_in_flight: expected at least 1");
    moves.follow(plan);
    if (!plan && waiting.length === 0) return { verdict: "none", message: "", plan, fruitless: [] };
    seats.settle();
    const advice = await this.previews.use("moves", (run) => run({ type: "moves", request }));
    // The room that a pod has left in a zone is offered only once a report shows it.
    const nodes = plan ? [plan, ...plan.parties].flatMap(({ pods }) => pods.map(({ to }) => to)) : [];
    const isLagging = advice.verdict === "stuck" && nodes.some((node) => ledger.awaitsDepartures(node));
    return isLagging ? { ...advice, verdict: "wait" } : advice;
  }

  standing(): v1.Standing {
    const epoch = this.feed.synced ? this.leadership.epoch : undefined;
    const { queues, holds, settings } = this.live.view;
    return {
      epoch: epoch ?? "",
      alignedResources: this.live.alignedResources.list(),
      quotaNamespaces: queues.namespaces(),
      queueKeys: queues.keys(),
      contestedResources: holds.contestedResources(),
      scoresByLoad: isLoadAware(settings),
    };
  }

  async preview({ scenario, preempt }: v1.PreviewRequest): Promise<v1.PreviewResponse> {
    return resultToWire(await this.onWholeCluster(scenario, { type: "place", preempt }));
  }

  async explain({ name, scenario, preempt }: v1.ExplainRequest): Promise<v1.ExplainResponse> {
    if (name === "") throw new InputError("name: expected namespace/name");
    return explanationToWire(await this.onWholeCluster(scenario, { type: "explain", name: qualified(name), preempt }));
  }

  async capacity({ scenario, maxCopies, by }: v1.CapacityRequest): Promise<v1.CapacityResponse> {
    return capacityToWire(await this.onWholeCluster(scenario, { type: "capacity", maxCopies, by }));
  }

  async defrag({ scenario, maxMoves, free }: v1.DefragRequest): Promise<v1.DefragResponse> {
    return defragToWire(await this.onWholeCluster(scenario, { type: "defrag", maxMoves, free }));
  }

  async drain({ scenario, nodes, cheapest }: v1.DrainRequest): Promise<v1.DrainResponse> {
    return drainToWire(await this.onWholeCluster(scenario, { type: "drain", nodes: nodes.map(targetOf), cheapest }));
  }

  async queue({ scenario }: v1.QueueRequest): Promise<v1.QueueResponse> {
    return queuesToWire(await this.onWholeCluster(scenario, { type: "queue" }));
  }

  /** For the metrics and the live map, on the previews' replica, which no placement waits for. */
  async look<J extends { readonly type: "overview" } | { readonly type: "map" }>(job: J): Promise<ResultOf<J>> {
    this.requireSynced();
    return this.previews.use(job.type, (run) => run(job));
  }

  push(request: v1.PushRequest): Promise<v1.PushResponse> {
    if (this.feed.followsApiServer)
      throw new RpcError(status.FAILED_PRECONDITION, "this service follows an API server; change the objects there");
    return this.answers.once("Push", request, [v1.PushRequest, v1.PushResponse], async () => {
      const deletions = new Mentions(undefined, this.live.view.settings.kinds);
      await addFiles(deletions, request.deletions, "deletions");
      return {
        warnings: await this.feed.push((inventory) => addFiles(inventory, request.files, "files"), deletions.mentioned),
      };
    });
  }

  status(): v1.StatusResponse {
    const { epoch } = this.leadership;
    return {
      synced: this.feed.synced,
      leader: epoch !== undefined,
      epoch: epoch ?? "",
      kinds: this.feed.status(),
      reservations: this.reservations.open.map((reservation) => this.reservations.describe(reservation)),
      unsettledPods: this.live.ledger.unsettledPods,
    };
  }

  private async reserve(plan: (terms: Terms) => Promise<Planned>, ttlMs: number): Promise<v1.PlaceResponse> {
    const first = this.leadership.require();
    const epoch = (): string => {
      this.requireSynced();
      if (this.leadership.require() !== first)
        throw new RpcError(status.UNAVAILABLE, "the leader changed during the call");
      return first;
    };
    const planned = await plan({ ttlMs, epoch });
    this.undecided.record(planned);
    this.metrics.pods.inc({ outcome: "placed" }, planned.placements.length);
    for (const { code } of planned.unplaced) this.metrics.pods.inc({ outcome: code });
    this.decisions?.answered(planned);
    return this.toWire(planned);
  }

  private toWire(planned: Planned): v1.PlaceResponse {
    return {
      ...resultToWire(planned),
      nominations: Object.fromEntries(planned.nominations ?? []),
      reservations: planned.reservations.map((reservation) => this.reservations.describe(reservation)),
    };
  }

  private async onWholeCluster<Q extends Query>(scenario: v1.Scenario | undefined, asked: Q): Promise<AnswerTo<Q>> {
    this.requireSynced();
    if (this.wholeClusterCalls >= MAX_WHOLE_CLUSTER_CALLS)
      throw new RpcError(status.RESOURCE_EXHAUSTED, "too many previews at once; try again");
    this.live.seats.settle();
    this.wholeClusterCalls++;
    try {
      const { removeNodes, addNodes, ...given } = scenario ? optionsOf(scenario) : {};
      const job = {
        type: "preview",
        query: { ...asked, removeNodes, addNodes } as Query,
        settings: { ...this.live.view.settings, ...given, loadReport: undefined },
        files: textFilesOf(scenario?.files ?? [], "scenario.files"),
        objectsSeen: this.feed.objectsSeen,
      } as const;
      return (await this.previews.use("", (run) => run(job))) as AnswerTo<Q>;
    } finally {
      this.wholeClusterCalls--;
    }
  }

  private reservationNamed(id: string): Reservation {
    const reservation = this.reservations.get(id);
    if (!reservation) throw new RpcError(status.NOT_FOUND, `reservation: "${id}" has ended, or is another leader's`);
    return reservation;
  }

  private requireSynced(): void {
    if (!this.feed.synced) throw new RpcError(status.UNAVAILABLE, "the caches are not in step with the API server");
  }
}

function submissionOf(request: v1.PlaceRequest): Submission {
  const pods = readPods(request.pods);
  const pinned = new Map(Object.entries(request.pinned));
  const ids = new Set(pinned.size > 0 ? pods.map(({ meta }) => meta.id) : []);
  for (const id of pinned.keys()) if (!ids.has(id)) throw new InputError(`pinned: ${id} is not among the pods`);
  return {
    pods,
    pinned,
    preempt: request.preempt,
    mayDefer: request.mayDefer,
    siblingsExcept: request.withSiblings ? new Map(Object.entries(request.withheld)) : undefined,
  };
}

function seatFinder({ id, seats }: Reservation): (pod: string, field: string) => Seat {
  const byPod = new Map([...seats.values()].map((seat) => [seat.pod.id, seat]));
  return (pod, field) => {
    const seat = byPod.get(pod);
    if (!seat) throw new InputError(`${field}: "${pod}" is not in reservation ${id}`);
    return seat;
  };
}
