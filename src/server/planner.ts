// Places the pods that a client submits. Workers plan; this thread alone commits, after checking what has changed since.
import { status } from "@grpc/grpc-js";
import { Kernel } from "../engine/kernel.js";
import { placeQueue } from "../engine/place.js";
import type { Solver } from "../engine/pool.js";
import { type NodeRanking, rankNodes } from "../engine/rank.js";
import { Request, resourcesOf } from "../engine/request.js";
import type { PlaceResult } from "../engine/results.js";
import { namespaceKind } from "../formats/core/classes.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import { toMember } from "../formats/members.js";
import { groupBy } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { loneWork, type Work } from "../model/queue.js";
import { Warnings } from "../model/warnings.js";
import type { Cluster } from "./cluster.js";
import { type Call, RpcError } from "./errors.js";
import { intake, type Submission } from "./intake.js";
import { keyOf } from "./occupants.js";
import type { Offer, Reservation, Reservations } from "./reservations.js";

const MAX_ATTEMPTS = 8;

export interface Terms {
  readonly ttlMs: number;
  /** Returns the leader's epoch, or throws if this replica may not reserve now. */
  readonly epoch: () => string;
}

export interface Planned extends PlaceResult {
  readonly reservations: Reservation[];
}

interface Plan {
  readonly result: PlaceResult;
  readonly queue: readonly Work[];
  readonly objects: ReadonlyMap<Pod, PodObject>;
  readonly held: Reservation[];
}

export class Planner {
  /** Called when a plan had to be made again. */
  onConflict: () => void = () => {};
  /** A pod on its own needs no search and at most one scan, which is less than a worker's round trip costs. */
  private readonly nearby = new Kernel();
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly cluster: Cluster,
    private readonly reservations: Reservations,
    private readonly solver: Solver,
  ) {}

  async rank(object: PodObject, nodes: readonly string[]): Promise<NodeRanking & { warnings: string[] }> {
    const warnings = new Warnings();
    const pod = toMember({ ...object, nodeName: undefined }, object.meta, 0, this.cluster.context(warnings));
    const ranking = await rankNodes(this.requestFor([loneWork(pod)], [], warnings), pod, nodes, this.solver);
    return { ...ranking, warnings: warnings.list() };
  }

  async dryRun(submission: Submission): Promise<Planned> {
    const { result, held } = await this.plan(submission, []);
    return { ...result, reservations: held };
  }

  /** Reservations take turns: two planned at once would both want the best node, and one would have to start again. */
  reserve(submit: () => Submission, terms: Terms, call: Call): Promise<Planned> {
    const turn = this.lastTurn.then(async () => {
      call.check();
      terms.epoch();
      const submission = submit();
      const unsure: string[] = [];
      for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        const planned = await this.cluster.scenes.whileWatching(
          () => this.plan(submission, unsure),
          (plan, overtaken) => {
            call.check();
            return this.isStale(plan, overtaken) ? undefined : this.commit(plan, terms, unsure);
          },
        );
        if (planned) return planned;
        this.onConflict();
      }
      throw new RpcError(status.ABORTED, "the nodes kept changing while the plan was made; try again");
    });
    this.lastTurn = turn.catch(() => {});
    return turn;
  }

  private async plan(submission: Submission, avoided: readonly string[]): Promise<Plan> {
    const warnings = new Warnings();
    const { queue, objects, held, answered, annotate } = intake(submission, this.cluster, this.reservations, warnings);
    const solver = queue.length <= 1 && !queue[0]?.gang ? this.nearby : this.solver;
    const made = await placeQueue(this.requestFor(queue, avoided, warnings), queue, solver);
    const result = {
      ...made,
      placements: [...answered.placements, ...made.placements],
      unplaced: [...answered.unplaced, ...annotate(made.unplaced)],
    };
    return { result, queue, objects, held };
  }

  private requestFor(queue: readonly Work[], avoided: readonly string[], warnings: Warnings): Request {
    const { scenes, occupants, objects, bars } = this.cluster;
    const barredNodes =
      bars.isEmpty && avoided.length === 0 ? undefined : (pod: Pod): string[] => [...bars.nodesFor(pod), ...avoided];
    const surroundings = {
      bound: occupants,
      repulsions: occupants.repulsions,
      barredNodes,
      gangs: [],
      namespaces: objects.all(namespaceKind),
    };
    return new Request(scenes.sceneFor(resourcesOf(queue)), queue, surroundings, warnings);
  }

  private isStale({ result, objects, held }: Plan, overtaken: ReadonlySet<string>): boolean {
    return (
      result.placements.some(({ node }) => overtaken.has(node)) ||
      [...objects.values()].some((object) => this.cluster.occupants.get(keyOf(object))) ||
      held.some(({ id }) => !this.reservations.get(id))
    );
  }

  /** A node whose kubelet is not sure to admit its pods is added to `unsure`, and nothing is committed. */
  private commit({ result, queue, objects, held }: Plan, terms: Terms, unsure: string[]): Planned | undefined {
    const epoch = terms.epoch();
    const turns = new Map(
      queue.flatMap((work) => work.pending.map((pod) => [pod.id, { work, pod: pod as Member }] as const)),
    );
    const [granted, taken] = [new Set(held), [] as Offer[][]];
    for (const [work, placements] of groupBy(result.placements, ({ pod }) => turns.get(pod)?.work)) {
      if (!work) continue;
      const seats = placements.flatMap((placement) => {
        const pod = turns.get(placement.pod)?.pod;
        const object = pod && objects.get(pod);
        return pod && object ? { pod, object, placement } : [];
      });
      const outcome = this.reservations.grant(epoch, seats, work.gang, terms.ttlMs);
      if (typeof outcome === "string") {
        this.reservations.takeBack(taken.flat());
        unsure.push(outcome);
        return undefined;
      }
      granted.add(outcome);
      taken.push(seats);
    }
    for (const reservation of held) this.reservations.renew(reservation);
    return { ...result, reservations: [...granted] };
  }
}
