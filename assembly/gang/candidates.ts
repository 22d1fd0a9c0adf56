import { WHOLE_CLUSTER } from "../hierarchy";
import { Choice } from "./choice";
import { gang } from "./gang";
import { plan } from "./plan";

/**
 * The domains of one level that might take the whole gang, handed out most promising first. A wider domain stands for
 * all those within it until its own bound leads, so most are never looked at.
 */
class Candidates {
  private choices: Array<Choice> = new Array<Choice>();
  /** `choices[0..length)` is a binary heap; the objects beyond it are kept for reuse. */
  private length: i32 = 0;
  private taken: Choice = new Choice();
  private level: i32 = 0;
  private trustSlots: bool = true;

  /** Without `trustSlots`, a domain is kept even if the slot counts rule it out. */
  collect(level: i32, trustSlots: bool): void {
    plan.problem.refreshTallies();
    this.length = 0;
    this.level = level;
    this.trustSlots = trustSlots;
    this.add(WHOLE_CLUSTER, null);
  }

  /**
   * The next domain, of those that might beat `rival` and cost less than `ceiling`. It stays valid until the next
   * call. The plan must be as it was at `collect`.
   */
  take(rival: Choice | null = null, ceiling: f64 = Infinity): Choice | null {
    const tree = gang.tree;
    while (this.length > 0) {
      const first = this.choices[0];
      this.choices[0] = this.choices[--this.length];
      this.choices[this.length] = this.taken;
      this.taken = first;
      if (this.length > 0) this.sink(0);
      if (rival && !first.beats(rival)) continue;
      if (plan.problem.cost(first.domainCost, first.penalty, first.innerCost) >= ceiling) continue;
      if (tree.levelOf(first.domain) == this.level) return first;
      plan.problem.refreshTallies();
      for (let child = tree.firstChildren[first.domain]; child < tree.endChild(first.domain); child++)
        this.add(child, rival);
    }
    return null;
  }

  private add(domain: i32, rival: Choice | null): void {
    const tree = gang.tree;
    const root = plan.problem.root;
    if ((this.trustSlots && !root.mightFit(domain, this.level)) || !root.keepsAnchors(domain)) return;
    const isWider = tree.levelOf(domain) < this.level;
    // A kind that has no slot adds nothing to a bound, so a wider domain's may then be above its children's.
    if (isWider && !this.trustSlots) {
      for (let child = tree.firstChildren[domain]; child < tree.endChild(domain); child++) this.add(child, rival);
      return;
    }
    if (!isWider && !root.mayTake(domain)) return;
    if (this.length == this.choices.length) this.choices.push(new Choice());
    const choice = this.choices[this.length];
    choice.setToBound(domain, this.level);
    if (rival && !choice.beats(rival)) return;
    choice.unlikely = root.loadOn(domain) > 1;
    let slot = this.length++;
    for (; slot > 0 && goesBefore(choice, this.choices[(slot - 1) >> 1]); slot = (slot - 1) >> 1)
      this.choices[slot] = this.choices[(slot - 1) >> 1];
    this.choices[slot] = choice;
  }

  private sink(slot: i32): void {
    const choices = this.choices;
    const sinking = choices[slot];
    for (let child = 2 * slot + 1; child < this.length; child = 2 * slot + 1) {
      if (child + 1 < this.length && goesBefore(choices[child + 1], choices[child])) child++;
      if (!goesBefore(choices[child], sinking)) break;
      choices[slot] = choices[child];
      slot = child;
    }
    choices[slot] = sinking;
  }
}

function goesBefore(a: Choice, b: Choice): bool {
  return a.unlikely != b.unlikely ? b.unlikely : a.beats(b);
}

export const candidates = new Candidates();
