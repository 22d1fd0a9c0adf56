// What each call does, apart from how it travels.
import { status } from "@grpc/grpc-js";
import { capacity } from "../queries/capacity.js";
import { explain } from "../queries/explain.js";
import { placeQueue } from "../scheduler/cycle.js";
import type { Solver } from "../kernel/pool.js";
import { Request } from "../kernel/session.js";
import { isLoadAware, type Settings } from "../model/settings.js";
import { qualified } from "../formats/meta.js";
import { quotasIn } from "../formats/sharing/elastic-quota.js";
import * as v1 from "../generated/topofit/v1/service.js";
import { InputError } from "../model/errors.js";
import { queueOf } from "../model/queue.js";
import type { Snapshot } from "../model/snapshot.js";
import { capacityToWire, explanationToWire, resultToWire } from "../wire/results.js";
import type { Cluster } from "../state/view.js";
import { snapshotFor } from "./dry-runs.js";
import { type Call, RpcError } from "./errors.js";
import type { Feed } from "./feed.js";
import { Idempotency } from "./idempotency.js";
import type { Submission } from "./intake.js";
import type { Leadership } from "./leadership.js";
import type { Metrics } from "./metrics.js";
import { type Planned, Planner } from "./planner.js";
import { addFiles, Mentions, readPod, readPods } from "./requests.js";
import { type Reservation, Reservations, type Seat } from "./reservations.js";
import { findStranded } from "./stranded.js";

const DEFAULT_TTL_MS = 30_000;
const DEFAULT_AVOID_MS = 60_000;
const MAX_TTL_MS = 3_600_000;
/** Each copies the whole cluster. */
const MAX_WHOLE_CLUSTER_CALLS = 2;

export class Service {
  readonly reservations: Reservations;
  private readonly planner: Planner;
  private readonly answers = new Idempotency();
  private wholeClusterCalls = 0;

  constructor(
    readonly cluster: Cluster,
    private readonly feed: Feed,
    private readonly leadership: Leadership,
    private readonly solver: Solver,
    private readonly metrics: Metrics,
  ) {
    this.reservations = new Reservations(cluster);
    this.planner = new Planner(cluster, this.reservations, solver);
    this.planner.onConflict = () => metrics.conflicts.inc();
  }

  /** A leader's promises end with its term. */
  forgetPromises(): void {
    this.reservations.clear();
    this.answers.clear();
  }

  tick(): void {
    this.reservations.tick();
    this.answers.tick();
    this.cluster.tick();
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
      return this.reserve(() => submission, request.ttlMs || DEFAULT_TTL_MS, call);
    });
  }

  confirm(request: v1.ConfirmRequest): Promise<v1.ConfirmResponse> {
    this.leadership.require();
    return this.answers.once("Confirm", request, [v1.ConfirmRequest, v1.ConfirmResponse], () => {
      const reservation = this.reservationNamed(request.reservation);
      const seatOf = seatFinder(reservation);
      const seats = request.pods.map((pod, index) => seatOf(pod, `pods[${index}]`));
      this.reservations.confirm(reservation, seats.length > 0 ? seats : [...reservation.seats.values()]);
      return {};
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
        this.cluster.bars.veto(pod, nodes, request.reason, this.cluster.now() + (request.avoidMs || DEFAULT_AVOID_MS));
        return { pods: this.reservations.release(reservation).map(({ object }) => object), pinned: new Map() };
      };
      return { plan: await this.reserve(resubmit, this.reservationNamed(request.reservation).ttlMs, call) };
    });
  }

  checkGang({ pod }: v1.CheckGangRequest): v1.CheckGangResponse {
    this.requireSynced();
    return findStranded(readPod(pod, "pod"), this.cluster);
  }

  standing(): v1.Standing {
    const epoch = this.feed.synced ? this.leadership.epoch : undefined;
    const { alignedResources, objects, holds, settings } = this.cluster;
    return {
      epoch: epoch ?? "",
      alignedResources: alignedResources.list(),
      quotaNamespaces: [...quotasIn(objects).keys()],
      contestedResources: holds.contestedResources(),
      scoresByLoad: isLoadAware(settings),
    };
  }

  preview({ scenario, preempt }: v1.PreviewRequest): Promise<v1.PreviewResponse> {
    return this.onWholeCluster(scenario, async (snapshot, settings) => {
      const queue = queueOf(snapshot);
      return resultToWire(await placeQueue(Request.on(snapshot, queue, settings), queue, this.solver, { preempt }));
    });
  }

  explain({ name, scenario }: v1.ExplainRequest): Promise<v1.ExplainResponse> {
    if (name === "") throw new InputError("name: expected namespace/name");
    return this.onWholeCluster(scenario, async (snapshot, settings) =>
      explanationToWire(await explain(snapshot, qualified(name), settings, this.solver)),
    );
  }

  capacity({ scenario, maxCopies }: v1.CapacityRequest): Promise<v1.CapacityResponse> {
    return this.onWholeCluster(scenario, async (snapshot, settings) =>
      capacityToWire(await capacity(snapshot, { ...settings, maxCopies }, this.solver)),
    );
  }

  push(request: v1.PushRequest): Promise<v1.PushResponse> {
    if (this.feed.followsApiServer)
      throw new RpcError(status.FAILED_PRECONDITION, "this service follows an API server; change the objects there");
    return this.answers.once("Push", request, [v1.PushRequest, v1.PushResponse], async () => {
      const deletions = new Mentions();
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
      unsettledPods: this.cluster.ledger.unsettledPods,
    };
  }

  private async reserve(submit: () => Submission, ttlMs: number, call: Call): Promise<v1.PlaceResponse> {
    const first = this.leadership.require();
    const epoch = (): string => {
      this.requireSynced();
      if (this.leadership.require() !== first)
        throw new RpcError(status.UNAVAILABLE, "the leader changed during the call");
      return first;
    };
    const planned = await this.planner.reserve(submit, { ttlMs, epoch }, call);
    this.metrics.pods.inc({ outcome: "placed" }, planned.placements.length);
    for (const { code } of planned.unplaced) this.metrics.pods.inc({ outcome: code });
    return this.toWire(planned);
  }

  private toWire(planned: Planned): v1.PlaceResponse {
    return {
      ...resultToWire(planned),
      nominations: Object.fromEntries(planned.nominations ?? []),
      reservations: planned.reservations.map((reservation) => this.reservations.describe(reservation)),
    };
  }

  private async onWholeCluster<T>(
    scenario: v1.Scenario | undefined,
    answer: (snapshot: Snapshot, settings: Settings) => Promise<T>,
  ): Promise<T> {
    this.requireSynced();
    if (this.wholeClusterCalls >= MAX_WHOLE_CLUSTER_CALLS)
      throw new RpcError(status.RESOURCE_EXHAUSTED, "too many previews at once; try again");
    this.wholeClusterCalls++;
    try {
      const { snapshot, settings } = await snapshotFor(
        scenario,
        this.cluster,
        this.reservations,
        this.feed.objectsSeen,
      );
      return await answer(snapshot, settings);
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
