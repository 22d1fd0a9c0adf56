import { WHOLE_CLUSTER } from "../hierarchy";
import { Choice } from "./choice";
import { gang } from "./gang";
import { plan } from "./plan";

/** The domains of one level that might take the whole gang, handed out most promising first. */
class Candidates {
  private choices: Array<Choice> = new Array<Choice>();
  /** `choices[0..length)` is a binary heap; the objects beyond it are kept for reuse. */
  length: i32 = 0;

  /** Without `trustSlots`, a domain is kept even if the slot counts rule it out. */
  collect(level: i32, trustSlots: bool): void {
    plan.problem.refreshTallies();
    this.length = 0;
    this.visit(WHOLE_CLUSTER, level, trustSlots);
    for (let i = (this.length >> 1) - 1; i >= 0; i--) this.sink(i);
  }

  /** The choice that is returned stays valid until the next `collect`. */
  take(): Choice {
    const first = this.choices[0];
    this.choices[0] = this.choices[--this.length];
    this.choices[this.length] = first;
    this.sink(0);
    return first;
  }

  private visit(domain: i32, level: i32, trustSlots: bool): void {
    const tree = gang.tree;
    const root = plan.problem.root;
    if ((trustSlots && !root.mightFit(domain, level)) || !root.keepsAnchors(domain)) return;
    if (tree.levelOf(domain) < level) {
      for (let child = tree.firstChildren[domain]; child < tree.endChild(domain); child++)
        this.visit(child, level, trustSlots);
    } else if (root.mayTake(domain)) {
      if (this.length == this.choices.length) this.choices.push(new Choice());
      const choice = this.choices[this.length++];
      choice.setToBound(domain, level);
      choice.unlikely = root.loadOn(domain) > 1;
    }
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
