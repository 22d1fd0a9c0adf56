// Places the pods that a client submits. Workers plan; this thread alone commits, after checking what has changed since.
import { status } from "@grpc/grpc-js";
import type { Surroundings } from "../kernel/encode/rules.js";
import { Kernel } from "../kernel/instance.js";
import { Forecast } from "../state/forecast.js";
import { placeQueue } from "../scheduler/cycle.js";
import type { Solver } from "../kernel/pool.js";
import { type NodeRanking, rankNodes } from "../kernel/decode/rank.js";
import { Request, resourcesOf } from "../kernel/session.js";
import type { PlaceResult } from "../model/results.js";
import { namespaceKind } from "../formats/core/classes.js";
import type { Member, PodObject } from "../formats/core/pod.js";
import { toMember } from "../formats/members.js";
import { groupBy } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { gangWork, loneWork, type Work } from "../model/queue.js";
import { without } from "../model/surplus.js";
import { Warnings } from "../model/warnings.js";
import type { Cluster } from "../state/view.js";
import { Contention } from "./contention.js";
import { type Call, RpcError } from "./errors.js";
import { intake, type Submission } from "./intake.js";
import { livePopulation } from "./live-population.js";
import { keyOf } from "../state/occupants.js";
import type { Offer, Reservation, Reservations } from "./reservations.js";

const MAX_ATTEMPTS = 8;

export interface Terms {
  readonly ttlMs: number;
  /** Returns the leader's epoch, or throws if this replica may not reserve now. */
  readonly epoch: () => string;
}

export interface Planned extends PlaceResult {
  readonly reservations: Reservation[];
  readonly nominations?: ReadonlyMap<string, string>;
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
  private readonly contention: Contention;
  private readonly forecast = new Forecast();
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly cluster: Cluster,
    private readonly reservations: Reservations,
    private readonly solver: Solver,
  ) {
    this.contention = new Contention(cluster, this.nearby, (work) => this.requestFor([work], [], new Warnings()));
  }

  async rank(object: PodObject, nodes: readonly string[]): Promise<NodeRanking & { warnings: string[] }> {
    const warnings = new Warnings();
    const pod = toMember({ ...object, nodeName: undefined }, object.meta, 0, this.cluster.context(warnings));
    const ranking = await rankNodes(this.requestFor([loneWork(pod)], [], warnings), pod, nodes, this.solver);
    return { ...ranking, warnings: warnings.list() };
  }

  async dryRun(submission: Submission): Promise<Planned> {
    const { result, held, queue } = await this.plan(submission, []);
    return this.withRemedy({ ...result, reservations: held }, queue, { preempt: !!submission.preempt, commits: false });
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
            const committed = this.isStale(plan, overtaken) ? undefined : this.commit(plan, terms, unsure);
            // A node that was only avoided is no reason to evict, and neither is a pin.
            if (!committed || unsure.length + submission.pinned.size > 0) return committed;
            return this.withRemedy(committed, plan.queue, { preempt: !!submission.preempt, commits: true });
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
    const { queue, objects, foreseen, held, answered, annotate } = intake(
      submission,
      this.cluster,
      this.reservations,
      warnings,
    );
    const solver = queue.length <= 1 && !queue[0]?.gang ? this.nearby : this.solver;
    const made = await placeQueue(this.requestFor(queue, avoided, warnings), queue, solver);
    const isReal = ({ pod }: { pod: string }): boolean => !foreseen.has(pod);
    const result = {
      ...made,
      placements: [...answered.placements, ...made.placements.filter(isReal)],
      unplaced: [...answered.unplaced, ...annotate(made.unplaced.filter(isReal))],
    };
    const withoutForeseen = (work: Work): Work => {
      const ahead = new Set(work.pending.filter(({ id }) => foreseen.has(id)));
      return (work.gang && ahead.size > 0 && gangWork({ ...work.gang, root: without(work.gang.root, ahead) })) || work;
    };
    return { result, queue: queue.map(withoutForeseen), objects, held };
  }

  private requestFor(queue: readonly Work[], avoided: readonly string[], warnings: Warnings): Request {
    const { scenes, occupants, objects } = this.cluster;
    const barredNodes = this.barsFor(queue, avoided);
    const surroundings = {
      bound: occupants,
      repulsions: occupants.repulsions,
      barredNodes,
      gangs: [],
      namespaces: objects.all(namespaceKind),
    };
    const scene = scenes.sceneFor(resourcesOf(queue));
    this.forecast.update(scene, occupants, queue);
    return new Request(scene, queue, surroundings, livePopulation(this.cluster, queue), warnings);
  }

  private barsFor(queue: readonly Work[], avoided: readonly string[]): Surroundings["barredNodes"] {
    const { bars, holds } = this.cluster;
    if (bars.isEmpty && avoided.length + holds.all.length === 0) return undefined;
    const held = new Map<Pod, readonly string[]>();
    for (const work of queue) {
      const nodesFor = holds.barredFor(work);
      for (const pod of work.pending) held.set(pod, nodesFor(pod));
    }
    return (pod) => {
      const own = [...bars.nodesFor(pod), ...avoided];
      return own.length > 0 ? [...own, ...(held.get(pod) ?? [])] : (held.get(pod) ?? own);
    };
  }

  /** For the first work in the queue, if none of the queue was placed: its placements would be in the way. */
  private withRemedy(planned: Planned, queue: readonly Work[], terms: Parameters<Contention["remedy"]>[2]): Planned {
    const [work] = queue;
    const refused = new Map(planned.unplaced.map((pod) => [pod.pod, pod]));
    const refusal = work && refused.get(work.first.id);
    if (!refusal || queue.some(({ pending }) => pending.some(({ id }) => !refused.has(id)))) return planned;
    const remedy = this.contention.remedy(work, refusal, terms);
    if (!remedy) return planned;
    const { code, message } = remedy.refusal;
    const own = new Set(work.pending.map(({ id }) => id));
    const unplaced = planned.unplaced.map((pod) => (own.has(pod.pod) ? { ...pod, code, message } : pod));
    return { ...planned, unplaced, evictions: [...remedy.evictions], nominations: remedy.nominations };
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
    const scores = new Map<string | undefined, number | undefined>(
      result.gangs.map(({ gang, score }) => [gang, score]),
    );
    const placed = groupBy(result.placements, ({ pod }) => turns.get(pod)?.work);
    for (const [work, placements] of placed) {
      if (!work) continue;
      const seats = placements.flatMap((placement) => {
        const pod = turns.get(placement.pod)?.pod;
        const object = pod && objects.get(pod);
        return pod && object ? { pod, object, placement, score: scores.get(placement.gang) } : [];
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
    for (const [work] of placed) if (work) this.cluster.holds.end(this.cluster.holds.of(work));
    for (const reservation of held) this.reservations.renew(reservation);
    return { ...result, reservations: [...granted] };
  }
}
