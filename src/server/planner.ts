// Places the pods that a client submits. Workers plan; this thread alone commits, after checking what has changed since.
import { status } from "@grpc/grpc-js";
import { type Member, podKind, type PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { toMember } from "../formats/members.js";
import { Kernel } from "../kernel/instance.js";
import type { NodeRanking } from "../kernel/session.js";
import { InputError } from "../model/errors.js";
import { loneWork, nameOf, type Work } from "../model/queue.js";
import type { PlaceResult } from "../model/results.js";
import { Warnings } from "../model/warnings.js";
import { Cycle } from "../scheduler/cycle.js";
import { addTurn, emptyResult } from "../scheduler/turn.js";
import { hasPlannedClaim } from "./allocations.js";
import { commit, isStale, type Plan, planOf, type Terms } from "./commit.js";
import { Contention } from "./contention.js";
import { Deferred, stillSearching } from "./deferred.js";
import { type Call, RpcError } from "./errors.js";
import { FairQueue } from "./fair-queue.js";
import { type Intake, intake, type Submission } from "./intake.js";
import type { Live } from "./live.js";
import { type Meanwhile, whileWatching } from "./meanwhile.js";
import { ReplicaFeed } from "./replica-feed.js";
import type { Reservation, Reservations } from "./reservations.js";
import { Turns } from "./turns.js";
import { runInStages } from "./stages.js";
import type { Workers } from "./workers.js";

const MAX_ATTEMPTS = 8;
/** A search that needs more, some ten milliseconds' worth, is begun again where it holds up nobody. */
const [SHORT_STEPS, SHORT_STEPS_PER_POD] = [20_000, 50];
const PATIENT: Call = { check() {} };

export interface Planned extends PlaceResult {
  readonly reservations: Reservation[];
  readonly nominations?: ReadonlyMap<string, string>;
}

interface Committed {
  readonly planned: Planned;
  readonly queue: readonly Work[];
  /** A node was avoided, or the work is tied by a pin or an abandoned allocation. */
  readonly isNarrowed: boolean;
}

export class Planner {
  /** Called when a plan had to be made again. */
  onConflict: () => void = () => {};
  onCommit: (plan: Plan, submission: Submission) => void = () => {};
  readonly replica: ReplicaFeed;
  readonly deferred: Deferred<Planned>;
  readonly turns: Turns;
  /** A pod on its own needs no search and at most one scan, which is less than a worker's round trip costs. */
  private readonly nearby = new Kernel();
  private readonly contention: Contention;
  private readonly longSearches = new FairQueue();
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly live: Live,
    private readonly reservations: Reservations,
    private readonly workers: Workers,
  ) {
    this.replica = new ReplicaFeed(live.view, () => workers.startReplica());
    this.deferred = new Deferred(live.view, live.news);
    this.turns = new Turns(live, this.replica, (submission) => this.intake(submission));
    this.contention = new Contention(live, this.replica);
  }

  async rank(object: PodObject, nodes: readonly string[]): Promise<NodeRanking & { warnings: string[] }> {
    const [{ view }, warnings] = [this.live, new Warnings()];
    this.live.seats.settle();
    const pod = toMember({ ...object, nodeName: undefined }, object.meta, 0, view.context(warnings));
    if (pod.shape.fault !== undefined) throw new InputError(`pod ${pod.id} ${pod.shape.fault}`);
    const ranking = await new Cycle(view, [loneWork(pod)], { warnings }).rank(pod, nodes, this.workers.short);
    return { ...ranking, warnings: warnings.list() };
  }

  async dryRun(submission: Submission): Promise<Planned> {
    const taken = this.intake(submission);
    const plan =
      (await this.planShort(taken, [])) ??
      (await this.longSearches.run(tenantOf(submission), () => this.planLong(this.intake(submission), [])));
    const planned = { ...plan.result, reservations: plan.intake.held };
    return this.contention.withRemedy(planned, plan.intake.queue, {
      preempt: !!submission.preempt,
      commits: false,
    });
  }

  async reserve(submit: () => Submission, terms: Terms, call: Call): Promise<Planned> {
    const { submission, taken, gang, known, committed } = await this.inTurn(async () => {
      call.check();
      terms.epoch();
      const submission = submit();
      const taken = this.intake(submission);
      const gang = submission.mayDefer ? deferrable(taken) : undefined;
      const known = gang && this.deferred.find(gang.work);
      const committed = known ? undefined : await this.planAndCommit(submission, terms, call, taken);
      return { submission, taken, gang, known, committed };
    });
    const finish = async (caller: Call): Promise<Planned> => {
      const { planned, queue, isNarrowed } = committed ?? (await this.searchLong(submission, terms, caller));
      return this.contention.withRemedy(planned, queue, { preempt: !!submission.preempt, commits: true, isNarrowed });
    };
    if (!gang || committed?.planned.placements.length) return finish(call);
    const tenant = tenantOf(submission);
    const isPatient = !this.longSearches.has(tenant) && !this.replica.queue.has(tenant);
    const outcome = await (known ?? this.deferred.wait(gang.work, gang.names, finish(PATIENT), isPatient));
    if (outcome !== "searching") return outcome;
    return { ...taken.complete({ ...emptyResult(), unplaced: stillSearching(gang.work) }), reservations: [] };
  }

  /** Reservations take turns: two planned at once would both want the best node, and one would have to start again. */
  private inTurn<T>(task: () => Promise<T>): Promise<T> {
    const turn = this.lastTurn.then(task);
    this.lastTurn = turn.catch(() => {});
    return turn;
  }

  /** Given a first intake, it tries only what is short, and returns undefined if that is not enough. */
  private async planAndCommit(
    submission: Submission,
    terms: Terms,
    call: Call,
    short?: Intake,
  ): Promise<Committed | undefined> {
    const unsure = [...(submission.avoided ?? [])];
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const taken = (attempt === 0 && short) || this.intake(submission);
      const outcome = await whileWatching(
        this.live.view,
        () => (short ? this.planShort(taken, unsure) : this.planLong(taken, unsure, true)),
        (plan, meanwhile) => (plan ? this.commit(plan, meanwhile, submission, { terms, call, unsure }) : "long"),
      );
      if (outcome) return outcome === "long" ? undefined : outcome;
      this.onConflict();
    }
    throw new RpcError(status.ABORTED, "the nodes kept changing while the plan was made; try again");
  }

  /** Searches while others reserve. Only a plan that they have overtaken is made again while they wait. */
  private async searchLong(submission: Submission, terms: Terms, call: Call): Promise<Committed> {
    const { view } = this.live;
    const known = submission.pods.filter(({ meta }) => view.objects.all(podKind).has(meta.id));
    const wanted: Call = {
      check() {
        call.check();
        if (known.some(({ meta }) => !view.objects.all(podKind).has(meta.id)))
          throw new RpcError(status.ABORTED, "a pod was deleted during the search");
      },
    };
    return this.longSearches.run(tenantOf(submission), async () => {
      wanted.check();
      const committed = await whileWatching(
        view,
        async () => {
          const plan = await this.planLong(this.intake(submission), submission.avoided ?? []);
          if (plan.result.placements.length === 0) return { plan, endTurn: (): void => {} };
          return {
            plan,
            endTurn: await new Promise<() => void>((begin) => void this.inTurn(() => new Promise<void>(begin))),
          };
        },
        ({ plan, endTurn }, meanwhile) => {
          endTurn();
          if (plan.result.placements.length > 0 && this.isOvertakenFromAfar(plan, meanwhile)) return undefined;
          return this.commit(plan, meanwhile, submission, {
            terms,
            call: wanted,
            unsure: [...(submission.avoided ?? [])],
          });
        },
      );
      const again =
        committed ?? (this.onConflict(), await this.inTurn(() => this.planAndCommit(submission, terms, wanted)));
      if (!again) throw new RangeError("a search without a limit has reached one");
      return again;
    });
  }

  /** Quotas, holds and rules about other pods let a reservation on any node spoil a plan. */
  private isOvertakenFromAfar({ intake }: Plan, { taken, holdsChanged }: Meanwhile): boolean {
    return (taken.size > 0 || holdsChanged) && new Cycle(this.live.view, intake.queue).dependsOnOthers;
  }

  private intake(submission: Submission): Intake {
    this.live.seats.settle();
    return intake(submission, this.live, this.reservations);
  }

  private async planShort(taken: Intake, avoided: readonly string[]): Promise<Plan | undefined> {
    const { warnings } = taken;
    const made = await runInStages(taken, this.live.view.holds, async (queue) => {
      const isLone = queue.length <= 1 && !queue[0]?.gang;
      const pods = queue.reduce((sum, { pending }) => sum + pending.length, 0);
      const stepLimit = isLone ? undefined : SHORT_STEPS + SHORT_STEPS_PER_POD * pods;
      const [cycle, made] = [new Cycle(this.live.view, queue, { warnings, avoided, stepLimit }), emptyResult()];
      const solver = isLone ? this.nearby : this.workers.short;
      return cycle.isOneCall && (await cycle.run(solver, (turn) => addTurn(made, turn))) ? made : undefined;
    });
    return made && planOf(taken, made);
  }

  /** While others wait for its turn to end, a plan takes the threads that are free rather than queue for the long one. */
  private async planLong(taken: Intake, avoided: readonly string[], isInTurn = false): Promise<Plan> {
    const { warnings } = taken;
    const made = await runInStages(taken, this.live.view.holds, async (queue) => {
      const [cycle, made] = [new Cycle(this.live.view, queue, { warnings, avoided }), emptyResult()];
      if (!cycle.isOneCall)
        return this.replica.use(queue[0]?.first.namespace ?? "", (run) => run({ type: "turns", queue, avoided }));
      await cycle.run(isInTurn ? this.workers.short : this.workers.long, (turn) => addTurn(made, turn));
      return made;
    });
    return planOf(taken, made ?? emptyResult());
  }

  private commit(
    plan: Plan,
    { touched }: Meanwhile,
    submission: Submission,
    { terms, call, unsure }: { terms: Terms; call: Call; unsure: string[] },
  ): Committed | undefined {
    call.check();
    const { live, reservations } = this;
    const granted = isStale(plan, touched, live.view, reservations)
      ? undefined
      : commit(plan, terms, live, reservations);
    if (typeof granted === "string") unsure.push(granted);
    if (typeof granted !== "object") return undefined;
    this.onCommit(plan, submission);
    const isTied = [...plan.intake.objects.values()].some((pod) => hasPlannedClaim(pod, live.view));
    return {
      planned: { ...plan.result, reservations: granted },
      queue: plan.intake.queue,
      isNarrowed: unsure.length + submission.pinned.size > 0 || isTied,
    };
  }
}

function tenantOf({ pods }: Submission): string {
  return pods[0]?.meta.namespace ?? "";
}

/** Only one whole gang is deferred, since news of a group is what brings its caller back. */
function deferrable({
  realQueue: [work, ...others],
  held,
  answered,
}: Intake): { work: Work; names: string[] } | undefined {
  const gangKey = work?.gang && gangKeyOf(work.first as Member);
  if (!work || gangKey === undefined || others.length + held.length + answered > 0) return undefined;
  return { work, names: [...new Set([gangKey, nameOf(work)])] };
}
