// The decision log: a line for each placement and eviction, and one for a refusal however often it is repeated.
import type { Logger } from "pino";
import { groupBy } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { nameOf, type Work } from "../model/queue.js";
import type { Placement, PlaceResult } from "../model/results.js";
import { DEFAULT_STRATEGY } from "../model/settings.js";
import { count } from "../model/words.js";
import { MAX_QUEUES, NO_QUEUE, OTHER_QUEUES } from "../queries/overview.js";
import type { Hold } from "../state/holds.js";
import type { ClusterView } from "../state/view.js";
import type { Plan } from "./commit.js";
import type { Submission } from "./intake.js";
import type { Metrics } from "./metrics.js";
import { type Choice, type RunnersUp, whereOf } from "./runner-up.js";

const [MAX_REMEMBERED, MAX_NODES_SHOWN] = [10_000, 64];

export class Decisions {
  /** By gang or pod: the codes of the refusals that have been logged since it was last placed. */
  private readonly refusals = new Map<string, Set<string>>();
  private readonly seenHolds = new WeakSet<Hold["evictions"]>();
  private readonly queueLabels = new Set([NO_QUEUE]);

  constructor(
    private readonly view: ClusterView,
    private readonly runnersUp: RunnersUp,
    private readonly metrics: Metrics,
    private readonly log: Logger,
  ) {
    view.observers.add({ holds: () => this.holdsChanged(), refused: () => metrics.kubeletRefusals.inc() });
  }

  /** The plan has been committed. */
  placed({ result, intake }: Plan, { pinned }: Submission): void {
    if (result.placements.length === 0) return;
    const works = new Map(intake.queue.flatMap((work) => work.pending.map(({ id }) => [id, work] as const)));
    const gangs = new Map(result.gangs.map((gang) => [gang.gang, gang]));
    for (const [work, placements] of groupBy(result.placements, ({ pod }) => works.get(pod))) {
      if (!work) continue;
      const [name, queue, isPinned] = [nameOf(work), this.queueOf(work.first), pinned.size > 0];
      const choice = { placements, gang: gangs.get(name) };
      const waitedSeconds =
        work.first.createdMs < Infinity ? Math.max(0, this.view.now() - work.first.createdMs) / 1000 : undefined;
      this.refusals.delete(name);
      if (waitedSeconds !== undefined && !isPinned)
        this.metrics.waits.observe({ queue: this.labelOf(queue) }, waitedSeconds);
      if (!this.log.isLevelEnabled("info")) continue;
      const reason = isPinned ? "Its client asked for these nodes." : this.reasonFor(work, choice);
      const line = { decision: "placement", work: name, queue, pods: placements.length, ...whereOf(choice), reason };
      const write = (runnerUp?: unknown): void =>
        this.log.info({ ...line, runnerUp, waitedSeconds, nodes: nodesOf(placements) }, "placed");
      // Roles that take turns are not planned in one go, so one second plan would say nothing of them.
      if (isPinned || intake.stages.size > 0) write();
      else this.runnersUp.find(work, choice).then(write, () => write());
    }
  }

  /** Messages change with every pod that comes or goes, so only a new code counts as a new refusal. */
  answered({ unplaced }: PlaceResult): void {
    for (const [name, pods] of groupBy(unplaced, ({ gang, pod }) => gang ?? pod)) {
      const codes = this.refusals.get(name) ?? new Set(["searching"]);
      // Set anew, so that the first key is always the one that has not been asked about for longest.
      this.refusals.delete(name);
      this.refusals.set(name, codes);
      for (const { code, message } of pods) {
        if (!codes.has(code))
          this.log.info({ decision: "refusal", work: name, pods: pods.length, code, reason: message }, "refused");
        codes.add(code);
      }
    }
    for (const name of this.refusals.keys()) {
      if (this.refusals.size <= MAX_REMEMBERED) break;
      this.refusals.delete(name);
    }
  }

  private holdsChanged(): void {
    for (const { purpose, evictions, holder, priority, seats } of this.view.holds.all) {
      if (purpose !== "preemption" || evictions.size === 0 || this.seenHolds.has(evictions)) continue;
      this.seenHolds.add(evictions);
      this.metrics.preemptions.inc();
      const [seat] = seats.values();
      const claim = standingOf(priority, seat && this.queueOf(seat.pod));
      for (const [key, { pod, node }] of evictions) {
        const victim = this.view.occupants.get(key)?.pod;
        const queue = victim && this.queueOf(victim);
        const reason = `${holder} needs its room, and has ${claim}.${victim ? ` The pod has ${standingOf(victim.priority, queue)}.` : ""}`;
        this.metrics.evictions.inc({ queue: this.labelOf(queue) });
        this.log.info({ decision: "eviction", pod, node, queue, for: holder, reason }, "evicting");
      }
    }
  }

  private reasonFor(work: Work, { gang }: Choice): string {
    const strategy = `the strategy ${this.view.settings.strategy ?? DEFAULT_STRATEGY}`;
    const { required, preferred } = work.gang?.root ?? {};
    if (gang?.running) return `It joins ${count(gang.running, "running pod")} of its gang.`;
    if (!work.gang)
      return `Of the nodes that admit it, this ranks first by NUMA alignment, its preferences and ${strategy}.`;
    const wishes = [required && `requires one ${required}`, preferred && `prefers one ${preferred}`].filter(Boolean);
    const ranking = `This ranks first by the fewest domains, NUMA alignment, its preferences, the tightest fit and ${strategy}.`;
    return wishes.length > 0 ? `It ${wishes.join(" and ")}. ${ranking}` : ranking;
  }

  private queueOf(pod: Pod): string | undefined {
    const { queues } = this.view;
    const branch = queues.trees.length > 0 ? queues.membershipOf(pod)?.branch : undefined;
    return (branch ?? queues.elasticQuotas?.byNamespace.get(pod.namespace))?.title;
  }

  private labelOf(queue = NO_QUEUE): string {
    if (this.queueLabels.size <= MAX_QUEUES) this.queueLabels.add(queue);
    return this.queueLabels.has(queue) ? queue : OTHER_QUEUES;
  }
}

function standingOf(priority: number, queue: string | undefined): string {
  return `priority ${priority}${queue === undefined ? "" : ` in ${queue}`}`;
}

function nodesOf(placements: readonly Placement[]): string[] {
  return [...new Set(placements.map(({ node }) => node))].slice(0, MAX_NODES_SHOWN);
}
