// The typed client of the kernel. Callers pass and get model values, and never see the tape.
import { at, groupBy } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import type { Work } from "../model/queue.js";
import type { Refusal } from "../model/results.js";
import type { Shape } from "../model/shape.js";
import type { Warnings } from "../model/warnings.js";
import { NONE, Op } from "./codes.js";
import { type Counts, type Outcome, OutcomeReader } from "./decode/outcome.js";
import { type NodeRanking, readRanking } from "./decode/rank.js";
import { readCensus } from "./decode/reasons.js";
import { Surveyor } from "./decode/survey.js";
import { RuleEncoder, type Surroundings } from "./encode/rules.js";
import { type GangLayout, type Layout, WorkEncoder } from "./encode/work.js";
import type { EncodedCluster } from "./encoded-cluster.js";
import type { Kernel, Task } from "./instance.js";
import type { Solver } from "./pool.js";
import { type Question, type Step, step } from "./question.js";
import { TapeReader, TapeWriter } from "./tape.js";

export type { GangLayout, Layout, NodeRanking, Outcome };

/** What a node gets back. Negative totals take room away. */
export interface Room {
  /** In the order of the encoded cluster's resources. */
  readonly totals: readonly number[];
  /** By zone and resource. */
  readonly zones?: readonly number[];
  readonly shares?: readonly { readonly gpu: number; readonly amount: number }[];
  /** The ids of the pods whose devices and volumes it gets back, and of those that have given theirs back already. */
  readonly claimants?: { readonly going: readonly string[]; readonly gone: ReadonlySet<string> };
}

/** The copies of some work that a cluster takes. */
export interface Filled {
  /** Their pods on each node. */
  readonly byNode: Float64Array;
  readonly copies: number;
  /** Why the next is refused, if one was tried. */
  readonly limit: Refusal | undefined;
}

/** Enough to keep the workers busy, and few enough that their answers take little memory. */
const MAX_CALLS_AT_ONCE = 64;

let seriesMade = 0;

/** Questions about some work on one encoded cluster. Nodes are given by their index in that cluster. */
export class Session {
  readonly rules: RuleEncoder;
  private readonly encoder: WorkEncoder;
  private readonly outcomes: OutcomeReader;
  /** The kernels in this thread that have the rules, with the counts that kept answers have added. */
  private readonly primed = new Set<Kernel>();
  private readonly series = ++seriesMade;
  private readonly reused = new TapeWriter();

  constructor(
    readonly encoded: EncodedCluster,
    queue: readonly Work[],
    surroundings: Surroundings,
    warnings: Warnings,
  ) {
    this.rules = new RuleEncoder(encoded, queue, surroundings, warnings);
    this.encoder = new WorkEncoder(encoded, this.rules);
    this.outcomes = new OutcomeReader(encoded, warnings);
  }

  /** Any solver can answer, since the call carries the rules and leaves nothing behind. */
  async ask<T>(solver: Solver, question: Question<T>, progress?: Int32Array): Promise<T> {
    return read(question, await solver.solve(this.task(question, progress)));
  }

  /** For a series of questions on a kernel that nobody else uses meanwhile. With `keep`, later ones find this one done. */
  askNow<T>(kernel: Kernel, question: Question<T>, keep = false): T {
    const tape = this.reused;
    tape.length = 0;
    if (!this.primed.has(kernel)) this.rules.write(tape);
    this.primed.add(kernel);
    question.write(tape);
    if (keep) tape.put(Op.Keep);
    const { logId, log, work } = this.encoded.task(tape);
    return read(question, kernel.solve({ logId, log, work, series: this.series, keeps: keep }));
  }

  task(question: Question<unknown>, progress?: Int32Array): Task {
    const tape = new TapeWriter();
    this.rules.write(tape);
    question.write(tape);
    return this.encoded.task(tape, progress);
  }

  layOut(work: Work): Layout {
    return this.encoder.layOut(work);
  }

  place(layout: Layout): Question<Outcome> {
    return { write: (tape) => this.encoder.write(tape, layout), read: (answer) => this.outcomes.read(answer, layout) };
  }

  /** Places the work, and says only how many pods each node gets. */
  count(layout: Layout): Question<Counts> {
    return { ...this.place(layout), read: (answer) => this.outcomes.readCounts(answer, layout) };
  }

  /** Places copies of the work until one is refused or there are `most`. */
  fill(layout: Layout, most: number): Question<Filled> {
    const { first } = layout.work;
    const isPlain = layout.kind === "pod" && !first.shape.claims && this.rules.idOf(first) === NONE;
    return isPlain ? this.fillWithPod(first, most) : this.fillTurnByTurn(layout, most);
  }

  private fillTurnByTurn(layout: Layout, most: number): Question<Filled> {
    const [turn, isTried] = [this.count(layout), layout.kind !== "blocked" && most > 0];
    return {
      write: (tape) => isTried && turn.write(tape.put(Op.Repeat).put(most)),
      read: (answer) => {
        const byNode = new Float64Array(this.encoded.nodes.length);
        let [copies, limit] = [0, undefined as Refusal | undefined];
        for (let turns = isTried ? answer.next() : Math.min(most, 1); turns > 0; turns--) {
          const { runs, refusal } = turn.read(answer);
          if (refusal) limit = refusal;
          else copies++;
          for (const { node, count } of refusal ? [] : runs) byNode[node] = at(byNode, node) + count;
        }
        return { byNode, copies, limit };
      },
    };
  }

  private fillWithPod(first: Pod, most: number): Question<Filled> {
    const { id } = this.encoded.shapeOf(first.shape);
    return {
      write: (tape) => tape.put(Op.Fill).put(id).put(most),
      read: (answer) => {
        const byNode = answer.take(this.encoded.nodes.length);
        const copies = byNode.reduce((sum, count) => sum + count, 0);
        const census = copies < most ? readCensus(answer, first.shape, this.encoded) : undefined;
        return {
          byNode,
          copies,
          limit: census && { code: "cannot-fit", message: census.message, causes: census.causes },
        };
      },
    };
  }

  /** Runs each distinct call once. Work of equal pods and constraints has equal answers, whatever its names. */
  async askEach(solver: Solver, questions: readonly Question<void>[]): Promise<void> {
    const nameOf = (question: Question<void>): string => {
      const tape = new TapeWriter();
      question.write(tape);
      return tape.view().join();
    };
    const calls = [...groupBy(questions, nameOf).values()].reverse();
    const takeCalls = async (): Promise<void> => {
      for (let alike; (alike = calls.pop());) {
        const answer = await solver.solve(this.task(at(alike, 0)));
        for (const question of alike) read(question, answer);
      }
    };
    await Promise.all(Array.from({ length: MAX_CALLS_AT_ONCE }, takeCalls));
  }

  /** Every node's verdict on the pod; with `names`, only theirs. */
  rank(pod: Pod, names: readonly string[]): Question<NodeRanking> {
    return {
      write: (tape) => this.encoder.writeKind(tape.put(Op.Rank), pod),
      read: (answer) => readRanking(answer, pod, names, this.encoded),
    };
  }

  /** The gang's slots on every node, without placing it. */
  survey(layout: GangLayout): Question<Surveyor> {
    return {
      write: (tape) => this.encoder.writeGang(tape.put(Op.Inspect), layout),
      read: (answer) => new Surveyor(answer, layout, this.encoded),
    };
  }

  /** How many pods of the shape the node admits. */
  slots(node: number, shape: Shape): Question<number> {
    const { id } = this.encoded.shapeOf(shape);
    return { write: (tape) => tape.put(Op.Slots).put(node).put(id), read: (answer) => answer.next() };
  }

  /** Gives the node these pods in order. Equal `zones` mean that each pod was admitted in the same way. Ends a call. */
  admit(node: number, shapes: readonly Shape[]): Question<{ admitsAll: boolean; zones: string }> {
    const ids = shapes.map((shape) => this.encoded.shapeOf(shape).id);
    return {
      write: (tape) => tape.put(Op.Admit).put(node).put(ids.length).all(ids),
      read: (answer) => ({ admitsAll: answer.next() === 1, zones: answer.rest().join() }),
    };
  }

  vacate(node: number, { totals, zones = [], shares = [], claimants }: Room): Step {
    const { devices, nodes } = this.encoded;
    const freed = claimants ? devices.vacated(at(nodes, node).name, claimants.going, claimants.gone) : undefined;
    return step((tape) => {
      tape.put(Op.Vacate).put(node).all(totals).put(zones.length).all(zones).put(shares.length);
      for (const { gpu, amount } of shares) tape.put(amount).put(gpu);
      if (freed) tape.all(freed);
      else tape.put(0).put(0);
    });
  }

  /** The rules about other pods no longer count this bound one. */
  uncount(pod: Pod, node: number): Step {
    return uncounting(this.rules.countersHolding(pod).map((counter) => [counter, node]));
  }

  /** The nodes that a hold has closed are open again. */
  lift(hold: string): Step {
    return uncounting(this.rules.lift(hold));
  }

  /** The searches that follow in this call have only these steps each. */
  budget(steps: number): Step {
    return step((tape) => tape.put(Op.Budget).put(steps));
  }

  /** Undefined if some search would need more steps. Otherwise the answer is the same as without a limit. */
  within<T>(steps: number, question: Question<T>): Question<T | undefined> {
    return {
      write(tape) {
        question.write(tape.put(Op.Limit).put(steps));
        tape.put(Op.WasLimited);
      },
      read(answer) {
        const value = question.read(answer);
        return answer.next() === 0 ? value : undefined;
      },
    };
  }

  /**
   * Asks in order, until some work that was expected to be placed is not, or the other way round. The answers end
   * with that one. Only for a call that is kept.
   */
  asExpected<T>(turns: readonly { question: Question<T>; isPlaced: boolean | undefined }[]): Question<T[]> {
    return {
      write(tape) {
        for (const { question, isPlaced } of turns) {
          question.write(tape);
          if (isPlaced !== undefined) tape.put(Op.Expect).put(Number(isPlaced));
        }
      },
      read(answer) {
        const values: T[] = [];
        for (const { question, isPlaced } of turns) {
          values.push(question.read(answer));
          if (isPlaced !== undefined && answer.next() === 0) break;
        }
        return values;
      },
    };
  }

  /** What the question places is taken back at once, so that the next one finds the cluster as it was. */
  undoing<T>(question: Question<T>): Question<T> {
    return {
      write(tape) {
        question.write(tape);
        tape.put(Op.Revert);
      },
      read: (answer) => question.read(answer),
    };
  }

  /** Empties the kernel's caches, for measuring a cold start. */
  forget(): Step {
    return step((tape) => tape.put(Op.Forget));
  }
}

function uncounting(counts: readonly (readonly [counter: number, node: number])[]): Step {
  return step((tape) => {
    for (const [counter, node] of counts) tape.put(Op.Uncount).put(counter).put(node);
  });
}

function read<T>(question: Question<T>, numbers: Float64Array): T {
  const answer = new TapeReader(numbers);
  const value = question.read(answer);
  answer.expectEnd();
  return value;
}
