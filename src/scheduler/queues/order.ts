// Whose turn it is. Each level of the tree picks the child that stands best, and a queue its first work.
import { at } from "../../model/collections.js";
import type { Amounts } from "../../model/quantity.js";
import type { Work } from "../../model/queue.js";
import type { Branch } from "../../model/queue-tree.js";
import type { Account } from "../../state/queues/accounts.js";
import type { Quotas } from "../quotas.js";

export interface Order {
  /** The work whose turn it is, given all that has been charged so far. */
  peek(): Work | undefined;
  take(): void;
  /** For work that was taken but has not had its turn, the last first. */
  putBack(work: Work): void;
}

/** By priority and age alone. */
export class GivenOrder implements Order {
  private next = 0;

  constructor(private readonly queue: readonly Work[]) {}

  peek(): Work | undefined {
    return this.queue[this.next];
  }

  take(): void {
    this.next++;
  }

  putBack(): void {
    this.next--;
  }
}

interface Waiting {
  readonly work: Work;
  /** Its place by priority and age. */
  readonly rank: number;
  readonly demand: Amounts | undefined;
}

/** A queue with children, or the line of work in one queue. */
class Contender {
  head: Waiting | undefined;
  isGuaranteed = false;
  priority = 0;
  share = 0;
  rank = 0;
  /** In its parent's heap, or -1. */
  index = -1;
  isStale = false;
  next = 0;
  readonly line: Waiting[] = [];
  readonly heap: Contender[] = [];

  /** Without an account it stands by its head's priority and age, as do the sources and the work in no queue. */
  constructor(
    readonly account: Account | undefined,
    readonly parent: Contender | undefined,
  ) {}
}

/** A turn costs the depth of the tree times the logarithm of its width. */
export class FairOrder implements Order {
  private readonly top = new Contender(undefined, undefined);
  private readonly parents = new Map<Branch, Contender>();
  private readonly lines = new Map<Branch | undefined, Contender>();
  private readonly stale: Contender[] = [];
  private lastTaken: Contender | undefined;

  /** The queue is in order of priority and age. */
  constructor(
    queue: readonly Work[],
    private readonly quotas: Quotas,
  ) {
    queue.forEach((work, rank) => {
      const entry = quotas.judged(work);
      this.lineOf(entry?.branch).line.push({ work, rank, demand: entry?.demand });
    });
    for (const line of this.lines.values()) this.touch(line);
    quotas.onCharge = (charged) => {
      if (this.lastTaken?.account?.branch === charged) return this.touch(this.lastTaken);
      // A queue in which nothing waits still counts towards those above it.
      let found = this.lines.get(charged);
      for (let branch: Branch | undefined = charged; branch && !found; branch = branch.parent)
        found = this.parents.get(branch);
      if (found) this.touch(found);
    };
  }

  peek(): Work | undefined {
    for (let contender; (contender = this.stale.pop());) {
      contender.isStale = false;
      for (let above: Contender | undefined = contender; above; above = above.parent) this.update(above);
    }
    return this.top.head?.work;
  }

  take(): void {
    let line = this.top;
    while (line.heap[0]) line = line.heap[0];
    line.next++;
    this.lastTaken = line;
    this.touch(line);
  }

  putBack(work: Work): void {
    const line = this.lineOf(this.quotas.judged(work)?.branch);
    line.next--;
    this.touch(line);
  }

  private touch(contender: Contender): void {
    if (!contender.isStale) this.stale.push(contender);
    contender.isStale = true;
  }

  private lineOf(branch: Branch | undefined): Contender {
    // Work in a queue that has children competes with them.
    const above = branch?.children[0] ? branch : branch?.parent;
    return this.lines.get(branch) ?? this.add(this.lines, branch, branch, above);
  }

  private parentOf(branch: Branch | undefined): Contender {
    if (!branch) return this.top;
    return this.parents.get(branch) ?? this.add(this.parents, branch, branch.parent && branch, branch.parent);
  }

  private add<K>(known: Map<K, Contender>, key: K, judgedAs: Branch | undefined, above: Branch | undefined): Contender {
    const contender = new Contender(judgedAs && this.quotas.shares.accounts.of(judgedAs), this.parentOf(above));
    contender.priority = judgedAs?.queue.priority ?? 0;
    known.set(key, contender);
    return contender;
  }

  private update(contender: Contender): void {
    const { account, parent, line, heap } = contender;
    const head = (contender.head = line.length > 0 ? line[contender.next] : heap[0]?.head);
    if (!parent) return;
    if (account && head?.demand) {
      const [{ shares }, { branch }] = [this.quotas, account];
      contender.isGuaranteed = shares.isGuaranteed(branch, head.demand, account);
      contender.share = contender.isGuaranteed ? 0 : shares.shareOf(branch, head.demand, true, account);
    }
    contender.rank = head?.rank ?? 0;
    if (head) {
      if (contender.index < 0) contender.index = parent.heap.push(contender) - 1;
      settle(parent.heap, contender, contender.index);
    } else if (contender.index >= 0) {
      const last = parent.heap.pop();
      if (last && last !== contender) settle(parent.heap, last, contender.index);
      contender.index = -1;
    }
  }
}

function goesBefore(a: Contender, b: Contender): boolean {
  if (a.isGuaranteed !== b.isGuaranteed) return a.isGuaranteed;
  if (a.priority !== b.priority) return a.priority > b.priority;
  return a.share === b.share ? a.rank < b.rank : a.share < b.share;
}

/** Puts the contender into the heap at this index, or as far above or below it as it belongs. */
function settle(heap: Contender[], contender: Contender, start: number): void {
  let index = start;
  for (let above; index > 0 && goesBefore(contender, (above = at(heap, (index - 1) >> 1)));) {
    const hole = above.index;
    heap[(above.index = index)] = above;
    index = hole;
  }
  for (let left; (left = heap[2 * index + 1]);) {
    const right = heap[2 * index + 2];
    const first = right && goesBefore(right, left) ? right : left;
    if (!goesBefore(first, contender)) break;
    const hole = first.index;
    heap[(first.index = index)] = first;
    index = hole;
  }
  heap[(contender.index = index)] = contender;
}
