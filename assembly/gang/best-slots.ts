// Below a preferred level, alignment and the pods' preferences rank above the number of domains. So the slots with the
// least penalty are picked first, and packing is left to choose only among those that tie for last place.
import { MAX_PENALTY } from "../../src/kernel/codes";
import { meritOf, penaltyOf } from "../score";
import { Heap } from "../support/heap";
import { Tally } from "../tally";
import { gang } from "./gang";

/** A slot's grade is its node's penalty, plus this if the pod would not be aligned. A lower grade is better. */
const UNALIGNED_GRADE = MAX_PENALTY + 1;

class BestSlots {
  /** The hosts with a slot that is better than the last one needed. Every best placement uses them all. */
  mandatoryHosts: Array<i32> = new Array<i32>();
  private slots: StaticArray<i32> = new StaticArray<i32>(0);
  private grades: Heap = new Heap();

  /** Returns, by domain within these domains, the slots that `count` pods can take at the least total penalty. */
  within(domains: Array<i32>, tally: Tally, count: i32): StaticArray<i32> {
    this.mandatoryHosts.length = 0;
    if (areAllAlike(domains, tally)) return tally.slots;
    if (this.slots.length < gang.tree.size) this.slots = new StaticArray<i32>(gang.tree.size);
    const worst = this.worstGradeNeeded(domains, tally, count);
    for (let i = 0; i < domains.length; i++) this.countUpTo(worst, domains[i], tally);
    return this.slots;
  }

  private worstGradeNeeded(domains: Array<i32>, tally: Tally, count: i32): i32 {
    const tree = gang.tree;
    const grades = this.grades;
    grades.clear();
    for (let i = 0; i < domains.length; i++) {
      for (let host = tree.firstHosts[domains[i]]; host < tree.endHosts[domains[i]]; host++) {
        const grade = <i64>penaltyOf(tally.bestRanks[host]);
        const aligned = tally.alignedSlots[host];
        if (aligned > 0) grades.add((grade << 32) | aligned);
        if (tally.slots[host] > aligned) grades.add(((grade + UNALIGNED_GRADE) << 32) | (tally.slots[host] - aligned));
      }
    }
    grades.arrange();
    let gradeAndSlots: i64 = 0;
    for (; count > 0; count -= <i32>gradeAndSlots) gradeAndSlots = grades.take();
    return <i32>(gradeAndSlots >> 32);
  }

  private countUpTo(worst: i32, domain: i32, tally: Tally): i32 {
    const tree = gang.tree;
    let slots = 0;
    if (tree.levelOf(domain) == tree.hostLevel) {
      slots = slotsUpTo(worst, domain, tally);
      if (slotsUpTo(worst - 1, domain, tally) > 0) this.mandatoryHosts.push(domain);
    } else {
      for (let child = tree.firstChildren[domain]; child < tree.endChild(domain); child++)
        slots += this.countUpTo(worst, child, tally);
    }
    this.slots[domain] = slots;
    return slots;
  }
}

function slotsUpTo(worst: i32, host: i32, tally: Tally): i32 {
  const grade = penaltyOf(tally.bestRanks[host]);
  return grade + UNALIGNED_GRADE <= worst ? tally.slots[host] : grade <= worst ? tally.alignedSlots[host] : 0;
}

/** Whether every slot has the same grade, which is the usual case. */
function areAllAlike(domains: Array<i32>, tally: Tally): bool {
  const tree = gang.tree;
  const merit = meritOf(tally.bestRanks[domains[0]]);
  for (let i = 0; i < domains.length; i++) {
    for (let host = tree.firstHosts[domains[i]], end = tree.endHosts[domains[i]]; host < end; host++) {
      if (tally.slots[host] == 0) continue;
      const aligned = tally.alignedSlots[host];
      if (meritOf(tally.bestRanks[host]) != merit || (aligned > 0 && aligned < tally.slots[host])) return false;
    }
  }
  return true;
}

export const bestSlots = new BestSlots();
