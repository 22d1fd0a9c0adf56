// kube-scheduler judges spread and affinity pod by pod, so a plan also needs an order in which every pod passes.
import { Judging } from "../rules";
import { budget } from "./budget";
import { Draft } from "./draft";
import { gang } from "./gang";
import { plan } from "./plan";

const ordered = new Array<i32>();
const isOrdered = new Array<bool>();

/** Captures the plan's pods into the draft in an order that works, and returns whether such an order was found. */
export function findBindingOrder(draft: Draft): bool {
  const pods = plan.length - plan.start;
  ordered.length = isOrdered.length = 0;
  for (let i = 0; i < pods; i++) {
    count(i, -1);
    isOrdered.push(false);
  }
  for (let before = -1; ordered.length > before && ordered.length < pods; budget.spend(pods)) {
    before = ordered.length;
    for (let i = 0; i < pods; i++) {
      if (isOrdered[i] || !mayGoNext(i)) continue;
      count(i, 1);
      isOrdered[i] = true;
      ordered.push(i);
    }
  }
  for (let i = 0; i < pods; i++) if (!isOrdered[i]) count(i, 1);
  if (ordered.length < pods) return false;

  draft.capture();
  for (let i = 0; i < pods; i++) {
    draft.batches[i] = plan.batchAt(plan.start + ordered[i]);
    draft.hosts[i] = plan.hostAt(plan.start + ordered[i]);
  }
  return true;
}

function count(pod: i32, change: i32): void {
  const rules = plan.batchAt(plan.start + pod).kind.rules;
  if (rules) rules.count(gang.tree.nodeIdOf(plan.hostAt(plan.start + pod)), change);
}

/** A node's pods are neighbours in the plan, and on a node with zones or shared GPUs they have to keep their order. */
function mayGoNext(pod: i32): bool {
  const host = plan.hostAt(plan.start + pod);
  const node = gang.tree.nodeOf(host);
  const keepsOrder = node.zones > 0 || node.sharesEnd > node.sharesStart;
  if (keepsOrder && pod > 0 && plan.hostAt(plan.start + pod - 1) == host && !isOrdered[pod - 1]) return false;
  const rules = plan.batchAt(plan.start + pod).kind.rules;
  return !rules || rules.check(node.id, Judging.All) == 0;
}
