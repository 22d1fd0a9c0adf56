import { NONE } from "../../src/kernel/codes";
import { gang } from "./gang";
import { plan } from "./plan";
import { Batch, Problem } from "./problem";

/** A way to solve a problem, kept aside while the search goes on: which pod goes to which host, in binding order. */
export class Draft {
  batches: Array<Batch> = new Array<Batch>();
  hosts: Array<i32> = new Array<i32>();
  domainCost: f64 = Infinity;
  penalty: f64 = 0;
  innerCost: f64 = 0;

  constructor(public problem: Problem) {}

  get exists(): bool {
    return this.domainCost < Infinity;
  }

  get cost(): f64 {
    return this.problem.cost(this.domainCost, this.penalty, this.innerCost);
  }

  /** Copies the plan's pods for this problem. */
  capture(): void {
    this.batches.length = this.hosts.length = plan.length - plan.start;
    for (let i = 0; i < this.batches.length; i++) {
      this.batches[i] = plan.batchAt(plan.start + i);
      this.hosts[i] = plan.hostAt(plan.start + i);
    }
    this.domainCost = plan.domainCost;
    this.penalty = plan.penalty;
    this.innerCost = plan.innerCost;
  }

  /** How many of the pods right after `pod`, up to `most`, are of the same batch and on the same host. */
  copiesAfter(pod: i32, most: i32): i32 {
    let next = pod + 1;
    const end = min(this.batches.length, next + most);
    while (next < end && this.hosts[next] == this.hosts[pod] && this.batches[next] == this.batches[pod]) next++;
    return next - pod - 1;
  }

  /** The narrowest domain around each scope's pods, running ones included, in the order of `problem.scopes`. */
  enclosingDomains(): StaticArray<i32> {
    const tree = gang.tree;
    const scopes = this.problem.scopes;
    const domains = new StaticArray<i32>(scopes.length);
    for (let i = 0; i < scopes.length; i++) domains[i] = scopes[i].part.anchor;
    for (let i = 0, lastHost = NONE, lastScope = NONE; i < this.batches.length; i++) {
      const scope = this.batches[i].scope.index;
      if (this.hosts[i] != lastHost || scope != lastScope)
        domains[scope] = tree.enclosing(domains[scope], this.hosts[i]);
      lastHost = this.hosts[i];
      lastScope = scope;
    }
    for (let i = scopes.length - 1; i > 0; i--) {
      const parent = scopes[i].parent!.index;
      domains[parent] = tree.enclosing(domains[parent], domains[i]);
    }
    return domains;
  }
}
