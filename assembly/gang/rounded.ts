// A gang of very many unlike pods is searched for with their requests rounded up to a few kinds. The pods themselves
// then take the places that were found.
import { Alignment, GangRecord } from "../../src/kernel/codes";
import { writeAdmission } from "../lone";
import { admission } from "../numa/admission";
import { Heap } from "../support/heap";
import { output } from "../support/tape";
import { Draft } from "./draft";
import { gang, Part } from "./gang";
import { plan } from "./plan";

const inOrder = new Heap();

/**
 * Pods arrive in order of the zones that their rounded forms got, so each finds room in that zone or a lower one. A
 * kubelet that decides otherwise may still refuse a smaller pod; nothing is placed then, and the result is false.
 */
export function applyRounded(draft: Draft): bool {
  const pods = draft.batches.length;
  const roles = new Array<Part>(pods);
  const turns = new StaticArray<i32>(draft.problem.batches.length);
  const taken = new StaticArray<i32>(gang.parts.length);
  plan.begin(draft.problem);
  inOrder.clear();
  for (let i = 0; i < pods; i++) {
    const batch = draft.batches[i];
    while (taken[batch.roles[turns[batch.id]].index] == batch.roles[turns[batch.id]].wanted) turns[batch.id]++;
    roles[i] = batch.roles[turns[batch.id]];
    taken[roles[i].index]++;
    assert(plan.push(batch, draft.hosts[i]), "a planned pod was refused");
    inOrder.add(((admission.alignment == Alignment.Aligned ? <i64>ctz(admission.masks[0]) : 0) << 32) | i);
  }
  plan.rollBackTo(plan.start);
  inOrder.arrange();

  const written = output.length;
  for (let i = 0; i < taken.length; i++) taken[i] = gang.parts[i].placed;
  while (inOrder.length > 0) {
    const pod = <i32>inOrder.take();
    const role = roles[pod];
    const shape = role.actuals[taken[role.index]++];
    if (!plan.pushAs(shape, draft.batches[pod], draft.hosts[pod])) {
      plan.rollBackTo(plan.start);
      output.length = written;
      return false;
    }
    output.int(GangRecord.Seats);
    output.int(1);
    output.int(role.index);
    output.int(gang.tree.nodeIdOf(draft.hosts[pod]));
    writeAdmission(shape);
  }
  for (let i = 0; i < pods; i++) {
    roles[i].wanted--;
    roles[i].placed++;
    roles[i].anchorAt(draft.hosts[i]);
  }
  return true;
}
